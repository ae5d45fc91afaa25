"""Running a scenario, here or on a Dask cluster."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.extras import optional
from ..io.writing import PathLike
from ..simulation.runner import fitting_jobs, run_settings
from .journal import Journal
from .results import ScenarioResult, write_results
from .scenario import Scenario, load_scenario

CONNECT_SECONDS = 3


def run_scenario(
    scenario: Scenario | PathLike,
    out: PathLike | None = None,
    *,
    jobs: int = 1,
    scheduler: Any = None,
    progress: bool = False,
) -> ScenarioResult:
    """Run a scenario, or the TOML file that holds one.

    Parameters
    ----------
    out : path, optional
        Keep each finished trial in this folder, reuse those that any scenario left there, and
        write the table and figure. Without it, nothing is written.
    jobs : int
        Local worker processes; -1 is one for each core. The counts do not depend on it.
    scheduler : str or distributed.Client, optional
        Run the trials on this Dask cluster instead.
    progress : bool
        Show a progress bar on standard error.

    Examples
    --------
    >>> from mimolearn.scenarios import Scenario, run_scenario
    >>> scenario = Scenario(
    ...     {
    ...         "sweep": {"snr_db": 0, "antennas": [8, 32]},
    ...         "channel": {"type": "rayleigh", "users": 2},
    ...         "stopping": {"trials": 4},
    ...         "receivers": [{"type": "mmse"}],
    ...     }
    ... )
    >>> result = run_scenario(scenario, jobs=1)
    >>> result.row("mmse", antennas=32).ser < result.row("mmse", antennas=8).ser
    True
    """
    if not isinstance(scenario, Scenario):
        scenario = load_scenario(scenario)
    with _connected(scheduler) as client:
        jobs = fitting_jobs(scenario.settings, scenario.rule, jobs, client)
        journal = None if out is None else Journal(scenario, Path(out))
        earlier = journal.gather() if journal else []
        results = run_settings(
            scenario.settings,
            scenario.rule,
            scenario.seed,
            sampling=scenario.form["sampling"],
            jobs=jobs,
            client=client,
            progress=progress,
            earlier=earlier,
            keep=journal.append if journal else None,
        )
    result = ScenarioResult(scenario, results, journal.id if journal else scenario.id, len(earlier))
    if journal:
        result.saved_by = journal.saved_by
        result.files = write_results(result, journal.folder)
    return result


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    if not isinstance(scheduler, str):
        yield scheduler
        return
    if not re.fullmatch(r"(\w+://)?[^\s/]+:\d{1,5}", scheduler):
        raise InputError(f"scheduler must be an address like tcp://HOST:PORT, got {scheduler!r}")
    distributed = optional("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    try:
        yield client
    finally:
        client.close()
