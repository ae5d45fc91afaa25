"""Checking a raw file's number of antennas on its samples, where the pilots cannot.

The phase between neighbouring values in the file depends on which two antennas they are from. Its
mean therefore repeats with the true number of antennas, if the data has no short period of its own.
"""

import numpy as np

from ..errors import InputError
from ..io.recordings.captures import Capture
from ..io.recordings.stored import StoredArray
from .settings import Settings

_VALUES = 2**16  # in each of two stretches
_WIDEST = 64  # or four times the stated width, if that is more
_CLEAR = 10  # times what a width explains by chance, and the fewest rows that it needs
_AS_GOOD = 0.9  # a width that explains this share of the most is as good as the best
_TELLING_ROWS = 12  # different rows of pilots, besides two for each user


def check_interleaving(stored: StoredArray, pilots: np.ndarray, settings: Settings) -> None:
    """Refuse a wrong `antennas`. Few or periodic pilots would fit every other row just as well."""
    if settings.samples_per_symbol or settings.data_length:  # pulses and frames have periods too
        return
    if len(np.unique(pilots.round(6), axis=0)) >= _TELLING_ROWS + 2 * pilots.shape[1]:
        return
    capture = Capture(stored, 0)
    # Periodic pilots have a pattern too, so two stretches with room for the pilots must agree.
    rows = min((capture.rows - len(pilots)) // 2, _VALUES // capture.antennas)
    if rows < _CLEAR:
        return
    starts = (capture.rows // 2 - len(pilots) // 2 - rows, (capture.rows + len(pilots)) // 2)
    first, second = (_width(capture.read(start, start + rows)) for start in starts)
    if first == second != capture.antennas:
        raise InputError(
            f"{stored.name} looks like {first} interleaved antennas; check `antennas` and "
            "`format`, or if they are right, save the samples as .npy"
        )


def _width(samples: np.ndarray) -> int:
    """The number of antennas: that of `samples`, unless another clearly fits better."""
    # A DC offset would beat with any tone, and so give a period of its own.
    values, stated = (samples - samples.mean(axis=0)).ravel(), samples.shape[1]
    phasors = np.exp(1j * np.angle(values[1:] * values[:-1].conj()))
    widths = range(1, min(max(4 * stated, _WIDEST), len(values) // _CLEAR) + 1)
    explained = {width: _explained(phasors, width) for width in widths}
    most = max(explained.values())
    good = [width for width in widths if explained[width] >= _AS_GOOD * most]
    if most < _CLEAR * good[0] or (stated in good and stated % good[0]):
        return stated
    return good[0]  # its multiples fit as well


def _explained(phasors: np.ndarray, width: int) -> float:
    """The sum of squares between the columns' means, less what chance would give."""
    rows = len(phasors) // width
    means = phasors[: rows * width].reshape(rows, width).mean(axis=0)
    return float(len(phasors) * means.var() - (width - 1))
