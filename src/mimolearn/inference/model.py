"""A still model of the uplink, and its LMMSE detector."""

from typing import NamedTuple, Self

import numpy as np

from .._checks import finite, parts
from ..channels.draws import real_form
from ..state import ANTENNAS, USERS, Array, Fields, Maybe, Sizes, require, saved
from .evidence import Alphabets, Evidence
from .noise import INTERFERERS, Noise

PRIOR_PRECISION = 2.0  # of one real part of a unit-power symbol
IMPOSSIBLE_SNR = 1e15  # a fit keeps the noise above 1e-12 of the signal


@saved(
    channel=Array(complex, ANTENNAS, USERS),
    offset=Array(complex, ANTENNAS),
    noise_var=Array(float, ANTENNAS, above=0),
    alphabets=Alphabets,
    interference=Maybe(Array(complex, INTERFERERS, ANTENNAS)),
)
class Model(NamedTuple):
    """The converters' input is ``channel @ point + offset`` plus Gaussian noise."""

    channel: np.ndarray
    offset: np.ndarray
    noise_var: np.ndarray
    alphabets: Alphabets
    interference: np.ndarray | None = None  # as in `Noise`

    @property
    def noise(self) -> Noise:
        return Noise(self.noise_var, self.interference)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        snr = np.abs(fields["channel"]) ** 2 / fields["noise_var"][:, None]
        require(snr.mean() < IMPOSSIBLE_SNR, "the channel is too strong for its noise")
        return cls(**fields)


def matched_filter(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The real (2K, 2N) noise-weighted matched filter, and the (2K, 2K) Gram matrix."""
    matched = real_form(2 * model.noise.weighted(model.channel.T).T)
    return matched, matched @ real_form(model.channel).T


class LinearDetector:
    """Unbiased LMMSE.

    Attributes
    ----------
    enhancement : array of shape (K,)
        How much more noise each user has than it would have alone.
    """

    def __init__(self, model: Model) -> None:
        matched, gram = matched_filter(model)
        covariance = np.linalg.inv(gram + PRIOR_PRECISION * np.eye(len(gram)))
        gain = np.maximum(np.einsum("ij,ji->i", covariance, gram), 1e-30)
        self.weights = matched.T @ (covariance / gain)
        self.shift = parts(model.offset) @ self.weights
        self.precision = (gain / covariance.diagonal())[None]
        self.enhancement = np.maximum(gram.diagonal() / self.precision[0], 1)[::2]

    @property
    def variance(self) -> np.ndarray:
        """Of each user's complex estimates."""
        return 2 / self.precision[0, ::2]

    def __call__(self, received: np.ndarray) -> Evidence:
        samples = parts(received)
        with np.errstate(invalid="ignore", over="ignore"):
            return self.evidence(samples @ self.weights.astype(samples.dtype, copy=False))

    def evidence(self, weighted: np.ndarray) -> Evidence:
        return Evidence(finite(weighted - self.shift, "received"), self.precision)
