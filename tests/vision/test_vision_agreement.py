"""Models and transforms against what PaddlePaddle 3.3.1 gave."""

import json

import pytest

from ops.harness import running
from oracle.calls import Case
from oracle.test_agreement_with_paddle import assert_same
from vision import agreement

RECORDED = dict(map(json.loads, agreement.RECORDED.read_text().splitlines()))


@pytest.mark.parametrize("source", agreement.MODELS)
def test_a_model_has_paddles_keys_and_outputs(source):
    found = agreement.of_model(source, agreement.MODELS[source])
    assert_same(Case(source, ()), found, RECORDED[source], "result")


@pytest.mark.parametrize(("source", "kind"), agreement.TRANSFORMS)
def test_a_transform_draws_and_gives_what_paddles_does(source, kind):
    if kind == "array":
        pytest.importorskip("cv2", minversion="5" if "bilinear" in source else None)  # 4 rounds its warps otherwise
    elif kind == "pil" and "bicubic" in source:
        pytest.importorskip("PIL", minversion="13")  # as the record was made with: 12 resamples otherwise
    with running("reference"):
        found = agreement.of_transform(source, kind)
    assert_same(Case(source, ()), found, RECORDED[f"{source} on {kind}"], "result")
