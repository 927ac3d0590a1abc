"""Times densities and draws beside SciPy, batched NumPy, jitted JAX and Numba loops.

    python benchmarks/distributions.py [--only TEXT] [--peers NumPy ...]

All data is simulated. Each peer's result is first checked against ours.
"""

import harness  # isort: skip

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import array_peers
import conjugant as cj
from harness import Array, Call, Table, best_times, spd

PEERS = ["SciPy", "NumPy", "JAX", "Numba"]
SCIPY: Any = stats  # for the calls that its stubs get wrong
rng = np.random.default_rng(0)


@dataclass
class Case:
    """One family at one size, with what each library needs to work with it."""

    label: str
    peer: str  # the function's name in the peer modules
    shape: tuple[int, int]
    ours: Callable[[], Any]  # constructs the distribution
    scipy: Callable[[], Any]
    for_density: tuple[Any, ...]
    for_draws: tuple[Any, ...]
    multiply_adds: tuple[float, float]  # the fewest for a density and for a draw

    @property
    def count(self) -> int:
        """Items in a batch: 4 MB of them."""
        return 500_000 // (self.shape[0] * self.shape[1])


def root(a: Array) -> Array:
    return np.linalg.cholesky(a)


def whitener(a: Array) -> Array:
    return np.tril(np.linalg.inv(root(a)))


def wishart(p: int) -> Case:
    df, S = p + 4.5, spd(rng, p)
    ours, peer = partial(cj.Wishart, df, S), partial(stats.wishart, df, S)
    work = p**3 / 6, p**3 / 3
    return Case(
        f"Wishart, p = {p}",
        "wishart",
        (p, p),
        ours,
        peer,
        (df, np.linalg.inv(S)),
        (df, root(S)),
        work,
    )


def inverse_wishart(p: int) -> Case:
    df, S = p + 9.5, spd(rng, p)
    ours, peer = partial(cj.InverseWishart, df, S), partial(stats.invwishart, df, S)
    given, work = (df, root(S)), (p**3 / 3, p**3 / 3)
    return Case(
        f"inverse Wishart, p = {p}", "inverse_wishart", (p, p), ours, peer, given, given, work
    )


def matrix_t(n: int, p: int) -> Case:
    df, M, U, V = 8.5, rng.normal(size=(n, p)), spd(rng, n), spd(rng, p)
    ours, peer = partial(cj.MatrixT, df, M, U, V), partial(stats.matrix_t, M, U, V, df)
    density, draws = (df, M, whitener(U), whitener(V)), (df, M, root(U), root(V))
    work = n * p * (n + 2 * p) / 2 + p**3 / 6, n * p * (n + p) / 2 + p**3 / 6
    return Case(f"matrix T, {n}×{p}", "matrix_t", (n, p), ours, peer, density, draws, work)


def matrix_normal(n: int, p: int) -> Case:
    M, U, V = rng.normal(size=(n, p)), spd(rng, n), spd(rng, p)
    ours, peer = partial(cj.MatrixNormal, M, U, V), partial(stats.matrix_normal, M, U, V)
    density, work = (M, whitener(U), whitener(V)), (n * p * (n + p) / 2, 0)
    return Case(f"matrix normal, {n}×{p}", "matrix_normal", (n, p), ours, peer, density, (), work)


def normal(p: int) -> Case:
    m, S = rng.normal(size=p), spd(rng, p)
    ours, peer = partial(cj.MultivariateNormal, m, S), partial(stats.multivariate_normal, m, S)
    work = p * p / 2, p * p / 2
    return Case(
        f"normal, p = {p}", "normal", (1, p), ours, peer, (m, whitener(S)), (m, root(S)), work
    )


def student(p: int) -> Case:
    df, m, S = 6.5, rng.normal(size=p), spd(rng, p)
    ours, peer = partial(cj.MultivariateT, df, m, S), partial(SCIPY.multivariate_t, m, S, df)
    return Case(
        f"t, p = {p}", "student", (1, p), ours, peer, (df, m, whitener(S)), (), (p * p / 2, 0)
    )


def cases() -> Iterator[Case]:
    """Each family at three round sizes and two odd ones."""
    for square in (wishart, inverse_wishart):
        yield from map(square, (3, 7, 10, 23, 50))
    for matrix in (matrix_t, matrix_normal):
        yield from (matrix(n, p) for n, p in [(4, 3), (11, 5), (20, 10), (37, 19), (100, 50)])
    for vector in (normal, student):
        yield from map(vector, (3, 7, 10, 37, 100))


def peer_calls(peers: list[str], name: str, shape: tuple[int, int], *args: Any) -> dict[str, Call]:
    """The hand-written peers' calls. `args` starts with the points, or with the number of draws."""
    function, is_draw = getattr(array_peers, name), name.startswith("draw")
    source = (np.random.Generator(np.random.SFC64(1)),) if is_draw else ()
    calls: dict[str, Call] = {"NumPy": partial(function, np, *source, *args)}
    if "JAX" in peers:
        import jax

        if is_draw:
            compiled = jax.jit(lambda key: function(jax.numpy, key, *args))
            inputs = [jax.random.key(1)]
        else:
            compiled, inputs = jax.jit(partial(function, jax.numpy)), jax.device_put(list(args))
        calls["JAX"] = lambda: compiled(*inputs).block_until_ready()
    if "Numba" in peers:
        import numba_peers

        for blas in [False] * (max(shape) < 30) + [True] * (max(shape) > 5):
            calls[f"Numba: {blas}"] = partial(
                numba_peers.kernels(*shape, blas)[name], *source, *args
            )
    return calls


def check_densities(calls: dict[str, Call]) -> None:
    expected = calls["conjugant"]()
    for name, call in calls.items():
        if np.ptp(np.asarray(call()) - expected) > 1e-6:
            raise AssertionError(f"{name} computes another density")


def check_draws(d: Any, calls: dict[str, Call]) -> None:
    for name, call in calls.items():
        scores = d.logpdf(np.asarray(call()))
        if not abs(scores.mean() + d.entropy()) < 6 * scores.std() / np.sqrt(len(scores)):
            raise AssertionError(f"{name} draws from another distribution")


def per_item(
    calls: dict[str, Call], count: int, scipy: Callable[[int], Any] | None
) -> dict[str, float]:
    """Nanoseconds per item. SciPy gets a shorter batch, for it may take 100 µs an item."""
    times = {name: 1e9 * t / count for name, t in best_times(calls).items()}
    if scipy:
        few = min(count, 2000)
        times["SciPy"] = 1e9 * best_times({"": partial(scipy, few)}, 2)[""] / few
    return times


def time_density(table: Table, peers: list[str], case: Case) -> None:
    d, frozen = case.ours(), case.scipy()
    x = d.sample(case.count, rng=rng)
    calls: dict[str, Call] = {
        "conjugant": partial(d.logpdf, x),
        **peer_calls(peers, case.peer, case.shape, x, *case.for_density),
    }
    check_densities(calls)

    def scipy(few: int) -> Any:
        return frozen.logpdf(x[:few].T if "wishart" in case.peer else x[:few])

    limit = 1e9 * harness.time_at_limit(x.size, case.count * case.multiply_adds[0]) / case.count
    times = per_item(calls, case.count, scipy if "SciPy" in peers else None)
    table.add(f"logpdf, {case.label}", times, limit=limit)


def time_draws(table: Table, peers: list[str], case: Case) -> None:
    d, frozen = case.ours(), case.scipy()
    calls: dict[str, Call] = {"conjugant": partial(d.sample, case.count, rng=rng)}
    calls |= peer_calls(peers, f"draw_{case.peer}", case.shape, case.count, *case.for_draws)
    check_draws(d, calls)
    scipy = partial(frozen.rvs, random_state=rng) if "SciPy" in peers else None
    limit = 1e9 * case.multiply_adds[1] / harness.fma_rate()
    table.add(f"draw, {case.label}", per_item(calls, case.count, scipy), limit=limit)


def time_own_parameters(table: Table, peers: list[str], n: int, p: int) -> None:
    """Construction and density together, with other matrices for each item. n = 0 is a Wishart."""
    count, df = 250_000 // (n + p) ** 2, p + 4.5
    family: Any = cj.MatrixT if n else cj.Wishart
    given = [rng.normal(size=(count, n, p)), spd(rng, n, (count,))] * bool(n) + [
        spd(rng, p, (count,))
    ]
    x = family(df, *given).sample(rng=rng)
    calls: dict[str, Call] = {"conjugant": lambda: family(df, *given).logpdf(x)}
    calls |= peer_calls(peers, "own_matrix_t" if n else "own_wishart", (n, p), x, df, *given)
    check_densities(calls)

    def scipy(few: int) -> None:
        for point, *own in zip(x[:few], *given, strict=False):
            SCIPY.matrix_t.logpdf(point, *own, df) if n else stats.wishart.logpdf(point, df, *own)

    label = f"matrix T, {n}×{p}" if n else f"Wishart, p = {p}"
    table.add(
        f"own parameters, {label}", per_item(calls, count, scipy if "SciPy" in peers else None)
    )


def time_single_calls() -> None:
    small = [
        wishart(3),
        inverse_wishart(3),
        matrix_t(4, 3),
        matrix_normal(4, 3),
        normal(3),
        student(3),
    ]
    table = Table("one logpdf call, ns", ["SciPy", "NumPy"])
    for case in small:
        d = case.ours()
        x = d.sample(rng=rng)
        calls = peer_calls([], case.peer, case.shape, x, *case.for_density)
        calls |= {"conjugant": partial(d.logpdf, x), "SciPy": partial(case.scipy().logpdf, x)}
        table.add(case.label, per_item(calls, 1, None))
    table = Table("construct and evaluate, ns", ["SciPy"])
    for case in small:
        x = case.ours().sample(rng=rng)
        makers = {"conjugant": case.ours, "SciPy": case.scipy}
        calls = {
            name: partial(lambda make, x: make().logpdf(x), make, x)
            for name, make in makers.items()
        }
        table.add(case.label, per_item(calls, 1, None), goal=5)


def time_import() -> None:
    def milliseconds(module: str) -> float:
        program = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return 1e3 * float(subprocess.check_output([sys.executable, "-c", program]))

    ours, numpy = np.min([(milliseconds("conjugant"), milliseconds("numpy")) for _ in range(15)], 0)
    print(
        f"\nimport: conjugant {ours:.0f} ms, NumPy {numpy:.0f} ms: {ours / numpy:.2f}× (goal 1.5×)"
    )


def time_threads() -> None:
    table = Table("two threads, ns per item", ["one thread"])
    for case, factor in [
        (wishart(10), 10),
        (matrix_t(4, 3), 10),
        (normal(10), 10),
        (wishart(3), 0.002),
    ]:
        d, count = case.ours(), int(case.count * factor)
        x = d.sample(count, rng=rng)
        for name, call in [
            ("logpdf", partial(d.logpdf, x)),
            ("draw", partial(d.sample, count, rng=rng)),
        ]:
            times: dict[str, float] = {}
            for key, threads in [("conjugant", 2), ("one thread", 1)]:
                with harness.threads(threads):
                    times |= per_item({key: call}, count, None)
            table.add(f"{name}, {case.label}, {count:,} items", times, 1.8 if factor > 1 else 0.95)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="time only the rows whose name holds this text")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    cj.show_config()
    print(f"FMA rate  {2e-9 * harness.fma_rate():.0f} GFLOP/s")
    table = Table("ns per item", options.peers)
    for case in cases():
        if options.only in f"logpdf, {case.label}":
            time_density(table, options.peers, case)
    for n, p in [(0, 3), (0, 7), (0, 10), (4, 3), (11, 5), (20, 10)] * (
        options.only in "own parameters"
    ):
        time_own_parameters(table, options.peers, n, p)
    for case in cases():
        if case.for_draws and options.only in f"draw, {case.label}":
            time_draws(table, options.peers, case)
    table.close()
    for name, extra in [
        ("single", time_single_calls),
        ("threads", time_threads),
        ("import", time_import),
    ]:
        if options.only in name:
            extra()


if __name__ == "__main__":
    main()
