"""The `sampan` command."""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import sys

import sampan
from sampan import _alias
from sampan._dialects import RELEASES

_RUN_HELP = """\
Run a Python program with `import paddle` giving Sampan, in it and in its child processes, even where PaddlePaddle
is installed. The arguments are those of `python` itself."""


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="sampan", description="Runs PaddlePaddle programs on generated kernels.")
    parser.add_argument("--version", action="version", version=f"sampan {_version()}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the CPU's features, the threads, the cache and the back ends")
    inspect_parser = commands.add_parser("inspect", help="show what a checkpoint or an exported model holds")
    inspect_parser.add_argument("file", metavar="FILE", help="a file, or an exported model's prefix or folder")
    run_parser = commands.add_parser(
        "run",
        help="run a program with `import paddle` giving Sampan",
        usage="sampan run [--paddle {1.8,2.4,2.6}] (script.py | -m module | -c code) [argument ...]",
        description=_RUN_HELP,
    )
    run_parser.add_argument("--paddle", choices=RELEASES, help="give the results of an older release of PaddlePaddle")
    # argparse would claim the program's own options, so it never sees them.
    option = "".join(arguments[1:2])
    ours = 3 if option == "--paddle" else 2 if option.startswith("--paddle=") else 1
    if arguments[:1] == ["run"] and arguments[ours : ours + 1] not in ([], ["-h"], ["--help"]):
        return _run(arguments[ours:], parser.parse_args(arguments[:ours]).paddle)
    parsed = parser.parse_args(arguments)
    if parsed.command == "run":
        run_parser.error("name a script, or a module after -m")
    return _inspect(parsed.file) if parsed.command == "inspect" else _info()


def _version() -> str:
    return f"{sampan.__sampan_version__} (PaddlePaddle {sampan.__version__} API)"


def _run(arguments: list[str], dialect: str | None) -> int:
    """Hand over to a fresh interpreter: argv, tracebacks, signals and exit status are then Python's own."""
    if sys.flags.ignore_environment:
        sys.exit("sampan run: the alias travels in PYTHONPATH, which Python ignores under -E and -I. Drop that option.")
    search_path = os.pathsep.join(filter(None, [_alias.FOLDER, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path} | ({"SAMPAN_PADDLE": dialect} if dialect else {})
    command = [sys.executable, *_interpreter_options(), *arguments]
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)


def _interpreter_options() -> list[str]:
    """The `-u -X dev` of `python -u -X dev -m sampan run ...`."""
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1].endswith("m"):
        joined = options.pop().removesuffix("m")  # -um is -u -m
        if joined != "-":
            options.append(joined)
    return options


def _inspect(path: str) -> int:
    from sampan._inspect import describe, printable

    encoding = sys.stdout.encoding or "utf-8"
    try:
        for line in describe(path):
            print(line.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would complain when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, NotImplementedError, OSError) as error:
        sys.stdout.flush()
        print(printable(str(error)), file=sys.stderr)
        return 1
    return 0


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
