"""Receivers: each has `fit`, `equalize`, `detect` and `llr`."""

from .base import NotFittedError, Receiver
from .classical import MMSE, ZeroForcing
from .online import OnlineELM
from .sigmoid import ELMRegressor, SigmoidELM
from .trained import NaturalELM, TrainedZF

__all__ = [
    "MMSE",
    "ELMRegressor",
    "NaturalELM",
    "NotFittedError",
    "OnlineELM",
    "Receiver",
    "SigmoidELM",
    "TrainedZF",
    "ZeroForcing",
]
