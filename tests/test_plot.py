"""The numbers that the pictures show."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import conjugant as cj
from checks import assert_close, normals, regression_data, spd
from conjugant import plot
from signals import record, voices

matplotlib.use("Agg")
pytestmark = pytest.mark.any_level
X, Y = regression_data(20, 1, 2)
NAME = r"cost in $\nonsense$"


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO())
    pyplot.close("all")


def test_prior_likelihood_and_posterior_of_a_mean():
    prior = cj.Normal(5.4, variance=0.01)
    fit = cj.NormalModel(prior, variance=0.04).update_from_summary(n=23, mean=5.48)
    lines = plot.prior_and_posterior(fit).lines
    for line, d in zip(
        lines, [prior, cj.Normal(5.48, variance=0.04 / 23), fit["mean"]], strict=True
    ):
        assert_close(line.get_ydata(), d.pdf(line.get_xdata()), 0.01)


def test_the_likelihood_does_not_move_with_the_prior():
    data = 10 + normals(10)
    fit = cj.NormalModel(prior=cj.NormalInverseGamma(0, 5, 3, 2)).update(data)
    for name, peak in [("mean", data.mean()), ("variance", data.var(ddof=1))]:
        x, y = plot.prior_and_posterior(fit, name).lines[1].get_data()
        assert abs(x[y.argmax()] - peak) < x[1] - x[0]


def test_the_prior_of_a_labelled_entry():
    prior = cj.MatrixNormalInverseWishart(normals(1, 2), [[2]], 6, spd(2))
    fit = cj.Regression(prior=prior).update(pd.DataFrame({NAME: X[:, 0]}), Y)
    coef, cov = prior.marginals()
    for name, entry, d, place in [
        ("coef", (NAME, 1), coef.elementwise(), 1),
        ("cov", 0, cov.diagonal(), 0),
    ]:
        x, y = plot.prior_and_posterior(fit, name, entry).lines[0].get_data()
        assert_close(y, d.pdf(x[:, None])[..., place].ravel())
    assert len(plot.prior_and_posterior(fit, "coef", ("Intercept", 0)).lines) == 2  # it is flat


def test_intervals_keep_labels_as_text():
    fit = cj.Regression().update(pd.DataFrame({NAME: X[:, 0]}), Y)
    ax = plot.intervals(fit, prob=0.8)
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_close(ends.T, np.reshape(fit["coef"].interval(0.8), (2, -1)))
    assert ax.get_yticklabels()[2].get_text() == r"coef[cost in \$\nonsense\$, 0]"


@pytest.mark.parametrize("verb", ["update", "sample"])
def test_predictive_band(verb):
    result = getattr(cj.Regression(), verb)(X, Y, **{"rng": 0} if verb == "sample" else {})
    band = (
        plot.predictive_band(result, [2, 0, 1], response=1).collections[0].get_paths()[0].vertices
    )
    low, high = cj.Regression().update(X, Y).predictive([0]).interval(0.95)
    assert_close(np.unique(band[band[:, 0] == 0, 1]), [low[0, 1], high[0, 1]], 0.2)


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
def test_sources():
    fit = cj.SourceSeparation(2).sample(record(voices(900)[:, :2], 4, 10), draws=20, rng=0)
    ax = plot.sources(fit, slice(100, 200), rate=8000)[1]
    assert_close(ax.lines[0].get_xydata().T, [np.arange(100, 200) / 8000, fit.sources[100:200, 1]])
    top = np.max((fit.sources + 1.959963984540054 * fit.sources_sd)[100:200, 1])
    assert_close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), top)


def test_ranks_of_a_posterior_that_is_too_wide_fall_and_then_rise():
    wide, true = (cj.NormalModel(cj.Normal(0, sd=sd), variance=100) for sd in (3, 1))
    excess = plot.ranks(cj.calibrate(wide, 2, truth=true, rng=0)).lines[0].get_ydata()
    assert excess[25] < -0.1
    assert excess[75] > 0.1
