"""Symbol detection and positioning for massive MIMO built from cheap hardware."""

import importlib
from typing import Any

from ._kernels import BUILD as KERNEL_BUILD
from .channels import MeasuredChannel, RayChannel, RayleighChannel
from .hardware import ADC, FrontEnd, Polynomial, Rapp, Saleh
from .modulation import Constellation, qam
from .receivers import (
    MMSE,
    ELMRegressor,
    HardwareAwareReceiver,
    InformedEP,
    InformedLMMSE,
    NaturalELM,
    OnlineELM,
    SigmoidELM,
    TrackingReceiver,
    TrainedZF,
    ZeroForcing,
)
from .simulation import Entry, Result, Truth, Uplink, error_interval, simulate

__all__ = [
    "ADC",
    "KERNEL_BUILD",
    "MMSE",
    "Constellation",
    "ELMRegressor",
    "Entry",
    "FrontEnd",
    "HardwareAwareReceiver",
    "InformedEP",
    "InformedLMMSE",
    "MeasuredChannel",
    "NaturalELM",
    "OnlineELM",
    "Polynomial",
    "Rapp",
    "RayChannel",
    "RayleighChannel",
    "Result",
    "Saleh",
    "SigmoidELM",
    "TrackingReceiver",
    "TrainedZF",
    "Truth",
    "Uplink",
    "ZeroForcing",
    "error_interval",
    "qam",
    "simulate",
]


def __getattr__(name: str) -> Any:
    """Load on first use whatever needs a heavy library."""
    if name in ("io", "papers", "plots", "positioning"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
