"""The scripts of examples/fluid: their losses are those that PaddlePaddle 1.8.5 gave, and their models reload.

To see the losses again, run this file with that release, from the folder tests:  python -m fluid.test_fluid_examples
"""

import runpy

import numpy as np

import paddle
from fluid.snippets import HERE, fresh_programs, known_values
from paddle import fluid

LOSSES = {
    "digits": [2.29397, 2.2412, 2.41175],
    "word2vec": [7.577, 7.60069, 6.73636],
    "sentiment": [0.7124, 1.6995, 0.55184],
    "tagging": [41.18757, 53.19116, 63.20221],
}
LABELS = ("label", "tags", "word_4")


def trained(name):
    """Three small steps from known weights: the losses, the last batch, and the variable to infer."""
    script = runpy.run_path(str(HERE.parents[1] / "examples" / "fluid" / f"{name}.py"))
    inputs, loss, result = script["network"]()
    executor, main = fluid.Executor(fluid.CPUPlace()), fluid.default_main_program()
    executor.run(fluid.default_startup_program())
    for parameter in [each for each in main.all_parameters() if each.trainable]:
        held = fluid.global_scope().find_var(parameter.name).get_tensor()
        held.set(known_values(parameter.name, np.array(held)) / 5, executor.place)
    feeds = list(map(fluid.DataFeeder(inputs, executor.place).feed, paddle.batch(script["samples"](9, 0), 3)()))
    return [float(executor.run(feed=feed, fetch_list=[loss])[0][0]) for feed in feeds], feeds[-1], result


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", LOSSES)


def test_a_script_follows_paddle_and_reloads(name, tmp_path):
    from ops.harness import running

    try:
        with running("reference"), fresh_programs() as (main, _):
            losses, feed, result = trained(name)
            np.testing.assert_allclose(losses, LOSSES[name], rtol=2e-3)
            executor = fluid.Executor()
            (expected,) = executor.run(main.clone(for_test=True), feed, [result])
            fluid.io.save_inference_model(tmp_path, [key for key in feed if key not in LABELS], [result], executor)
            with fluid.scope_guard(fluid.Scope()):
                program, names, fetches = fluid.io.load_inference_model(tmp_path, executor)
                (found,) = executor.run(program, {key: feed[key] for key in names}, fetches)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    finally:
        paddle.disable_static()


if __name__ == "__main__":
    for name in ("digits", "word2vec", "sentiment", "tagging"):
        with fresh_programs():
            print(f'    "{name}": {[round(loss, 5) for loss in trained(name)[0]]},')
