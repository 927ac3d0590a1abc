"""Densities and draws as an expert writes them in NumPy or JAX, without checks.

Densities leave out their constant, and whatever depends on shared parameters is computed ahead.
Every function takes the array library first.
"""

from typing import Any

import numpy as np

from harness import Array


def log_det_of_root(xp: Any, root: Array) -> Any:
    return 2 * xp.log(xp.diagonal(root, 0, -2, -1)).sum(-1)


def log_det(xp: Any, a: Array) -> Any:
    p = a.shape[-1]
    if p > 4 or a.ndim == 2:
        return log_det_of_root(xp, xp.linalg.cholesky(a))
    # Elimination entry by entry, which JAX fuses into one vector loop.
    rows = [[a[..., i, j] for j in range(i + 1)] for i in range(p)]
    product: Any = 1.0
    for k in range(p):
        product = product * rows[k][k]
        for i in range(k + 1, p):
            ratio = rows[i][k] / rows[k][k]
            for j in range(k + 1, i + 1):
                rows[i][j] = rows[i][j] - ratio * rows[j][k]
    return xp.log(product)


def solve_lower(xp: Any, root: Array, b: Array) -> Any:
    if xp is not np:
        from jax.scipy.linalg import solve_triangular

        return solve_triangular(
            root, xp.broadcast_to(b, root.shape[:-2] + b.shape[-2:]), lower=True
        )
    if root.ndim == 2:
        return np.linalg.solve(root, b)
    # NumPy has no batched triangular solve; row by row is faster than its general one.
    x = np.empty(root.shape[:-2] + b.shape[-2:])
    for i in range(root.shape[-1]):
        known = np.einsum("bk,bkj->bj", root[:, i, :i], x[:, :i])
        x[:, i] = (b[..., i, :] - known) / root[:, i, i, None]
    return x


def squares(xp: Any, z: Array) -> Any:
    flat = z.reshape(*z.shape[:-2], -1)
    return xp.einsum("...i,...i->...", flat, flat)


def sandwich(left: Array, x: Array, right: Array) -> Any:
    """left · x · right', with the shared right factor as one tall product."""
    return left @ (x.reshape(-1, x.shape[-1]) @ right.T).reshape(x.shape)


def wishart(xp: Any, x: Array, df: float, precision: Array) -> Any:
    trace = x.reshape(*x.shape[:-2], -1) @ precision.ravel()
    return ((df - x.shape[-1] - 1) * log_det(xp, x) - trace) / 2


def inverse_wishart(xp: Any, x: Array, df: float, scale_root: Array) -> Any:
    root = xp.linalg.cholesky(x)
    trace = squares(xp, solve_lower(xp, root, scale_root))
    return -((df + x.shape[-1] + 1) * log_det_of_root(xp, root) + trace) / 2


def standard_matrix_t(xp: Any, z: Array, df: float) -> Any:
    n, p = z.shape[-2:]
    return -(df + n + p - 1) / 2 * log_det(xp, xp.eye(p) + z.mT.copy() @ z)


def matrix_t(xp: Any, x: Array, df: float, loc: Array, rows: Array, cols: Array) -> Any:
    return standard_matrix_t(xp, sandwich(rows, x - loc, cols), df)


def matrix_normal(xp: Any, x: Array, loc: Array, rows: Array, cols: Array) -> Any:
    return -squares(xp, sandwich(rows, x - loc, cols)) / 2


def normal(xp: Any, x: Array, loc: Array, whitener: Array) -> Any:
    z = (x - loc) @ whitener.T
    return -xp.einsum("...i,...i->...", z, z) / 2


def student(xp: Any, x: Array, df: float, loc: Array, whitener: Array) -> Any:
    return -(df + len(loc)) / 2 * xp.log1p(-2 / df * normal(xp, x, loc, whitener))


def own_wishart(xp: Any, x: Array, df: float, scale: Array) -> Any:
    root, scale_root = xp.linalg.cholesky(x), xp.linalg.cholesky(scale)
    logs = (df - x.shape[-1] - 1) * log_det_of_root(xp, root) - df * log_det_of_root(xp, scale_root)
    return (logs - squares(xp, solve_lower(xp, scale_root, root))) / 2


def own_matrix_t(xp: Any, x: Array, df: float, loc: Array, rows: Array, cols: Array) -> Any:
    left, right = xp.linalg.cholesky(rows), xp.linalg.cholesky(cols)
    z = solve_lower(xp, right, solve_lower(xp, left, x - loc).mT).mT
    n, p = x.shape[-2:]
    logs = p * log_det_of_root(xp, left) + n * log_det_of_root(xp, right)
    return standard_matrix_t(xp, z, df) - logs / 2


def normals(xp: Any, rng: Any, *shape: int) -> Any:
    """`rng` is a NumPy generator or a JAX key."""
    if xp is np:
        return rng.standard_normal(shape)
    import jax

    return jax.random.normal(jax.random.fold_in(rng, len(shape)), shape)


def bartlett(xp: Any, rng: Any, count: int, dfs: Array) -> Any:
    p = len(dfs)
    below, diagonal = np.tril_indices(p, -1), np.arange(p)
    z, b = normals(xp, rng, count, len(below[0])), xp.zeros((count, p, p))
    if xp is np:
        b[:, *below], b[:, diagonal, diagonal] = z, np.sqrt(rng.chisquare(dfs, (count, p)))
        return b
    import jax

    chi = xp.sqrt(jax.random.chisquare(rng, dfs, (count, p)))
    return b.at[:, *below].set(z).at[:, diagonal, diagonal].set(chi)


def draw_wishart(xp: Any, rng: Any, count: int, df: float, root: Array) -> Any:
    c = root @ bartlett(xp, rng, count, df - np.arange(len(root)))
    return c @ c.mT.copy()


def draw_inverse_wishart(xp: Any, rng: Any, count: int, df: float, root: Array) -> Any:
    c = root @ solve_lower(
        xp, bartlett(xp, rng, count, df - np.arange(len(root))[::-1]), np.eye(len(root))
    )
    return c @ c.mT.copy()


def draw_matrix_t(
    xp: Any, rng: Any, count: int, df: float, loc: Array, rows: Array, cols: Array
) -> Any:
    n, p = loc.shape
    mix = cols @ solve_lower(xp, bartlett(xp, rng, count, df + np.arange(p)), np.eye(p))
    return loc + rows @ (normals(xp, rng, count, n, p) @ mix.mT.copy())


def draw_normal(xp: Any, rng: Any, count: int, loc: Array, root: Array) -> Any:
    return loc + normals(xp, rng, count, len(loc)) @ root.T
