"""The manual is true: its snippets and commands run, and its links, paths, names and options exist.

A ```python block runs with the others of its page, in the setting that manual/reader.py gives it. Each command of a
```sh block, or after `$ `, then runs in the same folder. Any other block must be in NOT_RUN.
"""

import contextlib
import functools
import os
import pkgutil
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from manual import pages
from manual.pages import PAGES, ROOT
from sampan import _alias, _cli
from sampan.distributed.launch import _arguments

INSTALLS = "needs a package index; its extras are checked"
IN_CI = "is a step of .ci/run"
COMPARED = "printed output, which manual/reader.py compares with the real one"
# By page and first words.
NOT_RUN = {
    ("README.md", "pip install"): INSTALLS,
    ("README.md", "python examples/mnist.py"): IN_CI,
    ("README.md", "pytest -n 2"): IN_CI,
    ("architecture.md", "src/sampan/"): "a map of the source; its folders are checked",
    ("architecture.md", ".pdmodel <->"): "a diagram",
    ("composite-autodiff.md", "prim off"): COMPARED,
    ("data-parallel.md", "python -m paddle.distributed.launch --nnodes"): "needs another host; its flags are checked",
    ("data-parallel.md", "srun"): "needs Slurm; tests/distributed starts ranks with its variables",
    ("data-parallel.md", "env:"): "needs Kubernetes; its variables are checked",
    ("debugging.md", "Line Summary"): "printed times, which differ in every run",
    ("debugging.md", "RuntimeError: sqrt_grad"): COMPARED,
    ("debugging.md", "Sampan's own frames"): COMPARED,
    ("files.md", "ValueError: paddle.load"): COMPARED,
    ("gpu.md", "pip install"): INSTALLS,
    ("reliability.md", "sampan run benchmarks/soak.py"): "takes 100,000 steps",
    ("reliability.md", "sampan run benchmarks/ctrl_c.py"): "measures time, on large tensors",
    ("static-graphs.md", "IndexError: in op"): COMPARED,
}
PLACEHOLDERS = {"COUNT": "1", "FIRST_SEED": "0", "MODEL": "model", "FILE": "page.html", "...": ""}
STATUSES = {"sampan check project/": 1}  # of the commands that are shown failing
# What the commands of a page call train.py.
TRAIN = {
    "data-parallel.md": """
import contextlib, os, paddle
from manual import reader

machine = contextlib.ExitStack()  # never closed, since a rank leaves its job at exit
if "--gpus" in os.environ["COMMAND"]:
    from cuda.simulation import simulated

    os.environ["TMPDIR"] = os.getcwd()
    machine.enter_context(simulated("reference", gpus=4))
    paddle.set_device("gpu")
reader.run("data-parallel.md")
assert paddle.distributed.get_world_size() == 4
""",
    "debugging.md": "import paddle\npaddle.nn.Linear(4, 2)(paddle.ones([8, 4])).sum().backward()\n",
    "fluid.md": """
import paddle.fluid as fluid

total = fluid.layers.reduce_sum(fluid.layers.fill_constant([3], "float32", 2) + fluid.data("x", [3]))
assert fluid.Executor(fluid.CPUPlace()).run(feed={"x": [1.0, 2.0, 3.0]}, fetch_list=[total])[0][0] == 12
""",
}


def _excuse(page, piece):
    return next((key for key in NOT_RUN if key[0] == page and piece.text.startswith(key[1])), None)


def _to_run(page):
    return [piece for piece in pages.pieces(page) if not _excuse(page, piece)]


def _code(page):
    """Commands and names, whether in blocks or in sentences."""
    return pages.spans(page) + [piece.text for piece in pages.pieces(page) if piece.kind == "command"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """As if this Python's virtual environment were active."""
    spare = tmp_path_factory.mktemp("bin") / "sampan"  # for a clone that is not installed
    spare.write_text('#!/bin/sh\nexec python -m sampan "$@"\n')
    spare.chmod(0o755)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PADDLE_", "FLAGS_"))}
    if variables.pop("PYTHONDONTWRITEBYTECODE", None):  # or each process would compile the package anew
        variables["PYTHONPYCACHEPREFIX"] = str(tmp_path_factory.getbasetemp() / "bytecode")
    return variables | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(spare.parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([_alias.FOLDER, str(ROOT / "tests")]),
        "OMP_NUM_THREADS": "1",
        "SAMPAN_KERNELS": "reference",
    }


@pytest.fixture(scope="module")
def reader(environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "manual.reader"], env=environment, **pipes) as process:
        yield process


def _shell(command, folder, environment):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    variables = environment | {"COMMAND": command}
    with subprocess.Popen(command, shell=True, cwd=folder, env=variables, start_new_session=True, **streams) as process:
        try:
            printed = process.communicate(timeout=pages.PATIENCE)[0]
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == STATUSES.get(command, 0), f"{command}\n{printed}"
    return printed


@pytest.mark.parametrize("page", [page for page in PAGES if _to_run(page)])
def test_snippets_and_commands_run(page, reader, environment, tmp_path):
    found = _to_run(page)
    assert not [piece for piece in found if piece.kind == "text"], "tag it as python or sh, or list it in NOT_RUN"
    (folder := tmp_path / page).mkdir()
    for name in ("examples", "benchmarks", "tools"):
        (folder / name).symlink_to(ROOT / name)
    print(folder, file=reader.stdin, flush=True)
    assert reader.stdout.readline() == "0\n", (folder / "output").read_text()
    if page in TRAIN:
        (folder / "train.py").write_text(TRAIN[page])
    for piece in found:
        if piece.kind == "command":
            words = [word.strip("[]") for word in piece.text.split(" ")]  # so optional arguments are given too
            command = " ".join(PLACEHOLDERS.get(word, word) for word in words)
            pages.assert_shown(piece.output, _shell(command, folder, environment))


def test_no_excuse_is_left_over():
    assert set(NOT_RUN) <= {_excuse(page, piece) for page in PAGES for piece in pages.pieces(page)}
    assert all(start in (ROOT / ".ci/run").read_text() for (_, start), why in NOT_RUN.items() if why == IN_CI)


def test_links_and_anchors_resolve():
    broken = []
    for page, path in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]+`", "", pages.prose(path))):
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in pages.anchors(target)):
                broken.append((page, link))
    assert not broken


def test_the_readme_lists_every_page():
    table = re.findall(r"^\| \[.*\]\(docs/(.*?)\)", PAGES["README.md"].read_text("utf-8"), re.M)
    assert sorted(table) == sorted(set(PAGES) - {"README.md"})


def test_paths_exist():
    pattern = r"(?<![\w/])(?:src|tests|tools|benchmarks|examples)/[\w/.*]*"
    named = {(page, path) for page in PAGES for code in _code(page) for path in re.findall(pattern, code)}
    assert named
    assert not [(page, path) for page, path in named if not list(ROOT.glob(path.rstrip("/")))]


def test_the_map_of_the_source_shows_real_folders():
    (layout,) = [piece.text for piece in pages.pieces("architecture.md") if piece.text.startswith("src/sampan/")]
    real = {path.name for path in (ROOT / "src").rglob("*") if path.is_dir()} | {"src", "tools"}
    assert set(re.findall(r"(\w+)/", layout)) <= real


def test_extras_exist():
    declared = (ROOT / "pyproject.toml").read_text("utf-8").partition("[project.optional-dependencies]")[2]
    extras = set(re.findall(r"^(\w+) = ", declared.partition("\n[")[0], re.M))
    named = [names for page in PAGES for code in _code(page) for names in re.findall(r'install "\.\[(.*?)\]', code)]
    assert set(",".join(named).split(",")) <= extras


def test_options_are_known_to_the_parsers(capsys):
    @functools.cache
    def usage(command):
        with pytest.raises(SystemExit) as exit_:
            _cli.main([command, "--help"])
        assert exit_.value.code == 0, f"there is no `sampan {command}`"
        return capsys.readouterr().out

    for code in [code for page in PAGES for code in _code(page)]:
        ours, launcher, flags = code.partition("-m paddle.distributed.launch")
        if launcher and flags:
            _arguments._parser().parse_args(shlex.split(flags))
        if found := re.match(r"sampan (\w+)(.*?)(\w+\.py.*)?$", ours):
            assert set(re.findall(r"--[\w-]+", found[2])) <= set(re.findall(r"--[\w-]+", usage(found[1]))), code
        if found := re.search(r"(?:python|run) ((?:benchmarks|tools|examples)/\S+\.py)(.*)", code):
            script = (ROOT / found[1]).read_text("utf-8")
            assert all(re.search(f'"(--)?{name}"', script) for name in re.findall(r"--([\w-]+)", found[2])), code


def test_variables_and_flags_are_read_somewhere():
    pattern = re.compile(r"\b(?:SAMPAN|PADDLE|FLAGS)_\w*[A-Za-z0-9]\b")
    files = [*(ROOT / "src").rglob("*.py"), *(ROOT / "tests/cuda").glob("*.py")]
    source = "".join(path.read_text("utf-8") for path in files)
    named = {name for path in PAGES.values() for name in pattern.findall(path.read_text("utf-8"))}
    assert not [name for name in named if name.removeprefix("FLAGS_") not in source]


def test_names_exist():
    missing = []
    for page in set(PAGES) - {"compatibility.md", "differences.md"}:  # which also name what Sampan lacks
        for name in {found[1] for code in pages.spans(page) if (found := re.match(r"paddle((\.\w+)+)", code))}:
            with contextlib.suppress(ImportError, AttributeError):
                pkgutil.resolve_name(f"sampan{name}")
                continue
            missing.append((page, name))
    assert not missing
