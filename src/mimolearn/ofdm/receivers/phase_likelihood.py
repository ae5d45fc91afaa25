"""How well an OFDM symbol fits the constellation once a phase and a ramp are taken out."""

from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._checks import parts
from .symbols import Elements, Estimates

_LEAST_INFORMATION = 0.15  # of what known symbols would give


class Fit(NamedTuple):
    log_likelihood: np.ndarray  # (rows, trials)
    score: np.ndarray  # (3, rows, trials), in phase, ramp and gain
    information: np.ndarray  # (3, rows, trials)
    is_peak: np.ndarray  # (rows, trials): whether it curves down in the phase


class PhaseLikelihood:
    """Of an OFDM symbol's phase and ramp, from its pilots and its unknown data alike."""

    def __init__(
        self,
        elements: Elements,
        estimates: Estimates,
        frequency: np.ndarray,
        picked: np.ndarray | slice,
    ) -> None:
        if elements.precoding is not None:
            picked = slice(None)  # the DFT needs them all
        self.elements, self.frequency = elements, frequency[picked].copy()
        self.variance = estimates.variance[..., picked]
        self.symbols, self.pilots = estimates.symbols[..., picked], elements.pilots[..., picked]
        self.precision = (elements.occupied / estimates.variance)[..., picked]
        self.is_data = elements.data[:, picked].astype(float)

    def __call__(
        self, user: np.ndarray, symbol: np.ndarray, phase: np.ndarray, ramp: np.ndarray
    ) -> Fit:
        symbols, precision = self.symbols[user, symbol], self.precision[user, symbol]
        pilots, is_data = self.pilots[user, symbol], self.is_data[symbol]
        seen, out = (symbols, precision, pilots, is_data), np.empty((*phase.shape, 7))
        if (precoding := self.elements.precoding) is None:
            self._fit(*seen, phase=phase, ramp=ramp, out=out)
        else:
            # The phase passes through the DFT, but the ramp becomes a delay: it is taken out first.
            symbols = symbols * np.exp(-1j * np.outer(ramp, self.frequency))
            variance = self.variance[user, symbol]
            points, points_var = precoding.despread((symbols, variance), symbol, 1)
            seen = points, precision * variance / points_var, pilots, is_data
            self._fit(*seen, phase=phase, ramp=0 * ramp, out=out)
            if phase.shape[1] == 1:  # a search over the phase asks nothing about the ramp
                symbols *= np.exp(-1j * phase)
                mean = np.where(
                    is_data, precoding.posterior((symbols, variance), symbol, 1)[0], pilots
                )
                out[:, 0, 2] = 2 * precision * (symbols * mean.conj()).imag @ self.frequency
                out[:, 0, 5] = out[:, 0, 4] * self.frequency.var()
        out = out.transpose(2, 0, 1)
        # Away from its peak the likelihood need not curve down; this keeps a step short there.
        least = _LEAST_INFORMATION * out[6] * np.array([1, self.frequency.var(), 1])[:, None, None]
        return Fit(out[0], out[1:4], np.maximum(out[4:], least), out[4] > 0)

    def _fit(self, *seen: np.ndarray, phase: np.ndarray, ramp: np.ndarray, out: np.ndarray) -> None:
        symbols, precision, pilots, is_data = map(np.ascontiguousarray, seen)
        _kernels.ofdm.phase_likelihood(
            parts(symbols), precision, parts(pilots), is_data, self.frequency, self.elements.levels,
            self.elements.spacing, np.ascontiguousarray(phase), np.ascontiguousarray(ramp), out,
        )  # fmt: skip

    def at_zero(self) -> Fit:
        """A row for each user and then symbol, with nothing taken out."""
        user, symbol = np.indices(self.symbols.shape[:2]).reshape(2, -1)
        return self(user, symbol, np.zeros((len(user), 1)), np.zeros(len(user)))

    def best(
        self, user: np.ndarray, symbol: np.ndarray, mean: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The most probable phase and ramp under Gaussian priors, the information on them, and
        Laplace's approximation of the evidence."""
        value, deviation = mean.copy(), np.sqrt(variance[0])
        # Decisions pull in from about a third of the angle between the outermost points.
        reach = int(np.ceil(min(3 * deviation.max(), np.pi) * self.elements.levels / 0.5 - 0.5))
        if reach:
            trials = np.linspace(-1, 1, 2 * reach + 1) * np.minimum(3 * deviation, np.pi)[:, None]
            fit = self(user, symbol, mean[0, :, None] + trials, mean[1]).log_likelihood
            fit -= trials**2 / (2 * variance[0, :, None])
            value[0] += trials[np.arange(len(user)), fit.argmax(axis=1)]
        for _ in range(2):
            found = self(user, symbol, value[0, :, None], value[1])
            information = found.information[:2, :, 0]
            gradient = found.score[:2, :, 0] - (value - mean) / variance
            step = gradient / (information + 1 / variance)
            # Off the peak a step promises far more than it gains, so the evidence leaves it out.
            cost = (value - mean) ** 2 / variance + np.log1p(variance * information)
            value += step
        return value, information, found.log_likelihood[:, 0] - cost.sum(axis=0) / 2
