"""The two separation samplers as Numba loops without checks, and the Gaussian model for nutpie."""

from collections.abc import Callable
from math import lgamma
from typing import Any

import numpy as np

from harness import Array, jit
from numba_peers import bartlett, by_loops, cholesky, solve_rows


@jit
def back_solve(root: Array, x: Array, size: int) -> None:
    """x ← root⁻ᵀ x, for the factor that `cholesky` leaves."""
    for i in range(size - 1, -1, -1):
        for h in range(i + 1, size):
            x[i] -= root[h, i] * x[h]
        x[i] *= root[i, i]


def factor_gibbs(p: int, m: int) -> Callable[..., Any]:
    """Gibbs sampling of Gaussian sources on the cross-products. It returns ΛΛ' + Ψ and Ψ."""

    @jit
    def run(rng: Any, x: Array, sweeps: int) -> Any:
        n = len(x)
        centred = x - x.sum(0) / n
        data = np.linalg.cholesky(centred.T @ centred)  # p pseudo-rows
        mixing, psi = 0.5 * rng.standard_normal((p, m)), np.full(p, 0.5)
        total, noise = np.empty((sweeps, p, p)), np.empty((sweeps, p))
        root, b, s = np.zeros((m, m)), np.zeros((m, m)), np.zeros((p + m, m))
        weighted = np.empty((p, m))
        ss = np.empty((m, m))
        xs = np.empty((p, m))
        row = np.empty((1, m))
        for sweep in range(sweeps):
            for i in range(p):
                for k in range(m):
                    weighted[i, k] = mixing[i, k] / psi[i]
            by_loops(root, mixing.T, weighted, m, p, m)
            for k in range(m):
                root[k, k] += 1
            cholesky(root, root, m)
            by_loops(s, data.T, weighted, p, p, m)
            solve_rows(root, s, p, m, False)
            bartlett(rng, b, n - 1.0 - p, -1, m)
            for r in range(p + m):
                for k in range(m):
                    s[r, k] = s[r, k] + rng.standard_normal() if r < p else b[k, r - p]
                back_solve(root, s[r], m)
            by_loops(ss, s.T, s, m, p + m, m)
            by_loops(xs, data, s, p, p, m)
            for i in range(p):
                for k in range(m):
                    row[0, k] = xs[i, k] / psi[i]
                    for j in range(k + 1):
                        root[k, j] = ss[k, j] / psi[i] + (j == k)
                cholesky(root, root, m)
                solve_rows(root, row, 1, m, False)
                for k in range(m):
                    mixing[i, k] = row[0, k] + rng.standard_normal()
                back_solve(root, mixing[i], m)
                squares = 0.0
                for r in range(p + m):
                    gap = data[i, r] if r < p else 0.0
                    for k in range(m):
                        gap -= mixing[i, k] * s[r, k]
                    squares += gap * gap
                psi[i] = (1e-6 + squares / 2) / rng.standard_gamma(0.1 + (n - 1) / 2)
            by_loops(total[sweep], mixing, mixing.T, p, m, p)
            for i in range(p):
                total[sweep, i, i] += psi[i]
                noise[sweep, i] = psi[i]
        return total, noise

    return run


def sparse_sweeps(p: int, size: int) -> Callable[..., Any]:
    """The collapsed sweep for p sensors and as many sources, on y of shape (tiles, size, p).

    It leaves out the rescaling moves and the sources' means, which flatters it.
    """

    @jit
    def factor(root: Array, a: Array, v: Array, psi: Array, without: int) -> Any:
        for i in range(p):
            for j in range(i + 1):
                root[i, j] = psi[i] * (i == j)
                for k in range(p):
                    root[i, j] += a[i, k] * a[j, k] * v[k] * (k != without)
        return cholesky(root, root, p)

    @jit
    def log_likelihood(y: Array, a: Array, v: Array, psi: Array) -> Any:
        total, root, z = 0.0, np.zeros((p, p)), np.empty((size, p))
        for g in range(len(y)):
            total += size * factor(root, a, v[g], psi, -1)
            for t in range(size):
                for i in range(p):
                    z[t, i] = y[g, t, i]
            solve_rows(root, z, size, p, False)
            for t in range(size):
                for i in range(p):
                    total += z[t, i] ** 2
        return -total / 2

    @jit
    def run(rng: Any, y: Array, a: Array, psi: Array, sweeps: int) -> Any:
        count, a, psi = len(y), a.copy(), psi.copy()
        v, alpha, beta = np.ones((count, p)), np.full(p, 0.5), np.full(p, 0.01)
        root, inverse, filter_, z = np.zeros((p, p)), np.empty((p, p)), np.empty(p), np.empty(size)
        precision_of, cross = np.empty((p, p)), np.empty(p)
        for _ in range(sweeps):
            for k in range(p):
                precision, pull, logs, inverses = np.eye(p), np.zeros((1, p)), 0.0, 0.0
                for g in range(count):
                    factor(root, a, v[g], psi, k)
                    for i in range(p):
                        for j in range(p):
                            inverse[i, j] = i == j
                    solve_rows(root, inverse, p, p, True)
                    by_loops(precision_of, inverse, inverse.T, p, p, p)
                    information = squares = drawn = 0.0
                    for i in range(p):
                        filter_[i] = cross[i] = 0.0
                        for j in range(p):
                            filter_[i] += precision_of[i, j] * a[j, k]
                        information += filter_[i] * a[i, k]
                    tau = 1 / information
                    for t in range(size):
                        z[t] = 0.0
                        for i in range(p):
                            z[t] += tau * filter_[i] * y[g, t, i]
                        squares += z[t] ** 2
                    new, old = beta[k] / rng.standard_gamma(alpha[k]) + tau, v[g, k] + tau
                    ratio = size * np.log(old / new) + squares * (1 / old - 1 / new)
                    weight = 1 - tau / (new if -2 * rng.standard_exponential() < ratio else old)
                    sd = np.sqrt(weight * tau)
                    for t in range(size):
                        s = weight * z[t] + sd * rng.standard_normal()
                        drawn += s * s
                        for i in range(p):
                            cross[i] += s * y[g, t, i]
                    v[g, k] = (beta[k] + drawn / 2) / rng.standard_gamma(alpha[k] + size / 2)
                    logs, inverses = logs + np.log(v[g, k]), inverses + 1 / v[g, k]
                    for i in range(p):
                        for j in range(p):
                            precision[i, j] += drawn * precision_of[i, j]
                            pull[0, i] += precision_of[i, j] * cross[j]
                proposal, gain = alpha[k] * np.exp(0.05 * rng.standard_normal()), 0.0
                for sign, shape in ((1, proposal), (-1, alpha[k])):
                    all_shapes = count * shape + 0.1
                    height = lgamma(all_shapes) - all_shapes * np.log(0.1 + inverses)
                    gain += sign * (height - count * lgamma(shape) - shape * logs)
                alpha[k] = proposal if -rng.standard_exponential() < gain else alpha[k]
                beta[k] = rng.standard_gamma(count * alpha[k] + 0.1) / (0.1 + inverses)
                cholesky(precision, root, p)
                solve_rows(root, pull, 1, p, False)
                a[:, k] = pull[0] + rng.standard_normal(p)
                back_solve(root, a[:, k], p)
            height = log_likelihood(y, a, v, psi)
            for sensor in range(p + 1):
                moves = (np.arange(p) == sensor) | (sensor == p)
                trial = psi * np.exp(0.05 * rng.standard_normal() * moves)
                proposed = log_likelihood(y, a, v, trial)
                if -rng.standard_exponential() < proposed - height:
                    psi, height = trial, proposed
        return a

    return run


def factor_nuts(n: int, p: int, m: int) -> Callable[[Array], list[Array]]:
    """nutpie on the marginal model of the cross-products. It returns draws of ΛΛ' + Ψ and of Ψ.

    A triangular Λ removes the rotations, and the low-rank mass matrix triples the speed.
    """
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    rows, cols = np.tril_indices(p, 0, m)
    with pm.Model() as model:
        data, free = pm.Data("data", np.eye(p)), pm.Normal("free", shape=len(rows))
        psi = pm.InverseGamma("psi", 0.1, 1e-6, shape=p, initval=np.full(p, 0.5))
        mixing = pt.zeros((p, m))[rows, cols].set(free)
        root = pt.linalg.cholesky(mixing @ mixing.T + pt.diag(psi))
        white = pt.linalg.solve_triangular(root, data, lower=True)
        pm.Potential("likelihood", -(n - 1) * pt.log(pt.diag(root)).sum() - pt.sum(white**2) / 2)
    compiled = nutpie.compile_pymc_model(model)

    def run(x: Array) -> list[Array]:
        problem = compiled.with_data(data=np.linalg.cholesky((n - 1) * np.cov(x.T)))
        options = {"chains": 4, "cores": 1, "progress_bar": False, "save_warmup": False}
        draws = nutpie.sample(
            problem, draws=3000, low_rank_modified_mass_matrix=True, **options
        ).posterior
        mixings, noise = np.zeros((4, 3000, p, m)), draws["psi"].values
        mixings[..., rows, cols] = draws["free"].values
        return [mixings @ mixings.mT + noise[..., None] * np.eye(p), noise]

    return run
