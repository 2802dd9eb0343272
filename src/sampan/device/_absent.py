"""A module that older pickles name."""

from sampan import _former_homes

__getattr__ = _former_homes.getter(__name__)
