"""What the OFDM receivers share: their input checks and their result."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import as_numbers, complex_matrix, parts, real_number
from ...errors import InputError
from ...modulation import Constellation, predicted_errors
from ...state import saved
from ..grid import Grid, checked_grid
from .amplifiers import Amplifiers
from .bent_points import BentPoints
from .confidence import judged, most_ser
from .frame import FrameModel
from .precoding import DESPREADING_PASSES
from .symbols import Estimates

MOST_SAMPLES = 2**25  # in a frame, over all antennas; a receiver needs about 200 bytes for each
# The weight of the chance that users' decisions are wrong together, so that cancelling them has
# not helped. Tuned for the tails of the LLRs on loaded arrays.
_WRONG_TOGETHER = 0.1
_SINGLE_RANGE = 1e-9, 1e9  # of samples whose powers and their inverses fit in single precision


@dataclass(frozen=True, eq=False)
class Reception:
    """What a receiver makes of one frame, whose D data positions run by symbol, then frequency.

    Attributes
    ----------
    indices : integer array of shape (D, K)
    symbols : complex array of shape (D, K)
        Unbiased estimates of what went into the amplifiers.
    llr : array of shape (D, K, bits)
        log P(1)/P(0).
    predicted_ser : array of shape (K,)
        As the LLRs expect it.
    locked : bool array of shape (K,)
        False where a user's symbols contradict the model, its phase may have slipped, or its
        predicted SER passes 0.25. Its LLRs may then be wrong too.
    carrier_offset : array of shape (K,)
        In cycles a sample; times the FFT's size, that is subcarriers.
    linear_symbols : complex array of shape (D, K)
        The estimates before any hardware was allowed for.
    amplifiers : Amplifiers
        As learned: `gain()` at `amplitudes`, `distortion()` and `image`.
    """

    indices: np.ndarray
    symbols: np.ndarray
    llr: np.ndarray
    predicted_ser: np.ndarray
    locked: np.ndarray
    carrier_offset: np.ndarray
    linear_symbols: np.ndarray
    amplifiers: Amplifiers


@saved(grid=Grid)
class Receiver(ABC):
    """Recovers the users' symbols from one frame's time samples."""

    _despreading_passes = DESPREADING_PASSES

    def __init__(self, grid: Grid) -> None:
        self.grid = checked_grid(grid)

    def __repr__(self) -> str:
        return f"ofdm.{type(self).__name__}({self.grid})"

    @property
    def constellation(self) -> Constellation:
        return self.grid.constellation

    def with_grid(self, grid: Grid) -> Self:
        """A receiver for another slot of the same users, with all that this one has learned."""
        if checked_grid(grid).users != self.grid.users:
            raise InputError(f"grid has {grid.users} users, but the receiver has {self.grid.users}")
        other = copy.copy(self)
        other.grid = grid
        return other

    @abstractmethod
    def receive(self, received: ArrayLike, *, carrier_offset: float = 0.0) -> Reception:
        """Detect one frame. The receiver stays as it was.

        Parameters
        ----------
        received : complex array of shape (grid.length, N)
            From the frame's first sample, give or take the prefix.
        carrier_offset : float
            In cycles a sample. It is needed only beyond half a subcarrier, and only that roughly.
        """

    def _checked(self, received: ArrayLike, carrier_offset: float) -> tuple[np.ndarray, np.ndarray]:
        """The samples in the precision to work in, and which antennas carry a signal."""
        real_number(carrier_offset, "carrier_offset", least=-0.5, most=0.5)
        array = as_numbers(received, "received")
        if array.size > MOST_SAMPLES:
            raise InputError(f"received has shape {array.shape}: over {MOST_SAMPLES:,} samples")
        array = complex_matrix(array, "received", "samples, antennas", dtype=None)
        if len(array) != self.grid.length:
            raise InputError(
                f"received must have shape (samples, antennas) with the grid's {self.grid.length} "
                f"samples, got {array.shape}; mimolearn.detect finds the frames in a longer capture"
            )
        live = np.any(array[:: len(array) // 64 + 1] != array[0], axis=0)
        live[~live] = np.any(array[:, ~live] != array[0, ~live], axis=0)
        if not live.any():
            raise InputError("received holds no signal: every antenna is constant")
        fits = _SINGLE_RANGE[0] < np.abs(parts(array)).max() < _SINGLE_RANGE[1]
        return array if fits else array.astype(complex, copy=False), live

    def _reception(
        self,
        received: ArrayLike,
        model: FrameModel,
        estimates: Estimates,
        linear: Estimates,
        amplifiers: Amplifiers,
        crowding: np.ndarray | None = None,
        points: BentPoints | None = None,
    ) -> Reception:
        """The result, in the precision of `received`.

        `crowding` is the variance that cancelling the other users' decisions has removed. `points`
        reads the estimates in the constellation's place.
        """
        single = as_numbers(received, "received").dtype.char in "fF"
        dtype, qam = np.complex64 if single else np.complex128, self.constellation
        elements = model.elements
        estimates, fits = judged(model, elements.despread(estimates, self._despreading_passes))
        linear = elements.despread(linear, 1)
        symbols, variance, before = (
            np.ascontiguousarray(each[:, model.elements.data].T)
            for each in (*estimates, linear.symbols)
        )
        reader = points or qam
        indices, llr = reader.nearest(symbols), reader.llr(symbols, variance)
        if crowding is not None:
            if self.grid.transform_precoding:
                counts = np.maximum(elements.data.sum(axis=1, keepdims=True), 1)
                crowding = elements.data * crowding.sum(axis=2, keepdims=True) / counts
            llr = _mixed(llr, reader.llr(symbols, variance + crowding[:, model.elements.data].T))
        predicted_ser = predicted_errors(llr, qam.bits(indices)).mean(axis=0)
        return Reception(
            indices,
            symbols.astype(dtype, copy=False),
            llr.astype(np.float32 if single else np.float64, copy=False),
            predicted_ser,
            fits & (predicted_ser < most_ser(model)),
            model.windows.carrier_offset + model.oscillators.rate,
            before.astype(dtype, copy=False),
            amplifiers,
        )


def _mixed(sharp: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """The LLRs of a mixture of two posteriors, in which `wide` gives the heavy tail."""
    # Both are taken over the larger of their smaller probabilities, so that nothing underflows.
    sizes = np.abs(sharp), np.abs(wide)
    agree = np.signbit(sharp) == np.signbit(wide)
    least = np.minimum(*sizes) * agree
    chances, against = np.zeros_like(sharp), np.zeros_like(sharp)
    for share, size, along in zip(
        (1 - _WRONG_TOGETHER, _WRONG_TOGETHER), sizes, (True, agree), strict=True
    ):
        odds = np.exp(-size)
        likely = share / (1 + odds)
        chances += likely * np.where(along, 1, odds)
        against += likely * np.where(along, np.exp(least - size), 1)
    return np.copysign(1, sharp) * (least + np.log(chances / against))
