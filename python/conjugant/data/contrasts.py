"""Linear combinations of named coefficients, as users write them."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugant._arguments import finite
from conjugant._typing import Array, Foreign, Names
from conjugant.data.names import are_telling, listed, positions_of
from conjugant.data.parameters import labelled


class Contrasts(NamedTuple):
    """weights @ coefficients + shift."""

    weights: Array  # (r, k)
    shift: Array  # (r,)
    names: Names


def _linear(node: ast.AST, size: int) -> Array:
    """The weights of an expression in _0, _1, ..., with its constant last."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value * np.eye(1, size + 1, size).ravel()
    if isinstance(node, ast.Name):
        if not re.fullmatch(r"_\d+", node.id):
            raise ValueError(f"there is no {node.id!r}")
        return np.eye(1, size + 1, int(node.id[1:])).ravel()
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
    places = {f"`{name}`": place for place, name in enumerate(names)}
    places |= {name: i for i, name in enumerate(names) if not re.fullmatch(r"[\d.]*", name)}
    choices = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    code = re.sub(rf"(?<![\w.])(?:{choices})(?![\w.])", lambda m: f" _{places[m[0]]} ", text)
    left, equals, right = code.partition("=")
    try:
        tree = ast.parse(f"({left}) - ({right.lstrip('=') if equals else 0})", mode="eval")
        return _linear(tree.body, len(names))
    except (SyntaxError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "it holds something else"
        raise ValueError(
            f"the contrast {text!r} must combine the names {listed(names)}, but {cause}"
        ) from None


def _term_of(name: str) -> frozenset[str]:
    """The factors of a column: "dose" and "site" for "dose:site[T.west]"."""
    return frozenset(re.sub(r"\[.*?\](?=:|$)", "", name).replace(" ", "").split(":"))


def columns_of_term(term: str, names: tuple[str, ...]) -> list[str]:
    factors = frozenset(term.replace(" ", "").replace("`", "").split(":"))
    return [term] if term in names else [name for name in names if _term_of(name) == factors]


def read_contrasts(given: Foreign, size: int, names: Names, expands_terms: bool) -> Contrasts:
    """From text, weights by name or by position, or a list of those.

    With `expands_terms`, the name of a formula's term stands for each of its columns.
    """
    entries = [given] if isinstance(given, str | Mapping) else given
    if isinstance(entries, list | tuple) and entries and isinstance(entries[0], str):
        if not names:
            raise ValueError("this fit has no labels, so a contrast must be given as weights")
        texts: list[str] = []
        for text in entries:
            texts += (columns_of_term(text, names) if expands_terms else []) or [text]
        rows = np.array([_parsed(f"`{text}`" if text in names else text, names) for text in texts])
        return Contrasts(rows[:, :-1], rows[:, -1], tuple(texts))
    if isinstance(entries, list | tuple) and entries and isinstance(entries[0], Mapping):
        weights = np.zeros((len(entries), size))
        for row, entry in zip(weights, entries, strict=True):
            row[positions_of(list(entry), size, names, "the contrast")] = list(entry.values())
        return Contrasts(finite(weights, "the contrast"), np.zeros(len(weights)), None)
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
