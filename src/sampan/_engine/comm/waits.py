"""Finds out, from what ranks report, who is waiting for whom.

Collectives go in lanes, and each rank counts those that it has issued in each. One cannot finish until all its ranks
have issued it. A report holds a rank's counts, and either the call that it is `waiting` in or that it has `finished`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sampan._engine.comm.wire import Message

Reports = Mapping[int, Message]
_MOST_NAMED = 8
_UNEVEN = "Ranks must make the same calls. One may have run out of data first, or skipped a step"


def named(numbers: Iterable[int], noun: str = "rank") -> str:
    ordered = sorted(numbers)
    more = f" and {len(ordered) - _MOST_NAMED} more" if len(ordered) > _MOST_NAMED else ""
    return f"{noun}{'s' * (len(ordered) > 1)} {', '.join(map(str, ordered[:_MOST_NAMED]))}{more}"


def _awaited(rank: int, reports: Reports) -> list[int]:
    """The ranks that had not issued the call that this one waits in, or have not reported."""
    if not (wait := reports.get(rank, {}).get("waiting")):
        return []
    others = [other for other in wait["ranks"] if other != rank]
    return [other for other in others if reports.get(other, {}).get("issued", {}).get(wait["lane"], 0) <= wait["index"]]


def _waits(rank: int, reports: Reports) -> str:
    return f"rank {rank} waits in {reports[rank]['waiting']['call']}"


def deadlock(reports: Reports) -> str | None:
    """Why some rank can never go on, if that is so.

    Reports may be out of date. A circle of them is still a deadlock: each wait would have to end before the next.
    """
    edges = {rank: _awaited(rank, reports) for rank in sorted(reports)}
    for rank, awaited in edges.items():
        if gone := [other for other in awaited if reports.get(other, {}).get("finished")]:
            return f"{named(gone)} exited early, while {_waits(rank, reports)}. {_UNEVEN}"
    stuck = {rank for rank, awaited in edges.items() if awaited and not reports[rank].get("threaded")}
    while free := {rank for rank in stuck if stuck.isdisjoint(edges[rank])}:
        stuck -= free
    if not stuck:
        return None
    path = [min(stuck)]
    while (following := min(stuck.intersection(edges[path[-1]]))) not in path:
        path.append(following)
    circle = path[path.index(following) :]
    return f"the ranks wait for each other: {', but '.join(_waits(rank, reports) for rank in circle)}. {_UNEVEN}"


def stall(rank: int, seconds: float, reports: Reports) -> str:
    """Names the ranks at the end of the chain of waits that made one time out."""
    seen, pending = {rank}, [rank]
    while pending:
        fresh = set(_awaited(pending.pop(), reports)) - seen
        seen, pending = seen | fresh, [*pending, *fresh]
    stalled = [other for other in seen - {rank} if not _awaited(other, reports)]
    cause = f"{named(stalled)} stalled" if stalled else "the network stalled"
    return f"{cause}: {too_long(rank, reports[rank]['waiting']['call'], seconds)}"


def too_long(rank: int, call: str, seconds: float) -> str:
    return f"rank {rank} waits in {call} for over {seconds:g} s. PADDLE_PG_TIMEOUT sets the limit, in ms."
