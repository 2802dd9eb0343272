"""Every in-place function, with its result ignored: on a tensor and through views, eagerly and in graphs."""

import warnings

import numpy as np
import pytest

import sampan as paddle
from faults.calls import FUNCTIONS, heard, leaves_of, weights_like
from sampan import static

# These change no values, or a tensor's type, shape or memory, which a view's base cannot follow.
NO_PLAIN_WRITE = {
    "cast_", "detach_", "flatten_", "reconstruct_from_", "requires_grad_", "reshape_", "resize_", "set_", "squeeze_",
    "t_", "transpose_", "unsqueeze_",
}  # fmt: skip
WRITERS = [label for label in FUNCTIONS if label[-1] == "_" and label.rpartition(".")[2] not in NO_PLAIN_WRITE]
# Each gives a tensor that holds x, and the view of it that is x.
HOLDERS = {
    "whole": lambda x: (base := x.clone(), base),
    "row": lambda x: (base := paddle.stack([x, x]), base[1]),
    "column": lambda x: (base := paddle.stack([x, x], -1), base[..., 0]),
}


def written(call, holder, tensors):
    """The holder of the first operand (the second, for `where_`) after the call."""
    at, tensors = int(call.function.__name__ == "where_"), list(tensors)
    base, tensors[at] = HOLDERS[holder](tensors[at])
    arguments, keywords = call.filled(tensors)
    call.function(*arguments, **keywords)
    return base


def observed(function, arrays):
    """The result, and the gradients of its weighted sum."""
    tensors = [leaves_of([a])[0] if a.dtype.kind == "f" else paddle.to_tensor(a) for a in arrays]
    paddle.seed(1)
    result = function(*tensors)
    if not result.stop_gradient:
        (result * paddle.to_tensor(weights_like(result.shape, 0))).sum().backward()
    return [result.numpy(), *(np.zeros(x.shape) if x.grad is None else x.grad.numpy() for x in tensors)]


def in_a_program(function, arrays):
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            result = function(*(static.data(f"x{at}", a.shape, a.dtype) for at, a in enumerate(arrays)))
            paddle.seed(1)
            return static.Executor().run(feed={f"x{at}": a for at, a in enumerate(arrays)}, fetch_list=[result])
    finally:
        paddle.disable_static()


def assert_same(actual, expected, what):
    for at, (ours, theirs) in enumerate(zip(actual, expected)):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12, err_msg=f"{what}: {'gradient' if at else 'values'}")


def is_plain(call):
    """Whether the call leaves its target's shape and dtype alone."""
    arrays, target = call.tensors, int(call.function.__name__ == "where_")
    try:
        result = written(call, "whole", map(paddle.to_tensor, arrays)).numpy()
    except (ValueError, TypeError):
        return False
    return result.size > 1 and (result.shape, result.dtype) == (arrays[target].shape, arrays[target].dtype)


@pytest.mark.parametrize("label", WRITERS)
def test_a_write_reaches_the_base_and_its_gradient_in_every_mode(label):
    call = next(filter(is_plain, heard(label)), None)
    assert call, "give it a line in oracle/cases or in faults/calls.py"
    arrays, target = call.tensors, int(label.endswith("where_"))

    def by_value(holder):
        def function(*tensors):
            old, new = tensors[target], written(call, "whole", tensors)
            return paddle.stack([old, new]) if holder == "row" else paddle.stack([new, old], -1)

        return function

    whole = observed(lambda *tensors: written(call, "whole", tensors), arrays)
    assert_same(in_a_program(lambda *tensors: written(call, "whole", tensors), arrays), whole, "Program")
    for holder in ("row", "column"):

        def function(*tensors, holder=holder):
            return written(call, holder, tensors)

        expected = observed(by_value(holder), arrays)
        assert_same(observed(function, arrays), expected, holder)
    if label == "Tensor.copy_":  # autograd does not see it, so to_static warns and stays eager
        return
    compiled = paddle.jit.to_static(function)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "to_static")
        for _ in range(3):
            found = observed(compiled, arrays)
    assert compiled._compiled.replays
    assert_same(found, expected, "compiled")
