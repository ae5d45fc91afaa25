"""Space-time MMSE equalisation of one window, with soft cancellation."""

from typing import NamedTuple

import numpy as np

from .paths import Paths, Sent
from .windows import Window

_LEAST_VARIANCE = 1e-4  # of a symbol: no decision is trusted further


class Estimates(NamedTuple):
    values: np.ndarray  # (B, K) unbiased, with their carrier phases
    noise_var: np.ndarray  # (K,)


class Posterior(NamedTuple):
    """What a window adds to a belief about its symbols."""

    prior: np.ndarray  # (B, K) means
    update: np.ndarray  # (B, K) the posterior means, less the prior ones
    resolution: np.ndarray  # (K, K) how `update` responds to an error in the same row's prior
    error: np.ndarray  # (K, K) the covariance of one row's symbols
    spectrum: np.ndarray  # (F, K) of the posterior means
    residual: np.ndarray  # (F, N) the window's spectrum, less what those means explain

    def estimates(self) -> Estimates:
        """Of each symbol, from the samples and the beliefs about all the others."""
        gains = self.resolution.diagonal().real.clip(1e-9)
        return Estimates(self.prior + self.update / gains, self.error.diagonal().real / gains)


class Equaliser:
    """With A(f) the channel and C the noise's covariance, it solves with G = A' inv(C) A."""

    def __init__(self, window: Window, paths: Paths, lags: np.ndarray) -> None:
        self.window, self._paths, self._pulses = window, paths, paths.pulses(window, lags)
        self._weights = paths.noise.weighted(paths.gains).conj().T
        products = paths.gains @ self._weights
        columns = [
            self._by_user(self._pulses[:, own] @ products[own]) for own in paths.membership.T > 0
        ]
        self._gram = np.stack(columns, axis=2)  # (F, K, K)

    def posterior(self, sent: Sent | None = None) -> Posterior:
        """Without `sent`, the symbols are taken as unknown, and the result is linear."""
        window, users = self.window, self._paths.users
        gram, matched = window.folded(self._gram), window.folded(self._matched(window.spectrum))
        means, variances = np.zeros_like(matched), np.ones(users)
        if sent is not None:
            means, variances = sent.means, sent.variances + _LEAST_VARIANCE
        prior = window.transform(means)
        covariance = np.linalg.inv(gram + np.diag(1 / variances))
        innovation = matched - (gram * prior[:, None]).sum(axis=2)
        update = (covariance * innovation[:, None]).sum(axis=2)
        spectrum, error = window.unfolded(prior + update), covariance.mean(axis=0)
        explained = (self._pulses * spectrum[:, self._paths.owners]) @ self._paths.gains
        resolution = np.eye(users) - error / variances
        return Posterior(
            means, window.inverse(update), resolution, error, spectrum, window.spectrum - explained
        )

    def own_spectra(self, posterior: Posterior) -> np.ndarray:
        """(F, K) each user's matched filter's output before sampling, without the other users."""
        own = self._gram.diagonal(axis1=1, axis2=2)
        return self._matched(posterior.residual) + own * posterior.spectrum

    def flattened(self, sent: Sent) -> np.ndarray:
        """(B, N) what the antennas would hold with a flat channel and aligned users.

        Beliefs about other rows cancel their interference. A row's own belief is taken out again,
        so that a receiver still decides it from the samples. What no user explains is kept.
        """
        posterior, (flat, separation) = self.posterior(sent), self._flat()
        symbols = sent.means + posterior.update @ _inverse(posterior.resolution).T
        rest = self.window.matched(posterior.residual)
        return rest + (symbols - rest @ separation) @ flat

    def whitener(self, sent: Sent) -> tuple[np.ndarray, np.ndarray]:
        """(N, K) and (K, N) factors: adding z @ a @ b to flattened rows z evens out their noise.

        Equalising changes the noise only within the span of the flat channel.
        """
        posterior, (flat, separation) = self.posterior(sent), self._flat()
        achieved = np.linalg.solve(posterior.error, posterior.resolution)
        implied = self._paths.noise.weighted(flat).conj() @ flat.T
        change = _inverse(_root(implied)) @ _root(achieved) - np.eye(len(flat))
        return separation, change.T @ flat

    def _flat(self) -> tuple[np.ndarray, np.ndarray]:
        """The (K, N) flat channel, and the (N, K) weights that separate its users best."""
        flat = self._paths.flat(self.window)
        weights = self._paths.noise.weighted(flat).conj().T
        return flat, weights @ _inverse(flat @ weights)

    def _matched(self, spectrum: np.ndarray) -> np.ndarray:
        return self._by_user(spectrum @ self._weights)

    def _by_user(self, by_path: np.ndarray) -> np.ndarray:
        return (self._pulses.conj() * by_path) @ self._paths.membership


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Users may outnumber antennas, or fall silent."""
    return np.linalg.pinv(matrix, 1e-9)


def _root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.conj().T
