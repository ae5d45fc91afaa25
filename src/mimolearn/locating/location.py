"""`locate`: from survey files to positions, errors and maps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from .. import catalogue
from ..errors import InputError
from ..io.surveys.guessing import NONE, Names
from ..io.surveys.localizers import SurveyLocalizer, localizer_class, require_heard
from ..io.surveys.locations import Locations
from ..io.surveys.reading import Numbers, read_surveys
from ..io.surveys.sources import Paths, as_list
from ..io.surveys.survey import Survey
from ..io.writing import PathLike
from . import comparison
from .methods import Plan
from .outputs import Outputs
from .progress import bar
from .result import Located, answer_lines
from .validation import cross_validate, split

FOLDS = 5


def locate(
    train: Paths = None,
    test: Paths = None,
    *,
    model: PathLike | None = None,
    position: Names | None = None,
    latlon: Names | None = None,
    metres: bool = False,
    floor: str | None = None,
    building: str | None = None,
    rss: str | Sequence[str] = (),
    missing: Numbers = (),
    keep: Numbers = (),
    train_positions: Paths = None,
    test_positions: Paths = None,
    long: Names | None = None,
    window: float | None = None,
    time: str | None = None,
    track: str | None = None,
    id: str | None = None,
    alone: bool = False,
    causal: bool = False,
    method: str | None = None,
    compare: bool = False,
    folds: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    save: PathLike | None = None,
    progress: bool = False,
    on_note: Callable[[str], object] | None = None,
) -> Located:
    """Learn positions from the `train` files, or take a saved `model`, and locate `test`'s rows.

    With no `test` and no `save`, the training survey is cross-validated. The keywords from
    `position` to `id` say how to read the files, as for `io.surveys.read_surveys`.

    Parameters
    ----------
    alone : bool
        Place each scan by itself. Otherwise a `Tracker` follows scans that have times, if `track`,
        `causal` or, without `long`, `time` is given.
    causal : bool
        A followed row's answer uses no later scan.
    method : str
        "localizer" (the default), "radiomap", "recgp" or "gp".
    compare : bool
        Also run the other methods and the textbook baselines.
    folds : int
        Of cross-validation; 5 by default.
    seed : int
        Of the fits and the folds; 0 by default.
    out, plot, save : path, optional
        Files for the result's table (.csv, or .geojson for degrees), its plot, and the model.
    progress : bool
        Show a progress bar, if standard error is a terminal.
    on_note : function, optional
        Is called with each of the result's `notes` as it arises; `print` will do.

    Examples
    --------
    >>> import mimolearn as ml
    >>> from pathlib import Path
    >>> rows = [f"{x},{y},{-40 - 3 * x},{-40 - 3 * y}" for x in range(5) for y in range(5)]
    >>> _ = Path("hall.csv").write_text("\\n".join(["x,y,ap1,ap2", *rows]))
    >>> _ = Path("today.csv").write_text("ap1,ap2\\n-46,-49")
    >>> ml.locate("hall.csv", "today.csv", method="gp").table()[["x", "y"]].round(1)
         x    y
    0  2.0  3.0
    """
    files = [*map(as_list, (train, test, train_positions, test_positions, model))]
    outputs = Outputs.checked([name for names in files for name in names], out, plot, save)
    run = _Run(outputs, progress, on_note)
    if causal and alone:
        raise InputError("`causal` is for following tracks, and `alone` follows none")
    follow = causal if causal or alone else None  # None leaves it to the files
    reading: dict[str, Any] = {"missing": missing, "keep": keep, "metres": metres, "id": id}
    reading |= {"test_positions": test_positions, "long": long, "window": window}
    reading |= {"time": time, "track": track}
    names: dict[str, Any] = {"position": position, "latlon": latlon}
    names |= {"floor": floor, "building": building}
    asks_to_follow = track not in (None, NONE) or (time not in (None, NONE) and long is None)

    if model is not None:
        for_training = {"train": train, "train_positions": train_positions, "rss": rss}
        _refuse(
            "is for training, and `model` is already trained",
            **{name: value or None for name, value in for_training.items()},
            **{"method": method, "seed": seed, "folds": folds, "save": save},
            compare=compare or None,
        )
        localizer = SurveyLocalizer.load(model, **names)
        if not localizer.can_follow and (causal or (asks_to_follow and not alone)):
            cause = f"{model} places single scans; to follow tracks, train it with `time`"
            if causal:
                raise InputError(cause)
            run.note(cause)
        testing = localizer.read_test(test, **reading)
        outputs.check_for(testing)
        following, why = _following(testing, follow, localizer.can_follow)
        run.note(*testing.notes, *why)
        plan = Plan(localizer.method, 0, following, causal, compare=False)
        return run.finish(plan.answers(localizer, testing), plan, localizer, None)

    method = catalogue.find(catalogue.LOCALIZERS, method or "localizer", "`method`").name
    # Before the files, which may be slow to read.
    cls = localizer_class(method, floors=bool({floor, building} - {None, NONE}))
    if folds is not None and not (isinstance(folds, Integral) and folds >= 2):
        raise InputError(f"`folds` must be a whole number of 2 or more, got {folds!r}")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"`seed` must be a whole number of 0 or more, got {seed!r}")
    training, tested = read_surveys(
        train,
        test,
        rss=rss,
        train_positions=train_positions,
        guess_floors=hasattr(cls, "predict_floor"),
        **names,
        **reading,
    )
    outputs.check_for(training)
    if tested is not None or save is not None:
        _refuse("is for cross-validation, of one survey with no `test` or `save`", folds=folds)
    if tested is None and save is not None:
        _refuse("needs a `test` file, or no `save`", out=out, plot=plot, compare=compare or None)
    if tested is not None:
        require_heard(tested, training.heard_antennas)
        heard = tested.hears(training.heard_antennas)
        if compare and (tested.positions is None or np.isnan(tested.positions[heard]).all()):
            raise InputError("`compare` needs the test rows' true positions")
    following, why = _following(tested or training, follow, asks_to_follow)
    run.note(*training.notes, *(tested.notes if tested else ()), *why)
    plan = Plan(method, seed or 0, following, causal, compare)
    if tested is None and save is None:
        return run.cross_validate(training, plan, folds or FOLDS)
    return run.train_and_test(training, tested, plan)


def _refuse(why: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"`{name}` {why}")


def _following(survey: Survey, follow: bool | None, by_default: bool) -> tuple[bool, list[str]]:
    """Whether the scans are followed through time, and a note on that."""
    if follow is False:
        return False, []
    if not (follow or by_default):
        could = survey.times is not None and bool(survey.layout.long)
        return False, ["each scan is placed by itself; with `track`, they are followed"] * could
    if survey.times is None:
        if follow:
            raise InputError("following tracks needs each scan's time; name its column as `time`")
        return False, ["each scan is placed by itself: following tracks needs each one's `time`"]
    count = len(np.unique(survey.walks))
    tracks = "one track" if count == 1 else f"{count} tracks"
    return True, [f"following {tracks} through time (`alone` places each scan by itself)"]


class _Run:
    """One call's notes, report and files."""

    def __init__(
        self, outputs: Outputs, progress: bool, on_note: Callable[[str], object] | None
    ) -> None:
        self.outputs, self.progress, self.on_note = outputs, progress, on_note
        self.notes: list[str] = []
        self.lines: list[str] = []

    def note(self, *notes: str) -> None:
        self.notes += notes
        for note in notes:
            if self.on_note is not None:
                self.on_note(note)

    def cross_validate(self, survey: Survey, plan: Plan, folds: int) -> Located:
        fold, how = split(survey, folds, plan.seed, follow=plan.follow)
        self.note(f"cross-validating {plan.method} on {_size(survey)}")
        self.lines.append(f"cross-validated in {how}")
        with bar("cross-validating", shown=self.progress) as progress:
            answers = cross_validate(survey, fold, plan, progress)
        return self.finish(answers, plan, None, survey)

    def train_and_test(self, training: Survey, testing: Survey | None, plan: Plan) -> Located:
        self.note(f"fitting {plan.method} to {_size(training)}")
        with bar("fitting", shown=self.progress) as progress:
            localizer = plan.fit(training, progress)
        self.note(*localizer.notes)
        self.lines += localizer.validation()
        if self.outputs.save is not None:
            localizer.save(self.outputs.save)
            self.note(f"saved the model as {self.outputs.save}")
        answers = [] if testing is None else plan.answers(localizer, testing)
        if testing is not None and plan.compare:
            with bar("comparing", shown=self.progress) as progress:
                answers += plan.rivals(training, testing, progress)
        return self.finish(answers, plan, localizer, training)

    def finish(
        self,
        answers: list[Locations],
        plan: Plan,
        localizer: SurveyLocalizer | None,
        training: Survey | None,
    ) -> Located:
        by_method = {each.method: each for each in answers}
        result = Located(by_method, localizer, training, None, tuple(self.notes), "")
        if answers:
            self.lines += answer_lines(answers, with_table=self.outputs.out is None)
            self.outputs.write(result)
        if plan.compare:
            cluster, name = comparison.clusters(answers[0].survey, moving=plan.follow)
            table = comparison.comparison(answers, cluster)
            self.lines += ["", comparison.as_text(table, name)]
            result = replace(result, comparison=table)
        return replace(result, report="\n".join(self.lines))


def _size(survey: Survey) -> str:
    return f"{len(survey.rss)} rows of {survey.heard_antennas.sum()} antennas"
