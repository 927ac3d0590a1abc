"""Inputs on which libraries of this kind are known to go wrong."""

import json
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest

import conjugant as cj
import oracles
from checks import Z_LIMIT, assert_close, normals, spd, z_of_mean, z_of_uniform

S = np.array([[4, 1.8], [1.8, 1]])
REFERENCE = json.loads((Path(__file__).parent / "data" / "densities.json").read_text())


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: f"{case['family']}: {case['kind']}")
def test_log_densities_from_60_digit_arithmetic(case):
    d, x = getattr(cj, case["family"])(**case["parameters"]), np.array(case["x"])
    allowed = case["tolerance"] * max(1, abs(case["logpdf"]))
    for batch in [(), (5,), (70,), (300,)]:
        assert (
            np.max(abs(d.logpdf(np.broadcast_to(x, batch + x.shape)) - case["logpdf"])) <= allowed
        )


@pytest.mark.parametrize(
    ("d", "x", "expected"),
    [
        (cj.MultivariateNormal([0, 0], [[1e8, 0.5], [0.5, 1e-8]]), [1e4, 1e-4], -2.360702696850122),
        (cj.InverseWishart(5, [[2, 0.3], [0.1 + 0.2, 1]]), np.eye(2), -4.205025611051),
        (cj.MultivariateT(1e12, np.zeros(3), np.eye(3)), [1, 2, -1], -5.756815599613268),
        (cj.MultivariateT(1e16, np.zeros(3), np.eye(3)), [1, 2, -1], -5.756815599614018),
        (cj.MultivariateT(np.inf, np.zeros(3), np.eye(3)), [1, 2, -1], -5.756815599614018),
        (cj.Gamma(1e15, rate=1), 1e15, -18.18832673066002),
        (cj.StudentT(3, scale=1), 1e200, -1840.871738667524),
        (cj.MultivariateT(3, [0], [[1]]), [1e200], -1840.871738667524),
        (cj.MatrixT(3, [[0]], [[1]], [[3]]), [[1e200]], -1840.871738667524),
        (cj.Gamma(2, rate=1), 1e-320, np.log(1e-320)),
        (cj.Wishart(5, np.eye(2)), [[2, 1.5], [0, 2]], -np.inf),
        (cj.InverseWishart(5, np.eye(2)), [[1, 2], [2, 1]], -np.inf),
    ],
)
def test_log_density(d, x, expected):
    assert_close(d.logpdf(x), expected, 1e-13)
    assert_close(d.logpdf([x] * 300), [expected] * 300, 1e-13)


def test_a_stack_as_long_as_the_matrix_is_a_batch():
    stack = [[[4, 1], [1, 4]], [[1, 0.5], [0.5, 5]]]
    assert_close(cj.Wishart(5, np.eye(2)).logpdf(stack), [-5.6147335151, -5.7646390982], 1e-10)


def test_pdf_is_exactly_zero_outside_the_support():
    assert cj.Gamma(2, rate=1).pdf(-1) == 0
    assert cj.InverseGamma(2, scale=1).pdf(0) == 0
    assert cj.GeneralizedBeta(2, 2).pdf(1.5) == 0
    assert cj.Wishart(5, S).pdf(-S) == 0
    assert_close(cj.Gamma([0.5, 1, 2], rate=3).pdf(0), [np.inf, 3, 0])


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[2, 1.5], [0, 2]], "must be symmetric"),
        ([[1e8, 0.5], [0.4, 1e-8]], "must be symmetric"),
        ([[1, 2], [2, 1]], "is indefinite"),
        ([[1, 2], [2, 4]], "is singular"),
        ([[0.1, 0.3], [0.3, 0.9]], "is singular"),
        ([[1, np.nan], [np.nan, 1]], "must be finite"),
    ],
)
def test_bad_matrices_are_told_apart(matrix, cause):
    with pytest.raises(ValueError, match=f"^cov {cause}"):
        cj.MultivariateNormal([0, 0], matrix)
    with pytest.raises(ValueError, match=f"^scale at batch index 41 {cause}"):
        cj.Wishart(3, [S] * 41 + [matrix, S])
    with pytest.raises(ValueError, match=f"^P {cause}"):
        cj.Covariance.from_precision(matrix)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_asymmetry_is_accepted(dtype):
    inverse = np.linalg.inv(spd(30, batch=(20,)).astype(dtype))
    symmetric = (inverse.astype(float) + inverse.mT) / 2
    expected = cj.Wishart(40, symmetric).logpdf(symmetric)
    assert_close(cj.Wishart(40, inverse).logpdf(inverse), expected, 1e-11)


@pytest.mark.parametrize("condition", [1e8, 1e11, 1e13])
def test_the_inverse_of_an_ill_conditioned_matrix_is_accepted(condition):
    basis = np.linalg.qr(normals(20, 12, 12))[0]
    inverse = np.linalg.inv(basis * np.geomspace(1, condition, 12) @ basis.mT)
    assert np.isfinite(cj.MultivariateNormal(np.zeros(12), inverse).entropy()).all()


def test_a_tiny_shape_underflows_as_often_as_it_should():
    x = cj.Gamma(0.002, rate=1).sample(200_000, rng=0)
    for bound in (1e-300, 1e-100, 1e-3):
        assert (
            z_of_mean(x <= bound, float(mp.gammainc(0.002, 0, bound, regularized=True))) < Z_LIMIT
        )


@pytest.mark.parametrize("family", ["Wishart", "InverseWishart"])
def test_cholesky_form_survives_df_just_above_p_minus_one(family):
    d = getattr(cj, family)(2.1, np.eye(3))
    roots = d.sample_cholesky(20_000, rng=0)
    assert z_of_mean(-d.logpdf_cholesky(roots), d.entropy()) < Z_LIMIT
    np.testing.assert_allclose((roots @ roots.mT)[:50], d.sample(50, rng=0), rtol=1e-9)
    root = roots[np.argmin(roots[:20, 2, 2] / abs(roots[:20]).max((1, 2)))]
    with mp.workdps(200):
        exact = oracles.exact(root)
        expected = getattr(oracles, family)(exact * exact.T, mp.mpf(2.1), mp.eye(3))
    assert_close(d.logpdf_cholesky(root), float(expected), 1e-9)
    assert d.logpdf_cholesky(root.T) == -np.inf
    with pytest.raises(ValueError, match="df must be greater than 2, but is 2"):
        getattr(cj, family)(2, np.eye(3))


def test_inverse_wishart_draws_and_entropy():
    assert z_of_mean(cj.InverseWishart(12, S).sample(100_000, rng=0), S / 9) < Z_LIMIT
    assert_close(cj.InverseWishart(8, np.eye(2)).entropy(), -3.490352, 2e-7)


def test_row_factors_are_not_transposed():
    V, zero = np.array([[1, 0.5, 0], [0.5, 2, -1], [0, -1, 3]]), np.zeros((2, 3))
    for d, expected in [
        (cj.MatrixNormal(zero, S, V), 6 * S),
        (cj.MatrixT(10, zero, S, V), 6 * S / 8),
    ]:
        x = d.sample(100_000, rng=0)
        assert z_of_mean(x @ x.mT, expected) < Z_LIMIT


def test_a_t_vector_has_one_mixing_draw():
    squared = np.square(cj.MultivariateT(6, np.zeros(3), np.eye(3)).sample(100_000, rng=0)).sum(1)
    # |x|²/3 ~ F(3, 6), so |x|²/(|x|² + 6) ~ Beta(3/2, 3).
    assert z_of_uniform(cj.GeneralizedBeta(1.5, 3, low=0).cdf(squared / (squared + 6))) < Z_LIMIT


def test_event_axes_never_broadcast():
    with pytest.raises(ValueError, match=r"x has shape \(1,\), but must end in .* \(3,\)"):
        cj.MultivariateNormal(np.zeros(3), np.eye(3)).logpdf([2.0])
    with pytest.raises(ValueError, match="cov is 3 × 3, but mean has 1 entries"):
        cj.MultivariateNormal([0], np.eye(3))
    with pytest.raises(ValueError, match=r"x has \(4,\), the distribution has \(3,\)"):
        cj.Normal(np.zeros(3), sd=1).logpdf(np.zeros(4))


@pytest.mark.parametrize(
    ("x", "error", "cause"),
    [
        (np.ma.masked_array([1.0, 2.0], [False, True]), ValueError, "masked"),
        (np.array([1 + 0j, 2]), TypeError, "complex"),
        (np.array([1.0, np.complex128(2)], dtype=object), TypeError, "complex"),
        (["1", "2"], TypeError, "real numbers"),
        ([1.0, None], TypeError, "holds None"),
        ([[1.0, 2.0], [3.0]], ValueError, "rectangular"),
    ],
)
def test_data_that_is_not_real_is_refused(x, error, cause):
    d = cj.MultivariateNormal([0, 0], S)
    for use in (
        d.logpdf,
        lambda x: cj.Normal(x, sd=1),
        lambda x: d.affine(left=x),
        lambda x: d.affine(right=x),
    ):
        with pytest.raises(error, match=cause):
            use(x)


def test_a_spread_is_given_exactly_once():
    with pytest.raises(TypeError, match="exactly one of sd, variance, precision; got none"):
        cj.Normal(0)
    with pytest.raises(TypeError, match="got rate and scale"):
        cj.Gamma(1, rate=1, scale=1)


def test_missing_moments_are_inf_or_nan():
    t = cj.StudentT([0.5, 1.5, 2.5], scale=1)
    assert_close(t.mean(), [np.inf, 0, 0])
    assert_close(t.variance(), [np.nan, np.inf, 5])
    assert_close(t.moment(3), [np.nan] * 3)
    assert_close(t.moment(4), [np.inf] * 3)
    assert_close(cj.InverseGamma([1, 2, 3], scale=2).variance(), [np.inf, np.inf, 1])
    assert_close(cj.InverseWishart(3, S).mean(), [[np.inf, np.nan], [np.nan, np.inf]])
    assert_close(cj.InverseWishart(4, S).variance(), np.full((2, 2), np.inf))
    assert_close(cj.MultivariateT(2, [0, 0], S).covariance(), [[np.inf, np.nan], [np.nan, np.inf]])
    assert np.isnan(cj.Wishart(2, S).mode()).all()


@pytest.mark.parametrize("df", [3.5, 1e3, 1e15])
def test_entropies_keep_their_digits(df):
    p, h, scale = 3, mp.mpf(df) / 2, spd(3)
    log_det = oracles.log_det(oracles.exact(scale))
    digammas = sum(mp.digamma(h - mp.mpf(i) / 2) for i in range(p))
    base = oracles.log_multigamma(h, p) + h * p
    wishart = base + 2 * (log_det + p * mp.log(2)) - (h - 2) * digammas
    inverse = base + 2 * (log_det - p * mp.log(2)) - (h + 2) * digammas
    peak = oracles.MultivariateT(mp.zeros(p, 1), 2 * h, mp.zeros(p, 1), oracles.exact(scale))
    student = (h + 1.5) * (mp.digamma(h + 1.5) - mp.digamma(h)) - peak
    beta = (
        mp.log(mp.beta(h, 3 * h))
        - (h - 1) * mp.digamma(h)
        - (3 * h - 1) * mp.digamma(3 * h)
        + (4 * h - 2) * mp.digamma(4 * h)
    )
    assert_close(cj.Wishart(df, scale).entropy(), wishart, 1e-13)
    assert_close(cj.InverseWishart(df, scale).entropy(), inverse, 1e-13)
    assert_close(cj.MultivariateT(df, np.zeros(p), scale).entropy(), student, 1e-13)
    assert_close(cj.MatrixT(df, np.zeros((1, p)), [[df]], scale).entropy(), student, 1e-13)
    assert_close(cj.GeneralizedBeta(df / 2, 1.5 * df, low=0).entropy(), beta, 1e-13)


def test_rowes_conventions():
    Q, Phi, (first, second), nu = spd(3), spd(2), spd(3, 1, (2,)), 9.5
    inverse, log_det = np.linalg.inv, lambda a: np.linalg.slogdet(a)[1]
    x, y = normals(2, 2, 3)
    for d, kernel, points in [
        (
            cj.InverseWishart.from_rowe(Q, 3, nu),
            lambda s: -(nu * log_det(s) + np.trace(inverse(s) @ Q)) / 2,
            (first, second),
        ),
        (
            cj.MultivariateT.from_rowe(nu, np.zeros(3), Q, 2.0),
            lambda t: -(nu + 3) / 2 * np.log(2 + t @ inverse(Q) @ t / nu),
            x,
        ),
        (
            cj.MatrixT.from_rowe(nu, np.zeros((2, 3)), Q, Phi),
            lambda t: -(nu + 3) / 2 * log_det(Phi + t @ inverse(Q) @ t.T / nu),
            (x, y),
        ),
    ]:
        assert_close(
            d.logpdf(points[0]) - d.logpdf(points[1]), kernel(points[0]) - kernel(points[1])
        )
