"""Saving, loading and the state of the framework."""

from sampan.framework.io import load as load
from sampan.framework.io import save as save

__all__: list[str] = []
