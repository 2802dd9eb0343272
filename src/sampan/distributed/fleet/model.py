"""The path under which libraries look for the wrappers of other kinds of parallelism."""

from sampan import _missing

__all__: list[str] = []

__getattr__ = _missing.getter(__name__)
