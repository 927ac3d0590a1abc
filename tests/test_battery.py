"""The same tests for every family."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import conjugant as cj
import oracles
from checks import Z_LIMIT, assert_close, normals, spd, z_of_mean, z_of_uniform


def matrix_cases(n, p):
    loc, rows, cols = normals(n, p), spd(n, 1), spd(p, 2)
    return [
        ("MultivariateNormal", {"mean": loc[0], "cov": cols}),
        ("MultivariateT", {"df": 9.5, "loc": loc[0], "scale": cols}),
        ("MatrixNormal", {"mean": loc, "row_cov": rows, "col_cov": cols}),
        ("MatrixT", {"df": 9.5, "loc": loc, "row_scale": rows, "col_scale": cols}),
        ("Wishart", {"df": p + 1.5, "scale": cols}),
        ("InverseWishart", {"df": p + 19.5, "scale": cols}),
        ("NormalInverseWishart", {"loc": loc[0], "kappa": 2.5, "df": p + 19.5, "scale": cols}),
        (
            "MatrixNormalInverseWishart",
            {"loc": loc, "row_cov": rows, "df": p + 19.5, "scale": cols},
        ),
    ]


ONE_OF_EACH = [
    ("Normal", {"mean": 1.5, "sd": 2.0}),
    ("StudentT", {"df": 9.5, "loc": -1.0, "scale": 3.0}),
    ("Gamma", {"shape": 2.5, "rate": 3.0}),
    ("InverseGamma", {"shape": 11.5, "scale": 3.0}),
    ("ScaledInverseChiSquared", {"df": 21.0, "sigma2": 0.3}),
    ("GeneralizedBeta", {"a": 2.5, "b": 4.0, "low": -0.5, "high": 2.0}),
    ("Uniform", {"low": -2.0, "high": 5.0}),
    ("NormalInverseGamma", {"loc": 1.0, "kappa": 2.5, "shape": 11.5, "scale": 3.0}),
    *matrix_cases(4, 3),
]
CASES = [
    *ONE_OF_EACH,
    ("Normal", {"mean": 0.5, "variance": 1e-6}),
    ("Normal", {"mean": -7.0, "precision": 0.3}),
    ("StudentT", {"df": np.inf, "loc": 2.0, "precision": 0.25}),
    ("StudentT", {"df": 1e14, "loc": 0.0, "scale": 1.0}),
    ("Gamma", {"shape": 0.3, "scale": 2.0}),
    ("Gamma", {"shape": 1e6, "rate": 0.25}),
    ("InverseGamma", {"shape": 300.0, "scale": 1e-3}),
    ("GeneralizedBeta", {"a": 0.6, "b": 0.8, "low": 0.0, "high": 1.0}),
    ("GeneralizedBeta", {"a": 400.0, "b": 3.0, "low": -1.0, "high": 1.0}),
    ("MultivariateT", {"df": np.inf, "loc": normals(3), "scale": spd(3)}),
    ("Wishart", {"df": 1000.0, "scale": spd(3)}),
    ("InverseWishart", {"df": 1000.0, "scale": spd(3)}),
    *matrix_cases(1, 1),
    *matrix_cases(2, 9),
]
# Sizes at which the kernels change their number type or tiling.
LARGE = [*matrix_cases(13, 17), *matrix_cases(120, 110), *matrix_cases(3, 200)]


def over(cases):
    return pytest.mark.parametrize(("family", "parameters"), cases, ids=[name for name, _ in cases])


def build(family, parameters):
    return getattr(cj, family)(**parameters)


def parts(value):
    """Joint priors give pairs; this makes a tuple of either kind of result."""
    return value if isinstance(value, tuple) else (value,)


def event_shapes(d):
    return d.event_shape if hasattr(d, "marginals") else (d.event_shape,)


@over(CASES + matrix_cases(13, 17))
def test_density_matches_mpmath(family, parameters):
    d = build(family, parameters)
    points = parts(d.sample(267, rng=0))
    batched = d.logpdf(*points)
    for i in (0, 266):
        point = [part[i] for part in points]
        expected = oracles.logpdf(family, parameters, *point)
        assert_close(batched[i], expected, 2e-13)
        assert_close(d.logpdf(*point), expected, 2e-13)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(d.pdf(*points), np.exp(batched), rtol=1e-15, atol=1e-320)


@over(ONE_OF_EACH + LARGE)
def test_results_do_not_depend_on_the_batch_size(family, parameters):
    d = build(family, parameters)
    draws = parts(d.sample(37, rng=1))
    scores = d.logpdf(*draws)
    for count in (1, 2, 5, 9):
        for few, many in zip(parts(d.sample(count, rng=1)), draws, strict=True):
            assert_close(few, many[:count], 1e-10)
        assert_close(d.logpdf(*(part[:count] for part in draws)), scores[:count], 1e-10)


@pytest.mark.parametrize("p", range(1, 17))
def test_long_batches_agree_with_single_points_at_every_small_size(p):
    for case in matrix_cases(1, p)[:6]:
        d = build(*case)
        x = d.sample(300, rng=1)
        assert_close(d.logpdf(x)[::37], [d.logpdf(point) for point in x[::37]], 1e-11)


def scalar_views(d, x):
    """Scalar marginals of d with the matching values of x, including mixtures of its entries."""
    if hasattr(d, "marginals"):
        return [view for pair in zip(d.marginals(), x, strict=True) for view in scalar_views(*pair)]
    (x,) = parts(x)
    if hasattr(d, "cdf"):
        return [(d, x)]
    a = normals(2, d.event_shape[0])[: d.event_shape[0]]
    if isinstance(d, cj.Wishart):
        return [
            (d.diagonal(), x.diagonal(0, 1, 2)),
            (cj.Gamma(d.df / 2, scale=2 * a[0] @ d.scale @ a[0]), x @ a[0] @ a[0]),
        ]
    if isinstance(d, cj.InverseWishart):
        return [
            (d.diagonal(), x.diagonal(0, 1, 2)),
            *scalar_views(cj.Wishart(d.df, np.linalg.inv(d.scale)), np.linalg.inv(x)),
        ]
    mixed = x @ a.T if x.ndim == 2 else a @ x
    return [(d.elementwise(), x), (d.affine(left=a).elementwise(), mixed)]


def largest_z(d, draws):
    """How far the draws are from d, by moments, entropy and the cdfs of projections."""
    scores = [z_of_uniform(view.cdf(values)) for view, values in scalar_views(d, draws)]
    for x, mean, variance in zip(draws, parts(d.mean()), parts(d.variance()), strict=True):
        scores += [z_of_mean(x, mean), z_of_mean((x - mean) ** 2, variance)]
    if not isinstance(d, cj.Uniform):  # its log-density has no spread
        scores.append(z_of_mean(-d.logpdf(*draws).clip(-1e6), d.entropy()))
    return max(scores)


@over(CASES)
def test_draws_follow_the_density(family, parameters):
    d = build(family, parameters)
    assert largest_z(d, parts(d.sample(20_000, rng=2))) < Z_LIMIT


@over(ONE_OF_EACH)
def test_that_check_catches_each_wrong_parameter(family, parameters):
    d = build(family, parameters)
    for name, value in parameters.items():
        if np.ndim(value) == 2 and name not in ("loc", "mean"):
            root = np.linalg.cholesky(value)
            wrong = root.T @ root  # a transposed factor
        else:
            wrong = value * (0.5 if name == "df" and "Wishart" not in family else 1.25)
        draws = build(family, {**parameters, name: wrong}).sample(20_000, rng=2)
        assert largest_z(d, parts(draws)) > Z_LIMIT, name


@over(ONE_OF_EACH[:6] + ONE_OF_EACH[7:])
def test_no_nearby_point_is_above_the_mode(family, parameters):
    d = build(family, parameters)
    mode, draws = parts(d.mode()), parts(d.sample(200, rng=3))
    nearby = [m + 1e-4 * (x - m) for m, x in zip(mode, draws, strict=True)]
    assert np.all(d.logpdf(*nearby) <= d.logpdf(*mode) + 1e-14)


def vary(value, batch):
    """A batch of valid values of a parameter, all different."""
    step = np.arange(np.prod(batch, dtype=int)).reshape(batch + (1,) * np.ndim(value))
    return value * (1 + step / 50)


@over(ONE_OF_EACH)
@given(data=st.data())
def test_every_parameter_and_point_broadcasts(family, parameters, data):
    strategy = mutually_broadcastable_shapes(
        num_shapes=len(parameters) + 1, max_dims=3, min_side=0, max_side=4
    )
    (*batches, point_batch), full = data.draw(strategy)
    varied = {
        name: vary(value, b) for (name, value), b in zip(parameters.items(), batches, strict=True)
    }
    d, batch = build(family, varied), np.broadcast_shapes(*batches)
    assert d.batch_shape == batch
    assert np.shape(d.entropy()) == batch
    for moment in (d.mean(), d.mode(), d.variance()):
        assert [np.shape(part) for part in parts(moment)] == [batch + e for e in event_shapes(d)]
    size = data.draw(st.integers(0, 2))
    draws = parts(d.sample(size, rng=4))
    assert d.logpdf(*draws).shape == (size, *batch)

    points = parts(build(family, parameters).sample(point_batch, rng=5))
    scores = d.logpdf(*points)
    assert np.shape(scores) == full
    for index in list(np.ndindex(full))[::7]:
        one = {
            k: np.broadcast_to(v, full + np.shape(parameters[k]))[index] for k, v in varied.items()
        }
        point = [
            np.broadcast_to(x, full + e)[index]
            for x, e in zip(points, event_shapes(d), strict=True)
        ]
        single = build(family, one)
        assert_close(scores[index], single.logpdf(*point))
        assert_close(np.broadcast_to(d.entropy(), full)[index], single.entropy())


@over(ONE_OF_EACH + matrix_cases(13, 17))
def test_each_item_draws_with_its_own_parameters(family, parameters):
    varied = {name: vary(value, (35,)) for name, value in parameters.items()}
    together = parts(build(family, varied).sample(rng=6))
    for i in (0, 17, 34):
        alone = build(family, {name: value[i] for name, value in varied.items()}).sample(35, rng=6)
        for first, second in zip(together, parts(alone), strict=True):
            assert_close(first[i], second[i], 1e-11)


@over(ONE_OF_EACH)
def test_results_are_identical_on_any_number_of_threads(family, parameters):
    d, results = build(family, parameters), []
    for threads in (1, 2, 3):
        cj.set_num_threads(threads)
        draws = parts(d.sample(70_001, rng=7))
        results.append(b"".join(part.tobytes() for part in (*draws, d.logpdf(*draws))))
    assert results[0] == results[1] == results[2]


@over(CASES)
def test_pickle_and_repr_rebuild_the_object(family, parameters):
    d = build(family, parameters)
    copies = [pickle.loads(pickle.dumps(d))]
    if "..." not in repr(d):
        copies.append(eval(repr(d), {**vars(cj), "inf": np.inf}))
    for copy in copies:
        assert type(copy) is type(d)
        np.testing.assert_equal(copy.sample(3, rng=8), d.sample(3, rng=8))


@over(ONE_OF_EACH)
def test_objects_own_their_parameters(family, parameters):
    arrays = {name: np.array(value) for name, value in parameters.items()}
    d = build(family, arrays)
    before = d.sample(rng=9)
    for name, array in arrays.items():
        array *= 2
        if not callable(getattr(d, name)):
            np.testing.assert_array_equal(getattr(d, name), parameters[name])
        with pytest.raises(AttributeError):
            setattr(d, name, 1.0)
    for name in ("mean", "mode", "variance", "entropy"):
        first = [np.array(part) for part in parts(getattr(d, name)())]
        for moment in parts(getattr(d, name)()):
            moment *= 2
        np.testing.assert_equal(list(parts(getattr(d, name)())), first)
    np.testing.assert_equal(d.sample(rng=9), before)


@over(ONE_OF_EACH + LARGE[:8])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_point_spoils_only_its_own_result(family, parameters, bad):
    d = build(family, parameters)
    points = parts(d.sample(300, rng=10))
    expected = d.logpdf(*points)
    points[0].reshape(300, -1)[21, -1] = bad
    expected[21] = np.nan if np.isnan(bad) else -np.inf
    np.testing.assert_array_equal(d.logpdf(*points), expected)


@over(ONE_OF_EACH)
def test_a_bad_parameter_is_named_with_its_batch_index(family, parameters):
    for name, value in parameters.items():
        bad = np.array(np.broadcast_to(value, (2, 3, *np.shape(value))))
        bad[1, 2] = np.nan
        with pytest.raises(ValueError, match=rf"{name} at batch index \(1, 2\) must be .* nan"):
            build(family, {**parameters, name: bad})
        with pytest.raises(TypeError, match=f"{name} must hold real numbers"):
            build(family, {**parameters, name: np.add(value, 0j)})


LAYOUTS = {
    "list": lambda x: x.tolist(),
    "float32": lambda x: x.astype(np.float32),
    "long double": lambda x: x.astype(np.longdouble),
    "big-endian": lambda x: x.astype(">f8"),
    "object": lambda x: x.astype(object),
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape),
    "unmasked": np.ma.masked_array,
}


@over(ONE_OF_EACH)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_gives_the_same_result(family, parameters, layout):
    d = build(family, parameters)
    points = [x.astype(np.float32).astype(float) for x in parts(d.sample((3, 15), rng=11))]
    np.testing.assert_array_equal(d.logpdf(*map(layout, points)), d.logpdf(*points))


@pytest.mark.parametrize(
    ("larger", "scalar"),
    [
        (cj.MultivariateNormal([1], [[4]]), cj.Normal(1, sd=2)),
        (cj.MatrixNormal([[1]], [[8]], [[0.5]]), cj.Normal(1, sd=2)),
        (cj.MultivariateT(5, [1], [[4]]), cj.StudentT(5, 1, scale=2)),
        (cj.MatrixT(5, [[1]], [[2]], [[10]]), cj.StudentT(5, 1, scale=2)),
        (cj.MatrixT(1.5, [[1]], [[2]], [[3]]), cj.StudentT(1.5, 1, scale=2)),
        (cj.Wishart(5, [[3]]), cj.Gamma(2.5, scale=6)),
        (cj.Wishart(0.5, [[3]]), cj.Gamma(0.25, scale=6)),
        (cj.InverseWishart(7, [[3]]), cj.InverseGamma(3.5, scale=1.5)),
        (cj.InverseWishart(1, [[3]]), cj.InverseGamma(0.5, scale=1.5)),
    ],
    ids=repr,
)
def test_one_dimension_collapses_to_the_scalar_family(larger, scalar):
    x = np.array([0.01, 1.0, 7.5])
    assert_close(larger.logpdf(x.reshape(3, *larger.event_shape)), scalar.logpdf(x))
    for method in ("mean", "mode", "variance", "entropy"):
        assert_close(np.squeeze(getattr(larger, method)()), getattr(scalar, method)())
