"""Captures, pilots and truth, from arrays laid out as users' tools leave them."""

import numpy as np

from ...errors import InputError
from ...hardware import ADC
from ...modulation import Constellation
from ...narrowband.receivers.base import require_separable
from .arrays import StoredArray

MOST_ANTENNAS = 4096
_BLOCK_SAMPLES = 2**19


class Capture:
    """(T, N) complex samples that stay in their file until they are asked for."""

    def __init__(self, stored: StoredArray, time_axis: int) -> None:
        self.stored, self.name, self._time_axis = stored, stored.name, time_axis
        self._pair_axis = _pair_axis(stored)
        self.rows = stored.shape[time_axis]
        self.antennas = int(np.prod([stored.shape[a] for a in _axes(stored) if a != time_axis]))
        self.block_rows = min(_BLOCK_SAMPLES // self.antennas, 8192)
        self._middle = 0.0
        if (stored.dtype[0] if stored.dtype.names else stored.dtype).kind == "u":
            # Offset binary: zero volts is a power of two, whatever share of the word is used.
            first = self.rows // 2
            mean = self.read(first, min(first + self.block_rows, self.rows)).real.mean()
            self._middle = 2.0 ** np.round(np.log2(mean)) if mean else 0.0

    def read(self, start: int, stop: int) -> np.ndarray:
        values, axis = self.stored.read(self._time_axis, start, stop), self._time_axis
        if self._pair_axis is not None:
            real, imag = np.moveaxis(values, self._pair_axis, 0)
            values, axis = real + 1j * imag, axis - (self._pair_axis < axis)
        samples = np.moveaxis(_unpacked(values), axis, 0).reshape(stop - start, self.antennas)
        samples = np.array(samples, complex, order="C")
        if not np.isfinite(samples).all():
            row, antenna = np.argwhere(~np.isfinite(samples))[0]
            raise InputError(
                f"{self.name} has NaN or infinity at sample {start + row}, antenna {antenna}"
            )
        samples -= self._middle * (1 + 1j)
        return samples


def readings(stored: StoredArray, least_rows: int, antennas: int | None = None) -> list[Capture]:
    """The ways to take `stored` as a capture, the one with more samples than antennas first."""
    if not np.prod(stored.shape):
        raise InputError(f"{stored.name} is empty")
    axes = [0] if stored.time_first else sorted(_axes(stored), key=lambda a: -stored.shape[a])
    size = int(np.prod([stored.shape[axis] for axis in _axes(stored)]))
    if stored.shape[axes[0]] < least_rows:
        raise InputError(
            f"{stored.name} has {stored.shape[axes[0]]} samples, but the pilots and "
            f"one data symbol need {least_rows}"
        )
    widths = {axis: size // stored.shape[axis] for axis in axes if stored.shape[axis] >= least_rows}
    fitting = [a for a, n in widths.items() if n <= MOST_ANTENNAS and antennas in (None, n)]
    if not fitting:
        wanted = f"the model's {antennas}" if antennas else f"at most {MOST_ANTENNAS}"
        raise InputError(f"{stored.name} has shape {stored.shape}, but needs {wanted} antennas")
    return [Capture(stored, axis) for axis in fitting]


def read_pilots(stored: StoredArray, constellation: Constellation) -> np.ndarray:
    """(P, K) pilots from symbols, or from indices into the constellation."""
    if len(stored.shape) not in (1, 2) or not np.prod(stored.shape):
        raise InputError(f"{stored.name} must have shape (pilots, users), got {stored.shape}")
    if np.prod(stored.shape) > 2**22:
        raise InputError(f"{stored.name} has shape {stored.shape}: too large to be the pilots")
    values = _unpacked(stored.read(0, 0, stored.shape[0])).reshape(stored.shape[0], -1)
    if values.dtype.kind not in "iufc" or not np.isfinite(values).all():
        raise InputError(f"{stored.name} must hold finite numbers")
    values = values.T if len(values) < values.shape[1] else values
    whole = values.dtype.kind != "c" and np.all((values >= 0) & (values % 1 == 0))
    if whole and values.max() > 1:
        values = constellation.points[_indices(values, constellation, stored.name)]
    pilots = np.array(values, complex, order="C")
    require_separable(pilots)
    odd = np.all(pilots.view(float) % 2 == 1)
    if odd and np.abs(pilots).max() > 2:
        raise InputError(
            f"{stored.name} holds QAM on odd integers, but the data has unit mean energy; divide "
            f"the pilots by {1 / np.abs(constellation.points.real).min() ** 2:.0f} ** 0.5"
        )
    return pilots


class Truth:
    """What was sent, as indices, symbols or bits."""

    def __init__(
        self, stored: StoredArray, constellation: Constellation, rows: int, users: int
    ) -> None:
        self._stored, self._constellation, self._users = stored, constellation, users
        shapes = {
            (users, rows): 1,
            (rows, users): 0,
            (rows, users, constellation.bits_per_symbol): 0,
        }
        if users == 1:
            shapes[(rows,)] = 0
        if stored.shape not in shapes:
            raise InputError(
                f"{stored.name} has shape {stored.shape}, but there are {rows} data symbols for "
                f"each of {users} users; the truth leaves out the pilots, and --length stops early"
            )
        self._axis = shapes[stored.shape]
        for start in range(0, rows, 2**14):  # a bad value must not surface after the slow work
            self.read(start, min(start + 2**14, rows))

    def read(self, start: int, stop: int) -> np.ndarray:
        """(T, K) indices."""
        name, qam = self._stored.name, self._constellation
        values = np.moveaxis(_unpacked(self._stored.read(self._axis, start, stop)), self._axis, 0)
        if values.ndim == 3:
            if not np.isin(values, (0, 1)).all():
                raise InputError(f"{name} has three axes, so it must hold bits: 0 or 1")
            values = values @ (1 << np.arange(qam.bits_per_symbol)[::-1])
        values = values.reshape(-1, self._users)
        if values.dtype.kind != "c":
            return _indices(values, qam, name)
        indices = qam.nearest(np.nan_to_num(values))
        if not np.allclose(values, qam.points[indices], rtol=0, atol=0.01):
            raise InputError(f"{name} holds symbols that are not {qam.order}-QAM of unit energy")
        return indices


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
    else:
        step = np.full(samples.shape[1], full_scale / 2 ** (bits - 1))
    on_edges = np.mean(np.cos(2 * np.pi * values / step), axis=0) > 0
    levels = (values / step + on_edges / 2)[:, np.ptp(values, axis=0) > 0]
    stray = (np.abs(levels % 1 - 0.5) > 0.1) | (np.abs(levels) > 2 ** (bits - 1))
    if stray.any() and stray.mean() > 0.002:
        raise InputError(
            f"the samples do not lie on the {2**bits} even levels of a {bits}-bit converter; "
            "check --adc-bits and --adc-full-scale, or leave them out"
        )
    return ADC(bits, step * 2 ** (bits - 1)), on_edges * step * (0.5 + 0.5j)


def _indices(values: np.ndarray, constellation: Constellation, name: str) -> np.ndarray:
    if not np.isin(values, np.arange(constellation.order)).all():
        raise InputError(
            f"{name} must hold complex symbols, or indices from 0 to {constellation.order - 1}"
        )
    return values.astype(np.int64)


def _unpacked(values: np.ndarray) -> np.ndarray:
    """Records of two fields, as MATLAB v7.3 and radios store IQ, become complex."""
    names = values.dtype.names
    if names is None or len(names) != 2:
        return values
    real, imag = names[::-1] if names[0].lower() in ("im", "imag", "q") else names
    return values[real] + 1j * values[imag]


def _pair_axis(stored: StoredArray) -> int | None:
    """The axis that holds I and Q, where the numbers themselves are real."""
    shape, dtype = stored.shape, stored.dtype
    if dtype.kind == "c" or len(dtype.names or ()) == 2:
        if len(shape) in (1, 2):
            return None
        raise InputError(f"{stored.name} must have shape (samples, antennas), got {shape}")
    if dtype.kind in "iuf" and len(shape) == 3 and 2 in shape:
        return 2 - shape[::-1].index(2)
    raise InputError(
        f"{stored.name} holds {dtype.name} values of shape {shape}; IQ must be complex, "
        "or real with shape (samples, antennas, 2)"
    )


def _axes(stored: StoredArray) -> list[int]:
    return [axis for axis in range(len(stored.shape)) if axis != _pair_axis(stored)]
