"""Recognising a grid's pilots in samples, whatever the channel."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special

from .grid import Grid
from .receivers.windows import Windows

_MOST_STREAMS = 8  # of the strongest spatial directions; more add mostly noise
_ENOUGH_PILOTS = 256  # of one user: more would only cost time
_FEWEST_GROUPS, _MOST_GROUPS = 4, 12
# Symbols are taken together, as if the channel held still, until they have this many pilots.
_GROUP_PILOTS, _LONGEST_GROUP = 24, 5
_SCRAMBLES = 48  # versions of the pilots with random phases, which show what chance gives
_SHARED_COMBS = 4  # whose transforms are kept, since a cycle's grids have the same few
_PILOTS_A_PATH = 3  # in a symbol, for each delay that the band resolves
_MOST_OWN_OFFSET = 0.2  # subcarriers by which a user may differ from the rest
_SIGNIFICANT = 4.0  # standard deviations
_MOST_OFFSET = 8  # subcarriers of carrier offset that are searched
_RISE = 0.3  # of a user's strongest path: an earlier path this strong marks its arrival
_SILENT = 1e-4  # of a typical score: below this there is only padding
# The prefixes look the same from any symbol, so they may back the pilots but never outvote them.
_MOST_PREFIX_SCORE, _MOST_PREFIXES = 30.0, 64


def strongest_streams(samples: np.ndarray) -> np.ndarray:
    """Uncorrelated mixtures of the antennas without their DC, so an interferer spoils only one."""
    heard = samples.any(axis=1, keepdims=True)  # padding stays zero
    if heard.any():
        samples = (samples - samples.mean(axis=0, where=heard)) * heard
    values, vectors = np.linalg.eigh(samples.T @ samples.conj() / len(samples))
    kept = np.flatnonzero(values > 1e-9 * values[-1])[-_MOST_STREAMS:]
    return samples @ (vectors[:, kept].conj() / np.sqrt(values[kept]))


class Template(NamedTuple):
    """A user's pilots in a group of symbols, as samples of unit energy, and where they recur."""

    user: int
    waveform: np.ndarray
    offsets: list[int]


class Signature:
    """The symbols that hold most of each user's pilots.

    Attributes
    ----------
    spread : int
        Samples over which a frame's paths may arrive.
    is_sparse : bool
        Whether some user's pilots are too few to tell a long channel from chance.
    is_narrow : bool
        Whether they are too few for `surprise` to show much even on a short channel.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.resolution = grid.fft_size / (np.ptp(grid.used) + 1)
        self.spread = int(max(grid.guard, grid.fft_size / 16, 4 * self.resolution))
        self.most_offset = min(_MOST_OFFSET, grid.fft_size // 8)
        self.groups = [_groups(grid.pilots[..., user]) for user in range(grid.users)]
        waveforms, templates = grid.waveform(grid.pilots), dict[tuple[int, bytes], Template]()
        for user, groups in enumerate(self.groups):
            for group in groups:
                # With its prefix, a symbol fits its own place better than its comb's aliases.
                first = grid.body_starts[group[0]] - grid.prefix[group[0]]
                own = waveforms[first : grid.body_starts[group[-1]] + grid.fft_size, user]
                template = Template(user, own / np.linalg.norm(own), [])
                templates.setdefault((user, own.tobytes()), template).offsets.append(first)
        self.templates = list(templates.values())
        # The longer a template, the more finely carrier offsets must be tried.
        span = max(np.ptp(group) for groups in self.groups for group in groups)
        self.offsets = np.arange(-span, span + 1) / (2 * span + 1) / grid.fft_size
        most = np.count_nonzero(grid.pilots, axis=1).max(axis=0).min()
        self.is_narrow = most < _GROUP_PILOTS
        self.is_sparse = most < _PILOTS_A_PATH * self.spread / self.resolution

    def profiles(self, streams: np.ndarray, carrier_offset: float) -> np.ndarray:
        """(K, starts): the share of the energy, beyond chance, that a path there explains."""
        turns = np.outer(carrier_offset + self.offsets, np.arange(len(streams)))[..., None]
        return np.max([self._profiles(streams * np.exp(-2j * np.pi * t)) for t in turns], axis=0)

    def _profiles(self, streams: np.ndarray) -> np.ndarray:
        starts, size = len(streams) - self.grid.length + 1, fft.next_fast_len(len(streams))
        spectrum = fft.fft(streams.T.astype(np.complex64), size)
        running = np.cumsum(np.pad(np.abs(streams.T) ** 2, ((0, 0), (1, 0))), axis=1)
        profiles = np.zeros((self.grid.users, starts))
        for user, waveform, offsets in self.templates:
            energy = running[:, len(waveform) :] - running[:, : -len(waveform)]
            matched = fft.ifft(spectrum * fft.fft(waveform.astype(np.complex64), size).conj())
            # The floor keeps rounding errors in a silent stretch from counting.
            beyond_chance = np.abs(matched[:, : energy.shape[1]]) ** 2 - energy / len(waveform)
            share = beyond_chance / (energy + 1e-6 * len(waveform))
            share = share.sum(axis=0) / len(self.groups[user])
            for offset in offsets:
                profiles[user] += share[offset : offset + starts]
        return profiles

    def pilot_scores(self, profiles: np.ndarray) -> np.ndarray:
        """For each start, the sum of the users' best clusters of paths near it."""
        clusters = ndimage.uniform_filter1d(profiles, self.spread // 4 + 1, mode="constant")
        return ndimage.maximum_filter1d(clusters, self.spread + 1, mode="constant").sum(axis=0)

    def scores(self, streams: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """How likely a frame is near each start, as squared standard deviations above chance."""
        pilots = self.pilot_scores(profiles)
        heard = pilots[np.abs(pilots) > _SILENT * np.abs(pilots).max()]
        if not len(heard):
            return pilots
        lower, median = np.quantile(heard, [0.16, 0.5])
        pilots = np.maximum(pilots - median, 0) / max(median - lower, _SILENT * pilots.max())
        return pilots**2 + np.minimum(self.prefix_scores(streams), _MOST_PREFIX_SCORE)

    def prefix_scores(self, streams: np.ndarray) -> np.ndarray:
        """The prefixes show the symbols' timing, where a few pilots among data may not."""
        scores = np.abs(self._repetition(streams)) ** 2
        return ndimage.maximum_filter1d(scores, self.spread // 2 + 1, mode="constant")

    def _repetition(self, streams: np.ndarray) -> np.ndarray:
        """For each start, the prefixes' correlation with their copies, in standard deviations."""
        grid, starts = self.grid, len(streams) - self.grid.length + 1
        products = np.vecdot(streams[: -grid.fft_size], streams[grid.fft_size :])
        running = np.cumsum(np.pad([products, np.abs(products) ** 2], ((0, 0), (1, 0))), axis=1)
        sums = np.zeros((2, starts), complex)
        for end, prefix in zip(grid.body_starts[:_MOST_PREFIXES], grid.prefix, strict=False):
            sums += (
                running[:, end : end + starts] - running[:, end - prefix : end - prefix + starts]
            )
        return sums[0] / np.sqrt(np.abs(sums[1]) + _SILENT)

    def blind_offset(self, streams: np.ndarray, near: int, expected: float) -> float:
        """The carrier offset of symbols near this start, without their pilots.

        The prefixes give its fraction of a subcarrier, and the band's edges the whole ones. Combs
        and Zadoff-Chu sequences cannot: shifted in frequency, they still fit.
        """
        grid, size = self.grid, self.grid.fft_size
        first = max(near - size // 2, 0)
        repetition = self._repetition(streams[first : near + size // 2 + grid.length])
        best = int(np.abs(repetition).argmax())
        if abs(repetition[best]) < _SIGNIFICANT:
            return expected
        offset = expected + np.angle(repetition[best] * np.exp(-2j * np.pi * expected * size)) / (
            2 * np.pi * size
        )
        windows = Windows(grid, 0, offset)
        spectrum = windows.spectrum(streams[first + best + windows.rows])
        level = np.log(np.mean(np.abs(spectrum) ** 2, axis=(1, 2)) + _SILENT)
        shifts = np.arange(-self.most_offset, self.most_offset + 1)
        in_band = level[(windows.used + shifts[:, None]) % size].sum(axis=1)
        # A standard deviation in favour of staying.
        in_band -= np.sqrt(2 * np.abs(shifts) / spectrum[0].size)
        return offset + shifts[in_band.argmax()] / size

    def arrivals(self, profiles: np.ndarray, near: int) -> np.ndarray:
        """Where each user's first strong path arrives, within a spread of start `near`."""
        first = max(near - self.spread, 0)
        window = profiles[:, first : near + self.spread + 1]
        window = window - np.median(window, axis=1, keepdims=True)
        before_peak = window.argmax(axis=1)[:, None] - np.arange(window.shape[1])
        strong = window >= _RISE * window.max(axis=1, keepdims=True)
        return first + np.argmax(strong & (before_peak <= self.spread // 2), axis=1)

    def surprise(self, frame: np.ndarray, carrier_offset: float) -> np.ndarray:
        """For each user, minus the log of the chance that unrelated samples fit its pilots as well.

        Once the pilots are taken off, a real channel's energy gathers at a few delays. With
        scrambled pilots it cannot, whatever else the samples hold.
        """
        windows = Windows(self.grid, 0, carrier_offset)
        spectrum = windows.spectrum(frame)[windows.used]
        spectrum /= np.linalg.norm(spectrum, axis=2, keepdims=True) + 1e-30  # against tones
        own_offsets = self.offsets[np.abs(self.offsets) * self.grid.fft_size < _MOST_OWN_OFFSET]
        surprise = np.zeros(self.grid.users)
        for user, (rows, phases, steering) in enumerate(self._probes):
            for own_offset in own_offsets:
                matched = phases * np.exp(-2j * np.pi * own_offset * windows.times)
                seen = [
                    (matched[:, None, group] @ spectrum[:, group][rows])[:, 0]
                    for group in self.groups[user]
                ]
                paths = np.tensordot(steering, np.hstack(seen).astype(np.complex64), 1)
                power = np.vecdot(paths, paths).real.astype(float)
                surprise[user] = max(surprise[user], _surprise(power))
        return surprise

    @cached_property
    def _probes(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return [self._probe(user) for user in range(self.grid.users)]

    def _probe(self, user: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some subcarriers with the user's pilots, what takes those off, and the (scrambles,
        delays, subcarriers) transform to delays, whose first scramble is none."""
        grid = self.grid
        pilots = grid.pilots[:, grid.used, user].T
        rows = np.flatnonzero(pilots[:, np.concatenate(self.groups[user])].any(axis=1))
        rows = rows[:_ENOUGH_PILOTS]
        steering = _steering(tuple(grid.frequencies[rows]), grid.fft_size, self.spread)
        return rows, np.sign(pilots[rows]).conj(), steering


@lru_cache(maxsize=_SHARED_COMBS)
def _steering(frequencies: tuple[float, ...], fft_size: int, spread: int) -> np.ndarray:
    step = 1 / (np.ptp(frequencies) + 1 / fft_size)
    delays = np.arange(-int(spread / step), int(spread / step) + 1) * step
    scrambles = np.random.default_rng(0).random((1 + _SCRAMBLES, 1, len(frequencies)))
    scrambles[0] = 0
    return np.exp(2j * np.pi * (scrambles + np.outer(delays, frequencies))).astype(np.complex64)


def _groups(pilots: np.ndarray) -> list[np.ndarray]:
    """Of the symbols with most pilots, spread so that they mark both ends of the frame."""
    counts = np.count_nonzero(pilots, axis=1)
    rich = np.flatnonzero(2 * counts >= counts.max())
    span = min(-(-_GROUP_PILOTS // counts.max()), _LONGEST_GROUP)
    groups = np.split(rich, np.flatnonzero(np.diff((rich - rich[0]) // span)) + 1)
    wanted = np.clip(-(-_ENOUGH_PILOTS // (span * counts.max())), _FEWEST_GROUPS, _MOST_GROUPS)
    return [
        groups[n] for n in np.unique(np.linspace(0, len(groups) - 1, wanted).round().astype(int))
    ]


def _surprise(power: np.ndarray) -> float:
    """Of row 0's best cluster of delays, under a gamma law fitted to the other rows' clusters."""
    best, width = 0.0, 1
    while width <= max(power.shape[1] // 2, 1):
        clusters = np.lib.stride_tricks.sliding_window_view(power, width, axis=1).sum(axis=2)
        mean, variance = clusters[1:].mean(), clusters[1:].var()
        if variance > 1e-6 * mean**2 > 0:
            chance = special.gammaincc(mean**2 / variance, clusters[0].max() * mean / variance)
            best = max(best, -np.log(max(chance, 1e-300) * 2 * power.shape[1]))
        width *= 3
    return best
