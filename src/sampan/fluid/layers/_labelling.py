"""Labelling sequences and judging the labels, and the other layers of `nn` and `loss` that involve a LoD."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid.layer_helper import LayerHelper
from sampan.fluid.layers._calls import layer
from sampan.fluid.layers.sequence_lod import _add, _helper, _plain, sequence_pad
from sampan.nn import functional
from sampan.tensor import Tensor

__all__ = [
    "chunk_eval", "crf_decoding", "ctc_greedy_decoder", "im2sequence", "linear_chain_crf", "lod_append", "lod_reset",
    "row_conv",
]  # fmt: skip


def linear_chain_crf(input: Tensor, label: Tensor, param_attr: Any = None, length: Tensor | None = None) -> Tensor:
    """The negative log-likelihood of each sequence's labels, [batch, 1]. With `length`, the sequences are padded.

    The weights are [tags + 2, tags]: for starting with a tag, for ending with it, and for each move.
    """
    helper = _helper(call := "linear_chain_crf", input, padded=length is not None, param_attr=param_attr)
    Arguments(call).require(input.shape[-1] > 0, "the shape of input", list(input.shape), "[..., tags], with some tags")
    weight = helper.create_parameter(helper.param_attr, [input.shape[-1] + 2, input.shape[-1]], input.dtype)
    inputs = {"Emission": input, "Transition": weight, "Label": label, "Length": length}
    return _add(helper, call, inputs, "LogLikelihood")


def crf_decoding(input: Tensor, param_attr: Any, label: Tensor | None = None, length: Tensor | None = None) -> Tensor:
    """The most likely tags, by the weights that `param_attr` names. With `label`, 1 where they equal it and else 0."""
    helper = _helper(call := "crf_decoding", input)
    Arguments(call).require(getattr(param_attr, "name", None), "param_attr", param_attr, "a ParamAttr with a name")
    inputs = {"Emission": input, "Transition": helper.get_parameter(param_attr.name), "Label": label, "Length": length}
    return _add(helper, call, inputs, "ViterbiPath")


def chunk_eval(
    input: Tensor, label: Tensor, chunk_scheme: str, num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None, seq_length: Tensor | None = None,
) -> Any:  # fmt: skip
    """Precision, recall and F1, and the numbers of chunks that were found, that are labelled, and that are both."""
    Arguments("chunk_eval").choice("chunk_scheme", chunk_scheme, "IOB", "IOE", "IOBES", "plain")
    return _add(
        _helper("chunk_eval", input, padded=seq_length is not None), "chunk_eval",
        {"Inference": input, "Label": label, "SeqLength": seq_length},
        "Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks", chunk_scheme=chunk_scheme,
        num_chunk_types=int(num_chunk_types), excluded_chunk_types=list(excluded_chunk_types or ()),
    )  # fmt: skip


def ctc_greedy_decoder(
    input: Tensor, blank: int, input_length: Tensor | None = None, padding_value: int = 0, name: str | None = None
) -> Any:
    """Each step's best class, without repeats and blanks. Padded input gives padded ids and their lengths."""
    helper = _helper("ctc_greedy_decoder", input, padded=(padded := input_length is not None), name=name)
    inputs = {"Input": tensor.argmax(input, -1, keepdim=not padded), "InputLength": input_length}
    attrs = {"blank": blank, "merge_repeated": True, "padding_value": padding_value}
    return _add(helper, "ctc_align", inputs, "Output OutputLength" if padded else "Output", **attrs)


def edit_distance(
    input: Tensor, label: Tensor, normalized: bool = True, ignored_tokens: Sequence[int] | None = None,
    input_length: Tensor | None = None, label_length: Tensor | None = None,
) -> Any:  # fmt: skip
    """The Levenshtein distance of each pair of sequences, perhaps over the label's length, and the number of pairs."""
    padded = input_length is not None and label_length is not None
    helper = _helper(call := "edit_distance", input, padded=padded)
    if ignored_tokens:
        Arguments(call).require(not padded, "ignored_tokens", ignored_tokens, "empty for padded sequences")
        input, label = (_add(helper, "sequence_erase", {"X": x}, tokens=list(ignored_tokens)) for x in (input, label))
    lengths = {"HypsLength": input_length, "RefsLength": label_length} if padded else {}
    return _add(helper, call, {"Hyps": input, "Refs": label, **lengths}, "Out SequenceNum", normalized=bool(normalized))


@layer
def warpctc(
    input: Tensor, label: Tensor, blank: int = 0, norm_by_times: bool = False, input_length: Tensor | None = None,
    label_length: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The CTC loss of each sequence of logits, [batch, 1]. With both lengths, the input is [steps, batch, classes]."""
    if input_length is None or label_length is None:
        input, input_length = sequence_pad(input, tensor.zeros([1], input.dtype))
        label, label_length = sequence_pad(label, tensor.zeros([1], label.dtype))
        input = input.transpose([1, 0, 2])
    steps, counts = (x.reshape([-1]).astype("int64") for x in (input_length, label_length))
    loss = functional.ctc_loss(input, label.flatten(1), steps, counts, blank, "none", norm_by_times)
    return _lod.share(None, loss.unsqueeze(1))


def im2sequence(
    input: Tensor, filter_size: Any = 1, stride: Any = 1, padding: Any = 0, input_image_size: Tensor | None = None,
    out_stride: Any = 1, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Each image as a sequence of its patches. `input_image_size` over `out_stride` is how much of each is real."""

    def listed(value: Any, count: int) -> list[int]:
        given = [value] if isinstance(value, int) else list(value)
        Arguments("im2sequence").require(len(given) in (1, 2, count), "a size", value, f"of 1, 2 or {count} integers")
        return given * (count // len(given))

    attrs = {"kernels": listed(filter_size, 2), "strides": listed(stride, 2), "paddings": listed(padding, 4)}
    steps = [*attrs["strides"], *listed(out_stride, 2)]
    Arguments("im2sequence").require(min(steps) > 0, "stride and out_stride", (stride, out_stride), "positive")
    return _plain("im2sequence", name, {"X": input, "Y": input_image_size}, out_stride=listed(out_stride, 2), **attrs)


@layer
def row_conv(input: Tensor, future_context_size: int, param_attr: Any = None, act: str | None = None) -> Tensor:
    """A weighted sum of each step and those after it, feature by feature, in sequences or in [batch, steps, ...]."""
    helper = LayerHelper("row_conv", param_attr=param_attr, act=act)
    weight = helper.create_parameter(helper.param_attr, [future_context_size + 1, input.shape[-1]], input.dtype)
    if input.ndim == 3:
        return helper.append_activation(padded_row_conv(input, weight))
    return helper.append_activation(_add(helper, "row_conv", {"X": input, "Filter": weight}))


def padded_row_conv(x: Tensor, weight: Tensor) -> Tensor:
    padded = functional.pad(x, [0, 0, 0, weight.shape[0] - 1, 0, 0])
    return functional.conv1d(padded, weight.t().unsqueeze(1), groups=x.shape[-1], data_format="NLC")


def lod_reset(x: Tensor, y: Tensor | None = None, target_lod: Sequence[int] | None = None) -> Tensor:
    """`x` with the LoD of `y`. If that has none, its values are the offsets. So are those of `target_lod`."""
    if y is None and target_lod is None:
        raise ValueError("lod_reset: give it y or target_lod.")
    return _plain("lod_reset", None, {"X": x, "Y": y}, target_lod=_offsets(target_lod if y is None else ()))


def lod_append(x: Tensor, level: Any) -> Tensor:
    """`x` with one more level, the innermost, whose offsets are a list or a variable."""
    Arguments("lod_append").require(x is not None, "x", x, "a Variable")
    Arguments("lod_append").require(isinstance(level, Variable | Iterable), "level", level, "a list or a Variable")
    y, given = (level, []) if isinstance(level, Variable) else (None, _offsets(level))
    return _add(_helper("lod_append", x), "lod_reset", {"X": x, "Y": y}, target_lod=given, append=True)


def _offsets(given: Any) -> list[int]:
    return [int(offset) for offset in given]
