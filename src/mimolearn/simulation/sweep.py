"""Error rates of several receivers over SNR."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._checks import RandomSource, as_real, positive_number, whole_number
from ..errors import InputError
from .entry import Entry
from .experiment import noise_variance
from .results import Result
from .runner import Setting, fitting_jobs, run_settings
from .sampling import SAMPLINGS
from .stopping import StoppingRule
from .streams import root_seed


def simulate(
    uplink: Any,
    receivers: Mapping[str, Any],
    snr_db: ArrayLike,
    *,
    trials: int = 32,
    target_errors: int | None = None,
    target_width: float | None = None,
    min_trials: int = 16,
    sampling: Literal["auto", "uniform"] = "auto",
    rng: RandomSource = None,
    jobs: int = 1,
    client: Any = None,
    progress: bool = False,
    **framing: Any,
) -> Result:
    """Measure symbol and bit error rates. All receivers see the same channels, data and noise.

    Parameters
    ----------
    uplink : Uplink or ofdm.Uplink
    receivers : mapping from a name to a receiver or an `Entry`
    snr_db : float or sequence
        Power of one user after its amplifier over the complex noise variance at one antenna.
        For OFDM, both are on one used subcarrier.
    **framing
        What a trial sends, in the uplink's terms. `Uplink` takes these:

        - pilot_length=3000, repilot_length=0: pilots before the first frame and each later one.
        - pilots="random", or "dft", "hadamard", "zadoff-chu" or an array, whose rows are then
          the default `pilot_length`.
        - data_length=10_000: each user's data symbols in a frame. Memory does not grow with it.
        - frames=1
        - position_bins=None: a count or edges, to count errors by distance from the last pilot.
        - dtype=complex128, or complex64.

        `ofdm.Uplink` takes `frames`, which counts its slots, and `dtype`.
    trials : int
        Channel draws; with a target, the most that a point gets.
    target_errors, target_width : optional
        Stop a point, after `min_trials` or more, when its SER times its symbols reaches this many
        errors, or when its interval's width is at most this share of its SER.
    sampling : "auto" or "uniform"
        By default, draws on which errors are likely are run more often and weighted less. The
        estimates mean the same either way, but need far fewer trials.
    jobs : int
        Worker processes; -1 is one for each core. Fewer run if memory is short. The counts do
        not depend on it.
    client : distributed.Client, optional
        Run the trials on this Dask cluster instead.
    progress : bool
        Show a progress bar on standard error.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> result = ml.simulate(uplink, {"MMSE": ml.MMSE(qam)}, [-5, 0], trials=16, rng=1)
    >>> row = result.row("MMSE", 0)
    >>> bool(row.ser_low < row.ser < row.ser_high)
    True
    """
    if isinstance(uplink, type) or not hasattr(uplink, "experiment"):
        raise InputError(f"uplink must be an Uplink, got {type(uplink).__name__}")
    if sampling not in SAMPLINGS:
        raise InputError(f"sampling must be 'auto' or 'uniform', got {sampling!r}")
    entries = _checked_entries(receivers)
    experiments = {name: uplink.experiment(entry, **framing) for name, entry in entries.items()}
    settings = [Setting(experiments, checked_snrs(snr_db))]
    rule = checked_rule(trials, min_trials, target_errors, target_width)
    jobs = fitting_jobs(settings, rule, jobs, client)
    seed = root_seed(rng)
    return run_settings(
        settings, rule, seed, sampling=sampling, jobs=jobs, client=client, progress=progress
    )[0]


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
