"""The narrowband uplink, as a description of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .._checks import RandomSource, whole_number
from ..capabilities import offers
from ..channels.draws import LATEST_TIME, Channel
from ..errors import InputError
from ..modulation import Constellation, checked_constellation
from ..simulation.entry import Entry
from ..simulation.experiment import checked_bins, checked_dtype
from ..simulation.parts import UplinkParts
from ..simulation.streams import Streams, root_seed
from .frames import Schedule
from .link import Link
from .pilots import RANDOM, Pilots, checked_pilots
from .trial import Trial

PILOT_LENGTH = 3000  # the paper's


@dataclass(frozen=True, kw_only=True, eq=False)
class Uplink(UplinkParts):
    """K users sending to N antennas.

    Parameters
    ----------
    constellation : Constellation
    channel : RayChannel, RayleighChannel, MeasuredChannel or your own
    amplifier : callable, or a sequence with one for each user, optional
        Each user's output is scaled to unit mean power, which is what SNR refers to.
    front_end : FrontEnd, or a fixed ADC or other callable, optional
    user_power_db : float or one for each user, optional
        Received power over that of the 0 dB user to which SNR refers. It is kept as a tuple.
    carrier_offset : float or one for each user
        In cycles a symbol.
    phase_noise_deg : float or one for each user
        The rms step of a Wiener phase, in degrees a symbol. Each user has its own oscillator.
    iq_amplitude_db, iq_phase_deg : float or one for each user
        The gain and phase of the Q branch over those of the I branch, before the amplifier.
    interferer : Interferer or a sequence of them, optional

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel, amplifier=ml.Saleh(6))
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> data.received.shape, data.symbols.shape, data.truth.channel.shape
    ((500, 16), (500, 2), (16, 2))
    """

    constellation: Constellation
    channel: Channel

    def __post_init__(self) -> None:
        checked_constellation(self.constellation)
        if offers(self.channel, "multipath"):
            raise InputError(
                f"channel is a {type(self.channel).__name__}, whose echoes a narrowband uplink "
                "cannot carry; use ofdm.Uplink, or a flat channel such as RayleighChannel"
            )
        super().__post_init__()

    def start(
        self, snr_db: float, rng: RandomSource = None, *, dtype: DTypeLike = np.complex128
    ) -> Link:
        """Draw one channel. With the same seed, this is the first trial of `simulate`."""
        return Link(self, snr_db, Streams(root_seed(rng), 0), dtype)

    def experiment(
        self,
        entry: Entry,
        *,
        pilot_length: int | None = None,
        data_length: int = 10_000,
        frames: int = 1,
        repilot_length: int = 0,
        pilots: Pilots = RANDOM,
        position_bins: int | Sequence[int] | None = None,
        dtype: DTypeLike = np.complex128,
    ) -> Trial:
        """What `simulate` repeats for one entry. These keywords are its `framing`.

        `pilot_length` is 3000 by default, or all the rows of `pilots` if that is an array.
        """
        pilots = checked_pilots(pilots, self.channel.users)
        if pilot_length is None:
            pilot_length = PILOT_LENGTH if isinstance(pilots, str) else len(pilots)
        pilot_length = whole_number(pilot_length, "pilot_length", least=0)
        data_length = whole_number(data_length, "data_length")
        repilot_length = whole_number(repilot_length, "repilot_length", least=0)
        frames = whole_number(frames, "frames")
        if frames * data_length > LATEST_TIME:
            raise InputError(f"data_length times frames must be at most {LATEST_TIME:.1e}")
        shared = Schedule(pilot_length, data_length, repilot_length)
        bins = checked_bins(position_bins)
        return Trial(self, entry, shared, frames, bins, checked_dtype(dtype), pilots)
