"""What the process may use, and how the library was built."""

import os
import re
import sys
from collections.abc import Iterator
from math import ceil

import numpy as np

from conjugant import _core
from conjugant._arguments import whole_number

__version__ = "0.1.0"

MAX_THREADS = 1024
PROCESS = "/proc/self"


def _lines(path: str) -> list[str]:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read().splitlines()
    except OSError:
        return []


def _numbers(folder: str, *names: str) -> list[int]:
    """The limits in these files. Where there is none, a file is absent, or says "max" or -1."""
    words = " ".join(line for name in names for line in _lines(f"{folder}/{name}")).split()
    return [int(word) for word in words if word.isdecimal()]


def _unescaped(path: str) -> str:
    """mountinfo writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _cgroup_folders(controller: str) -> Iterator[str]:
    """Those of this process's group and of its ancestors, whose limits hold for it too."""
    groups = {}  # by the type of the file system: "cgroup" is version 1
    for line in _lines(f"{PROCESS}/cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = group
    for line in _lines(f"{PROCESS}/mountinfo"):
        mount, _, system = line.partition(" - ")
        kind, options = system.partition(" ")[0], system.rpartition(" ")[2].split(",")
        if kind not in groups or (kind == "cgroup" and controller not in options):
            continue
        # A container may see only the part of the hierarchy that lies below `top`.
        top, folder = map(_unescaped, mount.split(" ")[3:5])
        steps = os.path.relpath(groups[kind], top).split("/")
        if ".." not in steps + groups[kind].split("/"):
            yield from ("/".join([folder, *steps[:depth]]) for depth in range(len(steps) + 1))


def cpu_quotas() -> list[float]:
    """Those of the control groups, each as a number of processors."""
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    pairs = (_numbers(folder, *names) for folder in _cgroup_folders("cpu"))
    return [pair[0] / pair[1] for pair in pairs if len(pair) == 2]


def memory_limits() -> list[int]:
    """Those of the control groups, each in bytes."""
    names = "memory.max", "memory.limit_in_bytes"
    return [limit for folder in _cgroup_folders("memory") for limit in _numbers(folder, *names)]


def default_thread_count() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    counts = [MAX_THREADS, len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    counts += map(ceil, cpu_quotas())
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
