"""Recognising frames among a block of samples, best first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc

from .grid import Grid
from .receivers.lmmse import LMMSE
from .receivers.offsets import Prefixes
from .signature import Signature

# Nats. A candidate is the best of some thousand starts, so chance passes one in 100,000 of them.
CERTAIN = 24.0
CLEARLY_BETTER = 1.3  # the factor by which another whole subcarrier of offset must fit better
MISTUNED = 0.3  # subcarriers by which an offset must differ for the pilots to be sought again
_PROMISING = 20.0  # a score that noise alone seldom reaches
_STRIKING = 100.0  # a score that earns a trial of the data, however few the pilots are
_PRESENT = 8.0  # nats at which a user of a certain frame is heard well enough to time it
_MOST_MISSES = 24  # among several grids: three for each start that one grid alone would try
_RIVAL = 0.5  # of a frame's score: another start this good may be the right one


class Frame(NamedTuple):
    """A frame that was found. It is whole if it lies inside the capture."""

    start: int
    carrier_offset: float  # in cycles a sample, to within half a subcarrier
    surprise: float  # minus the log of the chance that other samples fit the pilots as well
    ambiguous: bool  # whether a user is missing, so that another start fits about as well
    grid: int  # its number in the cycle


def best_first(
    matchers: Sequence["Matcher"], streams: np.ndarray, favour: np.ndarray, carrier_offset: float
) -> Iterator[Frame]:
    """The frames of these grids in `streams`, of which no two overlap.

    `favour` multiplies each start's score. It is 0 where no frame may start.
    """
    if not streams.size:
        return
    own = [streams[: len(favour) + each.grid.length - 1] for each in matchers]
    profiles = [m.signature.profiles(s, carrier_offset) for m, s in zip(matchers, own, strict=True)]
    scores = favour * np.array(
        [m.signature.scores(s, p) for m, s, p in zip(matchers, own, profiles, strict=True)]
    )
    vacant, untried = np.tile(favour, (len(matchers), 1)), scores.copy()
    # The prefixes back every grid alike, so without a limit each would be tried at every symbol.
    ranked = len(matchers) > 1 and not any(each.signature.is_sparse for each in matchers)
    misses = 0
    while untried.max() > _PROMISING and not (ranked and misses == _MOST_MISSES):
        best, near = divmod(int(untried.argmax()), len(favour))
        matcher = matchers[best]
        signature, length = matcher.signature, matcher.grid.length
        frame = matcher.frame_near(
            own[best], profiles[best], scores[best], vacant[best], near, carrier_offset
        )
        misses += frame is None
        if frame is not None:
            yield frame
            for row, other in enumerate(matchers):
                taken = overlapping(frame.start, length, other.grid.length, 2 * signature.spread)
                untried[row, taken] = vacant[row, taken] = 0
        # Few pilots can leave the right start a symbol or two from the best score.
        untried[
            best, _around(near, 2 * signature.spread if signature.is_sparse else length // 4)
        ] = 0


def overlapping(start: int, length: int, other_length: int, slack: int) -> slice:
    """The starts at which another frame would overlap this one by more than `slack` samples."""
    return slice(max(start - other_length + slack, 0), start + max(length - slack, 1))


class Matcher:
    """Judges whether a frame of one grid, whose number in its cycle is given, is near a start."""

    def __init__(self, grid: Grid, number: int) -> None:
        self.grid, self.number, self.signature = grid, number, Signature(grid)

    def frame_near(
        self,
        streams: np.ndarray,
        profiles: np.ndarray,
        scores: np.ndarray,
        vacant: np.ndarray,
        near: int,
        carrier_offset: float,
    ) -> Frame | None:
        """At the offset for which `profiles` and `scores` were made, or at the one that shows."""
        frame = self._examine(streams, profiles, scores, near, carrier_offset)
        # Each frame may come from other radios, with an offset of its own.
        offset = self.signature.blind_offset(streams, near, carrier_offset)
        if abs(offset - carrier_offset) * self.grid.fft_size > MISTUNED:
            other = self._retuned(streams, vacant, near, offset)
            if other and not (frame and frame.surprise > CLEARLY_BETTER * other.surprise):
                return other
        return frame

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
        measured = Prefixes(self.grid, frame).common_offset(expected) if frame.any() else None
        offset, surprise = self._fit(frame, measured, expected)
        plausible = measured is not None and (signature.is_sparse or _together(surprise) > _PRESENT)
        if _together(surprise) <= CERTAIN and not (
            (plausible or (signature.is_narrow and scores[near] > _STRIKING))
            and scores[near] == scores[_around(near, length // 2)].max()
            and self._has_clean_data(frame, offset)
        ):
            return None
        rivals = scores.copy()
        rivals[_around(near, self.grid.fft_size // 2 + signature.spread)] = 0
        has_rival = rivals[_around(near, length // 2)].max() > _RIVAL * scores[near]
        heard = arrivals[surprise >= _PRESENT]
        return Frame(
            int(heard.min()) if len(heard) else start,
            offset,
            _together(surprise),
            bool(has_rival and surprise.min() < _PRESENT < CERTAIN < surprise.max()),
            self.number,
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
                if fit.sum() > CLEARLY_BETTER * surprise.sum() + _PRESENT:
                    offset, surprise = other, fit
        return offset, surprise

    def _has_clean_data(self, frame: np.ndarray, offset: float) -> bool:
        """Few pilots on few antennas prove little, so the data must decide."""
        if (frame == frame[0]).all():
            return False
        found = LMMSE(self.grid).receive(frame, carrier_offset=offset)
        return bool(np.any(found.locked))


def _around(middle: int, reach: int) -> slice:
    return slice(max(middle - reach, 0), middle + max(reach, 1))


def _together(surprise: np.ndarray) -> float:
    """The surprise of the most surprising user or, by Fisher's method, of all of them."""
    chance = gammaincc(len(surprise), surprise.sum())
    return max(surprise.max(), -np.log(max(chance, 1e-300)))
