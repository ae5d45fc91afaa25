"""Reading the converters' settings from the levels that the samples take."""

from contextlib import suppress

import numpy as np

from ..errors import InputError
from ..hardware import ADC
from .settings import Settings

_LEVEL_TOLERANCE = 0.1  # in steps, for levels that were rounded when they were stored
_MOST_STRAY = 0.002  # the share of values that may lie off the levels, as glitches do
COARSE_BITS = 4  # up to here, the converters' likelihood pays
_LEAST_VALUES = 32  # for each level, before the levels that occur are taken as all there are


def found_converter(samples: np.ndarray) -> tuple[ADC | None, np.ndarray | complex]:
    """As `converter`, if the samples take every level of a coarse one, and no other value."""
    samples = samples[samples.any(axis=1)]
    if len(np.unique(samples[: 8 * 2**COARSE_BITS, :1].real)) > 2**COARSE_BITS or not len(samples):
        return None, 0j
    values = np.sort(np.concatenate([samples.real, samples.imag]), axis=0)
    levels = 1 + int(np.count_nonzero(np.diff(values, axis=0), axis=0).max())
    bits = levels.bit_length() - 1
    if levels == 2**bits and 1 <= bits <= COARSE_BITS and len(values) >= _LEAST_VALUES * levels:
        with suppress(InputError):
            return converter(samples, bits, None)
    return None, 0j


def stated_converter(
    samples: np.ndarray, own: ADC | None, settings: Settings
) -> tuple[ADC | None, np.ndarray | complex]:
    """As `converter`, for a receiver's `own` converters or else for those that `settings` give."""
    if own is not None and isinstance(own.bits, tuple):
        return own, _mixed_shift(samples, own.bits, own.full_scale)
    if own is not None and isinstance(own.bits, int):
        return own, converter(samples, own.bits, own.full_scale)[1]
    if settings.adc_bits is not None:
        return converter(samples, settings.adc_bits, settings.adc_full_scale)
    return own, 0j


def _mixed_shift(
    samples: np.ndarray, bits: tuple[int | None, ...], full_scale: np.ndarray
) -> np.ndarray:
    """What `converter` adds, for antennas that differ in resolution."""
    _require_antennas(len(bits), samples)
    shift = np.zeros(len(bits), complex)
    for resolution in filter(None, set(bits)):
        own = np.array([each == resolution for each in bits])
        shift[own] = converter(samples[:, own], resolution, full_scale[own])[1]
    return shift


def _require_antennas(count: int, samples: np.ndarray) -> None:
    if count not in (1, samples.shape[1]):
        raise InputError(
            f"the receiver's adc has {count} antennas, but the capture has {samples.shape[1]}"
        )


def converter(
    samples: np.ndarray, bits: int, full_scale: float | np.ndarray | None
) -> tuple[ADC, np.ndarray]:
    """The converters behind (T, N) samples, and what to add to put those on mid-rise levels.

    Integer codes name a cell by its lower edge, so they lie half a step below its level.
    """
    if (heard := samples.any(axis=1)).any():
        samples = samples[heard]  # rows of zeros are dropped samples
    values = np.concatenate([samples.real, samples.imag])
    if full_scale is None:
        gaps = np.diff(np.sort(values, axis=0), axis=0)
        step = np.where(gaps > 0, gaps, np.inf).min(axis=0)
        step[np.isinf(step)] = step.min() if np.isfinite(step.min()) else 1  # dead antennas
    else:
        _require_antennas(np.size(full_scale), samples)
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
