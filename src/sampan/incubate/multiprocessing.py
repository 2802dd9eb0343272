"""Python's `multiprocessing`, through which tensors already travel. They are copied, where Paddle shares them."""

import multiprocessing as _multiprocessing
from multiprocessing import *  # noqa: F403

__all__ = list(_multiprocessing.__all__)
