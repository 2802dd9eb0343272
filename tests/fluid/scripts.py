"""What the snippets that train share. For Python 3.7 too."""

import os
import tempfile
from pathlib import Path

import numpy as np

from paddle import fluid

PLACE = fluid.CPUPlace()


def batch(step, size=6):
    numbers = np.random.RandomState(step)
    return {"x": numbers.randn(size, 3).astype("float32"), "y": numbers.randn(size, 1).astype("float32")}


def samples(count=10):
    return lambda: zip(*batch(0, count).values())


def fixed(*shape, **options):
    values = np.sin(np.arange(np.prod(shape)) + 1.0).reshape(shape).astype("float32")
    return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(values), **options)


def inputs():
    return [fluid.data("x", [None, 3]), fluid.data("y", [None, 1])]


def network(given=None, norm=False, **options):
    """The loss of a small regression. `options` are for the first weight."""
    x, y = given or inputs()
    hidden = fluid.layers.fc(x, 2, act="tanh", param_attr=fixed(3, 2, **options))
    hidden = fluid.layers.batch_norm(hidden) if norm else hidden
    return fluid.layers.mean(fluid.layers.square_error_cost(fluid.layers.fc(hidden, 1, param_attr=fixed(2, 1)), y))


def started():
    executor = fluid.Executor(PLACE)
    executor.run(fluid.default_startup_program())
    return executor


def state(*wanted):
    """The variables that the startup program made, or those of them with one of these words in their names."""
    names = [each.name for each in fluid.default_startup_program().list_vars() if each.persistable]
    names = [name for name in names if not wanted or any(word in name for word in wanted)]
    return {name: np.array(fluid.global_scope().find_var(name).get_tensor()) for name in names}


def steps(fetches, count=3, program=None, executor=None):
    executor = executor or started()
    return [executor.run(program, batch(step), fetches) for step in range(count)]


def trained(optimizer, *wanted, **options):
    optimizer.minimize(network(**options))
    steps([])
    return state(*wanted)


def rates(rate, count=7):
    fluid.optimizer.SGD(rate).minimize(network())
    return np.concatenate([values[0] for values in steps([rate], count)]), state("learning_rate", "@", "fc_1.b")


def until_the_end(executor, loader, fetches, program=None):
    found = []
    loader.start()
    try:
        while True:
            found.append(executor.run(program, fetch_list=fetches))
    except fluid.core.EOFException:
        loader.reset()
    return found


def from_text(kind, command):
    """The weights after a pass of training on a dataset."""
    ids, score = fluid.layers.data("ids", [1], dtype="int64", lod_level=1), fluid.layers.data("score", [1])
    vectors = fluid.layers.sequence_pool(fluid.layers.embedding(ids, [4, 1], param_attr=fixed(4, 1)), "sum")
    fluid.optimizer.SGD(0.1).minimize(fluid.layers.mean(fluid.layers.square_error_cost(vectors, score)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "part")
        path.write_text("2 1 3 1 0.5\n3 0 2 2 1 -1\n1 3 1 0\n")
        dataset = fluid.DatasetFactory().create_dataset(kind)
        dataset.set_use_var([ids, score])
        dataset.set_pipe_command(command)
        dataset.set_batch_size(2)
        dataset.set_thread(1)
        dataset.set_filelist([str(path)])
        if kind == "InMemoryDataset":
            dataset.load_into_memory()
        home = os.getcwd()
        os.chdir(folder)  # 1.8.5 leaves a file where it runs
        try:
            started().train_from_dataset(fluid.default_main_program(), dataset)
        finally:
            os.chdir(home)
        return state()


def reloaded(save, load):
    """The files that `save` writes after training, and the state after starting again and calling `load`."""
    trained(fluid.optimizer.Momentum(fluid.layers.exponential_decay(0.1, 1, 0.5), 0.9))
    with tempfile.TemporaryDirectory() as folder:
        save(fluid.Executor(PLACE), folder)
        load(started(), folder)
        return sorted(os.listdir(folder)), state("fc_0.w", "@")


def exported(use, **names):
    x, y = inputs()
    hidden = fluid.layers.dropout(fluid.layers.fc(x, 2, param_attr=fixed(3, 2)), 0.25)
    out = fluid.layers.batch_norm(hidden)
    fluid.optimizer.SGD(0.1).minimize(fluid.layers.mean(out * y))
    with tempfile.TemporaryDirectory() as folder:
        targets = fluid.io.save_inference_model(folder, ["x"], [out], started(), **names)
        return targets, sorted(os.listdir(folder)), use(folder)


def run_loaded(folder, *names):
    executor = fluid.Executor(PLACE)
    with fluid.scope_guard(fluid.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(folder, executor, *names)
        return feeds, executor.run(program, {"x": batch(0)["x"]}, fetches)
