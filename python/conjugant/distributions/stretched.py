"""A batch of normal or t vectors whose scale matrices are multiples of one, as predictives are."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conjugant._arguments import as_real, broadcast_batches
from conjugant._core import Factor
from conjugant._typing import Array, ArrayLike, Shape
from conjugant.covariance import wrap
from conjugant.distributions.scalar import standardized

if TYPE_CHECKING:
    from conjugant.distributions.elliptical import VectorElliptical


class StretchedKernel:
    """Stands in for the core's kernel of loc + stretch · Z, with no matrix for each item."""

    def __init__(
        self,
        family: type[VectorElliptical],
        df: tuple[Array, ...],
        loc: Array,
        scale: Factor,
        stretch: Array,
    ) -> None:
        """Z is of this family, with the location 0 and this scale. stretch is (..., 1)."""
        self.family, self.df, self.loc, self.scale, self.stretch = family, df, loc, scale, stretch
        self.shape = np.broadcast(loc, stretch).shape

    @cached_property
    def standard(self) -> VectorElliptical:
        return self.family(*self.df, np.zeros(self.shape), wrap(self.scale))  # type: ignore[call-arg]

    def batch_shape(self) -> Shape:
        return self.shape[:-1]

    def event_shape(self) -> Shape:
        return self.shape[-1:]

    def logpdf(self, x: ArrayLike) -> Array:
        points = as_real(x, "x")
        if points.shape[-1:] != self.event_shape():
            return self.standard.logpdf(points)  # for its error
        broadcast_batches(x=points.shape[:-1], distribution=self.batch_shape())
        with np.errstate(over="ignore", under="ignore"):
            z = standardized(points, self.loc, self.stretch)
        result: Array = self.standard.logpdf(z) - z.shape[-1] * np.log(self.stretch[..., 0])
        return result

    def sample(self, size: Shape, key: int) -> Array:
        draws = self.standard._kernel.sample(size, key)  # noqa: SLF001 - it stands in for one
        draws *= self.stretch
        draws += self.loc
        return draws
