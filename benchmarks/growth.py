"""Prints how the CPU time and the peak memory of each verb grow with a job ten times the size.

    python benchmarks/growth.py [--only TEXT]

Each job runs in a forked child, on one thread. It needs Linux.
"""

import harness  # noqa: F401  # isort: skip

import argparse
import ctypes
import multiprocessing
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import conjugant as cj
from harness import Array, Call

MOST_SECONDS = 10  # for one child
LEEWAY = 2.5  # over the job's own growth, for caches and for sorting
LEAST_SECONDS, LEAST_MEGABYTES = 0.002, 4.0  # smaller figures are noise
RUN: dict[str, Any] = {"draws": 25, "warmup": 10, "rng": 0}
RNG = np.random.default_rng(0)


class Job(NamedTuple):
    name: str
    unit: str
    size: int
    prepare: Callable[[int], Call]  # only the call that it returns is measured
    power: int = 1  # of the size, in the work that the answer needs


class Case(NamedTuple):
    """A regression, with the options that go with its n rows."""

    model: cj.Regression
    verbs: str
    options: Callable[[int], Mapping[str, Any]] = lambda n: {}
    missing: float = 0.0  # the share of the responses
    is_batch: bool = False  # of data sets with 20 rows

    def data(self, n: int) -> tuple[Array, Array]:
        shape = (n // 20, 20) if self.is_batch else (n,)
        Y = RNG.normal(size=(*shape, 2))
        Y[RNG.random(Y.shape) < self.missing] = np.nan
        return RNG.normal(size=(*shape, 3)), Y


def stream(fit: cj.Fit, chunks: list[tuple[Array, Array, Mapping[str, Any]]]) -> object:
    for X, Y, options in chunks:
        fit = fit.update(X, Y, **options)
    return fit.proper


def of_regression(case: Case, verb: str, n: int) -> Call:
    model, (X, Y), options = case.model, case.data(n), case.options(n)
    groups = {name: value for name, value in options.items() if name == "groups"}

    def chunks(length: int) -> list[tuple[Array, Array, Mapping[str, Any]]]:
        parts = (slice(first, first + length) for first in range(0, n, length))
        return [
            (X[at], Y[at], {k: v[at] if np.ndim(v) else v for k, v in options.items()})
            for at in parts
        ]

    def fit() -> cj.Fit:
        return model.update(X, Y, **options)

    def draws() -> Any:
        return model.sample(X, Y, **options, **RUN)

    def merge() -> Call:
        fits = [model.update(x, y, **own) for x, y, own in chunks(50)]
        return lambda: reduce(cj.Fit.merge, fits).proper

    def remove() -> Call:
        x, y, own = chunks(n // 2)[0]
        return partial(fit().remove, x, y, **own)

    preparations: dict[str, Callable[[], Call]] = {
        "update": lambda: lambda: fit().proper,
        "updates": lambda: partial(stream, model.update(X, Y, **options), chunks(50)),
        "merge": merge,
        "remove": remove,
        "filter": lambda: lambda: model.filter(X, Y, **options).log_predictive,
        "predictive": lambda: partial(fit().predictive, X[:1] if "by" in options else X, **groups),
        "loo": lambda: partial(fit().loo, X, Y, **options),
        "summary": lambda: fit().summary,
        "sample": lambda: draws,
        "find_map": lambda: partial(model.find_map, X, Y, **options),
        "draws.predictive": lambda: partial(draws().predictive, X, **groups),
        "draws.log_likelihood": lambda: draws().log_likelihood,
    }
    return preparations[verb]()


def regressions() -> Iterator[Job]:
    draws = "sample draws.predictive draws.log_likelihood"
    exact = f"update updates predictive loo summary find_map {draws}"
    plain, prior = cj.Regression(), cj.Uniform(0, 1)

    def labels(name: str, of_rows: Callable[[Array], Array]) -> Callable[[int], dict[str, Array]]:
        return lambda n: {name: of_rows(np.arange(n))}

    def under(row_cov: cj.Markov | cj.Intraclass) -> cj.Regression:
        return cj.Regression(row_cov=row_cov)

    many, few = labels("groups", lambda i: i // 5), labels("groups", lambda i: i % 4)
    cases = {
        "plain": Case(plain, f"{exact} merge remove filter"),
        "weights": Case(plain, f"{exact} remove filter", labels("weights", lambda i: 1.0 + i % 3)),
        "counts": Case(plain, f"{exact} remove", labels("counts", lambda i: 1 + i % 3)),
        "forget": Case(plain, "update updates filter", lambda n: {"forget": 0.99}),
        "window": Case(plain, "filter", lambda n: {"window": n // 10}),
        "by": Case(
            plain,
            "update updates merge remove predictive loo summary sample find_map",
            labels("by", lambda i: i // 25),
        ),
        "a batch": Case(plain, "update filter predictive loo summary sample", is_batch=True),
        "missing values": Case(plain, draws, missing=0.1),
        "Markov": Case(under(cj.Markov(0.5)), f"{exact} filter"),
        "Markov, many groups": Case(under(cj.Markov(0.5)), f"{exact} merge filter", many),
        "Intraclass, 4 groups": Case(under(cj.Intraclass(0.3)), f"{exact} remove", few),
        "Intraclass, many groups": Case(under(cj.Intraclass(0.3)), f"{exact} merge remove", many),
        "Markov, a prior on rho": Case(under(cj.Markov(prior)), f"find_map {draws}"),
        "Intraclass, a prior on rho": Case(under(cj.Intraclass(prior)), f"find_map {draws}", many),
        "Markov, missing values": Case(under(cj.Markov(prior)), draws, missing=0.1),
        "4 groups, missing values": Case(under(cj.Intraclass(prior)), draws, few, 0.1),
        "many groups, missing values": Case(under(cj.Intraclass(prior)), draws, many, 0.1),
    }
    for name, case in cases.items():
        for verb in case.verbs.split():
            yield Job(f"{name}: {verb}", "rows", 2000, partial(of_regression, case, verb))


def of_columns(model: cj.Regression, verb: str, options: Mapping[str, Any], q: int) -> Call:
    X, y = RNG.normal(size=(1000, q)), RNG.normal(size=1000)
    if verb == "filter":
        return lambda: model.filter(X, y, **options).log_predictive
    return partial(getattr(model, verb), X, y, **options)


def wide_regressions() -> Iterator[Job]:
    plain, with_rho = cj.Regression(), cj.Regression(row_cov=cj.Markov(cj.Uniform(0, 1)))
    calls: list[tuple[str, cj.Regression, str, Mapping[str, Any]]] = [
        ("plain", plain, "update", {}),
        ("plain", plain, "sample", RUN),
        ("plain", plain, "filter", {}),
        ("forget", plain, "filter", {"forget": 0.999}),
        ("window", plain, "filter", {"window": 300}),
        ("a prior on rho", with_rho, "sample", RUN | {"draws": 250}),
        ("a prior on rho", with_rho, "find_map", {}),
    ]
    for name, model, verb, options in calls:
        yield Job(f"{name}: {verb}", "columns", 10, partial(of_columns, model, verb, options), 2)


def of_matrices(has_mean: bool, verb: str, count: int, n: int) -> Call:
    X = RNG.normal(size=(count, n, 3))
    model = cj.MatrixNormalModel(np.zeros((n, 3)) if has_mean else None, cj.Markov(0.5))

    def fit() -> Any:
        return model.update(X)

    def draws() -> Any:
        return model.sample(X, **RUN)

    preparations: dict[str, Callable[[], Call]] = {
        "update": lambda: lambda: fit().proper,
        "merge": lambda: partial(fit().merge, fit()),
        "remove": lambda: partial(fit().remove, X[: count // 2]),
        "predictive": lambda: fit().predictive,
        "loo": lambda: partial(fit().loo, X),
        "summary": lambda: fit().summary,
        "sample": lambda: draws,
        "find_map": lambda: partial(model.find_map, X),
        "draws.predictive": lambda: draws().predictive,
        "draws.log_likelihood": lambda: draws().log_likelihood,
    }
    return preparations[verb]()


def matrices() -> Iterator[Job]:
    verbs = "update merge remove predictive loo summary draws.predictive draws.log_likelihood"
    for verb in (*verbs.split(), "sample", "find_map"):
        power = 2 if verb in ("sample", "find_map") else 1  # these hold row_cov as an array
        for name, has_mean in [("vague mean", False), ("known mean", True)]:
            prepare = partial(of_matrices, has_mean, verb, 8)
            yield Job(f"matrices, {name}: {verb}", "Markov rows", 200, prepare, power)
        yield Job(f"matrices: {verb}", "matrices", 1000, partial(of_matrices, False, verb, n=5))


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def run(job: Job, size: int, pipe: Connection) -> None:
    call = job.prepare(size)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.process_time()
    call()
    pipe.send((time.process_time() - start, max(megabytes("VmHWM") - before, 0)))


def measure(job: Job, size: int) -> tuple[float, float]:
    """Seconds and megabytes, which are infinite if the child fails or takes too long."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=run, args=(job, size, theirs))
    child.start()
    child.join(MOST_SECONDS)
    child.kill()
    figures: tuple[float, float] = ours.recv() if ours.poll() else (np.inf, np.inf)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run only the jobs whose name holds this text")
    only, excesses = parser.parse_args().only, 0
    warnings.simplefilter("ignore")
    # What this imports, no child has to.
    of_regression(Case(cj.Regression(), "", missing=0.1), "sample", 1000)()
    print("| job | size | ms | at 10× | growth | peak MB | at 10× | |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for job in (*regressions(), *wide_regressions(), *matrices()):
        if only not in job.name:
            continue
        (seconds, peak), (later, higher) = measure(job, job.size), measure(job, 10 * job.size)
        growth = max(later / max(seconds, LEAST_SECONDS), higher / max(peak, LEAST_MEGABYTES))
        excesses += (is_excess := not growth <= LEEWAY * 10**job.power)
        cells = [job.name, f"{job.size} {job.unit}", f"{1e3 * seconds:.1f}", f"{1e3 * later:.1f}"]
        cells += [f"{later / seconds:.1f}×", f"{peak:.0f}", f"{higher:.0f}"]
        print("| " + " | ".join([*cells, "**faster than the job**" * is_excess]) + " |", flush=True)
    print(f"\n{excesses} grow faster than their job.")


if __name__ == "__main__":
    main()
