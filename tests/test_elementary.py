"""The core's own elementary and gamma functions, held to the bounds that their headers state."""

import mpmath as mp
import numpy as np
import pytest

from conjugant import _core

rng = np.random.default_rng(0)
WHOLE_RANGE = np.r_[10 ** rng.uniform(-323, 308, 500), rng.uniform(0.3, 3, 1000)]
NEAR_ZERO = np.r_[rng.uniform(-1, 1, 1000), rng.normal(size=500) * 10 ** rng.uniform(-20, -1, 500)]


def errors(computed, function, *points):
    pairs = zip(computed, zip(*points, strict=True), strict=True)
    return np.array([float(abs(value - function(*map(mp.mpf, at)))) for value, at in pairs])


@pytest.mark.parametrize(
    ("name", "oracle", "x", "ulps"),
    [
        ("log", mp.log, WHOLE_RANGE, 1),
        ("log1p", mp.log1p, np.r_[WHOLE_RANGE, NEAR_ZERO], 2),
        ("exp", mp.exp, np.r_[rng.uniform(-745, 709.7, 1000), NEAR_ZERO], 1.5),
        ("expm1", mp.expm1, np.r_[rng.uniform(-50, 50, 500), NEAR_ZERO], 4),
        ("log1pmx", lambda x: mp.log1p(x) - x, NEAR_ZERO, 12),
    ],
)
def test_error_in_ulps(name, oracle, x, ulps):
    computed = getattr(_core, name)(x)
    assert np.max(errors(computed, oracle, x) / np.spacing(abs(computed))) <= ulps


@pytest.mark.parametrize("name", ["log", "log1p", "exp"])
def test_edges_match_the_c_library(name):
    x = np.array([0.0, -0.0, 1e-320, 5e-324, -1, -2, np.inf, -np.inf, np.nan, 710, -746, 1.7e308])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(getattr(_core, name)(x), getattr(np, name)(x), rtol=3e-16)


A = np.r_[10 ** rng.uniform(-300, 18, 100), 10 ** rng.uniform(-2, 3, 300)]


@pytest.mark.parametrize(
    ("name", "oracle", "points"),
    [
        ("gamma_peak", lambda a: a * mp.log(a) - a - mp.loggamma(a), [A]),
        ("digamma_gap", lambda a: mp.log(a) - mp.digamma(a), [A]),
        (
            "log_gamma_ratio",
            lambda a, h: mp.loggamma(a + h) - mp.loggamma(a) - h * mp.log(a),
            [A, rng.integers(1, 200, len(A)) / 2],
        ),
    ],
)
def test_gamma_functions(name, oracle, points):
    computed = getattr(_core, name)(*points)
    assert np.max(errors(computed, oracle, *points) / np.maximum(1, abs(computed))) < 1e-14
