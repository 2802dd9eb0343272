"""Exports a function, holds the files to Paddle 2.6.2's list of ops, loads them, and compares with eager mode."""

import json
from pathlib import Path

import numpy as np

import paddle
from paddle import static
from sampan._formats import program_desc

SLOTS = json.loads((Path(__file__).parent / "op_slots.json").read_text())


def spec(*shape, dtype="float32", name=None):
    return static.InputSpec(shape, dtype, name)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def checked_types(prefix):
    """The types of the program's ops, each of which must be as Paddle declares it."""
    desc = program_desc.decode(Path(f"{prefix}.pdmodel").read_bytes())
    ops = [op for block in desc.blocks for op in block.ops]
    for op in ops:
        declared = SLOTS[op.type]
        for given, slots in ((op.inputs, declared["inputs"]), (op.outputs, declared["outputs"])):
            assert {slot for slot in slots if slot[-1] != "?"} <= given.keys() <= {s.rstrip("?") for s in slots}, op
        assert {name: attr.type for name, attr in op.attrs.items()}.items() <= declared["attrs"].items(), op
    return [op.type for op in ops]


def run(prefix, *arrays):
    with static.scope_guard(static.Scope()):
        executor = static.Executor()
        program, feeds, fetches = static.load_inference_model(prefix, executor)
        return executor.run(program, dict(zip(feeds, arrays, strict=True)), fetches)


def round_trip(folder, function, specs, *inputs):
    """Each of `inputs` is an array, or a tuple of some. Returns the types of the ops."""
    paddle.jit.save(function, prefix := str(folder / "model"), specs)
    types = checked_types(prefix)
    for arrays in inputs:
        arrays = arrays if isinstance(arrays, tuple) else (arrays,)
        wanted = paddle.utils.flatten(function(*map(paddle.to_tensor, arrays)))
        for got, want in zip(run(prefix, *arrays), wanted, strict=True):
            want = want.numpy() if isinstance(want, paddle.Tensor) else np.asarray(want, got.dtype)
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    return types
