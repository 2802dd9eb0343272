"""The first and second derivatives of every public function, against finite differences, in general and at edges."""

import itertools

import numpy as np
import pytest

from faults.calls import COMPOUNDS, EVERY_CALL, FUNCTIONS, differentiable_calls, heard, is_differentiable
from faults.differences import Slopes, arrays_of, dot
from faults.flat import WITHOUT_A_GRADIENT

STEP = 1e-6
DIFFERENTIABLE = [label for label in [*FUNCTIONS, *COMPOUNDS] if label.rpartition(".")[2] not in WITHOUT_A_GRADIENT]


def surrogate(label, call):
    """Whether the gradient is by design not the slope of the result, here as in Paddle."""
    return {
        "sign": call.arrays[0].dtype.kind == "c",  # zero, unlike that of sgn
        "Tensor.copy_": True,  # autograd does not see it
        "nn.functional.gumbel_softmax": "True" in call.kind,  # straight through
        "nn.functional.gaussian_nll_loss": "0.4" in call.kind,  # passes through the floor on the variance
        "nn.functional.hsigmoid_loss": abs(call.arrays[0]).max() > 10,  # and through the clipping of large scores
        "nn.functional.max_unpool2d": "3, 2, 1" in call.kind,  # reaches each of the windows that share a maximum
    }.get(label, False)


def check(slopes, note, curvature=True):
    """Returns whether the function is smooth here. At a corner any slope will do, if it is a number."""
    direction, gradients = slopes.direction(), arrays_of(slopes.gradients)
    try:
        up, down = slopes.rise(direction, STEP), slopes.rise(direction, -STEP)
    except ValueError:  # the end of its domain
        return False
    if not (abs(up) < 300 and abs(down) < 300):  # a jump or a pole
        return False
    assert all(np.isfinite(gradient).all() for gradient in gradients if gradient is not None), note
    if abs(up - down) > 1e-3 * (1 + abs(up)):
        return False
    slope = sum(dot(gradient, way) for gradient, way in zip(gradients, direction) if gradient is not None)
    assert slope == pytest.approx((up + down) / 2, rel=1e-4, abs=1e-5), note
    if not curvature:
        return True
    pairs = zip(gradients, slopes.gradients_at(direction, STEP), slopes.gradients_at(direction, -STEP))
    sides = {n: ((up - at) / STEP, (at - down) / STEP) for n, (at, up, down) in enumerate(pairs) if at is not None}
    if not all(np.allclose(after, before, 1e-2, 1e-3) for after, before in sides.values()):
        return False
    bends, tangents = slopes.second(direction)
    for n, (after, before) in sides.items():
        bend, expected = bends[n], (after + before) / 2
        slack = 1e-4 * (1 + np.abs(expected).max())
        np.testing.assert_allclose(0 if bend is None else bend, expected, 1e-4, slack, err_msg=note)
    # The gradient is linear in the seed, so a rule that cannot be differentiated shows even if the function is linear.
    again = sum(dot(weights, tangent) for weights, tangent in zip(slopes.weights, tangents) if tangent is not None)
    assert again == pytest.approx(slope, rel=1e-6, abs=1e-8), note
    return True


@pytest.mark.parametrize("label", DIFFERENTIABLE)
def test_second_derivative(label):
    calls = differentiable_calls(label)
    assert calls, "give it a differentiable line in faults/calls.py, or list it in faults/flat.py"
    smooth = [check(Slopes(call, call.arrays), call.source) for call in calls if not surrogate(label, call)]
    assert any(smooth) or label == "Tensor.copy_"


def test_the_functions_listed_as_flat_exist_and_have_no_gradient():
    flat = set(FUNCTIONS) - set(DIFFERENTIABLE)
    assert {label.rpartition(".")[2] for label in flat} == WITHOUT_A_GRADIENT
    assert [label for label in sorted(flat) if any(map(is_differentiable, heard(label, lines=1)))] == []


def every(count, value):
    return lambda array: np.where(np.arange(array.size).reshape(array.shape) % count, array, value)


EDGES = {
    "zeros": np.zeros_like, "some zeros": every(3, 0), "ties": np.ones_like, "-inf": every(5, -np.inf),
    "inf": every(5, np.inf), "overflow": every(5, 1e3), "underflow": every(5, -1e3),
}  # fmt: skip
if not EVERY_CALL:
    EDGES = {edge: EDGES[edge] for edge in ("zeros", "ties", "-inf")}
# Corners that look smooth along one line, as the middle of several tied values does, and points with no derivative.
AT_A_CORNER = ("zeros", "some zeros", "ties")
EXCUSED = dict.fromkeys(["kthvalue", "median", "nanmedian", "eigvals", "Laplace"], AT_A_CORNER)
EXCUSED |= {
    "hsigmoid_loss": ("overflow", "underflow"),  # see `surrogate`
    "margin_ranking_loss": ("zeros", "inf", "-inf"),  # for its label, which is a factor
    "sparse_attention": ("inf",),  # a score of -inf, from a query that is infinite
}


def excused(label, call, edge):
    """Beside `EXCUSED`, the points at which only some calls of a function have no derivative."""
    return edge in EXCUSED.get(label.rpartition(".")[2], ()) or {
        "norm": edge == "zeros" and "-2" in call.kind,  # the least singular value, which stays 0 along our direction
        "linalg.qr": edge in AT_A_CORNER and "'r'" in call.kind,  # Q jumps at a matrix of low rank, so R has a corner
        "nn.functional.lp_pool2d": "zeros" in edge and "-1" in call.kind,  # a window with two zeros is a corner
        "nn.functional.rrelu": edge == "some zeros" and "False" in call.kind,  # corners that cancel in the weighted sum
    }.get(label, False)


@pytest.mark.parametrize("label", [label for label in DIFFERENTIABLE if label[-1] != "_"])
def test_derivatives_at_zeros_ties_and_infinities(label):
    for call, (edge, moved) in itertools.product(differentiable_calls(label), EDGES.items()):
        if surrogate(label, call) or excused(label, call, edge):
            continue
        for count in {
            len(call.arrays) if edge == "ties" else 1,
            len(call.arrays) if EVERY_CALL and edge == "zeros" else 1,
        }:
            arrays = [*map(moved, call.arrays[:count]), *call.arrays[count:]]
            if is_defined(call, arrays):
                check(Slopes(call, arrays), f"{edge}: {call.source}", curvature="zeros" in edge)


def is_defined(call, arrays):
    try:
        return all(np.isfinite(array).all() for array in call.values(arrays))
    except (ValueError, AssertionError):
        return False
