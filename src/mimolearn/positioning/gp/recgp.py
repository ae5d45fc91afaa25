"""RecGP: the standard GP on queries reconstructed from the training set's principal subspace."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._checks import Doubles, real_number
from ...state import COORDINATES, Array, Fields, Maybe, Number, Setting, Sizes, saved
from ..base import Estimates
from .standard import StandardGP
from .subspace import Subspace

ASSUMED_SHADOWING_VARS = (1.0, 5.0)  # dB^2: the ends of the paper's range
VALIDATION_QUERIES = 2000
EVERY_COUNT_UP_TO = 32  # larger L are tried in steps of COUNT_GROWTH
COUNT_GROWTH = 1.1


@saved(
    n_components=Maybe(Setting),
    shadowing_var=Maybe(Number(float, least=0)),
    center=bool,
    subspace_=Subspace,
    validation_seed_=Number(int, least=0),
    n_components_=int,
    excess_var_=Array(float, COORDINATES),
)
class RecGP(StandardGP):
    """`StandardGP`, trained on RSS as it is; each query p is first replaced by p V_L V_L'.

    V_L holds the L leading right singular vectors of the training RSS.

    Parameters
    ----------
    n_components : int, float or None
        L, or the share of energy to keep, such as 0.95. By default `choose_components` picks L.
    shadowing_var : float or None
        The variance, in dB^2, of the noise that queries have beyond the training rows' own.
        It serves to choose L and to widen the covariance. If None, 1 to 5 dB^2 is assumed.
    center : bool
        Take the subspace about the mean RSS. The paper does not.
    optimizer, n_restarts, max_iter, max_tuning_rows, max_rows, random_state
        As in `StandardGP`, which gets the same GPs from the same settings.

    Attributes
    ----------
    n_components_ : int
    subspace_ : Subspace
    excess_var_ : array of shape (d,)
        Square metres added to the GPs' variance, which knows nothing of shadowing or of what
        the reconstruction drops: its shortfall against the error on noisy training rows.

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas, RecGP
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> model = RecGP().fit(layout.rss(surveyed), surveyed)
    >>> xy, cov = model.predict(layout.rss([[20, 30]]), return_cov=True)
    >>> bool(np.linalg.norm(xy - [20, 30]) < 3), cov.shape
    (True, (1, 2, 2))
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
        self._require_fitted()
        if shadowing_var is not None:
            real_number(shadowing_var, "shadowing_var", least=0)
        counts = _candidate_counts(len(self.subspace_.components))
        errors = self._validation_errors(counts, shadowing_var).sum(axis=-1) + np.finfo(float).tiny
        regret = np.log(errors) - np.log(errors.min(axis=0))
        return counts[int(regret.max(axis=1).argmin())]

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.shadowing_var is not None:
            real_number(self.shadowing_var, "shadowing_var", least=0)

    def _learn(self, rss: Doubles, offsets: Doubles, rng: np.random.Generator) -> None:
        self._keep_rows(rss, offsets, rng)
        self.subspace_ = Subspace(self._filled(self.training_rss_), center=self.center)
        # Before the slow part, so that a bad value is refused at once.
        given = None if self.n_components is None else self._count(self.n_components)
        self._fit_gps(rng)
        self.validation_seed_ = int(rng.integers(2**31))
        self.n_components_ = given or self.choose_components(self.shadowing_var)
        self.excess_var_ = self._excess_var(self.n_components_)

    def _locate(
        self, rss: Doubles, return_cov: bool, n_components: float | None = None
    ) -> Estimates:
        count = self.n_components_ if n_components is None else self._count(n_components)
        offsets, cov = self._regress(self._reconstructed(rss, count), return_cov)
        if cov is not None:
            fitted = count == self.n_components_
            cov += np.diag(self.excess_var_ if fitted else self._excess_var(count))
        return offsets, cov

    def _count(self, n_components: float) -> int:
        # Antennas never heard, or few rows, leave fewer components than the M a user can ask for.
        available = len(self.subspace_.components)
        if n_components in range(available + 1, self.n_features_in_ + 1):
            return available
        return self.subspace_.count(n_components)

    def _reconstructed(self, rss: Doubles, count: int) -> Doubles:
        return np.asarray(self.subspace_.reconstruct(self._filled(rss), count), dtype=np.float64)

    def _noisy_rows(self, shadowing_var: float | None) -> tuple[NDArray[np.intp], list[Doubles]]:
        """Training rows' indices, and their RSS with the same noise at each variance in play."""
        rng = np.random.default_rng(self.validation_seed_)
        rows = np.resize(rng.permutation(self.n_rows_used_), VALIDATION_QUERIES)
        clean = self.training_rss_[rows]
        noise = rng.standard_normal(clean.shape)
        variances = ASSUMED_SHADOWING_VARS if shadowing_var is None else (shadowing_var,)
        return rows, [clean + np.sqrt(variance) * noise for variance in variances]

    def _validation_errors(self, counts: Sequence[int], shadowing_var: float | None) -> Doubles:
        """Leave-one-out mean squared errors, shape (counts, noise variances, coordinates)."""
        rows, query_sets = self._noisy_rows(shadowing_var)
        predictors = [gp.leaving_out(rows) for gp in self.gps_]
        truth = self.training_offsets_[rows]

        def error(rss: Doubles, count: int) -> Doubles:
            inputs = self._standardized(self._reconstructed(rss, count))
            estimates = np.column_stack([predict(inputs) for predict in predictors])
            return np.mean((estimates * self.position_scale_ - truth) ** 2, axis=0)

        return np.array([[error(rss, count) for rss in query_sets] for count in counts])

    def _excess_var(self, count: int) -> Doubles:
        measured = self._validation_errors([count], self.shadowing_var).mean(axis=(0, 1))
        _, query_sets = self._noisy_rows(self.shadowing_var)
        _, cov = self._regress(self._reconstructed(np.vstack(query_sets), count), return_cov=True)
        return np.maximum(measured - np.asarray(cov).mean(axis=0).diagonal(), 0)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        fields["subspace_"].count(fields["n_components_"])  # refuses more than there are
        return super().from_saved(fields, sizes)


def _candidate_counts(available: int) -> list[int]:
    counts = list(range(1, min(available, EVERY_COUNT_UP_TO) + 1))
    while counts[-1] < available:
        counts.append(min(available, round(counts[-1] * COUNT_GROWTH)))
    return counts
