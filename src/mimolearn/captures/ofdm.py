"""OFDM captures: every frame of a grid, in turn."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import catalogue
from ..errors import InputError
from ..inference.lock import Loss
from ..io.recordings.captures import Capture, readings
from ..io.recordings.grids import read_grid
from ..io.recordings.stored import StoredArray
from ..modulation import Constellation
from ..ofdm import Grid, Reception
from ..ofdm.receivers.base import MOST_SAMPLES
from ..ofdm.synchronisation import Frame, FrameSearch
from . import choice
from .levels import stated_converter
from .settings import Settings
from .source import Block, Log

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_A_LINE = 12  # frames' starts in one note
_GAP = 1.5  # times the usual distance between frames: a longer one may hide a missed frame


def chosen_receiver(grid: Any, receiver: Any, constellation: Constellation | None) -> Any:
    """`receiver` is a name, None or an object; `grid` is a Grid or a path, or else the object's."""
    if not choice.is_name(receiver):
        if not choice.takes_frames(receiver):
            raise InputError(f"`grid` needs an OFDM receiver, not {type(receiver).__name__}")
        if grid is not None and not _same(_grid(grid, receiver.constellation), receiver.grid):
            raise InputError("the receiver was made for another grid; drop `grid`")
        return receiver
    name = "hardware_aware" if choice.is_auto(receiver) else receiver
    return choice.named(catalogue.OFDM_RECEIVERS, name, _grid(grid, constellation))


def _grid(grid: Any, constellation: Constellation | None) -> Grid:
    if isinstance(grid, str | os.PathLike):
        if constellation is None:
            raise InputError("`constellation` is needed, since a grid file does not give it")
        return read_grid(grid, constellation)
    if not isinstance(grid, Grid):
        raise InputError(f"`grid` must be an ofdm.Grid or a path, got {type(grid).__name__}")
    return choice.for_constellation(grid, constellation, "`grid`")


def _same(a: Grid, b: Grid) -> bool:
    return all(
        np.array_equal(getattr(a, key), getattr(b, key)) for key in ("pilots", "data", "prefix")
    )


_ADVICE: dict[int, str] = {
    Loss.MISFIT: "Check `constellation`, and that `grid` has these users' pilots on the data's "
    "scale.",
    Loss.ALIAS: "The pilots fit another start or carrier offset as well; give `start` or "
    "`carrier_offset`.",
}


class Frames:
    """The frames of a capture, and the receiver that detects them: a `Source`."""

    lock_advice: dict[int, str] = _ADVICE

    def __init__(self, stored: StoredArray, receiver: Any, settings: Settings, log: Log) -> None:
        if settings.data_length:
            raise InputError("`data_length` is for `pilots`; a grid's frames are found one by one")
        if settings.adc_bits:
            choice.check_adc_bits(receiver, type(receiver).__name__)
        self.grid, self._log = receiver.grid, log
        self.capture = _capture(stored, self.grid)
        self._frames = self._find(settings)
        self.frame_starts = np.array([frame.start for frame in self._frames])
        self.users = self.grid.users
        self.rows = min(len(self._frames) * self.grid.data_length, settings.length or 2**62)
        self._list_frames()
        own_adc = getattr(receiver, "adc", None)
        adc, self._shift = stated_converter(self._read(self._frames[0]), own_adc, settings)
        self.receiver = receiver if adc is own_adc else receiver.with_adc(adc)

    def blocks(self) -> Iterator[Block]:
        receive = getattr(self.receiver, "track", self.receiver.receive)
        for number, frame in enumerate(self._frames):
            samples = self._read(frame) + self._shift
            found: Reception = receive(samples, carrier_offset=frame.carrier_offset)
            if not number:
                self._note_offsets(found.carrier_offset)
            self._last = found
            rows = slice(self.rows - number * self.grid.data_length)
            causes = np.where(frame.ambiguous, Loss.ALIAS, ~found.locked * Loss.MISFIT).astype(
                np.uint8
            )
            lost = np.broadcast_to(causes, found.indices[rows].shape)
            yield Block(found.indices[rows], found.symbols[rows], found.llr[rows], lost)

    def plot(self, evm: np.ndarray) -> "Figure":
        from ..plots.ofdm import plot_reception

        title = Path(self.capture.name).name if self.capture.stored.files else ""
        return plot_reception(self._last, self.grid.constellation, title)

    def _read(self, frame: Frame) -> np.ndarray:
        return self.capture.read(frame.start, frame.start + self.grid.length)

    def _find(self, settings: Settings) -> list[Frame]:
        capture, first, cut = self.capture, settings.start or 0, []
        if first + self.grid.length > capture.rows:
            raise InputError(f"`start` {first} leaves no whole frame of {capture.name}")
        search = FrameSearch(self.grid, capture, first)

        def whole(frames: Iterator[Frame]) -> Iterator[Frame]:
            for frame in frames:
                if search.is_whole(frame):
                    yield frame
                else:
                    cut.append(frame.start)

        most = settings.length and -(-settings.length // self.grid.data_length)
        with self._log.bar(capture.rows - first, desc="Searching", delay=1) as bar:
            found = search.frames(settings.carrier_offset or 0.0, bar.update)
            frames = list(islice(whole(found), most))
        if not frames:
            where = f"the one at sample {cut[0]} is cut off" if cut else "none is clear"
            raise InputError(
                f"no whole frame of {self.grid.length} samples is in {capture.name}: {where}"
            )
        for start in cut:
            self._log.note(f"Left out the frame at sample {start}, which is cut off")
        return frames

    def _list_frames(self) -> None:
        starts, note = self.frame_starts, self._log.note
        note(
            f"{self.capture.name}: {self.capture.antennas} antennas, {self.users} users, "
            f"{len(starts)} frame{'s' * (len(starts) > 1)} of {self.grid.data_length} rows"
        )
        for first in range(0, len(starts), _LISTED_A_LINE):
            listed = ", ".join(map(str, starts[first : first + _LISTED_A_LINE]))
            note(
                f"Frame {first} starts at sample {listed}"
                if "," not in listed
                else f"Frames from {first} on start at samples {listed}"
            )
        if ambiguous := [str(n) for n, frame in enumerate(self._frames) if frame.ambiguous]:
            note(
                f"Frame {', '.join(ambiguous)} lacks a user's pilots, and another start with other "
                "users fits as well, so it is marked LOST"
            )
        gaps = np.diff(starts)
        if len(gaps) > 1 and len(long := np.flatnonzero(gaps > _GAP * np.median(gaps))):
            note(f"A frame may be missing after frame {', '.join(map(str, long))}: the gap is long")

    def _note_offsets(self, offsets: np.ndarray) -> None:
        spacing, subcarriers = self.grid.spacing_hz, offsets * self.grid.fft_size
        listed = [f"{each * spacing:+.0f}" if spacing else f"{each:+.4f}" for each in subcarriers]
        self._log.note(f"Carrier offsets: {', '.join(listed)} {'Hz' if spacing else 'subcarriers'}")


def _capture(stored: StoredArray, grid: Grid) -> Capture:
    if 0 < max(stored.shape, default=0) < grid.length:
        raise InputError(
            f"{stored.name} has shape {stored.shape}, but one frame needs {grid.length} samples"
        )
    capture = readings(stored, grid.length)[0]
    if capture.antennas * grid.length > MOST_SAMPLES:
        raise InputError(
            f"a frame of {grid.length} samples on {capture.antennas} antennas is over the limit "
            f"of {MOST_SAMPLES:,} samples"
        )
    return capture
