"""Figure 3 of the positioning paper: RecGP's RMSE against the number of components L."""

import pandas as pd
from matplotlib.figure import Figure

from ..plots.error_rates import legend_below
from ..plots.style import line_style, new_figure
from .recgp_scenario import EVERY_L, draw_with_band, gp_errors, pooled_rmse


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    errors = gp_errors(quick, seed, jobs)
    point = ["antennas", "shadowing_var", "components"]
    return pooled_rmse(errors[errors["method"] == EVERY_L], point).reset_index()


def plot(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 2, panel=(4.6, 4.2), sharey=True)
    for axes, (antennas, rows) in zip(panels, table.groupby("antennas"), strict=True):
        for number, (variance, curve) in enumerate(rows.groupby("shadowing_var")):
            style = line_style(number) | {"markevery": antennas // 15}
            label = f"shadowing {variance} dB²"
            draw_with_band(axes, curve, "components", "rmse_m", label=label, **style)
        axes.set(xlabel="Components kept, L", title=f"{antennas} antennas", yscale="log")
    panels[0].set_ylabel("RMSE (m), with 95% interval")
    panels[0].yaxis.set_major_formatter("{x:g}")
    panels[0].set_yticks([10, 20, 30, 50, 100, 200])
    legend_below(figure, list(panels[0].lines), columns=5)
    return figure
