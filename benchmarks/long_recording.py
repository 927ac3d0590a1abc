"""Times `conjugant separate` on a simulated meeting of 6 minutes and of an hour, with its memory.

    python benchmarks/long_recording.py

Three talkers speak in turns or at once, to four microphones. It needs Linux and $CONJUGANT_DATA.
"""

import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from mixtures import Array, voices
from room_scenes import Scene, Simulated, circle, gain, heard

RATE, TURN, TURNS_A_MINUTE = 16_000, 6, 10  # a turn is in seconds
COMMAND = """
from conjugant.cli import main
main(["separate", "meeting.wav"])
print(open("/proc/self/status").read())
"""
RESPONSES = Simulated(3, circle(4), 0.35).responses(np.random.default_rng(0))


def minute(number: int) -> Scene:
    rng = np.random.default_rng(number)

    def speech(voice: Array) -> Array:
        talks = rng.permutation(TURNS_A_MINUTE) < TURNS_A_MINUTE / 2
        turns = [np.roll(voice, rng.integers(len(voice)))[: TURN * RATE] * on for on in talks]
        return np.concatenate(turns)

    return heard(rng, [speech(voice) for voice in voices(RATE)[1:4]], RESPONSES, RATE, 30)


def run(minutes: int, folder: Path) -> None:
    with soundfile.SoundFile(folder / "meeting.wav", "w", RATE, 4) as file:
        for number in range(minutes):
            file.write(minute(number).x / 100)
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-c", COMMAND], cwd=folder, text=True)
    peak = int(re.findall(r"VmHWM:\s+(\d+)", said)[0]) / 1e3
    seconds = time.perf_counter() - start

    outputs, gains, orders = sorted(folder.glob("meeting_source_*.wav")), [], set()
    for number in range(minutes):
        rows = {"start": number * 60 * RATE, "frames": 60 * RATE}
        found = np.column_stack([soundfile.read(path, **rows)[0] for path in outputs])
        gains.append(gain(scene := minute(number), found))
        orders.add(tuple((scene.images.T @ found).argmax(1)))
    counts = f"{len(outputs)} | {len(orders) - 1}"
    print(f"| {minutes} | {seconds:.1f} | {peak:.0f} | {counts} | {min(gains):.1f} |")


if __name__ == "__main__":
    print("| minutes | seconds | peak MB | talkers found | swaps | gain in the worst minute |")
    print("|--:|--:|--:|--:|--:|--:|")
    for length in (6, 60):
        with TemporaryDirectory() as name:
            run(length, Path(name))
