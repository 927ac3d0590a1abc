import pickle

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, normals, regression_data, spd

X, Y = regression_data(40, 2, 3)
PRIOR = cj.MatrixNormalInverseWishart(normals(3, 3), spd(3, 1), 5.5, spd(3, 2))
MODELS = {
    "conjugate": cj.Regression(prior=PRIOR),
    "vague": cj.Regression(cov="vague"),
    "no intercept": cj.Regression(intercept=False),
    "known cov": cj.Regression(cov=spd(3)),
    "known coef": cj.Regression(coef=normals(3, 3)),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def assert_same(first, second, tolerance=1e-11):
    assert_close(first.posterior.log_evidence(), second.posterior.log_evidence(), tolerance)
    one, two = (fit.predictive(X[:5], row_variance=1).logpdf(Y[:5]) for fit in (first, second))
    assert_close(one, two, tolerance)


@each_model
def test_update_merge_and_remove(model):
    whole, head, tail = model.update(X, Y), model.update(X[:2], Y[:2]), model.update(X[2:], Y[2:])
    assert_same(head.update(X[2:], Y[2:]), whole)
    assert_same(head.merge(pickle.loads(pickle.dumps(tail))), whole)
    assert_same(whole.remove(X[:2], Y[:2]), tail)
    assert_same(whole.remove(X[2:], Y[2:]).merge(tail), whole, 1e-9)
    assert_same(whole.remove(X, Y).update(X[2:], Y[2:]), tail)
    fit = model.update(X[:0], Y[:0])
    for x, y in zip(X, Y, strict=True):
        fit = fit.update(x, y)
    assert_same(fit, whole)
    assert_close(fit.loo(X, Y), head.update(X[2:], Y[2:]).loo(), 1e-10)


def test_groups_update_merge_and_remove():
    groups = np.arange(40) % 7 * (np.arange(40) < 35) + 10 * (np.arange(40) > 37)
    model = cj.Regression(row_cov=cj.Intraclass(0.4))

    def fit(rows):
        return model.update(X[rows], Y[rows], groups=groups[rows])

    whole, head, tail = fit(slice(None)), slice(25), slice(25, None)
    for found, expected in [
        (fit(head).merge(fit(tail)), whole),
        (whole.remove(X[tail], Y[tail], groups=groups[tail]), fit(head)),
    ]:
        assert_close(found.relative_log_evidence(), expected.relative_log_evidence(), 1e-11)
    with pytest.raises(ValueError, match="fewer rows"):
        whole.remove(X[:1], Y[:1], groups=[99])
    with pytest.raises(TypeError, match="give groups="):
        cj.Regression(row_cov=cj.Intraclass(0.4, groups=groups)).update(X, Y).update(X, Y)


@each_model
def test_weights_counts_and_forgetting(model):
    weights, counts = np.random.default_rng(0).uniform(0.2, 5, 40), np.arange(40) % 3
    as_matrix = cj.Regression(**model._state() | {"row_cov": np.diag(1 / weights)})
    assert_same(model.update(X, Y, weights=weights), as_matrix.update(X, Y))
    repeated = [np.repeat(a, counts, axis=0) for a in (X, Y, weights)]
    counted = model.update(X, Y, weights=weights, counts=counts)
    assert_same(counted, model.update(*repeated[:2], weights=repeated[2]))
    assert_close(
        np.repeat(counted.loo(), counts),
        model.update(*repeated[:2], weights=repeated[2]).loo(),
        1e-10,
    )
    discounted = model.update(X, Y, counts=0.9 ** np.arange(40)[::-1])
    assert_same(model.update(X, Y, forget=0.9), discounted)
    assert_same(model.update(X[:7], Y[:7], forget=0.9).update(X[7:], Y[7:], forget=0.9), discounted)


@each_model
@pytest.mark.parametrize(
    ("window", "forget"), [(None, 1), (None, 0.95), (9, 1), (10, 0.9), (100, 1)]
)
def test_filter_is_a_fit_after_every_row(model, window, forget):
    weights = np.linspace(0.5, 2, 40)
    filtered = pickle.loads(
        pickle.dumps(model.filter(X, Y, window=window, forget=forget, weights=weights))
    )
    assert filtered.batch_shape == filtered.log_predictive.shape == (40,)
    assert np.isnan(filtered.log_predictive[0]) == (model is not MODELS["conjugate"])
    for t in (11, 19, 20, 38):
        rows = slice(max(0, t + 1 - (window or 99)), t + 1)
        fit = model.update(X[rows], Y[rows], forget=forget, weights=weights[rows])
        assert_same(filtered.select(t), fit)
        faded = fit.update(X[0], Y[0], counts=0, forget=forget)
        later = faded.update(X[t + 1], Y[t + 1], weights=weights[t + 1], forget=1)
        gain = later.posterior.log_evidence() - faded.posterior.log_evidence()
        assert_close(filtered.log_predictive[t + 1], gain, 1e-10)


def test_one_step_densities_of_long_series_sum_to_the_evidence():
    Xs, Ys = regression_data(2003, 2, 3, (2,))
    model = MODELS["conjugate"]
    assert_close(model.filter(Xs, Ys).log_predictive.sum(-1), model.update(Xs, Ys).log_evidence())
    assert model.filter(X[:0], Y[:0]).log_predictive.shape == (0,)


def test_a_tick_cannot_be_removed_but_leaves_a_window():
    returns = 0.01 * normals(300)
    returns[100] = 999999
    model = cj.NormalModel()
    fit = model.update(returns)
    with pytest.raises(ValueError, match="would cancel"):
        fit.remove(returns[100])
    assert fit.n == 300
    rolling = model.filter(returns, window=50).select(slice(150, None))
    expected = [np.var(returns[t - 49 : t + 1], ddof=1) for t in range(150, 300)]
    np.testing.assert_allclose(rolling["variance"].sigma2, expected, rtol=1e-13)


@pytest.mark.parametrize("size", [1, 10, 100, 1e3, 1e4, 1e5])
def test_remove_is_accurate_or_raises(size):
    Z = normals(30, 3)
    model, outlier = cj.MultivariateNormalModel(), size * normals(1, 3)
    try:
        scatter = model.update(np.r_[outlier, Z]).remove(outlier)["cov"].scale
    except ValueError:
        assert size >= 1e4
    else:
        np.testing.assert_allclose(scatter.diagonal(), 29 * Z.var(0, ddof=1), rtol=1e-8)


def test_a_long_run_of_removals_keeps_its_digits():
    x = 1e6 + normals(3000)
    fit = cj.NormalModel().update(x[:20])
    for new, old in zip(x[20:], x, strict=False):
        fit = fit.update(new).remove(old)
    assert_close(fit["variance"].sigma2, np.var(x[-20:] - 1e6, ddof=1), 1e-10)


def test_misuse_is_refused_and_changes_nothing():
    fit = MODELS["conjugate"].update(X, Y)
    before, series = fit.log_evidence(), cj.Regression(row_cov=cj.Markov(0.5)).update(X, Y)
    for call, cause in [
        (lambda: fit.update(X[:2], Y[:2] * [1, np.inf, 1]), "Y holds inf in row 0, column 1"),
        (lambda: fit.update(X[:, :1], Y), "the fit has 2 and 3"),
        (lambda: fit.update(X, Y, weights=np.arange(40)), "weights must be positive"),
        (lambda: fit.update(X, Y, counts=-1), "not negative"),
        (lambda: fit.update(X, Y, forget=1.5), "at most 1"),
        (lambda: fit.remove(X[:1], Y[:1] + 100), "not among the data"),
        (lambda: fit.merge(MODELS["vague"].update(X, Y)), "same model"),
        (lambda: fit.remove(X[:1], Y[:1]).loo(), "give them all"),
        (lambda: series.remove(X, Y), "Markov"),
        (lambda: series.merge(series), "Markov"),
        (lambda: series.update(X, Y, counts=2), "independent rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert fit.log_evidence() == before


def test_editing_the_data_afterwards_has_no_effect():
    y = Y.copy()
    fit, filtered = MODELS["conjugate"].update(X, y), MODELS["conjugate"].filter(X, y)
    y[3] = 0
    assert_same(fit, MODELS["conjugate"].update(X, Y))
    assert_close(filtered.log_predictive.sum(), fit.log_evidence())
    with pytest.raises(ValueError, match="edited"):
        fit.loo()


def test_a_long_stream_of_single_rows_is_the_whole_fit():
    X, Y = regression_data(60, 3, 2)
    fit = cj.Regression().update(X[:10], Y[:10])
    for x, y in zip(np.asfortranarray(X[10:]), Y[10:], strict=True):
        fit = fit.update(x, y)
    assert_close(fit["coef"].loc, cj.Regression().update(X, Y)["coef"].loc)
    with pytest.raises(ValueError, match="nan in row 0, column 1"):
        fit.update(X[0], np.array([0, np.nan]))
    with pytest.raises(ValueError, match="X has 2 rows, but Y has 3"):
        fit.update(Y[0], X[0])
