import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, normals, regression_data, spd, with_ones


@pytest.mark.parametrize(
    "d",
    [
        cj.Normal(1, sd=2),
        cj.Gamma([2, 3], rate=4),
        cj.InverseGamma(5, scale=2),
        cj.ScaledInverseChiSquared(9, sigma2=2),
        cj.GeneralizedBeta(2, 5),
        cj.InverseWishart(9, spd(3)),
        cj.NormalInverseGamma(1, 2, 5, 3),
        cj.NormalInverseWishart(normals(3), 2, 9, spd(3)),
        cj.MatrixNormalInverseWishart(normals(2, 3), np.diag([2, 5]), 9, spd(3)),
    ],
    ids=lambda d: type(d).__name__,
)
def test_from_moments_inverts_the_moments(d):
    found = cj.priors.from_moments(type(d), d.mean(), d.variance())
    assert type(found) is type(d)
    assert np.all(cj.kl_divergence(found, d) < 1e-13)


def test_impossible_moments_are_refused():
    with pytest.raises(ValueError, match="variance must be below"):
        cj.priors.from_moments(cj.GeneralizedBeta, 0.5, 0.3, low=0)


def test_earlier_data_acts_as_data():
    X, Y = regression_data(30, 2, 2)
    fit = cj.Regression(prior=cj.priors.from_data(X[:20], Y[:20], weight=0.5)).update(
        X[20:], Y[20:]
    )
    whole = cj.Regression().update(X, Y, counts=np.where(np.arange(30) < 20, 0.5, 1))
    for name in ("loc", "row_cov", "scale"):
        assert_close(getattr(fit.joint, name), getattr(whole.joint, name))
    assert fit.joint.df == 3 + 0.5 * (17 - 3) + 10


def test_earlier_matrices_centre_the_priors():
    truth = cj.MatrixNormal(normals(3, 2), spd(3), spd(2))
    priors = cj.priors.from_data(truth.sample(4000, rng=0))
    assert_close(
        np.kron(priors["row_cov"].mean(), priors["col_cov"].mean()), truth.covariance(), 0.1
    )
    assert cj.MatrixNormalModel(**priors).simulate(2)["data"].shape == (2, 3, 2)


def test_g_prior_and_ridge_shrink_as_defined():
    X, Y = regression_data(30, 3, 2)
    slopes = np.linalg.lstsq(with_ones(X), Y)[0][1:]
    assert_close(
        cj.Regression(prior=cj.priors.g_prior(X, Y)).update(X, Y)["coef"].loc[1:], slopes * 30 / 31
    )
    x = X - X.mean(0)
    ridge = np.linalg.solve(x.T @ x + 4 * np.eye(3), x.T @ Y)
    assert_close(cj.Regression(prior=cj.priors.ridge(X, Y, 4)).update(X, Y)["coef"].loc[1:], ridge)


def test_maximize_evidence_finds_the_known_best_g():
    X, y = regression_data(40, 3, 1)
    start = cj.priors.g_prior(X, y, 1.0, cov=cj.InverseWishart(1e-9, [[1e-12]]))
    best = cj.priors.maximize_evidence(start, X, y, vary=["row_cov"])
    residual = np.linalg.lstsq(with_ones(X), y)[1][0]
    F = (40 * y.var() - residual) / 3 / (residual / 36)
    assert_close(best.row_cov / start.row_cov, np.full((3, 3), F - 1), 1e-5)


def test_maximize_evidence_recovers_the_prior_of_many_data_sets():
    truth = cj.NormalInverseWishart([3, -1], 0.5, 7, spd(2))
    data = cj.MultivariateNormalModel(prior=truth).simulate(10, 2000, rng=0)["data"]
    start = cj.NormalInverseWishart([0, 0], 1, 3, 4 * spd(2))
    assert (
        cj.kl_divergence(
            truth, cj.priors.maximize_evidence(start, data, vary=["loc", "kappa", "df", "scale"])
        )
        < 0.01
    )


def test_a_response_that_varies_by_rounding_gives_no_scale():
    with pytest.raises(ValueError, match="the variance of each response"):
        cj.priors.ridge(np.arange(4.0), [0.7 * 3, 2.1, 2.1, 0.7 * 3])
