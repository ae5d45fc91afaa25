"""Reading the converters' settings from the levels that the samples take."""

import numpy as np

from ..errors import InputError
from ..hardware import ADC
from .settings import Settings

_LEVEL_TOLERANCE = 0.1  # in steps, for levels that were rounded when they were stored
_MOST_STRAY = 0.002  # the share of values that may lie off the levels, as glitches do


def stated_converter(
    samples: np.ndarray, own: ADC | None, settings: Settings
) -> tuple[ADC | None, np.ndarray | complex]:
    """As `converter`, for a receiver's `own` converters or else for those that `settings` give."""
    if own is not None and own.bits is not None:
        return own, converter(samples, own.bits, own.full_scale)[1]
    if settings.adc_bits is not None:
        return converter(samples, settings.adc_bits, settings.adc_full_scale)
    return own, 0j


def converter(
    samples: np.ndarray, bits: int, full_scale: float | np.ndarray | None
) -> tuple[ADC, np.ndarray]:
    """The converters behind (T, N) samples, and what to add to put those on mid-rise levels.

    Integer codes name a cell by its lower edge, so they lie half a step below its level.
    """
    values = np.concatenate([samples.real, samples.imag])
    if full_scale is None:
        gaps = np.diff(np.sort(values, axis=0), axis=0)
        step = np.where(gaps > 0, gaps, np.inf).min(axis=0)
        step[np.isinf(step)] = step.min() if np.isfinite(step.min()) else 1  # dead antennas
    elif np.size(full_scale) not in (1, samples.shape[1]):
        raise InputError(
            f"the receiver's adc has {np.size(full_scale)} antennas, "
            f"but the capture has {samples.shape[1]}"
        )
    else:
        step = np.full(samples.shape[1], full_scale / 2 ** (bits - 1))
    on_edges = np.mean(np.cos(2 * np.pi * values / step), axis=0) > 0
    levels = (values / step + on_edges / 2)[:, np.ptp(values, axis=0) > 0]
    stray = (np.abs(levels % 1 - 0.5) > _LEVEL_TOLERANCE) | (np.abs(levels) > 2 ** (bits - 1))
    if stray.any() and stray.mean() > _MOST_STRAY:
        raise InputError(
            f"the samples do not lie on the {2**bits} even levels of a {bits}-bit converter; "
            "check `adc_bits` and `adc_full_scale`, or leave them out"
        )
    return ADC(bits, step * 2 ** (bits - 1)), on_edges * step * (0.5 + 0.5j)
