"""Records the slots and attributes of the ops that exports hold. Run it with the Python of PaddlePaddle 2.6.2."""

import json
import re
from pathlib import Path

from paddle.base import framework

HERE = Path(__file__).parent
table = (HERE.parents[1] / "src/sampan/_export/signatures.py").read_text()
wanted = {"feed", "fetch", *re.findall(r"\w+", table)}
rows = {
    proto.type: {
        "inputs": [slot.name + "?" * slot.dispensable for slot in proto.inputs],
        "outputs": [slot.name + "?" * slot.dispensable for slot in proto.outputs],
        "attrs": {attr.name: attr.type for attr in proto.attrs if not attr.name.startswith(("op_", "with_quant"))},
    }
    for proto in framework.get_all_op_protos()
    if proto.type in wanted
}
lines = [f"{json.dumps(type_)}: {json.dumps(rows[type_])}" for type_ in sorted(rows)]
(HERE / "op_slots.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
