"""``mimolearn reproduce``: the figures of both papers."""

from pathlib import Path

import click
from tqdm import tqdm

from ..papers import FIGURES, figure_module
from .outputs import jobs_option, out_folder_option, seed_option, write_table_and_figure


@click.command()
@click.argument("figures", nargs=-1, type=click.Choice(FIGURES, case_sensitive=False))
@click.option("--quick", is_flag=True, help="Few trials and points: a preview, not for publishing.")
@seed_option
@jobs_option
@out_folder_option
def reproduce(figures: tuple[str, ...], quick: bool, seed: int, jobs: int, out: Path) -> None:
    """Write NAME.csv and NAME.png for the papers' figures; by default, for all."""
    out.mkdir(parents=True, exist_ok=True)
    with tqdm(dict.fromkeys(figures or FIGURES), unit="figure", leave=False) as bar:
        for name in bar:
            bar.set_description(name)
            module = figure_module(name)
            table = module.compute(quick=quick, seed=seed, jobs=jobs)
            bar.write(write_table_and_figure(table, module.plot(table), out, name))
