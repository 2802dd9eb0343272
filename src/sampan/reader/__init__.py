"""Readers, which are functions that return an iterator of samples, and ways to combine them."""

from sampan.reader.decorator import ComposeNotAligned as ComposeNotAligned
from sampan.reader.decorator import buffered as buffered
from sampan.reader.decorator import cache as cache
from sampan.reader.decorator import chain as chain
from sampan.reader.decorator import compose as compose
from sampan.reader.decorator import firstn as firstn
from sampan.reader.decorator import map_readers as map_readers
from sampan.reader.decorator import multiprocess_reader as multiprocess_reader
from sampan.reader.decorator import shuffle as shuffle
from sampan.reader.decorator import xmap_readers as xmap_readers

__all__: list[str] = []
