"""Following timing, echoes and noise through a capture, one window at a time."""

from typing import NamedTuple

import numpy as np

from .equaliser import Equaliser
from .paths import Paths, followed
from .tentative import Framing, decided, separated
from .timing import Clocks
from .windows import Window, Windows

HOP = 256  # rows from one window's middle to the next; each gives twice as many


class State(NamedTuple):
    """What is known as the window about `clocks.row` is reached."""

    clocks: Clocks
    paths: Paths


class Step(NamedTuple):
    rows: np.ndarray  # (2 HOP, N) flattened, about the window's middle
    gaps: np.ndarray  # (2 HOP,) bool
    spikes: np.ndarray  # (2 HOP,) bool
    estimates: np.ndarray  # (2 HOP, K) linear and unbiased
    noise_var: np.ndarray  # (K,) theirs
    used: State  # at this window, after learning from it

    @property
    def after(self) -> State:
        return self.used._replace(clocks=self.used.clocks.at(self.used.clocks.row + HOP))


def window_at(windows: Windows, clocks: Clocks, half: int = HOP) -> Window:
    """The window about the clocks' row that holds `half` rows of every user on each side."""
    lag = float(clocks.lags.mean())
    spread = round(np.abs(clocks.lags - lag).max())
    return windows.around(clocks.row, half + spread, lag, float(clocks.drifts.mean()))


def step(state: State, windows: Windows, framing: Framing) -> Step:
    """Equalise linearly, learn from tentative decisions, and equalise again with their help."""
    clocks, paths = state
    window = window_at(windows, clocks)
    equaliser = Equaliser(window, paths, clocks.lags)
    linear = equaliser.posterior()
    sent = decided(window, linear, clocks.lags, framing, windows.cfo)
    if windows.pulse.aliases > 1:
        clocks = clocks.corrected(equaliser.own_spectra(linear))
    paths = followed(paths, window, clocks.lags, sent)
    rows = Equaliser(window, paths, clocks.lags).flattened(sent)[0]
    middle = slice(window.size // 2 - HOP, window.size // 2 + HOP)
    estimates, noise_var = separated(linear)
    gaps, spikes = window.gaps[middle], window.spikes[middle]
    return Step(rows[middle], gaps, spikes, estimates[middle], noise_var, State(clocks, paths))
