"""A check that the installation works."""

from sampan.utils import run_check

__all__ = ["run_check"]
