"""The mean average precision of a detector, as a part of its Program."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan.fluid.layers._calls import shaped
from sampan.fluid.layers._matching import Array, bounds_of, on_arrays
from sampan.fluid.layers._sampling_regions import _each, _overlaps
from sampan.tensor import Tensor


class _Tally:
    """By class: how many true boxes there were, and each detection's score and whether it found one."""

    def __init__(self) -> None:
        self.truths: collections.Counter[int] = collections.Counter()
        self.detections: dict[int, list[tuple[float, bool]]] = collections.defaultdict(list)

    def add(self, found: Array, kinds: Array, boxes: Array, ignored: Array, threshold: float) -> None:
        self.truths.update(kinds[~ignored].tolist())
        found, taken = found[np.argsort(-found[:, 1], kind="stable")], set()
        for (kind, score), overlaps in zip(found[:, :2].tolist(), _overlaps(found[:, 2:].clip(0, 1), boxes, 0)):
            rivals = overlaps * (kinds == kind)
            match = int(rivals.argmax()) if rivals.max(initial=0) > threshold else None
            if match is None or not ignored[match]:
                self.detections[int(kind)].append((score, match is not None and match not in taken))
                taken.add(match)

    def mean_precision(self, version: str, background: int) -> float:
        areas = []
        for kind in self.truths.keys() - {background}:
            hits = np.array([hit for _, hit in sorted(self.detections[kind], key=lambda each: -each[0])], bool)
            precision, recall = hits.cumsum() / np.arange(1, len(hits) + 1), hits.cumsum() / self.truths[kind]
            if version == "integral":
                areas.append(precision[hits].sum() / self.truths[kind])
            else:
                areas.append(np.mean([precision[recall >= step / 10].max(initial=0) for step in range(11)]))
        return float(np.mean(areas)) if areas else 0.0


class DetectionMAP:
    """`input` is what `detection_output` gives. The running totals are kept in this object, not in the scope."""

    def __init__(
        self, input: Tensor, gt_label: Tensor, gt_box: Tensor, gt_difficult: Tensor | None = None,
        class_num: int | None = None, background_label: int = 0, overlap_threshold: float = 0.5,
        evaluate_difficult: bool = True, ap_version: str = "integral",
    ) -> None:  # fmt: skip
        Arguments(self).choice("ap_version", ap_version, "integral", "11point")
        self._total = _Tally()

        def detection_map(found: Array, ends: Array, kinds: Array, boxes: Array, bounds: Array, hard: Any) -> list[Any]:
            ignored = np.zeros(len(boxes), bool) if hard is None else hard.ravel() != 0
            tallies = _Tally(), self._total
            for (detections,), truth in zip(
                _each(ends, found), _each(bounds, kinds.ravel().astype(int), boxes, ignored)
            ):
                for tally in tallies:
                    tally.add(detections, *truth, overlap_threshold)  # type: ignore[call-arg]
            return [[tally.mean_precision(ap_version, background_label)] for tally in tallies]

        operands = input, bounds_of(input), gt_label, gt_box, bounds_of(gt_box)
        hard = None if evaluate_difficult else gt_difficult
        self.cur_map, self.accum_map = on_arrays(detection_map, [shaped([1], dtypes.float32)] * 2, *operands, hard)

    def get_map_var(self) -> tuple[Tensor, Tensor]:
        """The variables that hold the metric of one run, and that of all runs since `reset`."""
        return self.cur_map, self.accum_map

    def reset(self, executor: Any, reset_program: Any = None) -> None:
        """Forgets the runs so far. No program needs to run for that."""
        self._total = _Tally()
