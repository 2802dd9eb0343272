"""Finding which parameter each entry of a saved optimizer state belongs to.

Entries are keyed by tensor name, and automatic names count the layers made so far: the model that had `linear_0` and
`linear_1` has `linear_2` and `linear_3` when it is built again in the same process.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from sampan.optimizer._state import MASTER_SUFFIX

_COUNTER = re.compile(r"(?<!\.[wb])_(\d+)(?=$|[._])")  # the 3 of linear_3.w_0, but not the 0


class MisfitError(ValueError, AssertionError):
    """Paddle asserts that a state fits, so programs may catch either."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"set_state_dict: {problem} The optimizer is unchanged. (InvalidArgument)")


def by_owner(state: Mapping[str, Any], kinds: Collection[str]) -> dict[str, dict[str, Any]]:
    """Splits a state into entries by kind for each parameter name. A master weight's kind is "master"."""
    key = re.compile(rf"(.+?)(?:{MASTER_SUFFIX[:-1]}\d+)?_({'|'.join(map(re.escape, kinds))})_\d+")
    owners: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in state.items():
        if name == "master_weights":
            for owner, master in value.items():
                owners[owner]["master"] = master
        elif name not in ("LR_Scheduler", "StructuredToParameterName@@"):
            if not (match := key.fullmatch(str(name))):
                raise MisfitError(
                    f"the state has an entry {name!r}, but this optimizer keeps {', '.join(kinds) or 'nothing'} for a "
                    "parameter. Was it saved by a model, by another optimizer, or with other options?"
                )
            owners[match[1]][match[2]] = value
    return owners


def _counters(name: str) -> list[int]:
    return [int(number) for number in _COUNTER.findall(name)]


def _families(names: Iterable[str]) -> dict[str, list[str]]:
    """Groups the names that differ only in their counters, each group in the order of making."""
    families = defaultdict(list)
    for name in sorted(names, key=_counters):
        families[_COUNTER.sub("_N", name)].append(name)
    return families


def _renamings(saved: Sequence[str], present: Sequence[str], trained: Sequence[str]) -> list[Sequence[str]]:
    """The names that the saved members of one family may have now."""
    for names in (present, trained):
        if len(names) == len(saved):
            return [names]
    if not _counters(saved[0]):
        return []
    # Some had no gradient yet, and so no state. Those that had keep their distances from each other.
    at = {_counters(name)[0]: name for name in present}
    gaps = [_counters(name)[0] - _counters(saved[0])[0] for name in saved]
    return [[at[first + gap] for gap in gaps] for first in at if all(first + gap in at for gap in gaps)]


def match(saved: Collection[str], params: Mapping[str, Any], fits: Callable[[str, Any], bool]) -> dict[str, Any]:
    """Pairs saved names with parameters. `fits` tells whether a saved name's entries have a parameter's shape."""
    trained = {name for name, param in params.items() if not param.stop_gradient}
    if all(name in params for name in saved) or (trained and trained.issubset(saved)):
        return {name: params[name] for name in saved if name in params}
    families = _families(params)
    pairs: dict[str, Any] = {}
    for family, names in _families(saved).items():
        present = families.get(family, [])
        choices = _renamings(names, present, [name for name in present if name in trained])
        if len(choices) > 1:
            choices = [new for new in choices if all(map(fits, names, map(params.get, new)))]
        if len(choices) != 1:
            raise MisfitError(
                f"the state is for {_listed(names)}, but there is no telling which of the optimizer's parameters "
                f"those are: of that kind it has {_listed(present) or 'none'}. If the model is the same, give its "
                "parameters fixed names with ParamAttr(name=...), or resume in a new process."
            )
        pairs.update(zip(names, map(params.get, choices[0]), strict=True))
    return pairs


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
