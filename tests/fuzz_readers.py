"""Damages sample files at random and gives them to every reader: `python fuzz_readers.py [ROUNDS [SEED]]`.

A reader must load the file, or raise ValueError or NotImplementedError with the file's name. The process's memory is
capped, so a size that is believed before it is checked ends in MemoryError.
"""

import argparse
import collections
import json
import random
import re
import resource
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import sampan as paddle
from sampan import _inspect
from sampan._formats import program_desc

DATA = Path(__file__).parent / "data"
ROOM = 512 << 20
NUMBERS = [0, 1, -1, 2, 7, 255, 2**31 - 1, -(2**31)]
VALUES = [*NUMBERS, 2**40, 2**70, 1.5, None, True, "", "x", "\x1b[2J", [], [[]], [2**40] * 3, {}, {"#": "0.t_vec"}]


def damaged_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        start, origin = rng.randrange(len(content)), rng.randrange(len(content))
        huge = rng.choice([2**31 - 1, 2**32 - 1, 2**40, 2**63 - 1]).to_bytes(8, "little")
        patch = rng.choice([rng.randbytes(1), content[origin : origin + rng.randint(1, 12)], huge[:4], huge])
        content[start : start + rng.choice([0, len(patch), len(patch)])] = patch
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.05 else content)


def damaged_json(rng, content):
    """Still JSON, so that the damage gets past the parser."""
    places, pending = [], [tree := json.loads(content)]
    while pending:
        node = pending.pop()
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            pending += [node[key]] if isinstance(node[key], dict | list) else []
    (node, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice([rng.choice(VALUES), json.loads(json.dumps(other[other_key]))])
    return json.dumps(tree).encode()


def damaged_program(rng, content):
    """Still a ProgramDesc."""
    desc = program_desc.decode(content)
    ops = [op for block in desc.blocks for op in block.ops]
    variables = [var for block in desc.blocks for var in block.vars]
    op, var, block = rng.choice(ops), rng.choice(variables), rng.choice(desc.blocks)
    slots = rng.choice([op.inputs, op.outputs])
    match rng.randrange(8):
        case 0:
            op.type = rng.choice(ops).type
        case 1 if slots:
            slots[rng.choice(list(slots))] = rng.choice([[], [var.name], [var.name] * 2, ["nothing"]])
        case 2 if op.attrs:
            del op.attrs[rng.choice(list(op.attrs))]
        case 3 if op.attrs:
            kind = rng.choice([program_desc.AttrType.INT, program_desc.AttrType.FLOAT, program_desc.AttrType.BLOCK])
            huge = program_desc.Attr(program_desc.AttrType.LONGS, rng.choice([[], [2**40], [2**15] * 2]))
            op.attrs[rng.choice(list(op.attrs))] = rng.choice([program_desc.Attr(kind, rng.choice(NUMBERS)), huge])
        case 4:
            var.shape = [rng.choice(NUMBERS) for _ in range(rng.randrange(4))]
        case 5:
            var.dtype, var.kind = rng.choice([(rng.randrange(40), var.kind), (var.dtype, rng.randrange(20))])
        case 6:
            var.persistable = not var.persistable
        case _:
            (items := rng.choice([block.ops, block.vars]) or [None]).pop(rng.randrange(len(items)))
    return program_desc.encode(desc)


def load_export(path):
    prefix = str(path.with_name("net"))
    paddle.load(prefix)
    paddle.static.load_inference_model(prefix, None)
    paddle.jit.load(prefix)
    (program,) = (name for name in (f"{prefix}.pdmodel", f"{prefix}.json") if Path(name).exists())
    paddle.inference.create_predictor(paddle.inference.Config(program, f"{prefix}.pdiparams"))


def load_stream(path):
    """As from a pipe, whose length is not known."""

    class Pipe:
        name = str(path)

    with path.open("rb") as file:
        Pipe.read, Pipe.readline = file.read, file.readline
        paddle.load(Pipe, safetensors=path.suffix == ".safetensors")


def inspect(path):
    assert all(line.isprintable() for line in _inspect.describe(str(path)))


def samples(scratch):
    """Each is a path, the readers to try, and the ways to damage it."""
    paddle.save({"a": paddle.ones([2, 3]), "b": paddle.arange(3)}, scratch / "w.safetensors", safetensors=True)
    for name in ("state2.pdparams", "checkpoint2.pdparams", "checkpoint4.pdparams", "binary_int64.pdtensor"):
        (scratch / name).write_bytes((DATA / "saved" / "paddle-3.3.1" / name).read_bytes())
    for path in sorted(scratch.iterdir()):
        yield path, [paddle.load, load_stream, inspect], [damaged_bytes]
    yield scratch / "state2.pdparams", [paddle.static.load_program_state], [damaged_bytes]
    rows = paddle.base.core.SelectedRows([0, 4], 10)
    rows.get_tensor().set(np.ones((2, 3), "float32"))
    paddle.save(rows, scratch / "rows.pdtensor", use_binary_format=True)
    yield scratch / "rows.pdtensor", [paddle.load, inspect], [damaged_bytes]
    structured = {".pdmodel": [damaged_program] * 3, ".json": [damaged_json] * 3}
    for release in ("paddle-2.6.2", "paddle-3.3.1"):
        (scratch / release).mkdir()
        for origin in sorted((DATA / "exported" / release).glob("net.*")):
            (path := scratch / release / origin.name).write_bytes(origin.read_bytes())
            ways = [damaged_bytes, *structured.get(path.suffix, [])]
            yield from [(path, [load_export, inspect], ways)] * (3 if path.suffix in structured else 1)


def cap_memory():
    used = int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (used + ROOM, resource.getrlimit(resource.RLIMIT_AS)[1]))


def fuzz(scratch, rounds, seed):
    """How often each outcome came about. One that is neither "loaded" nor "refused" is a failure."""
    rng, chosen, outcomes = random.Random(seed), list(samples(scratch)), collections.Counter()
    for path, readers, _ in chosen:  # sound files load, and what that imports is outside the cap
        for read in readers:
            read(path)
    cap_memory()
    for _ in range(rounds):
        path, readers, ways = rng.choice(chosen)
        sound = path.read_bytes()
        path.write_bytes(rng.choice(ways)(rng, sound))
        for read in readers:
            try:
                read(path)
                outcome = "loaded"
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                clean = isinstance(error, ValueError | NotImplementedError) and str(path.parent) in str(error)
                outcome = "refused" if clean else f"{path.suffix}: {type(error).__name__} at {place[0]}:{place[1]}"
                if not clean and outcome not in outcomes:
                    traceback.print_exc(-4)
            outcomes[outcome] += 1
        path.write_bytes(sound)
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser()
    parser.add_argument("rounds", type=int, nargs="?", default=20_000)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcomes = fuzz(Path(folder), options.rounds, options.seed)
    print(json.dumps(outcomes, indent=1))
    sys.exit(outcomes.keys() != {"loaded", "refused"})
