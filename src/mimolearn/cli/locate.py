"""``mimolearn locate``: learn from one survey and place the rows of another."""

from pathlib import Path

import click

from .. import catalogue
from ..errors import InputError
from ..io import kinds
from ..io.surveys.localizers import SurveyLocalizer, localizer_class, require_heard
from ..io.surveys.locations import Locations, positions_table
from ..io.surveys.reading import Survey, read_surveys
from ..io.tables.files import split_part
from ..io.writing import check_outputs, write_csv, write_figure
from . import with_flags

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
    type=click.Choice([part.name for part in catalogue.LOCALIZERS], case_sensitive=False),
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
    _check_usage(len(files), model, save)
    if floor is not None:
        localizer_class(method, floors=True)  # before the files, which may be slow to read
    inputs = [split_part(file)[0] for file in files] + ([model] if model else [])
    any_table = kinds.table("a table of positions", bool)  # its columns are not known yet
    check_outputs(inputs, out=(out, any_table), plot=(plot, kinds.PLOT), save=(save, kinds.MODEL))
    testing: Survey | None
    if model is not None:
        localizer = SurveyLocalizer.load(model, position=position, latlon=latlon, floor=floor)
        testing = localizer.read_test(files[0], missing=missing, keep=keep, metres=metres)
        check_outputs([], out=(out, positions_table(testing)))
        _note(*testing.notes)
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
        check_outputs([], out=(out, positions_table(training)))
        _note(*training.notes)
        if testing is not None:
            _note(*testing.notes)
            require_heard(testing, training.heard_antennas)
        localizer = _fit(training, method, seed)
        if save is not None:
            localizer.save(save)
            _note(f"saved the model as {save}")
    if testing is None:
        return
    found = localizer.locate(testing)
    _print(found, files[-1], with_table=out is None)
    if out is not None:
        write_csv(found.table(), out)
    if plot is not None:
        from ..plots.positioning import plot_survey  # slow to import

        write_figure(plot_survey(localizer, found), plot)


def _check_usage(n_files: int, model: Path | None, save: Path | None) -> None:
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


def _note(*notes: str) -> None:
    for note in notes:
        click.echo(with_flags(note, locate), err=True)


def _fit(training: Survey, method: str, seed: int) -> SurveyLocalizer:
    antennas = training.heard_antennas.sum()
    _note(f"fitting {method} to {len(training.rss)} rows of {antennas} antennas")
    localizer = SurveyLocalizer.fit(training, method, seed=seed)
    for line in localizer.validation():
        click.echo(line)
    _note(*localizer.notes)
    return localizer


def _print(found: Locations, test: Path, *, with_table: bool) -> None:
    click.echo(found)
    if found.errors_m is None:
        names = ",".join(found.survey.position_names)
        click.echo(f"no errors to report: {test} has no positions in {names}")
        if with_table:
            digits = 7 if found.survey.plane else 3  # a centimetre in degrees, or a millimetre
            click.echo(found.table().to_string(index=False, float_format=f"{{:.{digits}f}}".format))
