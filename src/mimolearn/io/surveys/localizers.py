"""A localizer fitted to a survey, with what it takes to use it on another day's file."""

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
from .locations import Locations
from .reading import Layout, Names, Numbers, Survey, position_names, read_test, refuse_degrees

LEAST_SHOWN_WEIGHT = 0.005  # anything less would print as 0%


def localizer_class(method: str, *, floors: bool = False) -> Any:
    """The catalogue's localizer of this name, which must be able to name floors if asked to."""
    part = catalogue.find(catalogue.LOCALIZERS, method, "`method`")
    if floors and not hasattr(part.cls, "predict_floor"):
        able = [each.name for each in catalogue.LOCALIZERS if hasattr(each.cls, "predict_floor")]
        raise InputError(f"`floor` needs `method` {' or '.join(able)}, not {part.name}")
    return part.cls


def require_heard(testing: Survey, heard_in_training: NDArray[np.bool_]) -> None:
    if not (testing.heard_antennas & heard_in_training).any():
        raise InputError("no test row hears an antenna that was heard in training")


@dataclass(frozen=True)
class SurveyLocalizer:
    """A fitted localizer and the layout of its training file.

    Attributes
    ----------
    model : localizer
    layout : Layout
        For `read_test`.
    places : array, shape (n, d), or None for a model that `io.models.save` saved alone
        The distinct training positions, in metres.
    notes : tuple of str
        What the fit left out.
    """

    model: Any
    layout: Layout
    places: NDArray[np.float64] | None
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(cls, training: Survey, method: str = "localizer", *, seed: int = 0) -> Self:
        """Fit the localizer that the catalogue calls `method`."""
        if training.positions is None:
            raise InputError("`training` has no positions to learn from")
        floors = {} if training.floors is None else {"floor": training.floors}
        model = localizer_class(method, floors=bool(floors))(random_state=seed)
        model.fit(training.rss, training.positions, **floors)
        rows, notes = len(training.rss), []
        if unused := rows - getattr(model, "n_rows_used_", rows):
            notes.append(
                f"{method} left out {unused} of {rows} training rows: it takes a repeated "
                f"row once, and at most {model.max_rows} rows, drawn at random"
            )
        return cls(model, training.layout, np.unique(training.positions, axis=0), tuple(notes))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        position: Names | None = None,
        latlon: Names | None = None,
        floor: str | None = None,
    ) -> Self:
        """Load a saved localizer. The keywords name a test file's columns, where they differ."""
        model, metadata = models.load_with_metadata(path)
        if not hasattr(model, "heard_antennas_"):
            raise InputError(f"{path} holds a {type(model).__name__}, not a localizer")
        if "survey" in metadata:
            layout, places = _saved_layout(path, metadata["survey"], model)
        else:
            layout, places = _own_layout(path, model), None

        if position is not None or latlon is not None:
            names, trained = position_names(position, latlon), layout.position_names
            if (latlon is None) != (layout.plane is None) or len(names) != len(trained):
                argument = "`position`" if layout.plane is None else "`latlon`"
                raise InputError(f"{path} was trained with {argument} {','.join(trained)}")
            if names != trained and sorted(names) == sorted(trained):
                raise InputError(f"{path} has its axes in the order {','.join(trained)}")
            layout = replace(layout, position_names=names)
        if floor is not None:
            if layout.floor_name is None:
                raise InputError(f"`floor`: {path} was trained without floors")
            layout = replace(layout, floor_name=floor)
        return cls(model, layout, places)

    def save(self, path: PathLike) -> None:
        """Save the model, with the layout and the places as its metadata."""
        metadata = {}
        if self.places is not None:
            metadata["survey"] = {**asdict(self.layout), "places": self.places.tolist()}
        models.save(self.model, path, metadata=metadata)

    def read_test(
        self, test: PathLike, *, missing: Numbers = (), keep: Numbers = (), metres: bool = False
    ) -> Survey:
        """Read a test survey onto this model's antennas. The keywords are `read_surveys`'s."""
        testing = read_test(test, self.layout, missing=missing, keep=keep)
        # Without a training survey, nothing has yet shown that the positions are metres.
        if self.places is None and testing.positions is not None and not metres:
            refuse_degrees(test, testing.positions, testing.position_names)
        return testing

    def locate(self, testing: Survey) -> Locations:
        """Place each row of a survey that was read with this layout."""
        require_heard(testing, self.model.heard_antennas_)
        names = getattr(self.model, "feature_names_in_", None)
        rss = testing.rss if names is None else pd.DataFrame(testing.rss, columns=names)
        floors = None if testing.floor_name is None else _labels(self.model.predict_floor(rss))
        return Locations(self.method, testing, np.asarray(self.model.predict(rss), float), floors)

    @property
    def method(self) -> str:
        """The catalogue's name for the model."""
        name = type(self.model).__name__
        return next((part.name for part in catalogue.LOCALIZERS if part.class_name == name), name)

    def validation(self) -> list[str]:
        """Lines on what the model blends and how it did on held-out places, if it validates."""
        if not (errors := getattr(self.model, "validated_errors_", None)):
            return []
        weights = self.model.weights_.items()
        shares = [f"{share:.0%} {name}" for name, share in weights if share >= LEAST_SHOWN_WEIGHT]
        return [
            f"{self.method} blends {', '.join(shares)}",
            f"validated on held-out training places: {self.model.validated_error_:.3f} m off on "
            f"average ({min(errors.values()):.3f} to {max(errors.values()):.3f} m, "
            "by hold-out and added noise)",
        ]


def _labels(floors: NDArray[Any]) -> NDArray[np.str_]:
    """Floors spelt as a survey's are, with "" for none."""
    return np.array(["" if floor is None else as_label(str(floor)) for floor in floors], dtype=str)


def _saved_layout(path: PathLike, survey: Any, model: Any) -> tuple[Layout, NDArray[np.float64]]:
    from pydantic import TypeAdapter

    error = InputError(f'{path}: its "survey" metadata was not written by locate')
    try:
        layout = TypeAdapter(Layout).validate_python(survey)
        places = np.array(survey["places"], float)
    except (KeyError, TypeError, ValueError) as cause:
        raise error from cause
    if not (
        len(layout.antennas) == len(model.heard_antennas_)
        and places.shape[1:] == (len(layout.position_names),) == model.centroid_.shape
        and (layout.floor_name is None or getattr(model, "floors_", None) is not None)
        and (layout.plane is None or abs(layout.plane.latitude) <= 90)
    ):
        raise error
    return layout, places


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
