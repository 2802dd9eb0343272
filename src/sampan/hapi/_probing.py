"""Running a network once to see what each layer is given, and printing that as a table."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import sampan
from sampan._engine.core import tape
from sampan._engine.core.random import generator
from sampan.framework._mode import in_dynamic_mode
from sampan.nn import Layer


@contextlib.contextmanager
def probing(net: Layer, layers: Iterable[Layer], hook: Callable[[Any, Any, Any], None]) -> Iterator[None]:
    """Calls `hook` after each of the layers, in eval mode, and leaves no trace on the network or a Program."""
    training = [(layer, layer.training) for layer in net.sublayers(include_self=True)]
    handles, draws = [layer.register_forward_post_hook(hook) for layer in layers], generator.state
    scratch = contextlib.nullcontext() if in_dynamic_mode() else sampan.static.program_guard(sampan.static.Program())
    net.eval()
    try:
        with tape.recording(False), scratch:
            yield
    finally:
        generator.state = draws
        for handle in handles:
            handle.remove()
        for layer, was_training in training:
            layer.training = was_training


def shapes(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return [shapes(item) for item in (value.values() if isinstance(value, dict) else value)]
    return list(getattr(value, "shape", ()))


def table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [list(map(str, row)) for row in (heads, *rows)]
    widths = [max(map(len, column)) + 4 for column in zip(*cells)]
    head, *body = (" ".join(map(str.center, row, widths)) for row in cells)
    return ["-" * len(head), head, "=" * len(head), *body, "=" * len(head)]
