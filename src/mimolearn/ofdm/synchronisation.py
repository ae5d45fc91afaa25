"""Finding every frame of a grid in a capture, block by block."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaincc

from ..errors import InputError
from .grid import Grid
from .receivers.lmmse import LMMSE
from .receivers.offsets import common_offset
from .signature import Signature, strongest_streams

_LEAST_BLOCK = 2**14  # starts that are tried at once
# Nats. A candidate is the best of some thousand starts, so chance passes one in 100,000 of them.
_CERTAIN = 24.0
_OVERWHELMING = 200.0  # nats that a frame at another offset, or mirrored, does not reach
_PROMISING = 20.0  # a score that noise alone seldom reaches
_PRESENT = 8.0  # nats at which a user of a certain frame is heard well enough to time it
_CLEARLY_BETTER = 1.3  # the factor by which another whole subcarrier of offset must fit better
_MISTUNED = 0.3  # subcarriers by which an offset must differ for the pilots to be sought again
# A frame that the capture's start has cut can pass for a whole one that lacks a user. This breaks
# the tie.
_CUT_BONUS = 1.05
_RIVAL = 0.5  # of a frame's score: another start this good may be the right one


class Recording(Protocol):
    """Samples that are read in pieces."""

    name: str
    rows: int
    antennas: int

    def read(self, start: int, stop: int) -> np.ndarray:
        """The (stop - start, antennas) complex samples."""


class Frame(NamedTuple):
    """A frame that was found. It is whole if it lies inside the capture."""

    start: int
    carrier_offset: float  # in cycles a sample, to within half a subcarrier
    surprise: float  # minus the log of the chance that other samples fit the pilots as well
    ambiguous: bool  # whether a user is missing, so that another start fits about as well


def padded(capture: Recording, start: int, stop: int) -> np.ndarray:
    """The capture's samples, and zeros beyond its ends."""
    samples = np.zeros((stop - start, capture.antennas), complex)
    first, last = max(start, 0), min(stop, capture.rows)
    if first < last:
        samples[first - start : last - start] = capture.read(first, last)
    return samples


class FrameSearch:
    """Searches a capture from sample `first` on, in memory that does not grow with it."""

    def __init__(self, grid: Grid, capture: Recording, first: int = 0) -> None:
        self.grid, self.capture, self.first = grid, capture, first
        self.signature = Signature(grid)
        self._block = max(4 * grid.length, _LEAST_BLOCK)
        self._loudest = 0.0, first

    def frames(
        self, carrier_offset: float = 0.0, advance: Callable[[int], object] = lambda count: None
    ) -> Iterator[Frame]:
        """The frames in order, cut ones included, or an InputError that says why there is none.

        `advance` is told of each block of samples that has been searched.
        """
        frames = self._scan(carrier_offset, advance)
        first = next(frames, None)
        if first is None or first.surprise < _OVERWHELMING:
            near = self._loudest[1] if first is None else first.start
            offset = self._best_offset(near, first.carrier_offset if first else carrier_offset)
            if offset is not None:
                others = self._scan(offset, lambda count: None)
                other = next(others, None)
                if other is not None and (first is None or other.surprise > first.surprise):
                    first, frames = other, others
        if first is None:
            raise InputError(
                f"no frame of this grid is in {self.capture.name}; check that the grid is this "
                "capture's, that its subcarriers rise in frequency with DC in the middle, and that "
                f"a symbol takes {self.grid.fft_size} samples without its prefix"
            )
        yield first
        yield from frames

    def is_whole(self, frame: Frame) -> bool:
        return self.first <= frame.start <= self.capture.rows - self.grid.length

    def _scan(self, carrier_offset: float, advance: Callable[[int], object]) -> Iterator[Frame]:
        grid, spread, rows = self.grid, self.signature.spread, self.capture.rows
        begin = free = self.first - grid.length + grid.fft_size
        while begin < rows - grid.fft_size:
            # A frame's length further, so that a sidelobe here meets the peak that it belongs to.
            end = min(begin + self._block, rows)
            samples = self._read(begin - spread, end + 2 * grid.length)
            found = self._in_block(samples, begin - spread, free, carrier_offset)
            for frame in sorted(frame for frame in found if frame.start < end):
                free, carrier_offset = frame.start + grid.length - spread, frame.carrier_offset
                # Paths cannot be timed more closely than they spread.
                inside = min(max(frame.start, self.first), rows - grid.length)
                yield frame._replace(start=inside) if abs(inside - frame.start) <= spread else frame
            advance(end - max(begin, self.first))
            begin = end

    def _read(self, start: int, stop: int) -> np.ndarray:
        samples = padded(self.capture, start, stop)
        samples[: max(self.first - start, 0)] = 0
        running = np.cumsum(np.sum(np.abs(np.diff(samples, axis=0)) ** 2, axis=1))
        energy = running[self.grid.length :] - running[: -self.grid.length]
        self._loudest = max(self._loudest, (energy.max(), start + int(energy.argmax())))
        return samples

    def _in_block(
        self, samples: np.ndarray, origin: int, free: int, carrier_offset: float
    ) -> Iterator[Frame]:
        """The frames that start from `free` on, best first. `samples` start at `origin`."""
        signature, length = self.signature, self.grid.length
        streams = strongest_streams(samples)
        if not streams.size:
            return
        profiles = signature.profiles(streams, carrier_offset)
        # Starts that overlap no frame found so far, and how much each is favoured.
        vacant = np.ones(profiles.shape[1])
        vacant[: max(self.first - origin - signature.spread, 0)] = _CUT_BONUS
        vacant[: max(free - origin, 0)] = 0
        scores = signature.scores(streams, profiles) * vacant
        untried = scores.copy()
        while untried[near := int(untried.argmax())] > _PROMISING:
            frame = self._examine(streams, profiles, scores, near, carrier_offset)
            # Each frame may come from other radios, with an offset of its own.
            offset = signature.blind_offset(streams, near, carrier_offset)
            if abs(offset - carrier_offset) * self.grid.fft_size > _MISTUNED:
                other = self._retuned(streams, vacant, near, offset)
                if other and not (frame and frame.surprise > _CLEARLY_BETTER * other.surprise):
                    frame = other
            if frame is not None:
                yield frame._replace(start=origin + frame.start)
                taken = _around(frame.start, length - 2 * signature.spread)
                untried[taken] = vacant[taken] = 0
            # Few pilots can leave the right start a symbol or two from the best score.
            untried[_around(near, 2 * signature.spread if signature.is_sparse else length // 4)] = 0

    def _retuned(
        self, streams: np.ndarray, vacant: np.ndarray, near: int, offset: float
    ) -> Frame | None:
        """The best frame that overlaps the one at `near`, at another carrier offset."""
        starts = _around(near, self.grid.length - 2 * self.signature.spread)
        streams = streams[starts.start : starts.stop + self.grid.length - 1]
        profiles = self.signature.profiles(streams, offset)
        scores = self.signature.scores(streams, profiles) * vacant[starts]
        if scores.max() <= _PROMISING:
            return None
        frame = self._examine(streams, profiles, scores, int(scores.argmax()), offset)
        return frame and frame._replace(start=starts.start + frame.start)

    def _examine(
        self,
        streams: np.ndarray,
        profiles: np.ndarray,
        scores: np.ndarray,
        near: int,
        expected: float,
    ) -> Frame | None:
        """The frame that starts near this sample of `streams`, if there is one."""
        signature, length = self.signature, self.grid.length
        arrivals = signature.arrivals(profiles, near)
        start = int(np.sort(arrivals)[(len(arrivals) - 1) // 2])
        frame = streams[start : start + length]
        measured = common_offset(self.grid, frame, expected) if frame.any() else None
        offset, surprise = self._fit(frame, measured, expected)
        if _together(surprise) <= _CERTAIN and not (
            measured is not None
            and scores[near] == scores[_around(near, length // 2)].max()
            and (signature.is_sparse or _together(surprise) > _PRESENT)
            and self._has_clean_data(frame, offset)
        ):
            return None
        rivals = scores.copy()
        rivals[_around(near, self.grid.fft_size // 2 + signature.spread)] = 0
        has_rival = rivals[_around(near, length // 2)].max() > _RIVAL * scores[near]
        return Frame(
            int(arrivals[surprise >= min(_PRESENT, surprise.max())].min()),
            offset,
            _together(surprise),
            bool(has_rival and surprise.min() < _PRESENT < _CERTAIN < surprise.max()),
        )

    def _fit(
        self, frame: np.ndarray, measured: float | None, expected: float
    ) -> tuple[float, np.ndarray]:
        """The carrier offset that suits the pilots, and each user's surprise there."""
        offset = expected if measured is None else measured
        surprise = self.signature.surprise(frame, offset)
        if measured is not None:
            # The prefixes cannot tell offsets a whole subcarrier apart.
            for other in offset + np.array([-1, 1]) / self.grid.fft_size:
                fit = self.signature.surprise(frame, other)
                if fit.sum() > _CLEARLY_BETTER * surprise.sum() + _PRESENT:
                    offset, surprise = other, fit
        return offset, surprise

    def _has_clean_data(self, frame: np.ndarray, offset: float) -> bool:
        """Few pilots on few antennas prove little, so the data must decide."""
        found = LMMSE(self.grid).receive(frame, carrier_offset=offset)
        return bool(np.any(found.locked))

    def _best_offset(self, near: int, expected: float) -> float | None:
        """Another carrier offset, if a frame near this start fits it clearly better.

        It is an error if a frame fits best once the spectrum is mirrored.
        """
        grid, signature, origin = self.grid, self.signature, near - self.grid.length
        samples = self._read(origin, origin + 3 * grid.length)
        streams = strongest_streams(samples)
        if not streams.size:
            return None

        def score(shift: float, mirrored: bool) -> float:
            offset = expected + shift / grid.fft_size
            profiles = signature.profiles(
                *((streams.conj(), -offset) if mirrored else (streams, offset))
            )
            scores = signature.pilot_scores(profiles)
            return (scores.max() - np.median(scores)) * (
                1 if shift or mirrored else _CLEARLY_BETTER
            )

        most = signature.most_offset
        shifts = sorted(np.arange(-most, most + 0.5, 0.5), key=abs)
        shifts.append(grid.fft_size // 2)
        mirrored, shift = max(product((False, True), shifts), key=lambda each: score(*each[::-1]))
        offset = expected + shift / grid.fft_size
        if mirrored and next(self._in_block(samples.conj(), origin, origin, -offset), None):
            raise InputError(
                f"the frame is in {self.capture.name}, but with its spectrum mirrored: I and Q are "
                "swapped or one is inverted, or the grid's subcarriers fall in frequency. Take the "
                "samples' complex conjugate"
            )
        if shift > most and next(self._in_block(samples, origin, origin, offset), None):
            raise InputError(
                f"the frame is in {self.capture.name}, but half the band away: the grid's "
                "subcarriers seem to start at DC, as an FFT's do. Put DC in the middle (fftshift)"
            )
        return offset if 0 < abs(shift) <= most and not mirrored else None


def _around(middle: int, reach: int) -> slice:
    return slice(max(middle - reach, 0), middle + max(reach, 1))


def _together(surprise: np.ndarray) -> float:
    """The surprise of the most surprising user or, by Fisher's method, of all of them."""
    chance = gammaincc(len(surprise), surprise.sum())
    return max(surprise.max(), -np.log(max(chance, 1e-300)))
