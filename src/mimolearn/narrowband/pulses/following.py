"""Following timing, echoes and noise through a capture, one window at a time."""

from typing import NamedTuple

import numpy as np

from .equaliser import Equaliser, Estimates
from .paths import Paths, followed
from .tentative import Framing, audible, decided
from .timing import Clocks
from .windows import Window, Windows

HOP = 256  # rows from one window's middle to the next; each gives twice as many
# Decisions are made again with the others' help while a symbol's variance is above this, which
# is about one error in a hundred at 16-QAM. That pays where antennas are few.
_MOST_ROUNDS, _UNSURE = 2, 0.004
_FILLING_ROUNDS = 4


class State(NamedTuple):
    """What is known as the window about `clocks.row` is reached."""

    clocks: Clocks
    paths: Paths


class Step(NamedTuple):
    rows: np.ndarray  # (2 HOP, N) flattened, about the window's middle
    gaps: np.ndarray  # (2 HOP,) bool
    spikes: np.ndarray  # (2 HOP,) bool
    estimates: Estimates  # linear, of the same rows
    used: State  # at this window, after learning from it

    @property
    def after(self) -> State:
        return self.used._replace(clocks=self.used.clocks.at(self.used.clocks.row + HOP))


def window_at(windows: Windows, clocks: Clocks, half: int = HOP) -> Window:
    """The window about the clocks' row that holds `half` rows of every user on each side."""
    lag = windows.common(clocks.lags)
    spread = round(np.abs(clocks.lags - lag).max())
    return windows.around(clocks.row, half + spread, lag, float(clocks.drifts.mean()))


def step(state: State, windows: Windows, framing: Framing) -> Step:
    """Equalise linearly, learn from tentative decisions, and equalise again with their help."""
    clocks, paths = state
    window = window_at(windows, clocks)
    equaliser = Equaliser(window, paths, clocks.lags)
    linear = equaliser.posterior()
    # Missing samples are not zeros: taken as such, they would shrink the symbols beside them.
    for _ in range(_FILLING_ROUNDS if paths.echoes and window.missing.any() else 0):
        window = equaliser.window = window.filled(linear.residual)
        linear = equaliser.posterior()
    estimates = linear.estimates()
    sent = decided(window, estimates, clocks.lags, framing, windows.cfo).sent
    for _ in range(_MOST_ROUNDS):
        if sent.variances.max() < _UNSURE:
            break
        estimates = equaliser.posterior(sent).estimates()
        sent = decided(window, estimates, clocks.lags, framing, windows.cfo).sent
    if windows.pulse.aliases > 1:
        clocks = clocks.corrected(equaliser.own_spectra(linear), window, audible(estimates))
    paths = followed(paths, window, clocks.lags, sent)
    rows = Equaliser(window, paths, clocks.lags).flattened(sent)
    middle = slice(window.size // 2 - HOP, window.size // 2 + HOP)
    gaps, spikes = window.gaps[middle], window.spikes[middle]
    estimates = estimates._replace(values=estimates.values[middle])
    return Step(rows[middle], gaps, spikes, estimates, State(clocks, paths))
