"""The draws of a model of rows, which can predict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conjugant._storage import rebuilt
from conjugant._typing import Array, ArrayLike, DataLike, Seed, State
from conjugant.data.contrasts import read_contrasts
from conjugant.data.inputs import Inputs, table
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics
from conjugant.inference import pointwise
from conjugant.inference.arguments import INDEPENDENT
from conjugant.inference.forecast import simulate_paths
from conjugant.inference.simulation import draw_further_rows, draw_rows
from conjugant.results.draws import Draws, Observed
from conjugant.results.history import MOST_VALUES_KEPT
from conjugant.results.setting import Setting


class ModelDraws(Draws):
    """`Draws` that know their model and data."""

    __slots__ = ("_data", "_log_evidence", "_setting", "_statistics", "_ties")
    _setting: Setting
    _statistics: Statistics
    _log_evidence: Array | None
    _data: Data | None  # a copy if it is small or has missing values, else a reference
    _ties: Array | None  # as in `Imputed`

    def _internal(self, values: Mapping[str, Array] | None = None) -> dict[str, Array]:
        return self._setting.view.internal(self._values if values is None else values)

    def log_evidence(self) -> Array:
        """The log marginal likelihood, where the prior is proper and the draws are independent."""
        if self._log_evidence is None:
            raise ValueError(
                "the evidence needs a proper prior and a posterior that is exact, given rho"
            )
        return self._log_evidence

    def contrast(self, contrasts: object) -> Array:
        """Draws of linear combinations of the coefficients' rows, written as for `Fit.contrast`.

        Returns
        -------
        ndarray, (chain, draw, *batch, contrasts, responses)
            In a model of means, without the last axis.
        """
        name = self._setting.view.location
        if not (axes := self._axes[name]):
            raise TypeError(f"contrasts are for a {name} with several entries")
        values = self._values[name] if len(axes) == 2 else self._values[name][..., None]
        weights, shift, _ = read_contrasts(contrasts, values.shape[-2], axes[0][1], False)
        result: Array = weights @ values + shift[:, None]
        return result if len(axes) == 2 else result[..., 0]

    def predictive(
        self,
        X_new: DataLike = None,
        *,
        size: int | None = None,
        groups: ArrayLike | None = None,
        row_variance: ArrayLike | None = None,
        rng: Seed = None,
    ) -> Array:
        """A joint draw of new rows for each posterior draw: (chain, draw, *batch, r, p).

        The other arguments are those of `Fit.predictive`.
        """
        setting = self._setting
        new, has_axis = setting.read_new(X_new, size, groups, row_variance, self._statistics)
        if new.rows.weights is None:
            y = draw_further_rows(setting, self._internal(), self._statistics, self._ties, new, rng)
        else:
            alone = rebuilt(setting, spec=replace(setting.spec, dependence=INDEPENDENT))
            y = draw_rows(alone, self._internal(), new, rng)
        return setting.view.responses(y if has_axis else y[..., 0, :])

    def _own_data(self) -> Data | None:
        """Unless it has been edited, or has been left out of a pickle."""
        data, setting = self._data, self._setting
        if data is None or data.rows.size <= MOST_VALUES_KEPT or "missing" in self._values:
            return data
        now, rho = setting.dependence.summarise(data), setting.typical_rho
        return data if now.moments_at(rho).agrees_with(self._statistics.moments_at(rho)) else None

    def log_likelihood(
        self,
        X: DataLike = None,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        axis: int | None = None,
    ) -> Array:
        """Each row's log-density under each draw, given the other rows: (chain, draw, n).

        The draws refer to their data. After a pickle, or if large data has since been edited, it
        must be given again as it was to `sample`.
        """
        values, inputs = (
            self._internal(),
            Inputs(X, table(X, Y, data), weights, counts, groups, None, axis),
        )
        if values["cov"].ndim > 4:
            raise ValueError("the pointwise log-likelihood is for one data set, not for a batch")
        if X is None and any(option is not None for option in inputs[:7]):
            raise TypeError("log_likelihood takes its options only together with the rows")
        if (read := self._own_data() if X is None else self._setting.read(inputs, None)) is None:
            raise ValueError("these draws no longer have their rows: use log_likelihood(X, Y)")
        if np.isnan(read.rows.counted_only(read.rows.y)).sum() != (
            values["missing"].shape[-1] if "missing" in values else 0
        ):
            raise ValueError("the data must miss the same responses as that of `sample`")
        return pointwise.of_rows(self._setting, read, values)

    def forecast(self, history: object, steps: int, *, rng: Seed = None) -> Array:
        """A path for each draw, (chain, draw, *batch, steps, p), as in `Fit.forecast`."""
        setting, values = self._setting, self._internal()
        history, rng = setting.read_history(history, self._statistics), np.random.default_rng(rng)
        return simulate_paths(setting.prior, values, values["cov"].shape[:-2], history, steps, rng)

    def _observed(self) -> Observed | None:
        if (data := self._own_data()) is None:
            return None
        setting, batch = self._setting, self._internal()["cov"].shape[2:-2]

        def replicate(values: Mapping[str, Array], rng: Seed) -> Array:
            return setting.view.responses(draw_rows(setting, self._internal(values), data, rng))

        y = setting.view.responses(np.broadcast_to(data.rows.y, batch + data.rows.y.shape[-2:]))
        axes = (("response", setting.response_names),) if y.ndim > len(batch) + 1 else ()
        return Observed(y, axes, data.index, replicate)

    def _state(self) -> State:
        names = ("setting", "statistics", "log_evidence", "ties")
        return (
            super()._state() | {name: getattr(self, f"_{name}") for name in names} | {"data": None}
        )
