"""Holds each snippet of cases/ to what PaddlePaddle 1.8.5 gave.

The op records test the kernels, so these run on the reference. SAMPAN_KERNELS=generated runs them on kernels.
"""

import base64
import builtins
import functools
import json
import zlib

import numpy as np
import pytest

import sampan as paddle
from fluid.snippets import HERE, areas, cases, fresh_programs, in_dygraph, outcome, summary
from ops.harness import running
from sampan import fluid
from sampan._engine.core import settings

CASES = [
    pytest.param(area, case, id=f"{area}: {' '.join(case.source.split())[:160]}")
    for area in areas()
    for case in cases(area)
]


@functools.cache
def recorded(area):
    lines = (HERE / "recorded" / f"{area}.jsonl").read_text().splitlines()
    return {record["case"]: record for record in map(json.loads, lines)}


@pytest.fixture(autouse=True)
def on_the_reference():
    paddle.seed(0)
    with running(settings.kernels or "reference"):
        yield
    paddle.disable_static()


def assert_same(case, actual, expected, what):
    assert [each for each in actual if isinstance(each, str)] == [each for each in expected if isinstance(each, str)]
    assert len(actual) == len(expected), what
    for position, (ours, theirs) in enumerate(zip(actual, expected)):
        if not (isinstance(ours, list) and isinstance(theirs, list)):
            assert ours == theirs, f"{what} {position}"
            continue
        assert ours[:2] + ours[3:] == theirs[:2] + theirs[3:], f"dtype, shape and LoD of {what} {position}"
        if "random" not in case.tags:
            tolerance = 1e-6 if "int" in ours[0] or ours[0] == "bool" else case.tolerance
            scale = np.abs(np.nan_to_num(theirs[2], posinf=0, neginf=0)).max(initial=0)
            absolute = tolerance * (scale + 0.01)
            np.testing.assert_allclose(ours[2], theirs[2], tolerance, absolute, err_msg=f"{what} {position}")


def assert_agrees(case, found, expected, mode):
    if error := found.get("raises") or ("gradients" in expected and found.get("backward raises")):
        raise error
    assert_same(case, found["gives"], expected["gives"], f"{mode} result")
    assert_same(case, found.get("keeps", []), expected.get("keeps", []), "persistable variable")
    if "gradients" in expected and ("gradients" in found or any(any(each[2]) for each in expected["gradients"])):
        assert_same(case, found.get("gradients", []), expected["gradients"], f"{mode} gradient")


def files_of(expected):
    return [zlib.decompress(base64.b64decode(text)) for text in expected["export"]]


def loaded(expected):
    return fluid.io.load_inference_model(None, fluid.Executor(), *files_of(expected))


def assert_export_agrees(case, feed, expected):
    with fresh_programs():
        program, names, fetches = loaded(expected)
        found = fluid.Executor().run(program, {name: feed[name] for name in names}, fetches, return_numpy=False)
    assert_same(case, list(map(summary, found)), expected["gives"], "the export's result")


@pytest.mark.parametrize(("area", "case"), CASES)
def test_a_snippet_gives_what_paddle_1_8_gave(area, case):
    expected, found = recorded(area)[case.key], outcome(case)
    if "raises" in expected:
        assert isinstance(found.get("raises"), getattr(builtins, expected["raises"])), found
        assert not isinstance(found["raises"], AttributeError | NameError), found
        return
    assert_agrees(case, found, expected, "the")
    if "exported" in case.tags:
        assert_export_agrees(case, found["run"][1], expected)
    for ours, theirs in zip(
        found.get("declared", []), [] if "undeclared" in case.tags else expected.get("declared", [])
    ):
        if theirs:  # Sampan may know an extent that 1.8.5 does not
            assert len(ours) == len(theirs), "declared rank"
            assert [mine if extent >= 0 else extent for mine, extent in zip(ours, theirs)] == theirs, "declared shape"
    has_lod = "lod=" in case.source or any(isinstance(each, list) and each[3:] for each in expected["gives"])
    if not (case.tags & {"static", "dygraph", "script"} or has_lod or "keeps" in expected):
        assert_agrees(case, outcome(case, in_dygraph), expected, "dygraph's")
