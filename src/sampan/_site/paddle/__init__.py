"""Replaces itself with `sampan`. The folder above this one goes on `sys.path`, so it must hold nothing else."""

from typing import TYPE_CHECKING

from sampan._alias import install

if TYPE_CHECKING:
    from sampan import *  # noqa: F403

install()
