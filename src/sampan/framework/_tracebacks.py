"""Leaves Sampan's frames out of the tracebacks that Python prints, unless FLAGS_call_stack_level is 2 or more.

The exception itself keeps every frame, for debuggers and for `traceback`.
"""

from __future__ import annotations

import opcode
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any

from sampan._engine.core import origins

level = 1
_NOTE = "Sampan's own frames are hidden. FLAGS_call_stack_level=2 shows them."
_BENEATH = ("numpy", "scipy", "llvmlite", "cupy", "mpi4py")  # a failure in these is not the end of the user's code
_RAISE = opcode.opmap["RAISE_VARARGS"]


def set_level(value: int) -> None:
    global level
    level = value


def _file(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def _is_users(entry: TracebackType) -> bool:
    package = entry.tb_frame.f_globals.get("__name__", "")
    return origins.is_users(_file(entry)) and str(package).partition(".")[0] not in _BENEATH


def _explains_itself(error: BaseException, last: TracebackType) -> bool:
    """Whether a `raise` of ours wrote the message, or the system did, of a file.

    Anything else may be our fault, and then the frames are the clue.
    """
    if not isinstance(error, Exception) or (isinstance(error, OSError) and error.filename is not None):
        return True
    is_check = isinstance(error, AssertionError) and (not error.args or "_engine" in _file(last))
    return origins.is_ours(_file(last)) and last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE and not is_check


def _shortened(error: BaseException) -> TracebackType | None:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    users = [at for at, entry in enumerate(entries) if _is_users(entry)]
    if not users:
        return error.__traceback__
    # What Python's library did on our behalf, as contextlib does, goes with our frames.
    end = len(entries) if _explains_itself(error, entries[-1]) else users[-1]
    kept, inside = [], False
    for at, entry in enumerate(entries):
        inside = origins.is_ours(_file(entry)) or (inside and at not in users)
        if not inside or at >= end:
            kept.append(entry)
    if len(kept) == len(entries):
        return error.__traceback__
    result = None
    for entry in reversed(kept):
        result = TracebackType(result, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return result


def _related(error: BaseException | None) -> list[BaseException]:
    found: dict[int, BaseException] = {}
    pending = [error]
    while pending:
        if isinstance(each := pending.pop(), BaseException) and id(each) not in found:
            found[id(each)] = each
            members = getattr(each, "exceptions", ())
            pending += [each.__cause__, each.__context__, *(members if isinstance(members, tuple) else ())]
    return list(found.values())


@contextmanager
def _hidden(error: BaseException | None) -> Iterator[bool]:
    """Shortens the tracebacks of an error and of its causes for a while. Yields whether any frame went."""
    whole = [(each, each.__traceback__) for each in _related(error)] if level < 2 else []
    for each, _ in whole:
        BaseException.with_traceback(each, _shortened(each))  # a frozen dataclass refuses assignment
    try:
        yield any(each.__traceback__ is not traceback for each, traceback in whole)
    finally:
        for each, traceback in whole:
            BaseException.with_traceback(each, traceback)


def formatted(error: BaseException | None = None) -> str:
    """As Python would print it, for a process that sends its error to another. By default, the one being handled."""
    from traceback import format_exception

    with _hidden(error := sys.exc_info()[1] if error is None else error):
        return "".join(format_exception(error))


def _print(error: Any, traceback: TracebackType | None, show: Callable[[TracebackType | None], Any]) -> None:
    with _hidden(error) as shorter:
        if shorter and sys.stderr is not None:
            with suppress(OSError, ValueError):
                print(_NOTE, file=sys.stderr)
        show(error.__traceback__ if shorter else traceback)


def install() -> None:
    """Only Python's own hooks are wrapped: a crash reporter that came first wants every frame."""
    main, other = sys.excepthook, threading.excepthook

    def in_main(kind: Any, error: Any, traceback: Any) -> None:
        _print(error, traceback, lambda shown: main(kind, error, shown))

    def in_other(given: Any) -> None:
        kind, error, traceback, thread = given
        noted = None if kind is SystemExit else error  # Python prints nothing for that one
        _print(noted, traceback, lambda shown: other(threading.ExceptHookArgs((kind, error, shown, thread))))

    if main is sys.__excepthook__ or getattr(main, "__module__", "") == "apport_python_hook":  # Ubuntu's default
        sys.excepthook = in_main
    if other is threading.__excepthook__:
        threading.excepthook = in_other
