"""``mimolearn reproduce``: the figures of both papers."""

from pathlib import Path

import click
from tqdm import tqdm

from ..io.writing import replacing, write_csv
from ..papers import FIGURES, figure_module
from .options import jobs_option, out_folder_option, seed_option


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
            table_path, figure_path = out / f"{name}.csv", out / f"{name}.png"
            write_csv(table, table_path)
            with replacing(figure_path) as temporary:
                module.plot(table).savefig(temporary)
            bar.write(f"Wrote {table_path} and {figure_path}")
