"""The variances of what the model does not explain: at the antennas, and at the transmitters."""

import numpy as np

from ...inference.pooling import pooled
from ..rows import energies
from .equalizer import Streams
from .symbols import OUTLIER, Elements, Estimates, credible
from .taps import LEAST_NOISE

_MOST_STEP = 10.0  # the factor by which one step may move the antennas' noise
_NOTICED_CHANGE = 0.3  # of a variance's logarithm; it is learned again before it is used for LLRs
_LOUD = 2.0  # times the median subcarrier's power; fading seldom passes it
_GUESSED_SNR = 30.0
FIRST_TRANSMIT_VAR = 0.03  # generous, so that distortion is not taken for an interferer
_LEAST_SHOWN = 0.4  # bounds a step, which might overshoot
_SETTLED = 0.01  # of the whole variance
_RARE = 0.25  # if more of a user's symbols stand out, it is their usual error that has grown


class AntennaNoise:
    """Its variance is (symbol_scale[s] variance[n] + sample_var[s, n]) subcarrier_scale[f].

    Attributes
    ----------
    variance : array of shape (N,)
    symbol_scale, subcarrier_scale : arrays of shape (S,) and (U,)
        1, or `subcarrier_floor`, except in bursts and under tones.
    sample_var : array of shape (S, N)
        Of the stand-ins for coarse converters' inputs; otherwise 0.
    """

    def __init__(self, symbols: int, subcarriers: int, power: np.ndarray) -> None:
        self.variance, self._least = power, LEAST_NOISE * power
        self.symbol_scale, self.subcarrier_scale = np.ones(symbols), np.ones(subcarriers)
        self.subcarrier_floor: np.ndarray | float = 1.0
        self.sample_var = np.zeros((symbols, len(power)))

    @property
    def total(self) -> np.ndarray:
        """(S, N), before the subcarriers' scale."""
        return np.outer(self.symbol_scale, self.variance) + self.sample_var

    @property
    def typical(self) -> np.ndarray:
        """(N,), over the symbols."""
        return 1 / np.mean(1 / self.total, axis=0)

    @property
    def symbol_weight(self) -> np.ndarray:
        return np.mean(self.typical / self.total, axis=1)

    def set_floor(self, floor: np.ndarray | float) -> None:
        """Tones stay as far above it as they were."""
        self.subcarrier_scale = self.subcarrier_scale * floor / self.subcarrier_floor
        self.subcarrier_floor = floor

    def weight(self, counted: np.ndarray | bool) -> np.ndarray:
        """The (U, S) weights of the `counted` elements, against `typical` noise."""
        return counted * self.symbol_weight / self.subcarrier_scale[:, None]

    def learn(self, streams: Streams, leverage: float) -> None:
        """Move all variances to where the residual of a fit with `leverage` puts them."""
        total, counted = self.total, streams.weight > 0
        weight = counted / (self.subcarrier_scale[:, None] * (1 - leverage))
        by_element, energy = energies(streams.residual, weight, 1 / total)
        freedom = np.maximum(counted.sum(axis=0)[:, None] - streams.absorbed, 0)
        # Fisher scoring. Where the converters' rounding drowns the noise, a symbol says little.
        share = 1 - self.sample_var / total
        information = np.sum(freedom * share**2, axis=0) + 1
        step = np.sum((energy - freedom) * share, axis=0) / information
        factor = np.clip(1 + step, 1 / _MOST_STEP, _MOST_STEP)
        self.variance = np.maximum(pooled(self.variance * factor, information**-0.5), self._least)
        self.symbol_scale = _raised(self.symbol_scale, energy.sum(axis=1), freedom.sum(axis=1))
        freedom = np.maximum(counted.sum(axis=1) * len(factor) - streams.absorbed_by_subcarrier, 0)
        self.subcarrier_scale = self.subcarrier_floor * _raised(
            self.subcarrier_scale / self.subcarrier_floor, by_element.sum(axis=1), freedom
        )

    def discount_tones(self, spectrum: np.ndarray) -> None:
        """Before there is a model, distrust the subcarriers of (U, S, N) that are far too loud."""
        power = energies(spectrum, 1, 1 / self.variance)[0].sum(axis=1)
        excess = np.maximum(power / (np.median(power) + 1e-300) - _LOUD, 0)
        self.subcarrier_scale = 1 + _GUESSED_SNR * excess

    def learn_bursts(self, streams: Streams) -> bool:
        """Only the symbols' scale, for which the rest of the model need not be right yet.

        Returns whether it has changed enough to matter.
        """
        energy = energies(streams.residual, 1, 1 / self.total)[1].sum(axis=1)
        freedom = np.sum(len(streams.residual) - streams.absorbed, axis=1)
        before, self.symbol_scale = self.symbol_scale, _raised(self.symbol_scale, energy, freedom)
        return bool(np.ptp(np.log(self.symbol_scale / before)) > _NOTICED_CHANGE)


def _raised(scale: np.ndarray, energy: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """A new scale that is 1, except where the noise is credibly above its median."""
    shown = freedom >= 1
    if not (shown & (energy > 0)).any():
        return scale
    measured = scale * energy / np.maximum(freedom, 1)
    usual = np.median(measured[shown & (energy > 0)])
    return np.where(shown, np.maximum(credible(measured / usual, freedom * shown), 1), scale)


class TransmitNoise:
    """What each user sends beyond its symbols, such as distortion that is not modelled.

    Attributes
    ----------
    usual : array of shape (K, 1)
    variance : array of shape (K, S, 1)
        The usual one, except in a symbol whose error stands out, as when a rare peak is clipped.
    """

    def __init__(self, elements: Elements) -> None:
        self.elements = elements
        self.variance = np.full((*elements.pilots.shape[:2], 1), FIRST_TRANSMIT_VAR)
        self.usual = self.variance[:, 0]

    def added_to(self, outputs: Estimates) -> Estimates:
        return Estimates(outputs.symbols, outputs.variance + self.variance)

    def learn(self, estimates: Estimates, where: np.ndarray | None = None) -> bool:
        """One step of Fisher's scoring, on estimates whose variance includes this noise.

        It uses the elements `where`, by default the data. Returns whether it has settled.
        """
        precision = (self.elements.data if where is None else where) / estimates.variance
        scores = (self.elements.squared_errors(*estimates) * precision - 1) * precision
        information = np.vecdot(precision, precision)
        # Unsure decisions hide a share of it, which the scores' own spread shows.
        shown = np.vecdot(scores, scores).sum(axis=1) / (information.sum(axis=1) + 1e-30)
        step = scores.sum(axis=2) / (information + 1e-30)
        wanted, before = self.variance[..., 0] + step, self.usual
        stands_out = (wanted - self.usual) * np.sqrt(information) > OUTLIER
        stands_out &= np.mean(stands_out, axis=1, keepdims=True) < _RARE
        weight = information * ~stands_out + 1e-300
        change = np.average(wanted, 1, weight, keepdims=True) - before
        self.usual = (before + change / shown.clip(_LEAST_SHOWN, 1)[:, None]).clip(0, 1)
        old, total = self.variance, precision.sum(axis=2) / (information + 1e-30)
        self.variance = np.where(stands_out, wanted.clip(0, 1), self.usual)[..., None]
        return bool(np.all(np.abs(self.variance - old)[..., 0] * (total > 0) <= _SETTLED * total))

    def restart(self, variance: np.ndarray) -> None:
        """From a (K,) variance."""
        self.usual = variance[:, None]
        self.variance = np.broadcast_to(self.usual[..., None], self.variance.shape)

    def explain(self, variance: np.ndarray) -> None:
        """Take out a (K,) variance, which may be negative, that the model now accounts for."""
        self.usual = np.maximum(self.usual - variance[:, None], 0)
        self.variance = np.maximum(self.variance - variance[:, None, None], 0)
