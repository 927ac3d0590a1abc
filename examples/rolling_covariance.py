"""The covariance of US growth rates over a rolling ten years (see data/README.md)."""

from pathlib import Path

import numpy as np

import conjugant as cj

table = np.loadtxt(Path(__file__).parent / "data" / "us_macro.csv", delimiter=",", skiprows=1)
years, growth = table[1:, 0], 100 * np.diff(np.log(table[:, 2:]), axis=0)

model = cj.MultivariateNormalModel(prior=cj.priors.from_data(growth[:20], weight=0.5))
years, growth = years[20:], growth[20:]
rolling = model.filter(growth, window=40)  # a batch: one posterior after each quarter

low, high = np.sqrt(rolling["cov"].diagonal().interval(0.9))
cov = rolling.sample(2000, rng=0)["cov"]
correlation = cov[..., 0, 1] / np.sqrt(cov[..., 0, 0] * cov[..., 1, 1])
print("year   sd of GDP growth, % (90%)   correlation with consumption")
for t in range(39, len(growth), 20):
    spread = f"{correlation[:, t].mean():.2f} ± {correlation[:, t].std():.2f}"
    print(f"{years[t]:.0f}   {low[t, 0]:.2f} to {high[t, 0]:.2f} {spread:>26}")

print("\nLog score of the one-step predictions:")
print(f"  all the past      {model.filter(growth).log_predictive.sum():.1f}")
print(f"  a ten-year window {rolling.log_predictive.sum():.1f}")
print(f"  forgetting 4%     {model.filter(growth, forget=0.96).log_predictive.sum():.1f}")
