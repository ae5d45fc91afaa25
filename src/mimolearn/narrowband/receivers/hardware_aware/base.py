"""What the receivers that decide on distorted points share."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....hardware import ADC
from ....inference.cells import Cells
from ....inference.coarse_llrs import LEARNED_CHANNEL_ERROR, limited_llr
from ....inference.detectors import Detector, error_variance
from ....inference.evidence import Detection, Evidence
from ....inference.model import LinearDetector, Model
from ....inference.propagation import MOST_ROUNDS, GaussianEP
from ....inference.quantized_propagation import QuantizedEP
from ....state import ANTENNAS, Choice, Fields, Maybe, Number, Sizes, assembled, saved
from ..base import LinearForm, Receiver

ROUNDS = Number(int, least=1, most=MOST_ROUNDS)
_METHODS = {LinearDetector: "LMMSE", GaussianEP: "EP", QuantizedEP: "EP on cells"}


@saved(
    adc=Maybe(ADC),
    model_=Model,
    method=Choice(*_METHODS.values()),
    method_rounds=ROUNDS,
    limits_llrs_=Maybe(bool),
)
class ModelReceiver(Receiver):
    """Detects with a fixed `Model`.

    Attributes
    ----------
    channel_ : complex array of shape (N, K)
    points_ : complex array of shape (K, order)
        Each user's distorted constellation, at unit power.
    offset_, noise_var_ : arrays of shape (N,)
    """

    model_: Model
    _detector: Detector
    _channel_error = LEARNED_CHANNEL_ERROR
    limits_llrs_: bool | None  # format 1 has none, and gives the LLRs that it always gave

    def _use(self, model: Model, detector: Detector) -> None:
        self.model_, self._detector = model, detector
        self.antennas_, self.users_ = model.channel.shape
        self._spacing = model.alphabets.spacing()
        self.limits_llrs_ = isinstance(detector, QuantizedEP) and detector.cells.mostly_within(4)

    channel_ = property(lambda self: self.model_.channel)
    offset_ = property(lambda self: self.model_.offset)
    noise_var_ = property(lambda self: self.model_.noise_var)
    points_ = property(lambda self: self.model_.alphabets.points)
    point_spacing_ = property(lambda self: self._spacing)
    error_var_ = property(lambda self: error_variance(self.model_, self._detector))

    def detect(self, received: ArrayLike) -> np.ndarray:
        received = self._shaped(received)
        return self._detector(received).indices(self.model_.alphabets)

    def equalize(self, received: ArrayLike) -> np.ndarray:
        """Complex (T, K) estimates of the symbols, with the amplifiers' distortion taken out."""
        received = self._shaped(received)
        evidence, alphabets = self._detector(received), self.model_.alphabets
        symbols = evidence.symbols(alphabets, self.constellation, evidence.indices(alphabets))
        return symbols.astype(received.dtype, copy=False)

    def llr(self, received: ArrayLike) -> np.ndarray:
        """(T, K, bits) values of log P(1)/P(0), allowing for the uncertainty of the model."""
        received = self._shaped(received)
        return self._llr_of(received, self._detector(received))

    def _llr_of(
        self, received: np.ndarray, evidence: Evidence, indices: np.ndarray | None = None
    ) -> np.ndarray:
        alphabets, detector = self.model_.alphabets, self._detector
        llr = evidence.llr(alphabets)
        if self.limits_llrs_ and isinstance(detector, QuantizedEP):
            indices = evidence.indices(alphabets) if indices is None else indices
            llr = limited_llr(llr, indices, received, detector, channel_error=self._channel_error)
        return llr.astype(received.real.dtype, copy=False)

    def linear_form(self) -> LinearForm | None:
        plain = self.has_state() and self._decides_as(ModelReceiver)
        return self._linear_form() if plain else None

    def _linear_form(self) -> LinearForm | None:
        linear, alphabets = self._detector, self.model_.alphabets
        if not isinstance(linear, LinearDetector):
            return None
        return LinearForm(
            linear.weights,
            lambda z: linear.evidence(z).indices(alphabets),
            llr=lambda z: linear.evidence(z).llr(alphabets),
        )

    def detect_all(self, received: ArrayLike) -> Detection:
        """The results of `detect`, `equalize` and `llr` from one pass."""
        received = self._shaped(received)
        evidence, alphabets = self._detector(received), self.model_.alphabets
        indices = evidence.indices(alphabets)
        llr = self._llr_of(received, evidence, indices)
        return Detection.of(evidence, alphabets, self.constellation, received.dtype, indices, llr)

    def to_saved(self) -> Fields:
        detector = self._detector
        return {"method": _METHODS[type(detector)], "method_rounds": getattr(detector, "rounds", 1)}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        method, rounds, model = fields.pop("method"), fields.pop("method_rounds"), fields["model_"]
        receiver = assembled(cls, fields)
        receiver._spacing = model.alphabets.spacing()
        if method == "LMMSE":
            receiver._detector = LinearDetector(model)
        elif method == "EP":
            receiver._detector = GaussianEP(model, rounds)
        elif cells := Cells.of(fields["adc"], sizes[ANTENNAS]):
            receiver._detector = QuantizedEP(model, rounds, cells)
        else:
            raise InputError("the converter is missing")
        return receiver
