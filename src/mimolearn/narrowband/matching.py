"""Testing whether the pilots lie at one place in a capture, and what they leave ambiguous."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, optimize, special

from .frames import separating_rows

COHERENT = 128  # symbols over which the search takes the channel as still
TESTED = 512  # pilots that confirm a match and measure the offset
_CFO_PROOF = 12  # log-likelihood ratio over no CFO; chance gives as much once in a million
_ABSENT_P_VALUE = 1e-3  # above it, a user's pilots fit no better than unrelated symbols
_ALIASED_SHARE = 0.94  # a peak of 1 keeps this much, an eighth of a bin away
_SPARE_DIRECTIONS = 4  # tested beside the users', since interferers and echoes may be stronger
_OWN_CFO = 2 * np.pi * 0.02  # the most by which a user's offset differs from the common one
_START_REACH = 2  # samples either way that are tried at each step towards the likeliest start
# Captures are often cut to start with their pilots. A rival start has a chance of 3% or more.
_FIRST_START_NATS, _RIVAL_NATS = 7, 3.5
_STRANGER_POWER = 10  # of a direction, over the median one's: more than noise


class Match(NamedTuple):
    """Where the pilots start, and how well they fit there."""

    start: int
    cfo: float  # in radians a symbol; 0 unless the pilots prove one
    p_value: float  # the chance that unrelated samples fit as well, at some offset
    absent: np.ndarray  # users whose pilots left no trace
    stranger: bool = False  # whether a strong signal fits no user's pilots
    evidence: float = 0  # the log-likelihood ratio over unrelated samples
    rivals: tuple[int, ...] = ()  # other starts that fit about as well


def tested(samples: np.ndarray, pilots: np.ndarray, rough_cfo: float, start: int) -> Match:
    """Wilks' test of the pilots against the samples' strongest directions."""
    users = pilots.shape[1]
    rows = separating_rows(pilots, max(TESTED, 8 * users))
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

    reach = np.pi / min(rows, COHERENT)
    grid = rough_cfo + np.linspace(-reach, reach, 4 * -(-rows // COHERENT) + 1)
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


def sharpened(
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
            tried[start] = tested(samples[lag : lag + len(pilots)], pilots, cfo[lag], start)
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
    basis = np.linalg.qr(pilots[: separating_rows(pilots, TESTED)])[0]
    size = 4 * len(basis)
    spectra = (fft.fft(column[:, None].conj() * basis, size, axis=0) for column in basis.T)
    kept = sum(np.sum(np.abs(each) ** 2, axis=1) for each in spectra) / basis.shape[1]
    peaks = (kept > _ALIASED_SHARE) & (kept == ndimage.maximum_filter1d(kept, 3, mode="wrap"))
    return 2 * np.pi * fft.fftfreq(size)[1:][peaks[1:]]
