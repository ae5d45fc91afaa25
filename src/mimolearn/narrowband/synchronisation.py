"""Finding the pilots in a capture, and the carrier frequency offset (CFO) that all users share.

Whatever the channel, the samples under the pilots lie in the span of the pilots' columns, once
the offset is removed. The search maximises the share of their energy that does.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from scipy import fft, ndimage, optimize

from .._checks import parts
from ..inference.noise import noise_in
from .matching import COHERENT, TESTED, Match, sharpened, tested

_LAGS = 2048  # starts tried at once
_DC_ROWS = 1024  # samples read past the last window, to steady the estimate of DC
# The n-th start must have a p-value under _FALSE_ALARM / n**_LATE_PENALTY. With an exponent above
# 1 the series converges, so a search of any length errs at most 5.6 times as often as one start.
_FALSE_ALARM, _LATE_PENALTY = 1e-4, 1.2
_LARGE_CFO_PENALTY = 0.1  # of the fit, at half a cycle a symbol: enough to break ties
_MOST_TONES, _PROBED_ANTENNAS = 3, 4
_TONE_ROWS, _TONE_WOBBLE = 12, 0.3  # over so few rows, a tone's size is typically off by less
_TONE_PROOF = 8  # times the mean power of a bin, in each quarter of the samples
_SPIKE, _SPIKE_SHARE = 100, 0.005  # a row so far above all but this share of rows is blanked
_PROBED_ROWS = 256
_FLAT = 0.75  # of a peak's share: a neighbour with more may be the true start


class Readable(Protocol):
    """(rows, N) complex samples, which need not be in memory."""

    rows: int

    def read(self, start: int, stop: int) -> np.ndarray: ...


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
        if tonal and len(samples) > 4 * length and samples.any():
            samples = _without_tones(samples)
        for view in _views(samples):
            share, energy, cfo = _shares(view[: end - begin + length - 1], kernels)
            peaks = np.flatnonzero(share == ndimage.maximum_filter1d(share, 2 * length - 1))
            peaks = peaks[(peaks >= low - begin) & (peaks < high - begin) & (share[peaks] > 0)]
            excess = share[peaks] - pilots.shape[1] / length
            for lag in _worth_testing(peaks, excess, energy[peaks]):
                match = tested(view[lag : lag + length], pilots, cfo[lag], int(begin + lag))
                if match.p_value * (match.start - first + 1) ** _LATE_PENALTY > _FALSE_ALARM:
                    continue
                flat = np.sum(share[max(lag - 1, 0) : lag + 2] > _FLAT * share[lag]) > 1
                if flat and length <= TESTED:
                    match = sharpened(match, view, pilots, cfo, begin, first)
                if not len(match.absent):
                    return match
                if partial is None or len(match.absent) < len(partial.absent):
                    partial = match
        advance(high - low)
    return partial


def _views(samples: np.ndarray) -> Iterator[np.ndarray]:
    """The samples, and then the same with their strong directions no stronger than the rest."""
    if not samples.any():
        return
    yield samples
    probes = samples[:: -(-len(samples) // _PROBED_ROWS)]
    if (noise := noise_in(np.ascontiguousarray(probes), len(probes))).rank:
        yield noise.softened(samples)  # where an interferer would hide the pilots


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
    samples = np.ascontiguousarray(samples)
    heard = np.any(samples != samples[0], axis=1)
    if not heard.any():
        return np.zeros_like(samples)
    heard[0] = heard[1]
    heard = heard | steady
    heard &= samples.any(axis=1)
    energies = np.einsum("tn,tn->t", *[parts(samples)] * 2)
    heard &= energies <= _SPIKE * np.quantile(energies, 1 - _SPIKE_SHARE)
    samples = samples - heard @ samples / max(heard.sum(), 1)
    samples[~heard] = 0
    rms = np.sqrt(np.einsum("tn,tn->n", *[parts(samples)] * 2).reshape(-1, 2).mean(axis=1))
    parts(samples)[:] *= (1 / np.where(rms > 1e-9 * rms.max(), rms, np.inf)).repeat(2) * np.sqrt(
        len(samples) / 2
    )
    return samples


def _without_tones(samples: np.ndarray) -> np.ndarray:
    """Without the tones that last throughout, which would pass for pilots that are tones."""
    times, size = np.arange(len(samples)), 2 * fft.next_fast_len(len(samples))
    for _ in range(_MOST_TONES * (len(samples) > 16 * _TONE_ROWS)):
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
        channel = tone.conj() @ samples / np.vdot(tone, tone)
        # Pilots that come back often make lines too, but those come and go.
        along = (tone.conj() * (samples @ channel.conj())).real / np.vdot(channel, channel).real
        levels = along[: len(along) // _TONE_ROWS * _TONE_ROWS].reshape(-1, _TONE_ROWS).mean(axis=1)
        if np.median(np.abs(levels[levels != 0] - 1)) > _TONE_WOBBLE:
            break
        samples = samples - np.outer(tone, channel)
    return samples


def _projector_diagonals(pilots: np.ndarray) -> np.ndarray:
    """Row d is the d-th diagonal of the projector on the pilots, tapered if they are long."""
    basis, length = np.linalg.qr(pilots)[0], len(pilots)
    diagonals = np.zeros((min(length, COHERENT), length), np.complex64)
    for delay, row in enumerate(diagonals):
        taper = 1 - delay / COHERENT if length > COHERENT else 1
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
