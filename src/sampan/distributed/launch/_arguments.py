"""The launcher's flags, and the variables that stand in for them."""

from __future__ import annotations

import argparse
import logging
import os
from collections.abc import Sequence
from typing import Any

from sampan._engine.comm import wire
from sampan._engine.comm.node import Request

_VARIABLES = {"host": "POD_IP", "servers": "PADDLE_SERVERS_ENDPOINTS", "trainers": "PADDLE_TRAINERS_ENDPOINTS"}
_REFUSED = {
    "servers": "parameter servers", "trainers": "parameter servers", "server_num": "parameter servers",
    "trainer_num": "parameter servers", "auto_parallel_config": "automatic parallelism",
    "auto_tuner_json": "automatic parallelism",
}  # fmt: skip


def _truth(text: str) -> bool:
    if text.lower() not in ("1", "0", "true", "false", "yes", "no", "on", "off"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}")
    return text.lower() in ("1", "true", "yes", "on")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m paddle.distributed.launch",
        description="Runs a script as the ranks of a job. The variable PADDLE_<FLAG> stands in for a flag.",
        allow_abbrev=False,
    )

    def flag(name: str, kind: Any, default: Any, text: str = argparse.SUPPRESS, *aliases: str) -> None:
        given = os.environ.get(_VARIABLES.get(name, f"PADDLE_{name.upper()}"))
        parser.add_argument(f"--{name}", *aliases, dest=name, type=kind, default=given or default, help=text)

    flag("nproc_per_node", int, None, "ranks on this host (default: 1, or one per device)")
    flag("devices", str, None, "a list of GPUs such as 0,1: one rank for each", "--gpus", "--xpus", "--npus")
    flag("nnodes", str, None, "hosts in the job, each with a launcher (default: 1)")
    flag("master", str, None, "host:port at which the launchers meet")
    flag("ips", str, None, "all hosts' addresses, in place of --master and --nnodes")
    flag("rank", int, -1, "this host's number (default: the master is 0, and the rest follow by address)")
    flag("host", str, None, "this host's address")
    flag("sort_ip", _truth, False, "number the hosts by address alone")
    flag("start_port", int, 6070, "the master's port with --ips (default: 6070)")
    flag("job_id", str, "default", "tells jobs apart that use one port")
    flag("log_dir", str, "log", "the folder for workerlog.N (default: log)")
    flag("log_level", str.upper, "INFO", "how much the launcher says (default: INFO)")
    flag("log_overwrite", _truth, False, "empty the logs first")
    flag("max_restart", int, None, "how often to start a failed job again (default: 0)")
    flag("elastic_level", int, -1, "1 makes the default of --max_restart 3")
    flag("elastic_timeout", int, 30, "seconds to wait for the other hosts at a restart (default: 30)")
    flag("run_mode", str, "collective")
    for name in ("legacy", "auto_cluster_config", "enable_gpu_log"):
        flag(name, _truth, False)
    for name in (*_REFUSED, "gloo_port", "with_gloo"):
        flag(name, str, None)
    parser.add_argument("script", help="a Python file, or any program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def _request(options: argparse.Namespace) -> Request:
    lacking = {name: what for name, what in _REFUSED.items() if getattr(options, name)}
    lacking |= {"auto_cluster_config": "automatic parallelism"} if options.auto_cluster_config else {}
    lacking |= {"run_mode": f"the mode {options.run_mode}"} if options.run_mode != "collective" else {}
    lacking |= {"nnodes": "a changing number of nodes"} if len(set((options.nnodes or "").split(":"))) > 1 else {}
    lacking |= {"master": "etcd"} if (options.master or "").startswith("etcd") else {}
    for name, what in lacking.items():
        raise ValueError(f"--{name} is refused: Sampan has no support for {what}.")

    hosts = [host.strip() for host in (options.ips or "").split(",") if host.strip()]
    given = (options.nnodes or str(len(hosts) or 1)).split(":")[0]
    nodes = int(given) if given.isdecimal() else 0
    ranks = options.nproc_per_node
    ranks = len((options.devices or "0").split(",")) if ranks is None else ranks
    if min(nodes, ranks) < 1 or (hosts and nodes != len(hosts)):
        raise ValueError(f"--nnodes and --nproc_per_node must be positive and fit --ips, but are {given} and {ranks}.")
    index = options.rank
    if hosts and index < 0:
        ours = [at for at, host in enumerate(hosts) if host == options.host]
        if len(ours := ours or [at for at, host in enumerate(hosts) if wire.is_local(host)]) != 1:
            raise ValueError(f"{len(ours)} of --ips {options.ips} are this host's. Say which it is with --rank.")
        index = ours[0]
    if index not in range(-1, nodes):
        raise ValueError(f"--rank must be below --nnodes, {nodes}, but is {index}.")
    if nodes > 1 and not (options.master or hosts):
        raise ValueError(f"--nnodes {nodes} needs --master host:port or --ips.")
    master = (hosts[0], options.start_port) if hosts else (wire.LOOPBACK, 0)
    master = wire.split_address("--master", options.master.removeprefix("http://")) if options.master else master
    master = (wire.LOOPBACK, master[1]) if nodes == 1 else master
    host = hosts[index] if hosts else options.host
    return Request(ranks, master, nodes, index, host, options.job_id, options.start_port, options.sort_ip)


def parse(argv: Sequence[str] | None) -> tuple[argparse.Namespace, Request, list[str]]:
    """The flags, what they ask of the job, and the flags that nobody knows."""
    parser = _parser()
    options, unknown = parser.parse_known_args(argv)
    if options.max_restart is None:
        options.max_restart = 3 if options.elastic_level > 0 else 0
    try:
        logging.getLogger("sampan.launch").setLevel(options.log_level)
        return options, _request(options), unknown
    except ValueError as error:
        parser.error(str(error))
