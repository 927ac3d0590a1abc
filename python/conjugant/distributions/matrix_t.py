from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import broadcast_batches, finite, positive
from conjugant._typing import Array, ArrayLike, Seed, Size
from conjugant.covariance import MatrixLike, positive_definite, wrap
from conjugant.data.parameters import may_have_labels, read_labels
from conjugant.distributions.base import Parameter, require_in_range
from conjugant.distributions.elliptical import MatrixElliptical
from conjugant.distributions.entropies import matrix_t_entropy
from conjugant.distributions.student_t import StudentT, student_mean, variance_ratio


class MatrixT(MatrixElliptical):
    """The density ∝ |I + U⁻¹ D V⁻¹ D'|^(-(df + n + p - 1)/2), with D = X - loc.

    There is no 1/df inside: with one row and U = 1 this is MultivariateT(df, loc, V / df).

    Parameters
    ----------
    df : array_like
        Positive and finite. Every entry and every block has the same df.
    loc : array_like, (..., n, p)
    row_scale : array_like, (..., n, n), or Covariance, Markov or Intraclass
        U.
    col_scale : array_like, (..., p, p), or likewise
        V.

    >>> MatrixT(4, [[0, 0]], [[4]], [[1, 0], [0, 9]]).variance()
    array([[ 2., 18.]])
    """

    __slots__ = ("_df",)
    df = Parameter()
    loc = Parameter()
    row_scale = Parameter()
    col_scale = Parameter()

    def __init__(
        self, df: ArrayLike, loc: ArrayLike, row_scale: MatrixLike, col_scale: MatrixLike
    ) -> None:
        self._labels = None
        if may_have_labels(loc, row_scale, col_scale) or may_have_labels(df):
            (df, loc, row_scale, col_scale), self._labels = read_labels(
                "rc",
                df=(df, ""),
                loc=(loc, "rc"),
                row_scale=(row_scale, "rr"),
                col_scale=(col_scale, "cc"),
            )
        self._df = df = positive(df, "df")
        self._loc = loc = finite(loc, "loc", 2)
        row_scale, self._rows = positive_definite(row_scale, "row_scale", loc.shape[-2])
        col_scale, self._cols = positive_definite(col_scale, "col_scale", loc.shape[-1])
        self._parameters = {"df": df, "loc": loc, "row_scale": row_scale, "col_scale": col_scale}
        self._kernel = _core.matrix_t(df, loc, self._rows, self._cols)

    def sample(self, size: Size = (), *, rng: Seed = None) -> Array:
        return require_in_range(super().sample(size, rng=rng), self._df)

    @classmethod
    def from_rowe(cls, nu: ArrayLike, T0: ArrayLike, Sigma: MatrixLike, Phi: MatrixLike) -> Self:
        """Rowe's T(ν, T₀, Σ, Φ), with density ∝ |Φ + D Σ⁻¹ D' / ν|^(-(ν + p)/2) and ν > n - 1."""
        (T0, Sigma, Phi), labels = read_labels(
            "rc", T0=(T0, "rc"), Sigma=(Sigma, "cc"), Phi=(Phi, "rr")
        )
        loc = finite(T0, "T0", 2)
        n, p = loc.shape[-2:]
        nu = _core.parameter(nu, "nu", 0, n - 1, False)
        _, factor = positive_definite(Sigma, "Sigma", p)
        broadcast_batches(nu=nu.shape, Sigma=factor.log_det.shape)
        result = cls(nu - (n - 1), loc, Phi, wrap(_factors.scaled(factor, nu)))
        return result.with_labels(*labels.axes) if labels else result

    def elementwise(self) -> StudentT:
        df = self._df[..., None, None]
        scale = np.multiply(*self._entry_scales()) / np.sqrt(df)
        return self._of_entries(StudentT(df, self._loc, scale=scale))

    def _mean(self) -> ArrayLike:
        return student_mean(self._for_entries(self._df), self._loc)

    def _standard_quantile(self, tail: Array) -> Array:
        return np.asarray(_core.student_quantile(tail, 1 - tail, self._df) / np.sqrt(self._df))

    def _like(self, loc: Array, rows: _core.Factor, cols: _core.Factor) -> Self:
        return type(self)(self._df, loc, wrap(rows), wrap(cols))

    def _having_seen(self, white: Array, loc: Array, rows: _core.Factor) -> Self:
        # The column scale gains the scatter of the whitened rows.
        cols = _factors.from_root(_factors.side_by_side(_factors.lower(self._cols), white.mT))
        return type(self)(self._df + white.shape[-2], loc, wrap(rows), wrap(cols))

    def _variance_ratio(self) -> Array:
        return np.asarray(variance_ratio(self._df) / self._df)

    def _entropy(self) -> ArrayLike:
        return matrix_t_entropy(self._df, *self.event_shape) + self._log_volume()
