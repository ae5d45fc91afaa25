"""An amplifier's ACLR and EVM on a grid, without a channel or a receiver."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import RandomSource, whole_number
from ..channels.fixed import RayleighChannel
from .grid import Grid
from .quality import SignalQuality
from .uplink import Uplink, checked_cycle


def signal_quality(
    grid: Grid | Sequence[Grid],
    amplifier: Any,
    *,
    slots: int = 4,
    rng: RandomSource = 0,
    **transmitters: Any,
) -> SignalQuality:
    """Each user's `aclr_db` and `evm_db` over `slots` slots of random data.

    `transmitters` are `Uplink`'s `oversampling`, `iq_amplitude_db` and `iq_phase_deg`.

    Examples
    --------
    >>> import mimolearn as ml
    >>> grid = ml.ofdm.nr_grid(prbs=24, users=1, constellation=ml.qam(16))
    >>> ml.ofdm.signal_quality(grid, ml.Rapp(backoff_db=6)).aclr_db.round().tolist()
    [33.0]
    """
    channel = RayleighChannel(1, checked_cycle(grid)[0].users)
    link = Uplink(grid=grid, channel=channel, amplifier=amplifier, **transmitters).start(
        np.inf, rng
    )
    for _ in range(whole_number(slots, "slots")):
        link.transmit()
    return link.quality
