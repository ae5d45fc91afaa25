"""Where users were placed, and how far off that was."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .style import line_style, literal, new_figure

if TYPE_CHECKING:
    from ..io.surveys.localizers import SurveyLocalizer
    from ..io.surveys.locations import Locations


def draw_map(
    axes: Axes,
    training: ArrayLike,
    estimated: ArrayLike,
    true: ArrayLike | None = None,
    *,
    names: Sequence[str] = ("x", "y"),
) -> None:
    """Draw positions, each (n, 2) in metres, with a line from each true one to its estimate."""
    axes.plot(*np.unique(training, axis=0).T, ".", color="0.7", markersize=3, label="training")
    if true is not None:
        pairs = np.stack([true, estimated], axis=1)
        pairs = pairs[np.isfinite(pairs).all(axis=(1, 2))]
        axes.add_collection(LineCollection(list(pairs), colors="0.5", linewidths=0.3))
        axes.plot(*np.transpose(true), "k+", markersize=5, label="true", zorder=3)
    style = line_style(1)
    style.update(linestyle="none", markersize=3, markeredgewidth=0.6)
    axes.plot(*np.transpose(estimated), **style, label="estimated")
    axes.set_xlabel(f"{literal(names[0])} (m)")
    axes.set_ylabel(f"{literal(names[1])} (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


def draw_error_cdf(axes: Axes, errors_m: Mapping[str, ArrayLike]) -> None:
    """Draw each method's empirical distribution of errors, leaving out NaN."""
    for number, (label, errors) in enumerate(errors_m.items()):
        errors = np.asarray(errors, dtype=float)
        style = line_style(number)
        style.update(marker="")
        axes.ecdf(errors[np.isfinite(errors)], label=literal(label), **style)
    axes.set(xlabel="position error (m)", ylabel="share of located rows", ylim=(0, 1))
    axes.set_xlim(left=0)
    axes.legend(loc="lower right")


def plot_locations(
    training: ArrayLike,
    estimated: ArrayLike,
    true: ArrayLike | None = None,
    *,
    names: Sequence[str] = ("x", "y"),
    method: str = "estimate",
) -> Figure:
    """A map and, if any row has both a true and an estimated position, the errors' CDF."""
    errors = np.array([]) if true is None else np.hypot(*np.subtract(estimated, true).T)
    has_errors = bool(np.isfinite(errors).any())
    figure, panels = new_figure(columns=1 + has_errors)
    draw_map(panels[0], training, estimated, true, names=names)
    if has_errors:
        draw_error_cdf(panels[1], {method: errors})
    return figure


def plot_survey(localizer: "SurveyLocalizer", found: "Locations") -> Figure:
    """`plot_locations` of a test survey, seen from above."""
    survey, estimated = found.survey, found.positions
    places = estimated[:0] if localizer.places is None else localizer.places
    method = type(localizer.model).__name__
    return plot_locations(
        places[:, :2],
        estimated[:, :2],
        None if survey.positions is None else survey.positions[:, :2],
        names=("east", "north") if survey.plane else survey.position_names,
        method=method if estimated.shape[1] == 2 else f"{method}, horizontal",
    )
