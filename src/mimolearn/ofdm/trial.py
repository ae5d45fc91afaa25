"""One trial of one OFDM receiver: slot after slot on one channel draw."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import as_numbers
from ..capabilities import seeded
from ..errors import InputError
from ..simulation.entry import Entry
from ..simulation.experiment import Counts, Payload
from ..simulation.forecast import Forecast
from ..simulation.memory import Needs
from ..simulation.rate import RateMeter
from ..simulation.streams import Stream, Streams
from .forecast import forecast_for
from .grid import Grid
from .link import Link, Slot, Truth
from .memory import link_needs, reception_needs

if TYPE_CHECKING:
    from .uplink import Uplink

_NARROWBAND_ONLY = ("pilot_length", "repilot_length", "pilots", "pilot_constellation", "update")


class Trial:
    """The OFDM `Experiment`: one entry's slots on one channel draw."""

    def __init__(self, uplink: "Uplink", entry: Entry, slots: int, dtype: np.dtype) -> None:
        given = [name for name in _NARROWBAND_ONLY if getattr(entry, name) is not None]
        if given or entry.refine_length:
            raise narrowband_only(f"an entry's {(given or ['refine_length'])[0]}")
        self.shared_uplink, self.entry, self.slots, self.dtype = uplink, entry, slots, dtype
        own_front_end = entry.front_end != "uplink"
        self.uplink = replace(uplink, front_end=entry.front_end) if own_front_end else uplink
        self._cycles = min(slots, len(uplink.grids)) > 1
        if not entry.is_factory:
            receiver = _checked_receiver(entry.receiver, uplink.grids[0])
            if isinstance(getattr(receiver, "truth", None), Truth):
                name = type(receiver).__name__
                raise InputError(
                    f"this {name} holds the truth of one slot, but a sweep draws others; give a "
                    "function that makes one from each slot's truth, such as "
                    "lambda truth: ofdm.InformedEP(truth.grid, truth)"
                )
            if self._cycles and not hasattr(receiver, "with_grid"):
                raise InputError(
                    f"the slots cycle through {len(uplink.grids)} grids, but "
                    f"{type(receiver).__name__} has no with_grid; give a function instead, such as "
                    "lambda truth: receiver_for(truth.grid)"
                )
        self.payload = Payload(
            users=uplink.grids[0].users,
            bits_per_symbol=uplink.constellation.bits_per_symbol,
            run_length=uplink.total("data_length", slots),
        )

    @property
    def forecast(self) -> Forecast | None:
        """It knows nothing of the entry, so that all entries share their draws."""
        return forecast_for(self.shared_uplink, self.uplink.total("length", self.slots))

    def memory_need(self) -> Needs:
        return link_needs(self.uplink, self.dtype) | reception_needs(self.uplink, self.entry)

    def prepare(self) -> None:
        self.uplink.transmitters  # noqa: B018  (it calibrates the amplifiers, and keeps that)

    def run(self, snr_db: float, streams: Streams) -> Counts:
        link, counts = Link(self.uplink, snr_db, streams, self.dtype), self.payload.no_errors()
        meter = RateMeter(self.uplink.constellation, self.payload.run_length)
        receiver, rng = None, streams.generator(Stream.RECEIVER)
        for _ in range(self.slots):
            slot = link.transmit()
            receiver = self._receiver_for(slot, receiver, rng)
            found = getattr(receiver, _method(receiver))(slot.received)
            _count(found, slot, counts, meter)
        if self.uplink.transmitters.ideal:
            return counts._replace(rate=meter.rate())
        return counts._replace(rate=meter.rate(), quality=np.array(link.quality))

    def _receiver_for(self, slot: Slot, last: Any, rng: np.random.Generator) -> Any:
        """The last slot's receiver if it can carry on, and else a new one."""
        entry = self.entry
        carries_on = last is not None and (
            not entry.is_factory
            or (_method(last) == "track" and (not self._cycles or hasattr(last, "with_grid")))
        )
        receiver = last
        if not carries_on:
            made = entry.receiver(slot.truth) if entry.is_factory else copy.deepcopy(entry.receiver)
            receiver = seeded(made, rng)
        stale = getattr(receiver, "grid", None) is not slot.grid
        if self._cycles and stale and hasattr(receiver, "with_grid"):
            receiver = receiver.with_grid(slot.grid)
        return _checked_receiver(receiver, slot.grid, exactly=True)


def narrowband_only(name: str) -> InputError:
    return InputError(
        f"{name} means nothing for OFDM: the grid holds the pilots and the data, and frames counts "
        "the slots"
    )


def _method(receiver: Any) -> str:
    return "track" if hasattr(receiver, "track") else "receive"


def _checked_receiver(receiver: Any, grid: Grid, *, exactly: bool = False) -> Any:
    """One that can be given another grid need not have this one yet, unless `exactly`."""
    if not hasattr(receiver, "receive"):
        raise InputError(
            "an OFDM receiver needs a receive method, as ofdm.LMMSE has; "
            f"got {type(receiver).__name__}"
        )
    own = getattr(receiver, "grid", None)
    if (
        isinstance(own, Grid)
        and own is not grid
        and (exactly or not hasattr(receiver, "with_grid"))
        and (name := own.differs_in(grid))
    ):
        raise InputError(f"the receiver's grid and the uplink's differ in their {name}")
    return receiver


def _count(found: Any, slot: Slot, counts: Counts, meter: RateMeter) -> None:
    """Add one slot's errors to `counts`. `found` is a `Reception`, or only its indices."""
    name, sent = "the receiver's indices", slot.indices
    decided = as_numbers(getattr(found, "indices", found), name)
    if decided.shape != sent.shape:
        raise InputError(f"{name} must have shape {sent.shape}, got {decided.shape}")
    constellation = slot.grid.constellation
    decided = constellation.checked_indices(decided, name)
    row, user = np.nonzero(decided != sent)
    flipped = constellation.bits(decided[row, user]) != constellation.bits(sent[row, user])
    np.add.at(counts.errors, user, 1)
    np.add.at(counts.bit_errors, user, flipped.sum(axis=-1))
    if len(rows := meter.next_rows(len(sent))):
        meter.hold(sent[rows], rows)
        meter.convert(lambda held: np.asarray(found.llr)[held])
