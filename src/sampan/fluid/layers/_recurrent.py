"""Recurrent layers on sequences, their single steps, and beam search on a LoD."""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.fluid.layer_helper import LayerHelper
from sampan.fluid.layers import _arrays
from sampan.fluid.layers._calls import activated, layer
from sampan.fluid.layers._dense import fc
from sampan.fluid.layers.sequence_lod import _add, _helper, _plain
from sampan.nn import functional
from sampan.tensor import Tensor

__all__ = [
    "beam_search", "beam_search_decode", "dynamic_gru", "dynamic_lstm", "dynamic_lstmp", "gru_unit", "lstm", "lstm_unit"
]  # fmt: skip


def _lstm_bias(helper: LayerHelper, size: int, peepholes: bool, dtype: Any) -> Any:
    if helper.kwargs["bias_attr"] is False:
        raise AssertionError(f"{helper.layer_type}: it needs its bias, so bias_attr cannot be False.")
    return helper.create_parameter(helper.bias_attr, [1, (7 if peepholes else 4) * size], dtype, is_bias=True)


def _first_states(call: str, **states: tuple[Tensor | None, int]) -> dict[str, Any]:
    for slot, (state, width) in states.items():
        ok = state is None or (isinstance(state, Tensor) and state.ndim == 2 and state.shape[1] == width)
        Arguments(call).require(ok, f"{slot[0].lower()}_0", state, f"of shape [batch, {width}]", AssertionError)
    return {slot: state for slot, (state, _) in states.items()}


def dynamic_lstm(
    input: Tensor, size: int, h_0: Tensor | None = None, c_0: Tensor | None = None, param_attr: Any = None,
    bias_attr: Any = None, use_peepholes: bool = True, is_reverse: bool = False, gate_activation: str = "sigmoid",
    cell_activation: str = "tanh", candidate_activation: str = "tanh", dtype: Any = "float32", name: str | None = None,
) -> Any:  # fmt: skip
    """The hidden states and the cells. `input` holds the inputs' share of all four gates, and `size` is its width."""
    helper = _helper(call := "dynamic_lstm", input, "lstm", name=name, param_attr=param_attr, bias_attr=bias_attr)
    states = _first_states(call, H0=(h_0, size // 4), C0=(c_0, size // 4))
    weight = helper.create_parameter(helper.param_attr, [size // 4, size // 4 * 4], dtype)
    inputs = {"Input": input, "Weight": weight, "Bias": _lstm_bias(helper, size // 4, use_peepholes, dtype)}
    return _add(
        helper, "lstm", inputs | states, "Hidden Cell", use_peepholes=bool(use_peepholes), is_reverse=bool(is_reverse),
        gate_activation=gate_activation, cell_activation=cell_activation, candidate_activation=candidate_activation,
    )  # fmt: skip


def dynamic_lstmp(
    input: Tensor, size: int, proj_size: int, param_attr: Any = None, bias_attr: Any = None, use_peepholes: bool = True,
    is_reverse: bool = False, gate_activation: str = "sigmoid", cell_activation: str = "tanh",
    candidate_activation: str = "tanh", proj_activation: str = "tanh", dtype: Any = "float32", name: str | None = None,
    h_0: Tensor | None = None, c_0: Tensor | None = None, cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> Any:  # fmt: skip
    """`dynamic_lstm`, but each hidden state is projected to `proj_size` units before it is given out and fed back."""
    helper = _helper(call := "dynamic_lstmp", input, "lstmp", name=name, param_attr=param_attr, bias_attr=bias_attr)
    states, clips = _first_states(call, H0=(h_0, proj_size), C0=(c_0, size // 4)), (cell_clip or 0, proj_clip or 0)
    Arguments(call).require(min(clips) >= 0, "cell_clip and proj_clip", clips, "at least 0", AssertionError)
    inputs = {
        "Input": input,
        "Weight": helper.create_parameter(helper.param_attr, [proj_size, size // 4 * 4], dtype),
        "ProjWeight": helper.create_parameter(helper.param_attr, [size // 4, proj_size], dtype),
        "Bias": _lstm_bias(helper, size // 4, use_peepholes, dtype),
    }
    return _add(
        helper, "lstmp", inputs | states, "Projection Cell", use_peepholes=bool(use_peepholes),
        is_reverse=bool(is_reverse), gate_activation=gate_activation, cell_activation=cell_activation,
        candidate_activation=candidate_activation, proj_activation=proj_activation, cell_clip=float(clips[0]),
        proj_clip=float(clips[1]),
    )  # fmt: skip


def _gru_weights(helper: LayerHelper, size: int, dtype: Any) -> tuple[Any, Any]:
    weight = helper.create_parameter(helper.param_attr, [size, 3 * size], dtype)
    return weight, helper.create_parameter(helper.bias_attr, [1, 3 * size], dtype, is_bias=True)


def dynamic_gru(
    input: Tensor, size: int, param_attr: Any = None, bias_attr: Any = None, is_reverse: bool = False,
    gate_activation: str = "sigmoid", candidate_activation: str = "tanh", h_0: Tensor | None = None,
    origin_mode: bool = False,
) -> Tensor:  # fmt: skip
    """The hidden states. `input` is [rows, 3 * size]. In `origin_mode`, the update gate weighs the old state."""
    helper = _helper(call := "dynamic_gru", input, "gru", param_attr=param_attr, bias_attr=bias_attr)
    states, (weight, bias) = _first_states(call, H0=(h_0, size)), _gru_weights(helper, size, input.dtype)
    return _add(
        helper, "gru", {"Input": input, "Weight": weight, "Bias": bias} | states, "Hidden", is_reverse=bool(is_reverse),
        gate_activation=gate_activation, activation=candidate_activation, origin_mode=bool(origin_mode),
    )  # fmt: skip


def gru_step(
    x: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None, gate: str, candidate: str, keeps: bool
) -> Any:
    """The new state, the old one after the reset gate, and the three gates. The weight is as `dynamic_gru`'s."""
    size, names = weight.shape[0], [gate, candidate]
    known = ["identity", "relu", "sigmoid", "tanh"]
    Arguments("gru_unit").require(set(names) <= set(known), "the activations", names, f"among {known}", KeyError)
    for_gates, for_candidate = weight.reshape([3 * size, size]).split([2 * size, size])
    both, own = (x if bias is None else x + bias).split([2 * size, size], 1)
    acts = [None if name == "identity" else name for name in names]
    gates = activated("gru_unit", both + hidden @ for_gates.reshape([size, 2 * size]), acts[0])
    update, reset = gates.split(2, 1)
    new = activated("gru_unit", own + (kept := reset * hidden) @ for_candidate, acts[1])
    change = update * (new - hidden)
    return new - change if keeps else hidden + change, kept, tensor.concat([gates, new], 1)


@layer
def gru_unit(
    input: Tensor, hidden: Tensor, size: int, param_attr: Any = None, bias_attr: Any = None, activation: str = "tanh",
    gate_activation: str = "sigmoid", origin_mode: bool = False,
) -> Any:  # fmt: skip
    """One step of `dynamic_gru`, where `size` is the input's width: see `gru_step`."""
    helper = LayerHelper("gru_unit", param_attr=param_attr, bias_attr=bias_attr)
    weights = _gru_weights(helper, size // 3, input.dtype)
    return gru_step(input, hidden, *weights, gate_activation, activation, origin_mode)


def lstm_step(sums: Tensor, cell: Tensor, forget_bias: float) -> tuple[Tensor, Tensor]:
    """The new hidden state and the new cell."""
    admit, keep, show, candidate = sums.split(4, 1)
    cell = (keep + forget_bias).sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell


@layer
def lstm_unit(
    x_t: Tensor, hidden_t_prev: Tensor, cell_t_prev: Tensor, forget_bias: float = 0.0, param_attr: Any = None,
    bias_attr: Any = None, name: str | None = None,
) -> Any:  # fmt: skip
    """One step with its own `fc`, whose outputs are the input, forget and output gates and the candidate."""
    shapes = [list(x.shape) for x in (x_t, hidden_t_prev, cell_t_prev)]
    ok = all(len(shape) == 2 and shape[0] == shapes[0][0] for shape in shapes) and shapes[1] == shapes[2]
    Arguments("lstm_unit").require(ok, "the shapes", shapes, "[batch, features] and twice [batch, size]")
    sums = fc(tensor.concat([x_t, hidden_t_prev], 1), 4 * shapes[2][1], param_attr=param_attr, bias_attr=bias_attr)
    return lstm_step(sums, cell_t_prev, forget_bias)


@layer
def lstm(
    input: Tensor, init_h: Tensor, init_c: Tensor, max_len: int, hidden_size: int, num_layers: int,
    dropout_prob: float = 0.0, is_bidirec: bool = False, is_test: bool = False, name: str | None = None,
    default_initializer: Any = None, seed: int = -1,
) -> Any:  # fmt: skip
    """Layers of LSTM on [steps, batch, features]: the outputs, and the last hidden states and cells.

    The one weight is laid out as cuDNN's: every layer's two matrices, and then every layer's two biases.
    """
    from sampan._engine.ops import recurrent

    if seed not in (-1, 0) and dropout_prob:
        raise errors.unimplemented("lstm", "seed is not supported. Set the program's random_seed.")
    ways, gates = 1 + bool(is_bidirec), 4 * hidden_size
    widths = [input.shape[-1], *[ways * hidden_size] * (num_layers - 1)]
    sizes = [gates * each for width in widths for _ in range(ways) for each in (width, hidden_size)]
    sizes += [gates] * len(sizes)
    helper = LayerHelper("cudnn_lstm", name=name)
    whole = helper.create_parameter(helper.param_attr, [sum(sizes)], input.dtype, False, default_initializer)
    parts, lasts = whole.split(sizes), list[Any]()
    for level in range(num_layers):
        input = functional.dropout(input, dropout_prob, training=not is_test) if level and dropout_prob else input
        results = []
        for at in range(level * ways, (level + 1) * ways):
            weights = [part.reshape([gates, -1]) for part in parts[2 * at : 2 * at + 2]]
            bias = tensor.add(*parts[len(parts) // 2 + 2 * at :][:2])
            operands = input, init_h[at], init_c[at], *weights, bias, None
            results.append(recurrent.lstm(*operands, time_axis=0, reverse=bool(at % ways)))
        input, lasts = tensor.concat([each[0] for each in results], 2), lasts + results
    return input, *[tensor.stack([each[at] for each in lasts]) for at in (1, 2)]


def beam_search(
    pre_ids: Tensor, pre_scores: Tensor, ids: Tensor | None, scores: Tensor, beam_size: int, end_id: int,
    level: int = 0, is_accumulated: bool = True, name: str | None = None, return_parent_idx: bool = False,
) -> Any:  # fmt: skip
    """One step: each source's best continuations and their scores, with levels for the sources and the prefixes."""
    inputs = {"pre_ids": pre_ids, "pre_scores": pre_scores, "ids": ids, "scores": scores}
    attrs = {"level": level, "beam_size": beam_size, "end_id": end_id, "is_accumulated": bool(is_accumulated)}
    found = _plain("beam_search", name, inputs, "selected_ids selected_scores parent_idx", **attrs)
    return found if return_parent_idx else found[:2]


def beam_search_decode(ids: Any, scores: Any, beam_size: int, end_id: int, name: str | None = None) -> Any:
    """From arrays of every step's `beam_search`: whole sentences and their running scores, each source's best first."""
    helper = _helper(call := "beam_search_decode", ids, name=name)
    Arguments(call).require(len(_arrays.offsets(ids)) == 2, "ids", ids, "an array of what beam_search gave")
    (ids, _), (scores, _), (sources, _), (prefixes, sizes) = (
        _arrays.joined(array, 0, False) for array in (ids, scores, *_arrays.offsets(ids))
    )
    inputs = {"Ids": ids, "Scores": scores, "Sources": sources, "Prefixes": prefixes, "Sizes": sizes}
    return _add(helper, call, inputs, "SentenceIds SentenceScores", end_id=end_id)
