"""The launcher's course: meet the other hosts, run the ranks, and on a failure end them and perhaps start again."""

from __future__ import annotations

import argparse
import logging
import re
import shutil
import signal
import socket
import sys
from pathlib import Path
from types import FrameType
from typing import NoReturn

from sampan._engine.comm import membership, wire
from sampan._engine.comm.node import Node, NotFormed, Request
from sampan.distributed._environment import gpu_variables
from sampan.distributed.launch import _arguments
from sampan.distributed.launch._ranks import Ranks

__all__ = ["launch"]

_log = logging.getLogger("sampan.launch")


class _Signalled(BaseException):
    pass


def _on_signal(number: int, _: FrameType | None) -> NoReturn:
    raise _Signalled(number)


def _command(options: argparse.Namespace) -> list[str]:
    script = options.script
    is_python = script.endswith((".py", ".pyz"))
    if not (Path(script).is_file() if is_python else shutil.which(script)):
        raise NotFormed(f"{script} is not a Python file or a program that can be run")
    return [*[sys.executable, "-u"] * is_python, script, *options.arguments]


def _listener(request: Request, must_lead: bool) -> socket.socket | None:
    """Unless the nodes are numbered, the master is whichever launcher can take its address."""
    host, port = request.master
    if not must_lead and (request.index > 0 or not wire.is_local(host)):
        return None
    try:
        return wire.listen(host, port)
    except OSError as error:
        if must_lead:
            raise NotFormed(f"the master cannot listen at {host}:{port} ({error})") from None
        return None


def _attempt(node: Node, request: Request, options: argparse.Namespace, number: int) -> int:
    """Runs this host's ranks once, and returns a status for the launcher."""
    ranks, status, verdict = Ranks(Path(options.log_dir)), 0, {}
    try:
        for local in range(request.ranks):
            environment = node.environment(local) | {"PADDLE_RESTART_COUNT": str(number)}
            environment |= gpu_variables(options.devices, local)
            ranks.start(_command(options), environment, overwrite=options.log_overwrite and not number)
        _log.info("node %d has started %d ranks. Their logs are in %s.", node.index, request.ranks, options.log_dir)
        while not (verdict := node.verdict(0.05)):
            ranks.echo()
            for local, code in ranks.newly_ended():
                status = status or code
                node.exited(local, code)
    except _Signalled as signalled:
        node.fail(f"the launcher of node {node.index} was interrupted by {signal.Signals(signalled.args[0]).name}")
        ranks.signal(signalled.args[0])
        raise
    except OSError as error:
        node.fail(f"the launcher of node {node.index} failed: {error}")
        raise
    finally:
        try:
            if "done" not in verdict:
                ranks.end()
        finally:
            ranks.close()
            node.close()
    if "done" in verdict:
        return 0
    culprit = re.search(r"ranks? (\d+)", verdict["failed"])
    if culprit and (local := int(culprit[1]) - node.first_rank) in range(1, request.ranks):
        _log.error("%s ends with:\n%s", ranks.log(local), ranks.tail(local))
    _log.error("the job failed: %s.", verdict["failed"].rstrip("."))
    return status if status > 0 else 1


def _run(options: argparse.Namespace, request: Request) -> int:
    _command(options)
    Path(options.log_dir).mkdir(parents=True, exist_ok=True)
    listener = _listener(request, request.nodes == 1 or request.index == 0)
    if request.nodes > 1:
        _log.info("waiting for %d nodes to meet at %s:%d.", request.nodes, *request.master)
    status = _attempt(Node(request, listener, membership.timeout()), request, options, 0)
    for number in range(1, options.max_restart + 1):
        if status == 0:
            break
        _log.warning("restart %d of %d.", number, options.max_restart)
        node = Node(request, listener and _listener(request, True), options.elastic_timeout)
        status = _attempt(node, request, options, number)
    return status


def launch() -> NoReturn:
    """Runs the command line's script as the ranks of a job, and exits with its status."""
    options, request, unknown = _arguments.parse(None)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("launch: %(message)s"))
    _log.addHandler(handler)
    _log.propagate = False
    if unknown:
        _log.warning("these flags are unknown, and have no effect: %s", " ".join(unknown))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _on_signal)
    try:
        sys.exit(_run(options, request))
    except (NotFormed, OSError) as error:
        _log.error("%s.", error)
        sys.exit(1)
    except _Signalled as signalled:
        _log.error("interrupted by %s. The ranks have been ended.", signal.Signals(signalled.args[0]).name)
        sys.exit(128 + signalled.args[0])
