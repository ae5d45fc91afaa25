"""``mimolearn locate``: learn from one survey and place the rows of another."""

import re
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ..io.surveys.reading import Survey, read_surveys, read_test, refuse_degrees
from ..io.tables.files import split_part
from ..io.writing import check_outputs, replacing, write_csv
from . import locate_models
from .locate_models import METHODS, Trained

FLOOR_METHODS = ("localizer", "radiomap")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", metavar="[TRAIN] [TEST]", nargs=-1, type=_FILE)
@click.option("--position", metavar="X,Y[,Z]", help="The position columns, in metres.")
@click.option("--metres", is_flag=True, help="They are metres, although they look like degrees.")
@click.option("--latlon", metavar="LAT,LON", help="The position columns, in degrees (WGS 84).")
@click.option("--floor", metavar="COL", help="The floor column. Each test row then gets a floor.")
@click.option(
    "--rss",
    metavar="GLOB",
    multiple=True,
    help="RSS columns, such as 'MAC*'. Repeatable. By default they are recognised.",
)
@click.option(
    "--missing",
    metavar="V",
    type=float,
    multiple=True,
    help="A value that means not heard. Repeatable.",
)
@click.option(
    "--keep",
    metavar="V",
    type=float,
    multiple=True,
    help="A reading that only looks like such a value. Repeatable.",
)
@click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    default="localizer",
    show_default=True,
)
@click.option("--out", type=_FILE, help="Write a CSV with one position for each test row.")
@click.option("--plot", type=_FILE, help="Draw a map and the errors' CDF (.png, .pdf or .svg).")
@click.option("--save", type=_FILE, help="Save the fitted model. TEST may then be left out.")
@click.option("--model", type=_FILE, help="Use a saved model in place of TRAIN.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the fit.",
)
def locate(
    files: tuple[Path, ...],
    position: str | None,
    metres: bool,
    latlon: str | None,
    floor: str | None,
    rss: tuple[str, ...],
    missing: tuple[float, ...],
    keep: tuple[float, ...],
    method: str,
    out: Path | None,
    plot: Path | None,
    save: Path | None,
    model: Path | None,
    seed: int,
) -> None:
    """Learn positions from the RSS survey TRAIN, and locate each row of TEST.

    Both are CSV, TSV (gzipped or not), xlsx, Parquet or .mat files. If TEST has positions, errors
    are printed. FILE.xlsx:SHEET picks a sheet. FILE.mat:rss=A,position=B picks the matrices A and
    B, and calls their columns rss1, rss2, ... and position1, position2, ...
    """
    _check_usage(len(files), model, save, method, floor)
    inputs = [split_part(file)[0] for file in files] + ([model] if model else [])
    _check_outputs(inputs, {"--out": out, "--plot": plot, "--save": save})
    testing: Survey | None
    if model is not None:
        trained = locate_models.load(model, position, latlon, floor)
        testing = read_test(files[0], trained.layout, missing=missing, keep=keep)
        if trained.places is None and testing.positions is not None and not metres:
            refuse_degrees(files[0], testing.positions, testing.position_names)
        _print_notes(testing)
        _check_heard(testing, trained.model.heard_antennas_)
    else:
        training, testing = read_surveys(
            files[0],
            files[1] if files[1:] else None,
            position=position,
            latlon=latlon,
            floor=floor,
            rss=rss,
            missing=missing,
            keep=keep,
            metres=metres,
        )
        _print_notes(training)
        if testing is not None:
            _print_notes(testing)
            _check_heard(testing, np.asarray(~np.isnan(training.rss).all(axis=0)))
        trained = locate_models.fit(training, method, seed)
        if save is not None:
            locate_models.save(trained, save)
            click.echo(f"saved the model as {save}", err=True)
    if testing is not None:
        _report(trained, testing, files[-1], out, plot)


def _check_usage(
    n_files: int, model: Path | None, save: Path | None, method: str, floor: str | None
) -> None:
    def refuse(options: list[str], why: str) -> None:
        source = click.get_current_context().get_parameter_source
        for option in options:
            if source(option) is not click.core.ParameterSource.DEFAULT:
                raise InputError(f"--{option} {why}")

    if n_files not in ((1,) if model else (1, 2) if save else (2,)):
        raise InputError("give the files as TRAIN TEST, TRAIN --save FILE or TEST --model FILE")
    if model is not None:
        refuse(["rss", "method", "seed", "save"], "is for training, and --model is already trained")
    elif n_files == 1:
        refuse(["out", "plot"], "needs a TEST file")
    if floor is not None and method not in FLOOR_METHODS:
        raise InputError(f"--floor needs --method {' or '.join(FLOOR_METHODS)}, not {method}")


def _print_notes(survey: Survey) -> None:
    for note in survey.notes:
        click.echo(note, err=True)


def _check_heard(testing: Survey, heard_in_training: NDArray[np.bool_]) -> None:
    if np.isnan(testing.rss[:, heard_in_training]).all():
        raise InputError("no test row hears an antenna that was heard in training")


def _report(
    trained: Trained, testing: Survey, test: Path, out: Path | None, plot: Path | None
) -> None:
    estimated = trained.predict(testing.rss)
    table = pd.DataFrame(
        testing.plane.to_degrees(estimated) if testing.plane else estimated,
        columns=list(testing.position_names),
    )
    located = np.asarray(np.isfinite(estimated).all(axis=1))
    click.echo(f"{trained.method}: located {located.sum()} of {len(estimated)} test rows")
    if not located.all():
        click.echo(f"{(~located).sum()} not located: they hear no antenna heard in training")
    if testing.floor_name is not None:
        floors = trained.predict_floor(testing.rss)
        table.insert(table.shape[1], testing.floor_name, _floor_column(floors))
        _print_floor_rate(floors, testing, located)
    if testing.positions is not None:
        errors = np.linalg.norm(estimated - testing.positions, axis=1)
        table.insert(table.shape[1], "error_m", errors, allow_duplicates=True)
        _print_errors(errors[located])
    else:
        names = ",".join(testing.position_names)
        click.echo(f"no errors to report: {test} has no positions in {names}")
        if out is None:
            digits = 7 if testing.plane else 3
            click.echo(table.to_string(index=False, float_format=f"{{:.{digits}f}}".format))
    if out is not None:
        write_csv(table, out)
    if plot is not None:
        _save_plot(plot, trained, testing, estimated)


def _check_outputs(inputs: list[Path], outputs: dict[str, Path | None]) -> None:
    check_outputs(inputs, outputs)
    if (plot := outputs.get("--plot")) and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plot {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")


def _floor_column(floors: NDArray[Any]) -> pd.Series:
    """Negative floors as numbers: as text, a basement's -1 would be escaped like a formula."""

    def cell(label: str) -> str | float:
        if not re.fullmatch(r"-\d+(\.\d+)?", label):
            return label
        return float(label) if "." in label else int(label)

    return pd.Series([cell(label) for label in floors], dtype=object)


def _print_floor_rate(floors: NDArray[Any], testing: Survey, located: NDArray[np.bool_]) -> None:
    if testing.floors is None or not (known := located & (testing.floors != "")).any():
        return
    right = floors[known] == testing.floors[known]
    click.echo(f"right floor for {right.sum()} of {len(right)} located rows ({right.mean():.1%})")


def _print_errors(errors: NDArray[np.float64]) -> None:
    if unknown := np.isnan(errors).sum():
        click.echo(f"{unknown} located rows have no true position, so no error")
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return
    figures = {
        "mean": errors.mean(),
        "median": np.median(errors),
        "RMS": np.sqrt(np.mean(errors**2)),
        "90th-percentile": np.percentile(errors, 90),
    }
    for name, value in figures.items():
        click.echo(f"{name + ' error':<22}{value:9.3f} m")


def _save_plot(
    path: Path, trained: Trained, testing: Survey, estimated: NDArray[np.float64]
) -> None:
    from ..plots.positioning import plot_locations

    places = estimated[:0] if trained.places is None else trained.places
    seen_from_above = None if testing.positions is None else testing.positions[:, :2]
    method = type(trained.model).__name__
    figure = plot_locations(
        places[:, :2],
        estimated[:, :2],
        seen_from_above,
        names=("east", "north") if testing.plane else testing.position_names,
        method=method if estimated.shape[1] == 2 else f"{method}, horizontal",
    )
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower())
