import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import rows, shapes

SOME = (dt.float32, dt.float64, dt.bfloat16, dt.int64, dt.bool_)
INDEX = ((1, None, 2), None, -1, (None, None, -1))
CHAIN = ((shapes.transpose, (("perm", (1, 0)),)), (shapes.subscript, (("index", ((1, 3, 1),)),)))


def like(*shape):
    return Numbers(shape, constant=True)


def replaced(x, value, chain):
    x = x.copy()
    x[:, 1:3] = np.broadcast_to(value, (2, len(x))).T
    return x


def embedded(table, ids, padding):
    return table[ids] * (ids != padding)[..., None]


CASES = [
    OpCase(
        shapes.reshape,
        [Call((2, 3, 4), shape=(4, -1)), Call((2, 3, 4), shape=(2, 3, 2, 1, 2)), Call((0, 3), shape=(3, 0, 2))],
        SOME,
        rejects=[(Call((2, 3), shape=shape), ValueError, "cannot fill") for shape in [(4, -1), (-1, -1), (-2, -3)]],
    ),
    OpCase(shapes.reshape_like, [Call((2, 6), like(3, 4))], oracle=lambda x, like: x.reshape(like.shape)),
    OpCase(
        shapes.transpose, [Call((2, 3, 4), perm=(1, 2, 0))], rejects=[(Call((2, 3), perm=(0, 0)), ValueError, "once")]
    ),
    OpCase(
        shapes.expand,
        [Call((3, 1), shape=(2, 3, 5)), Call((), shape=(2, 3))],
        rejects=[
            (Call((3,), shape=(4,)), ValueError, "broadcast"),
            (Call((1,), shape=(2**40, 2**40)), MemoryError, "bytes"),
        ],
    ),
    OpCase(shapes.expand_like, [Call((3, 1), like(2, 3, 5))], oracle=lambda x, like: x + 0 * like),
    OpCase(shapes.full_like, [Call((3, 5), value=1)], SOME, oracle=lambda like, value: np.full_like(like, value)),
    OpCase(
        shapes.subscript,
        [Call((6, 3, 9), index=INDEX), Call((3,), index=(1,)), Call((3, 2), index=((5, 9, 1),))],
        SOME,
        rejects=[
            (Call((3,), index=(3,)), IndexError, "out of bounds"),
            (Call((3,), index=(0, 0)), IndexError, "too many"),
        ],
    ),
    OpCase(
        shapes.unsubscript,
        [Call((3, 1, 9), like(6, 3, 9), index=INDEX), Call((99, 200), like(100, 200), index=((1, None, 1),))],
    ),
    OpCase(
        shapes.split,
        [Call((3, 7), sizes=(2, 0, 5), axis=1)],
        oracle=lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
        rejects=[(Call((3, 7), sizes=(2, 2), axis=1), ValueError, "add up")],
    ),
    OpCase(
        shapes.split_like, [Call((5, 2), like(2, 2), like(3, 2), axis=0)], oracle=lambda x, *_, axis: [x[:2], x[2:]]
    ),
    OpCase(
        shapes.unbind,
        [Call((2, 3, 5), axis=1), Call((4,), axis=0)],
        oracle=lambda x, axis: list(np.moveaxis(x, axis, 0)),
    ),
    OpCase(
        shapes.concat,
        [Call((2, 3, 5), (2, 0, 5), (2, 1, 5), axis=1), Call((70, 9, 40), (70, 9, 13), axis=2)],
        SOME,
        rejects=[(Call((2, 3), (3, 3), axis=1), ValueError, "must agree")],
    ),
    OpCase(
        shapes.stack, [Call((2, 5), (2, 5), axis=1), Call((), (), axis=0)], oracle=lambda *xs, axis: np.stack(xs, axis)
    ),
    OpCase(shapes.assign, [Call((3, 9), (9,)), Call((130, 257), (130, 257))], SOME, oracle=lambda x, v: v + 0 * x),
    OpCase(shapes.replace_view, [Call((4, 5), (4,), chain=CHAIN)], oracle=replaced),
    OpCase(
        rows.take_rows,
        [Call((5, 11), Fixed((2, 4), 5)), Call((9,), Fixed((), 9)), Call((70, 3, 43), Fixed((400,), 70, dt.int32))],
        SOME,
        rejects=[(Call((5, 3), np.array([1, bad])), ValueError, f"5 rows.*{bad}") for bad in (5, -1, 2**40)],
    ),
    OpCase(
        rows.add_rows,
        [Call((2, 4, 11), Fixed((2, 4), 5), like(5, 11)), Call((400, 129), Fixed((400,), 70), like(70, 129))],
        rejects=[(Call((1, 3), np.array([5]), like(5, 3)), ValueError, "5 rows")],
    ),
    OpCase(rows.embedding, [Call((5, 11), Fixed((2, 6), 5), padding=p) for p in (2, None)], oracle=embedded),
]
