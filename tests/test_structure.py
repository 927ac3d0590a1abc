"""Every form of covariance against dense algebra: densities, marginals, conditionals and maps."""

import pickle
import tracemalloc

import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, spd, z_of_mean

N = 6
DENSE, LAGS, GROUPS = spd(N), abs(np.arange(N) - np.arange(N)[:, None]), np.array(list("bbbacc"))
RHO = np.array([0.7, -0.15])[:, None, None]
FORMS = {
    "matrix": (DENSE, DENSE),
    "cholesky": (cj.Covariance.from_cholesky(np.linalg.cholesky(DENSE)), DENSE),
    "precision": (cj.Covariance.from_precision(np.linalg.inv(DENSE)), DENSE),
    "diagonal": (cj.Covariance.from_diagonal(DENSE.diagonal()), DENSE * np.eye(N)),
    "markov": (cj.Markov(-0.8, size=N), (-0.8) ** LAGS),
    "intraclass": (cj.Intraclass(0.4, size=N), np.where(LAGS, 0.4, 1)),
    "groups": (
        cj.Intraclass(-0.3, groups=GROUPS),
        np.where(LAGS, -0.3 * (GROUPS[:, None] == GROUPS), 1),
    ),
    "markov batch": (cj.Markov(RHO.ravel(), size=N), RHO**LAGS),
    "intraclass batch": (cj.Intraclass(RHO.ravel(), size=N), np.where(LAGS, RHO, 1)),
    "precision batch": (cj.Covariance.from_precision(np.linalg.inv(RHO**LAGS)), RHO**LAGS),
}
VECTORS = {
    "normal": lambda cov: cj.MultivariateNormal(normals(N), cov),
    "t": lambda cov: cj.MultivariateT(4.5, normals(N), cov),
    "t at inf": lambda cov: cj.MultivariateT(np.inf, normals(N), cov),
}
MATRICES = {
    "normal rows": lambda cov: cj.MatrixNormal(normals(N, 4), cov, spd(4)),
    "normal cols": lambda cov: cj.MatrixNormal(normals(4, N), spd(4), cov),
    "t rows": lambda cov: cj.MatrixT(4.5, normals(N, 4), cov, spd(4)),
    "t cols": lambda cov: cj.MatrixT(4.5, normals(4, N), spd(4), cov),
}
WISHARTS = {
    "wishart": lambda cov: cj.Wishart(12, cov),
    "inverse": lambda cov: cj.InverseWishart(12, cov),
}

each_form = pytest.mark.parametrize(("form", "dense"), FORMS.values(), ids=FORMS)
each_selection = pytest.mark.parametrize("given", [[0], [3], [1, 2], [3, 0, 2]], ids=str)


def each(makers):
    return pytest.mark.parametrize("make", makers.values(), ids=makers)


@each_form
@each(VECTORS | MATRICES | WISHARTS)
def test_a_form_acts_as_its_dense_matrix(make, form, dense):
    d, plain = pickle.loads(pickle.dumps(make(form))), make(dense)
    for count in (1, 40):
        x = plain.sample(count, rng=0)
        assert_close(d.sample(count, rng=0), x, 1e-11)
        assert_close(d.logpdf(x), plain.logpdf(x), 1e-11)
    for method in ("mean", "mode", "variance", "entropy"):
        assert_close(getattr(d, method)(), getattr(plain, method)(), 1e-11)


@each_form
def test_a_form_describes_itself(form, dense):
    assert_close(np.asarray(form), dense)
    assert cj.Wishart(7, form).scale is form or form is DENSE
    if form is not DENSE:
        assert form.shape == dense.shape
        assert_close(form.cholesky(), np.linalg.cholesky(dense))
        assert_close(form.diagonal(), dense.diagonal(0, -2, -1))
        assert_close(form.log_det(), np.linalg.slogdet(dense)[1])
        assert "..." in repr(form) or np.allclose(eval(repr(form), vars(cj)), dense)


@each_form
@each(VECTORS)
@each_selection
def test_a_vector_is_its_marginal_times_its_conditional(make, form, dense, given):
    d = make(form)
    x = d.sample(3, rng=1)
    marginal, conditional = d.marginal(given), d.condition(given, x[..., given])
    assert_close(marginal.covariance(), make(dense).covariance()[..., given, :][..., given])
    rest = np.delete(x, given, axis=-1)
    assert_close(marginal.logpdf(x[..., given]) + conditional.logpdf(rest), d.logpdf(x), 1e-11)
    assert_close(pickle.loads(pickle.dumps(conditional)).logpdf(rest), conditional.logpdf(rest))


@each_form
@each(MATRICES)
@each_selection
@pytest.mark.parametrize(("name", "axis"), [("rows", -2), ("cols", -1)])
def test_a_matrix_is_its_marginal_times_its_conditional(make, form, dense, given, name, axis):
    d = make(form)
    x = d.sample(3, rng=1)
    seen = x.take(given, axis)
    conditional = d.condition(values=seen, **{name: given}).logpdf(np.delete(x, given, axis))
    assert_close(
        d.marginal(**{name: given}).logpdf(seen) + conditional, make(dense).logpdf(x), 1e-11
    )


@each_form
def test_affine_maps(form, dense):
    left, right, shift = normals(3, N), normals(4, 2), normals(2)
    d = MATRICES["t rows"](form).affine(left=left, right=right, shift=shift)
    assert_close(d.loc, left @ normals(N, 4) @ right + shift)
    assert_close(d.row_scale, left @ dense @ left.T)
    assert_close(d.col_scale, right.T @ spd(4) @ right)
    v = VECTORS["normal"](form)
    for mapped in (v.affine(left, shift=2), v.affine(right=left.T, shift=2)):
        assert_close(mapped.covariance(), left @ dense @ left.T)
        assert_close(mapped.mean(), v.mean() @ left.T + 2)


def test_covariance_and_intervals_of_a_matrix():
    d = cj.MatrixT(9, normals(2, 3), spd(2), spd(3))
    x = d.sample(100_000, rng=2)
    centred = (x - d.loc).reshape(-1, 6)
    assert z_of_mean(centred[:, :, None] * centred[:, None], d.covariance()) < Z_LIMIT
    low, high = d.interval(0.8)
    assert z_of_mean((low < x) & (x < high), 0.8) < Z_LIMIT
    assert d.interval([0.5, 0.8, 0.9])[0].shape == (3, 2, 3)


@each(WISHARTS)
def test_blocks_of_a_wishart(make):
    d, keep = make(DENSE), [4, 1, 2]
    block, x = d.marginal(keep), d.sample(50_000, rng=3)[:, keep][:, :, keep]
    assert_close(block.variance(), d.variance()[keep][:, keep])
    assert z_of_mean(-block.logpdf(x), block.entropy()) < Z_LIMIT


@pytest.mark.parametrize("structure", [cj.Markov(0.9), cj.Intraclass(0.3)], ids=repr)
def test_a_million_correlated_rows_take_linear_memory(structure):
    n = 1_000_000
    tracemalloc.start()
    d = cj.MatrixNormal(np.zeros((n, 2)), structure, spd(2))
    x = d.sample(rng=4)
    score = d.logpdf(x)
    split = d.marginal(rows=slice(0, n, 2)).logpdf(x[::2])
    split += d.condition(slice(0, n, 2), x[::2]).logpdf(x[1::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(score + d.entropy()) < Z_LIMIT * np.sqrt(n)
    assert_close(split, score, 1e-9)
    assert peak < 50 * 8 * n


V = VECTORS["normal"](DENSE)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cj.Markov([0.5, 1.0]), "rho at batch index 1 must be strictly between -1 and 1"),
        (lambda: cj.Intraclass(-0.3, size=5), "between -0.25 and 1"),
        (lambda: cj.MultivariateNormal(np.zeros(5), cj.Intraclass(-0.3)), "between -0.25 and 1"),
        (lambda: cj.Intraclass(cj.Uniform(-1, 1), size=5), "low=-0.25"),
        (lambda: cj.Intraclass(0.3, groups=[1, 2, 1]).dense(), "adjacent"),
        (lambda: cj.Intraclass(0.3, groups=[1, np.nan]), "no label for row 1"),
        (lambda: cj.Wishart(5, cj.Markov(0.5)), "needs a size"),
        (lambda: cj.Markov(0.5, size=10**6).dense(), "GiB"),
        (lambda: cj.Covariance.from_cholesky([[1, 1], [0, 1]]), "lower triangular"),
        (lambda: cj.Covariance.from_cholesky([[1, 0], [0, -1]]), "positive diagonal"),
        (lambda: cj.Covariance.from_diagonal([1, 0]), "d must be positive, but entry 1 is 0"),
        (lambda: V.marginal([1, 1]), "position 1 more than once"),
        (lambda: V.marginal([6]), "among 6 positions"),
        (lambda: V.marginal([]), "selects nothing"),
        (lambda: V.condition([0, 1], [1.0]), r"must end in \(2\)"),
        (lambda: V.condition(slice(None), np.zeros(N)), "but not all"),
        (lambda: V.affine(np.ones((2, N))), "full rank"),
        (lambda: V.affine(normals(N + 1, N)), "full rank"),
        (lambda: V.affine(np.ones((1, N)), shift=np.ones(3)), "shift has shape"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
