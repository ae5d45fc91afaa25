"""Where users were placed, and how far off that was."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ..io.surveys.locations import Locations, axis_names
from .style import line_style, literal, new_figure

if TYPE_CHECKING:
    from ..io.surveys.localizers import SurveyLocalizer

MOST_PIXELS = 4000  # across a figure of many floors
PAUSE_STEPS = 20  # a track's line breaks at a pause of this many usual steps


def draw_map(
    axes: Axes,
    training: ArrayLike,
    estimated: ArrayLike,
    true: ArrayLike | None = None,
    *,
    names: Sequence[str] = ("x", "y"),
    legend: bool = True,
) -> None:
    """Draw positions, each (n, 2) in metres, with a line from each true one to its estimate."""
    if np.size(training):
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
    if legend:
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


def plot_survey(
    localizer: "SurveyLocalizer | None", found: Locations, others: Sequence[Locations] = ()
) -> Figure:
    """A map of each floor that has test rows, and the errors' CDF beside those of `others`.

    A row is drawn on its true floor, where that is known. Followed tracks are drawn as lines.
    """
    survey = found.survey
    levels = _drawn_levels(found)
    floors = sorted(set(levels[found.located].tolist()), key=_natural_order)
    errors = {each.method: _horizontal_errors(each) for each in (found, *others)}
    errors = {name: each for name, each in errors.items() if np.isfinite(each).any()}
    count = len(floors) + bool(errors)
    columns = count if count <= 3 else int(np.ceil(np.sqrt(count)))
    figure, panels = new_figure(-(-count // columns), columns)
    figure.set_dpi(min(figure.dpi, MOST_PIXELS / figure.get_figwidth()))
    for axes, floor in zip(panels, floors, strict=False):
        _draw_floor(axes, _training_places(localizer, floor), found, levels == floor)
        if floor:
            layout = survey.layout
            parts = zip(("building", "floor"), layout.parts_of_levels()[floor], strict=True)
            axes.set_title(", ".join(f"{word} {literal(name)}" for word, name in parts if name))
    entries = {
        label: h for a in panels for h, label in zip(*a.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=4, frameon=False)
    if errors:
        draw_error_cdf(panels[len(floors)], errors)
        if found.positions.shape[1] > 2:
            panels[len(floors)].set_xlabel("horizontal position error (m)")
    for axes in panels[count:]:
        axes.remove()
    return figure


def _draw_floor(axes: Axes, places: ArrayLike, found: Locations, rows: NDArray[np.bool_]) -> None:
    survey, estimated = found.survey, found.positions[:, :2]
    true = None if survey.positions is None else survey.positions[:, :2]
    names = ("east", "north") if survey.plane else axis_names(survey)
    truths = None if true is None else true[rows]
    draw_map(axes, places, estimated[rows], truths, names=names, legend=False)
    if found.followed:
        runs = _runs(found, rows)
        for points, colour in ((true, "k"), (estimated, line_style(1)["color"])):
            if points is not None:
                lines = LineCollection([points[run] for run in runs], colors=colour, linewidths=0.8)
                axes.add_collection(lines, autolim=False)
    if found.right_level is not None and (wrong := rows & (found.right_level == 0)).any():
        colour = line_style(2)["color"]
        axes.plot(*estimated[wrong].T, "x", color=colour, markersize=5, label="wrong floor")


def _runs(found: Locations, rows: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """These rows in order of time, cut wherever a track ends, pauses or visits other rows."""
    times, walks = found.survey.times, found.survey.walks
    assert times is not None
    order = np.lexsort([times, walks])
    steps, same = np.diff(times[order]), np.diff(walks[order]) == 0
    usual = np.median(steps[same & (steps > 0)]) if (same & (steps > 0)).any() else np.inf
    cuts = ~same | (steps > PAUSE_STEPS * usual) | (np.diff(rows[order]) != 0)
    return [run for run in np.split(order, np.flatnonzero(cuts) + 1) if rows[run[0]]]


def _drawn_levels(found: Locations) -> NDArray[np.str_]:
    if found.levels is None:
        return np.full(len(found.positions), "")
    true = found.survey.levels
    if true is None:
        return found.levels
    # Only floors known from training get a map, which bounds their number.
    return np.where(
        np.isin(true, [*found.survey.layout.parts_of_levels()]) & (true != ""), true, found.levels
    )


def _training_places(localizer: "SurveyLocalizer | None", floor: str) -> NDArray[np.float64]:
    if localizer is None or localizer.places is None:
        return np.empty((0, 2))
    levels = localizer.place_levels
    return localizer.places[slice(None) if levels is None else levels == floor, :2]


def _horizontal_errors(found: Locations) -> NDArray[np.float64]:
    if found.survey.positions is None:
        return np.empty(0)
    return np.hypot(*(found.positions - found.survey.positions)[:, :2].T)


def _natural_order(label: str) -> list[tuple[float, str]]:
    """Numbers by value, so that floor -1 comes before 2, and 2 before 10."""
    pieces = re.findall(r"(-?\d+(?:\.\d+)?)|(\S)", label)
    return [(float(number) if number else np.inf, other) for number, other in pieces]
