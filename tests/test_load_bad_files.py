"""paddle.load on files that are damaged, mistaken or hostile: a ValueError that names the file, and no more."""

import decimal
import fractions
import gzip
import io
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle

SAVED = Path(__file__).parent / "data" / "saved" / "paddle-3.3.1"
RECONSTRUCT, ARRAY_ARGUMENTS, _ = np.empty(0).__reduce__()


class Forged:
    """Pickles as any call, with any state."""

    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


def forged_array(shape, dtype, data):
    return Forged(RECONSTRUCT, ARRAY_ARGUMENTS, (1, shape, dtype, False, data))


def error_of(tmp_path, content):
    path = tmp_path / "weights.pdparams"
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, 4))
    with pytest.raises(ValueError, match=re.escape(str(path))) as caught:
        paddle.load(path)
    return str(caught.value).replace(str(path), "")


def test_code_in_a_file_runs_only_when_trusted(tmp_path):
    mark = tmp_path / "mark"
    assert "builtins.eval" in error_of(tmp_path, Forged(eval, (f"open({str(mark)!r}, 'w').close()", {})))
    message = error_of(tmp_path, Forged(os.mkdir, (str(mark),)))
    assert ".mkdir" in message
    assert "trusted=True" in message
    assert not mark.exists()
    paddle.load(tmp_path / "weights.pdparams", trusted=True)
    assert mark.exists()


def test_a_named_module_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "planted_module.py").write_text("thing = 1")
    monkeypatch.syspath_prepend(tmp_path)
    assert "planted_module.thing" in error_of(tmp_path, b"cplanted_module\nthing\n.")
    assert "planted_module" not in sys.modules


def test_other_classes_load_when_trusted(tmp_path):
    paddle.save([fractions.Fraction(1, 3), paddle.ones([1])], tmp_path / "f")
    fraction, tensor = paddle.load(tmp_path / "f", trusted=True)
    assert (fraction, tensor.tolist()) == (fractions.Fraction(1, 3), [1.0])


POINTER = b"\x41" * 8
OBJECT_DTYPE_WITHOUT_FLAGS = Forged(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0))
FORGERIES = {
    "too few bytes": forged_array((1000,), np.dtype("f4"), b"1234"),
    "too few objects": forged_array((1000,), np.dtype("O"), [1]),
    "bytes as pointers": forged_array((1,), OBJECT_DTYPE_WITHOUT_FLAGS, POINTER),
    "scalar as a pointer": Forged(np.float32(0).__reduce__()[0], (np.dtype("O"), POINTER)),
    "pointers by constructor": Forged(np.ndarray, ((1,), np.dtype("O"), POINTER)),
    "nested object arrays": forged_array((1,), np.dtype("O"), [np.array([None])]),
    "records": np.zeros(1, [("a", "O")]),
    "fields on a float": Forged(
        np.dtype, ("f8", False, True), (3, "<", None, ("a",), {"a": (np.dtype("O"), 0)}, 8, 1, 0)
    ),
    "negative extent": forged_array((-1, -1), np.dtype("u1"), b"1"),
    "overflowing shape": forged_array((2**62, 4, 0), np.dtype("f4"), b""),
    "array never filled": Forged(RECONSTRUCT, (np.ndarray, (2**40,), b"b")),
    "huge allocation": Forged(bytearray, (2**50,)),
    "huge length": b"\x80\x04\x8e" + (2**50).to_bytes(8, "little") + b"abc",
    "huge byte array": b"\x80\x05\x96" + (2**50).to_bytes(8, "little") + b"abc",
    "deep tuple as a key": b"\x80\x04})" + b"\x85" * 500_000 + b"Ns.",
    "bushy tuple as a key": b"\x80\x04})" + b"2\x86" * 100 + b"Ns.",
    "many copies of a list": [Forged(list, (shared,)) for shared in [[None] * 20_000] for _ in range(1000)],
    "digits from an exponent": Forged(int, (decimal.Decimal("1e999999999"),)),
    "deep lists": b"\x80\x04" + b"]" * 20_000 + b"a" * 19_999 + b".",
    "state for a function": b"\x80\x02cnumpy\ndtype\n}X\x01\x00\x00\x00aNsb.",
    "old-style instance": b"(icollections\nOrderedDict\n.",
    "codec import": Forged(str, (b"x", "idna")),
    "bad name table": {"StructuredToParameterName@@": [1]},
    "missing pieces": {"UnpackBigParamInfor@@": {"w": {"OriginShape": (2,), "slices": ["w@@.0"]}}},
    "huge binary tensor": bytes(16) + b"\x09\0\0\0\x08\x05\x10\x80\x80\x80\x80\x80\x20",
}


@pytest.mark.parametrize("name", FORGERIES)
def test_forgeries_are_refused(tmp_path, name):
    assert re.search("damaged|refused|too deeply", error_of(tmp_path, FORGERIES[name]))


def test_the_stated_depth_loads_and_no_more():
    def nested(depth):
        return io.BytesIO(b"\x80\x04" + b"]" * depth + b"a" * (depth - 1) + b".")

    assert len(paddle.load(nested(400))) == 1
    with pytest.raises(ValueError, match="the limit is 400"):
        paddle.load(nested(401))


@pytest.mark.parametrize("name", ["huge length", "huge binary tensor"])
def test_a_stream_of_unknown_length_allocates_only_what_arrives(name):
    with pytest.raises(ValueError, match="truncated"):
        paddle.load(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(FORGERIES[name]))))


def test_true_is_always_one():
    loaded = paddle.load(io.BytesIO(pickle.dumps(forged_array((3,), np.dtype("bool"), b"\x00\x01\xff"))))
    assert loaded.numpy().view("uint8").tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("content", "diagnosis"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b"PK\x03\x04" + bytes(60), "PyTorch"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "PyTorch"),
        (b"\x93NUMPY\x01\x00", "numpy.load"),
        (b'{"error": "Not found"}', "JSON"),
        (bytes(4096), "zeros"),
        (b"\xffnonsense", "no pickle"),
    ],
)
def test_mistaken_files_are_recognised(tmp_path, content, diagnosis):
    assert diagnosis in error_of(tmp_path, content)


def test_mistaken_paths_get_a_suggestion(tmp_path):
    paddle.save(1, tmp_path / "model.pdparams")
    with pytest.raises(ValueError, match=r"is a folder.*model\.pdparams"):
        paddle.load(tmp_path)
    (tmp_path / "model.pdmodel").touch()  # as static.save leaves one
    with pytest.raises(ValueError, match=r"does not exist.*model\.pdparams"):
        paddle.load(tmp_path / "model")


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("name", ["checkpoint2.pdparams", "checkpoint4.pdparams", "binary_int64.pdtensor"])
def test_every_truncation_is_noticed(name, trusted):
    content = (SAVED / name).read_bytes()
    for length in range(1, len(content)):
        with pytest.raises(ValueError, match="truncated"):
            paddle.load(io.BytesIO(content[:length]), trusted=trusted)


@pytest.mark.skipif(sys.platform != "linux", reason="caps its memory by what /proc says")
def test_random_damage_to_any_kind_of_file_loads_or_is_explained():
    command = [sys.executable, str(Path(__file__).with_name("fuzz_readers.py")), "400"]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
