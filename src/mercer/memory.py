"""The memory budget: how much a job may hold beyond its data, and the refusal of what cannot fit."""

import functools
from pathlib import Path

import psutil

MEGABYTE = 1 << 20
_DEFAULT_SHARE = 0.25
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@functools.cache
def usable_memory() -> int:
    """The bytes that this process may use: the machine's memory, or a container's or ulimit's cap."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits(Path("/proc/self/cgroup"), _CGROUP_ROOT)]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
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
    if megabytes is None:
        return int(usable_memory() * _DEFAULT_SHARE)
    return int(min(megabytes * MEGABYTE, usable_memory() / 2))


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse, before any work, an allocation that this process can never hold."""
    if n_bytes > usable_memory():
        raise MemoryError(
            f"{purpose} needs {n_bytes / 2**30:,.1f} GB, and this process may use {usable_memory() / 2**30:,.1f} GB."
        )
