"""Linear combinations of named coefficients, as users write them."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugant._arguments import finite
from conjugant._typing import Array, Names
from conjugant.data.names import are_telling, listed, places_of, positions_of
from conjugant.data.parameters import labelled

MARK = "__coefficient_"  # before the position that stands in for a name


class Contrasts(NamedTuple):
    """weights @ coefficients + shift."""

    weights: Array  # (r, k)
    shift: Array  # (r,)
    names: Names


def _linear(node: ast.AST, size: int) -> Array:
    """The weights of an expression in marked positions, with its constant last."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value * np.eye(1, size + 1, size).ravel()
    if isinstance(node, ast.Name):
        if not node.id.startswith(MARK):
            raise ValueError(f"there is no {node.id!r}")
        return np.eye(1, size + 1, int(node.id.removeprefix(MARK))).ravel()
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        return (-1 if isinstance(node.op, ast.USub) else 1) * _linear(node.operand, size)
    if isinstance(node, ast.BinOp):
        left, right = _linear(node.left, size), _linear(node.right, size)
        if isinstance(node.op, ast.Add | ast.Sub):
            return left + right if isinstance(node.op, ast.Add) else left - right
        if isinstance(node.op, ast.Mult) and not (left[:-1].any() and right[:-1].any()):
            return np.asarray(left * right[-1] if left[:-1].any() else left[-1] * right)
        if isinstance(node.op, ast.Div) and not right[:-1].any() and right[-1]:
            return np.asarray(left / right[-1])
    raise ValueError("it is no linear combination of them")


def _parsed(text: str, names: tuple[str, ...]) -> Array:
    """Names may hold any characters, so the longest that fits is taken. Numbers need backticks."""
    spelt = {f"`{name}`": name for name in names}
    spelt |= {name: name for name in names if not re.fullmatch(r"[\d.]*", name)}
    choices, place_of = (
        "|".join(map(re.escape, sorted(spelt, key=len, reverse=True))),
        places_of(names, "the contrast"),
    )
    code = re.sub(
        rf"(?<![\w.])(?:{choices})(?![\w.])",
        lambda found: f" {MARK}{place_of(spelt[found[0]])} ",
        text,
    )
    left, equals, right = code.partition("=")
    try:
        tree = ast.parse(f"({left}) - ({right.lstrip('=') if equals else 0})", mode="eval")
        return _linear(tree.body, len(names))
    except (SyntaxError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "it holds something else"
        raise ValueError(
            f"the contrast {text!r} must combine the names {listed(names)}, but {cause}"
        ) from None


def _factors_of(name: str) -> frozenset[str]:
    """Of a term or a column: "dose" and "site" for "dose:site[T.west]"."""
    factors, depth, is_level = [""], 0, False
    for letter in re.sub(r"[ `]", "", name).replace('"', "'"):
        if depth == 0 and letter in ":[":
            is_level = letter == "["
            factors += [] if is_level else [""]
        factors[-1] += "" if is_level or (depth == 0 and letter == ":") else letter
        depth = max(depth + (letter in "([") - (letter in ")]"), 0)
    return frozenset(factors)


def _columns_of_term(term: str, names: tuple[str, ...]) -> list[str]:
    if term in names or term.endswith("]"):
        return []
    return [name for name in names if _factors_of(name) == _factors_of(term)]


def _written(entry: object, size: int, names: Names) -> Array:
    """The weights and the constant of a formula or a dict."""
    if not names:
        raise ValueError("this fit has no labels, so a contrast must be given as weights")
    if isinstance(entry, str):
        return _parsed(f"`{entry}`" if entry in names else entry, names)
    if not isinstance(entry, Mapping):
        raise TypeError(f"a list of contrasts holds text and dicts, or else weights, not {entry!r}")
    row = np.zeros(size + 1)
    row[positions_of(list(entry), size, names, "the contrast")] = finite(
        list(entry.values()), "the contrast"
    )
    return row


def read_contrasts(given: object, size: int, names: Names, expands_terms: bool) -> Contrasts:
    """From text, weights by name or by position, or a list of those.

    With `expands_terms`, the name of a formula's term stands for each of its columns.
    """
    entries = [given] if isinstance(given, str | Mapping) else given
    if isinstance(entries, list | tuple) and any(isinstance(e, str | Mapping) for e in entries):
        each: list[object] = []
        for entry in entries:
            is_term = expands_terms and isinstance(entry, str)
            each += (_columns_of_term(entry, names or ()) if is_term else []) or [entry]
        rows = np.array([_written(entry, size, names) for entry in each])
        return Contrasts(rows[:, :-1], rows[:, -1], tuple(map(str, each)))
    found = labelled(given, 2, "the contrast")
    weights = np.atleast_2d(finite(given if found is None else found.values, "the contrast"))
    own, columns = (None, None, *(found.labels if found else ()))[-2:]
    if names and columns and (are_telling(columns) or set(columns) == set(names)):
        weights, some = np.zeros((len(weights), size)), weights  # the others get 0
        weights[:, positions_of(list(columns), size, names, "the contrast")] = some
    if weights.ndim != 2 or weights.shape[1] != size or not len(weights):
        raise ValueError(
            f"the contrast has shape {weights.shape}, but needs rows of {size} weights"
        )
    return Contrasts(weights, np.zeros(len(weights)), own)
