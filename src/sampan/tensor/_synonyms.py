"""Top-level names that Paddle keeps in none of the modules beside this one. Most are PyTorch's."""

from sampan.tensor._attributes import check_shape
from sampan.tensor._conversion import as_tensor
from sampan.tensor._joining import cat
from sampan.tensor._joining import concat as concatenate
from sampan.tensor._shapes import diagonal, permute
from sampan.tensor._shapes import transpose as swapaxes
from sampan.tensor._shapes import transpose as swapdims
from sampan.tensor.math import outer as ger

__all__ = ["as_tensor", "cat", "check_shape", "concatenate", "diagonal", "ger", "permute", "swapaxes", "swapdims"]
