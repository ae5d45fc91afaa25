"""Running a receiver over a capture, block by block."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..inference.evidence import Detection
from ..io.recordings.captures import Capture
from ..modulation import Constellation
from ..narrowband.receivers import HardwareAwareReceiver, TrackingReceiver

_WATCHED = 256  # symbols between looks at the lock
_PHASE_BLOCK = 64
_GARBAGE = 0.14  # mean squared error, in squared point spacings; random estimates give 1/6 or more


class Layout(NamedTuple):
    """`pilots` from sample `start`, then data; after each `data_length`, `repilots` again."""

    start: int
    pilots: int
    data_length: int | None
    repilots: int

    def runs(self, rows: int, most: int | None) -> Iterator[tuple[int, int]]:
        """First and last-plus-one sample of each run of data, up to `most` symbols in all."""
        first, left = self.start + self.pilots, most or rows
        while first < rows and left:
            count = min(self.data_length or rows, rows - first, left)
            yield first, first + count
            first, left = first + count + self.repilots, left - count


@dataclass
class Samples:
    """A capture as the receiver should see it: shifted, then turned back by the carrier offset."""

    capture: Capture
    origin: int
    shift: np.ndarray | complex = 0j
    turn: float = 0.0

    def read(self, start: int, stop: int) -> np.ndarray:
        samples = self.capture.read(start, stop)
        samples += self.shift
        if self.turn:
            samples *= np.exp(-1j * self.turn * (np.arange(start, stop) - self.origin))[:, None]
        return samples

    def data_mean(self, pilots: int) -> np.ndarray:
        """Each antenna's DC offset, from the data; zero if chance could explain the mean."""
        first = self.origin + pilots
        stop = min(first + 4 * self.capture.block_rows, self.capture.rows)
        data = self.capture.read(min(first, stop - 1), stop)
        data = data[data.any(axis=1)]  # padding carries no offset
        if len(data) < 16:
            return np.zeros(self.capture.antennas, complex)
        mean = data.mean(axis=0) + self.shift
        return mean * (len(data) * np.sum(np.abs(mean) ** 2) > 8 * data.var(axis=0).sum())

    def remove_carrier(self, turn: float, pilots: np.ndarray, qam: Constellation) -> None:
        """DC offsets arise after the mixer, so they go first or they would start to rotate."""
        pilots = pilots[: max(512, 8 * pilots.shape[1])]
        turned = pilots * np.exp(1j * turn * np.arange(len(pilots)))[:, None]
        if shows_dc(turned):
            received = self.read(self.origin, self.origin + len(pilots))
            offset = HardwareAwareReceiver(qam).fit(received, turned).offset_
        else:
            offset = self.data_mean(len(pilots))
        self.shift, self.turn = self.shift - offset, turn


class Block(NamedTuple):
    """Decisions on consecutive data symbols."""

    detection: Detection
    lost: np.ndarray  # (K,) bool: users whose decisions cannot be trusted


class Playback:
    """Feeds a receiver the pilots and data of a capture, in order.

    Parameters
    ----------
    receiver
        Fitted if `fitted`; it is then only updated, where it has `partial_fit`.
    adapt : bool
        Whether a tracker may get its start from a still receiver, if the pilots are weak.
    """

    def __init__(
        self, receiver: Any, samples: Samples, pilots: np.ndarray, *, fitted: bool, adapt: bool
    ) -> None:
        self.receiver, self.samples, self.pilots = receiver, samples, pilots
        self._fitted, self._adapt = fitted, adapt
        self._phase = self._rate = 0.0  # of the offset that is left, for a still receiver
        self.tracking = isinstance(receiver, TrackingReceiver)

    def blocks(self, layout: Layout, most: int | None = None) -> Iterator[Block]:
        capture = self.samples.capture
        for frame, (first, stop) in enumerate(layout.runs(capture.rows, most)):
            count = layout.repilots if frame else layout.pilots
            received = self.samples.read(first - count, first) if count else None
            if frame == 0 and not self._fitted:
                for block in self._begin(received, first, stop):
                    first += len(block.detection.indices)
                    yield block
            elif count:
                self._update(received, self.pilots[:count])
            size = max(capture.block_rows // _WATCHED, 1) * _WATCHED
            for top in range(first, stop, size):
                data = self.samples.read(top, min(top + size, stop))
                if self.samples.turn and not self.tracking:
                    yield from self._following_phase(data)
                else:
                    yield from _decided(self.receiver, data)

    def _update(self, received: np.ndarray | None, pilots: np.ndarray) -> None:
        if hasattr(self.receiver, "partial_fit"):
            self.receiver.partial_fit(received, pilots)
        elif not self._fitted:
            self.receiver.fit(received, pilots)
        else:
            self._phase += self._rate * len(pilots)
            return
        self._phase = self._rate * len(pilots) / 2  # the channel has taken up the phase so far

    def _begin(self, received: Any, first: int, stop: int) -> list[Block]:
        """Fit, and return the blocks of any data that the start used up."""
        receiver, qam = self.receiver, self.receiver.constellation
        receiver.fit(received, self.pilots)
        if isinstance(receiver, HardwareAwareReceiver) and not self.samples.turn:
            receiver.refine(
                _until_silence(receiver, self.samples.read(first, min(first + 2048, stop)))
            )
        if not (self._adapt and _weak(self.pilots, qam)):
            return []
        # A still receiver, refined on the first data, finds what weak pilots do not show, and its
        # decisions are then the tracker's pilots. That fails if the channel moves fast: try both.
        lead = max(128, 4 * qam.order, 8 * self.pilots.shape[1])
        data = self.samples.read(first, min(first + 2 * lead + 512, stop))
        data = _until_silence(HardwareAwareReceiver(qam).fit(received, self.pilots), data)
        trials = [self._handed_over(received, data, rows) for rows in (2 * lead, lead)]
        trials.append((receiver, list(_decided(receiver, data))))
        # Wrong rings can fit almost as well as right ones, so a later trial must clearly win.
        scatters = [_scatter(blocks, qam) * 1.15**rank for rank, (_, blocks) in enumerate(trials)]
        self.receiver, blocks = trials[int(np.argmin(scatters))]
        return blocks

    def _handed_over(
        self, received: np.ndarray, data: np.ndarray, lead: int
    ) -> tuple[TrackingReceiver, list[Block]]:
        tracker, qam = copy.deepcopy(self.receiver), self.receiver.constellation
        still = HardwareAwareReceiver(qam, tracker.adc).fit(received, self.pilots)
        blocks = list(_decided(still.refine(data[:lead]), data[:lead]))
        decided = qam.points[np.concatenate([block.detection.indices for block in blocks])]
        if len(decided) >= 4 * decided.shape[1] and np.linalg.cond(decided) < 100:
            tracker.fit(data[:lead], decided)
        else:
            tracker.track(data[:lead])
        return tracker, [*blocks, *_decided(tracker, data[lead:])]

    def _following_phase(self, data: np.ndarray) -> Iterator[Block]:
        """Pilots measure an offset too roughly for a still receiver, so decisions correct it."""
        qam = self.receiver.constellation
        phase, rate = self._phase, self._rate
        for row in range(0, len(data), _PHASE_BLOCK):
            piece = data[row : row + _PHASE_BLOCK]
            back = np.exp(-1j * (phase + rate * np.arange(len(piece))))
            for block in _decided(self.receiver, piece * back[:, None]):
                found = block.detection
                error = np.angle(np.vdot(qam.points[found.indices], found.symbols))
                error *= len(piece) / _PHASE_BLOCK
                phase += rate * len(piece) + 0.8 * error
                rate += 0.2 * error / _PHASE_BLOCK
                yield block
        self._phase, self._rate = phase, rate


def shows_dc(pilots: np.ndarray) -> bool:
    """Whether pilots can tell a DC offset from a channel. A constant column, say, cannot."""
    ones = np.ones(len(pilots))
    if len(pilots) < pilots.shape[1] + 3 or np.linalg.cond(pilots) > 1e3:
        return False
    return bool(np.mean(np.abs(ones - pilots @ np.linalg.lstsq(pilots, ones)[0]) ** 2) > 0.1)


def squared_errors(found: Detection, qam: Constellation) -> np.ndarray:
    """(T, K) squared distances of the estimates from their decisions."""
    return np.abs(found.symbols - qam.points[found.indices]) ** 2


def _weak(pilots: np.ndarray, qam: Constellation) -> bool:
    """Whether the pilots are few, or leave some of the data's amplitudes unseen."""
    sizes, rings = np.abs(pilots), np.abs(qam.points)
    narrow = (sizes.min(axis=0) > 2 * rings.min()) | (sizes.max(axis=0) < 0.8 * rings.max())
    return bool(len(pilots) < 3 * pilots.shape[1] or narrow.any())


def _until_silence(receiver: HardwareAwareReceiver, data: np.ndarray) -> np.ndarray:
    """Noise after the end of a short burst must not be learned as an inner ring."""
    power = np.mean(np.abs(receiver.detect_all(data).distorted) ** 2, axis=1)
    means = power[: len(power) // 16 * 16].reshape(-1, 16).mean(axis=1)
    silent = np.flatnonzero(means < 0.25)
    return data[: 16 * max(silent[0] - 1, 1)] if len(silent) else data


def _scatter(blocks: list[Block], qam: Constellation) -> float:
    return float(np.concatenate([squared_errors(b.detection, qam) for b in blocks]).mean())


def _decided(receiver: Any, data: np.ndarray) -> Iterator[Block]:
    if not len(data):
        return
    qam = receiver.constellation
    for piece in np.array_split(data, -(-len(data) // _WATCHED)):
        if isinstance(receiver, TrackingReceiver):
            yield Block(receiver.track_all(piece), ~receiver.locked_users_)
            continue
        if isinstance(receiver, HardwareAwareReceiver):
            found = receiver.detect_all(piece)
            spacing = np.median(receiver.model_.alphabets.gaps(), axis=1)
        else:
            symbols = receiver.equalize(piece)
            found = Detection(qam.nearest(symbols), symbols, receiver.llr(piece), symbols)
            spacing = 2 * np.abs(qam.points.real).min()
        limit = _GARBAGE * spacing**2 * (1 + 2 / np.sqrt(len(piece)))
        yield Block(found, squared_errors(found, qam).mean(axis=0) > limit)
