from __future__ import annotations

from dataclasses import replace

import numpy as np

from conjugant._arguments import as_shape, positive, whole_number
from conjugant._typing import Array, ArrayLike, Foreign, Names, Seed, Size
from conjugant.covariance import read_back
from conjugant.data.names import order_of
from conjugant.distributions.base import Parameter, Parametrised
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.wishart import InverseWishart
from conjugant.inference.arguments import read_coef, read_matrix, require_joint
from conjugant.inference.schedule import Schedule
from conjugant.separation.choice import choose_model, obstacle
from conjugant.separation.instantaneous import stages as instantaneous
from conjugant.separation.instantaneous.simulation import simulate
from conjugant.separation.instantaneous.spec import MOST_SOURCES, Spec
from conjugant.separation.recording import Samples
from conjugant.separation.results import SeparationDraws, SeparationEstimate
from conjugant.separation.rooms import stages as rooms
from conjugant.separation.rooms.frames import HIGHEST_RATE
from conjugant.separation.sources import SourcePrior


class SourceSeparation(Parametrised):
    """Finds the sources that the sensors of X, of shape (n, sensors), have recorded together.

    In the instantaneous model, X ≈ mean + sources @ mixing.T + sensor noise. Unless priors fix
    them, the sources have mean square 1, are ordered by falling energy in the standardised
    channels, and have the sign that makes their largest such loading positive.

    In the room model, each microphone hears each source with its own delays and echoes. The sources
    are as sensor 0 hears them, in the units of X, in the order of a first estimate of their energy.

    Parameters
    ----------
    n_sources : int, optional
        At most 64, or 8 in a room. If it is left out, it is chosen from the data.
    echoes : bool, optional
        True for the room model, which takes 2 to 16 sensors, and False for the instantaneous one.
        By default the data decide. The arguments from `sources` on are for the instantaneous model.
    rate : float, optional
        The sample rate in Hz, by which the room model sizes its frames. By default 16,000.
    sources : "auto", SparseSources, MixtureSources or GaussianSources
    noise : str, matrix, InverseGamma or InverseWishart, optional
        "diagonal", "isotropic", "full" or "none", a known covariance, or its prior. The default is
        "diagonal", except that a square mixture is denoised only if the data show noise.
    mixing, mean : array_like or normal distribution, optional
        A value or a prior, in the units of X. By default, a weak prior scaled to the data.
    prior : MatrixNormalInverseWishart, optional
        Rowe's joint conjugate prior of (mean, mixing)', which is (1 + n_sources, sensors), and the
        noise.
    """

    __slots__ = ("_sensor_names", "_spec")
    n_sources = Parameter()
    echoes = Parameter()
    rate = Parameter()
    sources = Parameter()
    noise = Parameter()
    mixing = Parameter()
    mean = Parameter()
    prior = Parameter()

    def __init__(
        self,
        n_sources: int | None = None,
        *,
        echoes: bool | None = None,
        rate: float | None = None,
        sources: Foreign = "auto",
        noise: Foreign = None,
        mixing: Foreign = None,
        mean: Foreign = None,
        prior: MatrixNormalInverseWishart | None = None,
    ) -> None:
        if n_sources is not None and whole_number(n_sources, "n_sources", 1) > MOST_SOURCES:
            raise ValueError(f"n_sources must be at most {MOST_SOURCES}, but is {n_sources}")
        if not isinstance(sources, SourcePrior) and not (
            isinstance(sources, str) and sources == "auto"
        ):
            raise TypeError(
                'sources must be "auto", SparseSources, MixtureSources or GaussianSources,'
                f" but is {sources!r}"
            )
        if isinstance(noise, str) and noise not in ("diagonal", "isotropic", "full", "none"):
            raise ValueError(
                'noise must be "diagonal", "isotropic", "full", "none", a matrix or a prior,'
                f" but is {noise!r}"
            )
        if echoes is not None and not isinstance(echoes, bool | np.bool_):
            raise TypeError(f"echoes must be True, False or None, but is {echoes!r}")
        if rate is not None and (np.ndim(rate) or not 1 <= positive(rate, "rate") <= HIGHEST_RATE):
            raise ValueError(
                f"rate must be one number from 1 to {HIGHEST_RATE:,} Hz, but is {rate}"
            )
        loadings, centre = read_coef(mixing, "mixing"), read_coef(mean, "mean", is_row=True)
        noise_belief, noise_labels = noise, getattr(noise, "labels", ())
        if noise is not None and not isinstance(noise, str | InverseGamma | InverseWishart):
            noise, known, noise_labels, _ = read_matrix(noise, "noise")
            noise_belief = known.factor
        if joint := require_joint(prior, mixing=mixing, mean=mean, noise=noise):
            noise_belief, noise_labels = joint.noise, joint.labels
        mixing, mean = loadings.kept, centre.kept
        self._sensor_names: dict[str, tuple[Names, ...]] = {
            "mixing": loadings.labels[:-1],
            "mean": centre.labels[-1:],
            "prior" if joint else "noise": noise_labels[-1:],
        }
        count = None if n_sources is None else int(n_sources)
        chosen = None if isinstance(sources, str) else sources
        self._spec = Spec(count, chosen, noise_belief, read_back(mixing), read_back(mean), joint)
        if echoes and (reason := obstacle(self._spec)):
            raise ValueError(f"echoes=True asks for the room model, but {reason}")
        self._parameters = {
            "n_sources": n_sources,
            "echoes": None if echoes is None else bool(echoes),
            "rate": None if rate is None else float(rate),
            "sources": sources,
            "noise": noise,
            "mixing": mixing,
            "mean": mean,
            "prior": prior,
        }

    def _read(self, X: ArrayLike) -> Samples:
        samples = Samples.of(X)
        for argument, labels in self._sensor_names.items():
            if labels and order_of(labels[0], samples.names, argument, "X") is not None:
                raise ValueError(f"{argument} and X have their sensors in different orders")
        return samples

    def sample(
        self,
        X: ArrayLike,
        *,
        draws: int | None = None,
        chains: int | None = None,
        warmup: int | None = None,
        thin: int | None = None,
        progress: bool | None = None,
        rng: Seed = None,
    ) -> SeparationDraws:
        """The posterior of the parameters and the sources.

        For sparse and mixture sources, the draws are widened to their measured error.

        Parameters
        ----------
        X : array_like, (n, sensors)
        draws, chains, warmup : int, optional
            By default 4 chains of 1,000 draws after 200 sweeps, which start apart. The room model
            runs 2 chains of 40 draws after 10 sweeps, which start at `find_map`'s estimate.
        thin : int, optional
            Sweeps for each draw. If this and `draws` are left out, chains of sparse or mixture
            sources that have not converged with 1 go on with as many as they need, up to 32.
        progress, rng
            As in `Regression.sample`.

        Returns
        -------
        SeparationDraws
        """
        samples = self._read(X)
        room, notes = choose_model(self._spec, self.echoes, self.rate, samples, progress)
        stages = rooms if room else instantaneous
        schedule = Schedule(
            stages.DRAWS if draws is None else draws,
            stages.CHAINS if chains is None else chains,
            stages.WARMUP if warmup is None else warmup,
            1 if thin is None else thin,
            progress,
            rng,
        )
        if room:
            outcome = rooms.sample(room, self._spec.n_sources, schedule)
        else:
            outcome = instantaneous.sample(
                self._spec, samples, schedule, draws is None and thin is None
            )
        return SeparationDraws.of_outcome(replace(outcome, notes=[*notes, *outcome.notes]))

    def find_map(
        self, X: ArrayLike, *, progress: bool | None = None, rng: Seed = 0
    ) -> SeparationEstimate:
        """A fast point estimate. Its `method` says which.

        In a room, and for Gaussian sources, it climbs to a posterior mode. For sparse and mixture
        sources it is the maximum likelihood or, where denoising is worth it, the mean of a short
        chain from there: the joint mode would drive the noise to 0.

        Parameters
        ----------
        X : array_like, (n, sensors)
        progress, rng
            As in `Regression.sample`.

        Returns
        -------
        SeparationEstimate
        """
        samples = self._read(X)
        room, notes = choose_model(self._spec, self.echoes, self.rate, samples, progress)
        if room:
            outcome = rooms.find_map(room, self._spec.n_sources, progress, rng)
        else:
            outcome = instantaneous.find_map(self._spec, samples, progress, rng)
        return SeparationEstimate.of_outcome(replace(outcome, notes=[*notes, *outcome.notes]))

    def simulate(self, n: int, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        """Parameters drawn from the prior, with "sources" and "data" of n rows for each draw.

        It needs `GaussianSources` with a cov, and values or priors for all the other parameters:
        the defaults depend on the data, so they are no prior to draw from.
        """
        return simulate(
            self._parameters, whole_number(n, "n", 1), as_shape(size), np.random.default_rng(rng)
        )
