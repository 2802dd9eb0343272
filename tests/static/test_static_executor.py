"""Running Programs: feeds, fetches, scopes, plans, training and failures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
from sampan import nn, optimizer, static
from sampan.base import _stretch, executor

X = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")
LABELS = np.array([0, 1, 2, 0, 1, 2])


def classifier():
    return nn.Sequential(nn.Linear(4, 8, bias_attr=False), nn.BatchNorm1D(8), nn.Dropout(0.25), nn.Linear(8, 3))


def built_loss(model):
    return nn.functional.cross_entropy(model(static.data("x", [None, 4])), static.data("y", [None], "int64"))


def stored(program):
    return {name: np.array(value) for name, value in program.state_dict().items()}


OPTIMIZERS = {
    "sgd": lambda rate, **kw: optimizer.SGD(rate, weight_decay=paddle.regularizer.L1Decay(0.01), **kw),
    "momentum": lambda rate, **kw: optimizer.Momentum(rate, use_nesterov=True, grad_clip=nn.ClipGradByValue(0.1), **kw),
    "adam": lambda rate, **kw: optimizer.Adam(rate, amsgrad=True, grad_clip=nn.ClipGradByGlobalNorm(0.5), **kw),
    "adamw": lambda rate, **kw: optimizer.AdamW(rate, weight_decay=0.1, lr_ratio=lambda p: 0.5 * p.ndim, **kw),
    "rmsprop": lambda rate, **kw: optimizer.RMSProp(rate, centered=True, grad_clip=nn.ClipGradByNorm(0.2), **kw),
    "adagrad": lambda rate, **kw: optimizer.Adagrad(rate, weight_decay=0.1, initial_accumulator_value=0.1, **kw),
}


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_training_matches_eager_mode(kind, programs, run):
    model, schedule = classifier(), optimizer.lr.StepDecay(0.05, 1, 0.5)
    loss = built_loss(model)
    OPTIMIZERS[kind](schedule).minimize(loss)
    for rows in (6, 6, 4):
        actual = run([loss, *model.parameters()], x=X[:rows], y=LABELS[:rows])
        schedule.step()

    paddle.disable_static()
    paddle.seed(0)
    model, schedule = classifier(), optimizer.lr.StepDecay(0.05, 1, 0.5)
    trainer = OPTIMIZERS[kind](schedule, parameters=model.parameters())
    for rows in (6, 6, 4):
        loss = nn.functional.cross_entropy(model(paddle.to_tensor(X[:rows])), paddle.to_tensor(LABELS[:rows]))
        loss.backward()
        trainer.step()
        trainer.clear_grad()
        schedule.step()
    for ours, theirs in zip(actual, [loss, *model.parameters()], strict=True):
        assert_allclose(ours, theirs.numpy(), atol=2e-4)


def test_half_precision_keeps_master_weights(programs, run):
    weight = static.create_parameter([2], "float16", default_initializer=nn.initializer.Constant(1))
    optimizer.Momentum(1e-4, 0.0, multi_precision=True).minimize(weight.sum())
    for _ in range(20):
        (value,) = run(weight)
    assert_allclose(value, 0.998, atol=3e-4)


def test_sequential_and_parallel_runs_give_the_same_bits(programs):
    loss = built_loss(classifier()) + sum(paddle.rand([50]).sum() for _ in range(4))
    optimizer.Adam().minimize(loss)
    outcomes = []
    for field in ("force_sequential_run", "sequential_run", "enable_inplace"):
        strategy, runner = static.BuildStrategy(), static.Executor()
        setattr(strategy, field, True)
        paddle.seed(1)
        with static.scope_guard(static.Scope()):
            runner.run(programs[1])
            for _ in range(3):
                (last,) = runner.run(static.CompiledProgram(programs[0], strategy), {"x": X, "y": LABELS}, loss)
            outcomes.append([last.tobytes(), *[value.tobytes() for value in stored(programs[0]).values()]])
    assert outcomes[0] == outcomes[1] == outcomes[2]
    with pytest.raises(AttributeError, match="sequental_run"):
        strategy.sequental_run = True


def test_an_unfetched_random_op_takes_its_turn(programs, run):
    paddle.randn([3])
    second = paddle.rand([3])
    actual = [run(second)[0] for _ in range(2)]
    paddle.disable_static()
    paddle.seed(0)
    assert_array_equal(actual, [paddle.rand([3]).numpy() for _ in range(4)][1::2])


def test_feeds_are_checked(programs, run):
    y = static.data("x", [None, 4]) * 2
    assert_array_equal(run([[y], y.name, "x"], x=[[1, 2, 3, 4]]), [[[2, 4, 6, 8]]] * 2 + [[[1, 2, 3, 4]]])
    assert run(x=X) == []
    for feed, message in [({}, "x is needed"), ({"x": X.T}, r"x has shape \[-1, 4\]"), ({"x": X > 0}, "dtype bool")]:
        with pytest.raises(ValueError, match=message):
            run(y, **feed)
    with pytest.warns(UserWarning, match="no variable z"):
        run(y, x=X, z=X)
    with pytest.raises(RuntimeError, match="cannot fetch nothing"):
        run("nothing", x=X)


def test_a_data_loader_feeds_a_program(programs, run):
    total = static.data("x", [None, 4]).sum()
    count = len(programs[0].global_block().ops)
    sums = [run(total, x=batch)[0] for batch in paddle.io.DataLoader(list(X), batch_size=4)]
    assert_allclose(sum(sums), X.sum(), rtol=1e-5)
    assert len(programs[0].global_block().ops) == count


def test_scopes_hold_persistable_variables_only(programs):
    y = static.nn.fc(static.data("x", [None, 4]), 1)
    runner, scope = static.Executor(paddle.CPUPlace()), static.Scope()
    runner.run(programs[1], scope=scope)
    with pytest.raises(RuntimeError, match=r"fc_0\.w_0. Run the startup program"):
        runner.run(feed={"x": X})
    scope.find_var("fc_0.w_0").get_tensor().set(np.ones((4, 1), "float32"), paddle.CPUPlace())
    (result,) = runner.run(feed={"x": X}, fetch_list=[y], scope=scope, return_numpy=False)
    assert_allclose(np.array(result)[:, 0], X.sum(1), atol=1e-6)
    assert scope.find_var(y.name) is None
    runner.close()
    with pytest.raises(RuntimeError, match="closed"):
        runner.run(programs[1])


def test_a_fetched_parameter_is_a_copy_taken_after_the_update(programs, run):
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(1))
    before = weight.clone()
    optimizer.SGD(0.25).minimize(weight.sum())
    assert_array_equal([run([before, weight]) for _ in range(2)], [[[1], [0.75]], [[0.75], [0.5]]])


def test_persistable_variables_can_be_swapped_and_saved(programs, run, tmp_path):
    a, b = (static.create_parameter([2], "float32", name) for name in "ab")
    run()
    first, second = stored(programs[0]).values()
    paddle.save(programs[0].state_dict(), tmp_path / "state")
    spare = a.clone()
    paddle.assign(b, a)
    paddle.assign(spare, b)
    assert_array_equal(run([a, b]), [second, first])
    programs[0].set_state_dict(paddle.load(tmp_path / "state"))
    assert_array_equal(a.get_value(), first)


def test_set_state_dict_skips_strangers_and_changes_all_or_nothing(programs, run):
    a, _ = (static.create_parameter([2], "float32", name) for name in "ab")
    run()
    with pytest.warns(UserWarning, match=r"no variables \['c'\]"):
        programs[0].set_state_dict({"weight": [1, 2], "c": [0], "StructuredToParameterName@@": {"weight": "a"}})
    with pytest.raises(ValueError, match="b has shape"):
        programs[0].set_state_dict({"a": [3, 4], "b": [5]})
    assert_array_equal(a.get_value(), [1, 2])


def test_pruning(programs, run):
    a, b = static.data("a", [1, 2]), static.data("b", [1, 2])
    first, second = static.nn.fc(a, 1).sum(), static.nn.fc(b, 1).sum()
    ones, forward = np.ones((1, 2), "float32"), programs[0].clone()
    step = optimizer.SGD(1.0).minimize(first)
    optimizer.SGD(1.0).minimize(second)
    assert run([step, "fc_0.b_0", "fc_1.b_0"], a=ones) == [-1, 0]
    with pytest.raises(ValueError, match="b is needed"):
        run(first, forward, a=ones)
    assert len(static.Executor().run(forward, {"a": ones}, [first], use_prune=True)) == 1
    assert static.Executor().run(None, {"a": ones, "b": ones}, ["fc_1.b_0"], use_prune=True) == [-1]


def test_edits_are_noticed(programs, run):
    block = programs[0].global_block()
    x, y = static.data("x", [1]), block.create_var(name="y")
    op = block.append_op("scale", {"X": x}, {"Out": y}, {"scale": 2.0})
    assert run(y, x=[1]) == [2]
    op._set_attr("scale", 3.0)
    assert run(y, x=[1]) == [3]
    y.add_(y)
    assert run(y, x=[1]) == [6]
    block.ops.pop()
    assert run(y, x=[1]) == [3]
    op.desc.set_type("square")
    assert run(y, x=[4]) == [16]


def test_plans_are_reused_and_bounded(programs, monkeypatch):
    built = []
    monkeypatch.setattr(_stretch, "MAX_SHAPES", 3)
    monkeypatch.setattr(_stretch, "Runner", lambda *a, real=_stretch.Runner, **k: built.append(0) or real(*a, **k))
    results, runner = [static.data("x", [None]) + n for n in range(executor._MAX_PLANS + 4)], static.Executor()
    for size in (1, 2, 1, 2, 3, 4, 1):
        runner.run(feed={"x": [0] * size}, fetch_list=results[0])
    assert len(built) == 5
    for y in results:
        runner.run(feed={"x": [0]}, fetch_list=y)
    assert len(runner._plans) == executor._MAX_PLANS


@pytest.mark.parametrize("cut", [False, True])
def test_a_bad_label_names_its_line_and_changes_nothing(cut, programs, run):
    logits = classifier()(static.data("x", [None, 4]))
    if cut:  # batch norm's statistics are then updated by an earlier graph than the one that fails
        logits = logits + logits.nonzero().sum().astype("float32") * 0
    loss = nn.functional.cross_entropy(logits, static.data("y", [None], "int64"))
    optimizer.Adam().minimize(loss)
    run(x=X, y=LABELS)
    before = stored(programs[0])
    with pytest.raises(IndexError, match=r"(?s)test_static_executor.py.*loss = nn.functional.*7.*\(OutOfRange\)$"):
        run(x=X, y=LABELS + 7)
    for name, value in stored(programs[0]).items():
        assert_array_equal(value, before[name])
    assert np.isfinite(run(loss, x=X, y=LABELS)[0])


def test_shapes_that_clash_at_run_time_name_their_line(programs, run):
    total = static.data("a", [None]) + static.data("b", [None])
    with pytest.raises(ValueError, match=r"(?s)elementwise_add.*total = static.*\[2\] and \[3\]"):
        run(total, a=[1, 2], b=[1, 2, 3])


def test_accuracy_is_part_of_the_graph(programs, run):
    share = static.accuracy(static.data("x", [None, 4]), static.data("y", [None, 1], "int64"), k=2)
    assert "py_call" not in [op.type for op in programs[0].global_block().ops]
    hits = (np.argsort(-X)[:, :2] == LABELS[:, None]).any(1)
    assert_allclose(run(share, x=X, y=LABELS[:, None])[0], hits.mean())
