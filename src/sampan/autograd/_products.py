"""Products with a Jacobian, in eager and in static mode.

Forward mode needs no rules of its own. The reverse product u -> J'u is linear in u, so its own reverse product with v
is Jv.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.core import tape
from sampan._engine.ops.shapes import full_like
from sampan.autograd._passes import grad
from sampan.framework._mode import in_dynamic_mode


def filled(like: Any, value: float) -> Any:
    return ops.copy(full_like(like, value=value))


def pulled_back(outputs: Sequence[Any], inputs: Sequence[Any], seeds: Sequence[Any] | None = None) -> list[Any]:
    """The gradient of each input, or None where none arrives. The results can be differentiated again."""
    pairs = [(y, seed) for y, seed in zip(outputs, seeds or [None] * len(outputs)) if y is not None and y.dtype.inexact]
    if not pairs:
        return [None] * len(inputs)
    ys, given = map(list, zip(*pairs))
    if in_dynamic_mode():
        return list(grad(ys, list(inputs), given, create_graph=True, allow_unused=True))
    from sampan.static import gradients

    wanted = [x for x in inputs if not x.stop_gradient]
    found = dict(zip(map(id, wanted), gradients(ys, wanted, given) if wanted else ()))
    return [found.get(id(x)) for x in inputs]


def pushed_forward(outputs: Sequence[Any], inputs: Sequence[Any], tangents: Sequence[Any] | None = None) -> list[Any]:
    """How fast each output changes as the inputs move along their tangents (by default, ones). None is zero."""
    with tape.recording(True):
        probes = [filled(y, 1) for y in outputs]
        for probe in probes:
            probe.stop_gradient = not probe.dtype.inexact
        return pulled_back(pulled_back(outputs, inputs, probes), probes, tangents)


def or_zeros(results: Sequence[Any], likes: Sequence[Any]) -> list[Any]:
    return [filled(like, 0) if result is None else result for result, like in zip(results, likes, strict=True)]
