"""Running a receiver over a capture, block by block."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import InputError
from ...narrowband.frames import Schedule
from ..choice import is_fitted
from ..source import Block
from . import startup
from .corrections import Samples
from .decisions import LOCK_ROWS, Decided, decided

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_BLOCKS = 8
_PLL_ROWS = 64  # symbols between updates of the phase-locked loop
_PLL_PHASE_GAIN, _PLL_CFO_GAIN = 0.8, 0.2  # a second-order loop that settles in about ten updates


class Playback:
    """Feeds a receiver the pilots and data of a capture, in order. It is a `Source`.

    Parameters
    ----------
    receiver
        If it is fitted, pilots only update it, and only if it has `partial_fit`.
    most : int or None
        The most data symbols to detect.
    auto : bool
        Whether a tracker may get its start from a still receiver, if the pilots are weak.
    confirmed : bool
        Whether the pilots were recognised. If not, the first data must confirm the start.
    """

    lock_advice = (
        "Check `constellation`, that the pilots are on the scale of unit-energy data, whether they "
        "repeat (`data_length`), and where the signal ends (`length`)."
    )

    def __init__(
        self,
        receiver: Any,
        samples: Samples,
        pilots: np.ndarray,
        schedule: Schedule,
        most: int | None,
        *,
        auto: bool,
        confirmed: bool,
    ) -> None:
        self.receiver, self.users = receiver, pilots.shape[1]
        self._samples, self._pilots, self._schedule, self._most = samples, pilots, schedule, most
        self._fitted, self._auto, self._confirmed = is_fitted(receiver), auto, confirmed
        self._phase = self._residual_cfo = 0.0  # the state of the phase-locked loop
        self._latest: deque[np.ndarray] = deque(maxlen=_PLOTTED_BLOCKS)
        self.rows = sum(stop - first for _, first, stop in self._frames())
        self.frame_starts = np.fromiter((start for start, _, _ in self._frames()), np.int64)

    def blocks(self) -> Iterator[Block]:
        for number, (found, lost) in enumerate(self._decisions()):
            if number == 0 and not self._confirmed and lost.all():
                raise InputError(
                    f"the symbols from sample {self._schedule.data_start(0)} fit no constellation: "
                    "the pilots or the model do not match the capture there; check `start`"
                )
            self._latest.append(found.distorted)
            yield Block(found.indices, found.symbols, found.llr, lost)

    def plot(self, evm: np.ndarray) -> "Figure":
        from ...plots.constellations import plot_constellations

        undistorted = np.tile(self.receiver.constellation.points, (self.users, 1))
        points = getattr(self.receiver, "points_", undistorted)
        stored = self._samples.capture.stored
        title = Path(stored.name).name if stored.files else ""
        return plot_constellations(np.concatenate(self._latest), points, evm, title)

    def _frames(self) -> Iterator[tuple[int, int, int]]:
        """The samples at which each frame's pilots start, and its data starts and stops."""
        runs = self._schedule.runs(self._samples.capture.rows, self._most)
        for frame, (first, stop) in enumerate(runs):
            yield first - self._schedule.pilots_before(frame), first, stop

    def _decisions(self) -> Iterator[Decided]:
        samples = self._samples
        size = max(samples.capture.block_rows // LOCK_ROWS, 1) * LOCK_ROWS
        for frame, (start, first, stop) in enumerate(self._frames()):
            if frame == 0 and not self._fitted:
                for early in self._begin(samples.read(start, first), first, stop):
                    first += len(early.detection.indices)
                    yield early
            elif start < first:
                self._update(samples.read(start, first), self._pilots[: first - start])
            for top in range(first, stop, size):
                data = samples.read(top, min(top + size, stop))
                if samples.cfo and not hasattr(self.receiver, "track_all"):
                    yield from self._phase_locked(data)
                else:
                    yield from decided(self.receiver, data)

    def _begin(self, received: np.ndarray, first: int, stop: int) -> list[Decided]:
        """Fit, and return the decisions on any data that the start used up."""

        def head(rows: int) -> np.ndarray:
            return self._samples.read(first, min(first + rows, stop))

        self.receiver.fit(received, self._pilots)
        if hasattr(self.receiver, "refine") and not self._samples.cfo:
            startup.refine(self.receiver, head)
        if not (self._auto and startup.are_weak(self._pilots, self.receiver.constellation)):
            return []
        self.receiver, early = startup.best_start(self.receiver, received, self._pilots, head)
        return early

    def _update(self, received: np.ndarray, pilots: np.ndarray) -> None:
        if hasattr(self.receiver, "partial_fit"):
            self.receiver.partial_fit(received, pilots)
        elif not self._fitted:
            self.receiver.fit(received, pilots)
        else:
            self._phase += self._residual_cfo * len(pilots)
            return
        # The new channel holds the phase up to the middle of the pilots.
        self._phase = self._residual_cfo * len(pilots) / 2

    def _phase_locked(self, data: np.ndarray) -> Iterator[Decided]:
        """Pilots measure the CFO too roughly for a still receiver, so decisions correct it."""
        points = self.receiver.constellation.points
        for row in range(0, len(data), _PLL_ROWS):
            piece = data[row : row + _PLL_ROWS]
            back = np.exp(-1j * (self._phase + self._residual_cfo * np.arange(len(piece))))
            for each in decided(self.receiver, piece * back[:, None]):
                error = np.angle(np.vdot(points[each.detection.indices], each.detection.symbols))
                error *= len(piece) / _PLL_ROWS
                self._phase += self._residual_cfo * len(piece) + _PLL_PHASE_GAIN * error
                self._residual_cfo += _PLL_CFO_GAIN * error / _PLL_ROWS
                yield each
