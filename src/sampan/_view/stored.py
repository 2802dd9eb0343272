"""Draws the ops alone of a model that cannot be loaded, since some of them are `unknown`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sampan._formats import program_desc, tensor_stream
from sampan._view.sheets import Box, Page, Part, Port, block_title, facts
from sampan.base import _meaning
from sampan.base._desc import names_in
from sampan.base._loading import are_on_sequences


def page(title: str, desc: program_desc.ProgramDesc, unknown: Sequence[str]) -> Page:
    declared = {var.name: var for block in reversed(desc.blocks) for var in block.vars if var.dtype is not None}

    def ports(names: Iterable[str]) -> list[Port]:
        found = [(name, declared.get(name)) for name in names]
        return [Port(n, n, f"{tensor_stream.DTYPES.get(v.dtype or 0, '?')}{v.shape}" if v else "?") for n, v in found]

    parts = [Part(block_title(index)) for index in range(len(desc.blocks))]
    parts[0].before.enter(ports(desc.feed_names()))
    for part, block in zip(parts, desc.blocks):
        for op in block.ops:
            if op.type not in _meaning.ENDS:
                ends = ports(names_in(op.inputs)), ports(names_in(op.outputs))
                kind = "problem" if op.type in unknown else "op"
                part.before.add(Box(op.type, kind, *ends, facts(op.values()), parts=list(op.sub_blocks())))
    parts[0].before.leave(ports(desc.fetch_names()))
    reason = "only paddle.fluid loads" if are_on_sequences(unknown) else "Sampan lacks"
    return Page(title, parts, [f"There is no fused view, since {reason} these ops: {', '.join(unknown)}."])
