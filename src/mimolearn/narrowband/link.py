"""One draw of an uplink: transmitters, channel, interference, noise and converters, in order."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _kernels
from .._checks import as_complex, parts, shaped, whole_number
from ..capabilities import offers
from ..channels.draws import PathForm
from ..errors import InputError
from ..hardware.front_end import trial_converter
from ..modulation import Constellation, checked_constellation
from ..simulation.experiment import checked_dtype, noise_variance
from ..simulation.interference import Interference, listed_interferers
from ..simulation.streams import Stream, Streams
from .pilots import RANDOM, Pilots, check_length, checked_pilots, is_random, pilot_symbols
from .transmitters import Transmitters

if TYPE_CHECKING:
    from .uplink import Uplink


@dataclass(frozen=True, eq=False)
class Truth:
    """What a receiver does not know. Only references labelled as informed read more than `adc`.

    The converters' input is ``points[user, index] @ channel.T`` plus noise of `noise_var`,
    plus white signals of unit power through `interference`.
    """

    channel: np.ndarray  # (N, K), at the frame's first symbol, with users' powers and phases
    points: np.ndarray  # (K, order), each user's distorted constellation at unit power
    noise_var: float
    adc: Any  # an ADC, a user's own converter, or None
    interference: np.ndarray | None = None  # (N, I), the interferers' channels with their powers


@dataclass(frozen=True, eq=False)
class Frame:
    """A stretch of transmission."""

    indices: np.ndarray  # (T, K); -1 for pilots that are not drawn from a constellation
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
    draw : ChannelDraw
        As the channel gave it, without the users' powers.
    """

    def __init__(self, uplink: "Uplink", snr_db: float, streams: Streams, dtype: DTypeLike) -> None:
        self.constellation = uplink.constellation
        self.antennas, self.users = uplink.channel.antennas, uplink.channel.users
        self.dtype = checked_dtype(dtype)
        self.noise_var = noise_variance(snr_db)
        key = streams.key(Stream.TRANSMITTERS)
        imbalance = uplink.imbalance()
        self.transmitters = Transmitters(uplink.amplifier, uplink.constellation, imbalance, key)
        self.oscillators = uplink.oscillators(key)
        power_db = uplink.per_user("user_power_db")
        self._gains = 10 ** (power_db / 20) if power_db.any() else None
        others = listed_interferers(uplink.interferer)
        self.interference = Interference(others, self.antennas, streams) if others else None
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
        interference = None if self.interference is None else self.interference.channel.copy()
        return Truth(self.channel(), points, self.noise_var, self.adc, interference)

    def channel(self) -> np.ndarray:
        """The (N, K) channel at the next symbol, with the users' powers and oscillators' phases."""
        matrix = self._matrix(self.time)
        if self.oscillators is None:
            return matrix
        return matrix * self.oscillators.phasors(self.time, 1)

    def transmit(
        self, length: int, *, constellation: Constellation | None = None, pilots: Pilots = RANDOM
    ) -> Frame:
        """Send `length` symbols from each user; the next call continues in time.

        Parameters
        ----------
        constellation : Constellation, optional
            Draws random symbols from another one, such as QPSK for pilots.
        pilots : "random", "dft", "hadamard", "zadoff-chu" or a complex array, shape (P, K)
            What to send. An array gives its first `length` rows.
        """
        length = whole_number(length, "length", least=0)
        pilots, truth = checked_pilots(pilots, self.users), self.truth
        if is_random(pilots):
            constellation = checked_constellation(constellation or self.constellation)
            indices, received = self.send(length, constellation)
            return Frame(indices, constellation.points.astype(self.dtype)[indices], received, truth)
        if constellation is not None:
            raise InputError("constellation is for random symbols, so give it or pilots, not both")
        check_length(pilots, length, self.users, "length")
        symbols = pilot_symbols(pilots, length, self.users)
        received = self._receive(self.transmitters.amplify_pilots(symbols, self.row, self._symbols))
        return Frame(np.full(symbols.shape, -1), symbols.astype(self.dtype), received, truth)

    def send(self, length: int, constellation: Constellation) -> tuple[np.ndarray, np.ndarray]:
        """The indices and received samples of `transmit`, without the rest."""
        indices = self.next_indices(length, constellation)
        sent = self.transmitters.amplify(indices, constellation, self.row, self._symbols)
        return indices, self._receive(sent)

    @property
    def fusable(self) -> bool:
        """Whether the transmitters' `points`, `path_form` and `quantizer_form` say all."""
        return (
            self.transmitters.tabulated
            and self.oscillators is None
            and self.interference is None
            and self.path_form is not None
            and (self.adc is None or self.quantizer_form is not None)
        )

    def preview(self, indices: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        """The samples of the rows `ahead` of the next, which send `indices`, if `fusable`."""
        assert self.path_form is not None
        sent = self.transmitters.points[np.arange(self.users), indices]
        sent = (sent if self._gains is None else sent * self._gains).astype(self.dtype)
        edges = [0, *(np.flatnonzero(np.diff(ahead) > 1) + 1).tolist(), len(ahead)]
        runs = [(slice(first, stop), int(ahead[first])) for first, stop in pairwise(edges)]
        if len(self.path_form.doppler):
            received = np.concatenate([self.draw.apply(sent[r], self.time + n) for r, n in runs])
        else:
            received = self.draw.apply(sent, self.time)
        samples = parts(received)
        for run, first in runs:
            _kernels.common.add_noise(
                samples[run], self.noise_key, self.row + first, self.noise_var
            )
        return received if self.adc is None else self.adc(received, out=received)

    def next_indices(self, length: int, constellation: Constellation) -> np.ndarray:
        return self._indices(self.row, length, constellation)

    def advance(self, length: int) -> None:
        self.seek(self.time + length, self.row + length)

    def seek(self, time: int, row: int) -> None:
        self.time, self.row = time, row

    def _indices(self, row: int, length: int, constellation: Constellation) -> np.ndarray:
        indices = np.empty((length, self.users), np.int64)
        _kernels.common.draw_indices(self.symbol_key, row, constellation.bits_per_symbol, indices)
        return indices

    def _symbols(self, row: int, length: int, constellation: Constellation) -> np.ndarray:
        return constellation.points[self._indices(row, length, constellation)]

    def _receive(self, sent: np.ndarray) -> np.ndarray:
        """From the amplifiers' outputs to the converters', moving on in time."""
        length = len(sent)
        if self.oscillators is not None:
            sent = sent * self.oscillators.phasors(self.time, length)
        if self._gains is not None:
            sent = sent * self._gains
        received = self.draw.apply(sent.astype(self.dtype, copy=False), self.time)
        if self.path_form is None:  # a user's own output is checked, and not written to
            received = self._signal(received, length, "the channel's output").copy()
        if self.interference is not None:
            self.interference.add_to(received, self.row)
        _kernels.common.add_noise(parts(received), self.noise_key, self.row, self.noise_var)
        if self.quantizer_form is not None:
            self.adc(received, out=received)
        elif self.adc is not None:
            received = self._signal(self.adc(received), length, "the front end's output")
        self.advance(length)
        return received

    def _signal(self, values: np.ndarray, length: int, name: str) -> np.ndarray:
        return shaped(as_complex(values, name, self.dtype), (length, self.antennas), name)

    def _matrix(self, time: int) -> np.ndarray:
        name = "the channel's matrix"
        matrix = as_complex(self.draw.matrix(time), name, np.complex128)
        matrix = shaped(matrix, (self.antennas, self.users), name)
        return matrix if self._gains is None else matrix * self._gains

    def _path_form(self) -> PathForm | None:
        """The draw's own account of itself with the users' powers, if it has the right sizes."""
        form = self.draw.path_form() if offers(self.draw, "path_form") else None
        if form is None or form.doppler.shape[1] != self.users:
            return None
        paths = form.doppler.size or self.users
        if form.mixing.shape != (2 * paths, 2 * self.antennas):
            return None
        if self._gains is None:
            return form
        by_row = np.resize(self._gains, paths).repeat(2)
        return form._replace(mixing=form.mixing * by_row[:, None])

    def _power(self) -> np.ndarray:
        """Each antenna's mean power, with the interference and noise."""
        if self._gains is None and offers(self.draw, "antenna_power"):
            power = self.draw.antenna_power
        elif self._gains is not None and self.path_form is not None:
            power = np.sum(self.path_form.mixing[:, ::2] ** 2, axis=0)
        else:
            power = np.sum(np.abs(self._matrix(0)) ** 2, axis=1)
        if self.interference is not None:
            power = power + np.sum(np.abs(self.interference.channel) ** 2, axis=1)
        return power + self.noise_var
