"""Places, moves between them, and what goes wrong with them."""

import copy
import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import sampan as paddle
from cuda.simulation import simulated
from sampan import nn
from sampan._engine.backends import report
from sampan._engine.backends.cuda import driver

VALUES = np.arange(120, dtype="float32").reshape(2, 3, 20)
GPU, CPU = "Place(gpu:0)", "Place(cpu)"


def where(*tensors):
    return {str(tensor.place) for tensor in tensors}


def test_the_device_is_reported_as_in_paddle(gpu):
    x = paddle.ones([2])
    assert (paddle.get_device(), x.device, x.get_device(), x.is_cuda) == ("gpu:0", "cuda:0", 0, True)
    assert x.place == paddle.CUDAPlace(0) != paddle.CPUPlace()
    assert isinstance(x.place, paddle.CUDAPlace) and x.place.gpu_device_id() == 0 and "place=Place(gpu:0)" in str(x)
    assert paddle.is_compiled_with_cuda() and not paddle.is_compiled_with_rocm() and not paddle.is_compiled_with_xpu()
    assert paddle.device.get_available_device()[0] == "gpu:0" and paddle.static.cuda_places()[0] == x.place
    assert paddle.amp.is_float16_supported() and not paddle.amp.is_float16_supported("cpu")
    assert paddle.device.cuda.get_device_capability() >= (7, 0) and paddle.device.xpu.device_count() == 0
    assert paddle.device.cuda.get_device_name() in report.describe()["GPUs"]
    assert paddle.device.get_cudnn_version() // 10000 == 9 and 12 <= float(paddle.version.cuda()) < 13


def test_tensors_are_made_on_the_current_device_or_the_one_named(gpu):
    makers = [
        lambda **at: paddle.zeros([3], **at), lambda **at: paddle.rand([3], **at), lambda **at: paddle.arange(3, **at),
        lambda **at: paddle.eye(2, **at), lambda **at: paddle.as_tensor([1.0], **at),
        lambda **at: paddle.ones_like(paddle.ones([2]), **at), lambda **at: paddle.Tensor([1.0], **at),
    ]  # fmt: skip
    assert where(*[make() for make in makers], nn.Linear(2, 2).weight) == {GPU}
    assert where(*[make(device="cpu") for make in makers], paddle.from_numpy(VALUES.copy())) == {CPU}
    with paddle.device.device_guard("cpu"):
        assert where(*[make() for make in makers]) == {CPU}
        x = paddle.ones([2], device="gpu:0")
        assert where(*[make(device="gpu:0") for make in makers], x.new_zeros([2]), paddle.rand_like(x)) == {GPU}
    assert paddle.get_device() == "gpu:0"


def test_a_tensor_on_the_cpu_stays_there(gpu):
    x = paddle.to_tensor(VALUES, place="cpu")
    results = [x * 2, x + VALUES, x[[1, 0]], nn.functional.dropout(x), paddle.zeros_like(x), copy.deepcopy(x)]
    assert where(*results) == {CPU}


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.transpose([2, 0, 1]), lambda x: x[:, ::2, 3:], lambda x: x[1, 2, 3], lambda x: x[:0]],
)
def test_any_layout_crosses_both_ways(gpu, view):
    expected = view(paddle.to_tensor(VALUES, place="cpu"))
    for moved in (expected.cuda(), view(paddle.to_tensor(VALUES)), view(paddle.to_tensor(VALUES)).cpu()):
        np.testing.assert_array_equal(moved.numpy(), expected.numpy())


def test_a_sliver_of_a_large_tensor_is_gathered_before_it_is_read(gpu):
    large = np.arange(1 << 20, dtype="int32").reshape(4, -1)
    np.testing.assert_array_equal(paddle.to_tensor(large)[:, 5].numpy(), large[:, 5])
    assert gpu is None or gpu.counts["launch"] == 1


def test_views_share_memory_on_the_device(gpu):
    x, expected = paddle.to_tensor(VALUES), VALUES.copy()
    turned = x.transpose([2, 1, 0]) * 1  # its axes lie in another order, until a view needs them in this one
    turned.reshape([-1])[7] = -5
    x[0, 1:] += x[0, :2]
    x[[1], [2]] = 9
    expected[0, 1:] += VALUES[0, :2]
    expected[1, 2] = 9
    np.testing.assert_array_equal(x.numpy(), expected)
    assert turned.flatten()[7].item() == -5 and x[1].data_ptr() - x.data_ptr() == x[1].offset == 240


def test_gradients_go_back_to_where_each_leaf_is(gpu):
    x, factor = (paddle.to_tensor(v, place="cpu", stop_gradient=False) for v in ([1.0, 2.0], 3.0))
    (slope,) = paddle.grad(((x.cuda() ** 3) * factor).sum(), x, create_graph=True)
    slope.sum().backward()
    assert where(slope, x.grad, factor.grad) == {CPU}
    assert (slope.tolist(), x.grad.tolist(), factor.grad.item()) == ([9, 36], [18, 36], 15)


def test_two_gpus(two_gpus):
    x = paddle.to_tensor(VALUES, place="gpu:0", stop_gradient=False)
    y = (x * 2).to("gpu:1")[[1]] * x.mean().detach()
    y.sum().backward()
    assert where(y) == {"Place(gpu:1)"} and where(x.grad) == {GPU}
    np.testing.assert_allclose(y.numpy(), 2 * VALUES[1:] * VALUES.mean())
    np.testing.assert_allclose(x.grad.numpy()[:, 0, 0], [0, 2 * VALUES.mean()])
    with pytest.raises(ValueError, match=r"add: .* one device, .* on gpu:0 and a float32\[1, 3, 20\] on gpu:1"):
        x + y


def test_the_cpu_and_a_gpu_do_not_mix_but_for_indices_and_single_numbers(gpu):
    x, on_host = paddle.to_tensor(VALUES), paddle.to_tensor(VALUES, place="cpu")
    with pytest.raises(ValueError, match=r"on gpu:0 and .* on cpu\. Move them with Tensor.to\(\).*InvalidArgument"):
        paddle.maximum(x, on_host)
    picked = paddle.gather(x, paddle.to_tensor([1, 1, 0], place="cpu")) * on_host.max()
    np.testing.assert_array_equal(picked.numpy(), VALUES[[1, 1, 0]] * 119)
    on_host[0] = x[1]
    x.set_value(on_host)
    assert where(on_host) == {CPU} and where(x) == {GPU} and x[0, 0, 0].item() == 60


def test_a_layer_takes_its_optimizers_state_along(gpu):
    def trained(moves):
        paddle.seed(3)
        with paddle.device.device_guard("cpu"):
            net = nn.Sequential(nn.Linear(20, 4), nn.BatchNorm1D(4))
            optimizer = paddle.optimizer.Adam(0.1, parameters=net.parameters()[:1])
            for place in moves:
                net.to(place)(paddle.to_tensor(VALUES[0] % 7, place=place)).exp().sum().backward()
                optimizer.step()
                optimizer.clear_grad()
        assert where(*net.state_dict().values()) == {str(paddle.to_tensor(0, place=place).place)}
        return net[0].weight.numpy()

    np.testing.assert_allclose(trained(["cpu", "gpu:0", "cpu", "gpu:0"]), trained(["cpu"] * 4), atol=2e-3)


def test_checkpoints_move_between_devices(gpu, tmp_path):
    net = nn.Linear(3, 2)
    optimizer = paddle.optimizer.Momentum(parameters=net.parameters())
    net(paddle.ones([1, 3])).sum().backward()
    optimizer.step()
    paddle.save({"net": net.state_dict(), "optimizer": optimizer.state_dict()}, path := str(tmp_path / "model"))
    assert where(*paddle.load(path)["net"].values(), pickle.loads(pickle.dumps(net.bias))) == {GPU}
    paddle.set_device("cpu")
    twin, stored = nn.Linear(3, 2), paddle.load(path)
    twin.set_state_dict(stored["net"])
    optimizer.set_state_dict(stored["optimizer"])
    assert where(twin.weight) == {CPU} and (twin.weight.numpy() == net.weight.numpy()).all()
    net.set_state_dict(twin.state_dict())
    assert where(net.weight) == {GPU}


def test_the_random_stream_is_the_cpus(gpu):
    def drawn(place):
        paddle.seed(5)
        with paddle.device.device_guard(place):
            return [paddle.rand([70]).numpy(), nn.functional.dropout(paddle.ones([70])).numpy()]

    np.testing.assert_array_equal(drawn("gpu:0"), drawn("cpu"))
    state, first = paddle.get_cuda_rng_state(), paddle.rand([70]).tolist()
    paddle.set_cuda_rng_state(state)
    assert paddle.rand([70]).tolist() == first


def test_pinned_memory(gpu):
    x = paddle.to_tensor(VALUES).pin_memory()
    assert x.place.is_cuda_pinned_place() and x.pin_memory() is x and x[1].place == paddle.CUDAPinnedPlace()
    assert where(x.cpu()) == {CPU} and where(paddle.ones([2], pin_memory=True)) == {"Place(gpu_pinned)"}
    np.testing.assert_array_equal(x.cuda(blocking=False).numpy(), VALUES)


@pytest.mark.parametrize("protocol", [lambda x: x, paddle.utils.dlpack.to_dlpack])
def test_dlpack_shares_a_gpus_memory(gpu, protocol):
    x = paddle.to_tensor(VALUES)
    theirs = driver.cupy().from_dlpack(protocol(x[:, 1]))
    assert (x.__dlpack_device__(), theirs.data.ptr) == ((2, 0), x[:, 1].__cuda_array_interface__["data"][0])
    ours = paddle.from_dlpack(theirs.__dlpack__() if protocol(x) is not x else theirs)
    ours.fill_(-1)
    assert x[1, :, 0].tolist() == [60, -1, 100] and where(ours) == {GPU}
    del x, theirs
    paddle.zeros(VALUES.shape)  # this would take the memory, if nothing held it
    assert paddle.from_dlpack(ours, device="cpu").tolist() == [[-1] * 20] * 2
    assert not hasattr(ours.cpu(), "__cuda_array_interface__")


def test_dlpack_makes_the_consumers_stream_wait_for_the_producers(gpu):
    main, side, x = paddle.device.current_stream(), paddle.device.Stream(), paddle.to_tensor(VALUES)

    class Producer:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, **options):
            assert options["stream"] == side.cuda_stream
            with paddle.device.stream_guard(main):
                return (x * 2).__dlpack__(**options)

    with paddle.device.stream_guard(side):
        np.testing.assert_array_equal(paddle.from_dlpack(Producer()).numpy(), 2 * VALUES)


def test_a_copy_to_the_host_through_dlpack_raises_what_was_found(gpu):
    rows = paddle.gather(paddle.ones([3, 2]), paddle.to_tensor([0, 7, 1]))
    with pytest.raises((ValueError, IndexError), match="7"):
        rows.__dlpack__(max_version=(1, 0), dl_device=(1, 0))


def test_memory_figures(gpu):
    cuda = paddle.device.cuda
    cuda.reset_max_memory_allocated()
    before = cuda.memory_allocated()
    x = paddle.to_tensor(np.ones(1 << 18, "float32"))
    assert cuda.memory_reserved() >= cuda.memory_allocated("gpu:0") >= before + (1 << 20)
    assert paddle.base.core.device_memory_stat_peak_value("Allocated", 0) >= before + (1 << 20)
    del x
    cuda.empty_cache()
    assert cuda.memory_allocated(0) <= before and cuda.max_memory_allocated() >= before + (1 << 20)
    assert cuda.max_memory_reserved() > cuda.memory_reserved()
    free, total = paddle.cuda.mem_get_info()
    assert 0 < free <= total == cuda.get_device_properties().total_memory


def test_streams_are_ordered_by_events(gpu):
    side, x = paddle.device.Stream(), paddle.to_tensor(VALUES) + 1
    start, end = (paddle.device.Event(enable_timing=True) for _ in "ab")
    start.record()
    side.wait_stream(main := paddle.device.current_stream())
    with paddle.device.stream_guard(side):
        assert paddle.device.current_stream() == side != main
        y = x * 2
    del x  # its memory must not be reused while the other stream reads it
    paddle.zeros(VALUES.shape).numpy()
    main.wait_event(side.record_event())
    end.record()
    np.testing.assert_array_equal(y.numpy(), 2 * (VALUES + 1))
    assert start.elapsed_time(end) >= 0 and end.query() and side.query()


class Images(paddle.io.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return np.full([40000], index, "float32"), paddle.to_tensor([index]) * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_sends_batches_without_waiting(gpu, workers):
    batches = iter(paddle.io.DataLoader(Images(), batch_size=2, num_workers=workers))
    sums = [(images[:, :3] + labels.astype("float32")).sum() for images, labels in batches]
    assert where(*sums) == {GPU} and (gpu is None or workers == 0 or not gpu.counts["sync"])
    assert [float(total) for total in sums] == [9, 45, 81]
    assert where(*next(iter(paddle.io.DataLoader(Images(), places="cpu")))) == {CPU}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_cannot_use_the_parents_gpu(gpu):
    loader = paddle.io.DataLoader(paddle.io.TensorDataset([paddle.to_tensor(VALUES) + 1]), num_workers=1)
    with pytest.raises(RuntimeError, match="forked process cannot use its parent's GPU"):
        list(loader)


def test_a_bad_device_number(gpu):
    for wrong in (lambda: paddle.set_device("gpu:99"), lambda: paddle.CUDAPlace(-1), lambda: paddle.ones([1]).cuda(99)):
        with pytest.raises(ValueError, match=r"numbered from 0, and this process sees \d"):
            wrong()
    assert paddle.get_device() == "gpu:0"


def test_exhausted_memory_leaves_the_device_usable(gpu):
    x = paddle.ones([1000])
    with pytest.raises(MemoryError, match=r"Out of memory on gpu:0 for a float32\[.*smaller batch.*ResourceExhausted"):
        paddle.zeros([(total := paddle.device.cuda.get_device_properties().total_memory) // 4 - 64])
    with pytest.raises(MemoryError, match="Out of memory on gpu:0"):
        paddle.zeros([1000, total])
    assert x.sum().item() == 1000


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"driver": 0}, "no NVIDIA driver is loaded"),
        ({"driver": 11080}, "driver is for CUDA 11.8. Install one for CUDA 12"),
        ({"gpus": 0}, "finds no GPU. Check CUDA_VISIBLE_DEVICES"),
        (None, r"CuPy is missing.*\.\[cuda\]"),
    ],
)
def test_why_there_is_no_gpu(machine, reason):
    with simulated(**machine or {}), mock.patch.dict(sys.modules, {} if machine else {"cupy": None}):
        assert not paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() == 0
        with pytest.raises(ValueError, match=reason):
            paddle.set_device("gpu")
        assert where(paddle.ones([1])) == {CPU}


def test_a_gpu_that_is_too_old():
    with simulated(capability=(6, 1)), pytest.raises(NotImplementedError, match=r"compute capability 6\.1"):
        paddle.set_device("gpu")


def test_gpu_means_the_one_that_the_launcher_chose(monkeypatch):
    monkeypatch.setenv("FLAGS_selected_gpus", "1")
    with simulated(gpus=2):
        assert paddle.set_device("gpu") == paddle.CUDAPlace(1)


def test_nothing_is_imported_until_a_gpu_is_asked_for():
    script = """if True:
        import sys, paddle
        paddle.jit.to_static(paddle.nn.Linear(2, 2))(paddle.ones([1, 2])).cpu().place
        paddle.device.synchronize()
        assert not [name for name in sys.modules if "cupy" in name or "backends.cuda" in name]
    """
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"SAMPAN_KERNELS": "reference"})
