"""PIR programs to and from legacy ones. The package loads only when a `.json` file is read or written."""

from __future__ import annotations

from sampan._formats import pir_json
from sampan._formats.program_desc import ProgramDesc
from sampan._op_names.pir import read_rules, write_rules
from sampan._op_names.pir.reading import Reader
from sampan._op_names.pir.writing import Writer

__all__ = ["decode", "encode", "translated"]


def decode(data: bytes) -> ProgramDesc:
    """The program in a `.json` file. An op with no legacy form stays under its PIR name, for the loader to list."""
    return Reader(pir_json.decode(data), read_rules.RULES).desc


def translated(desc: ProgramDesc) -> tuple[pir_json.Block, list[str]]:
    """The program in PIR, and the ops that have no form there. If there are any, it is not fit to run."""
    writer = Writer(desc, write_rules.RULES)
    return writer.program, sorted(writer.missing)


def encode(desc: ProgramDesc) -> bytes:
    """The bytes of a `.json` file. Raises NotImplementedError, naming every op that has no form in PIR."""
    program, missing = translated(desc)
    if missing:
        raise NotImplementedError(f"these ops cannot be written in a .json program: {', '.join(missing)}")
    return pir_json.encode(program)
