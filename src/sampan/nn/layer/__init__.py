"""The layer classes, a module per family. `paddle.nn` exports them all."""

__all__: list[str] = []
