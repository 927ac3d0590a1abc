"""Hands a study's rows to an executor, in chunks."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant._arguments import whole_number
from conjugant._typing import Seed
from conjugant._warnings import warn
from conjugant.inference.progress import Progress
from conjugant.studies.checkpoint import State
from conjugant.studies.design import Chunk, Design, Function, run_chunk
from conjugant.studies.study import Study

if TYPE_CHECKING:
    from collections.abc import Generator
    from concurrent.futures import Executor, Future
    from os import PathLike

SHORTEST_CHUNK, LONGEST_CHUNK = 0.05, 0.5  # seconds


class StudyWarning(UserWarning):
    """Some replicates of a study failed."""


def _checked_grid(grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must be a dict of lists, but is a {type(grid).__name__}")
    checked = {}
    for name, levels in grid.items():
        if not isinstance(name, str) or name == "replicate":
            raise ValueError(f'the grid\'s names must be text other than "replicate", not {name!r}')
        if isinstance(levels, str | bytes | set | frozenset | Mapping) or not np.iterable(levels):
            raise TypeError(f"grid[{name!r}] must be a list of values, but is {levels!r}")
        checked[name] = list(levels)
        if not checked[name]:
            raise ValueError(f"grid[{name!r}] is empty")
    return checked


def _require_callable_on(function: Function, design: Design) -> None:
    """Else every replicate would fail in the same way."""
    import inspect

    try:
        inspect.signature(function).bind(None, **design.cell(0))
    except TypeError as error:
        names = "".join(f", {name}=..." for name in design.grid)
        raise TypeError(f"function must take (rng{names}): {error}") from None
    except ValueError:  # a compiled function need not show its signature
        pass


def _in_series(
    function: Function, design: Design, todo: deque[range]
) -> Generator[Chunk, None, None]:
    for rows in todo:
        while rows:
            yield (chunk := run_chunk(function, design, rows, LONGEST_CHUNK / 2, False))
            rows = rows[len(chunk.rows) :]


def _run_on_worker(run: str, function: Function, design: Design, rows: range) -> Chunk:
    """`run` is unique to the study, since Dask answers a call that it has seen from its memory."""
    return run_chunk(function, design, rows, LONGEST_CHUNK, True)


def _on_executor(
    function: Function, design: Design, todo: deque[range], executor: Executor, in_flight: int
) -> Generator[Chunk, None, None]:
    """A chunk that proves too long comes back unfinished, and its rest is shared out again."""
    from concurrent.futures import FIRST_COMPLETED, wait
    from uuid import uuid4

    waiting, fewest, run = sum(map(len, todo)), 1, uuid4().hex
    running: dict[Future[Chunk], range] = {}
    try:
        while todo or running:
            size = max(-(-waiting // in_flight), fewest)
            while todo and len(running) < in_flight:
                rows = todo.popleft()
                if len(rows) > size:
                    todo.appendleft(rows[size:])
                rows = rows[:size]
                waiting -= len(rows)
                running[executor.submit(_run_on_worker, run, function, design, rows)] = rows
            finished = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(finished, key=lambda future: future.exception() is not None):
                yield (chunk := future.result())
                if rest := running.pop(future)[len(chunk.rows) :]:
                    todo.appendleft(rest)
                    waiting += len(rest)
                fewest = 1 + int(SHORTEST_CHUNK * len(chunk.rows) / max(chunk.seconds, 1e-6))
    finally:
        for future in running:
            future.cancel()


def run_study(
    function: Function,
    grid: Mapping[str, Iterable[Any]],
    replicates: int,
    *,
    rng: Seed,
    executor: Executor | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | None = None,
    in_flight: int = 256,
) -> Study:
    """Calls `function(rng, **cell)` for each cell of the grid and each replicate.

    Every call has its own random stream, so the table is the same wherever it runs, and its rows
    stay the same when replicates are added. A call that raises is recorded, and the study goes on.

    Parameters
    ----------
    function : callable
        Returns a dict of real numbers.
    grid : dict of lists
        Its cells are all combinations of the values, and the last name varies fastest.
    executor : concurrent.futures.Executor, optional
        Such as a `ProcessPoolExecutor`, or `get_executor()` of a Dask client.
    checkpoint : path, optional
        A file that is saved about once a second. If it exists, the study resumes from it,
        unless the seed, the grid, the function or anything of yours that it uses has changed.
    in_flight : int
        The most chunks that the executor holds at once. It should exceed the number of workers.

    >>> study = run_study(lambda rng, n: {"top": rng.random(n).max()}, {"n": [1, 9]}, 2000, rng=0)
    >>> study.summary()["mean"].round(1)
    array([0.5, 0.9])
    """
    entropy = np.random.default_rng(rng).integers(2**32, size=4, dtype=np.uint32)
    design = Design(_checked_grid(grid), whole_number(replicates, "replicates", 1), entropy)
    _require_callable_on(function, design)
    in_flight = whole_number(in_flight, "in_flight", 1)
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor()  # type: ignore[union-attr]
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, but is {executor!r}")

    state, count = State(design, function), design.replicates
    with state.kept_in(checkpoint, has_seed=rng is not None):
        design, todo = state.design, deque(state.remaining())
        chunks = (
            _in_series(function, design, todo)
            if executor is None
            else _on_executor(function, design, todo, executor, in_flight)
        )
        done = design.cells * count - sum(map(len, todo))
        with Progress(design.cells * count, "replicate", progress) as bar, closing(chunks):
            for chunk in chunks:
                state.add(chunk)
                bar.report(done := done + len(chunk.rows))

    # In the order in which the table first has them, whichever chunk came back first.
    names = sorted(state.outputs, key=lambda name: int(np.isnan(state.outputs[name]).argmin()))
    outputs = {name: state.outputs[name][:, :count].ravel() for name in names}
    errors = {c * count + r: e for (c, r), e in sorted(state.errors.items()) if r < count}
    study = Study(design, outputs, errors, function)
    if errors:
        warn(study.failure_note(), StudyWarning)
    return study
