"""Kernels that carry a running state along an axis.

Every kind of state can be joined to the one before it in any grouping. A few long lines are therefore cut into pieces:
one launch finds each piece's state, those are scanned in their turn, and a last launch starts each piece from them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.kernel import WARP, Kernel, kernel, unravel
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import V, fma, minimum, select, vmath
from sampan._engine.ops import ordering, scans

State: TypeAlias = Sequence[V]  # its last entry is the result

_RUN = 32  # steps that a thread or a warp takes through a piece
_ENOUGH = 1 << 16  # threads; with so many, lines are not cut


def _log_sum(earlier: State, later: State) -> State:
    (a,), (b,) = earlier, later
    gap = select(a.eq(b), 0, -abs(a - b))  # equal infinities have no difference
    return [select(a > b, a, b) + vmath.log1p(vmath.exp(gap))]


def _leader(reaches: Callable[[V, V], V]) -> Callable[[State, State], State]:
    def join(earlier: State, later: State) -> State:
        leads = reaches(later[0], earlier[0]) | later[0].ne(later[0])
        return [select(leads, new, old) for new, old in zip(later, earlier, strict=True)]

    return join


_JOINS: dict[str, Callable[[State, State], State]] = {
    "sum": lambda earlier, later: [earlier[0] + later[0]],
    "product": lambda earlier, later: [earlier[0] * later[0]],
    "log_sum": _log_sum,
    "carried": lambda earlier, later: [earlier[0] * later[0], fma(earlier[1], later[0], later[1])],
    "largest": _leader(V.__ge__),
    "smallest": _leader(V.__le__),
}


@kernel
def scan(k: Kernel, kind: str, dtypes: tuple[DType, ...], given: int, stored: int, mode: str, team: int) -> None:
    """Over [lines, length, width]. The first `given` entries of an element's state are read; any other is its position.

    The last `stored` entries are written: for each piece if the mode is "totals", and else for each element. Pieces
    start afresh, unless it is "continued".
    """
    sources = [k.view(f"source{n}", dtype, 3) for n, dtype in enumerate(dtypes[:given])]
    targets = [k.view(f"target{n}", dtype, 3, writes=True) for n, dtype in enumerate(dtypes[-stored:])]
    starts = [k.view(f"start{n}", dtype, 3) for n, dtype in enumerate(dtypes) if mode == "continued"]
    (count, length, span), extents = k.integers("sizes", 3), k.extents("shape", 2)
    member, number = k.thread() & team - 1, (k.block() * k.threads + k.thread()) // team
    k.leave_if(number >= count)  # whole warps, where there are shuffles
    line, piece, column = unravel(number, extents)
    begin, end = piece * span, minimum(piece * span + span, length)

    def joined(earlier: State, later: State, wanted: V) -> State:
        return [select(wanted, both, own) for both, own in zip(_JOINS[kind](earlier, later), later, strict=True)]

    before = [start[line, select(piece > 0, piece - 1, 0), column] for start in starts]
    running = [k.variable(value) for value in before or [k.constant(0, dtype) for dtype in dtypes]]
    with k.loop(begin, end, team) as first:
        at = minimum(first + member, end - 1)
        state: State = [*[source[line, at, column] for source in sources], at.to(int64)][: len(dtypes)]
        for distance in (1 << bit for bit in range(team.bit_length() - 1)):
            state = joined([k.shuffle(value, "up", distance) for value in state], state, member >= distance)
        state = joined([each.value for each in running], state, first > (0 if starts else begin))
        for variable, value in zip(running, state, strict=True):
            variable.value = value if team == 1 else k.shuffle(value, "idx", minimum(end - first, team) - 1)
        with k.when((first + member).eq(end - 1) if mode == "totals" else first + member < end):
            for target, value in zip(targets, state[-stored:], strict=True):
                target[line, piece if mode == "totals" else at, column] = value


def _sweep(b: Builder, kind: str, dtypes: tuple[DType, ...], sources: Sequence[Ref], targets: Sequence[Ref]) -> None:
    lines, length, width = sources[0].shape
    team = WARP if width < 8 and length > WARP // 2 else 1
    span = length if lines * width * team >= _ENOUGH or length <= 4 * _RUN * team else _RUN * team
    pieces = -(-length // span)

    def launch(mode: str, results: Sequence[Ref], starts: Sequence[Ref] = ()) -> None:
        named = {"source": sources, "target": results, "start": starts}
        operands = {f"{name}{number}": ref for name, refs in named.items() for number, ref in enumerate(refs)}
        count, template = lines * pieces * width, scan(kind, dtypes, len(sources), len(results), mode, team)
        b.launch(template, count * team, sizes=[count, length, span], shape=[pieces, width], **operands)

    if pieces == 1:
        return launch("afresh", targets)
    totals, starts = ([b.allocate((lines, pieces, width), dtype) for dtype in dtypes] for _ in range(2))
    launch("totals", totals)
    _sweep(b, kind, dtypes, totals, starts)
    return launch("continued", targets, starts)


def _scan(b: Builder, kind: str, sources: Sequence[Ref], axis: int, reverse: bool = False, places: bool = False) -> Ref:
    """With `places`, the state ends in a position."""
    whole, dtypes = sources[0].shape, (*[source.dtype for source in sources], *[int64] * places)
    shape, result = (math.prod(whole[:axis]), whole[axis], math.prod(whole[axis + 1 :])), b.allocate(whole, dtypes[-1])
    *walked, target = (b.reshape(ref, shape)[:, :: -1 if reverse else 1] for ref in (*sources, result))
    _sweep(b, kind, dtypes, walked, [target])
    return result


@lowering(ordering.cumsum)
def _cumsum(b: Builder, x: Ref, *, axis: int, reverse: bool) -> Ref:
    return _scan(b, "sum", [x], axis, reverse)


@lowering(scans.cumprod)
def _cumprod(b: Builder, x: Ref, *, axis: int) -> Ref:
    return _scan(b, "product", [x], axis)


@lowering(scans.logcumsumexp)
def _logcumsumexp(b: Builder, x: Ref, *, axis: int) -> Ref:
    return _scan(b, "log_sum", [x], axis)


@lowering(scans.leaders)
def _leaders(b: Builder, x: Ref, *, axis: int, largest: bool) -> Ref:
    return _scan(b, "largest" if largest else "smallest", [x], axis, places=True)


@lowering(scans.carried_sum)
def _carried_sum(b: Builder, x: Ref, links: Ref, *, axis: int, reverse: bool) -> Ref:
    if reverse:  # an element is then reached by the link after it
        lead, moved = (slice(None),) * axis, b.allocate(links.shape, links.dtype)
        b.copy(links[(*lead, slice(1, None))], moved[(*lead, slice(None, -1))])
        b.fill(moved[(*lead, slice(-1, None))], 0)
        links = moved
    return _scan(b, "carried", [links, x], axis, reverse)
