"""Refuse an allocation that cannot succeed, before it is tried."""

from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

# Asking the system costs more than a small allocation does.
_ALWAYS_FITS = 2**26
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By version: the limit's file, and the counters of what cannot be reclaimed, as page cache can.
_VERSION_2 = "memory.max", ("anon", "shmem")
_VERSION_1 = "memory.limit_in_bytes", ("total_rss", "total_shmem")


def available_bytes(device: torch.device) -> int:
    module = torch.get_device_module(device)
    if hasattr(module, "mem_get_info"):  # or else it shares the host's memory, as MPS does
        cached = module.memory_reserved(device) - module.memory_allocated(device)
        return module.mem_get_info(device)[0] + cached
    # In a container or a cluster's job, the host's free memory overstates what may be taken.
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def _room_in_cgroups() -> Iterator[int]:
    """Of each group above this process that has a limit, as any of them may be the tightest."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit_file, counters = _VERSION_1 if controllers else _VERSION_2
        own = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controllers / group for group in (own, *own.parents)):
            if (limit := _read(folder / limit_file).strip()).isdigit():
                usage = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                used = sum(int(usage.get(counter, 0)) for counter in counters)
                yield max(int(limit) - (used or psutil.Process().memory_info().rss), 0)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def require_memory(size: int, device: torch.device, what: str, remedy: str) -> None:
    """Raise `MemoryError` unless `size` bytes are free on `device`."""
    if size > _ALWAYS_FITS and size > (available := available_bytes(device)):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is free "
            f"on {device}. {remedy}"
        )
