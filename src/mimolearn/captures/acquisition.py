"""From a file's samples to a receiver's input: where to start, and what to correct."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..hardware import ADC
from ..inference.cells import Cells
from ..io.recordings.captures import Capture, converter
from ..narrowband.receivers import TrackingReceiver
from ..narrowband.synchronisation import find_pilots, searchable
from .playback import Layout, Samples, shows_dc

# Offsets in radians a symbol that are left to the tracker: always, and to keep coarse levels.
# The second is divided by the bits (2 at least), since finer levels are worth less.
_NEGLIGIBLE, _TRACKABLE = 2e-4, 2e-2

Note = Callable[[str], object]


class Acquired(NamedTuple):
    capture: Capture
    start: int
    turn: float  # radians a symbol
    confirmed: bool  # whether the pilots were recognised, and not just assumed


def acquire(
    candidates: list[Capture],
    pilots: np.ndarray,
    layout: Layout,
    start: int | None,
    search: int,
    note: Note,
) -> Acquired:
    """Find the pilots in one of the ways to read a capture, or raise an InputError."""
    first, name = start or 0, candidates[0].name
    if first + len(pilots) >= candidates[0].rows:
        raise InputError(f"--start {first} leaves no data: {name} has {candidates[0].rows} samples")
    if not searchable(pilots):
        return _assumed(candidates, len(pilots), start, note)
    last = first if start is not None else search - 1
    match, capture = None, candidates[0]
    for each in candidates:
        total = min(last, each.rows) - first + 1
        with tqdm(total=total, desc="Searching", leave=False, disable=None, delay=1) as bar:
            found = find_pilots(each, pilots, first, last, bar.update)
        if found is not None and (match is None or len(found.absent) < len(match.absent)):
            match, capture = found, each
        if match is not None and not len(match.absent):
            break
    if match is None:
        where = f"at sample {start}" if start is not None else "anywhere"
        if start is None and search < candidates[0].rows - len(pilots):
            where = f"in the first {search} samples (--search looks further)"
        raise InputError(
            f"the pilots do not match {name} {where}; check that they are this capture's, "
            "that it has one sample a symbol, and that I and Q are not swapped"
        )
    users = pilots.shape[1]
    # With fewer antennas than users, no direction belongs to one user alone.
    if len(match.absent) and capture.antennas >= users:
        raise InputError(
            f"the pilots do not match {name}: at best, at sample {match.start}, it lacks column "
            f"{', '.join(map(str, match.absent))} (from 0), which is wrong or too weak to hear"
        )
    note(f"{name}: {capture.antennas} antennas, {users} users, pilots from sample {match.start}")
    _check_repeat(capture, pilots, layout._replace(start=match.start))
    return Acquired(capture, match.start, match.turn, True)


def _assumed(candidates: list[Capture], pilots: int, start: int | None, note: Note) -> Acquired:
    capture = candidates[0]
    if start is None and pilots:
        for top in range(0, capture.rows, capture.block_rows):
            heard = capture.read(top, min(top + capture.block_rows, capture.rows)).any(axis=1)
            if heard.any():
                start = top + int(heard.argmax())
                break
        note(f"{pilots} pilots are too few to search for; taking them to start at {start or 0}")
    return Acquired(capture, start or 0, 0.0, False)


def _check_repeat(capture: Capture, pilots: np.ndarray, layout: Layout) -> None:
    """A wrong frame pattern would teach the receiver from data."""
    again = pilots[: layout.repilots]
    if layout.data_length is None or not searchable(again[::2]):
        return
    expected = layout.start + layout.pilots + layout.data_length
    if expected + len(again) >= capture.rows:
        return
    match = find_pilots(capture, again, layout.start + layout.pilots, expected + len(again))
    if match is not None and match.start == expected:
        return
    if find_pilots(capture, again, expected, expected) is None:
        seen = f"; they do after {match.start - layout.start - layout.pilots}" if match else ""
        raise InputError(
            f"the pilots do not repeat after --data-length {layout.data_length} symbols{seen}"
        )


def prepare(
    found: Acquired,
    pilots: np.ndarray,
    receiver: Any,
    *,
    adc_bits: int | None,
    full_scale: float | None,
    carrier_offset: float | None,
    note: Note,
) -> tuple[Samples, Any]:
    """The corrected samples, and `receiver` with the converters that still describe them."""
    capture, samples = found.capture, Samples(found.capture, found.start)
    head = capture.read(found.start, min(found.start + capture.block_rows, capture.rows))
    saved_adc = getattr(receiver, "adc", None)
    if saved_adc is not None and saved_adc.bits is not None:
        _, samples.shift = converter(head, saved_adc.bits, saved_adc.full_scale)
    elif adc_bits is not None:
        receiver.adc, samples.shift = converter(head, adc_bits, full_scale)
    coarse = _coarse(receiver, head + samples.shift)

    turn = found.turn if carrier_offset is None else 2 * np.pi * carrier_offset
    size = f"Carrier offset {turn / (2 * np.pi):+.3g} cycles a symbol"
    followed = isinstance(receiver, TrackingReceiver) and carrier_offset is None
    limit = _TRACKABLE / max(receiver.adc.bits, 2) if coarse else _NEGLIGIBLE
    if not turn or (followed and abs(turn) < limit):
        if turn:
            note(f"{size}: left to the tracker")
        if len(pilots) and saved_adc is None and not shows_dc(pilots):
            offset = samples.data_mean(len(pilots))
            if adc_bits is None:
                samples.shift = samples.shift - offset
            else:  # the samples must stay on their levels
                receiver.adc = ADC(adc_bits, receiver.adc.full_scale, offset)
        return samples, receiver
    if saved_adc is not None and coarse:
        raise InputError(f"{size}: removing it would spoil the saved receiver's converter levels")
    if len(pilots):
        samples.remove_carrier(turn, pilots, receiver.constellation)
    else:
        samples.shift, samples.turn = samples.shift - samples.data_mean(0), turn
    if adc_bits is not None:
        receiver.adc = None
    cost = "; that moves samples off the converters' levels, so those count as noise"
    note(f"{size}: removed{cost if coarse else ''}")
    return samples, receiver


def _coarse(receiver: Any, head: np.ndarray) -> bool:
    """Whether the converters' exact likelihood is worth keeping."""
    cells = Cells.of(getattr(receiver, "adc", None), head.shape[1])
    if cells is None:
        return False
    return receiver.adc.bits <= 4 or cells.matter(head, np.full(head.shape[1], np.inf))
