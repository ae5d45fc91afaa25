"""One capture from pieces: recordings side by side, and segments with gaps between them."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from ...errors import InputError
from .captures import Capture
from .stored import StoredArray

_SAME = 1e-5  # radios that were asked for one rate or frequency report it to within this ratio
_LISTED = 8  # names or gaps in a note


def side_by_side(name: str, parts: Sequence[Capture]) -> StoredArray:
    """The parts' antennas in order, over the rows that all have. A gap in one blanks the row."""
    stored = [part.stored for part in parts]
    rows = min(part.rows for part in parts)
    notes = [note for each in stored for note in each.notes]
    if len(parts) > 1:
        notes.append(f"The antennas, from 0, are those of {_listed([p.name for p in parts])}")
    if rows < (most := max(part.rows for part in parts)):
        shortest = next(part.name for part in parts if part.rows == rows)
        notes.append(f"{shortest} has {rows} rows and the longest has {most}; {rows} are read")
    for key in ("core:sample_rate", "core:frequency"):
        values = {each.name: each.declared[key] for each in stored if key in each.declared}
        if values and not math.isclose(min(values.values()), max(values.values()), rel_tol=_SAME):
            both = " and ".join(pick(values, key=values.__getitem__) for pick in (min, max))
            raise InputError(f"{both} differ in {key}, so they are not antennas of one capture")
    if len({each.declared.get("core:global_index") for each in stored} - {None}) > 1:
        notes.append("The recordings' first core:global_index differ; they are taken as aligned")

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        samples = np.hstack([part.read(start, stop) for part in parts])
        for each in stored:
            for _, within in _overlaps(each.gaps, start, stop):
                samples[within] = 0
        return samples

    shape = (rows, sum(part.antennas for part in parts))
    files = tuple(file for each in stored for file in each.files)
    return StoredArray(name, shape, np.dtype(complex), read, files, True, tuple(notes))


def with_gaps(recorded: Capture, missing: dict[int, int]) -> StoredArray:
    """Put `missing[row]` rows of zeros before each such row, so that the rest keep their place."""
    edges = [0, *missing, recorded.rows]
    shifts = [0, *accumulate(missing.values())]
    runs = [range(edges[n] + shift, edges[n + 1] + shift) for n, shift in enumerate(shifts)]
    gaps = tuple(range(runs[n].stop, runs[n + 1].start) for n in range(len(missing)))

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        samples = np.zeros((stop - start, recorded.antennas), complex)
        for number, within in _overlaps(runs, start, stop):
            first = start - shifts[number]
            samples[within] = recorded.read(first + within.start, first + within.stop)
        return samples

    where = _listed([f"{len(gap)} at sample {gap.start}" for gap in gaps])
    note = f"{recorded.name} declares a gap of lost samples, which zeros fill: {where}"
    return recorded.stored._replace(
        shape=(runs[-1].stop, recorded.antennas),
        dtype=np.dtype(complex),
        read=read,
        notes=(*recorded.stored.notes, note),
        gaps=gaps,
    )


def _overlaps(runs: Sequence[range], start: int, stop: int) -> Iterator[tuple[int, slice]]:
    """The number of each run that meets a block of rows, and the part of the block that it has."""
    for number in range(bisect_right(runs, start, key=lambda run: run.stop), len(runs)):
        run = runs[number]
        if run.start >= stop:
            return
        yield number, slice(max(run.start, start) - start, min(run.stop, stop) - start)


def _listed(items: list[str]) -> str:
    if len(items) <= _LISTED:
        return ", ".join(items)
    return f"{', '.join(items[: _LISTED - 1])}, ..., {items[-1]} ({len(items)} in all)"
