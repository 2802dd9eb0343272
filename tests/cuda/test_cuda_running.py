"""What waits for a GPU and what does not, errors that come late, and compiled steps as CUDA graphs."""

import threading
import warnings

import numpy as np
import pytest

import sampan as paddle
from cuda.simulation import simulated
from ops.harness import running
from sampan import nn, static
from sampan._engine.core import devices
from sampan.nn import functional as F

RNG = np.random.default_rng(0)
BATCHES = [(RNG.integers(0, 10, (8, 3)), RNG.integers(0, 4, 8)) for _ in range(7)]


def model():
    paddle.seed(2)
    net = nn.Sequential(nn.Embedding(10, 4), nn.Flatten(), nn.Dropout(0.2), nn.Linear(12, 4))
    rate = paddle.optimizer.lr.StepDecay(0.5, 1, 0.7)
    optimizer = paddle.optimizer.Momentum(rate, parameters=net.parameters())

    def step(ids, labels):
        loss = F.cross_entropy(net(ids), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        rate.step()
        return loss

    return net, step


def losses_of(step, batches=BATCHES):
    return [step(*map(paddle.to_tensor, batch)) for batch in batches]


def on_cpu(function):
    with paddle.device.device_guard("cpu"), running("reference"):
        return function()


def floats(tensors):
    return [float(tensor) for tensor in tensors]


@pytest.fixture(autouse=True)
def to_static_must_compile():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "to_static")
        yield


def test_training_waits_for_nothing_until_a_value_is_read(gpu):
    losses = losses_of(model()[1])
    assert gpu is None or gpu.counts["sync"] == gpu.counts["download"] == 0
    np.testing.assert_allclose(floats(losses), on_cpu(lambda: floats(losses_of(model()[1]))), rtol=1e-4)


def test_numbers_and_keys_travel_inside_the_launch(gpu):
    x = paddle.full([50], 2.5) * 3 + paddle.rand([50])
    assert paddle.to_tensor([4, 5, 6]).tolist() == [4, 5, 6]
    assert gpu is None or gpu.counts["upload"] == gpu.counts["sync"] == 0
    assert 7.5 <= x.min() < x.max() < 8.5


def test_a_compiled_step_is_one_graph_launch(gpu):
    step = paddle.jit.to_static(model()[1])
    losses = losses_of(step, BATCHES[:-1])
    before = gpu and gpu.counts.copy()
    losses += losses_of(step, BATCHES[-1:])
    if gpu:
        assert gpu.counts - before == {"graph": 1, "upload": 1, "copy": 1}  # the batch and rate in, and the loss out
        assert (gpu.counts["capture"], gpu.counts["sync"]) == (1, 0)
    np.testing.assert_allclose(floats(losses), on_cpu(lambda: floats(losses_of(model()[1]))), rtol=1e-4)


def chain(x):
    return F.softmax(F.softmax(x, 0) * x.sum(0), 1).cumsum(0)


def test_a_result_that_is_kept_is_never_overwritten(gpu):
    compiled, inputs = paddle.jit.to_static(chain), RNG.normal(size=(9, 30, 7)).astype("float32")
    kept = {}
    for number, values in enumerate(inputs):
        result = compiled(paddle.to_tensor(values))
        kept |= {number: result[1]} if number > 4 else {}  # until then, results are lent from the graph's memory
        del result
    for number, row in kept.items():
        np.testing.assert_allclose(row.numpy(), chain(paddle.to_tensor(inputs[number]))[1].numpy(), rtol=1e-5)
    assert gpu is None or (gpu.counts["capture"], gpu.counts["graph"] > 5) == (2, True)


def test_graphs_give_up_their_memory_before_an_allocation_fails():
    with simulated(memory=1 << 20):
        paddle.set_device("gpu")
        compiled, x = paddle.jit.to_static(chain), paddle.ones([300, 70])
        for _ in range(5):
            expected = compiled(x).numpy()
        assert paddle.device.cuda.memory_allocated() > 3 * x.numpy().nbytes
        paddle.zeros([220_000])
        np.testing.assert_array_equal(compiled(x).numpy(), expected)


def test_a_written_input_that_moves_is_copied_back(gpu):
    compiled = paddle.jit.to_static(lambda x: x.add_(chain(x)).sum())
    values = RNG.normal(size=(6, 30, 7)).astype("float32")
    tensors = list(map(paddle.to_tensor, values))
    for tensor in tensors:
        compiled(tensor)
    for tensor, start in zip(tensors, map(paddle.to_tensor, values)):
        np.testing.assert_allclose(tensor.numpy(), (start + chain(start)).numpy(), rtol=1e-5)
    assert gpu is None or gpu.counts["graph"] > 1


def test_a_compiled_layer_with_an_eager_backward(gpu):
    def gradients(compile):
        net, _ = model()
        run, found = compile(net), []
        for ids, _ in BATCHES:
            first, second = (run(paddle.to_tensor(each)) for each in (ids, ids[::-1]))  # both keep activations
            (first * second).sum().backward()
            found.append(net[0].weight.grad)
            net.clear_gradients(set_to_zero=False)
        return np.stack([gradient.numpy() for gradient in found])

    np.testing.assert_allclose(gradients(paddle.jit.to_static), on_cpu(lambda: gradients(lambda net: net)), atol=1e-5)


def test_a_branch_on_values_is_guarded(gpu):
    def function(x):
        return chain(x) if x.sum() > 0 else -chain(x)

    compiled = paddle.jit.to_static(function)
    for sign in (1, 1, 1, 1, 1, -1, 1, -1, -1, -1):
        x = paddle.full([30, 7], float(sign))
        np.testing.assert_allclose(compiled(x).numpy(), function(x).numpy(), rtol=1e-5)


def test_a_function_that_changes_devices_stays_eager(gpu):
    compiled = paddle.jit.to_static(lambda x: (x + 1).cpu())
    with pytest.warns(UserWarning, match="moves a tensor from gpu:0 to cpu"):
        assert all(compiled(paddle.ones([2])).place.is_cpu_place() for _ in range(3))
    makes = paddle.jit.to_static(lambda: paddle.ones([3]) * 2)
    for place in ("gpu:0", "cpu", "gpu:0"):
        with paddle.device.device_guard(place):
            assert {makes().place for _ in range(3)} == {paddle.ones([1]).place}


@pytest.mark.parametrize("compiled", [False, True])
def test_a_bad_index_is_raised_once_at_the_next_read_and_spoils_no_weight(gpu, compiled):
    net, step = model()
    step = paddle.jit.to_static(step) if compiled else step
    losses_of(step)
    before = [x.numpy() for x in net.parameters()]
    (loss,) = losses_of(step, [(BATCHES[0][0] + 10, BATCHES[0][1])])
    losses_of(step, BATCHES[:1])
    value = "an index or a label is out of range" if compiled else f"embedding: .* {BATCHES[0][0][0, 0] + 10}"
    with pytest.raises(ValueError, match=f"{value}.* after the call had returned.*CUDA_LAUNCH_BLOCKING"):
        loss.item()
    for parameter, values in zip(net.parameters(), before):
        np.testing.assert_array_equal(parameter.numpy(), values)
    assert np.isfinite(floats(losses_of(step))).all() and (net[3].bias.numpy() != before[-1]).all()


def test_synchronize_raises_what_was_found(gpu):
    paddle.gather(paddle.ones([3, 2]), paddle.to_tensor([0, 7, 1]))
    with pytest.raises((ValueError, IndexError), match="7"):
        paddle.device.synchronize()
    paddle.device.synchronize()


def test_launch_blocking_raises_at_the_line(gpu):
    with devices.using(0, prompt=True), pytest.raises(ValueError, match=r"one is 12\. \(InvalidArgument\)"):
        F.embedding(paddle.to_tensor([1, 12, 0]), paddle.ones([10, 2]))


def test_complex_numbers_stay_on_the_device_where_cupy_can_run_the_reference(gpu):
    def filtered(x):
        spectrum = paddle.fft.rfft(x.tanh()) * 0.5j
        return (spectrum @ spectrum.conj().T).abs().sum(0)

    values = RNG.normal(size=(3, 40)).astype("float32")
    compiled = paddle.jit.to_static(filtered)
    found = [compiled(paddle.to_tensor(values)) for _ in range(3)]
    assert gpu is None or (gpu.counts["download"] == 0 and gpu.counts["cupy"])
    expected = on_cpu(lambda: filtered(paddle.to_tensor(values)).numpy())
    np.testing.assert_allclose([x.numpy() for x in found], [expected] * 3, rtol=1e-4)


def test_threads_share_a_plan(gpu):
    compiled, results = paddle.jit.to_static(chain), {}
    for _ in range(4):
        compiled(paddle.ones([30, 7]))

    def work(number):
        results[number] = [compiled(paddle.full([30, 7], float(number)) + paddle.eye(30, 7)) for _ in range(4)]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for number in range(3):
        expected = chain(number + paddle.eye(30, 7)).numpy()
        np.testing.assert_allclose([x.numpy() for x in results[number]], [expected] * 4, rtol=1e-5)


def test_mixed_precision_with_a_scaler(gpu):
    net = nn.Linear(8, 8)
    optimizer, scaler = paddle.optimizer.SGD(0.1, net.parameters()), paddle.amp.GradScaler(init_loss_scaling=64.0)
    before = net.bias.numpy()
    for factor, change in ((float("inf"), 0), (1.0, -0.1 / 8)):
        with paddle.amp.auto_cast():
            y = net(paddle.ones([8, 8]))
        scaler.scale(y.astype("float32").mean() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        assert y.dtype == paddle.float16
        np.testing.assert_allclose(net.bias.numpy(), before + change, atol=1e-4)


def run_program(place, batches):
    paddle.enable_static()
    try:
        main, startup, scope = static.Program(), static.Program(), static.Scope()
        with static.program_guard(main, startup), paddle.utils.unique_name.guard():
            ids, labels = static.data("ids", [None, 3], "int64"), static.data("labels", [None], "int64")
            paddle.seed(2)
            net = nn.Sequential(nn.Embedding(10, 4), nn.Flatten(), nn.Dropout(0.2), nn.Linear(12, 4))
            loss = F.cross_entropy(net(ids) * paddle.to_tensor([1.0, 2.0, 3.0, 4.0]), labels)
            paddle.optimizer.Momentum(0.1).minimize(loss)
    finally:
        paddle.disable_static()
    executor = static.Executor(place)
    executor.run(startup, scope=scope)
    assert scope.find_var(net[0].weight.name).get_tensor()._place() == place
    return [executor.run(main, {"ids": x, "labels": y}, [loss], scope=scope)[0] for x, y in batches]


def test_an_executor_runs_on_its_own_place(gpu):
    expected = on_cpu(lambda: run_program(paddle.CPUPlace(), BATCHES))
    paddle.set_device("cpu")
    np.testing.assert_allclose(run_program(paddle.CUDAPlace(0), BATCHES), expected, rtol=1e-4)
    assert gpu is None or gpu.counts["graph"] == len(BATCHES) - 1
    with pytest.raises(ValueError, match=r"(?s)in op lookup_table_v2, made at File .* one is 1\d"):
        run_program(paddle.CUDAPlace(0), [(BATCHES[0][0] + 10, BATCHES[0][1])])


def test_an_exported_model_runs_in_the_predictor_and_as_a_layer(gpu, tmp_path):
    net = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 3)).eval()
    paddle.jit.save(net, path := str(tmp_path / "net"), [static.InputSpec([None, 2, 5, 5])])
    images = RNG.normal(size=(4, 2, 2, 5, 5)).astype("float32")
    expected = [net(paddle.to_tensor(batch)).numpy() for batch in images]
    paddle.set_device("cpu")
    config = paddle.inference.Config(str(tmp_path), "net")
    config.enable_use_gpu(100, 0)
    assert config.use_gpu() and not config.tensorrt_engine_enabled()
    predictor, loaded = paddle.inference.create_predictor(config), paddle.jit.load(path).to("gpu:0").eval()
    for batch, wanted in zip(images, expected):
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(batch)
        predictor.run()
        handle = predictor.get_output_handle(predictor.get_output_names()[0])
        results = [predictor.clone().run([paddle.to_tensor(batch)])[0], loaded(paddle.to_tensor(batch).cuda())]
        assert all(result.is_cuda for result in results)
        np.testing.assert_allclose([handle.copy_to_cpu(), *[x.numpy() for x in results]], [wanted] * 3, atol=1e-5)
    assert gpu is None or gpu.counts["graph"]


def test_the_profiler_waits_for_each_op_and_graph(gpu):
    expected, step = floats(losses_of(model()[1])), paddle.jit.to_static(model()[1])
    with paddle.profiler.Profiler(on_trace_ready=lambda _: None, profile_memory=True) as profiler:
        before = gpu and gpu.counts["sync"]
        losses = losses_of(step)
        assert gpu is None or gpu.counts["sync"] > before + len(BATCHES)
    np.testing.assert_allclose(floats(losses), expected, rtol=1e-4)
    names = {event.name for event in profiler.profiler_result.events if event.kind == "Operator"}
    assert {"matmul_grad", "model.<locals>.step"} <= names
    assert profiler.profiler_result.peak > 0
