"""The one list of built-in parts.

Scenario files, ``--receiver``, `load`, the package's namespace, the contract tests and the manual's
tables all read it, so a new part takes its own file and one line here. A part's options are its
constructor's arguments, and so are its needs: `truth`, `channel`, `adc` or `grid`.
"""

import importlib
import inspect
from collections.abc import Iterable
from typing import Any, NamedTuple

from .errors import InputError
from .spelling import spelling, suggestion


class Part(NamedTuple):
    """A built-in class, which is imported only when it is asked for."""

    name: str
    path: str  # of the class, under mimolearn
    spellings: tuple[str, ...] = ()  # other names; letter case, - and _ never matter
    label: str = ""  # for a figure's legend

    @property
    def class_name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def cls(self) -> Any:
        module = importlib.import_module(f"{__package__}.{self.path.rpartition('.')[0]}")
        return getattr(module, self.class_name)

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.cls).parameters


AMPLIFIERS = (
    Part("saleh", "hardware.amplifiers.Saleh"),
    Part("rapp", "hardware.amplifiers.Rapp"),
    Part("polynomial", "hardware.amplifiers.Polynomial"),
)
CHANNELS = (
    Part("ray", "channels.rays.RayChannel"),
    Part("rayleigh", "channels.fixed.RayleighChannel"),
    Part("rician", "channels.fixed.RicianChannel"),
    Part("measured", "channels.fixed.MeasuredChannel"),
)
RECEIVERS = (
    Part("zero_forcing", "narrowband.receivers.classical.ZeroForcing", ("zf",), "Zero forcing"),
    Part("mmse", "narrowband.receivers.classical.MMSE", label="MMSE"),
    Part("mrc", "narrowband.receivers.classical.MRC", label="MRC"),
    Part(
        "bussgang_lmmse",
        "narrowband.receivers.low_resolution.lmmse.BussgangLMMSE",
        ("blmmse",),
        "Bussgang LMMSE",
    ),
    Part(
        "maximum_likelihood",
        "narrowband.receivers.low_resolution.maximum_likelihood.MaximumLikelihood",
        ("ml",),
        "Maximum likelihood",
    ),
    Part("trained_zf", "narrowband.receivers.elm.trained.TrainedZF", label="Trained ZF"),
    Part("natural_elm", "narrowband.receivers.elm.trained.NaturalELM", label="Natural ELM"),
    Part("sigmoid_elm", "narrowband.receivers.elm.sigmoid.SigmoidELM", label="Sigmoid ELM"),
    Part("online_elm", "narrowband.receivers.elm.online.OnlineELM", label="Online ELM"),
    Part(
        "hardware_aware",
        "narrowband.receivers.hardware_aware.receiver.HardwareAwareReceiver",
        label="Hardware-aware",
    ),
    Part("tracking", "narrowband.receivers.tracking.receiver.TrackingReceiver", label="Tracking"),
    Part(
        "informed_lmmse",
        "narrowband.receivers.hardware_aware.informed.InformedLMMSE",
        label="Informed LMMSE",
    ),
    Part(
        "informed_ep",
        "narrowband.receivers.hardware_aware.informed.InformedEP",
        label="Informed EP",
    ),
)
OFDM_RECEIVERS = (
    Part("hardware_aware", "ofdm.receivers.hardware_aware.HardwareAwareReceiver"),
    Part("lmmse", "ofdm.receivers.lmmse.LMMSE"),
)
LOCALIZERS = (
    Part("localizer", "positioning.localizer.Localizer"),
    Part("radiomap", "positioning.radio_map.model.RadioMap"),
    Part("recgp", "positioning.gp.recgp.RecGP"),
    Part("gp", "positioning.gp.standard.StandardGP"),
)
TRACKERS = (Part("tracker", "positioning.tracker.Tracker"),)


def models() -> dict[str, Part]:
    """What `save` and `load` take, by its name in a file, such as "narrowband/mmse"."""
    families = {
        "narrowband": RECEIVERS,
        "ofdm": OFDM_RECEIVERS,
        "positioning": LOCALIZERS + TRACKERS,
    }
    return {f"{family}/{part.name}": part for family, parts in families.items() for part in parts}


def find(parts: Iterable[Part], name: str, argument: str) -> Part:
    """The part with this name or spelling. `argument` is what the error calls the name."""
    parts = tuple(parts)
    for part in parts:
        if spelling(name, (part.name, *part.spellings)):
            return part
    hint = suggestion(name, [part.name for part in parts])
    raise InputError(f"unknown {argument} {name!r}; {hint}")
