"""Tells the sources' directions from the noise's, and counts the sources, by factor analysis.

Noise is what is normal and not shared between channels, whatever its size and its spectrum. With
few channels to spare any covariance fits, and only the shapes of the signals are left to go by.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugant import _core
from conjugant._typing import Array

PARAMETERS_OF_A_SOURCE = 3  # that describe its distribution, for the penalty of the count
ALONE = 0.8  # a channel of which the others leave more unexplained may hold noise alone
CONFINED = 0.9  # a signal with more of its energy in one channel may be that channel's noise


class Factors(NamedTuple):
    """Of m sources on p channels."""

    filters: Array  # (m, p), which give white mixtures of the sources with the least noise
    spare: Array  # (p - m, p), which give noise alone, of variance 1
    noise: Array  # each sensor's variance; zeros if no channel is to spare
    dependence: float  # Σρ² over the noise's autocorrelations: the rows that are worth one
    deviance: float  # χ² if the covariance is that of m sources
    routes: Array | None = None  # (p, sensors): how their noise reaches channels with a reference

    def on_sensors(self, filters: Array) -> Array:
        """From filters of the channels to their gains on each sensor's noise."""
        return filters if self.routes is None else filters @ self.routes

    def noise_cov(self, variances: Array) -> Array:
        """Of the channels, from the variances (..., sensors)."""
        if self.routes is None:
            return variances[..., None] * np.eye(variances.shape[-1])
        return np.asarray(self.routes * variances[..., None, :] @ self.routes.T)


class Solution(NamedTuple):
    """The core's `FactorFit`."""

    filters: Array
    noise: Array
    misfit: float


def freedom(p: int, m: int) -> int:
    """How many more entries the covariance of p channels has than m sources and noise can fit."""
    return ((p - m) ** 2 - (p + m)) // 2


def autocorrelations(series: Array) -> Array:
    """Of each row, at the lags on both sides of 0."""
    n = series.shape[1]
    frame = int(np.clip(n // 32, 2, 512)) // 2 * 2
    spectra = np.fft.rfft(series[:, : n // frame * frame].reshape(len(series), -1, frame))
    products = np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(1))
    return np.asarray(products / (products[:, :1] + 1e-300))


def non_normality(series: Array, rho: Array) -> Array:
    """The χ² of each centred row's skewness and kurtosis (Lobato and Velasco 2004)."""
    n, squares = series.shape[1], series * series
    variances = squares.mean(1) + 1e-100
    skews = np.einsum("it,it->i", squares, series) / n / variances**1.5
    excesses = np.einsum("it,it->i", squares, squares) / n / variances**2 - 3
    cubes, fourths = (np.maximum(np.sum(abs(rho) ** power, 1), 1) for power in (3, 4))
    return np.asarray(n * (skews**2 / (6 * cubes) + excesses**2 / (24 * fourths)))


class FactorAnalysis:
    """Of centred rows, whose noise is not white if the recording `is_filtered`."""

    routes: Array | None = None

    def __init__(self, z: Array, is_filtered: bool) -> None:
        self.z, self.is_filtered = z, is_filtered
        self.covariance = z.T @ z / len(z)

    def freedom(self, m: int) -> int:
        return freedom(len(self.covariance), m)

    def _is_open(self, m: int) -> bool:
        """Whether the covariance may well fit m sources when there are more."""
        return self.freedom(m) < len(self.covariance)

    @cached_property
    def _whitener(self) -> Array:
        variances, axes = np.linalg.eigh(self.covariance)
        axes *= np.copysign(1, axes[0])
        return np.asarray((axes / np.sqrt(np.maximum(variances, 1e-16 * variances[-1]))).T[::-1])

    def _starts(self, m: int) -> list[Array]:
        """Noise variances, which a fit keeps where the covariance leaves them open."""
        total = self.covariance.diagonal()
        unshared = 1 / np.square(self._whitener).sum(0) / total
        if not self._is_open(m):
            return [unshared * total]
        equal = np.full(len(unshared), unshared.min())
        uneven = np.where(unshared > 0.9 * unshared.max(), unshared, equal / 1000)
        shares = [uneven, equal] if unshared.max() > ALONE else [equal, uneven]
        return [each * total for each in shares]

    def _solve(self, m: int, start: Array) -> Solution:
        found = _core.fit_factors(self.covariance, m, start)
        return Solution(found.filters, found.noise, found.misfit)

    def fit(self, m: int) -> Factors:
        """From the first start, unless the second leaves clearly less of a source in the noise."""
        n, p = self.z.shape
        if m == p:
            return Factors(self._whitener, np.empty((0, p)), np.zeros(p), 1.0, 0.0)
        tried: list[tuple[float, Solution, float, float]] = []
        for start in self._starts(m):
            found = self._solve(m, start)
            spare = found.filters[m:][:4] @ self.z.T
            rho = autocorrelations(spare)
            dependence = max(float(np.sum(rho.mean(0) ** 2)), 1)
            deviance = n * found.misfit / dependence
            colour = 0 if self.is_filtered else n * np.mean(rho[:, 1]) ** 2
            doubt = deviance + non_normality(spare, rho).sum() + colour + 6 * len(tried)
            tried.append((doubt, found, dependence, deviance))
            if doubt < 12:
                break
        _, found, dependence, deviance = min(tried, key=lambda each: each[0])
        leading = found.filters[:m] * np.copysign(1, found.filters[:m, :1])
        leading /= np.sqrt(np.sum(leading @ self.covariance * leading, 1, keepdims=True))
        return Factors(leading, found.filters[m:], found.noise, dependence, deviance, self.routes)

    @cached_property
    def _signals(self) -> tuple[Array, Array, float]:
        """Of all the channels unmixed: their shapes, the eigenvalues of their correlation with the
        next row, and the rows that are worth one for those."""
        n, white = len(self.z), self._whitener @ self.z.T
        rotation = _core.most_non_gaussian(white.T)
        signals = rotation @ white
        rho = autocorrelations(signals)
        shapes = non_normality(signals, rho)
        energies = np.square(self.covariance @ (rotation @ self._whitener).T)
        energies /= self.covariance.diagonal()[:, None]
        if shapes.min() < PARAMETERS_OF_A_SOURCE * np.log(n):  # there is noise, then
            shapes[energies.max(0) > CONFINED * energies.sum(0)] = 0
        lagged = white[:, 1:] @ white[:, :-1].T / (2 * n)
        return np.sort(shapes), np.linalg.eigvalsh(lagged + lagged.T), np.sum(rho**2, 1).min()

    def _unlike_noise(self, count: int) -> float:
        """A χ² against there being so many directions that hold noise alone."""
        shapes, colours, dependence = self._signals
        # Normal sources differ in their spectra. One direction of noise should be white, unless a
        # filter has coloured it, and two should be alike. More are left to the covariance.
        gap = 0.0
        if count == 1 and not self.is_filtered:
            gap = np.square(colours).min()
        elif count == 2:
            gap = np.square(np.diff(colours)).min() / 2 / max(dependence, 1)
        return float(shapes[:count].sum() + len(self.z) * gap)

    def misfit(self, factors: Factors) -> float:
        """A χ² against there being no more sources than these."""
        is_open = self._is_open(len(factors.filters))
        return factors.deviance + (self._unlike_noise(len(factors.spare)) if is_open else 0)

    def penalty(self, m: int) -> float:
        """BIC's, on the scale of a χ²."""
        n, p = self.z.shape
        size = p * (p + 1) // 2 - max(self.freedom(m), 0) + PARAMETERS_OF_A_SOURCE * m
        return float(size * np.log(n))

    def count(self, most: int | None = None) -> tuple[Factors, dict[int, float]]:
        """The fit of the likeliest number, and each one's log-likelihood less BIC's penalty."""
        fits, scores = {}, dict[int, float]()
        for m in range(1, (most or len(self.covariance)) + 1):
            penalty, fits[m] = self.penalty(m), self.fit(m)
            scores[m] = -(self.misfit(fits[m]) + penalty) / 2
            if max(scores.values()) > -penalty / 2:  # beyond even a perfect fit of this or more
                break
        return fits[max(scores, key=scores.__getitem__)], scores
