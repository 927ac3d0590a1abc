"""Times the runner's own cost for each replicate, and the example of a million regressions."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import conjugant as cj

REPLICATES = 100_000


def nothing(rng: np.random.Generator) -> dict[str, float]:
    return {"x": 1.0, "y": 2}


if __name__ == "__main__":
    print("| | measured | goal |\n|---|--:|--:|")
    example, start = Path(__file__).parents[1] / "examples" / "coverage_study.py", time.monotonic()
    subprocess.run([sys.executable, example], check=True, stdout=subprocess.DEVNULL)
    seconds, peak = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"| a million regressions | {seconds:.1f} s, {peak / 1e3:.0f} MB a process | 10 s |")
    with ProcessPoolExecutor() as pool:
        for name, executor in [("in series", None), ("on a pool of processes", pool)]:
            start = time.monotonic()
            cj.run_study(nothing, {}, REPLICATES, rng=0, executor=executor, progress=False)
            each = 1e6 * (time.monotonic() - start) / REPLICATES
            print(f"| an empty replicate, {name} | {each:.0f} µs | 30 µs |")
