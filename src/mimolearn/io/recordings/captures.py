"""A capture's samples and axes, from arrays laid out as users' tools leave them."""

import numpy as np

from ...errors import InputError
from .stored import StoredArray

MOST_ANTENNAS = 4096
_BLOCK_SAMPLES = 2**19


class Capture:
    """(T, N) complex samples that stay where they are until they are asked for."""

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
            self._middle = 2.0 ** min(round(np.log2(mean)), 63) if mean else 0.0

    def read(self, start: int, stop: int) -> np.ndarray:
        """A new array, which the caller may change."""
        values, axis = self.stored.read(self._time_axis, start, stop), self._time_axis
        middle = self._middle
        if values.dtype.kind == "u" and middle > 2**52:
            # A float64 would lose the last counts. The difference wraps around to its sign.
            values, middle = (values - np.uint64(middle)).astype(np.int64), 0.0
        with np.errstate(invalid="ignore"):  # NaN is refused below
            if self._pair_axis is not None:
                real, imag = np.moveaxis(values, self._pair_axis, 0)
                values, axis = real + 1j * imag, axis - (self._pair_axis < axis)
            samples = np.moveaxis(unpacked(values), axis, 0).reshape(stop - start, self.antennas)
            samples = np.array(samples, complex, order="C")
        if not np.isfinite(samples).all():
            row, antenna = np.argwhere(~np.isfinite(samples))[0]
            raise InputError(
                f"{self.name} has NaN or infinity at sample {start + row}, antenna {antenna}"
            )
        samples -= middle * (1 + 1j)
        return samples


def readings(stored: StoredArray, least_rows: int, antennas: int | None = None) -> list[Capture]:
    """The ways to take `stored` as a capture, the one with more samples than antennas first."""
    if not np.prod(stored.shape):
        raise InputError(f"{stored.name} is empty")
    stored = stored.squeezed(2 if is_complex(stored) else 3)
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


def is_complex(stored: StoredArray) -> bool:
    return stored.dtype.kind == "c" or len(stored.dtype.names or ()) == 2


def unpacked(values: np.ndarray) -> np.ndarray:
    """Records of two fields, as MATLAB v7.3 and radios store IQ, become complex."""
    names = values.dtype.names
    if names is None or len(names) != 2:
        return values
    real, imag = names[::-1] if names[0].lower() in ("im", "imag", "q") else names
    return values[real] + 1j * values[imag]


def _pair_axis(stored: StoredArray) -> int | None:
    """The axis that holds I and Q, where the numbers themselves are real."""
    shape, dtype = stored.shape, stored.dtype
    if is_complex(stored):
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
