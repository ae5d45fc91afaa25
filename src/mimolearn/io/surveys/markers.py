"""Telling the values that mean "not heard" from readings, with all of a survey's files in view."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from .sources import name_of

CUSTOMARY = (100.0, -200.0, -999.0, -9999.0)
SUSPECTS = (0.0, 127.0, 255.0)  # often markers, so they say nothing of a column's unit

STRONGEST_USUAL_DB = -10
HIGH_FROM_DB = -1  # markers above the readings start here
HIGH_GAP_DB = 15
MOST_HIGH_MARKERS = 4  # more distinct values up there are a tail of readings
LOW_UP_TO_DB = -110
LOW_GAP_DB = 20
LOW_WIDTH_DB = 5  # noise or rounding may spread a marker this far, as -200 to -198
OUTNUMBERS = 10  # a marker has this many times the cells of the readings that contradict it
# A pile has this many cells, this share of the file, and this many times the cells of each of
# its nearest values on either side. Real readings thin out towards the weakest.
PILE_CELLS, PILE_SHARE, PILE_RATIO, PILE_NEIGHBOURS = 10, 0.02, 5, 5
AMID_SHARE = 0.2  # of the file, for a pile amid the readings to raise a doubt

Markers = dict[float, str]  # each value, with the reason


@dataclass(frozen=True)
class Census:
    """How often each finite value occurs in a file, and at how many antennas."""

    source: str
    values: NDArray[np.float64]
    counts: NDArray[np.int64]
    size: int  # cells of scans by antennas, including the empty ones
    commonest: dict[float, int]  # for the commonest values, the antennas that have them
    antennas: int

    @classmethod
    def of(
        cls, source: str, rss: NDArray[np.float64], antenna: NDArray[np.intp], unlisted: int = 0
    ) -> "Census":
        values, counts = np.unique(rss[np.isfinite(rss)], return_counts=True)
        common = values[np.argsort(counts, kind="stable")[-2 * MOST_HIGH_MARKERS :]].tolist()
        spread = {v: int((np.bincount(antenna[rss == v]) > 0).sum()) for v in common}
        return cls(source, values, counts, rss.size + unlisted, spread, int(antenna.max()) + 1)

    def without(self, markers: Collection[float]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        left = ~np.isin(self.values, list(markers))
        return self.values[left], self.counts[left]


def find_markers(
    files: Sequence[Census],
    *,
    missing: Collection[float] = (),
    keep: Collection[float] = (),
    known: Collection[float] = (),
) -> list[Markers]:
    """For each file, the finite values that mean "not heard". Doubt is an `InputError`.

    `missing` are markers and `keep` are readings, whatever they look like. `known` are the
    markers of files that were read earlier.
    """
    values, codes = np.unique(np.concatenate([f.values for f in files]), return_inverse=True)
    counts = np.bincount(codes, np.concatenate([f.counts for f in files])).astype(np.int64)
    pooled = Census(name_of([f.source for f in files]), values, counts, 0, {}, 0)

    sure = dict.fromkeys(set(CUSTOMARY) - set(keep), "a customary marker")
    sure |= dict.fromkeys(missing, "as given")
    far = [v for v in known if v >= HIGH_FROM_DB and v not in keep]
    sure = dict.fromkeys(far, "the training file's marker") | sure
    sure = dict.fromkeys(_far_below(pooled, sure, keep), "far below every reading") | sure
    sure |= dict.fromkeys(_far_above(pooled, files, sure, keep), "far above the readings")

    piles = [_pile(file, sure, keep) for file in files]
    suspected = sorted({*known, *(pile for pile in piles if pile is not None)} - {*keep, *sure})
    found = []
    for file, pile in zip(files, piles, strict=True):
        markers = {value: why for value, why in sure.items() if value in file.values}
        values, counts = file.without(sure)
        for value in suspected:
            if value == pile:
                markers[value] = "at the weak end, and far more common than the next"
            elif counts[values == value].sum() > file.size - counts.sum() and pile is None:
                markers[value] = "the other file's marker"
        found.append(markers)
    return found


def _far_below(pooled: Census, sure: Markers, keep: Collection[float]) -> Iterator[float]:
    """Narrow clusters that a wide gap parts from the readings, each around one marker."""
    starts = np.flatnonzero(np.diff(pooled.values) >= LOW_GAP_DB) + 1
    clusters = zip(np.split(pooled.values, starts), np.split(pooled.counts, starts), strict=True)
    strongest = pooled.without(sure)[0].max(initial=-np.inf)
    for values, counts in list(clusters)[:-1]:
        if values[-1] > LOW_UP_TO_DB or np.ptp(values) > LOW_WIDTH_DB:
            return
        mode, count = float(values[counts.argmax()]), counts.max()
        repeats = mode.is_integer() and count > max(1, 2 * (counts.sum() - count))
        if mode not in keep and (mode in sure or (repeats and values[-1] < strongest)):
            yield from (value for value in values.tolist() if value not in keep)


def _far_above(
    pooled: Census, files: Sequence[Census], sure: Markers, keep: Collection[float]
) -> list[float]:
    """Whole numbers such as 0 and 127 that stand apart from readings in dBm."""
    values, counts = pooled.without(sure)
    if not (values <= STRONGEST_USUAL_DB).any():
        return []
    high = values >= HIGH_FROM_DB
    few = high.sum() <= MOST_HIGH_MARKERS and not (values[high] % 1).any()
    # Two stray values that occur once each are a receiver's slips, and no convention.
    strays = (high & (counts == 1)).sum() > 1
    found = []
    for index in np.flatnonzero(high & (values % 1 == 0) & ~np.isin(values, list(keep))):
        value, count = float(values[index]), counts[index]
        if not few and count < PILE_CELLS:
            continue
        near = (np.abs(values - value) < HIGH_GAP_DB) | (few & (values > STRONGEST_USUAL_DB))
        near &= ~high if few else values != value
        rivals = counts[near].sum()
        if count >= OUTNUMBERS * rivals:
            if count > 1 or not strays or value in SUSPECTS:
                found.append(value)
        elif (
            (few and count > rivals)
            or count >= max(PILE_SHARE * counts.sum(), PILE_RATIO * counts[near].max(), PILE_CELLS)
            or any(_alone_on_top(file, value, sure) for file in files)
        ):
            raise _doubt(pooled.source, value, count, f"{rivals} readings lie close to it")
    return found


def _alone_on_top(file: Census, value: float, sure: Markers) -> bool:
    """Whether this file by itself would make the value a marker, with more than a cell or two."""
    values, counts = file.without(sure)
    return bool(
        len(values) > 1
        and values[-1] == value
        and counts[-1] >= PILE_CELLS
        and value - values[-2] >= HIGH_GAP_DB
    )


def _pile(file: Census, sure: Markers, keep: Collection[float]) -> float | None:
    """The whole number that fills this file's gaps from within the range of readings, if any."""
    values, counts = file.without(sure)
    if len(values) < 2:
        return None
    index = int(counts.argmax())
    value, count = float(values[index]), counts[index]
    around = np.delete(counts, index)[max(0, index - PILE_NEIGHBOURS) : index + PILE_NEIGHBOURS]
    # A file that marks most of its gaps in another way has no need of a second marker, so a pile
    # there is the receiver's floor.
    if not (
        value.is_integer()
        and value not in keep
        and count > file.size - counts.sum()
        and count >= max(PILE_CELLS, PILE_SHARE * file.size, PILE_RATIO * around.max())
        and file.commonest.get(value, 0) > 1
    ):
        return None
    weaker, stronger = counts[:index].sum(), counts[index + 1 :].sum()
    if OUTNUMBERS * weaker <= min(count, stronger):
        return value
    if count >= AMID_SHARE * file.size and 2 * file.commonest[value] > file.antennas:
        raise _doubt(file.source, value, count, f"{weaker} readings are weaker")
    return None


def _doubt(source: str, value: float, count: int, against: str) -> InputError:
    return InputError(
        f"{source}: cannot tell whether {value:g} means not heard: it fills {count} cells, but "
        f"{against}. Give `missing` {value:g} if it does, or `keep` {value:g} if it is a reading"
    )
