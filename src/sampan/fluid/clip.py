"""Gradient clipping. `need_clip(parameter)` chooses the gradients, and those given stay as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import _missing
from sampan._checks import Arguments
from sampan._engine.core import tape
from sampan.base._program import Program, default_main_program
from sampan.base._variable import Parameter
from sampan.fluid._mode import building
from sampan.nn import clip as modern
from sampan.nn.clip import ClipGradBase as GradientClipBase
from sampan.nn.clip import _Pairs

__all__ = [
    "GradientClipBase", "GradientClipByGlobalNorm", "GradientClipByNorm", "GradientClipByValue",
    "append_gradient_clip_ops", "set_gradient_clip",
]  # fmt: skip

__getattr__ = _missing.getter(__name__)
_Chooser = Callable[[Any], bool] | None


class _Choosing(GradientClipBase):
    def _choose(self, need_clip: _Chooser) -> None:
        Arguments(self).require(need_clip is None or callable(need_clip), "need_clip", need_clip, "callable", TypeError)
        self._need_clip_func = need_clip or (lambda _: True)

    def __call__(self, params_grads: _Pairs) -> _Pairs:
        given = {id(p): (p, g) for p, g in params_grads if g is not None}
        with tape.recording(False):
            chosen = [(p, modern._private(modern._unwrapped(g))) for p, g in given.values() if self._need_clip_func(p)]
            return list((given | {id(p): (p, g) for p, g in self._dygraph_clip(chosen)}).values())

    def _is_builtin(self) -> bool:
        return type(self).__module__ == __name__


class GradientClipByValue(_Choosing, modern.ClipGradByValue):
    """Limits every element to [min, max]. Without `min`, the limits are -max and max."""

    def __init__(self, max: float, min: float | None = None, need_clip: _Chooser = None) -> None:
        super().__init__(max, min)
        self._choose(need_clip)


class GradientClipByNorm(_Choosing, modern.ClipGradByNorm):
    """Scales down each gradient whose L2 norm is above `clip_norm`."""

    def __init__(self, clip_norm: float, need_clip: _Chooser = None) -> None:
        super().__init__(clip_norm)
        self._choose(need_clip)


class GradientClipByGlobalNorm(_Choosing, modern.ClipGradByGlobalNorm):
    """Scales the gradients by one factor, so that together their L2 norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float, group_name: str = "default_group", need_clip: _Chooser = None) -> None:
        super().__init__(clip_norm, group_name)
        self._choose(need_clip)


def set_gradient_clip(
    clip: GradientClipBase, param_list: Sequence[Any] | None = None, program: Program | None = None
) -> None:
    """Has a later `minimize` clip these parameters, by default all so far, unless its optimizer has a `grad_clip`."""
    building(call := "set_gradient_clip")
    check, block = Arguments(call).require, (program or default_main_program()).global_block()
    check(isinstance(clip, GradientClipBase), "clip", clip, "a clipper such as GradientClipByNorm(1.0)", TypeError)
    given = block.all_parameters() if param_list is None else param_list
    chosen = [block.var(each) if isinstance(each, str) else each for each in given]
    check(all(isinstance(each, Parameter) for each in chosen), "param_list", chosen, "of parameters", TypeError)
    for parameter in chosen:
        vars(parameter)["gradient_clip_attr"] = clip


def append_gradient_clip_ops(param_grads: _Pairs) -> _Pairs:
    """The pairs, clipped as `set_gradient_clip` asked. Global norms are taken for each `group_name`."""
    groups: dict[Any, tuple[Any, _Pairs]] = {}
    for param, grad in param_grads:
        if grad is not None and (clip := getattr(param, "gradient_clip_attr", None)) is not None:
            first, members = groups.setdefault(getattr(clip, "group_name", clip), (clip, []))
            if getattr(first, "clip_norm", None) != getattr(clip, "clip_norm", None):
                raise ValueError(f"minimize: the group {clip.group_name} is clipped to two different norms.")
            members.append((param, grad))
    clipped: dict[str, Any] = {}
    for clip, members in groups.values():
        with members[0][1].block.program._optimized_guard():
            clipped |= {param.name: grad for param, grad in clip(members)}
    return [(param, clipped.get(param.name, grad)) for param, grad in param_grads if grad is not None]
