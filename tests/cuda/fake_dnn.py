"""Stand-ins for cuDNN's convolutions, and for attention in its front end. The sums are written out here anew."""

import ctypes
import struct
import threading
import types

import ml_dtypes
import numpy as np

from cuda import native
from cuda.machine import JUNK, require
from cuda.native import state

CONSTANTS = {
    "CUDNN_DATA_FLOAT": 0, "CUDNN_DATA_DOUBLE": 1, "CUDNN_DATA_HALF": 2, "CUDNN_DATA_BFLOAT16": 9,
    "CUDNN_DEFAULT_MATH": 0, "CUDNN_TENSOR_OP_MATH": 1, "CUDNN_FMA_MATH": 3, "CUDNN_TENSOR_NCHW": 0,
    "CUDNN_TENSOR_NHWC": 1, "CUDNN_CROSS_CORRELATION": 1, "CUDNN_DETERMINISTIC": 1, "CUDNN_STATUS_BAD_PARAM": 2000,
    "CUDNN_STATUS_NOT_SUPPORTED": 3000, "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED": 4004,
    "CUDNN_CONVOLUTION_FWD_ALGO_GEMM": 2, "CUDNN_CONVOLUTION_FWD_ALGO_FFT": 4, "CUDNN_CONVOLUTION_BWD_DATA_ALGO_1": 1,
    "CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT": 2, "CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3": 3,
    "CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT": 2,
}  # fmt: skip
_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 9: ml_dtypes.bfloat16}
_RANKED = struct.Struct("iifNii3i0N")
# For each kind: its operands, and what its heuristics offer as (algorithm, status, deterministic, workspace). Only the
# last is fit to use.
_KINDS = {
    "Forward": ("xwy", [(3, 3000, 1, 0), (4, 0, 1, 64), (2, 0, 1, 1 << 40), (0, 0, 1, None), (1, 0, 1, 512)]),
    "BackwardData": ("wyx", [(0, 0, 0, 0), (2, 0, 1, 64), (1, 0, 1, 0)]),
    "BackwardFilter": ("xyw", [(3, 0, 0, 64), (0, 0, 0, 0), (2, 0, 1, 64), (1, 0, 1, 2048)]),
}

library = native.Library(CONSTANTS["CUDNN_STATUS_BAD_PARAM"])


@library.function("", number=True)
def cudnnGetVersion():
    return 92900


@library.function("int", text=True)
def cudnnGetErrorString(status):
    return f"status {status}"


@library.function("* size_t")
def cudnnGetLastErrorString(message, size):
    text = library.last_error.encode()[: size - 1] + b"\0"
    ctypes.memmove(message, text, len(text))


@library.function("*")
def cudnnCreate(where):
    require(not state.machine.thread.capturing, "a handle was made during a capture")
    library.create(where, "handle", device=state.machine.device, stream=0, thread=threading.get_ident())


def _handle(handle):
    found = library.find(handle, "handle")
    require((found.device, found.thread) == (state.machine.device, threading.get_ident()), "the handle is another's")
    return found


@library.function("* *")
def cudnnSetStream(handle, stream):
    _handle(handle).stream = stream or 0


def _describe(kind):
    library.function("*", f"cudnnCreate{kind}Descriptor")(lambda where: library.create(where, kind, groups=1, math=0))
    library.function("*", f"cudnnDestroy{kind}Descriptor")(lambda descriptor: library.destroy(descriptor, kind))


def _packed(shape, channels_last):
    order = [0, *range(2, len(shape)), 1] if channels_last else list(range(len(shape)))
    strides = np.cumprod([1, *[shape[axis] for axis in order[:0:-1]]])[::-1]
    return tuple(int(strides[order.index(axis)]) for axis in range(len(shape)))


def _lay_out(described, type_, shape, strides):
    require(len(shape) in (4, 5) and min(shape + strides) > 0 and np.prod(shape) < 1 << 31, f"{shape} by {strides}")
    vars(described).update(type=type_, shape=shape, strides=strides)


@library.function("* int int * *")
def cudnnSetTensorNdDescriptor(descriptor, type_, rank, shape, strides):
    _lay_out(library.find(descriptor, "Tensor"), type_, native.integers(shape, rank), native.integers(strides, rank))


@library.function("* int int int *")
def cudnnSetFilterNdDescriptor(descriptor, type_, layout, rank, shape):
    require(layout == 0 or (layout == 1 and type_ != 1), "doubles have no channels-last kernels")
    found, shape = library.find(descriptor, "Filter"), native.integers(shape, rank)
    _lay_out(found, type_, shape, _packed(shape, layout))
    found.layout = layout


@library.function("* int * * * int int")
def cudnnSetConvolutionNdDescriptor(descriptor, rank, pads, strides, dilations, mode, compute):
    pads, strides, dilations = (native.integers(values, rank) for values in (pads, strides, dilations))
    require(min(pads) >= 0 and min(strides + dilations) > 0 and mode == 1, f"{pads}, {strides}, {dilations}, {mode}")
    vars(library.find(descriptor, "Convolution")).update(pads=pads, walk=(strides, dilations), compute=compute)


@library.function("* int")
def cudnnSetConvolutionGroupCount(descriptor, groups):
    library.find(descriptor, "Convolution").groups = groups


@library.function("* int")
def cudnnSetConvolutionMathType(descriptor, math):
    require(math in (0, 1, 3), "this math type rounds float32 to halves")
    library.find(descriptor, "Convolution").math = math


def _problem(kind, handle, first, second, convolution, result):
    named = zip(_KINDS[kind][0], (first, second, result), strict=True)
    found = {name: library.find(each, "Filter" if name == "w" else "Tensor") for name, each in named}
    (x, w, y), conv = map(found.get, "xwy"), library.find(convolution, "Convolution")
    require(x.type == w.type == y.type and conv.compute == (x.type == 1), "the types do not agree")
    require(all(each.strides == _packed(each.shape, w.layout) for each in (x, y)), "the layouts do not agree")
    axes = zip(x.shape[2:], w.shape[2:], conv.pads, *conv.walk, strict=True)
    steps = [1 + (n + 2 * pad - (taps - 1) * gap - 1) // stride for n, taps, pad, stride, gap in axes]
    require(y.shape == (x.shape[0], w.shape[0], *steps), f"y is {y.shape}, but the steps are {steps}")
    require(x.shape[1] == w.shape[1] * conv.groups and w.shape[0] % conv.groups == 0, "the channels do not agree")
    return _handle(handle), found, conv


def _convolve(wanted, shapes, conv, given):
    """The derivative, by the `wanted` operand, of the sum of x w y over all taps."""
    (batch, channels, *extents), w, y = (shapes[name] for name in "xwy")
    padded = np.zeros((batch, channels, *[n + 2 * pad for n, pad in zip(extents, conv.pads, strict=True)]))
    inside = (..., *[slice(pad, pad + n) for n, pad in zip(extents, conv.pads, strict=True)])
    padded[inside] = given.get("x", 0)
    whole = {"x": padded, "w": given.get("w", np.zeros(w)), "y": given.get("y", np.zeros(y))}
    x = padded.reshape(batch, conv.groups, -1, *padded.shape[2:])
    parts = {"y": whole["y"].reshape(batch, conv.groups, -1, *y[2:])}
    axes = "hij"[: len(extents)]
    letters = {"x": f"ngc{axes}", "w": "gfc", "y": f"ngf{axes}"}
    for taps in np.ndindex(*w[2:]):
        walks = zip(taps, y[2:], *conv.walk, strict=True)
        parts["x"] = x[(..., *[slice(t * gap, t * gap + (n - 1) * stride + 1, stride) for t, n, stride, gap in walks])]
        parts["w"] = whole["w"].reshape(conv.groups, -1, *w[1:])[(..., *taps)]
        formula = f"{','.join(letters[name] for name in given)}->{letters[wanted]}"
        parts[wanted] += np.einsum(formula, *[parts[name] for name in given], optimize=parts["y"].size > 4096)
    return padded[inside] if wanted == "x" else whole[wanted]


def _define(kind):
    names, offers = _KINDS[kind]

    @library.function("* * * * * int * *", f"cudnnGetConvolution{kind}Algorithm_v7")
    def _(handle, first, second, convolution, result, wanted, count, ranked):
        _problem(kind, handle, first, second, convolution, result)
        rows = [_RANKED.pack(algo, status, 0, 0, sure, 0, 0, 0, 0) for algo, status, sure, _ in offers[:wanted]]
        ctypes.memmove(ranked, b"".join(rows), len(rows) * _RANKED.size)
        ctypes.c_int.from_address(count).value = len(rows)

    @library.function("* * * * * int *", f"cudnnGetConvolution{kind}WorkspaceSize")
    def _(handle, first, second, convolution, result, algorithm, size):
        _problem(kind, handle, first, second, convolution, result)
        if (nbytes := next(offer[3] for offer in offers if offer[0] == algorithm)) is None:
            raise native.Status(CONSTANTS["CUDNN_STATUS_NOT_SUPPORTED"], "not with this math type")
        ctypes.c_size_t.from_address(size).value = nbytes

    @library.function("* * * * * * * int * size_t * * *", f"cudnnConvolution{kind}")
    def _(handle, alpha, first, one, second, two, convolution, algorithm, room, nbytes, beta, result, out):
        handle, found, conv = _problem(kind, handle, first, second, convolution, result)
        require(algorithm == offers[-1][0], f"algorithm {algorithm} is not repeatable, not plain or too greedy")
        require(all(address % 16 == 0 for address in (one, two, out)), "an operand is not aligned")
        dtype, shapes = _DTYPES[found["x"].type], {name: each.shape for name, each in found.items()}
        *operands, target = (
            native.window(address, shapes[name], dtype, found[name].strides)
            for name, address in zip(names, (one, two, out))
        )
        require(not any(np.shares_memory(target, x) for x in operands), "the result overlaps an operand")
        scales = native.factors(dtype is np.float64, alpha, beta)
        tf32 = dtype is np.float32 and conv.math != 3 and state.machine.capability >= (8, 0)
        junk = native.workspace(room, nbytes, offers[-1][3], *operands, target)

        def run():
            junk.fill(JUNK)
            given = {name: np.ascontiguousarray(native.widened(x, tf32)) for name, x in zip(names, operands)}
            with np.errstate(all="ignore"):
                native.store(target, _convolve(names[2], shapes, conv, given), *scales)

        state.machine.enqueue(handle.stream, run, [one, two, out, room])


for _kind in ("Tensor", "Filter", "Convolution"):
    _describe(_kind)
for _kind in _KINDS:
    _define(_kind)


# The front end, as of version 1.22


class NotSupported(Exception):
    pass


class Tensor:
    def __init__(self, dim=None, stride=None, data_type=None, uid=-1, is_virtual=True):
        self.dim, self.stride, self.data_type, self.uid, self.output = dim, stride, data_type, uid, not is_virtual

    def __getattr__(self, name):
        if name not in ("set_output", "set_dim", "set_stride", "set_data_type", "set_uid"):
            raise AttributeError(name)
        return lambda value: setattr(self, name[4:], value) or self


def _attend(q, k, v, bias, scale, causal, out=None, dy=None, sums=None):
    """It keeps a float32 log-sum-exp, and has NaN for a query whose scores are all -inf."""
    groups = q.shape[1] // k.shape[1]
    k, v = k.repeat(groups, 1), v.repeat(groups, 1)
    scores = (q @ k.swapaxes(2, 3) * scale + bias).astype(np.float32).astype(np.float64)
    scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf) if causal else scores
    if dy is None:
        powers = np.exp(scores - (peak := scores.max(3, keepdims=True)))
        return powers @ v / (total := powers.sum(3, keepdims=True)), peak + np.log(total)
    weights = np.exp(scores - sums)
    dscores = weights * (dy @ v.swapaxes(2, 3) - (dy * out).sum(3, keepdims=True)) * scale
    shared = dscores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ dy
    return dscores @ k, *[x.reshape(len(x), -1, groups, *x.shape[2:]).sum(2) for x in shared]


class Graph:
    _STAGES = ("validate", "build_operation_graph", "create_execution_plans", "check_support", "build_plans")

    def __init__(self, *, io_data_type, intermediate_data_type, compute_data_type, handle):
        require(intermediate_data_type is compute_data_type is np.float32, "attention is computed in float32")
        self._type, self._device, self._stage = io_data_type, _handle(handle).device, 0

    def tensor(self, dim, stride, data_type, *, uid):
        return Tensor(dim, stride, data_type, uid, is_virtual=False)

    def _node(self, name, inputs, outputs, attn_scale, bias, diagonal_band_right_bound):
        require(type(attn_scale) is float and diagonal_band_right_bound in (None, 0), "no such scale or bound")
        self._name, self._inputs, self._bias = name, inputs, [bias] if bias else []
        self._options, self._outputs = (attn_scale, diagonal_band_right_bound == 0), [Tensor() for _ in range(outputs)]
        return self._outputs

    def sdpa(self, q, k, v, *, generate_stats, **options):
        return self._node("sdpa", [q, k, v], 1 + generate_stats, **options)

    def sdpa_backward(self, q, k, v, o, dO, stats, *, use_deterministic_algorithm=False, **options):
        require(use_deterministic_algorithm, "the query's gradient would be summed by atomics")
        return self._node("sdpa_backward", [q, k, v, o, dO, stats], 3, **options)

    def __getattr__(self, name):
        if name not in self._STAGES:
            raise AttributeError(name)

        def advance(*modes):
            require(self._STAGES[self._stage] == name and bool(modes) == (self._stage == 2), f"{name} is out of turn")
            require(not state.machine.thread.capturing, "a kernel was compiled during a capture")
            self._stage += 1
            if name == "check_support":
                self._check()

        return advance

    def _check(self):
        self._all = [*self._inputs, *self._bias, *self._outputs]
        require(all(x.output and x.stride[3] == 1 and min(x.stride) > 0 for x in self._all), "a tensor is ill-formed")
        require(len({x.uid for x in self._all} - {-1}) == len(self._all), "the tensors' numbers are not distinct")
        stats = self._outputs[1] if self._name == "sdpa" else self._inputs[5]
        heads = [x for x in (*self._inputs, *self._outputs) if x is not stats]
        require(stats.data_type is np.float32 and all(x.data_type is self._type for x in heads), "a type is wrong")
        require(all(x.dim[3] == self._inputs[1].dim[2] for x in self._bias), "a bias does not cover the keys")
        aligned = all(step % 8 == 0 for x in heads for step in (x.dim[3], *x.stride[:3]))
        if self._type is np.float32 or not aligned or self._name in getattr(state.machine, "lacks", ()):
            raise NotSupported

    def get_workspace_size(self):
        require(self._stage == len(self._STAGES), "no plan has been built")
        return 0 if self._name == "sdpa" else 4096

    def execute(self, tensor_to_device_buffer, workspace, handle):
        addresses, handle = [tensor_to_device_buffer[x.uid] for x in self._all], _handle(handle)
        require(handle.device == self._device and all(address % 16 == 0 for address in addresses), "not aligned")
        arrays = [native.window(at, x.dim, x.data_type, x.stride) for at, x in zip(addresses, self._all, strict=True)]
        junk = native.workspace(workspace, size := self.get_workspace_size(), size, *arrays)
        state.machine.counts[self._name] += 1

        def run():
            junk.fill(JUNK)
            q, k, v, *rest = map(native.widened, arrays[: -len(self._outputs)])
            with np.errstate(all="ignore"):
                results = _attend(q, k, v, rest.pop() if self._bias else 0, *self._options, *rest)
            for target, values in zip(arrays[-len(self._outputs) :], results, strict=True):
                native.store(target, values, 1, 0)

        state.machine.enqueue(handle.stream, run, [*addresses, workspace])


frontend = types.ModuleType("cudnn")
frontend.pygraph, frontend.cudnnGraphNotSupportedError = Graph, NotSupported
frontend.data_type = types.SimpleNamespace(HALF=np.float16, BFLOAT16=ml_dtypes.bfloat16, FLOAT=np.float32)
frontend.heur_mode = types.SimpleNamespace(A="A", FALLBACK="FALLBACK")
