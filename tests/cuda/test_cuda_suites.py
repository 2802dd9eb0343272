"""The op records, the calls recorded from Paddle, the random programs and the training runs, on a GPU."""

import numpy as np
import pytest

import sampan as paddle
import training_runs
from cuda.simulation import gpus, sampled
from ops import harness
from oracle import test_agreement_with_paddle as agreement
from oracle.calls import areas, cases, flattened, summary
from random_programs import check as ways
from random_programs.generator import generate
from sampan._engine.core import devices, settings

TELLING = ("place", "device", "cpu", "cuda", "from_numpy", "dlpack", "pin_memory", "str(")
RECORDS = [case for case in harness.CASES if case.op.inputs]
CALLS = [(area, case) for area in areas() for case in cases(area)]


@pytest.mark.parametrize(("kind", "case"), sampled(RECORDS, 16, lambda case: case.op.name))
def test_an_op_record(kind, case):
    main = harness.main_dtype(case)
    runs = [(call, main, None) for call in case.calls] + [(case.calls[0], main, "rotated")]
    runs += [(case.calls[0], dtype, None) for dtype in harness.sorted_dtypes(case) if kind == "real"]
    with gpus(kind):
        for call, dtype, layout in runs:
            arrays = harness.draw(call, dtype)
            with harness.running("reference"):
                expected = harness.run(case, call, arrays, gradients=True)
            with devices.using(0):
                found = harness.run(case, call, arrays, layout, gradients=True)
            assert {array.type.device for array in found} == {0}
            harness.assert_close([array.read() for array in found], expected, case.slack, f"{call} in {dtype}")


@pytest.mark.parametrize(("kind", "call"), sampled(CALLS, 50, lambda call: call[1].source))
def test_a_call_gives_what_paddle_gave(kind, call, monkeypatch):
    """On the simulated machine every op goes through the host, so this tests the API's own handling of devices."""
    if any(word in call[1].source.lower() for word in TELLING):
        pytest.skip("its result tells the device")
    with gpus(kind, "reference"), devices.using(0, prompt=True):
        monkeypatch.setattr(settings, "kernels", "generated" if kind == "real" else "reference")
        agreement.test_a_call_gives_what_paddle_gave(*call)
        monkeypatch.undo()


@pytest.mark.parametrize(("kind", "call"), sampled(CALLS[7:], 25, lambda call: call[1].source))
def test_a_call_follows_its_arguments_while_the_cpu_is_current(kind, call):
    area, case = call
    expected = agreement.recorded(area)[case.source]
    makes_its_own = ("to_tensor(", "eye(", "zeros(", "nn.", "layer(", "distribution.", "transforms.", *TELLING)
    if "raises" in expected or any(word in case.source for word in makes_its_own):
        pytest.skip("it raises, or makes tensors of its own")
    with gpus(kind, "reference"):
        paddle.seed(0)
        results = flattened(case(lambda array: paddle.to_tensor(array, place="gpu:0")))
        agreement.assert_same(case, list(map(summary, results)), expected["gives"], "result")


@pytest.mark.parametrize(("kind", "seed"), sampled(range(300), 50))
def test_a_random_program(kind, seed, monkeypatch):
    def on(kernels):
        return devices.using(0) if kernels == "generated" else harness.running("reference")

    monkeypatch.setattr(ways, "on", on)
    with gpus(kind):
        ways.check(generate(seed))


def trained(name, steps):
    net, optimizer, loss_of = training_runs.start(name)
    losses = training_runs.train(optimizer, loss_of, steps)
    return losses, training_runs.weights(net)


@pytest.mark.parametrize(("kind", "name"), sampled(training_runs.RUNS, 3))
def test_a_training_run(kind, name):
    steps = 40 if kind == "real" else 3
    with gpus(kind), devices.using(0):
        with devices.using(None), harness.running("reference"):
            expected, _ = trained(name, steps)
        losses, weights = trained(name, steps)
        np.testing.assert_allclose(losses[:5], expected[:5], rtol=2e-4)
        np.testing.assert_allclose(losses, expected, atol=0.01 * expected[0])  # rounding grows with every step
        if kind == "real":
            assert trained(name, steps)[1].tobytes() == weights.tobytes()
