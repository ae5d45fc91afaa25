"""All that the pilots say: the model, each user's carrier offset, and which rows are spoilt."""

from typing import NamedTuple

import numpy as np

from ....inference.cells import Cells
from ....inference.gain_curves import GainCurves
from ....inference.noise import Noise
from .carriers import Linearised, Phases, searched_offsets
from .learning import Estimate, learn_linear
from .quantized import distinct_rows, learn_quantized
from .regression import with_constant

_MOST_PHASE_STEPS = 6
_SETTLED_PHASE = 0.02  # radians
# A row is spoilt if its residual has this many times the median energy. One Gaussian interferer
# alone gives that once in 4000 rows.
_LOUD = 12
_LEAST_KEPT = 0.5  # of the rows; with more spoilt, that is how the pilots are
_CONDITION_LOSS = 10  # by which leaving rows out may make the pilots harder to separate
_ODD_POWER = 1.2  # of the residual, over the noise that is left once motion is taken out
_FEW_ANTENNAS = 3  # with fewer, a wrong offset need not look like interference


class PilotFit(NamedTuple):
    """A user's channel is that of `estimate`, turned by its phase."""

    estimate: Estimate
    phases: Phases  # about the pilots' middle; all 0 unless the pilots prove otherwise
    kept: np.ndarray  # (P,) bool, the rows that are not spoilt
    received: np.ndarray  # those rows,
    features: np.ndarray  # those of their pilots, turned by the phases,
    residual: np.ndarray
    still: bool  # whether the channel is held not to move under the pilots

    @property
    def pilots(self) -> np.ndarray:
        return self.features[..., 0]

    def linearised(self) -> Linearised:
        estimate = self.estimate
        sent = np.einsum("tkb,kb->tk", self.features, estimate.curves.weights)
        regressors = with_constant(sent) if estimate.knows_offsets else sent
        noise = Noise(estimate.noise_var, estimate.interference)
        return Linearised(self.residual, regressors, estimate.regression().taps[:-1], noise)

    def behind(self, cells: Cells, *, damped: bool = False) -> "PilotFit":
        """Learned anew with the converters' exact likelihood."""
        live = self.estimate.live
        cells.at(live).require_levels(self.received.compress(live, axis=1))
        estimate = learn_quantized(self.estimate, cells, self.received, self.features, damped)
        return self._replace(estimate=estimate.with_likeliest_curves())

    @property
    def repeats(self) -> float:
        """How often the converters round the same row of pilots, and so make the same error."""
        cells, order = self.estimate.cells, self.estimate.curves.order
        return 1 if cells is None else len(self.pilots) / distinct_rows(self.pilots, cells, order)

    @property
    def is_odd(self) -> bool:
        """Whether the pilots' residual held more than white noise."""
        power = np.vdot(self.residual, self.residual).real / max(self.estimate.spare_rows, 1)
        moved = power > _ODD_POWER * self.estimate.noise_var.sum() and self.estimate.cells is None
        return bool(moved or self.phases.weights.any() or self.estimate.interference is not None)

    def needs(self, cells: Cells) -> bool:
        """Whether these converters are more than a little extra noise."""
        live = self.estimate.live
        return cells.at(live).matter(self.received.compress(live, axis=1), self.estimate.noise_var)


def fit_pilots(
    order: int,
    received: np.ndarray,
    pilots: np.ndarray,
    bias: np.ndarray,
    cfo: float | np.ndarray | None,
) -> PilotFit:
    """Take the converters' distortion as noise.

    `cfo` is about the users' common offset, if that is known. An array fixes each user's own,
    and holds the channel still.
    """
    flat = GainCurves.flat(order, pilots)
    fit = _fit_from(flat, received, pilots, bias, cfo)
    # IQ images come last, since they can also explain what an offset does to tones.
    images = fit.estimate.curves.image_precision
    if np.array_equal(images, flat.image_precision):
        return fit
    return _fit_from(flat.with_images(images), received, pilots, bias, cfo)


def _fit_from(
    flat: GainCurves,
    received: np.ndarray,
    pilots: np.ndarray,
    bias: np.ndarray,
    cfo: float | np.ndarray | None,
) -> PilotFit:
    users = pilots.shape[1]
    features, still = flat.features(pilots), isinstance(cfo, np.ndarray)
    times = np.arange(len(pilots)) - (len(pilots) - 1) / 2

    def fitted(kept: np.ndarray, phases: Phases) -> PilotFit:
        values = phases.values[..., None]
        rows, turned = received, features * np.exp(1j * values) if values.any() else features
        if not kept.all():
            rows, turned = rows[kept], turned[kept]
        estimate, residual = learn_linear(flat, rows, turned, bias, live, still)
        return PilotFit(estimate, phases, kept, rows, turned, residual, still)

    heard = np.asarray(received.any(axis=1))  # rows of zeros are dropped samples
    live = _live(received[heard], pilots)
    kept = _if_enough(heard, pilots, np.ones(len(pilots), bool))
    fit = fitted(kept, Phases.at(np.zeros(users) + (0 if cfo is None else cfo), times))
    if fit.estimate.spare_rows < 2:
        return fit
    quiet = kept.copy()
    quiet[kept] = ~_loud(fit.residual)
    if (quiet := _if_enough(quiet, pilots, kept)) is not kept:
        kept, fit = quiet, fitted(quiet, fit.phases)
    if isinstance(cfo, np.ndarray):
        return fit._replace(estimate=fit.estimate.with_likeliest_curves())
    coloured = fit.estimate.interference is not None or fit.residual.shape[1] < _FEW_ANTENNAS
    if coloured:
        samples = fit.estimate.samples(fit.received)
        if fit.estimate.knows_offsets:
            samples = samples - fit.estimate.regression().taps[-1]
        rough = searched_offsets(samples, pilots[kept], times[kept], cfo)
        fit = fitted(kept, Phases.at(rough, times)) if np.any(rough != fit.phases.rough) else fit
    if coloured or fit.phases.rough.any() or fit.linearised().shows_offsets(times[kept]):
        for _ in range(_MOST_PHASE_STEPS):
            phases = fit.phases.improved(fit.linearised(), kept)
            change = np.abs(phases.values - fit.phases.values).max()
            fit = fitted(kept, phases) if change else fit
            if change < _SETTLED_PHASE:
                break
    return fit._replace(estimate=fit.estimate.with_likeliest_curves())


def _live(received: np.ndarray, pilots: np.ndarray) -> np.ndarray:
    """An antenna whose samples are constant is dead, unless the pilots are too."""
    live = np.any(received != received[0], axis=0)
    return live if live.any() and np.any(pilots != pilots[0]) else received[0] != 0


def _loud(residual: np.ndarray) -> np.ndarray:
    energies = np.vecdot(residual, residual).real
    return energies > _LOUD * np.median(energies)


def _if_enough(rows: np.ndarray, pilots: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The mask `rows` if it leaves out some pilots, and the rest still separate the users."""
    count = rows.sum()
    if count == otherwise.sum() or count < max(_LEAST_KEPT * len(rows), pilots.shape[1]):
        return otherwise
    separable = np.linalg.cond(pilots[rows]) < _CONDITION_LOSS * np.linalg.cond(pilots)
    return rows if separable else otherwise
