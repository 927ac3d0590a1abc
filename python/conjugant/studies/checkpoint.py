"""The state of a running study, and its file: an .npz of plain arrays, replaced atomically."""

from __future__ import annotations

import os
import re
import time
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from conjugant._memory import require_memory
from conjugant._storage import Stored, state_of
from conjugant._typing import Array
from conjugant.data.labelled import Labelled
from conjugant.studies.design import Chunk, Design, Function

FORMAT_VERSION = 2
SAVE_INTERVAL = 1.0  # seconds, or longer where saving would take over 5% of the time


def describe(value: Any, depth: int = 0) -> str:
    """Text that is the same for equal values in any process, and under any version of Python."""
    import hashlib

    def each(values: Any) -> str:
        return ", ".join(describe(entry, depth + 1) for entry in values)

    if isinstance(value, np.ndarray | np.generic):
        if value.size > 8 and value.dtype.kind != "O":
            return f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        value = value.tolist()
    if value is None or isinstance(value, int | float | complex | str | bytes | range):
        return repr(value)
    if depth > 8:
        return "..."
    if isinstance(value, list | tuple):
        return f"[{each(value)}]"
    if isinstance(value, set | frozenset):
        return str(sorted(describe(entry, depth + 1) for entry in value))
    if isinstance(value, dict):
        return f"{{{each(value.items())}}}"
    if isinstance(value, partial):
        return each([value.func, value.args, value.keywords])
    if hasattr(value, "__code__"):
        return each(_function_parts(value))
    if isinstance(value, Stored) and not isinstance(value, Labelled):
        given = sorted(
            (k, v)
            for k, v in state_of(value).items()
            if v is not None and k not in ("labels", "index")
        )
        return each([type(value).__name__, given])
    if hasattr(value, "__array__") and not isinstance(value, type):
        return describe(np.asarray(value), depth)
    if hasattr(value, "__name__"):
        return str(value.__name__)
    return each([type(value).__name__, vars(value)]) if hasattr(value, "__dict__") else repr(value)


def _function_parts(function: Any) -> list[Any]:
    """Its name, its code without comments and layout, and the constants that it has captured."""
    import ast
    import inspect
    import textwrap

    try:
        code: Any = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda inside a longer statement
        constants = [c for c in function.__code__.co_consts if not inspect.iscode(c)]
        code = [function.__code__.co_code, function.__code__.co_names, constants]
    constant = (int, float, str, tuple, np.ndarray, np.generic, Stored)
    captured = inspect.getclosurevars(function).nonlocals
    return [
        function.__name__,
        code,
        function.__defaults__,
        function.__kwdefaults__,
        {name: value for name, value in captured.items() if isinstance(value, constant)},
        getattr(function, "__self__", None),
    ]


def _without_results(text: str) -> tuple[str, list[set[str]]]:
    """A description without the insides of its fits and draws, and the hashes in each of those."""
    hashes, kinds = [], "Fit|Filtered|MatrixFit|ModelDraws|MatrixDraws|Estimate"
    while found := re.search(rf"'(?:{kinds})', (?=\[)", text):
        rest = text[found.end() :]
        depths = accumulate((letter == "[") - (letter == "]") for letter in rest)
        end = next((i + 1 for i, depth in enumerate(depths) if depth == 0), len(rest))
        hashes.append(set(re.findall(r"[0-9a-f]{64}", rest[:end])))
        text = text[: found.end()] + rest[end:]
    return text, hashes


def _agrees_with_format_1(stored: str, text: str) -> bool:
    """Fits and draws had other insides then, so they are known by the arrays of their data."""
    (old, old_hashes), (new, new_hashes) = _without_results(stored), _without_results(text)
    return old == new and all(a & b or not a for a, b in zip(old_hashes, new_hashes, strict=True))


class State:
    """Arrays have the shape (cells, replicates), and keep any further replicates of the file."""

    def __init__(self, design: Design, function: Function, path: Any, has_seed: bool) -> None:
        self.design, self._path = design, path and os.fspath(path)
        require_memory((4.0 + len(design.grid)) * design.cells * design.replicates)
        self.done = np.zeros((design.cells, design.replicates), dtype=bool)
        self.outputs: dict[str, Array] = {}
        self.errors: dict[tuple[int, int], str] = {}
        if path is not None:
            self._identity = {"function": describe(function), "grid": describe(design.grid)}
            if os.path.exists(self._path):
                self._load(has_seed)
            self.save()  # so that a path that cannot be written fails before any work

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
            self.save()

    def save(self) -> None:
        if not self._path:
            return
        start, draft = time.monotonic(), f"{self._path}.partial"
        arrays: dict[str, Any] = {
            **self._identity,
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

    def _load(self, has_seed: bool) -> None:
        from zipfile import BadZipFile

        try:
            with open(self._path, "rb") as file:
                stored = dict(np.lib.npyio.NpzFile(file))
            version = int(stored["version"])
        except (BadZipFile, KeyError, ValueError) as error:
            raise ValueError(f"{self._path} is no checkpoint of a study: {error}") from None
        if version > FORMAT_VERSION:
            raise ValueError(f"{self._path} is in checkpoint format {version}; upgrade conjugant")
        agree = _agrees_with_format_1 if version == 1 else str.__eq__
        differences = [
            part for part, text in self._identity.items() if not agree(str(stored.get(part)), text)
        ]
        if has_seed and list(stored["entropy"]) != list(self.design.entropy):
            differences.append("seed")
        if differences:
            raise ValueError(
                f"{self._path} is the checkpoint of a study with a different"
                f" {' and '.join(differences)}; give another path, or delete it to start again"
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
