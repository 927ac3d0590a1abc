"""A checkpoint resumes the same study in any process, refuses any other, and has one writer."""

import importlib
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import conjugant as cj

pytestmark = pytest.mark.any_level

# Each defines `value()`, whose result depends on the digit that replaces the question mark.
PROGRAMS = {
    "global": "K = ?\ndef value(): return K",
    "global in a comprehension": "K = ?\ndef value(): return [K for _ in 'a'][0]",
    "closure": "value = (lambda box: lambda: box['k'][0])({'k': [?]})",
    "one of two lambdas": "pair = lambda: 1, lambda: 2\nvalue = pair[? - 1]",
    "recursion": "def value(n=2): return other(n) if n else ?\ndef other(n): return value(n - 1)",
    "attribute": "def value(): return value.k\nvalue.k = ?",
    "inherited": "class A:\n def __call__(self): return ?\nclass B(A): pass\nvalue = B()",
    "property": "class A:\n @property\n def k(self): return ?\ndef value(): return A().k",
    "class method": "class A:\n @classmethod\n def k(cls): return ?\nvalue = A.k",
    "slots": "class A: __slots__ = 'k'\na = A(); a.k = ?\ndef value(): return a.k",
    "dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n k: int = ?\n o: object = object()\n"
        "def value(): return A().k"
    ),
    "enum": "import enum\nclass A(enum.Enum): k = ?\ndef value(): return A.k.value",
    "cache": "import functools\n@functools.cache\ndef value(): return ?",
    "decorator of a library": "@np.errstate(all='ignore')\ndef value(): return ?",
    "vectorize": "f = np.vectorize(lambda x: ?)\ndef value(): return f(0)",
    "long chain": "k = [?]\nfor _ in range(3000): k = [k]\ndef value(): return len(k)",
    "set": "K = {'a', 'b', 'c', (1, 'd'), ?}\ndef value(): return 1 in K",
    "view": "K = {'a': ?}.values()\ndef value(): return sum(K)",
    "mask": "K = np.ma.masked_equal([1, 2], ?)\ndef value(): return K.sum()",
    "frozen": "from scipy import stats\ndef value(noise=stats.t(? + 2)): return noise.var()",
    "global generator": "def value(draw=np.random.normal): return draw(?, 0)",
    "lock": "import threading\nlock = threading.Lock()\ndef value():\n with lock: return ?",
    "frame": (
        "import pandas as pd\nK = pd.DataFrame({'a': [?], 'b': ['x'], 'c': pd.Categorical(['y'])})"
        "\ndef value(): return K['a'][0]"
    ),
    "fit": "K = cj.NormalModel().update([?, 5, 7])\ndef value(): return K['mean'].mean()",
    "module": "import settings\ndef value(): return settings.K",
    "module by getattr": "import settings\ndef value(): return getattr(settings, 'K')",
    "import inside": "def value():\n from constants import K\n return K",
}
RUN_ALL = """
import importlib, sys, conjugant as cj
for number in range(int(sys.argv[1])):
    function = importlib.import_module(f"case{number}").function
    try:
        cj.run_study(function, {}, int(sys.argv[2]), rng=0, checkpoint=f"{number}.npz")
        print("ran")
    except ValueError as error:
        print("refused" if "different function" in str(error) else repr(error))
"""


def test_other_processes_resume_until_what_the_function_reaches_changes(tmp_path):
    def outcomes(replicates, digit, remark):
        for name in ("settings", "constants"):
            (tmp_path / f"{name}.py").write_text(f"K = {digit}")
        for number, program in enumerate(PROGRAMS.values()):
            (tmp_path / f"case{number}.py").write_text(
                f"{remark}\nimport numpy as np, conjugant as cj\n{program.replace('?', digit)}\n"
                "def function(rng): return {'x': value()}"
            )
        command = [sys.executable, "-B", "-W", "error", "-c", RUN_ALL, str(len(PROGRAMS))]
        printed = subprocess.check_output([*command, replicates], cwd=tmp_path, text=True)
        return dict(zip(PROGRAMS, printed.splitlines(), strict=True))

    assert outcomes("1", "1", "") == dict.fromkeys(PROGRAMS, "ran")
    assert outcomes("2", "1", "# a comment\nunrelated = 3") == dict.fromkeys(PROGRAMS, "ran")
    assert outcomes("3", "2", "") == dict.fromkeys(PROGRAMS, "refused")


def test_the_code_that_runs_counts_and_not_a_later_edit_of_its_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source, path = tmp_path / "edited_study.py", tmp_path / "c"
    source.write_text("def function(rng): return {'x': 1}")
    module = importlib.import_module("edited_study")
    source.write_text("def function(rng): return {'x': 22}")
    cj.run_study(module.function, {}, 1, rng=0, checkpoint=path)
    with pytest.raises(ValueError, match="different function"):
        cj.run_study(importlib.reload(module).function, {}, 2, rng=0, checkpoint=path)


def test_a_cache_may_fill_but_a_setting_beside_it_may_not_change(tmp_path):
    def function(rng):
        box["calls"] += 1
        return {"x": box["k"]}

    box = {"calls": 0, "k": 1}
    for replicates in (1, 2, 3):
        cj.run_study(function, {}, replicates, rng=0, checkpoint=tmp_path / "c")
    box["k"] = 2
    with pytest.raises(ValueError, match="changed: `box`"):
        cj.run_study(function, {}, 4, rng=0, checkpoint=tmp_path / "c")


def uniform(rng, **cell):
    return {"x": rng.random()}


@pytest.mark.parametrize(
    "make",
    [
        lambda names: pd.DataFrame(np.eye(2), columns=names),
        lambda names: pd.Series([1, 2], names),
        lambda names: pl.DataFrame(np.eye(2), schema=names),
        lambda names: cj.MultivariateNormal([0, 1], np.eye(2)).with_labels(names),
        lambda names: getattr(np.random, {"a": "normal", "b": "laplace"}[names[0]]),
    ],
)
def test_levels_are_told_apart_by_their_names(make, tmp_path):
    for replicates in (1, 2):
        grid = {"level": [make(["a", "b"])]}
        cj.run_study(uniform, grid, replicates, rng=0, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match="different grid"):
        cj.run_study(uniform, {"level": [make(["b", "a"])]}, 2, rng=0, checkpoint=tmp_path / "c")


def test_the_path_is_resolved_once(tmp_path, monkeypatch):
    def wanders(rng):
        os.chdir(tmp_path / "elsewhere")
        return {"x": 1}

    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()
    Path("link").symlink_to("target")
    cj.run_study(wanders, {}, 3, rng=0, checkpoint="link")
    assert (tmp_path / "link").is_symlink()
    assert not list((tmp_path / "elsewhere").iterdir())
    with np.load(tmp_path / "target") as file:
        assert file["done"].sum() == 3


@pytest.mark.unsanitized
def test_a_second_run_is_refused_until_the_first_dies_though_its_workers_live_on(tmp_path):
    program = """
import multiprocessing, time, conjugant as cj
from concurrent.futures import ProcessPoolExecutor
def waits(rng):
    print("running", flush=True)
    time.sleep(60)
pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
cj.run_study(waits, {}, 1, rng=0, checkpoint="c", executor=pool)
"""
    (tmp_path / "link").symlink_to("c")
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", program], **options) as first:
        try:
            assert first.stdout.readline() == b"running\n"
            with pytest.raises(RuntimeError, match="in use"):
                cj.run_study(uniform, {}, 1, rng=0, checkpoint=tmp_path / "link")
            first.kill()
            first.wait()
            with pytest.raises(ValueError, match="different function"):  # so it got the lock
                cj.run_study(uniform, {}, 1, rng=0, checkpoint=tmp_path / "link")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(first.pid, signal.SIGKILL)
