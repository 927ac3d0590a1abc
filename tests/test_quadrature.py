"""Posteriors by quadrature are right over any range, or refused."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import conjugant as cj
from conjugant.distributions.tabulated import Tabulated

x = np.random.default_rng(3).normal(size=40)
PROBS = np.array([0.001, 0.3, 0.975])


def assert_same_quantiles(found, exact):
    np.testing.assert_allclose(exact.cdf(found.icdf(PROBS)), PROBS, atol=1e-9)


@pytest.mark.parametrize("reach", [1e12, 1e25, 1e300])
@pytest.mark.parametrize("unit", [1e-30, 1])
def test_a_wide_prior_on_the_mean_is_a_flat_one(reach, unit):
    prior = cj.Uniform(-reach / 3, reach)
    mean = cj.NormalModel(prior, variance=unit**2).update(unit * x)["mean"]
    assert_same_quantiles(mean, stats.norm(unit * x.mean(), unit / np.sqrt(len(x))))
    np.testing.assert_allclose(mean.variance(), unit**2 / len(x), rtol=1e-9)
    draws = cj.NormalModel(prior).sample(unit * x[:3], rng=0)["mean"].ravel() / unit
    assert stats.kstest(draws, stats.t(2, x[:3].mean(), stats.sem(x[:3])).cdf).pvalue > 0.01


@pytest.mark.parametrize("reach", [1e30, 1e200])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(("name", "extra_shape"), [("variance", -1), ("precision", 1)])
def test_a_wide_prior_on_the_spread_is_a_flat_one(reach, unit, name, extra_shape):
    fit = cj.NormalModel(0.0, **{name: cj.Uniform(0, reach)}).update(unit * x)
    shape, rate = len(x) / 2 + extra_shape, unit**2 * x @ x / 2
    assert_same_quantiles(fit["variance"], stats.invgamma(shape, scale=rate))
    assert_same_quantiles(fit["precision"], stats.gamma(shape, scale=1 / rate))


def test_each_item_of_a_batch_has_its_own_scale():
    data = np.outer([1e-20, 1, 1e20], x)
    fit = cj.NormalModel(0.0, variance=cj.Uniform(0, 1e50)).update(data)
    exact = stats.invgamma(len(x) / 2 - 1, scale=np.square(data).sum(1) / 2)
    np.testing.assert_allclose(fit["variance"].median(), exact.median(), rtol=1e-9)


def test_two_values_spread_the_variance_over_every_decade():
    """The density is exp(-1/v) / v, whose integral up to v is E₁(1/v)."""
    fit = cj.NormalModel(0.0, variance=cj.Uniform(0, 1e200)).update([-1.0, 1.0])
    exact = [float(mp.e1(1 / v) / mp.e1(1e-200)) for v in (1, 1e10, 1e150)]
    np.testing.assert_allclose(fit["variance"].cdf([1, 1e10, 1e150]), exact, atol=1e-9)
    np.testing.assert_allclose(fit["precision"].sf([1, 1e-10, 1e-150]), exact, atol=1e-9)


def test_a_mean_whose_range_is_nothing_beside_the_noise_keeps_its_prior():
    model = cj.NormalModel(cj.Uniform(0, 1), variance=cj.Uniform(0, 1e60))
    draws = model.sample([0.2, 0.7], rng=0)
    assert stats.kstest(draws["mean"].ravel()[draws["variance"].ravel() > 1e4], "uniform")[1] > 0.01
    assert 1e28 < np.median(draws["variance"]) < 1e32


def test_both_peaks_count_when_the_prior_of_the_mean_conflicts_with_the_data():
    """Either the variance is the data's and the mean is far from its prior, or the reverse."""
    data, n = 1e-6 * x, len(x)
    scatter, log_v = n * data.var(), np.linspace(-35, 15, 200_001)
    prior = cj.Normal(1, sd=0.0314)
    log_mass = (
        (1 - (n - 1) / 2) * log_v
        - scatter / 2 * np.exp(-log_v)
        + stats.norm.logpdf(data.mean(), 1, np.sqrt(0.0314**2 + np.exp(log_v) / n))
    )
    mass = np.exp(log_mass - log_mass.max())
    small = mass[log_v < -10].sum() / mass.sum()
    assert 0.1 < small < 0.9
    draws = cj.NormalModel(prior, variance=cj.Uniform(0, 1e40)).sample(data, draws=5000, rng=0)
    assert abs(np.mean(draws["variance"] < np.exp(-10)) - small) < 0.015


@pytest.mark.parametrize("gap", [1e3, 1e5, 1e9])
def test_mass_piles_up_at_a_bound_that_shuts_out_the_data(gap):
    mean = cj.NormalModel(cj.Uniform(gap, 1e30), variance=1.0).update(x - x.mean())["mean"]
    np.testing.assert_allclose(mean.median(), gap + np.log(2) / (len(x) * gap), rtol=1e-12)


def test_a_large_offset_costs_only_its_rounding():
    mean = cj.NormalModel(cj.Uniform(0, 1e10), variance=1e-4).update(2e9 + x / 100)["mean"]
    exact = stats.norm(2e9 + x.mean() / 100, 0.01 / np.sqrt(len(x)))
    np.testing.assert_allclose(mean.interval(0.95), exact.interval(0.95), rtol=0, atol=2e-6)


def test_what_double_precision_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="double precision"):
        cj.NormalModel(cj.Uniform(0, 2), variance=1e-40).update(np.ones(3)).log_evidence()
    with pytest.raises(ValueError, match="double precision"):
        Tabulated.of(lambda t: -0.999 * np.log(t), 0, 1, ())


def test_a_pole_at_an_end_is_followed_to_its_mass():
    table, log_total = Tabulated.of(lambda t: -0.9 * np.log(t), 0, 1, ())
    np.testing.assert_allclose([log_total, table.cdf(1e-10)], [np.log(10), 0.1], rtol=1e-4)
