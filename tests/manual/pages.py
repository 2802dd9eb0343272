"""Reads the manual: README.md and docs/*.md."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
PATIENCE = 300  # seconds, after which a snippet or a command counts as hung
FENCE = re.compile(r"^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence) *$", re.S | re.M)


class Piece(NamedTuple):
    kind: str  # "python", "command", or "text" for anything else
    text: str
    line: int
    output: str = ""  # what the page shows under a command


def pieces(page):
    """The fenced blocks, with those of a shell cut into single commands."""
    source = PAGES[page].read_text("utf-8")
    for block in FENCE.finditer(source):
        text, line = textwrap.dedent(block["text"]), source.count("\n", 0, block.start("text")) + 1
        if block["language"] == "python":
            yield Piece("python", text, line)
        elif text.startswith("$ "):
            for exchange in re.split(r"^\$ ", text, flags=re.M)[1:]:
                command, _, output = exchange.partition("\n")
                yield Piece("command", command, line, output)
        elif block["language"] == "sh":
            for command in re.split(r"\n|&&", re.sub(r"(^|\s)#.*", "", text.replace("\\\n", ""))):
                if command.strip():
                    yield Piece("command", command.strip(), line)
        else:
            yield Piece("text", text, line)


def prose(path):
    return FENCE.sub("", path.read_text("utf-8"))


def spans(page):
    """The code within sentences and tables."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(PAGES[page]))]


def anchors(path):
    """As GitHub makes them from headings."""
    titles = re.findall(r"^#+ (.*)", prose(path), re.M)
    slugs = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{slug}-{seen}" if (seen := slugs[:at].count(slug)) else slug for at, slug in enumerate(slugs)}


def assert_shown(shown, printed):
    """A page may wrap lines anew, and leave things out with `...`."""
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(shown.split()).split("..."))
    assert re.search(pattern, " ".join(printed.split())), f"The page shows\n{shown}\nbut this was printed:\n{printed}"
