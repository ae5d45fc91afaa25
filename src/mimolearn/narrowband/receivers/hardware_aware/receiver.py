"""The recommended receiver for a channel that holds still."""

import copy
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import complex_matrix, joined, whole_number
from ....errors import InputError
from ....hardware import ADC
from ....inference.cells import Cells, checked_adc, known_bias
from ....inference.detectors import Detector, needs_propagation
from ....inference.evidence import Detection, Evidence
from ....inference.lock import Verdict, judged
from ....inference.model import LinearDetector, Model
from ....inference.propagation import MOST_ROUNDS, GaussianEP
from ....inference.quantized_propagation import QuantizedEP
from ....modulation import Constellation
from ....state import Choice, Maybe, Number, saved
from ...frames import separating_rows
from ..base import LinearForm, contradicted_users, in_radians, require_separable, training_pair
from ..tracking.receiver import TrackingReceiver
from ..tracking.startup import Opening
from .base import ROUNDS, ModelReceiver
from .learning import Estimate
from .pilots import fit_pilots
from .refinement import BLOCK, refined
from .ring_search import find_unseen_rings, has_unseen_rings
from .unknowns import FEWEST_ROWS, SPARE_ROWS, Unknowns, until_silence

_KEPT_PILOTS = 128  # the last ones, from which a tracker can start
_CLEAR_ERROR = 0.02  # in squared point spacings: noise that causes one error in a million
_LOOKAHEAD_FACTOR = 4  # over a tracker's, since a still model holds for longer


@saved(
    detector=Choice("auto", "lmmse", "ep"),
    rounds=Maybe(ROUNDS),
    detector_=Choice("lmmse", "ep"),
    estimate_=Estimate,
    lookahead_=Number(int, least=0, most=BLOCK),
    last_pilots_=Maybe(Opening),
    tracker_=Maybe(TrackingReceiver),
)
class HardwareAwareReceiver(ModelReceiver):
    """Learns the channel, each antenna's noise and offset, and each user's distorted points.

    It takes them as still, which is fast, for as long as the samples agree. If the pilots or the
    data show a carrier offset, phase noise, motion or a new interferer, a `TrackingReceiver` takes
    over from the start of that call. Time then matters: `detect` is for the data that comes next,
    and `track` also moves past it.

    Parameters
    ----------
    adc : ADC, optional
        The converters' settings. Where they are coarse, both learning and detection then use
        their exact likelihood.
    detector : "auto", "lmmse" or "ep"
        By default, expectation propagation (EP) where LMMSE would make errors and the converters
        are coarse or the users interfere. `detector_` says which is in use.
    rounds : int, optional
        Of EP: by default 10, or 5 with the converters' likelihood.

    Attributes
    ----------
    tracker_ : TrackingReceiver or None
        The one that has taken over.
    lookahead_ : int
        The rows of data from which it will learn what the pilots did not show; usually 0.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel, amplifier=ml.Saleh(0))
    >>> link = uplink.start(snr_db=20, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.HardwareAwareReceiver(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    estimate_: Estimate
    last_pilots_: Opening | None  # format 1 has none, and so stays still
    tracker_: TrackingReceiver | None
    detector_: str

    def __init__(
        self,
        constellation: Constellation,
        adc: ADC | None = None,
        *,
        detector: Literal["auto", "lmmse", "ep"] = "auto",
        rounds: int | None = None,
    ) -> None:
        super().__init__(constellation)
        if detector not in ("auto", "lmmse", "ep"):
            raise InputError(f"detector must be 'auto', 'lmmse' or 'ep', got {detector!r}")
        self.adc, self.detector = checked_adc(adc), detector
        self.rounds = None if rounds is None else whole_number(rounds, "rounds", most=MOST_ROUNDS)

    def with_adc(self, adc: ADC | None) -> Self:
        """An unfitted copy of this receiver, for samples from these converters."""
        return self._unfitted_copy(adc=checked_adc(adc))

    @property
    def follows_carrier(self) -> bool:
        return not self.has_state() or self.last_pilots_ is not None

    channel_ = property(
        lambda self: self.tracker_.channel_ if self.tracker_ else self.model_.channel
    )
    points_ = property(
        lambda self: self.tracker_.points_ if self.tracker_ else self.model_.alphabets.points
    )

    @property
    def carrier_offset_(self) -> np.ndarray:
        return np.zeros(self.users_) if self.tracker_ is None else self.tracker_.carrier_offset_

    def fit(
        self, received: ArrayLike, pilots: ArrayLike, *, carrier_offset: float | None = None
    ) -> Self:
        """Learn afresh from (T, N) samples of the (T, K) `pilots`.

        `carrier_offset`, in cycles a symbol, is about the users' common one, if known.
        """
        received, pilots = training_pair(received, pilots)
        require_separable(pilots)
        order, antennas, cfo = (
            self.constellation.order,
            received.shape[1],
            in_radians(carrier_offset),
        )
        bias, cells = known_bias(self.adc, antennas), Cells.of(self.adc, antennas)
        fit = fit_pilots(order, received, pilots, bias, cfo)
        if cells is not None and self.detector != "lmmse" and fit.needs(cells):
            model = fit.estimate.model()
            # At 1 bit, distortion is so far from Gaussian that no margin makes LMMSE safe.
            always = self.detector == "ep" or cells.mostly_within(1)
            if always or needs_propagation(model, LinearDetector(model), True):
                fit = fit.behind(cells)
        # An offset that the pilots hid shows as a contradiction, and then the tracker finds it.
        unknowns = Unknowns.of(fit)._replace(offsets=False, motion=False)
        kept = slice(-separating_rows(pilots[::-1], max(_KEPT_PILOTS, 4 * pilots.shape[1])), None)
        self.last_pilots_ = Opening(
            order, received[kept].copy(), pilots[kept].copy(), cfo, received[:0].copy()
        )
        self.tracker_, self.lookahead_ = (
            None,
            min(_LOOKAHEAD_FACTOR * unknowns.lookahead, BLOCK),
        )
        self._adopt(fit.estimate)
        # Behind coarse converters, EM would only confirm whatever such pilots left wrong.
        if fit.phases.cfo.any() or (unknowns.noise and fit.estimate.cells is not None):
            self._hand_over()
        return self

    def pass_pilots(
        self, received: ArrayLike, pilots: ArrayLike, *, carrier_offset: float | None = None
    ) -> Self:
        """Move past later pilots. A still model learns nothing from them."""
        if tracker := self.tracker_ or (self._hand_over() if carrier_offset else None):
            tracker.partial_fit(received, pilots, carrier_offset=carrier_offset)
        return self

    def contradicted_by(self, received: ArrayLike, pilots: ArrayLike) -> np.ndarray:
        if self.tracker_ is not None:
            return self.tracker_.contradicted_by(received, pilots)
        received, pilots = training_pair(received, pilots, self.antennas_, self.users_)
        linear, curves = LinearDetector(self.model_), self.estimate_.curves
        sent = curves.amplify(pilots) / curves.alphabets(curves.point_features())[1]
        return contradicted_users(joined(linear(received).z), sent, linear.variance)

    def refine(self, received: ArrayLike) -> Self:
        """Learn further from (T, N) samples of unknown data, by expectation maximisation (EM).

            y[t] = sum over k of h_k g_k(|x[t, k]|) x[t, k] + d + noise

        The symbols x are the hidden variables. The E step detects them, which gives each one's
        posterior over the constellation. The M step fits the channels h, gain curves g, offsets d
        and noise to the sufficient statistics expected under those posteriors, plus the statistics
        of the pilots and of earlier calls. So nothing is forgotten, and memory does not grow.
        """
        received = complex_matrix(self._shaped(received), "received", "time, antennas")
        if self.tracker_ is None and len(received):
            self._refine(received)
        if self.tracker_ is not None:
            self.tracker_.refine(received)
        return self

    def track(self, received: ArrayLike) -> np.ndarray:
        """As `detect`, for the data that comes next in time; the receiver moves past it."""
        received = self._shaped(received)
        still = self._still(received)
        return self._tracker().track(received) if still is None else still[1]

    def track_all(self, received: ArrayLike) -> Detection:
        """As `track`, with the estimates and LLRs too."""
        received = self._shaped(received)
        if (still := self._still(received)) is None:
            return self._tracker().track_all(received)
        evidence, indices, lost = still
        llr, alphabets = self._llr_of(received, evidence, indices), self.model_.alphabets
        found = Detection.of(evidence, alphabets, self.constellation, received.dtype, indices, llr)
        found.lost = lost
        return found

    def detect(self, received: ArrayLike) -> np.ndarray:
        return HardwareAwareReceiver.track(self._stand_in(), received)

    def detect_all(self, received: ArrayLike) -> Detection:
        return self._stand_in().track_all(received)

    def equalize(self, received: ArrayLike) -> np.ndarray:
        received, receiver = self._shaped(received), self._stand_in()
        if (still := receiver._still(received)) is None:
            return receiver._tracker().track_all(received).symbols
        symbols = still[0].symbols(receiver.model_.alphabets, self.constellation, still[1])
        return symbols.astype(received.dtype, copy=False)

    def llr(self, received: ArrayLike) -> np.ndarray:
        received, receiver = self._shaped(received), self._stand_in()
        if (still := receiver._still(received)) is None:
            return receiver._tracker().track_all(received).llr
        return receiver._llr_of(received, *still[:2])

    def linear_form(self) -> LinearForm | None:
        if not (self.has_state() and self._decides_as(HardwareAwareReceiver)):
            return None
        form = None if self.tracker_ or self.lookahead_ else self._linear_form()
        return form and replace(form, needs_still=True)

    def _stand_in(self) -> Self:
        """A copy that may move on."""
        made = copy.copy(self)
        if self.has_state():
            made.tracker_ = copy.deepcopy(self.tracker_)
        return made

    def _tracker(self) -> TrackingReceiver:
        assert self.tracker_ is not None
        return self.tracker_

    def _still(self, received: np.ndarray) -> tuple[Evidence, np.ndarray, np.ndarray] | None:
        """The still model's evidence, indices and marks; None if the tracker must decide."""
        if self.tracker_ is None and self.lookahead_ and len(received) >= FEWEST_ROWS:
            head = complex_matrix(received[: self.lookahead_], "received", "time, antennas")
            if not self._proves_linear(head):
                self._refine(head)
        if self.tracker_ is not None:
            return None
        evidence, indices, verdict = self._judged(received)
        return None if verdict.suspect and self._hand_over() else (evidence, indices, verdict.lost)

    def _proves_linear(self, received: np.ndarray) -> bool:
        """Adopt linear amplifiers if they leave every decision clear, which spares refining."""
        if self.estimate_.spare_rows < SPARE_ROWS or self.estimate_.cells is not None:
            return False
        evidence, alphabets = self._detector(received), self.model_.alphabets
        errors = (
            joined(evidence.z)
            - alphabets.points[np.arange(self.users_), evidence.indices(alphabets)]
        )
        if np.any(np.mean(np.abs(errors) ** 2, axis=0) > _CLEAR_ERROR * self.point_spacing_**2):
            return False
        curves = self.estimate_.curves.nearly_linear(has_unseen_rings(alphabets))
        self._adopt(replace(self.estimate_, curves=curves))
        self.lookahead_ = 0
        return True

    def _judged(self, received: np.ndarray) -> tuple[Evidence, np.ndarray, Verdict]:
        evidence, alphabets = self._detector(received), self.model_.alphabets
        indices = evidence.indices(alphabets)
        enhancement = self._detector.enhancement if self.detector_ == "ep" else 1.0
        verdict = judged(
            joined(evidence.z),
            indices,
            alphabets,
            self.point_spacing_,
            evidence.variance,
            enhancement,
        )
        dropped = not received[:, 0].all() and not received.any(axis=1).all()
        return evidence, indices, verdict._replace(suspect=verdict.suspect or dropped)

    def _refine(self, received: np.ndarray) -> None:
        estimate = self.estimate_
        if self.lookahead_:
            evidence = self._detector(received[:BLOCK])
            z = joined(evidence.z)
            if (heard := until_silence(z)) < len(z):
                received = received[:heard]
            self._adopt(
                replace(
                    estimate,
                    curves=find_unseen_rings(
                        estimate.curves,
                        has_unseen_rings(self.model_.alphabets),
                        z[:heard],
                        evidence.variance,
                    ),
                )
            )
        # EM would take what contradicts the model for noise.
        if not (self._judged(received)[2].suspect and self._hand_over()):
            self._adopt(refined(self.estimate_, self._detection, received))
            self.lookahead_ *= len(received) < max(FEWEST_ROWS, 4 * self.constellation.order)

    def _hand_over(self) -> TrackingReceiver | None:
        if (last := self.last_pilots_) is not None:
            rounds = 1 if self.detector == "lmmse" else self.rounds or 5
            adc = self.adc if self.detector != "lmmse" else None
            offset = None if last.cfo is None else last.cfo / (2 * np.pi)
            self.tracker_ = TrackingReceiver(self.constellation, adc, rounds=rounds)
            self.tracker_.fit(last.received, last.pilots, carrier_offset=offset)
            self.lookahead_ = self.tracker_.lookahead_
        return self.tracker_

    def _adopt(self, estimate: Estimate) -> None:
        self._use(*self._detection(estimate))
        self.estimate_ = estimate
        self.detector_ = "lmmse" if isinstance(self._detector, LinearDetector) else "ep"

    def _detection(self, estimate: Estimate) -> tuple[Model, Detector]:
        model = estimate.model(sparse=True)
        cells = Cells.of(self.adc, len(estimate.live))
        if estimate.cells is not None and cells is not None:
            return model, QuantizedEP(model, self.rounds or 5, cells)
        linear = LinearDetector(model)
        if self.detector == "ep" or (
            self.detector == "auto" and needs_propagation(model, linear, False)
        ):
            return model, GaussianEP(model, self.rounds or 10)
        return model, linear
