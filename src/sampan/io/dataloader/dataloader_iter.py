"""Where libraries look for the class of `iter(loader)`."""

from sampan.io.reader import _Epoch

__all__: list[str] = []

_DataLoaderIterBase = _Epoch
