"""What every distribution has."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from conjugant import _core
from conjugant._arguments import as_shape, random_key
from conjugant._memory import require_memory
from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Seed, Shape, Size
from conjugant.covariance import read_back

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

    def __get__(self, instance: Parametrised | None, owner: type) -> Any:
        return self if instance is None else read_back(instance._parameters[self._name])

    def __set__(self, instance: object, value: object) -> None:
        raise AttributeError(f"{self._name} is read-only: make a new object instead")


class Parametrised(Stored):
    """An object that keeps its checked arguments by name."""

    __slots__ = ("_parameters",)
    _parameters: dict[str, Any]

    def _state(self) -> dict[str, Any]:
        return self._parameters


class Distribution(Parametrised):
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

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density at x: -inf outside the support, NaN where the point holds a NaN."""
        return self._kernel.logpdf(x)

    def pdf(self, x: ArrayLike) -> Array:
        """The density at x."""
        return _core.exp(self._kernel.logpdf(x))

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

    def _entropy(self) -> ArrayLike:
        raise NotImplementedError
