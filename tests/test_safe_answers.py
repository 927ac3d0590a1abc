"""Questions that have a wrong answer near at hand get the right one, or a refusal."""

import copy
import pickle
import weakref

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, normals, regression_data, spd

X, Y = regression_data(40, 2, 2)
PLAIN = cj.Regression()
PROPER = cj.Regression(
    prior=cj.MatrixNormalInverseWishart(np.zeros((3, 2)), np.eye(3), 4, np.eye(2))
)
SERIES = normals(60, 2).cumsum(0)
DESIGN, AHEAD = cj.lagged(SERIES, 2), SERIES[2:]


def stored(value):
    return pickle.loads(pickle.dumps(value))


def row_by_row(x, y):
    fit = PLAIN.update(x[:0], y[:0])
    for row in zip(x, y, strict=True):
        fit = fit.update(*row)
    return fit


FITS = [
    PLAIN.update,
    row_by_row,
    lambda x, y: stored(PLAIN.update(x, y)),
    lambda x, y: PLAIN.update(x, y, forget=0.99),
    lambda x, y: PLAIN.update(x, y).remove(x[:2], y[:2]).with_prior(None),
    lambda x, y: stored(PLAIN.sample(x, y, draws=5, rng=0)),
    lambda x, y: PLAIN.filter(x, y).select(-1),
]


@pytest.mark.parametrize("make", FITS)
def test_only_lags_are_forecast(make):
    assert make(DESIGN, AHEAD).forecast(SERIES[-2:], 3, rng=0).shape[-2:] == (3, 2)
    for x in (normals(58, 4), DESIGN[:, [2, 3, 0, 1]], 2 * DESIGN):
        with pytest.raises(ValueError, match="are no lags"):
            make(x, AHEAD).forecast(SERIES, 3)


def test_shuffled_rows_are_known_by_the_whole_series_and_stacked_ones_by_themselves():
    expected = PLAIN.update(DESIGN, AHEAD).forecast(SERIES, 2, rng=0)
    assert_close(PLAIN.update(DESIGN[::-1], AHEAD[::-1]).forecast(SERIES, 2, rng=0), expected, 1e-9)
    panels = SERIES.reshape(6, 10, 2)
    fit = PLAIN.update(cj.lagged(panels, 1).reshape(-1, 2), panels[:, 1:].reshape(-1, 2))
    assert fit.forecast(panels[0], 2, draws=3).shape == (3, 2, 2)


def test_each_origin_of_a_filter_forecasts_from_its_own_past():
    coef = np.r_[np.zeros((1, 2)), 0.5 * np.eye(2), 0.25 * np.eye(2)]
    filtered = cj.Regression(coef, 1e-30 * np.eye(2)).filter(DESIGN, AHEAD)
    paths = filtered.forecast(SERIES, 1, draws=1, rng=0)
    assert_close(paths[0, :, 0], 0.5 * SERIES[2:] + 0.25 * SERIES[1:-1], 1e-12)


def test_origins_never_share_the_end_of_the_series():
    filtered = PLAIN.filter(DESIGN, AHEAD)
    paths = filtered.forecast(SERIES, 1, draws=2, rng=0)
    np.testing.assert_array_equal(np.isfinite(paths).all((0, 2, 3)), filtered.proper)
    with pytest.raises(ValueError, match="each needs its own history"):
        filtered.select(filtered.proper).forecast(SERIES, 1)


def test_one_groups_fit_forecasts():
    fits = PLAIN.update(DESIGN, AHEAD, by=np.arange(58) // 29)
    assert fits.select(0).forecast(SERIES[:31], 2, draws=3).shape == (3, 2, 2)


def test_forgetting_carries_on():
    first, whole = (PROPER.update(X[:n], Y[:n], forget=0.9) for n in (10, 40))
    for fit in (first, stored(first), PROPER.filter(X[:10], Y[:10], forget=0.9).select(-1)):
        later = fit.update(X[10], Y[10]).update(X[11:], Y[11:])
        assert_close(later["coef"].mean(), whole["coef"].mean(), 1e-12)
    stopped = first.update(X[10:], Y[10:], forget=1).update(X[0], Y[0])
    assert_close(stopped.n, first.n + 31, 1e-14)
    for fit in (whole, stopped, PROPER.update(X, Y).merge(first), first.with_prior(PROPER.prior)):
        with pytest.raises(ValueError, match="no marginal likelihood"):
            fit.log_evidence()
    with pytest.raises(TypeError, match="as counts="):
        whole.remove(X[-1], Y[-1])


@pytest.mark.parametrize("options", [{"forget": 0.9}, {"window": 7}, {"window": 12, "forget": 0.8}])
@pytest.mark.parametrize("rho", [None, 0.5])
def test_a_filters_scores_are_the_same_in_stretches(options, rho, monkeypatch):
    if rho:
        options = {"window": options.get("window")}
    model = cj.Regression(prior=PROPER.prior, row_cov=rho and cj.Markov(rho))
    expected = model.filter(X, Y, **options).log_predictive
    monkeypatch.setattr(cj.inference.filtering, "MOST_VALUES_AT_ONCE", 1)
    assert_close(model.filter(X, Y, **options).log_predictive, expected, 1e-11)


def test_new_rows_have_the_variance_of_a_known_matrix():
    scaled, expected = cj.Regression(row_cov=100 * np.eye(40)), PLAIN.update(X, Y)
    for joint in (False, True):
        d = scaled.update(X, Y).predictive(X[:3], joint=joint)
        assert_close(d.variance(), expected.predictive(X[:3], joint=joint).variance(), 1e-12)
    draws = [
        model.sample(X, Y, draws=9, rng=0).predictive(X[:3], rng=1) for model in (scaled, PLAIN)
    ]
    assert_close(*draws, 1e-9)
    variances = np.arange(1.0, 41)
    uneven = cj.Regression(row_cov=np.diag(variances)).update(X, Y)
    with pytest.raises(TypeError, match="row_variance="):
        uneven.predictive(X[:3])
    # The evidence grows by a further row's predictive density.
    model = cj.Regression(prior=PROPER.prior, row_cov=np.diag(variances[:39]))
    fit = model.update(X[:39], Y[:39])
    gain = PROPER.update(X, Y, weights=1 / variances).log_evidence() - fit.log_evidence()
    assert_close(fit.predictive(X[39], row_variance=40).logpdf(Y[39]), gain, 1e-11)


KINDS = [
    (None, {}),
    (None, {"weights": np.arange(1, 41)}),
    (cj.Markov(0.3), {}),
    (cj.Intraclass(0.3, groups=np.arange(40) // 4), {}),
    (spd(40), {}),
]


@pytest.mark.parametrize(("row_cov", "options"), KINDS)
@pytest.mark.parametrize(("other_cov", "other_options"), KINDS)
def test_one_rule_for_bayes_factors(row_cov, options, other_cov, other_options):
    def pair(prior, x, y):
        first = cj.Regression(prior=prior, row_cov=row_cov).update(X, Y, **options)
        return first, cj.Regression(prior=prior, row_cov=other_cov).update(x, y, **other_options)

    a, b = pair(PROPER.prior, X**2, Y)
    assert_close(cj.log_bayes_factor(a, b) + b.log_evidence(), a.log_evidence(), 1e-13)
    assert np.isfinite(cj.log_bayes_factor(*pair(None, X, Y)))
    for wrong in (pair(PROPER.prior, X, 2 * Y), pair(None, 1e6 * X, Y)):
        with pytest.raises(ValueError, match="the same responses"):
            cj.log_bayes_factor(*wrong)


def test_bayes_factors_of_matrices_and_of_a_uniform_variance():
    x, cols = normals(6, 4, 2), cj.InverseWishart(4, np.eye(2))
    a, b = (
        cj.MatrixNormalModel(np.full((4, 2), mean), cj.Markov(rho), cols).update(x)
        for mean, rho in [(0.0, 0.5), (1.0, -0.5)]
    )
    assert_close(cj.log_bayes_factor(a, b), a.log_evidence() - b.log_evidence(), 1e-13)
    bounded = cj.NormalModel(0.0, variance=cj.Uniform(0, 10)).update(Y[:, 0])
    with pytest.raises(ValueError, match="share their vague part"):
        cj.log_bayes_factor(bounded, cj.NormalModel(0.0).update(Y[:, 0]))


@pytest.mark.parametrize("seed", range(20))
def test_the_mode_where_the_prior_conflicts_with_some_coefficients(seed):
    """With one response, the profile over the variance is the oracle."""
    rng, n = np.random.default_rng(seed), 12
    x, y = np.linalg.qr(rng.normal(size=(n, 3)))[0], 0.01 * rng.normal(size=n)
    centre = np.array([1.0, 30, 1000])
    sd = centre / rng.uniform(6, 16, 3)
    prior = cj.MultivariateNormal(centre, np.diag(sd**2))
    found = cj.Regression(prior, intercept=False).find_map(x, y)["cov"][0, 0]

    def profile(v):
        rest, gaps = y @ y - np.sum((x.T @ y) ** 2), (x.T @ y - centre) ** 2
        return -(n + 2) * np.log(v) - rest / v - (gaps / np.add.outer(v, sd**2)).sum(-1)

    assert profile(found) > profile(np.geomspace(1e-6, 1e7, 5000)).max() - 1e-9


@pytest.mark.parametrize("noise", [0.01, 0.2, 1])
def test_each_response_settles_its_own_conflict(noise):
    """The oracle is the profile over the two means, on a grid."""
    y = noise * np.random.default_rng(0).normal(size=(12, 2))
    sd, inverse = np.array([0.2, 2.0]), np.linalg.inv(np.cov(y.T, ddof=0))
    prior = cj.MultivariateNormal([10.0, 10], np.diag(sd**2))
    found = cj.MultivariateNormalModel(prior).find_map(y)["mean"]

    def profile(mean):
        gap = mean - y.mean(0)
        return -15 * np.log1p((gap @ inverse * gap).sum(-1)) - (((mean - 10) / sd) ** 2).sum(-1)

    grid = np.stack(np.meshgrid(*[np.linspace(-1, 11, 601)] * 2), -1)
    assert profile(found) > profile(grid).max() - 1e-6


@pytest.mark.parametrize("offset", [0, 1000])
def test_removals_that_leave_ties(offset):
    prior = cj.NormalInverseWishart(np.full(3, offset), 1, 5, np.eye(3))
    model, rng = cj.MultivariateNormalModel(prior=prior), np.random.default_rng(0)
    rows = offset + rng.integers(0, 2, (8, 3)) * 0.3
    fit, is_in = model.update(rows), np.ones(8, bool)
    for i in rng.integers(0, 8, 300):
        fit = fit.remove(rows[i]) if is_in[i] else fit.update(rows[i])
        is_in[i] ^= True
        assert abs(fit.log_evidence() - model.update(rows[is_in]).log_evidence()) < 1e-7


def test_a_removal_is_judged_with_the_prior():
    y = np.r_[np.ones(4), 2.0]
    for model in (
        cj.NormalModel(variance=1.0),
        cj.NormalModel(1.0, variance=cj.InverseGamma(2, scale=1)),
    ):
        rest, expected = model.update(y).remove(y[4:]), model.update(y[:4])
        assert_close(rest.relative_log_evidence(), expected.relative_log_evidence(), 1e-9)
    with pytest.raises(ValueError, match="more than 8 digits"):
        cj.NormalModel().update(y).remove(y[4:])


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e300, -1e18])
@pytest.mark.parametrize("left_out", [1, 3, 300])
def test_a_row_with_the_count_zero_has_no_effect(junk, left_out):
    x, y = (np.r_[np.full((left_out, 2), junk), a + 1e6] for a in (X, Y))
    counts = np.arange(len(y)) >= left_out
    expected = PLAIN.update(X + 1e6, Y + 1e6)
    streamed = expected.update(x[:1], y[:1], counts=0)
    for fit in (PLAIN.update(x, y, counts=counts), streamed):
        assert_close(fit["cov"].scale, expected["cov"].scale, 1e-12)
    assert_close(PLAIN.update(x, y, counts=counts).loo()[left_out:], expected.loo(), 1e-9)
    assert "missing" not in PLAIN.sample(x, y, counts=counts, draws=2)


def test_no_pickle_holds_the_rows():
    matrices = Y.reshape(10, 4, 2)
    of_matrices = cj.MatrixNormalModel(row_cov=np.eye(4))
    fit, draws = PLAIN.update(X, Y), PLAIN.sample(X, Y, draws=5, rng=0)
    for result in (fit, draws, of_matrices.update(matrices), of_matrices.sample(matrices, draws=5)):
        content = pickle.dumps(result)
        assert not any(value.tobytes() in content for value in np.r_[X, Y].ravel())
    with pytest.raises(ValueError, match=r"fit.loo\(X, Y\)"):
        stored(fit).loo()
    assert_close(stored(fit).loo(X, Y), copy.deepcopy(fit).loo(), 1e-14)
    assert_close(stored(draws).log_likelihood(X, Y), draws.log_likelihood(), 1e-14)


def test_a_stream_frees_its_chunks():
    fit, references = cj.MultivariateNormalModel(), []
    for seed in range(3):
        chunk = np.random.default_rng(seed).normal(size=(50_000, 2))
        fit = fit.update(chunk)
        references.append(weakref.ref(chunk))
    del chunk
    assert [each() for each in references] == [None] * 3


def test_masked_and_very_large_labels():
    with pytest.raises(ValueError, match="by has no label for row 2"):
        PLAIN.update(X, Y, by=np.ma.masked_equal(np.arange(40) % 3, 2))
    assert len(PLAIN.update(X, Y, by=[2**63, 2**63 + 1, -1, -1] * 10).index) == 3
