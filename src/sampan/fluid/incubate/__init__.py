"""What Paddle 1.x had not settled: fleet, and the writers of datasets."""

from sampan import _missing

__all__: list[str] = []
__getattr__ = _missing.getter(__name__, {name: f"fluid.incubate.{name}" for name in ("data_generator", "fleet")})
