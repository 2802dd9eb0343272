"""Loops over expression trees: what the fuser makes, and what a back end turns into kernels."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sampan._engine.compiler.layout import Buffer, Ref, collapse
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.origins import Origin
from sampan._engine.core.types import Shape

_LONGEST_WHOLE_ROW = 1 << 16  # longer sums are split, for accuracy
_LONGEST_LONE_ROW = 1 << 14  # and so are a few long rows, for the other threads


@dataclass(eq=False)
class Term:
    """Exactly one of: an op on other terms, a load through `ref`, an index with `steps`, or else the `number`."""

    shape: Shape
    dtype: DType
    op: Op | None = None
    operands: tuple[Term, ...] = ()
    attrs: Attrs = ()
    ref: Ref | None = None
    steps: Shape | None = None
    number: Any = None
    origin: Origin | None = None
    flushes: bool = False  # its whole loop may count denormals as zero

    @property
    def reduces(self) -> bool:
        return self.op is not None and self.op.reduction is not None

    def strides(self, shape: Shape) -> Shape | None:
        """How a load or an index moves over a loop of the given shape."""
        own = self.steps if self.ref is None else self.ref.strides
        return None if own is None else (0,) * (len(shape) - len(own)) + own


def load(ref: Ref) -> Term:
    return Term(ref.shape, ref.dtype, ref=ref)


def walk(roots: Iterable[Term], known: Iterable[Term] = ()) -> list[Term]:
    """Every term under the roots, once, with operands before their users. It carries on from an earlier result."""
    found = dict.fromkeys(known)

    def visit(term: Term) -> None:
        if term not in found:
            for operand in term.operands:
                visit(operand)
            found[term] = None

    for root in roots:
        visit(root)
    return list(found)


def replaced(term: Term, substitute: Callable[[Term], Term | None], done: dict[Term, Term]) -> Term:
    """The term with each part for which there is a substitute replaced. `done` keeps shared parts shared."""
    if term not in done:
        if (found := substitute(term)) is None:
            operands = tuple(replaced(operand, substitute, done) for operand in term.operands)
            found = term if operands == term.operands else dataclasses.replace(term, operands=operands)
        done[term] = found
    return done[term]


@dataclass(frozen=True)
class Axis:
    extent: int
    reduced: bool
    strides: Shape  # of each moving term, then of each store


@dataclass(eq=False)
class Loop:
    """One pass over `shape`, in `order`, that stores several terms. All its reductions are over the same `axes`.

    A reduction's result may feed other terms of the same loop only if the loop has whole rows.
    """

    shape: Shape
    order: Shape
    axes: Shape = ()
    stores: list[tuple[Term, Ref]] = field(default_factory=list)
    _terms: list[Term] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._terms = self._terms or walk(term for term, _ in self.stores)
        self.reads: set[Buffer] = {term.ref.buffer for term in self._terms if term.ref is not None}
        self.writes = {ref.buffer for _, ref in self.stores}

    @property
    def checks(self) -> bool:
        return any(term.op and term.op.fallible for term in self._terms)

    def terms(self) -> list[Term]:
        return self._terms

    def extended(self, term: Term, ref: Ref, axes: Shape = ()) -> Loop:
        """This loop with one more store, which may bring its first reduction."""
        return Loop(self.shape, self.order, axes or self.axes, [*self.stores, (term, ref)], walk([term], self._terms))

    def nest(self, terms: list[Term]) -> list[Axis]:
        """The fewest loops that cover the shape, outermost first."""
        moving = [strides for term in terms if (strides := term.strides(self.shape)) is not None]
        moving += [ref.expanded(self.shape).strides for _, ref in self.stores]
        stepped = [axis for axis in self.order if self.shape[axis] != 1]
        nest = []
        for reduced, group in itertools.groupby(stepped, self.axes.__contains__):
            run = list(group)
            merged = collapse([self.shape[axis] for axis in run], *[[each[axis] for axis in run] for each in moving])
            nest += [Axis(extent, reduced, tuple(strides)) for extent, *strides in merged]
        return nest or [Axis(1, False, (0,) * len(moving))]


def has_whole_rows(nest: list[Axis]) -> bool:
    """Whether each reduction is one innermost loop, which a single task can finish."""
    *outer, inner = nest
    limit = _LONGEST_WHOLE_ROW if math.prod(axis.extent for axis in outer) >= 8 else _LONGEST_LONE_ROW
    return inner.reduced and inner.extent <= limit and not any(axis.reduced for axis in outer)


def overwrites(loop: Loop) -> list[tuple[Buffer, Buffer]]:
    """The results that could take an operand's place: one sweep reads each element just before it writes it."""
    terms = loop.terms()
    if any(operand.reduces for term in terms for operand in term.operands):
        return []
    loads: dict[Buffer, set[Ref]] = {}
    for ref in (term.ref for term in terms if term.ref is not None):
        loads.setdefault(ref.buffer, set()).add(ref)
    return [
        (target.buffer, buffer)
        for _, target in loop.stores
        for buffer, (ref, *others) in loads.items()
        if not others and target.shape == loop.shape and target.type is ref.type and target.offset == ref.offset
    ]
