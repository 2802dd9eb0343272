"""Role makers. In collective mode every process is a worker, and the environment says which."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import errors

__all__ = ["PaddleCloudRoleMaker", "Role"]


class Role:
    WORKER, SERVER, HETER_WORKER, ALL, COORDINATOR = range(1, 6)


class PaddleCloudRoleMaker:
    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        if kwargs:
            raise errors.unimplemented("PaddleCloudRoleMaker", f"{sorted(kwargs)} belong to parameter servers.")
        self._is_collective = is_collective
