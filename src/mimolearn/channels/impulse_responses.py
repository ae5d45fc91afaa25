"""Multipath channels from another simulator or a sounder."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._checks import RandomSource, as_complex, as_doubles, as_real, finite, frozen, positive_number
from ..errors import InputError
from .draws import Timing, known_timing

_DIFFERENCES = 4  # the higher ones show fast paths that are weak
_PEAK_DOPPLER = 2  # over the rms shift, with room to spare: Jakes's spectrum has 1.41


class SampledDraw:
    """(N, K, P, times) gains from `start_s` on, `interval_s` apart, joined by cubic splines."""

    def __init__(
        self, samples: np.ndarray, delays_s: np.ndarray, interval_s: float | None, start_s: float
    ) -> None:
        self.samples, self.delays_s = samples.astype(np.complex128), delays_s
        self._interval_s, self._start_s = interval_s, start_s

    @property
    def antenna_power(self) -> np.ndarray:
        """From each user, shape (N, K), on average over time and frequency."""
        return np.mean(np.abs(self.samples) ** 2, axis=3).sum(axis=2)

    @cached_property
    def doppler_hz(self) -> float:
        """An estimate of the largest shift, from how fast the samples change."""
        orders = range(1, min(self.samples.shape[3], _DIFFERENCES + 1))
        if not orders or not (power := np.mean(np.abs(self.samples) ** 2)):
            return 0.0
        radians = max(
            (np.mean(np.abs(np.diff(self.samples, order)) ** 2) / power) ** (0.5 / order)
            for order in orders
        )
        return float(_PEAK_DOPPLER * radians / (2 * np.pi * self._known_interval()))

    def gains(self, times_s: ArrayLike = (0.0,)) -> np.ndarray:
        """Of the paths at T times, shape (T, N, K, P)."""
        times = as_doubles(np.atleast_1d(times_s), "times_s", ndim=1)
        if self.samples.shape[3] == 1:
            return np.broadcast_to(self.samples[..., 0], (len(times), *self.samples.shape[:3]))
        return self._spline((times - self._start_s) / self._known_interval())

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(np.arange(self.samples.shape[3]), np.moveaxis(self.samples, 3, 0))

    def _known_interval(self) -> float:
        if self._interval_s is None:
            raise InputError("outside an ofdm.Uplink, gains with an axis of times need interval_s")
        return self._interval_s


@dataclass(frozen=True, eq=False, init=False)
class ImpulseResponses:
    """Each draw is one of a set of impulse responses, picked at random. For `ofdm.Uplink`.

    Parameters
    ----------
    gains : complex array of shape (draws, N, K, paths) or (draws, N, K, paths, times)
        One scale brings the whole set to unit mean power, so strong and weak users remain.
    delays_s : array of shape (paths,), (draws, paths), (K, paths) or (draws, K, paths)
        From the start of the prefix, so a delay that all paths share uses some of it up. That
        of a path with no gain is ignored.
    interval_s : float, optional
        Between the times, of which the first is the uplink's first sample. By default there is
        one time for each OFDM symbol, in its middle, as Sionna samples a channel for OFDM.
    equal_power : bool
        Scale each user in each draw to unit power instead, as ideal power control would.

    Examples
    --------
    >>> import numpy as np
    >>> import mimolearn as ml
    >>> gains = np.random.default_rng(0).normal(size=(100, 8, 2, 3, 2)) @ [1, 1j]
    >>> channel = ml.ImpulseResponses(gains, delays_s=[0, 1e-7, 4e-7])
    >>> channel.antennas, channel.users
    (8, 2)
    """

    gains: np.ndarray
    delays_s: np.ndarray
    interval_s: float | None

    multipath: ClassVar[bool] = True
    _start_s = 0.0

    def __init__(
        self,
        gains: ArrayLike,
        delays_s: ArrayLike,
        *,
        interval_s: float | None = None,
        equal_power: bool = False,
    ) -> None:
        gains = finite(as_complex(gains, "gains"), "gains")
        if gains.ndim not in (4, 5) or not gains.size:
            raise InputError(
                "gains must have shape (draws, antennas, users, paths), with or without a last "
                f"axis of times, got {gains.shape}"
            )
        if interval_s is not None and gains.ndim == 4:
            raise InputError("interval_s is given, but gains has no last axis of times")
        samples = gains.reshape(*gains.shape[:4], -1)
        vars(self).update(
            gains=frozen(_normalized(samples, equal_power).reshape(gains.shape)),
            delays_s=frozen(_checked_delays(delays_s, np.asarray(samples.any(axis=(1, 4))))),
            interval_s=None if interval_s is None else positive_number(interval_s, "interval_s"),
        )

    def __repr__(self) -> str:
        return f"<ImpulseResponses with gains of shape {self.gains.shape}>"

    @property
    def antennas(self) -> int:
        return self.gains.shape[1]

    @property
    def users(self) -> int:
        return self.gains.shape[2]

    @property
    def path_delays_s(self) -> np.ndarray:
        """Each path's longest delay."""
        return self.delays_s.max(axis=(0, 1))

    @property
    def duration_s(self) -> float:
        """How long a draw lasts: one interval for each of its times."""
        if self.interval_s is None or self.gains.shape[4:] in ((), (1,)):
            return math.inf
        return self.gains.shape[4] * self.interval_s

    def with_timing(self, timing: Timing | None) -> "ImpulseResponses":
        """The channel with the default `interval_s` filled in."""
        if self.interval_s is not None or self.gains.ndim == 4:
            return self
        timed, timing = copy.copy(self), known_timing(timing)
        vars(timed).update(interval_s=timing.symbol_s, _start_s=timing.first_s)
        return timed

    def draw(self, rng: RandomSource = None) -> SampledDraw:
        number = np.random.default_rng(rng).integers(len(self.gains))
        samples = self.gains[number].reshape(*self.gains.shape[1:4], -1)
        return SampledDraw(samples, self.delays_s[number], self.interval_s, self._start_s)


def _normalized(samples: np.ndarray, equal_power: bool) -> np.ndarray:
    sizes = np.abs(samples)
    if not (peak := sizes.max()):
        raise InputError("gains is all zero")
    sizes /= peak  # squares of gains with their path loss can underflow in single precision
    power = np.mean(sizes**2, axis=(1, 4), keepdims=True).sum(axis=3, keepdims=True)
    if equal_power and not power.all():
        draw, _, user = np.argwhere(power == 0)[0, :3]
        raise InputError(f"user {user} has no power in draw {draw} of gains")
    return samples / (peak * np.sqrt(power if equal_power else power.mean()))


def _checked_delays(values: ArrayLike, present: np.ndarray) -> np.ndarray:
    """With the shape of `present`, (draws, K, paths), which marks the paths that have a gain."""
    draws, users, paths = present.shape
    delays = finite(as_real(values, "delays_s").astype(np.float64), "delays_s")
    given = delays.shape
    if delays.ndim == 4 and given[1] == 1:  # Sionna's axis of receivers
        delays = delays[:, 0]
    if delays.ndim == 2 and len(delays) == draws:
        if draws == users and np.any(delays != delays[0]):
            raise InputError(
                f"delays_s of shape {given} could be for each draw or for each user; give it "
                "shape (draws, 1, paths) or (1, users, paths)"
            )
        delays = delays[:, None]
    fits = zip(delays.shape[::-1], ((paths,), (1, users), (1, draws)), strict=False)
    if not 1 <= delays.ndim <= 3 or not all(size in allowed for size, allowed in fits):
        raise InputError(
            "delays_s must have shape (paths,), (draws, paths), (users, paths) or (draws, users, "
            f"paths), which is {(draws, users, paths)} for these gains, got {given}"
        )
    delays = np.where(present, delays, 0)  # Sionna pads with paths of no gain that are 1 s late
    if delays.min() < 0:
        raise InputError("delays_s holds a negative delay")
    return delays
