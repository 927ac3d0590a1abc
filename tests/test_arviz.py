"""`to_arviz` and the pointwise log-likelihood, under whichever ArviZ is installed."""

import warnings

import matplotlib.pyplot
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


FRAME = pd.DataFrame(
    np.hstack(regression_data(30, 1, 2)), pd.date_range("2020", periods=30), ["x", "u", "v"]
)
HOLED = FRAME.assign(u=FRAME["u"].mask(np.arange(30) == 3))
RUNS = {
    "scalar": (cj.NormalModel(), FRAME["u"]),
    "vector": (cj.MultivariateNormalModel(), FRAME),
    "regression": (cj.Regression(), "u + v ~ x", FRAME),
    "markov, missing": (cj.Regression(row_cov=cj.Markov(cj.Uniform(-1, 1))), "u ~ x", HOLED),
    "matrix": (cj.MatrixNormalModel(), normals(9, 2, 2)),
    "separation": (cj.SourceSeparation(1), FRAME),
}


@pytest.mark.filterwarnings("ignore")  # ArviZ's own, of its future and of matplotlib's
@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_arviz_summarises_and_plots_every_model(run):
    matplotlib.use("agg")
    model, *data = run
    tree, is_old = (
        model.sample(*data, draws=40, chains=2, rng=0).to_arviz(),
        arviz.__version__ < "1",
    )
    assert np.isfinite(arviz.summary(tree)["mean"].astype(float)).all()
    first = {"var_names": list(tree.posterior.data_vars)[:2]}
    arviz.plot_forest(tree)
    arviz.plot_trace(tree, **first)
    (arviz.plot_posterior if is_old else arviz.plot_dist)(tree, **first)
    if not isinstance(model, cj.SourceSeparation):
        (arviz.plot_ppc if is_old else arviz.plot_ppc_dist)(tree)
    matplotlib.pyplot.close("all")


def test_replicates_have_the_datas_labels_weights_and_correlations():
    weights, coef = np.linspace(0.2, 5, 30), np.array([[1.0], [2]])
    model = cj.Regression(coef, cj.InverseWishart(1e9, [[3e9]]), cj.Markov(0.6))
    tree = model.sample("u ~ x", FRAME, weights=weights, draws=5000, rng=0).to_arviz()
    assert (
        tree.observed_data["data"].sel(observation="2020-01-05", response="u") == FRAME["u"].iloc[4]
    )
    replicates = tree.posterior_predictive["data"]
    assert replicates.dims == ("chain", "draw", "observation", "response")
    errors = (replicates.to_numpy() - with_ones(FRAME[["x"]].to_numpy()) @ coef).reshape(
        -1, 30
    ) * np.sqrt(weights / 3)
    assert_close(errors.T @ errors / len(errors), cj.Markov(0.6, 30).dense(), 0.04)


def test_large_data_is_replicated_for_some_draws_unless_it_has_been_edited():
    x = normals(140_000)
    draws = cj.NormalModel().sample(x, draws=100, rng=0)
    replicates = draws.to_arviz().posterior_predictive["data"]
    assert replicates.shape == (4, 15, 140_000)
    assert replicates["draw"][1] == 7
    x[0] += 1e3
    with pytest.raises(ValueError, match="do not have their data"):
        draws.to_arviz(predictive=True)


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
