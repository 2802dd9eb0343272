"""Keeping the ranks' copies of some tensors the same."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.comm import buckets
from sampan._engine.comm.channel import Channel
from sampan._engine.comm.collectives import collective
from sampan._engine.core import tape
from sampan._engine.core.tensor import Tensor, ghost
from sampan._engine.core.types import TensorType

BUCKET_BYTES = 32 << 20


def _buckets(tensors: Sequence[Tensor], limit: float) -> list[buckets.Bucket]:
    return buckets.divide({at: x._type for at, x in enumerate(tensors)}, limit, limit)


def fact_of(tensor: Tensor, frozen: bool) -> str:
    """What the ranks must agree on about one of a model's tensors."""
    return f"{tensor._type}{' on a GPU' * (tensor._type.device is not None)}{', frozen' * frozen}"


def check_alike(channel: Channel, call: str, facts: Mapping[str, str]) -> None:
    """Ends the job unless all ranks have the same facts in the same order. Their names are only for the message."""
    fingerprint = np.frombuffer(hashlib.blake2b(repr(list(facts.values())).encode(), digest_size=8).digest(), np.int64)
    found = channel.run(call, channel.all_gather(fingerprint))[:, 0].tolist()
    if len(set(found)) == 1:
        return
    usual = found.index(max(found, key=found.count))
    odd = next(place for place, each in enumerate(found) if each != found[usual])
    told = np.frombuffer(json.dumps(list(facts.items())).encode(), np.uint8)
    lists = channel.run(call, channel.share(told))
    pairs = itertools.zip_longest(*[json.loads(lists[place].tobytes()) for place in (odd, usual)], fillvalue=("", ""))
    sides = next(pair for pair in pairs if pair[0][1] != pair[1][1])
    theirs, ours = (f"{name} as {fact}" if name else "nothing more" for name, fact in sides)
    culprit, other = channel.ranks[odd], channel.ranks[usual]
    channel.job.fail(f"rank {culprit} has a different model: it has {theirs}, where rank {other} has {ours}")
    channel.job.check(call)


def broadcast(channel: Channel, tensors: Sequence[Tensor], root: int) -> None:
    """Gives every member the values that the one at `root` has."""
    with tape.recording(False):
        for bucket in _buckets(tensors, BUCKET_BYTES):
            members = [tensors[at] for at in bucket.members]
            if root == channel.place or members[0]._type.strides is None:  # a Program has no use for a ghost
                flat = buckets.pack(*members)
            else:
                flat = ghost(
                    TensorType((sum(x._type.size for x in members),), members[0].dtype).on(members[0]._type.device)
                )
            flat = collective(flat, channel=channel.number, kind="broadcast", root=root, how="")
            for at, member in enumerate(members) if root != channel.place else ():
                ops.assign(member, bucket.unpack(flat, at))


def averaged(channel: Channel, tensors: Sequence[Tensor], limit: float = BUCKET_BYTES) -> list[Any]:
    """The mean of each tensor over the members."""
    with tape.recording(False):
        divided = _buckets(tensors, limit)
        flats = [buckets.pack(*[tensors[at] for at in bucket.members]) for bucket in divided]
        flats = [collective(flat, channel=channel.number, kind="all_reduce", root=0, how="avg") for flat in flats]
        means = {
            position: bucket.unpack(flat, at)
            for bucket, flat in zip(divided, flats, strict=True)
            for at, position in enumerate(bucket.members)
        }
    return [means[position] for position in range(len(tensors))]
