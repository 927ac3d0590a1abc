"""Ways to assess hyperparameters. Each returns an ordinary prior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real, axes_of, broadcast_batches, finite, positive, require
from conjugant._storage import rebuilt
from conjugant._typing import Array, ArrayLike, Foreign
from conjugant._warnings import warn
from conjugant.covariance import Covariance, positive_definite, wrap
from conjugant.data.frames import is_frame
from conjugant.data.parameters import aligned, batch_labels, matched_parameters
from conjugant.distributions.conjugate_priors import (
    ConjugatePrior,
    MatrixNormalInverseWishart,
    NormalInverseGamma,
    NormalInverseWishart,
)
from conjugant.distributions.gamma import Gamma, InverseGamma, ScaledInverseChiSquared
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.normal import Normal
from conjugant.distributions.scalar import ScalarDistribution
from conjugant.distributions.wishart import InverseWishart
from conjugant.engine.moments import ROUNDING
from conjugant.engine.shrinkage import Shrinkage
from conjugant.models.matrix_normal import MatrixNormalModel
from conjugant.models.multivariate_normal import MultivariateNormalModel
from conjugant.models.normal import NormalModel
from conjugant.models.regression import Regression
from conjugant.results.fit import Fit

__all__ = ["from_data", "from_moments", "g_prior", "maximize_evidence", "ridge", "shrinkage"]


def _weighted(prior: ConjugatePrior, weight: float) -> ConjugatePrior:
    """The mean of Σ is scale / (df - p - 1), so the weight multiplies both."""
    if weight == 1:
        return prior
    p, df = prior.location.shape[-1], prior.noise.df
    least = np.where(df > p + 1, p + 1, p - 1)  # without a mean, the mean of 1/variance stays
    df, scale = (
        least + weight * (df - least),
        _factors.scaled(prior.noise.scale_factor, np.asarray(weight)),
    )
    if isinstance(prior, NormalInverseGamma):
        return rebuilt(prior, kappa=weight * prior.kappa, shape=df / 2, scale=weight * prior.scale)
    if isinstance(prior, NormalInverseWishart):
        return rebuilt(prior, kappa=weight * prior.kappa, df=df, scale=wrap(scale))
    rows = _factors.scaled(prior.row_factor, np.asarray(1 / weight))
    return rebuilt(prior, row_cov=wrap(rows), df=df, scale=wrap(scale))


def shrinkage(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    strength: float | None = None,
    intercept: bool = True,
) -> InverseWishart:
    """A prior of the covariance that is centred on the data's variances, and on no correlation.

    It is InverseWishart(b + p - 1, b · diag(S)/m), for the residual scatter S on m degrees of
    freedom. A model whose covariance is left out takes it where m < 1 + 0.6 (p - 1)².

    Parameters
    ----------
    X, Y : array_like
        As for `update`: rows X alone, or a regression's data.
    strength : float, optional
        b, the number of rows that it is worth. By default the evidence chooses it, up to p and m/2,
        so that strong correlations are hardly shrunk.
    intercept : bool
        Whether the regression has one.

    Returns
    -------
    InverseWishart
    """
    if Y is None:
        fit = MultivariateNormalModel(cov="vague").update(X)
    else:
        fit = Regression(cov="vague", intercept=intercept).update(X, Y)
    given = None if strength is None else positive(strength, "strength")
    found = Shrinkage.of(fit.posterior, at_any_size=True, strength=given)
    if not found.applies.all():
        raise ValueError(f"the data give no scale, since {fit.posterior.reason(~found.applies)}")
    return found.belief().distribution().with_labels(fit.setting.response_names)


def from_data(
    X: ArrayLike, Y: ArrayLike | None = None, *, weight: float = 1.0, intercept: bool = True
) -> Foreign:
    """The prior that an earlier experiment leaves, with each of its rows counted `weight` times.

    Values x give a NormalInverseGamma, rows X a NormalInverseWishart, and (X, Y) a
    MatrixNormalInverseWishart: the posterior under the default prior. Matrices X of shape (N, n, p)
    give a dict of three priors for `MatrixNormalModel(**priors)`, centred on the estimates. The
    weight changes a prior's spread, and leaves its mean.
    """
    weight = float(positive(weight, "weight"))
    if Y is not None:
        return _weighted(Regression(intercept=intercept).update(X, Y).joint, weight)
    if (ndim := 2 if is_frame(X) or isinstance(X, Mapping) else axes_of(X, "X")) < 3:
        model = MultivariateNormalModel() if ndim == 2 else NormalModel()
        return _weighted(model.update(X).joint, weight)
    mode, (count, n, p) = MatrixNormalModel().find_map(X), np.shape(X)
    row_names, col_names = (names for _, names in mode.axes["mean"])
    # The mode divides the scatter by N n + p + 1, where (N - 1) n would be unbiased.
    rows, cols = mode["row_cov"], mode["col_cov"] * (count * n + p + 1) / ((count - 1) * n)
    row_df, col_df = weight * (count - 1) * p, weight * (count - 1) * n
    return {
        "mean": MatrixNormal(mode["mean"], rows, cols / (weight * count)).with_labels(
            row_names, col_names
        ),
        "row_cov": InverseWishart(row_df + n + 1, row_df * rows).with_labels(row_names),
        "col_cov": InverseWishart(col_df + p + 1, col_df * cols).with_labels(col_names),
    }


def _inverse_wishart(mean: ArrayLike, variance: ArrayLike) -> InverseWishart:
    """The df at which the diagonal's variances, 2 meanᵢᵢ² / (df - p - 3), match on average."""
    axes = "rr" if axes_of(variance, "variance") > 1 else "r"
    (mean, variance), names, _ = matched_parameters(mean=(mean, "rr"), variance=(variance, axes))
    matrix = np.asarray(positive_definite(mean, "the mean of the covariance")[0])
    p, variances = matrix.shape[-1], as_real(variance, "variance")
    variances = np.diagonal(variances, 0, -2, -1) if variances.ndim == matrix.ndim else variances
    if variances.shape[-1:] not in ((), (1,), (p,)):
        raise ValueError(f"variance has shape {variances.shape}, but the matrix is {p} × {p}")
    broadcast_batches(mean=matrix.shape[:-2], variance=variances.shape[:-1])
    relative = positive(variances, "variance") / np.diagonal(matrix, 0, -2, -1) ** 2
    spare = 2 + 2 / relative.mean(-1)
    prior = InverseWishart(spare + p + 1, np.asarray(spare)[..., None, None] * matrix)
    return prior.with_labels(names.get("r"))


def from_moments(family: type, mean: Foreign, variance: Foreign, **fixed: ArrayLike) -> Foreign:
    """The member of a family that has an expert's `mean()` and `variance()`.

    A joint prior takes a pair for each: that of the location, then that of the covariance. Where
    one hyperparameter governs several variances, it matches their average relative to the means.
    GeneralizedBeta also takes `low` and `high`.

    >>> from_moments(Gamma, 2.0, 0.5)
    Gamma(shape=8.0, rate=4.0)
    """
    if fixed and family is not GeneralizedBeta:
        raise TypeError(f"{next(iter(fixed))} is not an argument for {family.__name__}")
    if family is InverseWishart:
        return _inverse_wishart(mean, variance)
    if isinstance(family, type) and issubclass(family, ConjugatePrior):
        return _joint_from_moments(family, *mean, *variance)
    labels = batch_labels(mean, variance)
    prior = _scalar_from_moments(family, mean, variance, fixed)
    return prior.with_labels(index=labels.batch) if labels else prior


def _joint_from_moments(
    family: type, loc: Foreign, cov: Foreign, loc_variance: Foreign, cov_variance: Foreign
) -> ConjugatePrior:
    name = "the variance of the location"
    if family is NormalInverseGamma:
        batch_labels(loc, cov, loc_variance, cov_variance)  # for their order
        spread = from_moments(InverseGamma, cov, cov_variance)
        return NormalInverseGamma(
            loc, spread.mean() / positive(loc_variance, name), spread.shape, spread.scale
        )
    noise, axes = (
        _inverse_wishart(cov, cov_variance),
        "c" if family is NormalInverseWishart else "rc",
    )
    (loc, loc_variance), names, _ = matched_parameters(
        {"c": noise.labels[0]}, mean=(loc, axes), variance=(loc_variance, axes)
    )
    loc_variance, diagonal = positive(loc_variance, name), np.diagonal(noise.mean(), 0, -2, -1)
    if family is NormalInverseWishart:
        kappa = 1 / (loc_variance / diagonal).mean(-1)
        return NormalInverseWishart(loc, kappa, noise.df, noise.scale).with_labels(names["c"])
    rows = (np.broadcast_to(loc_variance, np.shape(loc)) / diagonal[..., None, :]).mean(-1)
    prior = MatrixNormalInverseWishart(loc, Covariance.from_diagonal(rows), noise.df, noise.scale)
    return prior.with_labels(names.get("r"), names["c"])


def _scalar_from_moments(
    family: type, mean: ArrayLike, variance: ArrayLike, fixed: Mapping[str, ArrayLike]
) -> ScalarDistribution:
    variance = positive(variance, "variance")
    if family is Normal:
        return Normal(mean, variance=variance)
    if family is GeneralizedBeta:
        span = GeneralizedBeta(1, 1, **fixed)
        below, above = finite(mean, "mean") - span.low, span.high - finite(mean, "mean")
        require((below > 0) & (above > 0), "mean", "between low and high", mean)
        require(variance < below * above, "variance", "below (mean - low)(high - mean)", variance)
        total = (below * above / variance - 1) / (below + above)
        return GeneralizedBeta(total * below, total * above, **fixed)
    if family not in (Gamma, InverseGamma, ScaledInverseChiSquared):
        raise TypeError(f"from_moments does not cover {family!r}")
    mean = positive(mean, "mean")
    shape = mean * mean / variance
    if family is Gamma:
        return Gamma(shape, rate=mean / variance)
    if family is InverseGamma:
        return InverseGamma(shape + 2, scale=mean * (shape + 1))
    return ScaledInverseChiSquared(2 * shape + 4, sigma2=mean * (shape + 1) / (shape + 2))


def nearly_vague(variances: Array) -> InverseWishart:
    """The default `cov` of `g_prior`, for responses with these variances."""
    return InverseWishart(variances.shape[-1], Covariance.from_diagonal(1e-6 * variances))


def centred_on_zero(
    fit: Fit, row_cov: Covariance, cov: InverseWishart | None
) -> MatrixNormalInverseWishart:
    """The prior of a fit's slopes with these covariances, labelled as its data."""
    (q, p), columns = (fit.setting.prior.q, fit.setting.prior.p), fit.setting.reader.columns
    if cov is None:
        moments = fit.statistics.moments_at(None)
        scatter = _factors.squared_norm(moments.lower[..., 1 + q :, 1:], 1)
        rounding = ROUNDING * moments.pseudo_rows()[..., 1 + q :, 0]
        least = np.where(scatter > rounding**2, scatter, 0).min(-1)
        require(least > 0, "the variance of each response", "positive, unless cov is given", least)
        cov = nearly_vague(scatter / moments.count[..., None])
    elif not isinstance(cov, InverseWishart):
        raise TypeError(f"cov must be an InverseWishart, but is a {type(cov).__name__}")
    responses = columns.responses or cov.labels[0]
    scale = (
        aligned(
            Covariance.of_factor(cov.scale_factor, cov.labels[0]), (responses,) * 2, "cov", "rr"
        )
        if any(cov.labels)
        else cov.arguments["scale"]
    )
    prior = MatrixNormalInverseWishart(np.zeros((q, p)), row_cov, cov.df, scale)
    return prior.with_labels(columns.predictors, responses)


def g_prior(
    X: ArrayLike,
    Y: ArrayLike,
    g: ArrayLike | None = None,
    *,
    cov: InverseWishart | None = None,
    intercept: bool = True,
) -> MatrixNormalInverseWishart:
    """Zellner's prior: the slopes are MatrixNormal(0, g (X'X)⁻¹, Σ), with g = n by default.

    With an intercept, X is centred and the intercept stays flat. Y only sets the scale of the
    default `cov`, which is nearly vague: InverseWishart(p, 1e-6 · the variances of Y).
    """
    fit = Regression(intercept=intercept).update(X, Y)
    if fit.setting.prior.q == 0:
        raise ValueError(
            "a g-prior needs a predictor; the null model for one is"
            " Regression(cov=prior.marginals()[1])"
        )
    fault, _, rows, _, _ = fit.posterior.parameters
    if (dependent := np.asarray((fault >= 0) & (fault < fit.setting.prior.k))).any():
        raise ValueError(
            f"a g-prior needs independent columns, but {fit.posterior.reason(dependent)}"
        )
    slopes = _factors.marginal(rows, np.arange(fit.setting.prior.q) + fit.setting.prior.intercept)
    return centred_on_zero(
        fit, wrap(_factors.scaled(slopes, fit.n if g is None else positive(g, "g"))), cov
    )


def ridge(
    X: ArrayLike, Y: ArrayLike, penalty: ArrayLike = 1.0, *, cov: InverseWishart | None = None
) -> MatrixNormalInverseWishart:
    """The prior whose posterior mean is ridge regression: slopes ~ MatrixNormal(0, I / penalty, Σ).

    `penalty` may hold a value for each column of X. An intercept stays flat. The default `cov` is
    that of `g_prior`.
    """
    fit = Regression().update(X, Y)
    penalty = positive(
        aligned(penalty, (fit.setting.reader.columns.predictors,), "penalty"), "penalty"
    )
    if penalty.shape[-1:] not in ((), (1,), (q := fit.setting.prior.q,)):
        raise ValueError(f"penalty has shape {penalty.shape}, but X has {q} columns")
    return centred_on_zero(fit, Covariance.from_diagonal(np.ones(q) / penalty), cov)


def maximize_evidence(
    prior: ConjugatePrior,
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    vary: Sequence[str] | None = None,
    intercept: bool = True,
) -> Foreign:
    """The prior of the same family under which the data are most probable (empirical Bayes).

    Parameters
    ----------
    prior : a joint conjugate prior
        The starting point, which also gives the structure of the matrices.
    X, Y : array_like
        As for `update`. A batch of data sets shares the prior, and their evidences multiply.
    vary : sequence of str, optional
        The names of the prior's arguments to tune. A matrix is tuned by one multiplier, and `loc`
        entry by entry. The default is its spread (`row_cov` or `kappa`) and `scale`.
    """
    from scipy.optimize import minimize

    if not isinstance(prior, ConjugatePrior) or prior.batch_shape:
        raise TypeError("prior must be one joint conjugate prior")
    given, p = dict(prior.arguments), prior.location.shape[-1]
    names = (
        list(vary) if vary is not None else ["row_cov" if "row_cov" in given else "kappa", "scale"]
    )
    if not names or len(set(names)) < len(names) or not set(names) <= set(given):
        raise ValueError(f"vary must list some of {', '.join(given)}, but is {vary!r}")
    multiplied = [name for name in names if name != "loc"]
    loc_sd = np.sqrt(np.diagonal(prior.noise.mode()))

    def candidate(steps: Array) -> ConjugatePrior:
        changed = {}
        for name, factor in zip(multiplied, np.exp(steps[: len(multiplied)]), strict=True):
            value, least = given[name], p - 1 if name == "df" else 0
            is_matrix = len(value.shape) == 2
            changed[name] = (
                wrap(_factors.scaled(positive_definite(value, name)[1], factor))
                if is_matrix
                else least + (value - least) * factor
            )
        if "loc" in names:
            changed["loc"] = given["loc"] + (
                steps[len(multiplied) :].reshape(-1, p) * loc_sd
            ).reshape(given["loc"].shape)
        return type(prior)(**(given | changed)).with_labels(*prior.labels)

    if Y is not None:
        first = Regression(prior=prior, intercept=intercept).update(X, Y)
    else:
        family = NormalModel if isinstance(prior, NormalInverseGamma) else MultivariateNormalModel
        first = family(prior=prior).update(X)
    baseline = first.relative_log_evidence()

    def loss(steps: Array) -> float:
        return float(np.mean(baseline - first.with_prior(candidate(steps)).relative_log_evidence()))

    reach, extra = 25.0, given["loc"].size * ("loc" in names)
    bounds: list[tuple[float | None, float | None]] = [(-reach, reach)] * len(multiplied) + [
        (None, None)
    ] * extra
    found = minimize(
        loss,
        np.zeros(len(bounds)),
        method="L-BFGS-B",
        jac="3-point",
        bounds=bounds,
        options={"ftol": 1e-14, "gtol": 1e-7},
    )
    for name, step in zip(multiplied, found.x, strict=False):
        if abs(step) > 12:
            warn(
                f"The evidence is highest as {name} goes to its {'upper' if step > 0 else 'lower'}"
                " limit, or far from the given prior."
            )
    return candidate(found.x)
