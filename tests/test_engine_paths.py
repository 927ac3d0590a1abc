"""The engine picks its kernels by size and layout. Each must give the factor of the same rows."""

import ctypes
import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, normals, with_ones


def data(n, q, p, batch=()):
    z = normals(*batch, n, q + p)
    return z[..., :q] + 3, z[..., q:] + z[..., :1]


def assert_is_least_squares(fit, X, Y):
    """The residuals are orthogonal to the design, and the scale is their scatter."""
    design, coef = with_ones(X), fit["coef"]
    residuals, n = Y - design @ coef.loc, X.shape[-2]
    assert abs(design.mT @ residuals).max() < 1e-11 * n
    assert_close(fit["cov"].scale / n, residuals.mT @ residuals / n, 1e-12)
    assert abs(coef.row_scale @ (design.mT @ design) - np.eye(design.shape[-1])).max() < 1e-8


@pytest.mark.parametrize("width", [*range(5, 34), 63, 64, 127, 128, 131])
@pytest.mark.parametrize("batch", [(), (5,)])
def test_every_width_and_split_of_the_columns(width, batch):
    for q in {0, 1, width // 2, width - 1}:
        X, Y = data(2 * width + 67, q, width - q, batch)
        assert_is_least_squares(cj.Regression(cov="vague").update(X, Y), X, Y)


LAYOUTS = {
    "by columns": np.asfortranarray,
    "backwards": lambda a: a[::-1].copy()[::-1],
    "inside a table of NaN": lambda a: np.pad(a, 3, constant_values=np.nan)[3:-3, 3:-3],
    "every other column": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [37, 5003])
@pytest.mark.parametrize("row_cov", [None, cj.Markov(0.6)], ids=repr)
def test_layouts_agree(layout, n, row_cov):
    (X, Y), model = data(n, 6, 3), cj.Regression(row_cov=row_cov)
    plain, other = model.update(X, Y), model.update(*map(LAYOUTS[layout], (X, Y)))
    assert_close(other["coef"].loc, plain["coef"].loc, 1e-12)
    assert_close(other["cov"].scale / n, plain["cov"].scale / n, 1e-12)


@pytest.mark.parametrize(("n", "q"), [(20, 1), (70, 8), (5003, 1), (5003, 8)])
def test_a_markov_series_is_its_whitened_rows(n, q):
    X, Y = data(n, q, 2)
    z = np.c_[np.ones(n), X, Y]
    white = np.r_[z[:1], (z[1:] - 0.6 * z[:-1]) / 0.8]
    expected = cj.Regression(intercept=False).update(white[:, :-2], white[:, -2:])
    fit = cj.Regression(row_cov=cj.Markov(0.6)).update(X, Y)
    assert_close(fit["coef"].loc, expected["coef"].loc, 1e-12)
    assert_close(fit["cov"].scale / n, expected["cov"].scale / n, 1e-12)


@pytest.mark.parametrize(("n", "row"), [(1, 0), (2, 1), (70, 0), (70, 69), (5003, 2500)])
@pytest.mark.parametrize("row_cov", [None, cj.Markov(0.6)], ids=repr)
def test_a_value_that_is_not_finite_is_named(n, row, row_cov):
    X, Y = data(n, 8, 2)
    X[row, 5] = np.inf
    with pytest.raises(ValueError, match=f"X holds inf in row {row}, column 5"):
        cj.Regression(row_cov=row_cov).update(X, Y)


def between_guard_pages(values):
    """A copy that fills its pages, so that a read beyond either end would crash."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, values.nbytes + 2 * page))
    for start in (0, page + values.nbytes):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, page, 0) == 0
    inner = memory[page // 8 : -page // 8].reshape(values.shape)
    inner[...] = values
    return inner


def test_nothing_is_read_beyond_the_data():
    X, Y = data(mmap.PAGESIZE // 8, 6, 3)
    assert_is_least_squares(cj.Regression().update(*map(between_guard_pages, (X, Y))), X, Y)


@pytest.mark.parametrize("p", [47, 48, 49, 50, 51, 77])
def test_large_marginals_and_conditionals_by_rotations(p):
    root = normals(p + 3, 2 * p)
    cov, keep = root @ root.T / p, np.random.default_rng(0).permutation(p + 3)[:p]
    d, rest = cj.MultivariateNormal(np.zeros(p + 3), cov), np.setdiff1d(np.arange(p + 3), keep)
    assert_close(d.marginal(keep).cov, cov[np.ix_(keep, keep)], 1e-13)
    precision = np.linalg.inv(cov)[np.ix_(rest, rest)]
    assert_close(d.condition(keep, np.zeros(p)).cov @ precision, np.eye(3), 1e-11)


@pytest.mark.parametrize("p", [1, 3, 14])
def test_a_long_run_of_points_scores_each_as_a_short_one_does(p):
    d, x = cj.MultivariateNormal(np.ones(p), np.eye(p) + 0.5), normals(3000, p).copy()
    clean = d.logpdf(x)
    x[[700, 701, 2047], 0] = np.nan, np.inf, 1e200
    clean[[700, 701, 2047]] = np.nan, -np.inf, -np.inf
    np.testing.assert_array_equal(d.logpdf(x), clean)
    assert_close(clean[::97], [d.logpdf(point) for point in x[::97]], 1e-14)


def test_large_factors_are_the_same_on_any_number_of_threads():
    (X, Y), results = data(900, 400, 2), []
    Y = Y + 100 * X[:, :2]  # so close a fit takes the second pass
    for threads in (1, 3):
        cj.set_num_threads(threads)
        coef = cj.Regression().update(X, Y)["coef"]
        results.append((coef.loc, coef.row_scale, cj.Wishart(500, coef.row_scale).sample(rng=0)))
    np.testing.assert_equal(*results)
    assert_close(results[0][0], np.linalg.lstsq(with_ones(X), Y)[0], 1e-9)


def test_python_threads_may_be_the_first_to_need_a_normalising_constant():
    shapes = np.linspace(1, 9, 50_000)
    expected = cj.Gamma(shapes, rate=1).logpdf(2.0)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            for scores in pool.map(cj.Gamma(shapes, rate=1).logpdf, [2.0] * 4):
                np.testing.assert_array_equal(scores, expected)
