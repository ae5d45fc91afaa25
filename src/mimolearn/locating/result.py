"""What `locate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import InputError
from ..io.surveys.localizers import SurveyLocalizer
from ..io.surveys.locations import Locations
from ..io.surveys.survey import Survey

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Located:
    """Printing it gives the command's report.

    Attributes
    ----------
    answers : dict of Locations
        By method, the one asked for first. Empty if a model was only fitted and saved.
    localizer : SurveyLocalizer, or None after cross-validation
    training : Survey, or None with a saved model
    comparison : DataFrame or None
        With `compare`, one row a method.
    notes : tuple of str
        What was decided, and what was left out.
    report : str
    """

    answers: dict[str, Locations]
    localizer: SurveyLocalizer | None
    training: Survey | None
    comparison: pd.DataFrame | None
    notes: tuple[str, ...]
    report: str

    @property
    def locations(self) -> Locations:
        """The answer that was asked for."""
        if not self.answers:
            raise InputError("nothing was located, since there was no `test` file")
        return next(iter(self.answers.values()))

    def table(self) -> pd.DataFrame:
        """The rows of `out`."""
        return self.locations.table()

    def plot(self) -> "Figure":
        """A map of each floor, and each method's distribution of errors."""
        from ..plots.positioning import plot_survey  # slow to import

        return plot_survey(self.localizer, self.locations, list(self.answers.values())[1:])

    def __str__(self) -> str:
        return self.report


def answer_lines(answers: list[Locations], *, with_table: bool) -> list[str]:
    """The first answer's counts and errors or, where there are none, perhaps its rows."""
    found = answers[0]
    lines = [str(found)]
    if found.errors_m is None:
        names, files = found.survey.position_names, found.survey.labels["file"].unique()
        lines.append(
            f"no errors to report: {', '.join(files)} has no positions in {','.join(names)}"
        )
        if with_table:
            table = found.table()
            digits = 7 if found.survey.plane else 3  # a centimetre in degrees, or a millimetre
            formats = [f"{{:.{digits if c < 2 else 3}f}}".format for c in range(table.shape[1])]
            shown = [
                f if t.kind == "f" else str for f, t in zip(formats, table.dtypes, strict=True)
            ]
            lines.append(table.to_string(index=False, formatters=shown))
    elif found.followed:
        alone = next(each.errors_m for each in answers if not each.followed)
        if alone is not None and np.isfinite(alone).any():
            lines.append(f"each scan by itself is {np.nanmean(alone):.3f} m off on average")
    return lines
