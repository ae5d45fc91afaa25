"""A quick look for echoes at one sample a symbol, so that a clean capture costs almost nothing.

An echo does harm only if it reaches the users' separated streams, so only those are examined.
"""

import numpy as np
from scipy import special

from ...inference.noise import noise_in
from ..frames import separating_rows
from ..synchronisation import Readable
from .paths import EARLIEST, FALSE_ALARM, LATEST
from .tentative import Framing, misfits

STILL_PILOTS = 128  # a first fit takes the channel as still over so many
_DATA_ROWS, _DECIDED_ROWS = 1024, 256
_OFFSET_STEPS = 2
_NOISE_ANTENNAS = 32  # enough to measure the noise
_LEAST_SHOWN = 0.3  # of a delayed pilot's energy that lies outside the span of the pilots
_SURPRISE = 1.5  # a misfit of the data, over the noise that the pilots promised
_HARMLESS = 0.01  # a misfit, in squared point spacings, that causes no errors
_MEMORY_PROOF = 16  # chance gives as much once in 10^7 correlations


def still_pilots(pilots: np.ndarray) -> np.ndarray:
    return pilots[: separating_rows(pilots, max(STILL_PILOTS, 8 * pilots.shape[1]))]


def hide_echoes(pilots: np.ndarray) -> bool:
    """Whether the pilots are few, or look like a mixture of each other when they are delayed."""
    if len(pilots) < LATEST * (pilots.shape[1] + 1):
        return True
    basis = np.linalg.qr(pilots)[0]
    delayed = np.hstack([np.roll(pilots, delay, axis=0) for delay in range(1, LATEST + 1)])
    return bool(
        np.any(_energies(basis.conj().T @ delayed) > (1 - _LEAST_SHOWN) * _energies(delayed))
    )


def suspects_echoes(capture: Readable, framing: Framing, start: int, cfo: float) -> bool:
    """Whether the pilots prove an echo, or could hide one and the first data suggests it.

    `cfo` is in cycles a symbol.
    """
    pilots = still_pilots(framing.pilots)
    count, users = pilots.shape
    pilots = pilots * np.exp(2j * np.pi * cfo * np.arange(count))[:, None]
    heard = capture.read(start, start + count)
    pilots = _with_own_offsets(pilots, heard @ np.linalg.pinv(np.linalg.pinv(pilots) @ heard))
    channel = np.linalg.pinv(pilots) @ heard
    separation = np.linalg.pinv(channel)
    proven = _proves_echo(heard @ separation, pilots)
    if proven or not hide_echoes(pilots):
        return proven
    streams = first_data(capture, framing, start) @ separation
    residual = (heard - pilots @ channel)[:, :: -(-heard.shape[1] // _NOISE_ANTENNAS)]
    noise_var = noise_in(np.ascontiguousarray(residual), count - users).variance.mean() * _energies(
        separation
    )
    noise_var *= _SURPRISE * (1 + users / count) * (1 + 3 / np.sqrt(residual[users:].size))
    limit = np.maximum(noise_var, _HARMLESS * framing.constellation.spacing**2)
    run = min(framing.schedule.data_length or _DECIDED_ROWS, _DECIDED_ROWS)
    surprised = np.any(misfits(streams[:run], framing.constellation) > limit)
    return bool(surprised or _has_memory(streams - streams.mean(axis=0)))


def first_data(capture: Readable, framing: Framing, start: int) -> np.ndarray:
    """Samples after the pilots at `start`, without any later pilots."""
    first = start + len(framing.pilots)
    samples = capture.read(first, min(first + _DATA_ROWS, capture.rows))
    return samples[~framing.known(first - start + np.arange(len(samples)))[0]]


def _with_own_offsets(pilots: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps. Users' own offsets would otherwise mix periodic pilots like an echo."""
    times = np.linspace(-1, 1, len(pilots))[:, None]
    for _ in range(_OFFSET_STEPS):
        inverse = np.linalg.pinv(pilots)
        streams = streams @ np.linalg.pinv(inverse @ streams)
        slopes = pilots * times - pilots @ (inverse @ (pilots * times))
        angles = np.vecdot(slopes.T, streams.T).imag / (_energies(slopes) + 1e-6)
        pilots = pilots * np.exp(1j * times * angles)
    return pilots


def _has_memory(streams: np.ndarray) -> bool:
    """Whether data is correlated with earlier data. Unit-power white streams give 1 / rows."""
    white = np.linalg.qr(streams)[0]
    delays = range(1, min(LATEST, len(white) - 1) + 1)
    most = max((np.abs(white[d:].conj().T @ white[:-d]).max() for d in delays), default=0)
    return bool(most**2 * len(white) > _MEMORY_PROOF)


def _proves_echo(streams: np.ndarray, pilots: np.ndarray) -> bool:
    """The tests of `paths.searched`, with a slope for each user's own offset, and DC."""
    count, users = pilots.shape
    slopes = pilots * np.linspace(-1, 1, count)[:, None]
    basis = np.linalg.qr(np.column_stack([pilots, slopes, np.ones(count)]))[0]
    freedom = count - basis.shape[1]
    if freedom <= 2 * users:
        return False
    padded = np.pad(pilots, [(LATEST, -EARLIEST), (0, 0)])
    delays = [delay for delay in range(EARLIEST, LATEST + 1) if delay]
    delayed = np.hstack([padded[LATEST - delay :][:count] for delay in delays])
    delayed, residual = (each - basis @ (basis.conj().T @ each) for each in (delayed, streams))
    delayed /= np.sqrt(_energies(delayed) + 1e-6)
    together = _energies(np.linalg.qr(residual)[0].conj().T @ delayed).max()
    alone = np.max(np.abs(residual.conj().T @ delayed).T ** 2 / (_energies(residual) + 1e-300))
    ranks, shares = np.array([users, 1]), np.clip([together, alone], 0, 1)
    chances = special.betainc(freedom - ranks, ranks, 1 - shares) * [1, users] * delayed.shape[1]
    return bool(chances.min() < FALSE_ALARM)


def _energies(columns: np.ndarray) -> np.ndarray:
    return np.vecdot(columns.T, columns.T).real
