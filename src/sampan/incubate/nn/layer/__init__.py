"""The classes of `paddle.incubate.nn`, a module per family."""

__all__: list[str] = []
