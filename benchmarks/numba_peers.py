"""The functions of `array_peers` as Numba loops, compiled for each size, without checks.

`kernels(n, p, blas)` gives them for n × p items. With `blas`, products go to BLAS, which wins for
large items; without it they are loops of known length, which win for small ones.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from harness import Array, jit


@jit
def cholesky(a: Array, root: Array, p: int) -> Any:
    """Returns log|a|. The diagonal of `root` gets the inverses of the factor's."""
    total, product = 0.0, 1.0
    for j in range(p):
        for i in range(j, p):
            value = a[i, j]
            for k in range(j):
                value -= root[i, k] * root[j, k]
            if i == j:
                product *= value
            root[i, j] = 1 / np.sqrt(value) if i == j else value * root[j, j]
        if j % 16 == 15:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)


@jit
def solve_rows(root: Array, x: Array, count: int, p: int, upper: bool) -> None:
    """Each of the `count` rows of x ← root⁻¹ row. With `upper`, row r starts at column r."""
    for i in range(p):
        for r in range(min(count, i + 1) if upper else count):
            value = x[r, i]
            for k in range(r if upper else 0, i):
                value -= root[i, k] * x[r, k]
            x[r, i] = value * root[i, i]


@jit
def squares(z: Array, n: int, p: int) -> Any:
    total = 0.0
    for i in range(n):
        for j in range(p):
            total += z[i, j] ** 2
    return total


@jit
def fill(out: Array, a: Array, n: int, p: int) -> None:
    for i in range(n):
        for j in range(p):
            out[i, j] = a[i, j]


@jit
def subtract(out: Array, a: Array, b: Array, n: int, p: int) -> None:
    for i in range(n):
        for j in range(p):
            out[i, j] = a[i, j] - b[i, j]


@jit
def bartlett(rng: Any, b: Array, first_df: float, step: int, p: int) -> None:
    for i in range(p):
        for j in range(i):
            b[i, j] = rng.standard_normal()
        b[i, i] = np.sqrt(2 * rng.standard_gamma((first_df + step * i) / 2))


@jit
def inverse_bartlett(rng: Any, b: Array, out: Array, first_df: float, p: int) -> None:
    """out ← B⁻ᵀ."""
    bartlett(rng, b, first_df, 1, p)
    for i in range(p):
        b[i, i] = 1 / b[i, i]
        for j in range(p):
            out[i, j] = i == j
    solve_rows(b, out, p, p, True)


@jit
def by_loops(out: Array, a: Array, b: Array, rows: int, inner: int, cols: int) -> None:
    for i in range(rows):
        for j in range(cols):
            out[i, j] = 0.0
        for k in range(inner):
            for j in range(cols):
                out[i, j] += a[i, k] * b[k, j]


@jit
def by_blas(out: Array, a: Array, b: Array, rows: int, inner: int, cols: int) -> None:
    np.dot(a, b, out)


@cache
def kernels(n: int, p: int, blas: bool) -> dict[str, Callable[..., Any]]:
    product = by_blas if blas else by_loops

    @jit
    def standard_matrix_t(z: Array, df: float, work: Array) -> Any:
        product(work, z.T, z, p, n, p)
        for j in range(p):
            work[j, j] += 1
        return -(df + n + p - 1) / 2 * cholesky(work, work, p)

    def wishart(x: Array, df: float, precision: Array) -> Array:
        out, root = np.empty(len(x)), np.empty((p, p))
        for b in range(len(x)):
            trace = 0.0
            for i in range(p):
                for j in range(p):
                    trace += x[b, i, j] * precision[i, j]
            out[b] = ((df - p - 1) * cholesky(x[b], root, p) - trace) / 2
        return out

    def inverse_wishart(x: Array, df: float, scale_root: Array) -> Array:
        out, root, z = np.empty(len(x)), np.empty((p, p)), np.empty((p, p))
        start = scale_root.T.copy()
        for b in range(len(x)):
            log_det = cholesky(x[b], root, p)
            fill(z, start, p, p)
            solve_rows(root, z, p, p, True)
            out[b] = -((df + p + 1) * log_det + squares(z, p, p)) / 2
        return out

    def matrix_t(x: Array, df: float, loc: Array, rows: Array, cols: Array) -> Array:
        out, z, w, right = np.empty(len(x)), np.empty((n, p)), np.empty((n, p)), cols.T.copy()
        work = np.empty((p, p))
        for b in range(len(x)):
            subtract(z, x[b], loc, n, p)
            product(w, rows, z, n, n, p)
            product(z, w, right, n, p, p)
            out[b] = standard_matrix_t(z, df, work)
        return out

    def matrix_normal(x: Array, loc: Array, rows: Array, cols: Array) -> Array:
        out, z, w, right = np.empty(len(x)), np.empty((n, p)), np.empty((n, p)), cols.T.copy()
        for b in range(len(x)):
            subtract(z, x[b], loc, n, p)
            product(w, rows, z, n, n, p)
            product(z, w, right, n, p, p)
            out[b] = -squares(z, n, p) / 2
        return out

    @jit
    def normal(x: Array, loc: Array, whitener: Array) -> Array:
        out = np.empty(len(x))
        if blas:  # in blocks that stay in the cache
            z, w = np.empty((128, p)), np.empty((128, p))
            for first in range(0, len(x), 128):
                count = min(128, len(x) - first)
                for b in range(count):
                    for j in range(p):
                        z[b, j] = x[first + b, j] - loc[j]
                np.dot(z, whitener.T, w)
                for b in range(count):
                    out[first + b] = -squares(w[b : b + 1], 1, p) / 2
            return out
        for b in range(len(x)):
            total = 0.0
            for i in range(p):
                value = 0.0
                for k in range(i + 1):
                    value += whitener[i, k] * (x[b, k] - loc[k])
                total += value**2
            out[b] = -total / 2
        return out

    def student(x: Array, df: float, loc: Array, whitener: Array) -> Any:
        return -(df + p) / 2 * np.log(1 - 2 / df * normal(x, loc, whitener))

    def own_wishart(x: Array, df: float, scale: Array) -> Array:
        out = np.empty(len(x))
        root = np.empty((p, p))
        scale_root = np.empty((p, p))
        z = np.zeros((p, p))
        for b in range(len(x)):
            logs = (df - p - 1) * cholesky(x[b], root, p) - df * cholesky(scale[b], scale_root, p)
            for i in range(p):
                for j in range(i + 1):
                    z[j, i] = root[i, j] if j < i else 1 / root[i, i]
            solve_rows(scale_root, z, p, p, True)
            out[b] = (logs - squares(z, p, p)) / 2
        return out

    def own_matrix_t(x: Array, df: float, loc: Array, rows: Array, cols: Array) -> Array:
        out, z, left, right = np.empty(len(x)), np.empty((n, p)), np.empty((n, n)), np.empty((p, p))
        for b in range(len(x)):
            logs = p * cholesky(rows[b], left, n) + n * cholesky(cols[b], right, p)
            subtract(z, x[b], loc[b], n, p)
            solve_rows(left, z.T, p, n, False)
            solve_rows(right, z, n, p, False)
            out[b] = standard_matrix_t(z, df, right) - logs / 2
        return out

    def draw_wishart(rng: Any, count: int, df: float, root: Array) -> Array:
        out, b, c = np.empty((count, p, p)), np.zeros((p, p)), np.empty((p, p))
        for item in range(count):
            bartlett(rng, b, df, -1, p)
            product(c, root, b, p, p, p)
            product(out[item], c, c.T, p, p, p)
        return out

    def draw_inverse_wishart(rng: Any, count: int, df: float, root: Array) -> Array:
        out, b, z, c = np.empty((count, p, p)), np.zeros((p, p)), np.empty((p, p)), np.empty((p, p))
        right = root.T.copy()
        for item in range(count):
            inverse_bartlett(rng, b, z, df - p + 1, p)
            product(c, z, right, p, p, p)
            product(out[item], c.T, c, p, p, p)
        return out

    def draw_matrix_t(
        rng: Any, count: int, df: float, loc: Array, rows: Array, cols: Array
    ) -> Array:
        out, z, w = np.empty((count, n, p)), np.empty((n, p)), np.empty((n, p))
        b, inverse, right, minus_loc = np.zeros((p, p)), np.empty((p, p)), cols.T.copy(), -loc
        mix = np.empty((p, p))
        for item in range(count):
            inverse_bartlett(rng, b, inverse, df, p)
            product(mix, inverse, right, p, p, p)
            for i in range(n):
                for j in range(p):
                    z[i, j] = rng.standard_normal()
            product(w, z, mix, n, p, p)
            product(z, rows, w, n, n, p)
            subtract(out[item], z, minus_loc, n, p)
        return out

    def draw_normal(rng: Any, count: int, loc: Array, root: Array) -> Array:
        out, z = np.empty((count, p)), np.empty((128, p))
        for first in range(0, count, 128):
            size = min(128, count - first)
            for b in range(size):
                for j in range(p):
                    z[b, j] = rng.standard_normal()
            product(out[first : first + size], z[:size], root.T, size, p, p)
            for b in range(size):
                for j in range(p):
                    out[first + b, j] += loc[j]
        return out

    plain: list[Callable[..., Any]] = [
        wishart, inverse_wishart, matrix_t, matrix_normal, student, own_wishart, own_matrix_t,
        draw_wishart, draw_inverse_wishart, draw_matrix_t, draw_normal,
    ]  # fmt: skip
    return {"normal": normal, **{function.__name__: jit(function) for function in plain}}
