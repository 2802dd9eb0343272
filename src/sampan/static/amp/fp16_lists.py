"""A program's own choice of the ops that run in low precision."""

from __future__ import annotations

from collections.abc import Collection

from sampan.amp._policy import Policy
from sampan.amp.amp_lists import black_list, white_list
from sampan.amp.auto_cast import _low_dtype

__all__ = ["AutoMixedPrecisionLists", "CustomOpLists"]


class AutoMixedPrecisionLists:
    """Moves ops to the white or the black list. An op that uses one of `custom_black_varnames` runs in float32."""

    def __init__(
        self,
        custom_white_list: Collection[str] | None = None,
        custom_black_list: Collection[str] | None = None,
        custom_black_varnames: Collection[str] | None = None,
        dtype: str = "float16",
    ) -> None:
        call = type(self).__name__
        self._policy = policy = Policy.of(
            call, "O1", _low_dtype(call, dtype), True, custom_white_list, custom_black_list
        )
        self.amp_dtype, self.black_varnames = policy.dtype.label, set(custom_black_varnames or ())
        self.white_list = (white_list()[self.amp_dtype]["O1"] | policy.white) - policy.black
        self.black_list = (black_list()[self.amp_dtype]["O1"] | policy.black) - policy.white


CustomOpLists = AutoMixedPrecisionLists
