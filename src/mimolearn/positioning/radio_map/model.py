"""The radio map: RSS as a function of position, inverted by Bayes' rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, softmax

from ..._checks import Doubles, real_number, whole_number
from ...errors import InputError
from ...state import Maybe, Number, Setting, saved
from ..base import Estimates, FloorLocalizer, Indices, as_row
from ..modes import Cloud
from .field import Field, PriorMean, Smoothness, silence_means_weak, tune
from .places import Places, cell_labels, pool
from .search import BLOCK, IMPOSSIBLE, Fix, MapTable, error_model

MAX_PLACES = 4000
CLEAN_VAR = 1.0  # dB^2: a map this exact has too little error of its own to calibrate on
TREND_COST = 0.03  # nats a reading that a trend must gain, since it is fitted to the same data
TEMPERINGS = (1.0, 0.5, 0.25, 0.125)
TEMPERING_COST = 0.02  # each halving must gain 1.4%, so that chance does not widen the posterior
OFFSET_CHANCES = (0.01, 0.5)  # of a shift in a query's readings: rare, or usual
CANDIDATES_A_PLACE = (10, 150)  # for the roughest maps, and for those exact to 1 dB^2
HELD_OUT_GAPS = 3  # a held-out patch's side
LEAST_PATCHES = 16  # fewer are too few to calibrate on
HELD_OUT_QUERIES = 400
CLOUD_POINTS = 64


@saved(
    smoothness=Smoothness,
    censored=bool,
    sloped=bool,
    offset_chance=Number(float, least=0, most=1 - 1e-9),
    tempering=Number(float, above=0),
    cov_scale=Number(float, above=0),
)
@dataclass(frozen=True)
class MapSettings:
    """The hyperparameters that `RadioMap` infers from a survey."""

    smoothness: Smoothness
    censored: bool  # "not heard" means a weak signal, not a receiver that was off
    sloped: bool  # the GPs' mean falls with distance from a fitted source
    offset_chance: float = 0.01  # that all of a query's readings are shifted alike
    tempering: float = 1.0  # the power of the likelihood
    cov_scale: float = 1.0


@saved(
    shadowing_var=Maybe(Number(float, least=0)),
    settings=Maybe(MapSettings),
    max_places=Setting,
    weak_=float,
    lowest_=float,
    n_places_=int,
    map_var_=float,
    settings_=MapSettings,
    table_=MapTable,
)
class RadioMap(FloorLocalizer):
    """A GP from position to each antenna's RSS, and the posterior mean of the position.

    Errors are Student's t. A query may have an unknown offset in dB, common to its readings.
    "Not heard" counts as evidence if the survey shows that it goes with weak signals. Each floor
    has its own map, and only positions near surveyed places are considered.

    `locate(X)` gives each query's position, covariance, floor, noise level and residual in one
    pass. To refit cheaply, as in cross-validation, pass `settings=fitted.settings_`.

    Parameters
    ----------
    shadowing_var : float or None
        The variance, in dB^2, of the noise that queries have beyond the training rows' own.
        If None, it is inferred for each query from its residuals.
    settings : MapSettings or None
        Hyperparameters to use instead of inferring them.
    max_places : int, up to 4000
        Past this many distinct positions on a floor, nearby scans are averaged in grid cells.
    random_state : int, Generator, RandomState or None
        Picks the places held out to calibrate the posterior.

    Attributes
    ----------
    settings_ : MapSettings
    n_places_ : int
    map_var_ : float
        The typical variance, in dB^2, of a training scan about a map made without its place.
    table_ : MapTable

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas, RadioMap
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> model = RadioMap().fit(layout.rss(surveyed), surveyed)
    >>> xy, cov = model.predict(layout.rss([[20, 30]]), return_cov=True)
    >>> bool(np.linalg.norm(xy - [20, 30]) < 3), cov.shape
    (True, (1, 2, 2))
    """

    def __init__(
        self,
        shadowing_var: float | None = None,
        *,
        settings: MapSettings | None = None,
        max_places: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.shadowing_var = shadowing_var
        self.settings = settings
        self.max_places = max_places
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, floor: ArrayLike | None = None) -> Self:
        """Learn from RSS `X`, shape (n, M), in dB with NaN for "not heard".

        `y` holds positions in metres, shape (n, d) or (n,), and `floor` each row's floor, as
        numbers or as strings.
        """
        fitted, rss, offsets, levels, _ = self._started(X, y, floor)
        fitted._learn(rss, offsets, levels, fitted._generator())
        self.__dict__ = fitted.__dict__
        return self

    def locate(self, X: ArrayLike) -> Fix:
        """Everything about each query, as doubles; NaN for one that hears no known antenna.

        The fields are `position` (n, d), `cov` (n, d, d), `floor_probability` (n, floors) in the
        order of `floors_`, and `noise_var`, `residual_var` and `offset_db`, each (n,).
        """
        rss, rows = self._queries(X)
        found = self._fix(rss)
        fix = Fix(*(np.full((len(rows), *values.shape[1:]), np.nan) for values in found))
        for target, values in zip(fix, found, strict=True):
            target[rows] = values
        fix.position[:] += self.centroid_
        return fix

    def posterior(self, scan: ArrayLike) -> tuple[Doubles, Doubles, NDArray[Any] | None]:
        """For one scan, shape (M,): candidate positions (G, d), probabilities (G,), floors (G,).

        The floors are None if `fit` was given none. Like the covariance, the posterior is widened
        by `settings_.cov_scale`, so on a measured survey its mean is not quite `predict`'s.
        """
        rss, _ = self._queries(as_row(scan))
        if not len(rss):
            raise InputError("scan hears no antenna known from training")
        table = self.table_
        scores = table.scores(rss, self._fix(rss).noise_var, _errors(self.settings_))[0]
        real = table.silence.ravel() > IMPOSSIBLE / 2
        positions = table.points.reshape(len(real), -1)[real] + self.centroid_
        levels = np.repeat(table.levels, BLOCK)[real]
        floors = None if self.floors_ is None else self.floors_[levels]
        return positions, softmax(scores[real].astype(float) / self.settings_.cov_scale), floors

    def _locate(self, rss: Doubles, return_cov: bool) -> Estimates:
        fix = self._fix(rss)
        return fix.position, fix.cov

    def _floor_probabilities(self, rss: Doubles) -> Doubles:
        return self._fix(rss).floor_probability

    def _cloud(self, rss: Doubles) -> Cloud:
        """Candidates at even steps of each posterior's cumulative probability."""
        table, errors = self.table_, _errors(self.settings_)
        picks = np.empty((len(rss), CLOUD_POINTS), np.intp)
        quantiles = (np.arange(CLOUD_POINTS) + 0.5) / CLOUD_POINTS
        for row, noise_var in enumerate(self._fix(rss).noise_var):
            scores = table.scores(rss[row : row + 1], np.array([noise_var]), errors)[0]
            running = np.cumsum(softmax(scores / self.settings_.cov_scale), dtype=float)
            picks[row] = np.searchsorted(running, quantiles)
        points = table.points.reshape(-1, len(self.centroid_))[picks]
        return Cloud(points, np.full(picks.shape, 1 / CLOUD_POINTS), table.cell_sides.max() ** 2)

    def _fix(self, rss: Doubles) -> Fix:
        if self.shadowing_var is not None:
            real_number(self.shadowing_var, "shadowing_var", least=0)
        fix = self.table_.locate(rss, self.shadowing_var, _errors(self.settings_))
        return fix._replace(cov=fix.cov * self.settings_.cov_scale)

    def _learn(
        self, rss: Doubles, offsets: Doubles, levels: Indices, rng: np.random.Generator
    ) -> None:
        self._check_settings()
        readings = rss[~np.isnan(rss)]
        self.weak_, self.lowest_ = float(np.quantile(readings, 0.05)), float(readings.min())
        floors = self._pooled(rss, offsets, levels)
        if self.settings is None:
            settings, priors = self._tuned(floors)
        else:
            settings = self.settings
            priors = self._priors(floors, settings.sloped, settings.censored)
        fields = _fields(floors, priors, settings)
        sizes = [len(places.rss) for places in floors]
        self.n_places_ = sum(sizes)
        self.map_var_ = float(np.average([field.typical_var for field in fields], weights=sizes))
        if self.settings is None and self.map_var_ > CLEAN_VAR:
            gap = floors[int(np.argmax(sizes))].gap
            settings = self._calibrated(settings, rss, offsets, levels, gap, rng)
        self.settings_ = settings
        self.table_ = self._tabulated(fields)

    def _check_settings(self) -> None:
        if self.shadowing_var is not None:
            real_number(self.shadowing_var, "shadowing_var", least=0)
        whole_number(self.max_places, "max_places", most=MAX_PLACES)
        if not isinstance(self.settings, MapSettings | None):
            raise InputError(f"settings must be a fitted map's settings_, got {self.settings!r}")

    def _pooled(self, rss: Doubles, offsets: Doubles, levels: Indices) -> list[Places]:
        floors = (levels == level for level in np.unique(levels))
        return [pool(rss[rows], offsets[rows], self.max_places) for rows in floors]

    def _priors(self, floors: Sequence[Places], sloped: bool, censored: bool) -> list[PriorMean]:
        return [
            PriorMean(
                places, sloped=sloped, censored=censored, weak=self.weak_, lowest=self.lowest_
            )
            for places in floors
        ]

    def _tuned(self, floors: Sequence[Places]) -> tuple[MapSettings, list[PriorMean]]:
        censored = silence_means_weak(floors)
        options = []
        for sloped in (False, True):
            priors = self._priors(floors, sloped, censored)
            pairs = zip(floors, priors, strict=True)
            smoothness, cost = tune(floors, [at.rss - prior(at.positions) for at, prior in pairs])
            options.append(
                (cost + TREND_COST * sloped, MapSettings(smoothness, censored, sloped), priors)
            )
        return min(options, key=lambda option: option[0])[1:]

    def _tabulated(self, fields: Sequence[Field]) -> MapTable:
        # The more exact the map, the sharper the posterior and the finer the grid it needs.
        least, most = CANDIDATES_A_PLACE
        return MapTable(fields, max(most / max(self.map_var_, 1.0), least), self.lowest_)

    def _calibrated(
        self,
        settings: MapSettings,
        rss: Doubles,
        offsets: Doubles,
        levels: Indices,
        gap: float,
        rng: np.random.Generator,
    ) -> MapSettings:
        """Choose the error model on held-out patches of places, since real errors correlate."""
        patches = cell_labels(offsets, HELD_OUT_GAPS * gap)
        if patches.max() + 1 < LEAST_PATCHES:
            patches = cell_labels(offsets, 0)
        if patches.max() + 1 < LEAST_PATCHES:
            return settings
        held = rng.permutation(patches.max() + 1)[patches] % 5 == 0
        floors = self._pooled(rss[~held], offsets[~held], levels[~held])
        priors = self._priors(floors, settings.sloped, settings.censored)
        table = self._tabulated(_fields(floors, priors, settings))
        rows = rng.permutation(np.flatnonzero(held))[:HELD_OUT_QUERIES]
        options = []
        for tempering in TEMPERINGS:
            for offset_chance in OFFSET_CHANCES:
                trial = replace(settings, tempering=tempering, offset_chance=offset_chance)
                fix = table.locate(rss[rows], None, _errors(trial))
                misses = fix.position - offsets[rows]
                error = np.linalg.norm(misses, axis=1).mean() / tempering**TEMPERING_COST
                options.append((error, trial, misses, fix.cov))
        _, best, misses, cov = min(options, key=lambda option: option[0])
        squares = np.einsum("ni,nij,nj->n", misses, np.linalg.pinv(cov, hermitian=True), misses)
        scale = np.quantile(squares, 0.9) / chdtri(max((np.ptp(offsets, axis=0) > 0).sum(), 1), 0.1)
        return replace(best, cov_scale=float(max(scale, best.tempering)))


def _fields(
    floors: Sequence[Places], priors: Sequence[PriorMean], settings: MapSettings
) -> list[Field]:
    pairs = zip(floors, priors, strict=True)
    return [Field(places, prior, settings.smoothness, settings.censored) for places, prior in pairs]


def _errors(settings: MapSettings) -> dict[str, float]:
    return error_model(settings.offset_chance, settings.tempering)
