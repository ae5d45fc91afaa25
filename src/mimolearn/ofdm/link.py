"""One draw of an OFDM uplink: transmitters, channel, interference, noise and converters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _kernels
from .._checks import as_complex, complex_matrix, parts, shaped
from ..capabilities import offers
from ..errors import InputError
from ..hardware.front_end import trial_converter
from ..simulation.experiment import checked_dtype, noise_variance
from ..simulation.interference import Interference, listed_interferers
from ..simulation.streams import Stream, Streams
from .air.flat import FlatAir
from .air.multipath import MultipathAir
from .grid import Grid
from .quality import SignalQuality
from .transmitters import Before, Output

if TYPE_CHECKING:
    from .uplink import Uplink


@dataclass(frozen=True, eq=False)
class Truth:
    """What a receiver does not know of one slot. Only informed ones read beyond `grid` and `adc`.

    On used subcarrier u, the unitary FFT of symbol s's body at the converters' input is

        response[s, u] @ Z[s, u] + interference between symbols and subcarriers + noise

    where Z is that FFT of ``amplify(grid.modulate(indices))``.

    Attributes
    ----------
    noise_var : float
        Of one sample at the converters' input.
    adc : an ADC, a user's own converter, or None
    oversampling : int
        Of the amplifiers.
    interference : complex array of shape (N, I), or None
        White samples of unit power pass through it to the antennas.
    carrier_offset : array of shape (K,)
        In cycles a sample.
    """

    grid: Grid
    noise_var: float
    adc: Any
    oversampling: int
    interference: np.ndarray | None
    carrier_offset: np.ndarray
    quality: SignalQuality
    _send: Callable[[np.ndarray], Output] = field(repr=False)
    _response: Callable[[], np.ndarray] = field(repr=False)

    @cached_property
    def response(self) -> np.ndarray:
        """The channel's mean over each FFT window, with the users' powers and oscillators.

        It has shape (S, U, N, K) on `grid.used`, and may be read-only.
        """
        return self._response()

    def amplify(self, samples: ArrayLike) -> np.ndarray:
        """What would enter the channel if the users sent these (grid.length, K) samples."""
        array = complex_matrix(samples, "samples", "samples, users", self.grid.users, dtype=None)
        if len(array) != self.grid.length:
            raise InputError(
                f"samples must have the grid's {self.grid.length} rows, got {len(array)}"
            )
        return self._send(array.copy()).samples

    @property
    def aclr_db(self) -> np.ndarray:
        """Each user's adjacent channel leakage ratio in this slot."""
        return self.quality.aclr_db

    @property
    def evm_db(self) -> np.ndarray:
        """Each user's error vector magnitude in this slot."""
        return self.quality.evm_db


@dataclass(frozen=True, eq=False)
class Slot:
    """One grid's worth of transmission."""

    indices: np.ndarray  # (D, K)
    received: np.ndarray  # (grid.length, N)
    grid: Grid
    truth: Truth


class Link:
    """One channel draw, running forward in time. Made by `ofdm.Uplink.start`.

    Attributes
    ----------
    slots, time : int
        The slots and the samples sent so far.
    draw
        As the channel gave it, without the users' powers.
    adc : an ADC, a user's own converter, or None
    """

    def __init__(self, uplink: "Uplink", snr_db: float, streams: Streams, dtype: DTypeLike) -> None:
        self.uplink, self.dtype = uplink, checked_dtype(dtype)
        self._noise = noise_variance(snr_db)  # over the energy of a data symbol
        self._keys = {stream: streams.key(stream) for stream in Stream}
        channel, grid = uplink.timed_channel, uplink.grids[0]
        self.draw: Any = streams.draw
        if self.draw is None:
            self.draw = channel.draw(streams.generator(Stream.CHANNEL))
        amplitudes = 10 ** (uplink.per_user("user_power_db") / 20)
        users = amplitudes, uplink.oscillators(self._keys[Stream.TRANSMITTERS]), self.dtype
        self._air: FlatAir | MultipathAir = (
            MultipathAir(self.draw, grid, channel.antennas, *users)
            if offers(channel, "multipath")
            else FlatAir(self.draw, channel, *users)
        )
        others = listed_interferers(uplink.interferer)
        self._interference = Interference(others, channel.antennas, streams) if others else None
        self.adc = trial_converter(uplink.front_end, self._power, streams.generator(Stream.BIAS))
        self.slots = self.time = self._data_rows = 0
        self._before: Before | None = None
        self._quality_sum = np.zeros((2, grid.users))

    @property
    def quality(self) -> SignalQuality:
        """Over the slots sent so far."""
        if not self.slots:
            raise InputError("no slot has been sent yet, so there is no ACLR or EVM to report")
        return SignalQuality(*self._quality_sum / self.slots)

    @property
    def aclr_db(self) -> np.ndarray:
        """Each user's adjacent channel leakage ratio so far."""
        return self.quality.aclr_db

    @property
    def evm_db(self) -> np.ndarray:
        """Each user's error vector magnitude so far."""
        return self.quality.evm_db

    def transmit(self, indices: ArrayLike | None = None) -> Slot:
        """Send the next slot. The channel, its echoes and the oscillators carry on into it.

        `indices`, of shape (D, K), are your own data, such as code words; by default it is random.
        """
        uplink, transmitters = self.uplink, self.uplink.transmitters
        uplink.require_duration(self.slots + 1)
        grid = uplink.grids[self.slots % len(uplink.grids)]
        if indices is None:
            indices = np.empty((grid.data_length, grid.users), np.int64)
            key, bits = self._keys[Stream.SYMBOLS], grid.constellation.bits_per_symbol
            _kernels.common.draw_indices(key, self._data_rows, bits, indices)
        indices = grid.constellation.checked_indices(indices, "indices")
        samples, key = grid.modulate(indices).astype(self.dtype), self._keys[Stream.TRANSMITTERS]
        send = partial(transmitters.send, grid, before=self._before, key=key, slot=self.slots)
        output = send(samples)
        energy = 1 / grid.mean_power  # of a data symbol, when the samples have unit power
        received = self._converted(self._air.send(grid, output.samples, self.time), energy)
        others = self._interference
        truth = Truth(
            grid,
            self._noise * energy,
            self.adc,
            uplink.oversampling,
            None if others is None else others.channel * np.sqrt(energy),
            uplink.per_user("carrier_offset"),
            transmitters.quality(grid, samples, output),
            send,
            partial(self._air.response, grid, self.time),
        )
        self._quality_sum += truth.quality
        self._before = Before(grid, samples)
        self.slots, self.time = self.slots + 1, self.time + grid.length
        self._data_rows += grid.data_length
        return Slot(indices, received, grid, truth)

    def _converted(self, received: np.ndarray, energy: float) -> np.ndarray:
        if self._interference is not None:
            self._interference.add_to(received, self.time, energy)
        key = self._keys[Stream.NOISE]
        _kernels.common.add_noise(parts(received), key, self.time, self._noise * energy)
        if self.adc is None:
            return received
        if offers(self.adc, "quantizer_form") and self.adc.quantizer_form(received.shape[1]):
            return self.adc(received, out=received)
        name = "the front end's output"
        return shaped(as_complex(self.adc(received), name, self.dtype), received.shape, name)

    def _power(self) -> np.ndarray:
        """Each antenna's mean power, with the interference and noise."""
        grid, others = self.uplink.grids[0], self._interference
        unwanted = 0 if others is None else np.sum(np.abs(others.channel) ** 2, axis=1)
        return self._air.power(grid) + (unwanted + self._noise) / grid.mean_power
