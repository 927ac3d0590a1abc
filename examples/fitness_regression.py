"""Weight, waist and pulse of twenty men, regressed on three exercises (see data/README.md)."""

from pathlib import Path

import numpy as np

import conjugant as cj

table = np.loadtxt(Path(__file__).parent / "data" / "linnerud.csv", delimiter=",", skiprows=1)
exercises, body = table[:, :3], table[:, 3:]

fit = cj.Regression().update(exercises, body)
print(fit.summary())

low, high = fit.predictive([10, 150, 70]).interval(0.9)
print(f"\nAfter 10 chins, 150 sit-ups and 70 jumps: from {low.round()} to {high.round()} (90%)")

print("\nWhich exercises predict best?")
choices = {"all three": [0, 1, 2], "chins": [0], "sit-ups": [1], "jumps": [2]}
for name, columns in choices.items():
    X = exercises[:, columns]
    fit = cj.Regression(prior=cj.priors.g_prior(X, body)).update(X, body)
    if name == "all three":
        full = fit
    gain = cj.log_bayes_factor(fit, full)
    print(f"{name:>10}: log Bayes factor {gain:5.2f}, leave-one-out score {fit.loo().sum():.1f}")
