"""The hardware-aware receiver's rounds of expectation propagation over one frame.

Each round goes from the antennas to the symbols and back. On the way it refits the amplifiers,
the oscillators, the noise and the channel, by expectation maximisation.
"""

import numpy as np

from .amplifiers import OVERSAMPLINGS, TERMS, Amplifiers, Evidence, regress
from .bent_points import BentPoints, settle_points
from .converters import Converters
from .drift import drift_of
from .equalizer import Detail, Streams
from .frame import FrameModel
from .memory import better_memory, distortion_of
from .motion import FIRST_GUESS
from .pulses import Pulses
from .symbols import OUTLIER, Estimates
from .transmitters import Transmitters

DEFAULT_ROUNDS, MOST_ROUNDS = 40, 1000
_DAMPING = 0.7  # the share of a new prior on the amplifiers' outputs that is taken
# The most passes in a round, and the change in the symbols' uncertainty that earns another. Frames
# of few samples take them all: that costs little, and was measured to help them.
_MOST_PASSES, _WORTH_A_PASS, _SMALL_FRAME = 3, 0.3, 2**15
# A symbol that is torn between two points would get a prior of infinite variance. It gets this
# many times the antennas' variance and the other users' share; tuned for calibrated LLRs.
_WIDEST = (1.0, 30.0)
# Of the variance that the other users add to a linear estimate, which a decided symbol keeps when
# it is cancelled. Without it, users whose channels are alike confirm each other's mistakes.
_KEPT_VAR = 0.25
_MUCH_WORSE = 2.0  # times the linear receiver's posterior variance
_SETTLING = 3  # rounds before a frame's own evidence on the amplifiers is fit to compare
_SEEKING_MEMORY = (3, 5, 8)  # rounds that look for an amplifier's memory, until one finds some
_DECISIVE = 30.0  # nats by which an oversampling must lose to be tried no more
_RECONSIDERING = (1, 4)  # rounds that look again for interferers, motion and dropped paths
# The usual rounds end when they change neither the estimates' variances nor the symbols' by this
# share. The last number is a user's total of the latter that is as good as none.
_USUAL_ROUNDS, _SETTLED, _SURE = 12, 0.02, 0.5
# They go on while some user's total falls by this share, as it does while hard clipping is peeled
# off. A slower creep is that of decisions confirming themselves.
_WORTH_A_ROUND = 0.06


class Propagation:
    """Runs on a model that the pilots have given, and changes it.

    Parameters
    ----------
    estimates : Estimates
        The linear receiver's.
    earlier : list of Evidence, optional
        On the amplifiers, from other frames; one for each of `OVERSAMPLINGS`.
    known : Amplifiers, optional
        The true ones, if the model's channel is true too. Only further noise is then learned.
    """

    def __init__(
        self,
        model: FrameModel,
        estimates: Estimates,
        converters: Converters | None,
        earlier: list[Evidence] | None = None,
        known: Amplifiers | None = None,
    ) -> None:
        self.model, self.converters, self.earlier = model, converters, earlier
        self.transmitters = Transmitters(model.grid, model.elements, estimates)
        self._learns = known is None
        if known is not None:
            self.transmitters.use(known)
        self._prior, self._leverage = model.pilots_prior(), 0.0
        self._linear = estimates
        self.points: BentPoints | None = None  # to read the result with, if it is precoded
        self._oversamplings = list(OVERSAMPLINGS)
        model.noise.subcarrier_floor = 1.0  # the channel's error is now allowed for in `_outputs`
        self.crowding = _crowding(model)

    def run(self, rounds: int) -> Estimates:
        """Unbiased estimates of what the users sent into their amplifiers, after at most
        so many `rounds`."""
        state, least = np.zeros(1), np.full(self.model.grid.users, np.inf)
        for number in range(rounds):
            self._round, self._seen = number, self._outputs(leaves_one_out=number > 0)
            if self._learns:
                self._learn_amplifiers()
            estimates = self._decide()
            unsure = self._unsure()
            before, state = state, np.log([unsure, estimates.variance.mean(axis=(1, 2))])
            moves = number + 1 < _USUAL_ROUNDS and np.abs(state - before).mean(1).max() > _SETTLED
            gains, least = np.any(unsure < (1 - _WORTH_A_ROUND) * least), np.minimum(least, unsure)
            if number == rounds - 1 or not (moves or gains or number <= _RECONSIDERING[-1]):
                break
            if self._learns:
                self.model.oscillators.smooth(estimates, self.model.windows.carrier_offset)
            self._learn_antennas(self._update_prior())
        return self._concluded(estimates)

    def _concluded(self, estimates: Estimates) -> Estimates:
        model, transmitters = self.model, self.transmitters
        pulses = Pulses.of(model.grid) if transmitters.amplifiers.coefficients.any() else None
        if pulses:
            outputs = model.transmit_noise.added_to(self._seen)
            evidence = self.evidence if self._learns else None
            estimates = settle_points(pulses, transmitters, outputs, evidence)
        # Should the rounds go astray for a user, it keeps the linear receiver's estimates.
        ours, theirs = (
            model.elements.posterior(*each)[1].sum(axis=(1, 2), keepdims=True)
            for each in (estimates, self._linear)
        )
        kept = ours <= _MUCH_WORSE * theirs + 1
        if pulses:
            bends = transmitters.amplifiers.coefficients * kept[:, 0]
            amplifiers = transmitters.amplifiers._replace(coefficients=bends)
            self.points = BentPoints(model.grid, pulses, amplifiers, transmitters.symbols[0])
        return Estimates(
            *(np.where(kept, *pair) for pair in zip(estimates, self._linear, strict=True))
        )

    def evidence(self, oversampling: int) -> Evidence:
        """On the amplifiers: this frame's, and earlier frames' where nothing has changed."""
        transmitters, outputs = self.transmitters, self.model.transmit_noise.added_to(self._seen)
        amplifiers = transmitters.amplifiers._replace(oversampling=oversampling)
        own = regress(self.model.grid, amplifiers, transmitters.symbols[0], outputs)
        if self.earlier is None:
            return own
        earlier = self.earlier[OVERSAMPLINGS.index(oversampling)]
        if self._round < _SETTLING:
            return own.plus(earlier)
        unchanged = own.plus(earlier).best()[1] >= own.best()[1] + earlier.best()[1]
        return own.plus(earlier.scaled(unchanged))

    def distorted_pilots(self, users: np.ndarray) -> np.ndarray:
        """The (K, S, U) pilots, with what the amplifiers of these `users` are thought to add."""
        elements, transmitters = self.model.elements, self.transmitters
        added = distortion_of(self.model.grid, transmitters.amplifiers, transmitters.symbols[0])
        where = users[:, None, None] & elements.pilots.any(axis=2, keepdims=True) & ~elements.data
        return elements.pilots + added * where

    def _outputs(self, leaves_one_out: bool) -> Estimates:
        """What the antennas say of each output, as if the channel had been fitted without it."""
        model = self.model
        kept = 1 / (1 + model.channel.error().sum(axis=1)) if leaves_one_out else 1
        streams = model.equalize(
            (self._prior[0], np.maximum(self._prior[1], _KEPT_VAR * self.crowding))
        )
        seen = model.estimates(streams)
        fitted_to = streams.mean[..., : model.grid.users].T / model.oscillators.rotation()
        # Decisions that leave far more than noise are wrong together. Softened, they can recover.
        antennas, misfit = len(model.noise.variance), streams.misfit
        scale = np.where(misfit > antennas + OUTLIER * np.sqrt(antennas), misfit / antennas, 1)
        return Estimates(
            fitted_to + (seen.symbols - fitted_to) / kept, seen.variance * scale / kept
        )

    def _learn_amplifiers(self) -> None:
        model = self.model
        self.transmitters.decide(model.transmit_noise.added_to(self._seen))
        fits = {each: self.evidence(each).best() for each in self._oversamplings}
        totals = {each: fit[1].sum() for each, fit in fits.items()}
        best = max(totals, key=totals.__getitem__)
        if self._round >= _SETTLING - 1:
            self._oversamplings = [
                each for each in totals if totals[each] > totals[best] - _DECISIVE
            ]
        values, transmitters = fits[best][0], self.transmitters
        found = Amplifiers(
            values[:, :TERMS], values[:, TERMS], transmitters.amplifiers.memory, best
        )
        may_remember = self._round in _SEEKING_MEMORY or found.memory.terms.any()
        if self._round >= _SETTLING and may_remember and found.coefficients.any():
            outputs = model.transmit_noise.added_to(self._seen)
            found = found._replace(
                memory=better_memory(model.grid, found, transmitters.symbols[0], outputs)
            )
        explained = transmitters.use(found)
        # Half of it lies outside the used band, roughly; the next passes measure the rest.
        model.transmit_noise.explain(explained / 2)

    def _unsure(self) -> np.ndarray:
        return self.transmitters.symbols[1].sum(axis=(1, 2)) + _SURE

    def _decide(self) -> Estimates:
        """Pass messages between symbols and amplifiers, for as long as that gains much."""
        noise = self.model.transmit_noise
        worth = _WORTH_A_PASS * (self.model.grid.pilots.size > _SMALL_FRAME)
        for _ in range(_MOST_PASSES):
            before = self._unsure()
            estimates = self.transmitters.update(noise.added_to(self._seen))
            noise.learn(estimates)
            if np.abs(np.log(self._unsure() / before)).max() < worth:
                break
        return estimates

    def _update_prior(self) -> np.ndarray:
        """The message to the antennas: the outputs' posterior, less what the antennas said.

        Returns the `_hidden_gain` that the posterior shows.
        """
        model, seen = self.model, self._seen
        outputs = model.transmit_noise.added_to(seen)
        mean, variance = self.transmitters.outputs(outputs)
        gain = _hidden_gain(model, outputs, mean, variance)
        # The transmitters' noise is part of what the antennas get.
        share = seen.variance / outputs.variance
        mean = seen.symbols + share * (mean - seen.symbols)
        variance = share * model.transmit_noise.variance + share**2 * variance
        widest = _WIDEST[0] * seen.variance + _WIDEST[1] * self.crowding
        ratio = np.maximum(seen.variance / (variance + 1e-30) - 1, seen.variance / widest)
        step = _DAMPING if self._round else 1
        self._prior = (
            self._prior[0] + step * (mean + (mean - seen.symbols) / ratio - self._prior[0]),
            self._prior[1] + step * (seen.variance / ratio - self._prior[1]),
        )
        if model.cancel_leakage(lambda: (mean, variance)):
            model.transform()
        return gain

    def _learn_antennas(self, gain: np.ndarray) -> None:
        model, reconsiders = self.model, self._round in _RECONSIDERING
        streams = model.equalize(self._prior, Detail.NOISE)
        if (reconsiders or model.interferers.size) and model.learn_interferers(streams):
            streams = model.equalize(self._prior, Detail.NOISE)
        stand_ins = self.converters and self.converters.stand_ins(model, streams, self._leverage)
        model.learn_dc(streams)
        model.noise.learn(streams, self._leverage)
        if stand_ins:
            model.samples, model.noise.sample_var, model.noise.variance = stand_ins
        model.transform()
        if self._learns:
            self._learn_channel(streams, gain)
        else:
            model.noise.variance = np.maximum(model.noise.variance, model.channel.noise_var)

    def _learn_channel(self, streams: Streams, gain: np.ndarray) -> None:
        model, reconsiders = self.model, self._round in _RECONSIDERING
        rungs = model.channel.rungs
        if reconsiders:
            sent = streams.mean[..., : model.grid.users]
            if rungs.any() or drift_of(model, sent, True).moves:
                rungs = np.where(rungs, rungs, FIRST_GUESS)
            self._fit_channel(streams, gain, rungs, 1)
        self._fit_channel(streams, gain, model.channel.rungs, 0)

    def _fit_channel(
        self, streams: Streams, gain: np.ndarray, rungs: np.ndarray, revived: float
    ) -> None:
        """Every tap's prior is widened by `revived` times the noise that the fit leaves on it."""
        model = self.model
        sums = model.sums(streams, model.motion(rungs)).scaled(1 / gain.T)
        profile = model.channel.profile + revived / sums.elements
        model.channel = model.basis.fit(
            sums, profile, 1, model.noise.typical, model.distortion(), earlier=model.channel
        )
        self._leverage = model.channel.leverage


def _crowding(model: FrameModel) -> np.ndarray:
    """The (K, S, U) variance that a linear estimate of the data has because of the other users."""
    mean, variance = model.pilots_prior()
    together = model.estimates(model.equalize((mean, variance))).variance
    alone = model.estimates(model.equalize((mean, 0 * variance))).variance
    return np.clip(together - alone, 0, 1) * model.elements.data


def _hidden_gain(
    model: FrameModel, outputs: Estimates, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """The (K, U) error of the channel's gain that the transmitters' noise has taken up.

    Where that noise outweighs the antennas', a plain refit would remove it only slowly. Fitting
    it apart is parameter-expanded expectation maximisation.
    """
    precision = model.elements.occupied / outputs.variance
    energy = np.sum((np.abs(mean) ** 2 + variance) * precision, axis=1)
    error = np.sum(mean.conj() * outputs.symbols * precision, axis=1) / (energy + 1e-30) - 1
    return 1 + np.mean(model.transmit_noise.variance * precision, axis=1) * error
