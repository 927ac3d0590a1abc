"""How long chains run, and the progress bar that shows it."""

from __future__ import annotations

import sys
import time
from typing import Any, Self

import numpy as np

from conjugant._arguments import random_key, whole_number
from conjugant._typing import Seed

PATIENCE = 2.0  # seconds before a bar appears on its own


class Schedule:
    """The core's `Schedule`. As a context manager, it closes its bar."""

    def __init__(
        self, draws: int, chains: int, warmup: int, thin: int, progress: bool | None, rng: Seed
    ) -> None:
        self.draws, self.chains = whole_number(draws, "draws", 1), whole_number(chains, "chains", 1)
        self.warmup, self.thin = whole_number(warmup, "warmup"), whole_number(thin, "thin", 1)
        self.sweeps = self.warmup + self.draws * self.thin
        self.total = self.chains * self.sweeps
        if self.total >= 2**50:
            raise ValueError(f"{self.total:.3g} sweeps would never end; ask for fewer")
        self.rng = np.random.default_rng(rng)
        self.key = random_key(self.rng)
        self._progress, self._start = progress, time.monotonic()
        self._bar: Any = None

    @classmethod
    def for_modes(cls, starts: int, sweeps: int) -> Self:
        return cls(1, starts, sweeps, 1, False, 0)

    def report(self, done: int) -> None:
        """The core calls this with the number of sweeps done."""
        is_long = self._progress is None and time.monotonic() - self._start > PATIENCE
        if self._bar is None and (self._progress or is_long):
            from tqdm import tqdm

            # Unasked, it shows only where someone watches: in a terminal or a notebook.
            watched = self._progress or "ipykernel" in sys.modules
            self._bar = tqdm(
                total=self.total, initial=done, unit="sweep", disable=False if watched else None
            )
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        self.report(0)
        return self

    def __exit__(self, error_type: type | None, *details: Any) -> None:
        if self._bar is not None:
            if error_type is None:
                self.report(self.total)
            self._bar.close()
            self._bar = None
