"""Runs the Python of the manual's pages. For each PAGE's folder that stdin names, it answers with an exit status.

A page's setting gets the snippets' globals. Before its `yield` it makes what the text takes as given, and after it
checks what the text says of the results.
"""

import contextlib
import io
import json
import os
import pickle
import re
import signal
import sys
import types
from pathlib import Path

import numpy as np

import sampan as paddle
from manual import pages
from sampan import _alias, nn

SETTINGS = {}


def setting(page):
    return lambda function: SETTINGS.setdefault(page, contextlib.contextmanager(function))


def _trainee():
    model = nn.Linear(3, 2)
    return {"model": model, "optimizer": paddle.optimizer.SGD(0.1, parameters=model.parameters())}


def _samples(count):
    return [(np.full(3, at / count, "float32"), np.int64(at % 2)) for at in range(count)]


def _batch():
    return paddle.ones([4, 3]), paddle.zeros([4], "int64")


def _learns(step):
    """Six calls take a compiled step past its eager ones, and on a GPU past the capture."""
    losses = [float(step(*_batch())) for _ in range(6)]
    return losses == sorted(set(losses), reverse=True)


def _failure(script):
    """What a train.py with this text prints as it fails."""
    Path("train.py").write_text(script)
    try:
        exec(compile(script, "train.py", "exec"), {"__name__": "__main__"})
    except Exception as error:
        error.__traceback__ = error.__traceback__.tb_next
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            sys.excepthook(type(error), error, error.__traceback__)
        return printed.getvalue()
    raise AssertionError(f"this did not fail:\n{script}")


def _shows(page, start, printed):
    (shown,) = [piece.text for piece in pages.pieces(page) if piece.text.startswith(start)]
    pages.assert_shown(shown, printed)


@setting("architecture.md")
def _(names):
    from ops import test_definitions
    from ops.case import OpCase
    from ops.records.activations import calls
    from sampan._engine.compiler import algebra
    from sampan._engine.ops import activations

    cases = []
    ops = types.SimpleNamespace()

    def composite():
        return lambda body: vars(ops).setdefault(body.__name__, activations.composite()(body))

    names |= vars(activations) | vars(algebra) | {"composite": composite, "ops": ops, "np": np, "calls": calls}
    names["OpCase"] = lambda *arguments, **options: cases.append(OpCase(*arguments, **options))
    yield
    (case,) = cases
    test_definitions.test_reference_agrees_with_oracle(case)
    test_definitions.test_derivatives_against_finite_differences(case)


@setting("composite-autodiff.md")
def _(names):
    yield
    assert names["J"][0].tolist() == [4, 1]
    np.testing.assert_allclose(names["tangent"].numpy(), np.cos([1, 2]), rtol=1e-6)
    paddle.enable_static()
    x = paddle.static.data("x", [2])
    op = x.block.append_op("tanh", {"X": x}, {"Out": x.block.create_var(name="y", shape=[2], dtype="float32")})
    (fused,), _ = paddle.base.core.get_grad_op_desc(op.desc, set(), [])
    paddle.base.core._set_prim_backward_enabled(True)
    primitives = ", ".join(desc.type() for desc in paddle.base.core.get_grad_op_desc(op.desc, set(), [])[0])
    reads = ", ".join(f"{slot}={fused.input(slot)[0]}" for slot in sorted(fused.input_names()))
    writes = ", ".join(f"{slot}={fused.output(slot)[0]}" for slot in fused.output_names())
    _shows("composite-autodiff.md", "prim off", f"prim off {fused.type()}({reads}) -> {writes} prim on {primitives}")


@setting("data-parallel.md")
def _(names):
    names |= _trainee() | {"dataset": _samples(128), "loss_of": nn.functional.cross_entropy}
    yield
    if (ranks := paddle.distributed.get_world_size()) > 1:
        paddle.distributed.all_gather_object(weights := [], names["model"].parameters()[0].tolist())
        assert weights == [weights[0]] * ranks


@setting("data.md")
def _(names):
    names["dataset"] = _samples(128)
    yield
    assert names["images"].shape == [64, 3]


@setting("debugging.md")
def _(names):
    yield
    assert list(Path("profiler_log").glob("*.json"))
    mismatch = "import paddle\nlayer = paddle.nn.Linear(4, 2)\ny = layer(paddle.ones([8, 3]))\n"
    _shows("debugging.md", "Sampan's own frames", re.sub(r"\n +[~^]+(?=\n)", "", _failure(mismatch)))
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    root = (
        "import paddle\nx = paddle.to_tensor([3.0, 0], stop_gradient=False)\nlength = (x * x).sqrt()\nlength.backward()"
    )
    _shows("debugging.md", "RuntimeError: sqrt_grad", _failure(root))


@setting("export.md")
def _(names):
    yield
    listed = {span for span in pages.spans("export.md") if re.fullmatch(r"net\.[a-z.]+", span)} - {"net.onnx.data"}
    assert {path.name for path in Path("exported").iterdir()} == listed | {"net.onnx"}
    assert paddle.jit.load("exported/net")(paddle.full([5, 3], 100.0)).abs().max() <= 1


@setting("files.md")
def _(names):
    names |= _trainee()
    yield
    Path("last.pdparams").write_bytes(pickle.GLOBAL + b"train\nConfig\n" + pickle.STOP)
    _shows("files.md", "ValueError: paddle.load", _failure("import paddle\npaddle.load('last.pdparams')"))


@setting("fluid.md")
def _(names):
    yield
    assert names["value"][0] < 1e-3


@setting("gpu.md")
def _(names):
    from cuda.simulation import simulated

    def train_step(x, y):
        loss = nn.functional.cross_entropy(names["model"](x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    names |= {"MyModel": lambda: nn.Linear(3, 2), "train_step": train_step}
    with simulated():
        yield
        optimizer = paddle.optimizer.SGD(0.1, parameters=names["model"].parameters())
        assert names["model"].weight.place.is_gpu_place()
        assert _learns(names["step"])


@setting("inference.md")
def _(names):
    model, (images, labels) = nn.Linear(3, 2), _batch()
    for prefix in ("model", "exports/model"):
        paddle.jit.save(model, prefix, [paddle.static.InputSpec([None, 3])])
    expected = model(images).numpy()
    names |= {"images": images.numpy(), "labels": labels, "loss_of": nn.functional.cross_entropy}
    yield
    np.testing.assert_allclose([names["scores"], *names["results"]], [expected] * 2, atol=1e-6)
    assert Path("exports/tuned.pdiparams").read_bytes() != Path("exports/model.pdiparams").read_bytes()


@setting("math.md")
def _(names):
    yield
    np.testing.assert_allclose(names["slope"].numpy(), (names["u"] @ names["vh"]).numpy(), atol=1e-5)


@setting("static-graphs.md")
def _(names):
    yield
    assert names["executor"].run(names["test_program"], names["feed"], [names["loss"]])[0] < 1e-3
    script = [
        "import numpy as np, paddle, paddle.nn.functional as F",
        "logits, label = paddle.static.data('logits', [1, 3]), paddle.static.data('label', [1], 'int64')",
        *[""] * 9,
        "loss = F.cross_entropy(logits, label)",
        "paddle.static.Executor().run(feed={'logits': np.ones([1, 3], 'float32'), 'label': np.array([3])})",
    ]
    with paddle.static.program_guard(paddle.static.Program()):
        _shows("static-graphs.md", "IndexError: in op", _failure("\n".join(script)))


@setting("to-static.md")
def _(names):
    names |= _trainee()
    yield
    assert _learns(names["step"])


@setting("viewing.md")
def _(names):
    paddle.jit.save(nn.Conv2D(3, 2, 1), "model", [paddle.static.InputSpec([None, 3, None, None], name="INPUT")])
    Path("project").mkdir()
    present = ", ".join(f"paddle.nn.{name}" for name in nn.__all__[:38])
    Path("project/model.py").write_text(f"import paddle\n{present}" + "\n" * 10 + "paddle.nn.Nope()\n")
    Path("project/compat.py").write_text("import paddle\n\ntry:\n    paddle.nn.Nope\nexcept AttributeError:\n    pass")
    cells = [{"cell_type": "code", "source": text} for text in ("import paddle", "", "x = 1\npaddle.sparse.add(x, x)")]
    Path("project/train.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))
    yield
    assert "relu" in Path("net.html").read_text("utf-8")


@setting("vision.md")
def _(names):
    from PIL import Image

    for kind in ("cat", "dog"):
        Path("photos", kind).mkdir(parents=True)
        Image.new("RGB", (40, 30), "orange").save(f"photos/{kind}/1.jpg")
    yield
    assert names["images"].shape == [2, 3, 224, 224]


def run(page):
    _alias.install()  # an installed PaddlePaddle would otherwise answer `import paddle`
    paddle.seed(0)
    np.random.seed(0)
    names = {"__name__": "__main__", "paddle": paddle}
    snippets = [piece for piece in pages.pieces(page) if piece.kind == "python"]
    # One file with the page's line numbers, since exporting and tracebacks read the source.
    lines = []
    for snippet in snippets:
        lines += [""] * (snippet.line - 1 - len(lines)) + snippet.text.splitlines()
    source = Path(f"{page}.py")
    if not source.exists():  # the ranks of a job share one
        source.write_text("\n".join(lines) + "\n", "utf-8")
    with SETTINGS.get(page, contextlib.nullcontext)(names), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile("\n".join(lines), source, "exec"), names)
    for shown in re.findall(r"^print\(.*\)  # (.*)", "\n".join(lines), re.M):
        pages.assert_shown(shown, printed.getvalue())


def serve():
    """Each page gets a forked process, which saves it the imports. Its output goes to a file in its folder."""
    for line in sys.stdin:
        folder = Path(line.rstrip("\n"))
        if not (child := os.fork()):
            os.chdir(folder)
            output = os.open("output", os.O_WRONLY | os.O_CREAT)
            os.dup2(output, 1)
            os.dup2(output, 2)
            signal.alarm(pages.PATIENCE)
            return run(folder.name)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    return None


if __name__ == "__main__":
    serve()
