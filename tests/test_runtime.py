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


def test_the_default_thread_count_honours_the_containers_quota(monkeypatch):
    monkeypatch.setattr(cj._config, "read_cgroup", lambda name: [50_000, 100_000])
    assert cj._config.default_thread_count() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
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


# Each would take many minutes, and needs little memory.
LONG_CALLS = {
    "logpdf": "cj.Wishart(300, I := np.eye(200)).logpdf(np.broadcast_to(I, (10**7, 200, 200)))",
    "gibbs": "cj.NormalModel(mean=cj.Normal(0, sd=1)).sample([1, 2, 4], thin=10**8)",
    "matrix gibbs": "cj.MatrixNormalModel().sample(np.random.rand(9, 3, 2), thin=10**8)",
    "sparse sources": "cj.SourceSeparation(2).sample(np.random.rand(9999, 3), thin=10**8)",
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
