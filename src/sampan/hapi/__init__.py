"""The high-level interface: a training loop with callbacks, and reports on a network."""

from sampan.hapi import callbacks as callbacks
from sampan.hapi.dynamic_flops import flops as flops
from sampan.hapi.model import Model as Model
from sampan.hapi.model_summary import summary as summary

__all__: list[str] = []
