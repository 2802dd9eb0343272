"""What a process can know about its job before it has joined."""

from __future__ import annotations

import functools
import os

from sampan._checks import Arguments
from sampan._engine.comm import membership
from sampan._engine.core import errors, settings
from sampan.framework._places import gpu_count

_BACKENDS = ("auto", "gloo", "nccl", "mpi")
_SELECTED = "FLAGS_selected_gpus"
_INHERITED = "SAMPAN_INHERITED_GPUS"  # what the other held before a launcher set it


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
    own = str(visible.index(own)) if set(devices) <= set(visible) else own
    return {_SELECTED: own, _INHERITED: os.environ.get(_SELECTED, "")}


class ParallelEnv:
    """This process's rank and its job's size. As in Paddle, `local_rank` is the rank in the whole job."""

    def __init__(self) -> None:
        _, self.rank, self.world_size = membership.current()
        self.local_rank, self.nranks = self.rank, self.world_size
        self.device_type = os.environ.get("PADDLE_XCCL_BACKEND", "")
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.nrings = membership.integer("FLAGS_nccl_nrings", 1)
        self.pg_timeout = round(membership.timeout() * 1000)

    @functools.cached_property
    def device_id(self) -> int:
        """This rank's GPU. Where none can be used it is 0 on every rank, unless the user set FLAGS_selected_gpus."""
        listed = os.environ.get(_INHERITED, os.environ.get(_SELECTED, ""))
        plain, own = int(listed.split(",")[0] or 0), settings.own_gpu()
        return own if own == plain or gpu_count() else plain  # asking for GPUs loads CUDA

    @functools.cached_property
    def dev_id(self) -> int:
        """The older name of `device_id`."""
        return self.device_id
