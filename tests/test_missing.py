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
