"""The localizer of ``mimolearn locate``, with what it takes to use it on another day's file."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ..io.surveys.degrees import LocalPlane
from ..io.surveys.reading import Layout, Survey, position_names
from ..io.tables.cells import as_label

# Class names in mimolearn.positioning, which is slow to import and not needed for --help.
METHODS = {"localizer": "Localizer", "radiomap": "RadioMap", "recgp": "RecGP", "gp": "StandardGP"}


@dataclass(frozen=True)
class Trained:
    """A fitted localizer and the layout of its training file."""

    model: Any
    layout: Layout
    places: NDArray[np.float64] | None  # the training positions; None if saved from Python

    @property
    def method(self) -> str:
        name = type(self.model).__name__
        return next((key for key, value in METHODS.items() if value == name), name)

    def predict(self, rss: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(self.model.predict(self._named(rss)), float)

    def predict_floor(self, rss: NDArray[np.float64]) -> NDArray[np.str_]:
        """Each row's floor, spelt as a survey's are, with "" for none."""
        return _labels(self.model.predict_floor(self._named(rss)))

    def _named(self, rss: NDArray[np.float64]) -> Any:
        names = getattr(self.model, "feature_names_in_", None)
        return rss if names is None else pd.DataFrame(rss, columns=names)


def _labels(floors: NDArray[Any]) -> NDArray[np.str_]:
    return np.array(["" if floor is None else as_label(str(floor)) for floor in floors], dtype=str)


def fit(training: Survey, method: str, seed: int) -> Trained:
    """Fit a localizer, and say what it chose and left out."""
    from .. import positioning

    heard = ~np.isnan(training.rss).all(axis=0)
    click.echo(f"fitting {method} to {len(training.rss)} rows of {heard.sum()} antennas", err=True)
    model = getattr(positioning, METHODS[method])(random_state=seed)
    floors = {} if training.floors is None else {"floor": training.floors}
    model.fit(training.rss, training.positions, **floors)
    if isinstance(model, positioning.Localizer):
        shares = [f"{share:.0%} {name}" for name, share in model.weights_.items() if share >= 0.005]
        click.echo(f"localizer blends {', '.join(shares)}")
        least, most = (pick(model.validated_errors_.values()) for pick in (min, max))
        click.echo(
            f"validated on held-out training places: {model.validated_error_:.3f} m off on "
            f"average ({least:.3f} to {most:.3f} m, by hold-out and added noise)"
        )
    if unused := len(training.rss) - getattr(model, "n_rows_used_", len(training.rss)):
        click.echo(
            f"{method} left out {unused} of {len(training.rss)} training rows: it takes a repeated "
            f"row once, and at most {model.max_rows} rows, drawn at random",
            err=True,
        )
    assert training.positions is not None
    return Trained(model, training.layout, np.unique(training.positions, axis=0))


def save(trained: Trained, path: Path) -> None:
    from ..io import models

    assert trained.places is not None
    survey = {**asdict(trained.layout), "places": trained.places.tolist()}
    models.save(trained.model, path, metadata={"survey": survey})


def load(path: Path, position: str | None, latlon: str | None, floor: str | None) -> Trained:
    """Load a localizer. The options, where given, name the test file's columns."""
    from ..io import models
    from ..positioning.base import BaseLocalizer

    model, metadata = models.load_with_metadata(path)
    if not isinstance(model, BaseLocalizer):
        raise InputError(f"{path} holds a {type(model).__name__}, not a localizer")
    if not hasattr(model, "centroid_"):
        raise InputError(f"{path} holds a localizer that has not been fitted")
    if metadata and "survey" in metadata:
        layout, places = _saved_layout(path, metadata["survey"])
    else:
        layout, places = _own_layout(path, model), None

    if position is not None or latlon is not None:
        names = position_names(position, latlon)
        if (latlon is None) != (layout.plane is None) or len(names) != len(layout.position_names):
            option = "--position" if layout.plane is None else "--latlon"
            raise InputError(f"{path} was trained with {option} {','.join(layout.position_names)}")
        if names != layout.position_names and sorted(names) == sorted(layout.position_names):
            raise InputError(f"{path} has its axes in the order {','.join(layout.position_names)}")
        layout = replace(layout, position_names=names)
    if floor is not None:
        if layout.floor_name is None:
            raise InputError(f"--floor: {path} was trained without floors")
        layout = replace(layout, floor_name=floor)
    return Trained(model, layout, places)


def _saved_layout(path: Path, survey: Any) -> tuple[Layout, NDArray[np.float64]]:
    try:
        fields: dict[str, Any] = {
            key: tuple(v) if isinstance(v, list) else v for key, v in survey.items()
        }
        places, plane = np.array(fields.pop("places"), float), fields.pop("plane")
        return Layout(**fields, plane=plane and LocalPlane(**plane)), places
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f'{path}: its "survey" metadata was not written by locate') from error


def _own_layout(path: Path, model: Any) -> Layout:
    """What a localizer that was saved from Python knows of its columns."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path} does not name its antennas; fit it to a DataFrame with the survey's column "
            "names, or make it with mimolearn locate --save"
        )
    if (count := len(model.centroid_)) not in (2, 3):
        raise InputError(f"locate needs positions of 2 or 3 coordinates, and {path} has {count}")
    layout = Layout(tuple(model.feature_names_in_), ("x", "y", "z")[:count])
    if getattr(model, "floors_", None) is None:
        return layout
    return replace(layout, floor_name="floor", floors=tuple(_labels(model.floors_).tolist()))
