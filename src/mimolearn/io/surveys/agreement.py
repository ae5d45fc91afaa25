"""Checks across a survey's files: one unit, positions that belong, and no test row seen before."""

import hashlib
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from .markers import CUSTOMARY, SUSPECTS, Census

# The median of a file's distinct readings is below the first in dBm, and above the second in
# percent, in milliwatts or without minus signs.
DBM_BELOW, OTHER_UNIT_ABOVE = -30, -5
NOTABLE_OFFSET_DB = 25  # phones differ by up to about 10 dB, and dBW from dBm by 30
LEAST_DISTINCT = 2
NO_FIX = (0.0, -1.0, -999.0, -9999.0)  # what loggers write for both coordinates without a fix
NO_FIX_SPANS = 10  # so many times the survey's own size away, it is no corner of the survey


def typical_rss(file: Census, missing: Collection[float]) -> float | None:
    """The median of the distinct values, in which a marker that is not yet known counts once."""
    values, _ = file.without([*CUSTOMARY, *SUSPECTS, *missing])
    return float(values[(len(values) - 1) // 2]) if len(values) >= LEAST_DISTINCT else None


def check_units(files: Sequence[tuple[str, float | None]]) -> list[str]:
    """Refuse files, given with their `typical_rss`, in different units. Note a large offset."""
    known = sorted((value, source) for source, value in files if value is not None)
    if not known:
        return []
    (low, weak), (high, strong) = known[0], known[-1]
    if low < DBM_BELOW and high > OTHER_UNIT_ABOVE:
        cause = "in percent, or have lost their minus signs" if high >= 1 else "linear power"
        raise InputError(
            f"the files' units differ: readings are about {high:g} in {strong} and {low:g} dBm in "
            f"{weak}. The former may be {cause}; convert them to dBm"
        )
    if high - low >= NOTABLE_OFFSET_DB:
        return [f"readings are about {high:g} in {strong} but {low:g} in {weak}; check their units"]
    return []


def without_fix(
    files: Sequence[NDArray[np.float64]], bounds: Sequence[Sequence[float]]
) -> list[NDArray[np.bool_]]:
    """For each file's positions, the rows at a point such as 0, 0 that is far from all others."""
    filler = [np.isin(each[:, 0], NO_FIX) & (each[:, 0] == each[:, 1]) for each in files]
    others = [each[~rows, :2] for each, rows in zip(files, filler, strict=True)]
    real = np.vstack([*others, np.reshape(bounds, (-1, 2))])
    real = real[~np.isnan(real[:, 0])]
    if not (len(real) and (span := np.ptp(real, axis=0).max())):
        return [np.zeros_like(rows) for rows in filler]
    middle = np.median(real, axis=0)
    return [
        rows & (np.abs(each[:, :2] - middle).max(axis=1) > NO_FIX_SPANS * span)
        for each, rows in zip(files, filler, strict=True)
    ]


def row_hashes(rss: NDArray[np.float64], positions: NDArray[np.float64]) -> NDArray[np.uint64]:
    """A number for each row, the same for rows of the same readings and position."""
    rows = pd.DataFrame(np.nan_to_num(np.hstack([rss, positions]), nan=np.inf) + 0.0)
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


def digest(hashes: NDArray[np.uint64]) -> str:
    """One short text for a set of rows, by which a saved model knows its own training file."""
    return hashlib.sha256(np.unique(hashes).astype("<u8").tobytes()).hexdigest()[:16]
