"""Running the trials of any number of settings until each point meets its stopping rule."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from .._checks import whole_number
from .._threads import one_blas_thread
from ..errors import InputError
from ..narrowband.trial import Counts, Entry, Schedule, run_trial
from ..narrowband.uplink import Uplink
from .memory import channel_needs, checked_total, memory_limit, training_needs
from .results import Result, Row
from .stopping import StoppingRule, Tally
from .streams import Streams
from .workers import completed, worker_memory


@dataclass(frozen=True, eq=False)
class Setting:
    """An uplink, its receivers and its frames. `label` tells it from others in an error."""

    uplink: Uplink
    entries: dict[str, Entry]
    schedule: Schedule
    snrs: list[float]
    label: str = ""

    def trial_memory(self, limit: int) -> int:
        """Bytes that the largest trial needs, roughly; an error if that is over `limit`."""
        channel, totals = self.uplink.channel, []
        for entry in self.entries.values():
            own = self.schedule.for_entry(entry)
            held = {
                "pilot_length": own.pilot_length,
                "repilot_length": own.repilot_length if own.frames > 1 else 0,
                "refine_length": min(entry.refine_length, own.data_length),
            }
            key = max(held, key=held.__getitem__)
            needs = training_needs(channel, entry.receiver, key, held[key], own.dtype.itemsize)
            totals.append(checked_total(channel_needs(channel) | needs, limit))
        return max(totals)

    def count_memory(self) -> int:
        """Bytes that are kept of one trial at every SNR."""
        bins = self.schedule.position_bins or 0
        longest = self.schedule.data_length * self.schedule.frames
        bins = min(bins, longest) if isinstance(bins, int) else len(bins)
        each = 500 + 32 * int(self.uplink.channel.users) + 16 * bins
        return each * len(self.entries) * len(self.snrs)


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
    limit = worker_memory(client)
    largest = max(setting.trial_memory(limit) for setting in settings)
    stops_early = rule.target_errors or rule.target_width
    trials = min(rule.min_trials, rule.trials) if stops_early else rule.trials
    kept = trials * sum(setting.count_memory() for setting in settings)
    binned = " with these position_bins" if settings[0].schedule.position_bins else ""
    checked_total({f"the counts of {trials} trials{binned}": kept}, memory_limit())
    fitting = limit // largest
    return jobs if client is not None or effective_n_jobs(jobs) <= fitting else fitting


def run_settings(
    settings: Sequence[Setting],
    rule: StoppingRule,
    seed: int,
    *,
    jobs: int,
    client: Any,
    progress: bool,
    earlier: Iterable[Finished] = (),
    keep: Callable[[list[Finished]], None] | None = None,
) -> list[Result]:
    """One result for each setting. `earlier` trials are not run again; `keep` gets new ones."""
    from tqdm import tqdm

    tallies: dict[tuple[int, str, float], Tally] = {}
    for number, setting in enumerate(settings):
        size = setting.uplink.channel.users * setting.schedule.data_length * setting.schedule.frames
        for name in setting.entries:
            tallies |= {(number, name, snr): Tally(rule, size) for snr in setting.snrs}
    for each in earlier:
        tallies[each[:3]].add(each.trial, each.counts)

    def calls() -> Iterator[Callable[[], list[Finished]]]:
        for trial in range(rule.trials):
            if all(tally.done for tally in tallies.values()):
                return
            for number, setting in enumerate(settings):
                for snr in setting.snrs:
                    names = [n for n in setting.entries if tallies[number, n, snr].needs(trial)]
                    if names:
                        yield partial(_run_task, setting, number, names, snr, Streams(seed, trial))

    with (
        tqdm(
            total=rule.trials * len(tallies),
            initial=sum(tally.settled for tally in tallies.values()),
            unit="trial",
            leave=False,
            disable=not progress,
        ) as bar,
        closing(completed(calls(), jobs, client)) as results,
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
        setting = settings[number]
        own = setting.schedule.for_entry(setting.entries[name])
        bits = setting.uplink.constellation.bits_per_symbol
        by_setting[number].append(Row.from_counts(name, snr, tally.trials, own, bits))
    return [Result(rows, seed) for rows in by_setting]


def _run_task(
    setting: Setting, number: int, names: list[str], snr_db: float, streams: Streams
) -> list[Finished]:
    finished = []
    with one_blas_thread():
        for name in names:
            entry = setting.entries[name]
            try:
                counts = run_trial(setting.uplink, entry, setting.schedule, snr_db, streams)
            except ValueError as error:
                where = f"{name!r} at {snr_db:g} dB{setting.label}, trial {streams.trial}"
                raise InputError(f"{where}: {error}") from error
            finished.append(Finished(number, name, snr_db, streams.trial, counts))
    return finished
