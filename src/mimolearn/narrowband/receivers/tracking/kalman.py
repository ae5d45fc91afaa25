"""A Kalman filter for a moving channel, which also learns how fast it moves."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...._checks import parts
from ....inference.cells import linearize
from ....inference.model import IMPOSSIBLE_SNR
from ....inference.noise import INTERFERERS, Noise
from ....state import (
    LARGEST,
    LIVE_ANTENNAS,
    UNITLESS,
    USERS,
    Array,
    Fields,
    Maybe,
    Number,
    Sizes,
    assembled,
    require,
    saved,
)
from ..hardware_aware.learning import Estimate
from ..hardware_aware.regression import with_constant

_DAMPING = 0.2  # of the oscillator that stands in for a Doppler spectrum
_SLOWEST, _USUAL_RATE, _FASTEST = 3e-5, 1e-3, 2e-2  # rms Doppler, in radians a symbol
_FIRST_RATES = (1e-4, 2e-4, 4e-4, _USUAL_RATE, 2.5e-3, 6e-3)
_MEMORY = 512  # symbols over which power and Doppler are averaged
# The rest are tuned.
_DRIVE = 8 * _DAMPING  # twice the oscillator's own, since a weak path may turn faster than the rms
# Motion towards another user's channel harms far more than its size says, so where a slope's power
# is in this range of its variance or above, which noise does not give, the filter is made quicker.
_MOTION_PROOF, _BOOST = (0.5, 1.5), 6
_RATE_EVIDENCE = 2  # nats by which pilots speak against a Doppler
_RATE_CAUTION = 0.8  # so that noise a little larger than its model does not pass for motion
_FIRST_WEIGHT = 32  # symbols that the first power and Doppler count for
_FIRST_INFLATION = 30  # of the first covariance: its pilots are filtered again, for the slopes
_MOST_ERROR_GAIN = 1.5  # the gain is shared, so a weak antenna's error must not be magnified
_MOST_HIDDEN = 2  # times the noise: what unsure symbols may add to a converter's input variance
_SLOPE_MEMORY = 64  # symbols in which a slope that nothing shows is given up
_UNSEEN_OFFSET = 5e-4  # of an antenna's power: an offset that the start would have missed
_KNOWN_SHARE = 0.3  # of a channel's power: with less uncertainty than this, it is known
LEAST_NOISE = 1e-9  # of an antenna's power
_STRENGTHS = 1e-12, 1e8  # of a channel: the range that keeps the algebra finite

Observed = np.ndarray | tuple[np.ndarray, np.ndarray]  # samples, or the edges of their cells


class Innovation(NamedTuple):
    """What a block holds beyond its prediction, ``regressors @ taps``."""

    regressors: np.ndarray  # (T, 2K + 1)
    samples: np.ndarray  # (T, N); behind coarse converters, their Gaussian stand-ins
    taps: np.ndarray
    noise: Noise  # in `error`, without the prediction's own
    excess: np.ndarray  # (N,) the stand-ins' variance over that of the converters' input

    @property
    def error(self) -> np.ndarray:
        return self.samples - self.regressors @ self.taps

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted regressors' products with themselves and with the `error`."""
        adjoint = self.regressors.conj().T * weights
        gram = adjoint @ self.regressors
        return gram, adjoint @ self.samples - gram @ self.taps


class Separation(NamedTuple):
    """Of each user's LMMSE estimate."""

    noise_var: np.ndarray
    crowding: np.ndarray  # the factor by which the other users raise it
    crosstalk: np.ndarray  # the power that the slopes add in one symbol


class Step(NamedTuple):
    """What an update did."""

    change: np.ndarray  # of the taps
    absorbed: float  # the share of the block's noise that it fitted

    def residual(self, seen: Innovation) -> np.ndarray:
        """The error that is left, scaled up to the noise's own variance."""
        left = seen._replace(taps=seen.taps + self.change).error
        return left * max(1 - self.absorbed, 0.1) ** -0.5


@saved(
    users=USERS,
    seen=Number(int, least=1, most=_MEMORY),
    noise_var=Array(float, LIVE_ANTENNAS, above=0),
    interference=Maybe(Array(complex, INTERFERERS, LIVE_ANTENNAS)),
    scale=Array(float, LIVE_ANTENNAS, above=1 / LARGEST),
    power=Array(float, USERS, above=0),
    rate=Array(float, USERS, above=0, most=np.pi),
    taps=Array(complex, 2 * USERS + 1, LIVE_ANTENNAS),
    covariance=Array(complex, 2 * USERS + 1, 2 * USERS + 1, most=UNITLESS),
)
class ChannelFilter:
    """Each tap is a damped oscillator driven by noise; all antennas share one covariance.

    Changes of a user's overall gain and phase are left to `Oscillators`.

    Attributes
    ----------
    taps : complex array of shape (2K + 1, N)
        The users' channels now, the offsets, and the channels' change in one symbol.
    covariance : complex array of shape (2K + 1, 2K + 1)
        In units of `scale`, each antenna's mean power.
    power, rate : arrays of shape (K,)
        Each user's long-run channel power in those units, and its rms Doppler.
    """

    def __init__(self, start: Estimate) -> None:
        regression = start.regression()
        self.users = users = len(regression.taps) - 1
        self.scale = np.sum(np.abs(regression.taps[:-1]) ** 2, axis=0) + start.noise_var
        self.taps = np.vstack([regression.taps, np.zeros_like(regression.taps[:-1])])
        self.noise = Noise(start.noise_var, start.interference)
        self.power = self._strength()[:users] + 1e-9
        self.rate = np.full(users, _SLOWEST)
        self.seen = _FIRST_WEIGHT
        still = (
            self._typical(np.maximum(start.sample_var, self.noise_var))
            * regression.covariance.diagonal().real
        )
        still[-1] = still[-1] if start.knows_offsets else _UNSEEN_OFFSET / _FIRST_INFLATION
        self.covariance = np.diag(np.append(still, np.zeros(users))).astype(complex)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> "ChannelFilter":
        covariance = fields["covariance"]
        skew, size = np.abs(covariance - covariance.conj().T).max(), np.abs(covariance).max()
        is_covariance = skew <= size / 1000 and covariance.diagonal().real.min() >= -size / 1000
        require(is_covariance, "the channel's covariance is impossible")
        scale = fields["scale"]
        ratios = np.append(np.abs(fields["taps"]) ** 2 / scale, scale / fields["noise_var"])
        require(ratios.max() < IMPOSSIBLE_SNR, "the channel is too strong for its noise")
        return assembled(cls, fields)

    def begin(self, seen: Innovation, weights: np.ndarray, still: bool) -> None:
        """Filter the pilots that gave the start, now with slopes, and move to their end.

        The first Doppler is the fastest that they do not speak against.
        """
        length, users = len(weights), self.users
        gram, gradient = seen.sums(weights)
        spread = seen.noise.weighted(gradient) @ gradient.conj().T
        noise = self._typical(seen.noise.variance)
        values, priors, evidence = _FIRST_INFLATION * self.covariance, [], []
        motion = np.vstack([(1 - length) / 2 * np.eye(users), np.zeros(users), np.eye(users)])
        for rate in _FIRST_RATES:
            priors.append(values + (motion * self.power * rate**2) @ motion.T)
            system = np.eye(len(gram)) + priors[-1] @ gram / noise
            gain = np.trace(np.linalg.solve(system, priors[-1] @ spread)).real / noise
            surprise = _RATE_EVIDENCE * max(rate / _USUAL_RATE, 1) ** 2
            evidence.append(gain - len(self.scale) * np.linalg.slogdet(system)[1] - surprise)
        allowed = np.flatnonzero(np.array(evidence) > max(evidence) - _RATE_EVIDENCE)
        best = max(int(np.argmax(evidence)), min(allowed[-1], _FIRST_RATES.index(_USUAL_RATE)))
        self.rate, self.covariance = (
            np.full(users, _FIRST_RATES[best]),
            priors[0 if still else best],
        )
        if still:
            self.rate = np.minimum(self.rate, _FIRST_RATES[2])
        self.update(seen, weights, None, np.ones(users), first=True)
        self.advance(length)

    @property
    def noise(self) -> Noise:
        return Noise(self.noise_var, self.interference)

    @noise.setter
    def noise(self, noise: Noise) -> None:
        self.noise_var = np.maximum(noise.variance, LEAST_NOISE * self.scale)
        self.interference = noise.interference
        # A slope along an interferer would no longer be corrected.
        self.taps[self.users + 1 :] = self.noise.cleaned(self.taps[self.users + 1 :])

    def prediction(
        self, length: int, sent_power: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Noise]:
        """For the next block: the (K, N) channel, offsets, and noise with error."""
        users, middle = self.users, (length - 1) / 2
        variances = self.covariance.diagonal().real
        error = (
            variances[:users]
            + 2 * middle * self.covariance.diagonal(users + 1).real
            + middle**2 * variances[users + 1 :]
            + self.power * (self.rate * length) ** 2 / 12
        )
        noise_var = self.noise_var + self.scale * (error @ sent_power + variances[users])
        return self.channel(middle), self.taps[users], Noise(noise_var, self.interference)

    def separation(self) -> Separation:
        products = self.taps @ self.noise.weighted(self.taps[: self.users]).conj().T
        gram, leaks = products[: self.users] + np.eye(self.users), products[self.users + 1 :]
        covariance = lapack.zgesv(gram, np.eye(self.users))[2]
        noise_var = covariance.diagonal().real
        crosstalk = np.sum(np.abs(leaks @ covariance) ** 2, axis=0)
        return Separation(noise_var, noise_var * gram.diagonal().real, crosstalk)

    def channel(self, time: float) -> np.ndarray:
        return self.taps[: self.users] + time * self.taps[self.users + 1 :]

    def innovation(
        self, observed: Observed, sent: np.ndarray, sent_var: np.ndarray | None = None
    ) -> Innovation:
        """For the next block, in which the amplifiers gave out (T, K) `sent`, +- `sent_var`."""
        regressors = np.concatenate([with_constant(sent), np.arange(len(sent))[:, None] * sent], 1)
        taps = self.taps.copy()
        if not isinstance(observed, tuple):
            return Innovation(regressors, observed, taps, self.noise, np.ones(len(self.scale)))
        gram = regressors.conj().T @ regressors
        total_var = self.noise.total + np.vdot(gram, self.covariance).real / len(sent) * self.scale
        hidden_var = 0 if sent_var is None else sent_var @ np.abs(self.taps[: self.users]) ** 2
        hidden_var = np.minimum(hidden_var, _MOST_HIDDEN * total_var)
        linear = linearize(observed, regressors @ taps, total_var + hidden_var)
        surplus = np.maximum(linear.variance - hidden_var - total_var, 0)
        noise = Noise(self.noise_var + surplus, self.interference)
        return Innovation(regressors, linear.samples, taps, noise, 1 + surplus / total_var)

    def update(
        self,
        seen: Innovation,
        weights: np.ndarray,
        sent_covariance: np.ndarray | None,
        guidance: np.ndarray,
        first: bool = False,
    ) -> Step:
        """Learn from a block whose rows count by `weights`.

        `sent_covariance` is the mean (K, K) posterior covariance of symbols that are unsure, and
        `guidance`, from 0 to 1, says how far each user's decisions can be relied on.
        """
        length, users = len(weights), self.users
        gram, gradient = seen.sums(weights)
        if sent_covariance is not None:  # expectation maximisation's share
            pull = weights.sum() * sent_covariance @ self.channel((length - 1) / 2)
            gradient[:users] -= pull
            gradient[users + 1 :] -= (length - 1) / 2 * pull
        noise = self._typical(seen.noise.variance)
        # Weighting the antennas would turn an interferer's errors away from its channel.
        if seen.excess.max() > 1 and self.interference is None:
            noise = 1 / np.mean(self.scale / seen.noise.variance)
            gradient *= np.minimum(noise * self.scale / seen.noise.variance, _MOST_ERROR_GAIN)
        system = self.covariance @ gram / noise
        system.flat[:: len(system) + 1] += 1
        covariance = lapack.zgesv(system, self.covariance)[2]
        self.covariance = (covariance + covariance.conj().T) / 2
        step = (self.covariance * (1 / noise)) @ gradient
        # The values are restrained as they would be with no change in the slopes.
        lever = (1 - length) / 2 * np.eye(users)
        if first:  # pilots that are tones let one user's slope pass for another's value
            of_slopes = self.covariance[users + 1 :]
            lever = np.linalg.solve(of_slopes[:, users + 1 :], of_slopes[:, :users]).conj().T
        values, slopes = step[:users] - lever @ step[users + 1 :], step[users + 1 :]
        # Along an interferer the filter is as slow as it would be in that much noise.
        values, slopes = self._restrained(
            seen.noise.softened(values), seen.noise.cleaned(slopes), guidance, length
        )
        step[:users], step[users + 1 :] = values + lever @ slopes, slopes
        self.taps = self.taps + step
        return Step(step, np.vdot(gram, self.covariance).real / noise / (weights.sum() + 1e-30))

    def _restrained(
        self, values: np.ndarray, slopes: np.ndarray, guidance: np.ndarray, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Steps without what others follow better, or what unsure decisions cannot show."""
        channel, moving = self.channel((length - 1) / 2), self.taps[self.users + 1 :]
        if guidance.min() < 1:
            # They show the users' span, but not how the users lie within it.
            matched = self.noise.weighted(channel).conj().T
            within = matched @ np.linalg.inv(channel @ matched + 1e-3 * np.eye(self.users))
            doubt = 1 - guidance[:, None]
            values = values - doubt * (values @ within) @ channel
            stale = moving * min(length / _SLOPE_MEMORY, 1)
            slopes = slopes - doubt * ((slopes + stale) @ within) @ channel
        # A user's overall gain is its oscillator's: two filters of one thing would fight.
        unit = self.noise.weighted(channel)
        unit = unit / (np.vecdot(unit, channel).real[:, None] + 1e-30)
        values = values - np.vecdot(unit, values)[:, None] * channel
        return values, slopes - np.vecdot(unit, slopes + moving)[:, None] * channel

    def scale_users(self, sizes: np.ndarray) -> None:
        """Multiply each user's channel by a real gain."""
        strength = self._strength()[: self.users]
        wanted = strength * sizes**2
        sizes = np.where((wanted > _STRENGTHS[0]) & (wanted < _STRENGTHS[1]), sizes, 1)
        factors = np.concatenate([sizes, [1], sizes])[:, None]
        self.taps, self.covariance = self.taps * factors, self.covariance * factors * factors.T

    @property
    def level(self) -> float:
        """The antennas' mean power, over `scale`."""
        return float(self._strength()[: self.users].sum() + np.mean(self.noise.total / self.scale))

    def divide_power(self, power: float) -> None:
        self.taps, self.covariance = self.taps / np.sqrt(power), self.covariance / power
        self.noise_var = np.maximum(self.noise_var / power, LEAST_NOISE * self.scale)
        if self.interference is not None:
            self.interference = self.interference / np.sqrt(power)

    def forget(self, users: np.ndarray) -> None:
        """Drop all that is known of some users' channels, to learn them anew from pilots."""
        rows = np.concatenate([users, [False], users])
        prior = np.concatenate([10 * self.power, [0], self.power * self.rate**2])
        # Their new channels may have been taken for interferers.
        self.taps, self.interference = np.where(rows[:, None], 0, self.taps), None
        self.covariance = self.covariance * np.outer(~rows, ~rows) + np.diag(prior * rows)

    def known(self) -> np.ndarray:
        """Which users' channels are large beside their uncertainty."""
        return (self.covariance.diagonal().real < _KNOWN_SHARE * self._strength())[: self.users]

    def _strength(self) -> np.ndarray:
        return Noise(self.scale).energies(self.taps) / len(self.scale)

    def _typical(self, variances: np.ndarray) -> float:
        return float(np.exp(np.log(variances / self.scale).sum() / len(variances)))

    def learn_motion(self, length: int, heard: np.ndarray, guidance: np.ndarray) -> None:
        """The power and Doppler of users who were `heard`. Unsure decisions raise no Doppler."""
        self.seen = min(self.seen + length, _MEMORY)
        users, strength, weight = self.users, self._strength(), heard * (length / self.seen)
        variances = self.covariance.diagonal().real
        # MacKay's rule: the slopes' energy, over the share of them that the data determined.
        determined = np.maximum(1 - variances[users + 1 :] / (self.power * self.rate**2), 0.01)
        self.power = self.power + weight / 4 * (strength[:users] + variances[:users] - self.power)
        wanted = np.minimum(
            _RATE_CAUTION * strength[users + 1 :] / determined / self.power,
            (1 + 8 * guidance**2) * self.rate**2,
        )
        self.rate = np.sqrt(self.rate**2 + weight * (wanted - self.rate**2)).clip(
            _SLOWEST, _FASTEST
        )

    def advance(self, length: int) -> None:
        """The restoring force is that which keeps each channel's norm, as its direction turns."""
        users, strength = self.users, self._strength()
        value, slope = np.arange(users), np.arange(users + 1, 2 * users + 1)
        turning = np.minimum(np.sqrt(strength[slope] / (strength[value] + 1e-30)), 2 * self.rate)
        cosine, travel = np.cos(turning * length), length * np.sinc(turning * length / np.pi)
        kept = np.exp(-2 * _DAMPING * self.rate * length)
        transition = np.eye(2 * users + 1)
        transition[value, value], transition[value, slope] = cosine, travel
        transition[slope, value] = -kept * turning**2 * travel
        transition[slope, slope] = kept * cosine
        self.taps = (transition @ parts(self.taps)).view(complex)
        covariance = transition @ self.covariance @ transition.T
        proof = strength[slope] / (self.covariance.diagonal().real[slope] + 1e-300)
        boost = np.interp(proof, _MOTION_PROOF, [1, _BOOST])
        drive = boost * _DRIVE * self.rate**3 * self.power * length
        covariance[value, value] += drive * length**2 / 3
        covariance[value, slope] += drive * length / 2
        covariance[slope, value] += drive * length / 2
        covariance[slope, slope] += drive
        covariance[users, users] += 1e-12 * length  # offsets drift with temperature
        self.covariance = covariance
