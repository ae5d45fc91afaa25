"""The start: each user's timing and echoes from the pilots, and then from the first data too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .aligning import aligned
from .anchoring import SHIFTS, anchored
from .blind import separated_blindly, unbiased
from .equaliser import Equaliser
from .following import HOP, State, paced, window_at
from .paths import Sent, searched
from .screening import STILL_PILOTS, hide_echoes, still_pilots
from .tentative import Decided, Framing, audible, decided, usable_rows
from .timing import Clocks
from .windows import Window, Windows

REACH = 2  # symbols by which a user may start before or after the common start
_OWN_CYCLES = 2  # of a user's own offset over the first pilots, at most
_CLOCK_HOPS = 6  # read before the drift is known well enough to start
_MOST_ROUNDS = 10  # of deciding and searching for echoes
_ALIGNING_ROUNDS = 2  # the first of those also move the direct paths
_SETTLED = 0.01  # the least gain in a round, as a share of the misfit
_BLIND_ROWS, _LEAST_BLIND_ROWS = 2048, 256
# A misfit in squared point spacings at which decisions err a few times in a hundred. Estimates
# that fall anywhere give 1/6.
_DOUBTFUL = 0.1
_CFO_PROOF = 15  # the log-likelihood ratio of a fourth power's tone; noise reaches about 10
_DC_ROWS, _DC_PROOF = 2048, 8  # the power of the data's mean, over what chance would give it


class _Fit(NamedTuple):
    """A state, and the decisions that it gives on the first data."""

    state: State
    window: Window
    decided: Decided

    @property
    def cost(self) -> float:
        return float(np.log(self.decided.misfit + 1e-12).mean())


class Training:
    """Fits the pilots, which start near the time `lag`. `trained` goes on to the data."""

    def __init__(self, windows: Windows, framing: Framing, lag: float) -> None:
        count, users = framing.pilots.shape
        self._still = len(still_pilots(framing.pilots))
        self._half = max(HOP, 16 * users)  # of the window of first data
        self._middle = max(count - STILL_PILOTS, 0) + self._half
        dc, heard = _dc(windows, framing, lag), _samples(windows, lag, count)
        power = np.quantile(np.sum(np.abs(heard - dc) ** 2, axis=1), 0.9)
        self.windows = replace(windows, dc=dc, power=float(power))
        self._framing, self._oversampled = framing, windows.pulse.aliases > 1
        self._hidden = hide_echoes(framing.pilots[: self._still])
        clocks = Clocks.starting(self._still // 2, np.full(users, float(lag)))
        self._state = self._from_pilots(clocks, REACH * self._oversampled)

    def trained(self) -> tuple[State, tuple[np.ndarray, np.ndarray]]:
        """The state at row 0, and the factors of the whitener that suits it."""
        state = self._state
        if self._oversampled:
            state = self._from_pilots(self._timed(state).clocks.at(state.clocks.row), 0)
        fit = self._settled(self._fit(state))
        doubtful = _DOUBTFUL * self._framing.constellation.spacing**2
        # Pilots that hide echoes can also lead to a fit that is good but not the best.
        unproven = self._hidden and (self._oversampled or fit.state.paths.echoes > 0)
        for joint in (False, True):
            if fit.decided.misfit.max() > doubtful or (unproven and not joint):
                blind = self._blind(state, joint)
                if blind is not None:
                    fit = min(fit, self._settled(blind), key=lambda each: each.cost)
        clocks, paths = fit.state[:2]
        self.windows = replace(self.windows, cfo=float(np.median(self._cfos(fit))))
        whitener = Equaliser(fit.window, paths, clocks.lags).whitener(fit.decided.sent)
        return paced(State(clocks.at(0), paths), self.windows, self._framing), whitener

    def _from_pilots(self, clocks: Clocks, reach: float) -> State:
        window = window_at(self.windows, clocks, self._still // 2 + 1)
        rows = window.rows
        carrier = np.exp(2j * np.pi * self.windows.cfo * rows)[:, None]
        inside = (rows >= 0) & (rows < self._still)
        usable = inside & ~(window.gaps | window.spikes)
        usable = usable if usable.sum() > self._still / 2 else inside
        sent = Sent(self._framing.known(rows)[1] * carrier, 0 * clocks.lags, usable)
        lags, sent = aligned(window, sent, clocks.lags, reach, _OWN_CYCLES / self._still)
        return State(clocks._replace(lags=lags), searched(window, lags, sent))

    def _timed(self, state: State) -> State:
        """Periodic pilots show little of a delay, and no pilots show the drift, so data must."""
        clocks, paths = state[:2]
        clocks = Clocks.starting(clocks.row, clocks.lags, clocks.drifts.mean())
        for hop in range(_CLOCK_HOPS):
            clocks = clocks.at(self._middle + hop * HOP)
            window = window_at(self.windows, clocks)
            # A reading understates a large error, so the first is repeated.
            for _ in range(1 if hop else 3):
                equaliser = Equaliser(window, paths, clocks.lags)
                linear = equaliser.posterior()
                spectra, heard = equaliser.own_spectra(linear), audible(linear.estimates())
                read = clocks.corrected(spectra, window, heard)
                clocks = clocks._replace(lags=read.lags)
            clocks = read
        return State(clocks, paths)

    def _fit(self, state: State, use_pilots: bool = True) -> _Fit:
        clocks = state.clocks.at(self._middle)
        window = window_at(self.windows, clocks, self._half)
        estimates = Equaliser(window, state.paths, clocks.lags).posterior().estimates()
        found = decided(window, estimates, clocks.lags, self._framing, self.windows.cfo, use_pilots)
        return _Fit(State(clocks, state.paths), window, found)

    def _refined(self, fit: _Fit, use_pilots: bool = True) -> _Fit:
        """Search for echoes with the decisions, and decide again, while that helps."""
        for number in range(_MOST_ROUNDS):
            clocks, sent, before = fit.state.clocks, fit.decided.sent, fit
            if not _can_teach(sent, self._still):
                break
            if self._oversampled and number < _ALIGNING_ROUNDS:
                clocks = clocks._replace(lags=aligned(fit.window, sent, clocks.lags, 0.5, 0)[0])
            fit = self._fit(State(clocks, searched(fit.window, clocks.lags, sent)), use_pilots)
            if fit.cost > before.cost - _SETTLED:
                break
        return fit

    def _settled(self, fit: _Fit) -> _Fit:
        """A better channel shows the clocks and the pilots' ends better, so it goes round twice."""
        use_pilots = not self._hidden  # or a wrong guess at their rows would confirm itself
        fit = self._refined(self._fit(self._anchored(fit), use_pilots), use_pilots)
        if self._oversampled:
            fit = self._fit(self._timed(fit.state))
        return self._refined(self._fit(self._anchored(fit)))

    def _blind(self, state: State, joint: bool) -> _Fit | None:
        """A new start from the data alone."""
        framing, cfo, paths = self._framing, self.windows.cfo, state.paths
        clocks = state.clocks.at(len(framing.pilots) + _BLIND_ROWS // 2)
        window = window_at(self.windows, clocks, _BLIND_ROWS // 2)
        usable = usable_rows(window, clocks.lags) & ~framing.known(window.rows)[0]
        if usable.sum() < _LEAST_BLIND_ROWS:
            return None
        guesses = Equaliser(window, paths, clocks.lags).posterior().update
        guesses = guesses[:, np.argsort(-np.linalg.norm(paths.gains[: paths.users], axis=1))]
        streams = separated_blindly(
            window, guesses, usable, float(paths.noise.variance.mean()), joint
        )
        if streams is None:
            return None
        lags = np.full(paths.users, window.lag)
        estimates = unbiased(streams, usable, framing.constellation)
        sent = decided(window, estimates, lags, framing, cfo, use_pilots=False).sent
        if not _can_teach(sent, _LEAST_BLIND_ROWS):
            return None
        lags, sent = aligned(window, sent, lags, SHIFTS[-1], 0)
        clocks = Clocks.starting(clocks.row, lags, clocks.drifts.mean())
        return self._refined(self._fit(State(clocks, searched(window, lags, sent)), False), False)

    def _anchored(self, fit: _Fit) -> State:
        """The same state, with its streams in the users' order and their pilots from row 0."""
        pilots, paths = self._framing.pilots, fit.state.paths
        clocks = fit.state.clocks.at(len(pilots) // 2)
        window = window_at(self.windows, clocks, len(pilots) // 2 + SHIFTS[-1] + 1)
        streams = Equaliser(window, paths, clocks.lags).posterior().estimates().values
        streams = streams[SHIFTS[0] - window.first : len(pilots) + SHIFTS[-1] - window.first]
        order, shifts = anchored(streams, pilots, self._cfos(fit), clocks.lags, self._still)
        clocks = fit.state.clocks.reordered(order)
        return State(clocks._replace(lags=clocks.lags + shifts), paths.reordered(order))

    def _cfos(self, fit: _Fit) -> np.ndarray:
        """Chirp pilots confuse an offset with a delay, but data does not."""
        tones = fit.decided.cfos
        return np.where(tones.evidence > _CFO_PROOF, tones.frequencies, self.windows.cfo)


def _can_teach(sent: Sent, least_rows: int) -> bool:
    return bool(sent.usable.sum() >= least_rows and sent.means.any(axis=0).all())


def _dc(windows: Windows, framing: Framing, lag: float) -> np.ndarray:
    """Each antenna's DC offset, from the first data; zero if chance explains the mean."""
    first, period = len(framing.pilots), windows.pulse.samples_per_symbol
    data = _samples(windows, lag + first, _DC_ROWS)
    data = data[~framing.known(first + (np.arange(len(data)) / period).astype(int))[0]]
    count = max(int(data.any(axis=1).sum()), 1)
    mean, power = data.sum(axis=0) / count, np.vdot(data, data).real / count
    offset = np.vdot(mean, mean).real
    return mean * (count / period * offset > _DC_PROOF * (power - offset))


def _samples(windows: Windows, time: float, symbols: int) -> np.ndarray:
    capture, period = windows.capture, windows.pulse.samples_per_symbol
    first = min(int(time * period), capture.rows - 1)
    return capture.read(first, min(first + int(min(symbols, _DC_ROWS) * period), capture.rows))
