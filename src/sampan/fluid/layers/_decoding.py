"""Decoding step by step. The step is built once, so the layers in it make their parameters once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan import nn, tensor
from sampan._engine import ops
from sampan.base._nests import leaves, rebuilt
from sampan.fluid.layers import _arrays
from sampan.fluid.layers._blocks import While
from sampan.fluid.layers._calls import constant
from sampan.fluid.layers._cells import chosen, swap_batch_and_time
from sampan.fluid.layers._random import sampling_id
from sampan.framework._mode import in_dynamic_mode
from sampan.nn import functional
from sampan.nn.decode import BeamSearchDecoder, Decoder
from sampan.nn.layer._cells import mapped
from sampan.static.nn.control_flow import _assign
from sampan.tensor import Tensor

__all__ = [
    "BasicDecoder", "BeamSearchDecoder", "DecodeHelper", "Decoder", "GreedyEmbeddingHelper", "SampleEmbeddingHelper",
    "TrainingHelper", "dynamic_decode",
]  # fmt: skip


def _carried(x: Tensor) -> Tensor:
    own: Tensor = ops.copy(x)
    own.stop_gradient = not x.dtype.inexact
    return own


def dynamic_decode(
    decoder: Decoder, inits: Any = None, max_step_num: int | None = None, output_time_major: bool = False,
    impute_finished: bool = False, is_test: bool = False, return_length: bool = False, **kwargs: Any,
) -> Any:  # fmt: skip
    """Steps until every row has finished or `max_step_num` + 1 steps are done.

    It returns the stacked outputs, the last states and, if asked, the lengths. `impute_finished` holds the states of
    finished rows still. `is_test` is a hint about memory.
    """
    if in_dynamic_mode():
        options = max_step_num, output_time_major, impute_finished, is_test, return_length
        return nn.dynamic_decode(decoder, inits, *options, **kwargs)
    inputs, states, finished = mapped(_carried, decoder.initialize(inits))
    time, lengths, more = tensor.zeros([1], "int64"), tensor.zeros_like(finished, "int64"), ~finished.all().reshape([1])
    with While(more).block():
        outputs, new, following, done = decoder.step(time, inputs, states, **kwargs)
        counted = lengths + (~finished).astype("int64")
        if getattr(decoder, "tracks_own_finished", False):
            counted = getattr(new, "lengths", counted)
        else:
            done = done | finished
            if impute_finished:
                new = rebuilt(new, (chosen(finished, *pair) for pair in zip(leaves(states), leaves(new))))
        body = time.block.program.current_block()
        with body.program._building(body.program._role, time.block):
            arrays = [_arrays.create_array(x.dtype) for x in leaves(outputs)]
        for x, array in zip(leaves(outputs), arrays):
            _arrays.array_write(x, time, array)
        goes_on = ~done.all().reshape([1])
        goes_on = goes_on if max_step_num is None else goes_on & (time < max_step_num)
        values = list(map(ops.copy, leaves([following, new, done, counted, time + 1, goes_on])))
        for target, value in zip(leaves([inputs, states, finished, lengths, time, more]), values, strict=True):
            _assign(target, value)
    outputs = rebuilt(outputs, (_arrays.joined(array, 0, True)[0] for array in arrays))
    with contextlib.suppress(NotImplementedError):
        outputs, states = decoder.finalize(outputs, states, lengths)
    outputs = outputs if output_time_major else mapped(swap_batch_and_time, outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)


class DecodeHelper:
    """Tells a BasicDecoder which ids to take from each step's outputs, and what to feed the next."""

    def initialize(self) -> Any:
        """The first inputs, and which rows have finished."""

    def sample(self, time: Tensor, outputs: Tensor, states: Any) -> Any:
        """The ids."""

    def next_inputs(self, time: Tensor, outputs: Tensor, states: Any, sample_ids: Tensor) -> Any:
        """Which rows have finished, the next inputs and the next states."""


class TrainingHelper(DecodeHelper):
    """Feeds the given inputs, whatever the steps give."""

    def __init__(self, inputs: Any, sequence_length: Tensor, time_major: bool = False) -> None:
        self.inputs, self.sequence_length, self.time_major = inputs, sequence_length, time_major
        steps = inputs if time_major else mapped(swap_batch_and_time, inputs)
        # The last step asks for inputs that no step will read.
        self._steps = mapped(lambda x: functional.pad(x, [0, 1] + [0, 0] * (x.ndim - 1)), steps)

    def initialize(self) -> Any:
        return mapped(lambda x: x[0], self._steps), self.sequence_length == 0

    def sample(self, time: Tensor, outputs: Tensor, states: Any) -> Any:
        return outputs.argmax(-1)

    def next_inputs(self, time: Tensor, outputs: Tensor, states: Any, sample_ids: Tensor) -> Any:
        finished = self.sequence_length.astype("int64") <= (following := time.astype("int64") + 1)
        return finished, mapped(lambda x: tensor.gather(x, following).squeeze(0), self._steps), states


class GreedyEmbeddingHelper(DecodeHelper):
    """Feeds each step the embedding of the last one's likeliest id."""

    def __init__(self, embedding_fn: Callable[..., Any], start_tokens: Tensor, end_token: int) -> None:
        self.embedding_fn, self.start_tokens = embedding_fn, start_tokens
        self.end_token = tensor.full([1], end_token, "int64")

    def initialize(self) -> Any:
        return self.embedding_fn(self.start_tokens), tensor.zeros_like(self.start_tokens.flatten(), "bool")

    def sample(self, time: Tensor, outputs: Tensor, states: Any) -> Any:
        return outputs.argmax(-1)

    def next_inputs(self, time: Tensor, outputs: Tensor, states: Any, sample_ids: Tensor) -> Any:
        return sample_ids.astype("int64") == self.end_token, self.embedding_fn(sample_ids), states


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Draws each id from the softmax of the outputs, over `softmax_temperature`."""

    def __init__(
        self, embedding_fn: Callable[..., Any], start_tokens: Tensor, end_token: int,
        softmax_temperature: float | None = None, seed: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(embedding_fn, start_tokens, end_token)
        self.softmax_temperature, self.seed = softmax_temperature, seed

    def sample(self, time: Tensor, outputs: Tensor, states: Any) -> Any:
        chances = functional.softmax(outputs / (self.softmax_temperature or 1))
        return sampling_id(constant(chances), seed=self.seed or 0).astype(self.start_tokens.dtype)


class BasicDecoder(Decoder):
    """Steps a cell on what a helper feeds it."""

    class OutputWrapper(NamedTuple):
        cell_outputs: Any
        sample_ids: Any

    def __init__(self, cell: Any, helper: DecodeHelper, output_fn: Callable[..., Any] | None = None) -> None:
        self.cell, self.helper, self.output_fn = cell, helper, output_fn

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        inputs, finished = self.helper.initialize()
        return inputs, initial_cell_states, finished

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        outputs, states = self.cell(inputs, states, **kwargs)
        outputs = outputs if self.output_fn is None else self.output_fn(outputs)
        ids = constant(self.helper.sample(time=time, outputs=outputs, states=states))
        finished, inputs, states = self.helper.next_inputs(time=time, outputs=outputs, states=states, sample_ids=ids)
        return self.OutputWrapper(outputs, ids), states, inputs, finished
