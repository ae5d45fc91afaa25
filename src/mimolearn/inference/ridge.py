"""Ridge regression, eq. (10), with the ridge chosen by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._checks import real_number
from ..errors import InputError

# Candidate ridges, as shares of the features' total energy, so that the choice is free of scale.
_CANDIDATES = np.logspace(-13, 1, 57)
_BLOCK_ROWS = 384


class RidgeFit(NamedTuple):
    weights: np.ndarray  # (features, outputs)
    ridge: float
    error_var: np.ndarray  # cross-validated squared error of each output


def ridge_bytes(side: int) -> int:
    """The memory of a fit whose Gram matrix has this side: three such matrices of doubles."""
    return 24 * side**2


def checked_ridge(ridge: float | None) -> float | None:
    return None if ridge is None else real_number(ridge, "ridge", least=0)


def fit_ridge(features: np.ndarray, targets: np.ndarray, ridge: float | None) -> RidgeFit:
    """Solve (X'X + ridge I) W = X'Y for contiguous real double X and Y.

    With no `ridge`, the one with the least leave-one-out error is taken: exactly where rows are
    no more than features, and otherwise in its generalized form, which needs only X'X.
    """
    rows, width = features.shape
    if rows > width:
        gram, cross = _products(features, targets)
        energy = _checked_energy(np.trace(gram))
        if ridge is None or ridge >= _CANDIDATES[0] * energy:
            return _from_gram(gram, cross, targets, ridge)
    return _from_spectrum(features, targets, ridge)


def _products(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X'X (its lower triangle) and X'Y, in blocks so that the second finds X in the cache."""
    width = features.shape[1]
    gram, cross = (
        np.zeros((width, width), order="F"),
        np.zeros((width, targets.shape[1]), order="F"),
    )
    for first in range(0, len(features), _BLOCK_ROWS):
        x, y = features[first : first + _BLOCK_ROWS].T, targets[first : first + _BLOCK_ROWS].T
        gram = blas.dsyrk(1.0, x, 1.0, gram, lower=1, overwrite_c=1)
        cross = blas.dgemm(1.0, x, y, 1.0, cross, trans_b=1, overwrite_c=1)
    return gram, cross


def _checked_energy(energy: float) -> float:
    if not 0 < energy < np.inf:
        raise InputError(
            "received is all zero" if energy == 0 else "received is too large to square"
        )
    return energy


def _from_gram(
    gram: np.ndarray, cross: np.ndarray, targets: np.ndarray, ridge: float | None
) -> RidgeFit:
    rows, width = len(targets), len(gram)
    target_energy = np.einsum("tv,tv->v", targets, targets)
    if ridge is None:
        ridge = _best_generalized(gram, cross, target_energy, rows)
    gram.flat[:: width + 1] += ridge
    factor, _ = lapack.dpotrf(gram, lower=1, overwrite_a=1, clean=0)
    weights, _ = lapack.dpotrs(factor, cross, lower=1)
    # With many rows the error hardly depends on the inverse's trace, so its diagonal part will do.
    many = rows >= 4 * width
    inverse = 1 / factor.diagonal() if many else lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    freedom = width - ridge * np.sum(inverse**2)
    errors = _generalized_errors(target_energy, cross, weights, ridge, freedom, rows)
    return RidgeFit(np.ascontiguousarray(weights), ridge, errors)


def _generalized_errors(
    target_energy: np.ndarray,
    cross: np.ndarray,
    weights: np.ndarray,
    ridge: float,
    freedom: float,
    rows: int,
) -> np.ndarray:
    """Leave-one-out error of each output, with every row given the mean leverage."""
    residual = target_energy - np.einsum("fv,fv->v", weights, cross + ridge * weights)
    # The subtraction cannot resolve a smaller residual.
    return np.maximum(residual, 1e-12 * target_energy) * rows / (rows - freedom) ** 2


def _best_generalized(
    gram: np.ndarray, cross: np.ndarray, target_energy: np.ndarray, rows: int
) -> float:
    """Search in the basis where X'X is tridiagonal, at a third of the cost of its eigenvectors."""
    width = len(gram)
    if width == 1:
        gram, cross, width = np.pad(gram, (0, 1)), np.pad(cross, ((0, 1), (0, 0))), 2
    reflectors, diagonal, beside, scales, _ = lapack.dsytrd(gram, lower=1, lwork=64 * width)
    rotated = np.array(cross, order="F")
    rotated[1:] = lapack.dormqr(
        "L", "T", reflectors[1:, :-1], scales, cross[1:], 64 * (width + cross.shape[1])
    )[0]
    eigenvalues = np.maximum(lapack.dsterf(diagonal, beside)[0], 0)

    def error(ridge: float) -> float:
        weights = lapack.dptsv(diagonal + ridge, beside, rotated)[2]
        freedom = np.sum(eigenvalues / (eigenvalues + ridge))
        return _generalized_errors(target_energy, rotated, weights, ridge, freedom, rows).sum()

    return float(min(_CANDIDATES * np.trace(gram), key=error))


def _from_spectrum(features: np.ndarray, targets: np.ndarray, ridge: float | None) -> RidgeFit:
    energy = _checked_energy(np.einsum("tf,tf->", features, features))
    if ridge is None or ridge >= _CANDIDATES[0] * energy:  # then the cheaper XX' is accurate enough
        eigenvalues, left = np.linalg.eigh(features @ features.T)
        singular = np.sqrt(np.where(eigenvalues > 1e-15 * energy, eigenvalues, 0))
    else:
        left, singular, _ = np.linalg.svd(features, full_matrices=False)
        singular[singular < 1e-13 * singular[0]] = 0
    along, squares = left.T @ targets, left**2
    spans_rows = left.shape[0] == left.shape[1]
    unexplained = 0 if spans_rows else targets - left @ along
    free_share = 0 if spans_rows else np.maximum(1 - squares.sum(axis=1), 1e-15)
    least = 1e-40 * energy  # lets a ridge of zero take its limit

    def errors(ridge: float) -> np.ndarray:
        left_over = (ridge + least) / (singular**2 + ridge + least)
        residual = unexplained + left @ (left_over[:, None] * along)
        return np.mean((residual / (free_share + squares @ left_over)[:, None]) ** 2, axis=0)

    if ridge is None:
        # Ties, as with a single row, go to the largest ridge rather than to rounding.
        candidates = _CANDIDATES[::-1] * energy
        totals = np.array([errors(candidate).sum() for candidate in candidates])
        ridge = float(candidates[np.argmax(totals <= totals.min() * (1 + 1e-9))])
    dual = np.where(singular > 0, 1 / (singular**2 + ridge + least), 0)[:, None] * along
    weights = features.T @ (left @ dual)
    return RidgeFit(weights, ridge, errors(ridge))
