"""Work on a long recording, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from conjugant._memory import require_memory
from conjugant._typing import Array
from conjugant.inference.progress import Progress
from conjugant.separation.recording import Samples

# In seconds: a block, the context on each side of it, and the fade from the block before.
BLOCK, MARGIN, FADE = 24.0, 1.0, 0.05

# From rows of X, and the number of the first of them, to as many rows of results.
Work = Callable[[Array, int], Array]


def in_blocks(samples: Samples, rate: float, work: Work, progress: bool | None) -> Iterator[Array]:
    """The results for successive rows, which together are all the rows."""
    n, margin = len(samples), round(MARGIN * rate)
    edges = np.linspace(0, n, max(round(n / (BLOCK * rate)), 1) + 1).astype(int).tolist()
    overhang: Array | None = None  # of the block before
    with Progress(round(n / rate), "s", progress) as bar:
        for start, stop in pairwise(edges):
            first = max(start - margin, 0)
            result = work(samples.read(first, min(stop + margin, n)), first)
            own = result[start - first : stop - first]
            if overhang is not None:
                fade = np.linspace(1, 0, len(overhang))[:, None]
                own[: len(fade)] += fade * (overhang - own[: len(fade)])
            overhang = result[stop - first :][: round(FADE * rate)].copy()
            bar.report(round(stop / rate))
            yield own


def gathered(blocks: Iterator[Array], n: int, width: int) -> Array:
    """The blocks as one (n, width) array."""
    require_memory(float(n) * width)
    result, start = np.empty((n, width)), 0
    for block in blocks:
        result[start : start + len(block)] = block
        start += len(block)
    return result
