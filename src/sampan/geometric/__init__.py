"""Learning on graphs: reductions by segment, messages along edges, and samples of neighbours."""

from sampan.geometric._messages import (
    segment_max,
    segment_mean,
    segment_min,
    segment_sum,
    send_u_recv,
    send_ue_recv,
    send_uv,
)
from sampan.geometric._subgraphs import reindex_graph, reindex_heter_graph, sample_neighbors, weighted_sample_neighbors

__all__ = [
    "reindex_graph", "reindex_heter_graph", "sample_neighbors", "segment_max", "segment_mean", "segment_min",
    "segment_sum", "send_u_recv", "send_ue_recv", "send_uv", "weighted_sample_neighbors",
]  # fmt: skip
