"""The latest residuals, from which the tracker relearns its noise."""

import numpy as np

from ...._checks import joined, parts
from ....inference.noise import Noise, before_converters, noise_in, without_channel_errors
from ....inference.pooling import pooled
from ....state import LIVE_ANTENNAS, ROWS, USERS, Array, Number, saved
from .block import ERASED
from .kalman import LEAST_NOISE

_KEPT, _FEWEST = 256, 24  # rows; the noise is relearned each time that their number doubles
_LONGEST_WAIT = 2048  # rows between fits of noise that has stayed white,
_CALM = 0.1  # and whose log variance has moved by less than this
_LOUD = 6  # times the median energy, to which a row is limited: few antennas can miss a burst


@saved(
    rows=Array(np.complex64, ROWS, LIVE_ANTENNAS),
    sent=Array(np.complex64, ROWS, USERS),
    unit=Array(float, LIVE_ANTENNAS, above=0),
    wait=Number(int, least=-(2**31), most=_LONGEST_WAIT),
    period=Number(int, least=1, most=_LONGEST_WAIT),
)
class Residuals:
    """Holds them in single precision, in units of each antenna's rms."""

    def __init__(self, scale: np.ndarray, users: int, known_from: int) -> None:
        """The noise is not relearned from fewer rows than it is `known_from`."""
        self.unit, self.sent = np.sqrt(scale), np.empty((0, users), np.complex64)
        self.restart(known_from)

    def restart(self, known_from: int) -> None:
        self.rows, self.sent = np.empty((0, len(self.unit)), np.complex64), self.sent[:0]
        self.wait = self.period = min(max(known_from, _FEWEST), _KEPT)

    def add(
        self, residual: np.ndarray, sent: np.ndarray, loudness: np.ndarray, waited: bool = True
    ) -> None:
        """Loud rows are scaled down, since a burst says nothing of the noise at other times."""
        if loudness.max() > 1:
            heard, sizes = loudness < ERASED, np.sqrt(loudness)[:, None]
            residual, sent = (residual / sizes)[heard], (sent / sizes)[heard]
        self.wait -= len(residual) * waited
        new = joined(parts(residual[-_KEPT:]) * (1 / self.unit).repeat(2))
        self.rows = np.concatenate([self.rows, new], dtype=np.complex64)[-_KEPT:]
        self.sent = np.concatenate([self.sent, sent[-_KEPT:]], dtype=np.complex64)[-_KEPT:]

    def skips(self, count: int) -> bool:
        """Pass over this many rows, if they would be gone before they are used."""
        skipped = self.wait - count >= _KEPT
        self.wait -= count * skipped
        return skipped

    @property
    def due(self) -> bool:
        return self.wait <= 0 and len(self.rows) >= _FEWEST

    def noise(self, known: Noise, excess: np.ndarray, hidden: np.ndarray | None) -> Noise:
        """The noise before the converters, which was `known` until now.

        ``hidden' hidden`` is the covariance of the noise that unsure decisions have absorbed.
        """
        start = _scaled(known, 1 / self.unit)

        def fitted(rows: np.ndarray, used: int) -> Noise:
            count = len(rows) - used
            if hidden is not None:
                rows = np.vstack([rows, np.sqrt(count) * hidden / self.unit], dtype=rows.dtype)
            return noise_in(rows, count, start, excess)

        if np.vdot(self.rows, self.rows).real < LEAST_NOISE * self.rows.size:  # only rounding
            found = Noise(np.full(len(self.unit), LEAST_NOISE))
        elif known.rank or (found := fitted(self.rows, 0)).rank:
            energies = start.energies(self.rows.astype(complex))
            bursts = np.sqrt(np.maximum(energies / (_LOUD * np.median(energies) + 1e-300), 1))[
                :, None
            ]
            rows = (self.rows / bursts).astype(np.complex64)
            found = fitted(*without_channel_errors(rows, self.sent))
        noise = before_converters(_scaled(found, self.unit), excess)
        if excess.max() > 1:  # few stand-in samples carry most of their information
            noise = noise._replace(
                variance=pooled(noise.variance, np.sqrt(2 * excess / len(self.rows)))
            )
        change = abs(np.log(noise.variance / known.variance).mean())
        calm = not (noise.rank or known.rank) and change < _CALM
        self.period = min(4 * self.period, _LONGEST_WAIT) if calm else min(2 * self.period, _KEPT)
        self.wait = self.period
        return noise


def _scaled(noise: Noise, factor: np.ndarray) -> Noise:
    interference = None if noise.interference is None else noise.interference * factor
    return Noise(noise.variance * factor**2, interference)
