"""Programs: blocks of named, reassignable variables and of ops in Paddle's legacy spelling."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors, graph, tape, tracing
from sampan._engine.core.types import TensorType
from sampan._formats.state_dicts import NAME_TABLE
from sampan._op_names import Description
from sampan.base import _meaning
from sampan.base._desc import BlockDesc, OpDesc, OpRole, ProgramDesc, names_in
from sampan.base._scope import Scope
from sampan.base._variable import Parameter, Variable


def _forwarded(name: str) -> property:
    return property(lambda self: getattr(self.desc, name)())


class Operator:
    """An op in a block. `Block.append_op` makes one."""

    def __init__(self, block: Block, desc: OpDesc) -> None:
        self.block, self.desc = block, desc

    type = _forwarded("type")
    input_names, output_names = _forwarded("input_names"), _forwarded("output_names")
    input_arg_names, output_arg_names = _forwarded("input_arg_names"), _forwarded("output_arg_names")
    attr_names = _forwarded("attr_names")

    @property
    def idx(self) -> int:
        return self.block.ops.index(self)

    def input(self, name: str) -> list[str]:
        return self.desc.input(name)

    def output(self, name: str) -> list[str]:
        return self.desc.output(name)

    def has_attr(self, name: str) -> bool:
        return self.desc.has_attr(name)

    def attr(self, name: str) -> Any:
        return self.desc.attr(name)

    def attr_type(self, name: str) -> Any:
        return self.desc.attr_type(name)

    def all_attrs(self) -> dict[str, Any]:
        return self.desc.get_attr_map()

    def _set_attr(self, name: str, val: Any) -> None:
        self.desc._set_attr(name, val)

    def _remove_attr(self, name: str) -> None:
        self.desc.remove_attr(name)

    def _rename_input(self, old_name: str, new_name: str) -> None:
        self.desc._rename_input(old_name, new_name)

    def _rename_output(self, old_name: str, new_name: str) -> None:
        self.desc._rename_output(old_name, new_name)

    def to_string(self, throw_on_error: bool) -> str:
        return str(self)

    def __repr__(self) -> str:
        return repr(self.desc)


def _slots(given: Mapping[str, Any] | None) -> dict[str, list[str]]:
    slots = {}
    for slot, value in (given or {}).items():
        listed = value if isinstance(value, list | tuple) else [] if value is None else [value]
        for item in listed:
            Arguments("append_op").require(isinstance(item, Variable | str), slot, item, "a Variable", TypeError)
        slots[slot] = [item if isinstance(item, str) else item.name for item in listed]
    return slots


class Block:
    """Ops in the order in which they run, and the variables that are declared here."""

    def __init__(self, program: Program, idx: int) -> None:
        self.program, self.idx, self.parent_idx = program, idx, -1
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []
        self._carried: list[str] = []  # a loop's variables: inside its body, gradients go no further back

    @property
    def desc(self) -> BlockDesc:
        return BlockDesc(self)

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
        Arguments("var").require(isinstance(name, str), "name", name, "a string", TypeError)
        if name not in self.vars:
            raise ValueError(f"var: {name} is not in this block.")
        return self.vars[name]

    def _find_var_recursive(self, name: str) -> Variable | None:
        block = self
        while (found := block.vars.get(name)) is None and block.parent_idx >= 0:
            block = self.program.blocks[block.parent_idx]
        return found

    def _var_recursive(self, name: str) -> Variable:
        if (found := self._find_var_recursive(name)) is None:
            raise ValueError(f"var: {name} is not in this block, nor in one around it.")
        return found

    def iter_parameters(self) -> Iterator[Parameter]:
        return (variable for variable in self.vars.values() if isinstance(variable, Parameter))

    def all_parameters(self) -> list[Parameter]:
        return list(self.iter_parameters())

    def create_var(self, *args: Any, **kwargs: Any) -> Variable:
        """Declares a variable. Its shape and dtype may be left for the op that writes it to give."""
        earlier = self.vars.get(kwargs.get("name", ""))
        variable = Variable(self, *args, **kwargs)
        if earlier is None:
            return variable
        self.vars[earlier.name], old, new = earlier, earlier._type, variable._type
        pairs = (old.shape, new.shape), (old.dtype, new.dtype)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(f"create_var: {earlier.name} was declared as {old}, so it cannot be {new}.")
        earlier._type = TensorType(old.shape if new.shape is None else new.shape, new.dtype or old.dtype)
        return earlier

    def _clone_variable(self, var: Variable, force_persistable: bool = True) -> Variable:
        twin: Variable = var._twin(self)
        twin.persistable |= force_persistable
        return twin

    def create_parameter(self, *args: Any, **kwargs: Any) -> Parameter:
        """Declares a parameter in the global block. An `initializer` adds its ops to this program."""
        parameter = Parameter(self.program.global_block(), *args, **kwargs)
        if (initializer := kwargs.get("initializer")) is not None:
            with program_guard(self.program):
                initializer(parameter, self)
        return parameter

    def append_op(
        self, type: str | None = None, inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None, attrs: Mapping[str, Any] | None = None, stop_gradient: bool = False,
    ) -> Operator:  # fmt: skip
        """Adds an op by its legacy type. A slot takes a variable, a name, or a list of either."""
        op = self._insert_op(len(self.ops), type, inputs, outputs, attrs)
        for name in names_in(op.desc._outputs) if stop_gradient else ():
            self._var_recursive(name).stop_gradient = True
        return op

    def _prepend_op(self, *args: Any, **kwargs: Any) -> Operator:
        return self._insert_op(0, *args, **kwargs)

    def _insert_op(
        self, index: int, type: str | None = None, inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None, attrs: Mapping[str, Any] | None = None,
    ) -> Operator:  # fmt: skip
        if type is None or not _meaning.is_known(type):
            raise errors.invalid_argument("append_op", f"there is no op of type {type!r}.")
        given = {name: value for name, value in (attrs or {}).items() if value is not None}
        role = given.pop("op_role", None)
        description = Description(type, _slots(inputs), _slots(outputs), given)
        self._infer(OpDesc(description))
        op = self._add(description, index)
        if role is not None:
            op._set_attr("op_role", role)
        return op

    def _add(self, description: Description, index: int | None = None) -> Operator:
        op = Operator(self, OpDesc(description, self))
        op.desc._role = self.program._role
        self.ops.insert(len(self.ops) if index is None else index, op)
        for name in names_in(description.outputs):
            if (variable := self._find_var_recursive(name)) is not None:
                variable.op, variable._constant = op, None
        return op

    def _infer(self, desc: OpDesc) -> None:
        """Gives the outputs their types, if those of all the inputs are known."""
        standins: dict[str, Any] = {}
        for name in names_in(desc._inputs):
            variable = self._find_var_recursive(name)
            if variable is None or None in (variable._type.shape, variable._type.dtype):
                return
            standins[name] = graph.symbolic(graph.Value(variable._type))
        with tracing.using(None), tape.recording(False):
            results = _meaning.types_of(desc._described(), standins)
        for name, type_ in results.items():
            if (variable := self._find_var_recursive(name)) is not None:
                variable._type = type_

    def _remove_op(self, index: int, sync: bool = True) -> None:
        del self.ops[index]
        self.program._edited()

    def _remove_var(self, name: str, sync: bool = True) -> None:
        del self.vars[name]
        self.program._edited()

    def _sync_with_cpp(self) -> None:
        """Programs call this after editing descs. Here an op and its desc never drift apart."""

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        return str(self)

    def __repr__(self) -> str:
        body = [*map(str, self.vars.values()), "", *map(str, self.ops)]
        return "\n".join([f"{{ // block {self.idx}", *[line and f"    {line}" for line in body], "}"])


class Program:
    """A computation that is built first and run later, by an Executor. Block 0 is global; control flow adds more."""

    def __init__(self) -> None:
        self._version = 0  # counts edits
        self._role = OpRole.Forward
        self.blocks = [Block(self, 0)]
        self.current_block_idx = 0
        self._seed = 0
        self._operators: Any = None  # takes over Python's operators on the variables, for fluid
        self._lowered_for_training = False  # whether a dropout or a batch norm has been turned into primitives
        self._optimizers: dict[str, Any] = {}  # those that train it, by the name of Paddle's variable for the rate

    @property
    def desc(self) -> ProgramDesc:
        return ProgramDesc(self)

    def _edited(self) -> None:
        self._version += 1

    @property
    def random_seed(self) -> int:
        """If not 0, initializers and dropout draw the same numbers in every run, from this seed."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        Arguments("random_seed").require(isinstance(seed, int), "the seed", seed, "an integer")
        self._seed = seed
        self._edited()

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def global_block(self) -> Block:
        return self.blocks[0]

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def current_block(self) -> Block:
        return self.blocks[self.current_block_idx]

    def _create_block(self, parent_idx: int | None = None) -> Block:
        block = Block(self, len(self.blocks))
        block.parent_idx = self.current_block_idx if parent_idx is None else parent_idx
        self.blocks.append(block)
        self.current_block_idx = block.idx
        return block

    def _rollback(self) -> None:
        self.current_block_idx = self.current_block().parent_idx

    @contextlib.contextmanager
    def _building(self, role: OpRole, block: Block, startup: Program | None = None) -> Iterator[None]:
        """Sends new ops to a block of this program, marked with a role."""
        previous = self._role, self.current_block_idx
        self._role, self.current_block_idx = max(role, self._role), block.idx
        try:
            with program_guard(self, startup):
                yield
        finally:
            self._role, self.current_block_idx = previous

    def _optimized_guard(self, param_and_grads: Any = None) -> contextlib.AbstractContextManager[None]:
        """Marks the ops inside as part of the update, which a test program leaves out."""
        return self._building(OpRole.Optimize, self.current_block())

    def _lr_schedule_guard(self, is_with_opt: bool = False) -> contextlib.AbstractContextManager[None]:
        return self._optimized_guard()

    def list_vars(self) -> Iterator[Variable]:
        for block in self.blocks:
            yield from list(block.vars.values())

    def all_parameters(self) -> list[Parameter]:
        return self.global_block().all_parameters()

    def clone(self, for_test: bool = False) -> Program:
        """A copy with the same names, so that both share their parameters through a scope.

        `for_test` leaves out the backward and optimizer ops, turns dropout off, and makes batch normalization use
        its running statistics.
        """
        from sampan.base._pruning import stop_training

        if for_test and self._lowered_for_training:
            raise errors.unimplemented(
                "clone", "a dropout or a batch norm has been lowered to primitives. Make the test program before that."
            )
        twin = Program()
        twin._lowered_for_training, twin._operators = self._lowered_for_training, self._operators
        twin._optimizers = {} if for_test else dict(self._optimizers)
        twin._seed, twin.blocks = self._seed, [Block(twin, block.idx) for block in self.blocks]
        for block, copied in zip(self.blocks, twin.blocks):
            copied.parent_idx, copied._carried = block.parent_idx, block._carried
            for variable in block.vars.values():
                variable._twin(copied)
            for op in block.ops:
                copied._add(op.desc._described()).desc.copy_from(op.desc)
        if for_test:
            stop_training(twin)
        return twin

    def _prune(self, targets: Any) -> Program:
        return self._prune_with_input([], targets)

    def _prune_with_input(self, feeded_var_names: Any, targets: Any) -> Program:
        """A copy with only the ops that lead from those variables, or from the inputs, to the targets."""
        from sampan.base._pruning import pruned

        block, names = (twin := self.clone()).global_block(), _slots({"X": feeded_var_names, "Out": targets})
        kept = set(pruned([op.desc for op in block.ops], names["Out"], names["X"], ()))
        block.ops[:] = [op for op in block.ops if op.desc in kept]
        return twin

    @staticmethod
    def parse_from_string(binary_str: bytes) -> Program:
        """The program that these bytes of a `.pdmodel` file describe."""
        from sampan.static._loading import parsed

        return parsed("parse_from_string", binary_str)

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Any]:
        """The values in a scope of the parameters ("param"), of the optimizer's variables ("opt"), or of "all"."""
        Arguments("state_dict").choice("mode", mode, "all", "param", "opt")
        kept = [variable for variable in self.list_vars() if variable.persistable]
        wanted = [v for v in kept if (v.is_parameter and mode != "opt") or (v.belong_to_optimizer and mode != "param")]
        return {variable.name: variable.get_value(scope) for variable in wanted}

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Copies values into a scope, by the names of this program's variables, and warns of any other names.

        If a value has the wrong shape, none is changed.
        """
        check = Arguments("set_state_dict").require
        check(isinstance(state_dict, Mapping), "state_dict", type(state_dict), "a dict", TypeError)
        names, variables = state_dict.get(NAME_TABLE, {}), self.global_block().vars
        values = {names.get(key, key): value for key, value in state_dict.items() if key != NAME_TABLE}
        fitted = {name: variables[name]._fitted(value, scope) for name, value in values.items() if name in variables}
        for name, array in fitted.items():
            variables[name].get_value(scope).set(array)
        if unused := [name for name in values if name not in variables and name not in self._optimizers]:
            warnings.warn(f"set_state_dict: the program has no variables {unused!s:.400} to set.", stacklevel=2)

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        return str(self)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.blocks))


_main, _startup = Program(), Program()


def default_main_program() -> Program:
    """The program that ops are added to."""
    return _main


def default_startup_program() -> Program:
    """The program that the initializers of parameters are added to."""
    return _startup


def switch_main_program(program: Program) -> Program:
    """Makes `program` the default main program, and returns the one before."""
    global _main
    previous, _main = _main, program
    return previous


def switch_startup_program(program: Program) -> Program:
    """Makes `program` the default startup program, and returns the one before."""
    global _startup
    previous, _startup = _startup, program
    return previous


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Changes the default main program, and perhaps the startup one, inside the block."""
    check = Arguments("program_guard").require
    check(isinstance(main_program, Program), "main_program", main_program, "a Program", TypeError)
    check(isinstance(startup_program, Program | None), "startup_program", startup_program, "a Program", TypeError)
    main, startup = switch_main_program(main_program), switch_startup_program(startup_program or _startup)
    try:
        yield
    finally:
        switch_main_program(main)
        switch_startup_program(startup)
