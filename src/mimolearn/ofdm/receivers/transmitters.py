"""Expectation propagation between the symbols, in frequency, and the amplifiers, in time.

Messages are joint Gaussians on an amplifier's input u and output z, with one covariance for each
user and OFDM symbol. Keeping the pair joint is what leaves each subcarrier its own signal-to-noise
ratio: for a linear amplifier the message just says z = u.

Neighbouring samples of a band-limited signal err together. So variances are spread only over as
many subcarriers as there are independent samples. Spread over the whole FFT, they would let a
wrong decision come back through the amplifier and confirm itself.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from ... import _kernels
from ..._checks import parts
from ..grid import Grid
from .amplifiers import AMPLITUDES, Amplifiers, Spectrum, feature_series, mirrored
from .symbols import Elements, Estimates

_DAMPING = 0.7  # the share of a new message that is taken
# Of the noise. Sure decisions keep this much variance, without which the quadrature's small
# errors would swamp the difference between a posterior and its prior.
_LEAST_VAR = 0.02
_LEAST_SHARE = 0.05  # of a posterior's precision that each of its two factors is credited with
_LEAST_OBSERVED = 0.3  # of the antennas' precision on the output that reaches the amplifier
_ASTRAY = 1.0  # mean square by which no amplifier moves the symbols
_RESOLUTION = 16  # the quadrature resolves an output this many times surer than its input
# The quadrature's fewest and most radii; between them, about one for each posterior deviation.
_NODES, _NODES_PER_SHARPNESS = (14, 32), 8


class Message(NamedTuple):
    """exp(-precision |u|**2 + 2 Re(conj(shift) u) - |z - offset - slope u|**2 / variance)."""

    precision: np.ndarray  # (K, S, 1)
    shift: np.ndarray  # (K, S, samples or subcarriers)
    slope: np.ndarray  # (K, S, 1)
    offset: np.ndarray  # as `shift`
    variance: np.ndarray  # (K, S, 1)

    def transformed(self, transform: Callable[..., np.ndarray]) -> "Message":
        return self._replace(
            shift=transform(self.shift, norm="ortho", overwrite_x=True),
            offset=transform(self.offset, norm="ortho", overwrite_x=True),
        )


class Moments(NamedTuple):
    """A posterior's means, and its covariance averaged over each OFDM symbol."""

    input: np.ndarray
    output: np.ndarray
    input_var: np.ndarray
    slope: np.ndarray  # of z's regression on u
    variance: np.ndarray  # of z about that line

    def without(self, other: Message, most_var: np.ndarray, proper: bool) -> Message:
        """The message that, times `other`, has these moments; or, once bounded, these means.

        A `proper` one is a density of u that the quadrature can integrate over.
        """
        variance = 1 / np.maximum(1 / self.variance - 1 / other.variance, 1 / most_var)
        slope = self.slope + (self.slope - other.slope) * variance / other.variance
        gap = slope - other.slope
        precision = 1 / self.input_var - other.precision
        precision -= np.abs(gap) ** 2 / (variance + other.variance)
        precision = np.maximum(precision, proper * _LEAST_SHARE / self.input_var)
        if proper:
            variance = np.maximum(variance, 1 / (_RESOLUTION * precision))
        error = (self.output - other.offset - other.slope * self.input) * (1 / other.variance)
        shift = (precision + other.precision) * self.input - other.shift + gap.conj() * error
        offset = self.output - slope * self.input + variance * error
        return Message(precision, shift, slope, offset, variance)


class Transmitters:
    """The symbols and amplifiers behind (K, S, U) estimates of the amplifiers' outputs.

    Attributes
    ----------
    symbols : tuple of arrays of shape (K, S, U)
        The posterior mean and variance of what was sent.
    """

    def __init__(self, grid: Grid, elements: Elements, estimates: Estimates) -> None:
        self.grid, self.elements = grid, elements
        self.symbols = elements.posterior(*estimates)
        self.amplifiers = Amplifiers.ideal(grid)
        self._restart(np.ones((grid.users, 1, 1), bool))

    def use(self, amplifiers: Amplifiers) -> np.ndarray:
        """Take new amplifiers. Returns the (K,) distortion that they newly explain."""
        before, self.amplifiers = self.amplifiers, amplifiers
        changed = before.coefficients.any(axis=1) != amplifiers.coefficients.any(axis=1)
        changed |= before.oversampling != amplifiers.oversampling
        if changed.any():
            self._restart(changed[:, None, None])
        return changed * (amplifiers.distortion() - before.distortion())

    def _restart(self, where: np.ndarray) -> None:
        """Bussgang's model: a gain of 1, and distortion as noise."""
        self.spectrum = Spectrum(self.grid, self.amplifiers.oversampling)
        # A precoder's DFT all but undoes the FFT, so its samples' errors are not those of a sum.
        self._redundancy = 1.0 if self.grid.transform_precoding else self.spectrum.redundancy()
        shape = (self.grid.users, self.grid.symbols, 1)
        vectors = np.zeros((*shape[:2], self.spectrum.size), complex)
        distortion = self.amplifiers.distortion()[:, None, None] * self.spectrum.rms**2
        power = np.mean(self.elements.occupied, axis=2, keepdims=True)
        fresh = Message(
            np.zeros(shape),
            vectors,
            np.ones(shape, complex),
            vectors.copy(),
            distortion * power * self._redundancy + 1e-14,
        )
        if not where.all():
            pairs = zip(fresh, self.message, strict=True)
            fresh = Message(*(np.where(where, *pair) for pair in pairs))
        self.message: Message = fresh

    def decide(self, outputs: Estimates) -> Estimates:
        """Update `symbols`, and return what everything but a symbol's own prior says about it."""
        message, used, outputs = self.message, self.spectrum.used, self._filtered(outputs)
        slope = message.slope + self._bypass
        weight = slope.conj() * (1 / (message.variance + outputs.variance))
        precision = message.precision + (weight * slope).real
        shift = message.shift.take(used, axis=-1) + weight * (
            outputs.symbols - message.offset.take(used, axis=-1)
        )
        (image, image_var), before = self._image(), self.amplifiers.memory.before
        estimates = Estimates(
            shift * (1 / precision) * (1 / before) - image,
            1 / (precision * np.abs(before) ** 2) + image_var,
        )
        self.symbols = self.elements.posterior(*estimates)
        return estimates

    def update(self, outputs: Estimates) -> Estimates:
        """Pass messages to the amplifiers and back, and `decide`."""
        bent: Any = np.flatnonzero(self.amplifiers.coefficients.any(axis=1))
        estimates = self.decide(outputs)
        if not len(bent):
            return estimates
        filtered = self._filtered(outputs)
        if len(bent) == self.grid.users:
            bent = slice(None)  # which copies nothing
        posterior = Moments(*(each[bent] for each in self._in_frequency(filtered)))
        old = Message(*(each[bent] for each in self.message))
        observed = np.sum(1 / (filtered.variance[bent] + old.variance), axis=2, keepdims=True)
        most_var = self.spectrum.size / self._redundancy / observed / _LEAST_OBSERVED
        prior = posterior.without(old, most_var, proper=True).transformed(fft.ifft)
        posterior = self._in_time(prior, bent)
        new = posterior.without(prior, posterior.variance / _LEAST_SHARE, proper=False)
        for whole, before, after in zip(self.message, old, new.transformed(fft.fft), strict=True):
            whole[bent] = before + _DAMPING * (after - before)
        estimates = self.decide(outputs)
        # Sure but wrong decisions can contradict the amplifier, and send a symbol astray.
        error = np.abs(estimates.symbols - outputs.symbols) ** 2 - outputs.variance
        astray = ~(np.mean(error * self.elements.data, axis=2, keepdims=True) < _ASTRAY)
        if astray.any():
            self._restart(astray)
            return self.decide(outputs)
        return estimates

    def outputs(self, outputs: Estimates) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and variance of what `outputs` are estimates of."""
        mean, variance = self._outputs(self._filtered(outputs))
        return mean * (1 / self._scale), variance / np.abs(self._scale) ** 2

    @property
    def _scale(self) -> np.ndarray:
        return self.amplifiers.memory.before / self.amplifiers.memory.after

    @property
    def _bypass(self) -> np.ndarray:
        return 1 / self.amplifiers.memory.after - 1

    def _filtered(self, outputs: Estimates) -> Estimates:
        """As estimates of z + bypass u, where z is the bend's output before any filter."""
        return Estimates(outputs.symbols * self._scale, outputs.variance * np.abs(self._scale) ** 2)

    def _image(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        image = self.amplifiers.image[:, None, None]
        if not image.any():
            return 0.0, 0.0
        mean, variance = (mirrored(self.grid, each) for each in self.symbols)
        return image * mean, np.abs(image) ** 2 * variance

    def _inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and variance of u on the used subcarriers."""
        (image, image_var), response = self._image(), self.amplifiers.memory.before
        return response * (self.symbols[0] + image), np.abs(response) ** 2 * (
            self.symbols[1] + image_var
        )

    def _outputs(self, filtered: Estimates) -> tuple[np.ndarray, np.ndarray]:
        """The same of what `filtered` estimates."""
        message, (mean, variance) = self.message, self._inputs()
        trust = filtered.variance / (filtered.variance + message.variance)
        slope = message.slope + self._bypass
        predicted = message.offset.take(self.spectrum.used, axis=-1) + slope * mean
        return (
            filtered.symbols + trust * (predicted - filtered.symbols),
            trust * message.variance + np.abs(trust * slope) ** 2 * variance,
        )

    def _in_frequency(self, outputs: Estimates) -> Moments:
        """On unused subcarriers the input is zero, and the output is not observed."""
        message, spectrum, (inputs, input_var) = self.message, self.spectrum, self._inputs()
        output = message.offset.copy()
        output[..., spectrum.used] = self._outputs(outputs)[0] - self._bypass * inputs
        trust = outputs.variance / (outputs.variance + message.variance)
        least = _LEAST_VAR / np.mean(1 / outputs.variance, axis=2, keepdims=True)
        input_var = np.maximum(input_var, least)

        def average(values: np.ndarray) -> np.ndarray:
            return values.sum(axis=2, keepdims=True) * (self._redundancy / spectrum.size)

        total = average(input_var)
        slopes = trust * (message.slope + self._bypass) - self._bypass
        slope = average(slopes * input_var) / total
        about_line = average(np.abs(slopes - slope) ** 2 * input_var)
        return Moments(
            spectrum.spread(inputs),
            output,
            total,
            slope,
            message.variance * (1 - average(1 - trust)) + about_line,
        )

    def _in_time(self, prior: Message, users: np.ndarray) -> Moments:
        inputs, bends = np.empty_like(prior.shift), np.empty_like(prior.shift)
        moments, rms = np.empty((*inputs.shape[:2], 4)), self.spectrum.rms
        series = (self.amplifiers.coefficients[users] @ feature_series())[:, None]
        series = series.repeat(self.grid.symbols, axis=1)
        series[..., :1] += 1 - prior.slope
        prior_var = 1 / prior.precision
        sharpness = np.sqrt(1 + 1 / (prior.precision * prior.variance))
        nodes = np.clip(_NODES_PER_SHARPNESS * sharpness, *_NODES).astype(np.int64)

        def rows(values: np.ndarray) -> np.ndarray:
            return parts(values.reshape(nodes.size, -1))

        _kernels.ofdm.amplifier_posterior(
            rows(prior.shift * prior_var), prior_var.ravel() / self._redundancy, rows(prior.offset),
            prior.variance.ravel() / self._redundancy, rows(series.astype(np.complex64)),
            AMPLITUDES[-1] * rms, nodes.ravel(), rows(inputs), rows(bends), moments.reshape(-1, 4),
        )  # fmt: skip
        moments *= self._redundancy
        input_var = np.maximum(moments[..., :1], 1e-6 / prior.precision)
        slope = (moments[..., 2:3] + 1j * moments[..., 3:]) / input_var
        variance = np.maximum(moments[..., 1:2] - np.abs(slope) ** 2 * input_var, 1e-6 * input_var)
        return Moments(
            inputs, bends + prior.slope * inputs, input_var, prior.slope + slope, variance
        )
