"""The OFDM uplink, as a description of its parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._checks import RandomSource, whole_number
from ..capabilities import offers
from ..channels.draws import LATEST_TIME, Timing, known_timing
from ..errors import InputError
from ..modulation import Constellation
from ..simulation.entry import Entry
from ..simulation.experiment import checked_dtype
from ..simulation.memory import checked_total, memory_limit
from ..simulation.parts import UplinkParts
from ..simulation.streams import Streams, root_seed
from .air.multipath import require_within_grid
from .grid import Grid, checked_grid
from .link import Link
from .memory import link_needs
from .transmitters import Transmitters
from .trial import Trial, narrowband_only

MOST_OVERSAMPLING = 64
NARROWBAND_FRAMING = ("pilot_length", "data_length", "repilot_length", "pilots", "position_bins")


@dataclass(frozen=True, kw_only=True, eq=False)
class Uplink(UplinkParts):
    """K users sending OFDM slots to N antennas.

    SNR is Es/N0 on a used subcarrier at one antenna, for a 0 dB user after its amplifier.

    Parameters
    ----------
    grid : Grid, or a sequence of them that the slots cycle through
    channel : MultipathChannel, ImpulseResponses, a flat channel or your own
    amplifier : callable, or a sequence with one for each user, optional
        It gets oversampled samples of unit mean power, times its `input_rms` if it has one.
    front_end : FrontEnd, or a fixed ADC or other callable, optional
    user_power_db : float or one for each user, optional
    oversampling : int
        The amplifiers' rate over the FFT's.
    carrier_offset : float or one for each user
        In cycles a sample; times the FFT's size, that is subcarriers.
    phase_noise_deg : float or one for each user
        The rms step of a Wiener phase, in degrees a sample.
    iq_amplitude_db, iq_phase_deg : float or one for each user
        The gain and phase of the Q branch over those of the I branch, before the amplifier.
    interferer : Interferer or a sequence of them, optional
        It is white, and its power is over a 0 dB user's on a used subcarrier.

    Examples
    --------
    >>> import mimolearn as ml
    >>> grid = ml.ofdm.nr_grid(prbs=4, users=2, constellation=ml.qam(16))
    >>> channel = ml.MultipathChannel(antennas=8, users=2)
    >>> uplink = ml.ofdm.Uplink(grid=grid, channel=channel, amplifier=ml.Rapp(3))
    >>> slot = uplink.start(snr_db=20, rng=0).transmit()
    >>> slot.received.shape == (grid.length, 8)
    True
    """

    grid: Grid | Sequence[Grid]
    oversampling: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        oversampling = whole_number(self.oversampling, "oversampling", most=MOST_OVERSAMPLING)
        object.__setattr__(self, "oversampling", oversampling)
        if isinstance(self.grid, list):
            object.__setattr__(self, "grid", tuple(self.grid))
        first, channel = self.grids[0], self.timed_channel
        if channel.users != first.users:
            raise InputError(
                f"the grid has {first.users} users, but the channel has {channel.users}"
            )
        if offers(channel, "multipath"):
            known_timing(self.timing)
            longest = np.max(getattr(channel, "path_delays_s", 0))
            require_within_grid(first, longest, getattr(channel, "doppler_hz", 0))

    @cached_property
    def grids(self) -> tuple[Grid, ...]:
        """The cycle."""
        return checked_cycle(self.grid)

    @property
    def constellation(self) -> Constellation:
        return self.grids[0].constellation

    @property
    def timing(self) -> Timing | None:
        """None if the grid has no `spacing_hz`."""
        first = self.grids[0]
        if first.spacing_hz is None:
            return None
        sample_s = 1 / (first.fft_size * first.spacing_hz)
        symbol = sum(each.length for each in self.grids) / sum(each.symbols for each in self.grids)
        middle = int(first.prefix[0]) + (first.fft_size - 1) / 2
        return Timing(sample_s, symbol * sample_s, middle * sample_s)

    @cached_property
    def timed_channel(self) -> Any:
        """The channel, once it has been told how long samples and symbols last."""
        timed = offers(self.channel, "with_timing")
        return self.channel.with_timing(self.timing) if timed else self.channel

    @cached_property
    def transmitters(self) -> Transmitters:
        return Transmitters(self.grids, self.amplifier, self.imbalance(), self.oversampling)

    def total(self, size: str, slots: int) -> int:
        """The sum of a grid's `size`, such as "length", over the first `slots` slots."""
        sizes = [getattr(each, size) for each in self.grids]
        cycles, rest = divmod(slots, len(sizes))
        return cycles * sum(sizes) + sum(sizes[:rest])

    def require_duration(self, slots: int) -> None:
        """Refuse more slots than a recorded channel lasts for."""
        lasts = getattr(self.timed_channel, "duration_s", math.inf)
        if self.timing is not None:
            # Symbols differ a little in length, so half of one is allowed for.
            needed = self.total("length", slots) * self.timing.sample_s
            if needed > lasts + self.timing.symbol_s / 2:
                raise InputError(
                    f"the channel's gains last {lasts:.3g} s, but slot {slots} ends at "
                    f"{needed:.3g} s; give them more times or a longer interval_s, or send fewer "
                    "frames"
                )

    def start(
        self, snr_db: float, rng: RandomSource = None, *, dtype: DTypeLike = np.complex128
    ) -> Link:
        """Draw one channel. With the same seed, this is the first trial of `simulate`."""
        checked_total(link_needs(self, checked_dtype(dtype)), memory_limit())
        return Link(self, snr_db, Streams(root_seed(rng), 0), dtype)

    def experiment(
        self, entry: Entry, *, frames: int = 1, dtype: DTypeLike = np.complex128, **others: Any
    ) -> Trial:
        """What `simulate` repeats for one entry: `frames` slots."""
        for name in others:
            if name in NARROWBAND_FRAMING:
                raise narrowband_only(name)
            raise InputError(f"unknown argument {name!r}; an OFDM sweep takes frames and dtype")
        frames = whole_number(frames, "frames")
        if self.total("length", frames) > LATEST_TIME:
            raise InputError(f"frames times a slot's samples must be at most {LATEST_TIME:.1e}")
        self.require_duration(frames)
        return Trial(self, entry, frames, checked_dtype(dtype))


def checked_cycle(grid: Any) -> tuple[Grid, ...]:
    """From one grid or a sequence of them."""
    given = grid if isinstance(grid, list | tuple) and grid else [grid]
    grids = tuple(map(checked_grid, given))
    for name in ("fft_size", "users", "spacing_hz", "constellation.order"):
        if len(set(map(attrgetter(name), grids))) > 1:
            raise InputError(f"the grids of a cycle must all have the same {name}")
    return grids
