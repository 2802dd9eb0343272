"""Loading, starting and stopping MPI."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import socket
import struct
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sampan._engine.core import errors

_SIOCGIFADDR = 0x8915


@functools.cache
def library() -> Any:
    """`mpi4py.MPI`, not yet started."""
    try:
        import mpi4py

        if "mpi4py.MPI" not in sys.modules:
            mpi4py.rc.initialize = mpi4py.rc.finalize = False
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "Training on several processes needs MPI. Install Sampan with its `distributed` extra: in its folder, "
            f'run pip install ".[distributed]". ({error})'
        ) from error
    return MPI


def speaks_pmi() -> bool:
    """Whether the library can be started by our coordinator. Open MPI needs a launcher of its own."""
    return bool(library().get_vendor()[0] != "Open MPI")


def _natively(function: str, *arguments: Any) -> None:
    """mpi4py would hold the GIL in these, and shut out the threads that must answer and watch meanwhile."""
    if status := getattr(ctypes.CDLL(library().__file__), function)(*arguments):
        raise errors.precondition_not_met("init_parallel_env", f"{function} failed with MPI error {status}.")


@contextlib.contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def _interface_of(address: str) -> str | None:
    if sys.platform != "linux":
        return None
    import fcntl

    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # it has no address
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address:
                    return name
    return None


def network_settings(one_host: bool, address: str | None) -> dict[str, str]:
    """Keeps one host's job off the network, and others' on the interface that leads to the coordinator.

    The user's own settings for UCX or libfabric win, and so does InfiniBand.
    """
    chosen = os.environ.get("GLOO_SOCKET_IFNAME") or os.environ.get("NCCL_SOCKET_IFNAME", "")
    interface = chosen if chosen in dict(socket.if_nameindex()).values() else address and _interface_of(address)
    settings = {}
    if one_host:
        settings = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo", "OMPI_MCA_btl_tcp_if_include": "lo"}
    elif interface and not any(Path("/sys/class/infiniband").glob("*")):
        settings = {"UCX_NET_DEVICES": interface, "UCX_TLS": "self,tcp", "FI_TCP_IFACE": interface}
    return {name: value for name, value in settings.items() if name not in os.environ}


def start(settings: Mapping[str, str], rank: int, size: int) -> Any:
    """Starts MPI unless the program has, and returns the communicator of all ranks."""
    mpi = library()
    if not mpi.Is_initialized():
        with environment(settings):
            _natively("MPI_Init_thread", None, None, mpi.THREAD_SERIALIZED, ctypes.byref(ctypes.c_int()))
    if (mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size) != (rank, size):
        raise errors.precondition_not_met(
            "init_parallel_env",
            f"this should be rank {rank} of {size}, but {mpi.get_vendor()[0]} makes it rank {mpi.COMM_WORLD.rank} of "
            f"{mpi.COMM_WORLD.size}. Start the job with that library's own mpiexec, or import mpi4py.MPI only after "
            "init_parallel_env().",
        )
    mpi.COMM_WORLD.Set_errhandler(mpi.ERRORS_RETURN)
    return mpi.COMM_WORLD


def stop() -> None:
    _natively("MPI_Finalize")


def remove_shared_memory() -> None:
    """MPICH removes its segments only at a clean end. Once all ranks have mapped them, their names can go."""
    with contextlib.suppress(OSError):
        for path in set(re.findall(r"/dev/shm/mpich_shm_\w+$", Path("/proc/self/maps").read_text(), re.MULTILINE)):
            Path(path).unlink(missing_ok=True)
