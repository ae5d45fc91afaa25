"""Each user's equalized samples, with the points that the receiver decides on."""

import math

import numpy as np
from matplotlib.figure import Figure

from .style import literal, new_figure

MOST_USERS = 36


def plot_constellations(
    estimates: np.ndarray, points: np.ndarray, evm: np.ndarray, title: str = ""
) -> Figure:
    """One panel a user, from (T, K) estimates, (K, order) points and (K,) EVM as a ratio."""
    users = min(len(points), MOST_USERS)
    columns = users if users <= 4 else math.ceil(math.sqrt(1.5 * users))
    rows = math.ceil(users / columns)
    side = 2.6 if users > 1 else 4.5
    figure, panels = new_figure(rows, columns, panel=(side, side + 0.6 / rows))
    reach = 1.35 * max(np.abs(points.real).max(), np.abs(points.imag).max())
    for user, axes in enumerate(panels[:users]):
        seen, own = estimates[:, user], points[user]
        axes.plot(seen.real, seen.imag, ".", color="0.6", ms=1.5, label="equalized samples")
        axes.plot(own.real, own.imag, "k+", ms=5, mew=0.9, label="decision points")
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        axes.set_title(f"User {user}: EVM {evm[user]:.1%}", fontsize=10)
        if user + columns >= users:
            axes.set_xlabel("In phase / rms")
        if user % columns == 0:
            axes.set_ylabel("Quadrature / rms")
    for axes in panels[users:]:
        axes.remove()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False, markerscale=2)
    shown = f" (the first {users} of {len(points)} users)" if users < len(points) else ""
    figure.suptitle(literal(title) + shown)
    return figure
