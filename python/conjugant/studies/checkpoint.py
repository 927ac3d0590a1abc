"""The state of a running study, and its file: an .npz of plain arrays, replaced atomically."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from conjugant._memory import require_memory
from conjugant._typing import Array
from conjugant.studies.design import Chunk, Design, Function

FORMAT_VERSION = 2
SAVE_INTERVAL = 1.0  # seconds, or longer where saving would take over 5% of the time


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """The system frees the lock when its process ends, so a killed study leaves none behind."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(f"{path}.lock").acquire(timeout=0)
    except Timeout:
        raise RuntimeError(
            f"{path} is in use by a study that is still running; wait for it, or give another path"
        ) from None
    with lock:
        yield


class State:
    """Arrays have the shape (cells, replicates), and keep any further replicates of the file."""

    def __init__(self, design: Design, function: Function) -> None:
        self.design, self._function, self._path = design, function, ""
        require_memory((4.0 + len(design.grid)) * design.cells * design.replicates)
        self.done = np.zeros((design.cells, design.replicates), dtype=bool)
        self.outputs: dict[str, Array] = {}
        self.errors: dict[tuple[int, int], str] = {}
        self._identities: set[str] = set()  # the fingerprints with which the study may resume

    @contextmanager
    def kept_in(self, path: str | os.PathLike[str] | None, has_seed: bool) -> Iterator[None]:
        """Resumes from this file, has it to itself, and saves to it however the block ends."""
        if not path:
            yield
            return
        self._path = os.path.realpath(path)  # once, since the function may change directory
        with _locked(self._path):
            identity = self._identity()
            if os.path.exists(self._path):
                self._load(identity, has_seed)
            self._identities |= identity
            self._save()  # so that a path that cannot be written fails before any work
            try:
                yield
            finally:
                self._save()
                # A function that fills a cache or counts its calls is still the same function.
                if changed := self._identity() - self._identities:
                    self._identities |= changed
                    self._save()

    def _parts(self) -> dict[str, Any]:
        return {"function": self._function, "grid": self.design.grid}

    def _identity(self) -> set[str]:
        from conjugant.studies.identity import fingerprints

        return fingerprints(self._parts(), self._function)

    def add(self, chunk: Chunk) -> None:
        place = divmod(np.arange(chunk.rows.start, chunk.rows.stop), self.design.replicates)
        for name, values in chunk.outputs.items():
            if name not in self.outputs:
                require_memory((len(self.outputs) + 2.0) * self.done.size)
                self.outputs[name] = np.full(self.done.shape, np.nan)
            self.outputs[name][place] = values
        self.errors |= {divmod(row, self.design.replicates): e for row, e in chunk.errors.items()}
        self.done[place] = True
        if self._path and time.monotonic() > self._next_save:
            self._save()

    def _save(self) -> None:
        start, draft = time.monotonic(), f"{self._path}.partial"
        arrays: dict[str, Any] = {
            "identities": np.array(sorted(self._identities), dtype=str),
            "version": FORMAT_VERSION,
            "entropy": self.design.entropy,
            "done": self.done,
            "names": np.array(list(self.outputs), dtype=str),
            "outputs": np.reshape(list(self.outputs.values()), (-1, *self.done.shape)),
            "failed": np.array(list(self.errors), dtype=int).reshape(-1, 2),
            "errors": np.array([error[:500] for error in self.errors.values()], dtype=str),
        }
        with open(draft, "wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, self._path)
        end = time.monotonic()
        self._next_save = end + max(SAVE_INTERVAL, 20 * (end - start))

    def _load(self, identity: set[str], has_seed: bool) -> None:
        from zipfile import BadZipFile

        try:
            with open(self._path, "rb") as file:
                stored = dict(np.lib.npyio.NpzFile(file))
            version = int(stored["version"])
        except (BadZipFile, KeyError, ValueError) as error:
            raise ValueError(f"{self._path} is no checkpoint of a study: {error}") from None
        if version > FORMAT_VERSION:
            raise ValueError(f"{self._path} is in checkpoint format {version}; upgrade conjugant")
        parts, variables = self._parts(), []
        if version == 1:
            from conjugant.studies.format_1 import agrees_with_format_1 as agrees

            differences = [part for part in parts if not agrees(str(stored[part]), parts[part])]
        else:
            self._identities = set(stored["identities"].tolist())
            changed = {mark.rpartition(" ")[0] for mark in identity - self._identities}
            differences = [part for part in parts if part in changed]
            variables = sorted(changed - set(parts))
        if has_seed and list(stored["entropy"]) != list(self.design.entropy):
            differences.append("seed")
        if differences:
            raise ValueError(
                f"{self._path} is the checkpoint of a study with a different"
                f" {' and '.join(differences)}; give another path, or delete it to start again"
                + (f". These have changed: {', '.join(variables[:10])}" if variables else "")
            )
        self.design = self.design._replace(entropy=stored["entropy"])
        more = (0, 0), (0, max(self.design.replicates - stored["done"].shape[1], 0))
        self.done = np.pad(stored["done"], more)
        for name, values in zip(stored["names"].tolist(), stored["outputs"], strict=True):
            self.outputs[name] = np.pad(values, more, constant_values=np.nan)
        places = [(cell, replicate) for cell, replicate in stored["failed"].tolist()]
        self.errors = dict(zip(places, stored["errors"].tolist(), strict=True))

    def remaining(self) -> list[range]:
        """The runs of rows that are still to do."""
        is_open = ~self.done[:, : self.design.replicates].ravel()
        edges = np.flatnonzero(np.diff(is_open, prepend=False, append=False)).tolist()
        return [range(*pair) for pair in zip(edges[::2], edges[1::2], strict=True)]
