from unittest import mock

import numpy as np
import pytest

from ops.harness import running
from sampan._engine.compiler import passes
from sampan._engine.core import settings


@pytest.fixture(autouse=True, scope="module")
def _on_the_reference():
    """The op records test the kernels and check the graphs. SAMPAN_KERNELS=generated runs these sweeps on them too."""
    with running(settings.kernels or "reference"), np.errstate(all="ignore"), mock.patch.object(passes, "CHECK", False):
        yield
