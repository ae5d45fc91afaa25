"""Symbol detection and positioning for massive MIMO built from cheap hardware."""

import importlib
from typing import TYPE_CHECKING, Any

from . import catalogue
from ._kernels import BUILD as KERNEL_BUILD
from .channels import (
    ImpulseResponses,
    MeasuredChannel,
    MultipathChannel,
    RayChannel,
    RayleighChannel,
    RicianChannel,
)
from .errors import InputError
from .hardware import ADC, FrontEnd, MemoryPolynomial, Polynomial, Rapp, Saleh
from .modulation import Constellation, psk, qam
from .narrowband.link import Truth
from .narrowband.receivers import (
    MMSE,
    MRC,
    BussgangLMMSE,
    ELMRegressor,
    HardwareAwareReceiver,
    InformedEP,
    InformedLMMSE,
    MaximumLikelihood,
    NaturalELM,
    OnlineELM,
    SigmoidELM,
    TrackingReceiver,
    TrainedZF,
    ZeroForcing,
)
from .narrowband.uplink import Uplink
from .simulation import Entry, Result, error_interval, simulate
from .simulation.interference import Interferer

if TYPE_CHECKING:
    from .captures import detect
    from .io.models import load, save
    from .locating import locate

__all__ = [
    "ADC",
    "KERNEL_BUILD",
    "MMSE",
    "MRC",
    "BussgangLMMSE",
    "Constellation",
    "ELMRegressor",
    "Entry",
    "FrontEnd",
    "HardwareAwareReceiver",
    "ImpulseResponses",
    "InformedEP",
    "InformedLMMSE",
    "InputError",
    "Interferer",
    "MaximumLikelihood",
    "MeasuredChannel",
    "MemoryPolynomial",
    "MultipathChannel",
    "NaturalELM",
    "OnlineELM",
    "Polynomial",
    "Rapp",
    "RayChannel",
    "RayleighChannel",
    "Result",
    "RicianChannel",
    "Saleh",
    "SigmoidELM",
    "TrackingReceiver",
    "TrainedZF",
    "Truth",
    "Uplink",
    "ZeroForcing",
    "detect",
    "error_interval",
    "load",
    "locate",
    "psk",
    "qam",
    "save",
    "simulate",
]
# The catalogue alone puts a part here. An import above only tells type checkers its signature.
_PARTS = {
    part.class_name: part
    for part in (*catalogue.AMPLIFIERS, *catalogue.CHANNELS, *catalogue.RECEIVERS)
}
__all__ += [name for name in _PARTS if name not in __all__]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Load on first use whatever needs a heavy library, and any other catalogued part."""
    if name in _PARTS:
        return _PARTS[name].cls
    if name in ("captures", "io", "ofdm", "papers", "plots", "positioning", "scenarios"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in ("save", "load"):
        return getattr(importlib.import_module(f"{__name__}.io.models"), name)
    if name == "detect":
        return importlib.import_module(f"{__name__}.captures").detect
    if name == "locate":
        return importlib.import_module(f"{__name__}.locating").locate
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
