"""The scripts in data/ that record real PaddlePaddle's results, loaded so that they run on Sampan."""

import runpy
from pathlib import Path
from types import SimpleNamespace

from sampan import _alias

DATA = Path(__file__).parent / "data"


def load_script(name):
    _alias.install()  # an installed PaddlePaddle would otherwise answer the script's `import paddle`
    return SimpleNamespace(**runpy.run_path(str(DATA / name)))
