"""Square QAM with the labels of 3GPP TS 38.211, and Gray PSK: mapping, decisions and LLRs."""

from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _kernels
from ._checks import as_complex, as_numbers, as_real, finite, frozen, parts
from .errors import InputError
from .spelling import spelling, suggestion
from .state import POINTS, Fields, Sizes, saved

# Names in TOML and commands. No two constellations have the same order.
MODULATIONS = {2: "bpsk", 4: "qpsk", 8: "8psk", 16: "16qam", 64: "64qam", 256: "256qam"}
_QAM_ORDERS, _PSK_ORDERS = (4, 16, 64, 256), (2, 4, 8)
_MOST_LLR = 60  # keeps a product of eight odds finite; exp(-60) is as good as no error
LEAST_NOISE_VAR = 1e-30  # stands in for no noise, so that LLRs stay finite


@saved(order=POINTS)
class Constellation:
    """Points of unit mean energy. Index i is its bits read as a binary number, first bit highest.

    Attributes
    ----------
    order : int
    bits_per_symbol : int
    points : complex array of shape (order,)
    name : str
        Such as "16-QAM" or "BPSK".
    is_square : bool
        Whether it is QAM, whose real and imaginary parts carry their own bits.
    is_real : bool
        Whether every point lies on the real axis, as for BPSK.
    spacing : float
        The distance between neighbouring points.
    symmetry : int
        A rotation by 1 / symmetry of a turn leaves the set of points as it is.
    """

    def __init__(self, order: int) -> None:
        if order not in tuple(MODULATIONS):
            raise InputError(f"order must be 2, 4, 8, 16, 64 or 256, got {order!r}")
        self.order = int(order)
        self.bits_per_symbol = self.order.bit_length() - 1
        self.is_square, self.is_real = self.order in _QAM_ORDERS, self.order == 2
        if self.is_square:
            self._place_on_grid()
        else:
            self._place_on_circle()

    def _place_on_circle(self) -> None:
        self.name = "BPSK" if self.is_real else f"{self.order}-PSK"
        self.spacing, self.symmetry = float(2 * np.sin(np.pi / self.order)), self.order
        places = np.arange(self.order)
        self._index_at = places ^ (places >> 1)
        points = np.exp(2j * np.pi * np.argsort(self._index_at) / self.order)
        points.view(float)[np.abs(points.view(float)) < 1e-9] = 0  # exactly on the axes
        self.points = frozen(points)

    def _place_on_grid(self) -> None:
        self.name, self.symmetry = f"{self.order}-QAM", 4
        side = 2 ** (self.bits_per_symbol // 2)
        self.spacing = float(2 / np.sqrt(2 * (self.order - 1) / 3))

        labels = self.bits(np.arange(self.order))
        real, imag = _odd_amplitudes(labels[:, 0::2]), _odd_amplitudes(labels[:, 1::2])
        self.points = frozen((real + 1j * imag) * self.spacing / 2)
        self._index_at = np.empty((side, side), np.int64)
        self._index_at[(real + side) // 2, (imag + side) // 2] = np.arange(self.order)
        axis_labels = labels[:side, self.bits_per_symbol // 2 :]
        self._levels = _odd_amplitudes(axis_labels) * self.spacing / 2

    def __repr__(self) -> str:
        return f"{'qam' if self.is_square else 'psk'}({self.order})"

    def __reduce__(self) -> tuple[Any, ...]:
        return constellation_of, (self.order,)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> "Constellation":
        return constellation_of(fields["order"])

    def bits(self, indices: ArrayLike) -> np.ndarray:
        """The labels of `indices`: uint8, with a new last axis of `bits_per_symbol`."""
        indices = self.checked_indices(indices, "indices")
        shifts = np.arange(self.bits_per_symbol - 1, -1, -1, dtype=np.uint8)
        return (indices.astype(np.uint8)[..., None] >> shifts) & 1

    def checked_indices(self, indices: ArrayLike, name: str) -> np.ndarray:
        """`indices` as int64, or an InputError about `name` if they do not index `points`."""
        array = as_numbers(indices, name)
        if array.size and (
            array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= self.order
        ):
            raise InputError(f"{name} must be integers from 0 to {self.order - 1}")
        return array.astype(np.int64, copy=False)

    def modulate(self, bits: ArrayLike) -> np.ndarray:
        """Map bits of shape (..., n * bits_per_symbol) to points of shape (..., n)."""
        bits = as_numbers(bits, "bits")
        width = self.bits_per_symbol
        if bits.ndim == 0 or bits.shape[-1] % width:
            raise InputError(
                f"the last axis of bits must be a multiple of {width} long, got shape {bits.shape}"
            )
        ones = bits == 1
        if not np.all(ones | (bits == 0)):
            raise InputError("bits must be 0 or 1")
        words = ones.reshape(*bits.shape[:-1], bits.shape[-1] // width, width)
        return self.points[words @ (1 << np.arange(width - 1, -1, -1))]

    def nearest(self, z: ArrayLike) -> np.ndarray:
        """Index of the point nearest to each value of `z`, in the same shape."""
        z = finite(as_complex(z, "z"), "z")
        out = np.empty(z.shape, np.int64)
        if not self.is_square:
            places = np.rint(np.angle(z) * (self.order / (2 * np.pi))).astype(np.int64)
            return self._index_at.take(places, mode="wrap", out=out)
        _kernels.common.nearest_qam(
            parts(z.reshape(-1)), self.spacing, self._index_at, out.reshape(-1)
        )
        return out

    def llr(self, z: ArrayLike, noise_var: ArrayLike) -> np.ndarray:
        """Exact log P(1)/P(0) of each bit, for z = point + complex Gaussian noise.

        Parameters
        ----------
        z : complex array, any shape
        noise_var : float or array that broadcasts to the shape of `z`
            Variance of the complex noise. Zero gives huge, finite values.

        Returns
        -------
        llr : array of shape (*z.shape, bits_per_symbol); float32 if `z` is single precision
        """
        z = finite(as_complex(z, "z"), "z")
        variance = finite(as_real(noise_var, "noise_var"), "noise_var").astype(np.float64)
        if np.any(variance < 0):
            raise InputError("noise_var must not be negative")
        try:
            precision = np.broadcast_to(1 / np.maximum(variance, LEAST_NOISE_VAR), z.shape)
        except ValueError:
            raise InputError(
                f"noise_var has shape {variance.shape}, which does not fit z's {z.shape}"
            ) from None
        values = parts(z.reshape(-1))
        out = np.empty((z.size, self.bits_per_symbol), values.dtype)
        if self.is_square:
            _kernels.common.qam_llr(values, precision.flatten(), self._levels, out)
        else:
            out[:] = self._psk_llr(values.reshape(-1, 2), precision.ravel())
        return out.reshape(*z.shape, self.bits_per_symbol)

    def _psk_llr(self, values: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Points of equal energy have the log-likelihoods 2 Re(z conj(point)) / noise_var."""
        values = values.astype(np.float64).clip(-1e100, 1e100)
        metrics = parts(self.points).reshape(-1, 2) @ values.T * (2 * precision)
        return self.bit_llr(metrics).T

    def bit_llr(self, metrics: np.ndarray) -> np.ndarray:
        """From the points' log-likelihoods, shape (order, ...), to LLRs, shape (bits, ...)."""
        llr = [
            np.logaddexp.reduce(metrics[ones]) - np.logaddexp.reduce(metrics[~ones])
            for ones in self.bits(np.arange(self.order)).T == 1
        ]
        return np.clip(llr, -1e38, 1e38)  # finite in single precision too


def _odd_amplitudes(bits: np.ndarray) -> np.ndarray:
    """One axis of TS 38.211 section 5.1: (1 - 2 b0)(4 - (1 - 2 b1)(2 - (1 - 2 b2))) and so on."""
    signs = 1 - 2 * bits.astype(np.int64)
    amplitude = signs[:, -1]
    for depth in range(1, bits.shape[1]):
        amplitude = signs[:, -1 - depth] * (2**depth - amplitude)
    return amplitude


_shared = cache(Constellation)


def constellation_of(order: int) -> Constellation:
    """The one constellation, QAM or PSK, that has this many points."""
    return _shared(int(order) if order in tuple(MODULATIONS) else order)


def qam(order: int) -> Constellation:
    """Square QAM with 4, 16, 64 or 256 points.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam = ml.qam(16)
    >>> indices = qam.nearest(qam.modulate([0, 0, 1, 1]))
    >>> indices.tolist(), qam.bits(indices).tolist()
    ([3], [[0, 0, 1, 1]])
    """
    if order not in _QAM_ORDERS:
        hint = f"; use psk({order})" if order in _PSK_ORDERS else ""
        raise InputError(f"order must be 4, 16, 64 or 256, got {order!r}{hint}")
    return constellation_of(order)


def psk(order: int) -> Constellation:
    """Phase-shift keying with 2, 4 or 8 points, and Gray labels.

    The point exp(2j pi m / order) has the index m ^ (m >> 1), so BPSK sends 0 as +1 and 1 as -1.
    ``psk(4)`` is ``qam(4)``, whose points lie on the diagonals.

    Examples
    --------
    >>> import mimolearn as ml
    >>> ml.psk(2).nearest([0.9, -1.2]).tolist()
    [0, 1]
    """
    if order not in _PSK_ORDERS:
        raise InputError(f"order must be 2, 4 or 8, got {order!r}")
    return constellation_of(order)


def named_constellation(name: str, argument: str = "modulation") -> Constellation:
    """The constellation that a user typed, such as 16-QAM. `argument` is for the error."""
    for order, usual in MODULATIONS.items():
        kinds = ["qam"] * (order in _QAM_ORDERS) + ["psk"] * (order in _PSK_ORDERS)
        forms = [form for kind in kinds for form in (f"{order}{kind}", f"{kind}{order}")]
        if spelling(name, (usual, *forms, str(order))):
            return constellation_of(order)
    raise InputError(f"unknown {argument} {name!r}; {suggestion(name, MODULATIONS.values())}")


def checked_constellation(constellation: Any, name: str = "constellation") -> Constellation:
    if not isinstance(constellation, Constellation):
        raise InputError(
            f"{name} must come from mimolearn.qam(order) or psk(order), got {constellation!r}"
        )
    return constellation


def predicted_errors(llr: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """(T, K) chances that any of a symbol's decided `bits` is wrong, taking them as independent."""
    against = np.clip(np.where(bits, -llr, llr), -_MOST_LLR, _MOST_LLR, dtype=float)
    odds = np.exp(against, out=against)
    odds += 1
    return 1 - 1 / reduce(np.multiply, np.moveaxis(odds, -1, 0))  # prod is slow on a short axis
