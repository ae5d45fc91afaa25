"""Finding the rings of a distorted constellation that the pilots never excited.

A ring is the set of points with one amplitude, and an amplifier gives each ring its own gain.
Constant-modulus pilots show the gain at one amplitude only, so the rest must come from data.
"""

import numpy as np
from scipy import linalg

from ...._checks import joined, parts
from ....inference.evidence import Alphabets, Evidence
from ....inference.gain_curves import GainCurves

# A point of unit-power symbols with more posterior variance than this counts as unseen. Noise on
# pilots that cover its ring leaves far less.
_UNSEEN_VAR = 0.02

# The numbers below trade time against the chance of a wrong labelling. None is derived.
_LEAST_PER_POINT = 4  # symbols: with fewer, clusters cannot be told from chance
_SYMBOLS, _SYMBOLS_PER_POINT = 768, 8  # the search takes the larger number
_SCREENING_SYMBOLS, _SCREENING_STEPS = 256, 2  # while there are many candidates, fewer symbols do
_FINALISTS = 4
_EM_STEPS = 12
# A linear amplifier that leaves under this multiple of the noise, and under this variance over the
# order (so that clusters stand apart), needs no search.
_EXPLAINED, _CLEAR_VAR = 1.5, 0.3
_NONLINEAR_PROOF = 3.0  # nats: the search tries many curves, so one may fit by chance

# The starting curves' exponents run from near-hard limiting (-1) to slight expansion, with a phase
# shift of either sign, in radians for each factor of e in amplitude.
_AM_AM = np.linspace(-0.9, 0.15, 8)
_AM_PM = np.linspace(-0.45, 0.45, 7)
_LINEAR_POWER = 0.15  # below about this input power, a starting curve flattens as an amplifier does
_START_PRECISION = 1e3  # summed over the points: enough to pull the prior onto a starting curve
# A start is only roughly right, so its first E step allows this much more noise, over the order.
# The squared distance between QAM points is about 6 / order.
_START_VAR = 0.15


def has_unseen_rings(alphabets: Alphabets) -> np.ndarray:
    """Which users have points that the pilots left uncertain."""
    return alphabets.spread.max(axis=1) > _UNSEEN_VAR


def find_unseen_rings(
    curves: GainCurves,
    unseen: np.ndarray,
    z: np.ndarray,
    noise_var: np.ndarray,
    gain_std: float = 0,
) -> GainCurves:
    """Fit the gain curves of the users in the mask `unseen` to their (T, K) equalized symbols.

    The symbols have at least `noise_var`, and a gain that is off by about `gain_std`. A user whose
    symbols do not prove otherwise is taken as nearly linear.
    """
    features = curves.point_features()
    rms = curves.alphabets(features)[1]
    linear = curves.nearly_linear(unseen)
    if len(z) < _LEAST_PER_POINT * curves.order:
        return linear
    z = z[: max(_SYMBOLS, _SYMBOLS_PER_POINT * curves.order)] * rms
    fields = [field.copy() for field in linear[1:]]
    for user in np.flatnonzero(unseen).tolist():
        # The unknown gain is one more term of the curve.
        terms = np.hstack([features[user], gain_std * features[user, :, :1]])
        given = terms, z[:, user], noise_var[user] * rms[user] ** 2
        prior = _with_gain_term(linear.take([user]))
        best, evidence, variance = _best_curve(prior, prior, *given)
        if variance > min(_EXPLAINED * given[2], _CLEAR_VAR / curves.order):
            prior = _with_gain_term(curves.take([user]).with_prior(np.ones(1)))
            starts = _starting_curves(prior, terms, np.mean(np.abs(given[1]) ** 2) * (gain_std > 0))
            found = _best_curve(prior, starts, *given)
            best = found[0] if found[1] > evidence + _NONLINEAR_PROOF else best
        gain = 1 + gain_std * best.coefficients[0, -1]
        fields[1][user], fields[2][user] = (
            best.coefficients[0, :-1] / gain,
            best.covariance[0, :-1, :-1],
        )
        fields[3][user] = best.precision[0]
    return GainCurves(curves.order, *fields)


def _with_gain_term(curve: GainCurves) -> GainCurves:
    return curve._replace(
        coefficients=np.append(curve.coefficients, 0)[None],
        covariance=linalg.block_diag(curve.covariance[0], 1)[None],
    )


def _best_curve(
    prior: GainCurves, candidates: GainCurves, features: np.ndarray, z: np.ndarray, noise_var: float
) -> tuple[GainCurves, float, float]:
    """One user's most probable curve g, the log evidence for its prior, and the variance in

        p(z) = mean over the points x of CN(z; g(|x|) x, variance)

    Expectation maximisation (EM) from a linear amplifier can settle with clusters on the wrong
    points. So it runs from many `candidates`, and the less probable are dropped on the way.
    They take the place of users in `GainCurves`, so that all run at once.
    """
    variance = np.full(len(candidates.weights), noise_var + _START_VAR / prior.order)
    screening = z[: max(_SCREENING_SYMBOLS, _LEAST_PER_POINT * prior.order)]
    for step in range(_EM_STEPS):
        symbols = screening if step < _SCREENING_STEPS else z
        points, posterior, score = _e_step(prior, features, candidates, variance, symbols)
        kept = np.argsort(-score)[: _FINALISTS if step else -(-len(score) // 3)]
        before = variance[kept]
        candidates, variance = _m_step(
            prior, features, points[kept], posterior[kept], symbols, noise_var
        )
        if step > _SCREENING_STEPS and np.allclose(variance, before, rtol=0.003, atol=0):
            break
    *_, score = _e_step(prior, features, candidates, variance, z)
    best = int(np.argmax(score))
    occam = (
        np.linalg.slogdet(candidates.covariance[best])[1]
        - np.linalg.slogdet(prior.covariance[0])[1]
    )
    return candidates.take([best]), score[best] + occam, variance[best]


def _starting_curves(prior: GainCurves, features: np.ndarray, power: float) -> GainCurves:
    """A linear amplifier, and power laws g(a) = (a / the pilots' amplitude)^(AM/AM + j AM/PM).

    If `power` is not 0, the gain is unknown: each is scaled to that power, and to no mean phase.
    """
    ideal = features[:, 0]
    exponents = np.append(0, np.add.outer(_AM_AM, 1j * _AM_PM))
    power_ratio = (np.abs(ideal) ** 2 + _LINEAR_POWER) / (prior.reference**2 + _LINEAR_POWER)
    points = ideal * np.exp(np.outer(exponents, np.log(power_ratio) / 2))
    if power:
        points *= np.exp(-1j * np.angle(points @ ideal.conj()))[:, None]
        points *= np.sqrt(power / np.mean(np.abs(points) ** 2, axis=1, keepdims=True))
    precision = np.full(points.shape, _START_PRECISION / prior.order)
    return prior.take([0] * len(points)).observed(features[None], precision, precision * points)


def _e_step(
    prior: GainCurves,
    features: np.ndarray,
    candidates: GainCurves,
    variance: np.ndarray,
    z: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's points, each symbol's posterior over them, and its own log posterior."""
    points = candidates.weights @ features.T
    evidence = Evidence(
        parts(np.repeat(z[:, None], len(points), 1)), (2 / variance).repeat(2)[None]
    )
    posterior, log_likelihood = evidence.probabilities(Alphabets(points, np.zeros(points.shape)))
    change = candidates.coefficients - prior.coefficients
    penalty = np.sum(change.conj() * np.linalg.solve(prior.covariance[0], change.T).T, axis=1).real
    return points, posterior, log_likelihood - penalty


def _m_step(
    prior: GainCurves,
    features: np.ndarray,
    points: np.ndarray,
    posterior: np.ndarray,
    z: np.ndarray,
    noise_var: float,
) -> tuple[GainCurves, np.ndarray]:
    """Each candidate's new curve, and the mean of |z - point|^2, which is at least the noise."""
    counts, sums = posterior.sum(axis=2), joined(posterior @ parts(z[:, None]))[..., 0]
    cross_terms = np.sum(counts * np.abs(points) ** 2 - 2 * (sums * points.conj()).real, axis=1)
    variance = np.maximum(cross_terms / len(z) + np.mean(np.abs(z) ** 2), noise_var)
    precision = 1 / variance[:, None]
    priors = prior.take([0] * len(points))
    return priors.observed(features[None], counts * precision, sums * precision), variance
