"""Refusing sizes that cannot fit in memory, before anything is allocated."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..channels import RayChannel
from ..errors import InputError
from ..narrowband.receivers import NaturalELM, OnlineELM, SigmoidELM, TrainedZF

Needs = dict[str, int]  # bytes, by the sizes that cause them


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


def channel_needs(channel: Any) -> Needs:
    antennas, users = int(channel.antennas), int(channel.users)
    cause, rays = f"{antennas} antennas and {users} users", 1
    if isinstance(channel, RayChannel):
        cause, rays = f"{cause} with {channel.rays} rays", channel.rays
    # A block of data has 64 rows or more.
    return {cause: 48 * antennas * users * (rays + 1) + 2048 * (antennas + users)}


def training_needs(channel: Any, receiver: Any, key: str, rows: int, itemsize: int) -> Needs:
    """For `rows` samples that are held at once. `key` is the argument that set their number."""
    antennas, users = int(channel.antennas), int(channel.users)
    row = (itemsize + 16) * antennas + 64 * users
    if isinstance(channel, RayChannel) and channel.speed_kmh:
        row += itemsize * channel.rays * users
    needs = {
        f"{key} = {rows} on {antennas} antennas": rows * row,
        f"separating {users} users": 64 * users**2,
    }
    if isinstance(receiver, SigmoidELM):
        hidden = receiver.hidden
        needs[f"hidden = {hidden} with {key} = {rows}"] = (
            8 * hidden * (2 * antennas + rows) + 24 * min(hidden, rows) ** 2
        )
    elif isinstance(receiver, TrainedZF | NaturalELM | OnlineELM):
        side = 2 * antennas if isinstance(receiver, OnlineELM) else min(2 * antennas, rows)
        needs[f"{type(receiver).__name__} on {antennas} antennas"] = 24 * side**2
    return needs
