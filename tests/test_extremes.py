"""Near the ends of float64 and of the integers. The oracle is the same problem in plain units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import conjugant as cj
from conjugant import _core
from conjugant.data.index import number_groups, united
from test_runtime import run

HUGE = 2.0**1023
SCALARS = {
    "normal": lambda u: cj.Normal(-1.5 * u, sd=u),
    "t": lambda u: cj.StudentT(5, -1.5 * u, scale=u),
    "t at the normal limit": lambda u: cj.StudentT(np.inf, -1.5 * u, scale=u),
    "beta": lambda u: cj.GeneralizedBeta(3, 5, low=-1.5 * u, high=0.25 * u),
    "uniform": lambda u: cj.Uniform(-1.5 * u, 0.25 * u),
    "gamma": lambda u: cj.Gamma(0.5, scale=u / 2),
    "inverse gamma": lambda u: cj.InverseGamma(4, scale=u),
}


@pytest.mark.parametrize("family", SCALARS.values(), ids=SCALARS)
@pytest.mark.parametrize("unit", [HUGE, 2.0**600, 2.0**-600])
def test_scalar_families_follow_a_change_of_units(family, unit):
    d, plain, x = family(unit), family(1.0), np.array([-1.75, -1, 0.125, 1, 1.75])
    assert_allclose(d.logpdf(x * unit) + np.log(unit), plain.logpdf(x), atol=1e-11)
    assert_allclose(d.cdf(x * unit), plain.cdf(x), rtol=1e-13)
    assert_allclose(d.sf(x * unit), plain.sf(x), rtol=1e-13)
    assert_allclose(d.icdf([0.5, 0.98]) / unit, plain.icdf([0.5, 0.98]), rtol=1e-13)
    for moment in ("mean", "mode", "std"):
        assert_allclose(getattr(d, moment)() / unit, getattr(plain, moment)(), rtol=1e-13)
    with np.errstate(over="ignore"):
        expected = plain.sample(1000, rng=0) * unit
    assert_allclose(d.sample(1000, rng=0), expected, rtol=1e-12)


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("df", [(), (4,)])
def test_a_vector_may_lie_further_from_its_centre_than_any_float(df, count):
    def score(u):
        family = cj.MultivariateT if df else cj.MultivariateNormal
        d = family(*df, [-1.5 * u, 0], cj.Covariance.from_cholesky([[u, 0], [0, 1]]))
        return d.logpdf([[1.5 * u, 1]] * count) + np.log(u)

    assert_allclose(score(HUGE), score(1.0), atol=1e-11)


def test_divergences_from_a_normal_follow_a_change_of_units():
    for p in (SCALARS["normal"], SCALARS["t"]):
        far, plain = (cj.kl_divergence(p(u), cj.Normal(1.5 * u, sd=u)) for u in (HUGE, 1.0))
        assert_allclose(far, plain, atol=1e-11)


@pytest.mark.parametrize("unit", [1e170, 1e158, 1e-170])
def test_a_slope_follows_the_units_of_its_predictor(unit):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 2))

    def answers(u):
        coef = cj.Regression().update(x * u, y)["coef"]
        spreads = coef.std(), coef.elementwise().std(), *coef.interval(0.9)
        derived = (
            coef.marginal([2, 1]),
            coef.affine(left=[[0, 1, -1]]),
            coef.condition([0], [[0.0, 0.0]]),
        )
        return u * np.vstack([each[1:] for each in spreads] + [d.std() for d in derived])

    assert_allclose(answers(unit), answers(1.0), rtol=1e-11)


@pytest.mark.parametrize("family", [cj.Wishart, cj.InverseWishart])
@pytest.mark.parametrize("unit", [1e170, 1e-170])
def test_the_spread_of_a_covariance_follows_its_units(family, unit):
    scale = np.array([[4, 1.5], [1.5, 1]])
    plain = np.sqrt(family([4, 9], scale).variance())
    assert_allclose(family([4, 9], scale * unit).std() / unit, plain, rtol=1e-13)


@pytest.mark.parametrize("level", _core.levels)
def test_draws_are_finite_for_the_largest_and_smallest_shapes(level):
    program = """
        big, ends = np.array([1e307, 3e307, 1.7e308]), np.array([5e-324, 1e-310, 1e-3, 1, 1.7e308])
        ratios = [
            cj.Gamma(big, rate=big),
            cj.InverseGamma(big, scale=big),
            cj.GeneralizedBeta(big / 2, big / 2, low=0, high=2),
            cj.Wishart(big, 1 / big[:, None, None]),
        ]
        print(all(np.allclose(d.sample(100, rng=0), 1) for d in ratios))
        others = [
            cj.StudentT(big, scale=1),
            cj.MultivariateT(big, [0, 0], np.eye(2)),
            cj.MatrixT(big, np.zeros((2, 2)), np.eye(2), np.eye(2)),
            cj.GeneralizedBeta(ends[:4], ends[:, None]),
            cj.GeneralizedBeta(ends[:, None], ends[:4]),
            cj.Gamma(ends, rate=1),
            cj.Gamma(ends[:2], scale=1.7e308),
            cj.Gamma(ends[:2], rate=1e-310),
        ]
        print(all(np.isfinite(d.sample(100, rng=0)).all() for d in others))
    """
    assert run(program, CONJUGANT_SIMD=level).split() == ["True", "True"]


def test_a_beta_with_vanishing_shapes_picks_an_end_by_their_ratio():
    draws = cj.GeneralizedBeta(3e-320, 1e-320, low=0).sample(10_000, rng=0)
    assert set(draws) == {0, 1}
    assert abs(draws.mean() - 0.75) < 0.015


def test_a_beta_whose_shapes_have_no_finite_sum_is_refused():
    with pytest.raises(ValueError, match=r"a \+ b"):
        cj.GeneralizedBeta(1e308, 1e308)


def test_masks_are_seen_inside_lists():
    row = np.ma.array([1.0, 2.0, 9e9], mask=[False, False, True])
    for nested in ([row, row], ([1, 2, 3], row), [[row.data], [row]]):
        with pytest.raises(ValueError, match="masked entries"):
            cj.Normal(0, sd=1).logpdf(nested)
    with pytest.raises(ValueError, match="masked entries"):
        cj.NormalModel().update([row, row])
    with pytest.raises(ValueError, match="no label for row 2"):
        cj.Intraclass(0.5, groups=row)
    assert cj.Normal(0, sd=1).logpdf([row[:2], row[:2]]).shape == (2, 2)


@pytest.mark.parametrize(
    "theirs",
    [np.array([-1, 2**60 + 1]), np.array([2**60 + 1, 2**60 + 2]), np.array([0.5, 2.0**60])],
)
def test_large_labels_of_different_types_stay_distinct(theirs):
    ours = np.array([2**60, 2**60 + 1, 2**63 + 1], dtype=np.uint64)
    union, first, second = united(ours, theirs, "groups")
    assert union.tolist() == sorted({*ours.tolist(), *theirs.tolist()})
    assert (union[first].tolist(), union[second].tolist()) == (ours.tolist(), theirs.tolist())
    assert number_groups([2**63 + 1, -1, 2**63])[1].tolist() == [2, 0, 1]


def test_a_stream_may_change_the_integer_type_of_its_groups():
    (x, y), groups = np.random.default_rng(0).normal(size=(2, 24)), np.arange(12) % 4

    def spread(first, second):
        fit = cj.Regression(row_cov=cj.Intraclass(0.7)).update(x[:12], y[:12], groups=first)
        return fit.update(x[12:], y[12:], groups=second)["coef"].std()

    assert_allclose(spread(np.uint64(2**60 + groups), 2**60 + groups), spread(groups, groups))
