"""Figure 3 of the uplink paper: SER against SNR for each receiver."""

import pandas as pd

import mimolearn as ml

from .elm_scenario import BIASED, QAM, plot_by_backoff, ser_by_backoff

plot = plot_by_backoff


def compute(*, quick: bool = False, seed: int = 1, jobs: int = 1) -> pd.DataFrame:
    receivers = {
        "ZF, true channel": ml.Entry(
            lambda truth: ml.ZeroForcing(QAM, truth.channel), pilot_length=0
        ),
        "MMSE, true channel": ml.Entry(
            lambda truth: ml.MMSE(QAM, truth.channel, truth.noise_var, unbiased=False),
            pilot_length=0,
        ),
        "ZF, estimated channel": ml.ZeroForcing(QAM),
        "trained ZF": ml.TrainedZF(QAM),
        "sigmoid ELM": ml.SigmoidELM(QAM),
        "natural ELM": ml.Entry(ml.NaturalELM(QAM), front_end=BIASED),
    }
    return ser_by_backoff(receivers, quick, seed, jobs)
