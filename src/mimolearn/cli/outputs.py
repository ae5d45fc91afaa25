"""Options and outputs that the simulating commands share."""

from pathlib import Path

import click
import pandas as pd
from matplotlib.figure import Figure

from ..io.writing import replacing, write_csv


def _checked_jobs(context: click.Context, parameter: click.Parameter, jobs: int) -> int:
    if jobs < 1 and jobs != -1:
        raise click.BadParameter("it must be 1 or more, or -1 for one a core")
    return jobs


seed_option = click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
jobs_option = click.option(
    "--jobs", default=-1, callback=_checked_jobs, help="Worker processes.  [default: one a core]"
)
out_folder_option = click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default=".",
    help="Folder for the results.  [default: the current one]",
)


def write_table_and_figure(table: pd.DataFrame, figure: Figure, folder: Path, name: str) -> str:
    """Write NAME.csv and NAME.png, and return a line that says so."""
    table_path, figure_path = folder / f"{name}.csv", folder / f"{name}.png"
    write_csv(table, table_path)
    with replacing(figure_path) as temporary:
        figure.savefig(temporary)
    return f"Wrote {table_path} and {figure_path}"
