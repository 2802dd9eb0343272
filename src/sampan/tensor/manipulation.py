"""Reshaping, joining, splitting, gathering and scattering."""

from sampan.tensor._shapes import *
