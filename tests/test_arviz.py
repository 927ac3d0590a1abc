"""`to_arviz` and the pointwise log-likelihood, under whichever ArviZ is installed."""

import warnings

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from checks import assert_close, normals, regression_data, spd, with_ones

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz

pytestmark = [
    pytest.mark.any_level,
    pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning"),
]
X, Y = regression_data(12, 1, 2)


def test_dimensions_are_named_and_arviz_reads_them():
    x, y = regression_data(200, 1, 2)
    data = pd.DataFrame(x, columns=["dose"]), pd.DataFrame(y, columns=["u", "v"])
    draws = cj.Regression().sample(*data, rng=0)
    tree = draws.to_arviz(log_likelihood=True)
    assert tree.posterior["cov"].dims == ("chain", "draw", "response", "other_response")
    assert_close(
        tree.posterior["coef"].sel(predictor="dose", response="v"), draws["coef"][..., 1, 1]
    )
    assert "coef[dose, v]" in arviz.summary(tree).index
    assert_close(arviz.rhat(tree)["coef"], draws.rhat()["coef"], 1e-6)
    estimate = arviz.loo(tree)
    score = estimate.elpd if hasattr(estimate, "elpd") else estimate.elpd_loo
    assert score == pytest.approx(cj.Regression().update(x, y).loo().sum(), abs=0.3)


def test_every_kind_of_draws_converts():
    short = {"draws": 10, "chains": 2, "rng": 0}
    for draws, name, dims in [
        (cj.NormalModel().sample(normals(3, 9), **short), "mean", ("batch_0",)),
        (cj.MultivariateNormalModel().sample(Y, **short), "mean", ("response",)),
        (
            cj.MatrixNormalModel().sample(normals(9, 3, 2), **short),
            "mean",
            ("matrix_row", "matrix_column"),
        ),
        (cj.SourceSeparation(1).sample(Y, **short), "mixing", ("sensor", "source")),
        (cj.Draws({"x": normals(2, 10, 3), "y": normals(2, 10, 4)}), "y", ("y_dim_0",)),
    ]:
        assert draws.to_arviz().posterior[name].dims == ("chain", "draw", *dims)


WEIGHTS, GROUPS = np.arange(1.0, 13), np.arange(12) // 3
ROWS = {
    "weights": (None, lambda rho: np.diag(1 / WEIGHTS)),
    "matrix": (spd(12), lambda rho: spd(12)),
    "markov": (cj.Markov(cj.GeneralizedBeta(2, 2)), lambda rho: cj.Markov(rho, 12).dense()),
    "intraclass": (
        cj.Intraclass(0.4, groups=GROUPS),
        lambda rho: cj.Intraclass(0.4, groups=GROUPS).dense(),
    ),
}


@pytest.mark.parametrize(("row_cov", "dense"), ROWS.values(), ids=ROWS)
def test_the_log_likelihood_is_each_rows_conditional(row_cov, dense):
    y = Y.copy()
    y[4, 0] = np.nan
    weights = WEIGHTS if row_cov is None else None
    draws = cj.Regression(row_cov=row_cov).sample(X, y, weights=weights, draws=3, chains=2, rng=0)
    found, last = draws.log_likelihood(), {name: values[1, 2] for name, values in draws.items()}
    assert_close(draws.log_likelihood(X, y, weights=weights), found)
    y[4, 0] = last["missing"][0]
    whole = cj.MatrixNormal(with_ones(X) @ last["coef"], dense(last.get("rho")), last["cov"])
    flat = cj.MultivariateNormal(whole.mean().ravel(), whole.covariance())
    for row, observed in [(0, [0, 1]), (4, [1]), (5, [0, 1])]:
        others = np.arange(24) // 2 != row
        given = flat.condition(others, y.ravel()[others]).marginal(observed)
        assert_close(found[1, 2, row], given.logpdf(y[row, observed]), 1e-9)


def test_the_log_likelihood_of_matrices():
    x = normals(9, 3, 2)
    draws = cj.MatrixNormalModel().sample(x, draws=5, rng=0)
    last = cj.MatrixNormal(**{name: values[3, 4] for name, values in draws.items()})
    assert_close(draws.to_arviz(True).log_likelihood["data"][3, 4], last.logpdf(x))
