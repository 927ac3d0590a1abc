"""The posterior after every row of a series."""

from __future__ import annotations

from typing import Self

from conjugant import _factors
from conjugant._typing import Array, BatchChange, BatchIndex, State
from conjugant.data.index import Index
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics, Steps
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Posterior
from conjugant.inference.filtering import densities, moments_after, running_densities
from conjugant.results.fit import Fit
from conjugant.results.history import plain, restored
from conjugant.results.setting import Setting


class Filtered(Fit):
    """A `Fit` whose last batch axis is the row. It computes each part when that is first used."""

    __slots__ = ("_data", "_forget", "_given", "_log_predictive", "_moments", "_steps", "_window")
    _moments: Moments

    def __init__(self, setting: Setting, data: Data, window: int | None, forget: float) -> None:
        """The data must be its own copy."""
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
        """The filter of the same rows under another joint prior, or with None the vague one."""
        return type(self)(
            self._setting_under(self._given, prior), self._data, self._window, self._forget
        )

    @property
    def log_predictive(self) -> Array:
        """Each row's log-density under the posterior before it, after that has been discounted.

        It is NaN while that posterior is improper, and 0 for a missing row.
        """
        if self._log_predictive is None:
            prior, (rows, origin, _) = self._setting.prior, self._steps
            keeps_all = self._window is None and self._forget == 1 and rows.counts is None
            if keeps_all and origin is None and prior.is_direct and rows.y.size:
                self._log_predictive = running_densities(prior, rows)
            else:
                self._log_predictive = densities(
                    self._setting, self._steps, self._moments, self._forget
                )
            self._log_predictive.flags.writeable = False
        return self._log_predictive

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
