"""Every public operation, each beside SciPy, a library, or the plain NumPy that a user would write.

All data is simulated. The baselines check nothing.
"""

import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.stats
from arviz_stats.base import array_stats
from scipy import linalg
from sklearn.decomposition import FastICA
from sklearn.linear_model import BayesianRidge

import conjugant as cj
import mixtures
from conjugant.sklearn import BayesianICA, BayesianRegressor
from harness import Array, Call, spd
from model_peers import joint_draws, normal_equations

stats: Any = scipy.stats
rng = np.random.default_rng(0)


class Operation(NamedTuple):
    name: str
    ours: Call
    peer: str
    theirs: Call
    values: int = 0  # that must be read or written
    multiply_adds: float = 0


def scalars(n: int) -> Iterator[Operation]:
    x, u = rng.uniform(0.1, 0.9, (2, n))
    for name, d, peer in [
        ("Normal", cj.Normal(1, sd=2), stats.norm(1, 2)),
        ("StudentT", cj.StudentT(4.5, scale=2), stats.t(4.5, 0, 2)),
        ("Gamma", cj.Gamma(2.5, scale=2), stats.gamma(2.5, 0, 2)),
        ("InverseGamma", cj.InverseGamma(5.5, scale=2), stats.invgamma(5.5, 0, 2)),
        ("GeneralizedBeta", cj.GeneralizedBeta(2.5, 3), stats.beta(2.5, 3, -1, 2)),
    ]:
        yield Operation(
            f"{name}.logpdf", lambda: d.logpdf(x), "SciPy", lambda: peer.logpdf(x), 2 * n
        )
        yield Operation(f"{name}.cdf", lambda: d.cdf(x), "SciPy", lambda: peer.cdf(x), 2 * n)
        yield Operation(f"{name}.icdf", lambda: d.icdf(u), "SciPy", lambda: peer.ppf(u), 2 * n)
        yield Operation(
            f"{name}.sample", lambda: d.sample(n, rng=rng), "SciPy", lambda: peer.rvs(n, rng), n
        )
    shapes = 3 + x
    yield Operation(
        "Gamma(...)", lambda: cj.Gamma(shapes, scale=2), "SciPy", lambda: stats.gamma(shapes, 0, 2)
    )
    g, frozen = cj.Gamma(shapes, scale=2), stats.gamma(shapes, 0, 2)
    yield Operation("Gamma.variance", g.variance, "SciPy", frozen.var, 2 * n)
    yield Operation("Gamma.entropy", g.entropy, "SciPy", frozen.entropy, 2 * n)
    yield Operation(
        "Gamma.interval", lambda: g.interval(0.9), "SciPy", lambda: frozen.interval(0.9)
    )


def matrices(p: int, n: int) -> Iterator[Operation]:
    S, T, m, df = spd(rng, p), spd(rng, p), rng.normal(size=p), p + 5.0
    M, U, x = rng.normal(size=(3, p)), spd(rng, 3), rng.normal(size=(n, p))
    few = max(n // p, 1)
    families: list[tuple[str, Call, Call, int, float]] = [
        (
            "MultivariateNormal",
            lambda: cj.MultivariateNormal(m, S),
            lambda: stats.multivariate_normal(m, S),
            n,
            p * p / 2,
        ),
        (
            "MultivariateT",
            lambda: cj.MultivariateT(5, m, S),
            lambda: stats.multivariate_t(m, S, 5),
            n,
            p * p / 2,
        ),
        (
            "MatrixNormal",
            lambda: cj.MatrixNormal(M, U, S),
            lambda: stats.matrix_normal(M, U, S),
            n,
            1.5 * p * p,
        ),
        (
            "MatrixT",
            lambda: cj.MatrixT(5, M, U, S),
            lambda: stats.matrix_t(M, U, S, 5),
            few,
            1.5 * p * p,
        ),
        ("Wishart", lambda: cj.Wishart(df, S), lambda: stats.wishart(df, S), few, p**3 / 6),
        (
            "InverseWishart",
            lambda: cj.InverseWishart(df, S),
            lambda: stats.invwishart(df, S),
            few,
            p**3 / 3,
        ),
    ]
    for name, ours, theirs, count, work in families:
        d, peer = ours(), theirs()
        points = d.sample(count, rng=rng)
        own, cost = points.T if "Wishart" in name else points, (points.size, count * work)
        yield Operation(f"{name}(...)", ours, "SciPy", theirs, p * p, p**3 / 6)
        yield Operation(
            f"{name}.logpdf", lambda: d.logpdf(points), "SciPy", lambda: peer.logpdf(own), *cost
        )
        yield Operation(
            f"{name}.sample",
            lambda: d.sample(count, rng=rng),
            "SciPy",
            lambda: peer.rvs(count, rng),
            *cost,
        )
    yield Operation("InverseWishart.mean", d.mean, "SciPy", peer.mean, p * p)
    yield Operation("InverseWishart.variance", d.variance, "SciPy", peer.var, p * p)
    yield Operation("InverseWishart.entropy", d.entropy, "SciPy", peer.entropy)
    normal, other, half = cj.MultivariateNormal(m, S), cj.MultivariateNormal(0 * m, T), p // 2
    left = rng.normal(size=(max(half, 1), p))

    def conditional() -> Any:
        gain = linalg.solve(S[:half, :half], S[:half, half:], assume_a="pos").T
        return stats.multivariate_normal(
            m[half:] - gain @ m[:half], S[half:, half:] - gain @ S[:half, half:]
        )

    def divergence() -> Any:
        root = np.linalg.cholesky(T)
        z = linalg.solve_triangular(root, np.c_[m, np.linalg.cholesky(S)], lower=True)
        return (np.sum(z * z) - p) / 2 - np.log(z[:, 1:].diagonal()).sum()

    yield Operation(
        "marginal",
        lambda: normal.marginal(slice(half, p)),
        "SciPy",
        lambda: stats.multivariate_normal(m[half:], S[half:, half:]),
    )
    if half:
        yield Operation(
            "condition", lambda: normal.condition(slice(half), 0 * m[:half]), "SciPy", conditional
        )
    yield Operation(
        "affine",
        lambda: normal.affine(left=left),
        "SciPy",
        lambda: stats.multivariate_normal(left @ m, left @ S @ left.T),
    )
    yield Operation(
        "interval",
        lambda: normal.interval(0.9),
        "SciPy",
        lambda: stats.norm.interval(0.9, m, np.sqrt(S.diagonal())),
    )
    yield Operation("kl_divergence", lambda: cj.kl_divergence(normal, other), "SciPy", divergence)
    series = cj.MatrixNormal(0 * x, cj.Markov(0.5), S)

    def markov() -> Any:
        return (
            stats.multivariate_normal(None, S)
            .logpdf(np.r_[x[:1], (x[1:] - 0.5 * x[:-1]) / 0.75**0.5])
            .sum()
        )

    yield Operation("Markov rows, logpdf", lambda: series.logpdf(x), "SciPy", markov, x.size)


def regressions(n: int, k: int, p: int) -> Iterator[Operation]:
    rng = np.random.default_rng(0)  # the same data in every run, since its condition sets the cost
    X = rng.normal(size=(n, k))
    Y = X @ rng.normal(size=(k, p)) + rng.normal(size=(n, p))
    prior = cj.MatrixNormalInverseWishart(np.zeros((k, p)), np.eye(k), p + 2, np.eye(p))
    model = cj.Regression(prior=prior, intercept=False)
    fit, (loc, root, _) = model.update(X, Y), normal_equations(X, Y, p + 2)
    rows, scale, df = np.linalg.inv(root[:k, :k]).T, root[k:, k:], n + 3.0
    size, work, count = X.size + Y.size, n * (k + p) ** 2 / 2, 1 + 50_000 // (k * p)

    def intervals() -> Any:
        spread = np.sqrt(np.outer(np.square(rows).sum(1), np.square(scale).sum(1)) / df)
        return stats.t.interval(0.9, df, loc, spread)

    def predictive() -> Any:
        spread = np.sqrt(np.outer(1 + np.square(X @ rows).sum(1), np.square(scale).sum(1)) / df)
        reach = stats.t.ppf(0.95, df) * spread
        return (mean := X @ loc) - reach, mean + reach

    def loo() -> Any:
        kept = 1 - np.square(X @ rows).sum(1)
        white = linalg.solve_triangular(scale, (Y - X @ loc).T, lower=True)
        return p / 2 * np.log(kept) + (n + p + 1) / 2 * np.log1p(-np.square(white).sum(0) / kept)

    def summary() -> Any:
        return intervals(), stats.invgamma.interval(0.9, df / 2, 0, np.square(scale).sum(1) / 2)

    def markov() -> Any:
        x, y = (np.r_[a[:1], (a[1:] - 0.5 * a[:-1]) / 0.75**0.5] for a in (X, Y))
        return normal_equations(x, y, p + 2)

    serial = cj.Regression(prior=prior, row_cov=cj.Markov(0.5), intercept=False)
    names = [f"c{j}" for j in range(k + p)]
    frame = pd.DataFrame(np.c_[X, Y], columns=names)
    left, right = frame[names[:k]], frame[names[k:]]
    yield Operation(
        "update and coef",
        lambda: model.update(X, Y)["coef"],
        "NumPy",
        lambda: normal_equations(X, Y, p),
        size,
        work,
    )
    yield Operation(
        "update, Markov rows", lambda: serial.update(X, Y)["coef"], "NumPy", markov, size, work
    )
    yield Operation(
        "update, data frames",
        lambda: model.update(left, right)["coef"],
        "NumPy",
        lambda: normal_equations(left.to_numpy(), right.to_numpy(), p),
        size,
        work,
    )
    yield Operation("coef.interval", lambda: fit["coef"].interval(0.9), "SciPy", intervals)
    yield Operation(
        "predictive.interval", lambda: fit.predictive(X).interval(0.9), "SciPy", predictive, size
    )
    yield Operation("loo", fit.loo, "NumPy", loo, size, work)
    yield Operation("Fit.summary", fit.summary, "SciPy", summary)
    yield Operation(
        "Fit.sample",
        lambda: fit.sample(count, rng=rng),
        "NumPy",
        lambda: joint_draws(rng, count, loc, rows, df, scale),
        count * p * (k + p),
    )
    yield Operation(
        "merge", lambda: fit.merge(fit), "NumPy", lambda: np.linalg.qr(np.r_[root.T, root.T], "r")
    )
    yield Operation(
        "pickle",
        lambda: pickle.loads(pickle.dumps(fit)),
        "NumPy",
        lambda: pickle.loads(pickle.dumps((X, Y, root))),
    )
    ours, theirs = BayesianRegressor().fit(X, Y[:, 0]), BayesianRidge().fit(X, Y[:, 0])
    yield Operation(
        "BayesianRegressor.fit",
        lambda: ours.fit(X, Y[:, 0]),
        "BayesianRidge",
        lambda: theirs.fit(X, Y[:, 0]),
    )
    yield Operation(
        "BayesianRegressor.predict",
        lambda: ours.predict(X, True),
        "BayesianRidge",
        lambda: theirs.predict(X, True),
    )


def diagnostics(count: int, length: int) -> Iterator[Operation]:
    values = rng.normal(size=(4, length, count))
    draws, axes = cj.Draws({"x": values}), {"chain_axis": 0, "draw_axis": 1}

    def both() -> Array:
        return np.array([array_stats.rhat(values, **axes), array_stats.ess(values, **axes)])

    yield Operation(
        "convergence check", lambda: cj.Draws({"x": values}), "arviz-stats", both, values.size
    )
    yield Operation(
        "rhat and ess", lambda: (draws.rhat(), draws.ess()), "arviz-stats", both, values.size
    )


def separations(n: int, m: int) -> Iterator[Operation]:
    x = mixtures.mix(rng, rng.laplace(size=(n, m)), m, 30)[0]
    ours, theirs = BayesianICA(m, random_state=0).fit(x), FastICA(m, random_state=0).fit(x)
    yield Operation("BayesianICA.fit", lambda: ours.fit(x), "FastICA", lambda: theirs.fit(x))
    yield Operation(
        "BayesianICA.transform",
        lambda: ours.transform(x),
        "FastICA",
        lambda: theirs.transform(x),
        2 * x.size,
    )


def studies(replicates: int) -> Iterator[Operation]:
    def function(rng: np.random.Generator) -> dict[str, float]:
        return {"x": rng.random()}

    def loop() -> Array:
        return np.array(
            [function(child)["x"] for child in np.random.default_rng(0).spawn(replicates)]
        )

    yield Operation(
        "run_study", lambda: cj.run_study(function, {}, replicates, rng=0), "NumPy", loop
    )


# For each group, the names of its sizes, and a tiny, a usual and a ten-times value of them.
GROUPS: list[tuple[Any, str, list[tuple[int, ...]]]] = [
    (scalars, "n", [(1,), (10_000,), (100_000,)]),
    (matrices, "p n", [(1, 2), (1, 1000), (10, 1000), (10, 10_000), (500, 1000)]),
    (
        regressions,
        "n k p",
        [(10, 1, 1), (10_000, 10, 3), (100_000, 10, 3), (2000, 500, 10), (2000, 10, 500)],
    ),
    (diagnostics, "scalars draws", [(1, 1000), (20, 1000), (200, 1000)]),
    (separations, "n sources", [(200, 2), (8000, 3), (80_000, 3)]),
    (studies, "replicates", [(10,), (1000,), (10_000,)]),
]
