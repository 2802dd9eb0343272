"""What Paddle keeps in its native library: descs, scopes, places and switches."""

from sampan.base import _composite
from sampan.base._composite import *  # noqa: F403
from sampan.base._desc import AttrType, BlockDesc, OpDesc, ProgramDesc
from sampan.base._scope import DenseTensor, Scope
from sampan.base._var_desc import VarDesc
from sampan.device import is_compiled_with_cuda
from sampan.framework import CPUPlace, CUDAPinnedPlace, CUDAPlace

__all__ = [
    "AttrType", "BlockDesc", "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "DenseTensor", "OpDesc", "ProgramDesc",
    "Scope", "VarDesc", "is_compiled_with_cuda",
]  # fmt: skip
__all__ += _composite.__all__
