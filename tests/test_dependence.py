"""Weights, groups, gaps and filters with correlated rows, against the same rows' dense matrix."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, regression_data, spd, with_ones, z_of_ranks

N = 18
X, Y = regression_data(N, 2, 2)
W = np.random.default_rng(0).uniform(0.3, 4, N)
GROUPS = np.array(list("abacbbadcaabccbaea"))
PRIOR = cj.MatrixNormalInverseWishart(normals(3, 2), spd(3, 1), 5.5, spd(2, 2))
PRIORS = {
    "conjugate": {"prior": PRIOR},
    "vague": {},
    "known cov": {"coef": cj.MatrixNormal(normals(3, 2), spd(3), spd(2, 5)), "cov": spd(2)},
    "known coef": {"coef": normals(3, 2), "cov": cj.InverseWishart(5, spd(2))},
}
each_prior = pytest.mark.parametrize("priors", PRIORS.values(), ids=PRIORS)


def markov(rho, groups):
    """The dense matrix. Rows are as far apart as they are within their group."""
    same = groups[:, None] == groups
    place = np.tril(same).sum(1)
    return same * rho ** abs(place[:, None] - place)


def intraclass(rho, groups):
    return np.where(np.eye(len(groups)), 1, rho * (groups[:, None] == groups))


ONE = np.zeros(N, dtype=int)
STRUCTURES = {
    "markov": (cj.Markov(-0.6), None, markov(-0.6, ONE)),
    "markov groups": (cj.Markov(0.7), GROUPS, markov(0.7, GROUPS)),
    "intraclass": (cj.Intraclass(0.4), GROUPS, intraclass(0.4, GROUPS)),
    "matrix": (spd(N), None, spd(N)),
}


def given(rows, groups, weights=W):
    return {"weights": weights[rows], "groups": None if groups is None else groups[rows]}


def dense_fit(priors, matrix, rows=slice(None), weights=W, y=Y):
    scaled = matrix / np.sqrt(np.outer(weights, weights))
    return cj.Regression(**priors, row_cov=scaled[rows][:, rows]).update(X[rows], y[rows])


def assert_same(fit, expected, tolerance=1e-10):
    assert_close(fit.posterior.log_evidence(), expected.posterior.log_evidence(), tolerance)
    for name, draws in expected.sample(2, rng=0).items():
        assert_close(fit.sample(2, rng=0)[name], draws, tolerance)


@each_prior
@pytest.mark.parametrize("weights", [W, np.ones(N)], ids=["weighted", "plain"])
@pytest.mark.parametrize("name", STRUCTURES)
def test_a_weight_divides_a_rows_variance(priors, name, weights):
    row_cov, groups, matrix = STRUCTURES[name]
    model, expected = (
        cj.Regression(**priors, row_cov=row_cov),
        dense_fit(priors, matrix, weights=weights),
    )
    fit = pickle.loads(pickle.dumps(model.update(X, Y, **given(slice(None), groups, weights))))
    assert_same(fit, expected)
    assert_close(fit.loo(X, Y, **given(slice(None), groups, weights)), expected.loo(), 1e-9)


@each_prior
@pytest.mark.parametrize("name", ["markov", "markov groups", "intraclass"])
def test_weighted_rows_stream_and_predict(priors, name):
    row_cov, groups, matrix = STRUCTURES[name]
    weights, head, tail = np.r_[W[:12], np.ones(6)], slice(12), slice(12, None)
    first = cj.Regression(**priors, row_cov=row_cov).update(X[head], Y[head], **given(head, groups))
    whole = first.update(X[tail], Y[tail], **given(tail, groups, weights))
    assert_same(whole, dense_fit(priors, matrix, weights=weights))
    d = first.predictive(X[tail], joint=True, groups=given(tail, groups)["groups"])
    gain = whole.relative_log_evidence() - first.relative_log_evidence()
    assert_close(d.logpdf(Y[tail].reshape(d.event_shape)), gain, 1e-10)


def test_weighted_groups_can_be_removed_and_read_from_dask():
    model, tail = cj.Regression(row_cov=cj.Intraclass(0.4)), slice(13, None)
    rest = model.update(X, Y, weights=W, groups=GROUPS).remove(
        X[tail], Y[tail], **given(tail, GROUPS)
    )
    assert_same(rest, dense_fit({}, STRUCTURES["intraclass"][2], slice(13)), 1e-8)
    lazy = cj.Regression(row_cov=cj.Markov(0.7)).update(
        da.from_array(X, 5), Y, weights=W, groups=GROUPS
    )
    assert_same(lazy, dense_fit({}, markov(0.7, GROUPS)))


def test_weighted_markov_rows_keep_their_digits_far_from_the_origin():
    model = cj.Regression(row_cov=cj.Markov(0.7))
    x, y = np.round(64 * X), np.round(64 * Y)
    near, far = (model.update(x + shift, y + shift, weights=W, groups=GROUPS) for shift in (0, 1e8))
    np.testing.assert_allclose(far["cov"].scale, near["cov"].scale, rtol=1e-8)
    assert_close(far["coef"].loc[1:], near["coef"].loc[1:], 1e-8)


def test_series_of_different_groups_merge():
    model, is_a = cj.Regression(row_cov=cj.Markov(0.7)), GROUPS == "a"
    first, second = (model.update(X[rows], Y[rows], groups=GROUPS[rows]) for rows in (is_a, ~is_a))
    assert_same(first.merge(second), model.update(X, Y, groups=GROUPS))
    with pytest.raises(ValueError, match="no meaning for a Markov series"):
        second.merge(second)
    with pytest.raises(TypeError, match="give groups="):
        second.predictive(X)


def test_groups_may_be_a_column_or_an_index_of_several_levels():
    frame = pd.DataFrame({"x": X[:, 0], "y": Y[:, 0], "who": GROUPS, "arm": np.arange(N) % 2})
    expected = cj.Regression(row_cov=cj.Markov(0.7, groups=GROUPS)).update("y ~ x", frame)
    fit = (
        cj.Regression(row_cov=cj.Markov(0.7, groups="who"))
        .update("y ~ x", frame[:9])
        .update(frame[9:])
    )
    assert_same(fit, expected)
    assert_close(
        fit.predictive(frame[:3]).loc, expected.predictive(frame[:3], groups=GROUPS[:3]).loc
    )
    model = cj.Regression(row_cov=cj.Intraclass(0.3))
    joined = model.update("y ~ x", frame, groups=frame["who"] + frame["arm"].astype(str))
    for groups in (frame.set_index(["who", "arm"]).index, ["who", "arm"]):
        assert_same(model.update("y ~ x", frame, groups=groups), joined)


def test_markov_groups_in_a_distribution():
    groups = np.array([0, 0, 0, 1, 2, 2])
    assert_close(cj.Markov(-0.5, groups=groups).dense(), markov(-0.5, groups))
    with pytest.raises(ValueError, match="adjacent"):
        cj.Markov(0.5, groups=GROUPS).dense()


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
@pytest.mark.parametrize("kind", [cj.Markov, cj.Intraclass])
@pytest.mark.parametrize(
    "priors",
    [{"prior": PRIOR}, PRIORS["known cov"] | {"cov": cj.InverseWishart(5, spd(2))}],
    ids=["quadrature", "gibbs"],
)
def test_rho_is_calibrated_under_weights_and_groups_and_not_without_them(kind, priors):
    model = cj.Regression(**priors, row_cov=kind(cj.GeneralizedBeta(3, 1.5, low=0), groups=GROUPS))
    truth = model.simulate(X, 600, rng=0)
    mean = with_ones(X) @ truth["coef"]
    y = mean + (truth["data"] - mean) / np.sqrt(W)[:, None]

    def worst(**options):
        draws = model.sample(X, y, draws=15, chains=1, warmup=60, thin=8, rng=1, **options)
        return max(z_of_ranks(truth[name], draws[name][0]) for name in draws)

    assert worst(weights=W) < Z_LIMIT < min(worst(), worst(weights=W, groups=np.roll(GROUPS, 1)))


@pytest.mark.parametrize("name", ["markov groups", "intraclass"])
def test_imputation_and_prediction_under_weights_follow_the_dense_conditional(name):
    row_cov, groups, matrix = STRUCTURES[name]
    coef, cov, weights, y = normals(3, 2), spd(2), np.r_[W[:-1], 1], Y[:-1].copy()
    y[[3, 15, 15], [0, 0, 1]] = np.nan  # row 15 is the last of the new row's group
    draws = cj.Regression(coef, cov, row_cov).sample(
        X[:-1], y, **given(slice(-1), groups), draws=20_000, rng=0
    )
    found = np.concatenate(
        [draws["missing"], draws.predictive(X[-1], groups=groups[-1:], rng=1)], -1
    )
    whole = cj.MultivariateNormal(
        (with_ones(X) @ coef).ravel(), np.kron(matrix / np.sqrt(np.outer(weights, weights)), cov)
    )
    seen = np.flatnonzero(~np.isnan(y))
    exact = whole.condition(seen, y.ravel()[seen])
    assert abs((found.mean((0, 1)) - exact.mean()) / exact.std()).max() < 0.03
    assert_close(
        np.cov(found.reshape(-1, 5).T) / np.outer(*[exact.std()] * 2),
        exact.cov / np.outer(*[exact.std()] * 2),
        0.03,
    )


# Filters.


@each_prior
@pytest.mark.parametrize("gaps", [[], [0, 7, 8, 15]], ids=["whole", "gaps"])
@pytest.mark.parametrize("name", ["independent", "markov", "markov groups"])
def test_a_filter_is_the_fit_of_the_rows_seen(priors, name, gaps):
    row_cov, groups, matrix = STRUCTURES.get(name, (None, None, np.eye(N)))
    x, y, is_seen = X.copy(), Y.copy(), ~np.isin(np.arange(N), gaps)
    y[gaps], x[gaps[:1]] = np.nan, np.nan
    filtered = cj.Regression(**priors, row_cov=row_cov).filter(x, y, **given(slice(None), groups))
    filtered = pickle.loads(pickle.dumps(filtered))

    def until(t, weights=W):
        return dense_fit(priors, matrix, is_seen & (np.arange(N) <= t), weights)

    assert_close(filtered.n, np.cumsum(is_seen))
    assert not filtered.log_predictive[gaps].any()
    for t in (9, 11, 15, 16):
        assert_same(filtered.select(t), until(t))
        gain = until(t + 1).relative_log_evidence() - until(t).relative_log_evidence()
        assert_close(filtered.log_predictive[t + 1], gain, 1e-9)
    # It goes on from any row, after a gap too.
    rest = slice(16, None)
    assert_same(filtered.select(15).update(X[rest], Y[rest], **given(rest, groups)), until(N))
    labels, ones = given(rest, groups)["groups"], np.r_[W[:16], 1, 1]
    d = filtered.select(slice(14, None)).predictive(X[rest], joint=True, groups=labels)
    gain = until(N, ones).relative_log_evidence() - until(15).relative_log_evidence()
    assert_close(d.logpdf(Y[rest].reshape(d.event_shape))[1], gain, 1e-9)


@pytest.mark.parametrize("window", [1, 2, 7, 99])
def test_a_window_on_markov_rows_is_the_fit_of_its_rows(window):
    model = cj.Regression(prior=PRIOR, row_cov=cj.Markov(0.6))
    filtered = model.filter(X, Y, window=window, weights=W)
    for t in (0, 1, 6, 7, 16):
        rows = slice(max(t + 1 - window, 0), t + 1)
        fit = model.update(X[rows], Y[rows], weights=W[rows])
        assert_same(filtered.select(t), fit)
        gain = fit.update(X[t + 1], Y[t + 1], weights=W[t + 1]).log_evidence() - fit.log_evidence()
        assert_close(filtered.log_predictive[t + 1], gain, 1e-10)


@pytest.mark.parametrize("options", [{"window": 6}, {"forget": 0.9}, {"window": 5, "forget": 0.8}])
def test_time_goes_on_past_a_missing_row(options):
    y, model = Y.copy(), cj.Regression(prior=PRIOR)
    y[10] = np.nan
    rows = slice(13 - options.get("window", 13), 13)
    expected = model.update(
        X[rows], Y[rows], counts=np.arange(N)[rows] != 10, forget=options.get("forget", 1)
    )
    assert_same(model.filter(X, y, **options).select(12), expected)


@pytest.mark.parametrize("rho", [None, 0.5, np.array([[0.2], [-0.5], [0.8]])], ids=str)
@pytest.mark.parametrize("options", [{}, {"window": 6}])
def test_a_filter_takes_a_batch_of_priors(rho, options):
    ys = np.stack([Y, Y[::-1]])

    def filtered(df, rho, y):
        prior = cj.MatrixNormalInverseWishart(PRIOR.loc, PRIOR.row_cov, df, PRIOR.scale)
        return cj.Regression(prior=prior, row_cov=None if rho is None else cj.Markov(rho)).filter(
            X, y, **options
        )

    many, has_rhos = filtered([4.0, 9.0], rho, ys), np.ndim(rho) > 0
    one, item = filtered(9.0, 0.8 if has_rhos else rho, ys[1]), (2, 1) if has_rhos else (1,)
    assert many.batch_shape == many.log_predictive.shape == (*np.shape(rho)[:1], 2, N)
    assert_close(many.log_predictive[item], one.log_predictive, 1e-11)
    assert_close(many["cov"].mean()[item], one["cov"].mean(), 1e-11)
    assert_close(many.predictive(X[0]).loc[item], one.predictive(X[0]).loc, 1e-11)
    assert_same(many.select((*item, 11)).update(X, Y), one.select(11).update(X, Y))


def test_what_a_filter_cannot_do_is_named():
    holed, serial = (
        np.where(np.arange(N)[:, None] == 3, np.nan, Y),
        cj.Regression(row_cov=cj.Markov(0.5)),
    )
    for call, cause in [
        (
            lambda: cj.Regression().filter(X, np.where(Y[3, 1] == Y, np.nan, Y)),
            "miss all of theirs",
        ),
        (lambda: serial.filter(X, holed, window=4), "without missing rows"),
        (lambda: serial.filter(X, Y, forget=0.9), "independent rows"),
        (lambda: cj.Regression(row_cov=cj.Intraclass(0.5)).filter(X, Y), "independent or Markov"),
        (lambda: cj.Regression(row_cov=cj.Markov(cj.Uniform(0, 1))).filter(X, Y), "prior on rho"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
