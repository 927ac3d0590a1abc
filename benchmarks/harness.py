"""Timing and tables. Import this first: it sets the environment that NumPy and JAX read."""

import os

# These two would hold OpenBLAS to older kernels.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["JAX_ENABLE_X64"] = "1"

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from statistics import geometric_mean
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

import conjugant as cj

Array = npt.NDArray[Any]
Call = Callable[[], Any]
F = TypeVar("F", bound=Callable[..., Any])

ALL_CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(ALL_CORES)})  # JAX has no other way to be held to one thread
cj.set_num_threads(1)


@contextmanager
def threads(count: int) -> Iterator[None]:
    os.sched_setaffinity(0, ALL_CORES)
    cj.set_num_threads(count)
    yield
    cj.set_num_threads(1)
    os.sched_setaffinity(0, {max(ALL_CORES)})


def jit(function: F) -> F:
    """Numba at its fastest: no checks, and free to reorder arithmetic."""
    import numba

    compiled: F = numba.njit(function, fastmath=True, error_model="numpy", inline="always")
    return compiled


def best_times(calls: Mapping[str, Call], rounds: int = 7) -> dict[str, float]:
    """The best seconds per call of each. They take turns, to share any disturbance."""

    def seconds(call: Call, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    best = {name: min(seconds(call, 1), seconds(call, 1)) for name, call in calls.items()}
    for _ in range(rounds):
        for name, call in calls.items():
            best[name] = min(best[name], seconds(call, 1 + int(0.008 / best[name])))
    return best


@cache
def fma_rate() -> float:
    """Multiply-adds per second, in BLAS's product of large matrices."""
    a, b = np.ones((2, 768, 768))
    return 768**3 / best_times({"": lambda: a @ b})[""]


def time_at_limit(values_read: int, multiply_adds: float) -> float:
    """Seconds to read this many numbers once, or to do the arithmetic, whichever is more."""
    x = np.ones(max(values_read, 1))
    return max(best_times({"": lambda: x @ x})[""], multiply_adds / fma_rate())


def spd(rng: np.random.Generator, p: int, batch: tuple[int, ...] = ()) -> Array:
    root = rng.normal(size=(*batch, p, 2 * p + 2))
    return np.asarray(root @ root.mT / (2 * p + 2))


@dataclass
class Table:
    """Prints Markdown rows of times, each with our gain over the fastest peer."""

    unit: str
    peers: list[str]
    gains: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        columns = [self.unit, "conjugant", *self.peers, "gain", "goal", "of limit"]
        print("\n| " + " | ".join(columns) + " |\n|---|" + "--:|" * (len(columns) - 1))

    def add(self, name: str, times: Mapping[str, float], goal: float = 2, limit: float = 0) -> None:
        """A peer may have variants, named "peer: variant", of which the best counts."""
        ours = times["conjugant"]
        best = [
            min((t for key, t in times.items() if key.split(":")[0] == peer), default=np.inf)
            for peer in self.peers
        ]
        gain = min(best) / ours
        self.gains.append(gain)
        cells = [f"{float(f'{t:.3g}'):g}" if t < np.inf else "" for t in (ours, *best)]
        verdict = f"{goal:g}× " + ("met" if gain >= goal or limit >= 0.7 * ours else "**missed**")
        share = f"{limit / ours:.0%}" if limit else ""
        print("| " + " | ".join([name, *cells, f"{gain:.1f}×", verdict, share]) + " |", flush=True)

    def close(self) -> None:
        if self.gains:
            print(f"\nGeometric mean gain over the fastest peer: {geometric_mean(self.gains):.1f}×")
