"""`import paddle` and the `sampan` command, each in an interpreter of its own."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import sampan

PTH_FILE = Path(__file__).parents[1] / "packaging" / "sampan-paddle-alias.pth"
RUN = ["-m", "sampan", "run"]


def python(*arguments, cwd=None, status=0, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert status is None or result.returncode == status, result.stderr
    return result


@pytest.fixture
def rival(tmp_path):
    """A folder in which another `paddle` is installed."""
    (tmp_path / "site" / "paddle").mkdir(parents=True)
    (tmp_path / "site" / "paddle" / "__init__.py").write_text("")
    return tmp_path / "site"


def test_the_alias_gives_the_same_modules(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra" / "__init__.py").write_text("from .spawn import spawn")
    (tmp_path / "extra" / "spawn.py").write_text("def spawn(): pass")
    program = """
        import importlib.util, pickle, sys
        assert importlib.util.find_spec("paddle") and "sampan" not in sys.modules

        import paddle.nn.functional as F
        assert importlib.util.find_spec("paddle.io").submodule_search_locations and "sampan.io" not in sys.modules
        assert importlib.util.find_spec("paddle.absent") is None
        from paddle.io import Dataset
        import paddle, paddle.io.dataloader.collate, sampan
        assert paddle is sampan and F is sampan.nn.functional and Dataset is sampan.io.Dataset

        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == "paddle":
                real = "sampan" + name.removeprefix("paddle")
                assert module is sys.modules[real] and module.__name__ == module.__spec__.name == real, name

        assert pickle.loads(b"cpaddle.optimizer.lr\\nStepDecay\\n.") is sampan.optimizer.lr.StepDecay
        assert pickle.loads(pickle.dumps(Dataset)) is Dataset
        try:
            import paddle.absent
        except ModuleNotFoundError as error:
            print(error.name)

        sampan.__path__.append(".")
        from paddle.extra.spawn import spawn
        assert paddle.extra.spawn is spawn, "the module replaced the function that is named after it"
    """
    assert python(*RUN, "-W", "error", "-c", textwrap.dedent(program), cwd=tmp_path).stdout == "paddle.absent\n"


def test_modules_run_under_the_alias():
    assert python(*RUN, "-m", "paddle", "--version").stdout == python("-m", "sampan", "--version").stdout
    assert python(*RUN, "-m", "paddle.version").stderr == ""
    assert "No module named paddle.absent" in python(*RUN, "-m", "paddle.absent", status=1).stderr


def test_importing_stays_light():
    heavy = ["llvmlite", "multiprocessing", "sampan._formats", "sampan.io", "scipy", "tqdm"]
    program = f"import sys, sampan; print([name for name in {heavy} if name in sys.modules], 'io' in dir(sampan))"
    assert python("-c", program).stdout == "[] True\n"


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_an_installed_paddle_wins(rival):
    shutil.copy(PTH_FILE, rival)
    (rival / "sampan").symlink_to(Path(sampan.__file__).parent)
    program = f"import importlib.util as u, site; site.addsitedir({str(rival)!r}); print(u.find_spec('paddle').origin)"
    assert python("-S", "-E", "-c", program).stdout == f"{rival}/paddle/__init__.py\n"
    shutil.rmtree(rival / "paddle")
    assert python("-S", "-E", "-c", program).stdout == f"{rival}/sampan/_site/paddle/__init__.py\n"


def test_run_puts_the_alias_first_for_children_too(tmp_path, rival):
    program = """
        import multiprocessing, subprocess, sys
        import paddle

        def name():
            return paddle.__name__

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(name(), pool.apply(name), flush=True)
            subprocess.run([sys.executable, "-c", "import paddle; print(paddle.__name__)"], cwd="/")
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(program))
    assert python("-c", "import paddle; print(paddle.__name__)", PYTHONPATH=str(rival)).stdout == "paddle\n"
    assert python(*RUN, tmp_path / "train.py", PYTHONPATH=str(rival)).stdout.split() == ["sampan"] * 3


@pytest.mark.parametrize(
    ("target", "ending"),
    [
        (["tools/train.py"], "1 / 0"),
        (["-m", "tools.train"], "sys.exit(7)"),
        (["absent.py"], ""),
    ],
)
def test_run_is_plain_python(tmp_path, target, ending):
    (tmp_path / "tools").mkdir()
    report = "print(__name__, __file__, __package__, sys.argv, sys.path[0], sys.flags.optimize, sys.warnoptions)"
    (tmp_path / "tools" / "train.py").write_text(f"import sys\n{report}\n{ending}")
    arguments = [*target, "--help", "-m", "two words", "--"]
    plain = python("-W", "ignore", "-O", *arguments, cwd=tmp_path, status=None)
    ours = python("-W", "ignore", "-Om", "sampan", "run", *arguments, cwd=tmp_path, status=plain.returncode)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    assert plain.returncode != 0


def test_usage_errors():
    assert "name a script" in python(*RUN, status=2).stderr
    assert "PYTHONPATH" in python("-E", *RUN, "train.py", status=1).stderr


def test_versions():
    assert (sampan.__version__, sampan.version.major, sampan.version.cuda()) == ("3.3.1", "3", "False")
    expected = f"sampan {sampan.__sampan_version__} (PaddlePaddle 3.3.1 API)\n"
    assert python("-m", "sampan", "--version").stdout == expected


def test_info(tmp_path, rival):
    report = python("-m", "sampan", "info", SAMPAN_CACHE_DIR=str(tmp_path / "kernels"), PYTHONPATH=str(rival)).stdout
    assert str(tmp_path / "kernels") in report
    assert f"gives {rival / 'paddle'}" in report
    assert "threads" in report.lower()
    assert f"numpy {importlib.metadata.version('numpy')}" in report
