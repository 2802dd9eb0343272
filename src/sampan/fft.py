"""Discrete Fourier transforms, with NumPy's conventions.

`n`, or `s`, first pads or crops the signal. `norm` names the direction that divides by the length: "backward",
"forward", or "ortho" for the square root in both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.ops import padding, spectra
from sampan.framework._dtypes import complex_of, default
from sampan.framework._places import PlaceLike
from sampan.tensor._arguments import DTypeLike, Ints, as_axis, as_dtype, as_ints, check_choice, known_extent
from sampan.tensor._calling import api, named
from sampan.tensor._creation import arange
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def _integers(values: Any) -> bool:
    return isinstance(values, Sequence) and all(isinstance(value, Integral) for value in values)


def _transform(call: str, x: Tensor, sizes: Any, axes: Any, norm: str, kind: str, forward: bool) -> Tensor:
    """`kind` says whether the input and the result are real or complex: "c2c", "r2c" or "c2r"."""
    require = Arguments(call).require
    check_choice(call, "norm", norm, "backward", "forward", "ortho")
    require(
        sizes is None or (_integers(sizes) and min(sizes, default=0) > 0), "the lengths", sizes, "positive integers"
    )
    if axes is None:
        axes = range(-(x.ndim if sizes is None else len(sizes)), 0)
    inside = _integers(axes) and len(axes) and all(-x.ndim <= axis < x.ndim for axis in axes)
    require(inside and len({axis % x.ndim for axis in axes}) == len(axes), "the axes", axes, f"distinct, of {x._type}")
    require(sizes is None or len(sizes) == len(axes), "s", sizes, f"a length for each of the axes {axes}")
    attrs = {"axes": tuple(int(axis) % x.ndim for axis in axes), "norm": norm, "forward": forward}
    x = converted(x, default.dtype) if x.dtype in dtypes.INTEGERS else x
    if sizes is not None:
        widths = [(0, 0)] * x.ndim
        for axis, size in zip(axes, [*sizes[:-1], sizes[-1] // 2 + 1] if kind == "c2r" else sizes):
            widths[axis] = (0, int(size) - known_extent(x, axis))
        x = padding.pad(x, widths=tuple(widths), mode="constant", value=0) if any(map(any, widths)) else x
    if kind == "r2c":
        return spectra.fft_r2c(x, **attrs)
    x = converted(x, complex_of(x.dtype)) if x.dtype in (dtypes.float32, dtypes.float64) else x
    if kind == "c2r":
        return spectra.fft_c2r(x, None, **attrs, length=None if sizes is None else int(sizes[-1]))
    return spectra.fft_c2c(x, **attrs)


def _family(call: str, kind: str, forward: bool, doc: str) -> list[Callable[..., Tensor]]:
    """A transform along one axis, along two, and along any."""

    def along_one(
        x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None, *,
        out: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        return _transform(call, x, None if n is None else [n], [-1 if axis is None else axis], norm, kind, forward)

    def along_two(
        x: Tensor, s: Sequence[int] | None = None, axes: Sequence[int] | None = (-2, -1), norm: str = "backward",
        name: str | None = None, *, out: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        for label, pair in (("s", s), ("axes", axes)):
            Arguments(f"{call}2").require(pair is None or (_integers(pair) and len(pair) == 2), label, pair, "a pair")
        return _transform(f"{call}2", x, s, axes, norm, kind, forward)

    def along_any(
        x: Tensor, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str = "backward",
        name: str | None = None, *, out: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        return _transform(f"{call}n", x, s, axes, norm, kind, forward)

    members: Any = [(along_one, "", "one axis"), (along_two, "2", "two axes"), (along_any, "n", "some or all axes")]
    return [api(named(function, call + suffix, f"{doc}, along {where}.")) for function, suffix, where in members]


fft, fft2, fftn = _family("fft", "c2c", True, "The spectrum of a signal")
ifft, ifft2, ifftn = _family("ifft", "c2c", False, "The signal that has a spectrum")
rfft, rfft2, rfftn = _family("rfft", "r2c", True, "The first half of a real signal's spectrum")
irfft, irfft2, irfftn = _family("irfft", "c2r", False, "The real signal that has a half spectrum")
hfft, hfft2, hfftn = _family("hfft", "c2r", True, "The real spectrum of a Hermitian signal, from its first half")
ihfft, ihfft2, ihfftn = _family("ihfft", "r2c", False, "The first half of the signal that has a real spectrum")


def _frequencies(call: str, steps: Tensor, n: int, d: float, dtype: DTypeLike | None) -> Tensor:
    Arguments(call).require(n * d != 0, "n and d", (n, d), "other than zero")
    Arguments(call).require(n > 0, "n", n, "positive")
    return converted(steps, as_dtype(call, dtype, default.dtype)) * (1.0 / (n * d))


@api
def fftfreq(
    n: int, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """The frequency of each bin of `fft`, for n samples that lie d apart."""
    return _frequencies("fftfreq", arange(-(n // 2), (n + 1) // 2).roll(-(n // 2)), n, d, dtype)


@api
def rfftfreq(
    n: int, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """The frequency of each bin of `rfft`, for n samples that lie d apart."""
    return _frequencies("rfftfreq", arange(n // 2 + 1), n, d, dtype)


def _shifted(call: str, x: Tensor, axes: Ints | None, sign: int) -> Tensor:
    chosen = [as_axis(call, axis, x.ndim) for axis in (range(x.ndim) if axes is None else as_ints(call, "axes", axes))]
    return x.roll([sign * (known_extent(x, axis) // 2) for axis in chosen], chosen) if x.ndim and chosen else x.clone()


@api
def fftshift(x: Tensor, axes: Ints | None = None, name: str | None = None) -> Tensor:
    """Moves the zero frequency to the middle of the axes, by default of all."""
    return _shifted("fftshift", x, axes, 1)


@api
def ifftshift(x: Tensor, axes: Ints | None = None, name: str | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
