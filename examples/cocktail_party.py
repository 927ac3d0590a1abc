"""Separates voices that several microphones heard at once, with `conjugant separate`.

    python examples/cocktail_party.py                   # three real voices, in a simulated room
    python examples/cocktail_party.py recording.wav 3   # your own recording, with 3 sources

It writes cocktail_*.wav and cocktail_party.png to the current folder, in place of earlier ones.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

from conjugant.cli import main as conjugant
from simulated_room import Array, around_centre, images

MICROPHONES = around_centre([0, 90, 180, 270], radius=0.05)
TALKERS = around_centre([20, 140, 250], radius=1.2)
REVERBERATION, SNR_DB = 0.3, 30  # seconds for the echoes to fall by 60 dB; speech over noise


def simulate_party(path: Path) -> dict[str, Array]:
    """Writes the recording. Returns each voice as the first microphone hears it, by name."""
    files = sorted((Path(__file__).parent / "voices").glob("*.wav"))
    voices, rate = np.column_stack([soundfile.read(file)[0] for file in files]), 16_000
    each = images(voices / voices.std(0), TALKERS, MICROPHONES, REVERBERATION, rate)
    heard = each.sum(2)
    heard += heard.std() * 10 ** (-SNR_DB / 20) * np.random.default_rng(0).normal(size=heard.shape)
    print("Replacing" if path.exists() else "Writing", path, end=": ")
    print(f"three real voices in a simulated room, whose echoes last {REVERBERATION} s")
    soundfile.write(path, 0.9 * heard / abs(heard).max(), rate)
    return {file.stem: voice for file, voice in zip(files, each[:, 0].T, strict=True)}


def si_sdr(voices: Array, signals: Array) -> Array:
    """The scale-invariant signal-to-distortion ratio in dB, for each voice and each signal."""
    share = np.corrcoef(voices, signals)[: len(voices), len(voices) :] ** 2
    return np.asarray(10 * np.log10(share / (1 - share)))


def report_quality(voices: dict[str, Array], recording: Path) -> None:
    files = [f"cocktail_party_source_{k + 1}.wav" for k in range(len(voices))]
    clean = np.array(list(voices.values()))
    before = si_sdr(clean, soundfile.read(recording)[0][:, 0])[:, 0]
    after = si_sdr(clean, np.array([soundfile.read(file)[0] for file in files]))
    print("\nSI-SDR in dB   microphone   separated")
    for name, (voice, source) in zip(voices, np.c_[linear_sum_assignment(-after)], strict=True):
        print(f"{name:<14} {before[voice]:10.1f} {after[voice, source]:11.1f}   {files[source]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Separates the voices in a recording.")
    parser.add_argument("recording", nargs="?", type=Path, help="by default, a simulated party")
    parser.add_argument("n_sources", nargs="?", help="by default, counted")
    given = parser.parse_args()
    recording = given.recording or Path("cocktail_microphones.wav")
    voices = {} if given.recording else simulate_party(recording)
    count = ["--sources", given.n_sources] if given.n_sources else []
    if status := conjugant(
        ["separate", str(recording), "--name=cocktail_party", "--overwrite", *count]
    ):
        raise SystemExit(status)
    if voices:
        report_quality(voices, recording)
