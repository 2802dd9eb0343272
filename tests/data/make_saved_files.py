"""Writes the stored files that the tests load: `python make_saved_files.py saved/NAME`.

Each folder in saved/ was written by the release that it is named after. Add one when a release changes what it
writes, and never rewrite one: users keep such files for years.
"""

import sys
from pathlib import Path

import numpy as np

import paddle

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
GRID = np.arange(6).reshape(2, 3)
BFLOAT16_BITS = np.array([0x3F80, 0xC020], "uint16")  # 1.0 and -2.5
ARRAYS = {dtype: GRID.astype(dtype) for dtype in DTYPES} | {
    "bfloat16": BFLOAT16_BITS,
    "scalar": np.array(1.5, "float32"),
    "empty": np.zeros((0, 3), "float32"),
}
PLAIN = {"epoch": 3, "best": np.float32(0.25), "note": "héllo", "tags": {"a"}, "pair": (None, [1.5, True])}


def named(name):
    tensor = paddle.to_tensor(ARRAYS[name])
    tensor.name = f"{name}_0.w_0"
    return tensor


def write(folder):
    state = {name: named(name) for name in ARRAYS}
    for protocol in (2, 3, 4):
        paddle.save(state, str(folder / f"state{protocol}.pdparams"), protocol)
    paddle.save({"moment": named("float32"), "LR_Scheduler": {"last_epoch": 2}}, str(folder / "optimizer.pdopt"))
    checkpoint = {"model": {"w": named("float32")}, "list": [named("bfloat16")], "array": ARRAYS["int64"], **PLAIN}
    paddle.save(checkpoint, str(folder / "checkpoint4.pdparams"))
    paddle.save(checkpoint, str(folder / "checkpoint2.pdparams"), 2)
    paddle.save(named("float64"), str(folder / "tensor.pdtensor"))
    for name in ("int64", "bfloat16", "scalar"):
        paddle.save(named(name), str(folder / f"binary_{name}.pdtensor"), use_binary_format=True)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
