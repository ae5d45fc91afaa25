"""Which detector a model needs, and how large its errors are."""

import numpy as np

from .._checks import joined
from .model import LinearDetector, Model
from .propagation import GaussianEP
from .quantized_propagation import QuantizedEP

# Tuned. LMMSE makes no errors if its decision margin is this many standard deviations; coarse
# converters need more, since their distortion has heavier tails than noise does.
_SAFE_MARGIN, _SAFE_COARSE_MARGIN = 6, 9
_MEAN_LOSS_DB, _WORST_LOSS_DB = 0.7, 3  # tuned: LMMSE's noise enhancement from which EP pays
_SAMPLED_ROWS = 512  # give an error's variance to about 5%

Detector = LinearDetector | GaussianEP | QuantizedEP


def error_variance(model: Model, detector: Detector) -> np.ndarray:
    """Each user's expected squared error. EP has no formula for it, so the model is sampled."""
    spread = model.alphabets.spread.mean(axis=1)
    if isinstance(detector, LinearDetector):
        return detector.variance + spread
    rng, antennas = np.random.default_rng(0), len(model.channel)
    sent = rng.choice(model.alphabets.points, _SAMPLED_ROWS, axis=1).T
    sent = rng.permuted(sent, axis=0)
    noise = rng.normal(0, 0.5**0.5, (_SAMPLED_ROWS, 2 * (antennas + model.noise.rank))).view(
        complex
    )
    received = (
        sent @ model.channel.T + model.offset + noise[:, :antennas] * np.sqrt(model.noise_var)
    )
    if model.interference is not None:
        received += noise[:, antennas:] @ model.interference
    if isinstance(detector, QuantizedEP):
        received = detector.cells.levels(received)
    return np.mean(np.abs(joined(detector(received).z) - sent) ** 2, axis=0) + spread


def needs_propagation(model: Model, linear: LinearDetector, coarse: bool) -> bool:
    """Whether LMMSE both makes errors and leaves something for EP to gain.

    `model` treats the converters as noise, and `linear` is its detector.
    """
    margin = model.alphabets.gaps().min(axis=1) / 2 * np.sqrt(linear.precision[0, ::2])
    if margin.min() > (_SAFE_COARSE_MARGIN if coarse else _SAFE_MARGIN):
        return False
    enhancement_db = 10 * np.log10(linear.enhancement)
    return coarse or enhancement_db.mean() > _MEAN_LOSS_DB or enhancement_db.max() > _WORST_LOSS_DB
