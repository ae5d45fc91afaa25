"""``mimolearn reproduce``: the figures of both papers."""

from pathlib import Path

import click
from tqdm import tqdm

from ..io import kinds
from ..io.replacing import write_files
from ..io.writing import as_csv, as_png, check_outputs, is_replaceable
from ..papers import FIGURES, figure_module
from .options import jobs_option, out_folder_option, seed_option

_RESULTS = kinds.table("a figure's table", lambda names: any(n.endswith("_low") for n in names))
_PREVIEW = kinds.table("a preview's table", lambda names: "preview" in names)


@click.command()
@click.argument("figures", nargs=-1, type=click.Choice(FIGURES, case_sensitive=False))
@click.option("--quick", is_flag=True, help="Few trials and points: a preview, not for publishing.")
@seed_option
@jobs_option
@out_folder_option
def reproduce(figures: tuple[str, ...], quick: bool, seed: int, jobs: int, out: Path) -> None:
    """Write NAME.csv and NAME.png for the papers' figures; by default, for all.

    A preview never replaces full results: beside them, it is named NAME-quick.
    """
    paths = {name: _checked_paths(out, name, quick) for name in figures or FIGURES}
    with tqdm(paths.items(), unit="figure", leave=False) as bar:
        for name, (table_path, figure_path) in bar:
            bar.set_description(name)
            module = figure_module(name)
            table = module.compute(quick=quick, seed=seed, jobs=jobs)
            figure = as_png(module.plot(table))
            table = table.assign(preview=True) if quick else table
            write_files({table_path: as_csv(table), figure_path: figure})
            bar.write(f"Wrote {table_path} and {figure_path}")


def _checked_paths(out: Path, name: str, quick: bool) -> tuple[Path, Path]:
    table, figure = out / f"{name}.csv", out / f"{name}.png"
    # Only its table can tell that a figure is a preview.
    lone_figure = figure.exists() and not (table.exists() and table.stat().st_size)
    if quick and (lone_figure or not is_replaceable(table, _PREVIEW)):
        table, figure = out / f"{name}-quick.csv", out / f"{name}-quick.png"
    check_outputs([], out=(table, _RESULTS))
    check_outputs([], out=(figure, kinds.PLOT))
    return table, figure
