"""Finding the pilots in a capture, and the carrier frequency offset (CFO) that all users share.

Whatever the channel, the samples under the pilots lie in the span of the pilots' columns, once
the offset is removed. The search maximises the share of their energy that does.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft, ndimage, optimize, special

from .frames import separating_rows

_LAGS = 2048  # starts tried at once
_COHERENT = 128  # symbols over which the search takes the channel as still
_TESTED = 512  # pilots that confirm a match and measure the offset
_DC_ROWS = 1024  # samples read past the last window, to steady the estimate of DC
# The n-th start must have a p-value under _FALSE_ALARM / n**_LATE_PENALTY. With an exponent above
# 1 the series converges, so a search of any length errs at most 5.6 times as often as one start.
_FALSE_ALARM, _LATE_PENALTY = 1e-4, 1.2
_LARGE_CFO_PENALTY = 0.1  # of the fit, at half a cycle a symbol: enough to break ties
_CFO_PROOF = 12  # log-likelihood ratio over no CFO; chance gives as much once in a million
_ABSENT_P_VALUE = 1e-3  # above it, a user's pilots fit no better than unrelated symbols
_ALIASED_SHARE = 0.94  # a peak of 1 keeps this much, an eighth of a bin away
_SPARE_DIRECTIONS = 4  # tested beside the users', since interferers and echoes may be stronger
_MOST_TONES, _PROBED_ANTENNAS = 3, 4
_TONE_PROOF = 8  # times the mean power of a bin, in each quarter of the samples
_OWN_CFO = 2 * np.pi * 0.02  # the most by which a user's offset differs from the common one
_FLAT = 0.75  # of a peak's share: a neighbour with more may be the true start
_START_REACH = 2  # samples either way that are tried at each step towards the likeliest start
# Captures are often cut to start with their pilots. A rival start has a chance of 3% or more.
_FIRST_START_NATS, _RIVAL_NATS = 7, 3.5
_STRANGER_POWER = 10  # of a direction, over the median one's: more than noise


class Readable(Protocol):
    """(rows, N) complex samples, which need not be in memory."""

    rows: int

    def read(self, start: int, stop: int) -> np.ndarray: ...


class Match(NamedTuple):
    """Where the pilots start, and how well they fit there."""

    start: int
    cfo: float  # in radians a symbol; 0 unless the pilots prove one
    p_value: float  # the chance that unrelated samples fit as well, at some offset
    absent: np.ndarray  # users whose pilots left no trace
    stranger: bool = False  # whether a strong signal fits no user's pilots
    evidence: float = 0  # the log-likelihood ratio over unrelated samples
    rivals: tuple[int, ...] = ()  # other starts that fit about as well


def searchable(pilots: np.ndarray) -> bool:
    """Whether the pilots are long enough to be told from other symbols."""
    return len(pilots) >= max(2 * pilots.shape[1] + 2, 12)


def find_pilots(
    capture: Readable,
    pilots: np.ndarray,
    first: int,
    last: int,
    advance: Callable[[int], object] = lambda count: None,
) -> Match | None:
    """The earliest match that starts from sample `first` to `last`, if any.

    A stray tone can pass for one user's pilots, so a match that lacks users is only a last resort.
    """
    partial = None
    length = len(pilots)
    last, lags = min(last, capture.rows - length), max(_LAGS, 2 * length)
    kernels = _projector_diagonals(pilots)
    neighbours = np.abs(np.vecdot(pilots[:-1].T, pilots[1:].T))
    tonal = np.any(neighbours > _FLAT * np.sum(np.abs(pilots) ** 2, axis=0))
    for low in range(first, last + 1, lags):
        high = min(low + lags, last + 1)
        # Pilots that repeat within themselves also fit, less well, up to their length away.
        begin, end = max(low - length, first), min(high + length, last + 1)
        read = capture.read(begin, min(end + length + _DC_ROWS, capture.rows))
        samples = _centred(read, steady=bool(np.all(pilots[:2] == pilots[0])))
        if samples.any():
            samples = _without_tones(samples) if tonal and len(samples) > 4 * length else samples
            share, energy, cfo = _shares(samples[: end - begin + length - 1], kernels)
            peaks = np.flatnonzero(share == ndimage.maximum_filter1d(share, 2 * length - 1))
            peaks = peaks[(peaks >= low - begin) & (peaks < high - begin) & (share[peaks] > 0)]
            excess = share[peaks] - pilots.shape[1] / length
            for lag in _worth_testing(peaks, excess, energy[peaks]):
                match = _tested(samples[lag : lag + length], pilots, cfo[lag], int(begin + lag))
                if match.p_value * (match.start - first + 1) ** _LATE_PENALTY > _FALSE_ALARM:
                    continue
                if (
                    len(pilots) <= _TESTED
                    and np.sum(share[max(lag - 1, 0) : lag + 2] > _FLAT * share[lag]) > 1
                ):
                    match = _sharpened(match, samples, pilots, cfo, begin, first)
                if not len(match.absent):
                    return match
                if partial is None or len(match.absent) < len(partial.absent):
                    partial = match
        advance(high - low)
    return partial


def _sharpened(
    match: Match, samples: np.ndarray, pilots: np.ndarray, cfo: np.ndarray, begin: int, first: int
) -> Match:
    """The likeliest start near a match. `samples` and each start's rough `cfo` are from `begin`.

    Tones and chirps fit nearly as well a few samples away, where only the rows at either end
    differ. Their share of the energy hardly shows that, but the likelihood does.
    """
    tried = {match.start: match}

    def score(start: int) -> float:
        if start not in tried:
            lag = start - begin
            tried[start] = _tested(samples[lag : lag + len(pilots)], pilots, cfo[lag], start)
        return tried[start].evidence + _FIRST_START_NATS * (start == first)

    best = match.start
    if first == begin and best - first < len(pilots) / 2:
        best = max(best, first, key=score)
    for _ in range(len(pilots) // 2):
        near = range(
            max(best - _START_REACH, begin), min(best + _START_REACH + 1, begin + len(cfo))
        )
        if best == (best := max(near, key=score)):
            break
    rivals = (each for each in tried if each != best and score(each) > score(best) - _RIVAL_NATS)
    return tried[best]._replace(rivals=tuple(sorted(rivals)))


def offset_aliases(pilots: np.ndarray) -> np.ndarray:
    """The changes of CFO that turn the pilots' span into itself, so that no channel shows them."""
    basis = np.linalg.qr(pilots[: separating_rows(pilots, _TESTED)])[0]
    size = 4 * len(basis)
    spectra = (fft.fft(column[:, None].conj() * basis, size, axis=0) for column in basis.T)
    kept = sum(np.sum(np.abs(each) ** 2, axis=1) for each in spectra) / basis.shape[1]
    peaks = (kept > _ALIASED_SHARE) & (kept == ndimage.maximum_filter1d(kept, 3, mode="wrap"))
    return 2 * np.pi * fft.fftfreq(size)[1:][peaks[1:]]


def _worth_testing(peaks: np.ndarray, excess: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The best peak and the first few near it in height, by share of energy and by energy."""
    if not len(peaks):
        return peaks
    scores = (excess, excess * energy)
    early = [peaks[score >= 0.5 * score.max()][:4] for score in scores]
    return np.union1d(np.concatenate(early), peaks[np.argmax(scores, axis=1)])


def _centred(samples: np.ndarray, steady: bool) -> np.ndarray:
    """Without DC offsets, and with equal power at each antenna. Padding stays zero.

    Rows that repeat the first are padding, unless the pilots are `steady` and may have made them.
    """
    heard = np.any(samples != samples[0], axis=1)
    if not heard.any():
        return np.zeros_like(samples)
    heard[0] = heard[1]
    heard = heard | steady
    heard &= samples.any(axis=1)
    if heard.any():
        samples = samples - samples.mean(axis=0, where=heard[:, None])
    samples *= heard[:, None]
    rms = np.sqrt(np.vecdot(samples.T, samples.T).real / len(samples))
    return samples / np.where(rms > 1e-9 * rms.max(), rms, np.inf)


def _without_tones(samples: np.ndarray) -> np.ndarray:
    """Without the tones that last throughout, which would pass for pilots that are tones."""
    times, size = np.arange(len(samples)), 2 * fft.next_fast_len(len(samples))
    for _ in range(_MOST_TONES):
        probed = samples[:, :: -(-samples.shape[1] // _PROBED_ANTENNAS)]
        quarters = probed[: len(probed) // 4 * 4].reshape(4, -1, probed.shape[1])
        spectra = np.sum(np.abs(fft.fft(quarters, size // 2, axis=1)) ** 2, axis=2)
        lasting = spectra.min(axis=0) / (spectra.mean() + 1e-300)
        if lasting.max() < _TONE_PROOF:
            break
        whole = np.sum(np.abs(fft.fft(probed, size, axis=0)) ** 2, axis=1)
        near = (2 * lasting.argmax() + np.arange(-4, 5)) % size
        peak, step = near[whole[near].argmax()] * 2 * np.pi / size, 2 * np.pi / size
        found = optimize.minimize_scalar(
            lambda cfo, rows=probed: -np.linalg.norm(np.exp(-1j * cfo * times) @ rows),
            bounds=(peak - step, peak + step),
            options={"xatol": step / 1000},
        )
        tone = np.exp(1j * found.x * times) * samples.any(axis=1)
        samples = samples - np.outer(tone, tone.conj() @ samples / np.vdot(tone, tone))
    return samples


def _projector_diagonals(pilots: np.ndarray) -> np.ndarray:
    """Row d is the d-th diagonal of the projector on the pilots, tapered if they are long."""
    basis, length = np.linalg.qr(pilots)[0], len(pilots)
    diagonals = np.zeros((min(length, _COHERENT), length), np.complex64)
    for delay, row in enumerate(diagonals):
        taper = 1 - delay / _COHERENT if length > _COHERENT else 1
        row[: length - delay] = taper * np.vecdot(basis[: length - delay], basis[delay:])
    return diagonals


def _shares(samples: np.ndarray, kernels: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each start, the largest share of energy in the pilots' span, the energy, and the CFO.

    The energy is a sum over delays d of products of samples d apart. A CFO rotates each term by
    d times itself, so one FFT over d tries every offset.
    """
    (delays, length), rows = kernels.shape, len(samples)
    padded = np.zeros((rows + delays, samples.shape[1]), np.complex64)
    padded[:rows] = samples
    products = np.zeros((delays, fft.next_fast_len(rows)), np.complex64)
    for top in range(0, rows, 64):
        stop = min(top + 64, rows)
        gram = padded[top : stop + delays] @ padded[top:stop].conj().T
        columns = np.arange(stop - top)
        products[:, top:stop] = gram[np.arange(delays)[:, None] + columns, columns]
    running = np.append(0, np.cumsum(products[0, :rows].real, dtype=float))
    energy = running[length:] - running[:-length]
    spectrum = fft.fft(products) * fft.fft(kernels, products.shape[1]).conj()
    terms = fft.ifft(spectrum)[:, : len(energy)].T
    cfos = 2 * np.pi * fft.fftfreq(fft.next_fast_len(8 * delays))
    explained = fft.hfft(terms, len(cfos))
    # Some pilots fit equally at several offsets or starts; the smallest offset is the likeliest.
    explained *= (1 - _LARGE_CFO_PENALTY * np.sqrt(np.abs(cfos) / np.pi)).astype(np.float32)
    # The floor keeps a window that holds little but silence from winning on its last few rows.
    floor = np.maximum(0.5 * ndimage.maximum_filter1d(energy, 2 * length - 1), 1e-4 * energy.max())
    share = explained.max(axis=1) / np.maximum(np.maximum(energy, floor), 1e-30)
    return share, energy, cfos[explained.argmax(axis=1)]


def _tested(samples: np.ndarray, pilots: np.ndarray, rough_cfo: float, start: int) -> Match:
    """Wilks' test of the pilots against the samples' strongest directions."""
    users = pilots.shape[1]
    rows = separating_rows(pilots, max(_TESTED, 8 * users))
    samples, pilots = samples[:rows], pilots[:rows]
    rows, basis = len(pilots), np.linalg.qr(pilots)[0]
    directions, sizes, _ = np.linalg.svd(samples, full_matrices=False)
    spare = min(_SPARE_DIRECTIONS, max(rows // 3 - users, 0))
    rank = min(users + spare, int(np.sum(sizes > 1e-7 * sizes[0])))
    if not rank:
        return Match(start, 0.0, 1.0, np.arange(users))
    directions = directions[:, :rank]

    def overlap(cfo: float) -> np.ndarray:
        return basis.conj().T @ (directions * np.exp(-1j * cfo * np.arange(rows))[:, None])

    def log_misfit(cfo: float) -> float:
        cosines = np.linalg.svd(overlap(cfo), compute_uv=False)
        return float(np.log(np.maximum(1 - cosines**2, 0) + 1e-9).sum())

    reach = np.pi / min(rows, _COHERENT)
    grid = rough_cfo + np.linspace(-reach, reach, 4 * -(-rows // _COHERENT) + 1)
    near, step = min(grid, key=log_misfit), grid[1] - grid[0]
    best = optimize.minimize_scalar(
        log_misfit, bounds=(near - step, near + step), options={"xatol": 1e-8}
    )
    freedom = rows - (rank + users) / 2
    p_value = rows * special.gammaincc(rank * users, -freedom * min(best.fun, 0))
    proven = (rows - rank - users) * (log_misfit(0) - best.fun) > _CFO_PROOF
    unit = basis.conj().T @ (pilots / np.linalg.norm(pilots, axis=0))
    seen = np.sum(np.abs(unit.conj().T @ overlap(best.x)) ** 2, axis=1).clip(0, 1)
    absent = np.flatnonzero(special.betainc(rows - rank, rank, 1 - seen) > _ABSENT_P_VALUE)
    absent = absent[~_heard_off_centre(pilots[:, absent], directions, best.x)]
    unexplained = np.sum(np.abs(overlap(best.x)) ** 2, axis=0) < 0.5
    strong = (
        sizes[:rank] ** 2
        > _STRANGER_POWER * np.median(sizes[rank - 1 :]) ** 2 * (1 + len(sizes) / rows) ** 2
    )
    stranger = bool(np.any(unexplained & strong)) or 2 * len(absent) > users
    return Match(
        start,
        float(best.x) if proven else 0.0,
        float(p_value),
        absent,
        stranger,
        -freedom * best.fun,
    )


def _heard_off_centre(pilots: np.ndarray, directions: np.ndarray, cfo: float) -> np.ndarray:
    """Which of these users' pilots the orthonormal `directions` hold at an offset of their own."""
    (rows, rank), time = directions.shape, np.arange(len(directions))
    cfos = cfo + np.arange(-_OWN_CFO, _OWN_CFO, np.pi / 2 / rows)
    turns = np.exp(-1j * np.outer(cfos, time))
    columns = (own.conj() / np.linalg.norm(own) for own in pilots.T)
    seen = [np.sum(np.abs((turns * own) @ directions) ** 2, axis=1).max() for own in columns]
    return special.betainc(rows - rank, rank, 1 - np.clip(seen, 0, 1)) * len(cfos) < _ABSENT_P_VALUE
