"""The codec of `.pdmodel` files, and what loading makes of descriptions that are odd or malformed."""

import importlib

import numpy as np
import pytest

import paddle
from ops.harness import running
from sampan._formats import program_desc
from sampan._formats.program_desc import Attr, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarKind
from sampan.base._loading import ON_SEQUENCES

pytestmark = pytest.mark.usefixtures("programs")

X = np.arange(6, dtype="float32").reshape(2, 3)
_TYPES = {bool: "BOOLEAN", int: "INT", float: "FLOAT", str: "STRING"}


def attr(value):
    if isinstance(value, Attr):
        return value
    return Attr(AttrType[_TYPES[type(value[0])] + "S" if isinstance(value, list) else _TYPES[type(value)]], value)


def op(type_, inputs="X=x", outputs="Out=y", **attrs):
    slots = [
        {slot: names.split(",") for slot, names in (p.split("=") for p in side.split())} for side in (inputs, outputs)
    ]
    return OpDesc(type_, *slots, {name: attr(value) for name, value in attrs.items()})


def program(*ops, blocks=(), variables=()):
    """From x to y."""
    declared = {name: VarDesc(name, 5, [-1, 3]) for name in "xyz"} | {"c": VarDesc("c", 0, [])}
    declared |= {var.name: var for var in variables}
    ops = [op("feed", "X=feed", "Out=x", col=0), *ops, op("fetch", "X=y", "Out=fetch", col=0)]
    inner = [BlockDesc(at, 0, [], list(listed)) for at, listed in enumerate(blocks, 1)]
    return ProgramDesc([BlockDesc(0, -1, list(declared.values()), ops), *inner])


def branch(block):
    return op("conditional_block", "Cond=c", "Out=y", sub_block=Attr(AttrType.BLOCK, block), is_scalar_condition=True)


@pytest.fixture
def run(tmp_path):
    def run(desc, x=X):
        (tmp_path / "odd.pdmodel").write_bytes(program_desc.encode(desc))
        loaded, _, fetches = paddle.static.load_inference_model(tmp_path / "odd", executor := paddle.static.Executor())
        with running("reference"):
            return executor.run(loaded, {"x": x}, fetches)[0]

    return run


def test_every_kind_of_attribute_and_variable_survives_encoding():
    values = [-1, 0.5, "é", [-2, 3], [0.25], ["a", ""], True, [True, False], 1, -(1 << 40), [], [1 << 62], [0.1], "x"]
    values += [["x", "y"], 0.1, 1 - 2j, [True, -3, 0.1]]
    attrs = {type_.name: Attr(type_, value) for type_, value in zip(AttrType, values, strict=True)}
    variables = [
        VarDesc("w", 22, [2, 0], persistable=True, is_parameter=True, stop_gradient=True),
        VarDesc("array", 3, [-1], VarKind.ARRAY, lod_level=1),
        VarDesc("rows", 5, [4], VarKind.SELECTED_ROWS, need_check_feed=True),
        VarDesc("feed", kind=VarKind.FEED, persistable=True),
    ]
    desc = program(OpDesc("any", {"X": [], "Y": ["x", "y"]}, {}, attrs), blocks=[[]], variables=variables)
    desc.op_versions["any"] = 2
    assert program_desc.decode(program_desc.encode(desc)) == desc
    assert [var.name for var in desc.stored()] == ["w"]


def test_a_program_is_parsed_from_bytes():
    data = program_desc.encode(program(op("tanh")))
    for loaded in (paddle.static.Program.parse_from_string(data), paddle.static.deserialize_program(data)):
        assert [each.type for each in loaded.global_block().ops] == ["feed", "tanh", "fetch"]
        assert (loaded.desc.get_feed_target_names(), loaded.desc.get_fetch_target_names()) == (["x"], ["y"])
        np.testing.assert_allclose(paddle.static.Executor().run(loaded.clone(True), {"x": X}, "y")[0], np.tanh(X), 1e-6)


def test_unknown_ops_are_all_listed(run):
    # The engine has an op named lstm, but a file that says so means something else.
    desc = program(op("warp"), op("lstm"), op("py_call"), branch(1), blocks=[[op("warp"), op("fizz")]])
    with pytest.raises(NotImplementedError, match=r"odd\.pdmodel.*: fizz, lstm, py_call, warp \(2\)"):
        run(desc)


MALFORMED = {
    "input Y is missing": program(op("elementwise_add")),
    "input Extra is not supported": program(op("relu", "X=x Extra=x")),
    "output Out is missing": program(op("relu", outputs="Other=y")),
    "attribute axes is missing": program(op("unsqueeze2")),
    "attribute axis must be an integer": program(op("softmax", axis="last")),
    "attribute shape must be a list": program(op("reshape2", shape=3)),
    "attribute axes must be a list of integers": program(op("squeeze2", axes=[0.5])),
    "'ghost' is not a declared tensor": program(op("relu", "X=ghost")),
    "values do not suit": program(op("assign_value", "", shape=[1 << 30, 1 << 30], dtype=5, fp32_values=[1.0])),
    "sub_block must be a block": program(op("while", "Condition=c", sub_block=0)),
    "slot Cond must hold one": program(op("conditional_block", sub_block=Attr(AttrType.BLOCK, 1)), blocks=[[]]),
    "block 1, which is already in use": program(branch(1), blocks=[[branch(2)], [branch(1)]]),
    "block 0, which is already in use": program(branch(0)),
    "block 7, which does not exist": program(branch(7)),
    "nested more than 32 deep": program(branch(1), blocks=[[branch(at)] for at in range(2, 3000)] + [[]]),
    "impossibly large": program(variables=[VarDesc("w", 5, [1 << 40, 1 << 40], persistable=True)]),
    "element type number 99": program(variables=[VarDesc("w", 99, [1], persistable=True)]),
    "not a tensor array": program(op("read_from_array", "X=x I=x")),
    "must hold two variables": program(op("select_input", "X=x Mask=c")),
    "gives 1 parts, not": program(op("split", num=1 << 30, axis=1)),
    "lacks its variable": program(op("fetch", "")),
    "has no block|is empty": ProgramDesc(),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_description_is_refused_at_load(cause, run):
    with pytest.raises(ValueError, match=rf"cannot load .*odd\.pdmodel: .*({cause})"):
        run(MALFORMED[cause])


@pytest.mark.parametrize(
    "faulty",
    [
        op("fill_constant", "", shape=[1 << 30, 1 << 30], dtype=5),
        op("expand_v2", shape=[1 << 30, 1 << 30, 2, 3]),
        op("tile", repeat_times=[1 << 30, 1 << 30]),
        op("pad", paddings=[1 << 30] * 4),
        op("transpose2", axis=[0, 5]),
        op("softmax", axis=9),
        op("cast", out_dtype=77),
        op("relu", "X=z"),
    ],
    ids=lambda faulty: faulty.type,
)
def test_what_only_a_run_can_tell_names_the_file(faulty, run):
    with pytest.raises(
        (ValueError, TypeError, RuntimeError, MemoryError), match=rf"op {faulty.type} of .*odd\.pdmodel"
    ):
        run(program(faulty))


def test_a_variable_cannot_name_a_file_outside_its_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "w").write_bytes(b"\0")
    desc = program(op("relu"), variables=[VarDesc("../w", 5, [1], persistable=True)])
    (folder / "__model__").write_bytes(program_desc.encode(desc))
    with pytest.raises(ValueError, match="cannot be the name of a file"):
        paddle.static.load_inference_model(folder, paddle.static.Executor())


def test_a_shape_from_before_a_branch_stays_right_after_it(run):
    """The second graph gets the extents as an input, so their values must be part of its key."""
    extents = [VarDesc("s", 2, [2]), VarDesc("t", 2, [2])]
    desc = program(
        op("shape", "Input=x", "Out=s"), op("fill_constant", "", "Out=c", dtype=0, value=1.0), branch(1),
        op("scale", "X=s", "Out=t", bias=1.0), op("fill_constant", "ShapeTensor=t", dtype=5, value=7.0),
        blocks=[[op("relu", outputs="Out=z")]], variables=extents,
    )  # fmt: skip
    loaded, executor = paddle.static.deserialize_program(program_desc.encode(desc)), paddle.static.Executor()
    with running("reference"):
        assert [executor.run(loaded, {"x": x}, "y")[0].shape for x in (X, X[:1], X)] == [(3, 4), (2, 4), (3, 4)]


def test_an_exported_assertion_stops_the_run(run):
    checks = op("reduce_all", "X=b", "Out=c", reduce_all=True), op("assert", "Cond=c", "")
    desc = program(
        op("isfinite_v2", outputs="Out=b"), *checks, op("print", "In=x"), variables=[VarDesc("b", 0, [-1, 3])]
    )
    np.testing.assert_array_equal(run(desc), X)
    with pytest.raises(ValueError, match="assertion"):
        run(desc, X + np.inf)


def test_an_array_that_a_loop_declares_starts_empty_in_each_turn(run):
    def loop(condition, block):
        return op("while", f"Condition={condition}", "", sub_block=Attr(AttrType.BLOCK, block))

    def number(name, value, dtype=3):
        return op("fill_constant", "", f"Out={name}", shape=[1], dtype=dtype, value=value)

    append = [op("lod_array_length", "X=a", "Out=n"), op("write_to_array", "X=x I=n", "Out=a"), number("d", 0.0, 0)]
    turn = [number("d", 1.0, 0), loop("d", 2), op("tensor_array_to_tensor", "X=a", axis=0)]
    turn += [op("increment", "X=i", "Out=i"), op("less_than", "X=i Y=turns", "Out=c")]
    variables = [VarDesc("d", 0, [1]), *[VarDesc(name, 3, [1]) for name in ("i", "n", "turns")]]
    start = number("i", 0.0), number("turns", 3.0), number("c", 1.0, 0)
    desc = program(*start, loop("c", 1), blocks=[turn, append], variables=variables)
    desc.blocks[1].vars.append(VarDesc("a", 5, [-1, 3], VarKind.ARRAY))
    np.testing.assert_array_equal(run(desc), X)


def typed(**dtypes):
    return [VarDesc(name, code, [-1, 3]) for name, code in dtypes.items()]


INTEGERS, SQUARE = X.astype("int32"), np.float32([[2, 1, 0], [1, 3, 1], [0, 1, 4]])
# The ops, the dtypes that are not float32, the input and the result.
MEANINGS = {
    "maxout from the end": ([op("maxout", groups=3, axis=-1)], {}, X, X.max(1, keepdims=True)),
    "unbind from the end": ([op("unbind", outputs="Out=z,c,y", axis=-1)], {}, X, X[:, 2]),
    "conj of real numbers": ([op("conj")], {}, X, X),
    "floor of integers": ([op("floor")], {"x": 2, "y": 2}, INTEGERS, INTEGERS),
    "sum of int32": ([op("reduce_sum", dim=[1])], {"x": 2, "y": 3}, INTEGERS + 2**30, np.int64([3, 12]) + 3 * 2**30),
    "sum of booleans": ([op("reduce_sum", dim=[1])], {"x": 0, "y": 3}, X > 0, np.int64([2, 3])),
    "axis of a 0-D tensor": ([op("mean", outputs="Out=z"), op("reduce_sum", "X=z", dim=[0])], {}, X, X.mean()),
    "reshape of nothing": ([op("reshape2", shape=[3, 0])], {}, X[:0], X[:0].T),
    "solve for a vector": (
        [op("reduce_sum", outputs="Out=z", dim=[1]), op("solve", "X=x Y=z")], {}, SQUARE, np.ones(3, "float32"),
    ),
    "fractions among integers": (
        [op("cast", outputs="Out=z", out_dtype=5), op("scale", "X=z", "Out=z", bias=0.5),
         op("searchsorted", "SortedSequence=x Values=z")], {"x": 2, "y": 3}, INTEGERS, np.int64([[1, 2, 3]] * 2),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MEANINGS)
def test_an_op_takes_what_paddles_kernel_takes(name, run):
    ops, dtypes, x, wanted = MEANINGS[name]
    got = run(program(*ops, variables=typed(**dtypes)), x)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_an_array_can_be_written_past_its_end(run):
    """As the beam search that Paddle 2.6 exports does."""
    ops = op("fill_constant", "", "Out=i", shape=[1], dtype=3, value=2.0), op("write_to_array", "X=x I=i", "Out=a")
    variables = VarDesc("i", 3, [1]), VarDesc("a", 5, [-1, 3], VarKind.ARRAY)
    np.testing.assert_array_equal(run(program(*ops, op("read_from_array", "X=a I=i"), variables=variables)), X)


@pytest.mark.parametrize(
    "load",
    [
        paddle.jit.load,
        lambda prefix: paddle.static.load_inference_model(prefix, paddle.static.Executor()),
        lambda prefix: paddle.inference.create_predictor(paddle.inference.Config(prefix + ".pdmodel", "")),
    ],
)
def test_a_model_of_sequences_is_sent_to_fluid(load, tmp_path):
    (tmp_path / "odd.pdmodel").write_bytes(program_desc.encode(program(op("lstm"), op("sequence_pool"))))
    paddle.disable_static()
    with pytest.raises(NotImplementedError, match=r"lstm, sequence_pool\. .*fluid\.io\.load_inference_model"):
        load(str(tmp_path / "odd"))


def test_the_ops_that_are_sent_to_fluid_are_those_that_it_has():
    importlib.import_module("sampan.fluid.io")
    from sampan.fluid._sequences.table import KINDS, PREFIX

    added = {type_.removeprefix(PREFIX) for type_ in KINDS}
    assert added >= ON_SEQUENCES
    assert {type_ for type_ in added if type_.startswith("sequence_")} <= ON_SEQUENCES
