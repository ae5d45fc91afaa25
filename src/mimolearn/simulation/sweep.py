"""Error rates of several receivers over SNR."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks import RandomSource, as_real, positive_number, whole_number
from ..channels.draws import LATEST_TIME
from ..errors import InputError
from ..narrowband.trial import Entry, Schedule
from ..narrowband.uplink import Uplink, checked_dtype, noise_variance
from .results import Result
from .runner import Setting, fitting_jobs, run_settings
from .stopping import StoppingRule
from .streams import root_seed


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
    client: Any = None,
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
        Worker processes; -1 is one for each core. Fewer run if memory is short. The counts do
        not depend on it.
    client : distributed.Client, optional
        Run the trials on this Dask cluster instead.
    progress : bool
        Show a progress bar on standard error.
    """
    if not isinstance(uplink, Uplink):
        raise InputError(f"uplink must be an Uplink, got {type(uplink).__name__}")
    schedule = checked_schedule(
        pilot_length, data_length, frames, repilot_length, position_bins, dtype
    )
    settings = [Setting(uplink, _checked_entries(receivers), schedule, checked_snrs(snr_db))]
    rule = checked_rule(trials, min_trials, target_errors, target_width)
    jobs = fitting_jobs(settings, rule, jobs, client)
    seed = root_seed(rng)
    return run_settings(settings, rule, seed, jobs=jobs, client=client, progress=progress)[0]


def checked_schedule(
    pilot_length: int,
    data_length: int,
    frames: int,
    repilot_length: int,
    position_bins: int | Sequence[int] | None,
    dtype: DTypeLike,
) -> Schedule:
    schedule = Schedule(
        whole_number(pilot_length, "pilot_length", least=0),
        whole_number(data_length, "data_length"),
        whole_number(frames, "frames"),
        whole_number(repilot_length, "repilot_length", least=0),
        _checked_bins(position_bins),
        checked_dtype(dtype),
    )
    if schedule.frames * schedule.data_length > LATEST_TIME:
        raise InputError(f"data_length times frames must be at most {LATEST_TIME:.1e}")
    return schedule


def checked_rule(
    trials: int, min_trials: int, target_errors: int | None, target_width: float | None
) -> StoppingRule:
    return StoppingRule(
        whole_number(trials, "trials"),
        whole_number(min_trials, "min_trials"),
        None if target_errors is None else whole_number(target_errors, "target_errors"),
        None if target_width is None else positive_number(target_width, "target_width"),
    )


def _checked_entries(receivers: Mapping[str, Any]) -> dict[str, Entry]:
    if not isinstance(receivers, Mapping) or not receivers:
        raise InputError("receivers must be a dict from names to receivers, with at least one")
    if not all(isinstance(name, str) for name in receivers):
        raise InputError("the keys of receivers must be strings")
    return {
        name: each if isinstance(each, Entry) else Entry(each) for name, each in receivers.items()
    }


def checked_snrs(snr_db: ArrayLike) -> list[float]:
    values = np.atleast_1d(as_real(snr_db, "snr_db"))
    if values.ndim != 1 or not values.size:
        raise InputError(f"snr_db must be a number or a list of numbers, got shape {values.shape}")
    snrs = values.tolist()
    for snr in snrs:
        noise_variance(snr)
    if len(set(snrs)) < len(snrs):
        raise InputError("snr_db lists a value twice")
    return snrs


def _checked_bins(bins: Any) -> int | list[int] | None:
    if bins is None:
        return None
    if np.ndim(bins) == 0:
        return whole_number(bins, "position_bins")
    edges = [whole_number(edge, "each edge in position_bins", least=0) for edge in bins]
    if len(edges) < 2 or any(after <= before for before, after in pairwise(edges)):
        raise InputError("position_bins must be a count, or two or more rising edges")
    return edges
