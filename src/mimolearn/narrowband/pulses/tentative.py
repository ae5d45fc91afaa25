"""Tentative soft decisions on a window, which teach the equaliser and cancel interference.

They keep each user's carrier phase, so a quarter turn too many does no harm, and each window's
phases can be found from that window alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from ...modulation import Constellation
from ..frames import Schedule
from .equaliser import Posterior
from .paths import Sent
from .windows import MARGIN, Window

_OWN_CFO = 0.02  # cycles a symbol: how far a user's offset may lie from the common one
# Rows over which a phase is averaged. Fourth powers are noisy; decisions can follow phase noise
# of a degree or two a symbol.
_BLIND_ROWS, _DECIDED_ROWS = 97, 41
_PHASE_ROUNDS = 2
_SILENT_POWER = 0.1  # of a unit-power user's estimates, over `_DECIDED_ROWS`


class Framing(NamedTuple):
    """What is known of the symbols. Row 0 is the first pilot."""

    constellation: Constellation
    pilots: np.ndarray
    schedule: Schedule

    def known(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these rows are pilots, and (T, K) symbols that are zero elsewhere."""
        count, data, again = self.schedule[:3]
        index = np.where(rows < count, rows, -1)
        if data is not None:
            index = np.where(rows < count, rows, (rows - count) % (data + again) - data)
        return index >= 0, self.pilots[index.clip(0)] * (index >= 0)[:, None]


def separated(linear: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """(B, K) unbiased estimates, and their (K,) noise variances."""
    gains = linear.resolution.diagonal().real.clip(1e-9, 1 - 1e-9)
    return linear.update / gains, 1 / gains - 1


def decided(
    window: Window, linear: Posterior, lags: np.ndarray, framing: Framing, cfo: float
) -> Sent:
    """Beliefs from a `linear` posterior. `cfo` is the common offset, in cycles a symbol."""
    estimates, noise_var = separated(linear)
    is_pilot, pilots = framing.known(window.rows)
    shifts = np.round(lags - window.lag).astype(int)
    edge = MARGIN // 2 + np.abs(shifts).max()
    usable = ~(window.gaps | window.spikes) & (window.rows >= max(0, -shifts.min()))
    usable[:edge] = usable[-edge:] = False
    heard = (
        np.column_stack([np.roll(usable, -shift) for shift in shifts]) & (window.rows >= 0)[:, None]
    )
    power = np.abs(estimates) ** 2
    heard &= _smoothed(power, _DECIDED_ROWS) > _SILENT_POWER
    data = heard & ~is_pilot[:, None]

    level = (np.sum(power * data, axis=0) + 1 + noise_var) / (data.sum(axis=0) + 1)
    scaled = estimates * data * np.sqrt((1 + noise_var) / level)
    means, variances = _soft(scaled, data, noise_var, framing.constellation, cfo)
    if is_pilot.any():
        products = estimates * pilots.conj() * heard
        carrier = strongest_tone(products, cfo, _OWN_CFO)
        means += pilots * carrier * _unit(_smoothed(products * carrier.conj(), _DECIDED_ROWS))
    # Elsewhere the linear estimate stands, and cancelling it changes little.
    present = heard.sum(axis=0) > usable.sum() / 4
    means = np.where(heard, means, linear.update) * present
    variances = np.where(present, variances.sum(axis=0) / heard.sum(axis=0).clip(1), 1)
    return Sent(means, variances, usable & heard.any(axis=1))


def strongest_tone(values: np.ndarray, centre: float, reach: float) -> np.ndarray:
    """For each column, the unit tone within `reach` cycles a row of `centre` that fits it best."""
    rows = np.arange(len(values))[:, None]
    return np.exp(2j * np.pi * rows * _frequencies(values, centre, reach))


def _frequencies(values: np.ndarray, centre: float, reach: float) -> np.ndarray:
    size = fft.next_fast_len(4 * len(values))
    bins = round(centre * size) + np.arange(-int(reach * size), int(reach * size) + 1)
    return bins[np.abs(fft.fft(values, size, axis=0)[bins % size]).argmax(axis=0)] / size


def _soft(
    estimates: np.ndarray, data: np.ndarray, noise_var: np.ndarray, qam: Constellation, cfo: float
) -> tuple[np.ndarray, np.ndarray]:
    """(B, K) posterior means and variances where `data` holds, and zeros elsewhere."""
    fourth = -((estimates**2) ** 2)  # square QAM's has a negative mean
    angles = 2 * np.pi * np.outer(np.arange(len(data)), _frequencies(fourth, 4 * cfo, 4 * _OWN_CFO))
    rest = np.angle(_smoothed(fourth * np.exp(-1j * angles), _BLIND_ROWS))
    carrier = np.exp(0.25j * (angles + np.unwrap(rest, axis=0)))
    for _ in range(_PHASE_ROUNDS):
        still = estimates * carrier.conj()
        nearest = qam.points[qam.nearest(still)] * data
        carrier *= _unit(_smoothed(still * nearest.conj(), _DECIDED_ROWS))
        estimates = estimates * _gain(nearest, still)
    still = estimates * carrier.conj()
    misfit = _smoothed(np.abs(still - nearest) ** 2, _DECIDED_ROWS)
    levels = np.unique(qam.points.real)[:, None, None, None]
    distances = (np.stack([still.real, still.imag]) - levels) ** 2
    weights = np.exp((distances.min(axis=0) - distances) / np.maximum(misfit, noise_var))
    weights /= weights.sum(axis=0)
    means = (weights * levels).sum(axis=0)
    variances = ((weights * levels**2).sum(axis=0) - means**2).sum(axis=0)
    return (means[0] + 1j * means[1]) * carrier * data, variances.clip(0) * data


def _gain(nearest: np.ndarray, still: np.ndarray) -> np.ndarray:
    """What scales each user's estimates to its decisions."""
    return (np.vecdot(nearest.T, nearest.T).real + 1) / (np.abs(np.vecdot(nearest.T, still.T)) + 1)


def _smoothed(values: np.ndarray, rows: int) -> np.ndarray:
    return ndimage.uniform_filter1d(values, rows, axis=0, mode="constant")


def _unit(values: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(values))
