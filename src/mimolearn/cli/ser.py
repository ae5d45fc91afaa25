"""``mimolearn ser``: error-rate curves."""

import sys
from pathlib import Path
from typing import Any

import click

from ..scenarios import default_scenario, load_scenario, run_scenario
from ..simulation.sampling import SAMPLINGS
from .options import jobs_option, out_folder_option

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("path", metavar="[SCENARIO.toml]", type=_FILE, required=False)
@click.option(
    "--channels",
    type=_FILE,
    help="A .npy file of measured channels, one complex vector a row, in place of the model.",
)
@click.option("--users", type=click.IntRange(1), help="[default: the scenario's, or 10]")
@click.option(
    "--trials", type=click.IntRange(1), help="Channel draws.  [default: the scenario's, or 16]"
)
@click.option("--seed", type=click.IntRange(0), help="[default: the scenario's, or 1]")
@click.option(
    "--sampling",
    type=click.Choice(SAMPLINGS, case_sensitive=False),
    help="Choose channel draws by importance, or not.  [default: the scenario's, or auto]",
)
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster: tcp://HOST:PORT.")
@out_folder_option
def ser(path: Path | None, jobs: int, scheduler: str | None, out: Path, **options: Any) -> None:
    """Simulate the receivers' symbol error rates, by default against SNR at the paper's sizes.

    Finished trials are kept, so the same command resumes a run that was stopped.
    """
    given = {name: value for name, value in options.items() if value is not None}
    scenario = load_scenario(path, **given) if path else default_scenario(**given)
    # Off a terminal, a bar would bury an error's one line.
    progress = sys.stderr.isatty()
    result = run_scenario(scenario, out, jobs=jobs, scheduler=scheduler, progress=progress)
    click.echo(result)
    if result.resumed:
        click.echo(f"Reused {result.resumed} finished trials", err=True)
    if result.saved_by:
        note = f"Version {result.saved_by} ran them; give another --out to run them anew"
        click.echo(note, err=True)
    if result.files[0].parent != out:
        click.echo(f"Left {out / 'ser.csv'} and ser.png alone: they hold other results", err=True)
    click.echo(f"Wrote {' and '.join(map(str, result.files))}", err=True)
