"""Reading and writing Paddle 3's `.json` programs."""

import json
import random

import numpy as np
import pytest

import paddle
import pir_programs
from ops.harness import running
from sampan._formats import pir_json, program_desc
from sampan._formats.program_desc import Attr, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc
from sampan._formats.source import FormatError
from sampan._op_names import pir

pytestmark = pytest.mark.usefixtures("programs")


def run(data, weights=b"", feed=None):
    executor = paddle.static.Executor()
    program, feeds, fetches = paddle.static.load_inference_model(
        None, executor, model_filename=data, params_filename=weights
    )
    with running("reference"):
        return executor.run(program, feed or pir_programs.inputs(feeds), fetches)


def ops_in(document):
    def walk(region):
        for op in region["blocks"][0]["ops"]:
            yield op
            for inner in op.get("regions", ()):
                yield from walk(inner)

    return list(walk(document["program"]["regions"][0]))


def edited(name, edit):
    document = json.loads(pir_programs.program(name))
    edit(document)
    return json.dumps(document).encode()


def refusal(tmp_path, data, error=ValueError):
    (tmp_path / "model.json").write_bytes(data)
    with pytest.raises(error) as caught:
        paddle.static.load_inference_model(str(tmp_path / "model"), paddle.static.Executor())
    assert str(tmp_path / "model.json") in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", pir_programs.NAMES)
def test_paddles_programs_give_its_outputs(name):
    pir_programs.assert_outputs(name, run(pir_programs.program(name), pir_programs.weights(name)))


@pytest.mark.parametrize("name", pir_programs.NAMES)
def test_a_program_that_is_written_again_gives_the_same(name):
    legacy = program_desc.decode(program_desc.encode(pir.decode(pir_programs.program(name))))
    pir_programs.assert_outputs(name, run(pir.encode(legacy), pir_programs.weights(name)))


def test_ops_are_written_as_paddle_writes_them():
    """Paddle fills in no attribute, and refuses one of another width."""

    def forms(data):
        def kind(attr):
            return (attr["#"], *{item["#"] for item in attr["D"]}) if attr["#"] == "0.a_array" else (attr["#"],)

        for op in ops_in(json.loads(data)):
            if op["#"][0] == "1" and op["#"] not in ("1.if", "1.while"):
                yield op["#"], (len(op["I"]), len(op["O"])), {a["N"]: kind(a["AT"]) for a in op["A"]}

    compared = set()
    for data in map(pir_programs.program, pir_programs.NAMES):
        real = {}
        for name, counts, kinds in forms(data):
            kinds.pop("struct_name", None)
            known = real.setdefault(name, (counts, kinds))[1]
            known.update((key, kind) for key, kind in kinds.items() if len(kind) > 1)
        for name, counts, kinds in forms(pir.encode(pir.decode(data))):
            if name in real:
                assert (counts, kinds.keys()) == (real[name][0], real[name][1].keys()), name
                assert all(a == b for key in kinds for a, b in zip(kinds[key], real[name][1][key])), name
                compared.add(name)
    assert len(compared) > 130


def test_version_1_has_narrower_attributes_and_fewer_operands():
    def age(document):
        document["base_code"]["version"] = 1
        for op in ops_in(document):
            if op["#"] == "1.dropout":
                op["I"].pop()
                op["A"].append({"N": "p", "AT": {"#": "0.a_f32", "D": 0.3}})
            if op["#"] == "1.reshape":
                op["O"].append({"%": 9000 + op["O"][0]["%"], "TT": op["O"][0]["TT"]})

    data = edited("layers", age).replace(b"0.a_f64", b"0.a_f32").replace(b"0.a_i64", b"0.a_i32")
    pir_programs.assert_outputs("layers", run(data, pir_programs.weights("layers")))


def single(name, operands=(), results=1, /, **attrs):
    """An op on float32 matrices. Attributes come with their kinds."""
    values = [pir_json.Value(pir_json.Type(5, (2, 3))) for _ in range(results)]
    kinds, given = ({key: pair[at] for key, pair in attrs.items()} for at in (0, 1))
    return pir_json.Operation(name, list(operands), values, given, kinds)


def program_of(make):
    """`make` gives the ops that follow the input, and the values to fetch."""
    data = single("data", name=("s", "x"))
    ops, results = make(data.results[0])
    fetches = [single("fetch", [value], name=("s", f"out{at}"), col=("i", at)) for at, value in enumerate(results)]
    return pir_json.encode(pir_json.Block([], [data, *ops, *fetches]))


X = np.arange(6, dtype="float32").reshape(2, 3) ** 2


def test_an_update_in_place_shows_in_the_older_value():
    def make(x):
        three = single("full", shape=("a", [2, 3]), value=("d", -3))
        update = single("add_", [three.results[0], x])
        return [three, update, single("relu_", update.results)], three.results

    np.testing.assert_array_equal(run(program_of(make), feed={"x": X})[0], np.maximum(X - 3, 0))


def test_ops_that_only_other_builds_write():
    def make(x):
        ops = [
            single("std", [x], axis=("L", [1]), keepdim=("b", True), correction=("d", 1)),
            single("rms_norm", [x, None], 2, normalized_shape=("L", [3]), epsilon=("d", 0.5)),
            single("linear_v2", [x, x, None], transpose_weight=("b", True)),
        ]
        bias = single("full", shape=("a", [2]), value=("d", 1))
        ops[2].operands[2] = bias.results[0]
        return [bias, *ops], [op.results[0] for op in ops]

    expected = X.std(1, ddof=1, keepdims=True), X / np.sqrt((X**2).mean(1, keepdims=True) + 0.5), X @ X.T + 1
    for got, wanted in zip(run(program_of(make), feed={"x": X}), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


def test_a_block_without_a_partner_keeps_the_older_value():
    def op(type_, inputs, out, **attrs):
        return OpDesc(type_, {slot: [name] for slot, name in inputs.items()}, {"Out": [out]}, attrs)

    flags = {"sub_block": Attr(AttrType.BLOCK, 1), "is_scalar_condition": Attr(AttrType.BOOLEAN, True)}
    ops = [
        op("feed", {}, "x", col=Attr(AttrType.INT, 0)),
        op("feed", {}, "c", col=Attr(AttrType.INT, 1)),
        op("sqrt", {"X": "x"}, "y"),
        op("conditional_block", {"Cond": "c"}, "y", **flags),
        op("fetch", {"X": "y"}, "fetch"),
    ]
    variables = [VarDesc("x", 5, [2, 3]), VarDesc("y", 5, [2, 3]), VarDesc("c", 0, [1])]
    inner = BlockDesc(1, 0, [], [op("elementwise_add", {"X": "y", "Y": "x"}, "y")])
    data = pir.encode(ProgramDesc([BlockDesc(0, -1, variables, ops), inner]))
    for taken in (True, False):
        np.testing.assert_allclose(run(data, feed={"x": X, "c": np.array([taken])})[0], np.sqrt(X) + X * taken)


def test_no_list_holds_an_infinity_since_paddle_could_not_read_it():
    numbers = [np.inf, -np.inf, np.nan, -2.5, 0, 1]

    def make(x):
        given = single("assign_value", shape=("I", [2, 3]), dtype=("t", 5), values=("D", numbers))
        return [given], given.results

    data = pir.encode(pir.decode(program_of(make)))
    assert b'"VD"' not in data
    np.testing.assert_array_equal(run(data, feed={"x": X})[0].ravel(), numbers)


def test_every_op_that_cannot_be_written_is_named():
    desc = pir.decode(pir_programs.program("activations"))
    for op in desc.blocks[0].ops:
        op.type = {"relu": "old_relu", "gelu": "old_gelu"}.get(op.type, op.type)
        if op.type == "hard_swish":
            op.attrs["offset"] = Attr(AttrType.FLOAT, 1.0)
    with pytest.raises(NotImplementedError, match=r"hard_swish with offset=1.0, old_gelu, old_relu$"):
        pir.encode(desc)


def test_every_unknown_op_is_listed_at_load(tmp_path):
    data = pir_programs.program("control").replace(b'"1.abs"', b'"1.novel"').replace(b'"1.divide"', b'"3.mine"')
    data = data.replace(b'"1.add"', b'"3.mine"').replace(b'"D":-1},"N":"index"', b'"D":1},"N":"index"')
    message = refusal(tmp_path, data, NotImplementedError)
    assert all(part in message for part in ("custom_op.mine", "pd_op.novel (2)", "array_pop with index=1"))


def nested_ifs(depth):
    def make(x):
        ops = []
        for _ in range(depth):
            ops = [pir_json.Operation("if", [x], blocks=[pir_json.Block([], ops), pir_json.Block()])]
        return ops, [x]

    return program_of(make)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: pir_programs.program("shapes")[:5000], "truncated"),
        (lambda: b'{"base_code":' + b"[" * 1_000_000, "nested more than 224 deep"),
        (lambda: nested_ifs(33), "nested more than 32 deep"),
        (lambda: b'{"error": "no such model"}', "JSON"),
        (lambda: edited("shapes", lambda d: d["base_code"].update(version=5)), "version is 5"),
        (lambda: edited("shapes", lambda d: ops_in(d)[9].pop("I")), "'I' is missing"),
        (lambda: edited("shapes", lambda d: ops_in(d)[-1]["I"][0].update({"%": 9999})), "nothing before it makes"),
        (lambda: edited("shapes", lambda d: ops_in(d)[-1].update(I=[])), "'fetch' has operands"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, data, cause):
    assert cause in refusal(tmp_path, data())


def test_nesting_up_to_the_limit_is_read():
    assert len(pir.decode(nested_ifs(32)).blocks) == 65


def test_brackets_in_names_are_not_nesting():
    name = '\\"' + "[" * 500
    data = pir_programs.program("activations").replace(b'"D":"x"', b'"D":' + json.dumps(name).encode())
    assert pir.decode(data).feed_names() == [name]


def test_any_damaged_field_is_a_format_error():
    def places(node):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield node, key
            if isinstance(child, dict | list):
                yield from places(child)

    rng, refused = random.Random(0), 0
    document = json.loads(pir_programs.program("control"))
    for node, key in rng.sample(list(places(document)), 150):
        old, node[key] = node[key], rng.choice([None, [], {}, "", -1, 0, 7, 2**70, 1e300, [[]], "1.while", True])
        try:
            pir.decode(json.dumps(document).encode())
        except FormatError:
            refused += 1
        node[key] = old
    assert refused > 30
