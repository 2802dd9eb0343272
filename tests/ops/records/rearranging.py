import itertools

import numpy as np

from ops.case import Call, OpCase
from sampan._engine.ops import rearranging
from sampan._engine.ops.rearranging import Patches

PATCHES, IMAGE, COLUMNS = Patches((2, 2), (1, 2), ((1, 0), (0, 1)), (2, 1)), (2, 2, 3, 3), (2, 8, 4)
TILES = Patches((2, 3), (2, 3), ((0, 0), (0, 0)), (1, 1))


def pixel_shuffle(x, factor):
    out = np.empty((len(x), x.shape[1] // factor**2, x.shape[2] * factor, x.shape[3] * factor), x.dtype)
    for at, (row, column) in enumerate(np.ndindex(factor, factor)):
        out[:, :, row::factor, column::factor] = x[:, at :: factor**2]
    return out


def pixel_unshuffle(x, factor):
    planes = itertools.product(range(x.shape[1]), range(factor), range(factor))
    return np.stack([x[:, channel, row::factor, column::factor] for channel, row, column in planes], 1)


def temporal_shift(x, frames, ratio, step):
    out, share = x.copy(), int(x.shape[1] * ratio)
    for frame, (channels, back) in itertools.product(range(len(x)), [(0, step), (share, -step)]):
        inside, chosen = 0 <= frame % frames - back < frames, slice(channels, channels + share)
        out[frame, chosen] = x[frame - back, chosen] if inside else 0
    return out


def unfold(x, patches):
    spans = [(size - 1) * gap + 1 for size, gap in zip(patches.sizes, patches.dilations)]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (0, 0), *patches.pads)), spans, (2, 3))
    windows = windows[(..., *[slice(None, None, step) for step in patches.strides + patches.dilations])]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), -1, windows.shape[2] * windows.shape[3])


def fold(x, patches, extents=IMAGE[2:]):
    out = np.zeros(1 + np.prod(IMAGE), x.dtype)  # the padding goes to element 0
    np.add.at(out, unfold(np.arange(1, out.size).reshape(*IMAGE[:2], *extents), patches), x)
    return out[1:].reshape(IMAGE)


CASES = [
    OpCase(
        rearranging.pixel_shuffle, [Call((2, 8, 2, 3), factor=2), Call((3, 45, 9, 19), factor=3)], oracle=pixel_shuffle
    ),
    OpCase(
        rearranging.pixel_unshuffle,
        [Call((2, 2, 4, 6), factor=2), Call((3, 5, 27, 57), factor=3)],
        oracle=pixel_unshuffle,
    ),
    OpCase(
        rearranging.channel_shuffle,
        [Call((2, 6, 2, 3), groups=2, inverse=False)],
        oracle=lambda x, **_: x[:, [0, 3, 1, 4, 2, 5]],
        rejects=[(Call((1, 5, 2, 2), groups=2, inverse=False), ValueError, "multiple of 2")],
    ),
    OpCase(rearranging.temporal_shift, [Call((6, 4, 1, 2), frames=3, ratio=0.25, step=1)], oracle=temporal_shift),
    OpCase(rearranging.unfold, [Call(IMAGE, patches=PATCHES), Call((2, 2, 4, 9), patches=TILES)], oracle=unfold),
    OpCase(rearranging.fold, [Call(COLUMNS, extents=IMAGE[2:], patches=PATCHES)], oracle=fold),
    OpCase(
        rearranging.fold_like, [Call(COLUMNS, IMAGE, patches=PATCHES)], oracle=lambda x, _, patches: fold(x, patches)
    ),
]
