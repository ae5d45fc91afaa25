"""The default localizer: a blend of methods, weighted by validation on the training data."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Doubles
from .._threads import one_blas_thread
from ..errors import InputError
from ..state import FLOORS, LIVE_ANTENNAS, Array, DictOf, Fields, Number, OneOf, Sizes, saved
from .base import Estimates, FloorLocalizer, Indices, as_labels
from .ensemble.blend import CUES, ESTIMATES, Blend, Stack, floor_weights
from .ensemble.candidates import Forest, LocalGP, Neighbours, Prediction
from .ensemble.ellipses import Ellipses
from .ensemble.holdout import BLEND_CASES, CASES, folds
from .ensemble.roster import CUE_SOURCE, RADIO_MAP, MapCandidate, fit_candidates, names_for
from .ensemble.scans import Scans
from .radio_map.model import MapSettings

LEAST_WEIGHT = 0.04  # a method with less in every case of the validation is dropped
BATCH_PAIRS = 2_000_000  # queries times training rows, which bounds the memory of a prediction
BATCH_QUERIES = 1000
MAX_FLOORS = 100

Progress = Callable[[float], object]


class Validation(NamedTuple):
    """Each candidate's prediction for the held-out queries, and those queries' rows and cases."""

    predictions: dict[str, Prediction]
    rows: Indices
    cases: Indices


@saved(
    candidates_=DictOf(
        OneOf(radio_map=MapCandidate, neighbours=Neighbours, local_gp=LocalGP, forest=Forest)
    ),
    blend_=Blend,
    floor_weights_=Array(float, ESTIMATES),
    ellipses_=Ellipses,
    batch_=Number(int, least=1, most=BATCH_QUERIES),
    weights_=DictOf(float),
    validated_error_=float,
    validated_errors_=DictOf(float),
    method_errors_=DictOf(float),
)
class Localizer(FloorLocalizer):
    """A blend of the radio map, nearest neighbours, local GPs and trees.

    Each method is tried on training rows whose places, or whole patches of places, are held out,
    as they are and with noise, a power offset, lost readings and changed antennas. The weights
    and the ellipses are fitted to those errors, and follow each query's own residual and its
    distance from the survey. Methods that earn no weight are dropped.

    Parameters
    ----------
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    weights_ : dict
        Each kept method's mean weight in the validation, largest first.
    validated_error_ : float
        The blend's mean error in the validation, in metres.
    validated_errors_ : dict
        The same for each kind of hold-out and disturbance.
    method_errors_ : dict
        Every method's own mean error in the validation, for its best variant.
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
        y : array, shape (n, d) or (n,)
            Positions in metres.
        floor : array, shape (n,), of numbers or of strings
        groups : array, shape (n,), of numbers or of strings
            Each row's walk, device or day. Validation holds out whole groups.
        progress : callable
            Is called now and then with the fraction of the fit that is done, last with 1.
        """
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of the fraction done, got {progress!r}")
        report = progress or (lambda fraction: None)
        fitted, rss, offsets, levels, rows = self._started(X, y, floor)
        group = None
        if groups is not None:
            group = np.unique(as_labels(groups, "groups", len(rows))[rows], return_inverse=True)[1]
        report(0.0)
        fitted._learn(rss, offsets, levels, group, report)
        self.__dict__ = fitted.__dict__
        report(1.0)
        return self

    def _learn(
        self,
        rss: Doubles,
        offsets: Doubles,
        levels: Indices,
        groups: Indices | None,
        report: Progress,
    ) -> None:
        rng = self._generator()
        if levels.max() >= MAX_FLOORS:
            raise InputError(f"floor has {levels.max() + 1} labels; the limit is {MAX_FLOORS}")
        # Rounding takes away the last digits, which depend on the origin and would steer the trees.
        spread = float(offsets.std(axis=0).max())
        step = 2.0 ** np.floor(np.log2(np.clip(spread / 4000, 1e-6, 0.01)))
        offsets = np.round(offsets / step) * step + 0.0
        scans = Scans(rss, offsets, levels, int(levels.max()) + 1, self.fill_value_)
        # The number of threads would steer the searches by rounding.
        with one_blas_thread():
            radio_map = MapCandidate(scans, None, seed=int(rng.integers(2**31)))
            settings = radio_map.model.settings_
            names = self._choose(_validate(scans, groups, settings, rng, report), scans, step)
            others = fit_candidates([n for n in names if n != RADIO_MAP], scans, settings, rng)
        self.candidates_ = {name: others.get(name, radio_map) for name in names}
        self.batch_ = int(np.clip(BATCH_PAIRS // len(rss), 1, BATCH_QUERIES))

    def _choose(self, validation: Validation, scans: Scans, resolution: float) -> list[str]:
        """Fit the blend, the floor's vote and the ellipses; return the methods that they need."""
        truth, levels = scans.offsets[validation.rows], scans.levels[validation.rows]
        dimensions = truth.shape[1]
        cases = {CASES[case]: validation.cases == case for case in np.unique(validation.cases)}
        near = (validation.cases < BLEND_CASES) | (validation.cases.min() >= BLEND_CASES)

        def fit_blend(names: list[str]) -> tuple[Stack, Doubles]:
            stack = Stack.gather([validation.predictions[name] for name in names], dimensions)
            seen = Stack(*(field[near] for field in stack))
            self.blend_ = Blend(seen, truth[near], validation.cases[near])
            self.floor_weights_ = floor_weights(seen.floors, levels[near])
            return stack, self.blend_.weights(stack)

        def by_method(weights: Doubles, names: list[str]) -> Doubles:
            sizes = [validation.predictions[name].estimates.shape[1] for name in names]
            return np.add.reduceat(weights, np.cumsum([0, *sizes[:-1]]), axis=-1)

        names = list(validation.predictions)
        _, weights = fit_blend(names)
        uses = [weights[rows].mean(axis=0) for rows in cases.values()]
        uses += [self.floor_weights_] * (scans.n_floors > 1)
        needed = by_method(np.array(uses), names).max(axis=0) >= LEAST_WEIGHT
        needed[names.index(CUE_SOURCE)] = True
        names = [name for name, keep in zip(names, needed, strict=True) if keep]
        stack, weights = fit_blend(names)
        self.ellipses_ = Ellipses(stack, weights, truth, resolution)

        shares = zip(names, by_method(weights.mean(axis=0), names).tolist(), strict=True)
        self.weights_ = dict(sorted(shares, key=lambda share: -share[1]))
        errors = np.linalg.norm(stack.mean(weights) - truth, axis=1)
        self.validated_error_ = float(errors.mean())
        self.validated_errors_ = {case: float(errors[rows].mean()) for case, rows in cases.items()}
        self.method_errors_ = {
            name: _best_error(each, truth) for name, each in validation.predictions.items()
        }
        return names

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
            votes[rows] = (self.floor_weights_ @ stack.floors).clip(0)
        return votes / votes.sum(axis=1, keepdims=True)

    def _stacks(self, rss: Doubles) -> Iterator[tuple[slice, Stack]]:
        for start in range(0, len(rss), self.batch_):
            rows = slice(start, start + self.batch_)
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


def _validate(
    scans: Scans,
    groups: Indices | None,
    settings: MapSettings,
    rng: np.random.Generator,
    report: Progress,
) -> Validation:
    names = names_for(scans)
    answers: dict[str, list[Prediction]] = {name: [] for name in names}
    rows, cases = [], []
    planned = list(folds(scans, rng, groups))
    for number, fold in enumerate(planned):
        report((number + 1) / (len(planned) + 3))
        batches = np.array_split(fold.rss, 1 + len(fold.rss) * len(scans.rss) // BATCH_PAIRS)
        for name, candidate in fit_candidates(names, fold.kept, settings, rng).items():
            answers[name] += [candidate(batch) for batch in batches if len(batch)]
        rows.append(fold.rows)
        cases.append(fold.cases)
    predictions = {name: _joined(parts) for name, parts in answers.items()}
    return Validation(predictions, np.concatenate(rows), np.concatenate(cases))


def _joined(predictions: list[Prediction]) -> Prediction:
    fields: list[Any] = [
        None if parts[0] is None else np.concatenate(parts)
        for parts in zip(*predictions, strict=True)
    ]
    return Prediction(*fields)


def _best_error(prediction: Prediction, truth: Doubles) -> float:
    misses = prediction.estimates[..., : truth.shape[1]] - truth[:, None]
    return float(np.linalg.norm(misses, axis=2).mean(axis=0).min())
