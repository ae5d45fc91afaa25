"""Where bias and clipping help the natural ELM, and a search for the paper's gain at ten users."""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import mimolearn as ml

from ..plots.error_rates import draw_error_map
from ..plots.style import line_style, new_figure
from .elm_scenario import QAM, paper_uplink


class Readout(NamedTuple):
    """A converter and a ridge. Range (`load`) and bias are in units of the signal's rms."""

    adc_bits: int | None = 6
    load: float | None = 0.3
    bias_rms: float = 1.0
    ridge: float | None = None


UNQUANTIZED = Readout(None, None, 0)
# Each varies one setting of Readout(), at 0 dB back-off and 20 dB SNR.
MAPS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "load": ("Converter range / rms (6 bits, bias 1 x rms)", (0.1, 0.3, 1, 3.33)),
    "bias_rms": ("Bias / rms (6 bits, range 0.3 x rms)", (0, 0.045, 0.3, 1, 2)),
    "adc_bits": ("Bits (range 0.3 x rms, bias 1 x rms)", (1, 2, 3, 6)),
}
# The constellation's scale: points at +-1 and +-3, unit power, unit peak, and two more.
SEARCH_BACKOFFS_DB = (-10, 0, 2.55, 6, 9)
# A bias of 0.1 is 0.045 x rms if channel entries have unit power, 0.72 if columns have unit norm.
SEARCH = [Readout(6, *pair) for pair in product((0.3, 1, 3.33), (0, 0.045, 0.72, 2))]
NO_RIDGE = [Readout(6, 3.33, bias_rms, ridge=1e-3) for bias_rms in (0, 0.045)]


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    def run(study: str, readouts: Iterable[Readout], trials: int, **link: Any) -> pd.DataFrame:
        return _error_rates(readouts, trials=trials, rng=seed, jobs=jobs, **link).assign(
            study=study
        )

    mapped = [Readout()._replace(**{key: x}) for key, (_, values) in MAPS.items() for x in values]
    tables = [
        run("map", mapped, 2 if quick else 10, users=users, backoff_db=0, snr_db=20)
        for users in ((1, 10) if quick else (1, 2, 3, 4, 6, 10))
    ]
    for backoff_db in (2.55,) if quick else SEARCH_BACKOFFS_DB:
        link = {"users": 10, "backoff_db": backoff_db}
        snrs = [20] if quick else [0, 20, 40]
        tables.append(run("search", SEARCH + NO_RIDGE, 2 if quick else 4, snr_db=snrs, **link))
        if not quick:
            tables.append(run("search", SEARCH, 2, snr_db=20, pilot_length=30_000, **link))
    return pd.concat(tables, ignore_index=True)


def _error_rates(
    readouts: Iterable[Readout], users: int, backoff_db: float, **sweep: Any
) -> pd.DataFrame:
    named = {repr(readout): readout for readout in dict.fromkeys((UNQUANTIZED, *readouts))}
    entries = {
        name: ml.Entry(
            ml.NaturalELM(QAM, each.ridge),
            front_end=ml.FrontEnd(each.adc_bits, each.load, each.bias_rms * np.sqrt(users / 2)),
        )
        for name, each in named.items()
    }
    uplink = paper_uplink(backoff_db, users=users)
    # Distortion causes these errors on every draw, so none is worth more than another.
    table = ml.simulate(uplink, entries, data_length=4000, sampling="uniform", **sweep).to_frame()
    settings = pd.DataFrame([named[name] for name in table.pop("receiver")], dtype=float)
    return pd.concat([settings, table], axis=1).assign(users=users, backoff_db=backoff_db)


def plot(table: pd.DataFrame) -> Figure:
    figure, panels = new_figure(2, 2, panel=(5.4, 4.2))
    mapped = table[table["study"] == "map"]
    for axes, (key, (label, _)) in zip(panels, MAPS.items(), strict=False):
        others = {name: getattr(Readout(), name) for name in MAPS if name != key}
        rows = mapped[(mapped[list(others)] == pd.Series(others)).all(axis=1)].sort_values(key)
        rows = pd.concat([rows, mapped[mapped["adc_bits"].isna()]])
        columns = [
            "ideal,\nno bias" if np.isnan(bits) else f"{x:g}"
            for bits, x in zip(rows["adc_bits"], rows[key], strict=True)
        ]
        draw_error_map(axes, rows.assign(column=columns), "column", "users")
        axes.set(xlabel=label, ylabel="Users", title="SER at 0 dB back-off and 20 dB SNR")
    _draw_search(panels[3], table[table["study"] == "search"])
    return figure


def _draw_search(axes: Axes, table: pd.DataFrame) -> None:
    """Each biased readout against the same converter without bias."""
    table = table.assign(shown=table["ser"].where(table["errors"] > 0, table["ser_high"]))
    validated, plain = table["ridge"].isna(), table["bias_rms"] == 0
    pairs = {
        "both ridges validated": (validated, validated),
        "both ridges near zero": (~validated, ~validated),
        "only the biased one validated": (validated & (table["bias_rms"] == 0.045), ~validated),
    }
    same = ["backoff_db", "snr_db", "pilot_length", "load"]
    for number, (label, (biased, unbiased)) in enumerate(pairs.items()):
        both = table[biased & ~plain].merge(table[unbiased & plain], on=same)
        style = line_style(number) | {"linestyle": "none"}
        axes.loglog(both["shown_y"], both["shown_x"], label=label, **style)
    bound = table.loc[table["errors"] == 0, "ser_high"]
    if len(bound):
        for span in (axes.axhspan, axes.axvspan):
            band = span(1e-5, bound.max() * 1.1, color="0.85", zorder=0)
        band.set_label("no error seen: drawn at the 95% bound")
    axes.axline((1e-3, 1e-3), (1, 1), color="0.5", linewidth=0.8)
    axes.set(xlim=(1e-5, 1.5), ylim=(1e-5, 1.5), title="Ten users: below the line, bias helps")
    axes.set(xlabel="SER without bias", ylabel="SER with bias")
    axes.legend(fontsize="x-small", loc="upper left")
