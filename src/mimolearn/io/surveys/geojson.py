"""Located rows as GeoJSON (RFC 7946), for maps."""

import json
from collections import Counter

import pandas as pd

from ..kinds import GEOJSON_START
from .locations import Locations


def as_geojson(found: Locations) -> bytes:
    """One point for each row of a survey in degrees, with the table's other columns as properties.

    A row that was not located keeps its place, with no geometry.
    """
    table = found.table()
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
