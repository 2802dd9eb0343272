"""Frames of a signal, and the short-time Fourier transform."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.core.types import same_extent
from sampan._engine.ops import padding, spectra
from sampan._engine.ops.checks import checked
from sampan._engine.ops.complex import part_of
from sampan._engine.ops.products import swapped
from sampan.framework._dtypes import complex_of
from sampan.tensor._arguments import check_choice, known_extent, known_shape
from sampan.tensor._calling import api
from sampan.tensor._creation import ones
from sampan.tensor._promotion import converted
from sampan.tensor._shapes import permuted

if TYPE_CHECKING:
    from sampan.tensor import Tensor


@api
def frame(x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """Cuts the last axis into [frame_length, frames], or the first into [frames, frame_length]."""
    check_choice("frame", "axis", axis, 0, -1)
    check = Arguments("frame")
    check.count("frame_length", frame_length)
    check.count("hop_length", hop_length)
    check.require(x.ndim, "the shape of x", [], "at least 1-D")
    if axis == -1:
        return swapped(spectra.frame(x, length=int(frame_length), hop=int(hop_length))).clone()
    frames = spectra.frame(permuted(x, [*range(1, x.ndim), 0]), length=int(frame_length), hop=int(hop_length))
    return permuted(frames, [x.ndim - 1, x.ndim, *range(x.ndim - 1)]).clone()


@api
def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """Joins frames that lie as `frame` leaves them, summing where they overlap."""
    check_choice("overlap_add", "axis", axis, 0, -1)
    check = Arguments("overlap_add")
    check.count("hop_length", hop_length)
    check.require(x.ndim >= 2, "the shape of x", list(x.shape), "at least 2-D")
    frames = swapped(x) if axis == -1 else permuted(x, [*range(2, x.ndim), 0, 1])
    length = known_extent(frames, -1)
    check.require(hop_length <= length, "hop_length", hop_length, f"at most the length of a frame, {length}")
    joined = spectra.overlap_add(frames, length=length, hop=int(hop_length))
    return joined if axis == -1 else permuted(joined, [x.ndim - 2, *range(x.ndim - 2)]).clone()


def _padded(x: Tensor, before: int, after: int, mode: str = "constant") -> Tensor:
    return padding.pad(x, widths=((0, 0),) * (x.ndim - 1) + ((before, after),), mode=mode, value=0)


def _framing(call: str, x: Tensor, size: int, hop: int | None, width: int | None, window: Any) -> tuple[int, int, Any]:
    """The hop, the window's own length, and the window centred in a frame."""
    check, hop, width = Arguments(call), size // 4 if hop is None else hop, size if width is None else width
    for label, value in (("n_fft", size), ("hop_length", hop), ("win_length", width)):
        check.count(label, value, AssertionError)
    check.require(width <= size, "win_length", width, f"at most n_fft, {size}", AssertionError)
    window = ones([width], part_of(x.dtype)) if window is None else window
    fits = known_shape(window) == (width,)
    check.require(fits, "the shape of window", list(window.shape), f"[{width}]", AssertionError)
    margin = int(size - width)
    return int(hop), width, _padded(window, margin // 2, margin - margin // 2) if margin else window


@api
def stft(
    x: Tensor, n_fft: int, hop_length: int | None = None, win_length: int | None = None, window: Tensor | None = None,
    center: bool = True, pad_mode: str = "reflect", normalized: bool = False, onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The spectra of a signal's windowed frames, as [..., frequencies, frames]. `center` pads half a frame each end."""
    require = Arguments("stft").require
    require(x.ndim in (1, 2), "the shape of x", list(x.shape), "[time] or [batch, time]", AssertionError)
    hop, _, taper = _framing("stft", x, n_fft, hop_length, win_length, window)
    require(n_fft <= known_extent(x, -1), "n_fft", n_fft, f"at most the length of x, {x.shape[-1]}", AssertionError)
    if center:
        require(pad_mode in ("constant", "reflect"), "pad_mode", pad_mode, "'constant' or 'reflect'", AssertionError)
        x = _padded(x, int(n_fft) // 2, int(n_fft) // 2, pad_mode)
    frames = spectra.frame(x, length=int(n_fft), hop=hop) * taper
    real = frames.dtype not in dtypes.COMPLEX
    require(real or not onesided, "onesided", onesided, "False for a complex signal or window", AssertionError)
    attrs = {"axes": (x.ndim,), "norm": "ortho" if normalized else "backward", "forward": True}
    if real and (onesided or onesided is None):
        return swapped(spectra.fft_r2c(frames, **attrs)).clone()
    return swapped(spectra.fft_c2c(converted(frames, complex_of(part_of(frames.dtype))), **attrs)).clone()


@api
def istft(
    x: Tensor, n_fft: int, hop_length: int | None = None, win_length: int | None = None, window: Tensor | None = None,
    center: bool = True, normalized: bool = False, onesided: bool = True, length: int | None = None,
    return_complex: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The signal whose `stft` is nearest to x, cut to `length` if that is given."""
    require, bins = Arguments("istft").require, n_fft // 2 + 1 if onesided else n_fft
    fits = x.ndim in (2, 3) and same_extent(x._type.shape[-2], bins) and known_extent(x, -1)
    require(fits, "the shape of x", list(x.shape), f"[{bins}, frames] or [batch, {bins}, frames]", AssertionError)
    hop, width, taper = _framing("istft", x, n_fft, hop_length, win_length, window)
    require(hop <= width, "hop_length", hop, f"at most win_length, {width}", AssertionError)
    size, spectrum = int(n_fft), swapped(converted(x, complex_of(part_of(x.dtype))))
    attrs = {"axes": (x.ndim - 1,), "norm": "ortho" if normalized else "backward", "forward": False}
    if return_complex:
        require(not onesided, "onesided", onesided, "False for a complex result", AssertionError)
        frames = spectra.fft_c2c(spectrum, **attrs)
    else:
        require(taper.dtype.kind != "c", "the window", taper.dtype, "real for a real result", AssertionError)
        frames = spectra.fft_c2r(spectrum[..., : size // 2 + 1], None, **attrs, length=size)
    start = size // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    cover = spectra.overlap_add(ops.expand(taper * taper, shape=(x.shape[-1], size)), length=size, hop=hop)[kept]
    problem = "the windows leave some samples uncovered. Use a shorter hop, center=True or a window without zeros."
    cover = checked(cover, cover.abs() >= 1e-11, call="istft", problem=problem)
    return spectra.overlap_add(frames * taper, length=size, hop=hop)[..., kept] / cover
