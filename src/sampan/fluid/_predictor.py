"""The predictor of Paddle 1.x, which `fluid.core` shows. It runs a saved program in a scope of its own."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors, tracing
from sampan.base._scope import Scope
from sampan.fluid.executor import Executor
from sampan.fluid.lod_tensor import LoDTensor, _holder
from sampan.framework import _mode
from sampan.inference import Config as AnalysisConfig
from sampan.inference import DataType as PaddleDType
from sampan.inference._predictor import _model_of

__all__ = ["AnalysisConfig", "NativeConfig", "PaddleBuf", "PaddleDType", "PaddleTensor", "create_paddle_predictor"]


class NativeConfig:
    """Set `model_dir`, or `prog_file` and `param_file`. The other fields are hints."""

    def __init__(self) -> None:
        self.model_dir = self.prog_file = self.param_file = ""
        self.use_gpu = self.specify_input_name = False
        self.device, self.fraction_of_gpu_memory = 0, -1.0


class PaddleBuf:
    """The elements of a PaddleTensor, in a row."""

    def __init__(self, data: Any = ()) -> None:
        self.reset(data)

    def reset(self, data: Any) -> None:
        self._values = np.array(
            data, np.float32 if isinstance(data, list | tuple) and _has_floats(data) else None
        ).ravel()

    def length(self) -> int:
        """In bytes."""
        return self._values.nbytes

    def empty(self) -> bool:
        return not self._values.size

    def tolist(self, dtype: str) -> list[Any]:
        return list(self._values.astype(dtype).tolist())

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")

    def int32_data(self) -> list[int]:
        return self.tolist("int32")


def _has_floats(data: Sequence[Any]) -> bool:
    return any(isinstance(value, float) for value in data)


class PaddleTensor:
    """An input or an output of `run`. Its `lod` is in offsets."""

    def __init__(self, data: Any = None, name: str = "", lod: Sequence[Sequence[int]] = (), copy: bool = True) -> None:
        array = np.zeros(0, np.float32) if data is None else np.asarray(data)
        label = array.dtype.name.upper()
        Arguments(self).require(label in PaddleDType.__members__, "data", array.dtype, "an array of numbers", TypeError)
        self.name, self.shape, self.lod = name, list(array.shape), [list(level) for level in lod]
        self.dtype, self.data = PaddleDType[label], PaddleBuf(array)

    def as_ndarray(self) -> Any:
        return self.data._values.astype(self.dtype.name.lower()).reshape(self.shape)


class ZeroCopyTensor:
    """A handle on one input or output, which stays valid from run to run."""

    def __init__(self) -> None:
        self._array: Any = None
        self._lod: list[list[int]] = []

    def reshape(self, shape: Sequence[int]) -> None:
        """A hint: `copy_from_cpu` takes its array's shape."""

    def copy_from_cpu(self, data: Any) -> None:
        Arguments("copy_from_cpu").require(isinstance(data, np.ndarray), "data", type(data), "an array", TypeError)
        self._array = data.copy()

    def copy_to_cpu(self) -> Any:
        if self._array is None:
            raise errors.precondition_not_met("copy_to_cpu", "it has no value yet. Call zero_copy_run() first.")
        return self._array.copy()

    def shape(self) -> list[int]:
        return [] if self._array is None else list(self._array.shape)

    def type(self) -> PaddleDType:
        return PaddleDType[self.copy_to_cpu().dtype.name.upper()]

    def lod(self) -> list[list[int]]:
        return copy.deepcopy(self._lod)

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._lod = [list(level) for level in lod]


def _as_feed(array: Any, lod: Sequence[Sequence[int]]) -> LoDTensor:
    (tensor := _holder(array)).set_lod(lod)
    return tensor


class AnalysisPredictor:
    """Give each thread a `clone()`."""

    def __init__(self, config: AnalysisConfig) -> None:
        from sampan.fluid._files.loading import loading

        with tracing.using(None), loading():
            self._model, self._scope = _model_of(config), Scope()
        for name, tensor in self._model.weights.items():
            self._scope.var(name)._store(tensor)
        self._by_name = bool(config.specify_input_name())
        self._start()

    def _start(self) -> None:
        with _mode.guard():  # running a model is no reason to leave eager mode
            self._executor = Executor()
        self._inputs = {name: ZeroCopyTensor() for name in self._model.feeds}
        self._outputs = {name: ZeroCopyTensor() for name in self._model.fetches}

    def clone(self) -> AnalysisPredictor:
        """A predictor with handles of its own, which shares this one's weights."""
        (twin := copy.copy(self))._start()
        return twin

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_tensor(self, name: str) -> ZeroCopyTensor:
        Arguments("get_input_tensor").choice("name", name, *self._inputs)
        return self._inputs[name]

    def get_output_tensor(self, name: str) -> ZeroCopyTensor:
        Arguments("get_output_tensor").choice("name", name, *self._outputs)
        return self._outputs[name]

    def _results(self, feed: dict[str, LoDTensor]) -> list[Any]:
        return self._executor.run(self._model.program, feed, self._model.fetches, scope=self._scope, return_numpy=False)

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        """The inputs are in the model's order or, after `switch_specify_input_names`, go by their names."""
        ok = len(inputs) == len(self._inputs) and all(isinstance(each, PaddleTensor) for each in inputs)
        Arguments("run").require(ok, "inputs", inputs, f"a PaddleTensor for each of {list(self._inputs)}")
        names = [each.name for each in inputs]
        names = names if self._by_name and set(names) == self._inputs.keys() else list(self._inputs)
        results = self._results({name: _as_feed(x.as_ndarray(), x.lod) for name, x in zip(names, inputs)})
        return [PaddleTensor(np.asarray(x), name, x.lod()) for name, x in zip(self._model.fetches, results)]

    def zero_copy_run(self) -> None:
        """Runs on what the input handles hold, and fills the output handles."""
        feed = {
            name: _as_feed(each._array, each._lod) for name, each in self._inputs.items() if each._array is not None
        }
        for name, result in zip(self._model.fetches, self._results(feed)):
            self._outputs[name]._array, self._outputs[name]._lod = np.asarray(result), result.lod()


def create_paddle_predictor(config: AnalysisConfig | NativeConfig) -> AnalysisPredictor:
    """Reads the model. Kernels are made when it first meets each size of input."""
    if isinstance(native := config, NativeConfig):
        paths = [native.model_dir] if native.model_dir else [native.prog_file, native.param_file]
        config = AnalysisConfig(*paths)
        config.switch_specify_input_names(native.specify_input_name)
    return AnalysisPredictor(config)  # type: ignore[arg-type]
