"""A radio map's posterior over position, as a heat map."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..errors import InputError
from ..positioning import RadioMap
from .style import literal, new_figure

DECADES = 6
CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def plot_posterior(model: RadioMap, scan: ArrayLike, true: ArrayLike | None = None) -> Figure:
    """Where one scan, shape (M,), may have been taken, on its likeliest floor.

    Coordinates after the first two are summed over. Grey is where nobody can be.
    """
    positions, probabilities, floors = model.posterior(scan)
    if positions.shape[1] < 2:
        raise InputError("a heat map needs a model with at least two coordinates")
    figure, (axes,) = new_figure(panel=(5.6, 4.6))
    estimate, level = probabilities @ positions, 0
    if floors is not None:
        labels, levels = np.unique(floors, return_inverse=True)
        masses = np.bincount(levels, probabilities)
        level = int(masses.argmax())
        positions, probabilities = positions[levels == level], probabilities[levels == level]
        axes.set_xlabel(f"x (m), on floor {literal(labels[level])} ({masses[level]:.0%} likely)")
    else:
        axes.set_xlabel("x (m)")
    sides = model.table_.cell_sides[level]
    sides = np.where(sides[:2] > 0, sides[:2], sides.max() or 1)
    centres, cells = np.unique(positions[:, :2], axis=0, return_inverse=True)
    density = np.bincount(cells.ravel(), probabilities) / sides.prod()
    faintest = density.max() / 10**DECADES
    tiles = PolyCollection(
        list(centres[:, None] + CORNERS * sides),
        array=np.maximum(density, faintest),
        norm=LogNorm(faintest, density.max()),
        cmap="YlGnBu",
        antialiased=False,
        rasterized=True,
    )
    axes.add_collection(tiles)
    marks: dict[str, Any] = {
        "linestyle": "none",
        "markerfacecolor": "white",
        "color": "black",
        "markersize": 5,
    }
    axes.plot(*estimate[:2], marker="o", label="mean", **marks)
    if true is not None:
        axes.plot(*np.ravel(true)[:2], marker="P", label="true", **marks)
    axes.set_ylabel("y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(False)
    axes.set_facecolor("0.8")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    figure.colorbar(tiles, ax=axes, label="probability density (1/m²)")
    return figure
