"""Saving and loading Programs and their variables. `paddle.static` has the same names."""

from sampan.static._exporting import normalize_program, save_inference_model, serialize_persistables, serialize_program
from sampan.static._loading import deserialize_program, load_inference_model
from sampan.static._state import load, load_program_state, save, set_program_state
from sampan.static._variables import (
    deserialize_persistables,
    is_persistable,
    load_from_file,
    load_vars,
    save_to_file,
    save_vars,
)

__all__ = [
    "deserialize_persistables", "deserialize_program", "is_persistable", "load", "load_from_file",
    "load_inference_model", "load_program_state", "load_vars", "normalize_program", "save", "save_inference_model",
    "save_to_file", "save_vars", "serialize_persistables", "serialize_program", "set_program_state",
]  # fmt: skip
