"""Bussgang's decomposition of converters with a Gaussian input, and the arcsine law."""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use

from .cells import Cells

# Thresholds are summed one by one, to at least this many standard deviations from the input's mean.
# Where that would take more than its square on each side, rounding is as good as uniform noise.
_REACH = 8
_NODES = 24  # of Gauss-Legendre quadrature over a smooth integrand


class Decomposition(NamedTuple):
    """Each real converter reads ``mean + gain * y + d``, where d is uncorrelated with y."""

    mean: np.ndarray
    gain: np.ndarray
    distortion: np.ndarray  # the variance of d


def decomposed(cells: Cells | None, bias: np.ndarray, sigma: np.ndarray) -> Decomposition:
    """For 2N real converters that add `bias` to Gaussian inputs y of standard deviation `sigma`.

        mean = E[r],  gain = E[r y] / sigma^2,  distortion = Var[r] - gain^2 sigma^2

    Jacobsson, Durisi, Coldrey, Gustavsson and Studer (2017) give these for an unbiased converter.
    """
    moments = np.array([bias / sigma, np.ones(len(bias)), np.zeros(len(bias))])
    if cells is not None:
        given = np.array([cells.step / sigma, cells.top, bias / sigma])
        coarse = np.isfinite(cells.top) & ((given[0] > 1 / _REACH) | (2 * cells.top < _REACH**2))
        fine = np.isfinite(cells.top) & ~coarse
        moments[:, coarse] = _by_thresholds(*given[:, coarse])
        moments[:, fine] = _by_clipping(*given[:, fine])
    return Decomposition(moments[0] * sigma, moments[1], np.maximum(moments[2], 0) * sigma**2)


def _density(x: np.ndarray) -> np.ndarray:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def _by_thresholds(step: np.ndarray, top: np.ndarray, bias: np.ndarray) -> list[np.ndarray]:
    """The three moments for an input of unit variance. The reading rises a step at a threshold."""
    last = top - 0.5
    reach = int(min(last.max(initial=0) * 2, _REACH**2))
    middle = np.clip(np.rint(bias / step), -last, last)
    places = np.arange(-reach, reach + 1)[:, None]
    exists, edges = np.abs(middle + places) <= last, (middle + places) * step - bias
    # Counted from the level above the middle threshold, each term is a tail and nothing cancels.
    side = np.where(places > 0, 1, -1)
    tails = scipy.special.ndtr(-side * edges) * exists
    mean, square = np.sum(side * tails, axis=0), np.sum(np.abs(2 * places - 1) * tails, axis=0)
    gain = step * np.sum(_density(edges) * exists, axis=0)
    return [step * (middle + 0.5 + mean), gain, step**2 * (square - mean**2) - gain**2]


def _by_clipping(step: np.ndarray, top: np.ndarray, bias: np.ndarray) -> list[np.ndarray]:
    """The same, for a limiter with uniform rounding noise inside its range."""
    low, high = -top * step - bias, top * step - bias
    below, above = scipy.special.ndtr(low), scipy.special.ndtr(-high)
    gain = 1 - below - above
    mean = low * below + high * above + _density(low) - _density(high)
    square = low**2 * below + high**2 * above + gain + low * _density(low) - high * _density(high)
    return [bias + mean, gain, square - mean**2 - gain**2 + gain * step**2 / 12]


def sign_covariance(correlation: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """The covariance of sign(y + bias), for real Gaussian y of unit variances.

        C[i, j] = 2/pi * integral from 0 to asin(correlation[i, j]) of
                  exp(-(b_i^2 + b_j^2 - 2 b_i b_j sin t) / (2 cos^2 t)) dt

    by Price's theorem. Without a bias, that is the arcsine law: C = 2/pi asin(correlation).
    """
    angle = np.arcsin(correlation.clip(-1, 1))
    if bias.any():
        squares, products = np.add.outer(bias**2, bias**2) / 2, np.outer(bias, bias)
        mean = np.zeros_like(angle)
        for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
            sine = np.sin(angle * (node + 1) / 2)
            mean += weight / 2 * np.exp((products * sine - squares) / (1 - sine**2))
        angle *= mean
    covariance = 2 / np.pi * angle
    np.fill_diagonal(covariance, 4 * scipy.special.ndtr(bias) * scipy.special.ndtr(-bias))
    return covariance


def sign_distortion(correlation: np.ndarray) -> np.ndarray:
    """The covariance of what 1-bit converters add to circular inputs of this complex correlation.

    It is referred to inputs of unit power: asin(correlation) - correlation, part by part.
    """
    values = np.ascontiguousarray(correlation, complex).view(float).clip(-1, 1)
    return (np.arcsin(values) - values).view(complex)
