"""How each user's channel changes over a frame.

Every path fades with Clarke's autocorrelation J0(2 pi doppler t). Over one frame that process has
few modes (its Karhunen-Loeve expansion), so a tap's course is a short sum of fixed shapes.
"""

from typing import NamedTuple

import numpy as np

from ..grid import Grid

# The largest Doppler shifts that a user may have, in cycles a frame: none, and a fine ladder.
DOPPLERS = np.append(0, np.geomspace(0.002, 3, 64))
FIRST_GUESS = int(np.searchsorted(DOPPLERS, 0.15))  # its first two modes explain a steady drift
MOST_MODES = 10  # hold all but 1e-5 of the fastest fading
_ANGLES = 16  # of arrival, in a quarter of the circle: they give J0 exactly over the ladder
_FAINT = 0.05  # times the noise that a fit leaves on a tap: a weaker mode is left out
_LONGEST_CLIMB = 5  # rungs in one step: the evidence holds the shapes fixed, so it is only local
_LEAST_EVIDENCE = 8.0  # nats by which motion must beat a still channel


class Motion(NamedTuple):
    rungs: np.ndarray  # (K,), each user's place in `DOPPLERS`
    shapes: np.ndarray  # (S, K, B), real, with a mean square of 1
    variances: np.ndarray  # (K, B), of each mode over the first's; 0 for one that is left out

    @property
    def doppler(self) -> np.ndarray:
        return DOPPLERS[self.rungs]

    def spread(self, sent: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """From (U, S, K) streams to what the modes carry in some symbols, shape (U, any, K B)."""
        return (sent[:, symbols, :, None] * self.shapes[symbols]).reshape(
            len(sent), len(symbols), -1
        )


class Fading:
    """The modes of a grid's frame at each of the `DOPPLERS`."""

    def __init__(self, grid: Grid) -> None:
        self.users = grid.users
        times = (grid.body_starts - grid.body_starts.mean()) / grid.length
        shifts = np.outer(DOPPLERS, np.cos((np.arange(_ANGLES) + 0.5) * np.pi / 2 / _ANGLES))
        phases = 2 * np.pi * times[:, None] * shifts[:, None]
        shapes, sizes, _ = np.linalg.svd(np.dstack([np.cos(phases), np.sin(phases)]), False)
        self._variances = (sizes[:, :MOST_MODES] / sizes[:, :1]) ** 2
        self._shapes = (
            shapes[..., :MOST_MODES] * np.sign(shapes[:, :1, :MOST_MODES]) * len(times) ** 0.5
        )
        self._variances[0, 1:], self._shapes[0] = 0, 1

    def motion(self, rungs: np.ndarray, snr: np.ndarray) -> Motion:
        """`snr` is that with which the frame shows each user's strongest tap."""
        variances = self._variances[rungs]
        variances[:, 1:] *= variances[:, 1:] * snr[:, None] > _FAINT
        count = np.count_nonzero(variances.any(axis=0))
        shapes = np.ascontiguousarray(self._shapes[rungs, :, :count].transpose(1, 0, 2))
        return Motion(rungs, shapes, variances[:, :count])

    def still(self) -> Motion:
        return self.motion(np.zeros(self.users, int), np.ones(self.users))

    def likeliest(
        self, motion: Motion, power: np.ndarray, determined: np.ndarray, antennas: int
    ) -> np.ndarray:
        """Each user's rung, by the evidence that a fit with this `motion` gives.

        `power` is the posterior mean squared of each of (K, B, D) independent coefficients, over
        its prior variance, and `determined` is its share that the data determines.
        """
        rungs = np.zeros(self.users, int)
        for user, variances in enumerate(motion.variances):
            mode, tap = np.nonzero(determined[user, 1:])
            share = np.minimum(determined[user, mode + 1, tap], 1 - 1e-12)
            ratio = (
                self._variances[: motion.rungs[user] + _LONGEST_CLIMB + 1, mode + 1]
                / variances[mode + 1]
            )
            widened = 1 - share + ratio * share
            evidence = power[user, mode + 1, tap] * ratio / ((1 - share) * widened)
            evidence = antennas * np.sum(evidence - np.log(widened / (1 - share)), axis=1)
            rungs[user] = evidence.argmax() * (evidence.max() > _LEAST_EVIDENCE)
        return rungs


def own_share(modes: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The (K, B) share of each mode's power that is no mere change of gain, phase or timing.

    Those changes are the oscillators' to follow, at far less cost. `modes` is (U, K, B, N).
    """
    energy = np.vecdot(modes, modes).real.astype(float)
    overlap, first = np.vecdot(modes[:, :, :1], modes).astype(complex), energy[..., :1] + 1e-300
    slope = frequencies[:, None, None] - np.tensordot(frequencies, first, 1) / first.sum(axis=0)
    common = sum(
        np.abs(np.sum(each * overlap, axis=0)) ** 2 / (np.sum(each**2 * first, axis=0) + 1e-300)
        for each in (1, slope)
    )
    return np.maximum(1 - common / (energy.sum(axis=0) + 1e-300), 0)
