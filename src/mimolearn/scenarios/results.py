"""What a scenario's run returns, and its table and figure."""

import filecmp
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..io.writing import replacing, write_csv
from ..simulation.results import Result, Row, rates_table
from .scenario import Scenario
from .schema import SWEEPABLE

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass
class ScenarioResult:
    """The error rates of a scenario.

    Attributes
    ----------
    results : list of Result
        One for each of `scenario.grid`.
    id : str
        That of its folder: the scenario's, unless an earlier version made the folder.
    resumed : int
        Receivers' trials that were read from disk.
    files : list of Path
        Where the table and the figure are.
    """

    scenario: Scenario
    results: list[Result]
    id: str
    resumed: int = 0
    files: list[Path] = field(default_factory=list)

    def row(self, receiver: str, snr_db: float | None = None, **swept: float) -> Row:
        """One receiver at one point, as in ``row("ELM", 4, bits=2)``."""
        found = [result for values, result in self._points() if swept.items() <= values.items()]
        if len(found) != 1:
            raise InputError(f"{len(found)} settings have {swept}; give each swept key a value")
        return found[0].row(receiver, snr_db)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each receiver and point, with the scenario's id, the seed and the version."""
        import pandas as pd

        tables = []
        for values, result in self._points():
            tables.append(result.to_frame())
            for position, (column, value) in enumerate(_columns(values).items(), 1):
                tables[-1].insert(position, column, value)
        return pd.concat(tables, ignore_index=True).assign(**self._origin())

    def by_position(self) -> "pd.DataFrame":
        """A row for each receiver, point and bin of `position_bins`."""
        import pandas as pd

        return pd.DataFrame(
            {"receiver": row.receiver, **_columns(values), "snr_db": row.snr_db}
            | asdict(rate)
            | self._origin()
            for values, result in self._points()
            for row in result.rows
            for rate in row.by_position
        )

    def plot(self) -> "Figure":
        """SER against the swept key with the most values, and a panel for each of the rest."""
        from ..plots.error_rates import plot_sweep

        sweep = self.scenario.sweep
        keys = sorted((key for key in sweep if len(sweep[key]) > 1), key=lambda k: -len(sweep[k]))
        labels = {SWEEPABLE[key].column: SWEEPABLE[key].label for key in keys or ["snr_db"]}
        fixed = [f"{SWEEPABLE[key].label}: {sweep[key][0]:g}" for key in sweep if key not in keys]
        lines = (self.scenario.title, ", ".join(fixed))
        return plot_sweep(self.to_frame(), labels, "\n".join(filter(None, lines)))

    def __str__(self) -> str:
        return rates_table(self.scenario.grid, self.results)

    def _points(self) -> list[tuple[dict[str, float], Result]]:
        return list(zip(self.scenario.grid, self.results, strict=True))

    def _origin(self) -> dict[str, Any]:
        scenario = self.scenario
        return {
            "scenario": f"ser-{self.id}",
            "seed": scenario.seed,
            "version": scenario.record["version"],
        }


def _columns(values: dict[str, float]) -> dict[str, float]:
    return {SWEEPABLE[key].column: value for key, value in values.items()}


def write_results(result: ScenarioResult, folder: Path) -> list[Path]:
    """Write the table and figure to the scenario's folder, and beside it if that loses nothing."""
    table, figure = folder / "ser.csv", folder / "ser.png"
    top_table, top_figure = folder.parent / table.name, folder.parent / figure.name
    # What an earlier run of this scenario copied there may differ, as in its version.
    table_is_ours, figure_is_ours = _same(table, top_table), _same(figure, top_figure)
    write_csv(result.to_frame(), table)
    with replacing(figure) as temporary:
        result.plot().savefig(temporary)
    extra = []
    if len(by_position := result.by_position()):
        extra.append(folder / "ser_by_position.csv")
        write_csv(by_position, extra[0])

    if figure_is_ours or not top_figure.exists() or _same(figure, top_figure):
        if table_is_ours:
            _copy(table, top_table)
        # Exclusive creation decides between runs that finish at the same moment.
        with suppress(FileExistsError), top_table.open("xb") as file:
            file.write(table.read_bytes())
        if _same(table, top_table):
            _copy(figure, top_figure)
            return [top_table, top_figure, *extra]
    return [table, figure, *extra]


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def _same(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)
