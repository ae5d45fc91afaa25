"""The hardware-aware receiver's detector, given what that has to learn."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import whole_number
from ..._threads import one_blas_thread
from ...errors import InputError
from ...hardware import ADC
from ...inference.cells import Cells, known_bias
from ..grid import Grid
from .amplifiers import OVERSAMPLINGS, TERMS, Amplifiers, regress
from .base import Receiver, Reception
from .channel import Channel
from .converters import NEGLIGIBLE_ROUNDING, Converters, bussgang
from .frame import FrameModel
from .memory import better_memory, distortion_of
from .motion import Motion
from .offsets import Prefixes
from .oscillators import Oscillators
from .propagation import DEFAULT_ROUNDS, MOST_ROUNDS, Propagation
from .symbols import Estimates
from .taps import LEAST_NOISE
from .windows import Windows

_LOST_POWER = 1e-8  # of the channel's, in the modes over time that are left out
_PROBE_SYMBOLS = 24  # that the amplifiers are measured with, at least
_PROBE_STEPS = 6
_MOST_OFFSET = 0.9  # subcarriers: at a whole one, a window's mean says nothing of the channel
_LEAST_MISFIT = 1e-7  # the table of gains is no finer


class InformedEP(Receiver):
    """A reference: `HardwareAwareReceiver`'s rounds, given the true channel and amplifiers.

    The amplifiers are measured with known symbols and no noise, and put into the same model. Echoes
    beyond the prefix and changes within a symbol count as noise, whose variance is learned.

    Parameters
    ----------
    truth : ofdm.Truth
        Of the one slot that this receiver is for.

    Examples
    --------
    >>> import mimolearn as ml
    >>> grid = ml.ofdm.nr_grid(prbs=4, users=2, constellation=ml.qam(16))
    >>> channel = ml.MultipathChannel(antennas=8, users=2)
    >>> uplink = ml.ofdm.Uplink(grid=grid, channel=channel)
    >>> slot = uplink.start(snr_db=20, rng=0).transmit()
    >>> found = ml.ofdm.InformedEP(grid, slot.truth).receive(slot.received)
    >>> int((found.indices != slot.indices).sum()), found.locked.tolist()
    (0, [True, True])
    """

    def __init__(self, grid: Grid, truth: Any, *, rounds: int = DEFAULT_ROUNDS) -> None:
        super().__init__(grid)
        if not hasattr(truth, "amplify"):
            raise InputError(f"truth must be that of an OFDM slot, got {type(truth).__name__}")
        if grid.differs_in(truth.grid):
            raise InputError("truth is of a slot with another grid; use truth.grid")
        self.truth, self.rounds = truth, whole_number(rounds, "rounds", most=MOST_ROUNDS)

    @one_blas_thread()
    def receive(self, received: ArrayLike, *, carrier_offset: float = 0.0) -> Reception:
        samples, _ = self._checked(received, carrier_offset)
        grid, truth, antennas = self.grid, self.truth, samples.shape[1]
        if truth.response.shape[2] != antennas:
            raise InputError(
                f"received has {antennas} antennas but truth has {truth.response.shape[2]}"
            )
        if np.abs(truth.carrier_offset).max() * grid.fft_size > _MOST_OFFSET:
            raise InputError(
                f"InformedEP takes carrier offsets of up to {_MOST_OFFSET} subcarriers"
            )
        adc = truth.adc if isinstance(truth.adc, ADC) else None
        dc, cells = known_bias(adc, antennas), Cells.of(adc, antennas)
        stand_ins, rounding = samples, 0 * dc.real
        if cells is not None:
            stand_ins, rounding = bussgang(cells, samples, _input_power(truth) + np.abs(dc) ** 2)
        windows = Windows(grid, 0, float(np.median(truth.carrier_offset)))
        model, probe = (
            FrameModel(grid, stand_ins, windows, Prefixes(grid, stand_ins, dc)),
            _probe(grid, truth),
        )
        rate = truth.carrier_offset - windows.carrier_offset
        model.oscillators = Oscillators(grid, model.elements, windows.times, rate)
        # The response holds each offset's mean over a window; the model keeps the offsets apart.
        phase = (
            model.oscillators.tracks[0].T
            + 2 * np.pi * windows.carrier_offset * windows.times[:, None]
        )
        turns = np.exp(1j * phase) * np.sinc(truth.carrier_offset * grid.fft_size)
        noise_var = np.maximum(truth.noise_var, LEAST_NOISE * model.power)
        model.channel = _channel(truth.response / turns[:, None, None], probe.gain, noise_var)
        model.channel = model.channel._replace(modes=model.channel.modes.astype(stand_ins.dtype))
        model.noise.variance = model.channel.noise_var
        model.noise.sample_var = model.noise.sample_var + rounding
        if truth.interference is not None:
            model.interferers = np.tile(truth.interference.astype(complex), (len(grid.used), 1, 1))
        model.transmit_noise.restart(probe.amplifiers.distortion() + probe.misfit)
        linear = model.transmit_noise.added_to(
            model.estimates(model.equalize(model.pilots_prior()))
        )
        model.transmit_noise.restart(probe.misfit)
        converters = None
        if cells is not None and np.max(rounding / model.noise.variance) > NEGLIGIBLE_ROUNDING:
            converters = Converters(cells, samples, model)
        propagation = Propagation(model, linear, converters, known=probe.amplifiers)
        estimates = propagation.run(self.rounds)
        return self._reception(
            received,
            model,
            estimates,
            linear,
            probe.amplifiers,
            propagation.crowding,
            propagation.points,
        )


def _input_power(truth: Any) -> np.ndarray:
    """At each antenna. Amplifiers' outputs have unit power."""
    power = np.mean(np.abs(truth.response) ** 2, axis=(0, 1)).sum(axis=1) + truth.noise_var
    if truth.interference is None:
        return power
    return power + np.sum(np.abs(truth.interference) ** 2, axis=1)


class _Probe(NamedTuple):
    amplifiers: Amplifiers
    gain: np.ndarray  # (K, U), the linear part
    misfit: np.ndarray  # (K,), the share of the output's power that the model leaves


def _probe(grid: Grid, truth: Any) -> _Probe:
    rng, windows = np.random.default_rng(0), Windows(grid, 0, 0.0)
    shape = (-(-_PROBE_SYMBOLS // grid.symbols), grid.data_length, grid.users)
    indices = rng.integers(grid.constellation.order, size=shape)
    sent = np.concatenate([grid.elements(each)[:, grid.used] for each in indices]).transpose(
        2, 0, 1
    )
    outputs = [windows.spectrum(truth.amplify(grid.modulate(each))) for each in indices]
    output = np.concatenate(outputs, axis=1)[windows.used].T
    oversampling = min(truth.oversampling, max(OVERSAMPLINGS))
    amplifiers = Amplifiers.ideal(grid)._replace(oversampling=oversampling)
    for step in range(_PROBE_STEPS + 1):
        modelled = sent + distortion_of(grid, amplifiers, sent)
        gain = np.sum(modelled.conj() * output, axis=1) / (
            np.sum(np.abs(modelled) ** 2, axis=1) + 1e-30
        )
        gain = np.where(sent.any(axis=1), gain, 1)
        misfit = np.mean(np.abs(output / gain[:, None] - modelled) ** 2, axis=(1, 2))
        if step == _PROBE_STEPS or misfit.max() < _LEAST_MISFIT:
            break
        variance = np.broadcast_to(misfit[:, None, None] + _LEAST_MISFIT, sent.shape)
        seen = Estimates(output / gain[:, None], variance)
        if step:
            amplifiers = amplifiers._replace(memory=better_memory(grid, amplifiers, sent, seen))
        values = regress(grid, amplifiers, sent, seen).best()[0]
        amplifiers = amplifiers._replace(coefficients=values[:, :TERMS], image=values[:, TERMS])
    return _Probe(amplifiers, gain, misfit)


def _channel(response: np.ndarray, gain: np.ndarray, noise_var: np.ndarray) -> Channel:
    """An (S, U, N, K) response, times the transmitters' linear gain, in its own modes over time."""
    symbols, subcarriers, _, users = response.shape
    courses = np.ascontiguousarray(response.reshape(symbols, -1), complex).view(float)
    powers, shapes = np.linalg.eigh(courses @ courses.T)
    shapes = shapes[:, powers >= _LOST_POWER * powers[-1]][:, ::-1] * np.sqrt(symbols)
    shapes *= np.where(shapes.sum(axis=0) < 0, -1, 1)
    modes = (shapes.T @ courses / symbols).view(complex).reshape(-1, *response.shape[1:])
    modes = np.ascontiguousarray(modes.transpose(1, 3, 0, 2) * gain.T[..., None, None])
    none, rungs = np.zeros(0), np.zeros(users, int)
    motion = Motion(rungs, shapes[:, None].repeat(users, axis=1), none)
    error = partial(np.zeros, (subcarriers, users))
    return Channel(modes, motion, none, none, rungs, noise_var, error, 0.0)
