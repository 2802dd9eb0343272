"""Records learning-rate schedules in lr_schedules.json. Run it on PaddlePaddle 3.3.1; the tests replay it on Sampan."""

import json
from pathlib import Path

from paddle.optimizer import lr

RECORD = Path(__file__).with_name("lr_schedules.json")
STEPS = 16
METRICS = [5.0, 4.0, 3.9, 3.95, 4.1, 3.0, 3.2, 3.1, 3.3, 6.0, 6.1, 2.0, 2.5, 2.4, 2.6, 2.7]

CASES = {
    "noam": lambda: lr.NoamDecay(64, 5, 2.0),
    "piecewise": lambda: lr.PiecewiseDecay([3, 7], [0.3, 0.2, 0.1]),
    "natural_exp": lambda: lr.NaturalExpDecay(0.5, 0.1),
    "inverse_time": lambda: lr.InverseTimeDecay(0.5, 0.1, last_epoch=4),
    "exponential": lambda: lr.ExponentialDecay(0.5, 0.9),
    "polynomial": lambda: lr.PolynomialDecay(0.5, 10, power=2.0),
    "polynomial_cycle": lambda: lr.PolynomialDecay(0.5, 5, 0.01, cycle=True),
    "multi_step": lambda: lr.MultiStepDecay(0.5, [2, 4, 9], 0.5),
    "step": lambda: lr.StepDecay(0.5, 3),
    "lambda": lambda: lr.LambdaDecay(0.5, lambda epoch: 0.95**epoch),
    "multiplicative": lambda: lr.MultiplicativeDecay(0.5, lambda epoch: 1 - epoch / 50),
    "linear": lambda: lr.LinearLR(0.5, 10),
    "linear_down": lambda: lr.LinearLR(0.5, 12, 1.0, 0.0),
    "warmup": lambda: lr.LinearWarmup(0.4, 5, 0.0, 0.5),
    "warmup_then_cosine": lambda: lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 10), 4, 0.1, 0.5),
    "cosine": lambda: lr.CosineAnnealingDecay(0.5, 5, 0.01),
    "restarts": lambda: lr.CosineAnnealingWarmRestarts(0.5, 5, eta_min=0.1),
    "restarts_growing": lambda: lr.CosineAnnealingWarmRestarts(0.5, 2, 2),
    "one_cycle": lambda: lr.OneCycleLR(1.0, STEPS),
    "one_cycle_three_phases": lambda: lr.OneCycleLR(1.0, STEPS, anneal_strategy="linear", three_phase=True),
    "one_cycle_no_rise": lambda: lr.OneCycleLR(1.0, STEPS, phase_pct=0.0),
    "cyclic": lambda: lr.CyclicLR(0.1, 1.0, 3, 2),
    "cyclic_halving": lambda: lr.CyclicLR(0.1, 1.0, 2, mode="triangular2"),
    "cyclic_exp": lambda: lr.CyclicLR(0.1, 1.0, 3, mode="exp_range", exp_gamma=0.9),
    "cyclic_custom": lambda: lr.CyclicLR(0.1, 1.0, 3, scale_fn=lambda n: 1 / (1 + n), scale_mode="iterations"),
    "plateau": lambda: lr.ReduceOnPlateau(1.0, factor=0.5, patience=1, threshold=0.05, cooldown=1),
    "plateau_max": lambda: lr.ReduceOnPlateau(1.0, "max", 0.5, 2, 0.2, "abs", min_lr=0.2),
}


def advance(scheduler, steps):
    """The rate after each of `steps`."""
    rates = []
    for step in steps:
        scheduler.step(*[METRICS[step]] if isinstance(scheduler, lr.ReduceOnPlateau) else [])
        rates.append(scheduler())
    return rates


if __name__ == "__main__":
    lines = []
    for name, make in CASES.items():
        scheduler = make()
        rates = [scheduler(), *advance(scheduler, range(STEPS))]
        lines.append(f'"{name}": {json.dumps({"rates": rates, "state": scheduler.state_dict()})}')
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
