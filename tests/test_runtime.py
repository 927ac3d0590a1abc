"""Levels, threads, fork, Ctrl-C and memory. Most of these run in a process of their own."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, spd
from conjugant import _core


def run(program, **environment):
    command = [
        sys.executable,
        "-c",
        "import numpy as np, conjugant as cj\n" + textwrap.dedent(program),
    ]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    return done.stdout.strip() if done.returncode == 0 else f"failed: {done.stderr}"


def test_importing_loads_nothing_heavy():
    loaded = run("import sys; print(*sys.modules)").split()
    assert "conjugant" in loaded
    assert not {"scipy", "tqdm", "arviz_stats", "numpy.random", "numpy.ma"} & set(loaded)


@pytest.mark.parametrize("level", _core.levels)
def test_every_level_has_the_same_stream(level):
    draw = "cj.MatrixT(1.5, np.zeros((3, 2)), np.eye(3), np.eye(2)).sample(100, rng=0).ravel()"
    config, values = run(f"cj.show_config(); print(*{draw})", CONJUGANT_SIMD=level).rsplit("\n", 1)
    assert f"level     {level}" in config
    assert_close(np.array(values.split(), dtype=float), eval(draw), 1e-11)


def test_an_unknown_level_is_refused():
    assert "CONJUGANT_SIMD is 'neon', but" in run("", CONJUGANT_SIMD="neon")


def test_thread_count():
    assert run("print(cj.get_num_threads())", OMP_NUM_THREADS="1") == "1"
    with pytest.raises(ValueError, match="at least 1"):
        cj.set_num_threads(0)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_thread_count_honours_affinity():
    program = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(cj._config.default_thread_count())
    """
    assert run(program) == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.unsanitized
def test_a_forked_child_works_with_threads():
    program = """
        import multiprocessing, os

        def work(seed):
            total = cj.Wishart(5, np.eye(3)).sample(200_000, rng=seed).sum()
            return total, len(os.listdir("/proc/self/task"))

        cj.set_num_threads(3)
        expected, _ = work(1)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            total, threads = pool.apply(work, [1])
        print(total == expected, threads >= 3)
    """
    assert run(program) == "True True"


def test_python_threads_may_share_an_object():
    d = cj.InverseWishart(5, spd(3))
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda _: d.logpdf(d.sample(50_000, rng=0)).sum(), range(8)))
    assert totals == [d.logpdf(d.sample(50_000, rng=0)).sum()] * 8


# Each would take long, and needs little memory.
LONG_CALLS = {
    "logpdf": "cj.Wishart(300, I := np.eye(200)).logpdf(np.broadcast_to(I, (10**7, 200, 200)))",
    "draws": "cj.Wishart(2000, np.eye(1500)).sample_cholesky(50)",
    "update": "cj.Regression().update(*[np.broadcast_to(np.arange(99.0), (10**9, 99))] * 2)",
    "quantiles": "cj.Gamma(9e7, rate=1).icdf(np.full(10**7, 0.5))",
    "study": "cj.run_study(lambda rng: {}, {}, 10**7, rng=0)",
    "calibrate": "cj.calibrate(cj.NormalModel(cj.Normal(0, sd=1), variance=1), 10**5, 10**6)",
    "gibbs": "cj.NormalModel(mean=cj.Normal(0, sd=1)).sample([1, 2, 4], thin=10**8)",
    "matrix gibbs": "cj.MatrixNormalModel().sample(np.random.rand(9, 3, 2), thin=10**8)",
    "sparse sources": "cj.SourceSeparation(2).sample(np.random.rand(9999, 3), thin=10**8)",
    "room": (
        "cj.SourceSeparation(2, echoes=True)"
        ".sample(np.random.rand(9999, 1) + np.random.rand(9999, 2) / 9, thin=10**8)"
    ),
    "gaussian sources": (
        "cj.SourceSeparation(1, sources=cj.GaussianSources())"
        ".sample(np.random.rand(99, 3), thin=10**8)"
    ),
}


@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_call(call, threads):
    program = f"""
        import os, signal, threading
        cj.set_num_threads({threads})
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped", cj.Normal(0, sd=1).sample(10**6).size)
    """
    assert run(program) == "stopped 1000000"


@pytest.mark.parametrize("size", [10**13, (10**9, 10**9, 10**9), 10**30])
def test_an_impossible_size_is_refused(size):
    for d in (cj.Normal(0, sd=1), cj.NormalInverseGamma(0, 1, 1, 1)):
        with pytest.raises(ValueError, match=r"GiB of memory|below 2\*\*62"):
            d.sample(size)


@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss in kilobytes")
@pytest.mark.unsanitized
def test_a_batched_call_needs_little_more_than_its_output():
    program = """
        import resource
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        x = np.ones((3, 3, 4_000_000), dtype=np.float32).T  # 137 MiB, to be read in place
        d, before = cj.MatrixT(4, np.zeros((3, 3)), np.eye(3), np.eye(3)), peak()
        scores = d.logpdf(x)
        print(peak() - before - scores.nbytes / 2**20)
    """
    assert float(run(program)) < 10


IMPOSSIBLE = [
    "cj.Wishart(5, np.eye(3)).logpdf(np.broadcast_to(np.eye(3), (10**9, 3, 3)))",
    "cj.Markov(0.5, size=10**5).dense()",
    "cj.MatrixNormal(np.zeros((300, 300)), np.eye(300), np.eye(300)).covariance()",
    "cj.Regression().update(np.ones((2, 10**5)), [1, 2])",
    "cj.Regression().update(X, Y).sample(10**9)",
    "cj.Regression().update(X, Y).predictive(np.ones((10**5, 2)), joint=True)",
    "cj.Regression().update(cj.lagged(Y, 1), Y[1:]).forecast(Y, 10**6, draws=10**4)",
    "cj.Regression().filter(*[np.ones((10**6, 20))] * 2)['coef']",
    "cj.Regression(cj.MultivariateNormal(np.zeros(6), np.eye(6))).sample(X, Y, draws=10**9)",
    "cj.MatrixNormalModel().sample(np.random.rand(9, 3, 2), draws=10**9)",
    "cj.NormalModel(0, variance=1).simulate(10**6, 10**6)",
    "cj.SourceSeparation(1).sample(X, chains=10**7)",
    "cj.SourceSeparation(1, sources=cj.GaussianSources()).sample(X, draws=10**9)",
    "cj.run_study(lambda rng: {}, {}, 10**10, rng=0)",
    "cj.lagged(np.ones((10**6, 2)), 10**4)",
]


@pytest.mark.unsanitized
def test_what_cannot_fit_under_a_memory_cap_is_refused():
    program = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
        X, Y = np.random.default_rng(0).normal(size=(2, 30, 2))
        for call in {IMPOSSIBLE}:
            try:
                eval(call)
            except cj.TooLargeError:
                continue
            except MemoryError:
                pass
            print(call)
    """
    assert run(program, OMP_NUM_THREADS="2") == ""


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_calls_leak_nothing():
    program = """
        import contextlib
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        S, rng, row = np.eye(3), np.random.default_rng(0), np.ones(3)
        d, fit = cj.Wishart(5, S), cj.Regression().update(*rng.normal(size=(2, 9, 3)))

        def calls(count):  # ten in each round
            for _ in range(count // 10):
                d.logpdf(d.sample(rng=rng)), d.pdf([[1, 0, 0]] * 3), d.batch_shape
                cj.MultivariateNormal(row, S).logpdf(row), fit.update(row, row)["coef"]
                with contextlib.suppress(ValueError):
                    d.logpdf(row)
                with contextlib.suppress(ValueError):
                    cj.Wishart(5, -S)

        calls(20_000)
        for _ in range(4):
            before = resident()
            calls(250_000)
            print(resident() - before)
    """
    # The allocator may grow once or twice. A leak of 8 bytes a round would be 200,000 each time.
    assert sorted(map(int, run(program).split()))[1] < 100_000


def test_python_threads_may_share_fits_and_models():
    x, y = np.random.default_rng(0).normal(size=(2, 3000, 3))

    def work(shared):
        model, fit, filtered, separation = shared
        return [
            fit.update(x, y).loo().sum(),
            fit.sample(2000, rng=0)["cov"].sum(),
            filtered.log_predictive[-1] + filtered["coef"].loc[-1].sum(),
            model.sample(x, y, rng=0)["coef"].sum(),
            separation.find_map(x**3).sources.sum(),
        ]

    def fresh():
        exact = cj.Regression(prior=cj.priors.from_data(y, x))
        gibbs = cj.Regression(cj.MultivariateNormal(np.zeros(12), np.eye(12)))
        return gibbs, exact.update(x, y), exact.filter(x, y), cj.SourceSeparation(2)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [fresh()] * 4)) == [work(fresh())] * 4
