"""The uplink paper's scenario, at each of the drive levels that it leaves open."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import mimolearn as ml

from ..plots.error_rates import draw_error_rates, legend_below
from ..plots.style import new_figure

QAM = ml.qam(16)
BIASED = ml.FrontEnd(bits=6, bias=0.1)
ANTENNAS = 256
BACKOFFS_DB = (0, 6, 9)


def paper_uplink(backoff_db: float, *, users: int = 10, speed_kmh: float = 0) -> ml.Uplink:
    return ml.Uplink(
        constellation=QAM,
        amplifier=ml.Saleh(backoff_db),
        channel=ml.RayChannel(antennas=ANTENNAS, users=users, speed_kmh=speed_kmh),
        front_end=ml.FrontEnd(bits=6),
    )


def ser_by_backoff(receivers: dict[str, object], quick: bool, seed: int, jobs: int) -> pd.DataFrame:
    """SER against SNR on fixed channels, after 3000 pilots."""
    tables = [
        ml.simulate(
            paper_uplink(backoff_db),
            receivers,
            snr_db=[-10, 0, 10] if quick else [-12, -8, -4, 0, 4, 8, 14, 20],
            pilot_length=3000,
            data_length=1000 if quick else 5000,
            trials=2 if quick else 24,
            rng=seed,
            jobs=jobs,
        )
        .to_frame()
        .assign(backoff_db=backoff_db)
        for backoff_db in BACKOFFS_DB
    ]
    return pd.concat(tables, ignore_index=True)


def draw_by_backoff(panels: Sequence[Axes], table: pd.DataFrame, x: str, label: str) -> list:
    """Draw one panel for each back-off on a common scale, and return the legend's handles."""
    legends = []
    for axes, (backoff_db, rows) in zip(panels, table.groupby("backoff_db"), strict=True):
        legends.append(draw_error_rates(axes, rows, x))
        axes.set(xlabel=label, title=f"{backoff_db} dB back-off")
    lowest = min(axes.get_ylim()[0] for axes in panels)
    for axes in panels:
        axes.set_ylim(bottom=lowest)
    return max(legends, key=len)


def plot_by_backoff(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 3, panel=(3.6, 4.2))
    legend_below(figure, draw_by_backoff(panels, table, "snr_db", "SNR (dB)"), columns=4)
    return figure
