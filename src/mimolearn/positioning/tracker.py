"""Following moving users: a filter and smoother over a localizer's fixes."""

import inspect
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from .._checks import Doubles
from ..errors import InputError
from ..state import FLOORS, Array, Fields, Maybe, Number, OneOf, Sizes, saved
from .base import Estimates, FloorLocalizer, as_row
from .gp.recgp import RecGP
from .gp.standard import StandardGP
from .localizer import Localizer, Progress
from .radio_map.model import RadioMap
from .tracks.filter import Belief, FilterBank, Fixes, Path
from .tracks.floors import FloorChain
from .tracks.motion import UNRELATED, Area, any_motion
from .tracks.timeline import Timeline, as_seconds


@saved(time=float, belief=Belief, floor_proba=Maybe(Array(float, FLOORS)))
class Live(NamedTuple):
    """The live track after its latest scan."""

    time: float
    belief: Belief
    floor_proba: Doubles | None


@saved(
    localizer=bool,
    localizer_=OneOf(localizer=Localizer, radiomap=RadioMap, recgp=RecGP, gp=StandardGP),
    bank_=FilterBank,
    floor_chain_=FloorChain,
    interval_=Number(float, above=0),
    live_=Maybe(Live),
)
class Tracker(FloorLocalizer):
    """Filters or smooths a localizer's fixes along each user's track."""

    live_: Live | None

    def __init__(self, localizer: Any = None, *, random_state: Any = 0) -> None:
        self.localizer = localizer
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        floor: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        track: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        fitted, _, offsets, _, rows = self._started(X, y, floor)
        Timeline.of(len(rows), time, track, 1.0)
        model = (
            Localizer(random_state=self.random_state)
            if self.localizer is None
            else clone(self.localizer)
        )
        options = {
            "floor": floor,
            "groups": track if groups is None else groups,
            "progress": progress,
        }
        takes = inspect.signature(model.fit).parameters
        fitted.localizer_ = model.fit(X, y, **{k: v for k, v in options.items() if k in takes})
        area = Area(offsets)
        motions = [*any_motion(area), UNRELATED]
        fitted.bank_ = FilterBank(area, motions, np.ones(len(motions)))
        fitted.floor_chain_, fitted.interval_, fitted.live_ = FloorChain(), 1.0, None
        self.__dict__ = fitted.__dict__
        return self

    def predict(
        self,
        X: ArrayLike,
        return_cov: bool = False,
        *,
        time: ArrayLike | None = None,
        track: ArrayLike | None = None,
        smooth: bool = True,
    ) -> Any:
        line, path, informed = self._follow(X, time, track, smooth)
        axes = self.bank_.area.axes
        xy = line.restored(
            np.where(informed[:, None], path.positions @ axes.T + self.centroid_, np.nan)
        )
        cov = line.restored(np.where(informed[:, None, None], axes @ path.covs @ axes.T, np.nan))
        xy = xy[:, 0] if self.flat_output_ else xy
        return (xy, cov) if return_cov else xy

    def predict_floor(
        self,
        X: ArrayLike,
        *,
        time: ArrayLike | None = None,
        track: ArrayLike | None = None,
        smooth: bool = True,
    ) -> NDArray[Any]:
        return self._likeliest_floors(
            self.predict_floor_proba(X, time=time, track=track, smooth=smooth)
        )

    def predict_floor_proba(
        self,
        X: ArrayLike,
        *,
        time: ArrayLike | None = None,
        track: ArrayLike | None = None,
        smooth: bool = True,
    ) -> Doubles:
        line, path, informed = self._follow(X, time, track, smooth)
        votes = self.localizer_.predict_floor_proba(X)[line.order]
        found = self.floor_chain_.follow(votes, line.steps, path.jumps, smooth)
        return line.restored(np.where(informed[:, None], found, np.nan))

    def update(self, scan: ArrayLike, *, time: Any, return_cov: bool = False) -> Any:
        self._require_fitted()
        row, now, live = as_row(scan), float(as_seconds(time)), self.live_
        steps = np.array([np.inf if live is None else now - live.time])
        if steps[0] < 0:
            raise InputError("time is before the last scan's")
        belief = self.bank_.start() if live is None else live.belief
        path = self.bank_.filter(self._fixes(row), steps, belief)[0]
        floors = None
        if self.floors_ is not None:
            floors = self.floor_chain_.follow(
                self.localizer_.predict_floor_proba(row),
                steps,
                path.jumps,
                False,
                live and live.floor_proba,
            )[0]
        self.live_ = Live(now, belief, floors)
        axes = self.bank_.area.axes
        xy = axes @ path.positions[0] + self.centroid_
        return (xy, axes @ path.covs[0] @ axes.T) if return_cov else xy

    def _fixes(self, X: ArrayLike) -> Fixes:
        xy, cov = self.localizer_.predict(X, return_cov=True)
        axes = self.bank_.area.axes
        means = (xy.reshape(cov.shape[:2]) - self.centroid_) @ axes
        values, vectors = np.linalg.eigh(axes.T @ np.nan_to_num(cov) @ axes)
        roots = (vectors * np.sqrt(values.clip(1e-12))[:, None]) @ vectors.transpose(0, 2, 1)
        return Fixes(np.isfinite(means[:, :1]) * 1.0, np.nan_to_num(means)[:, None], roots[:, None])

    def _follow(
        self, X: ArrayLike, time: Any, track: Any, smooth: bool
    ) -> tuple[Timeline, Path, Any]:
        self._require_fitted()
        fixes = self._fixes(X)
        line = Timeline.of(len(fixes.weights), time, track, self.interval_)
        fixes = Fixes(*(field[line.order] for field in fixes))
        bank = self.bank_
        path = (
            bank.smooth(fixes, line.steps)
            if smooth
            else bank.filter(fixes, line.steps, bank.start())[0]
        )
        return line, path, line.informed(fixes.weights[:, 0] > 0, smooth)

    def _locate(self, rss: Doubles, return_cov: bool) -> Estimates:
        raise NotImplementedError

    def _floor_probabilities(self, rss: Doubles) -> Doubles:
        raise NotImplementedError

    def to_saved(self) -> Fields:
        return super().to_saved() | {"localizer": self.localizer is not None}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        fields["localizer"] = clone(fields["localizer_"]) if fields["localizer"] else None
        return super().from_saved(fields, sizes)
