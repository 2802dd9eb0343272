"""`sampan check`: the Paddle names that a code base uses and Sampan lacks. The code is parsed, and never run."""

from __future__ import annotations

import ast
import collections
import functools
import importlib
import inspect
import os
import types
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sampan import _missing
from sampan._scan import _notebooks, _uses
from sampan._scan._uses import CALLED, Name, Use
from sampan.tensor import Tensor

_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")
_PROGRAMS = ("__main__", "_site")  # to import one would run it
_MISSING = "missing"


class Lack(NamedTuple):
    name: str
    why: str


def _imported(parts: Iterable[str]) -> Any:
    """Raises ImportError for a module that Sampan lacks. One that only needs an extra gives None."""
    if any(part in _PROGRAMS for part in parts):
        return None
    try:
        return importlib.import_module(".".join(["sampan", *parts]))
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "sampan":
            raise
        return None


def _member(owner: Any, name: str) -> Any:
    """None where nothing more can be told. Raises AttributeError or ImportError."""
    if name == CALLED:
        return owner if inspect.isclass(owner) else Tensor if _gives_tensor(owner) else None
    if inspect.isclass(owner) or isinstance(owner, _missing.Absent):
        return getattr(owner, name)
    if not isinstance(owner, types.ModuleType):
        return None
    try:
        return getattr(owner, name)
    except AttributeError:
        if not owner.__name__.startswith("sampan"):
            return None
        return _imported([*owner.__name__.split(".")[1:], name])
    except ImportError:  # of an extra
        return None


def _gives_tensor(function: Any) -> bool:
    return inspect.isfunction(function) and function.__annotations__.get("return") == "Tensor"


@functools.cache
def lack(name: Name) -> Lack | None:
    """Looks a name up as the program would. What is missing is cut off at the first part that is."""
    found: Any = None
    for count in range(len(name.module) + 1):
        try:
            found = _imported(name.module[:count])
        except ImportError:
            return Lack(str(Name(name.module[:count])), _MISSING)
    for count, part in enumerate(name.members):
        if found is None or (part == CALLED and isinstance(found, _missing.Absent)):
            break
        try:
            found = _member(found, part)
        except (AttributeError, ImportError):
            if CALLED in name.members[:count]:  # an instance has attributes that its class does not
                return None
            return Lack(str(Name(name.module, name.members[: count + 1])), _MISSING)
    if isinstance(found, _missing.Absent):
        dotted = found.__name__.removeprefix("sampan.")
        return Lack(f"paddle.{dotted}", f"refused: no support for {_missing.reason_for(dotted)}")
    if getattr(found, "__code__", None) is Tensor.to_dense.__code__:
        return Lack(f"paddle.Tensor.{found.__name__}", "refused: no support for other kinds of tensor")
    return None


def _exports(module: Name) -> Iterable[str]:
    """What `from module import *` binds."""
    found = None if lack(module) else _imported(module.module)
    return [] if found is None else getattr(found, "__all__", [name for name in vars(found) if name[0] != "_"])


def _files(path: str, problems: list[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for folder, folders, names in os.walk(path, onerror=lambda error: problems.append(_problem(error.filename, error))):
        environments = [name for name in folders if os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))]
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in (*_NOT_SOURCE, *environments))
        files = [os.path.join(folder, name) for name in sorted(names) if name[0] != "."]
        yield from (file for file in files if file.lower().endswith((".py", ".pyw", ".ipynb")) and os.path.isfile(file))


def _parsed(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes in strings, which are not our business
        try:
            return ast.parse(source)
        except SyntaxError:
            if isinstance(source, bytes):
                raise
            return ast.parse(_notebooks.as_python(source))


def _problem(place: str, error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{place}{f':{error.lineno}' if error.lineno else ''}: {error.msg}"
    return f"{place}: {error.strerror if isinstance(error, OSError) else error}"


def _read(file: str, problems: list[str]) -> list[Use]:
    trees: dict[str, ast.Module] = {}
    sources: list[tuple[str, str | bytes]] = []
    try:
        data = Path(file).read_bytes()
        sources += _notebooks.cells(data) if file.lower().endswith(".ipynb") else [("", data)]
    except (OSError, ValueError, RecursionError) as error:
        problems.append(_problem(file, error))
    for cell, source in sources:
        try:
            trees[file + cell] = _parsed(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            problems.append(_problem(file + cell, error))
    uses = _uses.find(trees, _exports)
    # Where a guarded import fails, the program has another meaning for the variable, or leaves it alone.
    tried = [lack(use.name) for use in uses if use.kind == _uses.IMPORT and ImportError in use.caught]
    spared = {found for found in tried if found and found.why == _MISSING}
    return [
        use._replace(caught=use.caught | {AttributeError})
        if use.kind == _uses.LOAD and lack(use.name) in spared
        else use
        for use in uses
    ]


def _remark(use: Use, found: Lack) -> str:
    """Empty if the line would fail."""
    if found.why == _MISSING:
        return " (guarded)" * ((ImportError if use.kind == _uses.IMPORT else AttributeError) in use.caught)
    return " (import only)" if use.kind == _uses.IMPORT else " (guarded)" * (NotImplementedError in use.caught)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def report(paths: Iterable[str]) -> tuple[list[str], int]:
    """Lines of text, and the exit status: 1 if a line would fail, or else 2 if a file could not be checked."""
    problems: list[str] = []
    files = list(dict.fromkeys(os.path.normpath(file) for path in paths for file in _files(path, problems)))
    uses = [use for file in files for use in _read(file, problems)]
    patched = {str(use.name) for use in uses if use.kind == _uses.STORE}
    places: dict[Lack, dict[str, str]] = collections.defaultdict(dict)
    for use in uses:
        name = use.name._replace(members=use.name.members[:-1]) if use.kind == _uses.STORE else use.name
        if (found := lack(name)) is not None and found.name not in patched:
            remark = _remark(use, found)
            places[found][use.place] = min(remark, places[found].get(use.place, remark))
    lines = []
    for found, where in sorted(places.items()):
        lines += [f"{found.name}: {found.why}", *[f"  {place}{remark}" for place, remark in where.items()]]
    if problems:
        lines += ["not checked:", *[f"  {problem}" for problem in problems]]
    failing = sum("" in where.values() for where in places.values())
    names = _counted(len({str(use.name) for use in uses if CALLED not in use.name.members}), "Paddle name")
    verdict = f"Sampan lacks {len(places):,}" if places else "Sampan lacks none"
    if failing < len(places):
        verdict += f", of which {len(places) - failing:,} only guarded or imported"
    if problems:
        verdict += ". Some code was not checked"
    lines.append(f"{names} in {_counted(len(files), 'file')}. {verdict}." if files else "There is no Python file.")
    return lines, 1 if failing else 2 if problems or not files else 0
