"""Error rates of several receivers over SNR."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks import RandomSource, as_real, positive_number, whole_number
from .._threads import one_blas_thread
from .link import Uplink, checked_dtype, noise_variance
from .results import Result, Row
from .stopping import StoppingRule, Tally
from .streams import Streams, root_seed
from .trial import Counts, Entry, Schedule, run_trial

Task = tuple[float, int, tuple[str, ...]]  # an SNR, a trial, and the entries that still need it


def simulate(
    uplink: Uplink,
    receivers: Mapping[str, Any],
    snr_db: ArrayLike,
    *,
    pilot_length: int = 3000,
    data_length: int = 10_000,
    trials: int = 32,
    frames: int = 1,
    repilot_length: int = 0,
    position_bins: int | Sequence[int] | None = None,
    target_errors: int | None = None,
    target_width: float | None = None,
    min_trials: int = 16,
    dtype: DTypeLike = np.complex128,
    rng: RandomSource = None,
    jobs: int = 1,
    progress: bool = False,
) -> Result:
    """Measure symbol and bit error rates. All receivers see the same channels, data and noise.

    Parameters
    ----------
    receivers : mapping from a name to a receiver or an `Entry`
    snr_db : float or sequence
        Power of one user after its amplifier over the complex noise variance at one antenna.
    pilot_length, repilot_length : int
        Pilots before the first frame, and before each later one.
    data_length : int
        Data symbols that each user sends in each frame. Memory does not grow with it.
    trials : int
        Channel draws; with a target, the most that a point gets.
    position_bins : int or sequence of edges, optional
        Also count errors by the number of data symbols since the last pilot.
    target_errors, target_width : optional
        Stop a point, after `min_trials` or more, at this many symbol errors, or when its
        interval's width is at most this share of its SER.
    jobs : int
        Worker processes; -1 is one for each core. The counts do not depend on it.
    progress : bool
        Show a progress bar on standard error.
    """
    from tqdm import tqdm

    if not isinstance(uplink, Uplink):
        raise ValueError(f"uplink must be an Uplink, got {type(uplink).__name__}")
    entries, snrs = _checked_entries(receivers), _checked_snrs(snr_db)
    schedule = Schedule(
        whole_number(pilot_length, "pilot_length", least=0),
        whole_number(data_length, "data_length"),
        whole_number(frames, "frames"),
        whole_number(repilot_length, "repilot_length", least=0),
        _checked_bins(position_bins),
        checked_dtype(dtype),
    )
    rule = StoppingRule(
        whole_number(trials, "trials"),
        whole_number(min_trials, "min_trials"),
        None if target_errors is None else whole_number(target_errors, "target_errors"),
        None if target_width is None else positive_number(target_width, "target_width"),
    )
    jobs = -1 if jobs == -1 else whole_number(jobs, "jobs")
    seed = root_seed(rng)

    size = uplink.channel.users * schedule.data_length * schedule.frames
    tallies = {(name, snr): Tally(rule, size) for name in entries for snr in snrs}

    def tasks() -> Iterator[Task]:
        for trial in range(rule.trials):
            if all(tally.done for tally in tallies.values()):
                return
            for snr in snrs:
                if names := tuple(name for name in entries if not tallies[name, snr].done):
                    yield snr, trial, names

    work = partial(_run_task, uplink, entries, schedule, seed)
    with tqdm(
        total=rule.trials * len(snrs), unit="trial", leave=False, disable=not progress
    ) as bar:
        for (snr, trial, names), counts in _completed(work, tasks(), jobs):
            for name, each in zip(names, counts, strict=True):
                tallies[name, snr].add(trial, each)
            bar.update()

    bits = uplink.constellation.bits_per_symbol
    rows = [
        Row.from_counts(name, snr, tally.trials, schedule.for_entry(entries[name]), bits)
        for (name, snr), tally in tallies.items()
    ]
    return Result(rows, seed)


def _run_task(
    uplink: Uplink, entries: dict[str, Entry], schedule: Schedule, seed: int, task: Task
) -> tuple[Task, list[Counts]]:
    snr_db, trial, names = task
    counts = []
    with one_blas_thread():
        for name in names:
            try:
                counts.append(
                    run_trial(uplink, entries[name], schedule, snr_db, Streams(seed, trial))
                )
            except ValueError as error:
                raise ValueError(f"{name!r} at {snr_db:g} dB, trial {trial}: {error}") from error
    return task, counts


def _completed(work: Callable[[Task], Any], tasks: Iterable[Task], jobs: int) -> Iterator[Any]:
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs=jobs, return_as="generator_unordered")
    return parallel(delayed(work)(task) for task in tasks)


def _checked_entries(receivers: Mapping[str, Any]) -> dict[str, Entry]:
    if not isinstance(receivers, Mapping) or not receivers:
        raise ValueError("receivers must be a dict from names to receivers, with at least one")
    if not all(isinstance(name, str) for name in receivers):
        raise ValueError("the keys of receivers must be strings")
    return {
        name: each if isinstance(each, Entry) else Entry(each) for name, each in receivers.items()
    }


def _checked_snrs(snr_db: ArrayLike) -> list[float]:
    values = np.atleast_1d(as_real(snr_db, "snr_db"))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"snr_db must be a number or a list of numbers, got shape {values.shape}")
    snrs = values.tolist()
    for snr in snrs:
        noise_variance(snr)
    if len(set(snrs)) < len(snrs):
        raise ValueError("snr_db lists a value twice")
    return snrs


def _checked_bins(bins: Any) -> int | list[int] | None:
    if bins is None:
        return None
    if np.ndim(bins) == 0:
        return whole_number(bins, "position_bins")
    edges = [whole_number(edge, "each edge in position_bins", least=0) for edge in bins]
    if len(edges) < 2 or any(after <= before for before, after in pairwise(edges)):
        raise ValueError("position_bins must be a count, or two or more rising edges")
    return edges
