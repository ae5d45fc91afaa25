"""Figure 5 of the uplink paper: the adaptive receiver at 100 km/h."""

from dataclasses import asdict, replace

import pandas as pd
from matplotlib.figure import Figure

import mimolearn as ml

from ..plots.error_rates import legend_below
from ..plots.style import new_figure
from .elm_scenario import BACKOFFS_DB, BIASED, QAM, draw_by_backoff, paper_uplink

DISTANCE_SNR_DB = 10
DISTANCE_EDGES = [0, 25, 50, 100, 150, 200, 300, 400, 550, 700]


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    """Rows with a `distance` (mid-bin, in symbols since the last pilot) split a frame's errors."""
    receivers = {
        "3000 pilots a frame": ml.Entry(ml.NaturalELM(QAM), repilot_length=3000),
        "300 pilots, 0.98 a chunk": ml.OnlineELM(QAM, 0.98, forget_per="chunk", keep_ridge=False),
        "300 pilots, 0.98 a sample": ml.OnlineELM(QAM, 0.98, keep_ridge=False),
        "300 pilots, 0.98 a sample, lasting ridge (our default)": ml.OnlineELM(QAM, 0.98),
    }
    records = []
    for backoff_db in BACKOFFS_DB:
        result = ml.simulate(
            replace(paper_uplink(backoff_db, speed_kmh=100), front_end=BIASED),
            receivers,
            snr_db=[-10, DISTANCE_SNR_DB] if quick else [-10, -5, 0, DISTANCE_SNR_DB, 20],
            pilot_length=3000,
            repilot_length=300,
            data_length=700,
            frames=2 if quick else 10,
            position_bins=DISTANCE_EDGES,
            trials=2 if quick else 8,
            sampling="uniform",  # motion causes these errors, on every draw
            rng=seed,
            jobs=jobs,
        )
        for row in result.rows:
            point = {"backoff_db": backoff_db, "receiver": row.receiver, "snr_db": row.snr_db}
            whole = {
                name: getattr(row, name)
                for name in ("errors", "symbols", "ser", "ser_low", "ser_high")
            }
            records.append(point | {"distance": None, "start": 0, "stop": 700} | whole)
            if row.snr_db == DISTANCE_SNR_DB:
                for part in row.by_position:
                    records.append(
                        point | {"distance": (part.start + part.stop) / 2} | asdict(part)
                    )
    return pd.DataFrame(records)


def plot(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(2, 3, panel=(3.6, 3.5))
    whole = table["distance"].isna()
    label = f"Symbols since the last pilot ({DISTANCE_SNR_DB} dB SNR)"
    legends = (
        draw_by_backoff(panels[:3], table[whole], "snr_db", "SNR (dB)"),
        draw_by_backoff(panels[3:], table[~whole], "distance", label),
    )
    legend_below(figure, max(legends, key=len), columns=3)
    return figure
