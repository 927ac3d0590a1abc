"""A batch of normal or t vectors whose scale matrices are multiples of one, as predictives are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from conjugant._arguments import as_real, broadcast_batches
from conjugant._typing import Array, ArrayLike, Shape

if TYPE_CHECKING:
    from conjugant.distributions.elliptical import VectorElliptical


class StretchedKernel:
    """Stands in for the core's kernel of loc + stretch · Z, with no matrix for each item."""

    def __init__(self, standard: VectorElliptical, loc: Array, stretch: Array) -> None:
        """`standard` is Z, with location 0 and the whole batch shape. stretch is (..., 1)."""
        self.standard, self.loc, self.stretch = standard, loc, stretch

    def batch_shape(self) -> Shape:
        return self.standard.batch_shape

    def event_shape(self) -> Shape:
        return self.standard.event_shape

    def logpdf(self, x: ArrayLike) -> Array:
        points = as_real(x, "x")
        if points.shape[-1:] != self.event_shape():
            return self.standard.logpdf(points)  # for its error
        broadcast_batches(x=points.shape[:-1], distribution=self.batch_shape())
        with np.errstate(over="ignore"):
            z = (points - self.loc) / self.stretch
        result: Array = self.standard.logpdf(z) - z.shape[-1] * np.log(self.stretch[..., 0])
        return result

    def sample(self, size: Shape, key: int) -> Array:
        draws = self.standard._kernel.sample(size, key)
        draws *= self.stretch
        draws += self.loc
        return draws
