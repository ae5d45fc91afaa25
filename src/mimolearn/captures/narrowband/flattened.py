"""A capture seen at one row a symbol, with each user's channel flat."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np
from scipy import special

from ...io.recordings.captures import Capture
from ...narrowband.pulses.following import State, Step, step, window_at
from ...narrowband.pulses.tentative import Framing
from ...narrowband.pulses.training import Training
from ...narrowband.pulses.windows import middle_lag

_KEPT_SAMPLES = 2**22  # of the latest windows, which spares a short capture a second pass
_CHECKPOINT_HOPS = 64  # between the states from which windows can be computed again
_TAIL_ROWS = 32  # at most, that the last pulses' tails may fill
_TAIL_PROOF = 10  # the log-likelihood ratio by which they must look empty
_TAIL_DISTORTION = 0.01  # of a symbol's energy, from pulses that are cut short


class Flattened(Capture):
    """Row 0 is the first pilot. A row is a cross-fade of the two windows that hold it.

    Windows lie on a fixed grid and each follows from the one before, so no result depends on how
    the rows are read.

    Parameters
    ----------
    whiten : bool
        Whether to mix the antennas so that the noise is white again.
    most : int or None
        Rows past this many are not needed.
    """

    def __init__(
        self, capture: Capture, training: Training, framing: Framing, whiten: bool, most: int | None
    ) -> None:
        self.stored, self.name = capture.stored, capture.name
        self.antennas, self.block_rows = capture.antennas, capture.block_rows
        self.first_state, whitener = training.trained()
        self._capture, self._windows, self._framing = capture, training.windows, framing
        self._hop = self.first_state.hop
        self._whitener = whitener if whiten else None
        self._checkpoints: dict[int, State] = {0: self.first_state}
        self._steps: OrderedDict[int, Step] = OrderedDict()
        self._period = self._windows.pulse.samples_per_symbol
        self._lags = [self._windows.common(self.first_state.clocks.lags)]  # at each window's middle
        self.rows = capture.rows - round(self._lags[0])
        self._most = most

    def count_rows(self, advance: Callable[[int], object]) -> State:
        """Follow the clocks to the end, which alone tells the rows, and return the state there."""
        end = (self._capture.rows - 0.5) / self._period
        self._lags = []
        while True:
            row = len(self._lags) * self._hop
            state = self._step(len(self._lags)).used
            self._lags.append(float(state.clocks.lags.mean()))
            advance(self._hop)
            left = (end - row - middle_lag(state.clocks.lags)) / (1 + state.clocks.drifts.mean())
            if self._most is not None and self._most <= row + min(left, 0):
                self.rows = self._most
                return state
            if left <= 0:
                self.rows = row + int(np.ceil(left))
                self.rows -= self._empty_tail()
                return state

    def echo_shares(self) -> np.ndarray:
        """(K,) each user's echoes' energy at the start, over its direct path's."""
        return self.first_state.paths.echo_shares(window_at(self._windows, self.first_state.clocks))

    def samples_at(self, rows: np.ndarray) -> np.ndarray:
        """The capture's samples at which those rows' pulses peak, on average over the users."""
        lags = np.interp(rows, self._hop * np.arange(len(self._lags)), self._lags)
        return np.round((rows + lags) * self._period).astype(np.int64).clip(0)

    def read(self, start: int, stop: int) -> np.ndarray:
        hops = range(start // self._hop, max(-(-stop // self._hop), start // self._hop + 1))
        rows = np.concatenate([self._rows_after(hop) for hop in hops])
        return rows[start - hops[0] * self._hop : stop - hops[0] * self._hop]

    def _rows_after(self, hop: int) -> np.ndarray:
        early, late = self._step(hop), self._step(hop + 1)
        fade = np.arange(self._hop)[:, None] / self._hop
        rows = (1 - fade) * early.rows[self._hop :] + fade * late.rows[: self._hop]
        if self._whitener is not None:
            rows += rows @ self._whitener[0] @ self._whitener[1]
        rows += self._windows.dc
        rows[early.gaps[self._hop :]] = 0
        if self._period == 1:  # the spike was the whole row, and the receiver should know
            for row in np.flatnonzero(early.spikes[self._hop :]).tolist():
                sample = hop * self._hop + row + round(self._lags[0])
                rows[row] = self._capture.read(sample, sample + 1)[0]
        return rows

    def _step(self, hop: int) -> Step:
        if hop not in self._steps:
            known = hop
            while known - 1 not in self._steps and known not in self._checkpoints:
                known -= 1
            state = self._checkpoints.get(known) or self._steps[known - 1].after
            for each in range(known, hop + 1):
                if each % _CHECKPOINT_HOPS == 0:
                    self._checkpoints[each] = state
                self._steps[each] = step(state, self._windows, self._framing)
                state = self._steps[each].after
                if len(self._steps) > max(_KEPT_SAMPLES // (2 * self._hop * self.antennas), 4):
                    self._steps.popitem(last=False)
        return self._steps[hop]

    def _empty_tail(self) -> int:
        """How many of the last rows hold no symbols, as after a transmit filter's last input."""
        count = np.clip(self.rows - len(self._framing.pilots), 0, _TAIL_ROWS)
        hop = round(self.rows / self._hop)
        last = self._step(hop).estimates
        sizes = np.abs(last.values[self.rows - (hop - 1) * self._hop - 1 - np.arange(count)])
        rings = np.abs(self._framing.constellation.points)[:, None, None]
        noise_var = last.noise_var + _TAIL_DISTORTION
        # Rice's density at each ring over Rayleigh's, since the carrier's phase is not known.
        bessel = 2 * sizes * rings / noise_var
        ratios = bessel + np.log(special.i0e(bessel)) - rings**2 / noise_var
        empty = -special.logsumexp(ratios, axis=0, b=1 / len(rings)).sum(axis=1)
        return int(np.argmax(np.append(_TAIL_PROOF, np.cumsum(empty))))
