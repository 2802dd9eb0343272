"""What a process can know about its job before it has joined."""

from __future__ import annotations

import os

from sampan._checks import Arguments
from sampan._engine.comm import membership
from sampan._engine.core import errors, settings

_BACKENDS = ("auto", "gloo", "nccl", "mpi")


def check_backend(call: str, backend: str | None) -> None:
    """Any of these names means the transport that fits the tensors."""
    if backend in ("xccl", "bkcl", "heter", "flagcx"):
        raise errors.unimplemented(call, f"the backend {backend!r} is for devices that Sampan does not support.")
    Arguments(call).choice("backend", backend or "auto", *_BACKENDS)


def gpu_variables(listed: object, local: int) -> dict[str, str]:
    """Gives a host's rank number `local` its GPU from a list such as "2,3", which counts as nvidia-smi does."""
    if listed is None:
        return {}
    devices = [name.strip() for name in str(listed).split(",")]
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    own = devices[local % len(devices)]
    return {"FLAGS_selected_gpus": str(visible.index(own)) if set(devices) <= set(visible) else own}


class ParallelEnv:
    """This process's rank and its job's size. As in Paddle, `local_rank` is the rank in the whole job."""

    def __init__(self) -> None:
        _, self.rank, self.world_size = membership.current()
        self.local_rank, self.nranks = self.rank, self.world_size
        self.device_id = self.dev_id = settings.own_gpu()
        self.device_type = os.environ.get("PADDLE_XCCL_BACKEND", "")
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.nrings = membership.integer("FLAGS_nccl_nrings", 1)
        self.pg_timeout = round(membership.timeout() * 1000)
