"""Native code for `sweep` and for the best path through a chain. Lengths are data, so no plan depends on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._engine.backends.cpu.blocks import Product, product_recipe
from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.backends.cpu.packing import pack
from sampan._engine.backends.cpu.sweeps import sigmoid, start
from sampan._engine.backends.cpu.tile import ROWS as TILE_ROWS
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int32, int64
from sampan._engine.dsl import Pointer, V, minimum, select, vmath
from sampan._engine.runtime.kernel import Kernel, kernel
from sampan.fluid._sequences.chains import best_tags
from sampan.fluid._sequences.sweeps import ROWS, SHARED, STATES, WEIGHTS, Script, sweep

_MAX_SEQUENCES = 8 * TILE_ROWS  # of a task, whose states should stay in cache


class _OnVectors:
    """A step of one task. It has every `stride`-th sequence, so that tasks are about equally long."""

    sigmoid, tanh, select = staticmethod(sigmoid), staticmethod(vmath.tanh), staticmethod(select)
    first: V
    running: V
    position: V

    def __init__(self, k: Kernel, dtype: DType, script: Script) -> None:
        self._k, self._lanes = k, k.isa.lanes(dtype)
        self.starts, self.lengths = k.input("starts", int64), k.input("lengths", int64)
        self.batch, self.height, self.stride, self._reverse = k.integers("sizes", 4)
        self._kinds, written = dict(script.inputs + script.outputs), dict(script.outputs)
        self.arrays = {name: (k.output if name in written else k.input)(name, dtype) for name in self._kinds}
        self.widths = dict(zip(self._kinds, k.integers("widths", len(self._kinds)), strict=True))
        self._products = {name: Product(k, f"{name}_product") for name, kind in script.inputs if kind == WEIGHTS}

    def multiply(self, target: str, state: str, weight: str) -> None:
        product, depth, columns = self._products[weight], self.widths[state], self.widths[target]
        states = (self.arrays[state] + self.first * depth, self.stride * depth, 1)
        with self._k.loop(0, columns, product.width) as at:
            sums = (self.arrays[target] + (self.first * columns + at), self.stride * columns)
            panel = (self.arrays[weight] + at * depth, product.width)
            product(sums, states, panel, (self.running, depth, minimum(product.width, columns - at)))

    def each(self, like: str, formula: Callable[[Any], None]) -> None:
        with self._k.loop(0, self.running) as within:
            sequence = self.first + within * self.stride
            step = select(self._reverse.ne(0), self.lengths[sequence] - 1 - self.position, self.position)
            lines: dict[str, Any] = {ROWS: self.starts[sequence] + step, STATES: sequence, SHARED: 0}

            def vector(unit: V, mask: V | None) -> None:
                self._here = lines, self.widths[like], unit, mask
                formula(self)

            self._k.vectors(0, self.widths[like], self._lanes, vector)

    def _place(self, key: str | tuple[str, int]) -> Pointer:
        (name, part), (lines, size, unit, _) = (key, 0) if isinstance(key, str) else key, self._here
        return self.arrays[name] + (self.widths[name] * lines[self._kinds[name]] + size * part + unit)

    def __getitem__(self, key: str | tuple[str, int]) -> V:
        return self._place(key).load(self._lanes, self._here[3])

    def __setitem__(self, key: str | tuple[str, int], value: V) -> None:
        self._place(key).store(value, self._here[3])


@kernel(flushes=True)
def walk_sequences(k: Kernel, dtype: DType, script: Script) -> None:
    """The states arrive holding their first values."""
    s, slack = _OnVectors(k, dtype, script), k.number("slack", dtype)
    with k.tasks() as s.first:
        running = k.variable((s.batch - s.first + s.stride - 1) // s.stride)
        with k.loop(0, s.lengths[s.first]) as s.position:
            with k.forever() as leave_if:
                leave_if(s.lengths[s.first + (running.value - 1) * s.stride] > s.position)
                running.value -= 1
            s.running = running.value
            script.step(s, script.options)
        with k.when(s.first.eq(s.stride - 1)):
            total = k.variable(0)
            with k.loop(0, s.batch) as sequence:
                total.value += s.lengths[sequence]
            for name in [name for name, kind in script.outputs if kind == ROWS]:
                with k.loop(total.value * s.widths[name], s.height * s.widths[name]) as at:
                    s.arrays[name][at] = slack


@lowering(sweep, when=none_empty)
def _sweep(
    b: Builder, starts: Ref, lengths: Ref, *operands: Ref, script: Script, widths: Any, reverse: bool, slack: float
) -> Any:
    (batch,), height, dtype = starts.shape, operands[0].shape[0], operands[0].dtype
    given = {name: x for (name, _), x in zip(script.inputs, operands)}
    sizes, arguments = {name: x.shape[1] for name, x in given.items()}, dict[str, Any]()
    for name, kind in script.inputs:
        if kind == WEIGHTS:
            arguments[name] = b.dense(packed := pack(b, given[name]))
            arguments[f"{name}_product"] = product_recipe(b, dtype, packed.shape[-1], sizes[name])
        elif kind != STATES:
            arguments[name] = b.dense(given[name])
    for (name, kind), sizes[name] in zip(script.outputs, widths):
        arguments[name] = b.allocate((height if kind == ROWS else batch, sizes[name]), dtype)
        if kind == STATES:
            start(b, given.get(name), arguments[name])
    shares = min(b.threads, -(-batch // 4))
    tasks = -(-batch // (_MAX_SEQUENCES * shares)) * shares
    arguments |= {"starts": b.dense(starts), "lengths": b.dense(lengths), "widths": list(sizes.values())}
    b.launch(walk_sequences(dtype, script), tasks, sizes=[batch, height, tasks, reverse], slack=slack, **arguments)
    return [arguments[name] for name, _ in script.outputs]


@kernel()
def follow_best(k: Kernel, dtype: DType) -> None:
    """A task is a sequence. `best` arrives holding the scores, and gains those of the best paths to each tag."""
    offsets, moves = k.input("offsets", int64), k.input("moves", dtype)
    best, origins, tags = k.output("best", dtype), k.output("origins", int32), k.output("tags", int64)
    count, lanes = k.integer("count"), k.isa.lanes(dtype)
    with k.tasks() as sequence, k.when((first := offsets[sequence]) < (end := offsets[sequence + 1])):
        with k.loop(first + 1, end) as row:
            before = best + (row - 1) * count

            def arrive(at: V, mask: V | None) -> None:
                peak, origin = k.variable((moves + at).load(lanes, mask) + before[0]), k.constant(0, int32, lanes)
                chosen = k.variable(origin)
                with k.loop(1, count) as tag:
                    score = (moves + (tag * count + at)).load(lanes, mask) + before[tag]
                    chosen.value = select(score > peak.value, tag.to(int32), chosen.value)
                    peak.value = select(score > peak.value, score, peak.value)
                place = row * count + at
                (best + place).store((best + place).load(lanes, mask) + peak.value, mask)
                (origins + place).store(chosen.value, mask)

            k.vectors(0, count, lanes, arrive)
        last, winner = best + (end - 1) * count, k.variable(0)
        with k.loop(1, count) as tag, k.when(last[tag] > last[winner.value]):
            winner.value = tag
        tags[end - 1] = winner.value
        with k.loop(1, end - first) as back:
            tags[end - 1 - back] = winner.value = origins[(end - back) * count + winner.value].to(int64)


@lowering(best_tags, when=none_empty)
def _best_tags(b: Builder, scores: Ref, moves: Ref, offsets: Ref) -> Ref:
    tags, best = start(b, None, b.allocate(scores.shape[:1], int64)), b.allocate(scores.shape, scores.dtype)
    results = {"best": start(b, scores, best), "origins": b.allocate(scores.shape, int32), "tags": tags}
    operands = {"offsets": b.dense(offsets), "moves": b.dense(moves)}
    b.launch(follow_best(scores.dtype), offsets.shape[0] - 1, count=scores.shape[1], **operands, **results)
    return tags
