"""Holds every public signature to the record of PaddlePaddle 3.3.1's, and the compatibility page to the code."""

import runpy
import types
from pathlib import Path

import paddle

tool = types.SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "tools" / "compatibility.py"))

# Why they differ on purpose, and the names.
EXCEPTIONS = {
    "Paddle takes a function too, but its signature does not say so": "enable_grad no_grad",
    "paddle.clone and paddle.metric.accuracy, which these are, take a name": "Tensor.clone static.accuracy",
    "Paddle calls the argument `var` here and `param` in the base class": "nn.initializer.Bilinear.forward",
    "It shares the method with VisualDL, whose `epoch` is optional": "callbacks.WandbCallback.on_epoch_begin",
    "It takes every form that the wrapped layer's takes": "DataParallel.state_dict",
    "None stands for the one type that a variable can have": "static.Variable",
    "A variable has a tensor's members": """static.Variable.backward static.Variable.clear_gradient
        static.Variable.clone static.Variable.create_parameter static.Variable.item static.Variable.place""",
    "Paddle binds the function as a method by accident, with the tensor for its shape": "Tensor.create_parameter",
}


def test_signatures_are_paddles():
    found = tool.mismatches()
    expected = {f"paddle.{name}" for names in EXCEPTIONS.values() for name in names.split()}
    assert {name: found[name] for name in found.keys() - expected} == {}
    assert expected <= found.keys(), "an exception is no longer needed"


def test_a_changed_default_is_noticed(monkeypatch):
    monkeypatch.setattr(paddle.utils, "try_import", lambda module_name, err_msg="": None)
    assert tool.mismatches()["paddle.utils.try_import"] == ("(module_name, err_msg=None)", "(module_name, err_msg='')")


def test_the_page_is_current():
    assert tool.PAGE.read_text().partition(tool.MARK)[2] == tool.generated(), "run: python tools/compatibility.py page"
