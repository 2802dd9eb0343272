"""Decoding step by step, and beam search."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors, types
from sampan._engine.ops.basic import positions, where
from sampan._engine.ops.rows import take_rows
from sampan.framework import get_default_dtype
from sampan.framework._mode import in_dynamic_mode
from sampan.nn import functional as F
from sampan.nn.layer._cells import extent, first_leaf, mapped
from sampan.tensor import Tensor, concat, full, stack, topk, zeros_like
from sampan.tensor._blaming import explained

__all__ = ["BeamSearchDecoder", "Decoder", "dynamic_decode"]

_FAR_BEHIND = -1e9  # the score of a beam that must not be chosen


class Decoder:
    """What `dynamic_decode` drives."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs, the first states, and which rows have finished."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize.")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        """The outputs, the next states, the next inputs, and which rows have finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step.")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        """Optional: the final outputs and states, from the outputs stacked by step."""
        raise NotImplementedError(f"{type(self).__name__} does not define finalize.")

    @property
    def tracks_own_finished(self) -> bool:
        """Whether rows may change places, so that only `step` can tell which have finished."""
        return False


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest continuations of each row. The cell sees a batch of rows * beams."""

    class OutputWrapper(NamedTuple):
        scores: Any
        predicted_ids: Any
        parent_ids: Any

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Any
        finished: Any
        lengths: Any

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[..., Any] | None = None,
        output_fn: Callable[..., Any] | None = None,
    ) -> None:
        Arguments(self).count("beam_size", beam_size)
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Repeats each row for each of its beams."""
        return stack([x] * beam_size, axis=1).flatten(0, 1)

    # Libraries' decoders build on the private methods, so these have Paddle's names and arguments.

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        rows = x.shape[0]
        return x.reshape([-1 if rows == types.UNKNOWN else rows // self.beam_size, self.beam_size, *x.shape[1:]])

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return stack([x] * self.beam_size, axis=1)

    def _gather(self, x: Tensor, indices: Tensor, batch_size: Any = None) -> Tensor:
        """x[row, indices[row, beam]]."""
        return take_rows(x.flatten(0, 1), positions(indices, axis=0, dtype=indices.dtype) * x.shape[1] + indices)

    def _mask_probs(self, probs: Tensor, finished: Tensor) -> Tensor:
        """A finished beam can only repeat the end token, at no cost."""
        ending = positions(probs, axis=2, dtype=dtypes.int64) == self.end_token % probs.shape[2]
        return where(finished[:, :, None], where(ending, 0, full([], _FAR_BEHIND, probs.dtype)), probs)

    def _embedded(self, ids: Tensor) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        self.batch_size = extent(first_leaf(initial_cell_states), 0)
        ids = full([self.batch_size, self.beam_size], self.start_token, "int64")
        lengths = zeros_like(ids)
        # The beams are alike at first, so only one of them may continue.
        scores = where(positions(ids, axis=1, dtype=ids.dtype) > 0, _FAR_BEHIND, lengths.astype(get_default_dtype()))
        states = mapped(self._expand_to_beam_size, initial_cell_states)
        return self._embedded(ids), self.StateWrapper(states, scores, lengths > 0, lengths), lengths > 0

    def _beam_search_step(self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: Any) -> Any:
        self.vocab_size = size = logits.shape[-1]
        if logits.ndim != 3 or not -size <= self.end_token < size:
            raise errors.out_of_range(
                "BeamSearchDecoder",
                f"the logits must be [batch, beams, tokens] and include the end token {self.end_token}, but are "
                f"{list(logits.shape)}.",
            )
        totals = self._mask_probs(F.log_softmax(logits), beam_state.finished) + beam_state.log_probs[:, :, None]
        scores, best = topk(totals.flatten(1, 2), self.beam_size)
        parents, tokens = best // size, best % size
        kept = (next_cell_states, beam_state.finished, beam_state.lengths)
        states, finished, lengths = mapped(lambda x: self._gather(x, parents, self.batch_size), kept)
        lengths, finished = lengths + (~finished).astype("int64"), finished | (tokens == self.end_token)
        return self.OutputWrapper(scores, tokens, parents), self.StateWrapper(states, scores, finished, lengths)

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        results = self.cell(*mapped(self._merge_batch_beams, (inputs, states.cell_states)), **kwargs)
        logits, cell_states = mapped(self._split_batch_beams, results)
        logits = logits if self.output_fn is None else self.output_fn(logits)
        outputs, states = self._beam_search_step(time, logits, cell_states, states)
        return outputs, states, self._embedded(outputs.predicted_ids), states.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        return F.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        return True


@explained
def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> Any:
    """Steps until every row has finished or, as in Paddle, `max_step_num` + 1 steps are done.

    It returns the stacked outputs, the last states and, if asked, the lengths. `impute_finished` holds the states of
    finished rows still. `is_test` is a hint about memory.
    """

    def advance(time: Any, inputs: Any, states: Any, finished: Any, lengths: Any) -> tuple[Any, list[Any]]:
        outputs, new, inputs, done = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            return outputs, [time + 1, inputs, new, done, getattr(new, "lengths", lengths)]
        done = done | finished  # Paddle counts the step at which a row finishes as already past its end
        if impute_finished:
            new = mapped(lambda old, x: where(done[(..., *[None] * (x.ndim - done.ndim))], old, x), states, new)
        return outputs, [time + 1, inputs, new, done, lengths + (~done).astype("int64")]

    def goes_on(time: Any, inputs: Any, states: Any, finished: Any, *_: Any) -> Any:
        return ~finished.all() if max_step_num is None else ~finished.all() & (time[0] <= max_step_num)

    inputs, states, finished = decoder.initialize(inits)
    outputs, loop = advance(full([1], 0, "int64"), inputs, states, finished, zeros_like(finished, "int64"))
    if in_dynamic_mode():
        history = [outputs]
        while goes_on(*loop):
            outputs, loop = advance(*loop)
            history.append(outputs)
        outputs = mapped(lambda *steps: stack(steps), *history)
    else:
        from sampan.static.nn import while_loop  # which imports this package

        def body(*carried: Any) -> list[Any]:
            latest, following = advance(*carried[:-1])
            return [*following, mapped(lambda past, x: concat([past, x[None]]), carried[-1], latest)]

        *loop, outputs = while_loop(goes_on, body, [*loop, mapped(lambda x: x[None], outputs)])
    states, lengths = loop[2], loop[4]
    with contextlib.suppress(NotImplementedError):
        outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = mapped(lambda x: x.transpose([1, 0, *range(2, x.ndim)]), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
