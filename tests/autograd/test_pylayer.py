import collections

import pytest

import sampan as paddle


def leaf(*values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def layer(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (paddle.autograd.PyLayer,), methods).apply


def test_second_derivative_through_a_saved_input_and_output():
    def forward(ctx, x):
        y = (x * x).exp()
        ctx.save_for_backward(x, None, y)
        return y

    def backward(ctx, dy):
        x, _, y = ctx.saved_tensor()
        return dy * 2 * x * y

    x = leaf(0.5)
    (first,) = paddle.grad(layer(forward, backward)(x), x, create_graph=True)
    first.backward(retain_graph=True)
    assert x.grad.item() == pytest.approx(3 * (x * x).exp().item())


def test_lists_keywords_and_other_values():
    def forward(ctx, pair, factor, *, shift):
        ctx.factor = factor
        return pair[0] * factor + shift, "label", [pair[1] * 2, pair[1].long()]

    def backward(ctx, dy, others):
        assert [g.item() for g in others] == [0, 0]
        return [dy * ctx.factor, None], -dy

    a, b, shift = leaf(1), leaf(2), leaf(3)
    y, label, others = layer(forward, backward)([a, b], 5, shift=shift)
    y.backward()
    assert (label, others[1].stop_gradient, a.grad.item(), b.grad, shift.grad.item()) == ("label", True, 5, None, -1)


def test_context_switches():
    seen = []

    def forward(ctx, x):
        results = x + 1, x + 2, x + 3
        ctx.mark_non_differentiable(results[1])
        ctx.set_materialize_grads(False)
        return results

    results = layer(forward, lambda ctx, *dys: seen.extend(dys) or dys[0])(leaf(1))
    results[0].backward()
    assert [y.stop_gradient for y in results] == [False, True, False]
    assert seen[1:] == [None, None]


def test_returning_the_input_leaves_it_a_leaf():
    x = leaf(1)
    layer(lambda ctx, x: x, lambda ctx, dy: dy.scale_(-2))(x).backward()
    assert (x.is_leaf, x.grad.item()) == (True, -2)


def test_writing_into_the_input_rewrites_its_history():
    x = leaf(1, 1)
    y = x * 2
    part = y[:1]
    assert layer(lambda ctx, x: x.scale_(3), lambda ctx, dy: dy * 3)(part) is part
    y.backward()
    assert (y.tolist(), x.grad.tolist()) == ([6, 2], [6, 2])


def test_what_backward_returns_is_not_taken_over():
    x, kept = leaf(1), paddle.ones([1], "float64")
    layer(lambda ctx, x: x * 1, lambda ctx, dy: kept)(x).backward()
    x.grad.zero_()
    assert kept.item() == 1


def test_recomputing_in_backward():
    weight, x = leaf(3), leaf(2)

    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * weight

    def backward(ctx, dy):
        again = ctx.saved_tensor()[0].detach().requires_grad_()
        with paddle.enable_grad():
            (again * weight).backward(dy)
        return again.grad

    layer(forward, backward)(x).backward()
    assert (x.grad.item(), weight.grad.item()) == (3, 2)


@pytest.mark.parametrize(
    ("backward", "pattern"),
    [(lambda ctx, dy: (dy, dy), "returned 2"), (lambda ctx, dy: dy[:1], "shape"), (lambda ctx, dy: 1.0, "float")],
)
def test_bad_gradients(backward, pattern):
    with pytest.raises(ValueError, match=f"Custom.backward.*{pattern}"):
        layer(lambda ctx, x: x * 2, backward)(leaf(1, 2)).backward()


def test_saved_tensors_are_checked_and_freed():
    apply = layer(lambda ctx, x: ctx.save_for_backward(x) or x * 2, lambda ctx, dy: dy)
    x = leaf(1) * 1
    once, spoilt = apply(x), apply(x)
    once.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        once.backward()
    x.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        spoilt.backward()


def test_a_named_tuple_of_results_keeps_its_names():
    pair, x = collections.namedtuple("Pair", "doubled tripled"), leaf(1)
    layer(lambda ctx, x: pair(x * 2, x * 3), lambda ctx, a, b: 2 * a + 3 * b)(x).tripled.backward()
    assert x.grad.item() == 3
