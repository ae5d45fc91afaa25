"""Latitude and longitude, and the local plane in metres on which localizers work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyproj
from numpy.typing import NDArray

from ..tables.cells import words

MAX_RADIUS_M = 500_000  # the plane stretches distances by 0.1% there


@dataclass(frozen=True)
class LocalPlane:
    """Metres east and north of a point on WGS 84, by the azimuthal equidistant projection."""

    latitude: float
    longitude: float

    @classmethod
    def around(cls, degrees: NDArray[np.float64]) -> "LocalPlane":
        """A plane centred on the point of median latitude; a mean would fail across 180 degrees."""
        latitude, longitude = degrees[np.lexsort(degrees.T[::-1])[len(degrees) // 2]]
        return cls(float(latitude), float(longitude))

    def _projection(self) -> pyproj.Proj:
        return pyproj.Proj(proj="aeqd", lat_0=self.latitude, lon_0=self.longitude, ellps="WGS84")

    def to_metres(self, degrees: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rows of (latitude, longitude) to rows of (east, north). NaN stays NaN."""
        metres = np.column_stack(self._projection()(degrees[:, 1], degrees[:, 0]))
        return np.where(np.isnan(degrees), np.nan, metres)

    def to_degrees(self, metres: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rows of (east, north) to rows of (latitude, longitude). NaN stays NaN."""
        longitude, latitude = self._projection()(metres[:, 0], metres[:, 1], inverse=True)
        return np.where(np.isnan(metres), np.nan, np.column_stack([latitude, longitude]))


def named_axes(names: Sequence[str]) -> list[str]:
    """For each column name, "lat" or "lon" if it says so, otherwise ""."""

    def axis(name: str) -> str:
        found = set(words(name))
        if found & {"lat", "latitude"}:
            return "lat"
        return "lon" if found & {"lon", "long", "lng", "longitude"} else ""

    return [axis(name) for name in names]


def look_like_degrees(positions: NDArray[np.float64], names: Sequence[str]) -> bool:
    """Whether positions are in the range of degrees, and named or clustered like them."""
    # Percentiles, so that a few rows without a satellite fix, at (0, 0), decide nothing.
    low, centre, high = np.percentile(positions, [10, 50, 90], axis=0, method="nearest")
    reach = np.maximum(np.abs(low), np.abs(high))
    if reach.min() > 90 or reach.max() > 360:
        return False
    if all(named_axes(names)):
        return True
    span = (high - low).max() or np.ptp(positions, axis=0).max()
    distance = np.abs(centre).max()
    # Satellite fixes have four decimals or more, which in metres would be finer than a millimetre.
    fine = np.mean(np.abs(positions - positions.round(3)) > 1e-5) > 0.5
    return bool(
        (0 < span < 1 and distance > 20 * span) or (fine and 0 < 4 * span < min(distance, 40))
    )
