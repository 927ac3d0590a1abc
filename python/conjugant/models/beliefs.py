"""What a model's arguments say of each parameter: a value, a prior, or nothing."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real, finite
from conjugant._core import Factor
from conjugant._typing import Array
from conjugant.covariance import positive_definite
from conjugant.distributions.base import Parametrised
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart


class Beliefs(NamedTuple):
    """What is assumed of Y = X B + E. None is the vague prior."""

    coef: Array | MatrixNormal | MultivariateNormal | None  # a value has two event axes
    cov: Factor | InverseWishart | None
    joint: ConjugatePrior | None
    intercept: bool = True
    coef_name: str = "coef"
    cov_name: str = "cov"
    of_precision: bool = False  # the prior was given for Σ⁻¹, which moves the mode

    @property
    def responses(self) -> int | None:
        """p, if anything gives it."""
        if self.joint is not None:
            return self.joint._noise._p
        if self.cov is not None:
            return self.cov._p if isinstance(self.cov, InverseWishart) else _factors.size(self.cov)
        if isinstance(self.coef, np.ndarray):
            return int(self.coef.shape[-1])
        return self.coef.event_shape[-1] if isinstance(self.coef, MatrixNormal) else None


def matrix_belief(value: Any, name: str) -> Any:
    """A normal prior, None, or a checked matrix. A vector is one column."""
    if value is None or isinstance(value, MatrixNormal | MultivariateNormal):
        return value
    if isinstance(value, Parametrised):
        raise TypeError(
            f"the prior of {name} must be a MatrixNormal or a MultivariateNormal,"
            f" but is a {type(value).__name__}"
        )
    array = as_real(value, name)
    return finite(array.reshape(-1, 1) if array.ndim < 2 else array, name, 2)


def covariance_belief(value: Any, name: str) -> tuple[Any, Factor | InverseWishart | None]:
    """What to keep of a covariance argument, and the belief that it states."""
    if value is None or isinstance(value, InverseWishart):
        return value, value
    if isinstance(value, InverseGamma):
        return value, InverseWishart(2 * value.shape, np.asarray(2 * value.scale)[..., None, None])
    if isinstance(value, Parametrised):
        raise TypeError(
            f"the prior of {name} must be an InverseWishart, but is a {type(value).__name__}"
        )
    if np.isscalar(value) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = np.reshape(value, (1, 1))
    return positive_definite(value, name)


def joint_belief(prior: Any, **others: Any) -> ConjugatePrior | None:
    if prior is not None and not isinstance(prior, ConjugatePrior):
        raise TypeError(
            "prior must be a joint conjugate prior, such as a NormalInverseWishart,"
            f" but is a {type(prior).__name__}"
        )
    if prior is not None and (
        given := [name for name, value in others.items() if value is not None]
    ):
        raise TypeError(f"prior covers {' and '.join(others)}, so {given[0]} cannot be given too")
    return prior  # type: ignore[no-any-return, unused-ignore]
