"""Options that the simulating commands share."""

from pathlib import Path

import click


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
