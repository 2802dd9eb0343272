"""What a process can know about its job before it has joined."""

from __future__ import annotations

import os

from sampan._checks import Arguments
from sampan._engine.comm import membership
from sampan._engine.core import errors

_BACKENDS = ("auto", "gloo", "nccl", "mpi")


def check_backend(call: str, backend: str | None) -> None:
    """Any of these names means the transport that fits the tensors."""
    if backend in ("xccl", "bkcl", "heter", "flagcx"):
        raise errors.unimplemented(call, f"the backend {backend!r} is for devices that Sampan does not support.")
    Arguments(call).choice("backend", backend or "auto", *_BACKENDS)


class ParallelEnv:
    """This process's rank and its job's size. As in Paddle, `local_rank` is the rank in the whole job."""

    def __init__(self) -> None:
        _, self.rank, self.world_size = membership.current()
        self.local_rank, self.nranks = self.rank, self.world_size
        self.device_id = self.dev_id = int(os.environ.get("FLAGS_selected_gpus", "").split(",")[0] or 0)  # noqa: SIM112
        self.device_type = os.environ.get("PADDLE_XCCL_BACKEND", "")
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.nrings = membership.integer("FLAGS_nccl_nrings", 1)
        self.pg_timeout = round(membership.timeout() * 1000)
