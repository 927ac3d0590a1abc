"""Scores the default separation beside FastICA, Picard and SOBI, on simulated mixtures.

    python benchmarks/separation_quality.py [--only TEXT] [--seeds 10] [--first-seed 100]

The voices are the WAV files in $CONJUGANT_DATA/speech, or else the three of the example.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import warnings
from typing import Any

import numpy as np

import conjugant as cj
import mixtures
from mixtures import Array, Generator, si_sdr

SHORT_RUN = 250  # draws a chain where only the sources are scored; more do not change them


def simulate(kind: str, m: int, p: int, snr: float, seed: int) -> tuple[Array, Array, Array]:
    rng = np.random.default_rng([seed, m, p, int(min(snr, 999))])
    sources = mixtures.speech(rng, m) if kind == "speech" else mixtures.KINDS[kind](rng, m, 2000)
    return mixtures.mix(rng, sources, p, snr)


def coverage(fit: Any, sources: Array, mixing: Array) -> float:
    """The share of the mixing matrix's entries that lie in their 90% intervals."""
    order, correlations = mixtures.match(sources, fit.sources)
    low, high = np.quantile(fit["mixing"][..., order] * np.sign(correlations), [0.05, 0.95], (0, 1))
    return float(np.mean((low < mixing) & (mixing < high)))


def scores(kind: str, m: int, p: int, snr: float, seed: int) -> dict[str, float]:
    x, sources, mixing = simulate(kind, m, p, snr, seed)
    fit = cj.SourceSeparation(m).sample(x, draws=SHORT_RUN, rng=seed, progress=False)
    found = {"ours": si_sdr(sources, fit.sources), "linear": si_sdr(sources, x @ fit.unmixing.T)}
    if p < m:
        return found | {"peer oracle": si_sdr(sources, x @ np.linalg.lstsq(x, sources)[0])}
    peers = mixtures.peers(x, m, seed)
    for name, unmixing in peers.items():
        found[f"peer {name}"] = si_sdr(sources, x @ unmixing.T)
        found[f"amari {name}"] = mixtures.amari(unmixing, mixing)
    return found | {
        "denoised": si_sdr(sources, mixtures.denoised(x @ peers["FastICA"].T)),
        "Amari": mixtures.amari(fit.unmixing, mixing),
        "coverage": coverage(fit, sources, mixing),
    }


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def compare(scenarios: list[tuple[str, int, int, float, float]], seeds: range) -> None:
    print_heading(
        *("sources, sensors, SNR", "SI-SDR", "gain", "goal", "unmixing alone", "best peer"),
        *("FastICA, denoised", "Amari × 100 (best peer)", "90% coverage"),
    )
    for kind, m, p, snr, goal in scenarios:
        runs = [scores(kind, m, p, snr, seed) for seed in seeds]
        mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
        best = max(value for key, value in mean.items() if key.startswith("peer"))
        gain, rest = mean["ours"] - best, ["", "", ""]
        if p >= m:
            amari = min(value for key, value in mean.items() if key.startswith("amari"))
            indices = f"{100 * mean['Amari']:.1f} ({100 * amari:.1f})"
            rest = [f"{mean['denoised']:.1f}", indices, f"{mean['coverage']:.2f}"]
        verdict = f"{goal:+g} " + ("met" if gain >= goal else "**missed**")
        figures = f"{mean['ours']:.1f}", f"{gain:+.1f}", verdict, f"{mean['linear']:.1f}"
        print_row(f"{m} {kind}, {p}, {snr:g} dB", *figures, f"{best:.1f}", *rest)


def from_the_model(rng: Generator, m: int) -> Array:
    """Pairs of samples that share an InverseGamma(1.5) variance."""
    variances = cj.InverseGamma(1.5, scale=1).sample((1000, m), rng=rng).repeat(2, axis=0)
    return rng.normal(0, np.sqrt(variances))


def check_chains(seeds: range) -> None:
    print_heading("default run", "median, worst R-hat", "effective draws a sweep", "90% coverage")
    for kind, m, p, snr in [("speech", 3, 3, 20), ("speech", 3, 6, 20), ("model", 3, 6, 20)]:
        figures = []
        for seed in seeds if kind == "speech" else range(seeds.start, seeds.start + 3 * len(seeds)):
            rng = np.random.default_rng(seed)
            sources = mixtures.speech(rng, m) if kind == "speech" else from_the_model(rng, m)
            x, sources, mixing = mixtures.mix(rng, sources, p, snr)
            prior = "auto" if kind == "speech" else cj.SparseSources("time", 2)
            fit = cj.SourceSeparation(m, sources=prior).sample(x, rng=seed, progress=False)
            worst = fit.rhat()["mixing"].max(), fit.ess()["mixing"].min() / 4000
            figures.append([*worst, coverage(fit, sources, mixing)])
        r_hat, share, covered = np.transpose(figures)
        shown = f"{np.median(r_hat):.3f}, {r_hat.max():.3f}", f"{share.mean():.2f}"
        print_row(f"{m} {kind}, {p}, {snr} dB", *shown, f"{covered.mean():.2f}")


def check_counts(counts: range, seeds: range) -> None:
    print_heading("voices on 8 sensors, 20 dB", "counted right")
    for m in counts:
        fits = [cj.SourceSeparation().find_map(simulate("speech", m, 8, 20, s)[0]) for s in seeds]
        print_row(m, f"{sum(fit.n_sources == m for fit in fits)} of {len(fits)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="speech, others, chains or counts")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cj.ConvergenceWarning)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    counts = range(2, min(len(mixtures.voices(8000)), 5) + 1)
    if options.only in "speech":
        levels = [(0, 3), (10, 5), (20, 3), (40, 3)]
        grid = [(m, p, *level) for m in counts for p in (m, 2 * m) for level in levels]
        rows = [(3, 4, 15, 3), *grid, (3, 2, 20, 4), (3, 2, 40, 4)]
        compare([("speech", *row) for row in rows], seeds)
    if options.only in "others":
        others = [(k, 3, p, snr, -0.5) for k in mixtures.KINDS for p in (3, 6) for snr in (10, 40)]
        compare([*others, ("waveforms", 3, 3, np.inf, -0.5)], seeds)
    if options.only in "chains":
        check_chains(seeds)
    if options.only in "counts":
        check_counts(counts, seeds)


if __name__ == "__main__":
    main()
