"""The table that every `summary()` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from itertools import chain, compress, product, repeat
from typing import Self, TypeAlias

import numpy as np

from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Foreign, Mask, Names, Shape, State
from conjugant.data.frames import make_frame
from conjugant.data.index import Index, names_in

MOST_ROWS_SHOWN = 80

# For each parameter, the name and the labels (or None) of each of its event axes.
Axes: TypeAlias = dict[str, tuple[tuple[str, Names], ...]]
Figure: TypeAlias = "ArrayLike | Callable[[], Array]"


def interval_headings(prob: float) -> tuple[str, str]:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be strictly between 0 and 1, but is {prob}")
    return f"{50 * (1 - prob):g}%", f"{50 * (1 + prob):g}%"


def distinct_entries(name: str, shape: Shape, axes: Axes) -> Mask:
    """All entries of a parameter; if it is symmetric, those on and below the diagonal.

    A symmetric one says so by its axes, such as "response" and "other_response".
    """
    keep, own = np.ones(shape, dtype=bool), axes.get(name, ())
    if len(own) == 2 and own[1][0] == f"other_{own[0][0]}":
        keep &= np.tri(shape[-1], dtype=bool)
    return keep


def _labels(name: str, positions: list[Iterable[int]], axes: Axes, batch: Names) -> list[list[str]]:
    own = [batch, *(labels for _, labels in axes[name])] if name in axes else []
    pairs = zip(positions[::-1], chain(own[::-1], repeat(None)), strict=False)
    return [[labels[i] if labels else str(i) for i in each] for each, labels in pairs][::-1]


def entry_name(name: str, index: Iterable[int], axes: Axes, batch: Names = None) -> str:
    """`batch` holds the labels of the last batch axis."""
    labels = _labels(name, [[i] for i in index], axes, batch)
    return f"{name}[{', '.join(label for [label] in labels)}]" if labels else name


def _entry_names(name: str, keep: Mask, axes: Axes, batch: Names) -> list[str]:
    if keep.ndim == 0:
        return [name] * int(keep)
    entries = product(*_labels(name, [range(length) for length in keep.shape], axes, batch))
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

    __slots__ = ("_columns", "_list_names", "notes", "title")

    def __init__(
        self,
        title: str,
        names: Iterable[str],
        columns: Mapping[str, Array],
        notes: Iterable[str] = (),
    ) -> None:
        self.title, self.notes = title, tuple(notes)
        self._columns: dict[str, Array | Callable[[], Array]] = dict(columns)
        self._list_names: Callable[[], tuple[str, ...]] = partial(tuple, tuple(names))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the rows."""
        return self._list_names()

    @property
    def columns(self) -> dict[str, Array]:
        """By heading."""
        return {heading: self[heading] for heading in self._columns}

    @classmethod
    def of(
        cls,
        title: str,
        parameters: Mapping[str, Mapping[str, Figure]],
        axes: Axes,
        notes: Iterable[str] = (),
        shown: Mapping[str, Mask] | None = None,
        index: Index | None = None,
    ) -> Self:
        """From an array for each parameter and column, the first of which has its whole shape.

        The names, and figures that are given as functions, wait until they are first used.
        """
        shapes = {
            name: np.asarray(next(iter(figures.values()))).shape
            for name, figures in parameters.items()
        }
        kept = shown or {name: distinct_entries(name, shapes[name], axes) for name in parameters}

        def column(heading: str) -> Array:
            parts = []
            for name, figures in parameters.items():
                figure, shape = figures.get(heading, np.nan), shapes[name]
                values = np.asarray(figure() if callable(figure) else figure)
                parts.append(
                    (values if values.shape == shape else np.full(shape, values))[kept[name]]
                )
            return np.concatenate(parts)

        def list_names() -> tuple[str, ...]:
            batch = names_in(index)
            return tuple(
                entry
                for name in parameters
                for entry in _entry_names(name, np.asarray(kept[name]), axes, batch)
            )

        self = cls(title, (), {}, notes)
        for heading in dict.fromkeys(chain.from_iterable(parameters.values())):
            waits = any(callable(figures.get(heading)) for figures in parameters.values())
            self._columns[heading] = partial(column, heading) if waits else column(heading)
        self._list_names = cache(list_names)
        return self

    def __getitem__(self, heading: str) -> Array:
        if callable(column := self._columns[heading]):
            column = self._columns[heading] = column()
        return column

    def row(self, name: str) -> dict[str, float]:
        if name not in self.names:
            raise KeyError(f"no row is named {name!r}; the first ones are {self.names[:5]}")
        place = self.names.index(name)
        return {heading: float(column[place]) for heading, column in self.columns.items()}

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("columns", "names", "notes", "title")}

    def to_frame(self, backend: str = "pandas") -> Foreign:
        """A "pandas" frame with the names as its index, or a "polars" one with a column "name"."""
        frame = make_frame({"name": list(self.names)} | self.columns, backend)
        return frame.set_index("name") if backend == "pandas" else frame

    def _text(self) -> tuple[list[list[str]], list[str]]:
        """The columns, each with its heading, and the lines below them."""
        shown, hidden = slice(MOST_ROWS_SHOWN), len(self.names) - MOST_ROWS_SHOWN
        spread = self.columns.get("sd", np.full(len(self.names), np.nan))[shown]
        table = [[key, *_cells(key, values[shown], spread)] for key, values in self.columns.items()]
        below = [f"... and {hidden} more rows", *self.notes] if hidden > 0 else list(self.notes)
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
