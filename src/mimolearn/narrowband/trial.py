"""One trial of one receiver: pilots, then data in blocks, counted as it goes."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _kernels
from .._checks import whole_number
from ..errors import InputError
from ..modulation import Constellation, checked_constellation
from ..simulation.streams import Stream, Streams
from .routes import fused_route, plain_route
from .uplink import Link, Uplink, checked_front_end

_SPARE_ADDRESSES = 2**40  # a frame's share of the addresses below zero


@dataclass(frozen=True, eq=False)
class Entry:
    """A receiver in a sweep, with whatever it does differently from the others.

    Parameters
    ----------
    receiver : a receiver, or a function from `Truth` to one
        A receiver needs only `fit` and `detect`. Each trial gets a fresh copy.
    front_end : FrontEnd, callable or None
        Replaces the uplink's; None is an ideal one.
    pilot_length, repilot_length : int, optional
        Replace the sweep's.
    pilot_constellation : Constellation, optional
        Draws the pilots from another constellation than the data's.
    refine_length : int
        After each set of pilots, the receiver's `refine` gets this many of the frame's data
        samples, without their labels. All of the frame is then detected, those too.
    update : "partial_fit" or "fit", optional
        Takes later pilots; by default `partial_fit` where the receiver has it. Before a new
        `fit`, a function is called again with that frame's truth.
    """

    receiver: Any
    _: KW_ONLY
    front_end: Any = "uplink"
    pilot_length: int | None = None
    repilot_length: int | None = None
    pilot_constellation: Constellation | None = None
    refine_length: int = 0
    update: Literal["partial_fit", "fit"] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.receiver, type):
            name = self.receiver.__name__
            raise InputError(f"receiver must be an instance, such as {name}(qam), not the class")
        if not self.is_factory:
            _checked_receiver(self.receiver)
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
        return callable(self.receiver) and not hasattr(self.receiver, "fit")


@dataclass(frozen=True, eq=False)
class Schedule:
    """The frames of a trial: pilots and data, then (later pilots and data) again and again."""

    pilot_length: int
    data_length: int
    frames: int
    repilot_length: int
    position_bins: int | Sequence[int] | None
    dtype: np.dtype

    def for_entry(self, entry: Entry) -> "Schedule":
        own = {name: getattr(entry, name) for name in ("pilot_length", "repilot_length")}
        return replace(self, **{name: value for name, value in own.items() if value is not None})

    def pilots_before(self, frame: int) -> int:
        return self.repilot_length if frame else self.pilot_length

    def data_start(self, frame: int) -> int:
        return self.pilot_length + frame * (self.data_length + self.repilot_length)

    def position_edges(self) -> np.ndarray:
        """Bin edges, in data symbols since the last pilot; empty if there are no bins."""
        if self.position_bins is None:
            return np.empty(0, np.int64)
        if not isinstance(self.position_bins, int):
            return np.array(self.position_bins, np.int64)
        longest = self.data_length * (1 if self.repilot_length else self.frames)
        bins = min(self.position_bins, longest)
        return np.arange(bins + 1) * longest // bins

    def position_lengths(self) -> np.ndarray:
        """Data symbols that one user sends in each bin during a trial."""
        runs = self.frames if self.repilot_length else 1
        longest = self.data_length * self.frames // runs
        return runs * np.diff(np.minimum(self.position_edges(), longest))


class Counts(NamedTuple):
    """What a trial returns."""

    errors: np.ndarray  # (K,)
    bit_errors: np.ndarray  # (K,)
    position_errors: np.ndarray  # (bins,)


def run_trial(
    uplink: Uplink, entry: Entry, sweep: Schedule, snr_db: float, streams: Streams
) -> Counts:
    """Count one entry's errors on one channel draw."""
    if entry.front_end != "uplink":
        uplink = replace(uplink, front_end=entry.front_end)
    link = Link(uplink, snr_db, streams, sweep.dtype)
    own = sweep.for_entry(entry)
    edges = own.position_edges()
    counts = Counts(*(np.zeros(n, np.int64) for n in (link.users, link.users, len(edges[1:]))))
    # Fewer pilots start later, so that the data meets the same channel as the others' does.
    link.time = max(sweep.pilot_length - own.pilot_length, 0)
    receiver, since_pilot = None, 0
    for frame in range(own.frames):
        pilots = own.pilots_before(frame)
        informed = entry.is_factory and not (own.pilot_length or own.repilot_length)
        if pilots or frame == 0 or informed:
            link.address = sweep.data_start(frame) - pilots
            if pilots > sweep.pilots_before(frame):  # they would repeat earlier symbols and noise
                link.address -= frame * _SPARE_ADDRESSES
            receiver = _train(None if informed else receiver, entry, link, pilots, streams)
            since_pilot = 0 if pilots else since_pilot
        link.address = sweep.data_start(frame)
        if entry.refine_length and not since_pilot:
            _refine(receiver, link, min(entry.refine_length, own.data_length))
        _count_data(receiver, link, own.data_length, counts, edges - since_pilot)
        since_pilot += own.data_length
    return counts


def _train(receiver: Any, entry: Entry, link: Link, pilots: int, streams: Streams) -> Any:
    """Send pilots to the receiver, making it first where there is none yet."""
    method = "fit"
    if receiver is not None:
        method = entry.update or ("partial_fit" if hasattr(receiver, "partial_fit") else "fit")
        if not hasattr(receiver, method):
            raise InputError(f"update is {method!r}, which {type(receiver).__name__} lacks")
    if receiver is None or (method == "fit" and entry.is_factory):
        made = entry.receiver(link.truth) if entry.is_factory else copy.deepcopy(entry.receiver)
        receiver = _checked_receiver(made)
        if getattr(receiver, "rng", 0) is None:
            receiver.rng = streams.generator(Stream.RECEIVER)
        own = getattr(receiver, "constellation", None)
        if isinstance(own, Constellation) and own.order != link.constellation.order:
            raise InputError(
                f"the receiver expects {own}, but the uplink sends {link.constellation}"
            )
    if pilots:
        frame = link.transmit(pilots, constellation=entry.pilot_constellation)
        getattr(receiver, method)(frame.received, frame.symbols)
    return receiver


def _refine(receiver: Any, link: Link, length: int) -> None:
    if not hasattr(receiver, "refine"):
        raise InputError(f"refine_length is set, but {type(receiver).__name__} has no refine")
    receiver.refine(link.send(length, link.constellation)[1])
    link.advance(-length)


def _checked_receiver(receiver: Any) -> Any:
    if not (
        hasattr(receiver, "fit") and (hasattr(receiver, "detect") or hasattr(receiver, "track"))
    ):
        raise InputError(f"a receiver needs fit and detect methods, got {type(receiver).__name__}")
    return receiver


def _count_data(receiver: Any, link: Link, length: int, counts: Counts, edges: np.ndarray) -> None:
    """Add one frame's errors to `counts`. `edges` are relative to its first data symbol."""
    route = fused_route(link, receiver) or plain_route(link, receiver)
    for first in range(0, length, route.block):
        sent, decided = route.step(min(route.block, length - first))
        so_far = np.empty(len(sent) + 1, np.int64)
        _kernels.narrowband.count_errors(sent, decided, counts.errors, counts.bit_errors, so_far)
        if len(edges):
            counts.position_errors[:] += np.diff(so_far[np.clip(edges - first, 0, len(sent))])
