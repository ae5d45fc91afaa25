"""The uplink: symbols, amplifiers, channel, noise and converters, in that order."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _kernels
from .._checks import RandomSource, as_complex, finite, parts, real_number, whole_number
from ..channels.draws import Channel, FixedDraw, MovingDraw, PathDraw
from ..errors import InputError
from ..hardware import ADC, FrontEnd
from ..modulation import Constellation, checked_constellation
from ..simulation.memory import channel_needs, checked_total, memory_limit
from ..simulation.streams import Stream, Streams, root_seed
from .transmitters import Transmitters, per_user_amplifiers

Part = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Truth:
    """What a receiver does not know. Only references labelled as informed read more than `adc`.

    The converters' input is ``points[user, index] @ channel.T`` plus noise of `noise_var`.
    """

    channel: np.ndarray  # (N, K), at the frame's first symbol
    points: np.ndarray  # (K, order), each user's distorted constellation at unit power
    noise_var: float
    adc: Any  # an ADC, a user's own converter, or None


@dataclass(frozen=True, eq=False)
class Frame:
    """A stretch of transmission."""

    indices: np.ndarray  # (T, K)
    symbols: np.ndarray  # (T, K), the undistorted points
    received: np.ndarray  # (T, N)
    truth: Truth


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
    ) -> "Link":
        """Draw one channel. With the same seed, this is the first trial of `simulate`."""
        return Link(self, snr_db, Streams(root_seed(rng), 0), dtype)


def checked_front_end(front_end: Any) -> None:
    if not (front_end is None or isinstance(front_end, FrontEnd) or callable(front_end)):
        raise InputError(f"front_end must be a FrontEnd, a callable or None, got {front_end!r}")


def checked_dtype(dtype: DTypeLike) -> np.dtype:
    for allowed in (np.dtype(np.complex64), np.dtype(np.complex128)):
        if dtype in (allowed.type, allowed.name) or (
            isinstance(dtype, np.dtype) and dtype == allowed
        ):
            return allowed
    if dtype is complex:
        return np.dtype(np.complex128)
    raise InputError(f"dtype must be complex64 or complex128, got {dtype!r}")


def noise_variance(snr_db: float) -> float:
    if snr_db == math.inf:
        return 0.0
    return 10 ** (-real_number(snr_db, "snr_db", least=-200, most=300) / 10)


class Link:
    """One channel draw, running forward in time. Made by `Uplink.start`.

    Attributes
    ----------
    time : int
        Symbol time of the next transmission.
    """

    def __init__(self, uplink: Uplink, snr_db: float, streams: Streams, dtype: DTypeLike) -> None:
        self.constellation = uplink.constellation
        self.antennas, self.users = uplink.channel.antennas, uplink.channel.users
        self.dtype = checked_dtype(dtype)
        self.noise_var = noise_variance(snr_db)
        self.transmitters = Transmitters(uplink.amplifier, self.users, uplink.constellation)
        self.draw = uplink.channel.draw(streams.generator(Stream.CHANNEL))
        self.symbol_key, self.noise_key = streams.key(Stream.SYMBOLS), streams.key(Stream.NOISE)
        self.time = 0
        # Where symbols and noise are read. A sweep moves it so that entries with different
        # pilot lengths still get the same data.
        self.address = 0
        self.adc: Any = uplink.front_end
        if not isinstance(self.adc, FrontEnd | ADC):
            self.adc = copy.deepcopy(self.adc)  # a user's own may keep state
        elif isinstance(uplink.front_end, FrontEnd):
            power = self._antenna_power() + self.noise_var
            self.adc = uplink.front_end.for_power(power, streams.generator(Stream.BIAS))

    @property
    def truth(self) -> Truth:
        """The truth at the next symbol."""
        points = self.transmitters.points.copy()
        return Truth(self._matrix(self.time), points, self.noise_var, self.adc)

    def transmit(self, length: int, *, constellation: Constellation | None = None) -> Frame:
        """Send `length` random symbols from each user; the next call continues in time.

        `constellation` sends these from another one, such as QPSK for pilots.
        """
        length = whole_number(length, "length", least=0)
        constellation = checked_constellation(constellation or self.constellation)
        truth = self.truth
        indices, received = self.send(length, constellation)
        return Frame(indices, constellation.points.astype(self.dtype)[indices], received, truth)

    def send(self, length: int, constellation: Constellation) -> tuple[np.ndarray, np.ndarray]:
        """The indices and received samples of `transmit`, without the rest."""
        indices = self.next_indices(length, constellation)
        sent = self.transmitters.amplify(indices, constellation, self.dtype)
        received = self.draw.apply(sent, self.time)
        if type(self.draw) not in (FixedDraw, MovingDraw):
            received = self._signal(received, length, "the channel's output").copy()
        _kernels.common.add_noise(parts(received), self.noise_key, self.address, self.noise_var)
        if type(self.adc) is ADC:
            self.adc(received, out=received)
        elif self.adc is not None:
            received = self._signal(self.adc(received), length, "the front end's output")
        self.advance(length)
        return indices, received

    def next_indices(self, length: int, constellation: Constellation) -> np.ndarray:
        indices = np.empty((length, self.users), np.int64)
        bits = constellation.bits_per_symbol
        _kernels.common.draw_indices(self.symbol_key, self.address, bits, indices)
        return indices

    def advance(self, length: int) -> None:
        self.time += length
        self.address += length

    def _signal(self, values: np.ndarray, length: int, name: str) -> np.ndarray:
        return _shaped(as_complex(values, name, self.dtype), (length, self.antennas), name)

    def _matrix(self, time: int) -> np.ndarray:
        name = "the channel's matrix"
        matrix = as_complex(self.draw.matrix(time), name, np.complex128)
        return _shaped(matrix, (self.antennas, self.users), name)

    def _antenna_power(self) -> np.ndarray:
        if isinstance(self.draw, PathDraw):
            return self.draw.antenna_power
        return np.sum(np.abs(self._matrix(0)) ** 2, axis=1)


def _shaped(values: np.ndarray, shape: tuple[int, int], name: str) -> np.ndarray:
    if values.shape != shape:
        raise InputError(f"{name} must have shape {shape}, got {values.shape}")
    return finite(values, name)
