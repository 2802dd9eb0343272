"""`sampan view` and `paddle.utils.view_graph`: a page that shows a graph before and after fusion."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import devices, tape, tracing
from sampan._engine.core.collector import collector_paused
from sampan._formats import exports
from sampan._view import functions, programs, stored
from sampan._view.page import html
from sampan._view.sheets import Page
from sampan.base._loading import to_program, unknown_ops
from sampan.base._program import Program
from sampan.base._variable import Variable
from sampan.base.compiler import CompiledProgram
from sampan.jit.api import _StaticFunction
from sampan.static import _loading


def _model_page(call: str, path: str, shapes: Mapping[str, Sequence[int]], fetches: list[str] | None) -> Page:
    file, weights = _loading.locate_any(call, path)
    desc, data = _loading.read_program(call, file)
    load = to_program
    if unknown_ops(desc):
        from sampan.fluid._files import loading

        if unknown := list(loading.unknown_ops(desc)):
            return stored.page(file, desc, unknown)
        load = loading.to_program
    with _loading._naming(call, file):
        program = load(desc, file)
    _loading.set_testing(program, True)
    try:
        arrays = _loading.read_arrays(call, desc, weights)
        _loading.check_pair(call, data, file, weights)
    except ValueError as error:
        page = programs.page(call, file, program, shapes, fetches)
        page.notes.append(
            f"Nothing is folded into the weights, as a predictor would:{str(error).removeprefix(call + ':')}"
        )
        return page
    return programs.page(call, file, program, shapes, fetches, arrays)


def _page(call: str, graph: Any, shapes: Mapping[str, Sequence[int]], fetches: list[str] | None) -> Page:
    if isinstance(graph, str | os.PathLike):
        return _model_page(call, os.fsdecode(graph), shapes, fetches)
    if isinstance(program := graph._program if isinstance(graph, CompiledProgram) else graph, Program):
        return programs.page(call, "Program", program, shapes, fetches)
    function = graph if isinstance(graph, _StaticFunction) else getattr(graph, "forward", None)
    wanted = "a Program, what paddle.jit.to_static returned, or the path of an exported model"
    Arguments(call).require(isinstance(function, _StaticFunction), "graph", type(graph), wanted, TypeError)
    if shapes or fetches is not None:
        raise ValueError(f"{call}: a compiled function is drawn as it was called, so leave out shapes and fetch_list.")
    return functions.page(call, function)


def write(call: str, graph: Any, path: Any, shapes: Any, fetch_list: Any) -> list[str]:
    """Returns the notes that head the page."""
    check, shapes = Arguments(call).require, {} if shapes is None else shapes
    check(isinstance(path, str | os.PathLike), "path", path, "the path of the page", TypeError)
    is_model = os.fsdecode(path).endswith((*exports.PROGRAM_SUFFIXES, exports.WEIGHTS_SUFFIX, "__model__"))
    check(not is_model, "the page's name", os.fsdecode(path), "unlike a model's, whose file it might replace")
    check(isinstance(shapes, Mapping), "shapes", shapes, "a dict from inputs' names to shapes", TypeError)
    for name, shape in shapes.items():
        valid = isinstance(shape, list | tuple) and all(isinstance(n, numbers.Integral) and int(n) >= 0 for n in shape)
        check(valid, f"the shape of {name!r}", shape, "a list of integers, none of them negative")
    fetches = None
    if fetch_list is not None:
        valid = isinstance(fetch_list, list | tuple) and all(isinstance(x, str | Variable) for x in fetch_list)
        check(valid, "fetch_list", fetch_list, "a list of variables or names", TypeError)
        fetches = [item if isinstance(item, str) else item.name for item in fetch_list]
    with tracing.using(None), tape.recording(False), devices.at(None), collector_paused():
        page = _page(call, graph, {name: list(map(int, shape)) for name, shape in shapes.items()}, fetches)
        text = html(page)
    (target := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8", newline="\n")
    return page.notes


def view_graph(
    graph: Any, path: str | os.PathLike[str], *, shapes: Mapping[str, Sequence[int]] | None = None,
    fetch_list: Sequence[Variable | str] | None = None,
) -> None:  # fmt: skip
    """Writes an HTML page of a graph, before and after fusion. This is Sampan's own; Paddle has no such function.

    `graph` is a Program, a function or layer from `to_static` that has been called a few times, or the path of an
    exported model. A Program or a model is drawn with its inputs at `shapes`, and with `fetch_list` as its results.
    """
    write("view_graph", graph, path, shapes, fetch_list)
