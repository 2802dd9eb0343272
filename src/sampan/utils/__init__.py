"""Utilities that belong to no other package."""

from sampan.utils import dlpack as dlpack
from sampan.utils import unique_name as unique_name

__all__: list[str] = []
