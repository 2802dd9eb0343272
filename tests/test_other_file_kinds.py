"""What paddle.save and paddle.load handle besides pickles, and saving in the background."""

import gzip
import io
import json
import pickle
import threading
import tracemalloc

import numpy as np
import pytest

import sampan as paddle
from paddle_scripts import DATA, load_script
from sampan._formats import arrays

script = load_script("make_saved_files.py")
STATE = {name: script.named(name) for name in script.ARRAYS if name != "complex128"}
EXPORTED = DATA / "exported"
# What Paddle 2.6.2 and 3.3.1 write for rows 0 and 4 of 10, all ones.
SELECTED_ROWS = (
    bytes(4)
    + np.array([2, 0, 4, 10], "<i8").tobytes()
    + b"\0\0\0\0\x06\0\0\0\x08\x05\x10\x02\x10\x03"
    + b"\0\0\x80?" * 6
)


def assert_is_state(loaded):
    assert list(loaded) == list(STATE)
    for name, tensor in STATE.items():
        assert loaded[name].dtype == tensor.dtype
        np.testing.assert_array_equal(loaded[name].numpy(), tensor.numpy(), strict=True)


def test_safetensors_load_from_paths_and_streams(tmp_path):
    paddle.save(STATE, path := tmp_path / "new" / "model.safetensors", safetensors=True)
    assert_is_state(paddle.load(path, safetensors=True))
    assert_is_state(paddle.load(str(path)))
    assert_is_state(paddle.load(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(path.read_bytes()))), safetensors=True))
    np.testing.assert_array_equal(paddle.load(path, return_numpy=True)["bfloat16"], script.BFLOAT16_BITS, strict=True)


def test_safetensors_agree_with_their_library(tmp_path):
    library = pytest.importorskip("safetensors.numpy")
    plain = {
        name: array for name, array in script.ARRAYS.items() if name not in ("bfloat16", "complex64", "complex128")
    }
    paddle.save({name: STATE[name] for name in plain}, tmp_path / "ours", safetensors=True)
    library.save_file(plain | {"wide": np.array([7], "uint16")}, tmp_path / "theirs", {"format": "np"})
    ours, theirs = library.load_file(tmp_path / "ours"), paddle.load(tmp_path / "theirs")
    for name, array in plain.items():
        np.testing.assert_array_equal(ours[name], array, strict=True)
        np.testing.assert_array_equal(theirs[name].numpy(), array, strict=True)
    assert theirs["wide"].tolist() == [7]


@pytest.mark.parametrize("length", [0x100, 0x280, 0x10A, 0x17B, 0x13C])
def test_safetensors_are_recognised_whatever_their_first_bytes(length):
    table = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'.ljust(length)
    assert paddle.load(io.BytesIO(length.to_bytes(8, "little") + table + b"\x05"))["w"].tolist() == [5]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"shape": [2**40], "data_offsets": [0, 2**42]}, "truncated"),
        ({"shape": [2]}, "does not fit its bytes"),
        ({"shape": [-1, -1]}, "not a short list of sizes"),
        ({"data_offsets": [4, 8]}, "does not begin where"),
        ({"dtype": "F4"}, "element type 'F4'"),
        ({"data_offsets": None}, "no table of tensors"),
    ],
)
def test_forged_safetensors(entry, message):
    table = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | entry}).encode()
    with pytest.raises(ValueError, match=message):
        paddle.load(io.BytesIO(len(table).to_bytes(8, "little") + table + bytes(8)))


def test_a_pickle_is_not_taken_for_safetensors():
    with pytest.raises(ValueError, match="it is a pickle"):
        paddle.load(DATA / "saved" / "paddle-3.3.1" / "state4.pdparams", safetensors=True)


def test_selected_rows():
    rows = paddle.load(io.BytesIO(SELECTED_ROWS))
    assert (rows.rows(), rows.height(), np.array(rows.get_tensor()).tolist()) == ([0, 4], 10, [[1, 1, 1]] * 2)
    paddle.save(rows, buffer := io.BytesIO(), use_binary_format=True)
    assert buffer.getvalue() == SELECTED_ROWS


@pytest.mark.parametrize("binary", [False, True])
def test_a_dense_tensor_keeps_its_dtype(binary):
    paddle.save(STATE["bfloat16"].value().get_tensor(), buffer := io.BytesIO(), use_binary_format=binary)
    loaded = paddle.load(io.BytesIO(buffer.getvalue()))
    assert (loaded.dtype, loaded.astype("float32").tolist()) == (paddle.bfloat16, [1.0, -2.5])


def test_a_large_view_is_written_in_parts(monkeypatch):
    monkeypatch.setattr(arrays, "_WRITE_BYTES", 40)
    view = np.arange(120, dtype="float32").reshape(2, 3, 20).transpose(1, 2, 0)
    arrays.write_elements(buffer := io.BytesIO(), view)
    assert buffer.getvalue() == view.tobytes()


@pytest.mark.parametrize("kind", ["protocol 2", "safetensors", "stream of unknown length"])
def test_loading_makes_no_second_copy(kind):
    state = {str(index): np.full(1 << 18, 200, "uint8") for index in range(64)}
    if kind == "protocol 2":
        file = io.BytesIO(pickle.dumps(state, 2))
    elif kind == "safetensors":
        paddle.save({key: paddle.to_tensor(x) for key, x in state.items()}, file := io.BytesIO(), safetensors=True)
        file = io.BytesIO(file.getvalue())
    else:
        whole = paddle.to_tensor(np.concatenate(list(state.values())))
        paddle.save(whole, file := io.BytesIO(), use_binary_format=True)
        file = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(file.getvalue(), 1)))
    tracemalloc.start()
    try:
        np.empty(1 << 20, "uint8").resize(1 << 21, refcheck=False)
        if kind == "stream of unknown length" and tracemalloc.get_traced_memory()[1] >= 3 << 20:
            pytest.skip("this NumPy traces an array that grows in place as two")
        paddle.load(file)
        assert tracemalloc.get_traced_memory()[1] < 1.4 * (1 << 24)
    finally:
        tracemalloc.stop()


def test_protocol_2_text_that_is_used_again():
    text = "\xe9" * 5000
    content = (
        b"\x80\x02](c_codecs\nencode\nq\0"
        + pickle.dumps(text, 2)[2:-3]
        + b"q\x01X\x06\0\0\0latin1\x86q\x02Rh\x01h\x02e."
    )
    assert paddle.load(io.BytesIO(content)) == [text.encode("latin1"), text, (text, "latin1")]


def test_the_weights_of_an_export_load_by_its_prefix():
    model = load_script("make_exports.py").Net()
    state = paddle.load(EXPORTED / "paddle-2.6.2" / "net")
    assert state.keys() == model.state_dict().keys()
    for key, tensor in model.state_dict().items():
        np.testing.assert_array_equal(state[key], tensor.numpy(), strict=True)
    by_tensor_name = paddle.load(str(EXPORTED / "paddle-3.3.1" / "net"))
    np.testing.assert_array_equal(by_tensor_name["conv2d_0.w_0"], state["conv.weight"])
    named = paddle.load(EXPORTED / "paddle-2.6.2", model_filename="net.pdmodel", params_filename="net.pdiparams")
    assert named.keys() == state.keys()
    with pytest.warns(UserWarning, match="only the first tensor"):
        paddle.load(EXPORTED / "paddle-2.6.2" / "net.pdiparams")


def test_a_folder_of_variables(tmp_path):
    for name in ("fc.w_0", "scope/fc.b_0"):
        paddle.save(paddle.ones([2]), tmp_path / name, use_binary_format=True)
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.warns(RuntimeWarning, match="notes.txt"):
        assert {name: x.tolist() for name, x in paddle.load(tmp_path).items()} == {
            "fc.w_0": [1, 1],
            "scope/fc.b_0": [1, 1],
        }


def test_background_saves_hold_the_values_of_their_call(tmp_path):
    gate, weight = threading.Event(), paddle.zeros([2])

    class Slow(io.BytesIO):
        def write(self, data):
            gate.wait()
            return super().write(data)

    paddle.async_save({"w": weight}, first := Slow())
    for _ in range(3):
        paddle.async_save({"w": weight.add_(paddle.ones([2]))}, tmp_path / "last")
    weight.zero_()
    gate.set()
    paddle.clear_async_save_task_queue()
    assert paddle.load(io.BytesIO(first.getvalue()))["w"].tolist() == [0, 0]
    assert paddle.load(tmp_path / "last")["w"].tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_failed_background_save_is_raised(tmp_path):
    (tmp_path / "folder").mkdir()
    paddle.async_save({"w": paddle.ones([1])}, tmp_path / "folder")
    with pytest.raises(OSError, match="folder"):
        paddle.clear_async_save_task_queue()
    paddle.clear_async_save_task_queue()
