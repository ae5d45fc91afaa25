"""RecGP: the standard GP on queries reconstructed from the training set's principal subspace."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ._checks import Doubles, check_variance
from .base import Estimates
from .standard_gp import StandardGP
from .subspace import Subspace

ASSUMED_SHADOWING_VARS = (1.0, 5.0)  # dB^2: the ends of the paper's range
VALIDATION_QUERIES = 2000
EVERY_COUNT_UP_TO = 32  # larger L are tried in steps of COUNT_GROWTH
COUNT_GROWTH = 1.1


class RecGP(StandardGP):
    """`StandardGP`, trained on RSS as it is; each query p is first replaced by p V_L V_L'.

    V_L holds the L leading right singular vectors of the training RSS.

    Parameters
    ----------
    n_components : int, float or None
        L, or the share of energy to keep, such as 0.95. By default `choose_components` picks L.
    shadowing_var : float or None
        The variance, in dB^2, of the noise that queries have beyond the training rows' own.
        It serves only to choose L.
    center : bool
        Take the subspace about the mean RSS. The paper does not.
    optimizer, n_restarts, max_iter, max_tuning_rows, max_rows, random_state
        As in `StandardGP`, which gets the same GPs from the same settings.

    Attributes
    ----------
    n_components_ : int
    subspace_ : Subspace
    """

    def __init__(
        self,
        n_components: float | None = None,
        shadowing_var: float | None = None,
        *,
        center: bool = False,
        optimizer: str = "lbfgs",
        n_restarts: int = 2,
        max_iter: int = 100,
        max_tuning_rows: int = 1000,
        max_rows: int = 4000,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            optimizer=optimizer,
            n_restarts=n_restarts,
            max_iter=max_iter,
            max_tuning_rows=max_tuning_rows,
            max_rows=max_rows,
            random_state=random_state,
        )
        self.n_components = n_components
        self.shadowing_var = shadowing_var
        self.center = center

    def predict(
        self, X: ArrayLike, return_cov: bool = False, *, n_components: float | None = None
    ) -> Any:
        """As `StandardGP.predict`. `n_components` overrides the fitted L for this call."""
        return self._predict_with(partial(self._locate, n_components=n_components), X, return_cov)

    def choose_components(self, shadowing_var: float | None = None) -> int:
        """Return the L that best locates training rows with noise added. The model is unchanged.

        Each noisy row is located with its own clean row left out of the GPs. Without
        `shadowing_var`, L has the least RMSE relative to the best L's, in the worse of the
        variances 1 and 5 dB^2.
        """
        check_is_fitted(self)
        if shadowing_var is not None:
            check_variance(shadowing_var, "shadowing_var")
        variances = ASSUMED_SHADOWING_VARS if shadowing_var is None else (shadowing_var,)
        counts = _candidate_counts(len(self.subspace_.components))
        errors = self._validation_errors(counts, variances) + np.finfo(float).tiny
        regret = np.log(errors) - np.log(errors.min(axis=0))
        return int(counts[regret.max(axis=1).argmin()])

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.shadowing_var is not None:
            check_variance(self.shadowing_var, "shadowing_var")

    def _learn(self, rss: Doubles, offsets: Doubles, rng: np.random.Generator) -> None:
        self._keep_rows(rss, offsets, rng)
        self.subspace_ = Subspace(self._filled(self.training_rss_), center=self.center)
        # Before the slow part, so that a bad value is refused at once.
        given = None if self.n_components is None else self._count(self.n_components)
        self._fit_gps(rng)
        self.validation_seed_ = int(rng.integers(2**31))
        self.n_components_ = given or self.choose_components(self.shadowing_var)

    def _locate(
        self, rss: Doubles, return_cov: bool, n_components: float | None = None
    ) -> Estimates:
        count = self.n_components_ if n_components is None else self._count(n_components)
        return self._regress(self._reconstructed(rss, count), return_cov)

    def _count(self, n_components: float) -> int:
        # Antennas never heard, or few rows, leave fewer components than the M a user can ask for.
        available = len(self.subspace_.components)
        if n_components in range(available + 1, self.n_features_in_ + 1):
            return available
        return self.subspace_.count(n_components)

    def _reconstructed(self, rss: Doubles, count: int) -> Doubles:
        return np.asarray(self.subspace_.reconstruct(self._filled(rss), count), dtype=np.float64)

    def _validation_errors(self, counts: NDArray[np.intp], variances: Sequence[float]) -> Doubles:
        """Mean squared error, one row a count and one column a variance, all on the same draws."""
        rng = np.random.default_rng(self.validation_seed_)
        rows = np.resize(rng.permutation(self.n_rows_used_), VALIDATION_QUERIES)
        clean = self.training_rss_[rows]
        noise = rng.standard_normal(clean.shape)
        errors = np.zeros((len(counts), len(variances)))
        for gp, scale, truth in zip(
            self.gps_, self.position_scale_, self.training_offsets_[rows].T, strict=True
        ):
            predict = gp.leaving_out(rows)
            for column, variance in enumerate(variances):
                noisy = clean + np.sqrt(variance) * noise
                for row, count in enumerate(counts):
                    estimate = scale * predict(
                        self._standardized(self._reconstructed(noisy, count))
                    )
                    errors[row, column] += np.mean((estimate - truth) ** 2)
        return errors


def _candidate_counts(available: int) -> NDArray[np.intp]:
    counts = list(range(1, min(available, EVERY_COUNT_UP_TO) + 1))
    while counts[-1] < available:
        counts.append(min(available, round(counts[-1] * COUNT_GROWTH)))
    return np.array(counts)
