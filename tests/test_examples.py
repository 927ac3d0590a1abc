"""The examples, the docstrings and the manual's code all run."""

import doctest
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import soundfile

import conjugant as cj
from signals import record, si_sdr, voices

pytestmark = pytest.mark.any_level
ROOT = Path(__file__).parents[1]


def run(name, folder, *arguments):
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


def test_the_cocktail_party_is_separated(tmp_path):
    done = run("cocktail_party", tmp_path)
    assert done.returncode == 0, done.stderr
    for name in ("cards", "novel", "numbers"):
        before, after, file = re.search(
            rf"^{name} +(\S+) +(\S+) +(\S+)$", done.stdout, re.M
        ).groups()
        assert float(after) > float(before) + 12
        assert soundfile.info(tmp_path / file).duration == 3.5
    assert (tmp_path / "cocktail_party.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_own_recording_is_separated(tmp_path):
    sources = voices(4000)[:, :2]
    soundfile.write(tmp_path / "$two_^.wav", (1000 * record(sources, 4, 30)).astype("i2"), 8000)
    assert run("cocktail_party", tmp_path, "$two_^.wav", "2").returncode == 0
    found = [soundfile.read(tmp_path / f"cocktail_party_source_{k}.wav")[0] for k in (1, 2)]
    assert si_sdr(sources, np.column_stack(found)) > 25
    assert "one channel" in run("cocktail_party", tmp_path, "cocktail_party_source_1.wav").stderr


SAYS = {
    "cavendish": "5.08 to 5.89",
    "correlated_sources": "correlation 0.69",
    "fitness_regression": "sit-ups: log Bayes factor  4.40",
    "forecast": "2009 Q3",
    "insulin_assay": "Simulated data",
    "rolling_covariance": "1984   1.02 to 1.43",
}


@pytest.mark.parametrize(("name", "text"), SAYS.items(), ids=SAYS)
def test_example(name, text, tmp_path):
    done = run(name, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert text in done.stdout


def test_docstrings():
    names = [m.name for m in pkgutil.walk_packages(cj.__path__, "conjugant.") if "._" not in m.name]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0


PAGES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_code_runs_without_warnings(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(PAGES[page]), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_coverage_study_is_the_same_on_dask(tmp_path):
    on_pool, on_dask = run("coverage_study", tmp_path), run("coverage_study", tmp_path, "--dask")
    assert on_pool.stdout == on_dask.stdout
    coverage = re.search(r"tails=inf, rho=0.8: coef +(\S+)", on_pool.stdout)[1]
    # The posterior has n - k - p + 1 = 44 degrees of freedom, and the estimate n - k = 46.
    reach = cj.StudentT(44, scale=(46 / 44) ** 0.5).icdf(0.95)
    assert float(coverage) == pytest.approx(2 * cj.StudentT(46, scale=1).cdf(reach) - 1, abs=0.001)
