"""The tracker's loop: predict a block, decide it, and learn from it."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from ...._checks import joined
from ....inference.evidence import Evidence
from ....inference.gain_curves import GainCurves
from ....inference.model import LinearDetector, Model
from ....inference.propagation import LANES, MOST_ROUNDS, GaussianEP
from ....inference.quantized_propagation import QuantizedEP
from ....modulation import constellation_of
from ....state import (
    ANTENNAS,
    ROWS,
    USERS,
    Array,
    Fields,
    ListOf,
    Maybe,
    Number,
    Sizes,
    assembled,
    require,
    saved,
)
from ..hardware_aware.base import ROUNDS
from ..hardware_aware.learning import Estimate
from ..hardware_aware.quantized import measurable
from ..hardware_aware.ring_search import find_unseen_rings, has_unseen_rings
from .block import ERASED, LONGEST_BLOCK, SHORTEST_BLOCK, Block, Rows
from .kalman import ChannelFilter, Innovation, Observed, Separation
from .oscillators import Oscillators, limits_for
from .recovery import LASTING_TROUBLE, Trouble, find_noise, recover
from .residuals import Residuals

MOST_SER = 0.3  # the predicted symbol error rate from which lock cannot be vouched for
MOST_SLIP = 0.01  # the probability of a slip from which decisions are not trusted
_GAIN_DRIFT = 1e-9  # variance that a gain curve's coefficients gain each symbol
_SURE = 1e-3  # of the noise: a symbol's posterior variance under this is left out
# The rest are tuned.
_BLOCK_PHASE, _FINE_BLOCK_PHASE = 0.06, 0.03  # radians of unforeseen rotation allowed in a block
# What motion in a block may add to a user's noise: the first share of its squared point spacing,
# or up to the second in all, or a share of the noise.
_CROSSTALK, _CROSSTALK_SHARE = (0.001, 0.005), 0.03
_CURVE_SYMBOLS = 256  # the fewest for an update of the gain curves
_GUIDING_BITS = 2, 4  # read for each bit sent: from decisions being no guide, to a full one
# EP gets more rounds while a user errs at this rate, and the others cost it this factor in SNR.
_ERRING, _CROWDED = 5e-4, 10
# Decisions are clear if the noise is under this share of the squared spacing, half of what makes
# one error in 10^8, and recent ones were all but sure. Blocks may then be longer, and where the
# users cost each other less than a factor of 2, EP's first round is enough.
_CLEAR, _FLAWLESS, _CLEAR_STRETCH, _UNCROWDED = 0.0075, 1e-4, 3, 2
_ABSURD_MODEL = "this tracker's model holds absurd values; fit it again"
_COARSE_COUPLING = 1.5
_NOISE_FALL = 2  # in power, which shows that an interferer has gone
_NEW_NOISE = 0.2  # a change in the noise's log variance past which users' own scales are stale


@saved(
    start=Estimate,
    rounds=ROUNDS,
    filter=ChannelFilter,
    curves=GainCurves,
    oscillators=Maybe(Oscillators),
    locked_before=Maybe(Array(bool, USERS)),
    residuals=Maybe(Residuals),
    trouble=Maybe(Trouble),
    curve_evidence=ListOf(Evidence),
    block_length=Number(int, least=SHORTEST_BLOCK, most=LONGEST_BLOCK),
    block_samples=Array(complex, ROWS, ANTENNAS),
)
class Loop:
    """Its saved state is that at the block's start, and the block's rows so far."""

    # Format 1 has no oscillators until its block ends, and only says who was locked.
    oscillators: Oscillators | None
    locked_before: np.ndarray | None = None
    trouble: Trouble | None
    curve_evidence: list[Evidence]  # the finished blocks that the gain curves have yet to learn

    def __init__(self, start: Estimate, rounds: int) -> None:
        """It needs `open_block` before any data."""
        self.start, self.rounds, self.filter = start, rounds, ChannelFilter(start)
        self.residuals = Residuals(self.filter.scale, self.filter.users, start.spare_rows)
        self.curve_evidence, self.trouble = [], None
        self._features = start.curves.point_features()
        self._set_curves(start.curves)

    @property
    def locked(self) -> np.ndarray:
        now = self.block.oscillators
        return (now.error_rate < MOST_SER) & (now.slip < MOST_SLIP) & self.filter.known()

    @property
    def coarse(self) -> bool:
        """Behind 1 or 2 bits, one user's errors bias what is learned of all, and do so sooner."""
        return self.start.cells is not None and self.start.cells.mostly_within(2)

    @property
    def coupling(self) -> float:
        """How far the users' mean error rate puts each user's model in doubt."""
        return _COARSE_COUPLING if self.coarse else (self.filter.users - 1) / len(self.filter.scale)

    def follow(self, received: np.ndarray) -> Iterator[tuple[Rows, Evidence]]:
        """Decide up to each block's end, and learn from the block once the caller has taken it."""
        while True:
            rows, raw = self.block.decide(received)
            require(self.block.count or not len(received), _ABSURD_MODEL)  # only NaN stalls a block
            yield rows, raw if self.oscillators is None else rows.followed.evidence
            if self.block.finished:
                self.finish_block()
            received = received[len(rows.received) :]
            if not len(received):
                return

    def open_block(self, oscillators: Oscillators | None, length: int | None = None) -> None:
        self.oscillators, limits = oscillators, self.limits
        patience: float = Trouble.patience_of(self.trouble)
        if oscillators is None:  # such a block runs to its end
            patience, limits = np.inf, limits + np.array([0, np.inf, 0, 0])
            oscillators = Oscillators.at(np.zeros(self.filter.users), 0)
            if self.locked_before is not None:
                oscillators.doubt(~self.locked_before)
        if oscillators.trouble[0] >= patience:  # a block must take at least one row
            oscillators.trouble[0] = patience - 1
        until_relearned = max(self.residuals.wait, self.residuals.period // 2, SHORTEST_BLOCK)
        separation, rounds = self.filter.separation(), self.rounds
        clear = self._is_clear(oscillators, separation)
        steady = self.steady_rows(oscillators, separation, _CLEAR_STRETCH if clear else 1)
        self.block_length = length or min(steady, until_relearned)
        model = self.model(self.block_length, np.ones(self.filter.users))
        erring = (oscillators.error_rate > _ERRING) & (oscillators.error_rate < MOST_SER)
        if np.any(erring & (separation.crowding > _CROWDED)):
            rounds = min(3 * rounds, MOST_ROUNDS)
        elif clear and separation.crowding.max() < _UNCROWDED:
            rounds = 1
        detector = self.detector(model, rounds)
        self.block = Block(model, detector, oscillators, self.block_length, patience, limits)

    def finish_block(self) -> None:
        block = self.block
        if not block.count:
            return
        rows, oscillators = Rows.joined(block.pieces), block.oscillators
        self._gather_for_curves(rows)
        fitting = (1 - rows.followed.outlier) / rows.loudness[:, None]
        if self.coarse:  # so few levels fit a wrong model as well, so only pilots restore lock
            rates = rows.followed.error_rate
            failing = (rates[-1] > np.maximum(rates[0], MOST_SER)) & (fitting.mean(axis=0) > 0.5)
            oscillators.doubt(failing)
        guidance = oscillators.guidance(self.coarse) * self.limits[:, -1]
        level = self.filter.level if self.start.cells and self.start.cells.signs_only else None
        busy = block.out_of_patience or bool(self.trouble and self.trouble.searched)
        may_relearn = not busy and (not self.coarse or guidance.mean() > 0.5)
        sizes = oscillators.take_amplitudes()
        if self.limits[0, -1]:  # else only pilots can show the channel
            self._update_filter(rows, fitting.mean(axis=1), guidance, may_relearn)
            self.filter.learn_motion(block.count, fitting.mean(axis=0) > 0.5, guidance)
            self.filter.advance(block.count)
        self.filter.scale_users(sizes)
        if level:  # signs show no scale, so it would drift
            self._restore_level(level)
        oscillators.share_slips()
        self.trouble = Trouble.after(self.trouble, rows, oscillators.trouble[0], sizes)
        if block.out_of_patience:
            recover(self, rows)
        if self.trouble and self.trouble.search_is_due:
            find_noise(self)
        self.open_block(oscillators)

    def _restore_level(self, level: float) -> None:
        self.filter.divide_power(self.filter.level / level)
        if self.start.cells and not constellation_of(self.curves.order).is_square:
            # PSK's few patterns of signs fit ever less noise, until no reading says anything.
            least = self.start.cells.least_noise(self.filter.users, self.curves.order)
            self.filter.noise_var = np.maximum(self.filter.noise_var, least)

    def _is_clear(self, oscillators: Oscillators, separation: Separation) -> bool:
        if self.oscillators is None or self.trouble or self.start.cells:
            return False
        noise_var = separation.noise_var * np.maximum(oscillators.noise_scale, 1) / self.rms**2
        flawless = oscillators.error_rate < _FLAWLESS
        return bool(np.all(flawless & (noise_var < _CLEAR * self.squared_spacing)))

    def steady_rows(self, oscillators: Oscillators, separation: Separation, stretch: int) -> int:
        """The rows over which the detector may hold the channel and the offsets still."""
        phase = stretch * (_BLOCK_PHASE if self.curves.order <= 16 else _FINE_BLOCK_PHASE)
        linear, square = oscillators.phase_growth()
        rows = 2 * phase**2 / (linear + np.sqrt(linear**2 + 4 * square * phase**2))
        channel_rows = phase / np.sqrt(np.mean(self.filter.rate**2))
        noise_var, _, crosstalk = separation
        spare = np.maximum(
            _CROSSTALK[1] * self.squared_spacing - noise_var, _CROSSTALK_SHARE * noise_var
        )
        allowed = np.maximum(_CROSSTALK[0] * self.squared_spacing, spare)
        rows = np.minimum(rows, np.sqrt(12 * allowed / (crosstalk + 1e-30)))
        steady = rows.min(where=oscillators.error_rate < MOST_SER, initial=channel_rows)
        require(not np.isnan(steady), _ABSURD_MODEL)
        length = int(min(max(steady, SHORTEST_BLOCK), LONGEST_BLOCK))
        return length if length < LANES else round(length / LANES) * LANES

    def model(self, length: int, gains: np.ndarray) -> Model:
        """For the next rows, in which the users have about these (K,) gains; without them."""
        channel, offset, noise = self.filter.prediction(length, np.abs(self.rms * gains) ** 2)
        scaled = channel * self.rms[:, None]
        return self.start.on_all_antennas(scaled, offset, noise, self.alphabets)

    def detector(self, model: Model, rounds: int) -> GaussianEP | QuantizedEP:
        cells, live = self.start.cells, self.start.live
        if cells is None:
            return GaussianEP(model, rounds)
        place = np.maximum(np.cumsum(live) - 1, 0)  # a dead antenna's cells do not matter
        return QuantizedEP(model, max(rounds, 2), cells.at(place))

    def observed(self, received: np.ndarray) -> Observed:
        return self.start.edges(received) if self.start.cells else self.start.samples(received)

    def relearn_noise(
        self, seen: Innovation, oscillators: Oscillators, covariance: np.ndarray | None = None
    ) -> float:
        """Fit the noise to the latest residuals. Gives the factor by which its power fell."""
        known, hidden = self.filter.noise, None
        if covariance is not None:
            variances, axes = np.linalg.eigh(covariance)
            hidden = (axes * np.sqrt(variances.clip(0))).conj().T @ self.filter.channel(0)
        noise = self.residuals.noise(known, seen.excess, hidden)
        noise = self.filter.noise = measurable(
            noise, self.start.cells, self.filter.users, self.curves.order
        )
        change = abs(np.log(noise.variance / known.variance).mean())
        if noise.rank != known.rank or change > _NEW_NOISE:
            oscillators.restart_noise()
        return float(np.mean(known.total / self.filter.noise.total))

    def _update_filter(
        self, rows: Rows, weights: np.ndarray, guidance: np.ndarray, may_relearn: bool
    ) -> None:
        scaling = self.rms * rows.followed.gains
        sent, power = rows.followed.mean * scaling, np.abs(scaling[-1]) ** 2
        unsure = rows.followed.variance.mean(axis=0) * power
        seen = self.filter.innovation(self.observed(rows.received), sent, unsure)
        covariance = self._symbol_covariance(rows, seen, weights, power)
        step = self.filter.update(seen, weights, covariance, guidance)
        if self.residuals.skips(len(sent)):
            return
        residual, loudness = step.residual(seen), rows.loudness
        if self.block.oscillators.trouble[0] > LASTING_TROUBLE:  # then it is no burst
            loudness = np.where(loudness < ERASED, 1, loudness)
        self.residuals.add(residual, sent, loudness)
        if not (may_relearn and self.residuals.due):
            return
        if (fall := self.relearn_noise(seen, self.block.oscillators, covariance)) > _NOISE_FALL:
            # An interferer has gone, and left errors in the channel that it was hiding.
            self.filter.covariance *= fall
            quieter = self.filter.noise._replace(variance=self.filter.noise_var * seen.excess)
            again = seen._replace(samples=residual, taps=0 * seen.taps, noise=quieter)
            self.filter.update(again, weights, covariance, guidance)

    def _symbol_covariance(
        self, rows: Rows, seen: Innovation, weights: np.ndarray, power: np.ndarray
    ) -> np.ndarray | None:
        """Of the amplifiers' outputs. Users whom the array hardly tells apart err together."""
        weights = (weights + 1e-30) / np.sum(weights + 1e-30)
        variance = weights @ rows.followed.variance + 1e-30
        precision = weights @ rows.followed.evidence.precision[:, ::2] / 2
        if np.max(variance * precision) < _SURE:
            return None
        channel, prior = self.filter.channel(0), np.maximum(1 / variance - precision, 1) / power
        return np.linalg.inv(seen.noise.weighted(channel) @ channel.conj().T + np.diag(prior))

    def _gather_for_curves(self, rows: Rows) -> None:
        z, precision = rows.followed.evidence
        usable = (self.locked * (rows.followed.outlier < 0.5)).repeat(2, axis=1)
        self.curve_evidence.append(Evidence(z, precision * usable))
        period = max(_CURVE_SYMBOLS, 4 * self.curves.order, self.residuals.period // 2)
        if sum(len(each.z) for each in self.curve_evidence) < period:
            return
        z, precision = map(np.concatenate, zip(*self.curve_evidence, strict=True))
        self.curve_evidence = []
        if (
            unseen := has_unseen_rings(self.alphabets)
        ).any():  # as in format 1, saved before its search
            noise_var = LinearDetector(self.block.model).variance
            self._set_curves(find_unseen_rings(self.curves, unseen, joined(z), noise_var))
            return
        probabilities, _ = Evidence(z, precision + 1e-9).probabilities(self.alphabets)
        weight = (precision[:, ::2] + precision[:, 1::2]).T / (4 * self.rms[:, None] ** 2)
        pull = weight * joined(z).T * self.rms[:, None]
        sums = probabilities @ np.stack([weight, pull.real, pull.imag], axis=-1)
        curves = self.curves.observed(self._features, sums[..., 0], sums[..., 1:] @ [1, 1j])
        if curves.precision.max() > 1:  # data may show that a nearly linear amplifier is not
            curves = curves.with_likeliest_prior()
        self._set_curves(curves.with_likeliest_image().drifted(_GAIN_DRIFT * len(z)))

    def _set_curves(self, curves: GainCurves) -> None:
        self.curves = curves
        self.alphabets, self.rms = curves.alphabets(self._features)
        self.squared_spacing = self.alphabets.spacing() ** 2
        self.limits = limits_for(self.alphabets, self.squared_spacing, self._most_guidance())

    def _most_guidance(self) -> float:
        """Converters that read few more bits than were sent let wrong decisions fit as well."""
        if self.start.cells is None:
            return 1
        read = self.start.cells.bits.sum()
        ratio = read / (self.filter.users * np.log2(self.curves.order))
        return float(np.interp(ratio, _GUIDING_BITS, [0, 1]))

    def to_saved(self) -> Fields:
        none = np.empty((0, len(self.start.live)), complex)
        return {"block_samples": np.vstack([none, *(each.received for each in self.block.pieces)])}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        samples = fields.pop("block_samples")
        require(len(samples) < fields["block_length"], "the block is overfull")
        loop = assembled(cls, fields)
        loop.residuals = loop.residuals or Residuals(loop.filter.scale, loop.filter.users, 0)
        loop._features = loop.curves.point_features()
        loop._set_curves(loop.curves)
        loop.open_block(loop.oscillators, loop.block_length)
        loop.block.decide(samples)
        return loop
