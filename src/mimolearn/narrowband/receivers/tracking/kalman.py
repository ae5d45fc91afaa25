"""A Kalman filter for a moving channel, which also learns how fast it moves."""

import numpy as np
from scipy.linalg import lapack

from ...._checks import parts
from ....inference.cells import linearize
from ....state import LIVE_ANTENNAS, USERS, Array, Number, saved
from ..hardware_aware.learning import Estimate
from ..hardware_aware.regression import with_constant

_DAMPING = 0.2  # of the oscillator that stands in for a Doppler spectrum
_FIRST_RATE, _SLOWEST, _FASTEST = 1.5e-3, 3e-5, 2e-2  # rms Doppler, in radians a symbol
_COMMON_SHARE = 0.3  # of a channel's motion that is a change of overall gain and phase
_MEMORY = 512  # symbols over which noise, power and Doppler are averaged
SHORTEST_BLOCK, LONGEST_BLOCK = 8, 64  # symbols between updates
# The rest are tuned.
_FIRST_WEIGHT = 32  # symbols that the first noise, power and Doppler count for
_FIRST_INFLATION = 30  # of the first covariance: its pilots are filtered again, for the slopes
_MOST_ERROR_GAIN = 1.5  # the gain is shared, so a weak antenna's error must not be magnified
_MOST_MISFIT = 30  # error over its expected variance: a burst must not set the noise level
_KNOWN_SHARE = 0.3  # of a channel's power: with less uncertainty than this, it is known
_MOST_GAIN_ERROR = 0.3  # in a block: anything larger is no mere change of gain


@saved(
    users=USERS,
    seen=Number(int, least=1, most=_MEMORY),
    noise_var=Array(float, LIVE_ANTENNAS),
    scale=Array(float, LIVE_ANTENNAS),
    power=Array(float, USERS),
    rate=Array(float, USERS),
    taps=Array(complex, 2 * USERS + 1, LIVE_ANTENNAS),
    covariance=Array(complex, 2 * USERS + 1, 2 * USERS + 1),
)
class ChannelFilter:
    """Each tap is a damped oscillator driven by noise; all antennas share one covariance.

    Attributes
    ----------
    taps : complex array, shape (2K + 1, N)
        The users' channels now, the offsets, and the channels' change in one symbol.
    covariance : complex array, shape (2K + 1, 2K + 1)
        In units of `scale`, each antenna's mean power.
    power, rate : arrays, shape (K,)
        Each user's long-run channel power in those units, and its rms Doppler.
    """

    def __init__(self, start: Estimate) -> None:
        regression = start.regression()
        self.users = users = len(regression.taps) - 1
        self.noise_var = start.noise_var
        self.scale = np.sum(np.abs(regression.taps[:-1]) ** 2, axis=0) + start.noise_var
        self.taps = np.vstack([regression.taps, np.zeros_like(regression.taps[:-1])])
        self.power = self._strength()[:users] + 1e-9
        self.rate = np.full(users, _FIRST_RATE)
        self.seen = _FIRST_WEIGHT
        sample_var = _FIRST_INFLATION * self._typical(start.sample_var)
        still = sample_var * regression.covariance.diagonal().real
        self.covariance = np.diag(np.append(still, self.power * self.rate**2)).astype(complex)

    def block_length(self, phase: float) -> int:
        """The number of symbols in which the Doppler shifts the phase by about `phase` radians."""
        return int(min(max(phase / np.sqrt(np.mean(self.rate**2)), SHORTEST_BLOCK), LONGEST_BLOCK))

    def prediction(
        self, length: int, sent_power: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
        return self.taps[:users] + middle * self.taps[users + 1 :], self.taps[users], noise_var

    def update(
        self,
        observed: np.ndarray | tuple[np.ndarray, np.ndarray],
        sent: np.ndarray,
        sent_var: np.ndarray,
        trusted: np.ndarray,
    ) -> None:
        """Learn from a block and move to its end.

        `observed` holds its samples, or the edges of their cells. `sent` (T, K) are the expected
        amplifier outputs and `sent_var` (K,) their mean posterior variance. Only `trusted` users'
        power and Doppler are learned, and the noise only if all are trusted.
        """
        length, users = sent.shape
        times = np.arange(length)[:, None]
        regressors = np.concatenate([with_constant(sent), times * sent], axis=1)
        adjoint = regressors.conj().T
        gram, predicted = adjoint @ regressors, regressors @ self.taps
        prediction_var = np.vdot(gram, self.covariance).real / length * self.scale
        total_var = self.noise_var + prediction_var
        if isinstance(observed, tuple):
            linear = linearize(observed, predicted, total_var)
            total_var = self.scale / np.mean(self.scale / linear.variance)
            gain = np.minimum(total_var / linear.variance, _MOST_ERROR_GAIN)
            error = (linear.samples - predicted) * gain
            misfit = linear.misfit
        else:
            error = observed - predicted
            squares = np.einsum("tn,tn->n", parts(error), parts(error))
            misfit = (squares[::2] + squares[1::2]) / length / total_var
        gradient = adjoint @ error
        if sent_var.any():  # expectation maximisation's share for symbols that are unsure
            middle = self.taps[:users] + (length - 1) / 2 * self.taps[users + 1 :]
            pull = (length * sent_var)[:, None] * middle
            gradient[:users] -= pull
            gradient[users + 1 :] -= (length - 1) / 2 * pull
            misfit = misfit + sent_var @ np.abs(middle) ** 2 / total_var
        noise = self._typical(np.maximum(total_var - prediction_var, self.noise_var))
        system = self.covariance @ gram / noise
        system.flat[:: len(system) + 1] += 1
        covariance = lapack.zgesv(system, self.covariance)[2]
        self.covariance = (covariance + covariance.conj().T) / 2
        step = (self.covariance / noise) @ gradient
        self.taps = self.taps + step
        self._correct_common_gain(gradient[:users] - gram[:users] @ step, noise, length)

        self.seen = min(self.seen + length, _MEMORY)
        weight = length / self.seen
        if trusted.all():
            share = weight * self.noise_var / (self.noise_var + prediction_var)
            noise_var = self.noise_var * (1 + share * (np.minimum(misfit, _MOST_MISFIT) - 1))
            self.noise_var = np.maximum(noise_var, 1e-9 * self.scale)
        self._learn_motion(weight * trusted)
        self._advance(length)

    def forget(self, users: np.ndarray) -> None:
        """Drop all that is known of some users' channels, to learn them anew from pilots."""
        rows = np.concatenate([users, [False], users])
        prior = np.concatenate([10 * self.power, [0], self.power * self.rate**2])
        self.taps = np.where(rows[:, None], 0, self.taps)
        self.covariance = self.covariance * np.outer(~rows, ~rows) + np.diag(prior * rows)

    def known(self) -> np.ndarray:
        """Which users' channels are large beside their uncertainty."""
        return (self.covariance.diagonal().real < _KNOWN_SHARE * self._strength())[: self.users]

    def _correct_common_gain(self, gradient: np.ndarray, noise: float, length: int) -> None:
        """A faster loop on each user's overall gain and phase.

        Much of a channel's motion lies along the channel itself, and decisions suffer most from
        it. The whole array measures it, so it can be followed far more closely than one tap.
        """
        users, antennas = gradient.shape
        channel = self.taps[:users]
        weighted = channel / self.scale
        error = np.vecdot(weighted, gradient) / (np.vecdot(weighted, channel).real * length + noise)
        error /= np.maximum(np.abs(error) / _MOST_GAIN_ERROR, 1)
        drive = 4 * _DAMPING * self.rate**3 * self.power * (antennas - 1) * _COMMON_SHARE
        pace = length * (drive / noise) ** 0.25  # the block, in time constants of this loop
        self.taps[users + 1 :] += (error * np.expm1(-pace) ** 2 / length)[:, None] * channel
        self.taps[:users] *= (1 - error * np.expm1(-pace))[:, None]

    def _strength(self) -> np.ndarray:
        return parts(self.taps) ** 2 @ (1 / self.scale).repeat(2) / len(self.scale)

    def _typical(self, variances: np.ndarray) -> float:
        return float(np.exp(np.log(variances / self.scale).mean()))

    def _learn_motion(self, weight: np.ndarray) -> None:
        users, strength = self.users, self._strength()
        variances = self.covariance.diagonal().real
        # MacKay's rule: the slopes' energy, over the share of them that the data determined.
        determined = np.maximum(1 - variances[users + 1 :] / (self.power * self.rate**2), 0.01)
        self.power = self.power + weight / 4 * (strength[:users] + variances[:users] - self.power)
        wanted = np.minimum(strength[users + 1 :] / determined / self.power, 9 * self.rate**2)
        self.rate = np.sqrt(self.rate**2 + weight * (wanted - self.rate**2)).clip(
            _SLOWEST, _FASTEST
        )

    def _advance(self, length: int) -> None:
        users, phase = self.users, self.rate * length
        value, slope = np.arange(users), np.arange(users + 1, 2 * users + 1)
        decay, cosine, sine = np.exp(-_DAMPING * phase), np.cos(phase), np.sin(phase)
        transition = np.eye(2 * users + 1)
        transition[value, value] = decay * (cosine + _DAMPING * sine)
        transition[value, slope] = decay * sine / self.rate
        transition[slope, value] = -decay * sine * self.rate
        transition[slope, slope] = decay * (cosine - _DAMPING * sine)
        self.taps = (transition @ parts(self.taps)).view(complex)
        covariance = transition @ self.covariance @ transition.T
        drive = 4 * _DAMPING * self.rate**3 * self.power * length
        covariance[value, value] += drive * length**2 / 3
        covariance[value, slope] += drive * length / 2
        covariance[slope, value] += drive * length / 2
        covariance[slope, slope] += drive
        covariance[users, users] += 1e-12 * length  # offsets drift with temperature
        self.covariance = covariance
