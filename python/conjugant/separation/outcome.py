"""What either model hands over to the results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from conjugant._storage import StoredRecord
from conjugant._typing import Array, ArrayLike, Positions
from conjugant.results.summary import Axes
from conjugant.separation.blocks import in_blocks
from conjugant.separation.recording import Samples, Sensors
from conjugant.separation.sources import SourcePrior


@dataclass(frozen=True, eq=False, repr=False)
class Separator(StoredRecord):
    """A fitted model that finds the sources in any recording from the same sensors."""

    sensors: Sensors
    echoes: ClassVar[bool]

    def axes(self) -> Axes:
        """Of the model's parameters."""
        raise NotImplementedError

    def source_prior(self) -> SourcePrior | None:
        raise NotImplementedError

    def unmixing(self) -> Array:
        raise NotImplementedError

    def sources_of(self, samples: Samples, reference: ArrayLike | None) -> Array:
        """Their posterior mean, (n, n_sources)."""
        raise NotImplementedError

    def stream(self, samples: Samples, rate: float) -> Iterator[Array]:
        """The sources of a long recording of sound, a block at a time."""
        return in_blocks(samples, rate, lambda x, _: self.sources_of(Samples(x), None), None)

    def without(self, samples: Samples, chosen: Positions, reference: ArrayLike | None) -> Array:
        """The recording, less what these sources add to each sensor."""
        raise NotImplementedError


@dataclass(frozen=True)
class Outcome:
    """All in the user's units. For a point estimate, `values` has no (chain, draw) axes."""

    separator: Separator
    values: dict[str, Array]
    sources: Array
    noise: str  # the name of its form
    notes: Sequence[str]
    scores: dict[int, float] | None  # of each number of sources
    # Of a point estimate:
    method: str = ""
    # Of draws:
    sources_sd: Array | None = None
    modes: Sequence[Sequence[int]] = ()
    problems: Sequence[str] = ()
    widening: float = 1.0


def count_note(scores: dict[int, float], digits: int) -> str:
    count = max(scores, key=scores.__getitem__)
    listed = ", ".join(f"{k}: {score:.{digits}f}" for k, score in scores.items())
    return f"Chose {count} sources, from the scores {listed}."
