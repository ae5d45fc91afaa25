"""Each user's symbol clock: a band-edge timing detector, and a Kalman filter over its readings."""

from typing import NamedTuple

import numpy as np

from .windows import Window

# Standard deviations at the start: of the timing in symbols, and of the drift that the users
# share and that each has alone.
_LAG, _COMMON_DRIFT, _OWN_DRIFT = 0.3, 300e-6, 50e-6
# Those of the random walks of the drifts, over one row: about 2 and 1 ppm in 256.
_COMMON_WANDER, _OWN_WANDER = 1.2e-7, 6e-8
_LEAST_COHERENCE = 2  # of the band edges, in standard deviations of what noise alone gives
_LEAST_HEARD = 0.25  # of the middle of a window, where the taper has its weight
_LEAST_ERROR = 1e-3  # in symbols, claimed for a reading
_CUT_ERROR = 0.05  # a pulse that a gap cuts short biases one by up to this


class Clocks(NamedTuple):
    """User k's symbol in `row` arrives at row + lags[k]. That lag grows by drifts[k] a row."""

    row: int
    lags: np.ndarray
    drifts: np.ndarray
    covariance: np.ndarray  # (2K, 2K) of the lags and then the drifts

    @classmethod
    def starting(cls, row: int, lags: np.ndarray, drift: float = 0.0) -> "Clocks":
        own = np.eye(len(lags))
        drifts = _COMMON_DRIFT**2 + _OWN_DRIFT**2 * own
        covariance = np.block([[_LAG**2 * own, 0 * own], [0 * own, drifts]])
        return cls(row, lags, np.full(len(lags), drift), covariance)

    def reordered(self, order: np.ndarray) -> "Clocks":
        both = np.append(order, order + len(order))
        return Clocks(
            self.row, self.lags[order], self.drifts[order], self.covariance[both][:, both]
        )

    def at(self, row: int) -> "Clocks":
        """The prediction for another row, earlier or later."""
        rows, own = row - self.row, np.eye(len(self.lags))
        move = np.kron([[1, rows], [0, 1]], own)
        walk = abs(rows) * np.array([[rows**2 / 3, rows / 2], [rows / 2, 1]])
        wander = np.kron(walk, _COMMON_WANDER**2 + _OWN_WANDER**2 * own)
        covariance = move @ self.covariance @ move.T + wander
        return Clocks(row, self.lags + rows * self.drifts, self.drifts, covariance)

    def corrected(self, spectra: np.ndarray, window: Window, audible: np.ndarray) -> "Clocks":
        """After a reading from the users' (2B, K) spectra, taken with these clocks' timing.

        `audible` (B, K) says where each user has a signal to read.
        """
        errors, variances = timing_errors(spectra)
        variances += _CUT_ERROR**2 * window.gaps.any()
        variances[audible[window.size // 4 : -window.size // 4].mean(axis=0) < _LEAST_HEARD] = (
            np.inf
        )
        seen, users = np.flatnonzero(np.isfinite(variances)), len(errors)
        cross = self.covariance[seen]
        gain = np.linalg.solve(cross[:, seen] + np.diag(variances[seen]), cross).T
        change = gain @ errors[seen]
        covariance = self.covariance - gain @ cross
        lags, drifts = self.lags + change[:users], self.drifts + change[users:]
        return Clocks(self.row, lags, drifts, (covariance + covariance.T) / 2)


def timing_errors(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How late each user is, within half a symbol, and the variance of that; infinite if unseen.

    Frequencies one symbol rate apart carry the same symbols, and a delay e turns their product by
    -2 pi e. That needs no decisions, and no carrier phase.
    """
    tapered = spectra - (np.roll(spectra, 1, axis=0) + np.roll(spectra, -1, axis=0)) / 2  # Hann
    lower, upper = np.split(tapered, 2)
    products = upper * lower.conj()
    total = products.sum(axis=0)
    angles, strength = np.angle(total), np.abs(total) ** 2 + 1e-300
    # The taper leaves about half as many independent frequencies.
    across = 2 * np.sum((products * np.exp(-1j * angles)).imag ** 2, axis=0)
    seen = strength > _LEAST_COHERENCE**2 * np.sum(np.abs(products) ** 2, axis=0) + 1e-300
    variances = across / strength / (2 * np.pi) ** 2 + _LEAST_ERROR**2
    return -angles / (2 * np.pi), np.where(seen, variances, np.inf)
