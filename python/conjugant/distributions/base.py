"""What every distribution has."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar, Self, TypeVar

import numpy as np

from conjugant import _core
from conjugant._arguments import as_shape, random_key
from conjugant._memory import require_memory
from conjugant._storage import Stored, shallow_copy, show
from conjugant._typing import Array, ArrayLike, DataLike, Foreign, Names, Seed, Shape, Size, State
from conjugant.covariance import read_back
from conjugant.data.index import Index
from conjugant.data.names import as_names, listed
from conjugant.data.parameters import Labels, aligned_points

LOG_PI = 1.1447298858494002
LOG_TWO_PI = 1.8378770664093456

# Moments and quantiles compute both sides of an `np.where`, and may be infinite.
quiet = np.errstate(all="ignore")


def filled(value: ArrayLike, shape: Shape) -> Array:
    """An array of this shape that the caller may keep and change, or a NumPy scalar for ().

    What an object keeps is read-only, so an array that can be written is new, and is not copied.
    """
    if (
        type(value) is np.ndarray
        and value.shape == shape
        and value.flags.owndata
        and value.flags.writeable
    ):
        return value if shape else value[()]
    require_memory(math.prod(shape))
    result = np.empty(shape)
    result[...] = value
    return result[()]


def require_in_range(draws: Array, spare_df: Array) -> Array:
    """With next to no df, a matrix draw can overflow on the way, which leaves NaN in it."""
    if spare_df.min(initial=1) < 0.5 and np.isnan(draws).any():
        raise ValueError(
            f"df is only {spare_df.min():.3g} above its lower limit, and a draw lies beyond the"
            " range of float64"
        )
    return draws


class Parameter:
    """A read-only attribute that gives back a constructor's argument."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Parametrised | None, owner: type) -> Foreign:
        return self if instance is None else read_back(instance.arguments[self._name])

    def __set__(self, instance: object, value: object) -> None:
        raise AttributeError(f"{self._name} is read-only: make a new object instead")


class Parametrised(Stored):
    """An object that keeps its checked arguments by name."""

    __slots__ = ("_parameters",)
    _parameters: State

    @property
    def arguments(self) -> Mapping[str, Foreign]:
        """By name, in the forms that the constructor takes."""
        return MappingProxyType(self._parameters)

    def _state(self) -> State:
        return self._parameters


F = TypeVar("F", bound="Family")


class Family(Parametrised):
    """What distributions of one array and of pairs share: the labels of their axes."""

    __slots__ = ("_labels",)
    _labels: Labels | None
    _axes: ClassVar[str] = ""  # a letter for each event axis; those of a square matrix are the same

    @property
    def batch_shape(self) -> Shape:
        raise NotImplementedError

    def _labelled_shape(self) -> Shape:
        raise NotImplementedError

    @property
    def has_labels(self) -> bool:
        """Whether it has any labels or an index."""
        return self._labels is not None

    @property
    def labels(self) -> tuple[Names, ...]:
        """For each event axis, its names or None. They come from frames, series and fits."""
        return self._labels.axes if self._labels else (None,) * len(self._axes)

    @property
    def index(self) -> Foreign:
        """The labels along the last batch axis, or None."""
        return self._labels and self._labels.batch and self._labels.batch.labels

    def with_labels(self, *labels: Sequence[object] | None, index: Foreign = None) -> Self:
        """The same distribution with these labels, by which frames and series are then matched.

        Parameters
        ----------
        *labels : sequence or None
            For each event axis. Those of a square matrix may be given once.
        index : pandas.Index or array_like, optional
            For the last batch axis.
        """
        if self._labels is None and index is None and all(names is None for names in labels):
            return self
        axes = tuple(None if names is None else as_names(names) for names in labels)
        axes *= 2 if len(axes) == 1 and len(set(self._axes)) < len(self._axes) else 1
        shape = self._labelled_shape()
        if len(axes) != len(shape) or any(
            names is not None and len(names) != n for names, n in zip(axes, shape, strict=True)
        ):
            lengths = tuple(names and len(names) for names in axes)
            raise ValueError(f"the labels have lengths {lengths}, but the event has shape {shape}")
        if index is not None and not isinstance(index, Index):
            if (len(index),) != self.batch_shape[-1:]:
                raise ValueError(
                    f"index has {len(index)} labels, but the batch has shape {self.batch_shape}"
                )
            index = Index(
                index if hasattr(index, "get_indexer") else np.array(index), are_groups=False
            )
        return shallow_copy(self, _labels=Labels(axes, index) if any(axes) or index else None)

    def _passed_on(self, result: F, *labels: Names) -> F:
        """A distribution that is derived from this one, with its labels."""
        if self._labels is None and not any(labels):
            return result
        is_same = self._labels and self.batch_shape[-1:] == result.batch_shape[-1:]
        return result.with_labels(
            *labels, index=self._labels.batch if self._labels and is_same else None
        )

    def _of_entries(self, result: F) -> F:
        """A batch with the marginals of the entries, whose index is the last axis's labels."""
        names = self._labels and self._labels.axes[-1]
        return result.with_labels(index=names) if names else result

    def _points(self, x: DataLike, name: str = "x") -> Foreign:
        return x if self._labels is None else aligned_points(x, self._labels, name, self._axes)

    def _state(self) -> State:
        if self._labels is None:
            return self._parameters
        return self._parameters | {"labels": self._labels.axes, "index": self._labels.batch}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if "labels" not in state:
            return cls(**state)
        given = {name: value for name, value in state.items() if name not in ("labels", "index")}
        return cls(**given).with_labels(*state["labels"], index=state["index"])

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={show(value)}" for name, value in self._parameters.items())
        axes = [f"[{listed(names)}]" if names else "None" for names in self.labels]
        labels = (
            f".with_labels({', '.join(axes[: len(set(self._axes))])})" if any(self.labels) else ""
        )
        return f"{type(self).__name__}({given}){labels}"


class Distribution(Family):
    """A distribution of arrays, or a batch of such distributions.

    Batch axes lead and event axes trail. Parameters and points broadcast along the batch axes.
    """

    __slots__ = ("_kernel",)
    _kernel: _core.Kernel

    @property
    def batch_shape(self) -> Shape:
        """The broadcast shape of the parameters' batch axes."""
        return self._kernel.batch_shape()

    @property
    def event_shape(self) -> Shape:
        """The shape of one point."""
        return self._kernel.event_shape()

    def _labelled_shape(self) -> Shape:
        return self.event_shape

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at x: -inf outside the support, NaN where the point holds a NaN."""
        return self._kernel.logpdf(x if self._labels is None else self._points(x))

    def pdf(self, x: ArrayLike) -> Array:
        """The density at x."""
        return _core.exp(self._kernel.logpdf(x if self._labels is None else self._points(x)))

    def sample(self, size: Size = (), *, rng: Seed = None) -> Array:
        """Draws of shape (*size, *batch_shape, *event_shape).

        `rng` is anything that `numpy.random.default_rng` takes.
        """
        return self._kernel.sample(as_shape(size), random_key(rng))

    @quiet
    def mean(self) -> Array:
        """The mean: inf or NaN where it does not exist."""
        return self._entrywise(self._mean())

    @quiet
    def mode(self) -> Array:
        """The point of highest density: NaN where there is no single one."""
        return self._entrywise(self._mode())

    @quiet
    def variance(self) -> Array:
        """The variance of each entry: inf or NaN where it does not exist."""
        return self._entrywise(self._variance())

    @quiet
    def std(self) -> Array:
        """The standard deviation of each entry: inf or NaN where it does not exist."""
        return self._entrywise(self._std())

    @quiet
    def entropy(self) -> Array:
        """The differential entropy, in nats."""
        return filled(self._entropy(), self.batch_shape)

    def _entrywise(self, value: ArrayLike) -> Array:
        return filled(value, self.batch_shape + self.event_shape)

    # Each family gives these in any shape that broadcasts to the result's.

    def _mean(self) -> ArrayLike:
        raise NotImplementedError

    def _mode(self) -> ArrayLike:
        raise NotImplementedError

    def _variance(self) -> ArrayLike:
        raise NotImplementedError

    def _std(self) -> ArrayLike:
        """Families give their own where the variance may lie beyond the range of float64."""
        return np.sqrt(self._variance())

    def _entropy(self) -> ArrayLike:
        raise NotImplementedError
