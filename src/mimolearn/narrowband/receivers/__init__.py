"""Receivers: each has `fit`, `equalize`, `detect` and `llr`."""

from .base import Receiver
from .classical import MMSE, MRC, ZeroForcing
from .elm.online import OnlineELM
from .elm.sigmoid import ELMRegressor, SigmoidELM
from .elm.trained import NaturalELM, TrainedZF
from .hardware_aware.informed import InformedEP, InformedLMMSE
from .hardware_aware.receiver import HardwareAwareReceiver
from .low_resolution.lmmse import BussgangLMMSE
from .low_resolution.maximum_likelihood import MaximumLikelihood
from .tracking.receiver import TrackingReceiver

__all__ = [
    "MMSE",
    "MRC",
    "BussgangLMMSE",
    "ELMRegressor",
    "HardwareAwareReceiver",
    "InformedEP",
    "InformedLMMSE",
    "MaximumLikelihood",
    "NaturalELM",
    "OnlineELM",
    "Receiver",
    "SigmoidELM",
    "TrackingReceiver",
    "TrainedZF",
    "ZeroForcing",
]
