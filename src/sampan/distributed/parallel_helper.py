"""What libraries ask before they call `init_parallel_env`."""

from sampan.distributed.communication.group import is_initialized

__all__: list[str] = []

_is_parallel_ctx_initialized = is_initialized
