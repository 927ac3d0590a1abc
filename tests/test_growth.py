"""The shortcuts that keep work in step with the job give the answers of the long way round."""

import pickle
import subprocess
import sys
import textwrap
from functools import reduce

import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, regression_data, spd, with_ones, z_of_mean
from conjugant.dependence.intraclass import Groups
from conjugant.inference import blockwise

KINDS = [cj.Markov, cj.Intraclass]


def assert_same(fit, expected, tolerance=1e-9):
    assert_close(fit.relative_log_evidence(), expected.relative_log_evidence(), tolerance)
    for name, draws in expected.sample(2, rng=0).items():
        assert_close(fit.sample(2, rng=0)[name], draws, tolerance)


def assert_moments(draws, exact):
    """Of nearly independent draws (count, size) of a multivariate normal."""
    white = np.linalg.solve(np.linalg.cholesky(exact.cov), (draws - exact.mean()).T).T
    assert z_of_mean(white, 0) < Z_LIMIT
    assert_close(np.cov(white.T), np.eye(white.shape[1]), 0.06)


# Streams of groups.


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("label", [int, str])
def test_a_stream_of_old_and_new_groups_is_one_update(kind, label):
    (X, Y), model = regression_data(200, 2, 2), cj.Regression(row_cov=kind(0.4))
    groups = np.random.default_rng(0).integers(70, size=200).astype(label)
    fits = [model.update(X[:10], Y[:10], groups=groups[:10])]
    for rows in np.arange(10, 200).reshape(-1, 2):
        fits.append(fits[-1].update(X[rows], Y[rows], groups=groups[rows]))
    for step, fit in [(95, pickle.loads(pickle.dumps(fits[95]))), (94, fits[94]), (40, fits[40])]:
        n = 10 + 2 * step
        whole = model.update(X[:n], Y[:n], groups=groups[:n])
        assert_same(fit, whole)
        found, expected = (each.predictive(X[-9:], groups=groups[-9:]) for each in (fit, whole))
        assert_close(found.logpdf(Y[-9:]), expected.logpdf(Y[-9:]), 1e-9)


def test_a_stream_seldom_copies_its_old_groups(monkeypatch):
    copied, joined = [], Groups.joined
    monkeypatch.setattr(
        Groups, "joined", lambda a, b: copied.append(len(a.labels) + len(b.labels)) or joined(a, b)
    )
    (X, Y), fit = regression_data(2, 1, 1, (512,)), cj.Regression(row_cov=cj.Intraclass(0.3))
    for i in range(512):
        fit = fit.update(X[i], Y[i], groups=[i, i])
    assert fit.n == 1024
    assert sum(copied) < 2 * 512 * np.log2(512)


def test_a_stream_refuses_at_once():
    X, Y = regression_data(60, 1, 1)
    model, groups = cj.Regression(row_cov=cj.Markov(0.3)), np.arange(60) // 2
    parts = [model.update(X[i], Y[i], groups=groups[i]) for i in np.arange(60).reshape(-1, 2)]
    merged = reduce(cj.Fit.merge, parts)
    for part in parts:
        with pytest.raises(ValueError, match="no meaning"):
            merged.merge(part)
    with pytest.raises(TypeError, match="labels like"):
        merged.update(X[:1], Y[:1], groups=["a"])
    assert_same(merged, model.update(X, Y, groups=groups))
    fit = cj.Regression(row_cov=cj.Intraclass(-0.6)).update(X, Y, groups=groups)
    with pytest.raises(ValueError, match="rho"):
        fit.update(X[:1], Y[:1], groups=[0])


# Draws.


@pytest.mark.parametrize("rho", [0.5, -0.1])
def test_many_gaps_in_a_group_follow_the_dense_conditional(rho, monkeypatch):
    monkeypatch.setattr(blockwise, "WORKING_VALUES", 7000)
    (X, Y), coef, cov = regression_data(21, 2, 2), normals(3, 2), spd(2)
    groups, weights = np.r_[np.arange(17) % 2, 1, 5, 0, 1], np.r_[1 + np.arange(17) % 3, [1] * 4]
    y = Y[:17].copy()
    y[[0, 1, 2, 3, 4, 4, 5, 6, 8, 9], [0, 1, 0, 1, 0, 1, 0, 1, 0, 1]] = np.nan
    draws = cj.Regression(coef, cov, cj.Intraclass(rho)).sample(
        X[:17], y, groups=groups[:17], weights=weights[:17], draws=2500, thin=5, rng=0
    )
    new = draws.predictive(X[17:], groups=groups[17:], rng=1)
    rows = np.where(np.eye(21), 1, rho * (groups[:, None] == groups))
    whole = cj.MultivariateNormal(
        (with_ones(X) @ coef).ravel(), np.kron(rows / np.sqrt(np.outer(weights, weights)), cov)
    )
    seen = np.flatnonzero(~np.isnan(y))
    found = np.c_[draws["missing"].reshape(10_000, -1), new.reshape(10_000, -1)]
    assert_moments(found, whole.condition(seen, y.ravel()[seen]))


def test_blocks_of_draws_keep_each_rho_with_its_parameters(monkeypatch):
    monkeypatch.setattr(blockwise, "WORKING_VALUES", 7000)
    X, Y = regression_data(12, 1, 1)
    model = cj.Regression(cov=[[1.0]], row_cov=cj.Markov(cj.Uniform(-0.9, 0.9)))
    draws = model.sample(X, Y, rng=0)
    rho, coef = draws["rho"], draws["coef"]
    given = cj.Regression(cov=[[1.0]], row_cov=cj.Markov(rho)).update(X, Y)["coef"]
    assert z_of_mean(np.square((coef - given.mean()) / given.std()).reshape(-1, 2), 1) < Z_LIMIT
    new, last = draws.predictive(X[:1], rng=1), Y[-1] - with_ones(X[-1:]) @ coef
    noise = (new - with_ones(X[:1]) @ coef)[..., 0, 0] - rho * last[..., 0, 0]
    assert z_of_mean((noise**2 / (1 - rho**2)).reshape(-1, 1), 1) < Z_LIMIT


# Matrices.

MATRICES = 3 + normals(2, 7, 4, 2)
COLUMNS = [None, cj.InverseWishart(4, spd(2)), spd(2)]


def as_regression(x, rows, cols):
    """Of the stacked matrices on each row's place."""
    count, n, p = x.shape
    model = cj.Regression(cov=cols, row_cov=np.kron(np.eye(count), rows), intercept=False)
    return model.update(np.tile(np.eye(n), (count, 1)), x.reshape(-1, p))


@pytest.mark.parametrize("cols", COLUMNS)
@pytest.mark.parametrize("rows", [cj.Markov(0.6, size=4), cj.Covariance.from_precision(spd(4))])
def test_matrices_with_a_vague_mean_are_their_regression(rows, cols):
    x, model = MATRICES[0], cj.MatrixNormalModel(None, rows, cols)
    expected, fewer = (as_regression(each, rows.dense(), cols) for each in (x, x[:-1]))
    last = expected.relative_log_evidence() - fewer.relative_log_evidence()
    for fit in (
        model.update(x),
        model.update(x[:0]).update(x[:1]).merge(model.update(x[1:])),
        model.update(np.r_[x, MATRICES[1]]).remove(MATRICES[1]),
        model.update(MATRICES).select(0),
    ):
        assert_close(fit.relative_log_evidence(), expected.relative_log_evidence(), 1e-10)
        assert_close(fit["mean"].logpdf(x), expected["coef"].logpdf(x), 1e-10)
        assert_close(fit.loo(x)[-1], last, 1e-10)
    assert_close(model.update(x[:-1]).predictive().logpdf(x[-1]), last, 1e-10)
    draws = fit.sample(4000, rng=0)["mean"]
    assert z_of_mean(np.square((draws - x.mean(0)) / expected["coef"].std()), 1).max() < Z_LIMIT


def test_matrices_that_do_not_determine_the_posterior_are_named():
    model, x = cj.MatrixNormalModel(row_cov=cj.Markov(0.5)), MATRICES[0]
    fit = model.update(x)
    for improper, reason in [
        (model.update(x[:0]), "at least one matrix"),
        (fit.remove(x), "at least one matrix"),
        (model.update(x[:1]), "too few"),
        (fit.remove(x[1:]), "too few"),
        (model.update(x[[0] * 7]), "constant"),
    ]:
        with pytest.raises(ValueError, match=reason):
            improper["col_cov"]
    with pytest.raises(ValueError, match="not the fit's"):
        fit.loo(x + 1)


def test_removing_a_far_matrix_is_refused():
    x = np.r_[MATRICES[0], 1e9 + MATRICES[1, :1]]
    with pytest.raises(ValueError, match="cannot remove"):
        cj.MatrixNormalModel(row_cov=cj.Markov(0.5)).update(x).remove(x[-1:])


def test_a_known_covariance_is_pickled_once():
    draws = cj.MatrixNormalModel(row_cov=cj.Markov(0.5)).sample(normals(5, 50, 1), rng=0)
    stored = pickle.dumps(draws)
    assert len(stored) < 1.1 * draws["mean"].nbytes
    assert_close(pickle.loads(stored)["row_cov"][:, :2], draws["row_cov"][:, :2])
    assert_close(
        pickle.loads(stored).log_likelihood(normals(2, 50, 1)),
        draws.log_likelihood(normals(2, 50, 1)),
    )


# Memory.

JOBS = {
    "gaps in 2 groups": """
        y = normal(size=(20_000, 1))
        y[::5] = np.nan
        model = cj.Regression(row_cov=cj.Intraclass(0.3, groups=np.arange(20_000) % 2))
        model.sample(normal(size=(20_000, 1)), y, draws=4, warmup=1)
    """,
    "prediction after gaps": """
        X, y, groups = *normal(size=(2, 20_000, 1)), np.arange(20_000) // 5
        y[::10] = np.nan
        model = cj.Regression(row_cov=cj.Intraclass(0.3))
        model.sample(X, y, groups=groups, draws=4, warmup=1).predictive(X, groups=groups)
    """,
    "a prior on rho": """
        model = cj.Regression(row_cov=cj.Markov(cj.Uniform(0, 1)))
        model.sample(normal(size=(200, 60)), normal(size=200))
    """,
    "prediction under Markov": """
        model = cj.Regression(row_cov=cj.Markov(cj.Uniform(0, 1)))
        model.sample(normal(size=(200, 10)), normal(size=200)).predictive(normal(size=(500, 10)))
    """,
    "tall matrices": """
        fit = cj.MatrixNormalModel(row_cov=cj.Markov(0.5)).update(x := normal(size=(4, 4000, 2)))
        fit.summary(), fit.predictive(), fit.loo(x), fit.sample(5)
    """,
    "draws of matrices": """
        draws = cj.MatrixNormalModel(row_cov=cj.Markov(0.5)).sample(normal(size=(4, 100, 2)))
        draws.predictive(), draws.log_likelihood()
    """,
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.unsanitized
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_memory_stays_near_the_size_of_the_job(job):
    program = [
        "import re, numpy as np, scipy.sparse, conjugant as cj",
        r"peak = lambda: int(re.findall(r'VmHWM:\s+(\d+)', open('/proc/self/status').read())[0])",
        "normal, before = np.random.default_rng(0).normal, peak()",
        textwrap.dedent(job),
        "print((peak() - before) / 1000)",
    ]
    command = [sys.executable, "-c", "\n".join(program)]
    assert float(subprocess.run(command, capture_output=True, check=True).stdout) < 100
