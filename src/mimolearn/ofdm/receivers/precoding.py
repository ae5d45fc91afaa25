"""Transform precoding: between a symbol's constellation points and the subcarriers of their DFT."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft

Pair = tuple[np.ndarray, np.ndarray]  # means and variances

DESPREADING_PASSES = 4  # for decisions; the first is linear
_LEAST_SHRINKING = 0.02  # of an estimate's variance that the constellation is taken to remove
_SURE = 1e-6  # of the subcarriers' noise: a smaller prior variance changes nothing


class Precoding:
    """Expectation propagation across the DFT, with one variance for each user and OFDM symbol.

    Its first pass is the usual MMSE equalizer in frequency; later ones cancel the inter-symbol
    interference that this leaves. Arrays have a row for each entry of `symbol`, and a column for
    each used subcarrier. Positions without data pass unchanged.

    Parameters
    ----------
    data : bool array of shape (S, U)
    denoise : function
        From estimates of constellation points to their posterior.
    """

    def __init__(self, data: np.ndarray, denoise: Callable[[np.ndarray, np.ndarray], Pair]) -> None:
        self._patterns, self._pattern_of = np.unique(data, axis=0, return_inverse=True)
        self._denoise = denoise

    def despread(self, estimates: Pair, symbol: np.ndarray, passes: int) -> Pair:
        """Unbiased estimates of the points, each in the place of one data subcarrier."""
        points, variance = (each.copy() for each in estimates)
        for where in self._blocks(symbol):
            seen = points[where], variance[where]
            spectrum, variance[where] = _extrinsic(seen, self._prior(seen, passes - 1))
            points[where] = fft.ifft(spectrum, norm="ortho")
        return points, variance

    def posterior(self, estimates: Pair, symbol: np.ndarray, passes: int) -> Pair:
        """Of the subcarriers."""
        mean, variance = (each.copy() for each in estimates)
        for where in self._blocks(symbol):
            seen = mean[where], variance[where]
            prior = self._prior(seen, passes)
            trust = prior[1] / (prior[1] + seen[1])
            mean[where], variance[where] = prior[0] + trust * (seen[0] - prior[0]), trust * seen[1]
        return mean, variance

    def _blocks(self, symbol: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        kinds = self._pattern_of.ravel()[symbol]
        for kind in np.unique(kinds):
            if self._patterns[kind].any():
                yield np.ix_(kinds == kind, self._patterns[kind])

    def _prior(self, seen: Pair, passes: int) -> Pair:
        """What the constellation says of each subcarrier, given the others."""
        prior = np.zeros_like(seen[0]), np.ones((len(seen[0]), 1))
        for _ in range(passes):
            spectrum, noise_var = _extrinsic(seen, prior)
            points = fft.ifft(spectrum, norm="ortho")
            mean, variance = self._denoise(points, np.broadcast_to(noise_var, points.shape))
            kept = np.clip(
                variance.mean(axis=1, keepdims=True) / noise_var, _SURE, 1 - _LEAST_SHRINKING
            )
            mean, odds = fft.fft(mean, norm="ortho"), kept / (1 - kept)
            prior = mean + odds * (mean - spectrum), odds * noise_var
        return prior


def _extrinsic(seen: Pair, prior: Pair) -> Pair:
    """The subcarriers as white estimates, whose inverse DFT is unbiased."""
    weight = 1 / (prior[1] + seen[1])
    weight /= weight.mean(axis=1, keepdims=True)
    return prior[0] + weight * (seen[0] - prior[0]), np.mean(weight * seen[1], 1, keepdims=True)
