"""Decisions on precoded points, each of which meets its own part of the amplifier's curve.

With transform precoding a point is a pulse in time. Where the curve is flat, points that are far
apart come out alike. The rounds' messages have only the curve's mean slope, so there they confirm
whatever was decided. Here each candidate goes through the curve, among its decided neighbours.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft

from ... import _kernels
from ..._checks import parts
from ..grid import Grid
from .amplifiers import GAIN_STEP, TERMS, Amplifiers, Evidence
from .memory import distortion_of
from .precoding import DESPREADING_PASSES
from .pulses import Pulses
from .symbols import Estimates
from .transmitters import Transmitters

_ROUNDS, _DAMPING = 6, 0.7  # tuned: more rounds gain little
_POINTS_AT_ONCE = 1024
_LEAST_EXPONENT = -690.0  # its exponential is still a normal double


def settle_points(
    pulses: Pulses,
    transmitters: Transmitters,
    outputs: Estimates,
    evidence: Callable[[int], Evidence] | None,
) -> Estimates:
    """Decide the `transmitters`' symbols anew. Returns `outputs` less the distortion that follows.

    With `evidence` for an oversampling, the amplifiers are refitted to the new decisions.
    """
    grid, elements = transmitters.grid, transmitters.elements
    sent = transmitters.symbols[0]  # changed in place

    def undistorted() -> Estimates:
        distortion = distortion_of(grid, transmitters.amplifiers, sent)
        return Estimates(outputs.symbols - distortion, outputs.variance)

    for _ in range(_ROUNDS):
        amplifiers = transmitters.amplifiers
        seen = elements.despread(undistorted(), DESPREADING_PASSES)
        z, noise_var = (each[:, elements.data].T for each in seen)
        spectra = BentPoints(grid, pulses, amplifiers, sent).spectra(z, noise_var)
        sent[:, elements.data] += _DAMPING * (spectra - sent[:, elements.data])
        if evidence is not None:
            fit = evidence(amplifiers.oversampling).best()[0]
            transmitters.use(amplifiers._replace(coefficients=fit[:, :TERMS], image=fit[:, TERMS]))
    return undistorted()


class BentPoints:
    """Reads (D, K) estimates of the points, from which the distortion of `sent` was taken.

    Parameters
    ----------
    sent : complex array of shape (K, S, U)
        The elements' posterior means.
    """

    def __init__(
        self, grid: Grid, pulses: Pulses, amplifiers: Amplifiers, sent: np.ndarray
    ) -> None:
        self.constellation, self._pulses, width = grid.constellation, pulses, len(pulses.bins)
        self._per_step = np.sqrt(width / grid.fft_size / grid.mean_power) / GAIN_STEP
        self._bends = ((amplifiers.gain() - 1) / pulses.rate).astype(np.complex64)
        spectra = sent[:, grid.data[:, grid.used]].reshape(grid.users, -1, width)
        self._assumed = fft.ifft(spectra, norm="ortho").reshape(grid.users, -1, 1)
        self._others = pulses.others(spectra).reshape(*self._assumed.shape[:2], -1)
        self._heights = np.tile(np.abs(pulses.values), (spectra.shape[1], 1))

    def nearest(self, z: np.ndarray) -> np.ndarray:
        indices = np.empty(z.shape, np.int64)
        for where, distances in self._distances(z):
            indices[where] = distances.argmin(axis=1)
        return indices

    def spectra(self, z: np.ndarray, noise_var: np.ndarray) -> np.ndarray:
        """The data elements' (K, D) posterior means."""
        mean = np.empty(z.shape, complex)
        for where, chances in self._chances(z, noise_var):
            mean[where] = chances @ self.constellation.points / chances.sum(axis=1)
        spectra = fft.fft(mean.T.reshape(-1, len(self._pulses.bins)), norm="ortho")
        return spectra.reshape(mean.T.shape)

    def llr(self, z: np.ndarray, noise_var: np.ndarray) -> np.ndarray:
        ones = self.constellation.bits(np.arange(self.constellation.order)).astype(float)
        llr = np.empty((*z.shape, ones.shape[1]))
        for where, chances in self._chances(z, noise_var):
            llr[where] = np.log(chances @ ones / (chances @ (1 - ones)))
        return llr

    def _chances(
        self, z: np.ndarray, noise_var: np.ndarray
    ) -> Iterator[tuple[tuple[slice, int], np.ndarray]]:
        """Each point's likelihood over the likeliest one's."""
        for where, exponents in self._distances(z):
            exponents -= exponents.min(axis=1, keepdims=True)
            exponents *= -1 / noise_var[where][:, None]
            yield where, np.exp(np.maximum(exponents, _LEAST_EXPONENT, out=exponents))

    def _distances(self, z: np.ndarray) -> Iterator[tuple[tuple[slice, int], np.ndarray]]:
        points = parts(self.constellation.points[:, None])
        for user, others in enumerate(self._others):
            for first in range(0, len(z), _POINTS_AT_ONCE):
                rows = slice(first, first + _POINTS_AT_ONCE)
                seen, assumed = np.array(z[rows, [user]], complex), self._assumed[user, rows]
                out = np.empty((len(seen), len(points)))
                _kernels.ofdm.bent_distances(
                    parts(seen), parts(assumed), parts(others[rows]), self._heights[rows],
                    parts(self._bends[user]), self._per_step, points, out,
                )  # fmt: skip
                yield (rows, user), out
