"""Simulated assays. The published ones are in test_published."""

import pickle

import numpy as np
import pytest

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
