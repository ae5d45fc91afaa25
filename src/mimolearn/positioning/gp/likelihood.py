"""The log marginal likelihood of a GP and its analytic gradient."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from ... import _kernels
from ..._checks import Doubles, as_doubles, as_rows
from ...errors import InputError
from .kernel import Kernel

MAX_EXACT_ROWS = 10_000  # three n x n matrices of doubles: 2.4 GB
JITTERS = (0.0, 1e-10, 1e-8, 1e-6)  # shares of the mean prior variance, tried in turn
SMALLEST_PIVOT = 1e-14  # as the same share; a pivot below it is rounding error


class MarginalLikelihood:
    """log p(y | X) as a function of the kernel, for a GP with zero prior mean.

    It keeps its work arrays between calls, so one object serves one thread.

    Parameters
    ----------
    X : array of shape (n, M), with at most 10,000 rows
    y : array of shape (n,)
    """

    def __init__(self, X: ArrayLike, y: ArrayLike) -> None:
        self.inputs = as_rows(X, "X")
        self.targets = as_doubles(y, "y", ndim=1)
        n = len(self.inputs)
        if len(self.targets) != n:
            raise InputError(f"X has {n} rows but y has {len(self.targets)}")
        if not 1 <= n <= MAX_EXACT_ROWS:
            raise InputError(f"an exact GP takes 1 to {MAX_EXACT_ROWS} rows, but X has {n}")
        self._centre = self.inputs.mean(axis=0)
        self._gram = self.inputs @ self.inputs.T
        self._smooth = np.zeros((n, n))
        self._matrix = np.zeros((n, n))
        self._vectors = np.empty((2, n))

    def __call__(self, kernel: Kernel) -> tuple[float, Doubles]:
        """Return the log likelihood and its gradient.

        The gradient is in the logs of (signal_var, each column's length scale, linear_var,
        noise_var), so it has M + 3 entries.
        """
        value, factor, weights = self.solve(kernel)
        _kernels.positioning.invert_triangle(factor)
        inverse, _ = lapack.dlauum(factor.T, overwrite_c=True)
        scaled = kernel.scale(self.inputs, self._centre)
        gradient = np.empty(scaled.shape[1] + 3)
        _kernels.positioning.likelihood_gradient(
            scaled, self._gram, weights, kernel.linear_var, kernel.noise_var, inverse.T,
            self._smooth, np.empty_like(scaled), self._vectors, gradient,
        )  # fmt: skip
        return value, gradient

    def solve(self, kernel: Kernel) -> tuple[float, Doubles, Doubles]:
        """Return the log likelihood, the lower Cholesky factor of K, and K^-1 y.

        The next call overwrites the factor. A singular K, as from repeated rows with no noise,
        gets the least jitter on its diagonal that lets it be factored.
        """
        factor = self._factor(kernel)
        weights, _ = lapack.dpotrs(factor.T, self.targets)
        misfit = self.targets @ weights
        value = -0.5 * (misfit + len(weights) * np.log(2 * np.pi)) - np.log(factor.diagonal()).sum()
        return float(value), factor, weights

    def _factor(self, kernel: Kernel) -> Doubles:
        scaled = kernel.scale(self.inputs, self._centre)
        prior_var = kernel.signal_var + kernel.linear_var * self._gram.diagonal().mean()
        for jitter in JITTERS:
            _kernels.positioning.training_covariance(
                scaled, self._gram, kernel.signal_var, kernel.linear_var,
                kernel.noise_var + jitter * prior_var, self._vectors[0], self._smooth, self._matrix,
            )  # fmt: skip
            # LAPACK reads columns: it gets the transpose, in place. The other triangle stays zero.
            upper, failed = lapack.dpotrf(self._matrix.T, overwrite_a=True, clean=False)
            if not failed and upper.diagonal().min() ** 2 > SMALLEST_PIVOT * prior_var:
                return upper.T
        raise InputError("the kernel gives X a singular covariance; raise noise_var")
