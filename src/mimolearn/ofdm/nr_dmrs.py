"""The demodulation reference signals (DMRS) of NR's PUSCH: 3GPP TS 38.211 6.4.1.1."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._checks import as_numbers, whole_number
from ..errors import InputError
from .nr_sequences import GROUPS, gold, low_papr

MOST_PORTS = 12
HOPPING = ("neither", "group", "sequence")
_CDM_GROUPS = {1: 2, 2: 3}  # by configuration type
# Tables 6.4.1.1.3-3 and -4 for mapping type A and a whole slot: where the additional DMRS start,
# by (symbols in the slot, DMRS length) and then dmrs-AdditionalPosition.
_ADDITIONAL: dict[tuple[int, int], tuple[tuple[int, ...], ...]] = {
    (14, 1): ((), (11,), (7, 11), (5, 8, 11)),
    (14, 2): ((), (10,)),
    (12, 1): ((), (9,), (6, 9), (5, 8, 11)),
    (12, 2): ((), (8,)),
}
_LEAST_HOPPING_LENGTH = 72  # shorter low-PAPR sequences come one to a group, not two


class Dmrs(NamedTuple):
    """Where a slot's DMRS lie, and which port each user has."""

    config_type: int
    length: int
    starts: tuple[int, ...]  # the first symbol of each single or double DMRS
    ports: tuple[int, ...]
    cdm_groups_without_data: int
    slot_symbols: int

    @property
    def symbols(self) -> np.ndarray:
        return np.add.outer(self.starts, np.arange(self.length)).ravel()

    def cdm_groups(self, subcarriers: int) -> np.ndarray:
        """The CDM group of each subcarrier: in turn for type 1, and in pairs for type 2."""
        return np.arange(subcarriers) // self.config_type % _CDM_GROUPS[self.config_type]

    def data(self, subcarriers: int) -> np.ndarray:
        """(slot_symbols, subcarriers) bool: what the DMRS leave for data."""
        data = np.ones((self.slot_symbols, subcarriers), bool)
        data[self.symbols] = self.cdm_groups(subcarriers) >= self.cdm_groups_without_data
        return data

    def pilots(self, sequences: np.ndarray) -> np.ndarray:
        """(slot_symbols, subcarriers, users), from r(n) in a row for each DMRS symbol (6.4.1.1.3).

        The ports of a CDM group share its subcarriers, and differ by signs that alternate over
        frequency and over a double symbol.
        """
        groups, length = _CDM_GROUPS[self.config_type], sequences.shape[1]
        pilots = np.zeros((self.slot_symbols, groups * length, len(self.ports)), complex)
        for user, port in enumerate(self.ports):
            over_frequency = (-1) ** (port % 2 * np.arange(length))
            over_time = (-1) ** (port // (2 * groups) * (np.arange(len(sequences)) % self.length))
            own = np.flatnonzero(self.cdm_groups(groups * length) == port // 2 % groups)
            pilots[self.symbols[:, None], own, user] = (
                np.outer(over_time, over_frequency) * sequences
            )
        # The power of the empty subcarriers goes to the pilots (TS 38.214, table 6.2.2-1).
        return np.sqrt(self.cdm_groups_without_data) * pilots

    def gold_sequences(self, subcarriers: int, slot: int, n_id: int, n_scid: int) -> np.ndarray:
        """r(n) without transform precoding (6.4.1.1.1.1)."""
        count = self.slot_symbols * slot + self.symbols.astype(np.int64) + 1
        seeds = (2**17 * count * (2 * n_id + 1) + 2 * n_id + n_scid) % 2**31
        signs = 1.0 - 2 * gold(seeds, 2 * subcarriers // _CDM_GROUPS[self.config_type])
        return (signs[:, ::2] + 1j * signs[:, 1::2]) / np.sqrt(2)

    def low_papr_sequences(
        self, subcarriers: int, slot: int, n_id: int, hopping: str
    ) -> np.ndarray:
        """r(n) with transform precoding (6.4.1.1.1.2). A double symbol repeats its sequence."""
        length, count = subcarriers // 2, self.slot_symbols * slot + np.array(self.starts)
        hops = numbers = np.zeros_like(count)
        if hopping == "group":
            bits = gold(np.array([n_id // GROUPS]), 8 * (count[-1] + 1))
            hops = bits.reshape(-1, 8)[count] @ 2 ** np.arange(8)
        elif hopping == "sequence" and length >= _LEAST_HOPPING_LENGTH:
            numbers = gold(np.array([n_id]), count[-1] + 1)[0, count]
        rows = [
            low_papr((int(hop) + n_id) % GROUPS, int(number), length)
            for hop, number in zip(hops, numbers, strict=True)
        ]
        return np.repeat(rows, self.length, axis=0)


def chosen_dmrs(
    *,
    ports: tuple[int, ...],
    dmrs_type: int | None,
    dmrs_length: int | None,
    additional_position: int,
    type_a_position: int,
    cdm_groups_without_data: int | None,
    slot_symbols: int,
    transform_precoding: bool,
) -> Dmrs:
    """Check what is given. For the rest, type 1 goes before type 2, and single before double."""
    additional = whole_number(additional_position, "additional_position", 0, 3)
    first = whole_number(type_a_position, "type_a_position", 2, 3)
    if additional == 3 and first == 3:
        raise InputError("additional_position=3 needs type_a_position=2")
    types = [1, 2] if dmrs_type is None else [whole_number(dmrs_type, "dmrs_type", 1, 2)]
    lengths = [1, 2] if dmrs_length is None else [whole_number(dmrs_length, "dmrs_length", 1, 2)]
    limits = {"dmrs_type": dmrs_type, "dmrs_length": dmrs_length}
    if transform_precoding:
        if types == [2]:
            raise InputError("transform_precoding needs dmrs_type=1")
        types, limits = [1], limits | {"transform_precoding": True}
    if additional > 1:
        if lengths == [2]:
            raise InputError("with dmrs_length=2, additional_position must be 0 or 1")
        lengths, limits = [1], limits | {"additional_position": additional}
    held = {(kind, length): 2 * _CDM_GROUPS[kind] * length for kind in types for length in lengths}
    if max(ports) >= (most := max(held.values())):
        given = " and ".join(f"{name}={value}" for name, value in limits.items() if value)
        raise InputError(
            f"with {given} the DMRS hold at most {most} users, on ports 0 to {most - 1}, but "
            f"port {max(ports)} is needed"
        )
    kind, length = next(choice for choice, count in held.items() if max(ports) < count)
    groups = _CDM_GROUPS[kind]
    needed = groups if transform_precoding else 1 + max(port // 2 % groups for port in ports)
    empty = max(needed, 2)
    if cdm_groups_without_data is not None:
        empty = whole_number(cdm_groups_without_data, "num_cdm_groups_without_data", 1, groups)
    if empty < needed:
        cause = "transform precoding" if transform_precoding else f"DMRS ports {list(ports)}"
        raise InputError(f"num_cdm_groups_without_data must be at least {needed} for {cause}")
    starts = (first, *_ADDITIONAL[slot_symbols, length][additional])
    return Dmrs(kind, length, starts, ports, empty, slot_symbols)


def checked_ports(users: Any, dmrs_ports: Sequence[int] | None) -> tuple[int, ...]:
    """Each user's DMRS port."""
    users = whole_number(users, "users", 1, MOST_PORTS)
    if dmrs_ports is None:
        return tuple(range(users))
    ports = tuple(
        whole_number(port, "each of dmrs_ports", 0, MOST_PORTS - 1)
        for port in as_numbers(dmrs_ports, "dmrs_ports").ravel().tolist()
    )
    if not len(set(ports)) == len(ports) == users:
        raise InputError(
            f"dmrs_ports must give each of the {users} users a port of its own, got {list(ports)}"
        )
    return ports
