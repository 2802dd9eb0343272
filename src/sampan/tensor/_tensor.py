from __future__ import annotations

import numpy as np
from sampan._engine import ops
from sampan._engine.autodiff import inplace, leaves
from sampan._engine.core import tape, views
from sampan._engine.core import tensor as engine
from sampan._engine.core.dispatch import apply
from sampan._engine.ops import arithmetic, logic
from sampan.autograd import _passes
from sampan.framework._places import CPU
from sampan.tensor import _binary, _conversion, _reductions, _shapes, _unary, creation
from sampan.tensor._arguments import as_dtype
from sampan.tensor._promotion import converted, promote
from sampan.tensor._size import ElementCount, Size


def _operator(op, reflected=False):
    return lambda x, y: apply(op, promote(op.name, y, x) if reflected else promote(op.name, x, y))


class Tensor(engine.Tensor):
    persistable = False
    name = "eager_tmp"
    place = CPU
    shape = property(lambda self: Size(self._type.shape))
    size = property(lambda self: ElementCount.of(self._type.shape))
    grad = property(leaves.gradient_of)
    is_leaf = property(lambda self: self._node is None)
    __add__, __radd__ = _operator(ops.add), _operator(ops.add, True)
    __sub__, __rsub__ = _operator(ops.subtract), _operator(ops.subtract, True)
    __mul__, __rmul__ = _operator(ops.multiply), _operator(ops.multiply, True)
    __lt__, __gt__ = _operator(logic.less_than), _operator(logic.less_than, True)
    __le__, __ge__ = _operator(logic.less_equal), _operator(logic.less_equal, True)
    __truediv__, __pow__ = _binary.quotient, _binary.raised
    sum, mean, reshape, transpose, flatten = (
        _reductions.sum,
        _reductions.mean,
        _shapes.reshape,
        _shapes.transpose,
        _shapes.flatten,
    )
    clone, detach, squeeze, unsqueeze = creation.clone, views.detach, _shapes.squeeze, _shapes.unsqueeze

    def __rtruediv__(self, other):
        return _binary.quotient(other, self)

    def backward(self, grad_tensor=None, retain_graph=False):
        _passes.backward(self, grad_tensor, retain_graph)

    def clear_gradient(self, set_to_zero=True):
        leaves.clear(self, set_to_zero)

    clear_grad = clear_gradient

    def astype(self, dtype):
        return converted(self, as_dtype("astype", dtype))

    def numpy(self):
        return _conversion.exported(self._data.copy())

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.numpy(), dtype)

    def item(self):
        return self._data.item()

    def __float__(self):
        return float(self.item())

    def __len__(self):
        return self._type.shape[0]

    def set_value(self, value):
        with tape.recording(False):
            inplace.overwrite("set_value", self, creation.to_tensor(value))

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return ops.subscript(self, index=tuple((k.start, k.stop, k.step) if isinstance(k, slice) else k for k in key))


engine.set_tensor_class(Tensor)
