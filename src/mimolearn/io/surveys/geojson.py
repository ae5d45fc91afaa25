"""Located rows as GeoJSON (RFC 7946), for maps."""

import json
from collections import Counter

import numpy as np
import pandas as pd

from ..kinds import GEOJSON_START
from .locations import Locations


def as_geojson(found: Locations) -> bytes:
    """One point for each row of a survey in degrees, with the table's other columns as properties.

    A row that was not located keeps its place, with no geometry.
    """
    table = found.table()
    # Labels are text throughout, so that a map's filter treats floor -1 as it does floor 1.
    for column in np.flatnonzero(table.dtypes == "object"):
        table.isetitem(column, table.iloc[:, column].map(str))
    seen: Counter[str] = Counter()
    names = []
    for name in table.columns[2:]:  # a user's column may be called like one of ours
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    features = []
    for latitude, longitude, *cells in table.itertuples(index=False, name=None):
        point = {"type": "Point", "coordinates": [longitude, latitude]}
        values = [None if pd.isna(cell) or cell == "" else cell for cell in cells]
        feature = {
            "type": "Feature",
            "geometry": None if pd.isna(latitude) else point,
            "properties": dict(zip(names, values, strict=True)),
        }
        features.append(json.dumps(feature, ensure_ascii=False, allow_nan=False))
    listed = ",\n".join(features)
    return f'{GEOJSON_START}, "features": [\n{listed}\n]}}\n'.encode()
