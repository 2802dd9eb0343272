"""The code of a Jupyter notebook, which may hold lines that only IPython understands."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator

_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture|prun|(?:write)?file .*\.py\b)")
_TIMED = re.compile(r"^([ \t]*(?:[\w, ]+=[ \t]*)?)%time(?:it)?[ \t]+(?![-\s])", re.MULTILINE)
_COMMAND = r"""
    (?:[\w, ]+=[ \t]*)? (?:!(?!=) | %(?=[A-Za-z%]) | \?)  # !ls, files = !ls, %cd and ?name
    | (?:cat|cd|conda|cp|ls|mkdir|mv|pip|pwd|rm) (?=$|[ \t]+[^\s=(,])  # these need no sign
"""
_MAGIC = re.compile(rf"^([ \t]*)(?:(?:{_COMMAND})(?:.*\\\n)*.*|[\w.]+\?+)$", re.MULTILINE | re.VERBOSE)


def cells(data: bytes) -> Iterator[tuple[str, str]]:
    """The cells that hold Python, each after its place."""
    notebook = json.loads(data)
    try:
        found = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
    except (KeyError, TypeError):
        raise ValueError("it is not a notebook of format 4") from None
    for number, (kind, source) in enumerate(found, 1):
        if kind == "code" and not _OTHER_LANGUAGE.match(source):
            yield f":cell {number}", source


def as_python(source: str) -> str:
    """Each command becomes `pass`, and every line keeps its number."""
    source = _TIMED.sub(r"\1", textwrap.dedent(source))
    return _MAGIC.sub(lambda command: f"{command[1]}pass" + "\n" * command[0].count("\n"), source)
