"""The losses that have parameters, because they stand in for a classifier over very many classes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.nn import functional as F
from sampan.nn.functional._many_classes import cluster_log_probs
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor, concat


class HSigmoidLoss(Layer):
    """`hsigmoid_loss` with a weight row and a bias per inner node. With `is_custom`, `num_classes` counts those."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        Arguments(self).require(is_custom or num_classes >= 2, "num_classes", num_classes, "at least 2")
        self._num_classes, self._is_sparse = num_classes, is_sparse and is_custom
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self, input: Tensor, label: Tensor, path_table: Tensor | None = None, path_code: Tensor | None = None
    ) -> Tensor:
        tree = path_table, path_code, self._is_sparse
        return F.hsigmoid_loss(input, label, self._num_classes, self.weight, self.bias, *tree)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax whose rarer classes lie in clusters, behind projections that narrow by `div_value` each."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Any = None,
        bias_attr: Any = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        edges = [0, *cutoffs, n_classes]
        rising = len(edges) > 2 and all(low < high == int(high) for low, high in itertools.pairwise(edges))
        Arguments(self).require(rising, "cutoffs", cutoffs, f"rising integers from 1 to {n_classes - 1}")
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs = [int(edge) for edge in edges[1:]]
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter([self.head_size], bias_attr, is_bias=True) if head_bias else None
        for cluster, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            width = int(in_features // div_value ** (cluster + 1))
            for part, shape in enumerate(([in_features, width], [width, high - low])):
                self.add_parameter(f"tail_weight_{cluster}_{part}", self.create_parameter(shape, weight_attr))

    @property
    def tail_weights(self) -> list[list[Tensor]]:
        """Each cluster's projection and classifier."""
        return [
            [getattr(self, f"tail_weight_{cluster}_{part}") for part in (0, 1)] for cluster in range(self.n_clusters)
        ]

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.head_weight, self.tail_weights
        return F.adaptive_log_softmax_with_loss(input, label, *weights, self.cutoffs, self.head_bias)

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        head, first = F.log_softmax(F.linear(input, self.head_weight, self.head_bias)), self.shortlist_size
        tails = [
            cluster_log_probs(input, pair) + head[:, first + at, None] for at, pair in enumerate(self.tail_weights)
        ]
        return concat([head[:, :first], *tails], axis=1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        return self.log_prob(input).argmax(1)
