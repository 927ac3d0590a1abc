"""Odd arrays at every public entry. The outcome is a right answer or a clear error.

An entry is a function and ordinary arguments. The tests spoil one argument at a time.
"""

import pickle
import warnings

import numpy as np
import pytest

import conjugant as cj
from checks import normals, regression_data

X, Y = (np.round(4 * a) for a in regression_data(12, 2, 2))  # exact in every dtype
S, U = np.array([[4.0, 1], [1, 2]]), np.array([[5.0, 1, 2], [1, 3, 1], [2, 1, 4]])
V, M, ONE, FIVE = np.array([1.0, 2]), np.arange(6.0).reshape(3, 2), np.array(1.0), np.array(5.0)
SHORT = {"draws": 3, "chains": 2, "warmup": 2, "rng": 0}
JOINT = cj.MatrixNormalInverseWishart(M, U, 5, S)
LAGGED = cj.Regression(prior=JOINT).update(cj.lagged(Y, 1), Y[1:])
FIT, GIBBS = cj.Regression(prior=JOINT).update(X, Y), cj.Regression(cj.MatrixNormal(M, U, S))
RECORDING = np.round(20 * np.random.default_rng(0).laplace(size=(40, 2)) @ M.T + normals(40, 3))
SEPARATED = cj.SourceSeparation(2).find_map(RECORDING)
DOSE, PREPARATION = np.tile([1.0, 2, 4], 4), np.arange(12) // 6


def finite_parts(d):
    """What must not be NaN for any legal parameters."""
    return d.sample(2, rng=0), d.entropy()


def posterior(fit):
    return fit["coef"].loc, fit["cov"].scale, fit.log_evidence()


def values(result):
    return [value for _, value in result.items()]


FAMILIES = {
    "Normal": (lambda a, b: cj.Normal(a, sd=b), ONE, FIVE),
    "StudentT": (lambda a, b, c: cj.StudentT(a, b, scale=c), FIVE, ONE, FIVE),
    "Gamma": (lambda a, b: cj.Gamma(a, rate=b), FIVE, ONE),
    "InverseGamma": (lambda a, b: cj.InverseGamma(a, scale=b), FIVE, ONE),
    "ScaledInverseChiSquared": (lambda a, b: cj.ScaledInverseChiSquared(a, sigma2=b), FIVE, ONE),
    "GeneralizedBeta": (lambda a, b, c: cj.GeneralizedBeta(a, b, high=c), FIVE, ONE, FIVE),
    "Uniform": (cj.Uniform, -ONE, FIVE),
    "MultivariateNormal": (cj.MultivariateNormal, V, S),
    "MultivariateT": (cj.MultivariateT, FIVE, V, S),
    "MatrixNormal": (cj.MatrixNormal, M, U, S),
    "MatrixT": (cj.MatrixT, FIVE, M, U, S),
    "Wishart": (cj.Wishart, FIVE, S),
    "InverseWishart": (cj.InverseWishart, FIVE, S),
    "NormalInverseGamma": (cj.NormalInverseGamma, ONE, ONE, FIVE, FIVE),
    "NormalInverseWishart": (cj.NormalInverseWishart, V, ONE, FIVE, S),
    "MatrixNormalInverseWishart": (cj.MatrixNormalInverseWishart, M, U, FIVE, S),
}
NORMAL, MATRIX_T = cj.MultivariateNormal(V, S), cj.MatrixT(5, M, U, S)
POINTS = {  # here a NaN may give NaN
    "normal logpdf": (NORMAL.logpdf, Y),
    "t logpdf": (cj.MultivariateT(4, V, S).logpdf, Y),
    "matrix normal logpdf": (cj.MatrixNormal(M, U, S).logpdf, M),
    "matrix T logpdf": (MATRIX_T.logpdf, M),
    "Wishart logpdf": (cj.Wishart(5, S).logpdf, S),
    "inverse Wishart pdf": (cj.InverseWishart(5, S).pdf, S),
    "Cholesky logpdf": (cj.Wishart(5, S).logpdf_cholesky, np.tril(S)),
    "joint logpdf": (JOINT.logpdf, M, S),
    **{
        f"{name} {method}": (getattr(family(*arguments), method), point)
        for name, (family, *arguments) in list(FAMILIES.items())[:7]
        for method, point in [("logpdf", V), ("cdf", V), ("icdf", V - 1), ("interval", ONE)]
    },
    "lagged": (lambda y: cj.lagged(y, 2), Y),
}
ENTRIES = {
    **{
        name: (lambda *given, family=family: finite_parts(family(*given)), *arguments)
        for name, (family, *arguments) in FAMILIES.items()
    },
    "from_cholesky": (lambda a: cj.Covariance.from_cholesky(a).log_det(), np.tril(S)),
    "from_precision": (lambda a: cj.Covariance.from_precision(a).cholesky(), S),
    "from_diagonal": (lambda a: cj.Covariance.from_diagonal(a).log_det(), V),
    "Markov": (lambda rho: cj.Markov(rho, 3).dense(), 0 * ONE),
    "Intraclass": (lambda rho: cj.Intraclass(rho, 3).dense(), 0 * ONE),
    "condition": (lambda a: finite_parts(NORMAL.condition([0], a)), V[:1]),
    "affine": (
        lambda *a: finite_parts(MATRIX_T.affine(left=a[0], right=a[1], shift=a[2])),
        U,
        S,
        M,
    ),
    "kl_divergence": (lambda *a: cj.kl_divergence(NORMAL, cj.MultivariateNormal(*a)), V + 1, S),
    "update": (lambda x, y: posterior(cj.Regression(prior=JOINT).update(x, y)), X, Y),
    "vague update": (lambda x, y: cj.Regression().update(x, y)["coef"].loc, X, Y),
    "weights": (lambda w, c: posterior(FIT.update(X, Y, weights=w, counts=c)), DOSE, DOSE),
    "one row": (lambda x, y: posterior(FIT.remove(X[:1], Y[:1]).update(x, y)), V, V),
    "remove": (lambda x, y: posterior(FIT.remove(x, y)), X[:2], Y[:2]),
    "predictive": (lambda x: finite_parts(FIT.predictive(x)), X),
    "joint predictive": (lambda x: finite_parts(FIT.predictive(x, joint=True)), X),
    "loo": (lambda x, y: cj.Regression(prior=JOINT).update(x, y).loo(), X, Y),
    "filter": (lambda x, y: cj.Regression(prior=JOINT).filter(x, y).log_predictive, X, Y),
    "window": (lambda x, y: posterior(cj.Regression(prior=JOINT).filter(x, y, window=5)), X, Y),
    "forecast": (lambda past: LAGGED.forecast(past, 2, draws=3, rng=0), Y),
    "simulate": (lambda x: values(cj.Regression(prior=JOINT).simulate(x, rng=0)), X),
    "Markov rows": (
        lambda x, y: posterior(cj.Regression(prior=JOINT, row_cov=cj.Markov(0.5)).update(x, y)),
        *(X, Y),
    ),
    "unknown rho": (
        lambda y: values(
            cj.MultivariateNormalModel(row_cov=cj.Markov(cj.GeneralizedBeta(2, 2))).sample(
                y, **SHORT
            )
        ),
        Y,
    ),
    "gibbs": (lambda x, y: values(GIBBS.sample(x, y, **SHORT)), X, Y),
    "find_map": (lambda x, y: values(GIBBS.find_map(x, y)), X, Y),
    "scalar model": (lambda x: cj.NormalModel().update(x)["mean"].interval(0.9), DOSE),
    "bounded": (
        lambda x: cj.NormalModel(cj.Uniform(0, 3), variance=1).update(x)["mean"].mean(),
        DOSE,
    ),
    "summary statistics": (
        lambda n, m, s: (
            cj.MultivariateNormalModel().update_from_summary(n=n, mean=m, scatter=s)["cov"].scale
        ),
        *(FIVE, V, S),
    ),
    "matrix update": (
        lambda x: cj.MatrixNormalModel(row_cov=U).update(x)["col_cov"].scale,
        Y.reshape(4, 3, 2),
    ),
    "matrix gibbs": (
        lambda x: values(cj.MatrixNormalModel().sample(x, **SHORT)),
        np.r_[X, Y].reshape(8, 3, 2),
    ),
    "from_data": (lambda y: cj.priors.from_data(y).scale, Y),
    "from_moments": (lambda *a: cj.priors.from_moments(cj.InverseWishart, *a).scale, S, V),
    "g_prior": (lambda x, y: cj.priors.g_prior(x, y).row_cov, X, Y),
    "ridge": (lambda penalty: cj.priors.ridge(X, Y, penalty).sample(rng=0), V),
    "relative_potency": (
        lambda y, dose: cj.relative_potency(y, dose, PREPARATION, standard=0)[1].median(),
        *(Y[:, 0] + 9 * DOSE, DOSE),
    ),
    "separation": (lambda x: cj.SourceSeparation(2).sample(x, **SHORT).sources, RECORDING),
    "quick separation": (lambda x: cj.SourceSeparation().find_map(x).sources, RECORDING),
    "gaussian sources": (
        lambda x: cj.SourceSeparation(1, sources=cj.GaussianSources()).sample(x, **SHORT).sources,
        RECORDING,
    ),
    "transform": (SEPARATED.transform, RECORDING),
    **POINTS,
}


def changed(a, place, value):
    result = np.array(a, dtype=float)
    result.flat[place] = value
    return result


def unaligned(a):
    return np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape)


SAME_VALUES = {
    "list": lambda a: a.tolist(),
    "int16": lambda a: a.astype("i2"),
    "float32": lambda a: a.astype("f4"),
    "long double": lambda a: a.astype("g"),
    "big-endian": lambda a: a.astype(">f8"),
    "object": lambda a: a.astype(object),
    "column-major": lambda a: np.array(a, order="F"),
    "reversed strides": lambda a: np.flip(np.flip(a).copy()),
    "gaps": lambda a: np.stack([a, a + 1], axis=-1)[..., 0],
    "unaligned and read-only": unaligned,
    "empty mask": np.ma.array,
}
NO_NUMBERS = {
    "complex": lambda a: a + 1j,
    "text": lambda a: a.astype(str),
    "masked": lambda a: np.ma.array(a, mask=True),
    "ragged": lambda a: [a.tolist(), [[], 1]],
}
ODD = {
    **{f"{value} first": lambda a, v=value: changed(a, 0, v) for value in (np.nan, np.inf, -1, 0)},
    **{f"{value} last": lambda a, v=value: changed(a, -1, v) for value in (-np.inf, 1e300, 1e-300)},
    **{
        f"times {factor}": lambda a, f=factor: a * f
        for factor in (0, -1, 1e-300, 1e-30, 1e30, 1e300)
    },
    "constant": np.ones_like,
    "no rows": lambda a: np.atleast_1d(a)[:0],
    "no columns": lambda a: np.atleast_1d(a)[..., :0],
    "one row": lambda a: np.atleast_1d(a)[:1],
    "one column": lambda a: np.atleast_1d(a)[..., :1],
    "empty batch": lambda a: np.empty((0, *a.shape)),
    "batch": lambda a: np.broadcast_to(a, (3, 1, *a.shape)),
    "transposed": np.transpose,
    "flat": np.ravel,
    "scalar": lambda a: 2.0,
}


def flattened(result):
    if isinstance(result, list | tuple):
        return np.concatenate([flattened(part) for part in result])
    return np.ravel(np.asarray(result, dtype=float))


def outcomes(name, spoilers):
    """Yields what was done to which argument, and the result or the error."""
    function, *arguments = ENTRIES[name]
    for how, spoil in spoilers.items():
        for place, argument in enumerate(arguments):
            given = [*arguments[:place], spoil(argument), *arguments[place + 1 :]]
            before = pickle.dumps(given)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    result = flattened(function(*given))
            except Exception as error:
                result = error
            assert pickle.dumps(given) == before, "the argument was changed"
            yield f"argument {place}, {how}", result


def is_clear(error):
    """Raised on purpose: by a `raise` of ours, or by the core."""
    *_, last = pytest.ExceptionInfo.from_exception(error).traceback
    is_ours = "raise " in str(last.statement) and "conjugant" in last.path.parts
    is_core = (
        not any(word in str(error) for word in NUMPYS_WORDS) and "numpy" not in last.path.parts
    )
    return isinstance(error, ValueError | TypeError) and (is_ours or is_core)


NUMPYS_WORDS = ("operand", "reshape", "zero-size", "unpack", "could not", "mismatch", "setting an")


@pytest.mark.parametrize("name", ENTRIES)
def test_dtype_and_layout_do_not_matter(name):
    expected = next(outcomes(name, {"plain": lambda a: a}))[1]
    for what, result in outcomes(name, SAME_VALUES):
        assert not isinstance(result, Exception), f"{what}: {result!r}"
        np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-9, err_msg=what)


@pytest.mark.parametrize("name", ENTRIES)
def test_what_is_no_array_of_real_numbers_is_refused(name):
    faults = [
        f"{what}: {result!r:.150}"
        for what, result in outcomes(name, NO_NUMBERS)
        if not isinstance(result, Exception) or not is_clear(result)
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", ENTRIES)
def test_odd_values_and_shapes_give_numbers_or_a_clear_error(name):
    faults = []
    for what, result in outcomes(name, ODD):
        if isinstance(result, Exception):
            faults += [] if is_clear(result) else [f"{what}: {result!r:.150}"]
        elif np.isnan(result).any() and not (name in POINTS and "nan" in what):
            faults.append(f"{what}: a silent NaN")
    assert not faults, "\n".join(faults)
