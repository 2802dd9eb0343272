"""The most likely tags of a linear-chain model."""

from __future__ import annotations

from sampan._engine.core import dtypes, errors, types
from sampan._engine.ops import lattices
from sampan.nn import Layer
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor

__all__ = ["ViterbiDecoder", "viterbi_decode"]


def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each row's best score, and its tags, padded with 0 to the greatest length.

    With `include_bos_eos_tag`, the last row of the transitions scores the first tag, and the row before it the last.
    """
    call, operands = "viterbi_decode", (potentials, transition_params, lengths)
    for what, x in zip(("potentials", "transition_params", "lengths"), operands, strict=True):
        check_tensor(call, what, x)
    shape, transitions, rows = (x._type.shape for x in operands)
    fits = len(shape) == 3 and types.same_shape(transitions, shape[2:] * 2) and types.same_shape(rows, shape[:1])
    if not fits or 0 in shape[1:] or (include_bos_eos_tag and shape[2] == 1):
        raise errors.invalid_argument(
            call,
            "the arguments must be [batch, steps, tags], [tags, tags] and [batch], with at least one step and one tag "
            f"(two with include_bos_eos_tag), but are {list(shape)}, {list(transitions)} and {list(rows)}.",
        )
    types.common_dtype(call, dtypes.FLOATS, potentials._type, transition_params._type)
    types.common_dtype(call, dtypes.INDICES, lengths._type)
    scores, paths = lattices.viterbi_decode(*operands, bounded=bool(include_bos_eos_tag))
    return scores, paths


class ViterbiDecoder(Layer):
    """`viterbi_decode` with given transitions."""

    def __init__(self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
