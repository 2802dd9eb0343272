"""How a Model runs one batch and keeps its state: eagerly, or as three Programs."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import sampan
from sampan import amp, distributed
from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors, tape, tracing
from sampan.tensor import Tensor, add_n, concat, to_tensor

if TYPE_CHECKING:
    from sampan.hapi.model import Model

_LISTS = ("custom_white_list", "custom_black_list")
_STATIC_ONLY = ("custom_black_varnames", "use_fp16_guard")
_SCALING = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)  # fmt: skip


class Outcome(NamedTuple):
    """Arrays: the losses or, for a prediction, the outputs; and what `compute` gave for each metric."""

    values: list[Any]
    computed: list[list[Any]]
    samples: int | None = None  # set where the batches of several ranks were joined


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def amp_options(given: Any, static: bool) -> dict[str, Any]:
    options = {"level": given or "O0"} if isinstance(given, str) or not given else {"level": "O1", **given}
    check = Arguments("prepare")
    check.choice("the level of amp_configs", options["level"], "O0", "O1", "O2")
    for key in options:
        check.choice("each key of amp_configs", key, "level", *_LISTS, *_SCALING, *(_STATIC_ONLY if static else ()))
    return options


def _picked(options: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: options[key] for key in keys if key in options}


def _arrays(values: Any) -> list[Any]:
    wide = [x.astype("float32") if isinstance(x, Tensor) and x.dtype is dtypes.bfloat16 else x for x in as_list(values)]
    return [np.array(value) for value in wide]


def _tensors(values: Sequence[Any]) -> list[Any]:
    return [value if isinstance(value, Tensor) else to_tensor(value) for value in values]


def _joined(tensor: Any) -> Any:
    parts: list[Any] = []
    distributed.all_gather(parts, tensor)
    return concat(parts) if tensor.ndim else sampan.stack(parts)


class Eager:
    def __init__(self, model: Model) -> None:
        self._model, self.ranks = model, distributed.get_world_size()
        self._amp = {"level": "O0"}
        self._parallel: Any = None
        self.scaler: Any = None

    def prepare(self, options: dict[str, Any]) -> None:
        model, self._amp = self._model, options
        amp.decorate(model.network, model._optimizer, "O2" if options["level"] == "O2" else "O1")
        self.scaler = amp.GradScaler(options["level"] != "O0", **_picked(options, _SCALING))
        if self.ranks > 1 and self._parallel is None:
            distributed.init_parallel_env()
            wrapped = isinstance(model.network, distributed.DataParallel)
            self._parallel = model.network if wrapped else distributed.DataParallel(model.network)

    def _forward(self, network: Any, inputs: Sequence[Any], training: bool) -> list[Any]:
        network.train() if training else network.eval()
        level = self._amp["level"]
        if level == "O0" or (level == "O1" and not training):
            return as_list(network(*_tensors(inputs)))
        with amp.auto_cast(level=level, **_picked(self._amp, _LISTS)):
            outputs = as_list(network(*_tensors(inputs)))
        return [x.astype("float32") if isinstance(x, Tensor) and x.dtype in dtypes.HALVES else x for x in outputs]

    def _computed(self, arguments: Sequence[Any]) -> list[list[Any]]:
        with tape.recording(False):
            return [_arrays(metric.compute(*arguments)) for metric in self._model._metrics]

    def train(self, inputs: Sequence[Any], labels: Sequence[Any], update: bool) -> Outcome:
        model, network = self._model, self._model.network if self._parallel is None else self._parallel
        with contextlib.nullcontext() if update or self._parallel is None else network.no_sync():
            arguments = self._forward(network, inputs, True) + _tensors(labels)
            losses = as_list(model._loss(*arguments))
            scaled = self.scaler.scale(losses[0] if len(losses) == 1 else add_n(losses))
            scaled.backward()
        if update:
            self.scaler.minimize(model._optimizer, scaled)
            model.network.clear_gradients()
            model._optimizer.clear_grad()  # it may also train the loss's own parameters
        return Outcome(_arrays(losses), self._computed(arguments))

    def evaluate(self, inputs: Sequence[Any], labels: Sequence[Any], remaining: int | None) -> Outcome:
        """Several ranks pad their shares to one length, so only the first `remaining` samples count."""
        model = self._model
        with tape.recording(False):
            arguments = self._forward(model.network, inputs, False) + _tensors(labels)
            losses = [] if model._loss is None else as_list(model._loss(*arguments))
            if self.ranks == 1:
                return Outcome(_arrays(losses), self._computed(arguments))
            # Every rank must see the same figures, or a callback could stop one and not the others.
            losses = [_joined(loss[None]).mean(0) for loss in losses]
            arguments = [_joined(argument)[:remaining] for argument in arguments]
            return Outcome(_arrays(losses), self._computed(arguments), len(arguments[0]))

    def predict(self, inputs: Sequence[Any], remaining: int | None) -> Outcome:
        with tape.recording(False):
            outputs = self._forward(self._model.network, inputs, False)
            if self.ranks == 1:
                return Outcome(_arrays(outputs), [])
            outputs = [_joined(output)[:remaining] for output in outputs]
            return Outcome(_arrays(outputs), [], len(outputs[0]))

    def states(self) -> dict[str, Any]:
        """What to save, by file extension."""
        holders = {".pdparams": self._model.network, ".pdopt": self._model._optimizer, ".pdscaler": self.scaler}
        return {extension: holder.state_dict() for extension, holder in holders.items() if holder is not None}

    def restore(self, pairs: Sequence[tuple[Any, Any]], optimizer_state: Any, scaler_state: Any) -> None:
        if optimizer_state and self._model._optimizer is not None:  # first, since it may not fit
            self._model._optimizer.set_state_dict(optimizer_state)
        if scaler_state and self.scaler is not None:
            self.scaler.load_state_dict(scaler_state)
        for tensor, value in pairs:
            tensor.set_value(to_tensor(value).astype(tensor.dtype))

    def export(self, path: str) -> None:
        if (specs := self._model._input_specs()) is None:
            raise RuntimeError("save: training=False needs the inputs' shapes. Give Model `inputs`, or run a batch.")
        sampan.jit.save(self._model.network, path, input_spec=specs)


def _declared(specs: Any) -> list[Any]:
    return [sampan.static.data(spec.name, spec.shape, spec.dtype) for spec in specs or ()]


class _Graph(NamedTuple):
    program: Any
    feeds: list[Any]
    values: list[Any]
    computed: list[list[Any]]


class Static:
    """The network's parameters are those of the default programs at the time when the Model is made."""

    ranks = 1

    def __init__(self, model: Model) -> None:
        if distributed.get_world_size() > 1:
            raise errors.unimplemented("Model", "with several ranks it runs only in eager mode.")
        self._model, self._executor = model, sampan.static.Executor()
        self._main, self._startup = sampan.static.default_main_program(), sampan.static.default_startup_program()
        self._graphs: dict[str, _Graph] = {}

    def prepare(self, options: dict[str, Any]) -> None:
        model, static = self._model, sampan.static
        modes = ["predict", "eval", *["train"] * (model._optimizer is not None and model._loss is not None)]
        self._graphs = {mode: self._build(mode, options) for mode in modes}
        # Weights that have been trained or loaded must not be initialized again.
        fresh, scope = static.Scope(), static.global_scope()
        self._executor.run(self._startup, scope=fresh)
        for name in fresh.local_var_names():
            if scope.find_var(name) is None:
                scope._entries[name] = fresh.var(name)

    def _build(self, mode: str, options: dict[str, Any]) -> _Graph:
        model, static, program = self._model, sampan.static, self._main.clone()
        model.network.train() if mode == "train" else model.network.eval()
        with static.program_guard(program, self._startup):
            inputs = _declared(model._inputs)
            outputs = as_list(model.network(*inputs))
            if mode == "predict":
                return _Graph(program, inputs, outputs, [])
            labels = _declared(model._labels)
            losses = [] if model._loss is None else as_list(model._loss(*outputs, *labels))
            computed = [as_list(metric.compute(*outputs, *labels)) for metric in model._metrics]
            if mode == "train":
                optimizer = model._optimizer
                if options["level"] != "O0":
                    lists = static.amp.CustomOpLists(**_picked(options, (*_LISTS, "custom_black_varnames")))
                    switches = {"use_pure_fp16": options["level"] == "O2", **_picked(options, ["use_fp16_guard"])}
                    optimizer = static.amp.decorate(optimizer, lists, **switches, **_picked(options, _SCALING))
                optimizer.minimize(add_n(losses))
        return _Graph(program, inputs + labels, losses, computed)

    def _graph(self, mode: str) -> _Graph:
        if mode not in self._graphs:
            raise AssertionError("Model: in static mode, call prepare() first.")
        return self._graphs[mode]

    def _run(self, mode: str, fields: Sequence[Any]) -> Outcome:
        graph = self._graph(mode)
        names = [variable.name for variable in graph.feeds]
        Arguments("Model").require(len(fields) == len(names), "the number of fields", len(fields), f"that of {names}")
        fetches = [*graph.values, *[variable for group in graph.computed for variable in group]]
        results = iter(self._executor.run(graph.program, dict(zip(names, fields)), fetches))
        return Outcome([next(results) for _ in graph.values], [[next(results) for _ in x] for x in graph.computed])

    def train(self, inputs: Sequence[Any], labels: Sequence[Any], update: bool) -> Outcome:
        if not update:
            raise AssertionError("Model: in static mode every batch updates, so gradients cannot be accumulated.")
        return self._run("train", [*inputs, *labels])

    def evaluate(self, inputs: Sequence[Any], labels: Sequence[Any], remaining: int | None) -> Outcome:
        return self._run("eval", [*inputs, *labels])

    def predict(self, inputs: Sequence[Any], remaining: int | None) -> Outcome:
        return self._run("predict", inputs)

    def _optimizer_variables(self) -> dict[str, Any]:
        variables = self._graphs["train"].program.list_vars() if "train" in self._graphs else ()
        return {variable.name: variable for variable in variables if variable.belong_to_optimizer}

    def _schedule(self) -> Any:
        rate = getattr(self._model._optimizer, "_learning_rate", None)
        return None if isinstance(rate, float) else rate

    def states(self) -> dict[str, Any]:
        groups = {".pdparams": self._model.network.state_dict(), ".pdopt": self._optimizer_variables()}
        with tracing.using(None):
            states = {end: {key: np.array(x.get_value()) for key, x in group.items()} for end, group in groups.items()}
        if self._schedule() is not None:
            states[".pdopt"]["LR_Scheduler"] = self._schedule().state_dict()
        return states

    def restore(self, pairs: Sequence[tuple[Any, Any]], optimizer_state: Any, scaler_state: Any) -> None:
        variables = self._optimizer_variables() if optimizer_state else {}
        if missing := [name for name in variables if name not in optimizer_state]:
            raise AssertionError(f"load: the optimizer's file lacks {missing!s:.200}. Pass reset_optimizer=True.")
        for variable, value in (*pairs, *[(variable, optimizer_state[name]) for name, variable in variables.items()]):
            array = value if value.dtype == np.uint16 else value.astype(variable.dtype.numpy)
            sampan.static.global_scope().var(variable.name).set(array)
        if self._schedule() is not None and "LR_Scheduler" in (optimizer_state or ()):
            self._schedule().set_state_dict(optimizer_state["LR_Scheduler"])

    def export(self, path: str) -> None:
        graph = self._graph("predict")
        sampan.static.save_inference_model(path, graph.feeds, graph.values, self._executor, program=graph.program)
