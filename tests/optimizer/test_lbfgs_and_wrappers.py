import json

import numpy as np
import pytest

import paddle
from ops.harness import running
from paddle import optimizer as optim
from paddle import static
from paddle.incubate import LookAhead, ModelAverage
from paddle.incubate.optimizer import functional
from paddle_scripts import load_script

script = load_script("make_search_runs.py")
RECORDED = json.loads(script.RECORD.read_text())


@pytest.fixture(autouse=True)
def _reference():
    with running("reference"):
        yield
    paddle.disable_static()


@pytest.mark.parametrize("name", script.RUNS)
def test_follows_paddle(name):
    np.testing.assert_allclose(script.RUNS[name](), RECORDED[name], rtol=1e-5)


def test_lbfgs_resumes_through_a_file(tmp_path):
    w, first = script.rosenbrock(max_iter=4, line_search_fn="strong_wolfe")
    first.step(lambda: script.valley(w, first))
    paddle.save(first.state_dict(), path := str(tmp_path / "state"))
    v, second = script.rosenbrock(max_iter=4, line_search_fn="strong_wolfe")
    v.set_value(w)
    second.set_state_dict(paddle.load(path))
    first.step(lambda: script.valley(w, first)), second.step(lambda: script.valley(v, second))
    assert v.tolist() == w.tolist()
    with pytest.raises(ValueError, match="for 3 weights"):
        optim.LBFGS(parameters=[script.weight([1.0])]).set_state_dict(first.state_dict())


def test_look_ahead_resumes_within_a_period(tmp_path):
    def build():
        w = script.weight([1.0, -2.0])
        return w, paddle.incubate.LookAhead(optim.Adam(0.1, parameters=[w]), 0.5, 3)

    def train(w, optimizer):
        for _ in range(4):
            (w**4).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return w.tolist()

    (w, first), (v, second) = build(), build()
    train(w, first)
    paddle.save(first.state_dict(), tmp_path / "state")
    v.set_value(w)
    second.set_state_dict(paddle.load(tmp_path / "state"))
    assert train(v, second) == train(w, first)


def test_lbfgs_moves_every_group_and_honours_decay():
    a, b = script.weight([0.0]), script.weight([0.0])
    lbfgs = optim.LBFGS(
        parameters=[{"params": [a]}, {"params": [b], "weight_decay": 2.0}], line_search_fn="strong_wolfe"
    )

    def closure():
        lbfgs.clear_grad()
        (loss := ((a - 3) ** 2 + (b - 3) ** 2).sum()).backward()
        return loss

    assert float(lbfgs.step(closure)) == 18
    assert [float(a), float(b)] == pytest.approx([3, 1.5], abs=1e-4)


def test_nadam_keeps_its_schedule_once_the_power_underflows():
    def step_size(dtype):
        w = script.weight([0.0], dtype)
        nadam = optim.NAdam(1.0, momentum_decay=0.0004, parameters=[w])
        state = {
            "moment1": 1,
            "moment2": 1,
            "mu_product": 0,
            "beta2_pow": 0.999**3000,
            "momentum_decay_pow": 0.96**3000,
        }
        nadam.set_state_dict({f"{w.name}_{kind}_0": np.array([value], dtype) for kind, value in state.items()})
        (w * 0).sum().backward()
        nadam.step()
        return float(w)

    assert step_size("float32") == pytest.approx(step_size("float64"), rel=1e-4)


MAKERS = {
    **{name: getattr(optim, name) for name in ("Adadelta", "Adamax", "Lamb", "NAdam", "RAdam", "Rprop")},
    "ASGD": lambda rate, parameters: optim.ASGD(rate, 3, parameters),
    "LookAhead": lambda rate, parameters: LookAhead(optim.SGD(rate, parameters), 0.3, 3),
}


@pytest.mark.parametrize("name", MAKERS)
def test_programs_and_compiled_steps_agree_with_eager_mode(name):
    def eagerly(wrap):
        w = script.weight([1.0, -2.0], "float32")
        optimizer = MAKERS[name](0.1, parameters=[w])

        @wrap
        def step():
            (loss := (w**4).sum()).backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss

        return [float(step()) for _ in range(8)], step

    expected, _ = eagerly(lambda step: step)
    losses, step = eagerly(paddle.jit.to_static)
    assert step._compiled.replays >= 4
    np.testing.assert_allclose(losses, expected, rtol=1e-5)

    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        loss = (script.weight([1.0, -2.0], "float32") ** 4).sum()
        MAKERS[name](0.1, parameters=None).minimize(loss)
        executor = static.Executor()
        executor.run(static.default_startup_program())
        np.testing.assert_allclose([executor.run(fetch_list=[loss])[0] for _ in range(8)], expected, rtol=1e-5)


def test_model_average_in_a_program():
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        w = script.weight([0.0], "float32")
        optim.SGD(1.0).minimize(-w.sum())
        average, executor = ModelAverage(0.5, None, 2, 3), static.Executor()
        executor.run(static.default_startup_program())
        for _ in range(9):
            executor.run()
        with average.apply(executor):
            assert np.array(w.get_value()) == 7
        assert np.array(w.get_value()) == 9


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("estimate", [None, [0.01, 0.02, 0.01]])
@pytest.mark.parametrize("minimize", [functional.minimize_bfgs, functional.minimize_lbfgs])
def test_minimising_a_function(minimize, estimate):
    start, seen = paddle.to_tensor([-1.2, 1.0, 0.5], "float64"), []
    options = {
        "dtype": "float64",
        "initial_inverse_hessian_estimate": estimate and paddle.diag(paddle.tensor(estimate)),
    }
    done, calls, x, value, *_ = minimize(lambda x: seen.append(x) or rosenbrock(x), start, max_iters=200, **options)
    assert (done.tolist(), calls.tolist(), start[0].item()) == ([True], [len(seen)], -1.2)
    np.testing.assert_allclose([*x.tolist(), value.item()], [1, 1, 1, 0], atol=1e-6)
    assert not minimize(rosenbrock, start, max_iters=2, **options)[0]
    with pytest.raises(ValueError, match="float32 vector"):
        minimize(rosenbrock, start)
    with pytest.raises(ValueError, match="positive definite"):
        minimize(rosenbrock, start.astype("float32"), initial_inverse_hessian_estimate=-paddle.eye(3))
