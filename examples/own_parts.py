"""Your own receiver, amplifier and channel in `simulate`, beside a built-in receiver."""

from dataclasses import dataclass

import numpy as np

import mimolearn as ml

QAM = ml.qam(16)


def soft_limiter(x):
    """An amplifier is any function of complex samples."""
    return x / np.maximum(np.abs(x), 1.1)


@dataclass(frozen=True)
class RicianChannel:
    """A channel has `antennas`, `users` and `draw(rng)`."""

    antennas: int
    users: int

    def draw(self, rng):
        sight = np.exp(1j * np.outer(np.arange(self.antennas), rng.uniform(-3, 3, self.users)))
        scatter = rng.normal(0, 0.5, (self.antennas, self.users, 2)) @ [1, 1j]
        return StillDraw(sight / np.sqrt(2) + scatter)


@dataclass(frozen=True)
class StillDraw:
    """A draw has `matrix(t)` and `apply(x, start)`."""

    gains: np.ndarray

    def matrix(self, t):
        return self.gains

    def apply(self, x, start):
        return x @ self.gains.T


class MatchedFilter:
    """A receiver needs only `fit` and `detect`."""

    def fit(self, received, pilots):
        channel = np.linalg.lstsq(pilots, received)[0].T
        self.weights = channel.conj() / np.sum(np.abs(channel) ** 2, axis=0)

    def detect(self, received):
        return QAM.nearest(received @ self.weights)


uplink = ml.Uplink(constellation=QAM, amplifier=soft_limiter, channel=RicianChannel(64, 4))
receivers = {"matched filter": MatchedFilter(), "hardware-aware": ml.HardwareAwareReceiver(QAM)}
result = ml.simulate(uplink, receivers, [0, 5], pilot_length=100, data_length=2000, trials=8, rng=1)
print(result)
