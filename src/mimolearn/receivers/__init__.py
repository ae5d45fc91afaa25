"""Receivers: each has `fit`, `equalize`, `detect` and `llr`."""

from .base import NotFittedError, Receiver
from .classical import MMSE, ZeroForcing
from .online import OnlineELM
from .sigmoid import ELMRegressor, SigmoidELM
from .structured.hardware_aware import HardwareAwareReceiver
from .structured.informed import InformedEP, InformedLMMSE
from .structured.tracking import TrackingReceiver
from .trained import NaturalELM, TrainedZF

__all__ = [
    "MMSE",
    "ELMRegressor",
    "HardwareAwareReceiver",
    "InformedEP",
    "InformedLMMSE",
    "NaturalELM",
    "NotFittedError",
    "OnlineELM",
    "Receiver",
    "SigmoidELM",
    "TrackingReceiver",
    "TrainedZF",
    "ZeroForcing",
]
