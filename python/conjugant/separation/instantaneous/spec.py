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


def within_limit(count: int, name: str) -> int:
    """The number of sources that this argument implies."""
    if not 1 <= count <= MOST_SOURCES:
        raise ValueError(f"{name} is for {count} sources, but there can be 1 to {MOST_SOURCES}")
    return int(count)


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
    def is_open(self) -> bool:
        """Whether nothing is said of the parameters, beyond diagonal noise or none."""
        names = ("prior", "mixing", "mean")
        says_little = self.noise in (None, "diagonal", "none")
        return says_little and all(getattr(self, name) is None for name in names)

    def stated_count(self, sensors: int) -> int | None:
        """The number of sources, if any argument gives it."""
        if self.n_sources is not None:
            return self.n_sources
        if self.prior is not None:
            return within_limit(self.prior.location.shape[-2] - 1, "prior")
        if isinstance(self.mixing, MultivariateNormal):
            return within_limit(max(self.mixing.event_shape[0] // sensors, 1), "mixing")
        if isinstance(self.mixing, MatrixNormal):
            return within_limit(self.mixing.event_shape[-1], "mixing")
        return None if self.mixing is None else within_limit(self.mixing.shape[-1], "mixing")

    @property
    def given(self) -> list[str]:
        """The names of the values and priors, which have a meaning in this model alone."""
        names = ("sources", "prior", "noise", "mixing", "mean")
        return [name for name in names if getattr(self, name) is not None]
