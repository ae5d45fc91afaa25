"""Figure 4 of the uplink paper: what the bias and the quantizer each contribute."""

import pandas as pd

import mimolearn as ml

from .elm_scenario import BIASED, QAM, plot_by_backoff, ser_by_backoff

plot = plot_by_backoff


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    trained = ml.TrainedZF(QAM)
    receivers: dict[str, object] = {
        "natural ELM (bias, 6 bits)": ml.Entry(ml.NaturalELM(QAM), front_end=BIASED),
        "trained ZF, no bias, 6 bits": trained,
        "trained ZF, bias, unquantized": ml.Entry(trained, front_end=ml.FrontEnd(None, bias=0.1)),
        "trained ZF, no bias, unquantized": ml.Entry(trained, front_end=None),
    }
    return ser_by_backoff(receivers, quick, seed, jobs)
