"""Training a Program on several processes."""

from sampan import _missing

__all__: list[str] = []
__getattr__ = _missing.getter(__name__, {name: f"fluid.incubate.fleet.{name}" for name in ("base", "collective")})
