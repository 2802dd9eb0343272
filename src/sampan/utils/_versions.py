"""What depends on the release of Paddle that Sampan stands for."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable
from typing import Any

from sampan import version
from sampan._checks import Arguments


def _parts(text: str) -> tuple[int, ...]:
    return (*[int(part) for part in text.split(".") if part.isdecimal()], 0, 0, 0, 0)[:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raises unless `paddle.__version__` lies between the two."""
    check = Arguments("require_version").require
    for name, text in [("min_version", min_version)] + [("max_version", max_version)] * (max_version is not None):
        check(isinstance(text, str), name, text, "a string", TypeError)
        check(re.fullmatch(r"\d+(\.\d+){0,3}", str(text)), name, text, "a version such as '2.6.0'")
    ours = version.full_version
    if not _parts(min_version) <= _parts(ours) <= _parts(max_version or ours):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise Exception(f"VersionError: PaddlePaddle {wanted} is required, but this is {ours}. See `sampan run -h`.")


class VisibleDeprecationWarning(UserWarning):
    """Unlike DeprecationWarning, it is shown by default."""


def deprecated(update_to: str = "", since: str = "", reason: str = "", level: int = 0) -> Callable[[Any], Any]:
    """Marks a function: at level 0 in its docstring, at 1 also with a warning, and at 2 with a RuntimeError."""
    check = Arguments("deprecated").require
    for name, text in (("update_to", update_to), ("since", since), ("reason", reason)):
        check(isinstance(text, str), name, text, "a string", AssertionError)
    check(level in (0, 1, 2), "level", level, "0, 1 or 2", AssertionError)

    def decorate(function: Any) -> Any:
        notice = f'API "{function.__module__}.{function.__name__}" is deprecated{since and " since "}{since}.'
        notice += (update_to and f' Use "{update_to}" instead.') + (reason and f" Reason: {reason}")
        if function.__doc__:
            function.__doc__ = f"Warning: {notice}\n\n{function.__doc__}"

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(notice)
            if _parts(version.full_version) >= _parts(since):
                warnings.warn(notice, VisibleDeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return wrapper if level else function

    return decorate
