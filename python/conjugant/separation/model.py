from __future__ import annotations

from typing import Any

import numpy as np

from conjugant import _core
from conjugant._arguments import as_shape, finite, whole_number
from conjugant._typing import Array, ArrayLike, Seed, Size
from conjugant.covariance import positive_definite
from conjugant.distributions.base import Parameter, Parametrised
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.models.linear import joint_belief
from conjugant.models.regression import matrix_belief
from conjugant.results.diagnostics import find_problems, warn
from conjugant.results.schedule import Schedule
from conjugant.separation import gaussian, tiled
from conjugant.separation.beliefs import NOISE_FORMS, NONE, NoisePrior, loading_prior
from conjugant.separation.recording import Recording
from conjugant.separation.results import SeparationDraws, SeparationEstimate, Separator
from conjugant.separation.selection import Problem, QuickFit, Whitened, count_sources
from conjugant.separation.simulation import simulate
from conjugant.separation.sources import GaussianSources, SparseSources, TiledSources

MOST_SOURCES = 64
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
        schedule, job = Schedule(draws, chains, warmup, thin, progress, rng), Job(self, X)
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
        job = Job(self, X)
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


class Job:
    """One model and one recording, with every choice that was left open now made."""

    def __init__(self, model: SourceSeparation, X: ArrayLike) -> None:
        given, noise = model._parameters, model._noise
        self.sources, self.is_gaussian = (
            given["sources"],
            isinstance(given["sources"], GaussianSources),
        )
        self.recording = recording = Recording(X, not self.is_gaussian, noise == "isotropic")
        self.notes: list[str] = []
        self.identified: list[str] = []  # if not all parameters are
        self.scores: dict[int, float] | None = None
        p, m = recording.z.shape[1], self._number_of_sources(given)
        has_priors = any(
            given[name] is not None for name in ("mixing", "mean", "prior")
        ) or noise not in (None, "diagonal", "full", "none")
        if recording.deficiency and (m > p or has_priors):
            raise ValueError(
                f"{recording.deficiency}. "
                + (f"It cannot give {m} sources" if m > p else "Drop that channel")
            )
        if recording.deficiency:
            self.notes.append(
                f"{recording.deficiency}, so the fit uses channels {recording.kept.tolist()}."
            )
        if silent := int((~recording.audible).sum()):
            self.notes.append(
                f"{silent} rows of digital silence were left out; the sources there are 0."
            )
        if noise == "none" and (p != m or self.is_gaussian):
            raise ValueError(
                'noise="none" needs sparse or mixture sources,'
                f" as many as the {p} independent channels"
            )
        centre, scale = recording.centre[recording.kept], recording.scale[recording.kept]
        units = gaussian.source_units(self.sources, m) if self.is_gaussian else None
        self.loadings, self.units = loading_prior(given, centre, scale, m, units)
        self.has_scale = given["mixing"] is not None or given["prior"] is not None
        self.noise_is_open, self.noise = (
            noise is None,
            NoisePrior.of(noise or "diagonal", scale, "noise"),
        )

    def _number_of_sources(self, given: dict[str, Any]) -> int:
        mixing, prior, p = given["mixing"], given["prior"], len(self.recording.scale)
        if given["n_sources"] is not None:
            return int(given["n_sources"])
        if prior is not None:
            return int(prior._loc.shape[-2] - 1)
        if mixing is not None:
            return int(
                max(mixing.event_shape[0] // p, 1)
                if isinstance(mixing, MultivariateNormal)
                else (mixing._loc if isinstance(mixing, MatrixNormal) else mixing).shape[-1]
            )
        if self.is_gaussian:
            raise ValueError(
                "give n_sources: Gaussian sources cannot be told from noise by their shape"
            )
        if self.recording.z.shape[1] > MOST_SOURCES:
            raise ValueError(f"give n_sources: it can be chosen for at most {MOST_SOURCES} sensors")
        self.scores = count_sources(self.recording.z)
        count = max(self.scores, key=self.scores.__getitem__)
        self.notes.append(
            f"Chose {count} sources, from the scores "
            + ", ".join(f"{k}: {v:.0f}" for k, v in self.scores.items())
            + "."
        )
        return count

    def _found(
        self, loadings: Array, noise: Array, best: Any, details: tuple[Array, ...]
    ) -> dict[str, Any]:
        """The parts of a result that all source priors share. `best` selects chains."""
        recording = self.recording
        separator = Separator(
            centre=recording.centre,
            scale=recording.scale,
            kept=recording.kept,
            names=recording.names,
            expansion=recording.expansion,
            units=self.units,
            loadings=loadings[best].mean((0, 1)),
            noise=noise[best].mean((0, 1)),
            prior=self.sources,
            details=details,
        )
        return {
            "values": separator.in_users_units(loadings, noise),
            "separator": separator,
            "scores": self.scores,
            "noise": NOISE_FORMS[self.noise.form],
        }

    def _choose(self, whitened: Whitened) -> QuickFit | None:
        """Settles the source prior and the noise. Returns a fit, if that took one."""
        p, m = self.recording.z.shape[1], len(self.units)
        first, tests_noise = None, self.noise_is_open and p == m
        if isinstance(self.sources, str):
            first = whitened.choose()
            self.sources = first.sources
            if p < m:  # only sparse tiles can tell more sources apart than there are sensors
                is_apt = isinstance(first.sources, SparseSources) and first.sources.basis == "time"
                first, self.sources = None, self.sources if is_apt else SparseSources()
            self.notes.append(f"Chose the prior {self.sources!r}.")
        elif tests_noise:
            first = whitened.fit([self.sources], [np.eye(m)])[0]
        if tests_noise and first is not None and not whitened.shows_noise(first):
            self.noise = NoisePrior.weak(NONE, p)
            self.notes.append(
                "The data show no sensor noise, so the model has none,"
                " and its intervals assume that."
                ' If there is some, give noise="diagonal".'
            )
        return first

    def tiled(self, schedule: Schedule, finds_spread: bool) -> dict[str, Any]:
        z, audible = self.recording.z, self.recording.audible
        whitened = Whitened(z, min(len(self.units), z.shape[1]))
        first, aligns = (
            self._choose(whitened),
            not (self.loadings.is_informative or self.loadings.mixing_is_known),
        )
        problem = Problem.of(z, self.sources, self.loadings, self.noise)._replace(
            aligns=aligns, finds_spread=finds_spread
        )
        tiled.require_room(problem, schedule)
        starts = tiled.find_starts(
            problem, self.sources, whitened, first, schedule.chains, schedule.rng
        )
        chains, modes = tiled.combine(tiled.run(problem, starts, schedule), self.sources, aligns)
        best = [chains[number] for number in modes[0]]
        sources, sd = np.zeros((2, len(audible), len(self.units)))
        sources[audible] = np.mean([chain.sources for chain in best], axis=0)
        sd[audible] = np.sqrt(
            np.mean(
                [
                    chain.source_variances + (chain.sources - sources[audible]) ** 2
                    for chain in best
                ],
                axis=0,
            )
        )
        loadings, noise = (
            np.stack([chain.loadings for chain in chains]),
            np.stack([chain.noise for chain in chains]),
        )
        found = self._found(loadings, noise, modes[0], (best[0].hyper,))
        return found | {
            "sources": sources * self.units,
            "sources_sd": sd * self.units,
            "modes": modes,
        }

    def gaussian(self, method: int, schedule: Schedule) -> dict[str, Any]:
        z, m = self.recording.z, len(self.units)
        expected = gaussian.reference_signals(self.sources, len(z), m)
        has_references = bool(np.ptp(expected, axis=0).all())
        source_cov = gaussian.source_cov_prior(
            self.sources, self.units, self.has_scale or has_references
        )
        draws = gaussian.run(
            z, expected / self.units, self.loadings, self.noise, source_cov, method, schedule
        )
        if not (self.loadings.is_informative or self.loadings.mixing_is_known or expected.any()):
            if m > z.shape[1]:
                raise ValueError(
                    f"{m} Gaussian sources on {z.shape[1]} sensors need informative priors"
                )
            draws, self.identified, self.units = (
                draws.turned(),
                ["total_cov", "noise_cov", "mean"],
                np.ones(m),
            )
            self.notes.append(
                "Gaussian sources under vague priors are identified only up to a rotation,"
                " and are shown along the"
                " principal axes. What the data determine is total_cov = mixing @ source_cov @"
                " mixing.T + noise_cov."
            )
            if m > 1:
                warn(self.notes[-1], UserWarning)
        maps, variances = draws.source_maps()
        deviations = (maps - maps.mean(0)).transpose(1, 2, 0) / np.sqrt(len(maps))
        found = self._found(
            draws.loadings,
            draws.noise,
            ...,
            (maps.mean(0), _core.lower_root(deviations), variances.mean(0)),
        )
        values = found["values"]
        values["source_cov"] = draws.source_cov * self.units * self.units[:, None]
        values["total_cov"] = (
            values["mixing"] @ values["source_cov"] @ values["mixing"].mT + values["noise_cov"]
        )
        sources, sd = found["separator"].gaussian_sources(z, expected)
        return found | {
            "sources": sources,
            "sources_sd": sd,
            "modes": [list(range(schedule.chains))],
        }
