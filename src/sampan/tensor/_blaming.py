"""Explains a failure that no check foresaw. It runs only after a call has failed, so a right call pays nothing."""

from __future__ import annotations

import dis
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from traceback import walk_tb
from typing import Any, TypeVar, cast

from sampan._engine.core import origins

F = TypeVar("F", bound=Callable[..., Any])

_RAW = (ArithmeticError, AttributeError, IndexError, TypeError, ValueError)
_BENEATH = ("numpy", "scipy")
_NUMBERS = {"int", "Ints", "float", "Number"}
_CONTAINERS = {"Sequence", "list", "tuple", "Tensor", "None"}


def _is_raw(error: BaseException) -> bool:
    """Whether Python or NumPy wrote the message, with none of the user's code between the call and the failure."""
    if not isinstance(error, _RAW) or (entry := error.__traceback__) is None:
        return False
    for frame, _ in walk_tb(entry):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if origins.is_users(frame.f_code.co_filename) and package not in _BENEATH:
            return False
    while entry.tb_next is not None:
        entry = entry.tb_next
    code = entry.tb_frame.f_code
    return not (origins.is_ours(code.co_filename) and dis.opname[code.co_code[entry.tb_lasti]] == "RAISE_VARARGS")


def _wanted(parameter: inspect.Parameter) -> set[str]:
    """The words of an annotation that asks for numbers. A default stands in for `Any`."""
    words = set(re.findall(r"\w+", str(parameter.annotation)))
    if words == {"Any"} and type(parameter.default) in (int, float):
        return {"float"}
    return words if words & _NUMBERS and words <= _NUMBERS | _CONTAINERS else set()


def _is_culprit(value: Any, wanted: set[str], message: str) -> bool:
    """The message must mention it too, since a function may allow more than its annotation says."""
    if isinstance(value, list | tuple):
        return any(_is_culprit(item, wanted - {"None"}, message) for item in value)
    if isinstance(value, str):
        return repr(value) in message or "str" in re.findall(r"\w+", message)
    if value is None:
        return "None" not in wanted and "NoneType" in message
    return type(value) is float and not wanted & {"float", "Number"} and "'float'" in message


def explain(error: Exception, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    """Raises an error that names the argument which is no number, or else puts the call's name before the message."""
    if not _is_raw(error) or len(error.args) != 1:
        return
    call = type(args[0]).__name__ if function.__name__ == "__init__" else function.__name__
    message = vars(error).setdefault("_raw", str(error))  # without an inner call's name: the outermost is the user's
    parameters = inspect.signature(function).parameters
    for name, value in (dict(zip(parameters, args)) | dict(kwargs)).items():
        if name in parameters and (wanted := _wanted(parameters[name])) and _is_culprit(value, wanted, message):
            kind = "numbers" if wanted & {"float", "Number"} else "integers"
            named = ValueError if isinstance(error, ValueError) else TypeError
            raise named(f"{call}: {name} takes {kind}, but is {value!r:.80}. (InvalidType)") from None
    error.args = (message if f"{function.__name__}()" in message else f"{call}: {message}",)


def explained(function: F) -> F:
    """`explain`, for a function or an `__init__` that has no other wrapper and is not on a hot path."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            explain(error, function, args, kwargs)
            raise

    return cast(F, wrapper)
