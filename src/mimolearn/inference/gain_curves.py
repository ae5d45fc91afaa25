"""Each user's transmitter: a smooth complex gain over input amplitude, and an IQ image."""

from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np

from .._checks import frozen
from ..modulation import constellation_of
from ..state import POINTS, UNITLESS, USERS, Array, Fields, Maybe, Size, Sizes, require, saved
from .evidence import Alphabets

_PRIOR_STD = 1.0  # of the gain, relative to its value at the pilots' amplitude
_PRIOR_LENGTH = 1.0  # on the scale of `_warped`
# The coefficients' prior precision is one of these, chosen by evidence: an amplifier is driven
# hard, or gently, or is linear to about 2%.
_PRIOR_PRECISIONS = np.array([1.0, 20.0, 400.0])
_SWITCH_EVIDENCE = 0.5  # nats that another precision must gain, so that a tie changes nothing
# An IQ image is either about this size (20 dB down), or 40 dB under that: as good as none.
_IMAGE_STD, _NO_IMAGE = 0.1, 1e4
_IMAGE_EVIDENCE = 5  # nats, since an image that is fitted to noise costs every good transmitter
_UNKNOWN_IMAGE_VAR = 1e-12  # as good as none, but it leaves a covariance invertible
CURVE_TERMS = Size("gain curve terms")  # B, and one for the image


def _warped(amplitude: np.ndarray) -> np.ndarray:
    return (amplitude - 1) / (amplitude + 1)


def _matern(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    gap = np.sqrt(5) / _PRIOR_LENGTH * np.abs(a[..., None] - b)
    return _PRIOR_STD**2 * (1 + gap * (1 + gap / 3)) * np.exp(-gap)


@cache
def _basis(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Knots, and the map from a Matérn kernel at them to its leading features.

    The constellation's rings count most in picking the features; the other knots serve pilots
    of any amplitude.
    """
    rings = _warped(np.unique(np.abs(constellation_of(order).points).round(9)))
    others = np.linspace(-0.95, 0.65, 12)
    knots = np.concatenate([rings, others])
    weights = np.concatenate([np.ones(len(rings)), np.full(len(others), 0.05)])
    variances, vectors = np.linalg.eigh(weights[:, None] * _matern(knots, knots) * weights)
    # Saved models hold coefficients of these features, so their signs must not depend on LAPACK.
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(knots))])
    kept = slice(-(min(len(rings), 12) + 5), None)
    return knots, weights[:, None] * vectors[:, kept] / np.sqrt(variances[kept])


def _features(order: int, reference: np.ndarray, symbols: np.ndarray) -> np.ndarray:
    knots, mapping = _basis(order)
    amplitudes, places = np.unique(np.abs(symbols), return_inverse=True)
    shapes = (_matern(_warped(amplitudes), knots) @ mapping)[places.reshape(symbols.shape)]
    shapes -= _matern(_warped(reference), knots) @ mapping
    symbols = symbols[..., None]
    return np.concatenate([symbols, symbols * shapes, _IMAGE_STD * symbols.conj()], axis=-1)


@lru_cache(maxsize=4)  # one fit asks for the same several times
def _point_features(order: int, reference: tuple[float, ...]) -> np.ndarray:
    points = np.tile(constellation_of(order).points[:, None], len(reference))
    return frozen(
        np.ascontiguousarray(_features(order, np.array(reference), points).transpose(1, 0, 2))
    )


@saved(
    order=POINTS,
    reference=Array(float, USERS, above=0),
    coefficients=Array(complex, USERS, CURVE_TERMS, most=UNITLESS),
    covariance=Array(complex, USERS, CURVE_TERMS, CURVE_TERMS, most=UNITLESS),
    precision=Maybe(Array(float, USERS, above=0)),
    image_precision=Maybe(Array(float, USERS, above=0)),
)
class GainCurves(NamedTuple):
    """User k sends x (1 + sum over b of coefficients[k, b] (f_b(|x|) - f_b(reference[k]))).

    To that, the last coefficient adds a multiple of conj(x), which is what IQ imbalance does.
    The features f make this a Gaussian process whose coefficients are independent a priori.
    The gain is 1 at the reference amplitude, because the channel absorbs a common gain.
    """

    order: int
    reference: np.ndarray  # (K,)
    coefficients: np.ndarray  # (K, B) complex
    covariance: np.ndarray  # (K, B, B) complex
    precision: np.ndarray  # (K,), of the prior of the curve's coefficients,
    image_precision: np.ndarray  # and of the image's

    @classmethod
    def flat(cls, order: int, pilots: np.ndarray) -> "GainCurves":
        """The prior: linear amplifiers, held to a gain of 1 at the pilots' typical amplitude."""
        power = np.abs(pilots) ** 2
        reference = np.sqrt(np.sum(power * np.minimum(power, 1), 0) / np.minimum(power, 1).sum(0))
        users, count = len(reference), _basis(order)[1].shape[1]
        variances = np.append(np.ones(count), 1 / _NO_IMAGE).astype(complex)
        prior = np.zeros((users, count + 1), complex), np.tile(np.diag(variances), (users, 1, 1))
        return cls(order, reference, *prior, np.ones(users), np.full(users, _NO_IMAGE))

    @property
    def prior_precisions(self) -> np.ndarray:
        """Of each coefficient."""
        shapes = np.repeat(self.precision[:, None], self.coefficients.shape[1] - 1, axis=1)
        return np.column_stack([shapes, self.image_precision])

    def features(self, symbols: np.ndarray) -> np.ndarray:
        """For (T, K) symbols, (T, K, 1 + B) terms that `weights` sums to amplifier outputs."""
        return _features(self.order, self.reference, symbols)

    def point_features(self) -> np.ndarray:
        """The features of the constellation, shape (K, order, 1 + B)."""
        return _point_features(self.order, tuple(self.reference))

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([np.ones((len(self.reference), 1)), self.coefficients], axis=1)

    def take(self, users: list[int]) -> "GainCurves":
        """The curves of these users, who may repeat."""
        return GainCurves(self.order, *(field[users] for field in self[1:]))

    def where(self, users: np.ndarray, other: "GainCurves") -> "GainCurves":
        """These curves for the users of a (K,) mask, and the `other` ones for the rest."""
        pairs = zip(self[1:], other[1:], strict=True)
        return GainCurves(self.order, *(np.where(users, a.T, b.T).T.copy() for a, b in pairs))

    def with_prior(self, precision: np.ndarray) -> "GainCurves":
        """The posterior that the same observations give under priors of this (K,) precision."""
        return self._reweighed(self._replace(precision=precision))

    def with_images(self, precision: np.ndarray) -> "GainCurves":
        """The same, for the images' prior."""
        return self._reweighed(self._replace(image_precision=precision))

    def _reweighed(self, new: "GainCurves") -> "GainCurves":
        change = (new.prior_precisions - self.prior_precisions)[:, None]
        system = np.eye(self.covariance.shape[-1]) + self.covariance * change
        both = np.linalg.solve(system, np.dstack([self.covariance, self.coefficients]))
        return new._replace(coefficients=both[..., -1], covariance=both[..., :-1])

    def with_likeliest_image(self) -> "GainCurves":
        """With an image for each user whose observations prove one."""
        change, variance = 1 - self.image_precision, self.covariance[:, -1, -1].real
        narrowing = np.maximum(1 + change * variance, 1 / _NO_IMAGE)
        gains = -np.log(self.image_precision * narrowing)
        proven = (
            gains - change * np.abs(self.coefficients[:, -1]) ** 2 / narrowing > _IMAGE_EVIDENCE
        )
        return self.with_images(self.image_precision + proven * change) if proven.any() else self

    def nearly_linear(self, users: np.ndarray) -> "GainCurves":
        """With the tightest prior for the users of this (K,) mask."""
        return self.with_prior(np.where(users, _PRIOR_PRECISIONS[-1], self.precision))

    def with_likeliest_prior(self) -> "GainCurves":
        """Each user's prior chosen by marginal likelihood, so that noise is not fitted."""
        variances, axes = np.linalg.eigh(self.covariance[:, :-1, :-1])
        squares = np.abs(self.coefficients.conj()[:, None, :-1] @ axes) ** 2
        change = (_PRIOR_PRECISIONS - self.precision[:, None])[..., None]
        narrowing = np.maximum(1 + change * variances[:, None], 1e-9)
        ratio = (_PRIOR_PRECISIONS / self.precision[:, None])[..., None]
        gains = np.sum(np.log(ratio / narrowing) - change * squares / narrowing, axis=2)
        best = _PRIOR_PRECISIONS[gains.argmax(axis=1)]
        better = gains.max(axis=1) > _SWITCH_EVIDENCE
        return self.with_prior(np.where(better, best, self.precision)) if better.any() else self

    def drifted(self, variance: float) -> "GainCurves":
        """Less sure of each of the curve's coefficients."""
        steps = np.append(np.full(self.coefficients.shape[1] - 1, variance), 0)
        return self._replace(covariance=self.covariance + np.diag(steps))

    def amplify(self, symbols: np.ndarray) -> np.ndarray:
        return np.einsum("tkb,kb->tk", self.features(symbols), self.weights)

    def alphabets(self, features: np.ndarray) -> tuple[Alphabets, np.ndarray]:
        """The points of `point_features` at unit power, and the rms that was divided out."""
        points = (features @ self.weights[..., None])[..., 0]
        shapes = features[..., 1:]
        spread = np.sum((shapes @ self.covariance) * shapes.conj(), axis=-1).real
        rms = np.sqrt(np.mean(np.abs(points) ** 2, axis=1, keepdims=True))
        return Alphabets(points / rms, np.maximum(spread, 0) / rms**2), rms[:, 0]

    def observed(self, features: np.ndarray, weight: np.ndarray, total: np.ndarray) -> "GainCurves":
        """The posterior after noisy observations of amplifier outputs.

        Row q of a user's `features` was seen with summed precision `weight[k, q]`, and `total`
        is the precision-weighted sum of those observations.
        """
        shapes = features[..., 1:]
        adjoint = shapes.conj().transpose(0, 2, 1)
        information = adjoint @ (weight[..., None] * shapes)
        identity = np.eye(shapes.shape[-1])
        covariance = np.linalg.solve(identity + self.covariance @ information, self.covariance)
        error = total[..., None] - weight[..., None] * (features @ self.weights[..., None])
        coefficients = self.coefficients + (covariance @ (adjoint @ error))[..., 0]
        return self._replace(coefficients=coefficients, covariance=covariance)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        users, terms = fields["coefficients"].shape
        if fields["precision"] is None or fields["image_precision"] is None:  # format 1
            fields["precision"], fields["image_precision"] = np.outer(
                [1, _NO_IMAGE], np.ones(users)
            )
            fields["coefficients"] = np.pad(fields["coefficients"], ((0, 0), (0, 1)))
            fields["covariance"] = np.pad(fields["covariance"], ((0, 0), (0, 1), (0, 1)))
            fields["covariance"][:, -1, -1] = _UNKNOWN_IMAGE_VAR
            terms += 1
        require(terms == _basis(fields["order"])[1].shape[1] + 1, "the curves have another basis")
        signs = np.linalg.slogdet(fields["covariance"]).sign
        require(np.all(signs != 0), "a gain curve's covariance is singular")
        return cls(**fields)
