"""Holds each line of cases/ to what PaddlePaddle 3.3.1 gave: eagerly, in a Program and under to_static.

The op records test the kernels, so these run on the reference. SAMPAN_KERNELS=generated runs them on kernels.
"""

import builtins
import functools
import json
import warnings

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from oracle.calls import HERE, areas, cases, eagerly, flattened, summary
from sampan import static
from sampan._engine.core import settings

CASES = [pytest.param(area, case, id=f"{area}: {case.source}") for area in areas() for case in cases(area)]


@functools.cache
def recorded(area):
    lines = (HERE / "recorded" / f"{area}.jsonl").read_text().splitlines()
    return {record["case"]: record for record in map(json.loads, lines)}


def assert_same(case, actual, expected, what):
    assert len(actual) == len(expected), what
    for position, (ours, theirs) in enumerate(zip(actual, expected)):
        if not (isinstance(ours, list) and isinstance(theirs, list)):
            assert ours == theirs, f"{what} {position}"
            continue
        assert ours[:2] == theirs[:2], f"{what} {position}"
        if "random" not in case.tags:
            tolerance = max(case.tolerance, 2e-2 * ("float16" in ours[0]))
            tolerance = 1e-6 if "int" in ours[0] or ours[0] == "bool" else tolerance
            scale = np.abs(np.nan_to_num(theirs[2], posinf=0, neginf=0)).max(initial=0)
            absolute = tolerance * (scale + 0.01)
            np.testing.assert_allclose(ours[2], theirs[2], tolerance, absolute, err_msg=f"{what} {position}")


def in_a_program(case):
    """The leading extent of each input is unknown, as a batch's is."""
    feed = {}

    def variable_of(array):
        name, shape = f"x{len(feed)}", list(array.shape)
        feed[name] = array
        return static.data(name, [None, *shape[1:]] if shape and "known" not in case.tags else shape, array.dtype)

    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            results = flattened(case(lambda array: variable_of(array).clone()))
            variables = [result for result in results if isinstance(result, static.Variable)]
            tensors = iter(static.Executor().run(feed=feed, fetch_list=variables))
    finally:
        paddle.disable_static()
    return [paddle.to_tensor(next(tensors)) if isinstance(each, static.Variable) else each for each in results]


def compiled(case):
    arrays = []
    case(lambda array: arrays.append(array) or paddle.to_tensor(array))
    call = case.function

    @paddle.jit.to_static
    def function(tensors):
        pending = [tensor.clone() for tensor in reversed(tensors)]

        def take(*_, **__):
            return pending.pop()

        return call(take, take, take, take, take, None)

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "to_static")
        return [flattened(function([paddle.to_tensor(array) for array in arrays])) for _ in range(3)][-1]


@pytest.mark.parametrize(("area", "case"), CASES)
def test_a_call_gives_what_paddle_gave(area, case):
    expected = recorded(area)[case.source]
    with running(settings.kernels or "reference"):
        found = eagerly(case)
        if "raises" in expected:
            assert isinstance(found.get("raises"), getattr(builtins, expected["raises"])), found
            return
        if error := found.get("raises") or ("gradients" in expected and found.get("backward raises")):
            raise error
        assert_same(case, found["gives"], expected["gives"], "result")
        if "gradients" in expected and not {"nograd", "random"} & set(case.tags):
            assert_same(case, found.get("gradients", []), expected["gradients"], "gradient")
        if "eager" not in case.tags and "layer(" not in case.source:
            assert_same(case, list(map(summary, in_a_program(case))), expected["gives"], "Program's result")
            assert_same(case, list(map(summary, compiled(case))), expected["gives"], "compiled result")
