"""Curves of a sweep: error rates, achievable rate and channel error."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from ..catalogue import OFDM_RECEIVERS, RECEIVERS
from ..errors import InputError
from .style import line_style, literal, new_figure

if TYPE_CHECKING:
    import pandas as pd

    from ..simulation import Result

MOST_PANELS = 25
_METRICS = {
    "ser": "Symbol error rate",
    "ber": "Bit error rate",
    "rate": "Achievable rate (bits a symbol and user)",
    "nmse": "Channel NMSE",
}
_EXACT = 1e-20  # an NMSE that is only rounding
_BOUND_SPACING = 6  # points, between the bounds of different curves
_BOUND: dict[str, Any] = {"marker": "v", "linestyle": "none", "markersize": 5}


def plot_ser(result: "Result", title: str | None = None, *, metric: str = "ser") -> Figure:
    """Each receiver's "ser", "ber", "rate" or "nmse" against SNR, with 95% intervals."""
    figure, (axes,) = new_figure(panel=(6.4, 5.4))
    table = result.to_frame()
    places = _places(table["snr_db"])
    handles = draw_error_rates(
        axes, table.assign(snr_db=table["snr_db"].map(places)), metric=metric
    )
    if not handles:
        raise InputError(f"no receiver of this sweep has any {metric} to plot")
    if math.inf in places:
        axes.set_xticks(list(places.values()), [f"{tick:g}" for tick in places])
    axes.set_xlabel("SNR (dB)")
    if title:
        axes.set_title(literal(title), fontsize="medium")
    legend_below(figure, handles, columns=2)
    return figure


def plot_sweep(
    table: "pd.DataFrame", labels: dict[str, str], title: str | None = None, metric: str = "ser"
) -> Figure:
    """A metric against the first column in `labels`, with a panel for each setting of the others.

    `labels` maps the swept columns to their axis labels. At most `MOST_PANELS` are drawn.
    """
    x, *others = labels
    groups = list(table.groupby(others, sort=False)) if others else [((), table)]
    if len(groups) > MOST_PANELS:
        title = f"{title or ''}\nthe first {MOST_PANELS} of {len(groups)} settings".strip()
        groups = groups[:MOST_PANELS]
    columns = len(groups) if len(groups) <= 3 else math.ceil(math.sqrt(len(groups)))
    rows = math.ceil(len(groups) / columns)
    size = (4.2, 3.4 + 1 / rows) if others else (6.4, 5.4)
    figure, panels = new_figure(rows, columns, panel=size, sharey=True)
    places = _places(table[x])
    ticks = list(places)
    handles: list[Line2D] = []
    floors = []
    for axes, (setting, part) in zip(panels, groups, strict=False):
        drawn = draw_error_rates(axes, part.assign(**{x: part[x].map(places)}), x, metric)
        handles = max(handles, drawn, key=len)
        floors.append(axes.get_ylim()[0])
        axes.set_xlabel(labels[x])
        if math.isinf(ticks[-1]) or (x != "snr_db" and len(ticks) <= 8):
            if not math.isinf(ticks[-1]) and 0 < 16 * ticks[0] <= ticks[-1] and "_db" not in x:
                axes.set_xscale("log")
                axes.set_xticks([], minor=True)
            axes.set_xticks(list(places.values()), [f"{tick:g}" for tick in ticks])
        named = (f"{labels[name]}: {value:g}" for name, value in zip(others, setting, strict=True))
        axes.set_title(", ".join(named), fontsize="small")
    panels[0].set_ylim(bottom=min(floors))
    for axes in panels[len(groups) :]:
        axes.remove()
    if title:
        figure.suptitle(literal(title), fontsize="medium")
    legend_below(figure, handles, columns=max(columns, 2))
    return figure


def _places(values: "pd.Series") -> dict[float, float]:
    """On an axis, in rising order. Infinity has no place on a scale, so it spaces them evenly."""
    ticks = sorted(set(values))
    return {tick: n if math.isinf(ticks[-1]) else tick for n, tick in enumerate(ticks)}


def draw_error_rates(
    axes: Axes, table: "pd.DataFrame", x: str = "snr_db", metric: str = "ser"
) -> list[Line2D]:
    """Draw a curve for each receiver that has the metric, and return handles for a legend.

    A point with no error is a filled triangle at its upper bound, beside those of other curves.
    """
    if metric not in _METRICS:
        raise InputError(f"metric must be one of {', '.join(_METRICS)}, got {metric!r}")
    low, high = f"{metric}_low", f"{metric}_high"
    table = table.assign(bound=(table[metric] == 0) & (metric in ("ser", "ber")))
    if metric == "nmse":  # a receiver that is told the channel has no error to show
        table["nmse"] = table["nmse"].where(table["nmse"] > _EXACT)
    bounded = table.loc[table["bound"], "receiver"].unique().tolist()
    handles = []
    for number, (name, rows) in enumerate(table.groupby("receiver", sort=False)):
        if (rows := rows.dropna(subset=metric).sort_values(x)).empty:
            continue
        style: dict[str, Any] = line_style(number)
        handles += axes.plot(rows[x], rows[metric].mask(rows["bound"]), label=_label(name), **style)
        bars, bounds = rows[~rows["bound"]], rows[rows["bound"]]
        axes.vlines(bars[x], bars[low], bars[high], style["color"], alpha=0.45, linewidth=1)
        if name in bounded:
            (marks,) = axes.plot(bounds[x], bounds[high], color=style["color"], **_BOUND)
            shift = _BOUND_SPACING * (bounded.index(name) - (len(bounded) - 1) / 2)
            offset = ScaledTranslation(shift / 72, 0, axes.figure.dpi_scale_trans)
            marks.set_transform(axes.transData + offset)
            marks.set_clip_on(False)
    if bounded:
        handles.append(
            Line2D([], [], color="0.3", label="no error seen: 95% upper bound", **_BOUND)
        )
    axes.set_ylabel(_METRICS[metric])
    shown = table[metric].mask(table["bound"], table[high])
    if metric == "rate":
        axes.set_ylim(bottom=0)
    elif (shown := shown[shown > 0]).size:
        axes.set_yscale("log")
        # A lower limit can be vanishingly small, and must not squash the curves.
        axes.set_ylim(shown.min() / 3, 3 * shown.max() if metric == "nmse" else 1.5)
    return handles


def _label(name: Any) -> str:
    """A receiver that a scenario left unnamed goes by its type, which is written out here."""
    kind, comma, rest = str(name).partition(",")
    labels = {part.name: part.label for part in (*OFDM_RECEIVERS, *RECEIVERS) if part.label}
    return literal(labels.get(kind, kind) + comma + rest)


def legend_below(figure: Figure, handles: list[Line2D], columns: int) -> None:
    figure.legend(
        handles=handles, loc="outside lower center", ncols=columns, frameon=False, fontsize="small"
    )


def draw_error_map(axes: Axes, table: "pd.DataFrame", x: str, y: str) -> None:
    """Draw SER as shaded cells that hold their values; a cell with no error holds its bound."""
    columns, rows = list(dict.fromkeys(table[x])), sorted(set(table[y]))
    shades = np.full((len(rows), len(columns)), np.nan)
    for cell in table.to_dict("records"):
        row, column = rows.index(cell[y]), columns.index(cell[x])
        rate = cell["ser"] if cell["errors"] else cell["ser_high"]
        shades[row, column] = np.log10(rate)
        text = f"{rate:.2f}" if rate >= 0.01 else f"{rate:.0e}".replace("e-0", "e-")
        text = text if cell["errors"] else f"< {text}"
        axes.text(column, row, text, ha="center", va="center", color="w" if rate > 0.02 else "k")
    axes.imshow(shades, cmap="Greys", vmin=-4.5, vmax=0, origin="lower", aspect="auto")
    axes.set_xticks(range(len(columns)), [literal(label) for label in columns])
    axes.set_yticks(range(len(rows)), [literal(label) for label in rows])
    axes.grid(False)
