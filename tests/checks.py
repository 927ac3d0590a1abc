"""Inputs and statistics that many tests share."""

import numpy as np
from scipy.stats import rankdata

# A correct sampler passes this bound on |z| with probability 1 - 7e-6 for each statistic.
Z_LIMIT = 4.5


def spd(p, seed=0, batch=()):
    """Correlated positive-definite matrices with unequal variances."""
    rng = np.random.default_rng([seed, p])
    root = rng.normal(size=(*batch, p, p + 2)) * rng.uniform(0.5, 2, (*batch, p, 1))
    return root @ root.mT / (p + 2)


def normals(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def z_of_mean(values, expected):
    """The largest |z| of the means of independent values along axis 0."""
    error = values.std(0) / np.sqrt(len(values))
    return np.max(abs(values.mean(0) - expected) / error)


def z_of_uniform(u):
    """The largest |z| among the first eight cosine moments, which are 0 for uniform values."""
    return max(z_of_mean(np.cos(k * np.pi * u), 0) for k in range(1, 9))


def z_of_change(before, after):
    """The largest |z| of a change in the distribution of any column, from pairs of rows."""
    before, after = np.array(before), np.array(after)
    moves = (before != after).any(0)
    u = (rankdata(np.r_[before, after][:, moves], axis=0) - 0.5) / (2 * len(before))
    return max(z_of_mean(np.subtract(*np.split(np.cos(k * np.pi * u), 2)), 0) for k in (1, 2))


def assert_close(actual, expected, tolerance=1e-12):
    """Equal shapes, and errors within tolerance · max(1, |expected|)."""
    expected = np.asarray(expected, dtype=float)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def z_of_ranks(truth, draws, seed=0):
    """Simulation-based calibration: how far the truths' ranks among their draws are from uniform.

    The truths have the shape (replicates, ...) and the draws (count, replicates, ...).
    """
    ranks = (draws < truth).sum(0) + np.random.default_rng(seed).uniform(size=np.shape(truth))
    return z_of_uniform(ranks / (len(draws) + 1))


def regression_data(n, q, p, batch=(), seed=0):
    """Simulated, with correlated predictors and noise, and means away from 0."""
    rng = np.random.default_rng([seed, n, q, p])
    X = rng.normal(size=(*batch, n, q)) @ np.linalg.cholesky(spd(q, 7)).T + 1
    noise = rng.normal(size=(*batch, n, p)) @ np.linalg.cholesky(spd(p, 8)).T
    return X, 2 + X @ rng.normal(size=(q, p)) + noise


def with_ones(X):
    return np.concatenate([np.ones((*X.shape[:-1], 1)), X], axis=-1)
