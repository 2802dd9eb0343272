"""The machinery of static graphs, under the names that Paddle programs import it by."""

from sampan.base import core, framework

__all__ = ["core", "framework"]
