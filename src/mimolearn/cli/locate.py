"""``mimolearn locate``: learn from one survey and place the rows of another."""

import os
import re
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mimolearn.io.surveys import Survey, read_surveys
from mimolearn.io.writing import replacing, write_csv

# Class names in mimolearn.positioning, which is slow to import and not needed for --help.
METHODS = {"localizer": "Localizer", "radiomap": "RadioMap", "recgp": "RecGP", "gp": "StandardGP"}
FLOOR_METHODS = ("localizer", "radiomap")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("train", type=_FILE)
@click.argument("test", type=_FILE)
@click.option("--position", metavar="X,Y", help="The position columns, in metres.")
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
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the fit.",
)
def locate(
    train: Path,
    test: Path,
    position: str | None,
    latlon: str | None,
    floor: str | None,
    rss: tuple[str, ...],
    missing: tuple[float, ...],
    keep: tuple[float, ...],
    method: str,
    out: Path | None,
    plot: Path | None,
    seed: int,
) -> None:
    """Learn positions from the RSS survey TRAIN, and locate each row of TEST.

    Both are CSV or TSV files, which may be gzipped. If TEST has positions, errors are printed.
    """
    _check_outputs([train, test], out, plot)
    if floor is not None and method not in FLOOR_METHODS:
        raise ValueError(f"--floor needs --method {' or '.join(FLOOR_METHODS)}, not {method}")
    training, testing = read_surveys(
        train,
        test,
        position=position,
        latlon=latlon,
        floor=floor,
        rss=rss,
        missing=missing,
        keep=keep,
    )
    for note in training.notes + testing.notes:
        click.echo(note, err=True)
    model = _fit(training, testing, method, seed)
    estimated = model.predict(testing.rss)

    table = pd.DataFrame(
        testing.plane.to_degrees(estimated) if testing.plane else estimated,
        columns=list(testing.position_names),
    )
    located = np.isfinite(estimated).all(axis=1)
    click.echo(f"{method}: located {located.sum()} of {len(estimated)} test rows")
    if not located.all():
        click.echo(f"{(~located).sum()} not located: they hear no antenna heard in training")
    if floor is not None:
        floors = model.predict_floor(testing.rss)
        table.insert(2, training.floor_name, _floor_column(floors))
        _print_floor_rate(floors, testing, located)
    if testing.positions is not None:
        errors = np.hypot(*(estimated - testing.positions).T)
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
        _save_plot(plot, training, testing, estimated, method)


def _same_file(a: Path, b: Path) -> bool:
    return a.resolve() == b.resolve() or (a.exists() and b.exists() and a.samefile(b))


def _check_outputs(inputs: list[Path], out: Path | None, plot: Path | None) -> None:
    """Refuse now what would destroy an input, or fail only after the fit."""
    for option, path in (("--out", out), ("--plot", plot)):
        if path is None:
            continue
        if any(_same_file(path, source) for source in inputs):
            raise ValueError(f"{option} {path} would overwrite an input file")
        if path.is_dir():
            raise ValueError(f"{option} needs a file name, and {path} is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"{option} {path} is read-only")
        if path.is_file() or not path.exists():  # devices and pipes are written in place
            folder = next(parent for parent in path.resolve().parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
                raise ValueError(f"{option} {path}: {folder} is not a writable folder")
    if plot is not None and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
    if out is not None and plot is not None and _same_file(out, plot):
        raise ValueError(f"--out and --plot are both {out}")


def _fit(training: Survey, testing: Survey, method: str, seed: int) -> Any:
    from mimolearn import positioning

    heard = ~np.isnan(training.rss).all(axis=0)
    if np.isnan(testing.rss[:, heard]).all():
        raise ValueError("no test row hears an antenna that was heard in training")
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
    return model


def _floor_column(floors: NDArray[Any]) -> pd.Series:
    """Negative floors as numbers: as text, a basement's -1 would be escaped like a formula."""

    def cell(label: str) -> str | float:
        if not re.fullmatch(r"-\d+(\.\d+)?", label):
            return label
        return float(label) if "." in label else int(label)

    return pd.Series([cell(label or "") for label in floors], dtype=object)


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
    path: Path, training: Survey, testing: Survey, estimated: NDArray[np.float64], method: str
) -> None:
    from mimolearn.plots.positioning import plot_locations

    assert training.positions is not None
    names = ("east", "north") if training.plane else training.position_names
    figure = plot_locations(
        training.positions, estimated, testing.positions, names=names, method=METHODS[method]
    )
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower())
