"""The recommended receiver for a channel that holds still."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import complex_matrix, joined, parts, whole_number
from ....errors import InputError
from ....hardware import ADC
from ....inference.cells import Cells, checked_adc, known_bias
from ....inference.detectors import (
    MOST_ROUNDS,
    Detector,
    GaussianEP,
    LinearDetector,
    Model,
    QuantizedEP,
    needs_propagation,
)
from ....modulation import Constellation
from ....state import Choice, Maybe, Number, saved
from ..base import require_separable, training_pair
from .base import ROUNDS, ModelReceiver
from .learning import Estimate, em_step, learn_linear, learn_quantized
from .regression import with_constant
from .ring_search import find_unseen_rings

_REFINE_BLOCK = 2048  # rows detected at once, which bounds the memory of the points' posteriors
_MOST_REFINE_STEPS = 12  # caps the time; data that the model already fits settles far sooner
# Noise alone moves a fit of K users to T rows by about K / T of the noise variance. A step that
# moves the model by less than this share of that ends `refine`.
_SETTLED = 0.02


@saved(
    detector=Choice("auto", "lmmse", "ep"),
    rounds=Maybe(ROUNDS),
    detector_=Choice("lmmse", "ep"),
    noise_inflation_=Number(float, least=1),
    estimate_=Estimate,
)
class HardwareAwareReceiver(ModelReceiver):
    """Learns the channel, each antenna's noise and offset, and each user's distorted points.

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
    """

    estimate_: Estimate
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

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        received, pilots = training_pair(received, pilots)
        require_separable(pilots)
        antennas = received.shape[1]
        bias, cells = known_bias(self.adc, antennas), Cells.of(self.adc, antennas)
        estimate = learn_linear(self.constellation.order, received, pilots, bias)
        model = estimate.model()
        inflation = _noise_inflation(estimate, model, received, pilots)
        if cells is not None and self.detector != "lmmse":
            live = received.compress(estimate.live, axis=1)
            model = _inflated(model, inflation)
            if cells.at(estimate.live).matter(live, estimate.noise_var) and (
                self.detector == "ep" or needs_propagation(model, LinearDetector(model), True)
            ):
                cells.at(estimate.live).require_levels(live)
                estimate, inflation = learn_quantized(estimate, cells, received, pilots), 1.0
        self.noise_inflation_ = inflation
        self._adopt(estimate)
        return self

    def refine(self, received: ArrayLike) -> Self:
        """Learn further from (T, N) samples of unknown data, by expectation maximisation (EM).

            y[t] = sum over k of h_k g_k(|x[t, k]|) x[t, k] + d + noise

        The symbols x are the hidden variables. The E step detects them, which gives each one's
        posterior over the constellation. The M step fits the channels h, gain curves g, offsets d
        and noise to the sufficient statistics expected under those posteriors, plus the statistics
        of the pilots and of earlier calls. So nothing is forgotten, and memory does not grow.
        """
        received = complex_matrix(self._shaped(received), "received", "time, antennas")
        if not len(received):
            return self
        earlier, model, detector = self.estimate_, self.model_, self._detector
        curves = find_unseen_rings(earlier.curves, detector(received[:_REFINE_BLOCK]))
        estimate = replace(earlier, curves=curves)
        if curves is not earlier.curves:
            model, detector = self._detection(estimate)
        blocks = np.array_split(received, -(-len(received) // _REFINE_BLOCK))
        for _ in range(_MOST_REFINE_STEPS):
            estimate = em_step(earlier, estimate, model.alphabets, detector, blocks)
            before = model
            model, detector = self._detection(estimate)
            if _movement(before, model) < _SETTLED * self.users_ / estimate.statistics.rows:
                break
        self._adopt(estimate)
        return self

    def _adopt(self, estimate: Estimate) -> None:
        self._use(*self._detection(estimate))
        self.estimate_ = estimate
        self.detector_ = "lmmse" if isinstance(self._detector, LinearDetector) else "ep"

    def _detection(self, estimate: Estimate) -> tuple[Model, Detector]:
        model = _inflated(estimate.model(sparse=True), self.noise_inflation_)
        cells = Cells.of(self.adc, len(estimate.live))
        if estimate.cells is not None and cells is not None:
            return model, QuantizedEP(model, self.rounds or 5, cells)
        linear = LinearDetector(model)
        if self.detector == "ep" or (
            self.detector == "auto" and needs_propagation(model, linear, False)
        ):
            return model, GaussianEP(model, self.rounds or 10)
        return model, linear


def _noise_inflation(
    estimate: Estimate, model: Model, received: np.ndarray, pilots: np.ndarray
) -> float:
    """How much more of the pilots' residual passes the equalizer than independent noise would."""
    spare = len(pilots) - pilots.shape[1] - 1
    if spare < 10:
        return 1.0
    sent = with_constant(estimate.curves.amplify(pilots))
    weights = LinearDetector(model).weights[estimate.live.repeat(2)]
    equalized = joined(parts(estimate.samples(received)) @ weights)
    residual = equalized - sent @ np.linalg.lstsq(sent, equalized)[0]
    expected = (estimate.noise_var.repeat(2) / 2 @ weights**2).reshape(-1, 2).sum(axis=1)
    ratio = np.mean(np.sum(np.abs(residual) ** 2, axis=0) / spare / (expected + 1e-300))
    return float(ratio) if ratio > 1 + 4 / np.sqrt(spare * pilots.shape[1]) else 1.0


def _inflated(model: Model, inflation: float) -> Model:
    return model._replace(noise_var=model.noise_var * inflation)


def _movement(before: Model, after: Model) -> float:
    """The change of the noise-free signal, as a share of the noise."""
    weights = 1 / after.noise_var
    strength = weights @ np.abs(after.channel) ** 2
    moved = np.mean(np.abs(after.alphabets.points - before.alphabets.points) ** 2, axis=1)
    channel = (
        np.mean(weights @ np.abs(after.channel - before.channel) ** 2) * len(moved) / len(weights)
    )
    return float(channel + np.mean(strength * moved))
