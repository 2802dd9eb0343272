"""Guards that choose between Paddle's two kinds of Program. Sampan has one, so they only set FLAGS_enable_pir_api."""

from __future__ import annotations

import contextlib as _contextlib

from sampan.framework import _flags, _mode

__all__ = ["DygraphOldIrGuard", "DygraphPirGuard", "IrGuard", "OldIrGuard"]

_FLAG = "FLAGS_enable_pir_api"


class DygraphOldIrGuard:
    """Clears the flag inside the block."""

    _pir = _static = False

    def __enter__(self) -> None:
        self._undo = _contextlib.ExitStack()
        self._undo.callback(_flags.set_flags, _flags.get_flags(_FLAG))
        _flags.set_flags({_FLAG: self._pir})
        if self._static and _mode.in_dynamic_mode():
            self._undo.callback(_mode.disable_static)
            _mode.enable_static()

    def __exit__(self, *exception: object) -> None:
        self._undo.close()


class DygraphPirGuard(DygraphOldIrGuard):
    """Sets the flag inside the block."""

    _pir = True


class OldIrGuard(DygraphOldIrGuard):
    """Static mode inside the block, with the flag cleared."""

    _static = True


class IrGuard(OldIrGuard):
    """Static mode inside the block, with the flag set."""

    _pir = True
