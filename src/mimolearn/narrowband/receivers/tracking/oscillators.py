"""Each user's carrier offset, phase noise and gain, followed from symbol to symbol.

User k's equalized symbol is ``exp(a + j phase) x + noise``. Both a and the phase are a value with
a slope, and both of those take random steps. How large the steps are is unknown, so a bank of
Kalman filters runs, one for each guess, weighted by how well it predicts: the interacting multiple
model (IMM) filter of Blom and Bar-Shalom. Beside it, a two-state Markov chain takes a symbol that
fits no point as an outlier, and the noise's scale is learned.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .... import _kernels
from ...._checks import frozen, joined, parts
from ....inference.evidence import Alphabets, Evidence
from ....modulation import constellation_of
from ....state import USERS, Array, Fields, Sizes, require, saved

# For each member: the variance of its steps in value and in slope, the rms of its first slope, and
# its prior probability for the log-amplitude and for the phase. They span what radios do, closely
# enough that the nearest loses little.
_STEP_VAR, _SLOPE_STEP_VAR, _FIRST_SLOPE, *_PRIOR = np.array(
    [
        [0, 0, 0, 0.80, 0.40],  # still
        [0, 0, 1e-4, 0.01, 0.08],  # carrier offsets
        [0, 0, 6e-4, 0.01, 0.08],
        [0, 0, 4e-3, 0.01, 0.12],
        [3e-6, 0, 2e-3, 0.02, 0.05],  # phase noise, from 0.1 to 3 degrees a symbol
        [2e-5, 0, 2e-3, 1e-3, 0.05],
        [1e-4, 0, 2e-3, 1e-5, 0.05],
        [3e-4, 0, 2e-3, 1e-30, 0.04],
        [1e-3, 0, 2e-3, 1e-30, 0.01],
        [3e-3, 0, 2e-3, 1e-30, 0.001],
        [0, 1e-13, 2e-3, 0.02, 0.02],  # drift and motion
        [0, 1e-11, 2e-3, 0.03, 0.03],
        [0, 1e-10, 2e-3, 0.03, 0.03],
        [0, 1e-9, 2e-3, 0.03, 0.02],
        [0, 1e-8, 4e-3, 0.02, 0.015],
        [0, 1e-7, 2e-2, 5e-3, 0.003],
    ]
).T
_AMPLITUDE_SLOPES = 0.2  # of the phase's: a gain changes far more slowly than a phase turns
_AMPLITUDE_SLOPE_DECAY = 0.002  # each symbol, so that an unseen gain does not run away
_DRIVES = np.array(
    [
        [prior / prior.sum(), _STEP_VAR + 1e-10, _SLOPE_STEP_VAR + 1e-18, 0 * prior + decay]
        for prior, decay in zip(_PRIOR, (_AMPLITUDE_SLOPE_DECAY, 0), strict=True)
    ]
)
# Predicted error rates up to which decisions are a full guide, and from which they are none.
FULL_GUIDE, _NO_GUIDE = 0.15, 0.45
# A phase that moves by this many radians within a few symbols has jumped, and the jump might as
# well have been larger by a turn that leaves the constellation as it is.
_LEAST_JUMP, _JUMP_DOUBT, _JUMP_ROWS = 0.125, 0.5, 24


@cache
def _rates(symmetry: int) -> np.ndarray:
    """The kernel's constants, in the order of its `Rates`. All are tuned; chances are a symbol."""
    rates = [
        3e-5,  # the chance that another member takes over
        1e-5,  # that a run of outliers starts,
        0.05,  # and that it ends
        512,  # symbols over which are averaged: the noise's scale,
        128,  # the share of a symbol's information that an unsure decision hides,
        96,  # and the predicted error rate
        2 / symmetry,  # radians of error from which a slip to the next point follows
        8,  # the most symbols in one update of a bank,
        0.15,  # and the Kalman gain at which it comes sooner
        FULL_GUIDE,
        _NO_GUIDE,
        3e-4,  # the chance that a phase drifts off, where every decision errs;
        0.03,  # it is none up to this error rate
        _JUMP_ROWS,
        _LEAST_JUMP,
        4,  # standard deviations of the phase's usual corrections, which a jump must also pass
        16,  # symbols over which a rise of the noise is noticed,
        2,  # as errors of this multiple of their variance
        96,  # symbols after such errors in which corrections are not forgotten
        _JUMP_DOUBT,
        symmetry,
    ]
    return frozen(rates)


# In squared distances between points: noise that causes one error in 10^8, and how far a gain may
# stray from the one that the detector assumed.
_HARMLESS_VAR, _MOST_STRAYING = 0.015, 0.03
_OTHER_MEMBERS = 0.02  # the weight left to those whose steps the pilots did not show
_FIRST_GAIN_VAR = 3e-3  # of a gain that a channel estimate is meant to hold
_FIRST_CFO_ERROR = 1e-3  # radians a symbol, before the pilots narrow it
_FIRST_NOISE_ROWS = 16  # symbols that a new noise model's own scale counts for
_FIRST_SHARE = 0.05  # of information both seen and hidden: a half each, with little weight

# The layouts of the kernel's `Bank` and `Watch`.
_WEIGHT, _VALUE, _SLOPE, _VALUE_VAR, _CROSS_VAR, _SLOPE_VAR, _SLIP = range(7)
_BATCH = "count score information seen_share missing_share recent_misfit value slope variance"
_SCALARS = "noise_scale noise_rows outlier error_rate adrift swing usual_swing alert swing_rows"
_WATCH = np.dtype(
    [(name, float) for name in _SCALARS.split()]
    + [("batch", [(name, float) for name in _BATCH.split()], 2)]
)
_WATCHED = _WATCH.itemsize // 8


class Followed(NamedTuple):
    """What is known of T rows. All but `evidence` have shape (T, K)."""

    evidence: Evidence  # with the gains divided out
    gains: np.ndarray
    mean: np.ndarray  # of the posterior over the points,
    variance: np.ndarray
    outlier: np.ndarray  # the probability that the symbol fits no point,
    slip: np.ndarray  # and that the phase has slipped since the last pilots
    error_rate: np.ndarray  # predicted, over the last symbols


@saved(
    banks=Array(float, USERS, 2, 7, len(_STEP_VAR)),
    watches=Array(float, USERS, _WATCHED),
    trouble=Array(float, 1),
)
class Oscillators(NamedTuple):
    """The filters' state before the next symbol. It changes in place."""

    banks: np.ndarray  # by user, log-amplitude or phase, quantity and member
    watches: np.ndarray
    trouble: np.ndarray  # rises with each row that is loud or holds an outlier, and else falls

    @classmethod
    def at(cls, cfo: np.ndarray, time: float, step_var: float = 0) -> "Oscillators":
        """`time` symbols after the gains were 1. If any `cfo` is not 0, none is taken as exact."""
        banks = np.zeros((len(cfo), 2, 7, len(_STEP_VAR)))
        made = cls(banks, np.zeros((len(cfo), _WATCHED)), np.zeros(1))
        time -= 1  # the banks stand at their last update
        slopes = np.maximum(_FIRST_SLOPE, _FIRST_CFO_ERROR * cfo.any())
        slope_var = np.array([_AMPLITUDE_SLOPES * _FIRST_SLOPE, slopes]) ** 2
        banks[:, :, _WEIGHT] = _DRIVES[:, 0]
        if step_var:  # which the pilots showed for all users together
            near = np.abs(np.log10((_STEP_VAR + 1e-12) / step_var)) < 2 / 3
            weights = _DRIVES[1, 0] * (_OTHER_MEMBERS + near)
            banks[:, 1, _WEIGHT] = weights / weights.sum()
        banks[:, 1, _VALUE], banks[:, 1, _SLOPE] = cfo[:, None] * time, cfo[:, None]
        banks[:, :, _VALUE_VAR] = _FIRST_GAIN_VAR + _STEP_VAR * abs(time) + slope_var * time**2
        banks[:, :, _CROSS_VAR], banks[:, :, _SLOPE_VAR] = slope_var * time, slope_var
        made.watch["batch"]["seen_share"] = made.watch["batch"]["missing_share"] = _FIRST_SHARE
        made.restart_noise()
        return made

    @property
    def watch(self) -> np.ndarray:
        """`watches` by name."""
        return self.watches.view(_WATCH)[:, 0]

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> "Oscillators":
        banks = fields["banks"]
        is_shared = np.allclose(banks[:, :, _WEIGHT].sum(axis=-1), 1, rtol=0.01)
        is_signless = np.all(banks[:, :, [_WEIGHT, _SLOPE_VAR]] >= 0)
        require(is_shared and is_signless, "an oscillator's weights or variances are impossible")
        return cls(**fields)

    def copy(self) -> "Oscillators":
        return Oscillators(*(array.copy() for array in self))

    @property
    def cfo(self) -> np.ndarray:
        """In radians a symbol."""
        return np.vecdot(self.banks[:, 1, _WEIGHT], self.banks[:, 1, _SLOPE])

    @property
    def slip(self) -> np.ndarray:
        return np.vecdot(self.banks[:, 1, _WEIGHT], self.banks[:, 1, _SLIP])

    @property
    def error_rate(self) -> np.ndarray:
        return self.watch["error_rate"]

    @property
    def noise_scale(self) -> np.ndarray:
        return self.watch["noise_scale"]

    def log_gains(self, length: int) -> np.ndarray:
        """Predicted for the next rows, shape (length, K)."""
        value, slope = (
            np.vecdot(self.banks[:, :, _WEIGHT], self.banks[:, :, each])
            for each in (_VALUE, _SLOPE)
        )
        first = value + (self.watch["batch"]["count"] + 1) * slope
        return joined(first.ravel() + np.arange(length)[:, None] * slope.ravel())

    def phase_growth(self) -> tuple[np.ndarray, np.ndarray]:
        """(K,) a and b, such that the predicted phase's variance grows by a t + b t^2."""
        weight, _, _, _, cross_var, slope_var, _ = self.banks[:, 1].transpose(1, 0, 2)
        linear = np.vecdot(weight, np.sqrt(_STEP_VAR + 2 * np.abs(cross_var))) ** 2
        return linear, np.vecdot(weight, np.sqrt(slope_var)) ** 2 + 1e-30

    def follow(
        self,
        evidence: Evidence,
        sent: Alphabets | np.ndarray,
        assumed: tuple[np.ndarray, np.ndarray],
        loudness: np.ndarray,
        limits: np.ndarray,
        patience: float = np.inf,
        grace: int = 2**31,
    ) -> tuple[Followed, bool]:
        """Move past the rows, or stop early where `trouble` reaches `patience`.

        `sent` gives the points, or the (T, K) pilots. `evidence` was found with the `assumed`
        log-gains and gains, and each row's noise is `loudness` times what it says. `limits` are
        from `limits_for`. It also stops after `grace` rows if a gain strays from the assumed one,
        and says whether one did.
        """
        count, users = assumed[0].shape
        if isinstance(sent, Alphabets):
            points, spread = parts(sent.points)[None], sent.spread
            rates = _rates(constellation_of(spread.shape[1]).symmetry)
        else:
            points, spread = parts(sent).reshape(count, users, 2), np.zeros((users, 1))
            rates = _rates(1)
        z, precision, gains = evidence.z.copy(), np.empty_like(evidence.z), assumed[1].copy()
        precision[:] = evidence.precision
        mean, report = np.empty_like(gains), np.empty((4, count, users))
        done, strayed = _kernels.narrowband.follow_gains(
            self.banks, _DRIVES, self.watches, rates, points, spread, parts(assumed[0]),
            limits, loudness, self.trouble, patience, grace,
            z, precision, parts(gains), parts(mean), report,
        )  # fmt: skip
        corrected = Evidence(z[:done], precision[:done])
        return Followed(corrected, gains[:done], mean[:done], *report[:, :done]), strayed

    def jump(self, user: int, gain: complex, gain_var: float, noise_scale: float) -> None:
        """Take up a sudden change in a user's gain and noise."""
        change = np.log(gain)
        self.banks[user, :, _VALUE] += [[change.real], [change.imag]]
        self.banks[user, :, _VALUE_VAR] += gain_var
        watch = self.watch[user]
        watch["noise_scale"], watch["noise_rows"], watch["outlier"] = (
            noise_scale,
            _FIRST_NOISE_ROWS,
            0,
        )
        if abs(change.imag) > _LEAST_JUMP:
            self.doubt(user)

    def doubt(self, users: int | slice | np.ndarray) -> None:
        """These users' phases may have slipped."""
        self.banks[users, 1, _SLIP] = np.maximum(self.banks[users, 1, _SLIP], _JUMP_DOUBT)

    def take_amplitudes(self) -> np.ndarray:
        """Give up the gains' sizes, for the channel to hold."""
        values = np.vecdot(self.banks[:, 0, _WEIGHT], self.banks[:, 0, _VALUE])
        self.banks[:, 0, _VALUE] -= values[:, None]
        return np.exp(values.clip(-20, 20))

    def guidance(self, coarse: bool) -> np.ndarray:
        """From 0 to 1, how far each user's decisions can guide the channel's estimate."""
        rates = self.error_rate
        if coarse:
            rates = np.maximum(rates, rates.mean()) * 2
        return np.clip((_NO_GUIDE - rates) / (_NO_GUIDE - FULL_GUIDE), 0, 1)

    def share_slips(self) -> None:
        """If many users' phases may have jumped, the receiver's own oscillator may have."""
        swung = np.count_nonzero(np.abs(self.watch["swing"]) > _LEAST_JUMP * 0.7)
        if swung >= max(2, len(self.banks) / 3) and self.slip.max() >= _JUMP_DOUBT:
            self.doubt(slice(None))

    def retune(self, cfo: float) -> None:
        """Move all the users' offsets, so that their mean is this."""
        self.banks[:, 1, _SLOPE] += cfo - self.cfo.mean()
        self.doubt(slice(None))  # a phase means nothing across another offset

    def restart(self, users: np.ndarray) -> None:
        """Keep only the carrier offsets of the users in this mask, whose channels start anew."""
        fresh = Oscillators.at(self.cfo, 0)
        self.banks[users], self.watches[users] = fresh.banks[users], fresh.watches[users]

    def restart_noise(self) -> None:
        """The noise model is new, so its scale must be learned anew."""
        self.watch["noise_scale"], self.watch["noise_rows"] = 1, _FIRST_NOISE_ROWS

    def confirm(self) -> None:
        """Pilots have settled the phases."""
        self.banks[:, 1, _SLIP] = self.trouble[:] = 0
        for name in ("error_rate", "adrift", "swing", "alert"):
            self.watch[name] = 0
        linear, square = self.phase_growth()
        self.watch["usual_swing"] = linear + 2 * _JUMP_ROWS * square


def limits_for(alphabets: Alphabets, squared: np.ndarray, most_guidance: float) -> np.ndarray:
    """For each user, as the kernel's `Limits`. `squared` is the squared spacing of its points."""
    widest, guidance = alphabets.spread.max(axis=1), np.full(len(squared), most_guidance)
    return np.column_stack([_HARMLESS_VAR * squared, _MOST_STRAYING * squared, widest, guidance])
