import numpy as np

from ops.case import Call, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import einsum as ops

CASES = [
    OpCase(
        ops.einsum,
        [
            Call((2, 3, 7), (7, 2, 5), terms=("bij", "jbk"), output="kbi"),
            Call((3, 3, 2), (2, 1), (4,), terms=("iij", "jk", "k"), output="ki"),
        ],
        (dt.float32, dt.float64),
        lambda *xs, terms, output: np.einsum(f"{','.join(terms)}->{output}", *xs),
        specials=False,
        rejects=[(Call((2, 3), (4,), terms=("ij", "j"), output="i"), ValueError, "label 'j'")],
    ),
]
