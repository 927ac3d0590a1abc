"""A model's arguments, each a value, a prior or nothing, as the engine's beliefs with labels."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from conjugant._arguments import as_real, finite
from conjugant._typing import Foreign, Names
from conjugant.correlation import Intraclass, Markov
from conjugant.covariance import Covariance, PositiveDefinite, positive_definite
from conjugant.data.labelled import Labelled
from conjugant.data.parameters import labelled, matched_parameters, may_have_labels
from conjugant.dependence.base import Dependence
from conjugant.dependence.independent import IndependentRows
from conjugant.dependence.intraclass import IntraclassRows
from conjugant.dependence.known import KnownRows
from conjugant.dependence.markov import MarkovRows
from conjugant.distributions.base import Parametrised
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.engine.beliefs import (
    VAGUE,
    CoefBelief,
    ConjugateCoef,
    CovBelief,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    KroneckerCoef,
)

B = TypeVar("B")
INDEPENDENT = IndependentRows()


class Argument(NamedTuple, Generic[B]):
    kept: object  # what the model stores and gives back
    belief: B
    labels: tuple[Names, ...] = ()  # of each event axis
    batch: object = None  # the labels of the last batch axis


def read_coef(value: object, name: str, is_row: bool = False) -> Argument[CoefBelief]:
    """A matrix or its normal prior. A vector is one column, or else the one row."""
    if value is None:
        return Argument(None, VAGUE)
    if isinstance(value, MatrixNormal) and not is_row:
        belief = KroneckerCoef(value.location, value.row_factor, value.col_factor)
        return Argument(value, belief, value.labels, value.index)
    if isinstance(value, MultivariateNormal):
        return Argument(
            value, DenseCoef(value.location, value.row_factor), value.labels, value.index
        )
    if isinstance(value, Parametrised):
        families = "a MultivariateNormal" if is_row else "a MatrixNormal or a MultivariateNormal"
        raise TypeError(f"the prior of {name} must be {families}, but is a {type(value).__name__}")
    found = labelled(value, 1 if is_row else 2, name) if may_have_labels(value) else None
    array, labels = (as_real(value, name), ()) if found is None else (found.values, found.labels)
    index = found and found.index
    if is_row:
        array = finite(array, name, 1)
        kept = Labelled(array, labels, index) if labels else array
        return Argument(kept, KnownCoef(array[..., None, :]), labels and (None, *labels), index)
    if array.ndim < 2:
        array, labels = array.reshape(-1, 1), labels and (*labels, None)
    array, labels = finite(array, name, 2), labels and (None, *labels)[-2:]
    return Argument(
        Labelled(array, labels, index) if labels else array, KnownCoef(array), labels, index
    )


def read_matrix(value: Foreign, name: str, size: int | None = None) -> Argument[KnownCov]:
    """A positive-definite matrix in any form."""
    names = None
    if may_have_labels(value):
        [value], found, _ = matched_parameters(**{name: (value, "rr")})
        names = found.get("r")
    kept, factor = positive_definite(value, name, size)
    if names and not isinstance(kept, PositiveDefinite):
        return Argument(Labelled(kept, (names, names)), KnownCov(factor), (names,))
    return Argument(kept, KnownCov(factor), (names,))


def read_cov(value: object, name: str) -> Argument[CovBelief]:
    """A covariance or its prior. For one response, it may be a variance or an inverse gamma."""
    if value is None or (isinstance(value, str) and value == "vague"):
        return Argument(value, VAGUE)
    if isinstance(value, str):
        raise ValueError(f'{name} must be a matrix, a prior or "vague", but is {value!r}')
    if isinstance(value, InverseWishart | InverseGamma):
        prior = value
        if isinstance(prior, InverseGamma):
            prior = InverseWishart(2 * prior.shape, np.asarray(2 * prior.scale)[..., None, None])
        belief = InverseWishartCov(np.asarray(prior.df), prior.scale_factor)
        return Argument(value, belief, prior.labels[:1], value.index)
    if isinstance(value, Parametrised):
        raise TypeError(
            f"the prior of {name} must be an InverseWishart, but is a {type(value).__name__}"
        )
    if np.isscalar(value) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = np.reshape(value, (1, 1))
    return Argument(*read_matrix(value, name))


def require_joint(prior: object, **others: object) -> ConjugatePrior | None:
    """`prior=`, beside the arguments that it stands in for."""
    if prior is None:
        return None
    if not isinstance(prior, ConjugatePrior):
        raise TypeError(
            "prior must be a joint conjugate prior, such as a NormalInverseWishart,"
            f" but is a {type(prior).__name__}"
        )
    if given := [name for name, value in others.items() if value is not None]:
        raise TypeError(f"prior covers {' and '.join(others)}, so {given[0]} cannot be given too")
    return prior


def read_joint(prior: ConjugatePrior) -> tuple[Argument[CoefBelief], Argument[CovBelief]]:
    labels = (None, None, *prior.labels)[-2:]
    coef = ConjugateCoef(prior.location, prior.row_factor)
    cov = InverseWishartCov(np.asarray(prior.noise.df), prior.noise.scale_factor)
    return Argument(None, coef, labels, prior.index), Argument(None, cov, labels[1:])


def read_rows(row_cov: object) -> Argument[Dependence]:
    if row_cov is None:
        return Argument(None, INDEPENDENT)
    if isinstance(row_cov, Markov | Intraclass):
        kind = MarkovRows if isinstance(row_cov, Markov) else IntraclassRows
        return Argument(row_cov, kind(row_cov))
    if isinstance(row_cov, Parametrised):
        raise TypeError(
            "row_cov must be a matrix, Markov or Intraclass; only their rho can have a prior"
        )
    kept, belief, [names], _ = read_matrix(row_cov, "row_cov")
    return Argument(kept, KnownRows(Covariance.of_factor(belief.factor, names)))
