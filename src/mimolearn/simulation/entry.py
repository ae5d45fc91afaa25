"""A receiver's place in a sweep."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from .._checks import whole_number
from ..errors import InputError
from ..hardware.front_end import checked_front_end
from ..modulation import Constellation, checked_constellation


@dataclass(frozen=True, eq=False)
class Entry:
    """A receiver in a sweep, with whatever it does differently from the others.

    Parameters
    ----------
    receiver : a receiver, or a function from `Truth` to one
        Each trial gets a fresh copy. Of the rest, an OFDM uplink takes only `front_end`.
    front_end : FrontEnd, callable or None
        Replaces the uplink's; None is an ideal one.
    pilot_length, repilot_length : int, optional
        Replace the sweep's.
    pilots : "random", "dft", "hadamard", "zadoff-chu" or a complex (P, K) array, optional
        Replaces the sweep's. An array's rows are also the default `pilot_length`.
    pilot_constellation : Constellation, optional
        Draws random pilots from another constellation than the data's.
    refine_length : int
        After each set of pilots, the receiver's `refine` gets this many of the frame's data
        samples, without their labels. All of the frame is then detected, those too.
    update : "partial_fit" or "fit", optional
        Takes later pilots; by default `partial_fit` where the receiver has it. Before a new
        `fit`, a function is called again with that frame's truth.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> informed = ml.Entry(lambda truth: ml.ZeroForcing(qam, truth.channel), pilot_length=0)
    >>> ml.simulate(uplink, {"ZF": informed}, snr_db=15, trials=2, rng=1).rows[0].errors
    0
    """

    receiver: Any
    _: KW_ONLY
    front_end: Any = "uplink"
    pilot_length: int | None = None
    repilot_length: int | None = None
    pilots: Any = None
    pilot_constellation: Constellation | None = None
    refine_length: int = 0
    update: Literal["partial_fit", "fit"] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.receiver, type):
            name = self.receiver.__name__
            raise InputError(
                f"receiver must be an instance or a function of the truth, not the class {name}"
            )
        if self.front_end != "uplink":
            checked_front_end(self.front_end)
        for name in ("pilot_length", "repilot_length", "refine_length"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), name, least=0))
        if self.pilot_constellation is not None:
            checked_constellation(self.pilot_constellation, "pilot_constellation")
        if self.update not in (None, "partial_fit", "fit"):
            raise InputError(f"update must be 'partial_fit' or 'fit', got {self.update!r}")

    @property
    def is_factory(self) -> bool:
        return callable(self.receiver) and not any(
            hasattr(self.receiver, name) for name in ("fit", "receive")
        )
