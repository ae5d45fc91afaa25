"""What every localizer shares: validation, readings not heard, shapes and the score."""

import copy
import datetime
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from .._checks import Doubles, output_dtype
from ..errors import InputError
from ..state import (
    COORDINATES,
    FLOORS,
    LIVE_ANTENNAS,
    Array,
    Fields,
    ListOf,
    Maybe,
    Seed,
    Size,
    Sizes,
    assembled,
    saved,
)
from .errors import NotFittedError, checking
from .modes import Cloud, Modes, modes_of

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
# Offsets from the centroid, shape (n, d), and their covariances (n, d, d) if they were asked for.
Estimates = tuple[Doubles, Doubles | None]
_COLUMNS = Size("columns", local=True)
# Fits take squares and volumes, which overflow or underflow far outside this range.
_SMALLEST, _LARGEST = 1e-30, 1e30


@saved(
    random_state=Maybe(Seed),
    n_features_in_=_COLUMNS,
    feature_names_in_=Maybe(ListOf(str)),
    heard_antennas_=Array(bool, _COLUMNS),
    n_unheard_rows_=int,
    fill_value_=float,
    flat_output_=bool,
    single_precision_=bool,
    centroid_=Array(float, COORDINATES),
)
class BaseLocalizer(RegressorMixin, BaseEstimator, ABC):
    """A scikit-learn regressor from RSS to position.

    A subclass writes `fit`, which starts from `_training_set`, and `_locate`. They see doubles,
    only the antennas heard in training, only rows that hear one of those, and positions measured
    from the centroid.

    Attributes
    ----------
    heard_antennas_ : bool array of shape (M,)
        The antennas heard in training. Queries' readings at the others are ignored.
    n_unheard_rows_ : int
        Training rows left out because they hear nothing.
    fill_value_ : float
        1 dB under the weakest training reading; stands for "not heard" where a number is needed.
    centroid_ : array of shape (d,)
    """

    random_state: Any

    def predict(self, X: ArrayLike, return_cov: bool = False) -> Any:
        """Return positions, shape (n, d), or (n,) if `y` was 1-D.

        With `return_cov`, also their covariances, shape (n, d, d), in square metres. A row that
        hears no antenna known from training is NaN in both.
        """
        return self._predict_with(self._locate, X, return_cov)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2, averaged over coordinates.

        A NaN prediction counts as the training centroid, so declining to answer gains nothing.
        """
        predicted = self.predict(X)
        answered = np.where(np.isnan(predicted), self.centroid_, predicted)
        with checking("y" if sample_weight is None else "y or sample_weight"):
            return float(r2_score(y, answered, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    def has_state(self) -> bool:
        return hasattr(self, "centroid_")

    def to_saved(self) -> Fields:
        names = getattr(self, "feature_names_in_", None)  # scikit-learn sets it only for a table
        return {"feature_names_in_": names}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        sizes.agree(LIVE_ANTENNAS, fields["heard_antennas_"].sum(), "the list of heard antennas")
        if (names := fields.pop("feature_names_in_")) is not None:
            sizes.agree(_COLUMNS, len(names), "the column names")
            fields["feature_names_in_"] = np.array(names, dtype=object)
        return assembled(cls, fields)

    @abstractmethod
    def _locate(self, rss: Doubles, return_cov: bool) -> Estimates: ...

    def _cloud(self, rss: Doubles) -> Cloud | None:
        """Where each query may be, if the method knows more than a mean and a covariance."""
        return None

    def _modes_at(self, rss: Doubles) -> Modes:
        offsets, cov = self._locate(rss, True)
        return modes_of(offsets, np.asarray(cov), self._cloud(rss))

    def _training_set(self, X: ArrayLike, y: ArrayLike) -> tuple[Doubles, Doubles, Mask]:
        """Set the shared attributes; return RSS, offsets, and which of X's rows they are."""
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        rss = self._as_rss(X, training=True)
        with checking("y"):
            positions = check_array(unmasked(y), dtype=np.float64, ensure_2d=False, input_name="y")
        if positions.shape[:1] != rss.shape[:1]:
            raise InputError(f"X has {len(rss)} rows but y has shape {positions.shape}")
        for name, values in (("X", rss), ("y", positions)):
            if (np.abs(values) > _LARGEST).any():
                raise InputError(f"{name} holds a value past {_LARGEST:g}, such as a fill value")
        heard = ~np.isnan(rss)
        rows = np.asarray(heard.any(axis=1))
        if not rows.any():
            raise InputError("X holds no reading: every value is NaN (not heard)")
        self.heard_antennas_ = heard.any(axis=0)
        self.n_unheard_rows_ = int((~rows).sum())
        self.fill_value_ = float(np.nanmin(rss)) - 1
        self.flat_output_ = positions.ndim == 1
        self.single_precision_ = output_dtype(y) is np.float32
        positions = positions.reshape(len(rss), -1)[rows]
        self.centroid_ = positions.mean(axis=0)
        offsets = positions - self.centroid_
        offsets[np.abs(offsets) < _SMALLEST] = 0
        return rss[np.ix_(rows, self.heard_antennas_)], offsets, rows

    def _require_fitted(self) -> None:
        if not self.has_state():
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted yet; call fit(X, y) first"
            )

    def _queries(self, X: ArrayLike) -> tuple[Doubles, Mask]:
        """The rows of X that hear an antenna known from training, and which rows they are."""
        self._require_fitted()
        rss = self._as_rss(X, training=False)[:, self.heard_antennas_]
        rows = np.asarray(~np.isnan(rss).all(axis=1))
        return rss[rows], rows

    def _predict_with(
        self, locate: Callable[[Doubles, bool], Estimates], X: ArrayLike, return_cov: bool
    ) -> Any:
        rss, rows = self._queries(X)
        return self._shaped(X, rows, locate(rss, return_cov), return_cov)

    def _shaped(self, X: ArrayLike, rows: Mask, found: Estimates, return_cov: bool) -> Any:
        """`predict`'s result, from the estimates for those of X's `rows` that have one."""
        offsets, located_cov = found
        # Positions given as doubles stay so: at map coordinates a float32 step is half a metre.
        dtype = output_dtype(X) if self.single_precision_ else np.float64
        shape = (len(rows), len(self.centroid_))
        positions = np.full(shape, np.nan, dtype)
        positions[rows] = self.centroid_ + offsets
        result = positions[:, 0] if self.flat_output_ else positions
        if not return_cov:
            return result
        cov = np.full((*shape, shape[1]), np.nan, dtype)
        cov[rows] = located_cov
        return result, cov

    def _as_rss(self, X: ArrayLike, *, training: bool) -> Doubles:
        X = unmasked(X)
        with checking("X"):
            shape = np.shape(X) if hasattr(X, "shape") else np.asarray(X).shape
        if len(shape) != 2:
            raise InputError(
                f"X must be 2-D, got shape {shape}. Reshape your data to one column an antenna"
            )
        with checking("X"):
            return validate_data(
                self,
                X,
                reset=training,
                dtype=np.float64,
                ensure_all_finite="allow-nan",
                ensure_min_samples=int(training),
            )

    def _filled(self, rss: Doubles) -> Doubles:
        return np.where(np.isnan(rss), self.fill_value_, rss)

    def _generator(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        try:
            return np.random.default_rng(self.random_state)
        except (TypeError, ValueError):
            raise InputError(
                f"random_state must be a seed, a generator or None, got {self.random_state!r}"
            ) from None


@saved(floors_=Maybe(Array(None, FLOORS)))
class FloorLocalizer(BaseLocalizer):
    """A localizer that also names the floor.

    A subclass writes `fit`, which begins with `_started`, and `_locate` and `_floor_probabilities`.
    They see floors as indices into `floors_`, all zero if none were given.

    Attributes
    ----------
    floors_ : array or None
        The sorted floor labels, or None if `fit` was given none.
    """

    floors_: NDArray[Any] | None

    def predict_floor(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's floor, shape (n,), as one of the labels given to `fit`.

        A row that hears no antenna known from training has no floor: NaN among numbers, which
        then are doubles, and None among strings, which then are objects.
        """
        return self._likeliest_floors(self.predict_floor_proba(X))

    def predict_floor_proba(self, X: ArrayLike) -> Doubles:
        """Return each row's probability of each of `floors_`, shape (n, floors).

        A row that hears no antenna known from training is NaN.
        """
        rss, rows = self._queries(X)
        probabilities = np.full((len(rows), len(self._known_floors())), np.nan)
        probabilities[rows] = self._floor_probabilities(rss)
        return probabilities

    @abstractmethod
    def _floor_probabilities(self, rss: Doubles) -> Doubles: ...

    def _started(
        self, X: ArrayLike, y: ArrayLike, floor: ArrayLike | None
    ) -> tuple[Self, Doubles, Doubles, Indices, Mask]:
        """A copy to fit, its RSS, offsets and floors, and which of X's rows they are.

        Fitting a copy means that a failed or interrupted fit changes nothing.
        """
        fitted = copy.copy(self)
        rss, offsets, rows = fitted._training_set(X, y)
        fitted.floors_, levels = None, np.zeros(len(rss), np.intp)
        if floor is not None:
            labels = as_labels(floor, "floor", len(rows))[rows]
            fitted.floors_, levels = np.unique(labels, return_inverse=True)
        return fitted, rss, offsets, levels, rows

    def _known_floors(self) -> NDArray[Any]:
        if self.floors_ is None:
            raise InputError("predict_floor needs a model fitted with floor=...")
        return self.floors_

    def _likeliest_floors(self, probabilities: Doubles) -> NDArray[Any]:
        rows = ~np.isnan(probabilities[:, 0])
        labels = self._known_floors()[probabilities[rows].argmax(axis=1)]
        if rows.all():
            return labels
        numeric = labels.dtype.kind != "U"
        floors = np.full(len(rows), np.nan if numeric else None, float if numeric else object)
        floors[rows] = labels
        return floors


def as_labels(values: ArrayLike, name: str, n_rows: int) -> NDArray[Any]:
    """One label a row, all numbers or all strings. Dates become strings."""
    given = np.asarray(unmasked(values), dtype=object)
    if given.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows but {name} has shape {given.shape}")
    # NaT, the missing date, is the one that differs from itself.
    if all(isinstance(label, str | datetime.date) and label == label for label in given):
        return given.astype(str)
    with checking(name):
        labels = np.array(given.tolist())
    if labels.dtype.kind not in "biuf" or not np.isfinite(labels).all():
        raise InputError(f"{name} must be all numbers or all strings, with no label missing")
    return labels


def as_row(scan: ArrayLike) -> Any:
    """One scan as a table of one row. pandas' names are kept."""
    if np.ndim(scan) != 1:
        raise InputError(f"scan must be 1-D, one value an antenna, got shape {np.shape(scan)}")
    return scan.to_frame().T if hasattr(scan, "to_frame") else [scan]


def unmasked(values: Any) -> Any:
    """`values` with NaN for what is masked, in a masked array or in a list of masked rows."""
    if isinstance(values, list | tuple) and any(np.ma.isMaskedArray(row) for row in values):
        return [unmasked(row) for row in values]
    if not np.ma.is_masked(values):
        return values
    kind = values.dtype.kind
    return values.astype(
        values.dtype if kind in "fc" else float if kind in "biu" else object
    ).filled(np.nan)
