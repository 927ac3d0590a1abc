"""cdf, quantiles and raw moments of the scalar families, against quadrature of the density."""

import mpmath as mp
import numpy as np
import pytest

import conjugant as cj
import oracles
from checks import assert_close

CASES = [
    cj.Normal(0, sd=2),
    *(cj.StudentT(df, scale=1) for df in (0.1, 1, 3, 30, 1e6, 1e10, 1e12, 1e17, np.inf)),
    *(cj.Gamma(a, rate=1) for a in (0.002, 0.5, 7, 1e4, 1e5, 1e7, 1e15)),
    *(cj.InverseGamma(a, scale=1) for a in (0.5, 7, 1e7)),
    *(
        cj.GeneralizedBeta(a, b, low=0)
        for a, b in [
            (0.01, 0.5),
            (3, 0.5),
            (3, 1e3),
            (1e3, 1e12),
            (1e7, 1e7),
            (1e9, 3e9),
            (1e12, 1e12),
            (1e15, 2e15),
        ]
    ),
    cj.Uniform(0, 3),
]


def oracle_of(d):
    parameters = {name: oracles.exact(value) for name, value in d._state().items()}
    return lambda x: getattr(oracles, type(d).__name__)(x, **parameters)


def lower_tail(d, x):
    """∫ pdf up to x, over t = log|x| for x on one side of 0, at the scale of the local decay."""
    logpdf, sign, start = oracle_of(d), mp.sign(x), mp.log(abs(mp.mpf(x)))

    def log_integrand(step):
        t = start - sign * step
        return logpdf(sign * mp.exp(t)) + t

    width = mp.mpf(1e-20)
    while abs(log_integrand(width) - log_integrand(0)) < 1:
        width *= 4
    top = log_integrand(0)
    with mp.workdps(40):
        area = mp.quad(
            lambda s: mp.exp(log_integrand(s * width) - top),
            [0, 0.3, 1, 3, 10, 40],
            method="gauss-legendre",
            maxdegree=4,
        )
    return float(area * width * mp.exp(top))


@pytest.mark.parametrize("d", CASES, ids=repr)
@pytest.mark.parametrize("prob", [1e-300, 1e-20, 1e-6, 0.3])
def test_lower_tail_and_its_quantile(d, prob):
    x = d.icdf(prob)
    if not 1e-300 < abs(x) < np.inf:  # the quantile lies beyond the range of doubles
        assert lower_tail(d, 1e-300 if np.isfinite(x) else -1.7e308) >= prob * (1 - 1e-9)
        return
    expected = lower_tail(d, x)
    # What the rounding of x alone does to the probability.
    rounding = 2e-15 * np.exp(d.logpdf(x) + np.log(abs(x)) - np.log(prob))
    assert abs(d.cdf(x) / expected - 1) < 2e-12 + rounding
    assert abs(prob / expected - 1) < 2e-12 + 4 * rounding


@pytest.mark.parametrize("d", CASES, ids=repr)
def test_ends_and_shapes(d):
    low = getattr(d, "low", 0.0 if hasattr(d, "shape") else -np.inf)
    assert_close(d.icdf([0, 1, np.nan]), [low, getattr(d, "high", np.inf), np.nan])
    assert_close(d.cdf([-np.inf, np.inf, np.nan]), [0, 1, np.nan])
    assert_close(d.cdf(d.median()), 0.5, 1e-7)
    assert_close(
        d.cdf(d.interval(0.5)), [0.25, 0.75], 1e-7 if d.icdf(0.25) > 1e-305 or low < 0 else 1
    )
    assert d.icdf(np.empty((0, 2))).shape == d.cdf(np.empty((0, 2))).shape == (0, 2)
    with pytest.raises(ValueError, match="prob must be between 0 and 1, but is 95"):
        d.interval(95)


def student_cdf(t, df):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    return tail if t < 0 else 1 - tail


@pytest.mark.parametrize("decades", [(-12, -2), (-2, 0), (0, 1.5), (1.5, 3)])
@pytest.mark.parametrize(
    ("make", "oracle"),
    [
        (lambda a, b: cj.Gamma(a, rate=1), lambda x, a, b: mp.gammainc(a, 0, x, regularized=True)),
        (
            lambda a, b: cj.InverseGamma(a, scale=1),
            lambda x, a, b: mp.gammainc(a, 1 / x, regularized=True),
        ),
        (
            lambda a, b: cj.GeneralizedBeta(a, b, low=0),
            lambda x, a, b: mp.betainc(a, b, 0, x, regularized=True),
        ),
        (lambda a, b: cj.StudentT(a, scale=1), lambda x, a, b: student_cdf(x, a)),
    ],
    ids=["gamma", "inverse gamma", "beta", "t"],
)
def test_errors_are_a_few_roundings_of_the_result_or_of_x(make, oracle, decades):
    rng, n = np.random.default_rng(3), 100
    a, b = 10 ** rng.uniform(*decades, n), 10 ** rng.uniform(-3, 3, n)
    small, tiny = 10 ** rng.uniform([[-15], [-300]], 0, (2, n))
    prob, d = np.choose(np.arange(n) % 4, [rng.random(n), small, 1 - small, tiny]), make(a, b)
    x = d.icdf(prob)
    assert not np.isnan(x).any()
    cdf, log_density = d.cdf(x), d.logpdf(x)
    for i in np.flatnonzero((abs(x) > 1e-140) & (abs(x) < 1e140) & np.isfinite(log_density)):
        exact, slope = oracle(*map(mp.mpf, (x[i], a[i], b[i]))), mp.exp(log_density[i]) * abs(x[i])
        assert abs(cdf[i] - exact) < 4e-15 * (exact + slope)
        assert abs(prob[i] - exact) < 4e-15 * (min(exact, 1 - exact) + slope)


@pytest.mark.parametrize(("df", "prob"), [(0.001, 0.33), (0.96, 1e-234), (1.6, 1e-264)])
def test_quantiles_of_t_whose_square_overflows(df, prob):
    d = cj.StudentT(df, scale=1)
    t = d.icdf(prob)
    assert t < -1e155
    assert_close([float(student_cdf(mp.mpf(t), mp.mpf(df))) / prob, d.cdf(t) / prob], [1, 1], 1e-13)


def test_any_shapes_give_ordered_quantiles_and_probabilities():
    shapes = 10.0 ** np.array([-310, -300, -100, -20, -3, 0, 3, 7, 9, 20, 99, 150, 250, 307])
    prob = np.array([0, 1e-320, 1e-200, 1e-9, 0.3, 0.5, 0.8, 1 - 1e-16, 1])[:, None, None]
    x = np.r_[-np.inf, -1e308, -1, 0, 5e-324, 1e-300, 1e-9, 0.5, 1, 1e9, 1e300, 1.7e308, np.inf]
    for d in (
        cj.Gamma(shapes, rate=1),
        cj.InverseGamma(shapes, scale=1),
        cj.StudentT(shapes, scale=1),
        cj.GeneralizedBeta(shapes, shapes[:, None], low=0),
    ):
        quantiles, cdf = d.icdf(prob), d.cdf(x[:, None, None])
        with np.errstate(all="ignore"):
            rises = quantiles[1:] >= quantiles[:-1] * (1 - 1e-15 * np.sign(quantiles[:-1]))
        assert rises.all(), d
        assert np.all((np.diff(cdf, axis=0) >= -4e-15) & (cdf[1:] <= 1) & (cdf[:-1] >= 0)), d


def test_a_batch_mixes_the_regimes():
    shapes, prob = np.array([0.5, 1e7, 1e15]), np.array([[1e-20], [0.4], [0.999]])
    for make in (
        lambda a: cj.Gamma(a, rate=2),
        lambda a: cj.StudentT(a, scale=2),
        lambda a: cj.GeneralizedBeta(a, 1e9),
    ):
        assert_close(
            make(shapes).icdf(prob), [[make(a).icdf(p) for a in shapes] for p in prob[:, 0]], 1e-15
        )


def test_upper_quantiles_keep_their_digits():
    tail = 2.0**-50
    assert_close(cj.Gamma(1, rate=1).interval(1 - 2 * tail)[1], -np.log(tail), 1e-15)
    assert_close(
        1e12 * cj.GeneralizedBeta(1, 1e12, low=0).icdf(0.75),
        -1e12 * np.expm1(np.log(0.25) / 1e12),
        1e-14,
    )


@pytest.mark.parametrize(
    ("d", "support"),
    [
        (cj.Normal(-1.5, sd=2), [-mp.inf, 0, mp.inf]),
        (cj.StudentT(8.5, -1.5, scale=2), [-mp.inf, 0, mp.inf]),
        (cj.StudentT(np.inf, 0.5, scale=2), [-mp.inf, 0, mp.inf]),
        (cj.Gamma(2.5, scale=2), [0, 5, mp.inf]),
        (cj.InverseGamma(8.5, scale=2), [0, 1, mp.inf]),
        (cj.GeneralizedBeta(2.5, 4, low=-0.5, high=2), [-0.5, 2]),
        (cj.Uniform(1, 3), [1, 3]),
    ],
    ids=repr,
)
def test_raw_moments(d, support):
    logpdf = oracle_of(d)
    with mp.workdps(20):
        for k in (0, 1, 2, 5, 6):
            assert_close(d.moment(k), mp.quad(lambda x, k=k: x**k * mp.exp(logpdf(x)), support))


def test_a_long_array_gives_the_same_as_its_parts():
    d, prob = cj.StudentT([3, 7.5], scale=1), np.linspace(0, 1, 20_001)[:, None]
    assert np.array_equal(d.icdf(prob)[::100], d.icdf(prob[::100]))
