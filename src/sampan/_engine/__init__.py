"""The engine. It knows nothing of the API above it; docs/architecture.md is its map."""

import os

# After a product of the user's, NumPy's BLAS threads would spin on our cores for a tenth of a second.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

from sampan._engine.autodiff import gradients
from sampan._engine.backends import planner
from sampan._engine.core import devices
from sampan._engine.core.dispatch import hooks

hooks.plan = planner.plan
hooks.record = gradients.record
devices.hooks.session = planner.session
devices.hooks.compact = planner.compact
