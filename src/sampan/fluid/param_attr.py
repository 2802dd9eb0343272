"""How a parameter is to be made."""

from sampan.nn._param_attr import ParamAttr
from sampan.static import WeightNormParamAttr

__all__ = ["ParamAttr", "WeightNormParamAttr"]
