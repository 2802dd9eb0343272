"""A process's place in a job."""

from __future__ import annotations

from sampan import _missing, distributed
from sampan.distributed import fleet

__all__ = ["PaddleCloudRoleMaker"]

__getattr__ = _missing.getter(__name__)


class PaddleCloudRoleMaker(fleet.PaddleCloudRoleMaker):
    """Reads it from the variables that the launcher sets. Every process is a worker."""

    def __init__(self, is_collective: bool = False) -> None:
        super().__init__(is_collective)

    def generate_role(self) -> None:
        """There is nothing to do: the variables are read when they are asked for."""

    def is_worker(self) -> bool:
        return True

    def is_server(self) -> bool:
        return False

    def is_first_worker(self) -> bool:
        return self.worker_index() == 0

    def worker_index(self) -> int:
        return distributed.get_rank()

    def worker_num(self) -> int:
        return distributed.get_world_size()

    def get_trainer_endpoints(self) -> list[str]:
        return distributed.ParallelEnv().trainer_endpoints
