"""The default prior of a covariance, where there are many responses for the rows."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from checks import assert_close, normals, regression_data

pytestmark = pytest.mark.any_level
DEFAULT, VAGUE = cj.MultivariateNormalModel(), cj.MultivariateNormalModel(cov="vague")
X, Y = regression_data(20, 2, 10)


def coverage(model, n, p, rho):
    rng = np.random.default_rng(n)
    sd = np.geomspace(1e-3, 1e3, p)
    z = np.sqrt(1 - rho) * rng.normal(size=(300, n, p)) + np.sqrt(rho) * rng.normal(
        size=(300, n, 1)
    )
    low, high = model.update(z * sd)["cov"].diagonal().interval(0.95)
    return np.mean((low < sd**2) & (sd**2 < high))


@pytest.mark.parametrize("rho", [0, 0.9])
@pytest.mark.parametrize(("n", "p"), [(3, 3), (6, 10), (20, 10), (51, 10), (60, 30), (10, 30)])
def test_the_intervals_of_variances_cover(n, p, rho):
    assert coverage(DEFAULT, n, p, rho) > 0.84


def test_the_vague_priors_intervals_do_not():
    assert coverage(VAGUE, 60, 30, 0) < 0.2


def test_strong_correlations_are_kept_and_chance_ones_shrunk():
    common, own = normals(40, 1), np.random.default_rng(1).normal(size=(40, 20))
    for data, kept in [(common + 0.05 * own, (0.99, 1)), (own, (0.6, 0.75))]:
        scale, scatter = DEFAULT.update(data)["cov"].scale, 39 * np.cov(data.T)
        assert kept[0] < scatter[0, 0] / scale[0, 0] < kept[1]


def test_the_strength_is_the_posterior_mean_of_its_logarithm():
    y, m = Y[:8, :4], 7
    scatter = mp.matrix(m * np.cov(y.T))
    variances = mp.diag([scatter[j, j] / m for j in range(4)])

    def evidence(b):
        df = b + 3
        gammas = mp.fprod(mp.gamma((df + m - j) / 2) / mp.gamma((df - j) / 2) for j in range(4))
        return (
            gammas
            * mp.det(b * variances) ** (df / 2)
            / mp.det(b * variances + scatter) ** ((df + m) / 2)
        )

    grid = [mp.mpf(b) for b in m / 2 * np.geomspace(1e-4, 1, 33)]
    expected = mp.exp(sum(evidence(b) * mp.log(b) for b in grid) / sum(map(evidence, grid)))
    assert_close(cj.priors.shrinkage(y).df - 3, float(expected), 1e-10)
    assert_close(cj.priors.shrinkage(y, strength=2).scale, np.diag(2 * y.var(0, ddof=1)), 1e-13)


def test_the_default_is_the_named_prior_in_every_verb():
    default, named = cj.Regression(), cj.Regression(cov=cj.priors.shrinkage(X, Y))
    fit, expected = default.update(X, Y), named.update(X, Y)
    streamed = (
        default.update(X[:2], Y[:2]).update(X[2:9], Y[2:9]).merge(default.update(X[9:], Y[9:]))
    )
    for each in (fit, streamed, pickle.loads(pickle.dumps(fit)), default.filter(X, Y).select(-1)):
        for name in ("coef", "cov"):
            assert_close(each[name].variance(), expected[name].variance(), 1e-9)
    assert_close(fit.loo(), expected.loo(), 1e-9)
    assert_close(fit.predictive(X).logpdf(Y), expected.predictive(X).logpdf(Y), 1e-10)
    assert_close(default.find_map(X, Y)["cov"], named.find_map(X, Y)["cov"], 1e-10)
    draws = default.sample(X, Y, draws=5, rng=0)
    assert_close(draws["cov"], named.sample(X, Y, draws=5, rng=0)["cov"], 1e-9)
    for text in (repr(fit), str(fit.summary()), str(draws.summary())):
        assert "shrinkage" in text


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "gaps"),
    [
        ({"coef": cj.MatrixNormal(np.zeros((2, 12)), np.eye(2), np.eye(12))}, 0),
        ({"row_cov": cj.Markov(cj.Uniform(-0.5, 0.5))}, 0),
        ({}, 0.2),
    ],
)
def test_samplers_do_not_inflate_the_variances(options, gaps):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(24, 2)), rng.normal(size=(24, 12))
    y[rng.random(y.shape) < gaps] = np.nan
    draws = cj.Regression(**options).sample(x, y, draws=200, rng=0)
    assert 0.8 < np.median(draws["cov"].diagonal(0, -2, -1)) < 1.25
    assert "shrinkage" in " ".join(draws.notes)


def test_matrices_do_not_inflate_the_variances():
    x = np.random.default_rng(3).normal(size=(200, 7, 3, 12))
    fit = cj.MatrixNormalModel(row_cov=np.eye(3)).update(x)
    assert 0.9 < np.median(fit["col_cov"].diagonal().median()) < 1.1


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(10, 20, 3), (10, 3, 20), (4, 8, 8)])
def test_matrices_with_both_covariances_left_out(shape):
    x = 5 * np.random.default_rng(4).normal(size=shape)
    draws = cj.MatrixNormalModel().sample(x, draws=200, rng=0)
    rows, cols = (draws[name].diagonal(0, -2, -1) for name in ("row_cov", "col_cov"))
    assert 0.8 < np.median(rows[..., None] * cols[..., None, :]) / 25 < 1.25
    assert abs(np.linalg.det(draws["row_cov"]) - 1).max() < 1e-9
    assert "shrinkage" in " ".join(draws.notes)


def test_enough_rows_keep_the_vague_prior_item_by_item():
    y = normals(70, 10)
    fits = DEFAULT.update(y, by=np.arange(70) >= 15)
    assert_close(fits["cov"].scale[0], DEFAULT.update(y[:15])["cov"].scale, 1e-10)
    assert_close(fits["cov"].scale[1], VAGUE.update(y[15:])["cov"].scale, 1e-12)
    assert DEFAULT.update(y[15:]).notes == ()


@pytest.mark.parametrize("options", [{}, {"window": 12}, {"forget": 0.9}])
def test_a_filter_scores_each_row_under_the_prior_before_it(options):
    y = normals(30, 6)
    filtered, forget = DEFAULT.filter(y, **options), options.get("forget", 1)
    for t in (3, 9, 14, 29):
        rows = y[max(t - options.get("window", t), 0) : t]
        before = DEFAULT.update(rows, counts=forget ** np.arange(len(rows), 0, -1.0))
        assert_close(filtered.log_predictive[t], before.predictive().logpdf(y[t]), 1e-9)


def test_what_the_default_cannot_give():
    fit = cj.Regression().update(X, Y)
    assert (
        fit.test([0, 1, 0]).p_value
        == cj.Regression(cov="vague").update(X, Y).test([0, 1, 0]).p_value
    )
    with pytest.raises(ValueError, match="scaled to these data"):
        cj.log_bayes_factor(fit, fit)
    constant = np.c_[Y, np.full(20, 3.0)]
    for call in (lambda: DEFAULT.update(constant)["cov"], lambda: cj.priors.shrinkage(constant)):
        with pytest.raises(ValueError, match="response 10 is constant"):
            call()


@pytest.mark.parametrize("data", [(Y[:, 0],), (pd.DataFrame(Y[:, :3]).add_prefix("y"),), (X, Y)])
def test_a_weight_leaves_the_mean_of_a_prior_from_data(data):
    whole, light = cj.priors.from_data(*data), cj.priors.from_data(*data, weight=0.05)
    assert light.labels == whole.labels
    for one, two in zip(whole.marginals(), light.marginals(), strict=True):
        assert_close(two.mean(), one.mean(), 1e-12)
    assert_close(light.marginals()[0].variance(), 20 * whole.marginals()[0].variance(), 1e-10)
