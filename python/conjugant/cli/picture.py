"""The picture of a separation, which is gathered as the blocks pass."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from conjugant._typing import Array

MOST_STEPS = 2000


class Outline:
    """The least and greatest value of some signals of n rows, in each step of time."""

    def __init__(self, n: int, signals: int) -> None:
        self.rows = 0  # so far
        self._step = -(-n // MOST_STEPS)
        self._high = np.full((-(-n // self._step), signals), -np.inf)
        self._low = -self._high

    def add(self, block: Array) -> None:
        """The next rows."""
        starts = np.maximum(np.arange(-(self.rows % self._step), len(block), self._step), 0)
        steps = self.rows // self._step + np.arange(len(starts))
        self._low[steps] = np.minimum(self._low[steps], np.minimum.reduceat(block, starts))
        self._high[steps] = np.maximum(self._high[steps], np.maximum.reduceat(block, starts))
        self.rows += len(block)

    def draw(self, path: Path, title: str, labels: Sequence[str], rate: float) -> None:
        """The first signal in grey, above the others, all on one scale."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(10, 0.7 + 1.3 * len(labels)), layout="constrained")
        axes = figure.subplots(len(labels), sharex=True, sharey=True)
        seconds = np.arange(len(self._low)) * self._step / rate
        for k, (own, label) in enumerate(zip(axes, labels, strict=True)):
            colour = f"C{k - 1}" if k else "0.35"
            own.fill_between(seconds, self._low[:, k], self._high[:, k], color=colour, lw=0.4)
            own.set_ylabel(label)
        axes[0].set_title(title, parse_math=False)
        axes[-1].set(xlabel="seconds", xlim=(0, self.rows / rate))
        figure.savefig(path, dpi=110)
