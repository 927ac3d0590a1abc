import mpmath as mp
import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, spd, z_of_mean

A, B, U, W, M = spd(3, 1), spd(3, 2), spd(4, 1), spd(4, 2), normals(4, 3)
PAIRS = [
    (cj.Normal(1, sd=2), cj.Normal(0, variance=3)),
    (cj.Gamma(3, rate=2), cj.Normal(1, sd=1)),
    (cj.StudentT(9, scale=1), cj.Normal(1, sd=1)),
    (cj.Gamma(2.5, rate=2), cj.Gamma(4, scale=0.3)),
    (cj.InverseGamma(2.5, scale=2), cj.ScaledInverseChiSquared(7, sigma2=2)),
    (cj.GeneralizedBeta(2, 3.5), cj.GeneralizedBeta(0.7, 1.5)),
    (cj.Uniform(-1, 1), cj.GeneralizedBeta(2, 3)),
    (cj.GeneralizedBeta(2, 3), cj.Uniform(-2, 1)),
    (cj.MultivariateNormal(M[0], A), cj.MultivariateNormal(M[1], B)),
    (cj.MultivariateT(9, M[0], A), cj.MultivariateNormal(M[1], B)),
    (cj.MatrixNormal(M, U, A), cj.MatrixNormal(M / 2, W, B)),
    (cj.Wishart(4.5, A), cj.Wishart(7, B)),
    (cj.InverseWishart(4.5, A), cj.InverseWishart(7, B)),
    (cj.NormalInverseGamma(1, 2, 3, 4), cj.NormalInverseGamma(0, 0.5, 2, 1)),
    (cj.NormalInverseWishart(M[0], 2, 5, A), cj.NormalInverseWishart(M[1], 0.5, 7, B)),
    (cj.MatrixNormalInverseWishart(M, U, 5, A), cj.MatrixNormalInverseWishart(M / 2, W, 7, B)),
]


@pytest.mark.parametrize(("p", "q"), PAIRS, ids=lambda d: type(d).__name__)
def test_divergence_is_the_mean_log_ratio(p, q):
    x = p.sample(400_000, rng=0)
    x = x if isinstance(x, tuple) else (x,)
    assert z_of_mean(p.logpdf(*x) - q.logpdf(*x), cj.kl_divergence(p, q)) < Z_LIMIT
    assert_close(cj.kl_divergence(q, q), 0, 1e-14)


@pytest.mark.parametrize("a", [0.01, 3.0, 1e12])
def test_close_gammas_keep_their_digits(a):
    b = a + np.sqrt(a) / 8
    expected = (mp.mpf(a) - b) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(b)
    assert_close(cj.kl_divergence(cj.Gamma(a, rate=1), cj.Gamma(b, rate=1)), expected, 1e-14)


def test_structured_covariances_agree_with_dense_ones():
    forms = [
        cj.Markov([0.6, -0.2], size=7),
        cj.Intraclass(0.3, size=7),
        cj.Covariance.from_diagonal(np.arange(1, 8)),
    ]
    for first in forms:
        for second in forms:
            dense = np.linalg.solve(second, first)
            expected = (np.trace(dense, 0, -2, -1) - 7 - np.linalg.slogdet(dense)[1]) / 2
            p, q = (cj.MultivariateNormal(np.zeros(7), form) for form in (first, second))
            assert_close(cj.kl_divergence(p, q), expected)


def test_a_matrix_normal_may_move_scale_between_its_sides():
    assert cj.kl_divergence(cj.MatrixNormal(M, 1e8 * U, A / 1e8), cj.MatrixNormal(M, U, A)) < 1e-13


def test_infinite_and_unknown_divergences():
    assert cj.kl_divergence(cj.Uniform(0, 2), cj.Uniform(0, 1)) == np.inf
    assert cj.kl_divergence(cj.StudentT(1, scale=1), cj.Normal(0, sd=1)) == np.inf
    with pytest.raises(TypeError, match="no closed form"):
        cj.kl_divergence(cj.StudentT(3, scale=1), cj.StudentT(4, scale=1))
    with pytest.raises(ValueError, match="event shape"):
        cj.kl_divergence(cj.Wishart(5, A), cj.Wishart(5, U))
