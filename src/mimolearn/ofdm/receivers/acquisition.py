"""Learning a frame's linear model from its pilots, with decisions only for the oscillators."""

from typing import NamedTuple

import numpy as np

from ..grid import Grid
from .channel import Sums
from .equalizer import Streams
from .frame import FrameModel
from .motion import FIRST_GUESS
from .offsets import common_offset, offset_from_pilots, offsets_from_prefixes
from .oscillators import Oscillators, anchors
from .symbols import Estimates
from .windows import Windows, best_advance

_COHERENT = 12  # symbols on each side of a user's anchor whose pilots give the first channel
_STILL = 2  # the same, before any offset is known: farther pilots could cancel
_FIRST_SNR = 100.0  # what the first profile expects; the first update replaces it
_SPARSITY = 0.3  # settles the aliases of sparse pilots in the first few updates
_MOST_NOISE_STEPS = 6
_SETTLED = 0.03  # a smaller relative change of the noise ends them
_LOUD = 10.0  # times the median power, which a Gaussian sample passes once in a thousand
_OBVIOUS = 10.0  # times the variance of the signal's own mean
_CLEAR = 0.025  # of the points' squared spacing: an error variance that leaves no errors to mend
_NOTICED = 0.3  # of the errors' variance
_ROUGH_OFFSET = 0.002  # subcarriers: the error of an offset that is tried
_MOST_MOTION_STEPS = 5
_LEAST_SPAN = 0.25  # of a frame: pilots closer together could only extrapolate a user's motion
_MOST_PASSES = 4  # of cancelling inter-carrier interference, each worth 10 dB or more


def acquire(
    grid: Grid, received: np.ndarray, carrier_offset: float, distorted: np.ndarray | None = None
) -> tuple[FrameModel, Estimates]:
    """The model of (length, N) samples, and LMMSE estimates of the elements under it.

    `distorted` are the (K, S, U) pilots as they left the amplifiers, if that is known.
    """
    dc = _obvious_dc(grid, received)
    common = common_offset(grid, received - dc, carrier_offset)
    common = carrier_offset if common is None else common

    def attempt(offsets: np.ndarray | None) -> _Attempt:
        model = FrameModel(grid, received, Windows(grid, 0, common), dc)
        pilots = model.elements.pilots
        model.elements.pilots = pilots if distorted is None else distorted
        found = _attempt(model, offsets)
        model.elements.pilots = pilots
        return found

    best = attempt(None)
    # Pilots can mistake an offset for another user, or for its alias, and then confirm it. So the
    # offsets that the data shows are tried too, and one that all users share.
    tried = [best.offsets]
    for shares in (False, True, False):
        offsets = best.model.windows.carrier_offset + best.model.oscillators.data_rate()
        if shares:
            offsets = np.full(grid.users, common)
        if all(best.would_notice(offsets - each) for each in tried) and not (
            shares and best.is_clear
        ):
            tried.append(offsets)
            best = min(best, attempt(offsets), key=lambda each: np.log(each.variance).sum())
    return best.model, best.estimates


class _Attempt(NamedTuple):
    model: FrameModel
    estimates: Estimates
    offsets: np.ndarray  # (K,), that the first channel was fitted with
    pilot_span: float  # samples

    @property
    def variance(self) -> np.ndarray:
        """Each user's typical error on the data."""
        return np.median(self.estimates.variance[:, self.model.elements.data], axis=1)

    @property
    def is_clear(self) -> bool:
        return bool(np.all(self.variance < _CLEAR * self.model.elements.spacing**2))

    def would_notice(self, change: np.ndarray) -> bool:
        """Whether other offsets would turn the pilots enough to show beside the errors."""
        return bool(
            np.max((np.pi * change * self.pilot_span) ** 2) > _NOTICED * self.variance.min()
        )


def _attempt(model: FrameModel, offsets: np.ndarray | None) -> _Attempt:
    """Learn the model from the users' carrier `offsets`, or from an estimate of them."""
    grid = model.grid
    elements = model.elements
    has_pilots = np.count_nonzero(elements.pilots, axis=0).T > 0
    distance = np.abs(np.arange(grid.symbols) - anchors(elements)[:, None]).min(axis=0)
    first = has_pilots & (distance <= _COHERENT)

    model.noise.discount_tones(model.spectrum[model.windows.used])
    rate_var = np.full(grid.users, (_ROUGH_OFFSET / grid.fft_size) ** 2)
    if offsets is None:
        offsets, rate_var = _first_offsets(model, first, has_pilots & (distance <= _STILL))
    _first_channel(model, first, offsets)
    pilot_span = np.ptp(model.windows.times[first.any(axis=0)])
    if _learn_motion(model, has_pilots):
        first = has_pilots
    _learn_interference(model, first)
    model.noise.learn_bursts(model.equalize(model.pilots_prior(), measures_noise=True))
    streams = model.equalize(model.pilots_prior())
    outputs = model.estimates(streams)
    model.oscillators.acquire(
        # Pilots often have lower peaks than the data, and so less distortion.
        outputs._replace(
            variance=outputs.variance + np.maximum(model.transmit_noise.variance, 0.01)
        ),
        rate_var,
        pilot_span,
    )
    for number in range(_MOST_PASSES):
        estimates = _followed(model, streams)
        leaks = model.cancel_leakage(elements.posterior(*estimates)[0])
        if number == 0 or leaks:
            model.learn_dc(streams)
            model.transform()
            _learn_interference(model, has_pilots)
            streams = model.equalize(model.pilots_prior())
        if not leaks:
            break
    # On the data, the residual also holds the channel's error, and any bursts.
    model.noise.subcarrier_floor = model.noise.subcarrier_scale = 1 + model.channel.error.sum(
        axis=1
    )
    model.noise.learn(model.equalize(model.pilots_prior(), measures_noise=True), 0.0)
    estimates = _followed(model, model.equalize(model.pilots_prior()))
    return _Attempt(model, estimates, offsets, pilot_span)


def _obvious_dc(grid: Grid, received: np.ndarray) -> np.ndarray:
    """The antennas' means, unless the signal's own mean could explain them."""
    # Weighted, so that a few loud samples do not decide.
    power = np.mean(np.abs(received) ** 2, axis=1)
    weight = 1 / np.maximum(power, _LOUD * np.median(power[power > 0]))
    mean = np.average(received, 0, weight)
    variance = np.average(np.abs(received - mean) ** 2, 0, weight)
    # A narrow signal around DC has all its power on a few subcarriers, and so a larger mean.
    if np.abs(grid.frequencies).min() < 1.5 / grid.fft_size:
        variance *= grid.fft_size / len(grid.used)
    return mean * (len(received) * np.mean(np.abs(mean) ** 2 / variance) > _OBVIOUS)


def _fit_pilots(
    model: FrameModel, counted: np.ndarray, rate: np.ndarray, afresh: bool = True
) -> np.ndarray:
    """Fit the channel with these offsets from the common one. Returns the (U, S, K) regressors."""
    model.oscillators = Oscillators(model.grid, model.elements, model.windows.times, rate)
    sent = (model.elements.pilots * model.oscillators.rotation()).T
    received, still = model.spectrum[model.windows.used], model.basis.fading.still()
    sums = Sums.of(sent, received, model.noise.weight(counted), still)
    profile = np.tile(_FIRST_SNR * model.basis.typical_profile, (model.grid.users, 1))
    if not afresh:
        profile = model.channel.profile + profile / 1000
    model.channel = model.basis.fit(sums, profile, 3, None, model.distortion(counted), _SPARSITY)
    return sent


def _first_channel(model: FrameModel, counted: np.ndarray, offsets: np.ndarray) -> None:
    """Place the FFT windows by a first fit, and centre the offsets, which leaks least."""
    _fit_pilots(model, counted, offsets - model.windows.carrier_offset)
    advance = best_advance(model.grid, model.basis.delays, model.channel.profile.sum(axis=0))
    model.cut(Windows(model.grid, advance, float(np.median(offsets))))
    _fit_pilots(model, counted, offsets - model.windows.carrier_offset, afresh=False)
    model.noise.variance = model.channel.noise_var


def _learn_motion(model: FrameModel, counted: np.ndarray) -> bool:
    """Refit the channel as a moving one, if the `counted` pilots show that any user moves."""
    sends = np.count_nonzero(model.elements.pilots, axis=2) > 0
    spans = np.array([np.ptp(model.windows.times[each]) for each in sends])
    rungs, still = FIRST_GUESS * (spans > _LEAST_SPAN * model.grid.length), model.channel
    sent = (model.elements.pilots * model.oscillators.rotation()).T
    received, weight = model.spectrum[model.windows.used], model.noise.weight(counted)
    for _ in range(_MOST_MOTION_STEPS):
        if not rungs.any():
            model.channel = still
            return False
        sums = Sums.of(sent, received, weight, model.motion(rungs))
        profile = model.channel.profile
        model.channel = model.basis.fit(
            sums, profile, 1, None, model.distortion(counted), earlier=model.channel
        )
        rungs, before = model.channel.rungs, rungs
        if np.abs(rungs - before).max() <= 1:
            break
    model.noise.variance = model.channel.noise_var
    return True


def _first_offsets(
    model: FrameModel, counted: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's carrier offset and its variance, from the prefixes and then the pilots.

    Until the offsets are roughly known, only the `nearest` of the `counted` pilots are fitted.
    """
    grid, basis = model.grid, model.basis
    _fit_pilots(model, nearest, np.zeros(grid.users))
    common = model.windows.carrier_offset
    mean, variance = offsets_from_prefixes(
        grid, model.received - model.dc, model.channel.response, common
    )
    rate, rate_var = mean.copy(), variance.copy()
    for fitted in (nearest, counted):
        sent = _fit_pilots(model, fitted, rate.copy())
        response = model.channel.response
        residual = model.spectrum[model.windows.used] - sent @ response.transpose(0, 2, 1)
        for user in range(grid.users):
            symbols = np.flatnonzero((counted & (sent[..., user] != 0)).any(axis=0))
            own = residual[:, symbols] + sent[:, symbols, user, None] * response[:, None, :, user]
            pilots = (model.elements.pilots[user, symbols].T * counted[:, symbols])[..., None]
            profile = model.channel.profile[user]
            scale = np.sqrt(profile / (1 + profile * np.sum(np.abs(pilots) ** 2)))
            matched = pilots.conj() * own / np.sqrt(model.channel.noise_var)
            taps = basis.to_delays(matched, len(scale)) * scale[:, None, None]
            rate[user], rate_var[user] = offset_from_pilots(
                taps.transpose(1, 0, 2).reshape(len(symbols), -1),
                model.windows.times[symbols],
                (mean[user], variance[user]),
                grid.fft_size,
            )
    # Offsets that chance explains are dropped.
    return (rate + common) * ((rate + common) ** 2 > 9 * rate_var), rate_var


def _learn_interference(model: FrameModel, counted: np.ndarray) -> None:
    """Refit the channel on the `counted` pilots, and split what it leaves into the transmitters'
    noise, interferers and the antennas' noise."""
    basis, users, pilots = model.basis, model.grid.users, model.elements.pilots
    sent = (pilots * model.oscillators.rotation()).T
    for step in range(_MOST_NOISE_STEPS):
        if not step or model.interferers.size:
            received = model.spectrum[model.windows.used]
            if model.interferers.size:
                others = model.equalize(model.pilots_prior(), counted).mean[..., users:]
                received -= others @ model.interferers.transpose(0, 2, 1)
            motion = model.motion(model.channel.rungs)
            sums = Sums.of(sent, received, model.noise.weight(counted), motion)
            profile = model.channel.profile + 0.1 / sums.elements * basis.piloted
            model.channel = basis.fit(
                sums, profile, 3, distortion=model.distortion(counted), earlier=model.channel
            )
            model.learn_interferers(model.equalize(model.pilots_prior(), counted))
        streams = model.equalize(model.pilots_prior(), counted, measures_noise=True)
        before = model.noise.variance
        # The fit drew the channel towards the pilots' errors; this takes that back.
        outputs, kept = model.estimates(streams), 1 - model.channel.leverage
        outputs = outputs._replace(symbols=pilots + (outputs.symbols - pilots) / np.sqrt(kept))
        model.transmit_noise.learn(
            model.transmit_noise.added_to(outputs), (pilots != 0) & counted.T
        )
        model.noise.learn(streams, model.channel.leverage)
        if np.abs(np.log(model.noise.variance / before).mean()) < _SETTLED:
            return


def _followed(model: FrameModel, streams: Streams) -> Estimates:
    """Smooth the oscillators and learn the transmitters' noise, both from soft decisions."""
    for _ in range(3):
        outputs = model.estimates(streams)
        for _ in range(3):
            model.transmit_noise.learn(model.transmit_noise.added_to(outputs))
        model.oscillators.smooth(
            model.transmit_noise.added_to(outputs), model.windows.carrier_offset
        )
    return model.transmit_noise.added_to(model.estimates(streams))
