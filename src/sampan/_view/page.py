"""Writes a page as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import importlib.resources
import json
import re
import unicodedata
from typing import Any

from sampan._view import layout
from sampan._view.sheets import Box, Page, Sheet

_COLUMNS, _COLUMN, _PADDING = 44, 7.3, 22  # of a box's text, which is in a 12-pixel font of fixed width


def _columns(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _clipped(text: str) -> str:
    if _columns(text) <= _COLUMNS:
        return text
    text = text[: _COLUMNS - 1]
    while _columns(text) >= _COLUMNS:
        text = text[:-1]
    return text + "…"


def _label(box: Box) -> list[str]:
    ports = box.outputs or box.inputs
    more = f" +{len(ports) - 1}" * (len(ports) > 1)
    return [_clipped(box.title), _clipped(ports[0].type + more) if ports else ""]


def _sheet(sheet: Sheet) -> dict[str, Any]:
    labels = list(map(_label, sheet.boxes))
    widths = [round(max(map(_columns, label)) * _COLUMN) + _PADDING for label in labels]
    edges = sorted({(source, at) for at, box in enumerate(sheet.boxes) for source in box.sources if source is not None})
    placed = layout.place(widths, edges, sum(box.kind == "input" for box in sheet.boxes))
    boxes = [
        {
            "title": box.title, "kind": box.kind, "label": label, "x": x, "y": y, "width": width,
            "inputs": [[port.name, port.type, source] for port, source in zip(box.inputs, box.sources)],
            "outputs": [[port.name, port.type] for port in box.outputs],
            "facts": list(box.facts.items()), "ops": box.ops, "parts": box.parts,
        }
        for box, label, width, (x, y) in zip(sheet.boxes, labels, widths, placed.corners)
    ]  # fmt: skip
    return {"boxes": boxes, "edges": [[*edge, placed.routes.get(edge)] for edge in edges], "size": placed.size}


def html(page: Page) -> str:
    """Names get into it only as JSON with no `<`, and its script shows them only as text."""
    parts = [{"title": part.title, "sheets": [_sheet(part.before), _sheet(part.after)]} for part in page.parts]
    data = {"title": page.title, "notes": page.notes, "height": layout.HEIGHT, "parts": parts}
    folder = importlib.resources.files(__package__)
    frame, style, script = (folder.joinpath(f"page.{end}").read_text("utf-8") for end in ("html", "css", "js"))
    fields = {
        "style": style,
        "script": script,
        "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: fields[match[1]], frame)
