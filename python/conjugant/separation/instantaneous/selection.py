"""Quick noise-free fits, which choose the source prior, count the sources and start the chains."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conjugant import _core
from conjugant._core import LoadingPrior, NoiseForm, NoisePrior, TiledModel
from conjugant._typing import Array
from conjugant.distributions.base import LOG_TWO_PI
from conjugant.separation.instantaneous.beliefs import weak_loadings, weak_noise
from conjugant.separation.sources import MixtureSources, SparseSources, TiledSources

EXCERPT, PIECES = 16384, 8  # a long recording is represented by so many rows, in so many pieces
ITERATIONS = 60
FLAT_KURTOSIS = -0.4
FALSE_ALARMS = 0.05  # how often the test finds sensor noise in a square mixture that has none
CANDIDATES: list[TiledSources] = [
    *(SparseSources("time", tile) for tile in (1, 8, 64)),
    *(SparseSources("dct", tile) for tile in (1, 4, 32)),
    *(SparseSources("mdct", 2, frame) for frame in (16, 64, 128, 256, 1024)),
    *(SparseSources("mdct", 1, frame) for frame in (64, 256)),
    MixtureSources(),
]


def tiled_model(
    n: int, sources: TiledSources, loadings: LoadingPrior, noise: NoisePrior
) -> TiledModel:
    """For a recording of n rows."""
    tiling = _core.Tiling(*sources._layout(n))
    return TiledModel(tiling=tiling, family=sources._family(), loadings=loadings, noise=noise)


class QuickFit(NamedTuple):
    """The core's `NoiseFreeFit`, with the mixing matrix in the recording's own channels."""

    sources: TiledSources
    loadings: Array
    gains: Array  # each source's log-likelihood above that of white Gaussian noise
    log_likelihood: float  # above that of one Gaussian
    interference: float  # the predicted power of the other sources in each estimate
    noise_statistic: float  # without sensor noise it is χ², with one df for each pair of sources


class Whitened:
    """The leading principal components of an excerpt."""

    def __init__(self, z: Array, m: int) -> None:
        if len(z) > EXCERPT:
            starts = np.linspace(0, len(z) - EXCERPT // PIECES, PIECES).astype(int)
            excerpt = z[(starts[:, None] + np.arange(EXCERPT // PIECES)).ravel()]
            # A source that is mostly outside the pieces makes their covariance differ from the
            # whole's.
            shares = np.linalg.eigvals(
                np.linalg.solve(z.T @ z / len(z), np.atleast_2d(np.cov(excerpt.T)))
            ).real
            z = excerpt if shares.min() > 0.25 else z
        self.excerpt, self.centre = z, z.mean(0)
        variances, axes = np.linalg.eigh((z - self.centre).T @ (z - self.centre) / len(z))
        self.colour = axes[:, ::-1][:, :m] * np.sqrt(variances[::-1][:m])
        self.colour *= np.sign(self.colour[0] + 1e-300)
        self.white = (z - self.centre) @ np.linalg.pinv(self.colour).T

    def fit(self, candidates: list[TiledSources], rotations: list[Array]) -> list[QuickFit]:
        n, m = self.white.shape
        weak = weak_loadings(m, m), weak_noise(NoiseForm.none, m)
        models = [tiled_model(n, sources, *weak) for sources in candidates]
        fits = []
        for sources, found in zip(
            candidates, _core.fit_noise_free(self.white, models, rotations, ITERATIONS), strict=True
        ):
            loadings = found.loadings
            gains = found.log_densities + n / 2 * (1 + LOG_TWO_PI)
            log_likelihood = gains.sum() - n * np.linalg.slogdet(loadings[:, 1:])[1]
            # A pair's errors in the unmixing matrix have the information n [[Jⱼₖ, 1], [1, Jₖⱼ]].
            j, others = found.information / n, ~np.eye(m, dtype=bool)
            errors = j.T / np.maximum(j * j.T - 1, 1e-12) / n
            loadings = self.colour @ loadings
            loadings[:, 0] += self.centre
            fits.append(
                QuickFit(
                    sources,
                    loadings,
                    gains,
                    np.nan_to_num(log_likelihood, nan=-np.inf),
                    errors[others].sum() / m,
                    found.noise_statistic,
                )
            )
        return fits

    def random_rotation(self, rng: np.random.Generator) -> Array:
        return np.linalg.qr(rng.normal(size=(self.white.shape[1],) * 2))[0]

    def choose(self) -> QuickFit:
        """The candidate that suits the recording."""
        n, m = self.white.shape
        candidates = [c for c in CANDIDATES if c._fewest_rows <= n] or CANDIDATES[:1]
        fits = self.fit(candidates, [np.eye(m)] * len(candidates))
        # Among the nearly most likely, it passes over any that would separate 6 dB worse than
        # another.
        fits.sort(key=lambda fit: -fit.log_likelihood)
        height = fits[0].log_likelihood
        likely = [fit for fit in fits if fit.log_likelihood >= height - 0.05 * abs(height)]
        least = min(fit.interference for fit in likely)
        best = next((fit for fit in likely if fit.interference <= 4 * least), fits[0])
        # Smooth waves are far more likely in a cosine basis, but their flatness separates them
        # better.
        for fit in fits:
            if isinstance(fit.sources, MixtureSources) and self._is_mostly_flat(fit):
                return fit
        return best

    def _is_mostly_flat(self, fit: QuickFit) -> bool:
        squares = np.square((self.excerpt - self.centre) @ np.linalg.pinv(fit.loadings[:, 1:]).T)
        kurtosis = np.square(squares).mean(0) / squares.mean(0) ** 2 - 3
        return bool(np.mean(kurtosis < FLAT_KURTOSIS) > 0.5)

    def shows_noise(self, fit: QuickFit) -> bool:
        """Whether a square mixture has sensor noise, as opposed to a floor of the sources' own.

        Where all sources are quiet, sensor noise is correlated between the unmixed sources, and
        their own floor is correlated between the sensors.
        """
        pairs = len(fit.gains) * (len(fit.gains) - 1) / 2
        if pairs and _core.gamma_survival(fit.noise_statistic / 2, pairs / 2) < FALSE_ALARMS:
            return True
        if not isinstance(fit.sources, SparseSources) or len(fit.gains) == 1:
            return isinstance(fit.sources, SparseSources)
        floor, count = _quiet_covariance(self.excerpt, fit.sources)
        correlations = np.tril(floor / np.sqrt(floor.diagonal() * floor.diagonal()[:, None]), -1)
        has_floor = fit.gains.min() > 0.02 * len(self.white) and floor.diagonal().max() < 0.8
        return bool(has_floor and abs(correlations).max() < 0.2 + 2 / np.sqrt(count))


def _quiet_covariance(z: Array, sources: TiledSources) -> tuple[Array, int]:
    """That of the coefficients in the quietest third of all runs of 16, and their number."""
    frame, slots = sources._layout(len(z))
    coefficients = _core.cosine_transform(z - z.mean(0), frame, False)[slots[slots >= 0]]
    length = min(16, len(z))
    runs = coefficients[: len(z) // length * length].reshape(-1, length, z.shape[1])
    order = np.argsort(np.einsum("rti,rti->r", runs, runs))
    quiet = runs[order[: max(len(runs) // 3, -(-2 * z.shape[1] // length))]].reshape(-1, z.shape[1])
    return quiet.T @ quiet / len(quiet) + 1e-30 * np.eye(z.shape[1]), len(quiet)


def count_sources(z: Array) -> dict[int, float]:
    """A score for each number of sources. The highest wins.

    Sensor noise is white and Gaussian, and sources are not. So it unmixes all the channels, and
    adds up how much better than such noise each output is described, less a penalty as in BIC.
    """
    whitened = Whitened(z, p := z.shape[1])
    gains = np.sort(whitened.choose().gains)[::-1] - (p + 4) / 2 * np.log(len(whitened.white))
    return dict(enumerate(np.cumsum(gains).tolist(), 1))


def clustered_directions(
    z: Array, sources: TiledSources, m: int, count: int, rng: np.random.Generator
) -> list[Array]:
    """Mixing matrices with more columns than rows: the lines along which the loud tiles lie."""
    frame, slots = sources._layout(len(z))
    tiles = np.r_[_core.cosine_transform(z, frame, False), np.zeros((1, z.shape[1]))][slots]
    energy = np.square(tiles).sum((1, 2))
    loud = np.argsort(-energy)[: max(min(len(tiles) // 5, 3000), min(len(tiles), 10 * m))]
    scatters = tiles[loud].mT @ tiles[loud] / np.maximum(energy[loud], 1e-300)[:, None, None]
    own = np.linalg.eigh(scatters)[1][..., -1]

    def misfits(lines: Array) -> Array:
        return np.asarray(
            np.maximum(1 - np.einsum("tij,ik,jk->tk", scatters, lines, lines, optimize=True), 0)
            + 1e-4
        )

    def clustering() -> tuple[float, Array]:
        lines = own[rng.integers(len(own), size=1)].T
        while lines.shape[1] < m:  # far from the lines so far, as in k-means++
            distance = misfits(lines).min(1)
            lines = np.c_[lines, own[rng.choice(len(own), p=distance / distance.sum())]]
        for _ in range(15):  # tiles in which one source is alone count the most
            misfit = misfits(lines)
            weights = (misfit == misfit.min(1, keepdims=True)) / misfit**0.75
            lines = np.linalg.eigh(np.tensordot(weights.T, scatters, 1))[1][..., -1].T
        return float(np.sum(misfits(lines).min(1) ** 0.25)), lines

    best = (min((clustering() for _ in range(8)), key=lambda found: found[0]) for _ in range(count))
    return [lines * np.sqrt(z.shape[1] / m) for _, lines in best]


def noise_floors(z: Array, sources: TiledSources, mixings: list[Array]) -> list[Array]:
    """A first guess at each channel's noise variance, for each mixing matrix."""
    p, m = mixings[0].shape
    if p > m:  # what no combination of the sources explains
        outsides = [np.eye(p) - mixing @ np.linalg.pinv(mixing) for mixing in mixings]
        guesses = [np.square(z @ a).mean(0) / np.maximum(a.diagonal(), 0.05) for a in outsides]
    else:  # the weakest direction of the quieter tiles
        weakest = np.linalg.eigvalsh(_quiet_covariance(z, sources)[0])[0]
        guesses = [np.full(p, 0.7 * weakest)] * len(mixings)
    return [np.maximum(guess, 1e-9) for guess in guesses]
