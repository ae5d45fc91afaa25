"""Figure 1 of the positioning paper: noise-free RSS lies near a subspace of few dimensions."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..plots.style import line_style, new_figure
from ..positioning import DistributedAntennas, Subspace
from .recgp_scenario import SIDE_M, draw_with_band, in_parallel, margin

ANTENNAS = (30, 60, 100)
LOCATIONS = 1000


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    """Row L holds the L-th singular value, and the error and share of energy left by L of them."""
    cases = [(M, number, seed) for M in ANTENNAS for number in range(10 if quick else 200)]
    spectra = pd.concat(in_parallel(_spectra, cases, jobs))
    groups = spectra.groupby(["antennas", "centred", "components"])
    mean, half = groups.mean(), margin(groups.std(), groups.count())
    columns = {
        name + suffix: mean[name] + sign * half[name]
        for name in mean
        for suffix, sign in (("", 0), ("_low", -1), ("_high", 1))
    }
    deviation = np.maximum(groups.max() - mean, mean - groups.min())
    columns["singular_value_db_deviation"] = deviation["singular_value_db"]
    columns["energy_lost_max"] = groups["energy_lost"].max()
    return pd.DataFrame(columns).reset_index()


def _spectra(antennas: int, number: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, antennas, number])
    layout = DistributedAntennas.random(antennas, side_m=SIDE_M, rng=rng)
    rss = layout.rss(rng.uniform(0, SIDE_M, (LOCATIONS, 2)))
    tables = []
    for centred in (False, True):
        subspace = Subspace(rss, center=centred)
        columns = {
            "antennas": antennas,
            "centred": centred,
            "components": np.arange(1, antennas + 1),
            "singular_value_db": subspace.singular_values,
            "error_db2": subspace.reconstruction_errors()[1:],
            "energy_lost": subspace.reconstruction_errors(relative=True)[1:],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def plot(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(2, 3, panel=(3.6, 3.0), sharex="col", sharey="row")
    for column, (antennas, rows) in enumerate(table.groupby("antennas")):
        top, bottom = panels[column], panels[column + 3]
        plain = rows[~rows["centred"]]
        top.errorbar(
            plain["components"],
            plain["singular_value_db"],
            plain["singular_value_db_deviation"],
            label="mean and largest deviation",
            fmt="ko-",
            markersize=2,
            linewidth=0.7,
        )
        top.set(yscale="log", title=f"{antennas} antennas")
        for number, label in enumerate(("uncentred, as in the paper", "about the mean RSS")):
            lossy = rows[(rows["centred"] == bool(number)) & (rows["components"] < antennas)]
            style = line_style(number) | {"markevery": antennas // 10, "label": label}
            draw_with_band(bottom, lossy, "components", "energy_lost", **style)
        bottom.axhline(0.05, color="0.5", linestyle=":", label="5%")
        bottom.set(yscale="log", xlabel="Component number, L")
    panels[0].set_ylabel("Singular value (dB)")
    panels[3].set_ylabel("Reconstruction error\n(share of energy)")
    panels[0].legend(fontsize="small")
    panels[3].legend(fontsize="small")
    return figure
