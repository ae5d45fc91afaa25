"""The recommended receiver for a moving channel."""

import copy
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import complex_matrix, finite, whole_number
from ....hardware import ADC
from ....inference.cells import checked_adc
from ....inference.coarse_llrs import limited_llr
from ....inference.detectors import error_variance
from ....inference.evidence import Detection, Evidence
from ....inference.propagation import MOST_ROUNDS
from ....inference.quantized_propagation import QuantizedEP
from ....modulation import Constellation
from ....state import ANTENNAS, ROWS, USERS, Array, Maybe, Number, saved
from ..base import (
    Receiver,
    contradicted_users,
    in_radians,
    require_separable,
    separable,
    training_pair,
)
from ..hardware_aware.base import ROUNDS
from ..hardware_aware.unknowns import FEWEST_ROWS
from .block import Rows
from .loop import Loop
from .marks import doubts_of, marked_from_onset, marks_of
from .pilots import mend_gains, resume, retune, seen_pilots
from .startup import Opening

_RESTART_PILOTS = 3  # for each user: with so many, a start anew beats mending every channel
_RUN = 64  # pilots in a row that settle whether they contradict the model
_STALE_NOISE = 4  # the factor by which the noise under pilots may differ from its model


@saved(before=Loop, received=Array(complex, ROWS, ANTENNAS), pilots=Array(complex, ROWS, USERS))
class _Run(NamedTuple):
    """The pilots since the last data, and the loop as it was before them."""

    before: Loop
    received: np.ndarray
    pilots: np.ndarray


@saved(
    adc=Maybe(ADC),
    rounds=ROUNDS,
    loop_=Loop,
    opening_=Maybe(Opening),
    run_=Maybe(_Run),
    lookahead_=Number(int, least=0, most=2**12),
)
class TrackingReceiver(Receiver):
    """A hardware-aware receiver that follows a moving channel from its own soft decisions.

    It also follows each user's carrier offset, phase noise and gain, and interferers that come and
    go. Give it every sample in order: pilots to `fit` and `partial_fit`, data to `track`. Decisions
    have no delay, memory is bounded, and how the data is split into calls does not matter, except
    that the first `lookahead_` rows are decided best if they come in one call.
    `detect`, `equalize` and `llr` give what tracking would, but leave the receiver where it was.

    Parameters
    ----------
    adc : ADC, optional
        The converters' settings; where they are coarse, their exact likelihood is used.
    rounds : int
        Of expectation propagation.

    Attributes
    ----------
    locked_ : bool
        False while any user's decisions do not fit the model, and from a possible phase slip until
        the next pilots.
    locked_users_ : bool array of shape (K,)
    channel_ : complex array of shape (N, K)
    points_ : complex array of shape (K, order)
    doppler_ : array of shape (K,)
        Each user's rms Doppler shift, in cycles a symbol.
    carrier_offset_ : array of shape (K,)
        In cycles a symbol. It includes the mean Doppler shift.
    lookahead_ : int
        The rows of data from which it will learn what the pilots did not show; usually 0.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel, carrier_offset=0.001)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.TrackingReceiver(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.track(data.received) != data.indices).sum())
    0
    """

    loop_: Loop
    opening_: Opening | None
    run_: _Run | None

    follows_carrier = True

    def __init__(
        self, constellation: Constellation, adc: ADC | None = None, *, rounds: int = 3
    ) -> None:
        super().__init__(constellation)
        self.adc, self.rounds = checked_adc(adc), whole_number(rounds, "rounds", most=MOST_ROUNDS)

    locked_ = property(lambda self: bool(self.locked_users_.all()))
    locked_users_ = property(lambda self: self.loop_.locked)
    points_ = property(lambda self: self.loop_.alphabets.points)
    point_spacing_ = property(lambda self: self.loop_.alphabets.spacing())
    carrier_offset_ = property(lambda self: self.loop_.block.oscillators.cfo / (2 * np.pi))

    @property
    def channel_(self) -> np.ndarray:
        gains = np.exp(self.loop_.block.oscillators.log_gains(1)[0])
        return self.loop_.model(1, gains).channel * gains

    @property
    def doppler_(self) -> np.ndarray:
        return np.hypot(self.loop_.filter.rate / (2 * np.pi), self.carrier_offset_)

    @property
    def error_var_(self) -> np.ndarray:  # type: ignore[override]
        model = self.loop_.block.model._replace(channel=self.channel_)
        variance = error_variance(model, self.loop_.detector(model, self.rounds))
        return variance * self.loop_.block.oscillators.noise_scale

    def with_adc(self, adc: ADC | None) -> Self:
        """An unfitted copy of this receiver, for samples from these converters."""
        return self._unfitted_copy(adc=checked_adc(adc))

    def fit(
        self, received: ArrayLike, pilots: ArrayLike, *, carrier_offset: float | None = None
    ) -> Self:
        """Learn afresh from (T, N) samples of the (T, K) `pilots`.

        `carrier_offset`, in cycles a symbol, is about the users' common one, if known.
        """
        received, pilots = training_pair(received, pilots)
        require_separable(pilots)
        return self._start(received, pilots, in_radians(carrier_offset))

    def _start(self, received: np.ndarray, pilots: np.ndarray, cfo: float | None) -> Self:
        opening = Opening(self.constellation.order, received, pilots, cfo, received[:0])
        self.loop_, unknowns = opening.start(self.adc, self.rounds)
        self.antennas_, self.users_, self.lookahead_ = (
            received.shape[1],
            pilots.shape[1],
            unknowns.lookahead,
        )
        self.opening_, self.run_ = copy.deepcopy(opening) if self.lookahead_ else None, None
        return self

    def refine(self, received: ArrayLike) -> Self:
        """Settle the start on the data that comes next, without moving past it."""
        received = complex_matrix(self._shaped(received), "received", "time, antennas")
        self._look_ahead(received, last=True)
        return self

    def partial_fit(
        self, received: ArrayLike, pilots: ArrayLike, *, carrier_offset: float | None = None
    ) -> Self:
        """Take the pilots that come next in time. Users whom they contradict are learned anew."""
        if not self.has_state():
            return self.fit(received, pilots, carrier_offset=carrier_offset)
        received, pilots = training_pair(
            received, pilots, self.antennas_, self.users_, allow_empty=True
        )
        cfo = in_radians(carrier_offset)
        if not len(pilots) and cfo is None:
            return self
        first = self.opening_
        if first is not None and len(pilots) and not len(first.data) and len(first.pilots) < _RUN:
            both = np.vstack([first.received, received]), np.vstack([first.pilots, pilots])
            return self._start(*both, first.cfo)
        self._look_ahead(received[:0], last=True)
        # A run of pilots is judged as a whole, however it is split into calls.
        before = self.loop_
        if self.run_ is not None:
            before = self.run_.before
            received = np.vstack([self.run_.received, received])
            pilots = np.vstack([self.run_.pilots, pilots])
        retune(before, cfo)
        self.loop_ = before
        if 0 < len(pilots) < _RUN:
            self.loop_, run = copy.deepcopy(before), _Run(before, received.copy(), pilots.copy())
        else:
            run = None
        if len(pilots):
            self._take(received, pilots, cfo)
        self.run_ = None if self.opening_ else run
        return self

    def _take(self, received: np.ndarray, pilots: np.ndarray, cfo: float | None) -> None:
        seen = seen_pilots(self.loop_, received, pilots)
        wrong = mend_gains(self.loop_, seen)
        stale = wrong.any() or not 1 / _STALE_NOISE < seen.misfit < _STALE_NOISE
        enough = len(pilots) >= max(_RESTART_PILOTS * self.users_, FEWEST_ROWS) and received.any()
        if stale and enough and separable(pilots):
            self._start(received, pilots, cfo)
        else:
            resume(self.loop_, received, pilots, wrong)

    def contradicted_by(self, received: ArrayLike, pilots: ArrayLike) -> np.ndarray:
        received, pilots = training_pair(received, pilots, self.antennas_, self.users_)
        return contradicted_users(*seen_pilots(self.loop_, received, pilots)[:3])

    def track(self, received: ArrayLike) -> np.ndarray:
        """(T, K) indices for the data that comes next in time; the receiver moves past it."""
        pieces = self._follow(finite(self._shaped(received), "received"))
        return np.concatenate([evidence.indices(self.loop_.alphabets) for _, evidence in pieces])

    def track_all(self, received: ArrayLike) -> Detection:
        """As `track`, with the estimates and LLRs too."""
        received = finite(self._shaped(received), "received")
        found, suspect = [], []
        for rows, evidence in self._follow(received):
            alphabets, followed = self.loop_.alphabets, rows.followed
            indices, llr = evidence.indices(alphabets), evidence.llr(alphabets)
            is_followed, detector = evidence is followed.evidence, self.loop_.block.detector
            if is_followed and self.loop_.coarse and isinstance(detector, QuantizedEP):
                llr = limited_llr(llr, indices, rows.received, detector, followed.gains)
            detection = Detection.of(
                evidence, alphabets, self.constellation, received.dtype, indices, llr
            )
            doubt = doubts_of(followed, self.loop_.squared_spacing, self.loop_.coupling)
            suspect.append((followed.outlier > 0.5) | (rows.loudness > 1)[:, None])
            found.append(detection.doubted(doubt * is_followed, marks_of(rows, suspect[-1])))
        return marked_from_onset(Detection.joined(found), np.concatenate(suspect))

    def detect(self, received: ArrayLike) -> np.ndarray:
        return copy.deepcopy(self).track(received)

    def detect_all(self, received: ArrayLike) -> Detection:
        return copy.deepcopy(self).track_all(received)

    def equalize(self, received: ArrayLike) -> np.ndarray:
        return self.detect_all(received).symbols

    def llr(self, received: ArrayLike) -> np.ndarray:
        return self.detect_all(received).llr

    def _follow(self, received: np.ndarray) -> Iterator[tuple[Rows, Evidence]]:
        self._look_ahead(received, last=False)
        self.run_ = None if len(received) else self.run_
        return self.loop_.follow(received)

    def _look_ahead(self, received: np.ndarray, *, last: bool) -> None:
        """Start anew with the first data, each time that there is twice as much of it."""
        if (opening := self.opening_) is None:
            return
        passed = opening.data
        data = np.vstack([passed, received[: self.lookahead_ - len(passed)]])
        last |= len(data) == self.lookahead_
        opening = opening._replace(data=data)
        if len(data) >= max(FEWEST_ROWS, opening.tried + 1 if last else 2 * opening.tried):
            self.loop_, opening = (
                opening.start(self.adc, self.rounds)[0],
                opening._replace(tried=len(data)),
            )
            for _ in self.loop_.follow(passed):
                pass
        self.opening_, self.lookahead_ = (None, 0) if last else (opening, self.lookahead_)
