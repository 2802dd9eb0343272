"""`sampan check`."""

import json
import textwrap

import pytest

from sampan import _cli


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(files, status=1, paths=(".",)):
        for name, content in ({"a.py": files} if isinstance(files, str | bytes) else files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        assert _cli.main(["check", *paths]) == status
        return capsys.readouterr().out.splitlines()

    return run


def test_the_report(check, tmp_path):
    source = """\
        import paddle
        open("ran", "w")
        paddle.exp(paddle.nope(1))
        paddle.sparse.add(paddle.nope.deeper)
    """
    assert check(source) == [
        "paddle.nope: missing",
        "  a.py:3",
        "  a.py:4",
        "paddle.sparse.add: refused: no support for sparse tensors",
        "  a.py:4",
        "5 Paddle names in 1 file. Sampan lacks 2.",
    ]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import paddle.nope.deeper", "nope"),
        ("import paddle.nn.Linear", "nn.Linear"),  # an attribute, but no module
        ("import paddle.nn.functional as F; F.nope", "nn.functional.nope"),
        ("import paddle.nn; paddle.nope", "nope"),
        ("import sampan as p; p.nope", "nope"),
        ("from paddle.nn import Linear, Nope", "nn.Nope"),
        ("from paddle import nn as n\nclass A(n.Nope): pass", "nn.Nope"),
        ("from paddle.nn import *; Linear.nope", "nn.Linear.nope"),
        ("import paddle; L = paddle.fluid.layers; M = L; M.nope", "fluid.layers.nope"),
        ("import paddle; getattr(paddle.nn, 'Nope')()", "nn.Nope"),
        ("import importlib; m = importlib.import_module('paddle.nn'); m.Nope", "nn.Nope"),
        ("def f(): return paddle.nope\nimport paddle", "nope"),
        ("def f():\n global p\n import paddle as p\ndef g(): p.nope", "nope"),
        ("import paddle\ndef f(paddle=paddle.nope): pass", "nope"),
        ("import paddle\nclass A:\n paddle = 1\n def f(self): paddle.nope", "nope"),
        ("try: import paddle\nexcept ImportError: paddle = None\npaddle.nope", "nope"),
        ("import paddle\ntry: paddle.nope\nexcept KeyError: pass", "nope"),
        ("import paddle\ntry: paddle.nope\nexcept Exception: raise SystemExit", "nope"),
        ("import paddle, sys\ntry: paddle.nope\nexcept Exception: sys.exit(1)", "nope"),
        ("import paddle\ntry: paddle.nope\nexcept ImportError: pass", "nope"),
        ("try: import paddle.nope\nexcept AttributeError: pass", "nope"),
        ("import paddle\ntry: paddle.sparse.add(x)\nexcept AttributeError: pass", "sparse.add"),
        ("import paddle\ntry:\n def f(): paddle.nope\nexcept Exception: pass", "nope"),
        ("import paddle\nif hasattr(self, 'bias'): paddle.nope", "nope"),
        ("import paddle\nif hasattr(paddle, 'sparse'): paddle.sparse.add(x)", "sparse.add"),
        ("import paddle; a, b = paddle.io, paddle.nn; b.Nope", "nn.Nope"),
        ("import paddle; a: object = paddle.nn; a.Nope", "nn.Nope"),
        ("import paddle\nif a := paddle.nn: a.Nope", "nn.Nope"),
        ("import paddle; f'{paddle.nope}'", "nope"),
        ("import paddle; e = paddle.static.Executor(); e.train_from_dataset()", "static.Executor.train_from_dataset"),
        ("import paddle; paddle.zeros([2]).exp; paddle.zeros([2]).to_sparse_coo(1)", "Tensor.to_sparse_coo"),
        ("from paddle.distributed import ProcessMesh as M; M([0]).shape", "distributed.ProcessMesh"),
        ("import paddle; x = " + "1 + " * 900 + "paddle.nope", "nope"),
    ],
    ids=lambda text: text[:50],
)
def test_a_name_is_found_however_it_is_reached(check, source, name):
    assert [line.partition(":")[0] for line in check(source) if line.startswith("paddle")] == [f"paddle.{name}"]


@pytest.mark.parametrize(
    "source",
    [
        "import paddle  # paddle.nope\n'paddle.nope'",
        "import paddleocr, paddle_x.y; paddleocr.nope; paddle.nope",
        "from .paddle import nope",
        "from paddle import nn\ndef f(nn): nn.nope",
        "from paddle import nn\ndef f():\n nn = g()\n nn.nope",
        "from paddle import nn; [nn.nope for nn in x]",
        "def f():\n from paddle import nn\ndef g():\n from torch import nn\n nn.Nope",
        "import paddle; paddle.nn.Linear(1, 1).weight.nope; paddle.float32.name",
        "import paddle; getattr(paddle, 'nope', None)",
        "import paddle; paddle.Tensor.mine = f; paddle.Tensor.mine",
        "from paddle.utils.cpp_extension.cpp_extension import CUDA_HOME; CUDA_HOME",
        "import paddle.distributed.launch.__main__, paddle.__main__",
        "import paddle; x = paddle.ones([1])\nfor _ in y: x = x.exp()",
    ],
)
def test_what_is_not_held_against_sampan(check, source):
    assert check(source, status=0)[0].endswith("Sampan lacks none.")


def test_lines_that_will_not_fail_are_listed_apart(check):
    source = """\
        import paddle.audio
        try:
            from paddle.base import nope
        except ImportError:
            def nope(): pass
        x = paddle.base.nope if hasattr(paddle.base, "nope") else nope
    """
    assert check(source, status=0) == [
        "paddle.audio: refused: no support for audio features and datasets",
        "  a.py:1 (import only)",
        "paddle.base.nope: missing",
        "  a.py:3 (guarded)",
        "  a.py:6 (guarded)",
        "3 Paddle names in 1 file. Sampan lacks 2, of which 2 only guarded or imported.",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# 名\r\nimport paddle\r\npaddle.nope\r\n".encode(),
        "# coding: gbk\nimport paddle  # 名\npaddle.nope".encode("gbk"),
        b"'\\d'\rimport paddle\rpaddle.nope",
    ],
)
@pytest.mark.filterwarnings("error")
def test_files_are_decoded_as_python_would(check, content):
    assert check(content)[:2] == ["paddle.nope: missing", "  a.py:3"]


@pytest.mark.parametrize(
    "source",
    [
        "try: paddle.nope\nexcept (KeyError, AttributeError): pass",
        "try: paddle.sparse.add(x)\nexcept RuntimeError: pass",
        "try: importlib.import_module('paddle.nope')\nexcept ImportError: pass",
        "try: paddle.nope\nexcept: pass",
        "with contextlib.suppress(ImportError): import paddle.nope",
        "x and hasattr(paddle, 'nope') and y and paddle.nope()",
        "if not hasattr(paddle, 'nope'): pass\nelse: paddle.nope",
        "if typing.TYPE_CHECKING: paddle.sparse.add",
    ],
)
def test_a_guard_takes_the_failure_that_the_line_would_have(check, source):
    assert check(f"import paddle\n{source}", status=0)[1].endswith("(guarded)")


def test_an_alias_with_a_fallback_does_not_fail(check):
    source = "import paddle\ntry: f = paddle.nope\nexcept AttributeError: f = paddle.exp\nf(1)"
    assert check(source, status=0)[:-1] == ["paddle.nope: missing", "  a.py:2 (guarded)"]


def test_a_notebook(check):
    cells = [
        ("markdown", "paddle.text_only"),
        ("code", ["!pip install x\n", "import paddle\n", "if 1:\n", "    %cd ..\n", "paddle.exp?"]),
        ("code", "%%bash\nls -l | wc"),
        ("code", "%%time\nfiles = !ls\npaddle.nope"),
        ("code", "!python a.py \\\n  --fast\npip install x\ncd work/\nls\ncat = paddle.nope"),
        ("code", "  %time y = paddle.nope()\n  y = %timeit paddle.nope"),
        ("code", "%%writefile train.py\npaddle.nope"),
    ]
    notebook = json.dumps({"cells": [{"cell_type": kind, "source": source} for kind, source in cells]})
    places = [f"  a.ipynb:cell {place}" for place in ("4:3", "5:6", "6:1", "6:2", "7:2")]
    assert check({"a.ipynb": notebook})[:-1] == ["paddle.nope: missing", *places]


def test_environments_and_hidden_folders_are_passed_over(check):
    bad = "import paddle.nope"
    files = {"env/pyvenv.cfg": "", "env/a.py": bad, ".git/a.py": bad, "._a.py": b"\0", "a.txt": bad, "名/\x1b.PY": bad}
    assert [line.replace("\\\\", "/") for line in check(files)[1:-1]] == ["  名/\\x1b.PY:1"]


def test_files_that_cannot_be_read_are_named(check):
    lines = check({"a.py": "\nprint 'x'", "b.py": b"'\xff'", "c.ipynb": "[]"}, status=2, paths=[".", "absent"])
    assert [line.partition(": ")[0] for line in lines[:-1]] == [
        "not checked:", "  a.py:2", "  b.py:1", "  c.ipynb", "  absent"
    ]  # fmt: skip
    assert lines[-1].endswith("Sampan lacks none. Some code was not checked.")


def test_an_empty_folder_does_not_pass(check):
    assert check({}, status=2) == ["There is no Python file."]
