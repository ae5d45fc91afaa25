"""What is stored of each localizer.

M heard antennas, D coordinates, V floors, T estimated values (D + V), E estimates and C cues.
"""

from typing import Any

import numpy as np

from .codec import Fields, Kind, assembled, require

_LOCALIZER = {
    "random_state": "?seed",
    "n_features_in_": "int columns",
    "feature_names_in_": "?names columns",
    "heard_antennas_": "b1 columns",
    "n_unheard_rows_": "int",
    "fill_value_": "float",
    "flat_output_": "bool",
    "single_precision_": "bool",
    "centroid_": "f8 D",
}
_FLOORED = _LOCALIZER | {"floors_": "?labels V"}
_GP = _LOCALIZER | {
    "optimizer": "str",
    "n_restarts": "setting",
    "max_iter": "setting",
    "max_tuning_rows": "setting",
    "max_rows": "setting",
    "n_iter_": "int",
    "n_rows_used_": "int R",
    "training_rss_": "f8! R M",
    "training_offsets_": "f8 R D",
    "rss_mean_": "f8 M",
    "rss_scale_": "float",
    "position_scale_": "f8 D",
    "gps_": "list ExactGP",
}
_NEIGHBOURS = {
    "distance": "Distance",
    "targets": "f8 rows T",
    "dimensions": "int D",
    "witness": "bool",
}


def _unpack_localizer(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    require(fields["heard_antennas_"].sum() == sizes["M"], "the heard antennas do not add up")
    require("gps_" not in fields or len(fields["gps_"]) == sizes["D"], "a coordinate has no GP")
    require(fields.get("batch_", 1) > 0, "the batch is empty")
    if fields["feature_names_in_"] is None:  # scikit-learn asks whether the attribute exists
        del fields["feature_names_in_"]
    return assembled(cls, fields)


def _pack_map(table: Any) -> Fields:
    """One row for each candidate position, in place of the kernel's blocks."""

    def rows(blocks: np.ndarray) -> np.ndarray:
        return np.moveaxis(blocks, -1, 1).reshape(-1, *blocks.shape[1:-1])

    packed = {
        name: rows(getattr(table, name))
        for name in ("table", "silence", "summary", "summary_silence")
    }
    return packed | {"points": table.points.reshape(-1, table.points.shape[-1])}


def _unpack_map(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    from ...positioning.radio_map.search import BLOCK

    groups, levels = sizes["groups"], fields["levels"]
    require(sizes["places"] == groups * BLOCK > 0, "the map's groups do not add up")
    require(groups <= sizes["summaries"], "the map's summary is incomplete")
    require(np.all((levels >= 0) & (levels < sizes["V"])), "the map has an unknown floor")
    for name in ("table", "silence", "summary", "summary_silence"):
        blocks = fields[name].reshape(-1, BLOCK, *fields[name].shape[1:])
        fields[name] = np.ascontiguousarray(np.moveaxis(blocks, 1, -1))
    fields["points"] = fields["points"].reshape(groups, BLOCK, -1)
    return assembled(cls, fields | {"levels": levels.astype(np.intp)})


def _unpack_forest(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    """The kernel walks these unchecked, so every step must lead onwards and stay inside."""
    roots, features = fields["roots"], fields["features"]
    inner = np.flatnonzero(features >= 0)
    children = fields["children"][inner]
    require(len(roots) and np.all((roots >= 0) & (roots < len(features))), "a tree has no root")
    require(np.all((children > inner[:, None]) & (children < len(features))), "a tree is malformed")
    require(np.all(features < sizes["M"]), "a tree reads an antenna that is not there")
    return assembled(cls, fields)


def _unpack_neighbours(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    require(len(fields["distance"].sizes) == sizes["rows"] > 0, "the neighbours do not add up")
    return assembled(cls, fields)


def _unpack_kernel(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    return cls(**fields)


LOCALIZERS = {
    "StandardGP": Kind("positioning.gp.standard.StandardGP", _GP, unpack=_unpack_localizer),
    "RecGP": Kind(
        "positioning.gp.recgp.RecGP",
        _GP
        | {
            "n_components": "?setting",
            "shadowing_var": "?float",
            "center": "bool",
            "subspace_": "Subspace",
            "validation_seed_": "int",
            "n_components_": "int",
            "excess_var_": "f8 D",
        },
        unpack=_unpack_localizer,
    ),
    "RadioMap": Kind(
        "positioning.radio_map.model.RadioMap",
        _FLOORED
        | {
            "shadowing_var": "?float",
            "settings": "?MapSettings",
            "max_places": "setting",
            "weak_": "float",
            "lowest_": "float",
            "n_places_": "int",
            "map_var_": "float",
            "settings_": "MapSettings",
            "table_": "MapTable",
        },
        unpack=_unpack_localizer,
    ),
    "Localizer": Kind(
        "positioning.localizer.Localizer",
        _FLOORED
        | {
            "candidates_": "dict MapCandidate|Neighbours|LocalGP|Forest",
            "blend_": "Blend",
            "floor_weights_": "f8 E",
            "ellipses_": "Ellipses",
            "batch_": "int",
            "weights_": "dict float",
            "validated_error_": "float",
            "validated_errors_": "dict float",
            "method_errors_": "dict float",
        },
        unpack=_unpack_localizer,
    ),
}
_ENSEMBLE = "positioning.ensemble."
LOCALIZER_PARTS = {
    "ExactGP": Kind(
        "positioning.gp.exact.ExactGP",
        {
            "kernel": "Kernel",
            "log_likelihood_": "float",
            "inputs_": "f8 R M",
            "factor_": "f8 R R",
            "weights_": "f8 R",
        },
    ),
    "Kernel": Kind(
        "positioning.gp.kernel.Kernel",
        {
            "signal_var": "float",
            "length_scales": "f8 M",
            "linear_var": "float",
            "noise_var": "float",
        },
        unpack=_unpack_kernel,
    ),
    "Subspace": Kind(
        "positioning.gp.subspace.Subspace",
        {"mean": "f8 M", "singular_values": "f8 rank", "components": "f8 rank M"},
    ),
    "MapSettings": Kind(
        "positioning.radio_map.model.MapSettings",
        {
            "smoothness": "Smoothness",
            "censored": "bool",
            "sloped": "bool",
            "offset_chance": "float",
            "tempering": "float",
            "cov_scale": "float",
        },
    ),
    "Smoothness": Kind(
        "positioning.radio_map.field.Smoothness",
        {"length_m": "float", "signal_var": "float", "nugget": "float"},
    ),
    "MapTable": Kind(
        "positioning.radio_map.search.MapTable",
        {
            "lowest": "float",
            "points": "f8 places D",
            "table": "f4 places M 3",
            "silence": "f4 places",
            "levels": "i8 groups",
            "summary": "f4 summaries M 3",
            "summary_silence": "f4 summaries",
            "cell_sides": "f8 V D",
        },
        _pack_map,
        _unpack_map,
    ),
    "MapCandidate": Kind(
        _ENSEMBLE + "roster.MapCandidate",
        {"model": "RadioMap", "places": "f8 places D", "n_floors": "int V"},
    ),
    "Neighbours": Kind(_ENSEMBLE + "candidates.Neighbours", _NEIGHBOURS, unpack=_unpack_neighbours),
    "LocalGP": Kind(_ENSEMBLE + "candidates.LocalGP", _NEIGHBOURS, unpack=_unpack_neighbours),
    "Distance": Kind(
        _ENSEMBLE + "distances.Distance",
        {"metric": "str", "fill_value": "float", "references": "f8 M rows", "sizes": "f8 rows"},
    ),
    "Forest": Kind(
        _ENSEMBLE + "candidates.Forest",
        {
            "fill_value": "float",
            "roots": "i4 trees",
            "children": "i4 nodes 2",
            "features": "i4 nodes",
            "thresholds": "f8 nodes",
            "values": "f8 nodes T",
        },
        unpack=_unpack_forest,
    ),
    "Blend": Kind(
        _ENSEMBLE + "blend.Blend",
        {"prior": "f8 E", "standardize": "Standardizer", "slopes": "f8 C+1 E", "trust": "float"},
    ),
    "Standardizer": Kind(
        _ENSEMBLE + "blend.Standardizer",
        {"low": "f8 C", "high": "f8 C", "mean": "f8 C", "scale": "f8 C"},
    ),
    "Ellipses": Kind(
        _ENSEMBLE + "ellipses.Ellipses",
        {
            "axes": "f8 D rank",
            "resolution": "float",
            "typical_var": "float",
            "standardize": "Standardizer",
            "slopes": "f8 C",
            "shares": "f8 shapes",
        },
    ),
}
