"""The recommended receiver for a moving channel."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import finite, joined
from ....hardware import ADC
from ....inference.cells import Cells, checked_adc
from ....inference.detectors import GaussianEP, Model, QuantizedEP
from ....inference.evidence import Alphabets, Detection, Evidence
from ....inference.gain_curves import GainCurves
from ....modulation import Constellation
from ....state import (
    ANTENNAS,
    ROWS,
    USERS,
    Array,
    Fields,
    ListOf,
    Maybe,
    Number,
    Sizes,
    assembled,
    require,
    saved,
)
from ...frames import separating_rows
from ..base import Receiver, require_separable, training_pair
from ..hardware_aware.learning import Estimate
from ..hardware_aware.receiver import HardwareAwareReceiver
from ..hardware_aware.ring_search import find_unseen_rings, has_unseen_rings
from .kalman import LONGEST_BLOCK, SHORTEST_BLOCK, ChannelFilter

_START_PILOTS = 128  # few enough that the channel hardly moves under them
_ROUNDS = 3  # of EP, for each block of data
_LOCK_MEMORY = 96  # symbols over which the signs of lost lock are averaged
_MOST_SER = 0.3  # the predicted symbol error rate at which decisions stop being a guide
_GAIN_DRIFT = 1e-9  # variance that a gain curve's coefficients gain each symbol
# The rest are tuned. An error is a misfit past both this multiple of its expected variance, and
# this share of the squared distance between points. While rings are unseen, the test is stricter.
_MISFIT_VARIANCES, _MISFIT_SPACING = 3, 0.06
_EARLY_VARIANCES, _EARLY_SPACING = 2, 0.04
_GUESSING_VAR = 0.5  # of a unit-power user's estimates: past it, decisions are guesses
_FADED_POWER = 0.2  # of a unit-power user's estimates: under it, the user has faded away
_BLOCK_PHASE, _FINE_BLOCK_PHASE = 0.06, 0.03  # radians of Doppler rotation allowed in a block
_LONGEST_PILOT_BLOCK = 32
_RING_SYMBOLS, _CURVE_SYMBOLS = 128, 256  # gathered for the ring search, and for later updates


@saved(
    adc=Maybe(ADC),
    start_=Estimate,
    filter_=ChannelFilter,
    curves_=GainCurves,
    locked_users_=Array(bool, USERS),
    lock_alarms_=Array(float, 2, USERS),
    searching_rings_=bool,
    block_length_=Number(int, least=SHORTEST_BLOCK, most=LONGEST_BLOCK),
    block_samples_=Array(complex, ROWS, ANTENNAS),
    block_evidence_=Evidence,
    curve_evidence_=ListOf(Evidence),
)
class TrackingReceiver(Receiver):
    """A hardware-aware receiver that follows a moving channel from its own soft decisions.

    Give it every sample in order: pilots to `fit` and `partial_fit`, data to `track`. Decisions
    have no delay, memory is bounded, and how the data is split into calls does not matter.
    `detect`, `equalize` and `llr` give what tracking would, but leave the receiver where it was.

    Parameters
    ----------
    adc : ADC, optional
        The converters' settings; where they are coarse, their exact likelihood is used.

    Attributes
    ----------
    locked_ : bool
        False from when any user's decisions stop fitting the model until pilots restore it.
    locked_users_ : bool array, shape (K,)
    channel_ : complex array, shape (N, K)
    points_ : complex array, shape (K, order)
    doppler_ : array, shape (K,)
        Each user's rms Doppler shift, in cycles a symbol.
    """

    locked_users_: np.ndarray
    _alphabets: Alphabets
    block_samples_: np.ndarray  # the samples of the unfinished block
    block_evidence_: Evidence
    lock_alarms_: np.ndarray  # each user's recent misfit and predicted SER, as shares of the limits
    searching_rings_: bool  # until there is data enough to place the rings that pilots missed
    curve_evidence_: list[Evidence]  # the finished blocks that the gain curves have yet to learn

    def __init__(self, constellation: Constellation, adc: ADC | None = None) -> None:
        super().__init__(constellation)
        self.adc = checked_adc(adc)

    locked_ = property(lambda self: bool(self.locked_users_.all()))
    channel_ = property(lambda self: self._model(1).channel)
    points_ = property(lambda self: self._alphabets.points)
    point_spacing_ = property(lambda self: self._alphabets.spacing())
    doppler_ = property(lambda self: self.filter_.rate / (2 * np.pi))

    def with_adc(self, adc: ADC | None) -> Self:
        """An unfitted copy of this receiver, for samples from these converters."""
        return self._unfitted_copy(adc=checked_adc(adc))

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        received, pilots = training_pair(received, pilots)
        require_separable(pilots)
        # The start takes the channel as still, so it gets few pilots; the filter gets them all.
        window = separating_rows(pilots, max(_START_PILOTS, 4 * pilots.shape[1]))
        start = HardwareAwareReceiver(self.constellation, self.adc, detector="ep")
        self.start_ = start.fit(received[:window], pilots[:window]).estimate_
        self.antennas_, self.users_ = start.antennas_, start.users_
        self.filter_ = ChannelFilter(self.start_)
        self._features = self.start_.curves.point_features()
        self._set_curves(self.start_.curves)
        self.curve_evidence_ = []
        self.searching_rings_ = bool(has_unseen_rings(self._alphabets).any())
        self._take_pilots(received, pilots)
        return self

    def partial_fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        """Take the pilots that come next in time. Users whom they contradict are learned anew."""
        if not self.has_state():
            return self.fit(received, pilots)
        received, pilots = training_pair(
            received, pilots, self.antennas_, self.users_, allow_empty=True
        )
        if not len(pilots):
            return self
        self._finish_block()
        count = min(len(pilots), self.block_length_)
        evidence = self._detector(self._model(count), rounds=1)(received[:count])
        expected = self.curves_.amplify(pilots[:count]) / self._rms
        error = np.mean(np.abs(joined(evidence.z) - expected) ** 2, axis=0)
        contradicted = self._misfit(error, evidence.variance * (1 + 4 / count)) > 1
        # Decisions that were mere guesses leave the filter sure of a channel that is not there.
        guessed = (self.lock_alarms_.max(axis=0) > 1) & (evidence.variance > _GUESSING_VAR)
        self.filter_.forget(contradicted | guessed)
        self._take_pilots(received, pilots)
        return self

    def track(self, received: ArrayLike) -> np.ndarray:
        """(T, K) indices for the data that comes next in time; the receiver moves past it."""
        received = finite(self._shaped(received), "received")
        out = np.empty((len(received), self.users_), np.int64)
        for rows, evidence in self._follow(received):
            out[rows] = evidence.indices(self._alphabets)
        return out

    def track_all(self, received: ArrayLike) -> Detection:
        """As `track`, with the estimates and LLRs too."""
        received = finite(self._shaped(received), "received")
        pieces = [
            Detection.of(evidence, self._alphabets, self.constellation, received.dtype)
            for _, evidence in self._follow(received)
        ]
        return Detection(*map(np.concatenate, zip(*pieces, strict=True)))

    def detect(self, received: ArrayLike) -> np.ndarray:
        return copy.deepcopy(self).track(received)

    def detect_all(self, received: ArrayLike) -> Detection:
        return copy.deepcopy(self).track_all(received)

    def equalize(self, received: ArrayLike) -> np.ndarray:
        return self.detect_all(received).symbols

    def llr(self, received: ArrayLike) -> np.ndarray:
        return self.detect_all(received).llr

    def _follow(self, received: np.ndarray) -> Iterator[tuple[slice, Evidence]]:
        """Equalize up to each block's end, and learn from the block once the caller has decided."""
        first = 0
        while True:
            rows = slice(first, first + self.block_length_ - len(self.block_samples_))
            piece = received[rows].astype(complex, copy=False)
            evidence = self._separate(piece)
            yield rows, evidence
            self.block_samples_ = np.concatenate([self.block_samples_, piece])
            self.block_evidence_ = _stacked([self.block_evidence_, evidence])
            if len(self.block_samples_) == self.block_length_:
                self._finish_block()
            first = rows.stop
            if first >= len(received):
                return

    def _finish_block(self) -> None:
        if not len(self.block_samples_):
            return
        evidence = self.block_evidence_
        if self.searching_rings_:
            sent, sent_var, trusted, for_curves = *self._early_decisions(evidence), evidence
        else:
            sent, sent_var, trusted = self._soft_decisions(evidence)
            for_curves = Evidence(evidence.z, evidence.precision * trusted.repeat(2))
        self.filter_.update(self._observed(self.block_samples_), sent, sent_var, trusted)
        self.curve_evidence_.append(for_curves)
        period = _RING_SYMBOLS if self.searching_rings_ else _CURVE_SYMBOLS
        gathered = sum(len(each.z) for each in self.curve_evidence_)
        if gathered >= max(period, 4 * self.constellation.order):
            self._learn_curves()
        self._start_block()

    def _early_decisions(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Arguments for the filter's `update` while rings are unseen.

        A user whose symbols match no constellation point keeps its predicted channel.
        """
        sent = self._alphabets.points[np.arange(self.users_), evidence.indices(self._alphabets)]
        error = np.mean(np.abs(joined(evidence.z) - sent) ** 2, axis=0)
        fits = error < np.maximum(
            _EARLY_VARIANCES * evidence.variance, _EARLY_SPACING * self._spacing
        )
        return sent * self._rms * fits, np.zeros(self.users_), fits

    def _soft_decisions(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Arguments for the filter's `update`; also notes signs of lost lock."""
        alphabets, z = self._alphabets, joined(evidence.z)
        probabilities, _ = evidence.probabilities(alphabets)
        sent = (alphabets.points[:, None] @ probabilities)[:, 0].T
        power = np.vecdot(probabilities.mean(axis=2), np.abs(alphabets.points) ** 2)
        sent_var = np.maximum(power - np.mean(np.abs(sent) ** 2, axis=0), 0)
        error = np.mean(np.abs(z - sent) ** 2, axis=0) + sent_var
        misfit = self._misfit(error, evidence.variance)
        predicted_ser = 1 - probabilities.max(axis=1).mean(axis=1)
        alarms = np.stack([misfit, predicted_ser / _MOST_SER])
        weight = min(len(sent) / _LOCK_MEMORY, 1)
        self.lock_alarms_ = self.lock_alarms_ + weight * (alarms - self.lock_alarms_)
        self.locked_users_ = self.locked_users_ & (self.lock_alarms_.max(axis=0) < 1)
        # A user who has faded away keeps its predicted channel, and may resume after a short fade.
        trusted = self.locked_users_ & (misfit < 1)
        usable = self._rms * (trusted | (np.vecdot(z.T, z.T).real > _FADED_POWER * len(z)))
        return sent * usable, sent_var * usable**2, trusted

    def _misfit(self, error: np.ndarray, noise_var: np.ndarray) -> np.ndarray:
        """Above 1 where a squared error is both unexplained and large enough to cause errors."""
        expected = noise_var + self._mean_spread
        return error / np.maximum(_MISFIT_VARIANCES * expected, _MISFIT_SPACING * self._spacing)

    def _take_pilots(self, received: np.ndarray, pilots: np.ndarray) -> None:
        sent, first = self.curves_.amplify(pilots), 0
        everyone = np.ones(self.users_, bool)
        while first < len(sent):
            length = min(self.filter_.block_length(_FINE_BLOCK_PHASE), _LONGEST_PILOT_BLOCK)
            rows = slice(first, first + length)
            self.filter_.update(
                self._observed(received[rows]), sent[rows], 0.0 * everyone, everyone
            )
            first = rows.stop
        self.locked_users_, self.lock_alarms_ = self.filter_.known(), np.zeros((2, self.users_))
        self._start_block()

    def _learn_curves(self) -> None:
        z, precision = _stacked(self.curve_evidence_)
        self.curve_evidence_ = []
        evidence = Evidence(z, precision + 1e-9)
        curves = self.curves_
        if self.searching_rings_:
            curves, self.searching_rings_ = find_unseen_rings(curves, evidence), False
        else:
            probabilities, _ = evidence.probabilities(self._alphabets)
            weight = (precision[:, ::2] + precision[:, 1::2]).T / (4 * self._rms[:, None] ** 2)
            moments = np.stack([weight, weight * joined(z).T * self._rms[:, None]], axis=-1)
            sums = probabilities @ moments
            curves = curves.observed(self._features, sums[..., 0].real, sums[..., 1])
        drift = _GAIN_DRIFT * len(z) * np.eye(curves.covariance.shape[-1])
        self._set_curves(curves._replace(covariance=curves.covariance + drift))

    def _set_curves(self, curves: GainCurves) -> None:
        self.curves_ = curves
        self._alphabets, self._rms = curves.alphabets(self._features)
        self._spacing = self.point_spacing_**2
        self._mean_spread = self._alphabets.spread.mean(axis=1)

    def _start_block(self) -> None:
        # The detector holds the channel still for a block; denser points allow less motion.
        phase = _BLOCK_PHASE if self.constellation.order <= 16 else _FINE_BLOCK_PHASE
        self.block_length_ = self.filter_.block_length(phase)
        self._separate = self._detector(self._model(self.block_length_), _ROUNDS)
        self.block_samples_ = np.empty((0, self.antennas_), complex)
        self.block_evidence_ = Evidence(*np.empty((2, 0, 2 * self.users_)))

    def _model(self, length: int) -> Model:
        channel, offset, noise_var = self.filter_.prediction(length, self._rms**2)
        return self.start_.on_all_antennas(
            channel * self._rms[:, None], offset, noise_var, self._alphabets
        )

    def _detector(self, model: Model, rounds: int) -> GaussianEP | QuantizedEP:
        cells = Cells.of(self.adc, self.antennas_) if self.start_.cells else None
        return GaussianEP(model, rounds) if cells is None else QuantizedEP(model, rounds, cells)

    def _observed(self, received: np.ndarray) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        return self.start_.edges(received) if self.start_.cells else self.start_.samples(received)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        sizes.agree(ROWS, len(fields["block_evidence_"].z), "the block's evidence")
        require(sizes[ROWS] < fields["block_length_"], "the block is overfull")
        tracker = assembled(cls, fields)
        tracker._features = tracker.curves_.point_features()
        tracker._set_curves(tracker.curves_)
        tracker._separate = tracker._detector(tracker._model(tracker.block_length_), _ROUNDS)
        return tracker


def _stacked(pieces: list[Evidence]) -> Evidence:
    return Evidence(*map(np.concatenate, zip(*pieces, strict=True)))
