"""Scores and times the room model beside the strongest peers.

    python benchmarks/room_separation.py [--only TEXT] [--no-peers]

It needs the folder $CONJUGANT_DATA. The peers are scored on all cores, and then everything is timed
with the machine otherwise idle.
"""

import harness  # isort: skip

import argparse
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from multiprocessing import Pool
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

import conjugant as cj
import room_peers as peers
from mixtures import Generator
from room_scenes import Office, Scene, Simulated, circle, gain, line, live, scattered

Maker = Callable[[Generator], Scene]
SEED = 2027

# Each row has its scenes' maker and their number. The defaults were tuned on other scenes of these.
FAMILIAR: dict[str, tuple[Maker, int]] = {
    "2 × 2, 0.2 s": (Simulated(2, circle(2), 0.2), 3),
    "2 × 2, 0.45 s": (Simulated(2, circle(2), 0.45), 3),
    "3 × 3, 0.3 s": (Simulated(3, circle(3), 0.3), 3),
    "2 × 4, 0.45 s": (Simulated(2, circle(4), 0.45), 3),
    "3 × 6, 0.3 s": (Simulated(3, circle(6), 0.3), 3),
    "3 × 2, 0.2 s": (Simulated(3, circle(2), 0.2), 3),
    "measured office, 2 × 2": (Office(2, (0, 1)), 3),
    "measured office, 3 × 4": (Office(3, (0, 1, 2, 3)), 3),
    "SiSEC, recorded live, 2 × 2": (live, 1),
    "synthesised drums and piano, 2 × 2, 0.3 s": (Simulated(2, circle(2), 0.3, is_music=True), 3),
}
# They were tuned on none of these arrays, rooms and rates.
BRIEF = Simulated(2, circle(2), 0.3, seconds=(5, 6))
NEW: dict[str, tuple[Maker, int]] = {
    "3 × 3, line of 2 cm steps, 0.25 s, 8 kHz": (Simulated(3, line(3, 0.02), 0.25, 8000), 3),
    "2 × 2, 18 cm apart, 0.35 s, 44.1 kHz": (
        replace(BRIEF, array=line(2, 0.18), reverberation=0.35, rate=44_100),
        2,
    ),
    "2 × 3, circle of 2 cm, 0.3 s, 48 kHz": (replace(BRIEF, array=circle(3, 0.02), rate=48_000), 2),
    "4 × 4, scattered on a table, 0.4 s, 11.025 kHz": (
        Simulated(4, scattered(4, 0.5), 0.4, 11_025),
        2,
    ),
    "2 × 3, hall of 14 m, 0.8 s, 3 m away, 12 kHz": (
        Simulated(2, circle(3, 0.15), 0.8, 12_000, length=(13, 15), distance=(2.5, 3.5)),
        3,
    ),
    "3 × 2, booth of 3 m, 0.15 s, 22.05 kHz": (
        Simulated(3, line(2, 0.14), 0.15, 22_050, (5, 6), (3, 3.5), (0.5, 0.8)),
        3,
    ),
    "3 × 8, scattered in 20 cm, 0.5 s, 8 kHz": (
        Simulated(3, scattered(8, 0.1), 0.5, 8000, (6, 7)),
        2,
    ),
}
COUNTED_SCENES = 6  # of each row of talkers


class Ours(NamedTuple):
    estimate: float  # the gain in dB
    posterior_mean: float
    coverage: float
    estimate_seconds: float
    sample_seconds: float
    warned: bool


def scene_of(row: str, number: int) -> Scene:
    rows = FAMILIAR | NEW
    return rows[row][0](np.random.default_rng([SEED, list(rows).index(row), number]))


def score_peer(task: tuple[str, int, str, float]) -> float:
    """A run that fails leaves the microphone as it is."""
    row, number, name, frame = task
    os.sched_setaffinity(0, harness.ALL_CORES)
    found = peers.separate(peers.PEERS[name], scene := scene_of(row, number), frame)
    return 0.0 if found is None else gain(scene, found)


def best_peers(rows: dict[str, tuple[Maker, int]]) -> dict[str, dict[str, tuple[float, float]]]:
    """For each row and peer, the mean gain with its better frame, and that frame."""
    tasks = [
        (row, number, name, frame)
        for row, (_, count) in rows.items()
        for number in range(count)
        for name in peers.PEERS
        for frame in peers.FRAME_SECONDS
    ]
    with Pool(len(harness.ALL_CORES)) as pool:
        gains = dict(zip(tasks, pool.map(score_peer, tasks, 1), strict=True))
    return {
        row: {
            name: max(
                (float(np.mean([gains[row, k, name, frame] for k in range(count)])), frame)
                for frame in peers.FRAME_SECONDS
            )
            for name in peers.PEERS
        }
        for row, (_, count) in rows.items()
    }


def seconds_of(call: harness.Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(scene: Scene) -> Ours:
    model = cj.SourceSeparation(scene.images.shape[1], rate=scene.rate)
    estimate = model.find_map(scene.x)
    estimate_seconds = min(seconds_of(lambda: model.find_map(scene.x)) for _ in range(2))
    with harness.threads(2):
        start = time.perf_counter()
        draws = model.sample(scene.x, rng=0, progress=False)
        sample_seconds = time.perf_counter() - start
    order = linear_sum_assignment(-scene.images.T @ draws.sources)[1]
    is_inside = abs(draws.sources[:, order] - scene.images) < 1.645 * draws.sources_sd[:, order]
    gains = gain(scene, estimate.sources), gain(scene, draws.sources)
    return Ours(*gains, is_inside.mean(), estimate_seconds, sample_seconds, bool(draws.problems))


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    print("\n| " + " | ".join(headings) + " |\n|---|" + "--:|" * (len(headings) - 1))
    for cells in rows:
        print("| " + " | ".join(cells) + " |", flush=True)


def compare(title: str, rows: dict[str, tuple[Maker, int]], with_peers: bool) -> None:
    theirs = best_peers(rows) if with_peers else {}
    quality, speed, leads, changes, warned = [], [], [], [], 0.0
    for row, (_, count) in rows.items():
        scenes = [scene_of(row, number) for number in range(count)]
        runs = [measure(scene) for scene in scenes]
        ours = Ours(*np.mean(runs, axis=0))
        duration = np.mean([len(scene.x) / scene.rate for scene in scenes])
        changes.append(ours.posterior_mean - ours.estimate)
        warned += ours.warned * count
        quality.append(
            [row, f"{ours.estimate:.1f}", f"{ours.posterior_mean:.1f}", f"{ours.coverage:.2f}"]
        )
        speed.append(
            [row, f"{ours.estimate_seconds:.2f}", f"{duration / ours.estimate_seconds:.0f}×"]
        )
        speed[-1].append(f"{duration / ours.sample_seconds:.1f}×")
        if with_peers:
            leads.append(ours.estimate - max(theirs[row].values())[0])
            quality[-1] += [f"{best:.1f}" if best else "" for best, _ in theirs[row].values()]
            quality[-1].append(f"{leads[-1]:+.1f}")
            frame, first = theirs[row]["FastMNMF2"][1], scenes[0]
            slow = seconds_of(lambda: peers.separate(peers.fastmnmf2, first, frame))  # noqa: B023
            speed[-1].append(f"{slow / runs[0].estimate_seconds:.0f}×")
    beside = [*peers.PEERS, "lead"] if with_peers else []
    print_table([title, "`find_map`", "`sample`", "coverage", *beside], quality)
    if leads:
        print(f"\nMean lead: {np.mean(leads):.2f} dB.", end=" ")
    print(f"`sample` less `find_map`: {np.mean(changes):+.2f} dB. Runs that warned: {warned:.0f}.")
    beside = ["`find_map` over FastMNMF2"] if with_peers else []
    print_table(
        [title, "`find_map`, s", "over real time", "`sample` over real time", *beside], speed
    )


def count_talkers(rows: dict[str, tuple[Maker, int]]) -> None:
    tally: dict[int, list[bool]] = {}
    for row, (make, _) in rows.items():
        is_music = isinstance(make, Simulated) and make.is_music
        for number in range(0 if is_music else 1 if make is live else COUNTED_SCENES):
            scene = scene_of(row, number)
            found = cj.SourceSeparation(rate=scene.rate).find_map(scene.x).n_sources
            tally.setdefault(m := scene.images.shape[1], []).append(found == m)
    cells = [[str(m), f"{sum(right)} of {len(right)}"] for m, right in sorted(tally.items())]
    print_table(["talkers", "counted right"], cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    cj.show_config()
    chosen = {row: each for row, each in (FAMILIAR | NEW).items() if given.only in row}
    for title, group in [("familiar rows", FAMILIAR), ("new rows", NEW)]:
        if own := {row: each for row, each in chosen.items() if row in group}:
            compare(title, own, not given.no_peers)
    count_talkers(chosen)
