"""Refusing sizes that cannot fit in memory, before anything is allocated."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..capabilities import offers
from ..errors import InputError

Needs = dict[str, int]  # bytes, by the sizes that cause them

# Measured on the receivers that learn each user's amplifier, with 32 to 128 users: bytes for each
# pair of users (the Gram matrix of their gain curves), and for each pair of one user's points.
_CURVE_PAIR_BYTES, _POINT_PAIR_BYTES = 7000, 24


def memory_limit() -> int:
    """Bytes of physical memory, or the container's or process's limit where that is lower."""
    limits = [2**40]  # where the system does not say
    with suppress(AttributeError, ValueError, OSError):
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def checked_total(needs: Needs, limit: int) -> int:
    """The sum of `needs`. The error names the largest."""
    total = sum(needs.values())
    if total > limit:
        raise InputError(
            f"{max(needs, key=needs.__getitem__)} would need about "
            f"{min(total, 10**300) / 1e9:.3g} GB of memory, and there is {limit / 1e9:.3g} GB"
        )
    return total


def channel_needs(channel: Any, rows: int = 0, cause: str = "") -> Needs:
    """For a draw, and for `rows` samples that pass through it at once. `cause` set their number."""
    antennas, users = int(channel.antennas), int(channel.users)
    matrices = 48 * antennas * users  # three complex copies
    block = 2048 * (antennas + users)  # two complex copies of the smallest block, 64 rows
    own = channel.memory_need(rows, cause) if offers(channel, "memory_need") else {}
    return {f"{antennas} antennas and {users} users": matrices + block} | own


def receiver_needs(receiver: Any, antennas: int, users: int, rows: int, cause: str) -> Needs:
    """For learning from `rows` samples, beyond the samples themselves."""
    says = offers(receiver, "memory_need")
    needs = receiver.memory_need(antennas, users, rows, cause) if says else {}
    if says and not needs and offers(receiver, "points_") and offers(receiver, "refine"):
        points = _POINT_PAIR_BYTES * receiver.constellation.order**2
        curves = users * (_CURVE_PAIR_BYTES * users + points)
        return {f"learning the amplifiers of {users} users": curves}
    return needs
