"""Error-rate curves."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .style import line_style, literal, new_figure

if TYPE_CHECKING:
    import pandas as pd

    from ..simulation import Result

MOST_PANELS = 25
_BOUND: dict[str, Any] = {"marker": "v", "linestyle": "none", "markersize": 5}


def plot_ser(result: "Result", title: str | None = None) -> Figure:
    """SER against SNR for each receiver of a sweep, with 95% intervals."""
    figure, (axes,) = new_figure(panel=(6.4, 5.4))
    handles = draw_error_rates(axes, result.to_frame())
    axes.set_xlabel("SNR (dB)")
    if title:
        axes.set_title(literal(title), fontsize="medium")
    legend_below(figure, handles, columns=2)
    return figure


def plot_sweep(table: "pd.DataFrame", labels: dict[str, str], title: str | None = None) -> Figure:
    """SER against the first column in `labels`, with a panel for each setting of the others.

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
    ticks = sorted(set(table[x]))
    # Infinity has no place on a scale, so then the values are spaced evenly.
    places = {tick: n if math.isinf(ticks[-1]) else tick for n, tick in enumerate(ticks)}
    handles: list[Line2D] = []
    floors = []
    for axes, (setting, part) in zip(panels, groups, strict=False):
        drawn = draw_error_rates(axes, part.assign(**{x: part[x].map(places)}), x)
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


def draw_error_rates(
    axes: Axes, table: "pd.DataFrame", x: str = "snr_db", curve: str = "receiver"
) -> list[Line2D]:
    """Draw one curve for each value of the column `curve`, and return handles for a legend.

    `table` has the columns `errors`, `ser`, `ser_low` and `ser_high`. A point with no error is
    drawn as a filled triangle at its upper bound.
    """
    handles = []
    for number, (name, rows) in enumerate(table.groupby(curve, sort=False)):
        rows = rows.sort_values(x)
        style: dict[str, Any] = line_style(number)
        seen = (rows["errors"] > 0).to_numpy()
        (line,) = axes.plot(
            rows[x], np.where(seen, rows["ser"], np.nan), label=literal(name), **style
        )
        handles.append(line)
        bars, bounds = rows[seen], rows[~seen]
        axes.vlines(
            bars[x], bars["ser_low"], bars["ser_high"], style["color"], alpha=0.45, linewidth=1
        )
        axes.plot(bounds[x], bounds["ser_high"], color=style["color"], **_BOUND)
    if (table["errors"] == 0).any():
        handles.append(
            Line2D([], [], color="0.3", label="no error seen: 95% upper bound", **_BOUND)
        )
    axes.set_yscale("log")
    # A lower limit can be vanishingly small, and must not squash the curves.
    lowest = np.where(table["errors"] > 0, table["ser"], table["ser_high"]).min()
    axes.set_ylim(lowest / 3, 1.5)
    axes.set_ylabel("Symbol error rate")
    return handles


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
