"""`fleet.util`: collectives on plain values."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan.distributed import all_gather_object, get_rank, get_world_size

__all__ = ["UtilBase"]


class UtilBase:
    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        """Every rank's value."""
        Arguments("fleet.util").choice("comm_world", comm_world, "worker", "all")
        values = [input]
        if get_world_size() > 1:
            all_gather_object(values, input)
        return values

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> Any:
        Arguments("fleet.util.all_reduce").choice("mode", mode, "sum", "min", "max")
        return getattr(np, mode)(self.all_gather(np.asarray(input), comm_world), axis=0)

    def barrier(self, comm_world: str = "worker") -> None:
        self.all_gather(None, comm_world)

    def get_file_shard(self, files: list[str]) -> list[str]:
        """This rank's run of the files. The first ranks get one more, if they do not divide evenly."""
        Arguments("get_file_shard").require(isinstance(files, list), "files", type(files), "a list", TypeError)
        return [files[at] for at in np.array_split(np.arange(len(files)), get_world_size())[get_rank()]]

    def print_on_rank(self, message: Any, rank_id: int) -> None:
        if get_rank() == rank_id:
            print(message)
