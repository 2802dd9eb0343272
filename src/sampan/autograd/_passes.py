"""Starting a backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.autodiff import backward as walk
from sampan._engine.autodiff import leaves
from sampan._engine.core import errors, modes, tape, timing
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import scalar_on
from sampan.framework._mode import in_dynamic_mode

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def _listed(call: str, name: str, value: Any, optional: bool = False) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple | set) else [value]
    if not items or not all(isinstance(item, EngineTensor) or (optional and item is None) for item in items):
        kinds = [type(item).__name__ for item in items]
        raise AssertionError(f"{call}: {name} must be a Tensor or a non-empty list of Tensors, but holds {kinds}.")
    return items


def _seed(call: str, output: Tensor, gradient: Tensor | None) -> Any:
    shape, dtype = output._type.shape, output._type.dtype
    if gradient is None:
        one = scalar_on(1, dtype, output._type.device)
        return ops.expand(one, shape=shape) if shape else one
    if gradient._type.shape != shape:
        raise AssertionError(
            f"{call}: the gradient given for a tensor of shape {list(shape)} has shape {list(gradient._type.shape)}."
        )
    return gradient if gradient._type.dtype is dtype else ops.cast(gradient, dtype=dtype)


def _roots(call: str, outputs: Any, gradients: Any, dump_path: str | None) -> walk.Roots:
    if not in_dynamic_mode():
        raise AssertionError(f"{call}: in static mode, use optimizer.minimize or paddle.static.gradients.")
    if dump_path is not None:
        raise errors.unimplemented(call, "dump_backward_graph_path is not supported.")
    if isinstance(outputs, EngineTensor) and (gradients is None or isinstance(gradients, EngineTensor)):
        return [(outputs, _seed(call, outputs, gradients))]  # type: ignore[arg-type]
    outputs = _listed(call, "what is differentiated", outputs)
    given = [None] * len(outputs) if gradients is None else _listed(call, "the gradient", gradients, optional=True)
    if len(given) != len(outputs):
        raise AssertionError(f"{call}: {len(outputs)} tensors need as many gradients, but {len(given)} were given.")
    return [(output, _seed(call, output, gradient)) for output, gradient in zip(outputs, given)]


def _in_recorded_dtypes() -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if modes.mode.autocast is None else modes.setting(autocast=None)


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Adds the gradient of `tensors` to `.grad` of every leaf that they depend on."""
    roots = _roots("backward", tensors, grad_tensors, dump_backward_graph_path)
    if len(roots) > 1 and len({id(tensor) for tensor, _ in roots}) < len(roots):
        raise AssertionError("backward: a tensor is listed twice. List it once, with the sum of its gradients.")
    if modes.mode.autocast is None:
        walk.backward(roots, retain_graph=retain_graph)
        return
    with _in_recorded_dtypes():
        walk.backward(roots, retain_graph=retain_graph)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensor | Sequence[Tensor] | set[Tensor] | None = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Tensor]:
    """The gradient of the sum of `outputs` for each of `inputs`. No `.grad` changes."""
    if not only_inputs:
        raise AssertionError("grad: only_inputs=False is not supported. Use backward() to fill in every leaf.")
    no_seeds = isinstance(grad_outputs, list | tuple) and not grad_outputs
    roots = _roots("grad", outputs, None if no_seeds else grad_outputs, dump_backward_graph_path)
    wanted = _listed("grad", "inputs", inputs)
    no_walls = no_grad_vars is None or (isinstance(no_grad_vars, list | tuple | set) and not no_grad_vars)
    with _in_recorded_dtypes(), timing.span(timing.BACKWARD, "grad"):
        results = walk.gradients(
            roots,
            wanted,
            retain_graph=create_graph if retain_graph is None else retain_graph,
            create_graph=create_graph,
            blocked=() if no_walls else _listed("grad", "no_grad_vars", no_grad_vars),
        )
    for position, result in enumerate(results):
        if result is None and not allow_unused:
            cause = "has stop_gradient=True" if wanted[position].stop_gradient else "does not lead to the outputs"
            raise errors.invalid_argument("grad", f"input {position} {cause}. Pass allow_unused=True to get None.")
    with tape.recording(create_graph):
        return [leaves.owned(result) for result in results]
