"""The look that all figures share: readable in greyscale, and independent of global settings."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED = "#0072B2", "#D55E00"
_COLOURS = ("#000000", BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
_MARKERS = ("o", "s", "^", "D", "x", "P", "*", "h", "<")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def new_figure(
    rows: int = 1, columns: int = 1, *, panel: tuple[float, float] = (5.0, 4.0), **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, row by row. `panel` is the size of each in inches."""
    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), dpi=200, layout="constrained")
    panels = list(np.ravel(figure.subplots(rows, columns, squeeze=False, **shared)))
    for axes in panels:
        axes.grid(color="0.88", linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, panels


def line_style(number: int) -> dict[str, Any]:
    """Colour, dashes and marker of a figure's n-th curve."""
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 5,
        "markerfacecolor": "none",
        "linewidth": 1.3,
    }


def literal(text: object) -> str:
    """A user's text, escaped so that matplotlib neither typesets it nor drops it from a legend."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped
