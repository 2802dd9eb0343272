"""The walk back along the tape. It knows no particular op."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan._engine.autodiff import leaves
from sampan._engine.autodiff.sparse import RowSparse, densified, summed
from sampan._engine.core import tape, timing
from sampan._engine.core.tape import Edge, GradNode
from sampan._engine.core.tensor import Tensor

Roots = Sequence[tuple[Tensor, Tensor]]  # tensors, each with the gradient to start from
Arrived = dict[int, tuple[Tensor, Any]]  # by id, the leaves reached so far, each with its gradient


class Follower:
    """Goes along with one backward pass, as data-parallel training does."""

    def reaching(self, serial: int, arrived: Arrived) -> None:
        """Every node that is newer than this one has run."""

    def walked(self) -> None:
        """All nodes have run, and the leaves are about to change."""

    def finish(self) -> None:
        """The leaves have their gradients."""

    def abandon(self) -> None:
        """The pass has raised."""


class hooks:
    followers: Callable[[Sequence[Tensor]], Sequence[Follower]] | None = None


def backward(roots: Roots, *, retain_graph: bool = False, create_graph: bool = False) -> None:
    """Adds to the gradient of every leaf. No leaf changes unless the whole walk succeeds."""
    if tape.mode.tracer is not None:
        tape.mode.tracer.walking([tensor for tensor, _ in roots], None)
    followers = hooks.followers([tensor for tensor, _ in roots]) if hooks.followers else ()
    with tape.recording(create_graph), timing.span(timing.BACKWARD, "backward"):
        try:
            totals = _walk(roots, None, {}, retain_graph, followers)
            for at, (leaf, gradient) in enumerate(totals):
                if leaf._hooks:
                    totals[at] = leaf, _hooked(leaf._hooks, gradient)
        except BaseException:
            for follower in followers:
                follower.abandon()
            raise
        for follower in followers:
            follower.walked()
        while totals:
            leaf, gradient = totals.pop()
            leaves.accumulate(leaf, gradient)
    for follower in followers:
        follower.finish()


def gradients(
    roots: Roots,
    inputs: Sequence[Tensor | None],
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    blocked: Iterable[Tensor] = (),
) -> list[Any]:
    """The gradient of each input, or None where none reaches it. Nothing flows through `blocked` tensors."""
    if tape.mode.tracer is not None:
        tape.mode.tracer.walking([tensor for tensor, _ in roots], inputs)
    edges = [tape.edge_to(tensor) for tensor in inputs]
    found: dict[tuple[int, int], Any] = {_key(edge): None for edge in edges if edge}
    walls = {_key(edge) for tensor in blocked if (edge := tape.edge_to(tensor))}
    with tape.recording(create_graph):
        for leaf, gradient in _walk(roots, _useful_edges(roots, set(found), walls), found, retain_graph):
            if (id(leaf), 0) in found:
                found[id(leaf), 0] = densified(_hooked(leaf._hooks, gradient))
        return [edge and found[_key(edge)] for edge in edges]


def _key(edge: tuple[Any, int]) -> tuple[int, int]:
    return id(edge[0]), edge[1]  # by identity: == on a tensor is elementwise


def nodes_behind(tensors: Iterable[Tensor]) -> list[GradNode]:
    """The tensors' history, oldest first."""
    nodes: set[GradNode] = set()
    pending = list(map(tape.edge_to, tensors))
    while pending:
        if (edge := pending.pop()) and isinstance(node := edge[0], GradNode) and node not in nodes:
            nodes.add(node)
            pending += node.edges
    return sorted(nodes, key=lambda node: node.serial)


def _useful_edges(roots: Roots, targets: set[tuple[int, int]], walls: set[tuple[int, int]]) -> dict[GradNode, Any]:
    """For each node on a path to a target, which of its inputs lead there."""
    useful: dict[GradNode, Any] = {}

    def leads(edge: Edge) -> bool:
        if edge is None or _key(edge) in walls:
            return False
        return _key(edge) in targets or (isinstance(edge[0], GradNode) and edge[0] in useful)

    for node in nodes_behind(tensor for tensor, _ in roots):
        if any(needs := tuple(map(leads, node.edges))):
            useful[node] = needs
    return useful


def _hooked(hooks: dict[int, Callable[[Any], Any]] | None, gradient: Any) -> Any:
    for hook in list(hooks.values()) if hooks else ():
        gradient = leaves.owned(densified(gradient))  # a hook may change its argument in place
        result = hook(gradient)
        gradient = leaves.lent(gradient if result is None else result)
    return gradient


def _walk(
    roots: Roots,
    useful: dict[GradNode, Any] | None,
    found: dict[tuple[int, int], Any],
    retain_graph: bool,
    followers: Sequence[Follower] = (),
) -> list[tuple[Tensor, Any]]:
    """Returns the leaves that were reached, with their gradients, and fills in `found` for inner tensors."""
    waiting: dict[GradNode, list[Any]] = {}
    queue: list[tuple[int, GradNode]] = []
    arrived: Arrived = {}

    def send(edge: Any, gradient: Any) -> None:
        target, slot = edge
        if isinstance(target, Tensor):
            earlier = arrived.get(id(target))
            arrived[id(target)] = target, gradient if earlier is None else summed(earlier[1], gradient)
            return
        if (slots := waiting.get(target)) is None:
            slots = waiting[target] = [None] * len(target.types)
            heapq.heappush(queue, (-target.serial, target))
        if type(gradient) is RowSparse:
            gradient = gradient.dense()
        slots[slot] = gradient if slots[slot] is None else summed(slots[slot], gradient)

    for tensor, seed in roots:
        if edge := tape.edge_to(tensor):
            send(edge, leaves.lent(seed))
    while queue:
        node = heapq.heappop(queue)[1]
        slots = waiting.pop(node)
        for follower in followers:
            follower.reaching(node.serial, arrived)
        if node.hooks or found:
            for slot, gradient in enumerate(slots):
                if gradient is not None:
                    slots[slot] = _hooked(node.hooks and node.hooks.get(slot), gradient)  # type: ignore[arg-type]
                    if (id(node), slot) in found:
                        found[id(node), slot] = leaves.lent(slots[slot])
        needs = node.needs if useful is None else useful.get(node, ())
        if True not in needs:
            continue
        results = node.backward(slots, needs)
        if not retain_graph:
            node.release()
        for at, gradient in enumerate(results):
            if gradient is not None and needs[at]:
                send(node.edges[at], gradient)
        slots = results = gradient = None  # type: ignore[assignment]  # free them before the next node allocates
    return list(arrived.values())
