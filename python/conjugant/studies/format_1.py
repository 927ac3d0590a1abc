"""How checkpoints of format 1 knew their function and grid. They are judged by that alone."""

from __future__ import annotations

import re
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from conjugant._storage import Stored, state_of
from conjugant.data.labelled import Labelled


def _describe(value: Any, depth: int = 0) -> str:
    """The text that format 1 stored for this value."""
    import hashlib

    def each(values: Any) -> str:
        return ", ".join(_describe(entry, depth + 1) for entry in values)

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
        return str(sorted(_describe(entry, depth + 1) for entry in value))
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
        return _describe(np.asarray(value), depth)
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


def agrees_with_format_1(stored: str, value: Any) -> bool:
    """Fits and draws had other insides then, so they are known by the arrays of their data."""
    old, old_hashes = _without_results(stored)
    new, new_hashes = _without_results(_describe(value))
    return old == new and all(a & b or not a for a, b in zip(old_hashes, new_hashes, strict=True))
