"""Separates voices that several microphones heard at once.

    python examples/cocktail_party.py                   # three real voices, in a simulated room
    python examples/cocktail_party.py recording.wav 3   # your own multichannel WAV, with 3 sources

It writes cocktail_*.wav and cocktail_party.png to the current folder.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.figure import Figure
from scipy.io import wavfile
from scipy.optimize import linear_sum_assignment

import conjugant as cj

Array = npt.NDArray[Any]

# How loud each voice (column) is at each microphone (row). The room has no echoes or delays.
MIXING = np.array(
    [
        [1.0, 0.6, 0.4],
        [0.5, 1.0, 0.7],
        [0.6, 0.3, 1.0],
        [0.9, 0.9, 0.2],
        [0.2, 0.8, 0.9],
        [0.9, 0.2, 0.7],
    ]
)
SNR_DB = 15


def simulate_party() -> tuple[int, Array, dict[str, Array]]:
    """The sample rate, the noisy recording (n, microphones), and the clean voices by name."""
    voices = {}
    for path in sorted((Path(__file__).parent / "voices").glob("*.wav")):
        rate, samples = wavfile.read(path)
        voices[path.stem] = (samples - samples.mean()) / samples.std()
    heard = np.column_stack(list(voices.values())) @ MIXING.T
    noise = np.random.default_rng(0).normal(size=heard.shape)
    return rate, heard + heard.std(0) * 10 ** (-SNR_DB / 20) * noise, voices


def si_sdr(voices: Array, signals: Array) -> Array:
    """The scale-invariant signal-to-distortion ratio in dB, for each voice and each signal."""
    share = np.corrcoef(voices.T, signals.T)[: voices.shape[1], voices.shape[1] :] ** 2
    return np.asarray(10 * np.log10(share / (1 - share)))


def report_quality(voices: dict[str, Array], recording: Array, sources: Array) -> list[str]:
    """Prints how much clearer each voice has become. Returns the name of each source."""
    clean = np.column_stack(list(voices.values()))
    before, after = si_sdr(clean, recording).max(1), si_sdr(clean, sources)
    whose = linear_sum_assignment(-after.T)[1]
    names = [list(voices)[voice] for voice in whose]
    print("SI-SDR in dB   best microphone   separated")
    for source, (voice, name) in enumerate(zip(whose, names, strict=True)):
        print(f"{name:<14} {before[voice]:15.1f} {after[voice, source]:11.1f}")
    return names


def report_mixing(draws: Array, r_hat: Array, names: list[str]) -> None:
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=(0, 1))
    print("\nMixing matrix: median (90% interval) R-hat")
    print((" " * 7 + "".join(f"{name:<34}" for name in names)).rstrip())
    for i, row in enumerate(zip(middle, low, high, r_hat, strict=True)):
        cells = ["{:#.4g} ({:#.4g}, {:#.4g}) {:.3f}".format(*c) for c in zip(*row, strict=True)]
        print(f"mic {i + 1:<3}" + "".join(f"{cell:<34}" for cell in cells).rstrip())


def write_wav(name: str, rate: int, signal: Array) -> None:
    signal = signal - signal.mean(0)
    wavfile.write(f"cocktail_{name}.wav", rate, (30000 * signal / abs(signal).max()).astype("i2"))


def draw(title: str, rate: int, heard: Array, sources: Array, sd: Array, names: list[str]) -> None:
    """Each signal as a whole, and 20 ms of it with a band of two posterior standard deviations."""
    figure = Figure(figsize=(11, 1.7 * (len(names) + 1)), layout="constrained")
    axes = figure.subplots(len(names) + 1, 2, sharex="col", width_ratios=[2, 1])
    time, half = np.arange(len(heard)) / rate, max(rate // 100, 10)
    loudness = [np.convolve(s**2, np.ones(2 * half), "same") for s in sources.T]
    centre = int(np.min(loudness, axis=0).argmax())  # where all speak at once
    near = slice(max(centre - half, 0), centre + half)
    signals = [heard, *sources.T]
    for k, ((whole, close), name) in enumerate(zip(axes, ["microphone 1", *names], strict=True)):
        colour, signal = f"C{k - 1}" if k else "0.35", signals[k]
        whole.plot(time, signal, color=colour, linewidth=0.3)
        whole.axvspan(time[near][0], time[near][-1], color="gold", zorder=0)
        whole.set_ylabel(name)
        close.plot(time[near], signal[near], color=colour, linewidth=0.7)
        if k:
            middle, band = signal[near], 2 * sd[near, k - 1]
            close.fill_between(
                time[near], middle - band, middle + band, color=colour, alpha=0.3, lw=0
            )
    axes[0, 0].set_title(title, parse_math=False)
    axes[0, 1].set_title("Marked moment, ±2 sd")
    figure.supxlabel("seconds", fontsize="medium")
    figure.savefig("cocktail_party.png", dpi=110)


def separate(path: Path | None, n_sources: int | None) -> None:
    if path is None:
        rate, recording, voices = simulate_party()
        title, n_sources = f"Three real voices in a simulated mixture, {SNR_DB} dB SNR", len(voices)
    else:
        (rate, recording), voices, title = wavfile.read(path), {}, path.name
        if recording.ndim == 1:
            raise ValueError(
                "it has one channel, and separation needs a channel for each microphone"
            )
    print(f"{title}: {recording.shape[1]} microphones, {len(recording) / rate:.1f} s\n")

    fit = cj.SourceSeparation(n_sources).sample(recording, rng=0)

    names = [f"source_{k + 1}" for k in range(fit.n_sources)]
    if voices:
        names = report_quality(voices, recording, fit.sources)
        write_wav("microphones", rate, recording)
    report_mixing(fit["mixing"], fit.rhat()["mixing"], names)
    for name, source in zip(names, fit.sources.T, strict=True):
        write_wav(name, rate, source)
    draw(title, rate, recording[:, 0], fit.sources, fit.sources_sd, names)
    print("", *fit.notes, "Wrote cocktail_*.wav and cocktail_party.png.", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Separates the voices in a multichannel recording."
    )
    parser.add_argument("wav", nargs="?", type=Path, help="by default, a simulated party")
    parser.add_argument("n_sources", nargs="?", type=int, help="by default, chosen from the data")
    arguments = parser.parse_args()
    try:
        separate(arguments.wav, arguments.n_sources)
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot separate {arguments.wav or 'the party'}: {error}") from None
