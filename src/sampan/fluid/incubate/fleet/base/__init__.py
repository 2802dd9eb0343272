"""The parts that the kinds of fleet share."""

from sampan.fluid.incubate.fleet.base import role_maker

__all__ = ["role_maker"]
