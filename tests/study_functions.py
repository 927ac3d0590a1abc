"""Functions for studies, in a module that worker processes can import."""

import os
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

import conjugant as cj

GRID = {"n": [5, 20], "kind": ["a", "b", "c"]}


def regression(rng, n, kind):
    x = rng.normal(size=n)
    fit = cj.Regression().update(x, x + rng.normal(size=n))
    return {"slope": fit["coef"].loc[1, 0], "child": rng.spawn(1)[0].random(), "a": kind == "a"}


def slow(rng, n, kind):
    time.sleep(0.01)
    return regression(rng, n, kind)


def threads(rng):
    np.ones((2, 2)) @ np.ones(2)
    return {"ours": cj.get_num_threads(), "blas": max(p["num_threads"] for p in threadpool_info())}


def reads(rng, path):
    return {"number": float(path.read_text())}


def kills_its_worker_once(rng, n, kind, marker):
    if (n, kind) == (20, "a") and not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return slow(rng, n, kind)
