"""Rowe's model recovers correlated Gaussian sources, which ICA cannot. The data are simulated."""

import numpy as np

import conjugant as cj

MIXING = np.array([[1.0, 0.5], [0.3, 1.0], [0.9, -0.4], [-0.2, 0.8]])
rng = np.random.default_rng(0)

# A short calibration in which the sources are known, and then the recording itself.
known = rng.normal(size=(200, 2))
calibration = known @ MIXING.T + 0.1 * rng.normal(size=(200, 4))
sources = cj.MultivariateNormal([0, 0], [[1, 0.7], [0.7, 1]]).sample(1000, rng=rng)
X = sources @ MIXING.T + 0.1 * rng.normal(size=(1000, 4))

prior = cj.priors.from_data(known, calibration)
fit = cj.SourceSeparation(sources=cj.GaussianSources(), prior=prior).sample(X, thin=10, rng=rng)
blind = cj.SourceSeparation(2).find_map(X)  # assumes independent sources, as ICA does

print("Simulated sources with a correlation of 0.7")
for name, found in [
    ("with the calibration", fit.sources),
    ("assuming independence", blind.sources),
]:
    correlations = abs(np.corrcoef(sources.T, found.T))
    print(f"{name:>22}: match with the truth {correlations[:2, 2:].max(1).round(3)},", end=" ")
    print(f"correlation {correlations[2, 3]:.2f}")
