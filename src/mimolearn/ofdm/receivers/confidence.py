"""How far a frame's estimates can be trusted, judged from the estimates themselves."""

import numpy as np
from scipy import ndimage, special

from ..._checks import parts
from .frame import FrameModel
from .oscillators import phasors
from .symbols import OUTLIER, Estimates, credible

_USELESS_VAR = 1e3  # of an estimate that says nothing
_SETTLED = 0.01  # a smaller mean change of the variances ends their learning
_SHORTFALL = 8.0  # nats by which a stretch of symbols must lack the constellation's structure
_PILOT_VOTE = 1.5  # the most nats that one pilot counts for, since its noise may be impulsive
_FADED = 0.7  # of the structure that the frame's clearest symbols are expected to show
_LONGEST_BURST = 2  # symbols
_LEAST_EVIDENCE = 2.0  # nats for the constellation that a faded stretch must give
# Radians. The data looks the same every quarter turn, so a jump of the phase this large may as
# well have gone the other way.
_AMBIGUOUS_JUMP = 0.45
_MOST_SER = 0.25  # beyond this, decisions no longer guide the oscillators
# A channel whose correlation with that at the nearest pilots falls below the first number is known
# from decisions alone. Fitted to wrong ones, it makes them look right, so they must be this clear.
_LEAST_CORRELATION, _MOST_UNPILOTED_SER = 0.75, 0.02


def judged(model: FrameModel, estimates: Estimates) -> tuple[Estimates, np.ndarray]:
    """Despread estimates with the variances that they bear out, and which users fit the model."""
    elements = model.elements.without_precoding()
    lost = _lost_symbols(model, estimates) | _contradicted(model, estimates) | _after_slips(model)
    lost = (lost | _prefixes_disagree(model)[:, None]) & elements.data.any(axis=1)
    counted, scales = elements.data & ~lost[..., None], [np.ones((1, 1, 1))] * 2
    # One scale for each subcarrier, and one for each symbol, by expectation maximisation.
    change = 0.0
    for axis in (1, 2) * 3:
        variance = estimates.variance * scales[0] * scales[1]
        errors = elements.squared_errors(estimates.symbols, variance)
        ratio = np.sum(errors / variance * counted, axis=axis)
        count, old = counted.sum(axis=axis), scales[axis - 1]
        ratio *= old.squeeze(axis)
        scales[axis - 1] = np.expand_dims(credible(ratio / np.maximum(count, 1), count), axis)
        change = max(change * (axis == 2), np.abs(scales[axis - 1] / old - 1).mean())
        if axis == 2 and change < _SETTLED:
            break
    variance = np.where(lost[..., None], _USELESS_VAR, estimates.variance * scales[0] * scales[1])
    return Estimates(estimates.symbols, variance), ~lost.any(axis=1)


def most_ser(model: FrameModel) -> np.ndarray:
    """For each user, the highest predicted SER that can be believed."""
    has_data = model.elements.data.any(axis=1)
    gaps = [
        ndimage.distance_transform_edt(~each.any(axis=1))[has_data].max()
        for each in model.elements.pilots
    ]
    turns = model.channel.motion.doppler * gaps / model.grid.symbols
    unpiloted = special.j0(2 * np.pi * np.minimum(turns, 0.5)) < _LEAST_CORRELATION
    return np.where(unpiloted, _MOST_UNPILOTED_SER, _MOST_SER)


def _lost_symbols(model: FrameModel, estimates: Estimates) -> np.ndarray:
    """Which (K, S) symbols do not look like the constellation in noise of their variance.

    A fitted variance can excuse any scatter, but only real symbols gather on the lattice, and by
    as much as the noise's characteristic function says.
    """
    elements = model.elements
    expected = np.exp(-(np.pi**2) * estimates.variance / elements.spacing**2) * elements.data
    expected *= _on_lattice(model.grid.constellation.points, elements.spacing).mean()
    # The log-likelihood ratio between half the expected measure and none, whose variance is 1/2.
    seen = _on_lattice(estimates.symbols, elements.spacing)
    shortfall = np.sum(expected * (expected / 4 - seen), axis=2)
    in_stretch = _in_stretch(shortfall)
    # Where the signal fades or turns to garbage, the noise that is learned excuses the lack. A
    # short burst is only that, but a longer stretch must show that its symbols are still there.
    has_data = np.flatnonzero(elements.data.any(axis=1))
    clarity = expected.sum(axis=2)[:, has_data] / elements.data.sum(axis=1)[has_data]
    faded = clarity < _FADED * np.quantile(clarity, 0.9, axis=1, keepdims=True)
    evidence = np.sum(expected * (2 * seen - expected), axis=2)
    faded |= ndimage.uniform_filter1d(evidence[:, has_data], 3) < -_LEAST_EVIDENCE / 2
    for user, row in enumerate(faded):
        for (run,) in ndimage.find_objects(ndimage.label(row)[0]):
            symbols = has_data[run]
            if len(symbols) > _LONGEST_BURST and evidence[user, symbols].sum() < _LEAST_EVIDENCE:
                in_stretch[user, symbols] = True
    return in_stretch


def _on_lattice(z: np.ndarray, spacing: float) -> np.ndarray:
    """How near z is to QAM's levels, less the same for z turned by 45 degrees.

    Its mean is zero for any scatter that is the same in every direction.
    """
    scale = 2 * np.pi / spacing
    cosines = (phasors(parts(z * (scale * turn))).real for turn in (np.exp(0.25j * np.pi), 1))
    turned, straight = ((each[..., ::2] + each[..., 1::2]) / 2 for each in cosines)
    return turned - straight


def _in_stretch(shortfall: np.ndarray) -> np.ndarray:
    """Which (K, S) symbols lie in a stretch over which this adds up to `_SHORTFALL`."""
    total = np.cumsum(np.pad(shortfall, ((0, 0), (1, 0))), axis=1)
    lowest_before = np.minimum.accumulate(total, axis=1)
    highest_after = np.maximum.accumulate(total[:, ::-1], axis=1)[:, ::-1]
    return highest_after[:, 1:] - lowest_before[:, :-1] > _SHORTFALL


def _contradicted(model: FrameModel, estimates: Estimates) -> np.ndarray:
    """Symbols whose pilots are nearer to nothing than to the grid's, as when a symbol is lost."""
    pilots, (symbols, variance) = model.elements.pilots, estimates
    against = (np.abs(symbols - pilots) ** 2 - np.abs(symbols) ** 2) / variance
    against = np.clip(against * (pilots != 0), -_PILOT_VOTE / 3, _PILOT_VOTE).sum(axis=2)
    stretches = _in_stretch(against)
    # A stretch is not carried on into symbols without pilots, or into a preamble that fits.
    return stretches & (np.count_nonzero(pilots, axis=2) > 0)


def _after_slips(model: FrameModel) -> np.ndarray:
    """Symbols beyond a jump of the phase that no pilots settle, as seen from the user's anchor."""
    oscillators, has_pilots = model.oscillators, np.count_nonzero(model.elements.pilots, axis=2) > 0
    steady = 2 * np.pi * np.outer(oscillators.rate, np.diff(oscillators.times))
    steps = np.abs(np.diff(oscillators.tracks[0]) - steady)
    # Where all steps are large, one is suspect only if the other way round is about as likely.
    usual = 1.48 * np.median(steps, axis=1, keepdims=True) if steps.size else 0
    jumps = (steps > _AMBIGUOUS_JUMP) & (
        (steps > OUTLIER * usual) | (np.pi / 2 - steps < OUTLIER * usual)
    )
    sends = np.count_nonzero(model.elements.occupied, axis=2) > 0
    unchecked = sends[:, 1:] & sends[:, :-1] & ~(has_pilots[:, 1:] & has_pilots[:, :-1])
    passed = np.cumsum(np.pad(jumps & unchecked, ((0, 0), (1, 0))), axis=1)
    return passed != np.take_along_axis(passed, oscillators.anchors[:, None], axis=1)


def _prefixes_disagree(model: FrameModel) -> np.ndarray:
    """A quarter turn a symbol leaves the data looking right, but the prefixes show the offset."""
    rough, variance = model.prefixes.offsets(model.channel.response, model.windows.carrier_offset)
    gap = np.abs(model.oscillators.rate - rough)
    return (gap > 1 / (8 * model.oscillators.period)) & (gap**2 > OUTLIER**2 * variance)
