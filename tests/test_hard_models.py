"""Data on which regressions are known to go wrong."""

import tracemalloc

import mpmath as mp
import numpy as np
import pytest

import conjugant as cj
import oracles
from checks import assert_close, normals, regression_data, spd, with_ones


def exact_least_squares(X, Y):
    design, y = oracles.exact(with_ones(X)), oracles.exact(Y)
    coef = (design.T * design) ** -1 * (design.T * y)
    residual = y - design * coef
    return (np.array(a.tolist(), dtype=float) for a in (coef, residual.T * residual))


def test_large_offsets_do_not_cancel():
    x, model = 1e9 + np.arange(1, 5), cj.NormalModel()
    streamed = model.update(x[:1]).update(x[1]).update(x[2]).update(x[3])
    for fit in (model.update(x), streamed, model.update(x[:1]).merge(model.update(x[1:]))):
        assert_close(2 * fit["variance"].scale, 5, 1e-15)


def test_the_fitted_mean_has_its_variance_far_from_the_origin():
    x = np.arange(998.0, 1003)
    fit = cj.Regression(cov=1.0).update(x, normals(5))
    assert_close(fit["coef"].affine(left=[[1, 1000]]).variance(), [[0.2]], 1e-12)
    assert_close(fit.predictive([1000]).variance(), [[1.2]], 1e-15)


def test_more_predictors_than_rows():
    prior = cj.MultivariateNormal(np.zeros(3), np.eye(3))
    fit = cj.Regression(coef=prior, cov=1, intercept=False).update([[1, 0, 1], [0, 1, 1]], [1, 2])
    assert_close(8 * fit["coef"].covariance(), [[5, 1, -2], [1, 5, -2], [-2, -2, 4]])


def test_a_known_evidence():
    prior = cj.MatrixNormalInverseWishart(np.zeros((2, 1)), np.eye(2), 4, [[6]])
    assert_close(
        cj.Regression(prior=prior).update([0, 1, 2], [1, 2, 2]).log_evidence(),
        -5.291807389257453,
        1e-15,
    )


@pytest.mark.parametrize(("df", "spread"), [(1e14, 1.0), (5.0, 1e-24), (5.0, 1e24)])
def test_evidence_under_extreme_priors(df, spread):
    X, Y = regression_data(6, 1, 2)
    loc, rows, scale = normals(2, 2), spread * spd(2), df * spd(2, 1)
    fit = cj.Regression(prior=cj.MatrixNormalInverseWishart(loc, rows, df, scale)).update(X, Y)
    design, y, loc, rows, scale = map(oracles.exact, (with_ones(X), Y, loc, rows, scale))
    expected = oracles.MatrixT(
        y, mp.mpf(df) - 1, design * loc, mp.eye(6) + design * rows * design.T, scale
    )
    assert_close(fit.log_evidence(), expected, 1e-13)


@pytest.mark.parametrize("n", [60, 1500])
@pytest.mark.parametrize("noise", [1.0, 3e-2, 1e-3, 1e-7])
def test_a_near_perfect_fit_keeps_its_residual_scatter(n, noise):
    X = normals(n, 3)
    Y = X @ normals(3, 2) + noise * normals(n, 2, seed=1)
    coef, scatter = exact_least_squares(X, Y)
    fit = cj.Regression().update(X, Y)
    assert_close(fit["coef"].loc, coef, 1e-14)
    np.testing.assert_allclose(
        fit["cov"].scale.diagonal(), scatter.diagonal(), rtol=max(1e-12, 1e-15 / noise)
    )


def test_a_perfect_fit_still_has_a_location():
    X = normals(10, 2)
    fit = cj.Regression().update(X, 1 + X @ [2, 3])
    assert not fit.proper
    assert_close(fit["coef"].loc, [[1], [2], [3]])
    for question in (
        lambda: fit["coef"].interval(0.9),
        lambda: fit["cov"],
        fit.summary,
        fit.sample,
    ):
        with pytest.raises(ValueError, match="response 0 is a linear combination"):
            question()


@pytest.mark.parametrize("n", [20, 20_000])
def test_collinear_columns_are_named(n):
    X, Y = regression_data(n, 3, 2)
    for column, cause in [
        (X[:, 1], r"X\[:, 1\]\."),
        (0.1 * X[:, 0] - X[:, 2], r"X\[:, 0\] and X\[:, 2\]\."),
        (np.full(n, 0.1), "constant"),
    ]:
        fit = cj.Regression().update(np.c_[X, column], Y)
        with pytest.raises(ValueError, match=rf"X\[:, 3\] is .*{cause}"):
            fit["coef"]
    twice = np.c_[X, X[:, 1]]
    loc = cj.Regression(prior=cj.priors.ridge(twice, Y)).update(twice, Y)["coef"].loc
    assert_close(loc[2], loc[4], 1e-9)


def test_too_few_rows_are_named():
    with pytest.raises(ValueError, match=r"too few rows \(4\)"):
        cj.Regression(cov="vague").update(*regression_data(4, 2, 3))["cov"]


def test_one_bad_data_set_does_not_spoil_a_batch():
    X, Y = regression_data(50, 3, 2, (10_000,))
    X[..., 1] = np.random.default_rng(0).uniform(size=(10_000, 50)) < 0.1
    fits, varies = cj.Regression().update(X, Y), X[..., 1].any(1)
    np.testing.assert_array_equal(fits.proper, varies)
    with pytest.raises(
        ValueError, match=rf"batch index {varies.argmin()} is improper: X\[:, 1\] is constant"
    ):
        fits["coef"]
    design = with_ones(X[varies])
    assert_close(
        fits.select(fits.proper)["coef"].loc,
        np.linalg.solve(design.mT @ design, design.mT @ Y[varies]),
        1e-10,
    )


@pytest.mark.parametrize("scale", [1e-200, 1e-8, 1e8, 1e200])
def test_results_scale_and_shift_with_the_data(scale):
    X, Y = regression_data(30, 2, 2)
    for make in (lambda X, Y: None, cj.priors.g_prior)[: 1 + (abs(np.log10(scale)) < 100)]:
        plain, moved = (
            cj.Regression(prior=make(X, y)).update(X, y) for y in (Y, scale * (Y + 100))
        )
        assert_close(moved["coef"].loc / scale, plain["coef"].loc + 100 * np.eye(3, 1), 1e-12)
        assert_close(moved.loo(), plain.loo() - 2 * np.log(scale), 1e-11)
    assert_close(
        cj.Regression().update(scale * X, Y)["coef"].loc[1:] * scale,
        cj.Regression().update(X, Y)["coef"].loc[1:],
    )


@pytest.mark.parametrize("n", [3, 50, 20_001])
@pytest.mark.parametrize("verb", ["update", "find_map", "sample", "filter"])
def test_values_that_are_not_finite_are_located(n, verb):
    X, Y = regression_data(n, 2, 3, (2,))
    call = getattr(cj.Regression(), verb)
    for name, bad in [
        ("X", np.nan),
        ("X", np.inf),
        ("Y", -np.inf),
        *[("Y", np.nan)] * (verb != "sample"),
    ]:
        data = {"X": X.copy(), "Y": Y.copy()}
        data[name][1, n - 2, 1] = bad
        advice = "`sample`" if (name, bad) == ("Y", np.nan) else "finite"
        with pytest.raises(
            ValueError,
            match=f"{name} at batch index 1 holds {bad} in row {n - 2}, column 1.*{advice}",
        ):
            call(**data)


@pytest.mark.parametrize("shape", [(70, 3, 2), (40_003, 5, 3), (900, 150, 20)])
def test_layouts_and_threads_do_not_change_the_result(shape):
    X, Y = (np.round(8 * a) for a in regression_data(*shape))
    expected = cj.Regression().update(X, Y)["coef"].loc
    assert_close(expected, np.linalg.lstsq(with_ones(X), Y)[0], 1e-9)
    for threads, layout in [
        (1, np.asfortranarray),
        (2, lambda a: a.astype(">i4")),
        (3, np.float32),
        (1, np.ndarray.tolist),
    ]:
        cj.set_num_threads(threads)
        np.testing.assert_array_equal(
            cj.Regression().update(layout(X), layout(Y))["coef"].loc, expected
        )


def test_tall_data_is_not_copied():
    X, Y = regression_data(200_000, 5, 2)
    tracemalloc.start()
    cj.Regression().update(X, Y)["coef"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_shapes_of_data():
    X, Y = regression_data(9, 2, 1, (4,))
    assert cj.Regression().update(X[0], Y[0, :, 0])["coef"].event_shape == (3, 1)
    assert cj.Regression().update(X, Y[..., 0]).batch_shape == (4,)
    assert cj.NormalModel().update(Y[0], axis=0).batch_shape == (1,)
    assert cj.Regression().update(X[:0], Y[:0])["coef"].batch_shape == (0,)
    for call, cause in [
        (lambda: cj.NormalModel().update(Y[0]), r"x\[:, 0\]"),
        (lambda: cj.MultivariateNormalModel().update(Y[0, :, 0]), r"X\[:, None\]"),
        (lambda: cj.Regression().update(X[0].T, Y[0]), "X has 2 rows, but Y has 9"),
        (lambda: cj.Regression().update(np.ma.masked_less(X, 0), Y), "masked"),
        (lambda: cj.Regression(coef=np.zeros((5, 1))).update(X, Y), r"needs \(3, 1\)"),
        (lambda: cj.Regression(cov=np.eye(2)).update(X, Y), "for 2 responses"),
        (lambda: cj.Regression(row_cov=np.eye(3)).update(X, Y), "has 9 rows"),
        (
            lambda: cj.Regression(row_cov=cj.Intraclass(cj.GeneralizedBeta(2, 2))).sample(X, Y),
            "low=-0.125",
        ),
        (lambda: cj.Regression(row_cov=cj.Markov(cj.Uniform(0, 1))).update(X, Y), "use `sample`"),
        (
            lambda: cj.Regression(coef=cj.MultivariateNormal(np.zeros(3), np.eye(3))).update(X, Y),
            "use `sample`",
        ),
        (lambda: cj.Regression().sample(X, Y, draws=10**11), "GiB"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(("n", "k"), [(2, 30), (2, 510), (5, 300), (40, 700)])
def test_far_more_predictors_than_rows(n, k):
    rng = np.random.default_rng(k)
    X, y = rng.normal(size=(n, k)), rng.normal(size=(n, 1))
    prior = cj.MatrixNormalInverseWishart(np.zeros((k, 1)), np.eye(k), 3, [[1]])
    fit = cj.Regression(prior=prior, intercept=False).update(X, y)
    assert_close(fit["coef"].loc, X.T @ np.linalg.solve(np.eye(n) + X @ X.T, y), 1e-10)


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize("noise", [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
def test_every_way_of_factoring_is_as_accurate_as_qr(n, noise):
    """QR loses one digit for each power of ten in the condition number, and cross-products two."""
    x, y = np.random.default_rng(n).normal(size=(2, n))
    y = x + noise * y
    exact_x, exact_y = ([mp.mpf(value) for value in column] for column in (x, y))
    scatter = mp.fdot(exact_y, exact_y) - mp.fdot(exact_x, exact_y) ** 2 / mp.fdot(exact_x, exact_x)
    found = cj.Regression(intercept=False).update(x, y)["cov"].scale[0, 0]
    assert abs(found / float(scatter) - 1) < max(2e-15 / noise, 5e-13)


def test_predictions_for_many_responses_form_no_matrix_for_each_row():
    rng = np.random.default_rng(0)
    fit = cj.Regression().update(rng.normal(size=400), rng.normal(size=(400, 200)))
    tracemalloc.start()
    each = fit.predictive(x := rng.normal(size=500))
    scores, (low, _) = each.logpdf(y := each.sample(rng=0)), each.interval(0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # the matrices would take 160 MB
    few = fit.predictive(x[:3])
    dense = cj.MultivariateT(few.df, few.loc, few.scale)
    assert_close(scores[:3], dense.logpdf(y[:3]))
    assert_close(low[:3], dense.interval(0.9)[0])
    assert_close(few.sample(2, rng=1), dense.sample(2, rng=1))
