import numpy as np

from ops.case import Call, OpCase
from sampan._engine.ops import convolution


def settings(rank, stride=1, pad=0, dilation=1, groups=1):
    def each(value):
        return value if isinstance(value, tuple) else (value,) * rank

    pads = pad if pad == "same" else tuple(p if isinstance(p, tuple) else (p, p) for p in each(pad))
    return {"strides": each(stride), "pads": pads, "dilations": each(dilation), "groups": groups}


# x, w and the attributes. The gradients of `conv` take every one of them through the other two ops as well.
SMALL = ((2, 3, 5, 4), (4, 3, 3, 2), settings(2, (2, 1), ((1, 2), (0, 1))))
DEPTHWISE = ((2, 11, 5, 6), (11, 1, 3, 3), settings(2, 1, 1, groups=11))
OTHERS = [
    ((5, 19, 17, 13), (35, 19, 3, 3), settings(2, 1, 1)),
    ((2, 6, 9, 8), (4, 3, 2, 3), settings(2, (3, 2), (4, 0), (2, 2), groups=2)),
    ((3, 1, 12, 11), (6, 1, 3, 3), settings(2, 1, "same")),
    ((3, 8, 7, 7), (5, 8, 1, 1), settings(2, 2)),
    ((2, 3, 4, 5, 3), (2, 3, 2, 3, 1), settings(3, (1, 2, 1), 1)),
    ((2, 4, 2), (3, 4, 3), settings(1, 2)),
    ((5, 43, 23, 21), (43, 1, 5, 5), settings(2, 2, 2, groups=43)),
    ((2, 5, 19), (15, 1, 4), settings(1, 3, ((0, 5),), 2, groups=5)),
    ((1, 9, 4, 3, 5), (9, 1, 2, 3, 3), settings(3, (2, 1, 1), 1, groups=9)),
    ((5, 37, 13, 10), (43, 37, 3, 3), settings(2, 1, ((1, 3), (0, 1)))),  # Winograd's tiles of 4
    ((40, 133, 2, 2), (35, 133, 3, 3), settings(2, 1, 1)),  # and of 2
    ((0, 3, 4, 4), (2, 3, 3, 3), settings(2)),
    ((2, 0, 4, 4), (2, 0, 3, 3), settings(2)),
]


def result(x, w, attrs):
    return (x[0], w[0], *[walk.steps for walk in convolution.walks_of(x, w, **attrs)])


def pairings(x, w, y, *, strides, pads, dilations, groups):
    """The definition: the index into x, into w and into the result of every product that is summed."""
    for filter_, channel, *taps in np.ndindex(*w):
        for steps in np.ndindex(*y[2:]):
            at = [s * stride + t * d - pad[0] for s, stride, t, d, pad in zip(steps, strides, taps, dilations, pads)]
            if all(0 <= position < extent for position, extent in zip(at, x[2:])):
                first = filter_ // (w[0] // groups) * w[1]
                yield (..., first + channel, *at), (filter_, channel, *taps), (..., filter_, *steps)


def transposed(x, w, bias, *, extra, **attrs):
    sizes = zip(x.shape[2:], w.shape[2:], attrs["strides"], attrs["dilations"], attrs["pads"], extra)
    extents = [(n - 1) * stride + (k - 1) * d + 1 - sum(pad) + more for n, k, stride, d, pad, more in sizes]
    out = np.zeros((len(x), w.shape[1] * attrs["groups"], *extents))
    for target, tap, source in pairings(out.shape, w.shape, x.shape, **attrs):
        out[target] += x[source] * w[tap]
    return out if bias is None else out + bias.reshape(-1, *[1] * len(extra))


CASES = [
    OpCase(
        convolution.conv,
        [Call(x, w, w[:1], **attrs) for x, w, attrs in [SMALL, *OTHERS]],
        slack=4,
        rejects=[
            (Call((1, 3, 5, 5), (2, 4, 3, 3), None, **settings(2)), ValueError, "takes 4 input channels"),
            (Call((1, 4, 5, 5), (3, 2, 3, 3), None, **settings(2, groups=2)), ValueError, "divide the 3 filters"),
            (Call((1, 1, 2, 2), (1, 1, 3, 3), None, **settings(2)), ValueError, "does not fit"),
            (Call((1, 1, 5, 5), (1, 1, 3, 3), None, **settings(2, 0)), ValueError, "must all be positive"),
            (Call((1, 1, 5, 5), (2, 1, 3, 3), (3,), **settings(2)), ValueError, "the bias must be"),
        ],
    ),
    OpCase(convolution.conv, [Call(*DEPTHWISE[:2], None, **DEPTHWISE[2])], slack=4),
    *[
        OpCase(
            convolution.conv_input_grad,
            [Call(result(x, w, attrs), w, x, **attrs)],
            slack=4,
            rejects=[(Call(x[:2] + (1, 1), w, x, **attrs), ValueError, "the gradient must be")],
        )
        for x, w, attrs in (SMALL, DEPTHWISE)
    ],
    *[
        OpCase(convolution.conv_weight_grad, [Call(result(x, w, attrs), x, w, **attrs)], slack=4)
        for x, w, attrs in (SMALL, DEPTHWISE)
    ],
    OpCase(
        convolution.conv_transpose,
        [
            Call((2, 4, 3, 2), (4, 3, 3, 2), (6,), **settings(2, 2, ((1, 0), (0, 1)), groups=2), extra=(1, 0)),
            Call((1, 2, 5), (2, 3, 2), None, **settings(1, 3, 0, 2), extra=(2,)),
        ],
        oracle=transposed,
        slack=4,
        rejects=[(Call((1, 2, 5), (2, 3, 2), None, **settings(1, 2), extra=(2,)), ValueError, "output_padding")],
    ),
]
