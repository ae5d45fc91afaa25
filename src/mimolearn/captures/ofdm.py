"""OFDM captures: every frame of a grid, or of a cycle of grids, in turn."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import catalogue
from ..errors import InputError
from ..inference.lock import Loss
from ..io.recordings.captures import Capture, readings
from ..io.recordings.grids import read_cycle
from ..io.recordings.stored import StoredArray
from ..modulation import Constellation
from ..ofdm import Grid, Reception
from ..ofdm.cycle import Cycle
from ..ofdm.matching import Frame
from ..ofdm.receivers.base import MOST_SAMPLES
from ..ofdm.synchronisation import FrameSearch
from . import choice
from .levels import stated_converter
from .settings import Settings
from .source import Block, Log

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_A_LINE = 12  # frames' starts in one note
_GAP = 1.5  # times the usual distance between frames: a longer one may hide a missed frame


def chosen_parts(
    grid: Any, receiver: Any, constellation: Constellation | None
) -> tuple[Cycle, Any]:
    """The cycle and its receiver.

    `receiver` is a name, None or an object. `grid` is a Grid, a path or a list of those, or else
    the object's.
    """
    if choice.is_name(receiver):
        cycle = _cycle(grid, constellation)
        name = "hardware_aware" if choice.is_auto(receiver) else receiver
        return cycle, choice.named(catalogue.OFDM_RECEIVERS, name, cycle.grids[0])
    if not choice.takes_frames(receiver):
        raise InputError(f"`grid` needs an OFDM receiver, not {type(receiver).__name__}")
    cycle = _cycle(receiver.grid if grid is None else grid, receiver.constellation)
    if not any(_same(each, receiver.grid) for each in cycle.grids):
        raise InputError("the receiver was made for another grid; drop `grid`")
    return cycle, receiver


def listed(grid: Any) -> list[Any]:
    """The grids or paths of `detect`'s argument."""
    return list(grid) if isinstance(grid, list | tuple) else [grid]


def _cycle(grid: Any, constellation: Constellation | None) -> Cycle:
    grids = []
    for each in listed(grid):
        if isinstance(each, Grid):
            grids.append(choice.for_constellation(each, constellation, "`grid`"))
        elif not isinstance(each, str | os.PathLike):
            raise InputError(
                f"`grid` must be an ofdm.Grid, a path or a list of those, got {type(each).__name__}"
            )
        elif constellation is None:
            raise InputError("`constellation` is needed, since a grid file does not give it")
        else:
            grids += read_cycle(each, constellation)
    return Cycle(grids)


def _same(a: Grid, b: Grid) -> bool:
    keys = "pilots", "data", "prefix", "transform_precoding"
    return all(np.array_equal(getattr(a, key), getattr(b, key)) for key in keys)


_ADVICE: dict[int, str] = {
    Loss.MISFIT: "Check `constellation`, and that `grid` has these users' pilots on the data's "
    "scale.",
    Loss.ALIAS: "The pilots fit another start or carrier offset as well; give `start` or "
    "`carrier_offset`.",
}


class Frames:
    """The frames of a capture, and the receiver that detects them: a `Source`."""

    lock_advice: dict[int, str] = _ADVICE

    def __init__(
        self, stored: StoredArray, cycle: Cycle, receiver: Any, settings: Settings, log: Log
    ) -> None:
        if settings.data_length:
            raise InputError("`data_length` is for `pilots`; a grid's frames are found one by one")
        if settings.adc_bits:
            choice.check_adc_bits(receiver, type(receiver).__name__)
        self._cycle, self._grids, self._log = cycle, cycle.grids, log
        self.capture = _capture(stored, [grid.length for grid in cycle.grids])
        self._frames = self._find(settings)
        self.frame_starts = np.array([frame.start for frame in self._frames])
        self.frame_grids = np.array([frame.grid for frame in self._frames])
        self.users = cycle.grids[0].users
        self._frame_rows = [self._grids[frame.grid].data_length for frame in self._frames]
        self.rows = min(sum(self._frame_rows), settings.length or 2**62)
        self._list_frames()
        own_adc = getattr(receiver, "adc", None)
        adc, self._shift = stated_converter(self._read(self._frames[0]), own_adc, settings)
        self.receiver = receiver if adc is own_adc else receiver.with_adc(adc)

    def blocks(self) -> Iterator[Block]:
        left = self.rows
        for number, frame in enumerate(self._frames):
            samples = self._read(frame) + self._shift
            if len(self._grids) > 1:
                self.receiver = self.receiver.with_grid(self._grids[frame.grid])
            receive = getattr(self.receiver, "track", self.receiver.receive)
            found: Reception = receive(samples, carrier_offset=frame.carrier_offset)
            if not number:
                self._note_offsets(found.carrier_offset)
            self._last = found
            rows, left = slice(left), left - len(found.indices)
            causes = np.where(frame.ambiguous, Loss.ALIAS, ~found.locked * Loss.MISFIT).astype(
                np.uint8
            )
            lost = np.broadcast_to(causes, found.indices[rows].shape)
            yield Block(found.indices[rows], found.symbols[rows], found.llr[rows], lost)

    def plot(self, evm: np.ndarray) -> "Figure":
        from ..plots.ofdm import plot_reception

        return plot_reception(self._last, self.receiver.constellation, self.capture.stored.title)

    def _read(self, frame: Frame) -> np.ndarray:
        return self.capture.read(frame.start, frame.start + self._grids[frame.grid].length)

    def _find(self, settings: Settings) -> list[Frame]:
        capture, first = self.capture, settings.start or 0
        length = min(grid.length for grid in self._grids)
        if first + length > capture.rows:
            raise InputError(f"`start` {first} leaves no whole frame of {capture.name}")
        search, frames, cut, rows = FrameSearch(self._cycle, capture, first), [], [], 0
        with self._log.bar(capture.rows - first, desc="Searching", delay=1) as bar:
            for frame in search.frames(settings.carrier_offset or 0.0, bar.update):
                if not search.is_whole(frame):
                    cut.append(frame.start)
                    continue
                frames.append(frame)
                rows += self._grids[frame.grid].data_length
                if settings.length and rows >= settings.length:
                    break
        if not frames:
            where = f"the one at sample {cut[0]} is cut off" if cut else "none is clear"
            raise InputError(f"no whole frame of {length} samples is in {capture.name}: {where}")
        for start in cut:
            self._log.note(f"Left out the frame at sample {start}, which is cut off")
        return search.numbered(frames)

    def _list_frames(self) -> None:
        starts, note = self.frame_starts, self._log.note
        rows = " or ".join(map(str, sorted(set(self._frame_rows))))
        note(
            f"{self.capture.name}: {self.capture.antennas} antennas, {self.users} users, "
            f"{len(starts)} frame{'s' * (len(starts) > 1)} of {rows} rows"
        )
        for first in range(0, len(starts), _LISTED_A_LINE):
            places, grids = (
                ", ".join(map(str, each[first : first + _LISTED_A_LINE]))
                for each in (starts, self.frame_grids)
            )
            one, cyclic = "," not in places, len(self._grids) > 1
            lead = (
                f"Frame {first} starts at sample"
                if one
                else f"Frames from {first} on start at samples"
            )
            note(f"{lead} {places}" + cyclic * f", with grid{'s' * (not one)} {grids}")
        if len(self._cycle.twins) < len(self._grids):
            note("Some grids have the same pilots, so they are numbered by order and timing alone")
        if ambiguous := [str(n) for n, frame in enumerate(self._frames) if frame.ambiguous]:
            note(
                f"Frame {', '.join(ambiguous)} lacks a user's pilots, and another start with other "
                "users fits as well, so it is marked LOST"
            )
        gaps = np.diff(starts)
        if len(skips := np.flatnonzero((np.diff(self.frame_grids) - 1) % len(self._grids))):
            note(f"A frame is missing after frame {', '.join(map(str, skips))}: the cycle skips")
        long = np.flatnonzero(gaps > _GAP * np.median(gaps) if len(gaps) else [])
        if after := ", ".join(str(frame) for frame in long if frame not in skips):
            note(f"A frame may be missing after frame {after}: the gap is long")

    def _note_offsets(self, offsets: np.ndarray) -> None:
        grid = self.receiver.grid
        spacing, subcarriers = grid.spacing_hz, offsets * grid.fft_size
        shown = [f"{each * spacing:+.0f}" if spacing else f"{each:+.4f}" for each in subcarriers]
        self._log.note(f"Carrier offsets: {', '.join(shown)} {'Hz' if spacing else 'subcarriers'}")


def _capture(stored: StoredArray, lengths: list[int]) -> Capture:
    if 0 < max(stored.shape, default=0) < min(lengths):
        raise InputError(
            f"{stored.name} has shape {stored.shape}, but one frame needs {min(lengths)} samples"
        )
    capture = readings(stored, min(lengths))[0]
    if capture.antennas * max(lengths) > MOST_SAMPLES:
        raise InputError(
            f"a frame of {max(lengths)} samples on {capture.antennas} antennas is over the limit "
            f"of {MOST_SAMPLES:,} samples"
        )
    return capture
