"""Finding the pilots: which axis is time, where the first frame starts, and the carrier offset."""

from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...io.recordings.captures import Capture
from ...narrowband.frames import Schedule
from ...narrowband.synchronisation import find_pilots, searchable
from ..source import Log


class Acquired(NamedTuple):
    capture: Capture
    start: int
    cfo: float  # the carrier frequency offset, in radians a symbol
    confirmed: bool  # whether the pilots were recognised, and not just assumed
    absent: tuple[int, ...] = ()  # users whose pilots were not heard
    rivals: tuple[int, ...] = ()  # other starts that the pilots fit about as well


def acquire(
    candidates: list[Capture],
    pilots: np.ndarray,
    schedule: Schedule,
    start: int | None,
    search: int,
    log: Log,
) -> Acquired:
    """Find the pilots in one of the ways to read a capture, or raise an InputError."""
    first, name = start or 0, candidates[0].name
    if first + len(pilots) >= candidates[0].rows:
        raise InputError(f"`start` {first} leaves no data: {name} has {candidates[0].rows} samples")
    if not searchable(pilots):
        return _assumed(candidates, len(pilots), start, log)
    last = first if start is not None else search - 1
    match, capture = None, candidates[0]
    for each in candidates:
        total = min(last, each.rows) - first + 1
        with log.bar(total, desc="Searching", delay=1) as bar:
            found = find_pilots(each, pilots, first, last, bar.update)
        if found is not None and (match is None or len(found.absent) < len(match.absent)):
            match, capture = found, each
        if match is not None and not len(match.absent):
            break
    if match is None:
        where = f"at sample {start}" if start is not None else "anywhere"
        if start is None and search < candidates[0].rows - len(pilots):
            where = f"in the first {search} samples (`search` looks further)"
        raise InputError(
            f"the pilots do not match {name} {where}; check that they are this capture's, "
            "that it has one sample a symbol, and that I and Q are not swapped"
        )
    users = pilots.shape[1]
    # With fewer antennas than users, no direction belongs to one user alone.
    absent = tuple(match.absent.tolist()) if capture.antennas >= users else ()
    if absent and match.stranger:
        raise InputError(
            f"the pilots do not match {name}: at best, at sample {match.start}, it lacks column "
            f"{', '.join(map(str, match.absent))} (from 0), which is wrong or too weak to hear"
        )
    sizes = f"{capture.antennas} antennas, {users} users"
    log.note(f"{name}: {sizes}, pilots from sample {match.start}")
    _check_repeat(capture, pilots, schedule._replace(start=match.start))
    return Acquired(capture, match.start, match.cfo, True, absent, match.rivals)


def _assumed(candidates: list[Capture], pilots: int, start: int | None, log: Log) -> Acquired:
    capture = candidates[0]
    if start is None and pilots:
        for top in range(0, capture.rows, capture.block_rows):
            heard = capture.read(top, min(top + capture.block_rows, capture.rows)).any(axis=1)
            if heard.any():
                start = top + int(heard.argmax())
                break
        start = start or 0
        log.note(f"{pilots} pilots are too few to search for; taking them to start at {start}")
    return Acquired(capture, start or 0, 0.0, False)


def _check_repeat(capture: Capture, pilots: np.ndarray, schedule: Schedule) -> None:
    """A wrong frame pattern would teach the receiver from data."""
    again = pilots[: schedule.repilot_length]
    if schedule.data_length is None or not searchable(again[::2]):
        return
    first = schedule.data_start(0)
    expected = first + schedule.data_length
    if expected + len(again) >= capture.rows:
        return
    match = find_pilots(capture, again, first, expected + len(again))
    if match is not None and match.start == expected:
        return
    if find_pilots(capture, again, expected, expected) is None:
        seen = f"; they do after {match.start - first}" if match else ""
        raise InputError(
            f"the pilots do not repeat after `data_length` {schedule.data_length} symbols{seen}"
        )
