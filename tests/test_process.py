"""The process around the library: its exit, its control groups, and a shortage of threads."""

import sys

import numpy as np
import pytest

import conjugant as cj
from conjugant import _config, _factors, _memory
from test_runtime import run

BUSY_CALLS = {
    "returning": "cj.Gamma(2, rate=1).sample(5000, rng=0)",
    "looking for ctrl-c": "cj.NormalModel(mean=cj.Normal(0, sd=1)).sample([1, 2, 4], thin=10**8)",
    "converting": "cj.Normal(0, sd=1).logpdf(numbers)",
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("call", BUSY_CALLS.values(), ids=BUSY_CALLS)
def test_the_interpreter_exits_while_a_daemon_thread_is_in_the_core(call):
    program = f"""
        import sys, threading, time
        numbers = np.ones(10**5, dtype=np.float16)
        class Lingering:  # keeps the exit going until the thread has asked for the GIL
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        def work():
            while True:
                {call}
        sys.modules["lingering"] = Lingering()
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
        print("done")
    """
    assert run(program) == "done"


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("spare_mb", [30, 300, 2000])
def test_a_call_carries_on_with_the_threads_that_fit(spare_mb):
    program = f"""
        import resource
        cj.set_num_threads(1)
        total = lambda: cj.Wishart(5, np.eye(2)).sample(300_000, rng=0).sum()
        expected = total()
        limit = int(open("/proc/self/statm").read().split()[0]) * 4096 + ({spare_mb} << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        cj.set_num_threads(200)
        print(total() == total() == expected)
    """
    assert run(program) == "True"


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="sets the default stack of glibc's threads")
def test_a_call_carries_on_when_the_system_refuses_every_thread():
    program = """
        import ctypes, os
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**60))
        libc.pthread_setattr_default_np(attributes)
        before = len(os.listdir("/proc/self/task"))
        cj.set_num_threads(8)
        print(cj.Normal(0, sd=1).sample(10**6).size, len(os.listdir("/proc/self/task")) - before)
    """
    assert run(program) == "1000000 0"


@pytest.mark.parametrize(
    "shapes",
    [
        ((13, 7), (7, 9)),
        ((2, 300), (300, 1)),
        ((5, 1, 4, 6), (3, 6, 7)),
        ((9, 8), (4, 8, 3)),
        ((0, 9, 9), (9, 9)),
    ],
)
def test_a_product_in_blocks_is_the_product(shapes, monkeypatch):
    monkeypatch.setattr(_factors, "BLOCK_OPERATIONS", 50)
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype(float) for shape in shapes)
    np.testing.assert_array_equal(_factors.product(a, b), a @ b, strict=True)


def test_ctrl_c_stops_a_long_product_and_leaves_no_thread():
    program = """
        import signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        row = np.broadcast_to(1.0, (1, 10**12))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        cj._factors.BLOCK_OPERATIONS = 10**7
        try:
            cj._factors.product(row, row.T)
        except KeyboardInterrupt:
            print(threading.active_count())
    """
    assert run(program) == "1"


V1 = "cgroup cgroup rw,"
V2 = "cgroup2 cgroup2 rw"
# /proc/self/cgroup; the mounts as (top, folder, system); the files; the quotas; the memory limit.
MACHINES = {
    "version 2, limited by ancestors": (
        "0::/jobs/7/step",
        [("/", "all", V2)],
        {
            "all/jobs/cpu.max": "800000 100000",
            "all/jobs/memory.max": "1000",
            "all/jobs/7/cpu.max": "50000 100000",
            "all/jobs/7/memory.max": "3000",
            "all/jobs/7/step/cpu.max": "max 100000",
            "all/jobs/7/step/memory.max": "max",
            "all/jobs/8/memory.max": "5",
        },
        {8, 0.5},
        1000,
    ),
    "version 2, in a container": (
        "0::/",
        [("/", "all", V2)],
        {"all/cpu.max": "100000 100000", "all/memory.max": "2000"},
        {1},
        2000,
    ),
    "version 1, beside an empty version 2": (
        "5:cpuset:/other\n4:memory:/a:b/c\n3:cpu,cpuacct:/d\n0::/",
        [("/", "m", V1 + "memory"), ("/", "c", V1 + "cpu,cpuacct"), ("/", "all", V2)],
        {
            "m/memory.limit_in_bytes": "9223372036854771712",
            "m/a:b/memory.limit_in_bytes": "4000",
            "c/cpu.cfs_quota_us": "-1",
            "c/cpu.cfs_period_us": "100000",
            "c/d/cpu.cfs_quota_us": "25000",
            "c/d/cpu.cfs_period_us": "100000",
        },
        {0.25},
        4000,
    ),
    "version 1, in a container that sees its own part": (
        "4:memory:/box/1/inner\n3:cpu:/box/1",
        [
            ("/box/2", "other", V1 + "memory"),
            ("/box/1", r"m\040m", V1 + "memory"),
            ("/box/1", "c", V1 + "cpu"),
        ],
        {
            "other/memory.limit_in_bytes": "5",
            "m m/memory.limit_in_bytes": "7000",
            "m m/inner/memory.limit_in_bytes": "6000",
            "c/cpu.cfs_quota_us": "100000",
            "c/cpu.cfs_period_us": "100000",
        },
        {1},
        6000,
    ),
}


@pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)
def test_limits_come_from_the_control_group_and_its_ancestors(machine, tmp_path, monkeypatch):
    groups, mounts, files, quotas, memory = machine
    lines = [f"30 1 0:9 {top} {tmp_path}/{at} rw master:1 - {system}" for top, at, system in mounts]
    for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(_config, "PROCESS", str(tmp_path))
    assert set(_config.cpu_quotas()) == quotas
    assert _config.default_thread_count() == 1
    assert _memory.memory_limit() == memory
    with pytest.raises(cj.TooLargeError):
        cj.Normal(0, sd=1).sample(2 * 10**7)


def test_a_system_without_control_groups_has_no_such_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(_config, "PROCESS", str(tmp_path))
    assert _config.cpu_quotas() == _config.memory_limits() == []
