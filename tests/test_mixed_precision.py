import contextlib
import copy
import threading
import warnings

import ml_dtypes
import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from ops.harness import running
from paddle import amp, nn, static
from paddle.amp import debugging
from paddle.amp.auto_cast import amp_state
from sampan.autograd._recompute import recompute

LOW = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((8, 4)).astype("float32"), RNG.integers(0, 3, (8, 1))


@pytest.fixture(autouse=True)
def _reference():
    with running("reference"):
        yield
    paddle.disable_static()


def network():
    def linear(*shape):
        return nn.Linear(
            *shape, nn.initializer.Assign(np.random.default_rng(1).uniform(-1, 1, shape).astype("float32"))
        )

    return nn.Sequential(linear(4, 6), nn.BatchNorm1D(6), nn.ReLU(), nn.LayerNorm(6), linear(6, 3))


@pytest.mark.parametrize("dtype", LOW)
def test_a_product_rounds_its_operands_and_its_result(dtype):
    def rounded(array):
        return array.astype(LOW[dtype]).astype("float32")

    x = paddle.to_tensor(X, stop_gradient=False)
    with amp.auto_cast(dtype=dtype):
        y = x @ x.T
        y.sum().backward()
    assert (y.dtype, x.grad.dtype) == (getattr(paddle, dtype), paddle.float32)
    np.testing.assert_array_equal(y.astype("float32"), rounded(rounded(X) @ rounded(X).T))
    np.testing.assert_allclose(x.grad, np.broadcast_to(2 * X.sum(0), X.shape), atol=0.1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [  # for matmul, exp, relu of a half, relu of a float, concat of both, and a half plus a float
        ({}, "hfhfff"),
        ({"enable": False}, "fhhf-f"),
        ({"level": "O0"}, "fhhf-f"),
        ({"level": "OD"}, "hfffff"),
        ({"level": "o2"}, "hhhfff"),
        ({"level": "O2", "use_promote": False}, "hhhhhh"),
        ({"custom_black_list": ["matmul_v2", "relu"], "custom_white_list": {"exp", "elementwise_add"}}, "fhfffh"),
    ],
)
def test_levels_and_lists(options, expected):
    f = paddle.ones([2, 2])
    h = f.astype("float16")
    calls = [lambda: f @ f, h.exp, lambda: F.relu(h), lambda: F.relu(f), lambda: paddle.concat([h, f]), lambda: h + f]
    with amp.auto_cast(**options):
        found = [want == "-" or call().dtype for call, want in zip(calls, expected, strict=True)]
        assert (f.astype("float64") @ f.astype("float64")).dtype == paddle.float64
    assert found == [{"h": paddle.float16, "f": paddle.float32, "-": True}[want] for want in expected]


def test_a_convolutions_float32_bias_is_added_in_float32():
    x, weight, bias = paddle.ones([1, 1, 2, 2]), paddle.full([2, 1, 1, 1], 1.0001), paddle.to_tensor([1e-4, 2.0])
    with amp.auto_cast():
        plain, biased = F.conv2d(x, weight), F.conv2d(x.transpose([0, 2, 3, 1]), weight, bias, data_format="NHWC")
    assert (plain.dtype, biased.dtype) == (paddle.float16, paddle.float32)
    np.testing.assert_array_equal(biased[0, 0, 0], bias + 1)


def test_a_pylayer_may_take_its_gradient_in_another_dtype():
    class Probe(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, consistent):
            ctx.set_grad_in_dtype_consistent(consistent)
            return x * 1

        @staticmethod
        def backward(ctx, dy):
            seen.append(dy.dtype)
            return dy.astype("float16")

    x, seen = paddle.ones([2]).requires_grad_(), []
    Probe.apply(Probe.apply(x, False), True).backward()
    y = Probe.apply(x, False)
    (Probe.apply(y, True) + y).backward()
    assert seen == [paddle.float32, paddle.float16, paddle.float32, paddle.float32]
    assert x.grad.tolist() == [3, 3]


def test_linear_algebra_keeps_its_digits_and_scatter_takes_mixed_operands():
    x = paddle.to_tensor(X)
    with amp.auto_cast():
        inverse, placed = paddle.linalg.pinv(x), paddle.scatter(x, paddle.arange(4), x.T @ x)
    np.testing.assert_array_equal(inverse, paddle.linalg.pinv(x))
    assert placed.dtype == paddle.float32


def test_scopes_nest_decorate_and_stay_in_their_thread():
    x, seen = paddle.ones([2, 2]), []
    assert amp_state() is None
    with pytest.raises(ZeroDivisionError), amp.auto_cast(dtype="bfloat16", level="O2"):
        assert (amp_state()["level"], amp.get_autocast_dtype()) == ("O2", "bfloat16")
        seen.append(amp.auto_cast(False)(paddle.matmul)(x, x).dtype)
        thread = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        thread.start(), thread.join()
        seen.append((x @ x).dtype)
        raise ZeroDivisionError
    assert [*seen, (x @ x).dtype] == [paddle.float32, paddle.float32, paddle.bfloat16, paddle.float32]
    assert not amp.is_autocast_enabled()
    for bad in ({"level": "O3"}, {"dtype": "float32"}, {"custom_white_list": ["exp"], "custom_black_list": ["exp"]}):
        with pytest.raises(ValueError, match="auto_cast"):
            amp.auto_cast(**bad)


@pytest.mark.parametrize(("dtype", "norm"), [("float16", paddle.float32), ("bfloat16", paddle.bfloat16)])
def test_decorate_keeps_masters_norms_and_wide_gradients(dtype, norm):
    net = network()
    optimizer = paddle.optimizer.SGD(1e-4, net.parameters())
    result = amp.decorate(net, optimizer, "O2", dtype, save_dtype="float32", master_grad=True, excluded_layers=net[4])
    assert result == (net, optimizer)
    low = getattr(paddle, dtype)
    assert [net[at].weight.dtype for at in (0, 1, 3, 4)] == [low, paddle.float32, norm, paddle.float32]
    assert {value.dtype for value in copy.deepcopy(net).state_dict().values()} == {paddle.float32}
    net[0].weight.set_value(paddle.ones([4, 6], dtype))
    for _ in range(100):
        net[0].weight.sum().backward()
        assert net[0].weight.grad.dtype == paddle.float32
        optimizer.step()
        optimizer.clear_grad()
    np.testing.assert_allclose(net[0].weight.astype("float32"), 0.99, atol=2e-3)


def test_the_scaler_skips_shrinks_grows_and_resumes():
    w = paddle.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(0.0))
    optimizer = paddle.optimizer.Momentum(1.0, 0.0, [{"params": [w]}])
    scaler, history = amp.GradScaler(init_loss_scaling=8, incr_every_n_steps=2, decr_every_n_nan_or_inf=2), []
    for slope in [1, np.inf, 1, np.nan, np.inf, 1, 1]:
        scaler.scale((w * slope).sum()).backward()
        scaler.unscale_(optimizer)
        with pytest.raises(RuntimeError, match="has had its"):
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        state, scaler = scaler.state_dict(), amp.GradScaler()
        scaler.load_state_dict(state)
        history.append((float(w), float(state["scale"][0])))
    assert history == [(-1, 8), (-1, 8), (-2, 8), (-2, 8), (-2, 4), (-3, 4), (-4, 8)]
    off = amp.GradScaler(enable=False)
    assert off.scale(w) is w
    assert off.state_dict() == {}


def train_eagerly(level, wrap=lambda step: step, call=lambda net, x: net(x), steps=10):
    net = network()
    optimizer = paddle.optimizer.Momentum(0.05, parameters=net.parameters())
    amp.decorate(net, optimizer, level)
    scaler = amp.GradScaler(init_loss_scaling=2.0**19, incr_every_n_steps=50)

    @wrap
    def step(x, y):
        with amp.auto_cast(level=level):
            loss = F.cross_entropy(call(net, x), y)
        scaler.minimize(optimizer, (scaled := scaler.scale(loss), scaled.backward())[0])
        optimizer.clear_grad()
        return loss

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return [float(step(paddle.to_tensor(X), paddle.to_tensor(Y))) for _ in range(steps)], step


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_whole_step_compiles_and_recomputes(level):
    expected, _ = train_eagerly(level, steps=14)
    assert expected[0] == expected[1] > 1.2 * expected[-1]  # the first steps overflow
    losses, step = train_eagerly(level, paddle.jit.to_static, steps=14)
    assert step._compiled.replays >= 4
    np.testing.assert_allclose(losses, expected, rtol=1e-2)
    assert train_eagerly(level, call=recompute, steps=14)[0] == expected


def test_a_compiled_function_follows_the_scope_that_it_is_called_in():
    function, x = paddle.jit.to_static(lambda x: x @ x), paddle.ones([2, 2])
    for _ in range(4):
        for dtype in ("float32", *LOW):
            with amp.auto_cast(dtype != "float32", dtype=dtype):
                assert function(x).dtype == getattr(paddle, dtype)
    assert function._compiled.replays >= 3


def in_a_program(minimize, scope=contextlib.nullcontext, steps=14):
    paddle.enable_static()
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), static.scope_guard(static.Scope()):
        x, y = static.data("x", [None, 4]), static.data("y", [None, 1], "int64")
        net = network()
        with scope():
            loss = F.cross_entropy(net(x), y)
        minimize(paddle.optimizer.Momentum(0.05), loss)
        executor = static.Executor()
        executor.run(startup)
        losses = [executor.run(main, {"x": X, "y": Y}, [loss])[0].item() for _ in range(steps)]
        executor.run(main.clone(for_test=True), {"x": X, "y": Y}, [loss])
    paddle.disable_static()
    block = main.global_block()
    return losses, [block.var(op.input("X")[0]).dtype for op in block.ops if op.type == "matmul_v2"]


def test_programs_train_as_eager_mode_does():
    expected, _ = train_eagerly("O1", steps=14)

    def decorated(optimizer, loss):
        static.amp.decorate(optimizer, level="O1", init_loss_scaling=2.0**19).minimize(loss)

    def scaled(optimizer, loss):
        scaler = amp.GradScaler(init_loss_scaling=2.0**19)
        scaler.minimize(optimizer, scaler.scale(loss))

    for losses, products in (in_a_program(decorated), in_a_program(scaled, amp.auto_cast)):
        assert products == [paddle.float16] * 2
        np.testing.assert_allclose(losses, expected, rtol=1e-2)


@pytest.mark.parametrize(
    ("options", "scope", "dtype"),
    [
        ({"use_pure_fp16": True}, static.amp.fp16_guard, paddle.float16),
        ({"use_pure_fp16": True}, contextlib.nullcontext, paddle.float32),
        ({"level": "O2", "dtype": "bfloat16"}, contextlib.nullcontext, paddle.bfloat16),
        ({"amp_lists": static.amp.CustomOpLists(custom_black_list=["mul"])}, contextlib.nullcontext, paddle.float32),
    ],
)
def test_the_options_of_a_decorated_optimizer(options, scope, dtype):
    losses, products = in_a_program(lambda opt, loss: static.amp.decorate(opt, **options).minimize(loss), scope, 8)
    assert products == [dtype] * 2
    assert losses[-1] < losses[0]


def test_debugging_finds_the_op_and_counts_dtypes(capsys, tmp_path):
    x = paddle.to_tensor([0.0, 4.0], stop_gradient=False)
    debugging.enable_tensor_checker(debugging.TensorCheckerConfig(True, skipped_op_list=["log"]))
    try:
        x.log()
        with pytest.raises(RuntimeError, match=r"sqrt_grad.*num_inf=1"):
            x.sqrt().backward()
        debugging.enable_tensor_checker(debugging.TensorCheckerConfig(True, debugging.DebugMode(1), str(tmp_path)))
        x.log()
    finally:
        debugging.disable_tensor_checker()
    assert "op=log" in next(tmp_path.iterdir()).read_text()
    with pytest.raises(RuntimeError, match="op=log"):
        debugging.check_layer_numerics(paddle.log)(x)
    assert [part.tolist() for part in debugging.check_numerics(x, "op", "x")] == [[0, 0, 1], [4, 0, 2]]
    with debugging.collect_operator_stats(), amp.auto_cast():
        (x[None] @ x[:, None]).exp()
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["matmul_v2", "1", "0", "0", "0"] in rows
    assert ["exp", "0", "0", "1", "0"] in rows
