"""The bytes that an OFDM link holds at its peak. They do not grow with the slots."""

from typing import TYPE_CHECKING

import numpy as np

from ..capabilities import offers
from ..errors import InputError
from ..simulation.entry import Entry
from ..simulation.memory import Needs, channel_needs, receiver_needs
from .receivers.base import MOST_SAMPLES

if TYPE_CHECKING:
    from .uplink import Uplink

_ANTENNA_COPIES = 6  # of a slot: its total, one node's spectra, bodies and samples, the last slot
_USER_COPIES, _STREAM_COPIES = 10, 8  # in double precision, as the calibration has them
_NODE_COPIES = 24  # of the paths' gains: three at each of a stretch's nodes
_ECHO_BYTES = 800  # for a path's sample after a symbol's start: its interpolator, as it is built
# The built-in receivers' bytes for a sample, and for a user's channel on a subcarrier.
_SAMPLE_BYTES, _CHANNEL_BYTES = 200, 64


def link_needs(uplink: "Uplink", dtype: np.dtype) -> Needs:
    grid, channel = max(uplink.grids, key=lambda each: each.length), uplink.timed_channel
    antennas, users, size = int(channel.antennas), grid.users, dtype.itemsize
    slot = f"a slot of {grid.length} samples"
    needs = channel_needs(channel, grid.length, slot) | {
        f"{slot} on {antennas} antennas": _ANTENNA_COPIES * size * grid.length * antennas,
        f"{slot} from {users} users": _USER_COPIES * 16 * grid.length * users,
    }
    if uplink.amplifier is not None:
        stream = 16 * grid.length * uplink.oversampling
        needs[f"{slot} at oversampling = {uplink.oversampling}"] = _STREAM_COPIES * stream
    if offers(channel, "multipath") and uplink.timing is not None:
        delays = np.ceil(np.ravel(getattr(channel, "path_delays_s", 0)) / uplink.timing.sample_s)
        links, paths = f"{antennas} antennas and {users} users", users * len(delays)
        echoes = _ECHO_BYTES * users * delays.sum() + size * grid.symbols * paths * delays.max()
        needs |= {
            f"{links} on {grid.fft_size} subcarriers": 2 * size * grid.fft_size * antennas * users,
            f"the gains of {paths} paths": 16
            * paths
            * (_NODE_COPIES * antennas + 3 * grid.fft_size),
            f"{paths} paths up to {delays.max():.0f} samples late": int(echoes),
        }
    return needs


def reception_needs(uplink: "Uplink", entry: Entry) -> Needs:
    grid = max(uplink.grids, key=lambda each: each.length)
    antennas, slot = int(uplink.channel.antennas), f"a slot of {grid.length} samples"
    if grid.length * antennas > MOST_SAMPLES:
        raise InputError(
            f"{slot} on {antennas} antennas is over the {MOST_SAMPLES:,} that can be received"
        )
    response = len(grid.used) * antennas * grid.users
    needs = {
        f"receiving {slot} on {antennas} antennas": _SAMPLE_BYTES * grid.length * antennas
        + _CHANNEL_BYTES * response
    }
    if entry.is_factory:  # it may ask for the truth
        sizes = f"{antennas} antennas and {grid.users} users"
        needs[f"the true channel of {sizes} in {slot}"] = 16 * grid.symbols * response
    return needs | receiver_needs(entry.receiver, antennas, grid.users, grid.length, slot)
