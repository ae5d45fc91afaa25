"""Where a survey's rows were placed, and how far off that was."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import kinds
from .sources import BESIDE
from .survey import BY_FILE, Survey

ELLIPSE_SHARE = 0.9
# A Gaussian in two dimensions holds that share within this squared Mahalanobis distance.
ELLIPSE_SQUARE = -2 * np.log1p(-ELLIPSE_SHARE)
ELLIPSE_COLUMNS = ("ellipse_major_m", "ellipse_minor_m", "ellipse_angle_deg")


@dataclass(frozen=True)
class Locations:
    """One answer for each row of `survey`. Printing it gives the counts and the errors.

    Attributes
    ----------
    method : str
    survey : Survey
    positions : array of shape (n, d)
        In metres, with NaN for a row that hears no antenna heard in training.
    cov : array of shape (n, d, d), or None for a method that gives none
    levels : array of str, shape (n,), or None
        Building and floor as one label; `buildings` and `floors` give them apart.
    level_probability : array of shape (n,), or None
    followed : bool
        Whether the rows were followed along their tracks, or placed one by one.
    """

    method: str
    survey: Survey
    positions: NDArray[np.float64]
    cov: NDArray[np.float64] | None = None
    levels: NDArray[np.str_] | None = None
    level_probability: NDArray[np.float64] | None = None
    followed: bool = False

    @property
    def located(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.positions).all(axis=1))

    @property
    def floors(self) -> NDArray[np.str_] | None:
        return self._part_of_levels(1) if self.survey.layout.floor_name else None

    @property
    def buildings(self) -> NDArray[np.str_] | None:
        return self._part_of_levels(0) if self.survey.layout.building_name else None

    @property
    def errors_m(self) -> NDArray[np.float64] | None:
        """Each row's distance from its true position, or None if the survey has no positions."""
        true = self.survey.positions
        return None if true is None else np.linalg.norm(self.positions - true, axis=1)

    @property
    def ellipses(self) -> NDArray[np.float64] | None:
        """Each row's 90% ellipse seen from above, shape (n, 3).

        The longer and the shorter semi-axis in metres, and the longer one's angle from the x axis
        (or east) towards y, from 0 to 180 degrees.
        """
        if self.cov is None:
            return None
        xx, xy, yy = self.cov[:, 0, 0], self.cov[:, 0, 1], self.cov[:, 1, 1]
        mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        axes = np.sqrt(ELLIPSE_SQUARE * np.clip([mean + spread, mean - spread], 0, None))
        return np.column_stack([*axes, np.degrees(np.arctan2(2 * xy, xx - yy) / 2) % 180])

    @property
    def inside_ellipse(self) -> NDArray[np.float64] | None:
        """1 where the truth is inside a row's ellipse, 0 where outside, and NaN where unknown."""
        if (ellipses := self.ellipses) is None or self.survey.positions is None:
            return None
        major, minor, angle = ellipses.T
        miss = (self.survey.positions - self.positions)[:, :2] @ [1, 1j]
        miss *= np.exp(-1j * np.radians(np.nan_to_num(angle)))
        # A survey along one line has ellipses of no width, and misses of only rounding across it.
        major, minor = (np.maximum(each, 1e-6) for each in (major, minor))
        reach = np.hypot(miss.real / major, miss.imag / minor)
        return np.where(np.isnan(reach), np.nan, reach <= 1)

    @property
    def right_level(self) -> NDArray[np.float64] | None:
        """1 where both building and floor are right, 0 where not, and NaN where unknown."""
        return self._matches(self.levels, self.survey.levels)

    def table(self) -> pd.DataFrame:
        """The rows of ``--out``. Positions are in the survey's own units and names."""
        survey, layout = self.survey, self.survey.layout
        positions = layout.plane.to_degrees(self.positions) if layout.plane else self.positions
        columns = list(zip(axis_names(survey), positions.T, strict=True))
        if self.floors is not None:
            columns.append((_shown(layout.floor_name, "floor"), _cells(self.floors)))
        if self.errors_m is not None:
            columns.append(("error_m", self.errors_m))
        if self.buildings is not None:
            columns.append((_shown(layout.building_name, "building"), _cells(self.buildings)))
        if self.level_probability is not None:
            columns.append(("floor_probability", self.level_probability))
        if self.ellipses is not None:
            columns.extend(zip(ELLIPSE_COLUMNS, self.ellipses.T, strict=True))
        columns.append(("row", survey.labels["row"].to_numpy()))
        for role in ("id", "time", "track"):
            name, cells = getattr(layout, f"{role}_name"), survey.labels[role].to_numpy()
            if name != BY_FILE and any(cells):
                columns.append((_shown(name, role), _cells(cells)))
        if layout.track_name == BY_FILE or survey.labels["file"].nunique() > 1:
            columns.append(("file", _cells(survey.labels["file"].to_numpy())))
        series = [pd.Series(cells, name=name, dtype=cells.dtype) for name, cells in columns]
        return pd.concat(series, axis=1)

    def __str__(self) -> str:
        located = self.located
        lines = [f"{self.method}: located {located.sum()} of {located.size} test rows"]
        if unheard := (~located).sum():
            lines.append(f"{unheard} not located: they hear no antenna heard in training")
        floor = "floor" if self.buildings is None else "building and floor"
        shares = {
            "right building": self._matches(self.buildings, self.survey.buildings),
            f"right {floor}": None if self.floors is None else self.right_level,
            f"truth inside the {ELLIPSE_SHARE:.0%} ellipse": self.inside_ellipse,
        }
        for name, hits in shares.items():
            if hits is not None and len(hits := hits[~np.isnan(hits)]):
                lines.append(
                    f"{name} for {hits.sum():.0f} of {len(hits)} located rows ({hits.mean():.1%})"
                )
        if self.errors_m is not None:
            lines.extend(_error_lines(self.errors_m[located]))
        return "\n".join(lines)

    def _part_of_levels(self, part: int) -> NDArray[np.str_] | None:
        if self.levels is None:
            return None
        parts = self.survey.layout.parts_of_levels()
        return np.array([parts.get(level, (level, level))[part] for level in self.levels], str)

    def _matches(
        self, found: NDArray[np.str_] | None, true: NDArray[np.str_] | None
    ) -> NDArray[np.float64] | None:
        if found is None or true is None:
            return None
        return np.where(self.located & (true != ""), found == true, np.nan)


def axis_names(survey: Survey) -> list[str]:
    usual = ("lat", "lon") if survey.plane else ("x", "y", "z")
    return list(map(_shown, survey.position_names, usual))


def positions_table(survey: Survey) -> kinds.Kind:
    """The kind of `Locations.table` for this survey. A survey itself has other columns too."""

    def is_header(names: list[str]) -> bool:
        if set(ELLIPSE_COLUMNS) <= set(names):
            return "row" in names
        # Release 0.1.0 wrote no ellipses.
        if names[-1] == "error_m":
            return len(names) <= 5  # after x, y, z and the floor
        # An earlier run may have had a floor or a height that this one has not.
        others = set(names) - {*survey.position_names, survey.floor_name}
        return names[:2] == list(survey.position_names[:2]) and (len(names) == 3 or not others)

    return kinds.table("a table of positions", is_header)


def _shown(name: str | None, role: str) -> str:
    """A column's own name, unless that is only its number."""
    return role if not name or name.removeprefix(BESIDE).isdecimal() else name


def _cells(labels: NDArray[np.str_]) -> NDArray[np.object_]:
    """Negative numbers as numbers: as text, a basement's -1 would be escaped like a formula."""

    def cell(label: str) -> str | float:
        if not re.fullmatch(r"-\d+(\.\d+)?", label):
            return str(label)
        return float(label) if "." in label else int(label)

    return np.array(list(map(cell, labels)), dtype=object)


def _error_lines(errors: NDArray[np.float64]) -> list[str]:
    lines = []
    if unknown := np.isnan(errors).sum():
        lines.append(f"{unknown} located rows have no true position, so no error")
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return lines
    figures = {
        "mean": errors.mean(),
        "median": np.median(errors),
        "RMS": np.sqrt(np.mean(errors**2)),
        "90th-percentile": np.percentile(errors, 90),
    }
    return lines + [f"{name + ' error':<22}{value:9.3f} m" for name, value in figures.items()]
