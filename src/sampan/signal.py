"""The short-time Fourier transform and its inverse."""

from sampan.tensor._signals import frame as frame
from sampan.tensor._signals import istft, stft
from sampan.tensor._signals import overlap_add as overlap_add

__all__ = ["istft", "stft"]
