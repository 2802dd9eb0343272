import re
from pathlib import Path

import sampan


def test_only_the_engine_touches_a_tensors_array():
    """A read that to_static did not hear of would be frozen into the graph, so the API goes through `_read`."""
    root = Path(sampan.__file__).parent
    symbolic = {"_engine", "_op_names", "base", "static", "_slack.py"}  # there, `_data` is a graph's value
    files = [path for path in root.rglob("*.py") if symbolic.isdisjoint((path.relative_to(root).parts[0], path.name))]
    assert len(files) > 50
    assert [path.name for path in files if re.search(r"\._data\b", path.read_text(encoding="utf-8"))] == []
