"""The names that executed code mentions, and so the Python state on which it can depend."""

from __future__ import annotations

import dis
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_GLOBAL_ACCESS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"})
_BY_NAME = frozenset({"getattr", "hasattr", "setattr", "delattr"})
_REFLECTIVE = frozenset({"vars", "dir", "__dict__", "__getattribute__", "attrgetter", "methodcaller", "eval"})
_REFLECTIVE_MODULES = frozenset({"copy", "copyreg", "dataclasses", "inspect"})
# The instructions that follow `getattr` in `getattr(a.b, "name")` and `getattr(a.b, "name", default)`.
_LOAD = "(?:LOAD_(?:FAST|DEREF|GLOBAL|CONST) )"
_SPELT_OUT = re.compile(f"({_LOAD}(?:LOAD_ATTR )*)LOAD_CONST {_LOAD}?(?:PRE)?CALL")


def is_installed(filename: str | None) -> bool:
    return any(folder in (filename or "") for folder in ("site-packages", "dist-packages"))


_LIKE_PYTHON = ("builtins", "numpy", "cupy", "cudnn")  # the last two run beneath every op on a GPU


def origin(module: str | None, filename: str | None = None) -> str:
    """Whose code it is: "sampan", "python" (which includes NumPy) or "user"."""
    package = (module or "").partition(".")[0]
    if package == "sampan":
        return package
    if filename is None:
        standard = package in sys.stdlib_module_names
    else:
        standard = filename.startswith(_STANDARD) and not is_installed(filename)
    return "python" if standard or package in _LIKE_PYTHON else "user"


def origin_of_frame(frame: FrameType) -> str:
    return origin(frame.f_globals.get("__name__"), frame.f_code.co_filename)


def origin_of_class(kind: type) -> str:
    return origin(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None))


def _spelt_out(following: Sequence[dis.Instruction]) -> Any:
    """The name that a call like `getattr` is given, if it is a constant."""
    match = _SPELT_OUT.match(" ".join(instruction.opname for instruction in following))
    return match and following[match[1].count(" ")].argval


@dataclass
class Vocabulary:
    """What a function's runs so far have mentioned. It only grows."""

    attributes: dict[str, set[str]] = field(default_factory=lambda: {"user": set(), "sampan": set(), "python": set()})
    globals: dict[int, tuple[dict[str, Any], set[str]]] = field(default_factory=dict)
    imported: dict[str, Any] = field(default_factory=dict)  # what the code reaches by way of no variable
    user_code: dict[int, CodeType] = field(default_factory=dict)  # by id, since code in two files can be equal
    variables: dict[int, tuple[Any, set[Any]]] = field(default_factory=dict)  # where one tensor has replaced another
    is_reflective: bool = False  # the user's code looks attributes up by computed names
    uses_gradients: bool = False
    _seen: dict[tuple[int, int], Any] = field(default_factory=dict)

    def size(self) -> int:
        sets = [*self.attributes.values(), *[names for _, names in (*self.globals.values(), *self.variables.values())]]
        return sum(map(len, [*sets, self.imported, self.user_code])) + self.is_reflective + self.uses_gradients

    def names_for(self, kind: type) -> set[str]:
        """The attributes of an instance that the user's code, or that of its own classes, may have read."""
        return set().union(*[self.attributes[whose] for whose in {"user", *map(origin_of_class, kind.__mro__[:-1])}])

    def knows(self, frame: FrameType) -> bool:
        return (id(frame.f_code), id(frame.f_globals)) in self._seen

    def learn(self, frame: FrameType) -> None:
        code, module, whose = frame.f_code, frame.f_globals.get("__name__") or "", origin_of_frame(frame)
        if whose == "python":
            caller = frame.f_back
            while caller is not None and origin_of_frame(caller) == "python":
                caller = caller.f_back
            if caller is None or origin_of_frame(caller) != "user":
                return
            self.is_reflective |= module in _REFLECTIVE_MODULES
            if module == "os":
                self.imported["os.environ"] = os.environ
        self._seen[id(code), id(frame.f_globals)] = code, frame.f_globals
        self.uses_gradients |= "_grad" in code.co_names
        if whose == "user":
            self._read(code, frame.f_globals)
        elif not module.startswith(("sampan._engine", "sampan.jit")):
            self.attributes[whose].update(code.co_names, (text for text in code.co_consts if isinstance(text, str)))

    def _read(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self.user_code[id(code)] = code
        attributes, names = self.attributes["user"], self.globals.setdefault(id(namespace), (namespace, set()))[1]
        instructions = [each for each in dis.get_instructions(code) if each.opname not in ("PUSH_NULL", "EXTENDED_ARG")]
        for at, instruction in enumerate(instructions):
            kind, name = instruction.opname, instruction.argval
            if kind in _GLOBAL_ACCESS:
                names.update(namespace if name in ("globals", "eval") else (), [name])
                if name in _BY_NAME and isinstance(given := _spelt_out(instructions[at + 1 : at + 12]), str):
                    attributes.add(given)
                elif name in _BY_NAME:
                    self.is_reflective = True
            elif kind.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
                attributes.add(name)
            elif kind == "IMPORT_NAME":
                self._import("." * instructions[at - 2].argval + name, namespace.get("__package__"))
            self.is_reflective |= kind == "MATCH_CLASS"
        self.is_reflective |= not _REFLECTIVE.isdisjoint(code.co_names)

    def _import(self, name: str, package: str | None) -> None:
        """The module may not be loaded yet, so the guard looks it up."""
        if package or not name.startswith("."):
            name = importlib.util.resolve_name(name, package)
            self.imported |= dict.fromkeys([name, name.partition(".")[0]])
