"""A run that is saved and rebuilt from its file goes on to the bit, whatever holds its state."""

import copy
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, static
from sampan.io import DataLoader, DistributedBatchSampler, TensorDataset, WeightedRandomSampler

ROWS = np.random.default_rng(0).normal(size=(12, 4)).astype("float32")
OPTIONS = {
    "ASGD": {"batch_num": 2}, "Momentum": {"use_nesterov": True}, "RMSProp": {"centered": True, "momentum": 0.5},
    "Adam": {"amsgrad": True}, "Adagrad": {"initial_accumulator_value": 0.1},
}  # fmt: skip
OPTIMIZERS = sorted(set(paddle.optimizer.__all__) - {"Optimizer", "LBFGS"})  # LBFGS has a test of its own


def through_a_file(state, folder):
    paddle.save(state, str(folder / "state"))
    return paddle.load(str(folder / "state"))


class Run:
    """Buffers, dropout, a schedule, loss scaling and a parameter that only every other step uses."""

    def __init__(self, name, seed, compiled=False):
        paddle.seed(seed)
        self.net = nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 4)), nn.BatchNorm1D(4), nn.Dropout(0.3))
        self.net.gain = self.net.create_parameter([4])
        self.schedule = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.StepDecay(0.01, 1, 0.5), 2, 0.001, 0.01)
        rate = 0.01 if name == "Rprop" else self.schedule
        self.optimizer = getattr(paddle.optimizer, name)(
            rate, parameters=self.net.parameters(), **OPTIONS.get(name, {})
        )
        self.scaler = paddle.amp.GradScaler(init_loss_scaling=8.0, incr_every_n_steps=2)
        self.step = paddle.jit.to_static(self.step) if compiled else self.step

    def step(self, x, odd):
        y = self.net(x) + self.net.gain if odd else self.net(x)
        self.scaler.scale((y * x).mean()).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.clear_grad(set_to_zero=False)

    def train(self, steps):
        for step in steps:
            self.step(paddle.to_tensor(ROWS[step : step + 4]), bool(step % 2))
            self.schedule.step()
        return [value.tolist() for value in self.net.state_dict().values()], self.scaler.state_dict()["scale"].tolist()

    def state(self):
        parts = {name: getattr(self, name).state_dict() for name in ("net", "optimizer", "scaler")}
        return parts | {"draws": paddle.get_rng_state()}

    def restore(self, state):
        self.net.set_state_dict(state["net"])
        self.optimizer.set_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])
        paddle.set_rng_state(state["draws"])
        return self


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_resumes_in_a_new_model_and_rolls_back_in_the_old(name, tmp_path):
    run = Run(name, 0)
    run.train(range(3))
    state = through_a_file(run.state(), tmp_path)
    expected = run.train(range(3, 6))
    assert Run(name, 1).restore(state).train(range(3, 6)) == expected
    assert run.restore(state).train(range(3, 6)) == expected


@pytest.mark.parametrize("name", ["Adam", "ASGD", "NAdam", "Rprop"])
def test_a_compiled_step_follows_a_roll_back(name, tmp_path):
    run = Run(name, 0, compiled=True)
    run.train(range(2))
    state = through_a_file(run.state(), tmp_path)
    expected = run.train(range(2, 9))
    assert run.step._compiled.replays
    found = run.restore(state).train(range(2, 9))
    for ours, theirs in zip([*found[0], found[1]], [*expected[0], expected[1]]):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-6)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda parts: pickle.loads(pickle.dumps(parts))], ids=["copy", "pickle"]
)
def test_a_model_and_its_optimizer_can_be_duplicated_together(name, duplicate):
    def train(net, optimizer):
        for batch in ROWS.reshape(3, 4, 4):
            net(paddle.to_tensor(batch)).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        return net.weight.tolist()

    net = nn.Linear(4, 2)
    optimizer = getattr(paddle.optimizer, name)(0.01, parameters=net.parameters(), **OPTIONS.get(name, {}))
    train(net, optimizer)
    assert train(*duplicate((net, optimizer))) == train(net, optimizer)


LAYERS = {
    "batch_norm": lambda: nn.BatchNorm1D(4),
    "old_batch_norm": lambda: nn.BatchNorm(4),
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
    "spectral_norm": lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
    "SpectralNorm": lambda: nn.SpectralNorm([6, 4, 2]),
    "lstm": lambda: nn.LSTM(2, 3, direction="bidirect"),
    "gru": lambda: nn.GRU(2, 3, 2),
    "transformer": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 3), 2),
    "prelu": lambda: nn.PReLU(4, weight_attr=nn.initializer.Uniform()),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_that_has_already_run_takes_a_state_whole(name, tmp_path):
    """Nothing that it derived from its old weights may outlive them."""
    x = paddle.to_tensor(ROWS.reshape(6, 4, 2))
    saved, other = LAYERS[name](), LAYERS[name]()
    saved(x), other(x * 3), other.eval(), other(x), saved.eval()
    assert other.set_state_dict(through_a_file(saved.state_dict(), tmp_path)) == ([], [])
    assert str(other(x)) == str(saved(x))


class Noisy(TensorDataset):
    def __getitem__(self, index):
        return index, np.random.rand(), paddle.rand([])


LOADERS = {
    "shuffle": lambda rows: {"shuffle": True, "batch_size": 4},
    "workers": lambda rows: {"shuffle": True, "batch_size": 4, "num_workers": 2},
    "weighted": lambda rows: {"batch_sampler": paddle.io.BatchSampler(sampler=WeightedRandomSampler([1] * 12, 8))},
    "distributed": lambda rows: {"batch_sampler": DistributedBatchSampler(rows, 2, 2, 1, shuffle=True)},
}


@pytest.mark.parametrize("name", LOADERS)
def test_the_generators_states_bring_back_an_epochs_order_and_augmentation(name, tmp_path):
    def build():
        rows = Noisy([paddle.to_tensor(ROWS)])
        return DataLoader(rows, **LOADERS[name](rows))

    def epoch(loader, number):
        if name == "distributed":
            loader.batch_sampler.set_epoch(number)
        return [[field.tolist() for field in batch] for batch in loader]

    loader = build()
    first = epoch(loader, 0)
    state = through_a_file({"numpy": np.random.get_state(), "paddle": paddle.get_rng_state()}, tmp_path)
    second, rebuilt = epoch(loader, 1), build()
    np.random.set_state(state["numpy"])
    paddle.set_rng_state(state["paddle"])
    assert epoch(rebuilt, 1) == second != first


def test_the_moving_average_of_a_program_resumes(tmp_path):
    def build():
        main, startup = static.Program(), static.Program()
        with static.program_guard(main, startup), paddle.utils.unique_name.guard():
            loss = static.nn.fc(static.data("x", [None, 4]), 1).square().mean()
            paddle.optimizer.SGD(0.1).minimize(loss)
            average = static.ExponentialMovingAverage(0.9)
            average.update()
        executor.run(startup)
        return main, average

    def train(main, average):
        for batch in ROWS.reshape(3, 4, 4):
            executor.run(main, {"x": batch})
        with average.apply(executor):
            return [np.array(p.get_value()).tolist() for p in main.all_parameters()]

    executor = static.Executor()
    paddle.enable_static()
    try:
        with static.scope_guard(static.Scope()):
            train(*(old := build()))
            static.save(old[0], str(tmp_path / "run"))
            expected = train(*old)
        with static.scope_guard(static.Scope()):
            new = build()
            static.load(new[0], str(tmp_path / "run"), executor)
            assert train(*new) == expected
    finally:
        paddle.disable_static()
