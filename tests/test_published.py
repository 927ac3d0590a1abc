"""Figures from the literature. All but the first need the folder that CONJUGANT_DATA names."""

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close


@pytest.fixture
def table(data_folder):
    return lambda name: np.genfromtxt(
        data_folder / f"{name}.csv", delimiter=",", names=True, dtype=None, encoding="utf-8"
    )


def columns(table, *names):
    return np.column_stack([table[name] for name in names])


def assert_rounds_to(actual, expected, decimals):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.51 * 10.0**-decimals)


def test_the_density_of_the_earth_from_its_summary():
    model = cj.NormalModel(mean=cj.Normal(5.4, variance=0.01), variance=0.04)
    fit = model.update_from_summary(n=23, mean=5.48)
    assert_close(fit["mean"].precision, 675)
    assert_rounds_to(fit["mean"].mean(), 5.468148, 6)
    assert_close(fit.summary().row("mean")["weight"], 575 / 675)
    with pytest.raises(ValueError, match="needs the scatter"):
        fit.log_evidence()


def test_cavendish(table):
    data = table("cavendish")
    fit = cj.NormalModel().update(data["density"][data["after_wire_change"] == 1])
    assert fit.n == 23
    assert_rounds_to([fit["mean"].mean(), np.sqrt(fit["variance"].sigma2)], [5.48348, 0.19042], 5)


def test_hoffs_midges(table):
    fit = cj.NormalModel(prior=cj.NormalInverseGamma(1.9, 1, 0.5, 0.005)).update(
        table("hoff_midge")["wing_length_mm"]
    )
    assert_rounds_to(fit["mean"].mean(), 1.814, 3)
    assert_rounds_to(fit["variance"].scale / fit["variance"].shape, 0.015324, 6)
    assert_rounds_to(fit["mean"].interval(0.95), [1.726778, 1.901222], 6)


def test_hoffs_reading_scores(table):
    L = [[625, 312.5], [312.5, 625]]
    model = cj.MultivariateNormalModel(
        mean=cj.MultivariateNormal([50, 50], L), cov=cj.InverseWishart(4, L)
    )
    draws = model.sample(columns(table("hoff_reading"), "pretest", "posttest"), draws=25_000, rng=0)
    assert_rounds_to(np.mean(np.diff(draws["mean"]) > 0), 0.99, 2)
    # The book's own figure has the Monte Carlo error of 5,000 draws.
    assert abs(np.mean(np.diff(draws.predictive(rng=1)) > 0) - 0.71) < 0.015


def test_rohwer(table):
    data = table("rohwer")
    data = data[data["SES"] == "Lo"]
    fit = cj.Regression().update(
        columns(data, "n", "s", "ns", "na", "ss"), columns(data, "SAT", "PPVT", "Raven")
    )
    assert_rounds_to(
        fit["coef"].mean()[:, 0], [4.15106, -0.60887, -0.05016, -1.73240, 0.49456, 2.24772], 5
    )


def test_tobacco(table):
    data = table("tobacco")
    fit = cj.Regression().update(
        columns(data, *data.dtype.names[3:]), columns(data, *data.dtype.names[:3])
    )
    assert_rounds_to(fit["coef"].mean()[0], [1.41113730, 13.6329133, -1.5648236], 7)


@pytest.mark.parametrize(("name", "digits"), [("longley", 10), ("filip", 7)])
def test_nist(table, name, digits):
    data, certified = table(f"nist_{name}"), table("nist_certified")
    certified = certified[
        (certified["dataset"] == name) & np.char.startswith(certified["parameter"], "B")
    ]
    X = (
        data["x"][:, None] ** np.arange(1, 11)
        if name == "filip"
        else columns(data, *data.dtype.names[1:])
    )
    coef = cj.Regression().update(X, data["y"])["coef"]
    np.testing.assert_allclose(coef.loc[:, 0], certified["estimate"], rtol=10.0**-digits)
    np.testing.assert_allclose(
        coef.elementwise().scale[:, 0], certified["std_error"], rtol=10.0**-digits
    )


def assert_posterior_agrees_with_fieller(result):
    for name, posterior in result.items():
        np.testing.assert_allclose(
            [posterior.median(), *posterior.interval(0.95)], result.fieller(name), rtol=0.02
        )


def test_corticotrophin(table):
    data = table("bioassay_corticotrophin")
    pair = data[data["preparation"] != "U"]
    result = cj.relative_potency(pair["response"], pair["dose"], pair["preparation"], standard="S")
    np.testing.assert_allclose(result.fieller("T"), [1.11181, 0.824973, 1.51357], rtol=5e-6)
    assert_posterior_agrees_with_fieller(result)
    with pytest.warns(cj.AssayWarning, match="parallelism"):
        result = cj.relative_potency(
            data["response"], data["dose"], data["preparation"], standard="S"
        )
    assert_rounds_to(result.tests["parallelism"], 0.007, 3)


def test_turbidimetric_assay_with_blocks(table):
    data = table("bioassay_turbidimetric")
    result = cj.relative_potency(
        data["response"],
        data["relative_dose"],
        data["preparation"],
        standard="S",
        block=data["block"],
    )
    np.testing.assert_allclose(
        17902.4 * np.array(result.fieller("T")), [19228.5, 18423.4, 20075.2], rtol=1e-5
    )
    assert_posterior_agrees_with_fieller(result)


def test_hepatitis_b_with_three_preparations(table):
    data = table("bioassay_hepatitis_b")
    result = cj.relative_potency(
        np.log(data["optical_density"]), data["relative_dose"], data["preparation"], standard="S"
    )
    assert len(result.keys()) == 3
    assert_posterior_agrees_with_fieller(result)
