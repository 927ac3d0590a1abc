"""Do 90% intervals cover? A million simulated regressions, with n = 50, k = 4 and p = 3.

python examples/coverage_study.py          # on a pool of processes
python examples/coverage_study.py --dask   # on a local Dask cluster: the same table
"""

import sys
from concurrent.futures import Executor, ProcessPoolExecutor

import numpy as np

import conjugant as cj

N, K, P, FITS = 50, 4, 3, 2500  # each replicate is a batch of fits
COEF = np.arange(K * P).reshape(K, P) / 10


def coverage(rng: np.random.Generator, tails: float, rho: float) -> dict[str, float]:
    """The model assumes normal errors. These are Student's t with `tails` degrees of freedom."""
    X = cj.Normal(0, sd=1).sample((FITS, N, K - 1), rng=rng)
    spread = cj.Markov(rho, size=P).dense() * (1 - 2 / tails)  # each error has variance 1
    errors = cj.MultivariateT(tails, np.zeros(P), spread).sample((FITS, N), rng=rng)
    fit = cj.Regression().update(X, COEF[0] + X @ COEF[1:] + errors)
    low, high = fit["coef"].interval(0.9)
    least, most = fit["cov"].diagonal().interval(0.9)
    return {
        "coef": np.mean((low < COEF) & (high > COEF)),
        "variance": np.mean((least < 1) & (most > 1)),
    }


def report(executor: Executor) -> None:
    grid = {"tails": [np.inf, 5], "rho": [0, 0.8]}
    print(cj.run_study(coverage, grid, 100, rng=0, executor=executor).summary())


if __name__ == "__main__":
    if "--dask" in sys.argv:
        from distributed import Client

        pages = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
        with Client(host="127.0.0.1", **pages) as client:
            report(client.get_executor())
    else:
        with ProcessPoolExecutor() as pool:
            report(pool)
