"""get_grad_op_desc, the prim switches and skip lists, and lowering."""

import os
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

import sampan as paddle
from sampan._engine.core import dispatch
from sampan._op_names import decomposition, rows
from sampan.base import core
from sampan.incubate.autograd.primapi import to_prim
from sampan.nn import functional as F

TANH_RULE = ["pow", "fill_constant", "elementwise_sub", "elementwise_mul"]


def appended(block, type_, inputs, **declared):
    variables = {slot: block.create_var(name=name, **declared) for slot, name in inputs.items()}
    return block.append_op(type=type_, inputs=variables, outputs={"Out": block.create_var(name="out")}).desc


def gradient_types(desc, no_grad=()):
    return [gradient.type() for gradient in core.get_grad_op_desc(desc, set(no_grad), [])[0]]


def types_in(block):
    return [op.type for op in block.ops]


def watched(name, shape):
    variable = paddle.static.data(name, shape)
    variable.stop_gradient = False
    return variable


def test_a_fused_gradient_has_paddles_slots_and_changes_no_block(block):
    (gradient,), forward_of = core.get_grad_op_desc(appended(block, "tanh", {"X": "x"}), set(), ())
    assert gradient.type() == "tanh_grad"
    assert gradient.inputs() == {"Out": ["out"], "Out@GRAD": ["out@GRAD"]}
    assert gradient.outputs() == {"X@GRAD": ["x@GRAD"]}
    assert forward_of == {"x@GRAD": "x", "out@GRAD": "out"}
    assert (types_in(block), set(block.vars)) == (["tanh"], {"x", "out"})
    assert gradient_types(gradient) == ["tanh_grad_grad"]


def test_no_grad_set_holds_gradient_names(block):
    desc = appended(block, "elementwise_mul", {"X": "x", "Y": "y"}, shape=[2], dtype="float32")
    (gradient,), forward_of = core.get_grad_op_desc(desc, {"x@GRAD", "y"}, [])
    assert gradient.outputs() == {"X@GRAD": [], "Y@GRAD": ["y@GRAD"]}
    assert set(forward_of) == {"y@GRAD", "out@GRAD"}
    assert core.get_grad_op_desc(desc, {"x@GRAD", "y@GRAD"}, []) == ([], {})
    core._set_prim_backward_enabled(True)
    assert gradient_types(desc) == ["elementwise_mul"] * 2
    assert gradient_types(desc, ["x@GRAD"]) == ["elementwise_mul"]


def test_an_op_with_no_gradient_gives_nothing(block):
    assert core.get_grad_op_desc(appended(block, "less_than", {"X": "x", "Y": "y"}), set(), []) == ([], {})


@pytest.mark.parametrize("declared", [{}, {"shape": [-1, 3], "dtype": "float64"}, {"shape": [2], "dtype": "float32"}])
def test_backward_prim_inlines_the_rule(block, declared):
    desc = appended(block, "tanh", {"X": "x"}, **declared)
    core._set_prim_backward_enabled(True)
    descs, _ = core.get_grad_op_desc(desc, set(), [])
    assert [gradient.type() for gradient in descs] == TANH_RULE
    assert descs[0].output("Out")[0].startswith("composite_tmp_")
    assert descs[-1].output("Out") == ["x@GRAD"]


def test_a_rule_that_needs_a_rank_stays_fused_without_one(block):
    core._set_prim_backward_enabled(True)
    assert gradient_types(appended(block, "matmul_v2", {"X": "x", "Y": "y"})) == ["matmul_v2_grad"]


def test_the_skip_list_is_keyed_by_the_forward_type(block):
    desc = appended(block, "tanh", {"X": "x"})
    core._set_prim_backward_enabled(True)
    core._add_skip_comp_ops("tanh_grad")
    assert gradient_types(desc) == TANH_RULE
    core._set_prim_backward_blacklist("pd_op.tanh")
    assert gradient_types(desc) == ["tanh_grad"]
    core._remove_skip_comp_ops("tanh")
    assert gradient_types(desc) == TANH_RULE
    with pytest.raises(TypeError, match="is a string"):
        core._set_prim_forward_blacklist("softmax", 3)
    assert not core.prim_config["forward_blacklist"]


def test_grad_op_maker_queries():
    queries = core.has_grad_op_maker, core.has_non_empty_grad_op_maker, core.has_empty_grad_op_maker
    for type_ in ("tanh", "tanh_grad", "mul", "less_than", "sgd", "fill_constant", "shape"):
        has = type_ in ("tanh", "tanh_grad", "mul")
        assert [query(type_) for query in (*queries, core.has_comp_grad_op_maker)] == [True, has, not has, has]
    with pytest.raises(RuntimeError, match="no op of type 'nope'"):
        core.has_grad_op_maker("nope")


def test_the_switches_are_separate(capsys):
    core._set_prim_all_enabled(True)
    assert core._is_all_prim_enabled()
    assert not (core._is_eager_prim_enabled() or paddle.incubate.autograd.prim_enabled())
    assert not capsys.readouterr().out
    core._set_prim_forward_enabled(False, print_flag=True)
    assert (core._is_fwd_prim_enabled(), core._is_bwd_prim_enabled(), core._is_all_prim_enabled()) == (
        False,
        True,
        False,
    )
    assert capsys.readouterr().out == "forward prim is off\n"


def test_flags_drive_the_switches(block):
    desc = appended(block, "tanh", {"X": "x"})
    paddle.set_flags({"FLAGS_prim_backward": True})
    assert gradient_types(desc) == TANH_RULE
    paddle.set_flags({"FLAGS_prim_backward_blacklist": "pd_op.tanh; exp"})
    assert gradient_types(desc) == ["tanh_grad"]
    expected = {"FLAGS_prim_all": False, "FLAGS_prim_backward": True, "FLAGS_prim_backward_blacklist": "exp;tanh"}
    assert paddle.get_flags(list(expected)) == expected
    with pytest.raises(ValueError, match="no flag 'FLAGS_nope'"):
        paddle.set_flags({"FLAGS_prim_forward": True, "FLAGS_nope": 1})
    with pytest.raises(TypeError, match="true or false"):
        paddle.set_flags({"FLAGS_prim_forward": "perhaps"})
    assert paddle.get_flags("FLAGS_prim_forward") == {"FLAGS_prim_forward": False}


def test_flags_come_from_the_environment():
    flags = {"FLAGS_prim_all": "True", "FLAGS_prim_forward": "false", "FLAGS_prim_backward_blacklist": "a;b"}
    script = "from sampan.base import core as c; print(c._is_fwd_prim_enabled(), c._is_bwd_prim_enabled(), "
    script += "sorted(c.prim_config['backward_blacklist']))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | flags, text=True)
    assert printed == "False True ['a', 'b']\n"


def test_eager_prim_runs_a_rule_op_by_op(monkeypatch):
    def planned():
        monkeypatch.setattr(dispatch, "_plans", {})
        x = paddle.to_tensor([0.5, 1.0], stop_gradient=False)
        x.tanh().backward()
        np.testing.assert_allclose(x.grad.numpy(), 1 - np.tanh([0.5, 1.0]) ** 2, rtol=1e-5)
        return {key[0].name for key in dispatch._plans} & {"tanh_grad", "pow", "subtract", "multiply"}

    assert planned() == {"tanh_grad"}
    core.set_prim_eager_enabled(True)
    assert planned() == {"pow", "subtract", "multiply"}
    core._add_skip_comp_ops("tanh")
    assert planned() == {"tanh_grad"}


def test_eager_prim_gives_leaves_gradients_of_their_own():
    core.set_prim_eager_enabled(True)
    x, y = (paddle.to_tensor([1.0, 2.0], stop_gradient=False) for _ in range(2))
    (x + y).sum().backward()
    x.grad.scale_(3.0)
    assert (x.grad.tolist(), y.grad.tolist()) == ([3, 3], [1, 1])


@pytest.mark.parametrize("batch", [2, -1])
def test_lowering_keeps_names_values_and_gradients(block, batch):
    x = watched("x", [batch, 3])
    y = F.layer_norm(F.softmax(F.gelu(x)), 3).mean(0) * x
    feed, executor = {"x": np.float32([[1, -2, 3], [0.5, 0, -1]])}, paddle.static.Executor()
    before = executor.run(feed=feed, fetch_list=[y, *paddle.static.gradients(y, x)])
    to_prim(block)
    assert "softmax" in types_in(block)
    core._set_prim_forward_enabled(True)
    to_prim(block)
    assert not {"softmax", "gelu", "layer_norm"} & set(types_in(block))
    assert "softmax_grad" in types_in(block)
    assert {"softmax", "gelu"} <= core.prim_config["composite_ops_record"]
    core._set_prim_backward_enabled(True)
    to_prim(block)
    assert "softmax_grad" not in types_in(block)
    for ours, expected in zip(executor.run(feed=feed, fetch_list=[y, *paddle.static.gradients(y, x)]), before):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"blacklist": {"gelu"}}, {"gelu", "silu"}),
        ({"whitelist": frozenset({"gelu", "silu"})}, {"softmax", "silu"}),
        ({"start_idx": 1}, {"gelu", "silu"}),
        ({"backward_length": 2}, {"softmax", "silu"}),
    ],
)
def test_lists_and_bounds_choose_what_is_lowered(block, options, left):
    F.silu(F.softmax(F.gelu(watched("x", [2, 3]))))
    core._set_prim_forward_enabled(True)
    core._set_prim_forward_blacklist("silu")
    to_prim([block], **options)
    assert {"gelu", "softmax", "silu"} & set(types_in(block)) == left


def test_decompose_takes_paddle_3_names(block):
    y = F.softmax(watched("x", [2, 3])).mean(1)
    paddle.decomposition.decompose(block.program, [y])
    assert "softmax" in types_in(block)
    core._set_prim_forward_enabled(True)
    (result,) = paddle.decomposition.decompose(block.program, [y], blacklist={"pd_op.mean"})
    assert "softmax" not in types_in(block)
    assert types_in(block)[-1] == "reduce_mean"
    (means,) = paddle.static.Executor().run(feed={"x": np.eye(2, 3, dtype="float32")}, fetch_list=[result])
    np.testing.assert_allclose(means, [1 / 3] * 2, rtol=1e-6)


def test_lowering_refuses_arguments_of_the_wrong_type(block):
    core._set_prim_forward_enabled(True)
    with pytest.raises(TypeError, match="must be a Block"):
        to_prim(block.program)
    with pytest.raises(TypeError, match="must be a set"):
        to_prim(block, blacklist=["softmax"])
    with pytest.raises(TypeError, match="must be a Program"):
        paddle.decomposition.decompose(block, [])


def test_the_manual_lists_the_primitives():
    page = (pathlib.Path(__file__).parents[2] / "docs" / "composite-autodiff.md").read_text()
    section = page.partition("## The primitives")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)`", "".join(line for line in section.splitlines() if line.startswith("|"))))
    assert len(listed) > 50
    assert listed <= {rows.type_of(op) for op in rows.all_ops().values() if decomposition.is_primitive(op)}
