"""Methods side by side, with intervals that allow for rows that err together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from ..io.surveys.locations import Locations
from ..io.surveys.survey import Survey
from ..text_table import text_table
from .validation import Indices, places, stretches

CONFIDENCE = 0.95
ENOUGH_TRACKS = 5  # with fewer, Student's factor passes 3 and the interval says little


def clusters(survey: Survey, *, moving: bool) -> tuple[Indices, str]:
    """Sets of rows whose errors are nearly independent of the other sets', and their name."""
    if survey.tracks is not None and len(np.unique(survey.tracks)) >= ENOUGH_TRACKS:
        return survey.tracks, "tracks"
    if survey.times is not None and (moving or survey.tracks is not None):
        # Batch means: both the number of runs and their length grow with the survey.
        return stretches(survey, int(np.ceil(np.sqrt(len(survey.rss))))), "stretches of time"
    return places(survey), "places"


def half_width(values: NDArray[np.float64], cluster: Indices) -> float:
    """Half the 95% interval of the mean, or NaN for one cluster.

    With G clusters of sums S_g of deviations from the mean, the mean's variance is
    G / (G - 1) * sum(S_g^2) / n^2, and the factor is Student's with G - 1 degrees of freedom.
    """
    sums = pd.Series(values - values.mean()).groupby(cluster).sum().to_numpy()
    if (count := len(sums)) < 2:
        return np.nan
    deviation = np.sqrt(count / (count - 1) * (sums**2).sum()) / len(values)
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * deviation)


def comparison(answers: Sequence[Locations], cluster: Indices) -> pd.DataFrame:
    """One row a method, on the scans that all of them locate. Baselines give no covariance."""
    errors = np.array([each.errors_m for each in answers], dtype=float)
    rows = ~np.isnan(errors).any(axis=0)
    errors, cluster = errors[:, rows], cluster[rows]
    best = min((e for e, a in zip(errors, answers, strict=True) if a.cov is None), key=np.mean)

    def share(hits: NDArray[np.float64] | None) -> float:
        return np.nan if hits is None else pd.Series(hits[rows]).mean()

    table = {
        each.method: {
            "mean_m": error.mean(),
            "mean_half_width_m": half_width(error, cluster),
            "median_m": np.median(error),
            "percentile_90_m": np.percentile(error, 90),
            "over_best_baseline_m": (error - best).mean(),
            "over_half_width_m": half_width(error - best, cluster),
            "inside_ellipse": share(each.inside_ellipse),
            "right_floor": share(each.right_level),
            "rows": len(error),
            "clusters": len(np.unique(cluster)),
        }
        for each, error in zip(answers, errors, strict=True)
    }
    return pd.DataFrame.from_dict(table, orient="index")


def as_text(table: pd.DataFrame, cluster_name: str) -> str:
    def interval(mean: float, half: float, sign: str = "") -> str:
        if np.isnan(half):
            return ""
        low = mean - half if sign else max(mean - half, 0)
        return f"{low:{sign}.2f} to {mean + half:{sign}.2f}"

    def percent(share: float) -> str:
        return "" if np.isnan(share) else f"{share:.0%}"

    level = f"{CONFIDENCE:.0%} interval"
    header = ["method", "mean", level, "median", "90th", "vs best baseline", "in ellipse", "floor"]
    lines = [
        [
            row.Index,
            f"{row.mean_m:.3f}",
            interval(row.mean_m, row.mean_half_width_m),
            f"{row.median_m:.2f}",
            f"{row.percentile_90_m:.2f}",
            interval(row.over_best_baseline_m, row.over_half_width_m, "+")
            if row.over_best_baseline_m or row.over_half_width_m
            else "best baseline",
            percent(row.inside_ellipse),
            percent(row.right_floor),
        ]
        for row in table.itertuples()
    ]
    width = len(header) - table["right_floor"].isna().all()
    title = (
        f"errors in metres on {table['rows'].iloc[0]} rows, with intervals over "
        f"{table['clusters'].iloc[0]} {cluster_name}"
    )
    text = text_table(header[:width], [line[:width] for line in lines], left=["method"])
    return f"{title}\n{text}"
