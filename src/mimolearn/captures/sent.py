"""What the users sent: the pilots and the truth, as indices, symbols or bits."""

import numpy as np

from ..errors import InputError
from ..io.recordings.captures import is_complex, unpacked
from ..io.recordings.stored import StoredArray
from ..modulation import Constellation
from ..narrowband.receivers.base import require_separable

_MOST_PILOT_VALUES = 2**22  # a larger array is the capture, given by mistake
_CHECKED_ROWS = 2**14  # of the truth at once


def read_pilots(stored: StoredArray, constellation: Constellation) -> np.ndarray:
    """(P, K) pilots from symbols, or from indices into the constellation."""
    if stored.shape[-1:] != (2,) or is_complex(stored):  # or else it may be one user's I and Q
        stored = stored.squeezed(2)
    if len(stored.shape) not in (1, 2) or not np.prod(stored.shape):
        raise InputError(f"{stored.name} must have shape (pilots, users), got {stored.shape}")
    if np.prod(stored.shape) > _MOST_PILOT_VALUES:
        raise InputError(f"{stored.name} has shape {stored.shape}: too large to be the pilots")
    values = unpacked(stored.read(0, 0, stored.shape[0])).reshape(stored.shape[0], -1)
    if values.dtype.kind not in "iufc" or not np.isfinite(values).all():
        raise InputError(f"{stored.name} must hold finite numbers")
    values = values.T if len(values) < values.shape[1] else values
    whole = values.dtype.kind != "c" and np.all((values >= 0) & (values % 1 == 0))
    # Otherwise zeros and ones are amplitudes, as of users who send in turn.
    if whole and (values.max() > 1 or _are_bpsk_indices(values, constellation)):
        values = constellation.points[_indices(values, constellation, stored.name)]
    pilots = np.array(values, complex, order="C")
    require_separable(pilots)
    odd = np.all(pilots.view(float) % 2 == 1)
    if odd and constellation.is_square and np.abs(pilots).max() > 2:
        raise InputError(
            f"{stored.name} holds QAM on odd integers, but the data has unit mean energy; divide "
            f"the pilots by {1 / np.abs(constellation.points.real).min() ** 2:.0f} ** 0.5"
        )
    return pilots


def _are_bpsk_indices(values: np.ndarray, constellation: Constellation) -> bool:
    """Whether these zeros and ones are anything but one user's 1 in each row."""
    return constellation.is_real and not np.all(values.sum(axis=1) == 1)


class Truth:
    """What was sent, as indices, symbols or bits."""

    def __init__(
        self, stored: StoredArray, constellation: Constellation, rows: int, users: int
    ) -> None:
        shapes = {
            (users, rows): 1,
            (rows, users): 0,
            (rows, users, constellation.bits_per_symbol): 0,
        }
        if users == 1:
            shapes[(rows,)] = 0
        stored = next((s for s in map(stored.squeezed, (3, 2)) if s.shape in shapes), stored)
        if stored.shape not in shapes:
            raise InputError(
                f"{stored.name} has shape {stored.shape}, but there are {rows} data symbols for "
                f"each of {users} users; the truth leaves out the pilots, and `length` stops early"
            )
        self._stored, self._constellation, self._users = stored, constellation, users
        self._axis = shapes[stored.shape]
        head = unpacked(stored.read(self._axis, 0, min(rows, _CHECKED_ROWS)))
        # BPSK symbols are often stored as real numbers, which only their signs tell from indices.
        self._signed = constellation.is_real and head.dtype.kind in "if" and bool(np.any(head < 0))
        # A bad value must not surface after the slow work.
        for start in range(0, rows, _CHECKED_ROWS):
            self.read(start, min(start + _CHECKED_ROWS, rows))

    def read(self, start: int, stop: int) -> np.ndarray:
        """(T, K) indices."""
        name, qam = self._stored.name, self._constellation
        values = np.moveaxis(unpacked(self._stored.read(self._axis, start, stop)), self._axis, 0)
        if values.ndim == 3:
            if not np.isin(values, (0, 1)).all():
                raise InputError(f"{name} has three axes, so it must hold bits: 0 or 1")
            values = values @ (1 << np.arange(qam.bits_per_symbol)[::-1])
        values = values.reshape(-1, self._users)
        if values.dtype.kind != "c" and not self._signed:
            return _indices(values, qam, name)
        indices = qam.nearest(np.nan_to_num(values))
        if not np.allclose(values, qam.points[indices], rtol=0, atol=0.01):
            raise InputError(f"{name} holds symbols that are not {qam.name} of unit energy")
        return indices


def _indices(values: np.ndarray, constellation: Constellation, name: str) -> np.ndarray:
    if not np.isin(values, np.arange(constellation.order)).all():
        raise InputError(
            f"{name} must hold complex symbols, or indices from 0 to {constellation.order - 1}"
        )
    return values.astype(np.int64)
