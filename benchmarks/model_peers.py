"""Conjugate regression as an expert would write it in NumPy and Numba, without checks.

The prior is B | Σ ~ MatrixNormal(0, I, Σ) and Σ ~ InverseWishart(df, I), so that the posterior is
the Cholesky factor of I + [X Y]'[X Y]. Evidences leave out the terms that are free of the data.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from harness import Array, jit
from numba_peers import bartlett, by_loops, cholesky, solve_rows


def from_gram(gram: Array, k: int, df: float) -> tuple[Array, Array, Array]:
    """The posterior mean, the factor, and the evidence."""
    root = np.linalg.cholesky(gram + np.eye(gram.shape[-1]))
    logs = np.log(np.diagonal(root, 0, -2, -1))
    evidence = -(gram.shape[-1] - k) * logs[..., :k].sum(-1) - df * logs[..., k:].sum(-1)
    return np.linalg.solve(root[..., :k, :k].mT, root[..., k:, :k].mT), root, evidence


def normal_equations(X: Array, Y: Array, df: float, block: int | None = None) -> tuple[Array, ...]:
    k, n = X.shape[-1], X.shape[-2]
    gram = np.zeros((*X.shape[:-2], *[k + Y.shape[-1]] * 2))
    for start in range(0, n, block or n):
        x, y = (a[..., start : start + (block or n), :] for a in (X, Y))
        gram[..., :k, :k] += x.mT @ x
        gram[..., k:, :k] += y.mT @ x
        gram[..., k:, k:] += y.mT @ y
    return from_gram(gram, k, df + n)


def one_row(gram: Array, x: Array, y: Array, df: float, direct: bool) -> float:
    """Adds the row to `gram`, which includes the prior. `direct` calls LAPACK itself."""
    z, k = np.concatenate((x, y)), len(x)
    gram += z[:, None] * z
    logs = np.log((lapack.dpotrf(gram)[0] if direct else np.linalg.cholesky(gram)).diagonal())
    return float(-len(y) * logs[:k].sum() - df * logs[k:].sum())


def joint_draws(
    rng: np.random.Generator, count: int, loc: Array, rows: Array, df: float, scale: Array
) -> tuple[Array, Array]:
    """`rows` and `scale` are Cholesky factors.

    The draws run along the last axis, for long loops.
    """
    k, p = loc.shape
    b = np.zeros((p, p, count))
    b[np.tril_indices(p, -1)] = rng.standard_normal((p * (p - 1) // 2, count))
    root = np.empty((p, p, count))  # B⁻¹ scale'
    for i in range(p):
        value = scale[:, i, None] - np.einsum("jn,jcn->cn", b[i, :i], root[:i])
        root[i] = value / np.sqrt(rng.chisquare(df - i, count))
    root = np.ascontiguousarray(root.transpose(2, 0, 1))
    z = (rng.standard_normal((count * p, k)) @ rows.T).reshape(count, p, k)
    return loc + z.mT @ root, np.ascontiguousarray(root.mT) @ root


@cache
def loops(k: int, p: int) -> dict[str, Callable[..., Any]]:
    """Numba kernels for these sizes."""
    c = k + p

    @jit
    def fits(X: Array, Y: Array, df: float) -> Any:
        means, evidence = np.empty((len(X), k, p)), np.empty(len(X))
        roots, z = np.zeros((len(X), c, c)), np.empty((c, X.shape[1]))
        for item in range(len(X)):
            for t in range(X.shape[1]):
                for j in range(k):
                    z[j, t] = X[item, t, j]
                for j in range(p):
                    z[k + j, t] = Y[item, t, j]
            g = roots[item]
            for i in range(c):
                for j in range(i + 1):
                    total = 1.0 * (i == j)
                    for t in range(X.shape[1]):
                        total += z[i, t] * z[j, t]
                    g[i, j] = total
            log_det, product = cholesky(g, g, c), 1.0
            for j in range(p):
                for i in range(k - 1, -1, -1):
                    value = g[k + j, i]
                    for h in range(i + 1, k):
                        value -= g[h, i] * means[item, h, j]
                    means[item, i, j] = value * g[i, i]
            for i in range(k):
                product *= g[i, i]
            evidence[item] = (p - df) * np.log(product) - df / 2 * log_det
        return means, roots, evidence

    @jit
    def series(X: Array, Y: Array, df: float) -> Any:
        """The evidence after each row, by rank-one updates of L D L'."""
        unit, diagonal, z, out = np.zeros((c, c)), np.ones(c), np.empty(c), np.empty(len(X))
        for t in range(len(X)):
            for j in range(c):
                z[j] = X[t, j] if j < k else Y[t, j - k]
            weight = 1.0
            for j in range(c):
                pivot, old = z[j], diagonal[j]
                diagonal[j] += weight * pivot * pivot
                ratio = weight / diagonal[j]
                weight = ratio * old
                for i in range(j + 1, c):
                    z[i] -= pivot * unit[j, i]
                    unit[j, i] += ratio * pivot * z[i]
            first, second = diagonal[:k].prod(), diagonal[k:].prod()
            out[t] = -p / 2 * np.log(first) - (df + t + 1) / 2 * np.log(second)
        return out

    @jit
    def gibbs(rng: Any, X: Array, Y: Array, df: float, sweeps: int) -> Any:
        """With B ~ MatrixNormal(0, I, I) apart from Σ.

        In the eigenbasis of X'X, its rows are independent.
        """
        values, axes = np.linalg.eigh(X.T @ X)
        xy, yy, axes = axes.T @ (X.T @ Y), Y.T @ Y, np.ascontiguousarray(axes)
        coef, cov = np.empty((sweeps, k, p)), np.empty((sweeps, p, p))
        theta, precision, root = np.empty((k, p)), np.eye(p), np.zeros((p, p))
        b, work = np.zeros((p, p)), np.empty((p, p))
        for sweep in range(sweeps):
            by_loops(theta, xy, precision, k, p, p)
            for r in range(k):
                for i in range(p):
                    for j in range(i + 1):
                        root[i, j] = values[r] * precision[i, j] + (i == j)
                cholesky(root, root, p)
                solve_rows(root, theta[r : r + 1], 1, p, False)
                for i in range(p - 1, -1, -1):
                    value = theta[r, i] + rng.standard_normal()
                    for h in range(i + 1, p):
                        value -= root[h, i] * theta[r, h]
                    theta[r, i] = value * root[i, i]
            for i in range(p):
                for j in range(i + 1):
                    value = yy[i, j] + (i == j)
                    for r in range(k):
                        value += theta[r, i] * (values[r] * theta[r, j] - xy[r, j])
                        value -= xy[r, i] * theta[r, j]
                    root[i, j] = value
            cholesky(root, root, p)
            bartlett(rng, b, df + len(X), -1, p)
            for j in range(p):  # work = root⁻ᵀ b
                for i in range(p - 1, -1, -1):
                    value = b[i, j]
                    for h in range(i + 1, p):
                        value -= root[h, i] * work[h, j]
                    work[i, j] = value * root[i, i]
            by_loops(precision, work, work.T, p, p, p)
            cholesky(precision, root, p)
            for i in range(p):
                for j in range(p):
                    work[i, j] = i == j
            solve_rows(root, work, p, p, True)
            by_loops(cov[sweep], work, work.T, p, p, p)
            by_loops(coef[sweep], axes, theta, k, k, p)
        return coef, cov

    return {"fits": fits, "series": series, "gibbs": gibbs}
