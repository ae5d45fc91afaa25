"""One draw of an uplink: symbols, amplifiers, channel, noise and converters, in that order."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _kernels
from .._checks import as_complex, finite, parts, whole_number
from ..capabilities import offers
from ..channels.draws import PathForm
from ..errors import InputError
from ..hardware.front_end import trial_converter
from ..modulation import Constellation, checked_constellation
from ..simulation.experiment import checked_dtype, noise_variance
from ..simulation.streams import Stream, Streams
from .transmitters import Transmitters

if TYPE_CHECKING:
    from .uplink import Uplink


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


class Link:
    """One channel draw, running forward in time. Made by `Uplink.start`.

    Symbols and noise are not drawn in turn: the seed fixes an endless table of each, with one row
    a symbol time. Sending advances `time` and `row` together, and only `seek` parts them.

    Attributes
    ----------
    time : int
        Symbol time of the next transmission, which says how far the channel has moved.
    row : int
        The row of symbols and noise that it uses.
    """

    def __init__(self, uplink: "Uplink", snr_db: float, streams: Streams, dtype: DTypeLike) -> None:
        self.constellation = uplink.constellation
        self.antennas, self.users = uplink.channel.antennas, uplink.channel.users
        self.dtype = checked_dtype(dtype)
        self.noise_var = noise_variance(snr_db)
        self.transmitters = Transmitters(uplink.amplifier, self.users, uplink.constellation)
        self.draw: Any = streams.draw
        if self.draw is None:
            self.draw = uplink.channel.draw(streams.generator(Stream.CHANNEL))
        self.path_form = self._path_form()
        self.symbol_key, self.noise_key = streams.key(Stream.SYMBOLS), streams.key(Stream.NOISE)
        self.adc = trial_converter(uplink.front_end, self._power, streams.generator(Stream.BIAS))
        described = offers(self.adc, "quantizer_form")
        self.quantizer_form = self.adc.quantizer_form(self.antennas) if described else None
        self.time = self.row = 0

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
        if self.path_form is None:  # a user's own output is checked, and not written to
            received = self._signal(received, length, "the channel's output").copy()
        _kernels.common.add_noise(parts(received), self.noise_key, self.row, self.noise_var)
        if self.quantizer_form is not None:
            self.adc(received, out=received)
        elif self.adc is not None:
            received = self._signal(self.adc(received), length, "the front end's output")
        self.advance(length)
        return indices, received

    def next_indices(self, length: int, constellation: Constellation) -> np.ndarray:
        indices = np.empty((length, self.users), np.int64)
        bits = constellation.bits_per_symbol
        _kernels.common.draw_indices(self.symbol_key, self.row, bits, indices)
        return indices

    def advance(self, length: int) -> None:
        self.seek(self.time + length, self.row + length)

    def seek(self, time: int, row: int) -> None:
        self.time, self.row = time, row

    def _signal(self, values: np.ndarray, length: int, name: str) -> np.ndarray:
        return _shaped(as_complex(values, name, self.dtype), (length, self.antennas), name)

    def _matrix(self, time: int) -> np.ndarray:
        name = "the channel's matrix"
        matrix = as_complex(self.draw.matrix(time), name, np.complex128)
        return _shaped(matrix, (self.antennas, self.users), name)

    def _path_form(self) -> PathForm | None:
        """The draw's own account of itself, if it gives one that has the channel's sizes."""
        form = self.draw.path_form() if offers(self.draw, "path_form") else None
        if form is None or form.doppler.shape[1] != self.users:
            return None
        paths = form.doppler.size or self.users
        return form if form.mixing.shape == (2 * paths, 2 * self.antennas) else None

    def _power(self) -> np.ndarray:
        """Each antenna's mean power, with the noise."""
        if offers(self.draw, "antenna_power"):
            return self.draw.antenna_power + self.noise_var
        return np.sum(np.abs(self._matrix(0)) ** 2, axis=1) + self.noise_var


def _shaped(values: np.ndarray, shape: tuple[int, int], name: str) -> np.ndarray:
    if values.shape != shape:
        raise InputError(f"{name} must have shape {shape}, got {values.shape}")
    return finite(values, name)
