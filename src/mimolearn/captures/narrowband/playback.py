"""Running a receiver over a capture, block by block."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import InputError
from ...inference.evidence import Detection
from ...inference.lock import Loss
from ...narrowband.frames import Schedule
from ..choice import is_fitted
from ..source import Block
from .corrections import Samples
from .decisions import PhaseLoop, decided

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_ROWS = 2048
_REFINE_ROWS = 2048
_CONFIRMING_ROWS = 256  # of data, which must fit if the pilots could not be searched for
_HELD_ROWS = 2**18  # the most that wait for the next pilots' verdict, which bounds the memory
_SLIP_DOUBT = 0.5  # a slip lies anywhere in its frame

_ADVICE: dict[int, str] = {
    Loss.NOISE: "Noise, interference or distortion leaves too little margin for `constellation`.",
    Loss.MISFIT: "The samples stopped fitting the model, as after a burst, a step in gain or "
    "phase, or a new interferer. If that is from the start, check `constellation` and the pilots' "
    "scale; if it recurs, whether the pilots repeat (`data_length`).",
    Loss.SILENCE: "The signal stops there, or samples were dropped; `length` says where it ends.",
    Loss.SLIP: "The phase jumped or went unseen, and only pilots can rule out a slip.",
    Loss.PILOTS: "The next pilots contradict that frame's decisions: its phase or timing slipped.",
    Loss.ALIAS: "The pilots fit another start or carrier offset as well; give `start` or "
    "`carrier_offset`.",
    Loss.ABSENT: "Those users' pilots were not heard: they are too weak, or sent other pilots.",
}


class Playback:
    """Feeds a receiver the pilots and data of a capture, in order. It is a `Source`.

    Parameters
    ----------
    receiver
        If it is fitted, pilots only update it, and only if it has `partial_fit`.
    most : int or None
        The most data symbols to detect.
    confirmed : bool
        Whether the pilots were recognised. If not, the first data must confirm the start.
    doubts : array of shape (K,)
        The `Loss` that marks all of a user's decisions, or 0.
    """

    lock_advice: dict[int, str] = _ADVICE

    def __init__(
        self,
        receiver: Any,
        samples: Samples,
        pilots: np.ndarray,
        schedule: Schedule,
        most: int | None,
        *,
        confirmed: bool,
        doubts: np.ndarray,
    ) -> None:
        self.receiver, self.users = receiver, pilots.shape[1]
        self._samples, self._pilots, self._schedule, self._most = samples, pilots, schedule, most
        self._fitted, self._confirmed, self._doubts = is_fitted(receiver), confirmed, doubts
        self._loop = PhaseLoop() if samples.cfo else None
        self._latest = np.empty((0, self.users), complex)
        self.rows = sum(stop - first for _, first, stop in self._frames())
        self.frame_starts = np.fromiter((start for start, _, _ in self._frames()), np.int64)

    def blocks(self) -> Iterator[Block]:
        for number, found in enumerate(self._decisions()):
            assert found.lost is not None
            if number == 0 and not self._confirmed:
                self._confirm(found.lost[:_CONFIRMING_ROWS])
            self._latest = np.vstack([self._latest, found.distorted[-_PLOTTED_ROWS:]])[
                -_PLOTTED_ROWS:
            ]
            lost = np.where(self._doubts, self._doubts, found.lost)
            yield Block(found.indices, found.symbols, found.llr, lost)

    def plot(self, evm: np.ndarray) -> "Figure":
        from ...plots.constellations import plot_constellations

        undistorted = np.tile(self.receiver.constellation.points, (self.users, 1))
        points = getattr(self.receiver, "points_", undistorted)
        return plot_constellations(self._latest, points, evm, self._samples.capture.stored.title)

    def _frames(self) -> Iterator[tuple[int, int, int]]:
        """The samples at which each frame's pilots start, and its data starts and stops."""
        runs = self._schedule.runs(self._samples.capture.rows, self._most)
        for frame, (first, stop) in enumerate(runs):
            yield first - self._schedule.pilots_before(frame), first, stop

    def _confirm(self, lost: np.ndarray) -> None:
        if np.all(np.mean((lost == Loss.MISFIT) | (lost == Loss.SILENCE), axis=0) > 0.5):
            raise InputError(
                f"the symbols from sample {self._schedule.data_start(0)} fit no constellation: "
                "the pilots or the model do not match the capture there; check `start`"
            )

    def _decisions(self) -> Iterator[Detection]:
        """A frame's decisions wait for the next pilots, which may contradict them."""
        samples, size = self._samples, self._samples.capture.block_rows
        most_held = -(-_HELD_ROWS // size) if self._schedule.data_length else 0
        held: deque[Detection] = deque()
        for frame, (start, first, stop) in enumerate(self._frames()):
            received, pilots = samples.read(start, first), self._pilots[: first - start]
            if frame:
                yield from self._checked(held, received, pilots)
            self._learn(received, pilots, frame)
            if hasattr(self.receiver, "refine") and not (frame or self._fitted or self._loop):
                self.receiver.refine(samples.read(first, min(first + _REFINE_ROWS, stop)))
            for top in range(first, stop, size):
                data = samples.read(top, min(top + size, stop))
                held.append((self._loop.decided if self._loop else decided)(self.receiver, data))
                if len(held) > most_held:
                    yield held.popleft()
        # Pilots that end the capture start no frame, but still judge the last one.
        count = min(self._schedule.repilot_length, samples.capture.rows - stop) * bool(held)
        if count and stop - first == self._schedule.data_length:
            yield from self._checked(held, samples.read(stop, stop + count), self._pilots[:count])
        yield from held

    def _checked(
        self, held: deque[Detection], received: np.ndarray, pilots: np.ndarray
    ) -> Iterator[Detection]:
        wrong = np.zeros(self.users, bool)
        if received.any() and hasattr(self.receiver, "contradicted_by"):
            seen = self._loop.turned_back(received) if self._loop else received
            wrong = self.receiver.contradicted_by(seen, pilots)
        while held:
            found = held.popleft()
            if wrong.any():
                assert found.lost is not None
                lost = np.where(wrong & (found.lost == 0), np.uint8(Loss.PILOTS), found.lost)
                found = found.doubted(_SLIP_DOUBT * wrong[None], lost)
            yield found

    def _learn(self, received: np.ndarray, pilots: np.ndarray, frame: int) -> None:
        receiver, known = self.receiver, {}
        if (offset := self._samples.carrier_offset) is not None:
            # A tracker knows better by now; a receiver that starts anew does not.
            known = {} if frame and hasattr(receiver, "partial_fit") else {"carrier_offset": offset}
        if frame and not received.any():  # they were dropped
            method = "partial_fit" if hasattr(receiver, "track") else ""
        elif (frame or self._fitted) and hasattr(receiver, "partial_fit"):
            method = "partial_fit"
        else:
            method = "pass_pilots" if self._fitted else "fit"
        learns = hasattr(receiver, method) and (len(pilots) > 0 or bool(known))
        if learns:
            getattr(receiver, method)(received, pilots, **known)
        if self._loop and learns and method != "pass_pilots":
            self._loop.phase = self._loop.cfo * len(pilots) / 2  # the fit holds it to their middle
        elif self._loop:
            self._loop.phase += self._loop.cfo * len(pilots)
