"""Threads and build information."""

import os
import sys
from math import ceil

import numpy as np

from conjugant import _core
from conjugant._arguments import whole_number

__version__ = "0.1.0"

MAX_THREADS = 1024


def read_cgroup(name: str) -> list[int]:
    """The numbers in one of the container's limit files; none where there is no limit."""
    try:
        with open(f"/sys/fs/cgroup/{name}") as file:
            return [int(word) for word in file.read().split()]
    except (OSError, ValueError):  # no such file, or the word "max"
        return []


def default_thread_count() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    counts = [MAX_THREADS, len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    quota = read_cgroup("cpu.max") or (
        read_cgroup("cpu/cpu.cfs_quota_us") + read_cgroup("cpu/cpu.cfs_period_us")
    )
    if len(quota) == 2:
        counts.append(ceil(quota[0] / quota[1]))
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal():
        counts.append(int(outermost))
    return min(count for count in counts if count > 0)


def get_num_threads() -> int:
    """The number of threads that a call may use."""
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Sets the number of threads that a call may use. Results do not depend on it."""
    if whole_number(n, "n", 1) > MAX_THREADS:
        raise ValueError(f"n must be at most {MAX_THREADS}, but is {n}")
    _core.set_num_threads(n)


def show_config() -> None:
    """Prints versions, the instruction-set level and the number of threads."""
    print(f"conjugant {__version__}")
    print(f"Python    {sys.version.split()[0]}")
    print(f"NumPy     {np.__version__}")
    print(f"Eigen     {'.'.join(map(str, _core.eigen))}")
    print(f"compiler  {_core.compiler}")
    print(f"level     {_core.level} (available: {', '.join(_core.levels)})")
    print(f"threads   {get_num_threads()}")


_core.set_num_threads(default_thread_count())
