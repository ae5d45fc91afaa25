"""Figure 2 of the positioning paper: RMSE against the shadowing variance."""

import pandas as pd
from matplotlib.figure import Figure

from ..plots.error_rates import legend_below
from ..plots.style import line_style, new_figure
from .recgp_scenario import EVERY_L, gp_errors, measure_ours, over_layouts, pooled_rmse


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    errors = pd.concat(
        [gp_errors(quick, seed, jobs), over_layouts(measure_ours, quick, seed, jobs)]
    )
    errors = errors[errors["method"] != EVERY_L]
    point = ["antennas", "method", "shadowing_var"]
    counts = errors.groupby(point)["components"].agg(components_min="min", components_max="max")
    return pooled_rmse(errors, point).join(counts.astype("Int64")).reset_index()


def plot(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 2, panel=(4.6, 4.2), sharey=True)
    for axes, (antennas, rows) in zip(panels, table.groupby("antennas"), strict=True):
        for number, (method, curve) in enumerate(rows.groupby("method", sort=False)):
            style = line_style(number)
            # Side by side, since curves that coincide would hide each other's intervals.
            x = curve["shadowing_var"] + 0.06 * (number - (rows["method"].nunique() - 1) / 2)
            axes.plot(x, curve["rmse_m"], label=method, **style)
            axes.vlines(x, curve["rmse_m_low"], curve["rmse_m_high"], style["color"], linewidth=0.7)
        axes.set(xlabel="Shadowing variance (dB²)", title=f"{antennas} antennas")
        axes.set_xticks(rows["shadowing_var"].unique())
    panels[0].set(ylabel="RMSE (m), with 95% interval", yscale="log")
    panels[0].yaxis.set_major_formatter("{x:g}")
    panels[0].set_yticks([1, 2, 5, 10, 20, 50])
    legend_below(figure, list(panels[0].lines), columns=4)
    return figure
