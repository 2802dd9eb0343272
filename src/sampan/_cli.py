"""The `sampan` command."""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable

import sampan
from sampan import _alias
from sampan._dialects import RELEASES
from sampan._terminal import printable

_RUN_HELP = """\
Run a Python program with `import paddle` giving Sampan, in it and in its child processes, even where PaddlePaddle
is installed. The arguments are those of `python` itself."""
_PROFILE_HELP = """\
Run a program as `sampan run` does, and then print where its time and memory went, by op and by line. One trace, for
Perfetto or chrome://tracing, has a lane for each thread of each of its processes."""
_PROGRAM = "(script.py | -m module | -c code) [argument ...]"


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="sampan", description="Runs PaddlePaddle programs on generated kernels.")
    parser.add_argument("--version", action="version", version=f"sampan {_version()}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the CPU's features, the threads, the cache and the back ends")
    inspect_parser = commands.add_parser("inspect", help="show what a checkpoint or an exported model holds")
    inspect_parser.add_argument("file", metavar="FILE", help="a file, or an exported model's prefix or folder")
    view_parser = commands.add_parser("view", help="draw an exported model, before and after fusion, as an HTML page")
    view_parser.add_argument("model", metavar="MODEL", help="an exported model's prefix, folder or file")
    view_parser.add_argument("-o", "--output", metavar="FILE", help="default: the model's name, with .html")
    view_parser.add_argument(
        "--shape", metavar="INPUT=1,3,224,224", type=_shape, action="append", default=[], help="an input's extents"
    )
    check_parser = commands.add_parser("check", help="list the Paddle names in a code base that Sampan lacks")
    check_parser.add_argument("paths", metavar="PATH", nargs="+", help="a folder, a Python file or a notebook")
    run_parser = commands.add_parser(
        "run",
        help="run a program with `import paddle` giving Sampan",
        usage=f"sampan run [--paddle {{1.8,2.4,2.6}}] {_PROGRAM}",
        description=_RUN_HELP,
    )
    profile_parser = commands.add_parser(
        "profile",
        help="run a program, and show its time and memory by op and by line",
        usage=f"sampan profile [--trace FILE] [--rows N] [--paddle {{1.8,2.4,2.6}}] {_PROGRAM}",
        description=_PROFILE_HELP,
    )
    profile_parser.add_argument("--trace", metavar="FILE", default="sampan_trace.json", help="default: %(default)s")
    profile_parser.add_argument("--rows", metavar="N", type=int, default=15, help="of a table (default: %(default)s)")
    for each in (run_parser, profile_parser):
        each.add_argument("--paddle", choices=RELEASES, help="give the results of an older release of PaddlePaddle")
    ours = _own_arguments(arguments)
    parsed, program = parser.parse_args(arguments[:ours]), arguments[ours:]
    if parsed.command in ("run", "profile") and not program:
        commands.choices[parsed.command].error("name a script, or a module after -m")
    if parsed.command == "run":
        return _run(program, parsed.paddle)
    if parsed.command == "profile":
        if parsed.rows < 1:
            profile_parser.error(f"--rows must be positive, not {parsed.rows}")
        return _profile(program, parsed.paddle, parsed.trace, parsed.rows)
    if parsed.command == "view":
        return _view(parsed.model, parsed.output, dict(parsed.shape))
    if parsed.command == "check":
        return _check(parsed.paths)
    return _inspect(parsed.file) if parsed.command == "inspect" else _info()


def _version() -> str:
    return f"{sampan.__sampan_version__} (PaddlePaddle {sampan.__version__} API)"


def _own_arguments(arguments: list[str]) -> int:
    """How many come before the program. argparse would claim the program's own options, so it never sees them."""
    options = {"run": ["--paddle"], "profile": ["--paddle", "--rows", "--trace"]}.get("".join(arguments[:1]))
    count = 1
    while options and count < len(arguments) and arguments[count].partition("=")[0] in options:
        count += 1 if "=" in arguments[count] else 2
    return count if options and arguments[count : count + 1] not in (["-h"], ["--help"]) else len(arguments)


def _python(arguments: list[str], dialect: str | None) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment of an interpreter in which `import paddle` gives Sampan."""
    if sys.flags.ignore_environment:
        sys.exit("sampan run: the alias travels in PYTHONPATH, which Python ignores under -E and -I. Drop that option.")
    search_path = os.pathsep.join(filter(None, [_alias.FOLDER, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path} | ({"SAMPAN_PADDLE": dialect} if dialect else {})
    return [sys.executable, *_interpreter_options(), *arguments], environment


def _run(arguments: list[str], dialect: str | None) -> int:
    """Hand over to a fresh interpreter: argv, tracebacks, signals and exit status are then Python's own."""
    command, environment = _python(arguments, dialect)
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)


def _profile(arguments: list[str], dialect: str | None, trace: str, rows: int) -> int:
    """The status is the program's. One that fails, or that Ctrl-C ends, still gets its report."""
    from sampan.profiler import _job

    if not trace or os.path.isdir(trace):  # better said now than after the run
        sys.exit(f"sampan profile: --trace must name a file, not the folder {trace!r}.")
    if trace.endswith(".py"):
        sys.exit(f"sampan profile: the trace would replace {trace}. Name its file, as in --trace run.json.")
    command, environment = _python(arguments, dialect)
    with tempfile.TemporaryDirectory(prefix="sampan-profile-", ignore_cleanup_errors=True) as folder:
        with subprocess.Popen(command, env=environment | _job.environment(folder, rows)) as program:
            # The terminal sends Ctrl-C to the program as well, but a `kill` reaches only this process.
            interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
            terminate = signal.signal(signal.SIGTERM, lambda *_: program.terminate())
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
        status = program.returncode if program.returncode >= 0 else 128 - program.returncode
        if not (tables := _job.tables(folder)):
            print("sampan profile: nothing was recorded. The program ran no op, or was killed.", file=sys.stderr)
            return status
        try:
            _job.merge(folder, trace)
        except OSError as error:
            print(f"sampan profile: cannot write the trace: {error}", file=sys.stderr)
            status = status or 1
        else:
            tables.append(f"The trace is in {trace}. Open it in Perfetto or chrome://tracing.")
    _show(["", *tables])
    return status


def _interpreter_options() -> list[str]:
    """The `-u -X dev` of `python -u -X dev -m sampan run ...`."""
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1].endswith("m"):
        joined = options.pop().removesuffix("m")  # -um is -u -m
        if joined != "-":
            options.append(joined)
    return options


def _show(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        for line in lines:
            print(line.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would complain when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _inspect(path: str) -> int:
    from sampan._inspect import describe

    try:
        _show(describe(path))
    except (ValueError, NotImplementedError, OSError) as error:
        sys.stdout.flush()
        print(printable(str(error)), file=sys.stderr)
        return 1
    return 0


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.rpartition("=")
    numbers = extents.strip("[]() ").replace("x", " ").replace(",", " ").split()
    if not name or not all(number.isdecimal() for number in numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is not an input's name and its extents, as in image=1,3,224,224")
    return name, list(map(int, numbers))


def _view(model: str, output: str | None, shapes: dict[str, list[int]]) -> int:
    from sampan._view import write

    name = os.path.basename(os.path.abspath(model))
    output = output or (os.path.splitext(name)[0] if os.path.isfile(model) else name) + ".html"
    try:
        notes = write("sampan view", model, output, shapes, None)
    except (ValueError, NotImplementedError, OSError, MemoryError) as error:
        print(printable(str(error)), file=sys.stderr)
        return 1
    _show(map(printable, [*notes, f"Wrote {output}. Open it in a browser."]))
    return 0


def _check(paths: list[str]) -> int:
    from sampan._scan import report

    lines, status = report(paths)
    _show(map(printable, lines))
    return status


def _info() -> int:
    from sampan._engine.backends.report import describe

    facts = {
        "sampan": _version(),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "libraries": ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "llvmlite")),
        "import paddle": _what_paddle_is(),
        **describe(),
    }
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:<{width}}  {value}")
    return 0


def _what_paddle_is() -> str:
    spec = importlib.util.find_spec(_alias.ALIAS)
    if spec is None or spec.origin is None:
        return "fails here; use `sampan run` or `import sampan as paddle`"
    if os.path.realpath(spec.origin).startswith(os.path.realpath(os.path.dirname(_alias.FOLDER)) + os.sep):
        return "gives Sampan"
    return f"gives {os.path.dirname(spec.origin)}; use `sampan run` or `import sampan as paddle`"
