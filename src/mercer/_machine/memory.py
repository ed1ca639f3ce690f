"""The memory budget: how much a job may hold beyond its data, and the refusal of what cannot fit."""

import functools
from pathlib import Path

import psutil

from mercer._machine.address_space import free_address_space, require_address_space, reserve_blas, room

MEGABYTE = 1 << 20
_DEFAULT_SHARE = 0.25
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def usable_memory() -> int:
    """The bytes that this process may use: the machine's memory, a container's cap, or what ``ulimit -v`` leaves."""
    return int(min(_physical_memory(), free_address_space()))


@functools.cache
def _physical_memory() -> int:
    limits = [psutil.virtual_memory().total, *_cgroup_limits(Path("/proc/self/cgroup"), _CGROUP_ROOT)]
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits(membership: Path, root: Path) -> list[int]:
    """The caps on this process's control groups and on all their ancestors, in version 2 and 1 layouts."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    folders = {folder for group in groups for folder in (group, *group.parents)}
    files = [root / folder / "memory.max" for folder in folders]
    files += [root / "memory" / folder / "memory.limit_in_bytes" for folder in folders]
    caps = [file.read_text().strip() for file in files if file.exists()]
    return [int(cap) for cap in caps if cap.isdigit()]


def memory_budget(megabytes: float | None = None) -> int:
    """The bytes for caches and scratch: ``megabytes``, or by default a quarter of the usable memory."""
    limited = room(review=True)
    usable = min(_physical_memory(), limited.n_bytes) if limited else _physical_memory()
    return int(usable * _DEFAULT_SHARE if megabytes is None else min(megabytes * MEGABYTE, usable / 2))


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse, before any work, an allocation that this process cannot hold."""
    if n_bytes > (most := _physical_memory()):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 2**30:,.1f} GB, and this process may use {most / 2**30:,.1f} GB."
        )
    reserve_blas(if_ample=True)
    require_address_space(n_bytes, purpose)
