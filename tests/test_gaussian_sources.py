"""Rowe's model of source separation."""

import numpy as np
import pytest
from scipy.optimize import minimize

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, spd, z_of_mean
from signals import MIXING

R, PSI = np.array([[1, 0.7], [0.7, 1]]), 0.05 * spd(4) + 0.02 * np.eye(4)
A = MIXING[:4, :2]


def simulate(n, seed, reference=0.0):
    s = reference + cj.MultivariateNormal(np.zeros(2), R).sample(n, rng=seed)
    return s, 5 + s @ A.T + cj.MultivariateNormal(np.zeros(4), PSI).sample(n, rng=seed + 1)


def test_with_all_else_known_the_sources_are_the_normal_conditional():
    reference = normals(50, 2)
    x = simulate(50, 0, reference)[1]
    sources = cj.GaussianSources(reference, R)
    model = cj.SourceSeparation(sources=sources, mixing=A, mean=np.full(4, 5.0), noise=PSI)
    fit = model.sample(x, draws=10, rng=0)
    gain = R @ A.T @ np.linalg.inv(A @ R @ A.T + PSI)
    assert_close(fit.sources, reference + (x - 5 - reference @ A.T) @ gain.T, 1e-9)
    assert_close(fit.sources_sd[0], np.sqrt(np.diagonal(R - gain @ A @ R)), 1e-9)
    assert_close(fit.transform(x[:5], reference=reference[:5]), fit.sources[:5])


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
def test_a_calibration_recording_recovers_correlated_sources():
    prior = cj.priors.from_data(*simulate(300, 2))
    s, x = simulate(2000, 4)
    fit = cj.SourceSeparation(sources=cj.GaussianSources(), prior=prior).sample(x, rng=0)
    assert abs(fit["source_cov"].mean((0, 1)) - R).max() < 0.1
    errors = (fit.sources - s) / fit.sources_sd
    assert 0.85 < errors.std() < 1.15


def test_vague_priors_say_what_is_identified():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 2)) @ MIXING[:, :2].T + 0.7 * rng.normal(size=(5000, 6))
    with pytest.warns(UserWarning, match="up to a rotation"):
        fit = cj.SourceSeparation(2, sources=cj.GaussianSources()).sample(x, rng=0)
    total = MIXING[:, :2] @ MIXING[:, :2].T + 0.49 * np.eye(6)
    assert np.max(abs(fit["total_cov"].mean((0, 1)) - total) / fit["total_cov"].std((0, 1))) < 4
    assert fit.problems == ()


def test_the_marginal_mode_is_factor_analysis():
    """With one factor on three sensors, the covariances give the loadings in closed form."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(100_000, 1)) * [1, 0.8, 0.6] + 0.7 * rng.normal(size=(100_000, 3))
    fit, c = cj.SourceSeparation(1, sources=cj.GaussianSources()).find_map(x), np.cov(x.T)
    assert_close(fit["mixing"][0, 0], np.sqrt(c[0, 1] * c[0, 2] / c[1, 2]), 1e-3)
    assert "integrated out" in fit.method


def test_conditional_modes_agree_with_a_general_optimiser():
    x, n = simulate(16, 6)[1], 16
    prior = cj.MatrixNormalInverseWishart(np.r_[[[5.0] * 4], A.T], 0.1 * np.eye(3), 30, 25 * PSI)
    spread = cj.InverseWishart(20, 17 * R)
    fit = cj.SourceSeparation(sources=cj.GaussianSources(cov=spread), prior=prior).find_map(x)

    def parameters(v):
        psi, r = v[12:28].reshape(4, 4), v[28:32].reshape(2, 2)
        return v[:12].reshape(3, 4), psi @ psi.T, r @ r.T, v[32:].reshape(n, 2)

    def loss(v):
        coef, psi, r, s = parameters(v)
        rows = cj.MultivariateNormal(coef[0] + s @ coef[1:], psi).logpdf(x)
        sources = cj.MultivariateNormal(np.zeros(2), r).logpdf(s)
        return -(rows.sum() + sources.sum() + prior.logpdf(coef, psi) + spread.logpdf(r))

    start = np.r_[prior.loc.ravel(), 0.3 * np.eye(4).ravel(), np.eye(2).ravel(), np.zeros(2 * n)]
    coef, psi, r, s = parameters(minimize(loss, start).x)
    assert fit.method == "by iterated conditional modes"
    for ours, theirs in [(fit["mixing"].T, coef[1:]), (fit["noise_cov"], psi), (fit.sources, s)]:
        assert_close(ours, theirs, 1e-4)
    assert_close(fit["source_cov"], r, 1e-4)


def test_a_normal_prior_of_the_mixing_matrix_is_in_the_users_units():
    """Sources that are all but known make it a regression, whose posterior is exact."""
    reference, scale = 40 * normals(30, 2), np.array([1e3, 1, 1e-2, 5])
    noise = PSI * scale * scale[:, None] * 1e4
    x = reference @ A.T * scale + cj.MultivariateNormal(np.zeros(4), noise).sample(30, rng=0)
    rows, columns = 1e-3 * spd(4, 5) * scale * scale[:, None], spd(2, 6)
    fit = cj.SourceSeparation(
        sources=cj.GaussianSources(reference, 1e-10 * np.eye(2)),
        mixing=cj.MatrixNormal(A * scale[:, None], rows, columns),
        mean=np.zeros(4),
        noise=noise,
    ).sample(x, rng=0)
    prior = cj.MatrixNormal(A.T * scale, columns, rows)
    exact = cj.Regression(coef=prior, cov=noise, intercept=False).update(reference, x)["coef"]
    errors = (fit["mixing"].mT.reshape(-1, 8) - exact.mean()) / np.sqrt(exact.variance())
    assert max(z_of_mean(errors, 0), z_of_mean(errors**2, 1)) < Z_LIMIT
