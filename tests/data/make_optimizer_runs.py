"""Records optimizer runs in optimizer_runs.json. Run it on PaddlePaddle 3.3.1; the tests replay it on Sampan."""

import json
from pathlib import Path

import numpy as np

import paddle
from paddle import nn
from paddle.optimizer import (
    ASGD,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lamb,
    Momentum,
    NAdam,
    RAdam,
    RMSProp,
    Rprop,
    lr,
)
from paddle.regularizer import L1Decay, L2Decay

RECORD = Path(__file__).with_name("optimizer_runs.json")
STEPS, HALFWAY = 6, 3


def groups(params, **options):
    return [{"params": params[:2]}, {"params": params[2:], "learning_rate": 0.3, **options}]


# A name that starts with "sparse" gives the table a row-sparse gradient.
CASES = {
    "sgd": lambda p: SGD(0.1, p),
    "sgd_l2": lambda p: SGD(0.1, p, 0.2),
    "sgd_l1": lambda p: SGD(0.1, p, L1Decay(0.2)),
    "sgd_groups": lambda p: SGD(0.1, groups(p, weight_decay=L1Decay(0.1), grad_clip=nn.ClipGradByNorm(0.2)), 0.3),
    "sgd_by_value": lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByValue(0.5, -0.2)),
    "sgd_by_norm": lambda p: SGD(0.1, p, 0.1, nn.ClipGradByNorm(0.5)),
    "sgd_by_global_norm": lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByGlobalNorm(0.5)),
    "sgd_by_global_norm_skipping": lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByGlobalNorm(3, auto_skip_clip=True)),
    "momentum": lambda p: Momentum(lr.StepDecay(0.1, 2, 0.5), 0.8, p),
    "momentum_nesterov": lambda p: Momentum(0.1, 0.8, p, True, L2Decay(0.1)),
    "momentum_l1": lambda p: Momentum(0.1, 0.8, p, weight_decay=L1Decay(0.1), use_multi_tensor=True),
    "momentum_groups": lambda p: Momentum(0.1, 0.8, groups(p, momentum=0.5, weight_decay=None), weight_decay=0.2),
    "adam": lambda p: Adam(0.1, parameters=p),
    "adam_options": lambda p: Adam(0.1, 0.7, 0.8, 0.1, p, 0.1, name="opt"),
    "adam_amsgrad": lambda p: Adam(0.1, beta2=0.5, parameters=p, amsgrad=True),
    "adam_tensor_betas": lambda p: Adam(0.1, *map(paddle.to_tensor, ([0.9], [0.999], [0.01])), parameters=p),
    "adam_groups": lambda p: Adam(0.1, parameters=groups(p, beta1=0.5, epsilon=0.1, weight_decay=0.3)),
    "adamw": lambda p: AdamW(lr.LinearWarmup(0.1, 4, 0.01, 0.1), parameters=p, weight_decay=0.5),
    "adamw_chosen": lambda p: AdamW(0.1, parameters=p, weight_decay=0.5, apply_decay_param_fun="table".__eq__),
    "adamw_groups": lambda p: AdamW(0.1, 0.9, 0.5, parameters=groups(p, weight_decay=0.9), amsgrad=True),
    "rmsprop": lambda p: RMSProp(0.05, parameters=p),
    "rmsprop_centered": lambda p: RMSProp(0.05, 0.8, 0.01, 0.5, True, p, 0.1),
    "rmsprop_groups": lambda p: RMSProp(0.05, parameters=groups(p, rho=0.5, momentum=0.5, centered=True)),
    "adagrad": lambda p: Adagrad(0.1, 0.01, p, 0.1, initial_accumulator_value=0.3),
    "adagrad_groups": lambda p: Adagrad(0.1, parameters=groups(p, epsilon=0.1, initial_accumulator_value=1.0)),
    "adadelta": lambda p: Adadelta(0.5, 0.01, 0.8, p, 0.1),
    "adadelta_groups": lambda p: Adadelta(1.0, parameters=groups(p, rho=0.5, epsilon=0.1)),
    "adamax": lambda p: Adamax(0.1, 0.8, 0.7, 0.01, p, 0.1),
    "adamax_groups": lambda p: Adamax(0.1, parameters=groups(p, beta2=0.5, epsilon=0.1)),
    "lamb": lambda p: Lamb(0.1, 0.2, 0.8, 0.7, 0.01, p, exclude_from_weight_decay_fn=lambda x: x.name == "slow"),
    "lamb_groups": lambda p: Lamb(0.1, parameters=groups(p, lamb_weight_decay=0.0, beta1=0.5), always_adapt=True),
    "nadam": lambda p: NAdam(0.1, 0.8, 0.7, 0.01, 2.0, p, 0.1),
    "nadam_groups": lambda p: NAdam(0.1, parameters=groups(p, beta1=0.5, momentum_decay=0.5)),
    "radam": lambda p: RAdam(0.1, 0.8, 0.9, 0.01, p, 0.1),
    "radam_groups": lambda p: RAdam(0.1, beta2=0.95, parameters=groups(p, beta2=0.5)),
    "asgd": lambda p: ASGD(0.1, 2, p[:3], 0.1),
    "rprop": lambda p: Rprop(0.1, (0.04, 0.15), p[:3], (0.3, 1.4)),
    "sparse_sgd": lambda p: SGD(0.1, p),
    "sparse_sgd_l2": lambda p: SGD(0.1, p, 0.2),
    "sparse_by_norm": lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByNorm(0.5)),
    "sparse_by_global_norm": lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByGlobalNorm(0.5)),
    "sparse_momentum": lambda p: Momentum(0.1, 0.8, p, True, 0.1),
    "sparse_rmsprop": lambda p: RMSProp(0.05, momentum=0.5, parameters=p),
    "sparse_adagrad": lambda p: Adagrad(0.1, parameters=p),
}


def parameters(dtype="float32"):
    """A table, and three tensors that each have one of ParamAttr's options. The last is 0-D."""
    rng = np.random.default_rng(0)
    specs = [
        ("table", (4, 2), {}),
        ("slow", (2,), {"learning_rate": 0.5}),
        ("penalized", (2,), {"regularizer": L2Decay(0.4)}),
        ("unclipped", (), {"need_clip": False}),
    ]
    params = []
    for name, shape, options in specs:
        attr = paddle.ParamAttr(name, **options)
        with paddle.utils.unique_name.guard():  # lets every run use the same names
            params.append(nn.Layer().create_parameter(list(shape), attr, dtype))
        params[-1].set_value(np.asarray(rng.uniform(-1, 1, shape), dtype))
    return params


def train(params, optimizer, steps, sparse=False):
    table, slow, penalized, unclipped = params
    for step in steps:
        rows = nn.functional.embedding(paddle.to_tensor([step % 4, 1, 1]), table, sparse=sparse)
        ((rows * slow + penalized * unclipped - (-1.0) ** step) ** 2).mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        if isinstance(optimizer._learning_rate, lr.LRScheduler):
            optimizer._learning_rate.step()


def plain(value):
    """Tensors as nested lists, with the digits that float32 holds."""
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, paddle.Tensor):
        return np.vectorize(lambda x: float(f"{x:.8g}"))(value.numpy()).tolist()
    return value


if __name__ == "__main__":
    lines = []
    for name, make in CASES.items():
        with paddle.utils.unique_name.guard():
            params = parameters()
            optimizer = make(params)
            train(params, optimizer, range(HALFWAY), name.startswith("sparse"))
            run = {"halfway": [plain(param) for param in params], "state": plain(optimizer.state_dict())}
            train(params, optimizer, range(HALFWAY, STEPS), name.startswith("sparse"))
        lines.append(f'"{name}": {json.dumps(run | {"end": [plain(param) for param in params]})}')
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
