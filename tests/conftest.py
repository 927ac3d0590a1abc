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


@pytest.fixture(scope="session")
def cluster():
    """The client of a real Dask cluster: two worker processes on the loopback interface."""
    from distributed import Client, LocalCluster

    # Without an address, the status pages would listen on every interface, at a fixed port.
    pages = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    options = {"host": "127.0.0.1", "threads_per_worker": 1, **pages}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client
