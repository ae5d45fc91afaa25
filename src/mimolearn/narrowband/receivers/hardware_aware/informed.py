"""References that are told the truth: the best that each detector could do."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import complex_matrix, real_number, whole_number
from ....errors import InputError
from ....hardware import ADC
from ....inference.cells import Cells, checked_adc, known_bias
from ....inference.evidence import Alphabets
from ....inference.model import LinearDetector, Model
from ....inference.propagation import MOST_ROUNDS, GaussianEP
from ....inference.quantized_propagation import QuantizedEP
from ....modulation import Constellation
from ....state import saved
from .base import ROUNDS, ModelReceiver


class _Informed(ModelReceiver):
    _channel_error = 0.0

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        """There is nothing to learn."""
        return self

    def _true_model(self, truth: Any) -> Model:
        channel = complex_matrix(truth.channel, "truth.channel", "antennas, users").copy()
        order = self.constellation.order
        points = complex_matrix(truth.points, "truth.points", "users, order", order).copy()
        if len(points) != channel.shape[1]:
            raise InputError(f"truth has points for {len(points)} users, not {channel.shape[1]}")
        self.adc = checked_adc(truth.adc)
        noise_var = real_number(truth.noise_var, "truth.noise_var", least=0)
        least = 1e-12 * np.mean(np.abs(channel) ** 2)
        interference = getattr(truth, "interference", None)
        return Model(
            channel,
            known_bias(self.adc, len(channel)),
            np.full(len(channel), max(noise_var, least)),
            Alphabets(points, np.zeros(points.shape)),
            None if interference is None else np.array(interference, complex).T.copy(),
        )


class InformedLMMSE(_Informed):
    """LMMSE with the true channel, noise and distorted points of a `Truth`.

    The converters enter by Bussgang's theorem, as a gain and independent extra noise.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> int((ml.InformedLMMSE(qam, data.truth).detect(data.received) != data.indices).sum())
    0
    """

    def __init__(self, constellation: Constellation, truth: Any) -> None:
        super().__init__(constellation)
        model = self._true_model(truth)
        if self.adc is not None:
            model = _through_converter(model, self.adc)
        self._use(model, LinearDetector(model))


@saved(rounds=ROUNDS)
class InformedEP(_Informed):
    """Expectation propagation with the true model of a `Truth`, and its converters' likelihood.

    Parameters
    ----------
    rounds : int

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> int((ml.InformedEP(qam, data.truth).detect(data.received) != data.indices).sum())
    0
    """

    def __init__(self, constellation: Constellation, truth: Any, rounds: int = 10) -> None:
        super().__init__(constellation)
        self.rounds = whole_number(rounds, "rounds", most=MOST_ROUNDS)
        model = self._true_model(truth)
        cells = Cells.of(self.adc, len(model.channel))
        if cells is None:
            self._use(model, GaussianEP(model, self.rounds))
        else:
            # The cells' edges are in single precision, which needs a little noise to blur them.
            model = model._replace(
                noise_var=np.maximum(model.noise_var, 1e-3 * cells.step[::2] ** 2)
            )
            self._use(model, QuantizedEP(model, self.rounds, cells))


def _through_converter(model: Model, adc: ADC) -> Model:
    """The linear model of the converters' output for a Gaussian input, by quadrature."""
    nodes = np.linspace(-6, 6, 1000)[:, None]
    weights = np.exp(-(nodes[:, 0] ** 2) / 2)
    weights /= weights.sum()
    power = np.sum(np.abs(model.channel) ** 2, axis=1) + model.noise.total
    inputs = nodes * (1 + 1j) * np.sqrt(power / 2)
    outputs = adc(inputs)
    offset = weights @ outputs
    gain = weights @ (outputs * inputs.conj()).real / power
    distortion = weights @ np.abs(outputs - offset - gain * inputs) ** 2
    noise_var = gain**2 * model.noise_var + distortion + 1e-12 * power
    interference = None if model.interference is None else gain * model.interference
    return Model(gain[:, None] * model.channel, offset, noise_var, model.alphabets, interference)
