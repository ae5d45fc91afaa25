"""The converters' likelihood, as Gaussian stand-ins for the samples that went into them."""

from typing import NamedTuple

import numpy as np

from ...inference.cells import Cells, linearize
from ...inference.pooling import pooled
from ..rows import energies, scale
from .equalizer import Streams
from .frame import FrameModel

NEGLIGIBLE_ROUNDING = 0.05  # of the noise: finer converters are not worth their likelihood
_DAMPING = 0.7  # the share of a new stand-in that is taken; with all of it, 1 bit oscillates
_SIGNIFICANT = 2.5  # standard errors by which an unused subcarrier must exceed the noise
_MOST_NOISE_STEP = 3.0  # the factor by which one round may move the noise's variance


def bussgang(
    cells: Cells, received: np.ndarray, power: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Stand-ins for (T, N) readings when nothing else is known, and their (N,) errors' variance.

    Signs show no scale, so theirs is that of the inputs' (N,) `power`; by default, their own.
    """
    edges = cells.edges(received)
    if power is None:
        power = energies(received[:, None])[1][0] / len(received)
    zeros = np.zeros_like(received)
    for _ in range(3):
        seen = linearize(edges, zeros, power)
        rounding = np.maximum(seen.variance - power, 1e-9 * power)
        power = power * seen.misfit
    return seen.samples, rounding


class StandIns(NamedTuple):
    """A model's new samples, their errors' variance, and that of the noise before them."""

    samples: np.ndarray
    sample_var: np.ndarray
    noise_var: np.ndarray


class Converters:
    """The cells that were read in a model's FFT windows."""

    def __init__(self, cells: Cells, received: np.ndarray, model: FrameModel) -> None:
        rows = model.windows.rows
        model.samples = model.samples[rows]
        low, high = cells.edges(received[rows.ravel()].astype(model.seen.dtype, copy=False))
        self.edges = low.reshape(len(rows), -1), high.reshape(len(rows), -1)
        self.unused = np.setdiff1d(np.arange(len(rows)), model.windows.used)

    def stand_ins(self, model: FrameModel, streams: Streams, leverage: float) -> StandIns:
        """One update by expectation propagation. `leverage` is that of the channel's fit."""
        predicted, variance = self._cavity(model, streams, leverage)
        seen = linearize(self.edges, predicted.reshape(len(predicted), -1), variance.ravel())
        sample_var = np.maximum(seen.variance.reshape(variance.shape) - variance, 1e-6 * variance)
        new, old = _DAMPING / sample_var, (1 - _DAMPING) / model.noise.sample_var
        samples = seen.samples.reshape(predicted.shape)
        samples -= model.samples
        scale(samples, new / (new + old))
        samples += model.samples

        # Fisher scoring on the noise, which is one part of the prediction's variance.
        share, error = model.noise.variance / variance, seen.misfit_error.mean()
        information = np.sum(share**2, axis=0)
        step = np.sum((seen.misfit.reshape(variance.shape) - 1) * share, axis=0) / information
        factor = np.clip(1 + step, 1 / _MOST_NOISE_STEP, _MOST_NOISE_STEP)
        noise_var = pooled(model.noise.variance * factor, error / np.sqrt(information))
        return StandIns(samples, 1 / (new + old), noise_var)

    def _cavity(
        self, model: FrameModel, streams: Streams, leverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each converter's input as all other samples predict it, and the (S, N) variance."""
        total, used = model.noise.total, model.windows.used
        score, residual = np.empty_like(model.spectrum), streams.residual.copy()
        scale(residual, 1 / total)
        scale(residual, 1 / model.noise.subcarrier_scale[:, None, None])
        score[used] = residual
        free = (
            (len(used) - streams.absorbed)
            * np.mean(1 / model.noise.subcarrier_scale)
            * (1 - leverage)
        )
        # Unused subcarriers hold noise, and regrowth or neighbours whose power is measured.
        empty = model.spectrum[self.unused]
        excess = energies(empty, 1, model.power / total**2)[0].sum(axis=1) - np.sum(
            model.power / total
        )
        information = np.sum((model.power / total) ** 2)
        excess *= (excess > _SIGNIFICANT * np.sqrt(information)) / information
        loud = np.flatnonzero(excess)
        shares = total / (total + excess[loud, None, None] * model.power)
        empty[loud] *= shares
        scale(empty, 1 / total)
        score[self.unused] = empty
        precision = (free + len(empty) - len(loud) + shares.sum(axis=0)) / total / len(score)
        predicted = model.windows.samples(score)
        scale(predicted, -1 / precision)
        predicted += model.samples
        return predicted, np.maximum(1 / precision - model.noise.sample_var, model.noise.variance)
