"""Contrasts of a posterior's coefficients, and their test against 0."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant import _factors
from conjugant._storage import StoredRecord, show
from conjugant._typing import Array, Names
from conjugant.data.contrasts import Contrasts
from conjugant.distributions.elliptical import Elliptical, MatrixElliptical, VectorElliptical
from conjugant.distributions.gamma import Gamma
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_t import MultivariateT


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(StoredRecord):
    """The test that some contrasts are all 0. For a batch of fits, its figures are arrays.

    Attributes
    ----------
    contrasts : tuple of str or None
    p_value : float
        The posterior probability of all values that are less probable than 0. Under the vague
        prior it is the classical p-value. It comes from Rao's F, which is exact for up to two
        contrasts or up to two responses.
    wilks : float
        Wilks' Λ; NaN where the covariance is known.
    statistic : float
        F, or χ² where the covariance is known.
    df : tuple
        Those of that statistic.
    """

    contrasts: Names
    p_value: Array
    wilks: Array
    statistic: Array
    df: tuple[Array | float, ...]

    def __repr__(self) -> str:
        subject = ", ".join(self.contrasts or ["the contrasts"])
        if np.ndim(self.p_value):
            return f"<Test of {subject}: p = {show(np.round(self.p_value, 4))}>"
        df = ", ".join(f"{each:.5g}" for each in self.df)
        name = f"Wilks' Λ = {self.wilks:.4g}, F" if len(self.df) == 2 else "χ²"
        return f"<Test of {subject}: {name}({df}) = {self.statistic:.4g}, p = {self.p_value:.3g}>"


def f_tail(share: Array | float, df1: Array | float, df2: Array | float) -> Array:
    """The p-value of an F test, from the share df2 / (df2 + df1 F)."""
    return GeneralizedBeta(df2 / 2, df1 / 2, low=0).cdf(share)


def wilks_test(
    log_lambda: Array, q: int, p: int, error_df: Array | int, names: Names = None
) -> HypothesisTest:
    """Of q contrasts and p responses, by Rao's F."""
    t = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * p + q * q > 5 else 1.0
    df1, df2 = p * q, (error_df - (p - q + 1) / 2) * t - (p * q - 2) / 2
    statistic, p_value = (
        np.expm1(-log_lambda / t) * df2 / df1,
        f_tail(np.exp(log_lambda / t), df1, df2),
    )
    return HypothesisTest(names, p_value, np.exp(log_lambda), statistic, (df1, df2))


def contrasted(d: Elliptical, contrasts: Contrasts, columns: int) -> Elliptical:
    """Of weights @ B + shift, where B has so many columns and may be held as a vector."""
    weights, shift, _ = contrasts
    if np.linalg.matrix_rank(weights / np.maximum(abs(weights).max(0), 1e-300)) < len(weights):
        raise ValueError("the contrasts must be linearly independent, and none may be 0")
    if isinstance(d, MatrixElliptical):
        return d.affine(left=weights, shift=shift[:, None])
    assert isinstance(d, VectorElliptical)
    return d.affine(left=np.kron(weights, np.eye(columns)), shift=np.repeat(shift, columns))


def tested(d: Elliptical, names: Names) -> HypothesisTest:
    """Whether a normal or t distribution's variable is 0."""
    if isinstance(d, MatrixElliptical):
        white = d.col_factor.whiten(d.row_factor.whiten(d.location).mT).mT
    else:
        white = d.row_factor.whiten(d.location[..., None])
    white = np.broadcast_to(white, d.batch_shape + white.shape[-2:])
    q, p = white.shape[-2:]
    if not isinstance(d, MatrixT | MultivariateT):
        distance = _factors.squared_norm(white, 2)[()]
        return HypothesisTest(
            names, Gamma(q * p / 2, scale=2).sf(distance), np.nan * distance, distance, (q * p,)
        )
    roots = np.linalg.svd(white, compute_uv=False) ** 2
    if isinstance(d, MultivariateT):  # whose scale has no factor of df, as a matrix t's has
        roots = roots / np.asarray(d.df)[..., None]
    return wilks_test(-np.log1p(roots).sum(-1), q, p, d.df + (p - 1), names)
