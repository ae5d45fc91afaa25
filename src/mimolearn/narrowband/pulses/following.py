"""Following timing, echoes and noise through a capture, one window at a time."""

from typing import NamedTuple

import numpy as np

from .equaliser import Equaliser, Estimates
from .paths import Paths, followed
from .tentative import Framing, audible, decided
from .timing import Clocks
from .windows import Window, Windows

HOP, _SHORT_HOP = 256, 64  # rows from one window's middle to the next; each gives twice as many
# The short hop is noisier and slower, so it must cut the misfit on the first data to this share.
_PACING_ROWS, _PACING_GAIN = 1024, 0.85
# Decisions are made again with the others' help while a symbol's variance is above this, which
# is about one error in a hundred at 16-QAM. That pays where antennas are few.
_MOST_ROUNDS, _UNSURE = 2, 0.004
_FILLING_ROUNDS = 4  # of predicting missing samples, and equalising with them


class State(NamedTuple):
    """What is known as the window about `clocks.row` is reached."""

    clocks: Clocks
    paths: Paths
    hop: int = HOP


class Step(NamedTuple):
    rows: np.ndarray  # (2 hop, N) flattened, about the window's middle
    gaps: np.ndarray  # (2 hop,) bool
    spikes: np.ndarray  # (2 hop,) bool
    estimates: Estimates  # tentative, of the same rows
    misfit: np.ndarray  # (K,) of the linear estimates, to the nearest points
    used: State  # at this window, after learning from it

    @property
    def after(self) -> State:
        return self.used._replace(clocks=self.used.clocks.at(self.used.clocks.row + self.used.hop))


def window_at(windows: Windows, clocks: Clocks, half: int = HOP) -> Window:
    """The window about the clocks' row that holds `half` rows of every user on each side."""
    lag = windows.common(clocks.lags)
    spread = round(np.abs(clocks.lags - lag).max())
    return windows.around(clocks.row, half + spread, lag, float(clocks.drifts.mean()))


def step(state: State, windows: Windows, framing: Framing) -> Step:
    """Equalise linearly, learn from tentative decisions, and equalise again with their help."""
    clocks, paths, hop = state
    window = window_at(windows, clocks, hop)
    equaliser = Equaliser(window, paths, clocks.lags)
    linear = equaliser.posterior()
    # Missing samples are not zeros: taken as such, they would shrink the symbols beside them.
    for _ in range(_FILLING_ROUNDS if paths.echoes and window.missing.any() else 0):
        window = equaliser.window = window.filled(linear.residual)
        linear = equaliser.posterior()
    estimates = linear.estimates()
    sent, misfit, _ = decided(window, estimates, clocks.lags, framing, windows.cfo)
    for _ in range(_MOST_ROUNDS):
        if sent.variances.max() < _UNSURE:
            break
        estimates = equaliser.posterior(sent).estimates()
        sent = decided(window, estimates, clocks.lags, framing, windows.cfo).sent
    if windows.pulse.aliases > 1:
        clocks = clocks.corrected(equaliser.own_spectra(linear), window, audible(estimates))
    paths = followed(paths, window, clocks.lags, sent)
    rows = Equaliser(window, paths, clocks.lags).flattened(sent)
    middle = slice(window.size // 2 - hop, window.size // 2 + hop)
    gaps, spikes = window.gaps[middle], window.spikes[middle]
    estimates = estimates._replace(values=estimates.values[middle])
    return Step(rows[middle], gaps, spikes, estimates, misfit, State(clocks, paths, hop))


def paced(state: State, windows: Windows, framing: Framing) -> State:
    """The state at row 0, with the hop that suits how fast the channel moves."""
    first, costs = len(framing.pilots), []
    for hop in (HOP, _SHORT_HOP):
        now, misfits = state._replace(hop=hop), []
        for row in range(0, first + _PACING_ROWS, hop):
            taken = step(now, windows, framing)
            now = taken.after
            if row > first and not taken.gaps.any() and np.all(taken.misfit > 0):
                misfits.append(np.log(taken.misfit).mean())
        costs.append(np.median(misfits) if misfits else np.nan)
    return state._replace(hop=_SHORT_HOP if costs[1] < costs[0] + np.log(_PACING_GAIN) else HOP)
