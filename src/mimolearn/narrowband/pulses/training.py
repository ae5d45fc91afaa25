"""The start: each user's timing and echoes from the pilots, and then from the first data too."""

from dataclasses import replace

import numpy as np

from ..frames import separating_rows
from .equaliser import Equaliser
from .following import HOP, State, window_at
from .paths import LATEST, Paths, Sent, followed, in_time, searched, signals
from .tentative import Framing, decided, separated, strongest_tone
from .timing import Clocks
from .windows import Window, Windows

REACH = 2  # symbols by which a user may start before or after the common start
_STILL_PILOTS = 128  # the first fit takes the channel as still over so many
_DELAY_STEPS = np.linspace(-1, 1, 33)  # of a range that shrinks by `_ZOOM` in each round
_CFO_STEPS = np.linspace(-1, 1, 17)
_ALIGNING_ROUNDS, _ZOOM = (0, 0, 1, 2), 6  # strong users hide weak ones in the first round
_CLOCK_HOPS = 6  # read before the drift is known well enough to start
_MOST_ROUNDS = 12  # of deciding and searching for echoes
_SETTLED = 0.02  # the least gain in a round, as a share of the users' noise variances
_SHIFT_PROOF = 8  # noise variances by which a whole symbol's shift must improve the pilots' fit
_DC_ROWS, _DC_PROOF = 2048, 8  # the power of the data's mean, over what chance would give it
_LEAST_SHOWN = 0.3  # of a delayed pilot's energy that lies outside the span of the pilots


class Training:
    """Fits the pilots, which start near the time `lag`. `trained` goes on to the data."""

    def __init__(self, windows: Windows, framing: Framing, lag: float) -> None:
        pilots = framing.pilots
        self._count = min(
            separating_rows(pilots, max(_STILL_PILOTS, 8 * pilots.shape[1])), len(pilots)
        )
        self._half = max(HOP, self._count)
        self.windows = replace(windows, dc=_dc(windows, lag + len(pilots)))
        self._framing, self._oversampled = framing, windows.pulse.aliases > 1
        self._clocks = Clocks.starting(self._count // 2, np.full(pilots.shape[1], lag))
        self._cfos = np.full(pilots.shape[1], windows.cfo)
        self._align()
        self._paths = self._from_pilots()

    def suspects_echoes(self) -> bool:
        """Whether the pilots prove an echo, or where they could hide one, the first data does."""
        pilots = self._framing.pilots[: self._count]
        paths = self._paths
        if len(paths.owners) == paths.users and _hide_echoes(pilots):
            paths = self._round(self._clocks.at(self._half), paths)[0]
        return len(paths.owners) > paths.users

    def trained(self) -> tuple[State, tuple[np.ndarray, np.ndarray]]:
        """The state at row 0, and the factors of the whitener that suits it."""
        if self._oversampled:
            self._read_clocks()
            self._paths = self._from_pilots()
            self._shift_to_pilots()
            self._paths = self._from_pilots()
        clocks, paths, before = self._clocks.at(self._half), self._paths, np.inf
        for _ in range(_MOST_ROUNDS):
            paths, window, sent, noise_var = self._round(clocks, paths)
            now = float(np.log(noise_var).mean())
            if abs(before - now) < _SETTLED:
                break
            before = now
        whitener = Equaliser(window, paths, clocks.lags).whitener(sent)
        return State(clocks.at(0), paths), whitener

    def _round(self, clocks: Clocks, paths: Paths) -> tuple[Paths, Window, Sent, np.ndarray]:
        window = window_at(self.windows, clocks, self._half)
        linear = Equaliser(window, paths, clocks.lags).posterior()
        sent = decided(window, linear, clocks.lags, self._framing, self.windows.cfo)
        if sent.usable.sum() >= self._count:
            paths = searched(window, clocks.lags, sent)
        return paths, window, sent, separated(linear)[1]

    def _pilots_in(self, window: Window) -> Sent:
        rows = window.rows
        inside = (rows >= 0) & (rows < self._count)
        means = self._framing.known(rows)[1] * np.exp(2j * np.pi * np.outer(rows, self._cfos))
        usable = inside & ~(window.gaps | window.spikes)
        return Sent(means, np.zeros(len(self._cfos)), usable if usable.any() else inside)

    def _pilots_window(self) -> Window:
        return window_at(self.windows, self._clocks, self._count // 2 + 1)

    def _from_pilots(self) -> Paths:
        window = self._pilots_window()
        return searched(window, self._clocks.lags, self._pilots_in(window))

    def _align(self) -> None:
        """Each user's delay and offset in turn, to explain the most of what the others leave."""
        window, lags = self._pilots_window(), self._clocks.lags
        everyone, sent = np.arange(len(lags)), self._pilots_in(window)
        samples = in_time(window, window.spectrum, sent.usable)
        aliases = self.windows.pulse.aliases
        times = np.flatnonzero(sent.usable.repeat(aliases)) / aliases
        for level in _ALIGNING_ROUNDS:
            sent = self._pilots_in(window)
            columns = in_time(window, signals(window, sent, everyone, lags), sent.usable)
            cfos = _CFO_STEPS * 2 / self._count / _ZOOM**level
            tones = np.exp(2j * np.pi * np.outer(times, cfos))
            for user in everyone:
                others = np.linalg.qr(np.delete(columns, user, axis=1))[0]
                if self._oversampled:
                    tried = lags[user] + _DELAY_STEPS * REACH / _ZOOM**level
                    tried = tried.clip(window.lag - REACH, window.lag + REACH)
                    spectra = signals(window, sent, np.full(len(tried), user), tried)
                    delayed = in_time(window, spectra, sent.usable)
                    best = _best(delayed, others, samples)
                    lags[user], columns[:, user] = tried[best], delayed[:, best]
                best = _best(columns[:, [user]] * tones, others, samples)
                self._cfos[user] += cfos[best]
                columns[:, user] *= tones[:, best]

    def _read_clocks(self) -> None:
        """Periodic pilots show little of a delay, and no pilots show the drift, so data must."""
        clocks, paths = self._clocks, self._paths
        for hop in range(1, _CLOCK_HOPS + 1):
            clocks = clocks.at(hop * HOP)
            window = window_at(self.windows, clocks)
            # A reading understates a large error, so the first are repeated.
            for _ in range(3 if hop == 1 else 1):
                equaliser = Equaliser(window, paths, clocks.lags)
                linear = equaliser.posterior()
                read = clocks.corrected(equaliser.own_spectra(linear))
                clocks = clocks._replace(lags=read.lags)
            clocks = read
            sent = decided(window, linear, clocks.lags, self._framing, self.windows.cfo)
            paths = followed(paths, window, clocks.lags, sent)
        self._clocks = clocks.at(self._clocks.row)

    def _shift_to_pilots(self) -> None:
        """The band edges give timing only within a symbol. The pilots' ends settle the rest."""
        pilots = self._framing.pilots
        window = window_at(self.windows, self._clocks.at(len(pilots) // 2), len(pilots) // 2 + 1)
        lags = self._clocks.at(len(pilots) // 2).lags
        estimates = separated(Equaliser(window, self._paths, lags).posterior())[0]
        shifts, misfits = np.arange(-REACH, REACH + 1), []
        for shift in shifts:
            own = estimates[shift - window.first :][: len(pilots)]
            sent = pilots * strongest_tone(own * pilots.conj(), self.windows.cfo, 2 / self._count)
            explained = np.abs(np.vecdot(sent.T, own.T)) ** 2 / np.vecdot(sent.T, sent.T).real
            misfits.append(np.vecdot(own.T, own.T).real - explained)
        scores = np.array(misfits) * np.where(shifts, 1 + _SHIFT_PROOF / len(pilots), 1)[:, None]
        self._clocks = self._clocks._replace(lags=self._clocks.lags + shifts[scores.argmin(axis=0)])


def _best(candidates: np.ndarray, others: np.ndarray, samples: np.ndarray) -> int:
    """The column that adds most to the basis `others`. Near ties go to the middle one."""
    energy = np.vecdot(candidates.T, candidates.T).real.max()
    candidates = candidates - others @ (others.conj().T @ candidates)
    cross = candidates.conj().T @ samples
    new = np.vecdot(candidates.T, candidates.T).real + 1e-3 * energy + 1e-300
    distance = np.abs(np.linspace(-1, 1, len(new)))
    return int(np.argmax(np.vecdot(cross, cross).real / new * (1 - 1e-3 * distance**2)))


def _hide_echoes(pilots: np.ndarray) -> bool:
    """Whether the pilots are few, or look like a mixture of each other when they are delayed."""
    if len(pilots) < LATEST * (pilots.shape[1] + 1):
        return True
    basis = np.linalg.qr(pilots)[0]
    delayed = np.hstack([np.roll(pilots, delay, axis=0) for delay in range(1, LATEST + 1)])
    hidden = np.sum(np.abs(basis.conj().T @ delayed) ** 2, axis=0)
    return bool(np.any(hidden > (1 - _LEAST_SHOWN) * np.sum(np.abs(delayed) ** 2, axis=0)))


def _dc(windows: Windows, time: float) -> np.ndarray:
    """Each antenna's DC offset, from the data after `time`; zero if chance explains the mean."""
    capture, period = windows.capture, windows.pulse.samples_per_symbol
    first = min(int(time * period), capture.rows - 1)
    data = capture.read(first, min(first + int(_DC_ROWS * min(period, 8)), capture.rows))
    count = max(int(data.any(axis=1).sum()), 1)
    mean, power = data.sum(axis=0) / count, np.vdot(data, data).real / count
    offset = np.vdot(mean, mean).real
    return mean * (count / period * offset > _DC_PROOF * (power - offset))
