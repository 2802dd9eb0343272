"""Running Programs."""

from sampan.base.executor import Executor, global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]
