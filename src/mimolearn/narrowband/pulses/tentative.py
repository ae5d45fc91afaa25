"""Tentative soft decisions on a window, which teach the equaliser and cancel interference.

They keep each user's carrier phase, so a slip to another point does no harm, and each window's
phases can be found from that window alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from ...modulation import Constellation
from ..frames import Schedule
from .equaliser import Estimates
from .paths import Sent
from .windows import MARGIN, Window

# Rows over which a phase is averaged. Fourth powers are noisy; decisions can follow phase noise
# of a degree or two a symbol.
_BLIND_ROWS, _DECIDED_ROWS = 97, 41
_PHASE_ROUNDS = 2
_SILENT_ROWS, _SILENT_POWER = 21, 0.1  # so many unit-energy symbols are hardly ever that weak
_MOST_NOISE = 0.3  # that is added to that power; a poor fit overstates the noise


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


class Tones(NamedTuple):
    frequencies: np.ndarray  # (K,) in cycles a row
    evidence: np.ndarray  # (K,) the log-likelihood ratio over noise alone

    @classmethod
    def strongest(cls, values: np.ndarray) -> "Tones":
        """In each column of (T, K) values."""
        powers = np.abs(fft.fft(values, fft.next_fast_len(4 * len(values)), axis=0)) ** 2
        evidence = powers.max(axis=0) / (powers.mean(axis=0) + 1e-300)
        return cls(fft.fftfreq(len(powers))[powers.argmax(axis=0)], evidence)

    def angles(self, rows: int) -> np.ndarray:
        return 2 * np.pi * np.outer(np.arange(rows), self.frequencies)


class Decided(NamedTuple):
    sent: Sent
    misfit: np.ndarray  # (K,) the data's mean squared distance from the nearest points
    cfos: Tones  # each user's offset, from a power of its data: the fourth for QAM


def decided(
    window: Window,
    estimates: Estimates,
    lags: np.ndarray,
    framing: Framing,
    cfo: float,
    use_pilots: bool = True,
) -> Decided:
    """Each user's offset must be within 1 / (2 symmetry) of a cycle a symbol of `cfo`."""
    values, noise_var = estimates
    is_pilot, pilots = framing.known(window.rows)
    shifts = np.round(lags - window.lag).astype(int)
    usable = usable_rows(window, lags) & (use_pilots | ~is_pilot)
    heard = np.column_stack([np.roll(usable, -shift) for shift in shifts])
    heard &= (audible(estimates) | is_pilot[:, None]) & (window.rows >= 0)[:, None]
    data, power = heard & ~is_pilot[:, None], np.abs(values) ** 2
    usable &= heard.any(axis=1)

    level = (np.sum(power * data, axis=0) + 1 + noise_var) / (data.sum(axis=0) + 1)
    common = np.exp(2j * np.pi * cfo * np.arange(window.size))[:, None]
    scale = np.sqrt((1 + noise_var) / level)
    scaled = values * data * scale * common.conj()
    still, nearest, carrier, tones = _carrier(scaled, data, framing.constellation)
    errors = np.abs(still - nearest) ** 2
    local = np.maximum(_smoothed(errors, _DECIDED_ROWS), noise_var)
    means, variances = _soft(still, local, framing.constellation)
    means = means * carrier * common * data
    if is_pilot.any():
        means += _fitted_pilots(values * scale, pilots * heard)
    # Elsewhere the linear estimate stands, and cancelling it changes little.
    present = heard.sum(axis=0) > usable.sum() / 4
    means = np.where(heard, means, values / (1 + noise_var)) * present
    variances = np.sum(variances * data, axis=0) / heard.sum(axis=0).clip(1)
    sent = Sent(means, np.where(present, variances, 1), usable)
    misfit = np.where(present, errors.sum(axis=0) / data.sum(axis=0).clip(1), 1)
    offsets = cfo + tones.frequencies / framing.constellation.symmetry
    return Decided(sent, misfit, tones._replace(frequencies=offsets))


def audible(estimates: Estimates) -> np.ndarray:
    """(B, K) bool: where a user has signal on both sides of the row, as inside a burst."""
    power, reach = np.abs(estimates.values) ** 2, _SILENT_ROWS // 2
    sides = [
        ndimage.uniform_filter1d(power, _SILENT_ROWS, 0, origin=side) for side in (-reach, reach)
    ]
    return np.minimum(*sides) > _SILENT_POWER + np.minimum(estimates.noise_var, _MOST_NOISE)


def misfits(values: np.ndarray, qam: Constellation) -> np.ndarray:
    """(K,) mean squared distances of (T, K) estimates from the points, whatever their carriers."""
    still, nearest = _carrier(values, np.ones(values.shape, bool), qam)[:2]
    return np.mean(np.abs(still - nearest) ** 2, axis=0)


def usable_rows(window: Window, lags: np.ndarray) -> np.ndarray:
    """The rows that hold sound samples of every user's symbols, clear of the window's ends."""
    reach = round(np.abs(lags - window.lag).max())
    usable = ~(window.gaps | window.spikes) & (window.rows >= reach)
    usable[: MARGIN // 2 + reach] = usable[-MARGIN // 2 - reach :] = False
    return usable


def _fitted_pilots(values: np.ndarray, pilots: np.ndarray) -> np.ndarray:
    """The pilots with their carriers. Their size is fitted too: they may be compressed, or cut."""
    pilots = pilots * np.exp(1j * Tones.strongest(values * pilots.conj()).angles(len(values)))
    energy = _smoothed(np.abs(pilots) ** 2, _DECIDED_ROWS)
    return pilots * _smoothed(values * pilots.conj(), _DECIDED_ROWS) / (energy + 1e-6)


def _carrier(
    values: np.ndarray, data: np.ndarray, qam: Constellation
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Tones]:
    """The values without their carriers, the nearest points, the carriers, and their tones."""
    if qam.is_square:
        powers = -((values**2) ** 2)  # square QAM's has a negative mean
    else:  # PSK's amplitudes hold only noise, which a high power would amplify
        powers = np.sign(values) ** qam.symmetry * np.abs(values) ** 2
    tones = Tones.strongest(powers)
    angles = tones.angles(len(values))
    rest = np.angle(_smoothed(powers * np.exp(-1j * angles), _BLIND_ROWS))
    carrier = np.exp(1j / qam.symmetry * (angles + np.unwrap(rest, axis=0)))
    for _ in range(_PHASE_ROUNDS):
        still = values * carrier.conj()
        nearest = qam.points[qam.nearest(still)] * data
        products = still * nearest.conj()
        carrier *= _unit(_smoothed(products, _DECIDED_ROWS))
        values = values * (np.sum(np.abs(nearest) ** 2, axis=0) + 1) / (abs(products.sum(0)) + 1)
    still = values * carrier.conj()
    return still, qam.points[qam.nearest(still)] * data, carrier, tones


def _soft(
    values: np.ndarray, noise_var: np.ndarray, qam: Constellation
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior means and variances of the symbols; for QAM, one axis at a time."""
    if not qam.is_square:
        distances = np.abs(values[..., None] - qam.points) ** 2
        weights = np.exp((distances.min(axis=-1, keepdims=True) - distances) / noise_var[..., None])
        means = weights @ qam.points / weights.sum(axis=-1)
        return means, (1 - np.abs(means) ** 2).clip(0)
    levels = np.unique(qam.points.real)[:, None, None, None]
    distances = (np.stack([values.real, values.imag]) - levels) ** 2
    weights = np.exp((distances.min(axis=0) - distances) / noise_var)
    weights /= weights.sum(axis=0)
    means = (weights * levels).sum(axis=0)
    variances = ((weights * levels**2).sum(axis=0) - means**2).sum(axis=0)
    return means[0] + 1j * means[1], variances.clip(0)


def _smoothed(values: np.ndarray, rows: int) -> np.ndarray:
    return ndimage.uniform_filter1d(values, rows, axis=0, mode="constant")


def _unit(values: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(values))
