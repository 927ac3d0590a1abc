"""`run_study`: streams, executors, failures and checkpoints."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import conjugant as cj
import study_functions as functions
from checks import Z_LIMIT, assert_close, z_of_uniform
from study_functions import GRID, regression

pytestmark = pytest.mark.any_level


def assert_same_table(first, second):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])


@pytest.fixture(scope="module")
def serial():
    return cj.run_study(regression, GRID, 40, rng=1).table


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


def test_the_table_is_in_grid_order(serial):
    assert list(serial) == ["n", "kind", "replicate", "slope", "child", "a"]
    assert serial["n"].tolist() == [5] * 120 + [20] * 120
    assert serial["kind"].tolist() == (["a"] * 40 + ["b"] * 40 + ["c"] * 40) * 2
    assert serial["replicate"].tolist() == list(range(40)) * 6
    assert np.array_equal(serial["a"], serial["kind"] == "a")


def test_streams_are_independent_and_summaries_have_errors():
    study = cj.run_study(lambda rng, a: {"u": rng.random()}, {"a": [0, 0]}, 4000, rng=0)
    u = study.table["u"].reshape(2, -1)
    assert len(np.unique(u)) == u.size
    for values in (u.ravel(), (u[0] + u[1]) % 1, (u[0, ::2] - u[0, 1::2]) % 1):
        assert z_of_uniform(values) < Z_LIMIT
    assert_close(study.summary()["mcse"], u.std(1, ddof=1) / 4000**0.5)


def test_streams_are_those_of_stored_checkpoints():
    """Format 1 spawns each stream from the entropy, by the cell and the replicate."""
    study = cj.run_study(lambda rng, n: {"x": rng.random()}, {"n": [1, 2]}, 3, rng=0)
    entropy = np.random.default_rng(0).integers(2**32, size=4, dtype=np.uint32)
    seeds = [np.random.SeedSequence(entropy, spawn_key=key) for key in np.ndindex(2, 3)]
    assert list(study.table["x"]) == [np.random.default_rng(seed).random() for seed in seeds]


def test_more_replicates_keep_the_earlier_rows(serial):
    longer = cj.run_study(regression, GRID, 45, rng=1).table
    assert_same_table({name: a[longer["replicate"] < 40] for name, a in longer.items()}, serial)


def test_processes_give_the_same_table_on_one_thread_each(serial, pool):
    assert_same_table(cj.run_study(regression, GRID, 40, rng=1, executor=pool).table, serial)
    table = cj.run_study(functions.threads, {}, 4, rng=0, executor=pool).table
    assert set(table["ours"]) | set(table["blas"]) == {1}


def test_threads_give_the_same_table_with_few_chunks_in_flight(serial):
    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            futures.append(super().submit(*arguments))
            most.append(sum(not future.done() for future in futures))
            return futures[-1]

    futures, most, before = [], [], functions.threads(None)
    with Counting(2) as executor:
        study = cj.run_study(functions.slow, GRID, 40, rng=1, executor=executor, in_flight=3)
    assert_same_table(study.table, serial)
    assert max(most) == 3
    assert len(futures) < 60
    assert functions.threads(None) == before


def test_a_dask_cluster_gives_the_same_table_though_a_worker_dies(serial, cluster, tmp_path):
    function = partial(functions.kills_its_worker_once, marker=str(tmp_path / "died"))
    study = cj.run_study(function, GRID, 40, rng=1, executor=cluster.get_executor())
    assert (tmp_path / "died").exists()
    assert_same_table(study.table, serial)


def test_dask_runs_each_study_anew(cluster, tmp_path):
    class Remembering:
        """Holds Dask's futures, as an unfinished collection of garbage would."""

        def submit(self, *arguments):
            held.append(cluster.submit(*arguments))
            return cluster.get_executor().submit(*arguments)

    held, path = [], tmp_path / "number"
    for number in (1, 2):
        path.write_text(str(number))
        study = cj.run_study(functions.reads, {"path": [path]}, 2, rng=0, executor=Remembering())
        assert study.table["number"].tolist() == [number] * 2


def test_a_study_leaves_the_process_as_it_was():
    program = """
import multiprocessing, threading, time
from concurrent.futures import ThreadPoolExecutor
import conjugant as cj, study_functions as f

def function(rng, wait):
    both_run.wait(10)
    time.sleep(wait)
    return f.threads(rng)

both_run, before = threading.Barrier(2), f.threads(None)
for waits in ([0, 0.1], [0.1, 0]):
    with ThreadPoolExecutor(2) as pool:
        study = cj.run_study(function, {"wait": waits}, 1, rng=0, executor=pool, progress=True)
    assert study.table["blas"].tolist() == [1, 1]
    assert f.threads(None) == before
assert threading.active_count() == 1
assert multiprocessing.get_start_method(allow_none=True) is None
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", program]
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True)


def fragile(rng, limit):
    return {"x": 1 / int(rng.random() < limit)}


def test_a_failure_is_recorded_reported_and_replayed():
    with pytest.warns(cj.StudyWarning, match="of 200 replicates failed.*ZeroDivisionError"):
        study = cj.run_study(fragile, {"limit": [1, 0.8]}, 100, rng=0)
    first, failed = study.failures[0], np.flatnonzero(np.isnan(study.table["x"]))
    assert [failure.row for failure in study.failures] == failed.tolist()
    assert (first.cell, first.replicate) == ({"limit": 0.8}, first.row - 100)
    assert np.random.default_rng(first.seed).random() >= 0.8
    with pytest.raises(ZeroDivisionError):
        study.replay(first)
    assert study.summary().row("limit=0.8: x")["count"] == 100 - len(failed)
    copy = pickle.loads(pickle.dumps(study))
    assert_same_table(copy.table, study.table)
    assert copy.replay(0, fragile) == {"x": 1}


def test_any_objects_can_be_levels_and_outputs_can_differ():
    def function(rng, prior, shape):
        reused.clear()
        reused[type(prior).__name__] = np.prod(shape)
        return reused

    reused, priors = {}, [cj.Normal(0, sd=1), cj.Gamma(1, rate=1)]
    table = cj.run_study(function, {"prior": priors, "shape": [(1, 2), (3, 4)]}, 1, rng=0).table
    assert (table["prior"][2], table["shape"][1]) == (priors[1], (3, 4))
    np.testing.assert_array_equal(table["Gamma"], [np.nan, np.nan, 2, 12])


@pytest.mark.parametrize(
    ("function", "grid", "message"),
    [
        (lambda rng: 3.0, {}, "must return a dict"),
        (lambda rng: {"x": [1, 2]}, {}, "'x' must be one real number"),
        (lambda rng: {"x": 2**53 + 1}, {}, "float64 can hold"),
        (lambda rng, n: {"n": 1}, {"n": [1]}, "returned the name 'n'"),
        (lambda rng: {}, {"n": [1]}, r"must take \(rng, n=...\)"),
        (lambda rng, n: {}, {"n": "abc"}, "must be a list"),
        (lambda rng, n: {}, {"n": []}, "is empty"),
        (lambda rng, **cell: {}, dict.fromkeys("abcdefg", range(100)), "GiB of memory"),
    ],
)
def test_mistakes_are_named_at_once(function, grid, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cj.run_study(function, grid, 2, rng=0)


def test_a_killed_study_resumes_to_the_same_table(serial, tmp_path):
    path = tmp_path / "study.npz"
    program = (
        "import conjugant as cj, study_functions as f; cj.studies.checkpoint.SAVE_INTERVAL = 0;"
        f"cj.run_study(f.slow, f.GRID, 40, rng=1, checkpoint={str(path)!r})"
    )
    for goal in (1, 100):
        with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parent) as child:
            while child.poll() is None and finished_rows(path) < goal:
                time.sleep(0.01)
            child.kill()
        assert finished_rows(path) >= goal
    assert_same_table(cj.run_study(functions.slow, GRID, 40, rng=1, checkpoint=path).table, serial)


def finished_rows(path):
    if not path.exists():
        return 0
    with np.load(path) as file:
        return file["done"].sum()


def test_a_checkpoint_runs_only_what_is_new_and_loses_nothing(tmp_path):
    def function(rng, a):
        calls.append(a)
        return {"u": rng.random()}

    calls, run = [], partial(cj.run_study, function, {"a": [1, 2]}, checkpoint=tmp_path / "c")
    first = run(5, rng=None).table
    assert np.array_equal(run(3, rng=None).table["u"][:3], first["u"][:3])
    assert np.array_equal(run(7, rng=None).table["u"][7:12], first["u"][5:])
    assert len(calls) == 14


def test_a_failed_save_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def full_disk(descriptor):
        os.truncate(descriptor, 10)
        raise OSError("no space")

    cj.run_study(regression, GRID, 2, rng=1, checkpoint=(path := tmp_path / "c"))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        cj.run_study(regression, GRID, 3, rng=1, checkpoint=path)
    assert finished_rows(path) == 12


def scaled(factor):
    return lambda rng, prior: {"x": factor * rng.random()}


def test_the_checkpoint_of_another_study_is_refused_and_kept(tmp_path):
    path, grid = tmp_path / "c", {"prior": [cj.Normal(0, sd=1)]}
    cj.run_study(scaled(1), grid, 2, rng=1, checkpoint=path)
    cj.run_study(scaled(1), {"prior": [cj.Normal(0, sd=1)]}, 2, rng=1, checkpoint=path)
    content = path.read_bytes()
    for function, other, seed, part in [
        (scaled(2), grid, 1, "function"),
        (lambda rng, prior: {"x": 0}, grid, 1, "function"),
        (scaled(1), {"prior": [cj.Normal(0, sd=2)]}, 1, "grid"),
        (scaled(1), grid, 2, "seed"),
    ]:
        with pytest.raises(ValueError, match=f"different {part};"):
            cj.run_study(function, other, 2, rng=seed, checkpoint=path)
    assert path.read_bytes() == content
    path.write_text("my notes")
    with pytest.raises(ValueError, match="no checkpoint"):
        cj.run_study(scaled(1), grid, 2, rng=1, checkpoint=path)


def test_progress(capsys):
    cj.run_study(regression, GRID, 2, rng=0, progress=True)
    assert "12/12" in capsys.readouterr().err
