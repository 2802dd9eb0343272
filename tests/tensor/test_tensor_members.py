"""The Tensor class as libraries use it: patched, subclassed, copied and built in every way."""

import copy
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan import static


def leaf(*values):
    return paddle.to_tensor(values, stop_gradient=False)


def test_patched_methods_properties_and_operators_take_effect(monkeypatch):
    plain = paddle.Tensor.__add__
    monkeypatch.setattr(paddle.Tensor, "__add__", lambda x, y: plain(x, y) * 10)
    monkeypatch.setattr(paddle.Tensor, "__getitem__", lambda x, key: f"at {key}")
    monkeypatch.setattr(paddle.Tensor, "halved", property(lambda x: x / 2), raising=False)
    weight = paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(4.0)).weight
    assert (weight.halved.item(), (weight + 1).item(), weight[3]) == (2, 50, "at 3")


def test_patched_operators_do_not_reach_ops_or_their_gradients(monkeypatch):
    for name in ("__add__", "__mul__", "__sub__", "__truediv__"):
        monkeypatch.setattr(paddle.Tensor, name, None)
    x = leaf(0.0, 0.0, 0.0, 0.0, 0.0)
    paddle.einsum("i,i->", paddle.nn.functional.softmax(x), x).backward()
    np.testing.assert_allclose(x.grad.numpy(), 0.2, rtol=1e-6)


def test_a_subclass_shares_memory_and_takes_part_in_autograd():
    class Tagged(paddle.Tensor):
        def __init__(self, data, tag):
            super().__init__(data, stop_gradient=False)
            self.tag = tag

    source = paddle.to_tensor([1.0, 2.0])
    tagged = Tagged(source, "mine")
    source[0] = 3
    (result := tagged * tagged).backward()
    assert (type(result), tagged.tag, tagged.grad.tolist()) == (paddle.Tensor, "mine", [6, 4])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_copy_keeps_values_and_attributes_but_no_history(duplicate, dtype):
    x = leaf([1.0, 2.0], [3.0, 4.0]).astype(dtype).T
    x.note = "kept"
    twin = duplicate(x)
    assert (twin.tolist(), twin.dtype, twin.note) == ([[1, 3], [2, 4]], x.dtype, "kept")
    assert twin.is_leaf
    assert not twin.stop_gradient
    assert not twin._is_shared_buffer_with(x)


def test_constructors_honour_their_dtype():
    assert paddle.Tensor([1, 2], dtype="int64").dtype is paddle.long
    assert paddle.FloatTensor(np.ones(2)).dtype is paddle.float
    assert paddle.LongTensor(paddle.ones([2, 3]).shape).shape == [2, 3]
    made = paddle.Tensor(paddle.int32, [2, 3], "given", paddle.base.core.VarDesc.VarType.DENSE_TENSOR, True)
    assert (made.shape, made.dtype, made.name, made.persistable) == ([2, 3], paddle.int32, "given", True)


def test_asarray_shares_only_when_told_not_to_copy():
    array = np.zeros(2)
    copied, shared = paddle.asarray(array), paddle.asarray(array, copy=False)
    array[0] = 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 0])
    with pytest.raises(ValueError, match="copy=False"):
        paddle.asarray(array, dtype="float32", copy=False)


def test_a_cleared_tensor_is_initialized_again_by_a_write():
    x = paddle.ones([2])
    x._clear_data()
    assert not x.get_tensor()._is_initialized()
    x.set_value(paddle.full([2], 3.0).get_tensor())
    assert x._is_initialized()
    assert x.tolist() == [3, 3]


def test_a_hook_can_be_removed_through_the_private_pair():
    x = leaf(1.0)
    handle = x._register_grad_hook(lambda gradient: gradient * 10)
    (x * 1).backward()
    x._remove_grad_hook(handle)
    (x * 1).backward()
    assert x.grad.item() == 11


@pytest.mark.parametrize("name", ["to_sparse_coo", "to_sparse_csr", "get_selected_rows", "set_vocab"])
def test_members_of_other_kinds_of_tensor_refuse_by_name(name):
    with pytest.raises(NotImplementedError, match=name):
        getattr(paddle.ones([2]), name)()


def test_dtypes_that_no_tensor_holds_refuse_by_name():
    with pytest.raises(NotImplementedError, match="float8_e4m3fn"):
        paddle.ones([2]).astype(paddle.float8_e4m3fn)


def test_star_import_leaves_int_alone():
    assert "int" not in paddle.__all__
    assert paddle.int is paddle.int32


def test_slices_of_a_file_outlive_it(tmp_path):
    (path := tmp_path / "raw").write_bytes(np.arange(6, dtype="float32").tobytes())
    storage = paddle.MmapStorage(path, 24)
    whole = storage.get_slice("float32")
    assert storage.get_slice("float32", 4, 8, 2).tolist() == [1, 3]
    with pytest.raises(ValueError, match="does not hold 6 float32 from byte 4"):
        storage.get_slice("float32", 4, 10)
    path.write_bytes(b"")
    assert whole.tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="does not hold"):
        storage.get_slice()
    with pytest.raises(ValueError, match="has 0 bytes"):
        paddle.MmapStorage(path, 24)


def test_safetensors_saves_and_loads(tmp_path):
    files = pytest.importorskip("safetensors.paddle")
    state = {name: paddle.arange(6).reshape([2, 3]).astype(name) for name in ("float32", "bfloat16", "int8", "bool")}
    files.save_file(state, tmp_path / "state")
    for loaded in (files.load_file(tmp_path / "state"), files.load(files.save(state))):
        assert all(loaded[name].dtype is x.dtype and loaded[name].tolist() == x.tolist() for name, x in state.items())


def test_check_shape_refuses_only_in_a_program():
    paddle.check_shape([1.5], "mine")
    paddle.enable_static()
    try:
        with static.program_guard(static.Program()):
            paddle.check_shape([2, static.data("n", [], "int32")], "mine")
            for shape in ([1.5], 3, static.data("x", [2], "float32")):
                with pytest.raises(TypeError, match="mine"):
                    paddle.check_shape(shape, "mine")
    finally:
        paddle.disable_static()
