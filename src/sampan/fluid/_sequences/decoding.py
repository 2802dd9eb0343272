"""Searches and counts on sequences of ids. None has a gradient, and NumPy does all the work."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.op import Function
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan.fluid._sequences.indices import check, check_lengths, integers, ranges, running
from sampan.fluid._sequences.table import Names, sequence_op

# For each scheme: how many tags a type of chunk has, and those that open one and that close one.
SCHEMES = {"IOB": (2, [0], []), "IOE": (2, [], [1]), "IOBES": (4, [0, 3], [2, 3]), "plain": (1, [], [])}


def _computed(type_: str, signature: str, rule: Function, *args: Any, **kwargs: Any) -> Callable[[Function], None]:
    """A sequence op that is one NumPy function."""

    def define(function: Function) -> None:
        op = sequence_op(type_, signature, *args, differentiable=False, **kwargs)(function)
        op.body, op.infer_rule, op.evaluate, op.fallible = None, rule, function, True

    return define


def _ids(call: str, x: Array, lengths: Array | None, offsets: Any) -> tuple[Array, Array]:
    """The ids of padded sequences or of rows, as a vector, and their offsets."""
    if lengths is None:
        if x.size != len(x):
            raise errors.invalid_argument(call, f"each row must be one id, but an input is {list(x.shape)}.")
        check(call, offsets, len(x))
        return x.ravel()[: offsets[-1]], offsets
    lengths = check_lengths(call, lengths, *x.shape[:2])
    return x.ravel()[ranges(np.arange(len(x)) * x.shape[1], lengths)], running(lengths)


def _chunks(labels: Array, offsets: Array, scheme: str, kinds: int, excluded: Sequence[int]) -> Array:
    """A number for each chunk, made of its first row, its last and its type."""
    tags, opening, closing = SCHEMES[scheme]
    if ((labels < 0) | (labels > kinds * tags)).any():
        problem = f"each label must be from 0 to {kinds * tags}, but they reach from {labels.min()} to {labels.max()}."
        raise errors.invalid_argument("chunk_eval", problem)
    kind, tag = np.divmod(labels.astype(np.int64), tags)
    cut = np.zeros(len(labels) + 1, bool)
    cut[1:-1] = (kind[1:] != kind[:-1]) | np.isin(tag[1:], opening) | np.isin(tag[:-1], closing)
    cut[offsets] = True
    counted = ~np.isin(kind, [kinds, *excluded])
    first, last = np.flatnonzero(cut[:-1] & counted), np.flatnonzero(cut[1:] & counted)
    return (first * len(labels) + last) * kinds + kind[first]


@_computed(
    "chunk_eval",
    "Inference Label SeqLength? LabelLoD? -> Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks",
    lambda *_, **__: [TensorType((1,), dtypes.float32)] * 3 + [integers(1)] * 3, roomy="Inference Label ->",
)  # fmt: skip
def _(
    found: Array, wanted: Array, lengths: Any, offsets: Any, *, num_chunk_types: int, chunk_scheme: str = "IOB",
    excluded_chunk_types: tuple[int, ...] = (),
) -> Any:  # fmt: skip
    if found.size != wanted.size:
        raise errors.invalid_argument("chunk_eval", f"input has {found.size} tags, but label has {wanted.size}.")
    both = [_ids("chunk_eval", x, lengths, offsets) for x in (found, wanted)]
    found, wanted = (_chunks(ids, cuts, chunk_scheme, num_chunk_types, excluded_chunk_types) for ids, cuts in both)
    correct = len(np.intersect1d(found, wanted, assume_unique=True))
    ratios = [correct / max(count, 0.5) for count in (len(found), len(wanted), (len(found) + len(wanted)) / 2)]
    counts = len(found), len(wanted), correct
    return [np.array([x], np.float32) for x in ratios] + [np.array([n], np.int64) for n in counts]


def _kept(ids: Array, offsets: Array, keep: Array) -> tuple[Array, Array]:
    return ids[keep][:, None], running(keep)[offsets]


def _some_rows(x: TensorType, *_: Any, **__: Any) -> Any:
    return TensorType((UNKNOWN, 1), x.dtype), integers(UNKNOWN)


@_computed("sequence_erase", "X XLoD -> Out NewLoD", _some_rows, lambda X, new: X[:-1] + new, roomy="X ->")
def _(x: Array, offsets: Array, *, tokens: tuple[int, ...] = ()) -> Any:
    ids, offsets = _ids("edit_distance", x, None, offsets)
    return _kept(ids, offsets, ~np.isin(ids, tokens))


def _aligned_types(x: TensorType, lengths: TensorType | None, _: Any, **__: Any) -> Any:
    out = TensorType((UNKNOWN, 1), x.dtype) if lengths is None else x
    return out, TensorType((UNKNOWN if lengths is None else x.shape[0], 1), x.dtype), integers(UNKNOWN)


@_computed(
    "ctc_align", "Input InputLength? InputLoD? -> Output OutputLength NewLoD", _aligned_types, lambda new: new,
    roomy="Input ->",
)  # fmt: skip
def _(
    x: Array, lengths: Any, offsets: Any, *, blank: int = 0, merge_repeated: bool = True, padding_value: int = 0
) -> Any:
    ids, offsets = _ids("ctc_greedy_decoder", x, lengths, offsets)
    fresh = np.ones(len(ids) + 1, bool)
    fresh[1:-1] = (ids[1:] != ids[:-1]) | (not merge_repeated)
    fresh[offsets] = True
    out, offsets = _kept(ids, offsets, fresh[:-1] & (ids != blank))
    counts = np.diff(offsets)
    if lengths is not None:
        out, kept = np.full(x.shape, padding_value, x.dtype), out
        out.ravel()[ranges(np.arange(len(x)) * x.shape[1], counts)] = kept.ravel()
    # Paddle marks a batch with nothing left by a single -1.
    return out if len(out) else np.full((1, 1), -1, x.dtype), counts[:, None].astype(x.dtype), offsets


def _distance(first: Array, second: Array) -> int:
    costs = along = np.arange(len(second) + 1)
    for count, token in enumerate(first, 1):
        options = np.append(count, np.minimum(costs[1:] + 1, costs[:-1] + (second != token)))
        costs = np.minimum.accumulate(options - along) + along  # insertions run along the line
    return int(costs[-1])


def _distance_types(x: TensorType, _: Any, __: Any, ___: Any, offsets: Any, *____: Any, normalized: bool) -> Any:
    return TensorType((x.shape[0] if offsets is None else offsets.shape[0] - 1, 1), dtypes.float32), integers(1)


@_computed(
    "edit_distance", "Hyps Refs HypsLength? RefsLength? HypsLoD? RefsLoD? -> Out SequenceNum", _distance_types,
    roomy="Hyps Refs ->",
)  # fmt: skip
def _(
    x: Array, y: Array, x_lengths: Any, y_lengths: Any, x_offsets: Any, y_offsets: Any, *, normalized: bool = False
) -> Any:
    both = _ids("edit_distance", x, x_lengths, x_offsets), _ids("edit_distance", y, y_lengths, y_offsets)
    found, wanted = (np.split(ids, offsets[1:-1]) for ids, offsets in both)
    if len(found) != len(wanted):
        raise errors.invalid_argument("edit_distance", f"input has {len(found)} sequences, but label {len(wanted)}.")
    if normalized and not all(map(len, wanted)):
        raise errors.invalid_argument("edit_distance", "a label is empty, so its distance cannot be normalized.")
    distances = [[_distance(a, b) / (len(b) if normalized else 1)] for a, b in zip(found, wanted)]
    return np.array(distances, np.float32), np.array([len(found)], np.int64)


def _from_level(scores: Names, attrs: dict[str, Any]) -> dict[str, Sequence[str]]:
    if not 0 <= attrs.get("level", 0) < len(scores):
        raise errors.invalid_argument("beam_search", f"level is {attrs['level']}, but scores have {len(scores)}.")
    return {"scoresLoD": scores[attrs.get("level", 0) :]}


def _beam_types(ids: TensorType, scores: TensorType, *_: Any, **__: Any) -> Any:
    chosen = [TensorType((UNKNOWN, 1), x.dtype) for x in (ids, scores)]
    return *chosen, TensorType((UNKNOWN,), dtypes.int32), integers(UNKNOWN), integers(UNKNOWN)


@_computed(
    "beam_search",
    "pre_ids pre_scores ids? scores scoresLoD* -> selected_ids selected_scores parent_idx OuterLoD NewLoD",
    _beam_types, lambda new: new, picks=_from_level,
)  # fmt: skip
def _(
    last_ids: Array, last_scores: Array, ids: Any, scores: Array, *levels: Array, beam_size: int, end_id: int,
    is_accumulated: bool = True,
) -> Any:  # fmt: skip
    """Each source keeps its best continuations, in the order of their prefixes. One that has ended keeps none."""
    check("beam_search", levels[-1], len(scores))
    sources = list(itertools.accumulate(levels, lambda outer, inner: inner[outer]))[-1]
    scores = scores.reshape(len(scores), scores.size // max(len(scores), 1))
    if not len(scores) == last_ids.size == last_scores.size or (ids is not None and ids.size != scores.size):
        problem = f"scores are {list(scores.shape)}, which pre_ids, pre_scores and ids must match."
        raise errors.invalid_argument("beam_search", problem)
    before, ended = last_scores.reshape(-1, 1), last_ids.reshape(-1, 1) == end_id
    prefix, place = np.indices(scores.shape)
    ids = np.where(ended, end_id, place if ids is None else ids.reshape(scores.shape))
    scores, chosen = np.where(ended, before, scores if is_accumulated else before + np.log(scores)), []
    for first, end in itertools.pairwise(sources.tolist()):
        offered = np.flatnonzero(~ended[first:end] | (place[first:end] == 0)) + first * scores.shape[1]
        best = offered[np.lexsort((-prefix.flat[offered], -scores.flat[offered]))[:beam_size]]
        if not ended[prefix.flat[best]].all():
            chosen += best[np.argsort(prefix.flat[best], kind="stable")].tolist()
    parents = prefix.flat[chosen]
    selected = [x.flat[chosen][:, None].astype(like.dtype) for x, like in ((ids, last_ids), (scores, last_scores))]
    return *selected, parents.astype(np.int32), sources.copy(), running(np.bincount(parents, minlength=len(scores)))


@_computed(
    "beam_search_decode", "Ids Scores Sources Prefixes Sizes -> SentenceIds SentenceScores OuterLoD NewLoD",
    lambda ids, scores, *_, **__: [TensorType((UNKNOWN,), x.dtype) for x in (ids, scores)] + [integers(UNKNOWN)] * 2,
    lambda new: new,
)  # fmt: skip
def _(ids: Array, scores: Array, sources: Array, prefixes: Array, sizes: Array, *, end_id: int) -> Any:
    """Takes the steps' results, and each of their two levels, joined. `sizes` has the lengths of the inner level."""
    ids, scores, inner = ids.ravel(), scores.ravel(), np.split(prefixes, np.cumsum(sizes)[:-1])
    outer, bases = sources.reshape(len(inner), -1), running(np.array([level[-1] for level in inner]))
    found: list[list[list[int]]] = []
    for source in range(outer.shape[1] - 1):
        sentences: list[list[int]] = []  # rows of `ids`, last first
        for step in reversed(range(len(inner))):
            if not sentences:
                rows = np.arange(*inner[step][outer[step, source : source + 2]])
                sentences = [[] for _ in rows]
            for sentence, row in zip(sentences, (rows + bases[step]).tolist()):
                sentence += [row] if ids[row] != end_id or not sentence else []
            rows = np.searchsorted(inner[step], rows, "right") - 1
        found.append(sorted(sentences, key=lambda sentence: -scores[sentence[0]]))
    every = [sentence for sentences in found for sentence in sentences]
    order = [row for sentence in every for row in reversed(sentence)]
    return ids[order], scores[order], *[running(np.array(list(map(len, x)), np.int64)) for x in (found, every)]
