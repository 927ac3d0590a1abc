"""Times source separation, on simulated mixtures.

    python benchmarks/separation.py

The voices, and the EEG if it is there, come from the folder $CONJUGANT_DATA.
"""

import harness  # isort: skip

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from picard import picard

import conjugant as cj
import mixtures
import separation_peers as peers
from conjugant import _core
from conjugant.sklearn import BayesianICA
from harness import Call, Table, best_times

rng = np.random.default_rng(0)


def time_gaussian(table: Table, n: int, p: int, m: int) -> None:
    """The effective size is the least over ΛRΛ' + Ψ and Ψ, and the mean over five data sets."""
    model, gibbs = cj.SourceSeparation(m, sources=cj.GaussianSources()), peers.factor_gibbs(p, m)

    def chains(x: harness.Array) -> list[harness.Array]:
        runs = [gibbs(rng, x, 6000) for _ in range(4)]
        return [np.stack(part)[:, 1000:] for part in zip(*runs, strict=True)]

    nuts, rates = peers.factor_nuts(n, p, m), []
    for _ in range(5):
        x = rng.normal(size=(n, m)) @ rng.normal(size=(m, p)) + rng.normal(size=(n, p))
        x /= x.std(0)
        calls: dict[str, Call] = {
            "conjugant": partial(model.sample, x, rng=rng),
            "Numba": partial(chains, x),
            "nutpie": partial(nuts, x),
        }
        fit, *others = (call() for call in calls.values())
        results = [fit]
        for total, noise in others:
            np.testing.assert_allclose(fit["total_cov"].mean((0, 1)), total.mean((0, 1)), atol=0.01)
            results.append(cj.Draws({"total_cov": total, "noise_cov": noise}))
        sizes = [min(np.nanmin(r.ess()[k]) for k in ("total_cov", "noise_cov")) for r in results]
        rates.append(np.array(sizes) / list(best_times(calls, 1).values()))
    times = dict(zip(calls, 1e6 / np.mean(rates, axis=0), strict=True))
    table.add(f"an effective draw, Gaussian sources, n = {n:,}, p = {p}, m = {m}", times)


def time_sweep(table: Table, n: int, sweeps: int) -> None:
    x, _, mixing = mixtures.mix(rng, mixtures.speech(rng, 3, n), 3, 20)
    prior = cj.SparseSources()
    frame, slots = prior.layout(n)
    y = _core.cosine_transform(x, frame, False)[slots]
    model = cj.SourceSeparation(3, sources=prior, noise=cj.InverseGamma(0.1, scale=1e-6))
    calls: dict[str, Call] = {
        "conjugant": partial(model.sample, x, draws=sweeps - 200, chains=1, rng=rng),
        "Numba": partial(peers.sparse_sweeps(3, 4), rng, y, mixing, x.var(0) / 100, sweeps),
    }
    assert mixtures.amari(np.linalg.inv(calls["Numba"]()), mixing) < 0.03
    times = {name: 1e6 * t / sweeps for name, t in best_times(calls, 1).items()}
    table.add(f"a sweep, sparse sources, n = {n:,}, p = m = 3", times, 10)


def time_estimates() -> None:
    """Beside the faster of Picard's two forms, each run to convergence from three starts."""
    cases = [
        (
            f"Laplace, n = {n:,}, p = {p}, m = {m}",
            mixtures.mix(rng, rng.laplace(size=(n, m)), p, 30)[0],
            m,
        )
        for n, p, m in [
            (300, 2, 2),
            (3000, 4, 4),
            (10_000, 30, 3),
            (20_000, 10, 10),
            (200_000, 3, 3),
        ]
    ]
    bursts = mixtures.mix(rng, mixtures.bursts(rng, 4, 5000), 8, 30)[0]
    speech = mixtures.mix(rng, mixtures.speech(rng, 3), 6, 20)[0]
    cases.append(("band-passed bursts, p = 8, m = 4", mixtures.FILTERS["IIR band-pass"](bursts), 4))
    cases.append(("speech at 20 dB, which it denoises, p = 6, m = 3", speech, 3))
    if mixtures.EEG.exists():
        cases += [(f"real EEG, p = 32, m = {m}", mixtures.eeg(), m) for m in (12, 20, 32)]

    def thrice(fit: Callable[..., object], *arguments: object, **options: object) -> Call:
        return lambda: [fit(*arguments, **options, random_state=seed) for seed in range(3)]

    def ours(x: harness.Array, m: int | None, random_state: int) -> BayesianICA:
        return BayesianICA(m, random_state=random_state).fit(x)

    print("\n| ms, on one thread | `BayesianICA.fit` | Picard | ratio | cost of counting |")
    print("|---|--:|--:|--:|--:|")
    for name, x, m in cases:
        calls = {"ours": thrice(ours, x, m), "count": thrice(ours, x, None)}
        calls["known"] = thrice(ours, x, ours(x, None, 0).result_.n_sources)
        calls |= {str(o): thrice(picard, x.T, n_components=m, ortho=o) for o in (True, False)}
        times = {key: 1e3 * seconds / 3 for key, seconds in best_times(calls, 1).items()}
        peer = min(times["True"], times["False"])
        ratios = (
            f"{ratio:.1f}" + " **missed**" * (round(ratio, 1) > 2)
            for ratio in (times["ours"] / peer, times["count"] / times["known"])
        )
        print(f"| {name} | {times['ours']:.3g} | {peer:.3g} | {' | '.join(ratios)} |", flush=True)


def time_whole_runs() -> None:
    x = mixtures.mix(rng, mixtures.speech(rng, 3, 128_000, 16_000), 3, 20)[0]
    model = cj.SourceSeparation(3)
    runs: list[tuple[str, Call, float]] = [
        ("`find_map`, 8 s of 16 kHz speech, p = m = 3", partial(model.find_map, x), 1),
        ("`sample`, the same", partial(model.sample, x, rng=0, progress=False), 20),
    ]
    if mixtures.EEG.exists():
        call = partial(cj.SourceSeparation(20).sample, mixtures.eeg(), rng=0, progress=False)
        runs.append(("`sample`, 30 s of real 32-channel EEG, 20 sources", call, 60))
    print("\n| defaults, on two threads | seconds | goal |\n|---|--:|--:|")
    with harness.threads(2):
        for name, run, goal in runs:
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
            print(
                f"| {name} | {seconds:.3g} | {goal} {'met' if seconds <= goal else '**missed**'} |"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cj.show_config()
    table = Table("µs, on one thread", ["Numba", "nutpie"])
    time_gaussian(table, 10_000, 8, 3)
    time_gaussian(table, 100_000, 13, 2)
    time_sweep(table, 4096, 2200)
    time_sweep(table, 40_960, 700)
    time_estimates()
    time_whole_runs()
