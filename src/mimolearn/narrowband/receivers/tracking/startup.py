"""Starting the tracker: from the pilots, and from the first data for what they leave unknown."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...._checks import joined
from ....hardware import ADC
from ....inference.cells import Cells, known_bias
from ....inference.evidence import Alphabets, Evidence
from ....inference.gain_curves import GainCurves
from ....inference.model import LinearDetector
from ....modulation import constellation_of
from ....state import ANTENNAS, POINTS, ROWS, USERS, Array, Maybe, Number, Size, saved
from ...frames import separating_rows
from ..hardware_aware.carriers import blind_offset
from ..hardware_aware.pilots import PilotFit, fit_pilots
from ..hardware_aware.ring_search import find_unseen_rings
from ..hardware_aware.unknowns import Unknowns, mean_if_proven, until_silence
from .block import Rows
from .loop import MOST_SER, Loop
from .oscillators import FULL_GUIDE
from .pilots import started

_START_PILOTS = 128  # few enough that the channel hardly moves under them
_SCOUT_GAIN_STD = 0.2  # a loop that takes a distorted constellation as linear errs by about this
_CURVE_PROOF = 0.02  # nats a symbol by which a bent curve must track better than a linear one
_EXPLAINED, _CLEAR = 2, 0.003  # times the noise, and the errors, under which points are right
_MISSED_OFFSET = 2e-3  # radians a symbol: worth fitting the pilots again
_MOST_HIDDEN = 16  # the factor by which pilots may be noisier than they seem
_HOPELESS_VAR = 0.3  # in squared point spacings
_UNKNOWN_NOISE = 0.01  # of a guessed noise: the least that the ring search allows
_PILOTS = Size("pilots", local=True)


@saved(
    order=POINTS,
    received=Array(complex, _PILOTS, ANTENNAS),
    pilots=Array(complex, _PILOTS, USERS),
    cfo=Maybe(Number(float, least=-np.pi, most=np.pi)),
    data=Array(complex, ROWS, ANTENNAS),
    tried=Number(int, least=0),
)
class Opening(NamedTuple):
    """The first pilots and data, which are kept until the start is settled."""

    order: int
    received: np.ndarray
    pilots: np.ndarray
    cfo: float | None  # common to the users, in radians a symbol, if the caller knows it
    data: np.ndarray
    tried: int = 0  # the rows of data that the present loop was started from

    def start(self, adc: ADC | None, rounds: int) -> tuple[Loop, Unknowns]:
        """A loop that is just past the pilots, and what those alone leave unknown."""
        bias = known_bias(adc, self.received.shape[1])
        fit = self._fit(adc, bias, self.cfo)
        unknowns = Unknowns.of(fit)
        if unknowns.offsets and (mean := mean_if_proven(self.data - bias, self.data)) is not None:
            bias = bias + mean
            fit = self._fit(adc, bias, self.cfo)
        if unknowns.noise and len(self.data):  # so few pilots hardly show an offset either
            z = joined(LinearDetector(fit.estimate.model())(self.data).z)
            if cfo := blind_offset(z, fit.phases.cfo.mean(), constellation_of(self.order).symmetry):
                fit = self._fit(adc, bias, cfo)
        start = _Start(fit, np.ones(self.pilots.shape[1]), rounds)
        if len(self.data) and (unknowns.noise or unknowns.rings.any() or unknowns.motion):
            start = self._settled(start, unknowns, lambda cfo: self._fit(adc, bias, cfo))
        wide, start = start.fit.estimate.curves, start.nearly_linear(unknowns.rings)
        if unknowns.rings.any() and len(self.data):
            start = start.with_curves(self._rings(start, wide, unknowns))
        return started(start.fit, self.received, self.pilots, rounds, start.hidden), unknowns

    def _fit(self, adc: ADC | None, bias: np.ndarray, cfo: float | np.ndarray | None) -> PilotFit:
        """It takes the channel as still, so it gets few pilots; the loop gets them all."""
        # Over part of a chirp's period, an echo looks like motion.
        least = _START_PILOTS * (
            2 if np.allclose(np.abs(self.pilots), abs(self.pilots[0, 0])) else 1
        )
        rows = slice(separating_rows(self.pilots, max(least, 4 * self.pilots.shape[1])))
        fit = fit_pilots(self.order, self.received[rows], self.pilots[rows], bias, cfo)
        cells = Cells.of(adc, len(bias))
        return fit.behind(cells) if cells is not None and fit.needs(cells) else fit

    def _settled(
        self, start: "_Start", unknowns: Unknowns, refit: Callable[[np.ndarray], PilotFit]
    ) -> "_Start":
        """With the offsets and the noise that a run through the data shows."""
        start = start._replace(hidden=start.hidden * min(start.fit.repeats, _MOST_HIDDEN))
        scout, rows = self._scouted(start.nearly_linear(unknowns.rings))
        if start.fit.is_odd and _unexplained(rows, np.inf).any():
            # An echo, a tone or distortion that repeats with the pilots can pass for motion.
            other = start._replace(
                fit=refit(np.full(len(start.hidden), np.median(start.fit.phases.rough)))
            )
            again = self._scouted(other.nearly_linear(unknowns.rings))
            if _fit_of(again[1], again[0].alphabets).sum() > _fit_of(rows, scout.alphabets).sum():
                start, (scout, rows) = other, again
        fit, followed = start.fit, scout.block.oscillators
        variance = np.median(2 / rows.followed.evidence.precision[:, ::2], axis=0)
        hidden = np.clip(variance / LinearDetector(fit.estimate.model()).variance, 1, _MOST_HIDDEN)
        change = (followed.cfo - fit.phases.cfo) * (followed.error_rate < MOST_SER)
        if np.abs(change).max() > _MISSED_OFFSET:
            fit = refit(fit.phases.cfo + change)
        if unknowns.noise:
            fit = fit._replace(estimate=fit.estimate.with_noise(scout.filter.noise))
        return start._replace(fit=fit, hidden=start.hidden * hidden)

    def _scouted(self, start: "_Start") -> tuple[Loop, Rows]:
        """A loop that has been through the data, and what it made of that."""
        loop = started(start.fit, self.received, self.pilots, start.rounds, start.hidden)
        rows = Rows.joined([rows for rows, _ in loop.follow(self.data)])
        loop.finish_block()
        return loop, rows

    def _rings(self, start: "_Start", wide: GainCurves, unknowns: Unknowns) -> GainCurves:
        """Each user's best curve: nearly linear as in `start`, or one of the `wide` prior's.

        Clusters are searched for in the data as a still receiver sees it, which keeps the pilots'
        gain, and as a loop does, which follows the phase but lets the gain drift. Only a run from
        the pilots shows which curve agrees with both them and the data.
        """
        fit = start.fit
        best, model, rows = fit.estimate.curves, fit.estimate.model(), self._scouted(start)[1]
        most, followed = _fit_of(rows, model.alphabets), joined(rows.followed.evidence.z)
        usable = (rows.loudness == 1) & (np.arange(len(followed)) < until_silence(followed))
        fitting = usable & (rows.followed.outlier.max(axis=1) < 0.5)
        times = np.arange(len(followed)) + len(self.pilots) - (len(fit.kept) - 1) / 2
        still = joined(LinearDetector(model)(self.data).z)
        still *= np.exp(-1j * np.outer(times, fit.phases.cfo))
        early = usable & (np.cumsum(usable) <= len(usable) / 2)
        alone = 1 / model.noise.energies(np.ascontiguousarray(model.channel.T)).clip(1e-30)
        least_var = alone * (_UNKNOWN_NOISE if unknowns.noise else 1)
        # In more noise than this, no curve would bring the error rate under MOST_SER.
        hopeful = unknowns.rings & (least_var < _HOPELESS_VAR * model.alphabets.spacing() ** 2)
        for z, gain_std in (
            (followed[fitting if fitting.sum() > len(usable) / 2 else usable], _SCOUT_GAIN_STD),
            (still[usable], 0),
            (still[early], 0),
        ):
            if not (open_users := _unexplained(rows, least_var) & hopeful).any():
                break
            found = find_unseen_rings(wide, open_users, z, least_var, gain_std)
            if (bent := open_users & (found.precision < fit.estimate.curves.precision)).any():
                found = found.where(bent, best)
                again = self._scouted(start.with_curves(found))[1]
                fits = (
                    _fit_of(again, found.alphabets(found.point_features())[0]) - _CURVE_PROOF * bent
                )
                better = bent & (fits > most) & (again.followed.error_rate.mean(axis=0) < MOST_SER)
                best, most = found.where(better, best), np.where(better, fits, most)
                rows = again if np.all(better == bent) else rows
        return best


def _unexplained(rows: Rows, least_var: np.ndarray | float) -> np.ndarray:
    """The users whose symbols leave any doubt about their points."""
    followed = rows.followed
    errors = np.mean(np.abs(joined(followed.evidence.z) - followed.mean) ** 2, axis=0)
    doubts = followed.outlier.mean(axis=0) + followed.slip[-1] + followed.error_rate.mean(axis=0)
    return (errors > _EXPLAINED * least_var) | (doubts > _CLEAR)


class _Start(NamedTuple):
    """Arguments of `started`."""

    fit: PilotFit
    hidden: np.ndarray
    rounds: int

    def with_curves(self, curves: GainCurves) -> "_Start":
        return self._replace(
            fit=self.fit._replace(estimate=replace(self.fit.estimate, curves=curves))
        )

    def nearly_linear(self, users: np.ndarray) -> "_Start":
        return self.with_curves(self.fit.estimate.curves.nearly_linear(users))


def _fit_of(rows: Rows, alphabets: Alphabets) -> np.ndarray:
    """Each user's mean log-likelihood, over that of Gaussian symbols; outliers count as those."""
    z, precision = rows.followed.evidence
    fits = np.empty(len(alphabets.points))
    for user in range(len(fits)):
        own = (rows.followed.outlier[:, user] < 0.5) & (rows.loudness == 1)
        columns = slice(2 * user, 2 * user + 2)
        evidence = Evidence(z[own, columns].copy(), precision[own, columns].copy())
        points = Alphabets(*(each[user : user + 1] for each in alphabets))
        power = 2 * np.sum(evidence.z**2) / max(evidence.z.size, 1) + 1e-30
        gaussian = -np.log(power / (2 * points.points.size)) - 1  # on the kernel's scale
        fits[user] = evidence.probabilities(points)[1][0] - own.sum() * gaussian
    # Points that fit only after a jump of the phase are wrongly labelled.
    return fits / len(z) - rows.followed.slip[-1] * (rows.followed.error_rate[-1] < FULL_GUIDE)
