"""How long chains run."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant._arguments import random_key, whole_number
from conjugant._typing import Seed
from conjugant.inference.progress import Progress


class Schedule(Progress):
    """The core's `Schedule`. The core calls `report` with the number of sweeps done."""

    def __init__(
        self, draws: int, chains: int, warmup: int, thin: int, progress: bool | None, rng: Seed
    ) -> None:
        self.draws, self.chains = whole_number(draws, "draws", 1), whole_number(chains, "chains", 1)
        self.warmup, self.thin = whole_number(warmup, "warmup"), whole_number(thin, "thin", 1)
        self.sweeps = self.warmup + self.draws * self.thin
        super().__init__(self.chains * self.sweeps, "sweep", progress)
        if self.total >= 2**50:
            raise ValueError(f"{self.total:.3g} sweeps would never end; ask for fewer")
        self.rng = np.random.default_rng(rng)
        self.key = random_key(self.rng)

    def quiet_repeat(self) -> Self:
        """The same run with other random numbers, and without a bar."""
        return type(self)(self.draws, self.chains, self.warmup, self.thin, False, self.rng)

    def thinned(self, thin: int) -> Self:
        """The same run with other random numbers, and so many sweeps a draw."""
        return type(self)(self.draws, self.chains, self.warmup, thin, self.wanted, self.rng)

    @classmethod
    def for_modes(cls, starts: int, sweeps: int) -> Self:
        return cls(1, starts, sweeps, 1, False, 0)
