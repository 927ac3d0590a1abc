"""Type aliases. They are strings, so that importing them loads nothing."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    import numpy as np
    import numpy.typing as npt

Array: TypeAlias = "npt.NDArray[Any]"  # float64; a result without axes is a NumPy scalar
ArrayLike: TypeAlias = "npt.ArrayLike"
Mask: TypeAlias = "npt.NDArray[np.bool_]"
Positions: TypeAlias = "npt.NDArray[np.intp]"
Selection: TypeAlias = "npt.ArrayLike | slice"
Shape: TypeAlias = tuple[int, ...]
Size: TypeAlias = "int | np.integer[Any] | Sequence[int]"
Seed: TypeAlias = (
    "int | np.integer[Any] | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator"
    " | np.random.Generator | None"
)
Names: TypeAlias = tuple[str, ...] | None  # the labels along one axis
BatchIndex: TypeAlias = "tuple[npt.NDArray[np.intp] | np.intp | int, ...]"  # positions by axis
# Changes the batch axes of an array, given the number of its event axes.
BatchChange: TypeAlias = "Callable[[Array, int], Array]"
State: TypeAlias = dict[str, Any]  # what a pickle holds of an object
DataLike: TypeAlias = object  # an array, a frame, a series, a dict or a formula: `data` reads it
# An object of an optional library, such as a data frame, where its own methods are called.
Foreign: TypeAlias = Any
