"""Nests of sequences and dicts. A dict's leaves come in the order of its sorted keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan._checks import Arguments

__all__ = [
    "assert_same_structure", "convert_to_list", "flatten", "is_sequence", "map_structure", "pack_sequence_as",
    "to_sequence",
]  # fmt: skip


def is_sequence(seq: Any) -> bool:
    """Whether this is a nest rather than a leaf."""
    return isinstance(seq, dict | Sequence) and not isinstance(seq, str)


def to_sequence(nest: Any) -> Any:
    """A nest itself, or a list of one leaf."""
    return nest if is_sequence(nest) else [nest]


def _children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


def flatten(nest: Any) -> list[Any]:
    """The leaves."""
    return [leaf for child in _children(nest) for leaf in flatten(child)] if is_sequence(nest) else [nest]


def _packed(nest: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(nest):
        return next(leaves)
    children = [_packed(child, leaves) for child in _children(nest)]
    if isinstance(nest, dict):
        by_key = dict(zip(sorted(nest), children))
        return type(nest)((key, by_key[key]) for key in nest)
    return getattr(type(nest), "_make", type(nest))(children)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """The nest that `structure` is, around other leaves."""
    check, count = Arguments("pack_sequence_as").require, len(flatten(structure))
    check(is_sequence(flat_sequence), "flat_sequence", flat_sequence, "a sequence", TypeError)
    check(len(flat_sequence) == count, "the length of flat_sequence", len(flat_sequence), str(count))
    return _packed(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """The first nest, around what `func` gives for the corresponding leaves of all."""
    return pack_sequence_as(structure[0], list(map(func, *map(flatten, structure))))


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, skip_if: Callable[[Any], bool] | None = None
) -> None:
    """Raises ValueError unless the two are nested alike, or TypeError if only the types of their containers differ."""
    if (skip_if and (skip_if(nest1) or skip_if(nest2))) or not (is_sequence(nest1) or is_sequence(nest2)):
        return
    alike = is_sequence(nest1) and is_sequence(nest2) and len(nest1) == len(nest2)
    if alike and check_types and type(nest1) is not type(nest2):
        raise TypeError(f"assert_same_structure: one has a {type(nest1)} where the other has a {type(nest2)}.")
    if not alike or (check_types and isinstance(nest1, dict) and nest1.keys() != nest2.keys()):
        raise ValueError(f"assert_same_structure: one has {nest1!r:.200} where the other has {nest2!r:.200}.")
    for pair in zip(_children(nest1), _children(nest2)):
        assert_same_structure(*pair, check_types, skip_if)


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """A list of `n` numbers, from one or from that many."""
    if isinstance(value, dtype):
        return [value] * n
    try:
        values = list(value)
        fits = len([dtype(item) for item in values]) == n
    except (TypeError, ValueError):
        fits = False
    Arguments("convert_to_list").require(fits, name, value, f"one {dtype.__name__} or a list of {n}")
    return values
