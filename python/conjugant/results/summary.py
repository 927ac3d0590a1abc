"""The table that every `summary()` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from itertools import compress, product
from typing import Any, TypeAlias

import numpy as np

from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Mask, Shape
from conjugant.frames import make_frame

MOST_ROWS_SHOWN = 80

# For each parameter, the name and the labels (or None) of each of its event axes.
Axes: TypeAlias = dict[str, tuple[tuple[str, tuple[str, ...] | None], ...]]


def interval_headings(prob: float) -> tuple[str, str]:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be strictly between 0 and 1, but is {prob}")
    return f"{50 * (1 - prob):g}%", f"{50 * (1 + prob):g}%"


def distinct_entries(name: str, shape: Shape) -> Mask:
    """All entries of a parameter, or of a covariance those on and below the diagonal."""
    is_covariance = name.endswith("cov") and len(shape) >= 2
    keep = np.ones(shape, dtype=bool)
    if is_covariance:
        keep &= np.arange(shape[-2])[:, None] >= np.arange(shape[-1])
    return keep


def _labels(name: str, positions: list[Iterable[int]], axes: Axes) -> list[list[str]]:
    own = [labels for _, labels in axes.get(name, ())]
    pairs = zip(positions, [None] * (len(positions) - len(own)) + own, strict=True)
    return [[labels[i] if labels else str(i) for i in each] for each, labels in pairs]


def entry_name(name: str, index: Any, axes: Axes) -> str:
    labels = _labels(name, [[i] for i in index], axes)
    return f"{name}[{', '.join(label for [label] in labels)}]" if labels else name


def _entry_names(name: str, keep: Mask, axes: Axes) -> list[str]:
    if keep.ndim == 0:
        return [name] * int(keep)
    entries = product(*_labels(name, [range(length) for length in keep.shape], axes))
    return [f"{name}[{', '.join(entry)}]" for entry in compress(entries, keep.ravel().tolist())]


def _cells(heading: str, values: Array, resolution: Array) -> list[str]:
    """Four digits, and more where the sd is so small that four would hide it."""
    if heading in ("r_hat", "count") or heading.startswith("ess"):
        return [f"{v:.{3 if heading == 'r_hat' else 0}f}" if v == v else "" for v in values]
    with np.errstate(all="ignore"):
        digits = np.nan_to_num(np.log10(abs(values) / resolution), nan=0, posinf=0, neginf=0)
    digits = np.clip(digits + 2, 2 if heading == "mcse" else 4, 15).astype(int)
    return [f"{v:.{d}g}" if v == v else "" for v, d in zip(values, digits, strict=True)]


class Summary(Stored):
    """A row for each scalar, which prints as a table.

    `summary["mean"]` is a column, `summary.row("coef[1, 0]")` a row, and `summary.notes` holds
    what else a reader should know. A figure that does not exist is NaN, and prints as a blank.
    """

    __slots__ = ("_list_names", "columns", "notes", "title")

    def __init__(
        self,
        title: str,
        names: Iterable[str],
        columns: Mapping[str, Array],
        notes: Iterable[str] = (),
    ) -> None:
        self.title, self.columns, self.notes = title, dict(columns), tuple(notes)
        self._list_names: Callable[[], tuple[str, ...]] = partial(tuple, tuple(names))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the rows."""
        return self._list_names()

    @classmethod
    def of(
        cls,
        title: str,
        parameters: Mapping[str, Mapping[str, ArrayLike]],
        axes: Axes,
        notes: Iterable[str] = (),
        shown: Mapping[str, Mask] | None = None,
    ) -> Summary:
        """From an array for each parameter and column."""
        kept: dict[str, Mask] = {}
        parts: dict[str, list[Array]] = {
            key: [] for figures in parameters.values() for key in figures
        }
        for name, figures in parameters.items():
            shape = np.broadcast(*figures.values()).shape
            keep = kept[name] = np.asarray(shown[name] if shown else distinct_entries(name, shape))
            for heading, part in parts.items():
                values = np.asarray(figures.get(heading, np.nan))
                part.append((values if values.shape == shape else np.full(shape, values))[keep])
        self = cls(title, (), {key: np.concatenate(part) for key, part in parts.items()}, notes)

        def list_names() -> tuple[str, ...]:
            return tuple(
                entry for name, keep in kept.items() for entry in _entry_names(name, keep, axes)
            )

        self._list_names = cache(list_names)  # they cost far more than the numbers, so they wait
        return self

    def __getitem__(self, heading: str) -> Array:
        return self.columns[heading]

    def row(self, name: str) -> dict[str, float]:
        if name not in self.names:
            raise KeyError(f"no row is named {name!r}; the first ones are {self.names[:5]}")
        place = self.names.index(name)
        return {heading: float(column[place]) for heading, column in self.columns.items()}

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("columns", "names", "notes", "title")}

    def to_frame(self, backend: str = "pandas") -> Any:
        """A "pandas" frame with the names as its index, or a "polars" one with a column "name"."""
        frame = make_frame({"name": list(self.names)} | self.columns, backend)
        return frame.set_index("name") if backend == "pandas" else frame

    def _text(self) -> tuple[list[list[str]], list[str]]:
        """The columns, each with its heading, and the lines below them."""
        shown, hidden = slice(MOST_ROWS_SHOWN), len(self.names) - MOST_ROWS_SHOWN
        spread = self.columns.get("sd", np.full(len(self.names), np.nan))[shown]
        table = [[key, *_cells(key, values[shown], spread)] for key, values in self.columns.items()]
        below = [f"... and {hidden} more rows"] * (hidden > 0) + list(self.notes)
        return [["", *self.names[shown]], *table], below

    def __repr__(self) -> str:
        table, below = self._text()
        widths = [max(map(len, column)) for column in table]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in zip(*table, strict=True)
        ]
        return "\n".join([self.title, *lines, *below])

    def _repr_html_(self) -> str:
        from html import escape

        def tagged(tag: str, texts: Iterable[str]) -> str:
            return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

        table, below = self._text()
        headings, *rows = zip(*table, strict=True)
        body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows)
        # The classes keep a notebook from reading $...$ in a label as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{tagged("caption", [self.title])}'
            f"<thead><tr>{tagged('th', headings)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tagged('p', below)}</div>"
        )
