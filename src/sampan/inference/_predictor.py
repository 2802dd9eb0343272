"""Predictors, and the handles through which data goes in and out."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import devices, dtypes, errors, tape, tracing
from sampan._engine.core.collector import collector_paused
from sampan._engine.core.tensor import wrap
from sampan._engine.core.types import Array, TensorType
from sampan._engine.runtime import buffers
from sampan._formats import exports
from sampan.base._variable import Variable
from sampan.inference._config import Config
from sampan.inference._kinds import DataType, data_type
from sampan.inference._session import Hook, Session
from sampan.static import _loading
from sampan.tensor import Tensor as EagerTensor
from sampan.tensor._conversion import _imported, exported
from sampan.tensor._dense import DenseTensor


def _eager(call: str, tensor: Any) -> Any:
    is_eager = isinstance(tensor, EagerTensor) and not isinstance(tensor, Variable)
    Arguments(call).require(is_eager, "each input", type(tensor), "a Tensor (arrays go to copy_from_cpu)", TypeError)
    with tracing.using(None):
        return tensor.detach()


class Tensor:
    """A handle on one input or output of a predictor. It stays valid from run to run."""

    def __init__(self, variable: Variable) -> None:
        self._name, self._declared = variable.name, variable._type
        self._value: Any = None
        self._shape = [0]

    def _hold(self, tensor: Any) -> None:
        self._value, self._shape = tensor, list(tensor._type.shape)

    def reshape(self, shape: Sequence[int], /) -> None:
        """Announces the shape of the next input. `copy_from_cpu` takes its array's shape anyway."""
        ok = isinstance(shape, list | tuple | np.ndarray) and all(isinstance(n, Integral) for n in shape)
        Arguments("reshape").require(ok, "shape", shape, "a list of integers", TypeError)
        self._shape = [int(n) for n in shape]

    def copy_from_cpu(self, data: Array) -> None:
        """Takes a copy of an array, with its shape and dtype."""
        if isinstance(data, list) and data and isinstance(data[0], str):
            raise errors.unimplemented("copy_from_cpu", "tensors of strings are not supported. Tokenize them first.")
        Arguments("copy_from_cpu").require(isinstance(data, np.ndarray), "data", type(data), "an array", TypeError)
        data = _imported(data)
        dtype = dtypes.BY_NUMPY.get(data.dtype if data.dtype.isnative else data.dtype.newbyteorder("="))
        if dtype is None:
            raise errors.unimplemented("copy_from_cpu", f"no tensor holds {data.dtype} data. Use astype().")
        type_ = TensorType(data.shape, dtype).dense()
        np.copyto(array := buffers.allocator(type_)(), data)
        self._hold(wrap(array, type_))

    def share_external_data(self, data: Any) -> None:
        """Takes a tensor with no copy, so later changes to it are seen by later runs."""
        self._hold(data._held() if isinstance(data, DenseTensor) else _eager("share_external_data", data))

    def share_external_data_by_ptr_name(self, data: Any, shape: Any, dtype: Any, place: Any) -> None:
        """Not available: it shares a GPU's memory between processes."""
        raise errors.unimplemented("share_external_data_by_ptr_name", "it is not supported. Use share_external_data.")

    def copy_to_cpu(self) -> Array:
        """A copy of the latest value."""
        if self._value is None:
            raise errors.precondition_not_met("copy_to_cpu", f"{self._name} has no value yet. Call run() first.")
        return exported(self._value._read().copy())

    def shape(self) -> list[int]:
        """It is [0] until there is a value."""
        return list(self._shape)

    def type(self) -> DataType:
        return data_type((self._declared if self._value is None else self._value._type).dtype)

    def lod(self) -> list[list[int]]:
        """Empty: tensors have no levels of detail."""
        return []

    def set_lod(self, lod: Sequence[Sequence[int]], /) -> None:
        """Only an empty one is accepted."""
        if len(lod):
            raise errors.unimplemented("set_lod", "levels of detail are not supported. Pad the sequences instead.")


def _model_of(config: Config) -> _loading.Model:
    call = "create_predictor"
    Arguments(call).require(isinstance(config, Config), "config", type(config), "a Config", TypeError)
    if config._buffers is not None:
        return _loading.read_model(call, *config._buffers)
    if program := config.prog_file():
        partner = os.path.splitext(program)[0] + exports.WEIGHTS_SUFFIX
        return _loading.read_model(call, program, config.params_file() or partner)
    if not (folder := config.model_dir()):
        raise errors.invalid_argument(call, "the Config names no model. Use Config(program, params) or set_model.")
    if os.path.isdir(folder) and not os.path.exists(os.path.join(folder, "__model__")):
        names = map(os.path.splitext, os.listdir(folder))
        if len(stems := {stem for stem, suffix in names if suffix in exports.PROGRAM_SUFFIXES}) == 1:
            folder = os.path.join(folder, *stems)
    return _loading.read_model(call, *_loading.locate(call, folder))


class Predictor:
    """Runs an exported model. Give each thread a `clone()`, since a predictor has one set of handles."""

    def __init__(self, config: Config, /) -> None:
        with tracing.using(None), collector_paused(), devices.at(None):
            self._session = Session(_model_of(config), config.gpu_device_id() if config.use_gpu() else None)
        self._state = dict(self._session.model.weights)
        self._start()

    def _start(self) -> None:
        model, self._plan = self._session.model, self._session.plan
        variable = model.program.global_block().var
        self._inputs = {name: Tensor(variable(name)) for name in model.feeds}
        self._outputs = {name: Tensor(variable(name)) for name in model.fetches}
        self._hooks: tuple[list[Hook], list[Hook]] = [], []

    def clone(self) -> Predictor:
        """A predictor with handles of its own, which shares this one's weights and compiled plans."""
        twin = copy.copy(self)
        twin._state = dict(self._state)
        twin._start()
        return twin

    def get_input_names(self) -> list[str]:
        return list(self._session.model.feeds)

    def get_output_names(self) -> list[str]:
        return list(self._session.model.fetches)

    def get_input_handle(self, name: str, /) -> Tensor:
        return self._handle("input", self._inputs, name)

    def get_output_handle(self, name: str, /) -> Tensor:
        return self._handle("output", self._outputs, name)

    @staticmethod
    def _handle(kind: str, handles: dict[str, Tensor], name: str) -> Tensor:
        if name not in handles:
            raise errors.precondition_not_met(f"get_{kind}_handle", f"{name!r} is not among {list(handles)}.")
        return handles[name]

    def run(self, inputs: Sequence[EagerTensor] | None = None) -> list[EagerTensor] | None:
        """Runs on what the input handles hold, and fills the output handles. Given tensors, it returns tensors too."""
        if inputs is not None:
            Arguments("run").require(isinstance(inputs, list | tuple), "inputs", type(inputs), "a list", TypeError)
            if len(inputs) != len(self._inputs):
                raise errors.invalid_argument("run", f"the inputs are {list(self._inputs)}, but {len(inputs)} came.")
            feeds = {name: _eager("run", tensor) for name, tensor in zip(self._inputs, inputs, strict=True)}
        else:
            feeds = {name: handle._value for name, handle in self._inputs.items()}
            if unfed := [name for name, value in feeds.items() if value is None]:
                raise errors.invalid_argument("run", f"{unfed[0]} has no value. Call copy_from_cpu on its handle.")
        results = self._session.run(self._plan, self._state, feeds)
        for name, handle in self._outputs.items():
            handle._hold(results[name])
        if inputs is None:
            return None
        with tracing.using(None), tape.recording(False):  # a result may be a weight, and the handles keep theirs
            return [ops.copy(results[name]) for name in self._session.model.fetches]

    def register_input_hook(self, hook: Hook, /) -> None:
        """Has `hook(op type, name, tensor)` called for each op's inputs. The model then runs op by op."""
        self._watch(self._hooks[0], hook)

    def register_output_hook(self, hook: Hook, /) -> None:
        """The same, for those of each op's outputs that are used."""
        self._watch(self._hooks[1], hook)

    def _watch(self, hooks: list[Hook], hook: Hook) -> None:
        Arguments(self).require(callable(hook), "a hook", hook, "callable", TypeError)
        hooks.append(hook)
        if self._plan is self._session.plan:
            self._plan = self._session.watched(self._hooks)

    def clear_intermediate_tensor(self) -> None:
        """There is nothing to do: a run keeps none."""

    def try_shrink_memory(self) -> int:
        """Gives memory that was kept for reuse back to the system, and says how many bytes that was."""
        idle = buffers.held()[1]
        if self._session.device is not None:
            before = (session := devices.hooks.session(self._session.device)).usage()[1]
            session.trim()
            idle += before - session.usage()[1]
        buffers.release()
        return idle


def create_predictor(config: Config, /) -> Predictor:
    """Reads the model. Kernels are made when it first meets each size of input."""
    return Predictor(config)


class PredictorPool:
    """A predictor and its clones, one for each thread."""

    def __init__(self, config: Config, size: int, /) -> None:
        Arguments(self).count("size", size, type_error=TypeError)
        first = Predictor(config)
        self._predictors = [first, *[first.clone() for _ in range(size - 1)]]

    def retrieve(self, index: int, /) -> Predictor:
        if not (isinstance(index, Integral) and 0 <= index < len(self._predictors)):
            raise errors.invalid_argument("retrieve", f"the pool has {len(self._predictors)}, so none is {index!r}.")
        return self._predictors[index]
