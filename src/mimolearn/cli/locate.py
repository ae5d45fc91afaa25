"""``mimolearn locate``: learn from one survey and place the rows of another."""

from pathlib import Path
from typing import Any

import click

from .. import catalogue, locating
from ..errors import InputError
from . import with_flags

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", metavar="[TRAIN] [TEST]", nargs=-1, type=_FILE)
@click.option("--train", type=_FILE, multiple=True, help="A training file. Repeatable.")
@click.option("--test", type=_FILE, multiple=True, help="A test file. Repeatable.")
@click.option(
    "--train-positions",
    type=_FILE,
    multiple=True,
    help="A training file's positions, row by row. Once for each file.",
)
@click.option("--test-positions", type=_FILE, multiple=True, help="The same for a test file.")
@click.option("--position", metavar="X,Y[,Z]", help="The position columns, in metres.")
@click.option("--metres", is_flag=True, help="They are metres, although they look like degrees.")
@click.option("--latlon", metavar="LAT,LON", help="The position columns, in degrees (WGS 84).")
@click.option("--floor", metavar="COL", help="The floor column. Each test row then gets a floor.")
@click.option("--building", metavar="COL", help="The building column, learned with the floor.")
@click.option("--long", metavar="ANTENNA,RSS", help="These columns hold one reading a row.")
@click.option(
    "--window", metavar="SECONDS", type=float, help="With --long, average a scan over this time."
)
@click.option("--time", metavar="COL", help="The column of times: seconds or dates.")
@click.option(
    "--track",
    metavar="COL",
    help="Each scan's walk, to follow and to hold out whole; 'file' makes each file one.",
)
@click.option("--causal", is_flag=True, help="Follow each track using only its past.")
@click.option("--alone", is_flag=True, help="Place each scan by itself, even on a track.")
@click.option("--id", metavar="COL", help="The column that names each scan, copied to --out.")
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
    help="[default: localizer]",
)
@click.option("--compare", is_flag=True, help="Print a table of all methods and the baselines.")
@click.option("--folds", metavar="N", type=int, help="Of cross-validation.  [default: 5]")
@click.option("--out", type=_FILE, help="Write each test row's answer (.csv or .geojson).")
@click.option("--plot", type=_FILE, help="Draw maps and the errors' CDF (.png, .pdf or .svg).")
@click.option("--save", type=_FILE, help="Save the fitted model. TEST may then be left out.")
@click.option("--model", type=_FILE, help="Use a saved model in place of TRAIN.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="Seeds the fit.  [default: 0]",
)
def locate(
    files: tuple[Path, ...], train: tuple[Path, ...], test: tuple[Path, ...], **options: Any
) -> None:
    """Learn positions from the RSS survey TRAIN, and locate each row of TEST.

    Both are text (gzipped or not), xlsx, Parquet or .mat files. If TEST has positions, errors are
    printed. TRAIN alone is cross-validated. A file with no header has the columns 1, 2, 3, ...
    What is guessed about the columns is printed; an option overrules it, and 'none' means none.

    FILE.xlsx:SHEET picks a sheet. FILE.mat:rss=A,position=B picks the matrices A and B, and calls
    their columns rss1, rss2, ... and position1, position2, ...
    """
    rest = list(files)
    if rest and not train and options["model"] is None:
        train = (rest.pop(0),)
    # After --train, a bare name is more likely a shell's wildcard than the test file.
    if rest and not test and len(rest) < len(files) + (options["model"] is not None):
        test = (rest.pop(0),)
    if rest or not (test if options["model"] else train):
        raise InputError(
            "give the files as TRAIN [TEST] or TEST --model FILE, "
            "or put --train or --test before each one"
        )
    result = locating.locate(
        train,
        test,
        progress=True,
        on_note=lambda note: click.echo(with_flags(note, locate), err=True),
        **options,
    )
    if result.report:
        click.echo(result)
