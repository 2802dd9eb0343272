import numpy as np

from ops.case import Call, Numbers, OpCase, binary, unary
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import complex as parts
from sampan._engine.ops import elementary as ops

WIDE = (dt.float32, dt.float64)
DOMAINS = {
    ops.tan: (-1.2, 1.2), ops.asin: (-0.9, 0.9), ops.acos: (-0.9, 0.9), ops.atan: (-2, 2), ops.sinh: (-2, 2),
    ops.cosh: (-2, 2), ops.asinh: (-2, 2), ops.acosh: (1.2, 4), ops.atanh: (-0.9, 0.9), ops.log2: (0.1, 9),
    ops.log10: (0.1, 9),
}  # fmt: skip
LOW, HIGH = Numbers((), -1, -0.5), Numbers((), 0.5, 1)
SPECIAL = [Call((3, 7)), Call(np.array([0, np.nan, np.inf, -np.inf, 3e38], np.float32))]


CASES = [
    *[OpCase(op, unary(*domain)[:1], WIDE) for op, domain in DOMAINS.items()],
    OpCase(ops.atan2, binary(0.2, 2)[:2], WIDE),
    OpCase(ops.logit, unary(0.1, 0.9)[:1], WIDE, lambda x: np.log(x) - np.log1p(-x)),
    OpCase(ops.sinc, [Call((3, 7)), Call(Numbers((3, 7), -0.03, 0.03))], WIDE, np.sinc, slack=10),
    OpCase(ops.stanh, [Call((3, 7), (), ())], [dt.float32], lambda x, inner, outer: outer * np.tanh(inner * x)),
    OpCase(ops.real_angle, unary()[:1], [dt.float32], np.angle),
    OpCase(ops.heaviside, [Call(np.arange(-3.0, 4), (3, 7))], [dt.float64], np.heaviside),
    OpCase(ops.square, unary()[:1], (*WIDE, dt.int32), np.square),
    OpCase(ops.reciprocal, unary(0.2, 3)[:1], WIDE, np.reciprocal),
    OpCase(ops.rsqrt, unary(0.2, 3)[:1], WIDE, lambda x: x**-0.5),
    OpCase(ops.scale, [Call((3, 7), (), ())], (*WIDE, dt.int64), lambda x, factor, bias: x * factor + bias),
    OpCase(ops.clip, [Call((3, 7), LOW, HIGH), Call((37,), None, HIGH), Call((4, 5), (5,), None)], WIDE, np.clip),
    OpCase(
        ops.lerp, [Call((3, 7), (7,), Numbers((3, 7), 0, 1))], WIDE, lambda x, y, weight: x * (1 - weight) + y * weight
    ),
    OpCase(ops.isnan, SPECIAL, (dt.float32, dt.int32), np.isnan),
    OpCase(ops.isinf, SPECIAL, (dt.float32, dt.int32), np.isinf),
    OpCase(ops.isfinite, SPECIAL, (dt.float32, dt.int32), np.isfinite),
    *[OpCase(op, unary()[:3], dt.COMPLEX, generated=False) for op in (parts.real, parts.imag, parts.modulus)],
    OpCase(parts.complex_, binary()[:2], WIDE, lambda x, y: x + 1j * y, generated=False),
]
