"""Recurrent layers, Transformers and decoding in Programs and step by step."""

import copy
import pickle

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import nn, static

T = paddle.to_tensor


@pytest.fixture(autouse=True)
def _reference():
    paddle.seed(0)
    with running("reference"):
        yield


class Leaky(nn.RNNCellBase):
    state_shape = (4,)

    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)

    def forward(self, x, state):
        return (new := paddle.tanh(self.inner(x) + 0.5 * state)), new


class Decoding(nn.Layer):
    def __init__(self):
        super().__init__()
        self.cell, self.table = nn.GRUCell(3, 4), nn.Embedding(4, 3)

    def forward(self, x, lengths):
        ids, states = nn.dynamic_decode(nn.BeamSearchDecoder(self.cell, 0, 1, 2, self.table), x.mean(1), 3)
        return ids, states.log_probs


class Tagging(nn.Layer):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)

    def forward(self, x, lengths):
        return paddle.text.viterbi_decode(self.inner(x), self.inner.weight, lengths)


class Translating(nn.Transformer):
    def forward(self, x, lengths):
        memory = self.encoder(x, nn.functional.sequence_mask(lengths, paddle.shape(x)[1])[:, None, None])
        return self.decoder(x, memory, cache=self.decoder.gen_cache(memory))


class WithLengths(nn.LayerList):
    def forward(self, x, lengths):
        return self[0](x, None, lengths)


MODELS = {
    "gru": lambda: WithLengths([nn.GRU(4, 3, 2, "bidirect")]),
    "simple": lambda: WithLengths([nn.SimpleRNN(4, 3)]),
    "projected": lambda: WithLengths([nn.LSTM(4, 3, proj_size=2)]),
    "own cell": lambda: WithLengths([nn.RNN(Leaky(), is_reverse=True)]),
    "transformer": lambda: Translating(4, 2, 1, 1, 6, 0.0),
    "beams": Decoding,
    "viterbi": Tagging,
}


@pytest.mark.parametrize("name", MODELS)
def test_one_program_serves_every_batch_and_length(name):
    model, trains = MODELS[name](), name not in ("beams", "viterbi")
    paddle.enable_static()
    try:
        with (
            static.scope_guard(scope := static.Scope()),
            static.program_guard(main := static.Program(), static.Program()),
        ):
            twin = MODELS[name]()
            out = twin(static.data("x", [None, None, 4]), static.data("lengths", [None], "int64"))[0]
            fetched = [out, *(static.gradients(out.sin().sum(), twin.parameters()[0]) if trains else [])]
            static.Executor().run(static.default_startup_program())
            model_values = [np.array(scope.find_var(parameter.name).get_tensor()) for parameter in twin.parameters()]
            rng = np.random.default_rng(0)
            feeds = [
                {"x": rng.standard_normal((len(n), max(n), 4), "f"), "lengths": np.array(n)} for n in ([3, 1], [5])
            ]
            found = [static.Executor().run(main, feed, fetched) for feed in feeds]
    finally:
        paddle.disable_static()
    for parameter, values in zip(model.parameters(), model_values, strict=True):
        parameter.set_value(values)
    for feed, results in zip(feeds, found):
        out = model(T(feed["x"]), T(feed["lengths"]))[0]
        expected = [out, *(paddle.grad(out.sin().sum(), model.parameters()[0]) if trains else [])]
        for ours, theirs in zip(results, expected, strict=True):
            np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)


@pytest.mark.parametrize("kind", [nn.GRU, nn.SimpleRNN])
def test_a_padded_batch_has_the_gradients_of_its_rows(kind):
    layer, x, first, lengths = kind(3, 4, 2, "bidirect"), paddle.randn([3, 5, 3]), paddle.randn([4, 3, 4]), [5, 1, 3]

    def total(*arguments):
        return sum(part.sin().sum() for part in layer(*arguments))

    apart = sum(total(x[row : row + 1, :n], first[:, row : row + 1]) for row, n in enumerate(lengths))
    for ours, theirs in zip(*[paddle.grad(y, layer.parameters()) for y in (total(x, first, T(lengths)), apart)]):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)


def test_decoding_with_caches_equals_decoding_at_once():
    model, memory, target = nn.Transformer(8, 2, 1, 2, 6), paddle.randn([2, 4, 8]), paddle.randn([2, 3, 8])
    model.eval()
    whole = model.decoder(target, memory, model.generate_square_subsequent_mask(3))
    decoder, cache = pickle.loads(pickle.dumps(copy.deepcopy((model.decoder, model.decoder.gen_cache(memory)))))
    for step in range(3):
        out, cache = decoder(target[:, step : step + 1], memory, cache=cache)
        np.testing.assert_allclose(out.numpy()[:, 0], whole.numpy()[:, step], atol=1e-5)


def test_an_empty_batch_keeps_its_length():
    assert nn.MultiHeadAttention(4, 2)(paddle.zeros([0, 3, 4])).shape == [0, 3, 4]


def test_a_decoder_that_does_not_track_its_rows_is_held_still_when_they_finish():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return None, inits, inits < 0

        def step(self, time, inputs, states, by):
            return states, states - by, None, states == 0

    outputs, states, lengths = nn.dynamic_decode(Countdown(), T([1, 3]), impute_finished=True, return_length=True, by=1)
    assert (outputs.tolist(), states.tolist(), lengths.tolist()) == ([[1, 0, 0, 0], [3, 2, 1, 0]], [0, 0], [1, 3])
