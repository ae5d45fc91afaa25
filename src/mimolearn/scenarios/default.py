"""What ``mimolearn ser`` runs when it is given no scenario."""

from typing import Any

from ..errors import InputError
from ..io.writing import PathLike
from .scenario import Scenario

RAY_SNRS_DB = range(-12, 7, 3)
MEASURED_SNRS_DB = range(0, 31, 5)  # measured arrays are smaller, and their users less equal


def default_scenario(
    *,
    seed: int = 1,
    trials: int = 16,
    users: int = 10,
    channels: PathLike | None = None,
    sampling: str = "auto",
) -> Scenario:
    """The paper's sizes at 6 dB back-off, on its ray channel or on a measured .npy file."""
    few_pilots = max(100, 10 * users)
    receivers: dict[str, dict[str, Any]] = {
        "ZF, true channel, no pilots": {"type": "zero_forcing", "informed": True},
        "MMSE, true channel, no pilots": {"type": "mmse", "informed": True},
        "ZF, estimated channel, 3000 pilots": {"type": "zero_forcing"},
        "trained ZF, 3000 pilots": {"type": "trained_zf"},
        "sigmoid ELM, 3000 pilots": {"type": "sigmoid_elm"},
        "natural ELM, 3000 pilots": {"type": "natural_elm", "front_end": {"bias": 0.1}},
        f"hardware-aware, {few_pilots} pilots": {
            "type": "hardware_aware",
            "pilot_length": few_pilots,
        },
    }
    measured = {"type": "measured", "file": str(channels)} if channels else {}
    scenario = Scenario(
        {
            "seed": seed,
            "sampling": sampling,
            "dtype": "complex64",
            "amplifier": {"type": "saleh", "backoff_db": 6},
            "channel": {"users": users, **measured},
            "front_end": {"bits": 6},
            "frames": {"pilot_length": 3000, "data_length": 5000},
            "stopping": {"trials": trials},
            "sweep": {"snr_db": MEASURED_SNRS_DB if channels else RAY_SNRS_DB},
            "receivers": [{"name": name, **table} for name, table in receivers.items()],
        }
    )
    antennas = scenario.uplinks[0].channel.antennas
    if antennas < users:
        raise InputError(
            f"{channels or 'the ray channel'} has {antennas} antennas, too few for {users} users; "
            "lower `users`"
        )
    scenario.title = (
        f"{antennas} antennas, {users} users, 16-QAM, 6 dB back-off, 6 bits\n"
        f"{trials} {'measured' if channels else 'ray'} channels; bars are 95% intervals"
    )
    return scenario
