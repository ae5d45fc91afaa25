"""Between a slot's samples and its symbols' spectra, in the samples' own precision.

A spectrum has all bins in the FFT's order, under a unitary transform.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

if TYPE_CHECKING:
    from .grid import Grid


def used_bins(grid: "Grid", size: int | None = None) -> np.ndarray:
    """Where `grid.used` is in an FFT of this size, by default the grid's own."""
    return (grid.used - grid.fft_size // 2) % (size or grid.fft_size)


def signed_bins(size: int) -> np.ndarray:
    """Each bin's frequency in subcarriers. As indices, they find these bins in a longer FFT."""
    return (np.arange(size) + size // 2) % size - size // 2


def spectra_of(samples: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    """The (S, size, ...) spectra of the windows that begin at `starts`."""
    bodies = np.stack([samples[start : start + size] for start in starts])
    return fft.fft(bodies, axis=1, norm="ortho", overwrite_x=True)


def samples_of(spectra: np.ndarray, prefix: np.ndarray, *, spoil: bool = False) -> np.ndarray:
    """The (length, ...) samples of (S, F, ...) spectra, each after its prefix."""
    bodies, pieces = fft.ifft(spectra, axis=1, norm="ortho", overwrite_x=spoil), []
    for body, length in zip(bodies, prefix, strict=True):
        pieces += [body[len(body) - length :], body]
    return np.concatenate(pieces)


def widened(spectra: np.ndarray, size: int) -> np.ndarray:
    """The same frequencies on the last axis, in an FFT of this larger size."""
    wide, positive = (
        np.zeros((*spectra.shape[:-1], size), spectra.dtype),
        (spectra.shape[-1] + 1) // 2,
    )
    wide[..., :positive] = spectra[..., :positive]
    wide[..., size - spectra.shape[-1] + positive :] = spectra[..., positive:]
    return wide
