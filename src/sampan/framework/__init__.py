"""Element types, places, the random stream, and saving and loading."""

from sampan.framework._dtypes import get_default_dtype, set_default_dtype
from sampan.framework._places import CPUPlace, CUDAPinnedPlace, CUDAPlace
from sampan.framework.io import load, save
from sampan.framework.random import seed

__all__ = ["CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "get_default_dtype", "load", "save", "seed", "set_default_dtype"]
