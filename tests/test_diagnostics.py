import pickle

import numpy as np
import pytest
from arviz_stats.base import array_stats

import conjugant as cj
from checks import assert_close, normals

GOOD = normals(4, 1000, 30)


def changed(index, value):
    draws = GOOD.copy()
    draws[index] = value
    return draws


def autoregression(rho, length):
    return cj.MultivariateNormal(np.zeros(length), cj.Markov(rho)).sample(4, rng=0)


@pytest.mark.parametrize(
    ("draws", "reason"),
    [
        (changed((2, ..., 17), 0.0), r"x\[17\]: chain 2 is stuck"),
        (changed((1, 500, 3), np.nan), r"x\[3\]: draw 500 of chain 1 is nan"),
        (changed((0, ..., 5), GOOD[0, :, 5] + 0.5), r"x\[5\]: R-hat"),
        (changed((0, ..., 5), GOOD[0, :, 5] * 0.5), r"x\[5\]: R-hat"),
        (1e-30 * changed((0, ..., 5), GOOD[0, :, 5] + 0.5), r"x\[5\]: R-hat"),
        (GOOD[..., 0] / GOOD[..., 1] + [[0], [0], [0], [2]], "x: R-hat"),
        (GOOD[:1, :, 0] + np.linspace(0, 1, 1000), "x: R-hat"),
        (autoregression(0.9, 1000), "x: .*(R-hat|effective sample size)"),
    ],
)
def test_bad_chains_are_flagged_with_the_reason(draws, reason):
    with pytest.warns(cj.ConvergenceWarning, match=f"{reason}.*Run longer") as caught:
        result = cj.Draws({"x": draws})
    assert caught[0].filename == __file__
    assert "Not converged" in str(pickle.loads(pickle.dumps(result)).summary())


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
@pytest.mark.parametrize("rho", np.linspace(0.5, 0.95, 10))
def test_the_quick_screen_misses_nothing_that_the_full_diagnostics_flag(rho):
    for x in cj.MultivariateNormal(np.zeros(1000), cj.Markov(rho)).sample((8, 4), rng=1):
        draws = cj.Draws({"x": x})
        is_bad = draws.rhat()["x"] > 1.01 or min(draws.ess()["x"], draws.ess("tail")["x"]) < 400
        assert bool(draws.problems) == is_bad


def test_figures_match_theory():
    draws = cj.Draws({"x": 1e-20 * autoregression(0.5, 50_000)})
    size = 200_000 / 3  # n (1 - ρ) / (1 + ρ)
    assert_close(draws.ess()["x"] / size, 1, 0.03)
    assert_close(draws.mcse()["x"] * np.sqrt(size) / 1e-20, 1, 0.03)
    row = draws.summary(0.9).row("x")
    assert_close([row["5%"] / 1e-20, row["sd"] / 1e-20, row["r_hat"]], [-1.645, 1, 1], 0.01)


def test_a_summary_shows_the_digits_that_matter():
    text = str(cj.NormalModel(variance=1e-8).update([1234.5678]).summary())
    assert "1234.5676" in text
    assert "1234.5678" in text


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(4, 200), (3, 51), (2, 4)])
@pytest.mark.parametrize("digits", [0, 1, 15])
def test_our_ranking_gives_the_figures_of_arviz_with_ties_and_odd_lengths(shape, digits):
    values = np.exp(normals(*shape, 150)).round(digits)
    draws, axes = cj.Draws({"x": values}), {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):
        r_hat, ess = array_stats.rhat(values, **axes), array_stats.ess(values, **axes)
    varies = np.ptp(values, axis=(0, 1)) > 0
    assert_close(draws.rhat()["x"][varies], r_hat[varies], 1e-12)
    assert_close(draws.ess()["x"][varies], ess[varies], 1e-10)
