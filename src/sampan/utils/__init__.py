"""Utilities that belong to no other package."""

from sampan import _missing
from sampan.utils import dlpack as dlpack
from sampan.utils import unique_name as unique_name
from sampan.utils._versions import deprecated, require_version
from sampan.utils.install_check import run_check
from sampan.utils.layers_utils import assert_same_structure as assert_same_structure
from sampan.utils.layers_utils import convert_to_list as convert_to_list
from sampan.utils.layers_utils import flatten as flatten
from sampan.utils.layers_utils import is_sequence as is_sequence
from sampan.utils.layers_utils import map_structure as map_structure
from sampan.utils.layers_utils import pack_sequence_as as pack_sequence_as
from sampan.utils.layers_utils import to_sequence as to_sequence
from sampan.utils.lazy_import import try_import

__all__ = ["deprecated", "require_version", "run_check", "try_import"]

__getattr__ = _missing.getter(__name__, {"download": "utils.download", "view_graph": "_view"})
