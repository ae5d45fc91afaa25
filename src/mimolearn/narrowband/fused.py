"""From symbols to a linear receiver's estimates, in one kernel."""

from typing import Any

import numpy as np

from .. import _kernels
from .._checks import aligned_copy, aligned_zeros, parts
from .link import Link

_TILE_BYTES = 384 * 1024  # of samples: the fastest tile in both precisions
_STRIP = 32  # as in the kernel
_MOST_IMAGES = 256  # symbols of all users; with more, a strip's images leave the first cache
# Up to here, rounding the weights to 16 bits errs some 40 dB less than the converters do.
_MOST_CODED_BITS = 8


class FusedLink:
    """A `fusable` link and the real (2N, 2K) `weights` behind it.

    The kernel holds samples in the converters' steps, in rows that are padded to whole strips.
    It spares both of its matrix products where it can:

    - A still channel's samples are a sum of stored images, one for each user's symbol.
    - In single precision, coarse converters' codes meet the weights as 16-bit integers.
    """

    def __init__(self, link: Link, weights: np.ndarray) -> None:
        assert link.path_form is not None
        real, width = np.finfo(link.dtype).dtype, 2 * link.antennas
        bits, bias, steps = link.quantizer_form or (None, np.zeros(width), None)
        if bits is None or steps is None:
            steps = np.ones(width)
        top = 0.0 if bits is None else 2 ** (bits - 1) - 0.5
        points, doppler = link.transmitters.points, link.path_form.doppler
        mixing, weights = link.path_form.mixing / steps, weights * steps[:, None]
        images = _images(points, mixing, still=not len(doppler))
        deviation, bias = _padded(np.sqrt(link.noise_var) / steps), _padded(bias / steps)
        coded = real == np.float32 and bits is not None and bits <= _MOST_CODED_BITS
        self.link = link
        self.tile = min(max(_TILE_BYTES // (width * real.itemsize) // 16 * 16, 32), 256)
        self._form: tuple[Any, ...] = (
            aligned_copy(parts(points), real),
            doppler,
            *(aligned_copy(each, real) for each in (mixing, images, deviation, bias)),
            top,
            aligned_copy(weights, real),
            *_for_codes(_padded(weights.T) if coded else np.empty((0, 1)), top),
        )
        self._work: tuple[Any, ...] = (
            aligned_zeros((self.tile, len(mixing)), real),
            # Rows that are a power of two apart would compete for the same places in the cache.
            aligned_zeros((self.tile, len(bias) | _STRIP), real),
            aligned_zeros((self.tile * coded, len(bias)), np.int16),
            np.empty(self.tile, np.uint64),
        )

    def estimates(self, indices: np.ndarray) -> np.ndarray:
        """The real (T, 2K) ones for these next symbols. The link stays where it is."""
        link = self.link
        out = np.empty((len(indices), 2 * link.users), np.finfo(link.dtype).dtype)
        arrays: tuple[Any, ...] = *self._form, *self._work, out
        _kernels.narrowband.run_link(indices, link.time, link.noise_key, link.row, *arrays)
        return out


def _images(points: np.ndarray, mixing: np.ndarray, still: bool) -> np.ndarray:
    """Each symbol's samples, of shape (strips, K, order, _STRIP); or no strips."""
    users, order = points.shape
    if not still or points.size > _MOST_IMAGES:
        return np.empty((0, users, order, _STRIP))
    by_strip = _padded(mixing).reshape(users, 2, -1, _STRIP).transpose(2, 0, 1, 3)
    return parts(points).reshape(users, order, 2) @ by_strip


def _for_codes(weights: np.ndarray, top: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Integers w, and a and b such that (2 codes @ w - a) b is ``(codes - top) @ weights``."""
    sizes = np.abs(weights)
    # No weight may pass 16 bits, and no sum 32.
    units = np.maximum(sizes.max(axis=1) / (2**15 - 1), sizes.sum(axis=1) * 2 * top / 2**30)
    rounded = np.rint(weights / np.where(units > 0, units, 1)[:, None]).astype(np.int64)
    return aligned_copy(rounded, np.int16), round(2 * top) * rounded.sum(axis=1), units / 2


def _padded(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows, np.zeros((*rows.shape[:-1], -rows.shape[-1] % _STRIP))], axis=-1)
