"""Type aliases. They are strings, so that importing them loads nothing."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from collections.abc import Sequence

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
