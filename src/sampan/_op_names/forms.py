"""From an engine op to its description, and back.

A gradient op's spelling is derived from its forward op's: `<type>_grad` has the same attributes, takes `<output
slot>@GRAD` and some forward slots, and gives `<input slot>@GRAD`. At order n above 1 the suffix is `@GRAD<n>`, and two
more attributes say which gradients the lower orders gave.
"""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sampan._engine.autodiff.gradients import Mask, gradient_op, operands_of
from sampan._engine.core import dtypes, errors, graph
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import Tensor
from sampan._engine.core.types import TensorType
from sampan._engine.ops.shapes import full_like, subscript
from sampan._op_names import rows
from sampan._op_names.rows import EMPTY, GRAD, Description, Operands, Row, Slots

Names: TypeAlias = Sequence[str | None]
TypeOf: TypeAlias = Callable[[str], TensorType | None]
_MASKS, _RESULTS = "lower_masks", "forward_results"


@dataclass(frozen=True)
class Form:
    """An op with the slot of each of its inputs and outputs. A list slot is repeated, and ends in *."""

    row: Row
    op: Op
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    results: int  # how many outputs the forward op has
    masks: tuple[Mask, ...] = ()  # for each order of gradient, the inputs that get one

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def of(row: Row, inputs: int, outputs: int) -> Form:
        def spread(slots: tuple[str, ...], count: int) -> tuple[str, ...]:
            lists = [slot for slot in slots if slot.endswith("*")]  # they come last, and are equally long
            singles = slots[: len(slots) - len(lists)]
            return singles + tuple(slot for slot in lists for _ in range((count - len(singles)) // len(lists)))

        spelt = spread(row.outputs, outputs)
        return Form(row, row.op, spread(row.inputs, inputs), spelt, len(spelt))

    def gradient(self, needs: Mask) -> Form:
        suffix = GRAD + (str(len(self.masks) + 1) if self.masks else "")

        def marked(slots: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(slot.rstrip("*") + suffix + "*" * slot.endswith("*") for slot in slots)

        inputs = marked(self.outputs) + tuple(self.operands(self.inputs, self.outputs))
        op = gradient_op(self.op, needs, len(self.outputs))
        return Form(self.row, op, inputs, marked(self.inputs), self.results, (*self.masks, needs))

    def operands(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Those that the gradient op takes."""
        both = [*inputs, *outputs]
        return [both[at] for at in operands_of(self.op, len(inputs), len(outputs))]

    def described(self, attrs: Mapping[str, Any], inputs: Names, outputs: Names) -> Description:
        attrs = dict(attrs)
        if len(self.masks) > 1:
            attrs[_MASKS] = ["".join("01"[needed] for needed in mask) for mask in self.masks[:-1]]
            attrs[_RESULTS] = self.results
        type_ = self.row.type + "_grad" * len(self.masks)
        return Description(type_, _grouped(self.inputs, inputs), _grouped(self.outputs, outputs), attrs)


def _grouped(slots: Sequence[str], names: Names) -> Slots:
    groups: Slots = {}
    for slot, name in zip(slots, names, strict=True):
        if name is not None or slot.endswith("*"):
            groups.setdefault(slot.rstrip("*"), []).append(name or EMPTY)
    return groups


def listed(slots: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[str | None]:
    """Undoes `_grouped`."""
    remaining = {slot: iter(groups.get(slot.rstrip("*"), ())) for slot in slots}
    return [None if (name := next(remaining[slot], EMPTY)) == EMPTY else name for slot in slots]


def _form_of(op: Op, attrs: Mapping[str, Any], inputs: int, outputs: int) -> tuple[Form, dict[str, Any]]:
    if op.gradient_of is None:
        row, written = rows.spelling(op, attrs)
        return Form.of(row, inputs, outputs), written
    forward, needs, results = op.gradient_of
    form, written = _form_of(forward, attrs, len(needs), results)
    return form.gradient(needs), written


def describe(op: Op, attrs: Attrs | Mapping[str, Any], input_names: Names, output_names: Names) -> Description:
    """How a legacy program spells one use of an op. The outputs of one that updates its inputs are the new values."""
    form, written = _form_of(op, dict(attrs), len(input_names), len(output_names))
    return form.described(written, input_names, output_names)


@functools.lru_cache(maxsize=1024)
def split_type(type_: str) -> tuple[Sequence[Row], int]:
    """The rows of the forward type (none if there is no such type), and the order of gradient."""
    order = 0
    while not (found := rows.STORED.get(type_) or rows.rows_of(type_)) and type_.endswith("_grad"):
        type_, order = type_.removesuffix("_grad"), order + 1
    for candidates in (found, rows.rows_of(type_)):  # a file's op may lack a gradient that its namesake has
        if usable := [row for row in candidates if row.op.differentiable or not order]:
            break
    return usable, order


def is_known(type_: str) -> bool:
    return bool(split_type(type_)[0])


def rows_for(description: Description) -> tuple[Sequence[Row], int]:
    """`split_type`, but a name that both files and the engine use is the engine's if it is spelt as that spells it."""
    candidates, order = split_type(description.type)
    if candidates and candidates[0].type in rows.STORED and (own := rows.rows_of(candidates[0].type)):
        slots = {slot.partition(GRAD)[0] for slot in (*description.inputs, *description.outputs)}
        attrs = description.attrs.keys() - {_MASKS, _RESULTS, "use_fp16"}  # the last is the mark of `fp16_guard`
        alike = slots <= {slot.rstrip("*") for slot in own[0].inputs + own[0].outputs}
        axis = description.attrs.get("axis")
        from_the_end = isinstance(axis, int) and axis < 0  # which the engine never writes
        if alike and attrs == rows.names_of(own[0]) and not from_the_end:
            return own, order
    return candidates, order


def resolve(description: Description, type_of: TypeOf) -> tuple[Form, Attrs]:
    """The op that a description means, and its attributes."""
    candidates, order = rows_for(description)
    if not candidates:
        near = difflib.get_close_matches(description.type, [*rows.BY_TYPE, *rows.all_ops()], 1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise errors.invalid_argument("append_op", f"there is no op of type {description.type!r}.{hint}")
    operands = Operands({slot: type_of(names[0]) for slot, names in description.inputs.items() if names})
    for row in candidates:
        if (attrs := row.engine_attrs(operands, description.attrs)) is not None:
            return _form_in(description, row, order), tuple(attrs.items())
    raise errors.unimplemented(description.type, f"the attributes {description.attrs} are not supported.")


def _form_in(description: Description, row: Row, order: int) -> Form:
    inputs, outputs = description.inputs, description.outputs

    def count(slots: tuple[str, ...], plain: Slots, marked: Slots) -> int:
        last = slots[-1].rstrip("*") if slots else ""
        lists = max(sum(slot.endswith("*") for slot in slots), 1)
        return len(slots) + lists * (max(len(plain.get(last, ())), len(marked.get(last + GRAD, ()))) - 1)

    if order > 1:
        masks = [tuple(digit == "1" for digit in mask) for mask in description.attrs.get(_MASKS, ())]
        if len(masks) != order - 1:
            raise errors.invalid_argument(description.type, "make this op with get_grad_op_desc or append_backward.")
        form = Form.of(row, len(masks[0]), description.attrs[_RESULTS])
        for mask in masks:
            form = form.gradient(mask)
    else:
        form = Form.of(
            row, count(row.inputs, inputs, outputs), count(row.outputs, inputs if order else outputs, inputs)
        )
    if not order:
        return form
    wanted = listed(form.gradient((False,) * len(form.inputs)).outputs, outputs)
    return form.gradient(tuple(name is not None for name in wanted))


def needs_key(description: Description) -> bool:
    """Whether the op draws random numbers, but its slot "Key" names no variable to hold a key for each run."""
    type_ = description.type
    draws = any("Key" in row.inputs for row in rows.BY_TYPE.get(type_) or rows.STORED.get(type_) or ())
    return draws and not (description.inputs.get("Key") or any(map(description.attrs.get, ("seed", "is_test"))))


def perform(
    description: Description, inputs: Mapping[str, Sequence[Tensor | None]], *, symbolic: bool = True
) -> dict[str, list[Any]]:
    """Applies the ops that a description means, and writes nothing.

    A list slot may give None for `EMPTY` or leave it out, and gets None for it. `symbolic` says which kind of tensor an
    op with no inputs makes, and which kind of key one gets that `needs_key`.
    """
    if needs_key(description):
        description = replace(description, inputs=description.inputs | {"Key": ["@KEY@"]})
        key = graph.symbolic(graph.Value(TensorType((2,), dtypes.int64))) if symbolic else generator.next_key()
        inputs = {**inputs, "Key": [key]}
    tensors: dict[str | None, Any] = {None: None, EMPTY: None}
    for slot, names in description.inputs.items():
        given = [tensor for tensor in inputs.get(slot, ()) if tensor is not None]
        tensors.update(zip([name for name in names if name != EMPTY], given))
    form, attrs = resolve(description, lambda name: None if (found := tensors.get(name)) is None else found._type)
    operands = [tensors.get(name) for name in listed(form.inputs, description.inputs)]
    if not form.masks:
        _check_slots(description, form, operands)
    if symbolic and all(operand is None for operand in operands):
        results = list(map(graph.symbolic, graph.Node(form.op, operands, attrs).outputs))
    else:
        results = [apply(form.op, operands, attrs)] if form.op.single else list(apply(form.op, operands, attrs))
    if form.masks:  # a gradient that was promised before the types were known may turn out to be zero
        likes = listed([re.sub(r"@GRAD\d*(\*?)$", r"\1", slot) for slot in form.outputs], description.inputs)
        for at, (needed, like) in enumerate(zip(form.masks[-1], map(tensors.get, likes))):
            if needed and results[at] is None and like is not None:
                results[at] = full_like(like, value=0)
    slots = form.outputs if form.masks else Form.of(form.row, 0, len(results)).outputs
    outputs: dict[str, list[Any]] = {}
    for slot, result in zip(slots, results):
        if result is not None or slot.endswith("*"):
            outputs.setdefault(slot.rstrip("*"), []).append(result)
    if description.outputs.get("XShape"):  # no elements, but the input's shape after a 0
        outputs["XShape"] = [subscript(subscript(operands[0], index=(None,)), index=((0, 0, 1),))]
    return outputs


def _check_slots(description: Description, form: Form, operands: Sequence[Any]) -> None:
    taken = [slot.rstrip("*") for slot in form.row.inputs]
    given = {slot.rstrip("*") for slot, operand in zip(form.inputs, operands) if operand is not None}
    if missing := [slot for slot in taken if slot not in given and slot not in form.row.optional]:
        raise errors.invalid_argument(description.type, f"the input {missing[0]} is missing. The op takes {taken}.")
    if extra := [slot for slot, names in description.inputs.items() if names and slot not in taken]:
        raise errors.unimplemented(description.type, f"the input {extra[0]} is not supported. The op takes {taken}.")
