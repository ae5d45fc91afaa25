"""The default localizer: a blend of methods, weighted by validation on the training data."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import Doubles
from .._threads import one_blas_thread
from ..errors import InputError
from ..state import FLOORS, LIVE_ANTENNAS, Array, DictOf, Fields, Maybe, Number, OneOf, Sizes, saved
from .base import Estimates, FloorLocalizer, Indices, Mask, as_labels
from .ensemble.blend import CUES, ESTIMATES, Blend, Stack, floor_weights
from .ensemble.candidates import Forest, LocalGP, MedianNeighbours, Neighbours
from .ensemble.ellipses import Ellipses
from .ensemble.heard_map import HeardMap
from .ensemble.holdout import ASKED, CASES
from .ensemble.roster import CUE_SOURCE, MapCandidate, default_weights, fit_candidates
from .ensemble.scans import Scans
from .ensemble.validation import BATCH_QUERIES, Validation, validate
from .modes import Cloud

LEAST_WEIGHT = 0.02  # a method with less in every case of the validation is dropped
VALIDATION_SPAN = (0.15, 0.85)  # about where the validation starts and ends in the time of a fit
MAX_FLOORS = 100

Progress = Callable[[float], object]


class HeldOut(NamedTuple):
    """Training rows as located by models that never saw their group; NaN for the other rows."""

    positions: Doubles  # (n, d)
    cov: Doubles  # (n, d, d)
    floor_proba: Doubles  # (n, floors)


@saved(
    candidates_=DictOf(
        OneOf(
            radio_map=MapCandidate,
            heard_map=HeardMap,
            neighbours=Neighbours,
            median_neighbours=MedianNeighbours,
            local_gp=LocalGP,
            forest=Forest,
        )
    ),
    blend_=Blend,
    floor_weights_=Array(float, ESTIMATES, least=0),
    ellipses_=Ellipses,
    mode_var_=Maybe(Number(float, least=0)),
    weights_=DictOf(float),
    validated_error_=float,
    validated_errors_=DictOf(float),
    method_errors_=DictOf(float),
)
class Localizer(FloorLocalizer):
    """A blend of the radio map, nearest neighbours, local GPs and trees.

    Each method is tried on training rows whose groups, places or patches of places are held out,
    as they are and with noise, a power offset, lost readings and changed antennas. The weights
    and the ellipses are fitted to those errors, and follow each query's own residual, its distance
    from the survey and the number of antennas it hears. Methods that earn no weight are dropped.

    Parameters
    ----------
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    weights_ : dict
        Each kept method's mean weight in the validation, largest first.
    validated_error_ : float
        The blend's mean error in the validation, in metres; with groups, on those held out.
    validated_errors_ : dict
        The same for each kind of hold-out and disturbance.
    method_errors_ : dict
        Every method's own mean error in the validation, for its best variant.

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas, Localizer
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> model = Localizer().fit(layout.rss(surveyed), surveyed)
    >>> xy, cov = model.predict(layout.rss([[20, 30]]), return_cov=True)
    >>> bool(np.linalg.norm(xy - [20, 30]) < 3), cov.shape
    (True, (1, 2, 2))
    """

    def __init__(self, *, random_state: Any = 0) -> None:
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        floor: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from RSS `X`, shape (n, M), in dB with NaN for "not heard".

        Parameters
        ----------
        y : array of shape (n, d) or (n,)
            Positions in metres.
        floor : array of shape (n,), of numbers or of strings
        groups : array of shape (n,), of numbers or of strings
            Each row's walk, device or day. Validation holds out whole groups.
        progress : callable
            Is called now and then with the fraction of the fit that is done, last with 1.
        """
        self.cross_fit(X, y, floor, groups=groups, progress=progress)
        return self

    def cross_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        floor: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        asked: Mask | None = None,
        progress: Progress | None = None,
    ) -> HeldOut:
        """`fit`, and locate the rows marked in `asked` while their groups are held out."""
        report = reporter(progress)
        fitted, rss, offsets, levels, rows = self._started(X, y, floor)
        if levels.max() >= MAX_FLOORS:
            raise InputError(f"floor has {levels.max() + 1} labels; the limit is {MAX_FLOORS}")
        labels = None if groups is None else as_labels(groups, "groups", len(rows))[rows]
        wanted = np.zeros(len(rss), bool) if asked is None else asked[rows]
        report(0.0)
        # The number of threads would steer the searches by rounding.
        with one_blas_thread():
            validation = fitted._learn(rss, offsets, levels, labels, wanted, report)
            held_out = fitted._held_out(validation, rows)
        self.__dict__ = fitted.__dict__
        report(1.0)
        return held_out

    def _learn(
        self,
        rss: Doubles,
        offsets: Doubles,
        levels: Indices,
        groups: NDArray[Any] | None,
        asked: Mask,
        report: Progress,
    ) -> Validation:
        rng = self._generator()
        # Rounding takes away the last digits, which depend on the origin and would steer the trees.
        spread = float(offsets.std(axis=0).max())
        step = 2.0 ** np.floor(np.log2(np.clip(spread / 4000, 1e-6, 0.01)))
        offsets = np.round(offsets / step) * step + 0.0
        scans = Scans(rss, offsets, levels, int(levels.max()) + 1, self.fill_value_)
        radio_map = MapCandidate(scans, None, seed=int(rng.integers(2**31)))
        first, last = VALIDATION_SPAN
        validation = validate(
            scans,
            groups,
            asked,
            radio_map.model.settings_,
            rng,
            lambda done: report(first + (last - first) * done),
        )
        fitting = validation.take(validation.cases != ASKED)
        names = self._choose(fitting, default_weights(radio_map), scans, step)
        self.candidates_ = fit_candidates(names, scans, radio_map, rng)
        return validation

    def _choose(
        self, validation: Validation, defaults: dict[str, float], scans: Scans, resolution: float
    ) -> list[str]:
        """Fit the blend, the floor's vote and the ellipses; return the methods that they need."""
        truth, levels = scans.offsets[validation.rows], scans.levels[validation.rows]
        cases = {CASES[case]: validation.cases == case for case in np.unique(validation.cases)}

        def variants(names: list[str]) -> list[int]:
            return [validation.predictions[name].estimates.shape[1] for name in names]

        def fit_blend(names: list[str]) -> tuple[Stack, Doubles]:
            stack, sizes = validation.stack(names, truth.shape[1]), variants(names)
            default = np.repeat(np.divide([defaults[name] for name in names], sizes), sizes)
            self.blend_ = Blend(stack, truth, validation.cases, default, validation.units)
            self.floor_weights_ = floor_weights(stack.floors, levels)
            return stack, self.blend_.weights(stack)

        def by_method(weights: Doubles, names: list[str]) -> Doubles:
            return np.add.reduceat(weights, np.cumsum([0, *variants(names)[:-1]]), axis=-1)

        names = list(validation.predictions)
        _, weights = fit_blend(names)
        uses = [weights[rows].mean(axis=0) for rows in cases.values()]
        uses += [self.floor_weights_] * (scans.n_floors > 1)
        needed = by_method(np.array(uses), names).max(axis=0) >= LEAST_WEIGHT
        needed[names.index(CUE_SOURCE)] = True
        names = [name for name, keep in zip(names, needed, strict=True) if keep]
        stack, weights = fit_blend(names)
        self.ellipses_ = Ellipses(stack, weights, truth, resolution)
        self.mode_var_: float | None = validation.mode_var + resolution**2

        shares = zip(names, by_method(weights.mean(axis=0), names).tolist(), strict=True)
        self.weights_ = dict(sorted(shares, key=lambda share: -share[1]))
        errors, fair = np.linalg.norm(stack.mean(weights) - truth, axis=1), validation.fair
        self.validated_error_ = float(errors[fair].mean())
        self.validated_errors_ = {
            case: float(errors[rows].mean()) for case, rows in cases.items() if fair[rows].all()
        }
        self.method_errors_ = {
            name: _best_error(each.estimates[fair], truth[fair])
            for name, each in validation.predictions.items()
        }
        return names

    def _held_out(self, validation: Validation, rows: Mask) -> HeldOut:
        asked, n, d = validation.take(validation.cases == ASKED), len(rows), len(self.centroid_)
        stack = asked.stack(list(self.candidates_), d)
        weights, where = self.blend_.weights(stack), np.flatnonzero(rows)[asked.rows]
        shapes = ((n, d), (n, d, d), (n, stack.floors.shape[2]))
        found = HeldOut(*(np.full(shape, np.nan) for shape in shapes))
        found.positions[where] = self.centroid_ + stack.mean(weights)
        found.cov[where] = self.ellipses_(stack, weights)
        found.floor_proba[where] = self._vote(stack)
        return found

    def _vote(self, stack: Stack) -> Doubles:
        votes = (self.floor_weights_ @ stack.floors).clip(0)  # a local GP's can be negative
        return votes / votes.sum(axis=1, keepdims=True)

    def _locate(self, rss: Doubles, return_cov: bool) -> Estimates:
        offsets = np.empty((len(rss), len(self.centroid_)))
        cov = np.empty((*offsets.shape, offsets.shape[1])) if return_cov else None
        for rows, stack in self._stacks(rss):
            weights = self.blend_.weights(stack)
            offsets[rows] = stack.mean(weights)
            if cov is not None:
                cov[rows] = self.ellipses_(stack, weights)
        return offsets, cov

    def _floor_probabilities(self, rss: Doubles) -> Doubles:
        votes = np.empty((len(rss), len(self._known_floors())))
        for rows, stack in self._stacks(rss):
            votes[rows] = self._vote(stack)
        return votes

    def _cloud(self, rss: Doubles) -> Cloud | None:
        if self.mode_var_ is None:  # a model of format 1
            return None
        neighbours: Any = self.candidates_[CUE_SOURCE]
        points, weights = neighbours.cloud(rss)
        return Cloud(points, weights, self.mode_var_)

    def _stacks(self, rss: Doubles) -> Iterator[tuple[slice, Stack]]:
        for start in range(0, len(rss), BATCH_QUERIES):
            rows = slice(start, start + BATCH_QUERIES)
            predictions = [candidate(rss[rows]) for candidate in self.candidates_.values()]
            yield rows, Stack.gather(predictions, len(self.centroid_))

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        model = super().from_saved(fields, sizes)
        # One query shows whether the candidates give what the blend and the ellipses take.
        _, given = next(model._stacks(np.full((1, sizes[LIVE_ANTENNAS]), model.fill_value_ + 1.0)))
        sizes.agree(ESTIMATES, given.floors.shape[1], "the candidates' estimates")
        sizes.agree(FLOORS, given.floors.shape[2], "the candidates' estimates")
        sizes.agree(CUES, given.cues.shape[1], "the candidates' cues")
        model.ellipses_(given, model.blend_.weights(given))
        return model


def reporter(progress: Progress | None) -> Progress:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of the fraction done, got {progress!r}")
    return progress or (lambda fraction: None)


def _best_error(estimates: Doubles, truth: Doubles) -> float:
    misses = estimates[..., : truth.shape[1]] - truth[:, None]
    return float(np.linalg.norm(misses, axis=2).mean(axis=0).min())
