"""What the user has said of the instantaneous model."""

from __future__ import annotations

from dataclasses import dataclass

from conjugant._core import Factor
from conjugant._typing import Array
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.separation.sources import GaussianSources, SourcePrior

MOST_SOURCES = 64
NoiseBelief = str | Factor | InverseGamma | InverseWishart


@dataclass(frozen=True)
class Spec:
    """The checked arguments of `SourceSeparation`. None leaves the choice to the data."""

    n_sources: int | None
    sources: SourcePrior | None
    noise: NoiseBelief | None  # with a joint prior, its part for the noise
    mixing: Array | MatrixNormal | MultivariateNormal | None
    mean: Array | MultivariateNormal | None
    prior: ConjugatePrior | None

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.sources, GaussianSources)

    @property
    def given(self) -> list[str]:
        """The names of the values and priors, which have a meaning in this model alone."""
        names = ("sources", "prior", "noise", "mixing", "mean")
        return [name for name in names if getattr(self, name) is not None]
