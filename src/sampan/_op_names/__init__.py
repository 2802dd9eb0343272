"""Paddle's legacy op types, slots and attributes. Nothing else in the package knows how they map to engine ops."""

from sampan._op_names import legacy as legacy
from sampan._op_names import stored as stored
from sampan._op_names import twins as twins
from sampan._op_names.checking import fault_in, is_readable
from sampan._op_names.decomposition import decomposed
from sampan._op_names.forms import describe, is_known, needs_key, perform
from sampan._op_names.gradients import gradient_descriptions
from sampan._op_names.rows import EMPTY, GRAD, Description
from sampan._op_names.settling import NAMED, attribute_slots, settled

__all__ = [
    "EMPTY", "GRAD", "NAMED", "Description", "attribute_slots", "decomposed", "describe", "fault_in",
    "gradient_descriptions", "is_known", "is_readable", "needs_key", "perform", "settled",
]  # fmt: skip
