from __future__ import annotations

from typing import Any

import numpy as np

from conjugant._arguments import as_shape, finite, whole_number
from conjugant._typing import Array, ArrayLike, Seed, Size
from conjugant.covariance import positive_definite
from conjugant.distributions.base import Parameter, Parametrised
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.models.beliefs import joint_belief, matrix_belief
from conjugant.results.diagnostics import find_problems
from conjugant.results.schedule import Schedule
from conjugant.separation import gaussian
from conjugant.separation.beliefs import NOISE_FORMS, NoisePrior
from conjugant.separation.job import MOST_SOURCES, Job
from conjugant.separation.results import SeparationDraws, SeparationEstimate
from conjugant.separation.simulation import simulate
from conjugant.separation.sources import GaussianSources, TiledSources

QUICK_SWEEPS = 25  # of warm-up, and again of draws, in `find_map`


class SourceSeparation(Parametrised):
    """X ≈ mean + sources @ mixing.T + sensor noise, for X of shape (n, sensors).

    Unless priors fix them, the sources have mean square 1, are ordered by falling energy in the
    standardised channels, and have the sign that makes their largest such loading positive.

    Parameters
    ----------
    n_sources : int, optional
        At most 64. If it is left out, it is chosen from the data.
    sources : "auto", SparseSources, MixtureSources or GaussianSources
    noise : str, matrix, InverseGamma or InverseWishart, optional
        "diagonal", "isotropic", "full" or "none", a known covariance, or its prior. The default is
        "diagonal", except that a square mixture keeps its noise term only if the data show one.
    mixing, mean : array_like or normal distribution, optional
        A value or a prior, in the units of X. By default, a weak prior scaled to the data.
    prior : MatrixNormalInverseWishart, optional
        Rowe's joint conjugate prior of (mean, mixing)', which is (1 + n_sources, sensors), and the
        noise.
    """

    __slots__ = ("_noise",)
    n_sources = Parameter()
    sources = Parameter()
    noise = Parameter()
    mixing = Parameter()
    mean = Parameter()
    prior = Parameter()

    def __init__(
        self,
        n_sources: int | None = None,
        *,
        sources: Any = "auto",
        noise: Any = None,
        mixing: Any = None,
        mean: Any = None,
        prior: MatrixNormalInverseWishart | None = None,
    ) -> None:
        if n_sources is not None and whole_number(n_sources, "n_sources", 1) > MOST_SOURCES:
            raise ValueError(f"n_sources must be at most {MOST_SOURCES}, but is {n_sources}")
        if not isinstance(sources, TiledSources | GaussianSources) and not (
            isinstance(sources, str) and sources == "auto"
        ):
            raise TypeError(
                'sources must be "auto", SparseSources, MixtureSources or GaussianSources,'
                f" but is {sources!r}"
            )
        if isinstance(noise, str) and (noise not in NOISE_FORMS or noise == "known"):
            raise ValueError(
                'noise must be "diagonal", "isotropic", "full", "none", a matrix or a prior,'
                f" but is {noise!r}"
            )
        self._noise = noise
        if noise is not None and not isinstance(noise, str | InverseGamma | InverseWishart):
            noise, self._noise = positive_definite(noise, "noise")
        if joint := joint_belief(prior, mixing=mixing, mean=mean, noise=noise):
            self._noise = joint._noise
        if mean is not None and not isinstance(mean, MultivariateNormal):
            mean = finite(mean, "mean", 1)
        self._parameters = {
            "n_sources": n_sources,
            "sources": sources,
            "noise": noise,
            "mixing": matrix_belief(mixing, "mixing"),
            "mean": mean,
            "prior": prior,
        }

    def sample(
        self,
        X: ArrayLike,
        *,
        draws: int = 1000,
        chains: int = 4,
        warmup: int = 200,
        thin: int = 1,
        progress: bool | None = None,
        rng: Seed = None,
    ) -> SeparationDraws:
        """The posterior, from chains that start apart.

        The arguments are those of `Regression.sample`.
        """
        schedule, job = (
            Schedule(draws, chains, warmup, thin, progress, rng),
            Job(self._parameters, self._noise, X),
        )
        found = (
            job.gaussian(gaussian.GIBBS, schedule) if job.is_gaussian else job.tiled(schedule, True)
        )
        values, modes = found.pop("values"), found["modes"]
        found["axes"] = axes = found["separator"].axes()
        problems = find_problems({name: values[name] for name in job.identified or values}, axes)
        if len(modes) > 1:
            problems.insert(
                0,
                f"the chains found {len(modes)} different modes, {modes},"
                " and the sources are from the first",
            )
        result: SeparationDraws = SeparationDraws._from_state(
            {"values": values, "problems": problems, "notes": job.notes, **found}
        )
        result._warn()
        return result

    def find_map(self, X: ArrayLike, *, rng: Seed = 0) -> SeparationEstimate:
        """A fast point estimate. Its `method` says which.

        For Gaussian sources it is a posterior mode. For the others the joint mode would drive the
        noise to 0, so it is the mean of a short chain from the noise-free maximum likelihood.
        """
        job = Job(self._parameters, self._noise, X)
        if job.is_gaussian:
            is_joint = (
                job.loadings.is_informative
                and job.noise.df[0] != NoisePrior.weak(job.noise.form, len(job.noise.df)).df[0]
            )
            method = (
                "by iterated conditional modes" if is_joint else "with the sources integrated out"
            )
            schedule = Schedule(1, 1, gaussian.MOST_SWEEPS, 1, False, rng)
            found = job.gaussian(
                gaussian.CONDITIONAL_MODES if is_joint else gaussian.MARGINAL_MODE, schedule
            )
        else:
            method = f"approximated by the mean of {QUICK_SWEEPS} sweeps"
            found = job.tiled(Schedule(QUICK_SWEEPS, 1, QUICK_SWEEPS, 1, None, rng), False)
        values = {name: draws[0].mean(0) for name, draws in found.pop("values").items()}
        return SeparationEstimate(
            values,
            found["separator"].axes(),
            method,
            notes=tuple(job.notes),
            **{name: found[name] for name in ("noise", "scores", "separator", "sources")},
        )

    def simulate(self, n: int, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        """Parameters drawn from the prior, with "sources" and "data" of n rows for each draw.

        It needs `GaussianSources` with a cov, and values or priors for all the other parameters:
        the defaults depend on the data, so they are no prior to draw from.
        """
        return simulate(
            self._parameters, whole_number(n, "n", 1), as_shape(size), np.random.default_rng(rng)
        )
