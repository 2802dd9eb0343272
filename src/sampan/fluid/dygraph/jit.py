"""From dygraph to a Program."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from sampan import jit, tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.base._scope import Scope
from sampan.base.framework import Program, program_guard
from sampan.fluid import io
from sampan.fluid.data import data
from sampan.fluid.executor import Executor, scope_guard
from sampan.fluid.layers.utils import flatten
from sampan.framework import _mode
from sampan.nn import Layer
from sampan.tensor import Tensor

__all__ = ["ProgramTranslator", "TracedLayer", "declarative", "dygraph_to_static_func"]


def declarative(func: Callable[..., Any]) -> Any:
    """Compiles a function or a layer's `forward`, as `paddle.jit.to_static` does."""
    return jit.to_static(func)


dygraph_to_static_func = declarative


class ProgramTranslator:
    """The switch for `declarative`. To export a layer, use `TracedLayer` or `paddle.jit.save`."""

    @classmethod
    def get_instance(cls) -> ProgramTranslator:
        return cls()

    def enable(self, enable_declarative: bool) -> None:
        jit.enable_to_static(enable_declarative)

    def get_func(self, dygraph_func: Callable[..., Any]) -> Any:
        return declarative(dygraph_func)

    def get_output(self, dygraph_func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return declarative(dygraph_func)(*args, **kwargs)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise errors.unimplemented("ProgramTranslator", "it makes no Program and no code. Use TracedLayer.trace.")

    get_code = get_program = save_inference_model = _refuse


@contextlib.contextmanager
def _static(scope: Scope) -> Iterator[None]:
    with _mode.guard(), scope_guard(scope):  # the first puts the mode back
        _mode.enable_static()
        yield


class TracedLayer:
    """A layer's `forward` as a Program for inference, with the weights that it had when it was traced."""

    def __init__(self, program: Program, scope: Scope, feeds: list[Any], fetches: list[Any]) -> None:
        self.program, self._scope, self._feeds, self._fetches = program, scope, feeds, fetches
        with _static(self._scope):
            self._executor = Executor()

    @staticmethod
    def trace(layer: Layer, inputs: Any) -> tuple[Any, TracedLayer]:
        """The layer's result, and its traced form. It may not branch on a tensor's value.

        The batch size is free, unless the layer computes with it as a Python number.
        """
        Arguments("TracedLayer.trace").require(isinstance(layer, Layer), "layer", layer, "a Layer", AssertionError)
        inputs = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        result, fixed = layer(*inputs), TracedLayer._of(layer, inputs, False)
        with contextlib.suppress(Exception):  # a layer may fail in any way on an extent of -1
            free = TracedLayer._of(layer, inputs, True)
            pairs = zip(free(inputs), fixed(inputs), strict=True)
            if all(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-5, equal_nan=True) for a, b in pairs):
                return result, free
        return result, fixed

    @staticmethod
    def _of(layer: Layer, inputs: list[Any], free: bool) -> TracedLayer:
        main, startup, scope = Program(), Program(), Scope()
        with _static(scope), program_guard(main, startup):
            feeds = [
                data(f"feed_{at}", [-1, *x.shape[1:]] if free else x.shape, x.dtype) for at, x in enumerate(inputs)
            ]
            fetches = [tensor.assign(out) for out in flatten(layer(*feeds))]
            Executor().run(startup)
        return TracedLayer(main.clone(for_test=True), scope, feeds, fetches)

    def set_strategy(self, build_strategy: Any = None, exec_strategy: Any = None) -> None:
        """Both are hints."""

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        """Runs the Program, and gives arrays."""
        arrays = [x.numpy() if isinstance(x, Tensor) else np.asarray(x) for x in inputs]
        Arguments("TracedLayer").require(
            len(arrays) == len(self._feeds), "inputs", inputs, f"{len(self._feeds)} of them"
        )
        with _static(self._scope):
            feed = {variable.name: array for variable, array in zip(self._feeds, arrays)}
            return list(self._executor.run(self.program, feed, self._fetches))

    def save_inference_model(
        self, dirname: str | os.PathLike[str], feed: Sequence[int] | None = None, fetch: Sequence[int] | None = None
    ) -> None:
        """Writes what `fluid.io.load_inference_model` reads. `feed` and `fetch` pick inputs and results by position."""
        names = [self._feeds[at].name for at in (range(len(self._feeds)) if feed is None else feed)]
        targets = self._fetches if fetch is None else [self._fetches[at] for at in fetch]
        with _static(self._scope):
            io.save_inference_model(dirname, names, targets, self._executor, self.program)
