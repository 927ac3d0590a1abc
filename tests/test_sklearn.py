import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from checks import assert_close, regression_data
from conjugant.sklearn import BayesianICA, BayesianRegressor
from signals import record, si_sdr, voices

pytestmark = pytest.mark.any_level
X, Y = regression_data(400, 3, 2)


@parametrize_with_checks([BayesianRegressor(), BayesianICA(), BayesianICA(2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimates_are_ridge_on_standardised_features_or_least_squares():
    ridge = make_pipeline(StandardScaler(), Ridge(30)).fit(X, Y)
    assert_close(BayesianRegressor(30).fit(X * 1e8, Y).predict(X * 1e8), ridge.predict(X))
    for y in (Y, Y[:, 0]):
        ours, theirs = BayesianRegressor(0).fit(X, y), LinearRegression().fit(X, y)
        assert_close(ours.coef_, theirs.coef_)
        assert_close(ours.intercept_, theirs.intercept_)


def test_partial_fits_are_one_fit_and_the_sd_is_the_size_of_the_errors():
    parts = BayesianRegressor()
    for rows in (slice(1), slice(1, 50), slice(50, 200)):
        parts.partial_fit(X[rows], Y[rows])
    mean, sd = parts.predict(X[200:], return_std=True)
    assert_close([mean, sd], BayesianRegressor().fit(X[:200], Y[:200]).predict(X[200:], True))
    assert 0.85 < np.std((Y[200:] - mean) / sd) < 1.15


@pytest.mark.parametrize("weight", [1 / 400, 1e-30, 0.5])
def test_equal_small_weights_are_as_none(weight):
    weighted = BayesianRegressor().fit(X, Y, np.full(400, weight))
    assert_close(weighted.predict(X, True), BayesianRegressor().fit(X, Y).predict(X, True))


def test_relative_weights_count_as_their_effective_number_however_they_arrive():
    weights = np.random.default_rng(0).dirichlet(np.ones(400))
    whole, parts = BayesianRegressor().fit(X, Y, weights), BayesianRegressor()
    for rows in (slice(1), slice(1, 50), slice(50, 400)):
        parts.partial_fit(X[rows], Y[rows], weights[rows])
    assert_close(whole.posterior_.n, 1 / (weights @ weights))
    assert_close(parts.predict(X, True), whole.predict(X, True))
    both = np.tile(X, (2, 1)), np.tile(Y, (2, 1)), np.r_[weights, np.ones(400)]
    assert_close(parts.partial_fit(X, Y).coef_, BayesianRegressor().fit(*both).coef_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("level", [0.3, -4e20])
def test_a_feature_that_varies_only_by_rounding_has_no_effect(level, dtype):
    x, constant = X.astype(dtype), np.full(400, level, dtype)
    constant[::3] = np.nextafter(constant[::3], 0)
    wider = BayesianRegressor().fit(np.c_[x, constant], Y)
    predicted = wider.predict(np.c_[x, 1.01 * constant])
    np.testing.assert_allclose(predicted, BayesianRegressor().fit(x, Y).predict(x), atol=1e-5)


def test_a_feature_far_from_zero_keeps_its_effect():
    far, near = (BayesianRegressor().fit(X + offset, Y).coef_ for offset in (1e11, 0))
    np.testing.assert_allclose(far, near, atol=1e-4)


def test_a_pipeline_in_a_grid_search():
    sources = voices(3000)
    x = record(sources, 4, 30)
    pipeline = make_pipeline(BayesianICA(random_state=0), BayesianRegressor())
    search = GridSearchCV(pipeline, {"bayesianica__n_components": [1, 3]}, cv=2).fit(x, sources)
    ica = search.best_estimator_[0]
    assert ica.n_components == 3
    assert si_sdr(sources, ica.transform(x)) > 25
    assert np.std(ica.inverse_transform(ica.transform(x)) - x) < 0.05
