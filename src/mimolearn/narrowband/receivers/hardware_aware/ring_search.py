"""Finding rings of a distorted constellation that the pilots never excited."""

import numpy as np

from ...._checks import joined
from ....inference.evidence import Alphabets, Evidence
from ....inference.gain_curves import GainCurves

_MOST_SYMBOLS = 768
_FINALISTS = 4
_STEPS = 12
# Starting curves have gain |x|**compression and a phase that turns with log |x|.
_COMPRESSIONS = np.linspace(-0.9, 0.15, 8)
_TURNS = np.linspace(-0.45, 0.45, 7)


def has_unseen_rings(alphabets: Alphabets) -> np.ndarray:
    """Which users have points that are uncertain far beyond what noise on pilots would leave."""
    return alphabets.spread.max(axis=1) > 0.02


def find_unseen_rings(curves: GainCurves, evidence: Evidence) -> GainCurves:
    """Place the points that pilots never excited; other curves come back as they are.

    Expectation maximisation from a linear amplifier can settle on wrong labels, so each user's
    equalized symbols are fitted from several starting curves, and the likeliest result is kept.
    """
    features = curves.point_features()
    alphabets, rms = curves.alphabets(features)
    unsure = np.flatnonzero(has_unseen_rings(alphabets))
    if not len(unsure) or len(evidence.z) < 4 * curves.order:
        return curves
    coefficients, covariance = curves.coefficients.copy(), curves.covariance.copy()
    z = joined(evidence.z)[: max(_MOST_SYMBOLS, 8 * curves.order)] * rms
    for user in unsure:
        own = GainCurves(curves.order, *(part[user : user + 1] for part in curves[1:]))
        found = _search(own, features[user], z[:, user], evidence.variance[user] * rms[user] ** 2)
        coefficients[user], covariance[user] = found
    return curves._replace(coefficients=coefficients, covariance=covariance)


def _search(
    prior: GainCurves, features: np.ndarray, z: np.ndarray, noise_var: float
) -> tuple[np.ndarray, np.ndarray]:
    ideal = features[:, 0]
    exponents = np.append(0, np.add.outer(_COMPRESSIONS, 1j * _TURNS))
    # An amplifier is linear for small inputs, so the power law sets in gradually.
    level = np.log((np.abs(ideal) ** 2 + 0.15) / (prior.reference**2 + 0.15)) / 2
    shapes = ideal * np.exp(np.outer(exponents, level))
    weight = np.full(shapes.shape, 1e3 / prior.order)
    curves = _copies(prior, len(shapes)).observed(features[None], weight, weight * shapes)
    variance = np.full(len(shapes), noise_var + 0.15 / prior.order)
    for step in range(_STEPS + 1):
        points = curves.weights @ features.T
        # The first, wide comparison needs only a few symbols for each point.
        seen = z if step > 1 else z[: max(256, 4 * prior.order)]
        looks = Evidence(
            np.repeat(seen[:, None], len(points), 1).view(float), (2 / variance).repeat(2)[None]
        )
        probabilities, fit = looks.probabilities(Alphabets(points, np.zeros(points.shape)))
        gap = curves.coefficients - prior.coefficients
        fit -= np.sum(gap.conj() * np.linalg.solve(prior.covariance[0], gap.T).T, axis=1).real
        if step == _STEPS:
            break
        kept = np.argsort(-fit)[: (len(fit) // 3, _FINALISTS)[step > 0]]
        probabilities, points = probabilities[kept], points[kept]
        counts, sums = (
            probabilities.sum(axis=2),
            joined(probabilities @ seen[:, None].view(float))[..., 0],
        )
        scatter = np.sum(counts * np.abs(points) ** 2 - 2 * (sums * points.conj()).real, axis=1)
        variance = np.maximum(scatter / len(seen) + np.mean(np.abs(seen) ** 2), noise_var)
        per_noise = 1 / variance[:, None]
        curves = _copies(prior, len(kept)).observed(
            features[None], counts * per_noise, sums * per_noise
        )
    best = np.argmax(fit)
    return curves.coefficients[best], curves.covariance[best]


def _copies(curves: GainCurves, count: int) -> GainCurves:
    return GainCurves(curves.order, *(np.repeat(part, count, axis=0) for part in curves[1:]))
