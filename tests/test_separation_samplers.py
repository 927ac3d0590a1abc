"""Joint-distribution tests of the separation sweeps.

Parameters are drawn from the prior and data from the model. A chain that starts at those parameters
leaves their joint distribution with the data as it is, if and only if it targets the posterior.
"""

import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, normals, spd, z_of_change
from conjugant import _core
from conjugant._core import LoadingPrior, NoiseForm, NoisePrior
from conjugant.inference.schedule import Schedule
from conjugant.separation.instantaneous import beliefs, gaussian, tiled

N, SWEEPS = 14, 12
SPARSE, MIXTURE = cj.SparseSources("mdct", (1, 2), 4), cj.MixtureSources(3)


def draw_noise(rng, prior):
    p = len(prior.df)
    if prior.form == NoiseForm.full:
        return cj.InverseWishart(prior.df[0], prior.scale).sample(rng=rng)
    if prior.form in (NoiseForm.known, NoiseForm.none):
        return prior.scale * (prior.form == NoiseForm.known)
    variances = prior.scale.diagonal() / rng.chisquare(prior.df)
    return np.diag(variances) if prior.form == NoiseForm.diagonal else variances[0] * np.eye(p)


def correlated(rng, cov, count):
    """Normal columns. The covariance may be 0."""
    root = np.linalg.cholesky(cov) if cov.any() else cov
    return root @ rng.normal(size=(len(cov), count))


def draw_loadings(rng, prior, noise):
    p, columns = prior.mean.shape
    if prior.dense.size:
        spread = correlated(rng, np.linalg.inv(prior.dense), 1).reshape(columns, p).T
    else:
        rows = correlated(rng, noise if prior.is_conjugate else np.eye(p), columns)
        spread = rows @ np.linalg.cholesky(np.linalg.inv(prior.columns)).T
    is_known = np.r_[prior.mean_is_known, [prior.mixing_is_known] * (columns - 1)]
    return prior.mean + spread * ~is_known


def draw_source_prior(rng, sources, tiles):
    """One source's hyperparameters, and its tiles' variances and means, under the prior
    that ships."""
    family = sources.core_family()
    if isinstance(sources, cj.SparseSources):
        while (alpha := np.exp(family.log_shape_sd * rng.normal())) < family.least_shape:
            pass
        beta = rng.gamma(family.rate_shape) / family.rate_rate
        return [alpha, beta], beta / rng.gamma(alpha, size=tiles), np.zeros(tiles)
    count = family.components
    weights = rng.dirichlet([family.concentration] * count)
    means = rng.normal(0, family.mean_variance**0.5, count)
    variances = family.scale / rng.gamma([family.shape] * count)
    labels = rng.choice(count, tiles, p=weights)
    return np.r_[weights, means, variances], variances[labels], means[labels]


def quantities(x, loadings, noise, hyper, variances):
    """The parameters, and functions that tie them to each other and to the data."""
    mixing, centred = loadings[:, 1:], x - loadings[:, 0]
    energies = np.square(mixing).sum(0)
    unmixed = np.square(centred @ np.linalg.pinv(mixing).T)
    return np.r_[
        loadings.ravel(),
        noise[0],
        noise[-1, -1],
        hyper.ravel(),
        variances[:, [0, -1]].ravel(),
        energies,
        energies * np.median(variances, axis=1),
        np.log(unmixed).mean(0) - np.log(variances).mean(1),
        np.median(centred[:, 0] ** 2) / (noise[0, 0] + mixing[0] ** 2 @ np.median(variances, 1)),
    ]


def tiled_change(sources, loadings, noise, mistake=lambda model: model, replicates=1200):
    rng, (frame, slots), m = np.random.default_rng(0), sources.layout(N), len(loadings.columns) - 1
    tile_of = np.nonzero(slots >= 0)[0][np.argsort(slots[slots >= 0])]
    before, after = [], []
    while len(before) < replicates:
        psi = draw_noise(rng, noise)
        c = draw_loadings(rng, loadings, psi)
        hyper, variances, means = map(
            np.array,
            zip(*(draw_source_prior(rng, sources, len(slots)) for _ in range(m)), strict=True),
        )
        coefficients = rng.normal(means[:, tile_of], np.sqrt(variances[:, tile_of])).T
        x = c[:, 0] + _core.cosine_transform(coefficients, frame, True) @ c[:, 1:].T
        x += correlated(rng, psi, N).T
        # Rounding hides the weaker signals in some. Selecting by the data alone keeps the identity.
        if np.linalg.cond(np.c_[np.ones(N), x]) > 1e7:
            continue
        model = tiled.model_of(N, sources, loadings, noise).replace(
            aligns=False, finds_spread=False
        )
        start = _core.SeparationStart(
            loadings=c,
            noise=psi if psi.any() else np.eye(len(psi)),
            hyper=hyper,
            variances=variances,
            means=means,
        )
        [end] = tiled.run(x, mistake(model), [start], Schedule(1, 1, 0, SWEEPS, False, rng))
        before.append(quantities(x, c, psi, hyper, variances))
        after.append(quantities(x, end.loadings[0], end.noise[0], end.hyper, end.variances))
    return z_of_change(np.float32(before), np.float32(after))


def firm(form, p):
    scale = spd(p) if form in (NoiseForm.full, NoiseForm.known) else np.eye(p)
    return NoisePrior(form=form, df=np.full(p, p + 3.0), scale=scale)


def informative(p, m, **changes):
    return LoadingPrior(mean=normals(p, m + 1), columns=spd(m + 1) + np.eye(m + 1), **changes)


weak, weak_noise = beliefs.weak_loadings, beliefs.weak_noise
DENSE = spd(9, 4) + np.eye(9)
TILED = {
    "defaults": (SPARSE, weak(4, 2), weak_noise(NoiseForm.diagonal, 4)),
    "defaults, square": (SPARSE, weak(2, 2), weak_noise(NoiseForm.diagonal, 2)),
    "defaults, few sensors": (SPARSE, weak(2, 3), weak_noise(NoiseForm.diagonal, 2)),
    "defaults, no noise": (SPARSE, weak(2, 2), weak_noise(NoiseForm.none, 2)),
    "mixture": (MIXTURE, weak(3, 2), weak_noise(NoiseForm.diagonal, 3)),
    "mixture, no noise": (MIXTURE, weak(2, 2), weak_noise(NoiseForm.none, 2)),
    "mixture, few sensors": (MIXTURE, weak(2, 3), firm(NoiseForm.isotropic, 2)),
    "ragged tiles": (cj.SparseSources("dct", 4), weak(3, 3), firm(NoiseForm.diagonal, 3)),
    "conjugate": (SPARSE, informative(3, 2, is_conjugate=True), firm(NoiseForm.full, 3)),
    "dense": (MIXTURE, informative(3, 2, dense=DENSE), firm(NoiseForm.full, 3)),
    "known noise": (SPARSE, informative(3, 2), firm(NoiseForm.known, 3)),
    "known mixing": (
        cj.SparseSources("time", 1),
        weak(3, 2).replace(mean=normals(3, 3), mixing_is_known=True),
        firm(NoiseForm.isotropic, 3),
    ),
}


def lost_jacobian(model):
    """A step on log β, or on the log of a component's variance, without its Jacobian."""
    name = "rate_shape" if isinstance(model.family, _core.SparseFamily) else "shape"
    return model.replace(family=model.family.replace(**{name: getattr(model.family, name) + 1}))


@pytest.mark.parametrize("model", TILED.values(), ids=TILED)
def test_tiled_sweeps_keep_the_joint_distribution_and_a_planted_error_does_not(model):
    assert tiled_change(*model) < Z_LIMIT
    assert tiled_change(*model, lost_jacobian, 300) > Z_LIMIT


def held(model):
    return model.replace(learns_sources=False)


def with_a_narrower_prior(model):
    return held(model).replace(loadings=model.loadings.replace(columns=8 * model.loadings.columns))


HELD = {name: TILED[name] for name in ("defaults, no noise", "mixture, no noise", "known noise")}
HELD["three, no noise"] = (
    cj.SparseSources("time", 1),
    informative(3, 3),
    weak_noise(NoiseForm.none, 3),
)


@pytest.mark.parametrize("model", HELD.values(), ids=HELD)
def test_sweeps_with_known_hyperparameters_keep_it_too(model):
    """Without noise, these include the Hamiltonian move."""
    assert tiled_change(*model, held) < Z_LIMIT
    assert tiled_change(*model, with_a_narrower_prior, 600) > Z_LIMIT


def gaussian_change(loadings, noise, source_cov, has_references, slip=0, replicates=1500):
    rng, m = np.random.default_rng(1), len(source_cov.df)
    expected = normals(N, m) * has_references
    before, after = [], []

    def quantities(x, c, psi, r):
        residual = x - c[:, 0] - expected @ c[:, 1:].T
        total = c[:, 1:] @ r @ c[:, 1:].T + psi
        fit = np.sum(residual.T * np.linalg.solve(total, residual.T))
        return np.r_[c.ravel(), psi.ravel(), r.ravel(), total.ravel(), fit]

    for _ in range(replicates):
        psi, r = draw_noise(rng, noise), draw_noise(rng, source_cov)
        c = draw_loadings(rng, loadings, psi)
        x = c[:, 0] + (expected + correlated(rng, r, N).T) @ c[:, 1:].T + correlated(rng, psi, N).T
        problem = _core.GaussianProblem(
            count=N + slip,
            rows=gaussian.pseudo_rows(x, expected),
            loadings=loadings,
            noise=noise,
            source_cov=source_cov,
            start_loadings=[c],
            start_noise=psi,
            start_source_cov=r,
        )
        schedule = Schedule(1, 1, 0, SWEEPS, False, rng)
        *end, _ = _core.run_gaussian(problem, _core.GaussianMethod.gibbs, schedule)
        before.append(quantities(x, c, psi, r))
        after.append(quantities(x, *(values[0, 0] for values in end)))
    return z_of_change(np.float32(before), np.float32(after))


WHITE = NoisePrior(form=NoiseForm.known, df=np.zeros(2), scale=np.eye(2))
GAUSSIAN = {
    "factors": (weak(4, 2), firm(NoiseForm.diagonal, 4), WHITE, False),
    "isotropic": (weak(3, 2), firm(NoiseForm.isotropic, 3), firm(NoiseForm.full, 2), False),
    "conjugate": (
        informative(3, 2, is_conjugate=True),
        firm(NoiseForm.full, 3),
        firm(NoiseForm.full, 2),
        True,
    ),
    "generalized conjugate": (
        informative(3, 2, dense=DENSE),
        firm(NoiseForm.full, 3),
        firm(NoiseForm.full, 2),
        True,
    ),
    "known mean": (
        weak(3, 2).replace(mean_is_known=True),
        firm(NoiseForm.diagonal, 3),
        WHITE,
        True,
    ),
}


@pytest.mark.parametrize("model", GAUSSIAN.values(), ids=GAUSSIAN)
def test_rowes_sweep_keeps_the_joint_distribution_and_a_miscount_does_not(model):
    assert gaussian_change(*model) < Z_LIMIT
    assert gaussian_change(*model, slip=3) > Z_LIMIT
