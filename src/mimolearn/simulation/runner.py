"""Running the trials of any number of settings until each point meets its stopping rule."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from .._checks import whole_number
from .._threads import one_blas_thread
from ..errors import InputError
from .cluster import completed_on, worker_memory
from .experiment import Counts, Experiment
from .memory import checked_total, memory_limit
from .results import Result, Row
from .sampling import FIRST_PLAIN, Choice, Scorer, candidate_count, chosen
from .stopping import StoppingRule, Tally
from .streams import Streams
from .workers import completed

_COUNTS_BYTES = 700  # the overhead of a trial's counts: small arrays and numbers in tuples

_Plan = tuple[Scorer, int] | None  # how a point's draws are scored, and of how many each is chosen


class Setting(NamedTuple):
    """Experiments by their receivers' names. `label` tells it from other settings in an error."""

    experiments: dict[str, Experiment]
    snrs: list[float]
    label: str = ""


class Finished(NamedTuple):
    """One receiver's trial."""

    setting: int
    receiver: str
    snr_db: float
    trial: int
    counts: Counts


def fitting_jobs(settings: Sequence[Setting], rule: StoppingRule, jobs: int, client: Any) -> int:
    """As many of `jobs` workers as fit in memory; an error if the run cannot fit at all."""
    from joblib import effective_n_jobs

    jobs = -1 if jobs == -1 else whole_number(jobs, "jobs")
    limit = (0 if client is None else worker_memory(client)) or memory_limit()
    sweeps = [(each, len(s.snrs)) for s in settings for each in s.experiments.values()]
    largest = max(checked_total(each.memory_need(), limit) for each, _ in sweeps)
    stops_early = rule.target_errors or rule.target_width
    trials = min(rule.min_trials, rule.trials) if stops_early else rule.trials
    # Eight bytes a count, twice over, since a row copies its trials' counts.
    kept = trials * sum(
        snrs * (_COUNTS_BYTES + 16 * (2 * each.payload.users + each.payload.bins))
        for each, snrs in sweeps
    )
    binned = " with these position_bins" if any(each.payload.bins for each, _ in sweeps) else ""
    checked_total({f"the counts of {trials} trials{binned}": kept}, memory_limit())
    fitting = limit // max(largest, 1)
    return jobs if client is not None or effective_n_jobs(jobs) <= fitting else fitting


def tallies_of(
    settings: Sequence[Setting], rule: StoppingRule, earlier: Iterable[Finished]
) -> dict[tuple[int, str, float], Tally]:
    """By the setting's number, the entry's name and the SNR."""
    tallies = {
        (number, name, snr): Tally(rule, experiment.payload.symbols)
        for number, setting in enumerate(settings)
        for name, experiment in setting.experiments.items()
        for snr in setting.snrs
    }
    for each in earlier:
        tallies[each[:3]].add(each.trial, each.counts)
    return tallies


def run_settings(
    settings: Sequence[Setting],
    rule: StoppingRule,
    seed: int,
    *,
    sampling: str,
    jobs: int,
    client: Any,
    progress: bool,
    earlier: Iterable[Finished] = (),
    keep: Callable[[list[Finished]], None] | None = None,
) -> list[Result]:
    """One result for each setting. `earlier` trials are not run again; `keep` gets new ones."""
    from tqdm import tqdm

    tallies = tallies_of(settings, rule, earlier)

    @cache
    def scorer_of(number: int) -> Scorer | None:
        experiment = next(iter(settings[number].experiments.values()))
        # Trials that are all plain need no scores, unless they are kept for a longer run.
        scored = sampling == "auto" and (keep or rule.trials > FIRST_PLAIN)
        return getattr(experiment, "forecast", None) if scored else None

    @cache
    def plan(number: int, snr: float) -> _Plan:
        if (scorer := scorer_of(number)) is None:
            return None
        with one_blas_thread(), _blaming(f"the draws at {snr:g} dB{settings[number].label}"):
            count = candidate_count(scorer, snr, seed)
        return (scorer, count) if count > 1 else None

    @cache
    def prepare(number: int, name: str) -> None:
        with one_blas_thread(), _blaming(f"{name!r}{settings[number].label}"):
            getattr(settings[number].experiments[name], "prepare", lambda: None)()

    def calls() -> Iterator[Callable[[], list[Finished]]]:
        for trial in range(rule.trials):
            if all(tally.done for tally in tallies.values()):
                return
            for number, setting in enumerate(settings):
                for snr in setting.snrs:
                    names = [n for n in setting.experiments if tallies[number, n, snr].needs(trial)]
                    for name in names:
                        prepare(number, name)
                    if names:
                        task = setting, number, names, snr, Streams(seed, trial)
                        yield partial(_run_task, *task, plan(number, snr))

    results = completed(calls(), jobs) if client is None else completed_on(client, calls())
    with (
        tqdm(
            total=rule.trials * len(tallies),
            initial=sum(tally.settled for tally in tallies.values()),
            unit="trial",
            leave=False,
            disable=not progress,
        ) as bar,
        closing(results),
    ):
        for finished in () if all(tally.done for tally in tallies.values()) else results:
            if keep:
                keep(finished)
            for each in finished:
                tally = tallies[each[:3]]
                before = tally.settled
                tally.add(each.trial, each.counts)
                bar.update(tally.settled - before)

    by_setting: list[list[Row]] = [[] for _ in settings]
    for (number, name, snr), tally in tallies.items():
        payload = settings[number].experiments[name].payload
        by_setting[number].append(Row.from_counts(name, snr, tally.trials, payload))
    return [Result(rows, seed) for rows in by_setting]


def _run_task(
    setting: Setting, number: int, names: list[str], snr_db: float, streams: Streams, plan: _Plan
) -> list[Finished]:
    finished, draw, choice = [], None, Choice()
    where = f"at {snr_db:g} dB{setting.label}, trial {streams.trial}"
    with one_blas_thread():
        if plan is not None:
            with _blaming(f"the draws {where}"):
                draw, choice = chosen(plan[0], snr_db, streams, plan[1])
        for name in names:
            with _blaming(f"{name!r} {where}"):
                # A user's own draw may hold state, which entries must not share.
                own = replace(streams, draw=copy.deepcopy(draw))
                counts = setting.experiments[name].run(snr_db, own)._replace(choice=choice)
            finished.append(Finished(number, name, snr_db, streams.trial, counts))
    return finished


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    except Exception as error:
        error.add_note(f"while running {where}")
        raise
