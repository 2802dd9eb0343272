"""Inference models that 1.8.5 made, beyond their results, to which test_fluid_snippets.py holds them."""

import numpy as np
import pytest

import sampan as paddle
from fluid.snippets import cases, fresh_programs, outcome, summary
from fluid.test_fluid_snippets import assert_same, files_of, loaded, recorded
from ops.harness import running
from sampan import fluid
from sampan._formats import program_desc
from sampan._formats.program_desc import Attr, AttrType


@pytest.fixture(autouse=True)
def in_fresh_programs():
    with running("reference"), fresh_programs():
        yield
    paddle.disable_static()


def export_with(area, text):
    case = next(case for case in cases(area) if "exported" in case.tags and text in case.source)
    return case, recorded(area)[case.key]


def load_changed(area, text, change):
    model, weights = files_of(export_with(area, text)[1])
    change(desc := program_desc.decode(model))
    return fluid.io.load_inference_model(None, fluid.Executor(), program_desc.encode(desc), weights)


def op_of(desc, type_):
    return next(op for block in desc.blocks for op in block.ops if op.type == type_)


@pytest.mark.parametrize(
    ("area", "text"),
    [("arithmetic", "cos_sim"), ("losses", "-200"), ("recurrent", "gru_unit"), ("detection", "return_rois_num")],
)
def test_a_loaded_model_can_be_saved_again(area, text, tmp_path):
    (case, expected), executor = export_with(area, text), fluid.Executor()
    feed = outcome(case)["run"][1]
    program, names, fetches = loaded(expected)
    fluid.io.save_inference_model(tmp_path, names, fetches, executor, program)
    assert b"fluid_" not in (tmp_path / "__model__").read_bytes()
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    found = executor.run(program, {name: feed[name] for name in names}, fetches, return_numpy=False)
    assert_same(case, list(map(summary, found)), expected["gives"], "result")


def test_a_loaded_layer_has_a_gradient():
    case, expected = export_with("arithmetic", "cos_sim")
    program, _, fetches = loaded(expected)
    (x := program.global_block().var("x0")).stop_gradient = False
    feed = outcome(case)["run"][1]
    with fluid.program_guard(program):
        (found,) = fluid.Executor().run(program, feed, fluid.gradients(fluid.layers.reduce_sum(fetches[0]), x))
    a, b = (feed[name] / np.linalg.norm(feed[name], axis=1, keepdims=True) for name in ("x0", "x1"))
    slope = (b - a * (a * b).sum(1, keepdims=True)) / np.linalg.norm(feed["x0"], axis=1, keepdims=True)
    np.testing.assert_allclose(found, slope, 1e-4, 1e-6)


@pytest.mark.parametrize("type_", ["beam_search_decode", "warpctc"])
def test_an_op_that_is_not_read_is_named_with_the_way_out(type_):
    def retyped(desc):
        op_of(desc, "cos_sim").type = type_

    with pytest.raises(NotImplementedError, match=f"the ops {type_} from a file. Build the network again"):
        load_changed("arithmetic", "cos_sim", retyped)


@pytest.mark.parametrize(
    "damage",
    [
        lambda desc: op_of(desc, "recurrent").inputs.pop("inputs"),
        lambda desc: op_of(desc, "recurrent").attrs.pop("states"),
        lambda desc: op_of(desc, "recurrent").attrs.update(ex_states=Attr(AttrType.STRINGS, [])),
        lambda desc: setattr(next(var for var in desc.blocks[0].vars if var.name == "x0"), "lod_level", 2**30),
    ],
)
def test_a_damaged_model_is_refused(damage):
    with pytest.raises(ValueError, match="it is damaged"):
        load_changed("control", "StaticRNN", damage)


def test_the_later_loader_points_to_fluids():
    with pytest.raises(NotImplementedError, match=r"cos_sim.*paddle\.fluid\.io\.load_inference_model"):
        paddle.static.deserialize_program(files_of(export_with("arithmetic", "cos_sim")[1])[0])
