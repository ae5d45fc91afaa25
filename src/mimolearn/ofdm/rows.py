"""Sums and products of arrays whose last axis is the antennas, in the arrays' own precision."""

import numpy as np

from .. import _kernels
from .._checks import parts


def combined(factors: np.ndarray, rows: np.ndarray, picked: np.ndarray | None = None) -> np.ndarray:
    """``factors @ rows[:, picked]``, for shapes (F, A, B) and (F, any, N)."""
    picked = np.arange(rows.shape[1]) if picked is None else picked
    out = np.empty((*factors.shape[:2], rows.shape[2]), rows.dtype)
    _kernels.ofdm.combine(
        factors.astype(complex, copy=False), parts(np.ascontiguousarray(rows)), picked, parts(out)
    )
    return out


def energies(
    values: np.ndarray, weight: np.ndarray | float = 1.0, precision: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The (F, S) and (S, N) sums of weight[f, s] |values[f, s, n]|**2 precision[s, n]."""
    real, (count, symbols, antennas) = parts(np.ascontiguousarray(values)), values.shape
    by_part = np.empty((symbols, antennas, 2), real.dtype)
    by_part[:] = np.expand_dims(precision, -1)
    by_element, by_column = np.zeros((count, symbols)), np.zeros((symbols, 2 * antennas))
    weights = np.broadcast_to(np.asarray(weight, float), by_element.shape)
    _kernels.ofdm.weighted_energies(
        real, weights, by_part.reshape(symbols, -1), by_element, by_column
    )
    return by_element, by_column[:, ::2] + by_column[:, 1::2]


def shifted(
    samples: np.ndarray, rows: np.ndarray, offset: np.ndarray | float, factors: np.ndarray | float
) -> np.ndarray:
    """``(samples[rows] - offset) * factors[..., None]``, for (T, N) samples."""
    out = np.empty((rows.size, samples.shape[1]), samples.dtype)
    _kernels.ofdm.shift_rows(
        parts(np.ascontiguousarray(samples)),
        rows.ravel(),
        parts(np.full(samples.shape[1], offset, samples.dtype)),
        np.full(rows.shape, factors, complex).ravel(),
        parts(out),
    )
    return out.reshape(*rows.shape, -1)


def scale(values: np.ndarray, factors: np.ndarray) -> None:
    """Multiply contiguous values by real factors in place, without making those complex."""
    factors = factors.astype(values.real.dtype)
    parts(values)[:] *= factors if factors.shape[-1] == 1 else factors.repeat(2, axis=-1)


def spread_over(places: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` of the places, evenly but in no step that a pattern could share."""
    if len(places) <= most:
        return places
    jitter = np.arange(most) * 0.6180339887498949 % 1
    return places[((np.arange(most) + jitter) * (len(places) / most)).astype(np.intp)]


def covariance_of(rows: np.ndarray) -> np.ndarray:
    """``rows.T @ rows.conj()`` in double precision, from one real symmetric product."""
    real = parts(np.ascontiguousarray(rows))
    sums = (real.T @ real).astype(float)
    return sums[::2, ::2] + sums[1::2, 1::2] + 1j * (sums[1::2, ::2] - sums[::2, 1::2])
