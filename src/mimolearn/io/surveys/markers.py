"""Telling the values that mean "not heard" from readings."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

CUSTOMARY = (100.0, -200.0, -999.0, -9999.0)


def find_markers(
    rss: NDArray[np.float64],
    *,
    missing: Collection[float] = (),
    keep: Collection[float] = (),
    suspected: Collection[float] = (),
) -> dict[float, str]:
    """The finite values of one file's `rss` that mean "not heard", each with the reason.

    `missing` are markers and `keep` are readings, whatever they look like. `suspected` are
    another file's markers, which count here if they are this file's weakest value.
    """
    values, counts = np.unique(rss[np.isfinite(rss)], return_counts=True)
    known = dict.fromkeys(set(CUSTOMARY) - set(keep), "a customary marker")
    known |= dict.fromkeys(missing, "as given")
    markers = {float(value): why for value, why in known.items() if value in values}
    is_reading = ~np.isin(values, list(markers))
    values, counts = values[is_reading], counts[is_reading]
    if len(values) < 2:
        return markers
    already_marked = rss.size - counts.sum()

    weakest, strongest = float(values[0]), float(values[-1])
    if strongest.is_integer() and strongest >= -1 and values[-2] <= min(strongest - 15, -10):
        markers[strongest] = "far above every reading"
    if weakest.is_integer():
        # Real readings thin out towards the weakest. A file that marks most of its gaps in
        # another way has no need of a second marker, so a pile there is the receiver's floor.
        only_marker = counts[0] > already_marked
        piled = (
            counts[0] >= max(10, 0.02 * rss.size, 5 * counts[1:6].max())
            and (rss == weakest).any(axis=0).sum() > 1
        )
        if weakest <= -110 and values[1] - weakest >= 20 and counts[0] > 1:
            markers[weakest] = "far below every reading"
        elif only_marker and piled:
            markers[weakest] = "the weakest value, and far more common than the next"
        elif only_marker and weakest in suspected:
            markers[weakest] = "the weakest value, and the other file's marker"
    return {value: why for value, why in markers.items() if value not in keep}
