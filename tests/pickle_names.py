"""The names under which pickle stores the public functions and classes.

Run it to add today's to tests/data/pickle_names.txt. A name never leaves that file: see `sampan/_former_homes.py`.
"""

import collections
import importlib
import pkgutil
import sys
import types
from pathlib import Path

import sampan

FILE = Path(__file__).parent / "data" / "pickle_names.txt"


def recorded():
    lines = map(str.split, FILE.read_text(encoding="utf-8").splitlines())
    return {(module, name) for module, *names in lines for name in names}


def _public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from _public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def current():
    values = [getattr(module, name) for module in _public_modules(sampan) for name in getattr(module, "__all__", ())]
    return {
        (value.__module__, value.__qualname__)
        for value in values
        if isinstance(value, type | types.FunctionType)
        and value.__module__.startswith("sampan")
        and getattr(sys.modules[value.__module__], value.__qualname__, None) is value
    }


if __name__ == "__main__":
    names = collections.defaultdict(list)
    for module, name in sorted(recorded() | current()):
        names[module].append(name)
    FILE.write_text("".join(f"{module} {' '.join(each)}\n" for module, each in names.items()), encoding="utf-8")
