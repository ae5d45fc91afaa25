"""Where a survey's rows were placed, and how far off that was."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import kinds
from .reading import Survey


@dataclass(frozen=True)
class Locations:
    """One answer for each row of `survey`. Printing it gives the counts and the errors.

    Attributes
    ----------
    method : str
    survey : Survey
    positions : array, shape (n, d)
        In metres, with NaN for a row that hears no antenna heard in training.
    floors : array of str, shape (n,), or None
    """

    method: str
    survey: Survey
    positions: NDArray[np.float64]
    floors: NDArray[np.str_] | None

    @property
    def errors_m(self) -> NDArray[np.float64] | None:
        """Each row's distance from its true position, or None if the survey has no positions."""
        true = self.survey.positions
        return None if true is None else np.linalg.norm(self.positions - true, axis=1)

    def table(self) -> pd.DataFrame:
        """Positions in the survey's own units and names, then any floors and errors."""
        plane = self.survey.plane
        positions = plane.to_degrees(self.positions) if plane else self.positions
        table = pd.DataFrame(positions, columns=list(self.survey.position_names))
        if self.floors is not None:
            floors = pd.Series(map(_floor_cell, self.floors), dtype=object)
            table.insert(table.shape[1], self.survey.floor_name, floors, allow_duplicates=True)
        if self.errors_m is not None:
            table.insert(table.shape[1], "error_m", self.errors_m, allow_duplicates=True)
        return table

    def __str__(self) -> str:
        located = np.isfinite(self.positions).all(axis=1)
        lines = [f"{self.method}: located {located.sum()} of {located.size} test rows"]
        if unheard := (~located).sum():
            lines.append(f"{unheard} not located: they hear no antenna heard in training")
        if self.floors is not None and (true := self.survey.floors) is not None:
            right = (self.floors == true)[located & (true != "")]
            if len(right):
                lines.append(
                    f"right floor for {right.sum()} of {len(right)} located rows "
                    f"({right.mean():.1%})"
                )
        if self.errors_m is not None:
            lines.extend(_error_lines(self.errors_m[located]))
        return "\n".join(lines)


def positions_table(survey: Survey) -> kinds.Kind:
    """The kind of `Locations.table` for this survey. A survey itself has other columns too."""

    def is_header(names: list[str]) -> bool:
        if names[-1] == "error_m":
            return len(names) <= 5  # after x, y, z and the floor
        # An earlier run may have had a floor or a height that this one has not.
        others = set(names) - {*survey.position_names, survey.floor_name}
        return names[:2] == list(survey.position_names[:2]) and (len(names) == 3 or not others)

    return kinds.table("a table of positions", is_header)


def _floor_cell(label: str) -> str | float:
    """Negative floors as numbers: as text, a basement's -1 would be escaped like a formula."""
    if not re.fullmatch(r"-\d+(\.\d+)?", label):
        return label
    return float(label) if "." in label else int(label)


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
