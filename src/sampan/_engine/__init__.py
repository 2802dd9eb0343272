"""The engine. It knows nothing of the API above it; docs/architecture.md is its map."""

from sampan._engine.autodiff import gradients
from sampan._engine.backends import planner
from sampan._engine.core.dispatch import hooks

hooks.plan = planner.plan
hooks.record = gradients.record
