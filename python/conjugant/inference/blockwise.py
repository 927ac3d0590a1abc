"""Work on many draws, a block at a time, so that its memory is that of its results."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from conjugant._memory import require_memory
from conjugant._typing import Array

WORKING_VALUES = 2**18  # in one array of a block


def by_blocks_of_draws(
    compute: Callable[[slice], dict[str, Array]], draws: int, values_per_draw: float, least: int = 1
) -> dict[str, Array]:
    """Joins the arrays (chain, draw, ...) that `compute` gives for slices of the draws.

    `values_per_draw` is the size of its largest working array, for one draw of all the chains.
    A block has at least `least` draws, for work that each block repeats.
    """
    step = max(int(WORKING_VALUES / max(values_per_draw, 1)), least, 1)
    if step >= draws:
        return compute(slice(None))
    results: dict[str, Array] = {}
    for first in range(0, draws, step):
        block = slice(first, first + step)
        for name, part in compute(block).items():
            if name not in results:
                require_memory(part.size / step * draws)
                results[name] = np.empty((len(part), draws, *part.shape[2:]))
            results[name][:, block] = part
    return results
