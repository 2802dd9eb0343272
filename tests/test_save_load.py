"""paddle.save and paddle.load on sound files."""

import argparse
import collections
import datetime
import errno
import gzip
import io
import os
import pickle
import pickletools
import stat
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from paddle_scripts import DATA, load_script
from sampan._formats import state_dicts

script = load_script("make_saved_files.py")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture(params=[*sorted(folder.name for folder in (DATA / "saved").iterdir()), "written now"])
def folder(request, tmp_path):
    if request.param != "written now":
        return DATA / "saved" / request.param
    script.write(tmp_path)
    return tmp_path


def assert_holds(tensor, name, named=True):
    assert isinstance(tensor, paddle.Tensor)
    np.testing.assert_array_equal(tensor.numpy(), script.ARRAYS[name], strict=True)
    assert (tensor.dtype == paddle.bfloat16) == (name == "bfloat16")
    assert tensor.stop_gradient
    assert (tensor.name == f"{name}_0.w_0") == named


def round_trip(obj, **options):
    buffer = io.BytesIO()
    paddle.save(obj, buffer, **options)
    return paddle.load(io.BytesIO(buffer.getvalue()))


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_stored_state_dicts(folder, protocol):
    state = paddle.load(folder / f"state{protocol}.pdparams")
    assert list(state) == list(script.ARRAYS)
    for name, tensor in state.items():
        assert_holds(tensor, name)


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("protocol", [2, 4])
def test_stored_checkpoints(folder, protocol, trusted):
    checkpoint = paddle.load(str(folder / f"checkpoint{protocol}.pdparams"), trusted=trusted)
    assert_holds(checkpoint.pop("model")["w"], "float32")
    assert_holds(checkpoint.pop("list")[0], "bfloat16")
    array = checkpoint.pop("array")
    assert (type(array), array.tolist()) == (np.ndarray, script.GRID.tolist())
    assert checkpoint == script.PLAIN
    assert type(checkpoint["best"]) is np.float32


def test_stored_tensors(folder):
    assert_holds(paddle.load(folder / "tensor.pdtensor"), "float64")
    for name in ("int64", "bfloat16", "scalar"):
        assert_holds(paddle.load(folder / f"binary_{name}.pdtensor"), name, named=False)
        assert (folder / f"binary_{name}.pdtensor").read_bytes() == (
            DATA / "saved" / "paddle-3.3.1" / f"binary_{name}.pdtensor"
        ).read_bytes()


def test_arrays_and_name_table_on_request(folder):
    state = paddle.load(folder / "optimizer.pdopt", return_numpy=True, keep_name_table=True)
    assert type(state.pop("moment")) is np.ndarray
    assert state == {"LR_Scheduler": {"last_epoch": 2}, "StructuredToParameterName@@": {"moment": "float32_0.w_0"}}


def test_paddles_own_unpickling_sees_the_same_in_our_files(tmp_path):
    script.write(tmp_path)
    for ours in tmp_path.glob("*.pd[po]*"):
        theirs = DATA / "saved" / "paddle-3.3.1" / ours.name
        np.testing.assert_equal(pickle.loads(ours.read_bytes()), pickle.loads(theirs.read_bytes()))
        assert not any("_core" in str(argument) for _, argument, _ in pickletools.genops(ours.read_bytes()))


def test_a_raw_tensor_of_the_static_graph():
    class RawTensor:
        def __reduce__(self):
            return eval, ("data", {"data": script.ARRAYS["float32"]})

    assert_holds(paddle.load(io.BytesIO(pickle.dumps(RawTensor(), 2))), "float32", named=False)


@pytest.mark.parametrize("protocol", range(6))
def test_plain_pickles_of_arrays(protocol):
    grid = script.ARRAYS["float32"]
    stored = [grid, np.asfortranarray(grid), grid.astype(">f4"), grid, np.array(["a", "bc"]), np.array([1, None])]
    *tensors, strings, objects = paddle.load(io.BytesIO(pickle.dumps(stored, protocol)))
    tensors.pop().zero_()  # the same array as the first, but a tensor of its own
    for tensor in tensors:
        assert_holds(tensor, "float32", named=False)
    assert (strings.tolist(), objects.tolist()) == (["a", "bc"], [1, None])


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_what_checkpoints_commonly_carry(protocol):
    extras = [
        argparse.Namespace(lr=0.1, out=Path("runs")),
        collections.defaultdict(list, a=[1]),
        collections.OrderedDict(b=b"\xff", a=b"", c=bytearray(b"x")),
        collections.Counter("aab"),
        collections.deque([1, 2], 5),
        datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc),
        (1 + 2j, 2**80, frozenset({1}), np.str_("x"), np.bool_(True), np.dtype("int8")),
    ]
    assert round_trip(extras, protocol=protocol) == extras


def test_shapes_and_dtypes_are_stored_as_plain_data():
    tensor = script.named("float32")
    assert round_trip({"shape": tensor.shape, "dtype": tensor.dtype}) == {"shape": [2, 3], "dtype": "float32"}


def test_views_cycles_and_tied_weights():
    weight = paddle.arange(6).reshape([2, 3])
    state = round_trip({"a": weight, "b": weight, "view": weight.t()[::2]})
    state["a"].zero_()
    assert (state["b"].tolist(), state["view"].tolist()) == (weight.tolist(), [[0, 3], [2, 5]])
    cycle = [weight]
    cycle.append(cycle)
    loaded = round_trip(cycle)
    assert loaded[1] is loaded
    assert loaded[0].tolist() == weight.tolist()


def test_large_arrays_are_cut_up_under_old_protocols(monkeypatch, tmp_path):
    monkeypatch.setattr(state_dicts, "_PIECE_BYTES", 17)
    paddle.save({"w": script.named("float32")}, tmp_path / "w", protocol=3)
    stored = pickle.loads((tmp_path / "w").read_bytes())
    assert stored["UnpackBigParamInfor@@"] == {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    assert_holds(paddle.load(tmp_path / "w")["w"], "float32")


def test_objects_follow_each_other_in_a_stream(tmp_path):
    with gzip.open(tmp_path / "all.gz", "wb") as file:
        paddle.save(script.named("int8"), file)
        paddle.save(script.named("bool"), file, use_binary_format=True)
        paddle.save([1], file)
    with gzip.open(tmp_path / "all.gz") as file:
        assert_holds(paddle.load(file), "int8")
        assert_holds(paddle.load(file), "bool", named=False)
        assert paddle.load(file) == [1]


def test_no_second_copy_is_made(tmp_path):
    size = 8 << 20
    state = {"w": paddle.to_tensor(np.ones(size, "uint8"))}
    round_trip([1])
    tracemalloc.start()
    try:
        paddle.save(state, tmp_path / "w")
        saving = tracemalloc.get_traced_memory()[1]
        loaded = paddle.load(tmp_path / "w")
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.2 * size
    assert loading < 1.2 * size
    loaded["w"][0] = 7
    assert loaded["w"][:2].tolist() == [7, 1]


@pytest.mark.parametrize("failure", ["layer", "unpicklable", "full disk", "interrupt"])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, failure):
    path = tmp_path / "new" / "folders" / "model.pdparams"
    paddle.save("old", path)

    def fail(descriptor):
        raise KeyboardInterrupt if failure == "interrupt" else OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    obj, error, message = {
        "layer": ([paddle.nn.Linear(1, 1)], ValueError, "state_dict"),
        "unpicklable": ([script.named("int8"), threading.Lock()], TypeError, "lock"),
        "full disk": ("new", OSError, "model.pdparams"),
        "interrupt": ("new", KeyboardInterrupt, None),
    }[failure]
    with pytest.raises(error, match=message):
        paddle.save(obj, path)
    assert os.listdir(path.parent) == [path.name]
    assert paddle.load(path) == "old"


@posix_only
def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    link.symlink_to(real)
    previous = os.umask(0o027)
    try:
        paddle.save(1, link)
    finally:
        os.umask(previous)
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    real.chmod(0o604)
    paddle.save(2, link)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode), paddle.load(real)) == (True, 0o604, 2)


@posix_only
def test_a_named_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=paddle.save, args=([1, 2], pipe), daemon=True)
    writer.start()
    assert paddle.load(pipe) == [1, 2]
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "protocol", lambda path: paddle.save(1, path, protocol=5)),
        (ValueError, "no option 'binary'", lambda path: paddle.save(1, path, binary=True)),
        (ValueError, "folder", lambda path: paddle.save(1, f"{path}/")),
        (ValueError, "path", lambda path: paddle.save(path, {})),
        (TypeError, "use_binary_format", lambda path: paddle.save(1, path, use_binary_format=1)),
        (NotImplementedError, "Tensor", lambda path: paddle.save({}, path, use_binary_format=True)),
        (ValueError, "'epoch' must be a tensor", lambda path: paddle.save({"epoch": 1}, path, safetensors=True)),
        (ValueError, "a dict of tensors", lambda path: paddle.save([], path, safetensors=True)),
        (TypeError, "trusted", lambda path: paddle.load(path, trusted="no")),
        (ValueError, "text mode", lambda path: paddle.load(io.StringIO("x"))),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, error, message, call):
    with pytest.raises(error, match=message):
        call(tmp_path / "file")
    assert not os.listdir(tmp_path)
