"""Paddle's global flags, by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.framework import _prim

__all__ = ["get_flags", "set_flags"]


class _Flag(NamedTuple):
    parse: Callable[[str, Any], Any]
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _switch(*sides: str) -> _Flag:
    def turn(on: bool) -> None:
        for side in sides:
            setattr(_prim.switches, side, on)

    return _Flag(_prim.truth, lambda: all(getattr(_prim.switches, side) for side in sides), turn)


def _blacklist(key: str) -> _Flag:
    def parse(flag: str, value: Any) -> set[str]:
        if not isinstance(value, str):
            raise TypeError(f"{flag} must be a string of op types with semicolons between them, not {value!r}.")
        return _prim.listed_in(value)

    return _Flag(parse, lambda: ";".join(sorted(_prim.config[key])), lambda types: _prim.config.update({key: types}))


_FLAGS = {
    "FLAGS_prim_all": _switch("forward", "backward"),
    "FLAGS_prim_forward": _switch("forward"),
    "FLAGS_prim_backward": _switch("backward"),
    "FLAGS_prim_forward_blacklist": _blacklist("forward_blacklist"),
    "FLAGS_prim_backward_blacklist": _blacklist("backward_blacklist"),
}


def _flag(call: str, name: str) -> _Flag:
    if name not in _FLAGS:
        raise ValueError(f"{call}: there is no flag {name!r}. The flags are {', '.join(_FLAGS)}.")
    return _FLAGS[name]


def set_flags(flags: dict[str, bool | str | float]) -> None:
    """Sets all the given flags or, if one is wrong, none."""
    if not isinstance(flags, dict):
        raise TypeError(f"set_flags: flags must be a dict from names to values, not {flags!r}.")
    parsed = {name: _flag("set_flags", name).parse(name, value) for name, value in flags.items()}
    for name, value in parsed.items():
        _FLAGS[name].set(value)


def get_flags(flags: str | Sequence[str]) -> dict[str, bool | str | float]:
    """The values of one flag or of several, by name."""
    if not isinstance(flags, str | list | tuple):
        raise TypeError(f"get_flags: flags must be a name or a list of names, not {flags!r}.")
    return {name: _flag("get_flags", name).get() for name in ([flags] if isinstance(flags, str) else flags)}
