"""bfloat16 products on AMX and AVX512-BF16: on a model of the instructions, and on the processor where it has them."""

import contextlib
import dataclasses
import re
from unittest import mock

import numpy as np
import pytest

import paddle
from engine import pair_model
from engine.pair_model import RUNS, modelled
from ops import harness
from paddle import nn
from sampan._engine.backends.cpu.halves import choice, packing, product, tiles
from sampan._engine.backends.cpu.halves.tiles import AMX, AVX512_BF16
from sampan._engine.core import settings
from sampan._engine.core.dtypes import bfloat16, float32
from sampan._engine.core.tensor import from_array
from sampan._engine.ops.convolution import conv, conv_input_grad, conv_weight_grad, walks_of
from sampan._engine.ops.products import matmul
from sampan._engine.runtime import isa, jit

UNITS = [AMX, AVX512_BF16]


@contextlib.contextmanager
def on_model(*units, threads=None, guard=None, **machine):
    with (
        modelled(*units, **machine),
        harness.running("generated", target=pair_model.TARGET, threads=threads, guard=guard),
    ):
        yield


@pytest.fixture(
    params=[(unit, real) for unit in UNITS for real in (False, True) if not real or isa.features() >= {*unit.needs}],
    ids=lambda pair: pair[0].name + ("" if pair[1] else " model"),
)
def running(request):
    """Gives a context in which products must run on one unit."""
    unit, real = request.param
    if real and unit is AMX and not choice.tiles_permitted():
        pytest.skip("the system refuses AMX")

    @contextlib.contextmanager
    def context(**setting):
        with contextlib.ExitStack() as stack:
            if real:
                stack.enter_context(mock.patch.object(settings, "isa", unit.name))
                stack.enter_context(harness.running("generated", **setting))
            else:
                stack.enter_context(on_model(unit, **setting))
            assert choice.unit() is unit
            RUNS[0] = 0
            yield
            assert real or RUNS[0] > 0

    return context


def whole_numbers(*shapes):
    """Their sums are exact in any order, so results can be compared to the bit."""
    rng = np.random.default_rng(0)
    return [shape and rng.integers(-4, 5, shape).astype(bfloat16.numpy) for shape in shapes]


def call(op, arrays, layouts=(), **attrs):
    layouts = [*layouts, *[None] * len(arrays)]
    tensors = [None if x is None else from_array(harness.laid_out(x, how)) for x, how in zip(arrays, layouts)]
    return op(*tensors, **attrs)._data


def check(running, op, arrays, **attrs):
    with harness.running("reference"):
        expected = call(op, arrays, **attrs).astype(float)
    for guard, *layouts in [("end",) * 4, ("start",) * 4, ("end", "rotated", "rotated"), ("start", *["gaps"] * 3)]:
        with running(guard=guard):
            result = call(op, arrays, layouts, **attrs).astype(float)
        np.testing.assert_array_equal(result, expected, f"{op.name} on {layouts}")


@pytest.mark.parametrize(
    "shapes",
    [
        [(32, 32), (32, 32), None],
        [(1, 16), (16, 16), (16,)],
        [(37, 65), (65, 47), (47,)],
        [(131, 17), (17, 273), (273,)],  # more than one task in both directions
        [(9, 1031), (1031, 33), None],  # three blocks of depth
        [(17, 4133), (4133, 18), (18,)],  # a split sum
        [(2, 3, 7, 33), (33, 20), (20,)],
        [(2, 1, 7, 33), (3, 33, 20), (20,)],
    ],
    ids=str,
)
def test_matmul_equals_the_reference_in_every_layout_against_guard_pages(running, shapes):
    check(running, matmul, whole_numbers(*shapes))


@pytest.mark.parametrize(
    ("x", "w", "stride", "pad", "dilation"),
    [
        ((2, 17, 6, 5), (19, 17, 3, 3), 1, 1, 1),  # pairs straddle taps and rows
        ((1, 40, 7, 8), (16, 40, 3, 2), 2, 1, 1),
        ((2, 33, 5, 5), (34, 33, 1, 1), 1, 0, 1),
        ((1, 16, 5, 5), (16, 16, 1, 1), 2, 0, 1),  # some inputs have no gradient
        ((1, 34, 7, 7), (36, 17, 2, 2), 1, 0, 2),  # two groups
        ((3, 16, 700), (16, 16, 3), 1, 1, 1),  # the weight's gradient is a split sum
        ((1, 16, 3, 4, 3), (17, 16, 2, 2, 2), 1, 1, 1),
    ],
    ids=str,
)
def test_convolution_and_both_gradients_equal_the_reference(running, x, w, stride, pad, dilation):
    rank = len(x) - 2
    attrs = {"strides": (stride,) * rank, "pads": ((pad, pad),) * rank, "dilations": (dilation,) * rank}
    attrs["groups"] = x[1] // w[1]
    x, w, bias, dy = whole_numbers(x, w, w[:1], (x[0], w[0], *[walk.steps for walk in walks_of(x, w, **attrs)]))
    check(running, conv, [x, w, bias], **attrs)
    check(running, conv_input_grad, [dy, w, x], **attrs)
    check(running, conv_weight_grad, [dy, x, w], **attrs)


def test_sums_are_kept_in_float32(running):
    """In bfloat16, 256 + 1 is 256. The ones lie in several blocks and splits of the depth."""
    x, y = np.zeros((2, 8192), bfloat16.numpy), np.ones((8192, 16), bfloat16.numpy)
    x[:, 0], x[:, 1::512], x[:, -1] = 4096, 1, -4096
    with running():
        assert (call(matmul, [x, y, None]) == 16).all()


def test_nan_and_infinity_reach_only_their_own_row_and_column(running):
    x, y = np.ones((35, 545), bfloat16.numpy), np.ones((545, 37), bfloat16.numpy)
    x[1, 40], x[2, -1], y[50, 3], y[-1, -1] = np.nan, np.inf, np.nan, -np.inf
    check(running, matmul, [x, y, None])


@pytest.mark.parametrize("shapes", [[(150, 600), (600, 290)], [(20, 9000), (9000, 40)]], ids=str)
def test_the_bits_do_not_depend_on_the_threads(running, shapes):
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal(shape).astype(bfloat16.numpy) for shape in shapes)
    results = []
    for threads in (1, 2, 7):
        with running(threads=threads):
            results.append(call(matmul, [x, y, None]))
    assert len({result.tobytes() for result in results}) == 1
    exact = np.einsum("mk,kn", x.astype(float), y.astype(float))
    np.testing.assert_allclose(results[0].astype(float), exact, rtol=2**-8, atol=1e-3)


def losses_under_amp(compiled):
    paddle.seed(0)
    model = nn.Sequential(nn.Conv2D(16, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 16))
    optimizer, x = paddle.optimizer.SGD(0.05, parameters=model.parameters()), paddle.randn([16, 16, 4, 4])

    def step(x):
        with paddle.amp.auto_cast(dtype="bfloat16"):
            loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    run = paddle.jit.to_static(step) if compiled else step
    return [run(x).item() for _ in range(4)]


@pytest.mark.parametrize("compiled", [False, True])
def test_training_under_amp_uses_the_unit_forward_and_backward(compiled):
    with harness.running("reference"):
        expected = losses_under_amp(False)
    with on_model(AMX), mock.patch.object(choice, "multiply", wraps=choice.multiply) as planned:
        assert losses_under_amp(compiled) == pytest.approx(expected, rel=0.01)
    assert planned.call_count == 1 + 5 * (1 + compiled)  # the trial, and every product but the input's gradient
    assert expected[3] < 0.9 * expected[0]


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        (matmul, [(40, 15), (15, 40), None], {}),
        (matmul, [(40, 40), (40, 15), None], {}),
        (matmul, [(0, 40), (40, 40), None], {}),
        (conv, [(1, 32, 5), (32, 1, 3), None], {"strides": (1,), "pads": ((0, 0),), "dilations": (1,), "groups": 32}),
    ],
)
def test_narrow_empty_and_depthwise_products_do_without(op, shapes, attrs):
    with harness.running("reference"):
        expected = call(op, whole_numbers(*shapes), **attrs)
    with on_model(AMX):
        assert choice.unit() is AMX
        RUNS[0] = 0
        np.testing.assert_array_equal(call(op, whole_numbers(*shapes), **attrs), expected)
        assert RUNS[0] == 0


def test_a_graph_that_falls_back_on_numpy_is_widened_after_all():
    """Complex numbers send the whole graph there, where the taps would otherwise be added up in bfloat16."""
    array = whole_numbers((16, 16, 5))[0] * 5
    compiled = paddle.jit.to_static(lambda x: (nn.functional.conv1d_transpose(x, x), x.astype("complex64") * 2))
    with on_model(AMX):
        results = [compiled(from_array(array.astype(bfloat16.numpy)))[0]._data for _ in range(4)]
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize(
    ("units", "machine", "expected"),
    [
        (UNITS, {}, AMX),
        (UNITS, {"cap": "amx"}, AMX),
        (UNITS, {"permitted": False}, AVX512_BF16),
        (UNITS, {"cap": "avx512-bf16"}, AVX512_BF16),
        (UNITS, {"cap": "avx512"}, None),
        ([AVX512_BF16], {"cap": "amx"}, AVX512_BF16),
        ([AMX], {"permitted": False}, None),
        ([], {}, None),
    ],
)
def test_the_choice_follows_features_permission_and_setting(units, machine, expected):
    with on_model(*units, **machine):
        assert choice.unit() is expected


@pytest.mark.skipif(isa.available()[0].family != "x86", reason="the names are of x86")
@pytest.mark.parametrize("name", [unit.name for unit in UNITS])
def test_the_units_are_values_of_the_setting(monkeypatch, name):
    assert name in settings.ISA_NAMES
    monkeypatch.setattr(settings, "isa", name)
    assert isa.current() is isa.available()[0]


def test_a_unit_that_fails_its_trial_is_dropped_with_one_warning():
    x, y = whole_numbers((20, 20), (20, 20))
    with (
        modelled(AVX512_BF16),
        harness.running("generated", target=pair_model.TARGET),
        mock.patch.object(pair_model, "vector_dot", lambda f, total, left, right: total),
    ):
        broken = AVX512_BF16._replace(routine=lambda: jit_again(AVX512_BF16))
        with mock.patch.dict(choice._ALLOWED, {None: (broken,)}), pytest.warns(RuntimeWarning, match="trial") as heard:
            results = [call(matmul, [x[:rows], y, None]) for rows in (20, 19)]
    assert len(heard) == 1
    np.testing.assert_array_equal(results[0], (x.astype(float) @ y.astype(float)).astype(x.dtype))


def jit_again(unit):
    """Routines are remembered by target, so another name has this one written anew."""
    with mock.patch.object(isa, "current", lambda: dataclasses.replace(pair_model.TARGET, name="broken")):
        return unit.routine()


def test_the_real_instructions_compile(monkeypatch):
    """Nothing here runs, so any machine with LLVM's x86 target can check it."""
    from llvmlite import binding

    listings = {}

    def assemble(function, target, label):
        machine = jit._machine(target.cpu, "x86_64-unknown-linux-gnu")
        with mock.patch.object(jit, "_emitter", lambda *_: machine):
            machine.emit_object = machine.emit_assembly
            listings[label] = jit.object_code(function.source(), target.cpu)
        return 0

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    monkeypatch.setattr(jit, "load", assemble)
    with harness.running("generated", target=dataclasses.replace(isa.KNOWN[0], name="foreign")):
        for build in (tiles.on_tile_registers, tiles.on_vector_registers):
            build()
        for across in (False, True):
            packing.pack_pairs(across)
            product.multiply_pairs(across, float32 if across else bfloat16)

    step = ["tileloadd", "tileloadd", "tdpbf16ps", "tileloadd", "tdpbf16ps", "tileloadd", "tdpbf16ps", "tdpbf16ps"]
    blocks = re.split(r"^\.LBB.*", listings["on_tile_registers"], flags=re.MULTILINE)
    found = [names for block in blocks if (names := re.findall(r"\t(\w*tile\w+|tdp\w+)", block))]
    assert (found[0], found[-1][-1]) == (["ldtilecfg"], "tilerelease")
    assert any(names[:8] == step for names in found)

    (loop,) = [block for block in listings["on_vector_registers"].split("\n.LBB") if "vdpbf16ps" in block]
    loop = re.split(r"\tj\w+\t", loop)[0]
    assert len(re.findall(r"vdpbf16ps\t.*%zmm", loop)) == 16
    assert not re.search(r"%zmm\d+, \S*\(", loop), "a sum was spilled"

    for label in ("pack_pairs", "multiply_pairs"):  # they need no more than AVX-512, and no helper from a library
        assert not re.search(r"bf16|tile|callq\t[^*]", listings[label])
