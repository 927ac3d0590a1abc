import os
from pathlib import Path

import mpmath
import pytest
from hypothesis import settings

import conjugant as cj

mpmath.mp.dps = 60
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _restore_threads():
    count = cj.get_num_threads()
    yield
    cj.set_num_threads(count)


@pytest.fixture(scope="session")
def data_folder():
    """Published data sets that may not be redistributed."""
    if not os.environ.get("CONJUGANT_DATA"):
        pytest.skip("CONJUGANT_DATA does not name a folder of validation data")
    return Path(os.environ["CONJUGANT_DATA"])
