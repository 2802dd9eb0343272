"""What each thread's ops do besides running."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sampan._engine.core.tracing import Tracer


class _Mode(threading.local):
    recording = True  # on the tape, for backward
    tracer: Tracer | None = None


mode = _Mode()
