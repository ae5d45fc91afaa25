"""What a scenario's run returns, and its table and figure."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..io.replacing import locked, write_files
from ..io.writing import as_csv, as_png
from ..simulation.results import Result, Row, rates_table
from .keys import SWEEPABLE
from .scenario import Scenario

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
    saved_by : str or None
        The version that ran these trials, if today's would give other counts.
    """

    scenario: Scenario
    results: list[Result]
    id: str
    resumed: int = 0
    files: list[Path] = field(default_factory=list)
    saved_by: str | None = None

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

    def plot(self, metric: str = "ser") -> "Figure":
        """Against the swept key with the most values, and with a panel for each of the rest.

        `metric` is "ser", "ber", "rate" or "nmse".
        """
        from ..plots.error_rates import plot_sweep

        sweep = self.scenario.sweep
        keys = sorted((key for key in sweep if len(sweep[key]) > 1), key=lambda k: -len(sweep[k]))
        labels = {SWEEPABLE[key].column: SWEEPABLE[key].label for key in keys or ["snr_db"]}
        fixed = [f"{SWEEPABLE[key].label}: {sweep[key][0]:g}" for key in sweep if key not in keys]
        lines = (self.scenario.title, ", ".join(fixed))
        return plot_sweep(self.to_frame(), labels, "\n".join(filter(None, lines)), metric)

    def __str__(self) -> str:
        return rates_table(self.scenario.grid, self.results)

    def _points(self) -> list[tuple[dict[str, float], Result]]:
        return list(zip(self.scenario.grid, self.results, strict=True))

    def _origin(self) -> dict[str, Any]:
        scenario = self.scenario
        return {
            "scenario": f"ser-{self.id}",
            "seed": scenario.seed,
            "version": self.saved_by or scenario.record["version"],
        }


def _columns(values: dict[str, float]) -> dict[str, float]:
    return {SWEEPABLE[key].column: value for key, value in values.items()}


def write_results(result: ScenarioResult, folder: Path) -> list[Path]:
    """Write the table and figure to the scenario's folder, and beside it if that loses nothing."""
    own = {folder / "ser.csv": as_csv(result.to_frame()), folder / "ser.png": as_png(result.plot())}
    for metric in result.scenario.plotted:
        if metric != "ser":
            own[folder / f"{metric}.png"] = as_png(result.plot(metric))
    extra = {}
    if len(by_position := result.by_position()):
        extra[folder / "ser_by_position.csv"] = as_csv(by_position)
    with locked(folder.parent):  # decides between runs that finish at the same moment
        copies = {folder.parent / path.name: content for path, content in own.items()}
        if not all(_is_free(path, new, folder / path.name) for path, new in copies.items()):
            copies = {}
        write_files(copies | own | extra)
    return [*(copies or own), *extra]


def _is_free(copy: Path, new: bytes, earlier: Path) -> bool:
    """Whether `copy` is absent, or is all or the start of what this scenario writes or wrote."""
    if not copy.exists():
        return True
    if not (copy.is_file() and os.access(copy, os.R_OK | os.W_OK)):
        return False
    # What an earlier run of this scenario wrote may differ, as in its version.
    contents = [new, earlier.read_bytes() if earlier.is_file() else b""]
    with copy.open("rb") as file:
        held = file.read(max(map(len, contents)) + 1)
    return any(content.startswith(held) for content in contents)
