import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, regression_data

pytestmark = pytest.mark.any_level
X, Y = regression_data(200, 3, 2)
W = np.arange(200) % 3 + 0.5
LAZY = da.from_array(X, ((1, 0, 99, *[5] * 20), 2)), da.from_array(Y, (77, 1))
CASES = {
    "plain": ({}, {}),
    "weights": ({}, {"weights": W, "counts": da.from_array(W[::-1], 9)}),
    "forgetting": ({}, {"forget": 0.97}),
    "markov": ({"row_cov": cj.Markov(0.6)}, {}),
    "intraclass": ({"row_cov": cj.Intraclass(0.3)}, {"groups": np.arange(200) % 7}),
}


def assert_same_fit(first, second):
    assert_close(first["coef"].loc, second["coef"].loc, 1e-10)
    assert_close(first["coef"].variance(), second["coef"].variance(), 1e-10)


@pytest.mark.parametrize(("priors", "options"), CASES.values(), ids=CASES)
def test_blocks_give_the_fit_of_the_whole(priors, options):
    model, eager = cj.Regression(**priors), {k: np.asarray(v)[()] for k, v in options.items()}
    fit = model.update(X, Y, **eager)
    assert_same_fit(model.update(*LAZY, **options), fit)
    assert_same_fit(fit.update(X, LAZY[1], **options), fit.update(X, Y, **eager))


def test_on_a_cluster_with_unknown_block_sizes(cluster):
    with dask.config.set(scheduler=cluster):
        x = LAZY[1][:, 0]
        fit = cj.NormalModel().update(x[x > 0])
    assert_close(fit["mean"].loc, Y[Y[:, 0] > 0, 0].mean())


def test_only_a_few_blocks_are_in_memory():
    x = da.random.default_rng(0).normal(3, 1, size=(4_000_000, 5), chunks=(50_000, 5))  # 160 MB
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        fit = cj.MultivariateNormalModel().update(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert_close(fit["mean"].mean(), np.full(5, 3), 1e-3)


def test_bad_blocks_are_named():
    with pytest.raises(ValueError, match="starts at row 154: Y holds nan in row 0"):
        cj.Regression().update(X, da.where(np.arange(200)[:, None] == 154, np.nan, LAZY[1]))
    with pytest.raises(ValueError, match="Y has 199 rows"):
        cj.Regression().update(LAZY[0], Y[1:])
