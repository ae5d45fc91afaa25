"""The narrowband uplink, as a description of its parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .._checks import RandomSource, whole_number
from ..channels.draws import LATEST_TIME, Channel
from ..errors import InputError
from ..hardware.front_end import FrontEnd, checked_front_end
from ..modulation import Constellation, checked_constellation
from ..simulation.entry import Entry
from ..simulation.experiment import checked_bins, checked_dtype
from ..simulation.memory import channel_needs, checked_total, memory_limit
from ..simulation.streams import Streams, root_seed
from .frames import Schedule
from .link import Link
from .transmitters import per_user_amplifiers
from .trial import Trial

Part = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True, eq=False)
class Uplink:
    """K users sending to N antennas.

    Parameters
    ----------
    constellation : Constellation
    channel : RayChannel, RayleighChannel, MeasuredChannel or your own
    amplifier : callable, or a sequence with one for each user, optional
        Each user's output is scaled to unit mean power, which is what SNR refers to.
    front_end : FrontEnd, or a fixed ADC or other callable, optional
    """

    constellation: Constellation
    channel: Channel
    amplifier: Part | Sequence[Part | None] | None = None
    front_end: FrontEnd | Part | None = None

    def __post_init__(self) -> None:
        checked_constellation(self.constellation)
        if not all(hasattr(self.channel, name) for name in ("antennas", "users", "draw")):
            raise InputError(
                "channel must have antennas, users and draw(rng), as RayChannel has; "
                f"got {type(self.channel).__name__}"
            )
        checked_total(channel_needs(self.channel), memory_limit())
        per_user_amplifiers(self.amplifier, self.channel.users)
        checked_front_end(self.front_end)

    def start(
        self, snr_db: float, rng: RandomSource = None, *, dtype: DTypeLike = np.complex128
    ) -> Link:
        """Draw one channel. With the same seed, this is the first trial of `simulate`."""
        return Link(self, snr_db, Streams(root_seed(rng), 0), dtype)

    def experiment(
        self,
        entry: Entry,
        *,
        pilot_length: int = 3000,
        data_length: int = 10_000,
        frames: int = 1,
        repilot_length: int = 0,
        position_bins: int | Sequence[int] | None = None,
        dtype: DTypeLike = np.complex128,
    ) -> Trial:
        """What `simulate` repeats for one entry. These keywords are its `framing`."""
        pilot_length = whole_number(pilot_length, "pilot_length", least=0)
        data_length = whole_number(data_length, "data_length")
        repilot_length = whole_number(repilot_length, "repilot_length", least=0)
        frames = whole_number(frames, "frames")
        if frames * data_length > LATEST_TIME:
            raise InputError(f"data_length times frames must be at most {LATEST_TIME:.1e}")
        shared = Schedule(pilot_length, data_length, repilot_length)
        return Trial(self, entry, shared, frames, checked_bins(position_bins), checked_dtype(dtype))
