"""A vector autoregression of US GDP, consumption and investment (see data/README.md)."""

from pathlib import Path

import numpy as np

import conjugant as cj

table = np.loadtxt(Path(__file__).parent / "data" / "us_macro.csv", delimiter=",", skiprows=1)
growth = 100 * np.diff(np.log(table[:, 2:]), axis=0)
past, future = growth[:-8], growth[-8:]

X = cj.lagged(past, 2)
fit = cj.Regression().update(X, past[2:])
paths = fit.forecast(past, 8, draws=10_000, rng=0)

low, median, high = np.quantile(paths[..., 0], [0.05, 0.5, 0.95], axis=0)
print("GDP growth in %, forecast from the third quarter of 2007")
print("quarter   median   90% interval   outcome")
for t, (year, quarter) in enumerate(table[-8:, :2].astype(int)):
    interval = f"{low[t]:5.2f} to {high[t]:.2f}"
    print(f"{year} Q{quarter} {median[t]:8.2f}  {interval} {future[t, 0]:9.2f}")
print(f"P(GDP is lower after two years) = {np.mean(paths[..., 0].sum(1) < 0):.3f}")
