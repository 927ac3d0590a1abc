"""Simulated assays. The published ones are in test_published."""

import pickle

import numpy as np
import pytest
from scipy import stats

import conjugant as cj
from checks import Z_LIMIT, assert_close, spd, z_of_uniform

DOSE, PREPARATION = np.tile(np.repeat([1.0, 2, 4], 5), 2), np.repeat(["S", "T"], 15)
IS_TEST = (PREPARATION == "T")[:, None]


def responses(p, seed, potency=1.3, slope=3.0):
    mean = slope * np.linspace(1, 2, p) * np.log(DOSE[:, None] * np.where(IS_TEST, potency, 1))
    return cj.MultivariateNormal(mean, spd(p)).sample(rng=seed)


def analyse(y):
    return cj.relative_potency(y, DOSE, PREPARATION, standard="S")


@pytest.mark.filterwarnings("ignore::conjugant.AssayWarning")
@pytest.mark.parametrize("p", [1, 3])
def test_intervals_and_tests_hold_their_levels(p):
    results = [analyse(responses(p, seed)) for seed in range(300)]
    assert z_of_uniform(np.array([result["T"].cdf(1.3) for result in results])) < Z_LIMIT
    assert z_of_uniform(np.array([result["T"].cdf(1.4) for result in results])) > Z_LIMIT
    for name in set(results[0].tests) - {"slope"}:
        assert z_of_uniform(np.array([result.tests[name] for result in results])) < Z_LIMIT


@pytest.mark.parametrize(
    ("y", "failure"),
    [
        (responses(2, 0, potency=np.array([0.5, 3])), "one potency for T"),
        (responses(2, 0) + 5 * IS_TEST * np.log(DOSE[:, None]), "parallelism"),
        (responses(2, 0) + 5 * (DOSE[:, None] == 2), "linearity"),
        (responses(1, 0, slope=0.0), "slope is too weak"),
    ],
)
def test_invalid_assays_warn(y, failure):
    with pytest.warns(cj.AssayWarning, match=failure):
        result = analyse(y)
    assert failure in str(result.summary())
    if y.shape[1] == 1:
        assert result.fieller("T")[1:] == (0, np.inf)


def test_units_do_not_matter():
    y = responses(3, 1)
    expected = analyse(y)["T"].interval(0.9)
    rescaled = cj.relative_potency(
        1e8 * y + 1e9,
        DOSE * np.where(IS_TEST[:, 0], 1000, 1),
        PREPARATION.astype(object),
        standard="S",
    )
    assert_close(
        1000 * np.array(pickle.loads(pickle.dumps(rescaled))["T"].interval(0.9)), expected, 1e-8
    )


def test_bad_designs_are_refused():
    y = responses(1, 0)
    for arguments, cause in [
        ({"dose": DOSE - 1}, "dose must be positive"),
        ({"dose": np.ones(30)}, "no slope"),
        ({"standard": "R"}, "must hold the standard"),
        ({"block": PREPARATION}, "confounded"),
        ({"preparation": PREPARATION[1:]}, "29 labels"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cj.relative_potency(
                **{"response": y, "dose": DOSE, "preparation": PREPARATION, "standard": "S"}
                | arguments
            )


def small_assay(potency, noise, p=1, seed=0):
    """Three doses of each preparation, twice over."""
    dose, preparation = np.tile([1.0, 2, 4], 4), np.repeat(["S", "T"], 6)
    line = np.log(dose * np.where(preparation == "T", potency, 1))
    return (
        line[:, None] + noise * np.random.default_rng(seed).normal(size=(12, p)),
        dose,
        preparation,
    )


@pytest.mark.filterwarnings("ignore::conjugant.AssayWarning")
@pytest.mark.parametrize("potency", [1.2, 1e-4, 1e30])
@pytest.mark.parametrize("noise", [1e-4, 1e-8])
def test_a_precise_assay_has_the_limits_of_students_t(potency, noise):
    y, dose, preparation = small_assay(potency, noise)
    design = np.c_[np.ones(12), np.log(dose), preparation == "T"]
    (_, slope, gap), (scatter,) = np.linalg.lstsq(design, y[:, 0])[:2]
    gradient = np.array([0, -gap / slope, 1]) / slope
    variance = scatter / 9 * gradient @ np.linalg.solve(design.T @ design, gradient)
    result = cj.relative_potency(y, dose, preparation, standard="S")
    limits = (np.log(result["T"].interval(0.95)) - gap / slope) / np.sqrt(variance)
    np.testing.assert_allclose(limits, stats.t(9).interval(0.95), rtol=1e-3)
    fieller = (np.log(result.fieller("T")[1:]) - gap / slope) / np.sqrt(variance)
    np.testing.assert_allclose(fieller, limits, rtol=0.3)  # which rest on the pure error alone


@pytest.mark.filterwarnings("ignore::conjugant.AssayWarning")
def test_small_assays_of_many_responses_hold_their_level():
    assays = (small_assay(3, 0.01, p=6, seed=seed) for seed in range(300))
    posteriors = [cj.relative_potency(*assay, standard="S")["T"] for assay in assays]
    assert z_of_uniform(np.array([posterior.cdf(3) for posterior in posteriors])) < Z_LIMIT
    assert z_of_uniform(np.array([posterior.cdf(3.03) for posterior in posteriors])) > Z_LIMIT


@pytest.mark.filterwarnings("ignore::conjugant.AssayWarning")
@pytest.mark.parametrize(
    "prior",
    [cj.Normal(0, sd=sd) for sd in (0.002, 0.01, 0.05, 1e4)]
    + [cj.StudentT(1, scale=0.01), cj.Uniform(-1, 1)],
    ids=str,
)
def test_a_prior_is_followed_however_far_the_data_pull(prior):
    n = 400
    dose, is_test = np.linspace(1, 9, n), np.arange(n) % 2
    y = np.log(dose) + 2 * is_test + np.random.default_rng(0).normal(size=n) / 10
    posterior = cj.relative_potency(y, dose, is_test, standard=0, prior=prior)[1]
    m = np.linspace(-1, 3, 800_001)[1::2]
    u, c = np.c_[np.ones_like(m), m], np.cov([np.log(dose), is_test, y])
    unexplained = c[2, 2] - (u @ c[:2, 2]) ** 2 / np.sum(u @ c[:2, :2] * u, 1)
    log_mass = prior.logpdf(m) - (n - 2) / 2 * np.log(unexplained)
    mass = np.exp(log_mass - log_mass.max())
    exact = (np.cumsum(mass) - mass / 2) / mass.sum()
    np.testing.assert_allclose(posterior.cdf(np.exp(m[::50])), exact[::50], atol=1e-4)


@pytest.mark.filterwarnings("ignore::conjugant.AssayWarning")
def test_distinct_doses_and_blocks_need_no_column_each():
    n, rng = 100_000, np.random.default_rng(0)
    dose, is_test, block = rng.uniform(1, 9, n), np.arange(n) % 2, np.arange(n) // 4
    y = np.log(dose * 1.5**is_test) + rng.normal(size=n)[block] + rng.normal(size=n) / 10
    result = cj.relative_potency(y, dose, is_test, standard=0, block=block)
    np.testing.assert_allclose(result[1].interval(0.95), result.fieller(1)[1:], rtol=1e-6)
    assert abs(result[1].median() - 1.5) < 0.005
