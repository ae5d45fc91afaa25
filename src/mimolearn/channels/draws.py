"""Realizations of a channel. They depend only on absolute symbol time, never on earlier calls."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._checks import complex_matrix, frozen, joined, parts, real_number, whole_number
from ..capabilities import acts_as
from ..errors import InputError

LATEST_TIME = 2**50


class ChannelDraw(Protocol):
    """What a simulation needs from a realization, a user's own included."""

    def matrix(self, t: int, /) -> np.ndarray:
        """The (N, K) channel at symbol time t."""

    def apply(self, x: np.ndarray, start: int, /) -> np.ndarray:
        """The noise-free (T, N) signal for (T, K) samples whose first row is sent at `start`."""


class Channel(Protocol):
    """What a simulation needs from a channel, a user's own included."""

    @property
    def antennas(self) -> int: ...

    @property
    def users(self) -> int: ...

    def draw(self, rng: Any, /) -> ChannelDraw: ...


class MultipathDraw(Protocol):
    """A realization of a channel whose class sets `multipath`. Only OFDM can carry it.

    Attributes
    ----------
    delays_s : array of shape (K, P)
    doppler_hz : float
        The largest shift, which says how often the gains must be looked at; 0 if they hold still.
    antenna_power : array of shape (N, K)
        On average over time and frequency.
    """

    delays_s: np.ndarray
    doppler_hz: float
    antenna_power: np.ndarray

    def gains(self, times_s: np.ndarray, /) -> np.ndarray:
        """Of the P paths at T times, shape (T, N, K, P)."""


class Timing(NamedTuple):
    """What an OFDM uplink tells a channel that offers `with_timing`."""

    sample_s: float
    symbol_s: float  # on average, with its prefix
    first_s: float  # the middle of the first symbol's FFT window


def known_timing(timing: Timing | None) -> Timing:
    if timing is None:
        raise InputError("the grid needs a spacing_hz, since this channel has delays or moves")
    return timing


def real_form(matrix: np.ndarray) -> np.ndarray:
    """The real (2B, 2A) matrix that does ``x @ matrix.T`` on interleaved parts, for (A, B)."""
    columns = np.empty((matrix.shape[1], 2, len(matrix)), np.result_type(matrix, 1j))
    columns[:, 0] = matrix.T
    np.multiply(columns[:, 0], 1j, out=columns[:, 1])
    return parts(columns.reshape(-1, len(matrix)))


class PathForm(NamedTuple):
    """All that a draw's `apply` does, for a kernel that stands in for it."""

    mixing: np.ndarray  # real (2P, 2N), from paths to antennas
    doppler: np.ndarray  # (R, K), in cycles a symbol; no rows if nothing moves


class PathDraw:
    """A fixed (N, P) mixing of P paths, each of which carries one user's signal."""

    def __init__(self, paths: np.ndarray, users: int) -> None:
        self.paths = frozen(paths)
        self.users = users
        self.mixing = real_form(self.paths)

    @property
    def antenna_power(self) -> np.ndarray:
        """Each antenna's power from users of unit power, averaged over all time."""
        return np.sum(np.abs(self.paths) ** 2, axis=1)

    def _checked(self, x: ArrayLike) -> np.ndarray:
        return parts(complex_matrix(x, "x", "time, users", self.users, dtype=None))

    def _mix(self, carried: np.ndarray) -> np.ndarray:
        return joined(carried @ self.mixing.astype(carried.dtype, copy=False))


class FixedDraw(PathDraw):
    """An (N, K) channel that does not change."""

    def __init__(self, matrix: ArrayLike) -> None:
        matrix = complex_matrix(matrix, "matrix", "antennas, users")
        super().__init__(matrix, matrix.shape[1])

    def matrix(self, t: float = 0) -> np.ndarray:
        """The (N, K) channel."""
        return self.paths.copy()

    def apply(self, x: ArrayLike, start: int = 0) -> np.ndarray:
        """The noise-free (T, N) signal for (T, K) samples."""
        return self._mix(self._checked(x))

    def path_form(self) -> PathForm | None:
        """None if `apply` has been overridden."""
        still = np.empty((0, self.users))
        return PathForm(self.mixing, still) if acts_as(self, FixedDraw, "apply") else None


class MovingDraw(PathDraw):
    """Rays with Doppler shifts f: H(t) = sum over r of rays[:, r] exp(2 pi j f[r] t).

    Parameters
    ----------
    rays : complex array of shape (N, R, K)
    doppler : array of shape (R, K)
        In cycles a symbol.
    """

    def __init__(self, rays: np.ndarray, doppler: np.ndarray) -> None:
        if rays.ndim != 3 or rays.shape[1:] != doppler.shape:
            raise InputError(f"rays {rays.shape} and doppler {doppler.shape} do not fit together")
        super().__init__(rays.reshape(len(rays), -1).astype(np.complex128), rays.shape[2])
        self.doppler = frozen(doppler.astype(np.float64))

    def matrix(self, t: float = 0) -> np.ndarray:
        """The (N, K) channel at symbol time t."""
        phasors = np.exp(2j * np.pi * self.doppler * real_number(t, "t"))
        return np.einsum("nrk,rk->nk", self.paths.reshape(-1, *self.doppler.shape), phasors)

    def apply(self, x: ArrayLike, start: int = 0) -> np.ndarray:
        """The noise-free (T, N) signal for (T, K) samples whose first row is sent at `start`."""
        sent = self._checked(x)
        start = whole_number(start, "start", -LATEST_TIME, LATEST_TIME)
        carried = np.empty((len(sent), 2 * self.doppler.size), sent.dtype)
        _kernels.common.spread_over_rays(sent, self.doppler, start, carried)
        return self._mix(carried)

    def path_form(self) -> PathForm | None:
        """None if `apply` has been overridden."""
        return PathForm(self.mixing, self.doppler) if acts_as(self, MovingDraw, "apply") else None
