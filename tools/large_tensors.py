"""Checks ops on tensors of more than 2^31 elements: `python tools/large_tensors.py [NAME ...]`. It needs 9 GB.

The tensor is zeros, whose pages cost nothing until they are written, with a few marks on both sides of 2^31.
"""

import resource
import sys
import time

import numpy as np

import paddle

ROWS, COLUMNS = 2**16 + 3, 2**15
SIZE = ROWS * COLUMNS
MARKS = {5: 1, 2**31 - 1: 2, 2**31: 3, SIZE - 2: 4}
PLACES, VALUES = list(MARKS), list(MARKS.values())
F = paddle.nn.functional


def marked(dtype="uint8"):
    array = np.zeros(SIZE, dtype)
    array[PLACES] = VALUES
    return paddle.from_dlpack(array)


def grid():
    return marked().reshape([ROWS, COLUMNS])


def at(x, places=PLACES):
    """Read by NumPy, so that a wrong index of ours cannot undo another."""
    array = np.from_dlpack(x)
    return array[np.unravel_index(places, array.shape)].tolist()


def written():
    x = marked()
    x[paddle.to_tensor([2**31 + 1])] = 9
    x[2**31 + 2 : 2**31 + 4] = 8
    return at(x, [1, 2, 2**31 + 1, 2**31 + 3])


def broadcast_gradient():
    x = paddle.to_tensor(np.ones((ROWS, 1), "float32"), stop_gradient=False)
    x.expand([ROWS, COLUMNS]).sum().backward()
    return np.unique(x.grad.numpy()).tolist()


index = paddle.to_tensor
CHECKS = {
    "numel": (lambda: [marked().numel().item(), paddle.shape(marked()).item()], [SIZE, SIZE]),
    "slice": (lambda: marked()[2**31 - 1 : 2**31 + 1].tolist(), [2, 3]),
    "stride": (lambda: (marked()[:: 2**31] + 1).tolist(), [1, 4]),
    "gather": (lambda: paddle.gather(marked(), index(PLACES)).tolist(), VALUES),
    "gather_nd": (lambda: paddle.gather_nd(grid(), index([[2**16, 0]], "int32")).tolist(), [3]),
    "index_select": (lambda: paddle.index_select(grid(), index([2**16], "int32"))[0, 0].item(), 3),
    "take_along_axis": (lambda: paddle.take_along_axis(grid(), index([[2**16]], "int32"), 0)[0, 0].item(), 3),
    "take": (lambda: paddle.take(grid(), index([*PLACES, -2])).tolist(), [*VALUES, 4]),
    "setitem": (written, [0, 0, 9, 8]),
    "add": (lambda: at(marked() + 1), [2, 3, 4, 5]),
    "broadcast": (lambda: at(grid() * paddle.full([ROWS, 1], 2, "uint8")), [2, 4, 6, 8]),
    "sum": (lambda: marked().sum().item(), 10),
    "sum of rows": (lambda: grid().sum(1)[-4:].tolist(), [2, 3, 0, 4]),
    "sum of columns": (lambda: grid().sum(0)[[0, 5, -2, -1]].tolist(), [3, 1, 4, 2]),
    "argmax": (lambda: marked().argmax().item(), SIZE - 2),
    "nonzero": (lambda: marked().nonzero().flatten().tolist(), PLACES),
    "flip": (lambda: at(marked().flip(0), [SIZE - 1 - place for place in PLACES]), VALUES),
    "concat": (lambda: at(paddle.concat([index([7], "uint8"), marked()]), [place + 1 for place in PLACES]), VALUES),
    "transpose": (lambda: np.from_dlpack(grid().t()[0].contiguous())[-4:].tolist(), [0, 3, 0, 0]),
    "mean of a view": (lambda: paddle.full([1], 0.5).as_strided([SIZE], [0]).mean().item(), 0.5),
    "sum of a view": (lambda: paddle.ones([1], "int64").as_strided([SIZE], [0]).sum().item(), SIZE),
    "gradient of a view": (broadcast_gradient, [COLUMNS]),
    "embedding": (lambda: F.embedding(index([2**16], "int32"), marked("float16").reshape([ROWS, -1]))[0, 0].item(), 3),
    "to_static": (lambda: paddle.jit.to_static(lambda x: x[2**31 :].sum())(marked()).item(), 7),
}


def main(names):
    failures = 0
    for name in names or CHECKS:
        (check, expected), start = CHECKS[name], time.process_time()
        failures += (wrong := (found := check()) != expected)
        verdict = f"gave {found}, not {expected}" if wrong else "right"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{name}: {verdict} ({time.process_time() - start:.1f} s, peak {peak:.1f} GB)", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
