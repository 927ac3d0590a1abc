"""The posterior after every row of a series."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _factors
from conjugant._storage import rebuilt
from conjugant._typing import Array, BatchChange, BatchIndex, Seed, Shape, State
from conjugant.data.index import Index
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics, Steps
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Posterior
from conjugant.inference.arguments import require_joint
from conjugant.inference.filtering import densities, moments_after
from conjugant.inference.forecast import pasts_of
from conjugant.results.fit import Fit
from conjugant.results.history import plain, restored
from conjugant.results.setting import Setting


class Filtered(Fit):
    """A `Fit` whose last batch axis is the row. It computes each part when that is first used."""

    __slots__ = ("_data", "_forget", "_given", "_log_predictive", "_moments", "_steps", "_window")
    _moments: Moments

    def __init__(self, setting: Setting, data: Data, window: int | None, forget: float) -> None:
        """The data must be its own copy."""
        setting = setting.forgetting(forget).having_seen(data.rows)
        self._given, self._setting = setting, setting.map_batch(_factors.with_axis)
        self._data, self._window, self._forget = data, window, float(forget)
        self._index, self._history, self._solved = Index.of(data.index), None, None
        self._steps: Steps = setting.dependence.steps(data)
        self._log_predictive: Array | None = None
        if window is not None and self._steps.origin is not None and self._steps.starts is None:
            raise ValueError("a window on Markov rows needs one series, without missing rows")

    def __getattr__(self, name: str) -> Moments | Statistics:
        if name == "_moments":
            self._moments = moments_after(self._steps, self._window, self._forget)
            return self._moments
        if name == "_statistics":
            self._statistics = self._after(lambda array, _: array)
            return self._statistics
        raise AttributeError(f"'Filtered' object has no attribute {name!r}")

    def _after(self, change: BatchChange) -> Statistics:
        return self._given.dependence.after_steps(self._data, self._moments, change)

    def _setting_of(self, index: BatchIndex, batch: Shape) -> Setting:
        setting, rows = super()._setting_of(index, batch), np.ravel(index[-1])
        return (
            rebuilt(setting, has_origins=True)
            if setting.is_lagged and (rows != rows[:1]).any()
            else setting
        )

    def _selected(self, index: BatchIndex) -> Statistics:
        return self._after(_factors.selection(index, self.batch_shape))

    @property
    def posterior(self) -> Posterior:
        if self._solved is None:
            self._solved = self._setting.posterior(self._moments)
        return self._solved

    @property
    def _has_scatter(self) -> bool:
        return True

    def log_evidence(self) -> Array:
        """The log marginal likelihood of the rows behind each item. It needs a proper prior."""
        self.posterior.require_proper()
        return super().log_evidence()

    def with_prior(self, prior: ConjugatePrior | None) -> Self:
        """The filter of the same rows under another joint prior, or with None the default one."""
        return type(self)(
            self._given.with_prior(require_joint(prior)), self._data, self._window, self._forget
        )

    @property
    def log_predictive(self) -> Array:
        """Each row's log-density under the posterior before it, after that has been discounted.

        It is NaN while that posterior is improper, and 0 for a missing row.
        """
        if self._log_predictive is None:
            self._log_predictive = densities(self._setting, self._steps, self._window, self._forget)
            self._log_predictive.flags.writeable = False
        return self._log_predictive

    def own_rows(self) -> Data:
        return self._data

    def forecast(
        self, history: object, steps: int, *, draws: int = 1000, rng: Seed = None
    ) -> Array:
        """Paths (draws, *batch_shape, steps, p), each from the rows up to its own origin.

        They are NaN from an improper posterior or a missing row. `history` is read only if it has
        an axis for the origins.
        """
        rows, batch = self._data.rows, self.batch_shape
        given = self._setting.read_responses(history, "history")
        if np.ndim(given) > len(batch) + 1 or not self._setting.is_lagged:
            return super().forecast(history, steps, draws=draws, rng=rng)
        usable, pasts = self.proper & (rows.counts is None or rows.counts > 0), pasts_of(rows)
        pasts = np.broadcast_to(pasts, batch + pasts.shape[-2:])[usable]
        found = self.select(usable).forecast(pasts, steps, draws=draws, rng=rng)
        paths = np.full((len(found), *batch, *found.shape[-2:]), np.nan)
        paths[:, usable] = found
        return paths

    def _state(self) -> State:
        return {
            "setting": self._given,
            "data": plain(self._data),
            "window": self._window,
            "forget": self._forget,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        setting = state["setting"]
        return cls(
            setting, restored(state["data"], setting.wording), state["window"], state["forget"]
        )
