"""The register-tiled matrix micro-kernel under every product."""

from __future__ import annotations

from typing import TypeAlias

from sampan._engine.backends.cpu.finishing import Activation, finisher
from sampan._engine.core.dtypes import DType, int64, uint8
from sampan._engine.dsl import Pointer, V, fma
from sampan._engine.runtime.isa import Isa
from sampan._engine.runtime.kernel import Routine, routine

ROWS, SHORT = 6, 4  # a second, short tile wastes less at the last rows
UNROLLED = 4
_LEAD = 24  # steps by which a STRIDED tile prefetches ahead
OVERWRITE, ACCUMULATE = 0, 1  # for `addend`; any other value is the address of a bias
STREAM, STRIDED = "stream", "strided"
# How b arrives. A number is its `b_step`, and promises an `a_step` of 1: the loop is then unrolled. A STREAM is a
# matrix that is read once, where it lies, so nothing past `columns` is touched. With STRIDED, each step
# meets another cache line of a, which is then prefetched too.
Feed: TypeAlias = int | str | None


def vectors(isa: Isa) -> int:
    """The widest tile, in vectors: its sums, a row of b and one element of a fill the registers."""
    return 4 if isa.registers >= 32 else 2


def _store_in_pieces(f: Routine, vectors: list[tuple[Pointer, V]], count: V) -> None:
    """Stores the first `count` lanes, by halves. Before AVX-512, a masked store is far slower."""
    if half := vectors[0][1].lanes // 2:
        lower = [(target, vector.shuffle(range(half))) for target, vector in vectors]

        def at_least_half() -> None:
            for target, vector in lower:
                target.store(vector)
            upper = [(target + half, vector.shuffle(range(half, 2 * half))) for target, vector in vectors]
            _store_in_pieces(f, upper, count - half)

        f.branch(count >= half, at_least_half, lambda: _store_in_pieces(f, lower, count))
    else:
        with f.when(count > 0):
            for target, value in vectors:
                target.store(value)


@routine
def tile(
    f: Routine, dtype: DType, width: int, masked: bool, rows: int = ROWS, activation: Activation = None,
    feed: Feed = None,
) -> None:  # fmt: skip
    """(a, a_rows, a_step, runs, run_count, b, b_step, c, c_rows, columns, addend), with offsets in elements.

    c[c_rows[i] + j] = addend + the sum over depth d of a[a_rows[i] + offset(d)] * b[d * b_step + j]

    The depth is a list of runs, each an (offset, length) pair, within which the offset grows by `a_step`. There
    are always `rows` rows: for fewer, repeat the last one in both tables. Each row of b must have `width` whole
    vectors that can be read. If `masked`, only the first `columns` of c, which end in the last vector, are touched.

    With a `feed` or an `activation`, two more parameters give an address to prefetch and the bytes by which it moves
    on at each turn of the loop. With an `activation`, a last one points to the scale and shift that follow it.
    """
    a, a_rows, a_step = f.pointer_at(f.parameter(), dtype), f.pointer_at(f.parameter(), int64), f.parameter()
    runs, run_count = f.pointer_at(f.parameter(), int64), f.parameter()
    b, b_step = f.variable(f.parameter()), f.parameter() * dtype.itemsize
    c, c_rows = f.pointer_at(f.parameter(), dtype), f.pointer_at(f.parameter(), int64)
    columns, addend = f.parameter(), f.parameter()
    if feed or activation:
        fetched, fetch_step = f.variable(f.parameter()), f.parameter()
    finished = finisher(activation, activation and f.pointer_at(f.parameter(), dtype))
    lanes = f.isa.lanes(dtype)

    starts = [a + a_rows[row] for row in range(rows)]
    for row in range(rows):
        (c + c_rows[row]).prefetch()
    sums = [[f.variable(f.constant(0, dtype, lanes)) for _ in range(width)] for _ in range(rows)]
    masks = [None] * (width - 1) + [f.first_lanes(columns - (width - 1) * lanes, lanes) if masked else None]
    panel = feed if isinstance(feed, int) else 0
    cramped = f.isa.family == "x86" and f.isa.registers == 16 and dtype.kind == "f"
    offset = f.variable(0)

    def advance(count: int, fetches: bool) -> None:
        if fetches:
            for within in range(0, width * f.isa.vector_bytes if feed == STREAM else 1, 64):
                (f.pointer_at(fetched.value, uint8) + within).prefetch()
            fetched.value += fetch_step
            if feed == STRIDED:
                (starts[-1] + (offset.value + _LEAD * a_step)).prefetch()
        for ahead in range(count):
            line = f.pointer_at(b.value, dtype) + ahead * panel
            across = [
                (line + at * lanes).load(lanes, mask if feed == STREAM else None) for at, mask in enumerate(masks)
            ]
            for start, row_sums in zip(starts, sums):
                element = (start + offset.value)[ahead].splat(lanes)
                for total, vector in zip(row_sums, across):
                    more = fma(element, vector, total.value)
                    # Left to itself, LLVM loads for several steps at once, and then spills the sums.
                    total.value = f.settle(more, "x") if cramped and count > 1 else more
        offset.value += count if panel else a_step
        b.value += count * panel * dtype.itemsize if panel else b_step

    with f.loop(0, run_count) as run:
        offset.value, length = runs[2 * run], runs[2 * run + 1]
        if panel:
            with f.loop(0, length >> UNROLLED.bit_length() - 1):
                advance(UNROLLED, True)
        with f.loop(0, length & UNROLLED - 1 if panel else length):
            advance(1, isinstance(feed, str))

    targets = [c + c_rows[row] for row in range(rows)]
    with f.when(addend.ne(OVERWRITE)):  # every load comes before any store, since rows may repeat
        for target, row_sums in zip(targets, sums):
            source = f.pointer_at(addend, dtype).otherwise(addend.eq(ACCUMULATE), target)
            for part, (total, mask) in enumerate(zip(row_sums, masks)):
                total.value += (source + part * lanes).load(lanes, mask)
    whole = width - (masked and f.isa.name != "avx512")
    for target, row_sums in zip(targets, sums):
        for part, (total, mask) in enumerate(zip(row_sums[:whole], masks)):
            (target + part * lanes).store(finished(total.value), mask)
    if whole < width:
        edges = [(target + whole * lanes, finished(row_sums[-1].value)) for target, row_sums in zip(targets, sums)]
        _store_in_pieces(f, edges, columns - whole * lanes)
