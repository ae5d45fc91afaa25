"""The parts that an uplink of either waveform has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import real_number
from ..errors import InputError
from ..hardware.front_end import FrontEnd, checked_front_end
from ..hardware.oscillators import Oscillators
from ..hardware.transmitter import per_user_amplifiers
from .interference import Interferer, listed_interferers
from .memory import channel_needs, checked_total, memory_limit

Part = Callable[[np.ndarray], np.ndarray]
PerUser = float | Sequence[float] | np.ndarray

PER_USER_RANGES = {
    "user_power_db": (-200, 200),
    "carrier_offset": (-0.5, 0.5),
    "phase_noise_deg": (0, 360),
    "iq_amplitude_db": (-40, 40),
    "iq_phase_deg": (-90, 90),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class UplinkParts:
    """Each uplink documents these, since their units of time are its own."""

    channel: Any
    amplifier: Part | Sequence[Part | None] | None = None
    front_end: FrontEnd | Part | None = None
    user_power_db: PerUser | None = None
    carrier_offset: PerUser = 0.0
    phase_noise_deg: PerUser = 0.0
    iq_amplitude_db: PerUser = 0.0
    iq_phase_deg: PerUser = 0.0
    interferer: Interferer | Sequence[Interferer] | None = None

    def __post_init__(self) -> None:
        if not all(hasattr(self.channel, name) for name in ("antennas", "users", "draw")):
            raise InputError(
                "channel must have antennas, users and draw(rng), as RayChannel has; "
                f"got {type(self.channel).__name__}"
            )
        checked_total(channel_needs(self.channel), memory_limit())
        per_user_amplifiers(self.amplifier, self.channel.users)
        checked_front_end(self.front_end)
        listed_interferers(self.interferer)
        values = {name: self.per_user(name) for name in PER_USER_RANGES}
        if self.user_power_db is not None:
            object.__setattr__(self, "user_power_db", tuple(values["user_power_db"].tolist()))

    def per_user(self, name: str) -> np.ndarray:
        """The (K,) values of an argument that takes one number, or one for each user."""
        given = 0.0 if getattr(self, name) is None else getattr(self, name)
        return per_user_values(given, name, int(self.channel.users), *PER_USER_RANGES[name])

    def imbalance(self) -> np.ndarray:
        """The complex gain of each user's Q branch over that of its I branch."""
        skew = np.exp(1j * np.radians(self.per_user("iq_phase_deg")))
        return 10 ** (self.per_user("iq_amplitude_db") / 20) * skew

    def oscillators(self, key: int) -> Oscillators | None:
        """None if they are all ideal."""
        offset, noise = self.per_user("carrier_offset"), self.per_user("phase_noise_deg")
        return Oscillators(offset, np.radians(noise), key) if offset.any() or noise.any() else None


def per_user_values(given: Any, name: str, users: int, least: float, most: float) -> np.ndarray:
    """One number for each user, from one for all or a list."""
    if isinstance(given, str) or not np.iterable(given):
        return np.full(users, real_number(given, name, least=least, most=most))
    values = [real_number(each, name, least=least, most=most) for each in given]
    if len(values) != users:
        raise InputError(f"{name} lists {len(values)} values for {users} users")
    return np.array(values)
