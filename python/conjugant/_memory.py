"""Refuses work that cannot fit in memory, before any of it is allocated."""

import os
import resource

from conjugant._config import memory_limits


class TooLargeError(ValueError, MemoryError):
    """A result or a workspace would not fit in memory."""


def memory_limit() -> int:
    """Bytes: the least of physical memory, the control groups' limits and the address space."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += memory_limits()
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(count: float) -> None:
    """Raises unless this many float64 values fit."""
    if count > 1e7 and 8 * count > (limit := memory_limit()):
        raise TooLargeError(
            f"this needs {count:.3g} numbers ({8 * count / 2**30:,.1f} GiB), but only"
            f" {limit / 2**30:,.1f} GiB of memory can be used; ask for less at a time"
        )
