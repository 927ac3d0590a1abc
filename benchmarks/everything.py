"""Times every public operation beside its baseline, and prints the ratios, worst first.

    python benchmarks/everything.py [--only TEXT]

It runs at the highest instruction-set level, and then at AVX2 if that is lower. It needs Linux.
"""

import harness  # isort: skip

import argparse
import ctypes
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path
from statistics import geometric_mean

import conjugant as cj
from conjugant import _core
from harness import Call, best_times
from operations import GROUPS, Operation


def peak_megabytes(call: Call) -> float:
    """How far the call raises the resident memory."""

    def read(field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read("VmRSS")
    call()
    return max(read("VmHWM") - before, 0)


def measure(operation: Operation, size: str) -> tuple[float, list[str]]:
    times = best_times({"ours": operation.ours, "theirs": operation.theirs}, 2)
    with harness.threads(2):
        on_two = best_times({"": operation.ours}, 2)[""]
    ours, gain = times["ours"], times["theirs"] / times["ours"]
    limit = harness.time_at_limit(operation.values, operation.multiply_adds)
    return gain, [
        *(operation.name, size, f"{float(f'{1e6 * ours:.3g}'):g}", operation.peer, f"{gain:.2f}×"),
        *(f"{ours / on_two:.1f}×", f"{peak_megabytes(operation.ours):.0f}"),
        f"{limit / ours:.0%}" if operation.values > 1000 else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="time only the rows whose name holds this text")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    cj.show_config()
    rows = []
    for group, names, sizes in GROUPS:
        for size in sizes:
            label = ", ".join(f"{k} = {v}" for k, v in zip(names.split(), size, strict=True))
            rows += [measure(each, label) for each in group(*size) if only in each.name]
    print("\n| operation | size | µs | baseline | gain | two threads | peak MB | of limit |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for _, cells in sorted(rows):
        print("| " + " | ".join(cells) + " |")
    gains = [gain for gain, _ in rows]
    print(f"\n{len(gains)} rows, of which {sum(gain < 1 for gain in gains)} are below 1×.", end=" ")
    print(f"Geometric mean: {geometric_mean(gains):.1f}×", flush=True)
    if _core.level == "avx512":
        os.sched_setaffinity(0, harness.ALL_CORES)
        subprocess.run([sys.executable, *sys.argv], env=os.environ | {"CONJUGANT_SIMD": "avx2"})


if __name__ == "__main__":
    main()
