"""Whether ops run at once. They always do."""

from __future__ import annotations

from sampan.framework._places import PlaceLike, as_place

__all__ = ["disable_static", "in_dynamic_mode"]


def in_dynamic_mode() -> bool:
    """Whether ops run as they are called."""
    return True


def disable_static(place: PlaceLike | None = None) -> None:
    """Chooses eager mode, which is already on. Older programs start with this."""
    as_place("disable_static", place)
