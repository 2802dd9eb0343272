"""The process-wide prim switches and skip lists. `paddle.base.core` is their public face."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any


class switches:
    forward = False  # `to_prim` rewrites composite ops
    backward = False  # a program's gradient ops are the primitives of their rules, rather than one `<type>_grad` each
    eager = False  # a backward pass along the tape runs those primitives one by one
    incubate = False  # `enable_prim`: like `backward`, and it allows `forward_grad`


config: dict[str, Any] = {"forward_blacklist": set(), "backward_blacklist": set(), "composite_ops_record": set()}


def op_types(call: str, names: Iterable[Any]) -> set[str]:
    """Without the prefix that Paddle 3 gives them."""
    names = list(names)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"{call}: an op's type is a string, such as 'softmax', not {odd[0]!r}.")
    return {name.removeprefix("pd_op.") for name in names}


def listed_in(text: str) -> set[str]:
    """The types in a flag's value, which has semicolons between them."""
    return op_types("set_flags", filter(None, map(str.strip, text.split(";"))))


def truth(flag: str, value: Any) -> bool:
    meanings = {"true": True, "1": True, "false": False, "0": False}
    if (spelt := str(value).strip().lower()) not in meanings:
        raise TypeError(f"{flag} must be true or false, not {value!r}.")
    return meanings[spelt]


def read_environment() -> None:
    """FLAGS_prim_forward and FLAGS_prim_backward win over FLAGS_prim_all."""
    for side in ("forward", "backward"):
        for flag in ("FLAGS_prim_all", f"FLAGS_prim_{side}"):
            if value := os.environ.get(flag):
                setattr(switches, side, truth(flag, value))
        config[f"{side}_blacklist"] |= listed_in(os.environ.get(f"FLAGS_prim_{side}_blacklist", ""))


read_environment()
