"""Automatic names, such as fc_0.w_0. The counters are those of `paddle.utils.unique_name`."""

import typing as _typing

from sampan.utils import unique_name as _names
from sampan.utils.unique_name import _Counter as UniqueNameGenerator
from sampan.utils.unique_name import generate, generate_with_ignorable_key, guard, switch

__all__ = ["UniqueNameGenerator", "generate", "generate_with_ignorable_key", "guard", "switch"]


def __getattr__(name: str) -> _typing.Any:
    if name != "generator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _names._generator
