"""Scores the default separation beside FastICA, Picard and SOBI, on simulated mixtures.

    python benchmarks/separation_quality.py [--only TEXT] [--seeds 10] [--first-seed 200]

The voices are the WAV files in $CONJUGANT_DATA/speech, or else the three of the example. The rows
of real EEG components need that folder too.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from itertools import islice, product
from typing import NamedTuple

import numpy as np

import conjugant as cj
import mixtures
from mixtures import Array, Generator, si_sdr

Scores = dict[str, float]
# For each filter: sensors for each source, the SNR in dB, and the rows before it.
FILTERED = {
    "IIR band-pass": (1, 40, 3840),
    "FIR band-pass": (2, 40, 3840),
    "IIR low-pass": (1, 40, 3840),
    "FIR low-pass": (1, 30, 3840),
    "IIR upsampling": (2, 20, 1920),
    "FIR upsampling": (1, 40, 1280),
}


class Scenario(NamedTuple):
    kind: str
    m: int
    p: int
    snr: float
    n: int = 2000  # except of speech and EEG
    filter: str | None = None
    noise_comes_last: bool = False  # or else it goes through the filter too

    def _sources(self, rng: Generator) -> Array:
        if self.kind == "speech":
            return mixtures.speech(rng, self.m, 2 * self.n if self.filter else 8000)
        if self.kind == "EEG":
            return mixtures.eeg_components(rng, self.m)
        return (mixtures.KINDS | {"bursts": mixtures.bursts})[self.kind](rng, self.m, self.n)

    def simulate(self, seed: int) -> tuple[Array, Array, Array]:
        """The recording, the standardised sources and the mixing matrix."""
        rng = np.random.default_rng([seed, self.m, self.p, int(min(self.snr, 999))])
        sources = self._sources(rng)
        if self.filter is None:
            return mixtures.mix(rng, sources, self.p, self.snr)
        filtered = mixtures.FILTERS[self.filter]
        if self.noise_comes_last:
            return mixtures.mix(rng, filtered(sources - sources.mean(0)), self.p, self.snr)
        x, sources, mixing = mixtures.mix(rng, sources, self.p, self.snr)
        sources = filtered(sources)
        return filtered(x), (sources - sources.mean(0)) / sources.std(0), mixing * sources.std(0)


def _share_covered(draws: Array, truth: Array) -> float:
    low, high = np.quantile(draws, [0.05, 0.95], (0, 1))
    return float(np.mean((low < truth) & (truth < high)))


def scores(job: tuple[Scenario, int]) -> Scores:
    """Of one default run."""
    (_, m, p, *_), seed = job
    x, sources, mixing = job[0].simulate(seed)
    with warnings.catch_warnings(record=True, action="always") as said:
        fit = cj.SourceSeparation(m).sample(x, rng=seed, progress=False)
    found = {"ours": si_sdr(sources, fit.sources), "linear": si_sdr(sources, x @ fit.unmixing.T)}
    found["quiet"] = not said
    if p < m:
        return found | {"peer oracle": si_sdr(sources, x @ np.linalg.lstsq(x, sources)[0])}
    peers = mixtures.peers(x, m, seed)
    for name, unmixing in peers.items():
        found[f"peer {name}"] = si_sdr(sources, x @ unmixing.T)
        found[f"amari {name}"] = mixtures.amari(unmixing, mixing)
    order, correlations = mixtures.match(sources, fit.sources)
    noise = np.var(x - sources @ mixing.T, axis=0)
    if np.isfinite(job[0].snr):
        found["noise"] = _share_covered(fit["noise_cov"].diagonal(0, 2, 3), noise)
    return found | {
        "denoised": si_sdr(sources, mixtures.denoised(x @ peers["FastICA"].T)),
        "Amari": mixtures.amari(fit.unmixing, mixing),
        "coverage": _share_covered(fit["mixing"][..., order] * np.sign(correlations), mixing),
        "widening": fit.widening,
    }


def means(pool: Executor, scenarios: list[Scenario], seeds: range) -> Iterator[Scores]:
    """Over the seeds, for each scenario, with the best peer and the gain over it."""
    results = pool.map(scores, product(scenarios, seeds))
    for _ in scenarios:
        runs = list(islice(results, len(seeds)))
        mean = {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}
        best = max(value for key, value in mean.items() if key.startswith("peer"))
        yield mean | {"best": best, "gain": mean["ours"] - best}


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def _marked(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"


def _coverage(mean: Scores) -> str:
    return _marked(f"{mean['coverage']:.2f}", 0.85 <= round(mean["coverage"], 2) <= 0.98)


def print_totals(rows: list[Scores]) -> None:
    def of(key: str) -> float:
        return float(np.mean([row[key] for row in rows if key in row]))

    print(
        f"\nOn average the gain is {of('gain'):+.1f} dB, and {of('quiet'):.1%} of the runs end"
        f" without a warning. The intervals cover {of('coverage'):.2f} of the mixing matrix, after"
        f" widening {of('widening'):.1f} times, and {of('noise'):.2f} of the noise variances."
    )


def compare(pool: Executor, goals: dict[Scenario, float], seeds: range) -> None:
    print_heading(
        *("sources, sensors, SNR", "SI-SDR", "gain", "goal", "unmixing alone", "best peer"),
        *("FastICA, denoised", "Amari × 100 (best peer)", "90% coverage", "no warning"),
    )
    rows = []
    for (case, goal), mean in zip(goals.items(), means(pool, list(goals), seeds), strict=True):
        rest = ["", "", ""]
        if case.p >= case.m:
            amari = min(value for key, value in mean.items() if key.startswith("amari"))
            indices = f"{100 * mean['Amari']:.1f} ({100 * amari:.1f})"
            rest = [f"{mean['denoised']:.1f}", indices, _coverage(mean)]
        verdict = f"{goal:+g} " + ("met" if mean["gain"] >= goal else "**missed**")
        figures = f"{mean['ours']:.1f}", f"{mean['gain']:+.1f}", verdict, f"{mean['linear']:.1f}"
        name = f"{case.m} {case.kind}, {case.p}, {case.snr:g} dB"
        print_row(name, *figures, f"{mean['best']:.1f}", *rest, f"{mean['quiet']:.1f}")
        rows.append(mean)
    print_totals(rows)


def compare_filtered(pool: Executor, kinds: list[str], seeds: range) -> None:
    """Each cell has the gain over the best peer, and the coverage."""
    print_heading("gain, coverage", *FILTERED, "band-pass, then noise")
    rows = []
    for kind in kinds:
        m = 4 if kind == "EEG" else 3
        cases = [Scenario(kind, m, k * m, snr, n, name) for name, (k, snr, n) in FILTERED.items()]
        rows += (
            found := list(means(pool, [*cases, cases[0]._replace(noise_comes_last=True)], seeds))
        )
        gains = (_marked(f"{mean['gain']:+.1f}", round(mean["gain"], 1) >= -0.5) for mean in found)
        print_row(
            kind, *(f"{gain}, {_coverage(mean)}" for gain, mean in zip(gains, found, strict=True))
        )
    print_totals(rows)


def _spoilt(x: Array, how: str, rng: Generator) -> Array:
    if how == "a channel of noise alone":
        return np.column_stack([x, rng.normal(size=len(x))])
    if how == "coloured noise":
        return np.asarray(
            x + 0.1 * x.std(0) * mixtures.FILTERS["IIR low-pass"](rng.normal(size=x.shape))
        )
    if how == "a dropout":
        x[2000:5000, 0] = 0
    if how == "a spike":
        x[4000, 0] = 1000 * x[:, 0].std()
    return mixtures.FILTERS[how](x) if how in mixtures.FILTERS else x


def check_counts(counts: range, seeds: range) -> None:
    print_heading("voices on 8 sensors, 20 dB", "counted right")
    faults = ["a channel of noise alone", "coloured noise", "a dropout", "a spike"]
    for how in ["as recorded", *FILTERED, *faults]:
        right = 0
        for m, seed in product(counts, seeds):
            x = _spoilt(
                Scenario("speech", m, 8, 20).simulate(seed)[0], how, np.random.default_rng(seed)
            )
            right += cj.SourceSeparation().find_map(x).n_sources == m
        print_row(how, f"{right} of {len(counts) * len(seeds)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="speech, others, EEG, filtered or counts")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=200)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    counts, has_eeg = range(2, min(len(mixtures.voices(8000)), 5) + 1), mixtures.EEG.exists()
    with ProcessPoolExecutor(initializer=cj.set_num_threads, initargs=(1,)) as pool:
        if options.only in "EEG" and has_eeg:
            layouts = [(4, np.inf), (4, 20), (8, 40), (8, 10)]
            compare(pool, {Scenario("EEG", 4, *layout): -0.5 for layout in layouts}, seeds)
        if options.only in "filtered":
            compare_filtered(pool, [*mixtures.KINDS, "bursts", "speech", *["EEG"] * has_eeg], seeds)
        if options.only in "others":
            others = [*product(mixtures.KINDS, [3], (3, 6), (10, 40)), ("waveforms", 3, 3, np.inf)]
            compare(pool, {Scenario(*case): -0.5 for case in others}, seeds)
        if options.only in "speech":
            levels = [(0, 3), (10, 5), (20, 3), (40, 3)]
            grid = [(m, p, *level) for m in counts for p in (m, 2 * m) for level in levels]
            rows = [(3, 4, 15, 3), *grid, (3, 2, 20, 4), (3, 2, 40, 4)]
            compare(pool, {Scenario("speech", m, p, snr): goal for m, p, snr, goal in rows}, seeds)
    if options.only in "counts":
        check_counts(counts, seeds)


if __name__ == "__main__":
    main()
