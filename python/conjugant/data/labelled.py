"""An array that has kept the labels with which it came."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant._storage import Stored, show
from conjugant._typing import Array, Foreign, Names, State
from conjugant.data.index import Index


class Labelled(Stored):
    """An array with the names of its last axes, and the pandas index of the axis before them."""

    __slots__ = ("index", "labels", "values")

    def __init__(self, values: Array, labels: tuple[Names, ...], index: object = None) -> None:
        self.values, self.labels, self.index = values, labels, index

    def __array__(self, dtype: Foreign = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def _state(self) -> State:
        return {"values": self.values, "labels": self.labels, "index": Index.of(self.index)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["values"], state["labels"], state["index"] and state["index"].labels)

    def __repr__(self) -> str:
        return show(self.values)
