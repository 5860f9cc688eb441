"""Refuse an allocation that cannot succeed, before it is tried."""

from pathlib import Path

import psutil
import torch

# Asking the system costs more than a small allocation does.
_ALWAYS_FITS = 2**26
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    available = psutil.virtual_memory().available
    # Inside a container the host's free memory overstates what this process may take.
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        available = min(available, int(limit) - psutil.Process().memory_info().rss)
    return available


def require_memory(size: int, device: torch.device, what: str, remedy: str) -> None:
    """Raise `MemoryError` unless `size` bytes are free on `device`."""
    if size > _ALWAYS_FITS and size > (available := available_bytes(device)):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is free "
            f"on {device}. {remedy}"
        )
