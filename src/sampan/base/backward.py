"""Adding gradient ops to a Program."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sampan import _op_names
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import errors, types
from sampan._engine.core.types import TensorType
from sampan._op_names import EMPTY, GRAD, Description
from sampan.base import _arrays, _control, _meaning
from sampan.base._desc import OpDesc, OpRole, names_in, renamed
from sampan.base._program import Block, Operator
from sampan.base._variable import Variable
from sampan.utils import unique_name

__all__ = ["append_backward", "gradients"]

_Version = tuple[str, int]  # a name, and how often it has been written so far


class _Step:
    """An op, with the version of each variable that it reads and writes."""

    def __init__(self, op: Operator, counts: collections.Counter[str]) -> None:
        self.op, desc = op, op.desc
        self.reads = {name: (name, counts[name]) for name in names_in(desc._inputs)}
        self.writes = {name: (name, counts[name] + 1) for name in names_in(desc._outputs)}
        counts.update(self.writes.keys())


class _Sweep:
    """One walk back through a block. A value that a later op overwrites is copied first, if a gradient reads it.

    From a branch or a loop's body the walk goes on through the blocks around it, whose ops so far have all run by then.
    """

    def __init__(self, block: Block, blocked: Collection[str]) -> None:
        self.block, self.blocks = block, [block]
        while self.blocks[0].parent_idx >= 0:
            self.blocks.insert(0, block.program.blocks[self.blocks[0].parent_idx])
        self.blocked = set(blocked).union(*[each._carried for each in self.blocks])
        self.counts: collections.Counter[str] = collections.Counter()
        self.steps = [_Step(op, self.counts) for each in self.blocks for op in each.ops]
        self.parts: dict[_Version, list[tuple[list[str], int]]] = {}  # where each term of a gradient is written
        self.totals: dict[_Version, str] = {}
        self.copies: dict[_Version, str] = {}
        self.added: list[tuple[Description, OpDesc | None]] = []

    def latest(self, name: str) -> _Version:
        return name, self.counts[name]

    def flows(self, name: str) -> bool:
        variable = self.block._find_var_recursive(name)
        if variable is None or variable.stop_gradient or name in self.blocked:
            return False
        return variable.dtype is None or variable.dtype.inexact

    def type_of(self, name: str) -> TensorType | None:
        variable = self.block._find_var_recursive(name)
        return None if variable is None else variable._type

    def declare(self, name: str, like: str) -> str:
        while self.block._find_var_recursive(name) is not None:
            name = f"grad/{name}"
        variable = Variable(self.block, name=name)
        variable._type, variable._is_array = self.type_of(like) or TensorType(None, None), self.is_array(like)
        return name

    def is_array(self, name: str) -> bool:
        return getattr(self.block._find_var_recursive(name), "_is_array", False)

    def copying(self, source: str, target: str) -> Description:
        if self.is_array(source):
            return Description("assign_array", {"X": [source]}, {"Out": [target]})
        return _op_names.describe(ops.copy, (), [source], [target])

    def summing(self, terms: list[str], whole: str) -> list[Description]:
        if not self.is_array(whole):
            return [Description("sum", {"X": terms}, {"Out": [whole]}, {})]
        pairs = zip([terms[0], *[whole] * len(terms)], terms[1:])
        return [Description("add_array", {"X": [a], "Y": [b]}, {"Out": [whole]}) for a, b in pairs]

    def value(self, version: _Version) -> str:
        """The name under which the ops at the end of the block find a version."""
        name, count = version
        if count != self.counts[name] and version not in self.copies:
            self.copies[version] = self.declare(f"{name}@SAVED@{count}", name)
            self.block.vars[self.copies[version]].stop_gradient = not self.flows(name)
        return self.copies.get(version, name)

    def seed(self, target: Variable, given: Variable | None) -> None:
        if not self.flows(target.name):
            return
        if given is None:
            description = _op_names.describe(ops.full_like, (("value", 1),), [target.name], ["?"])
        else:
            description = _op_names.describe(ops.copy, (), [given.name], ["?"])
        self.emit([description], {"?": self.latest(target.name)}, None)

    def emit(self, descriptions: Iterable[Description], terms: dict[str, _Version], origin: OpDesc | None) -> None:
        """Queues ops. The outputs in `terms` are named later, when it is known how many terms each gradient has."""
        for description in descriptions:
            self.added.append((description, origin))
            for names in description.outputs.values():
                for at, name in enumerate(names):
                    if name in terms:
                        self.parts.setdefault(terms[name], []).append((names, at))

    def total(self, version: _Version) -> str | None:
        """The gradient of a version, once all its readers have been visited."""
        if parts := self.parts.pop(version, None):
            name = version[0]
            earlier = "" if version == self.latest(name) else f"@{version[1]}"
            whole = self.totals[version] = self.declare(name + GRAD + earlier, name)
            for number, (names, at) in enumerate(parts):
                term = f"{whole}@RENAME@block{self.block.idx}@{number}"
                names[at] = whole if len(parts) == 1 else self.declare(term, name)
            if len(parts) > 1:
                terms = [names[at] for names, at in parts]
                self.added += [(description, None) for description in self.summing(terms, whole)]
        return self.totals.get(version)

    def visit(self, step: _Step, useful: Collection[_Version]) -> None:
        seeds = {name: total for name, version in step.writes.items() if (total := self.total(version))}
        if not seeds or step.op.type in (*_meaning.SOURCES, _meaning.FEED):
            return
        if step.op.type in _arrays.RUN and not any(map(self.is_array, (*step.reads, *step.writes))):
            raise errors.unimplemented(
                "append_backward", "a Program has no gradients through tensor arrays. Load the model with jit.load."
            )
        # Stand-in names keep apart an input and an output of one name, and a variable from a gradient named like it.
        inputs = {name: f"in{at}" for at, name in enumerate(step.reads)}
        outputs = {name: f"out{at}" for at, name in enumerate(step.writes)}
        versions = {inputs[name]: version for name, version in step.reads.items()}
        terms = {alias + GRAD: version for alias, version in versions.items() if version in useful}
        versions |= {outputs[name]: version for name, version in step.writes.items()}
        given = {outputs[name] + GRAD: total for name, total in seeds.items()}
        absent = {alias + GRAD for alias in versions} - terms.keys() - given.keys()

        def type_of(alias: str) -> TensorType | None:
            return self.type_of(versions[alias][0]) if alias in versions else None

        def temporary() -> str:
            return self.declare(unique_name.generate("composite_tmp"), EMPTY)

        desc = step.op.desc
        forward = Description(desc._type, renamed(desc._inputs, inputs), renamed(desc._outputs, outputs), desc._attrs)
        if _meaning.is_control(forward.type) or forward.type in _arrays.RUN:
            descriptions = _control.gradient_descriptions(forward, absent)
        else:
            descriptions, _ = _op_names.gradient_descriptions(forward, absent, type_of, temporary)
        for description in descriptions:
            read = {alias: self.value(versions[alias]) for alias in names_in(description.inputs) if alias in versions}
            description.inputs = renamed(description.inputs, read | given)
        self.emit(descriptions, terms, desc)

    def run(self, wanted: Sequence[Variable]) -> list[Variable | None]:
        names = {variable.name for variable in wanted if self.flows(variable.name)}
        useful = {(name, count) for name in names for count in range(self.counts[name] + 1)}
        for step in self.steps:
            if not useful.isdisjoint(step.reads.values()):
                useful.update(version for name, version in step.writes.items() if self.flows(name))
        for step in reversed(self.steps):
            self.visit(step, useful)
        for version in list(self.parts):
            self.total(version)
        found: dict[str, Variable] = {}
        for (name, _), total in self.totals.items():  # of a variable that is written twice, the last that matters
            found.setdefault(name, self.block.vars[total])
        self.append()
        return [found.get(variable.name) for variable in wanted]

    def append(self) -> None:
        block = self.block
        with block.program._building(OpRole.Backward, block):
            merged: dict[Block, list[Operator]] = {each: [] for each in self.blocks}
            for step in self.steps:
                home = step.op.block
                for name, (_, written) in step.writes.items():
                    if (saved := self.copies.get((name, written - 1))) is not None:
                        if home is not block:
                            block.vars.pop(saved)._twin(home)
                        merged[home].append(home._add(self.copying(name, saved)))
                merged[home].append(step.op)
            for each, listed in merged.items():
                each.ops[:] = listed
            for description, origin in self.added:
                desc = block._add(description).desc
                if origin is not None:
                    desc._line = origin._line
                if any(block.vars[name]._type.dtype is None for name in names_in(description.outputs)):
                    block._infer(desc)


def _variables(call: str, name: str, value: Any, optional: bool = False) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    ok = all(isinstance(item, Variable) or (optional and item is None) for item in items)
    Arguments(call).require(ok, name, value, "a Variable or a list of them", TypeError)
    return items


def _names(call: str, name: str, value: Any) -> list[str]:
    ok = isinstance(value, list | tuple | set) and all(isinstance(item, Variable | str) for item in value)
    Arguments(call).require(ok, name, value, "a list of Variables or of their names", TypeError)
    return [item if isinstance(item, str) else item.name for item in value]


def gradients(targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None) -> list[Any]:
    """Adds the ops that compute the gradient of the sum of `targets` for each input. None stands for no gradient.

    The results are ordinary variables, so they can be differentiated again.
    """
    targets, inputs = _variables("gradients", "targets", targets), _variables("gradients", "inputs", inputs)
    seeds = [] if target_gradients is None else _variables("gradients", "target_gradients", target_gradients, True)
    if not targets or len(seeds) not in (0, len(targets)):
        raise ValueError(f"gradients: there are {len(targets)} targets, and {len(seeds)} target_gradients for them.")
    program = targets[0].block.program
    block = program.current_block()
    for variable in (*targets, *inputs, *[seed for seed in seeds if seed is not None]):
        if block._find_var_recursive(variable.name) is None and not variable.persistable:
            raise ValueError(f"gradients: {variable.name} is not in the program, or the block, that is being built.")
    for target, seed in zip(targets, seeds):
        if seed is not None and not (types.same_shape(target.shape, seed.shape) and target.dtype is seed.dtype):
            raise ValueError(f"gradients: target {target.name} is {target._type}, but its gradient is {seed._type}.")
    sweep = _Sweep(block, set(_names("gradients", "no_grad_set", no_grad_set or ())))
    for target, seed in itertools.zip_longest(targets, seeds):
        sweep.seed(target, seed)
    return sweep.run(inputs)


def append_backward(
    loss: Variable, parameter_list: Any = None, no_grad_set: Any = None, callbacks: Any = None,
    checkpoints: Any = None, distop_context: Any = None,
) -> list[tuple[Variable, Variable]]:  # fmt: skip
    """Adds the gradient ops of a loss, and returns a (parameter, gradient) pair for each parameter that gets one.

    `checkpoints` is a hint about memory, and changes nothing.
    """
    Arguments("append_backward").require(isinstance(loss, Variable), "loss", loss, "a Variable", TypeError)
    if callbacks or distop_context is not None:
        raise errors.unimplemented("append_backward", "callbacks and distop_context are not supported.")
    block = loss.block.program.global_block()
    parameters: list[Any] = block.all_parameters()
    if parameter_list:
        names = dict.fromkeys(_names("append_backward", "parameter_list", parameter_list))
        parameters = [block.vars[name] for name in names if name in block.vars]
        if unknown := [item for item in parameter_list if isinstance(item, str) and item not in block.vars]:
            raise ValueError(f"append_backward: the program has no parameters {unknown}.")
    # For `x.grad_name` to be fetched. Of these, only those whose stop_gradient the user has cleared get a gradient.
    sources = [x for x in block.vars.values() if not x.is_parameter and (x.op is None or x._began_as_constant)]
    found = gradients(loss, parameters + sources, no_grad_set=no_grad_set)
    return [(parameter, gradient) for parameter, gradient in zip(parameters, found) if gradient is not None]
