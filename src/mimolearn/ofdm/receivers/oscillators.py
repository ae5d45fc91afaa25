"""Each user's phase, timing and gain from symbol to symbol.

User k's element on subcarrier f of symbol s arrives multiplied by

    exp(gain[k, s] + j (phase[k, s] + ramp[k, s] f))

The phase is a line, from the carrier offset, plus a random walk, from phase noise. The ramp is a
line too, from the offset of the sampling clock. The gain may wander.
"""

from collections.abc import Iterable
from itertools import product

import numpy as np
from scipy.linalg import lapack

from ... import _kernels
from ..._checks import parts
from ..grid import Grid
from .phase_likelihood import PhaseLikelihood
from .symbols import Elements, Estimates

CLOCK_ERROR = 50e-6  # expected of a cheap crystal
_MOST_SUBCARRIERS = 192  # enough to acquire a phase; the smoother then uses them all
# What the tracker tries: the least uncertainty of the phase's rate and the size of its random
# steps, in radians a symbol. The likeliest of these wins.
_OSCILLATORS = ((0.0, 0.0), (0.12, 0.02), (0.12, 0.08))
# Variances of a random step that the smoother chooses from. The first is as good as none.
_STEP_VARS = np.array([1e-11, 1e-7, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2])
_TOLERATED_GAIN = 0.07  # nepers: decisions pull in a smaller error by themselves
# No search is needed if, by so many standard errors, each symbol's phase and gain are within this
# many radians over the levels of an axis, and its log-likelihood an element is like the others'.
_SURE, _ON_PEAK, _LOWER_PEAK = 2, 0.6, 0.4
_MOTION_COST = 3.0  # nats of evidence that a drift or a walk needs before it is believed


class Oscillators:
    """The state of all users' oscillators over a frame.

    Attributes
    ----------
    tracks : array of shape (3, K, S)
        Phase, ramp and gain.
    rate : array of shape (K,)
        The phase's slope, as a carrier offset in cycles a sample.
    """

    def __init__(self, grid: Grid, elements: Elements, times: np.ndarray, rate: np.ndarray) -> None:
        self.elements, self.times, self.rate = elements, times, rate
        self.anchors = anchors(elements)
        self.frequency = grid.frequencies - grid.frequencies.mean()
        self.period = grid.length / grid.symbols
        self.tracks = np.zeros((3, grid.users, grid.symbols))
        self.tracks[0] = 2 * np.pi * rate[:, None] * (times - times[self.anchors, None])
        self._rotated: tuple[np.ndarray, np.ndarray] = np.empty(0), np.empty(0)

    def rotation(self) -> np.ndarray:
        """The (K, S, U) factors; the last axis has length 1 if there are no ramps."""
        if not np.array_equal(self._rotated[0], self.tracks):
            phase, ramp, gain = self.tracks[..., None]
            factors = np.exp(gain + 1j * phase)
            if ramp.any():
                factors = factors * phasors(ramp * self.frequency)
            self._rotated = self.tracks.copy(), factors
        return self._rotated[1]

    def data_rate(self) -> np.ndarray:
        """As `rate`, from the symbols with data alone."""
        has_data = self.elements.data.any(axis=1)
        return _rate(self.tracks[0][:, has_data], self.times[has_data])

    def acquire(
        self,
        estimates: Estimates,
        rate_var: np.ndarray,
        pilot_span: float,
        aliases: Iterable[tuple[float, np.ndarray]],
    ) -> None:
        """Follow phase and timing outwards from each user's anchor with a Kalman filter.

        `estimates` have the present tracks taken out. The channel behind them is an average over
        `pilot_span` samples. The data chooses between the present offsets and their `aliases`.
        """
        if self._holds_already(estimates):
            return
        # Picked at random, since a stride could fall in step with a comb of pilots.
        picked = np.random.default_rng(0).permutation(len(self.frequency))[:_MOST_SUBCARRIERS]
        rate_var = rate_var * (2 * np.pi * self.period) ** 2
        tracks, evidence, shifts = [], [], [(0.0, np.zeros(1)), *aliases]
        for gain in self._likely_gains(estimates):
            scale = np.exp(-gain)[..., None]
            scaled = Estimates(estimates.symbols * scale, estimates.variance * scale**2)
            likelihood = PhaseLikelihood(self.elements, scaled, self.frequency, picked)
            for (shift, cost), (least, step) in product(shifts, _OSCILLATORS):
                turn, turn_var = 2 * np.pi * self.period * shift, np.maximum(rate_var, least**2)
                found = self._filter(likelihood, turn, turn_var, step**2, pilot_span)
                tracks.append([*found[0], gain])
                evidence.append(found[1] - _MOTION_COST * (step > 0) - cost)
        users = np.arange(len(self.rate))
        self.tracks += np.array(tracks)[np.argmax(evidence, axis=0), :, users].transpose(1, 0, 2)

    def _holds_already(self, estimates: Estimates) -> bool:
        """Whether every symbol lies on the same clear peak of its likelihood as the anchor does."""
        likelihood = PhaseLikelihood(self.elements, estimates, self.frequency, slice(None))
        fit, has_data = likelihood.at_zero(), self.elements.data.any(axis=1)
        score, information = (each.reshape(self.tracks.shape)[..., has_data] for each in fit[1:3])
        reach = np.array([1, np.abs(self.frequency).max(), 1])[:, None, None]
        # A wrong peak, such as QAM has where its rings overlap, is far lower than the right one.
        height = fit.log_likelihood.reshape(self.tracks.shape[1:])[:, has_data]
        height = height / self.elements.occupied.sum(axis=2)[:, has_data]
        spread = np.abs(score) / information + _SURE * information**-0.5
        return bool(
            fit.is_peak.reshape(self.tracks.shape[1:])[:, has_data].all()
            and np.all(spread * reach * self.elements.levels < _ON_PEAK)
            and np.ptp(height, axis=1).max() < _LOWER_PEAK
        )

    def _likely_gains(self, estimates: Estimates) -> list[np.ndarray]:
        """(K, S) gains to try: none, and the one that gives the data unit power if it has not.

        Amplifiers and converters may pass a training symbol with quite another gain than data.
        """
        data = self.elements.data
        weight = data / (1 + estimates.variance) ** 2
        power = np.average(np.abs(estimates.symbols) ** 2 - estimates.variance, (1, 2), weight)
        gain = np.log(np.clip(power, 0.1, 10))[:, None] / 2 * data.any(axis=1)
        return [0 * gain, gain] if np.abs(gain).max() > _TOLERATED_GAIN else [0 * gain]

    def smooth(self, estimates: Estimates, common_offset: float) -> float:
        """One Newton step on all tracks, under the oscillator that explains each of them best.

        Returns the most that a symbol's log-likelihood can have changed by.
        """
        users, symbols = self.tracks.shape[1:]
        likelihood = PhaseLikelihood(self.elements, estimates, self.frequency, slice(None))
        fit = likelihood.at_zero()
        score = fit.score.reshape(self.tracks.shape)
        information = fit.information.reshape(self.tracks.shape) + 1e-6
        steps = (self.times - self.times.mean()) / self.period
        # An oscillator that is exactly on frequency shows the opposite of what was removed.
        still = np.zeros_like(self.tracks)
        still[0] = -2 * np.pi * common_offset * self.period * steps
        measured = self.tracks - still + np.clip(score / information, -0.5, 0.5)
        slope_var = np.array([1.0, (2 * np.pi * CLOCK_ERROR * self.period) ** 2, 1e-4])
        tracks = _smoothed(
            measured.reshape(-1, symbols),
            information.reshape(-1, symbols),
            steps,
            slope_var.repeat(users),
        )
        before, self.tracks = self.tracks, tracks.reshape(self.tracks.shape) + still
        self.rate = _rate(self.tracks[0], self.times)
        return float(np.sum(information * (self.tracks - before) ** 2, axis=0).max() / 2)

    def _filter(
        self,
        likelihood: PhaseLikelihood,
        turn: float,
        turn_var: np.ndarray,
        step_var: float,
        pilot_span: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (2, K, S) phases and ramps under one kind of oscillator, and each user's evidence.

        Its phase is expected to turn by `turn` radians a symbol.
        """
        users, symbols = self.tracks.shape[1:]
        tracks, evidence = np.zeros((2, users, symbols)), np.zeros(users)
        drift_var = np.full(users, (2 * np.pi * CLOCK_ERROR * self.period) ** 2)
        slope, slope_var = np.zeros((2, users)), np.stack([turn_var, drift_var])
        slope[0], walk = turn, np.array([[step_var], [0]])
        for direction in (1, -1):
            value, shared = np.zeros((2, 2, users))
            value_var = slope_var * (pilot_span / 2 / self.period) ** 2 + walk + 1e-4
            for distance in range(symbols):
                symbol = self.anchors + direction * distance
                user = np.flatnonzero((symbol >= 0) & (symbol < symbols))
                if not len(user):
                    break
                symbol = symbol[user]
                if distance:
                    step = np.zeros(users)
                    step[user] = (self.times[symbol] - self.times[symbol - direction]) / self.period
                    value += slope * step
                    value_var += step * (2 * shared + step * slope_var) + np.abs(step) * walk
                    shared += step * slope_var
                best, information, fit = likelihood.best(
                    user, symbol, value[:, user], value_var[:, user]
                )
                evidence[user] += fit
                before, covariance = value_var[:, user], shared[:, user]
                kept = 1 / (1 + before * information)
                slope[:, user] += covariance / before * (best - value[:, user])
                slope_var[:, user] -= covariance**2 * information * kept
                value[:, user], tracks[:, user, symbol] = best, best
                value_var[:, user], shared[:, user] = before * kept, covariance * kept
        return tracks, evidence


def phasors(angles: np.ndarray) -> np.ndarray:
    """``np.exp(1j * angles)``, several times as fast."""
    out = np.empty(angles.shape, complex)
    _kernels.ofdm.unit_phasors(angles.ravel(), parts(out.reshape(-1)))
    return out


def anchors(elements: Elements) -> np.ndarray:
    """Each user's first symbol with the most pilots, to which its channel's phase refers."""
    return np.count_nonzero(elements.pilots, axis=2).argmax(axis=1)


def _rate(phases: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The least-squares slope of (K, S) phases, in cycles a sample."""
    times = times - times.mean()
    return phases @ times / (2 * np.pi * times @ times + 1e-30)


def _smoothed(
    measured: np.ndarray, information: np.ndarray, steps: np.ndarray, slope_var: np.ndarray
) -> np.ndarray:
    """Each row as a line plus a random walk. The evidence picks the walk's
    variance, and whether there is a slope at all."""
    rows, length = measured.shape
    level = np.sum(information * measured, axis=1, keepdims=True) / information.sum(
        1, keepdims=True
    )
    measured = measured - level
    if length == 1:
        return level
    # A walk's precision matrix is tridiagonal, so one solve serves all rows and variances.
    stiffness = np.append(1 / np.diff(steps), 0) / _STEP_VARS[:, None, None]
    stiffness = np.minimum(
        stiffness, 1e7 * information.sum(axis=1, keepdims=True) * (stiffness > 0)
    )
    diagonal = information + stiffness + np.roll(stiffness, 1, axis=-1)
    series = np.stack([measured, np.broadcast_to(steps, measured.shape)])[:, None]
    right = np.broadcast_to(series * information, (2, *diagonal.shape))
    pivots, _, solved, _ = lapack.dptsv(
        diagonal.ravel(), -stiffness.ravel()[:-1], right.reshape(2, -1).T
    )
    solved = solved.T.reshape(right.shape)
    unexplained = information * (series - solved)
    misfit = np.sum(unexplained[0] * measured, axis=-1)
    along, size = unexplained[0] @ steps, np.maximum(unexplained[1] @ steps, 0)
    slopes = along / (size + 1 / slope_var)
    flat = np.log(stiffness[..., :-1]).sum(-1) - np.log(pivots.reshape(diagonal.shape)).sum(-1)
    flat -= misfit + 2 * _MOTION_COST * (_STEP_VARS[0] < _STEP_VARS)[:, None]
    sloped = flat + along * slopes - np.log1p(size * slope_var)
    has_slope, walk = np.divmod(np.concatenate([flat, sloped]).argmax(axis=0), len(_STEP_VARS))
    row = np.arange(rows)
    slope = slopes[walk, row] * has_slope
    return level + solved[0, walk, row] + slope[:, None] * (steps - solved[1, walk, row])
