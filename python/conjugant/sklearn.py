"""Estimators for scikit-learn's pipelines and searches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from conjugant import _factors, priors
from conjugant._arguments import positive
from conjugant._extras import optional
from conjugant._typing import Array, ArrayLike, Foreign
from conjugant.covariance import Covariance
from conjugant.data.labelled import Labelled
from conjugant.dependence.independent import Independent
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.engine.moments import ROUNDING
from conjugant.models.regression import Regression
from conjugant.results.fit import Fit
from conjugant.separation.instantaneous.separator import InstantaneousSeparator
from conjugant.separation.model import SourceSeparation

if TYPE_CHECKING:
    from sklearn import base
    from sklearn.utils import validation
else:
    base, validation = (optional(f"sklearn.{m}", "sklearn") for m in ("base", "utils.validation"))

__all__ = ["BayesianICA", "BayesianRegressor"]

VAGUE_MODELS = {intercept: Regression(intercept=intercept) for intercept in (False, True)}


def _stretch(total: float, squares: float) -> float:
    """The factor, at least 1, that lifts weights with this Σw and Σw² to their effective number.

    It is 1 for whole numbers, whose Σw² is at least their Σw.
    """
    return max(total / squares, 1.0) if squares else 1.0


class BayesianRegressor(base.MultiOutputMixin, base.RegressorMixin, base.BaseEstimator):  # type: ignore[misc]
    """Linear regression with an exact posterior, for one or many targets.

    Parameters
    ----------
    alpha : float
        The ridge penalty on standardised features, so that the prior is worth this many samples.
        With 0 the prior is vague, and the estimates are those of least squares.
    fit_intercept : bool
    prior : MatrixNormalInverseWishart, optional
        In place of `alpha`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        Posterior means, in the shapes of `LinearRegression`.
    posterior_ : Fit
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        prior: MatrixNormalInverseWishart | None = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.prior = alpha, fit_intercept, prior

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A sample of weight w counts w times.

        Weights too small to be counts, such as those that sum to 1, are relative. They are scaled
        up to sum to their effective number, (Σw)² / Σw².
        """
        return self._absorb(X, y, sample_weight, None)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Adds samples. The result is that of `fit` on all of them."""
        return self._absorb(X, y, sample_weight, getattr(self, "posterior_", None))

    def _absorb(self, X: ArrayLike, y: ArrayLike, counts: Foreign, earlier: Fit | None) -> Self:
        x, targets = validation.validate_data(
            self, X, y, reset=earlier is None, multi_output=True, y_numeric=True
        )
        if counts is not None and (np.ndim(counts := np.asarray(counts)) > 1 or not counts.any()):
            raise ValueError("sample_weight must hold one weight for each sample, not all zero")
        rounding = max(ROUNDING, float(np.finfo(x.dtype).eps) if x.dtype.kind == "f" else 0)
        if hasattr(self, "feature_names_in_"):
            x = Labelled(x, (tuple(self.feature_names_in_),))
        model = VAGUE_MODELS[bool(self.fit_intercept)] if earlier is None else earlier
        data = self._updated(model, x, targets.reshape(len(targets), -1), counts)
        self.posterior_ = posterior = data.with_prior(self._prior_for(data, rounding))
        loc = posterior["coef"].loc
        self.coef_ = loc[int(self.fit_intercept) :].T.copy()
        self.intercept_ = loc[0].copy() if self.fit_intercept else np.zeros(loc.shape[1])
        if targets.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def _updated(self, model: Regression | Fit, x: Foreign, y: Array, weights: Array | None) -> Fit:
        """The fit of all samples so far, whose counts are their weights times `_stretch`."""
        total = squares = 0.0
        if isinstance(model, Fit):  # a pickle of the first release has no totals
            total, squares = getattr(self, "_weight_totals", (float(model.n),) * 2)
        before = _stretch(total, squares)
        counts = weights if before == 1 else before * (1 if weights is None else weights)
        data = model.update(x, y, counts=counts)
        each = np.broadcast_to(1.0 if weights is None else weights.astype(float), len(y))
        self._weight_totals = total, squares = total + each.sum(), squares + np.square(each).sum()
        statistics = data.statistics
        if (change := _stretch(total, squares) / before) != 1:
            statistics = Independent(statistics.moments_at(None).discounted(change).packed)
        return Fit(data.setting, statistics)  # built anew, so as not to refer to the samples

    def _prior_for(self, data: Fit, rounding: float) -> MatrixNormalInverseWishart | None:
        """Scaled to all the samples so far."""
        if self.prior is not None or self.alpha == 0:
            return self.prior
        moments, q = data.statistics.moments_at(None), data.setting.prior.q
        root = moments.lower[1:, 1:] if self.fit_intercept else moments.pseudo_rows()[1:]
        variances = _factors.squared_norm(root, 1) / moments.count
        # A constant has no spread, so its size stands in. Nor is a feature's rounding a spread.
        sizes = np.square(moments.pseudo_rows()[1:, 0]) / moments.count
        features = np.where(variances > rounding**2 * sizes, variances, np.maximum(sizes, 1))[:q]
        responses = np.where(variances > 0, variances, 1.0)[q:]
        rows = Covariance.from_diagonal(1 / (positive(self.alpha, "alpha") * features))
        return priors.centred_on_zero(data, rows, priors.nearly_vague(responses))

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictive mean and, if asked, its standard deviation, which includes the noise."""
        validation.check_is_fitted(self)
        x = validation.validate_data(self, X, reset=False)
        mean: Array = x @ self.coef_.T + self.intercept_
        if not return_std:
            return mean
        if (each := self.posterior_.predictive(x)).df <= 2:
            raise ValueError(f"{self.posterior_.n:g} samples are too few for a finite sd")
        return mean, np.sqrt(each.variance()).reshape(mean.shape)


class BayesianICA(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.BaseEstimator):  # type: ignore[misc]
    """Source separation with the interface of `FastICA`. The rows must be in the order of time.

    `transform` treats rows independently, so it unmixes without denoising. For denoised sources,
    use `result_.sources` and `result_.transform`.

    Parameters
    ----------
    n_components : int, optional
        By default it is chosen from the data.
    sources, noise
        As for `SourceSeparation`, whose instantaneous model this is.
    draws : int, optional
        If given, it samples the posterior with so many draws a chain, in place of `find_map`.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_ : ndarray, (n_components, n_features)
    mixing_ : ndarray, (n_features, n_components)
    mean_ : ndarray, (n_features,)
    result_ : the result of `find_map` or of `sample`
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        sources: object = "auto",
        noise: object = None,
        draws: int | None = None,
        random_state: object = None,
    ) -> None:
        self.n_components, self.sources, self.noise = n_components, sources, noise
        self.draws, self.random_state = draws, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        x = validation.validate_data(self, X, dtype=np.float64, ensure_min_samples=5)
        model = SourceSeparation(
            self.n_components, echoes=False, sources=self.sources, noise=self.noise
        )
        seed = validation.check_random_state(self.random_state).randint(2**31 - 1)
        self.result_ = result = (
            model.find_map(x, rng=seed)
            if self.draws is None
            else model.sample(x, draws=self.draws, rng=seed)
        )
        self.components_ = result.unmixing
        separator = result.separator
        assert isinstance(separator, InstantaneousSeparator)
        values = separator.in_users_units(separator.loadings, separator.noise)
        self.mixing_, self.mean_ = values["mixing"], values["mean"]
        self._n_features_out = result.n_sources
        return self

    def transform(self, X: ArrayLike) -> Array:
        validation.check_is_fitted(self)
        x = validation.validate_data(self, X, reset=False)
        return np.asarray((x - self.mean_) @ self.components_.T)

    def inverse_transform(self, X: ArrayLike) -> Array:
        validation.check_is_fitted(self)
        return np.asarray(validation.check_array(X) @ self.mixing_.T + self.mean_)
