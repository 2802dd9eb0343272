import numpy as np
import pytest

import sampan as paddle
from sampan import nn


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def randn(*shape):
    x = paddle.randn(shape)
    x.stop_gradient = False
    return x


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=2e-5)


def stepped(cell, x, state=None, reverse=False):
    outputs = {}
    for step in range(x.shape[1])[:: -1 if reverse else 1]:
        outputs[step], state = cell(x[:, step], state)
    return paddle.stack([outputs[step] for step in sorted(outputs)], 1), state


def with_gradients(results, inputs):
    return [*results, *paddle.grad(sum(result.sin().sum() for result in results), inputs)]


def test_a_cell_follows_the_equations():
    cell, x, h, c = nn.LSTMCell(3, 4, proj_size=2), randn(5, 3), randn(5, 2), randn(5, 4)
    i, f, g, o = (x @ cell.weight_ih.T + cell.bias_ih + h @ cell.weight_hh.T + cell.bias_hh).split(4, 1)
    sigmoid = nn.functional.sigmoid
    new = sigmoid(f) * c + sigmoid(i) * g.tanh()
    assert_close(cell(x, (h, c))[1], [(sigmoid(o) * new.tanh()) @ cell.weight_ho, new])


@pytest.mark.parametrize("proj_size", [0, 3])
def test_stacked_bidirectional_layers_equal_their_cells_step_by_step(proj_size):
    lstm = nn.LSTM(5, 19, 2, "bidirect", proj_size=proj_size)
    x, h, c = randn(7, 4, 5), randn(4, 7, proj_size or 19), randn(4, 7, 19)
    sequence, lasts = x, []
    for depth, layer in enumerate(lstm):
        ahead, last_ahead = stepped(layer.cell_fw, sequence, (h[2 * depth], c[2 * depth]))
        back, last_back = stepped(layer.cell_bw, sequence, (h[2 * depth + 1], c[2 * depth + 1]), reverse=True)
        sequence, lasts = paddle.concat([ahead, back], 2), [*lasts, last_ahead, last_back]
    out, states = lstm(x, (h, c))
    inputs = [x, h, c, *lstm.parameters()]
    expected = [sequence, *[paddle.stack(parts) for parts in zip(*lasts)]]
    assert_close(with_gradients([out, *states], inputs), with_gradients(expected, inputs))


def test_padding_changes_nothing_and_comes_out_as_zeros():
    lstm, x = nn.LSTM(3, 4, direction="bidirect", time_major=True), randn(5, 3, 3)
    out, (h, c) = lstm(x, sequence_length=paddle.to_tensor([5, 2, 0], "int32"))
    for row, length in enumerate([5, 2, 0]):
        alone, last = lstm(x[:length, row : row + 1])
        assert_close([out[:length, row : row + 1], h[:, row : row + 1], c[:, row : row + 1]], [alone, *last])
        assert not out[length:, row].numpy().any()


def test_a_gradient_penalty_trains_the_weights():
    lstm, x = nn.LSTM(2, 3), randn(2, 3, 2)
    slopes = [paddle.grad(y.sum(), x, create_graph=True)[0] for y in (lstm(x)[0], stepped(lstm[0].cell, x)[0])]
    assert_close(*[with_gradients([slope], lstm.parameters()) for slope in slopes])


def test_state_dict_has_flat_and_nested_names_for_the_same_parameters():
    lstm = nn.LSTM(3, 4)
    kinds = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    assert list(lstm.state_dict()) == [f"{kind}_l0" for kind in kinds] + [f"0.cell.{kind}" for kind in kinds]
    assert [list(parameter.shape) for parameter in lstm.parameters()] == [[16, 3], [16, 4], [16], [16]]
    assert lstm.weight_hh_l0 is lstm[0].cell.weight_hh
    assert 0.4 < np.abs(lstm.weight_hh_l0.numpy()).max() <= 0.5


def test_a_bias_that_is_turned_off_stays_zero():
    lstm = nn.LSTM(3, 4, bias_ih_attr=False)
    lstm(randn(2, 3, 3))[0].sum().backward()
    cell = lstm[0].cell
    assert cell.bias_ih.grad is None
    assert not cell.bias_ih.numpy().any()
    assert cell.bias_hh.grad.numpy().any()


def test_dropout_acts_between_layers_in_training():
    lstm, x = nn.LSTM(3, 4, 2, dropout=1.0), randn(2, 3, 3)
    assert_close([lstm(x)[0]], [lstm[1](paddle.zeros([2, 3, 4]))[0]])
    lstm.eval()
    assert_close([lstm(x)[0]], [lstm[1](lstm[0](x)[0])[0]])


def test_rnn_runs_any_cell():
    class Total(nn.RNNCellBase):
        state_shape = (1,)

        def forward(self, inputs, states, factor):
            return {"sum": states + factor * inputs}, states + factor * inputs

    x = paddle.to_tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]).unsqueeze(2)
    outputs, last = nn.RNN(Total(), is_reverse=True)(x, sequence_length=paddle.to_tensor([3, 2]), factor=2)
    assert outputs["sum"].squeeze(2).tolist() == [[12, 10, 6], [18, 10, 12]]
    assert last.tolist() == [[12], [18]]


def test_hooks_on_a_cell_see_every_step():
    cell, seen = nn.LSTMCell(3, 4), []
    cell.register_forward_pre_hook(lambda _, inputs: seen.append(inputs))
    nn.RNN(cell)(randn(2, 5, 3))
    assert len(seen) == 5


def test_bad_arguments_are_named():
    lstm, x = nn.LSTM(3, 4), randn(2, 5, 3)
    for call, message in [
        (lambda: lstm(x[0]), "batch, steps, input_size"),
        (lambda: lstm(x[:, :, :2]), "input_size"),
        (lambda: lstm(x.astype("float64")), "one dtype"),
        (lambda: lstm(x, randn(1, 2, 4)), "pair"),
        (lambda: lstm(x, (randn(1, 2, 4), randn(2, 2, 4))), "initial c"),
        (lambda: lstm(x, None, paddle.to_tensor([5, 6])), "sequence_length.*one is 6"),
        (lambda: lstm(x, None, paddle.to_tensor([5])), "sequence_length"),
        (lambda: nn.LSTM(3, 4, direction="up"), "direction"),
        (lambda: nn.LSTM(3, 4, proj_size=4), "proj_size"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
