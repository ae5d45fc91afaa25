"""One trial of one receiver: pilots, then data in blocks, counted as it goes."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from ..capabilities import seeded
from ..errors import InputError
from ..modulation import Constellation
from ..simulation.entry import Entry
from ..simulation.experiment import Counts, Payload
from ..simulation.forecast import Forecast
from ..simulation.memory import Needs, channel_needs, checked_total, memory_limit, receiver_needs
from ..simulation.rate import RATE_ROWS, RateMeter
from ..simulation.streams import Stream, Streams
from .frames import Schedule
from .link import Link
from .nmse import channel_nmse
from .pilots import RANDOM, Pilots, check_length, checked_pilots, is_random
from .routes import fused_route, plain_route

if TYPE_CHECKING:
    from .uplink import Uplink

_SPARE_ROWS = 2**40  # each frame's share of the rows below zero; more than any pilots could fill


class Trial:
    """The narrowband `Experiment`: one entry's frames on one channel draw.

    An entry may have more or fewer pilots than the others, and must still get the same data. So
    it follows two schedules. Its `own` gives the time at which each frame meets the channel, as it
    would on air. The sweep's `shared` one gives the rows of symbols and noise that the frame uses.
    """

    def __init__(
        self,
        uplink: "Uplink",
        entry: Entry,
        shared: Schedule,
        frames: int,
        position_bins: int | Sequence[int] | None,
        dtype: np.dtype,
        sequence: Pilots = RANDOM,
    ) -> None:
        if not entry.is_factory:
            _checked_receiver(entry.receiver)
        self.shared_uplink, self.entry, self.frames, self.dtype = uplink, entry, frames, dtype
        own_front_end = entry.front_end != "uplink"
        self.uplink = replace(uplink, front_end=entry.front_end) if own_front_end else uplink
        self.data_length = shared.data_length or 0
        users = int(uplink.channel.users)
        self.sequence = _own_sequence(entry, sequence, users)
        own_array = entry.pilots is not None and not isinstance(self.sequence, str)
        usual = len(self.sequence) if own_array else shared.pilot_length
        pilots = usual if entry.pilot_length is None else entry.pilot_length
        repilots = shared.repilot_length if entry.repilot_length is None else entry.repilot_length
        check_length(self.sequence, pilots, users, "pilot_length")
        check_length(self.sequence, repilots if frames > 1 else 0, users, "repilot_length")
        # Fewer pilots start later, so that the data meets the same channel as the others' does.
        start = max(shared.pilot_length - pilots, 0)
        self.shared, self.own = shared, Schedule(pilots, self.data_length, repilots, start)
        runs = frames if repilots else 1  # with no pilots between them, frames make one run
        self.payload = Payload(
            users=users,
            bits_per_symbol=uplink.constellation.bits_per_symbol,
            run_length=self.data_length * frames // runs,
            runs=runs,
            pilot_length=pilots,
            position_bins=position_bins,
        )
        self.refine_length = min(entry.refine_length, self.data_length)

    @property
    def forecast(self) -> Forecast:
        """It knows nothing of the entry, so that all entries share their draws."""
        start, stop = self.shared.data_start(0), self.shared.data_start(self.frames - 1)
        return Forecast(self.shared_uplink, start, stop + self.data_length)

    def memory_need(self) -> Needs:
        """What a function will make is not known yet; a trial checks that before it is fitted."""
        return self._needs(self.entry.receiver)

    def _needs(self, receiver: Any) -> Needs:
        """Data passes in blocks, so the peak is where the most samples are learned from at once."""
        held = {
            "pilot_length": self.own.pilot_length,
            "repilot_length": self.own.repilot_length if self.frames > 1 else 0,
            "refine_length": self.refine_length,
        }
        longest = max(held, key=held.__getitem__)
        rows, cause = held[longest], f"{longest} = {held[longest]}"
        channel = self.uplink.channel
        antennas, users = int(channel.antennas), int(channel.users)
        # The samples and a receiver's copy in double precision, and four such copies of the pilots.
        row = (self.dtype.itemsize + 16) * antennas + 64 * users
        needs = channel_needs(channel, rows, cause) | {
            f"{cause} on {antennas} antennas": rows * row,
            f"separating {users} users": 64 * users**2,
        }
        measured = min(self.frames * self.data_length, 2 * RATE_ROWS)
        needs[f"the rate of {users} users on {antennas} antennas"] = measured * row
        return needs | receiver_needs(receiver, antennas, users, rows, cause)

    def run(self, snr_db: float, streams: Streams) -> Counts:
        link = Link(self.uplink, snr_db, streams, self.dtype)
        counts, edges = self.payload.no_errors(), self.payload.position_edges()
        # With no pilots to learn from, a function of the truth is called anew for each frame.
        informed = self.entry.is_factory and not (self.own.pilot_length or self.own.repilot_length)
        meter = RateMeter(link.constellation, self.frames * self.data_length)
        receiver, nmse = None, []
        for frame in range(self.frames):
            pilots = self.own.pilots_before(frame)
            if trained := pilots or frame == 0 or informed:
                link.seek(*self._pilots_at(frame))
                receiver = self._train(None if informed else receiver, link, frame, streams)
            since_pilots = 0 if pilots else frame * self.data_length
            ahead = self.refine_length or min(getattr(receiver, "lookahead_", 0), self.data_length)
            if ahead and not since_pilots:
                link.seek(*self._data_at(frame))
                _refine(receiver, link, ahead)
            link.seek(*self._data_at(frame))
            if trained:
                points = link.transmitters.points, link.constellation.points
                nmse.append(channel_nmse(receiver, link.channel, *points))
            _count_data(receiver, link, self.data_length, counts, edges - since_pilots, meter)
        return counts._replace(rate=meter.rate(), nmse=sum(nmse) / len(nmse))

    def _data_at(self, frame: int) -> tuple[int, int]:
        """The time and the row of a frame's first data symbol."""
        return self.own.data_start(frame), self.shared.data_start(frame)

    def _pilots_at(self, frame: int) -> tuple[int, int]:
        """The time and the row of a frame's first pilot: its pilots end where its data starts."""
        time, row = self._data_at(frame)
        pilots = self.own.pilots_before(frame)
        if pilots > self.shared.pilots_before(frame):
            # They would reach back into the last frame's data, so they take unused rows instead.
            row -= frame * _SPARE_ROWS
        return time - pilots, row - pilots

    def _train(self, receiver: Any, link: Link, frame: int, streams: Streams) -> Any:
        """Send a frame's pilots to the receiver, making it first where there is none yet."""
        entry, method = self.entry, "fit"
        if receiver is not None:
            method = entry.update or ("partial_fit" if hasattr(receiver, "partial_fit") else "fit")
            if not hasattr(receiver, method):
                raise InputError(f"update is {method!r}, which {type(receiver).__name__} lacks")
        if receiver is None or (method == "fit" and entry.is_factory):
            made = entry.receiver(link.truth) if entry.is_factory else copy.deepcopy(entry.receiver)
            if entry.is_factory and frame == 0:
                checked_total(self._needs(made), memory_limit())
            receiver = seeded(_checked_receiver(made), streams.generator(Stream.RECEIVER))
            own = getattr(receiver, "constellation", None)
            if isinstance(own, Constellation) and own.order != link.constellation.order:
                raise InputError(
                    f"the receiver expects {own}, but the uplink sends {link.constellation}"
                )
        if length := self.own.pilots_before(frame):
            sent = link.transmit(
                length, constellation=entry.pilot_constellation, pilots=self.sequence
            )
            getattr(receiver, method)(sent.received, sent.symbols)
        return receiver


def _own_sequence(entry: Entry, shared: Pilots, users: int) -> Pilots:
    if entry.pilots is None:
        return shared if entry.pilot_constellation is None else RANDOM
    own = checked_pilots(entry.pilots, users)
    if entry.pilot_constellation is not None and not is_random(own):
        raise InputError("pilot_constellation is for random pilots, so give it or pilots, not both")
    return own


def _refine(receiver: Any, link: Link, length: int) -> None:
    if not hasattr(receiver, "refine"):
        raise InputError(f"refine_length is set, but {type(receiver).__name__} has no refine")
    receiver.refine(link.send(length, link.constellation)[1])


def _checked_receiver(receiver: Any) -> Any:
    if not (
        hasattr(receiver, "fit") and (hasattr(receiver, "detect") or hasattr(receiver, "track"))
    ):
        name = type(receiver).__name__
        hint = "; an OFDM receiver needs an ofdm.Uplink" if hasattr(receiver, "receive") else ""
        raise InputError(f"a receiver needs fit and detect methods, got {name}{hint}")
    return receiver


def _count_data(
    receiver: Any, link: Link, length: int, counts: Counts, edges: np.ndarray, meter: RateMeter
) -> None:
    """Add one frame's errors to `counts`. `edges` are relative to its first data symbol."""
    route = fused_route(link, receiver, meter) or plain_route(link, receiver, meter)
    for first in range(0, length, route.block):
        sent, decided = route.step(min(route.block, length - first))
        so_far = np.empty(len(sent) + 1, np.int64)
        _kernels.narrowband.count_errors(sent, decided, counts.errors, counts.bit_errors, so_far)
        if len(edges):
            counts.position_errors[:] += np.diff(so_far[np.clip(edges - first, 0, len(sent))])
    meter.convert(route.llr)
