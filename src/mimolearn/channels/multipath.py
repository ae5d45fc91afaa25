"""Tapped delay lines whose paths fade with Jakes's Doppler spectrum."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._checks import RandomSource, as_doubles, carrier_frequency, real_number, whole_number
from ..errors import InputError
from ..spelling import spelling, suggestion
from .fixed import RicianChannel, complex_normal
from .rays import SPEED_OF_LIGHT, ray_offsets
from .tdl import LINE_OF_SIGHT_DOPPLER, PROFILES

_SINUSOIDS = 20  # in a moving path, as many as a cluster of TR 38.901 has rays
_DEFAULT_PROFILE, _DEFAULT_SPREAD_S = "TDL-C", 300e-9


class JakesDraw:
    """Paths that are sums of M sinusoids: gains(t) = sum of amplitudes exp(2 pi j shifts_hz t).

    Parameters
    ----------
    amplitudes : complex array of shape (K, P, M, N)
    shifts_hz : array of shape (K, P, M)
    delays_s : array of shape (K, P)
    """

    def __init__(self, amplitudes: np.ndarray, shifts_hz: np.ndarray, delays_s: np.ndarray) -> None:
        self.amplitudes, self.shifts_hz, self.delays_s = amplitudes, shifts_hz, delays_s
        self.doppler_hz = float(np.abs(shifts_hz).max())

    @property
    def antenna_power(self) -> np.ndarray:
        """From each user, shape (N, K), on average over time and frequency."""
        return np.sum(np.abs(self.amplitudes) ** 2, axis=(1, 2)).T

    def gains(self, times_s: ArrayLike = (0.0,)) -> np.ndarray:
        """Of the paths at T times, shape (T, N, K, P)."""
        times = as_doubles(np.atleast_1d(times_s), "times_s", ndim=1)
        phasors = np.exp(2j * np.pi * times[:, None] * self.shifts_hz[:, :, None])
        return (phasors @ self.amplitudes).transpose(2, 3, 0, 1)


@dataclass(frozen=True)
class MultipathChannel:
    """A tapped delay line from each user to each antenna, of unit mean power. For `ofdm.Uplink`.

        h(t, delay) = sum over paths of g(t) delta(delay - path's delay)
        E g(t + lag) conj(g(t)) = path's power J0(2 pi f_D lag)

    Gains are complex Gaussian and independent. The first path of TDL-D and E is a line of sight
    instead: a plane wave on a half-wavelength line array, shifted by 0.7 f_D.

    Parameters
    ----------
    profile : "TDL-A" to "TDL-E"
        Of 3GPP TR 38.901, section 7.7.2.
    delay_spread_s : float
        The rms spread that the profile is scaled to.
    delays_s, powers_db : sequences, optional
        Your own paths, in place of a profile. Their powers are equal by default.
    angular_spread_deg : float, optional
        With it, each path reaches the line array from one angle, drawn as a `RayChannel` draws its
        rays'. By default the antennas fade independently.

    Examples
    --------
    >>> import mimolearn as ml
    >>> channel = ml.MultipathChannel(8, 2, delays_s=[0, 1e-6], powers_db=[0, -3])
    >>> channel.draw(0).delays_s.shape
    (2, 2)
    """

    antennas: int
    users: int
    profile: str = _DEFAULT_PROFILE
    delay_spread_s: float = _DEFAULT_SPREAD_S
    speed_kmh: float = 0.0
    carrier_hz: float = 3.5e9
    _: KW_ONLY
    delays_s: Sequence[float] | None = None
    powers_db: Sequence[float] | None = None
    angular_spread_deg: float | None = None

    multipath: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in ("antennas", "users"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name))
        for name in ("delay_spread_s", "speed_kmh"):
            real_number(getattr(self, name), name, least=0)
        carrier_frequency(self.carrier_hz)
        if self.angular_spread_deg is not None:
            real_number(self.angular_spread_deg, "angular_spread_deg", least=0)
        given = str(self.profile)
        if not (profile := spelling(given, PROFILES) or spelling(f"TDL-{given}", PROFILES)):
            raise InputError(f"unknown profile {self.profile!r}; {suggestion(given, PROFILES)}")
        object.__setattr__(self, "profile", profile)
        if self.delays_s is not None:
            self._keep_own_paths(self.delays_s)
        elif self.powers_db is not None:
            raise InputError("powers_db needs delays_s, with one delay for each power")

    def _keep_own_paths(self, delays_s: Sequence[float]) -> None:
        if (self.profile, self.delay_spread_s) != (_DEFAULT_PROFILE, _DEFAULT_SPREAD_S):
            raise InputError("delays_s replaces profile and delay_spread_s, so give it or them")
        delays = as_doubles(delays_s, "delays_s", ndim=1)
        if not len(delays) or delays.min() < 0:
            raise InputError("delays_s must list one or more delays, none of them negative")
        given = np.zeros(len(delays)) if self.powers_db is None else self.powers_db
        powers = as_doubles(given, "powers_db", ndim=1)
        if len(powers) != len(delays):
            raise InputError(f"powers_db lists {len(powers)} powers for {len(delays)} delays")
        vars(self).update(delays_s=tuple(delays.tolist()), powers_db=tuple(powers.tolist()))

    @property
    def doppler_hz(self) -> float:
        """The largest Doppler shift, f_D."""
        return self.speed_kmh / 3.6 * self.carrier_hz / SPEED_OF_LIGHT

    @cached_property
    def path_delays_s(self) -> np.ndarray:
        if self.delays_s is not None:
            return np.array(self.delays_s)
        return self.delay_spread_s * np.array(PROFILES[self.profile].delays)

    @cached_property
    def path_powers(self) -> np.ndarray:
        """They add up to 1."""
        levels = np.array(self.powers_db or PROFILES[self.profile].powers_db)
        powers = 10 ** ((levels - levels.max()) / 10)
        return powers / powers.sum()

    def coherence(self, bandwidth_hz: float) -> float:
        """The mean squared correlation between two frequencies of a band: 1 if it is flat."""
        apart = np.subtract.outer(self.path_delays_s, self.path_delays_s)
        return float(self.path_powers @ np.sinc(bandwidth_hz * apart) ** 2 @ self.path_powers)

    @property
    def draw_size(self) -> int:
        """Complex values in a draw."""
        sinusoids = _SINUSOIDS if self.speed_kmh else 1
        return self.antennas * self.users * len(self.path_powers) * sinusoids

    def memory_need(self, rows: int, cause: str) -> dict[str, int]:
        """Bytes for three complex copies of a draw."""
        sizes = (
            f"{self.antennas} antennas and {self.users} users with {len(self.path_powers)} paths"
        )
        return {sizes: 48 * self.draw_size}

    def draw(self, rng: RandomSource = None) -> JakesDraw:
        """One realization. A seed gives the same channel at time 0 whatever the speed."""
        rng = np.random.default_rng(rng)
        shape = (self.users, len(self.path_powers))
        sines, direct = self._sines(rng, shape), np.exp(2j * np.pi * rng.random(self.users))
        independent = self.antennas if self.angular_spread_deg is None else 1
        amplitudes, shifts = complex_normal(rng, *shape, 1, independent), np.zeros((*shape, 1))
        if self.speed_kmh:
            # Independent Gaussian sinusoids, given their sum at time 0.
            spread = complex_normal(rng, *shape, _SINUSOIDS, independent) / np.sqrt(_SINUSOIDS)
            amplitudes = spread + (amplitudes / _SINUSOIDS - spread.mean(axis=2, keepdims=True))
            # One direction in each equal sector, so that every draw has all of the spectrum.
            sectors = np.arange(_SINUSOIDS) + rng.random((*shape, _SINUSOIDS))
            shifts = self.doppler_hz * np.cos(np.pi * sectors / _SINUSOIDS)
        if self.angular_spread_deg is not None:
            amplitudes = amplitudes * self._plane_waves(sines)[:, :, None]
        if PROFILES[self.profile].line_of_sight:
            amplitudes[:, 0] = 0
            amplitudes[:, 0, 0] = direct[:, None] * self._plane_waves(sines[:, 0])
            shifts[:, 0] = LINE_OF_SIGHT_DOPPLER * self.doppler_hz
        amplitudes *= np.sqrt(self.path_powers)[:, None, None]
        return JakesDraw(amplitudes, shifts, np.broadcast_to(self.path_delays_s, shape))

    def _sines(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Of the paths' angles of arrival. A line of sight is at its user's mean angle."""
        means = rng.uniform(-1, 1, (self.users, 1))
        if self.angular_spread_deg is None:
            return np.sin(np.radians(RicianChannel.max_angle_deg) * means)
        offsets = ray_offsets(rng, self.angular_spread_deg, shape)
        if PROFILES[self.profile].line_of_sight:
            offsets[:, 0] = 0
        return np.sin(np.pi / 2 * means + offsets)

    def _plane_waves(self, sines: np.ndarray) -> np.ndarray:
        return np.exp(1j * np.pi * sines[..., None] * np.arange(self.antennas))
