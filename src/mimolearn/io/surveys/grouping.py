"""Which rows make one scan, in a table of one reading a row."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError

Indices = NDArray[np.intp]

# With fewer antennas in the average scan, readings that belong together have been kept apart.
LEAST_ANTENNAS_A_SCAN = 1.5


def scans_of_rows(
    source: str,
    rows: pd.DataFrame,
    positions: NDArray[np.float64],
    antenna: Indices,
    window: float | None,
) -> tuple[Indices, str]:
    """Each row's scan, numbered as they appear, and the rule in words. `rows` is `Scans.rows`."""
    keys = [rows[name] for name in ("track", "id", "building", "floor")]
    timed = bool((rows["time"] != "").any())
    if window is not None:
        start = rows["seconds"].groupby(rows["track"]).transform("min")
        # A reading on a boundary opens the next window, though 0.3 / 0.1 rounds to under 3.
        rounding = 4 * np.spacing(rows["seconds"].abs().max())
        keys.append(np.floor((rows["seconds"] - start + rounding) / window))
        scans, rule = _numbered(keys), f"each window of {window:g} s"
    elif timed or (rows["id"] != "").any():
        moment = _numbered([*keys, rows["time"]])
        # A reading with no position belongs to the scan around it.
        filled = pd.DataFrame(positions).groupby(moment).ffill().groupby(moment).bfill()
        scans = _numbered([moment, *filled.to_numpy().T])
        rule = f"the rows of one {'time' if timed else 'id'} and position"
    else:
        scans, rule = _by_order(_numbered([*keys, *positions.T]), antenna)
    heard = len(pd.unique(scans * (antenna.max() + 2) + antenna)) / (scans.max() + 1)
    if heard < LEAST_ANTENNAS_A_SCAN <= antenna.max():
        fix = "`window` SECONDS with `time`" if window is None else "a longer `window`"
        raise InputError(
            f"{source}: with a scan for {rule}, the average scan hears {heard:.1f} of "
            f"{antenna.max() + 1} antennas; give {fix}, or a scan's number as `id`"
        )
    return scans, rule


def _numbered(keys: list[ArrayLike]) -> Indices:
    frame = pd.DataFrame(dict(enumerate(keys)))
    return frame.groupby(list(frame), sort=False, dropna=False).ngroup().to_numpy(np.intp)


def _by_order(place: Indices, antenna: Indices) -> tuple[Indices, str]:
    """With no time or id, only the order of the rows tells one scan of a place from the next."""
    if place.max() and np.count_nonzero(np.diff(antenna)) < np.count_nonzero(np.diff(place)):
        # Listed antenna by antenna, as pandas.melt does.
        turn = pd.Series(place).groupby([place, antenna]).cumcount()
        return _numbered([place, turn]), "each antenna's n-th reading at a position"
    scans = np.empty(len(place), np.intp)
    scan, last = -1, None
    heard: set[int] = set()
    for row, (here, which) in enumerate(zip(place.tolist(), antenna.tolist(), strict=True)):
        if here != last or which in heard:
            scan, last, heard = scan + 1, here, set()
        heard.add(which)
        scans[row] = scan
    return scans, "each run of rows at one position, until an antenna repeats"
