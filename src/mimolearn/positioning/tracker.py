"""Following moving users: a filter and smoother over a localizer's fixes."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from .._checks import Doubles
from ..errors import InputError
from ..state import FLOORS, Array, Fields, Maybe, Number, OneOf, Sizes, require, saved
from .base import BaseLocalizer, Estimates, FloorLocalizer, Indices, Mask, as_labels, as_row
from .gp.recgp import RecGP
from .gp.standard import StandardGP
from .localizer import HeldOut, Localizer, Progress, reporter
from .modes import Modes, modes_of
from .radio_map.model import RadioMap
from .tracks import learning
from .tracks.filter import Belief, FilterBank, Fixes, Path, Widening
from .tracks.floors import FloorChain
from .tracks.held_out import groups_along, refitted, rows_to_learn_from
from .tracks.motion import Area, Motion, any_motion
from .tracks.timeline import Timeline, as_seconds

LOCALIZER_SHARE = 0.9  # of a fit's time


@saved(time=float, heard=bool, belief=Belief, floor_proba=Maybe(Array(float, FLOORS)))
class Live(NamedTuple):
    """The live track after its latest scan."""

    time: float
    heard: bool  # whether any of its scans has heard an antenna
    belief: Belief
    floor_proba: Doubles | None


@saved(
    localizer=bool,
    localizer_=OneOf(localizer=Localizer, radiomap=RadioMap, recgp=RecGP, gp=StandardGP),
    motion_=Maybe(Motion),
    bank_=FilterBank,
    causal_widening_=Widening,
    smooth_widening_=Widening,
    floor_chain_=FloorChain,
    interval_=Number(float, above=0),
    live_=Maybe(Live),
)
class Tracker(FloorLocalizer):
    """Filters or smooths a localizer's fixes along each user's track.

    The state is a position, a velocity, and the part of the fixes' error that persists. Several
    hypotheses are kept at once, so a wrong fix is outvoted and a real jump is followed. How users
    move is learned from the training tracks or, if there are none, from each track's own scans.

    Parameters
    ----------
    localizer : Localizer, RadioMap, RecGP, StandardGP or None
        A copy of it is fitted. None stands for `Localizer(random_state=random_state)`.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    localizer_ : localizer
        The fitted copy, which locates single scans.
    motion_ : Motion or None
        What the training tracks showed, or None if there were too few.
    interval_ : float
        The median time between training scans, in seconds, or 1.

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas, RadioMap, Tracker
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> tracker = Tracker(RadioMap()).fit(layout.rss(surveyed), surveyed)
    >>> seconds = np.arange(30)
    >>> rss = layout.rss(10 + np.outer(seconds, [1, 0.5]), shadowing_var=4, rng=2)
    >>> tracker.predict(rss, time=seconds).shape
    (30, 2)
    >>> tracker.update(rss[0], time=0).shape  # live
    (2,)
    """

    live_: Live | None
    motion_: Motion | None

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
        """Fit the localizer and, given `time` or `track`, learn how users move.

        `time` and `track` are as in `predict`, and the rest as in `Localizer.fit`. Validation
        holds out whole tracks, unless `groups` are given.
        """
        report = reporter(progress)
        fitted, rss, offsets, levels, rows = self._started(X, y, floor)
        model, area = self._new_localizer(floor), Area(offsets)
        line = Timeline.of(len(rows), time, track, interval=1.0).within(rows)
        moves = learning.typical_speed(offsets[line.order] @ area.axes, line.steps) > 0
        asked = rows_to_learn_from(line, fitted._generator()) & moves
        labels = None
        if groups is not None:
            labels = as_labels(groups, "groups", len(rows))[rows]
        elif moves or track is not None:
            labels = groups_along(line)

        def in_part(done: float) -> None:
            report(LOCALIZER_SHARE * done)

        if hasattr(model, "cross_fit"):
            own = np.cumsum(rows) - 1  # the rows that hear nothing borrow a label, and are dropped
            every = None if labels is None else labels[own]
            found = model.cross_fit(X, y, floor, groups=every, asked=asked[own], progress=in_part)
            held = HeldOut(found[0][rows] - fitted.centroid_, found[1][rows], found[2][rows])
        else:
            held = refitted(
                model, rss, offsets, levels, levels if labels is None else labels, asked, in_part
            )
            model.fit(X, y, **{} if floor is None else {"floor": floor})
        fitted.localizer_, fitted.interval_, fitted.live_ = model, line.interval, None
        fitted._learn(area, line, held, offsets, levels)
        self.__dict__ = fitted.__dict__
        report(1.0)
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
        """Return positions, shape (n, d), and with `return_cov` their covariances (n, d, d).

        A row that hears nothing is placed from the rest of its track, and is NaN if that has
        heard nothing either. With neither `time` nor `track`, each scan is located alone.

        Parameters
        ----------
        X : array of shape (n, M)
            The rows may come in any order.
        time : array of shape (n,), of seconds, dates or durations
            If None, each track's rows are in order and `interval_` apart.
        track : array of shape (n,), of numbers or of strings
            If None, all rows are of one track.
        smooth : bool
            If False, each row's estimate uses only that row and the earlier ones.
        """
        if np.ndim(return_cov):
            raise InputError("return_cov must be True or False; give time= and track= by name")
        if time is None and track is None:
            return super().predict(X, return_cov)
        line, modes, path, informed = self._follow(X, time, track, smooth)
        offsets, cov = self._estimates(modes, path, smooth)
        rows = line.restored(informed)
        found = line.restored(offsets)[rows], line.restored(cov)[rows]
        return self._shaped(X, rows, found, return_cov)

    def predict_floor(
        self,
        X: ArrayLike,
        *,
        time: ArrayLike | None = None,
        track: ArrayLike | None = None,
        smooth: bool = True,
    ) -> NDArray[Any]:
        """Return each row's floor along its track. The arguments are `predict`'s."""
        found = self.predict_floor_proba(X, time=time, track=track, smooth=smooth)
        return self._likeliest_floors(found)

    def predict_floor_proba(
        self,
        X: ArrayLike,
        *,
        time: ArrayLike | None = None,
        track: ArrayLike | None = None,
        smooth: bool = True,
    ) -> Doubles:
        """Return each row's probability of each of `floors_`, shape (n, floors)."""
        votes = super().predict_floor_proba(X)
        if time is None and track is None:
            return votes
        line, _, path, informed = self._follow(X, time, track, smooth)
        found = self.floor_chain_.follow(votes[line.order], line.steps, path.jumps, smooth)
        return line.restored(np.where(informed[:, None], found, np.nan))

    def update(
        self,
        scan: ArrayLike,
        *,
        time: Any,
        return_cov: bool = False,
        return_floor_proba: bool = False,
    ) -> Any:
        """Add a scan, shape (M,), to the live track and return the position, shape (d,).

        The covariance (d, d) and the probabilities of `floors_` follow if they are asked for. All
        are what `smooth=False` gives for the scans since `fit` or `reset`.
        """
        row = as_row(scan)
        modes, now, live = self._modes(row), as_seconds(time), self.live_
        if return_floor_proba:
            self._known_floors()
        if now.ndim:
            raise InputError(f"time must be one value, got shape {now.shape}")
        steps = np.array([np.inf if live is None else now - live.time])
        if steps[0] < 0:
            raise InputError(
                f"time is {-steps[0]:g} s before the last scan's; call reset() to start a new track"
            )
        belief = self.bank_.start() if live is None else Belief(*map(np.copy, live.belief))
        path = self.bank_.filter(Fixes.of(modes, self.bank_.area), steps, belief)[0]
        floors = None
        if self.floors_ is not None:
            votes, before = self.predict_floor_proba(row), live.floor_proba if live else None
            floors = self.floor_chain_.follow(votes, steps, path.jumps, False, before)[0]
        heard = bool(modes.weights.any() or (live and live.heard))
        self.live_ = Live(float(now), heard, belief, floors)
        rows = np.array([heard])
        offsets, cov = self._estimates(modes, path, smooth=False)
        position, cov = self._shaped(np.asarray(scan), rows, (offsets[rows], cov[rows]), True)
        results = [position[0], *[cov[0]] * return_cov]
        if return_floor_proba and floors is not None:
            results.append(np.where(heard, floors, np.nan))
        return tuple(results) if len(results) > 1 else results[0]

    def reset(self) -> Self:
        """Forget the live track, so that the next `update` starts a new one."""
        self._require_fitted()
        self.live_ = None
        return self

    def _new_localizer(self, floor: ArrayLike | None) -> Any:
        if self.localizer is None:
            return Localizer(random_state=self.random_state)
        if not isinstance(self.localizer, BaseLocalizer) or hasattr(self.localizer, "update"):
            raise InputError(
                f"localizer must be one that locates single scans, such as RadioMap(), "
                f"got {self.localizer!r}"
            )
        if floor is not None and not hasattr(self.localizer, "predict_floor"):
            raise InputError(
                f"floor was given, but {type(self.localizer).__name__} names no floors"
            )
        return clone(self.localizer)

    def _learn(
        self, area: Area, line: Timeline, held: HeldOut, offsets: Doubles, levels: Indices
    ) -> None:
        located = ~np.isnan(held.positions[:, 0])
        line = line.within(located)
        rows = np.flatnonzero(located)[line.order]
        truth = offsets[rows] @ area.axes
        self.floor_chain_ = FloorChain()
        if not learning.typical_speed(truth, line.steps):
            self.motion_, self.bank_ = None, FilterBank(area, any_motion(area))
            self.causal_widening_ = self.smooth_widening_ = Widening()
            return
        fixes = Fixes.of(modes_of(held.positions[rows], held.cov[rows], None), area)
        tracks = learning.Tracks(fixes, line.steps, truth)
        bank = self.bank_ = learning.learn_bank(area, tracks, self.interval_)
        self.motion_ = Motion(*bank.motions[0].tolist())
        causal, smooth = (bank.follow(fixes, line.steps, smooth) for smooth in (False, True))
        self.causal_widening_ = learning.learn_widening(causal, tracks)
        self.smooth_widening_ = learning.learn_widening(smooth, tracks)
        if levels.any():
            votes = held.floor_proba[rows]
            self.floor_chain_ = learning.learn_floor_chain(
                votes, levels[rows], line.steps, smooth.jumps
            )

    def _modes(self, X: ArrayLike) -> Modes:
        """Measured from the centroid, and all zeros for a row that hears nothing."""
        rss, rows = self._queries(X)
        found = self.localizer_._modes_at(rss)
        modes = Modes(*(np.zeros((len(rows), *field.shape[1:])) for field in found))
        for field, values in zip(modes, found, strict=True):
            field[rows] = values
        return modes

    def _follow(
        self, X: ArrayLike, time: ArrayLike | None, track: ArrayLike | None, smooth: bool
    ) -> tuple[Timeline, Modes, Path, Mask]:
        """The timeline and, in its order, the fixes, the path and the rows that it informs."""
        modes = self._modes(X)
        line = Timeline.of(len(modes.weights), time, track, self.interval_)
        modes = Modes(*(field[line.order] for field in modes))
        path = self.bank_.follow(Fixes.of(modes, self.bank_.area), line.steps, smooth)
        return line, modes, path, line.informed(modes.weights[:, 0] > 0, smooth)

    def _estimates(self, modes: Modes, path: Path, smooth: bool) -> tuple[Doubles, Doubles]:
        """Offsets and covariances. Along an axis that is not followed, each scan stands alone."""
        area = self.bank_.area
        widening = self.smooth_widening_ if smooth else self.causal_widening_
        covs = area.axes @ widening(path, Fixes.of(modes, area)) @ area.axes.T
        rest = np.eye(len(area.axes)) - area.axes @ area.axes.T
        covs += rest @ modes.covs[:, 0] @ rest + area.least_var * rest
        offsets = path.positions @ area.axes.T + modes.means[:, 0] @ rest
        return offsets, (covs + covs.transpose(0, 2, 1)) / 2

    def _locate(self, rss: Doubles, return_cov: bool) -> Estimates:
        return self.localizer_._locate(rss, return_cov)

    def _floor_probabilities(self, rss: Doubles) -> Doubles:
        return self.localizer_._floor_probabilities(rss)

    def to_saved(self) -> Fields:
        return super().to_saved() | {"localizer": self.localizer is not None}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        inner = fields["localizer_"]
        has_floors = getattr(inner, "floors_", None) is not None
        require(has_floors == (fields["floors_"] is not None), "the floors do not add up")
        fields["localizer"] = clone(inner) if fields["localizer"] else None
        return super().from_saved(fields, sizes)
