"""An exported model as a layer again."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import devices, errors, tape, tracing
from sampan._engine.core.random import generator
from sampan._formats import exports, opening
from sampan._formats.source import Kind
from sampan.base._plan import Plan
from sampan.base._program import Program
from sampan.base._stretch import Stretch, Values
from sampan.framework._mode import static_builder
from sampan.jit._inlining import inline
from sampan.jit._spec import InputSpec
from sampan.nn._parameter import EagerParamBase
from sampan.nn.layer.layers import Layer
from sampan.static import _loading
from sampan.tensor import Tensor, to_tensor
from sampan.utils import unique_name

__all__ = ["TranslatedLayer"]


class _EagerStretch(Stretch):
    """Runs among eager ops, so `to_static` may be watching. It is shown each graph as one op."""

    def __init__(self, *arguments: Any) -> None:
        with tracing.using(None):
            super().__init__(*arguments)

    def _compiled_for(self, values: Values) -> Any:
        for name in self._consulted:
            values[name]._read()
        with tracing.using(None):
            return super()._compiled_for(values)


class _Method:
    """One stored program, with a form and a plan for training and for evaluation. It holds no weights."""

    def __init__(self, model: _loading.Model) -> None:
        self.program, self.feeds, self.fetches = model.program, model.feeds, model.fetches
        self.weights = list(model.weights)
        self._plans: dict[bool, Plan] = {}

    def __deepcopy__(self, _: Any) -> _Method:
        return self

    def plan(self, training: bool) -> Plan:
        if training not in self._plans:
            _loading.set_testing(program := self.program.clone(), not training)
            descs = [op.desc for op in program.global_block().ops]
            self._plans[training] = Plan(program, descs, self.feeds, self.fetches, False, _EagerStretch)
        return self._plans[training]

    def specs(self, names: list[str]) -> list[InputSpec]:
        variables = map(self.program.global_block().var, names)
        return [InputSpec(variable.shape, variable.dtype, variable.name) for variable in variables]


class TranslatedLayer(Layer):
    """What `paddle.jit.load` returns. It has a method for each saved program, and starts in evaluation mode.

    `train()` turns dropout on. Batch norm keeps its stored statistics if the file says so, as `jit.save`'s do.
    """

    def __init__(self, programs: Mapping[str, _loading.Model], persistable_vars: Mapping[str, Any]) -> None:
        """`persistable_vars` is the table of a `.pdiparams.info` file, which may be empty."""
        super().__init__()
        self._methods = {name: _Method(model) for name, model in programs.items()}
        self._keys: dict[str, str] = {}  # from the names in the file to those in the state dict
        found = {name: model for model in programs.values() for name in model.weights}
        for number, (name, model) in enumerate(sorted(found.items())):
            entry, tensor = persistable_vars.get(name, {}), model.weights[name]
            key = entry.get("structured_name")
            self._keys[name] = key = key if key and key not in self._keys.values() else f"param_{number}"
            if tensor.dtype.inexact:
                fixed = entry.get("stop_gradient", model.program.global_block().var(name).stop_gradient)
                self._parameters[key] = EagerParamBase(tensor, not fixed, name=unique_name.generate(name))
            else:
                self._buffers[key] = tensor
        self.training = False

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """Takes the model's inputs, by position or by name. Several outputs come as a list."""
        return self._run("forward", *inputs, **named)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_methods", ()):
            return functools.partial(self._run, name)
        return super().__getattr__(name)

    def train(self) -> TranslatedLayer:  # type: ignore[override]
        """Unlike other layers, and as in Paddle, it takes no mode."""
        return super().train()

    def program(self, method_name: str = "forward") -> Program:
        """A copy of a method's program."""
        return self._method(method_name).program.clone()

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """It also takes the keys param_0, param_1 and so on, under which Paddle saves a loaded layer."""
        if isinstance(state_dict, Mapping) and use_structured_name and set(self._keys.values()).isdisjoint(state_dict):
            keys = {f"param_{number}": key for number, key in enumerate(self._keys.values())}
            state_dict = {keys.get(key, key): value for key, value in state_dict.items()}
        return super().set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict

    def _input_spec(self, method_name: str = "forward") -> list[InputSpec]:
        return (method := self._method(method_name)).specs(method.feeds)

    def _output_spec(self, method_name: str = "forward") -> list[InputSpec]:
        return (method := self._method(method_name)).specs(method.fetches)

    def _method(self, name: str) -> _Method:
        if name not in self._methods:
            raise ValueError(f"TranslatedLayer: no method {name!r} was saved, only {', '.join(self._methods)}.")
        return self._methods[name]

    def _weight(self, name: str) -> Any:
        key = self._keys[name]
        return self._parameters[key] if key in self._parameters else self._buffers[key]

    def _run(self, method_name: str, /, *inputs: Any, **named: Any) -> Any:
        method = self._method(method_name)
        if len(inputs) > len(method.feeds) or named.keys() != set(method.feeds[len(inputs) :]):
            given = f"{len(inputs)} by position" + f", and {list(named)}" * bool(named)
            raise errors.invalid_argument(method_name, f"the inputs are {method.feeds}, but it was given {given}.")
        feeds = {name: _input(name, x) for name, x in (dict(zip(method.feeds, inputs)) | named).items()}
        weights, plan = {name: self._weight(name) for name in method.weights}, method.plan(self.training)
        if (builder := static_builder()) is not None:
            variables = {name: ops.copy(x) for name, x in feeds.items()}  # the program may write to its inputs
            with tracing.using(None):
                variables |= {name: builder.variable(tensor) for name, tensor in weights.items()}
                results: list[Any] = inline(plan.program, variables, method.fetches)
        elif getattr(tape.mode.tracer, "exports", False):
            from sampan._export.programs import replay

            replay(method_name, plan.program, values := weights | feeds, method.fetches)
            results = [values[name] for name in method.fetches]
        else:
            # Those that it writes go in as copies, since the gradient of a branch or a loop may keep its inputs.
            values = weights | {name: ops.copy(weights[name]) for name in plan.lasting} | feeds
            device = next((x._type.device for x in (*weights.values(), *feeds.values())), devices.current.device)
            with _loading.fitting(method_name, method.program, feeds), devices.at(device):
                plan.main.run(values, generator)
            with tape.recording(False):
                for name in plan.lasting:
                    ops.assign(weights[name], values[name])
            results = [ops.copy(values[n]) if n in weights or n in feeds else values[n] for n in method.fetches]
        return results[0] if len(results) == 1 else results


def _input(name: str, value: Any) -> Any:
    ok = isinstance(value, Tensor | np.ndarray)
    Arguments("TranslatedLayer").require(ok, name, type(value), "a Tensor or an array", TypeError)
    return to_tensor(value) if isinstance(value, np.ndarray) else value


def _is_program(stem: str, suffix: str) -> bool:
    """A model's settings or its vocabulary may lie beside it, as `PREFIX.config.json`."""
    if suffix not in exports.PROGRAM_SUFFIXES or not os.path.isfile(stem + suffix):
        return False
    with open(stem + suffix, "rb") as file:
        return suffix != ".json" or b'"base_code"' in file.read()


def read_methods(call: str, path: Any, model: Any = None, params: Any = None) -> tuple[dict[str, _loading.Model], Any]:
    """The program at a prefix, which is `forward`, those saved as PREFIX.METHOD, and the table of their weights."""
    Arguments(call).require(isinstance(path, str | os.PathLike), "path", path, "a str or a Path", TypeError)
    prefix, names = os.fsdecode(path), [None if name is None else os.fsdecode(name) for name in (model, params)]
    folder, stem = os.path.split(prefix)
    listed = (
        sorted(os.listdir(folder or ".")) if stem and names == [None, None] and os.path.isdir(folder or ".") else []
    )
    endings = [os.path.splitext(name[len(stem) + 1 :]) for name in listed if name.startswith(stem + ".")]
    others = [name for name, suffix in endings if name.isidentifier() and _is_program(f"{prefix}.{name}", suffix)]
    paths = {name: _loading.locate(call, f"{prefix}.{name}") for name in others}
    if not others or any(os.path.isfile(prefix + suffix) for suffix in exports.PROGRAM_SUFFIXES):
        paths["forward"] = _loading.locate(call, prefix, *names)
    info: dict[str, Any] = {}
    for table in filter(os.path.isfile, [prefix + exports.INFO_SUFFIX, *[f"{at}.info" for _, at in paths.values()]]):
        with opening.reading(call, table, Kind.PICKLE) as source:
            info |= exports.read_info(source)
    return {name: _loading.read_model(call, *pair) for name, pair in paths.items()}, info


def load(path: str, **configs: Any) -> TranslatedLayer:
    """The layer that `jit.save` or `save_inference_model` wrote at a prefix, in either format.

    With `model_filename` or `params_filename`, the path is a folder that holds those files.
    """
    if unknown := configs.keys() - {"model_filename", "params_filename"}:
        raise ValueError(f"jit.load: there is no option {min(unknown)!r}, only model_filename and params_filename.")
    with tracing.using(None):
        return TranslatedLayer(
            *read_methods("jit.load", path, configs.get("model_filename"), configs.get("params_filename"))
        )
