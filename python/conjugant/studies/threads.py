"""The limits on threads under which a study's function runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from conjugant._config import get_num_threads, set_num_threads


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding them is slow, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _on_passing_thread(action: Callable[[], None]) -> None:
    """Of the limits that it sets, only those of the whole process outlast it."""
    thread = threading.Thread(target=action)
    try:
        thread.start()
    except RuntimeError:  # no thread can be made
        action()
    else:
        thread.join()


class ThreadLimit:
    """Holds BLAS to one thread while any chunk runs in this process, and our own pool in a worker.

    BLAS is held in a serial study too, since its results can depend on its number of threads.

    Some libraries have a limit for each thread, which each chunk sets and lifts. Others have one
    for the process, which the first chunk sets and the last lifts. They do so on a passing thread,
    since threadpoolctl lets no other thread change that limit while its setter lives.
    """

    _lock, _users = threading.Lock(), 0
    _blas: Any
    _ours: int

    @classmethod
    @contextmanager
    def held(cls, is_worker: bool) -> Iterator[None]:
        def limit_process() -> None:
            cls._blas, cls._ours = pools.limit(limits=1), get_num_threads()

        with cls._lock:
            pools = _thread_pools(len(sys.modules))
            if cls._users == 0:
                _on_passing_thread(limit_process)
            cls._users += 1
            if is_worker:
                set_num_threads(1)
        try:
            with pools.limit(limits=1):
                yield
        finally:
            with cls._lock:
                cls._users -= 1
                if cls._users == 0:
                    set_num_threads(cls._ours)
                    _on_passing_thread(cls._blas.restore_original_limits)
