"""Times regression beside NumPy and Numba.

    python benchmarks/models.py [--only TEXT]

All data is simulated. Each peer's result is first checked against ours.
"""

import harness  # isort: skip

import argparse
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import conjugant as cj
import model_peers as peers
from harness import Array, Call, Table, best_times

DF = 20.0
rng = np.random.default_rng(0)


def simulate(n: int, k: int, p: int, batch: tuple[int, ...] = ()) -> tuple[Array, Array]:
    X = rng.normal(size=(*batch, n, k))
    return X, X @ rng.normal(size=(k, p)) + rng.normal(size=(*batch, n, p))


def conjugate(k: int, p: int) -> cj.Regression:
    prior = cj.MatrixNormalInverseWishart(np.zeros((k, p)), np.eye(k), DF, np.eye(p))
    return cj.Regression(prior=prior, intercept=False)


def nanoseconds(calls: dict[str, Call], count: float) -> dict[str, float]:
    return {name: 1e9 * t / count for name, t in best_times(calls).items()}


def fit_all(model: cj.Regression, X: Array, Y: Array) -> tuple[Array, Any, Array]:
    fit = model.update(X, Y)
    return fit["coef"].loc, fit["cov"], fit.log_evidence()


def time_long_fit(table: Table, n: int, k: int, p: int) -> None:
    X, Y = simulate(n, k, p)
    calls: dict[str, Call] = {
        "conjugant": partial(fit_all, conjugate(k, p), X, Y),
        "NumPy: whole": partial(peers.normal_equations, X, Y, DF),
    }
    np.testing.assert_allclose(calls["conjugant"]()[0], calls["NumPy: whole"]()[0], atol=1e-9)
    tracemalloc.start()
    calls["conjugant"]()
    assert tracemalloc.get_traced_memory()[1] < 1e6, "the data was copied"
    tracemalloc.stop()
    times = nanoseconds(
        calls | {"NumPy: blocks": partial(peers.normal_equations, X, Y, DF, 2048)}, n
    )
    limit = 1e9 * harness.time_at_limit(n * (k + p), n * (k + p) * (k + p + 1) / 2) / n
    table.add(f"a row of one fit, n = {n:,}, k = {k}, p = {p}", times, 2, limit)


def time_small_fits(table: Table, n: int, k: int, p: int, count: int = 10_000) -> None:
    X, Y = simulate(n, k, p, (count,))
    calls: dict[str, Call] = {
        "conjugant": partial(fit_all, conjugate(k, p), X, Y),
        "NumPy": partial(peers.normal_equations, X, Y, DF),
        "Numba": partial(peers.loops(k, p)["fits"], X, Y, DF + n),
    }
    ours, *others = (call() for call in calls.values())
    for mean, _, evidence in others:
        np.testing.assert_allclose(mean, ours[0], atol=1e-9)
        assert np.ptp(evidence - ours[2]) < 1e-8
    times = nanoseconds(calls, count)
    name = f"one of {count:,} fits, n = {n}, k = {k}, p = {p}"
    limit = 1e9 * harness.time_at_limit(X.size + Y.size, 0) / count
    table.add(name, {key: times[key] for key in ("conjugant", "NumPy")}, 5, limit)
    table.add("the same", {key: times[key] for key in ("conjugant", "Numba")}, 1, limit)


def time_stream(table: Table, k: int, p: int) -> None:
    (X, Y), model = simulate(100_000, k, p), conjugate(k, p)
    rows, empty = list(zip(X[:500], Y[:500], strict=True)), model.update(X[:0], Y[:0])

    def ours() -> None:
        fit = empty
        for x, y in rows:
            fit = fit.update(x, y)
            fit.log_evidence()

    def theirs(direct: bool) -> None:
        gram = np.eye(k + p)
        for t, (x, y) in enumerate(rows):
            peers.one_row(gram, x, y, DF + t + 1, direct)

    calls: dict[str, Call] = {"conjugant": ours, "NumPy": partial(theirs, False)}
    times = nanoseconds(calls | {"NumPy: LAPACK": partial(theirs, True)}, len(rows))
    table.add(f"one row a call, with evidence, k = {k}, p = {p}", times, 3)
    calls = {
        "conjugant": lambda: model.filter(X, Y).log_predictive,
        "Numba": partial(peers.loops(k, p)["series"], X, Y, DF),
    }
    gaps = np.cumsum(calls["conjugant"]()) - calls["Numba"]()
    assert abs(np.diff(gaps[1000:], 2)).max() < 0.01  # they differ by a smooth function of n
    table.add(f"a row of a whole series, k = {k}, p = {p}", nanoseconds(calls, len(X)))


def time_draws(table: Table, k: int, p: int, count: int = 5000) -> None:
    fit = conjugate(k, p).update(*simulate(100, k, p))
    joint = fit.joint
    rows, scale = np.linalg.cholesky(joint.row_cov), np.linalg.cholesky(joint.scale)
    calls: dict[str, Call] = {
        "conjugant": lambda: fit.sample(count, rng=rng).values(),
        "NumPy": partial(peers.joint_draws, rng, count, joint.loc, rows, float(joint.df), scale),
    }
    for ours, theirs in zip(*(call() for call in calls.values()), strict=True):
        np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.1)
    table.add(f"a joint posterior draw, k = {k}, p = {p}", nanoseconds(calls, count))


def time_gibbs(table: Table, n: int, k: int, p: int, draws: int) -> None:
    X, Y = simulate(n, k, p)
    coef = cj.MatrixNormal(np.zeros((k, p)), np.eye(k), np.eye(p))
    model = cj.Regression(coef, cj.InverseWishart(DF, np.eye(p)), intercept=False)
    gibbs = partial(peers.loops(k, p)["gibbs"], rng, X, Y, DF, draws + 250)
    calls: dict[str, Call] = {
        "conjugant": partial(model.sample, X, Y, draws=draws, rng=rng),
        "Numba": lambda: [gibbs() for _ in range(4)],
    }
    chains = [np.stack(parts)[:, 250:] for parts in zip(*calls["Numba"](), strict=True)]
    results = [calls["conjugant"](), cj.Draws(dict(zip(("coef", "cov"), chains, strict=True)))]
    for name in ("coef", "cov"):
        ours, theirs = (result[name].std((0, 1)) for result in results)
        np.testing.assert_allclose(ours, theirs, rtol=0.15)
    sizes = [np.mean([ess.mean() for ess in result.ess().values()]) for result in results]
    times = {
        key: t / size for (key, t), size in zip(nanoseconds(calls, 1).items(), sizes, strict=True)
    }
    table.add(f"an effective Gibbs draw, n = {n}, k = {k}, p = {p}, 4 × {draws:,}", times)


ROWS: list[tuple[Callable[..., None], tuple[int, ...]]] = [
    (time_long_fit, (10**6, 20, 10)),
    (time_long_fit, (10**7, 3, 2)),
    (time_long_fit, (30_011, 13, 1)),
    (time_small_fits, (50, 4, 3)),
    (time_small_fits, (23, 7, 2)),
    (time_stream, (10, 5)),
    (time_stream, (3, 2)),
    (time_draws, (10, 5)),
    (time_draws, (3, 7)),
    (time_gibbs, (500, 5, 4, 1000)),
    (time_gibbs, (500, 5, 4, 10_000)),
    (time_gibbs, (77, 11, 3, 10_000)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="long_fit, small_fits, stream, draws or gibbs")
    options = parser.parse_args()
    cj.show_config()
    table = Table("ns", ["NumPy", "Numba"])
    for function, sizes in ROWS:
        if options.only in function.__name__:
            function(table, *sizes)
    table.close()


if __name__ == "__main__":
    main()
