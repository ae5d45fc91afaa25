"""Receivers: each has `fit`, `equalize`, `detect` and `llr`."""

from .base import Receiver
from .classical import MMSE, ZeroForcing
from .elm.online import OnlineELM
from .elm.sigmoid import ELMRegressor, SigmoidELM
from .elm.trained import NaturalELM, TrainedZF
from .hardware_aware.informed import InformedEP, InformedLMMSE
from .hardware_aware.receiver import HardwareAwareReceiver
from .tracking.receiver import TrackingReceiver

__all__ = [
    "MMSE",
    "ELMRegressor",
    "HardwareAwareReceiver",
    "InformedEP",
    "InformedLMMSE",
    "NaturalELM",
    "OnlineELM",
    "Receiver",
    "SigmoidELM",
    "TrackingReceiver",
    "TrainedZF",
    "ZeroForcing",
]
