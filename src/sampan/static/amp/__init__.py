"""Mixed precision for a Program that has been built in float32."""

from sampan.static.amp.decorator import decorate
from sampan.static.amp.fp16_lists import AutoMixedPrecisionLists, CustomOpLists
from sampan.static.amp.fp16_utils import fp16_guard

__all__ = ["AutoMixedPrecisionLists", "CustomOpLists", "decorate", "fp16_guard"]
