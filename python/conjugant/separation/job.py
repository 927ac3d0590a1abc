"""One model and one recording: settles what was left open, and runs the sampler that suits."""

from __future__ import annotations

from typing import Any

import numpy as np

from conjugant import _core
from conjugant._typing import Array, ArrayLike
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.results.diagnostics import warn
from conjugant.results.schedule import Schedule
from conjugant.separation import gaussian, tiled
from conjugant.separation.beliefs import NOISE_FORMS, NONE, NoisePrior, loading_prior
from conjugant.separation.recording import Recording
from conjugant.separation.results import Separator
from conjugant.separation.selection import Problem, QuickFit, Whitened, count_sources
from conjugant.separation.sources import GaussianSources, SparseSources

MOST_SOURCES = 64


class Job:
    """`given` holds the model's arguments, and `noise` its checked belief about the noise."""

    def __init__(self, given: dict[str, Any], noise: Any, X: ArrayLike) -> None:
        self.sources = given["sources"]
        self.is_gaussian = isinstance(given["sources"], GaussianSources)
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
        self.noise_is_open = noise is None
        self.noise = NoisePrior.of(noise or "diagonal", scale, "noise")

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
                "The data show no sensor noise, so the model has none, and its intervals assume"
                " that."
                ' If there is some, give noise="diagonal".'
            )
        return first

    def tiled(self, schedule: Schedule, finds_spread: bool) -> dict[str, Any]:
        z, audible = self.recording.z, self.recording.audible
        whitened = Whitened(z, min(len(self.units), z.shape[1]))
        first = self._choose(whitened)
        aligns = not self.loadings.labels_sources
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
        loadings = np.stack([chain.loadings for chain in chains])
        noise = np.stack([chain.noise for chain in chains])
        found = self._found(loadings, noise, modes[0], (best[0].hyper,))
        return found | {
            "sources": sources * self.units,
            "sources_sd": sd * self.units,
            "modes": modes,
        }

    def gaussian(self, method: int, schedule: Schedule) -> dict[str, Any]:
        z, m = self.recording.z, len(self.units)
        expected = gaussian.reference_signals(self.sources, len(z), m)
        has_references = bool(gaussian.variation(expected).all())
        source_cov = gaussian.source_cov_prior(
            self.sources, self.units, self.has_scale or has_references
        )
        draws = gaussian.run(
            z, expected / self.units, self.loadings, self.noise, source_cov, method, schedule
        )
        if not (self.loadings.labels_sources or expected.any()):
            if m > z.shape[1]:
                raise ValueError(
                    f"{m} Gaussian sources on {z.shape[1]} sensors need informative priors"
                )
            draws = draws.turned()
            self.identified = ["total_cov", "noise_cov", "mean"]
            self.units = np.ones(m)
            self.notes.append(
                "Gaussian sources under vague priors are identified only up to a rotation, and are"
                " shown along the principal axes. What the data determine is total_cov = mixing @"
                " source_cov @ mixing.T + noise_cov."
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
