"""A pickle that holds a public function, or an object of a public class, opens in every later release."""

import pickle

import paddle
import pickle_names


def load(module, name):
    return pickle.loads(f"c{module}\n{name}\n.".encode())


def test_every_name_that_a_release_could_write_still_loads():
    names = pickle_names.recorded()
    assert len(names) > 2000
    assert all(callable(load(*each)) for each in sorted(names))


def test_a_function_that_has_moved_loads_as_itself():
    assert load("sampan.tensor._sampling", "bernoulli") is paddle.bernoulli
    assert load("sampan.tensor._reductions", "cumsum") is paddle.cumsum
    assert load("sampan.device._absent", "synchronize") is paddle.device.cuda.synchronize


def test_todays_names_are_recorded():
    assert not pickle_names.current() - pickle_names.recorded(), "run `python tests/pickle_names.py`"
