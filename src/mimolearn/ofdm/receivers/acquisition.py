"""Learning a frame's linear model from its pilots, with decisions only for the oscillators."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..grid import Grid
from .channel import Sums
from .equalizer import Detail, Streams
from .first_fit import LEAST_SPAN, first_fit, is_stale
from .frame import FrameModel
from .motion import FIRST_GUESS
from .offsets import Prefixes
from .oscillators import anchors
from .symbols import Estimates
from .windows import Windows

_SINGLE_NOISE = 1e-4  # of the power: less noise needs double precision
_STEADY = 0.5  # nats: a step of the oscillators within their own standard error is the last
_COHERENT = 12  # symbols on each side of a user's anchor whose pilots give the first channel
_STILL = 2  # the same, before any offset is known: farther pilots could cancel
_MOST_NOISE_STEPS = 6
_SETTLED = 0.03  # a smaller relative change of the noise ends them
_CLEAR = 0.025  # of the points' squared spacing: an error variance that leaves no errors to mend
_NOTICED = 0.3  # of the errors' variance
_MOST_MOTION_STEPS = 5
_MOST_PASSES = 4  # of cancelling inter-carrier interference, each worth 10 dB or more


def acquire(
    grid: Grid,
    received: np.ndarray,
    carrier_offset: float,
    distorted: np.ndarray | None = None,
    *,
    final: bool = True,
) -> tuple[FrameModel, Estimates]:
    """The model of (length, N) samples, and LMMSE estimates of the elements under it.

    `distorted` are the (K, S, U) pilots as they left the amplifiers, if that is known. A model that
    is not `final` may lose most of its noise yet, so its windows are placed with all care.
    """
    prefixes = Prefixes(grid, received)
    common = prefixes.common_offset(carrier_offset, doubt=3)  # the pilots show a small one better
    common = carrier_offset if common is None else common

    def attempt(offsets: np.ndarray | None) -> _Attempt:
        model = FrameModel(grid, received, Windows(grid, 0, common), prefixes)
        pilots = model.elements.pilots
        model.elements.pilots = pilots if distorted is None else distorted
        found = _attempt(model, offsets, final)
        model.elements.pilots = pilots
        return found

    best = attempt(None)
    if received.dtype != complex and np.any(
        best.model.channel.noise_var < _SINGLE_NOISE * prefixes.power
    ):
        return acquire(grid, received.astype(complex), carrier_offset, distorted, final=final)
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


def _attempt(model: FrameModel, offsets: np.ndarray | None, final: bool) -> _Attempt:
    """Learn the model from the users' carrier `offsets`, or from an estimate of them."""
    grid = model.grid
    elements = model.elements
    has_pilots = np.count_nonzero(elements.pilots, axis=0).T > 0
    distance = np.abs(np.arange(grid.symbols) - anchors(elements)[:, None]).min(axis=0)
    first = has_pilots & (distance <= _COHERENT)

    model.noise.discount_tones(model.seen)
    rate_var, still = first_fit(model, offsets, first, has_pilots & (distance <= _STILL), final)
    offsets = model.windows.carrier_offset + model.oscillators.rate
    pilot_span = np.ptp(model.windows.times[first.any(axis=0)])
    still &= np.array_equal(first, has_pilots)
    if not still and _learn_motion(model, has_pilots):
        first = has_pilots
    _learn_interference(model, first, fresh=still)
    streams, fitted = _on_data(model), model.oscillators.rotation()
    if model.noise.learn_bursts(streams):
        streams = _on_data(model)
    outputs = model.estimates(streams)
    model.oscillators.acquire(
        # Pilots often have lower peaks than the data, and so less distortion.
        outputs._replace(
            variance=outputs.variance + np.maximum(model.transmit_noise.variance, 0.01)
        ),
        rate_var,
        pilot_span,
        model.prefixes.aliases(
            model.channel.response, model.windows.carrier_offset, model.oscillators.rate, pilot_span
        ),
    )
    for number in range(_MOST_PASSES):
        estimates = _followed(model, streams)
        leaks = model.cancel_leakage(partial(elements.posterior, *estimates))
        if number and not leaks:
            break
        if model.learn_dc(streams) or leaks:
            model.transform()
        elif still and not (is_stale(model, fitted) or model.interferers.size):
            break
        _learn_interference(model, has_pilots)
        streams = _on_data(model)
        if not leaks:
            break
    model.noise.learn(streams, 0.0)
    estimates = _followed(model, model.equalize(model.pilots_prior()))
    return _Attempt(model, estimates, offsets, pilot_span)


def _on_data(model: FrameModel) -> Streams:
    """There, the residual also holds the channel's error."""
    model.noise.set_floor(1 + model.channel.error().sum(axis=1))
    return model.equalize(model.pilots_prior(), Detail.NOISE)


def _learn_motion(model: FrameModel, counted: np.ndarray) -> bool:
    """Refit the channel as a moving one, if the `counted` pilots show that any user moves."""
    sends = np.count_nonzero(model.elements.pilots, axis=2) > 0
    spans = np.array([np.ptp(model.windows.times[each]) for each in sends])
    rungs, still = FIRST_GUESS * (spans > LEAST_SPAN * model.grid.length), model.channel
    sent, weight = model.sent_pilots(), model.noise.weight(counted)
    for _ in range(_MOST_MOTION_STEPS):
        if not rungs.any():
            model.channel = still
            return False
        sums = Sums.of(sent, model.seen, weight, model.motion(rungs))
        profile = model.channel.profile
        model.channel = model.basis.fit(
            sums, profile, 1, None, model.distortion(counted), earlier=model.channel
        )
        rungs, before = model.channel.rungs, rungs
        if np.abs(rungs - before).max() <= 1:
            break
    model.noise.variance = model.channel.noise_var
    return True


def _learn_interference(model: FrameModel, counted: np.ndarray, fresh: bool = False) -> None:
    """Refit the channel on the `counted` pilots, unless it is `fresh`, and split what it leaves
    into the transmitters' noise, interferers and the antennas' noise."""
    basis, pilots, sent = model.basis, model.elements.pilots, model.sent_pilots()
    model.noise.set_floor(1.0)

    def equalized(detail: Detail) -> Streams:
        return model.equalize(model.pilots_prior(), detail, counted)

    for step in range(_MOST_NOISE_STEPS):
        if model.interferers.size or not (step or fresh):
            received = model.seen
            if model.interferers.size:
                received = received - model.interference(equalized(Detail.ESTIMATES))
            motion = model.motion(model.channel.rungs)
            sums = Sums.of(sent, received, model.noise.weight(counted), motion)
            profile = model.channel.profile + 0.1 / sums.elements * basis.piloted
            model.channel = basis.fit(
                sums, profile, 3, distortion=model.distortion(counted), earlier=model.channel
            )
        streams = equalized(Detail.NOISE)
        if (not step or model.interferers.size) and model.learn_interferers(streams):
            streams = equalized(Detail.NOISE)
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
            if settled := model.transmit_noise.learn(model.transmit_noise.added_to(outputs)):
                break
        outputs = model.transmit_noise.added_to(outputs)
        if model.oscillators.smooth(outputs, model.windows.carrier_offset) < _STEADY and settled:
            break
    return model.transmit_noise.added_to(model.estimates(streams))
