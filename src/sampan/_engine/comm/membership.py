"""Which rank of which job this process is, as the environment tells it."""

from __future__ import annotations

import os
import re
import socket
from typing import Literal, NamedTuple

from sampan._engine.comm import wire

# Set by a launcher for its ranks: where its coordinator listens, and the secret that admits them.
ADDRESS, SECRET = "SAMPAN_COORDINATOR", "SAMPAN_JOB_SECRET"

Starter = Literal["paddle", "mpi", "slurm", "nobody"]
_VARIABLES: tuple[tuple[Starter, str, str], ...] = (
    ("paddle", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
    ("mpi", "PMI_RANK", "PMI_SIZE"),
    ("mpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class Membership(NamedTuple):
    starter: Starter
    rank: int
    size: int


def integer(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip()
    if value and not value.isdecimal():
        raise ValueError(f"{variable} is {value!r}, but must be a whole number.")
    return int(value) if value else default


def current() -> Membership:
    for starter, rank, size in _VARIABLES:
        if size in os.environ:
            return Membership(starter, integer(rank, 0), integer(size, 1))
    return Membership("nobody", integer("PADDLE_TRAINER_ID", 0), 1)


def timeout() -> float:
    """The seconds for which a rank waits for the others."""
    return integer("PADDLE_PG_TIMEOUT", 1_800_000) / 1000


class Rendezvous(NamedTuple):
    host: str
    port: int
    key: str  # tells this job's ranks from strangers
    hosted: bool  # a launcher runs the coordinator; otherwise rank 0 does


def rendezvous(member: Membership) -> Rendezvous:
    """Where ranks that no MPI launcher started find each other."""
    get = os.environ.get
    if address := get(ADDRESS):
        return Rendezvous(*wire.split_address(ADDRESS, address), get(SECRET, ""), True)
    if member.starter == "slurm":
        job, step = integer("SLURM_JOB_ID", 0), integer("SLURM_STEP_ID", 0)
        one_host = integer("SLURM_STEP_NUM_NODES", 1) == 1
        host = wire.LOOPBACK if one_host else get("MASTER_ADDR") or _first_host(get("SLURM_STEP_NODELIST", ""))
        port = integer("MASTER_PORT", 20_000 + (job * 16 + step) % 10_000)
        return Rendezvous(host, port, f"slurm {job}.{step}", False)

    if "PADDLE_TRAINER_ID" not in os.environ or member.rank >= member.size:
        raise ValueError(
            f"init_parallel_env: PADDLE_TRAINER_ID must be from 0 to {member.size - 1}, since PADDLE_TRAINERS_NUM is "
            f"{member.size}, but it is {get('PADDLE_TRAINER_ID')!r}."
        )
    listed = get("PADDLE_TRAINER_ENDPOINTS", "")
    endpoints = [wire.split_address("PADDLE_TRAINER_ENDPOINTS", part) for part in listed.split(",") if part.strip()]
    if get("MASTER_ADDR") and get("MASTER_PORT"):
        host, port = os.environ["MASTER_ADDR"], integer("MASTER_PORT", 0)
    elif master := get("PADDLE_MASTER"):
        host, port = wire.split_address("PADDLE_MASTER", master)
    elif endpoints:
        host, port = endpoints[0]
    else:
        raise ValueError(
            "init_parallel_env: nothing says where rank 0 is. Set PADDLE_MASTER=host:port or PADDLE_TRAINER_ENDPOINTS, "
            "or start the script with `python -m paddle.distributed.launch`."
        )
    one_host = {name for name, _ in endpoints} == {host} and wire.is_local(host)
    key = f"{get('PADDLE_JOB_ID', 'default')} {endpoints}"
    return Rendezvous(wire.LOOPBACK if one_host else host, port, key, False)


def _first_host(nodelist: str) -> str:
    """Of a Slurm list such as gpu[03-05,09],cpu1."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodelist).split(",")[0]


def host_identity() -> str:
    """Equal for ranks that share memory and a loopback interface. Containers on one kernel do not."""
    parts = [socket.gethostname()]
    for path in ("/proc/self/ns/net", "/proc/self/ns/ipc", "/proc/self/ns/pid", "/dev/shm"):
        if os.path.exists(path):
            status = os.stat(path)
            parts.append(f"{status.st_dev}:{status.st_ino}")
    return f"{kernel_identity()} {' '.join(parts)}"


def kernel_identity() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return socket.gethostname()
