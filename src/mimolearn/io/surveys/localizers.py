"""A localizer fitted to a survey, with what it takes to use it on another day's file."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ... import catalogue
from ...errors import InputError
from .. import models
from ..tables.cells import as_label
from ..writing import PathLike
from .guessing import Columns, Names
from .locations import Locations
from .reading import read_test, refuse_degrees
from .sources import Paths
from .survey import Layout, Survey

LEAST_SHOWN_WEIGHT = 0.005  # anything less would print as 0%


def localizer_class(method: str, *, floors: bool = False) -> Any:
    """The catalogue's localizer of this name, which must be able to name floors if asked to."""
    part = catalogue.find(catalogue.LOCALIZERS, method, "`method`")
    if floors and not hasattr(part.cls, "predict_floor"):
        able = [each.name for each in catalogue.LOCALIZERS if hasattr(each.cls, "predict_floor")]
        raise InputError(
            f"`floor` or `building` needs `method` {' or '.join(able)}, not {part.name}"
        )
    return part.cls


def require_heard(testing: Survey, heard_in_training: NDArray[np.bool_]) -> None:
    if not (testing.heard_antennas & heard_in_training).any():
        raise InputError("no test row hears an antenna that was heard in training")


@dataclass(frozen=True)
class SurveyLocalizer:
    """A fitted localizer and the layout of its training file.

    Attributes
    ----------
    model : localizer or tracker
    layout : Layout
        For `read_test`.
    places : array of shape (n, d), or None for a model that `io.models.save` saved alone
        The distinct training positions, in metres.
    notes : tuple of str
        What the fit left out.
    place_levels : array of str, shape (n,), or None
        The building and floor of each of `places`.
    """

    model: Any
    layout: Layout
    places: NDArray[np.float64] | None
    notes: tuple[str, ...] = ()
    place_levels: NDArray[np.str_] | None = None

    @classmethod
    def fit(
        cls,
        training: Survey,
        method: str = "localizer",
        *,
        seed: int = 0,
        follow: bool = False,
        progress: Callable[[float], object] | None = None,
    ) -> Self:
        """Fit the localizer that the catalogue calls `method`, inside a tracker if `follow`.

        Its validation holds out the survey's tracks. `progress` is told the fraction done.
        """
        if training.positions is None:
            raise InputError("`training` has no positions to learn from")
        levels, groups = training.levels, training.tracks
        model = localizer_class(method, floors=levels is not None)(random_state=seed)
        offered: dict[str, Any] = {"floor": levels, "progress": progress}
        if groups is not None and groups.max() > groups.min():
            offered["groups"] = groups
        if follow:
            model = catalogue.TRACKERS[0].cls(model, random_state=seed)
            offered |= _along_tracks(training)
        takes = inspect.signature(model.fit).parameters
        options = {name: value for name, value in offered.items() if name in takes}
        model.fit(training.rss, training.positions, **options)

        single, rows, notes = getattr(model, "localizer_", model), len(training.rss), []
        if unused := rows - getattr(single, "n_rows_used_", rows):
            notes.append(
                f"{method} left out {unused} of {rows} training rows: it takes a repeated "
                f"row once, and at most {single.max_rows} rows, drawn at random"
            )
        codes = np.zeros(rows) if levels is None else pd.factorize(levels)[0]
        first = np.unique(np.c_[training.positions, codes], axis=0, return_index=True)[1]
        place_levels = None if levels is None else levels[first]
        return cls(model, training.layout, training.positions[first], tuple(notes), place_levels)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        position: Names | None = None,
        latlon: Names | None = None,
        floor: str | None = None,
        building: str | None = None,
    ) -> Self:
        """Load a saved localizer. The keywords name a test file's columns, where they differ."""
        model, metadata = models.load_with_metadata(path)
        if not hasattr(model, "heard_antennas_"):
            raise InputError(f"{path} holds a {type(model).__name__}, not a localizer")
        if "survey" in metadata:
            layout, places, levels = _saved_layout(path, metadata["survey"], model)
        else:
            layout, places, levels = _own_layout(path, model), None, None

        if (names := Columns(position, latlon).axes) is not None:
            trained = layout.position_names
            if (latlon is None) != (layout.plane is None) or len(names) != len(trained):
                argument = "`position`" if layout.plane is None else "`latlon`"
                raise InputError(f"{path} was trained with {argument} {','.join(trained)}")
            if names != trained and sorted(names) == sorted(trained):
                raise InputError(f"{path} has its axes in the order {','.join(trained)}")
            layout = replace(layout, position_names=names)
        if floor is not None:
            if not layout.floor_name:
                raise InputError(f"`floor`: {path} was trained without floors")
            layout = replace(layout, floor_name=floor)
        if building is not None:
            if not layout.building_name:
                raise InputError(f"`building`: {path} was trained without buildings")
            layout = replace(layout, building_name=building)
        return cls(model, layout, places, place_levels=levels)

    def save(self, path: PathLike) -> None:
        """Save the model, with the layout and the places as its metadata."""
        metadata = {}
        if self.places is not None:
            metadata["survey"] = {**asdict(self.layout), "places": self.places.tolist()}
            if self.place_levels is not None:
                metadata["survey"]["place_levels"] = self.place_levels.tolist()
        models.save(self.model, path, metadata=metadata)

    def read_test(self, test: Paths, *, metres: bool = False, **options: Any) -> Survey:
        """Read a test survey onto this model's antennas. The other keywords are `read_test`'s."""
        testing = read_test(test, self.layout, **options)
        # Without a training survey, nothing has yet shown that the positions are metres.
        if self.places is None and testing.positions is not None and not metres:
            refuse_degrees(testing.labels["file"][0], testing.positions, testing.position_names)
        return testing

    def locate(self, testing: Survey, *, follow: bool = True, causal: bool = False) -> Locations:
        """Place each row of a survey that was read with this layout.

        A tracker follows the survey's tracks, if it has times and unless `follow` is false. With
        `causal`, a row's answer uses no later scan.
        """
        require_heard(testing, self.model.heard_antennas_)
        names = getattr(self.model, "feature_names_in_", None)
        rss = testing.rss if names is None else pd.DataFrame(testing.rss, columns=names)
        model, method, options = self.single, self.method, {}
        if follow and self.can_follow and testing.times is not None:
            model, options = self.model, _along_tracks(testing) | {"smooth": not causal}
            method += ", causal" if causal else ", smoothed"
        positions, cov = (np.asarray(a, float) for a in model.predict(rss, True, **options))
        found = Locations(method, testing, positions, cov, followed=bool(options))
        if not _has_levels(testing.layout):
            return found
        chances = model.predict_floor_proba(rss, **options)
        likeliest = _labels(model.floors_)[np.nan_to_num(chances).argmax(axis=1)]
        levels = np.where(np.isnan(chances[:, 0]), "", likeliest)
        return replace(found, levels=levels, level_probability=chances.max(axis=1))

    @property
    def single(self) -> Any:
        """The model that places one scan at a time: a tracker's localizer, or the model itself."""
        return getattr(self.model, "localizer_", self.model)

    @property
    def can_follow(self) -> bool:
        return self.single is not self.model

    @property
    def method(self) -> str:
        """The catalogue's name for the localizer."""
        name = type(self.single).__name__
        return next((part.name for part in catalogue.LOCALIZERS if part.class_name == name), name)

    def validation(self) -> list[str]:
        """Lines on what the model blends and how it did on held-out rows, if it validates."""
        if not (errors := getattr(self.single, "validated_errors_", None)):
            return []
        weights = self.single.weights_.items()
        shares = [f"{share:.0%} {name}" for name, share in weights if share >= LEAST_SHOWN_WEIGHT]
        return [
            f"{self.method} blends {', '.join(shares)}",
            f"validated on held-out training rows: {self.single.validated_error_:.3f} m off on "
            f"average ({min(errors.values()):.3f} to {max(errors.values()):.3f} m, "
            "by hold-out and added noise)",
        ]


def _has_levels(layout: Layout) -> bool:
    return bool(layout.floor_name or layout.building_name)


def _along_tracks(survey: Survey) -> dict[str, Any]:
    if survey.times is None:
        return {}
    walks = survey.walks
    return {"time": survey.times, "track": walks if walks.max() > walks.min() else None}


def _labels(floors: NDArray[Any]) -> NDArray[np.str_]:
    """Floors spelt as a survey's are, with "" for none."""
    return np.array(["" if floor is None else as_label(str(floor)) for floor in floors], dtype=str)


def _saved_layout(
    path: PathLike, survey: Any, model: Any
) -> tuple[Layout, NDArray[np.float64], NDArray[np.str_] | None]:
    from pydantic import TypeAdapter

    error = InputError(f'{path}: its "survey" metadata was not written by locate')
    try:
        layout = TypeAdapter(Layout).validate_python(survey)
        places = np.array(survey["places"], float)
        levels = np.array(survey["place_levels"], str) if "place_levels" in survey else None
    except (KeyError, TypeError, ValueError) as cause:
        raise error from cause
    if not (
        len(layout.antennas) == len(model.heard_antennas_)
        and places.shape[1:] == (len(layout.position_names),) == model.centroid_.shape
        and (not _has_levels(layout) or getattr(model, "floors_", None) is not None)
        and (levels is None or levels.shape == places.shape[:1])
        and (layout.window is None or layout.window > 0)
        and len(layout.long or ()) in (0, 2)
        and (layout.plane is None or abs(layout.plane.latitude) <= 90)
    ):
        raise error
    return layout, places, levels


def _own_layout(path: PathLike, model: Any) -> Layout:
    """What a localizer that was saved alone knows of its columns."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path} does not name its antennas; fit it to a DataFrame with the survey's column "
            "names, or train it on a survey and `save` that"
        )
    if (count := len(model.centroid_)) not in (2, 3):
        raise InputError(f"locate needs positions of 2 or 3 coordinates, and {path} has {count}")
    layout = Layout(tuple(model.feature_names_in_), ("x", "y", "z")[:count])
    if getattr(model, "floors_", None) is None:
        return layout
    return replace(layout, floor_name="floor", floors=tuple(_labels(model.floors_).tolist()))
