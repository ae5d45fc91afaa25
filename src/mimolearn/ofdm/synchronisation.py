"""Finding every frame of a cycle of grids in a capture, block by block."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import product
from typing import Protocol

import numpy as np

from ..errors import InputError
from .cycle import Cycle
from .matching import CERTAIN, CLEARLY_BETTER, MISTUNED, Frame, Matcher, best_first, overlapping
from .signature import strongest_streams

_LEAST_BLOCK = 2**14  # starts that are tried at once
_OVERWHELMING = 200.0  # nats that a frame at another offset, or mirrored, does not reach
# A frame that the capture's start has cut can pass for a whole one that lacks a user. This breaks
# the tie.
_CUT_BONUS = 1.05
# Squared standard deviations of the prefixes' repetition. Noise passes the first in about one
# window of a hundred. Frames must show the second, 6 dB more, for its absence to mean silence.
_SYMBOLS_SHOW, _SYMBOLS_SHOW_WELL = 12.0, 48.0

Advance = Callable[[int], object]


class Recording(Protocol):
    """Samples that are read in pieces."""

    name: str
    rows: int
    antennas: int

    def read(self, start: int, stop: int) -> np.ndarray:
        """The (stop - start, antennas) complex samples."""


def padded(capture: Recording, start: int, stop: int) -> np.ndarray:
    """The capture's samples, and zeros beyond its ends."""
    samples = np.zeros((stop - start, capture.antennas), complex)
    first, last = max(start, 0), min(stop, capture.rows)
    if first < last:
        samples[first - start : last - start] = capture.read(first, last)
    return samples


class FrameSearch:
    """Searches a capture from sample `first` on, in memory that does not grow with it."""

    def __init__(self, cycle: Cycle, capture: Recording, first: int = 0) -> None:
        self.cycle, self.capture, self.first = cycle, capture, first
        self._matcher = cache(lambda number: Matcher(cycle.grids[number], number))
        lengths = {key: cycle.grids[key].length for key in cycle.twins}
        self._shortest, self._longest = min(lengths.values()), max(lengths.values())
        # It stands for all in what they have in common: the symbols' timing and the band.
        self._signature = self._matcher(min(lengths, key=lengths.__getitem__)).signature
        self._spread, self._fft_size = self._signature.spread, cycle.grids[0].fft_size
        self._loudest, self._skipped = (0.0, first), False

    def frames(
        self, carrier_offset: float = 0.0, advance: Advance = lambda count: None
    ) -> Iterator[Frame]:
        """The frames in order, cut ones included, or an InputError that says why there is none.

        `advance` is told of each block of samples that has been searched.
        """
        frames = self._scan(carrier_offset, advance)
        first = next(frames, None)
        if first is None or first.surprise < _OVERWHELMING:
            if first is None:
                offset = self._best_offset(self.cycle.twins, self._loudest[1], carrier_offset)
            else:
                offset = self._best_offset([first.grid], first.start, first.carrier_offset)
            if offset is not None:
                others = self._scan(offset, lambda count: None)
                other = next(others, None)
                if other is not None and (first is None or other.surprise > first.surprise):
                    first, frames = other, others
        if first is None:
            raise InputError(
                f"no frame of this grid is in {self.capture.name}; check that the grid is this "
                "capture's, that its subcarriers rise in frequency with DC in the middle, and that "
                f"a symbol takes {self._fft_size} samples without its prefix"
            )
        yield first
        yield from frames

    def is_whole(self, frame: Frame) -> bool:
        return self.first <= frame.start <= self.capture.rows - self._length(frame)

    def numbered(self, frames: list[Frame]) -> list[Frame]:
        """The frames, each as the one among its grid's twins that order and timing suggest."""
        keys, starts = [frame.grid for frame in frames], [frame.start for frame in frames]
        numbered = []
        for frame, number in zip(
            frames, self.cycle.numbered(keys, starts, self._spread), strict=True
        ):
            longer = self.cycle.grids[number].length - self._length(frame)
            twin = self._inside(frame._replace(start=frame.start - longer, grid=number))
            numbered.append(twin if self.is_whole(twin) else frame)
        return numbered

    def _length(self, frame: Frame) -> int:
        return self.cycle.grids[frame.grid].length

    def _inside(self, frame: Frame) -> Frame:
        """Paths cannot be timed more closely than they spread, so a frame that close is whole."""
        start = min(max(frame.start, self.first), self.capture.rows - self._length(frame))
        return frame._replace(start=start) if abs(start - frame.start) <= self._spread else frame

    def _scan(self, carrier_offset: float, advance: Advance) -> Iterator[Frame]:
        scan = self._scan_blocks if len(self.cycle.twins) == 1 else self._scan_cycle
        return map(self._inside, scan(carrier_offset, advance))

    def _scan_blocks(self, carrier_offset: float, advance: Advance) -> Iterator[Frame]:
        """Where there is one grid to look for, a block holds several frames."""
        length, spread, rows = self._longest, self._spread, self.capture.rows
        begin = free = self.first - length + self._fft_size
        while begin < rows - self._fft_size:
            # A frame's length further, so that a sidelobe here meets the peak that it belongs to.
            end = min(begin + max(4 * length, _LEAST_BLOCK), rows)
            streams = self._streams(begin - spread, end + 2 * length)
            found = self._in_block(self.cycle.twins, streams, begin - spread, free, carrier_offset)
            for frame in sorted(frame for frame in found if frame.start < end):
                free, carrier_offset = frame.start + length - spread, frame.carrier_offset
                yield frame
            advance(end - max(begin, self.first))
            begin = end

    def _scan_cycle(self, carrier_offset: float, advance: Advance) -> Iterator[Frame]:
        """Trying every grid on silence is slow, so it is skipped if the prefixes can show it."""
        frames = self._follow(carrier_offset, advance, trust_prefixes=True)
        first = next(frames, None)
        if first is not None and self._shows_symbols_well(first):
            yield first
            yield from frames
        elif first is not None or self._skipped:
            yield from self._follow(carrier_offset, lambda count: None, trust_prefixes=False)

    def _shows_symbols_well(self, frame: Frame) -> bool:
        streams = self._streams(frame.start - self._longest, frame.start + 2 * self._longest)
        return self._signature.prefix_scores(streams).max() > _SYMBOLS_SHOW_WELL

    def _follow(
        self, carrier_offset: float, advance: Advance, trust_prefixes: bool
    ) -> Iterator[Frame]:
        """Frame by frame, in windows that are too short for two to start in."""
        spread, last = self._spread, None
        begin = self.first - self._shortest + self._fft_size
        while begin < self.capture.rows - self._fft_size:
            end = begin + max(self._shortest - spread, 1)
            frame = self._in_window(begin, end, last, carrier_offset, trust_prefixes)
            if frame is not None:
                yield frame
                last, carrier_offset = frame, frame.carrier_offset
                end = max(frame.start + self._length(frame) - spread, begin + 1)
            advance(max(min(end, self.capture.rows) - max(begin, self.first), 0))
            begin = end

    def _in_window(
        self, begin: int, end: int, last: Frame | None, carrier_offset: float, trust_prefixes: bool
    ) -> Frame | None:
        """The frame that starts from `begin` to `end`. Grids that follow `last` are tried first."""
        origin, slack = begin - self._spread, 2 * self._spread
        streams = self._streams(origin, end + 2 * self._longest)
        if not streams.size:
            return None
        vacant = np.ones(end - origin, bool)
        if last is not None:
            waited = begin - last.start
            # Straight after the last frame, the next in order is by far the likeliest.
            for reach in [slack] * (waited < self._length(last)) + [end - begin + self._longest]:
                grids = self.cycle.expected(last.grid, waited, waited + reach)
                for frame in self._in_block(grids, streams, origin, begin, carrier_offset):
                    if frame.surprise <= CERTAIN and len(grids) < len(self.cycle.twins):
                        break  # another grid's pilots may fit better
                    if frame.start < end:
                        if (alike := self.cycle.alike(frame.grid)) <= grids:
                            return frame
                        rivals = self._in_block(alike, streams, origin, begin, frame.carrier_offset)
                        if best := next((each for each in rivals if each.start < end), None):
                            return best
                    vacant[
                        overlapping(frame.start - origin, self._longest, self._shortest, slack)
                    ] = 0
        repetition = self._signature.prefix_scores(streams)[: len(vacant)] * vacant
        if not vacant[slack:].any():
            return None
        if trust_prefixes and repetition.max() < _SYMBOLS_SHOW:
            self._skipped = True
            return None
        # At a wrong offset no grid stands out, and each would have to be examined.
        blind = self._signature.blind_offset(streams, int(repetition.argmax()), carrier_offset)
        mistuned = abs(blind - carrier_offset) * self._fft_size > MISTUNED
        for offset in (blind, carrier_offset) if mistuned else (carrier_offset,):
            for frame in self._in_block(self.cycle.twins, streams, origin, begin, offset):
                if frame.start < end:
                    return frame
        return None

    def _streams(self, start: int, stop: int) -> np.ndarray:
        samples, length = padded(self.capture, start, stop), self._longest
        samples[: max(self.first - start, 0)] = 0
        running = np.cumsum(np.sum(np.abs(np.diff(samples, axis=0)) ** 2, axis=1))
        energy = running[length:] - running[:-length]
        self._loudest = max(self._loudest, (energy.max(), start + int(energy.argmax())))
        return strongest_streams(samples)

    def _in_block(
        self,
        grids: Collection[int],
        streams: np.ndarray,
        origin: int,
        free: int,
        carrier_offset: float,
    ) -> Iterator[Frame]:
        """The frames that start from `free` on, best first. `streams` start at `origin`."""
        favour = np.ones(len(streams) - self._longest + 1)
        favour[: max(self.first - origin - self._spread, 0)] = _CUT_BONUS
        favour[: max(free - origin, 0)] = 0
        matchers = [self._matcher(number) for number in sorted(grids)]
        for frame in best_first(matchers, streams, favour, carrier_offset):
            yield frame._replace(start=origin + frame.start)

    def _best_offset(self, grids: Collection[int], near: int, expected: float) -> float | None:
        """Another carrier offset, if a frame near this start fits it clearly better.

        It is an error if a frame fits best once the spectrum is mirrored.
        """
        size, origin = self._fft_size, near - self._longest
        streams = self._streams(origin, origin + 3 * self._longest)
        if not streams.size:
            return None

        def score(hypothesis: tuple[bool, float, int]) -> float:
            mirrored, shift, number = hypothesis
            signature, offset = self._matcher(number).signature, expected + shift / size
            profiles = signature.profiles(
                *((streams.conj(), -offset) if mirrored else (streams, offset))
            )
            scores = signature.pilot_scores(profiles)
            return (scores.max() - np.median(scores)) * (1 if shift or mirrored else CLEARLY_BETTER)

        most = self._signature.most_offset
        shifts = sorted(np.arange(-most, most + 0.5, 0.5), key=abs)
        if len(grids) > 1 and self._signature.grid.prefix.any():  # too many to try each at each
            timed = int(self._signature.prefix_scores(streams).argmax())
            shifts = [(self._signature.blind_offset(streams, timed, expected) - expected) * size]
        shifts.append(size // 2)
        mirrored, shift, number = max(product((False, True), shifts, grids), key=score)
        offset = expected + shift / size
        if mirrored and any(self._in_block([number], streams.conj(), origin, origin, -offset)):
            raise InputError(
                f"the frame is in {self.capture.name}, but with its spectrum mirrored: I and Q are "
                "swapped or one is inverted, or the grid's subcarriers fall in frequency. Take the "
                "samples' complex conjugate"
            )
        if shift == size // 2 and any(self._in_block([number], streams, origin, origin, offset)):
            raise InputError(
                f"the frame is in {self.capture.name}, but half the band away: the grid's "
                "subcarriers seem to start at DC, as an FFT's do. Put DC in the middle (fftshift)"
            )
        return offset if 0 < abs(shift) <= most and not mirrored else None
