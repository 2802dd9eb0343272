"""What Sampan does not do can be imported and named, and raises when used."""

import importlib
import pkgutil
import typing

import pytest

import paddle
from sampan import _missing


@pytest.mark.parametrize("name", _missing.REASONS)
def test_every_entry_is_an_attribute_that_raises_by_name(name):
    module, _, last = f"paddle.{name}".rpartition(".")
    with pytest.raises(NotImplementedError, match=f"paddle.{name} is not implemented"):
        getattr(pkgutil.resolve_name(module), last)()


def test_imports_beneath_an_entry_give_the_attribute():
    import paddle.sparse.nn.functional as functional
    from paddle.sparse.nn import Conv3D

    assert functional is paddle.sparse.nn.functional
    assert Conv3D is paddle.sparse.nn.Conv3D
    with pytest.raises(NotImplementedError, match=r"paddle\.sparse\.nn\.functional\.relu .* sparse tensors"):
        functional.relu(paddle.ones([1]))


def test_a_subclass_can_be_defined_beside_a_metaclass_but_not_made():
    class Tracked(type(paddle.nn.Layer)):
        pass

    class Model(paddle.nn.Layer, metaclass=Tracked):
        pass

    class Quantised(Model, paddle.quantization.BaseQuanter, paddle.quantization.BaseObserver):
        pass

    with pytest.raises(NotImplementedError, match="BaseQuanter"):
        Quantised()


def test_type_tests_and_annotations():
    absent = paddle.audio.features.MFCC
    assert not isinstance(1, absent)
    assert isinstance(1, (absent, int))
    assert isinstance(1, absent | int)
    assert not issubclass(int, absent)
    assert not issubclass(absent, int)
    assert absent in typing.get_args(typing.Optional[absent])  # noqa: UP045


def test_other_names_stay_unknown():
    assert not hasattr(paddle, "sparse_")
    assert not hasattr(paddle.sparse, "__file__")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("paddle.sparse_")


def test_no_cuda_toolkit_is_found():
    from paddle.utils.cpp_extension.cpp_extension import CUDA_HOME

    assert CUDA_HOME is None


def test_named_random_streams_work_without_tensor_parallelism():
    from paddle.distributed.fleet.meta_parallel import RNGStatesTracker, get_rng_state_tracker

    assert "local" not in get_rng_state_tracker().states_
    expected = {}
    for seed in (1, 2):
        paddle.seed(seed)
        expected[seed] = [paddle.rand([3]).tolist() for _ in range(2)]
    tracker, found = RNGStatesTracker(), {1: [], 2: []}
    paddle.seed(1)
    tracker.add("local", 2)
    start = tracker.get_states_tracker()
    for _ in range(2):
        with tracker.rng_state("local"):
            found[2].append(paddle.rand([3]).tolist())
        found[1].append(paddle.rand([3]).tolist())
    assert found == expected
    tracker.set_states_tracker(start)
    with tracker.rng_state("local"):
        assert paddle.rand([3]).tolist() == expected[2][0]
    with pytest.raises(ValueError, match="already exists"):
        tracker.add("other", 2)
    with pytest.raises(ValueError, match="'other' does not exist"), tracker.rng_state("other"):
        pass
