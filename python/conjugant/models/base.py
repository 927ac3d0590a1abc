"""The verbs of every Normal model. A model itself is only a spec, a reader and a view."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from conjugant._arguments import as_shape, whole_number
from conjugant._typing import Array, ArrayLike, DataLike, Foreign, Names, Seed, Size
from conjugant._warnings import warn
from conjugant.data.blocks import Blocks
from conjugant.data.columns import Columns
from conjugant.data.index import names_in
from conjugant.data.inputs import Inputs, table
from conjugant.data.parameters import matched_parameters
from conjugant.data.readers import Reader
from conjugant.data.rows import Data, Rows
from conjugant.dependence.independent import Independent
from conjugant.distributions.base import Parametrised
from conjugant.engine import shrinkage
from conjugant.engine.moments import Moments
from conjugant.inference import sampling
from conjugant.inference.filtering import own_copy
from conjugant.inference.plan import plan
from conjugant.inference.schedule import Schedule
from conjugant.inference.simulation import draw_parameters, draw_rows
from conjugant.inference.spec import Spec
from conjugant.inference.tally import Tally, check_forget, tally_of_blocks
from conjugant.models.naming import batch_index, missing_names, starts_of
from conjugant.results.diagnostics import find_problems
from conjugant.results.draws import INDEPENDENT, Draws
from conjugant.results.filtering import Filtered
from conjugant.results.fit import Fit
from conjugant.results.history import MOST_VALUES_KEPT
from conjugant.results.model_draws import ModelDraws
from conjugant.results.predictive import predictive_of
from conjugant.results.result import Estimate
from conjugant.results.setting import Setting
from conjugant.results.view import View

MOST_SETTINGS_KEPT = 8


class Model(Parametrised):
    """Y = X B + E, where E ~ MatrixNormal(0, row_cov, Σ).

    The data of every verb is (X, Y) or (formula, frame) for a regression, and X alone for the other
    models.
    """

    __slots__ = ("_reader", "_settings", "_spec")
    _view: ClassVar[View] = View()
    _fit_type: ClassVar[type[Fit]] = Fit

    def _set(self, spec: Spec, reader: Reader, **parameters: object) -> None:
        plan(spec)  # which refuses what no method can do
        self._spec, self._reader, self._parameters = spec, reader, parameters
        self._settings: dict[tuple[int, int, Names, Names], Setting] = {}

    def _new_setting(self, reader: Reader, q: int, p: int) -> Setting:
        return Setting.of(self._spec, reader, self._view, q, p)

    def _setting(self, reader: Reader, q: int, p: int) -> Setting:
        """For data of these widths, whose names the reader has learnt."""
        columns = reader.columns
        if type(columns) is not Columns:
            return self._new_setting(reader, q, p)
        key = q, p, columns.predictors, columns.responses
        if (setting := self._settings.get(key)) is None:
            if len(self._settings) >= MOST_SETTINGS_KEPT:
                self._settings = {}
            setting = self._settings[key] = self._new_setting(reader, q, p)
        return setting

    def _learnt(self, inputs: Inputs) -> tuple[Reader, Inputs]:
        if inputs.groups is None and (column := self._spec.dependence.group_column):
            inputs = inputs._replace(groups=column)
        return (self._reader, inputs) if inputs.are_plain else self._reader.learnt(inputs)

    def _read(self, reader: Reader, inputs: Inputs) -> tuple[Setting, Data]:
        data = reader.read(inputs)
        setting = self._setting(reader, *reader.widths(data.rows))
        return setting, setting.dependence.checked(data, None)

    def update(
        self,
        X: DataLike,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        forget: float = 1.0,
        groups: ArrayLike | None = None,
        by: ArrayLike | None = None,
        axis: int | None = None,
    ) -> Fit:
        """The exact posterior. Leading axes of the data give a batch of fits.

        Parameters
        ----------
        data : frame, optional
            That of a formula, if it is not the second argument.
        weights : array_like, (..., n), or str, optional
            A row of weight w has covariance Σ/w, and still adds 1 to the degrees of freedom. Here
            and below, a string names a column of the data.
        counts : array_like, (..., n), or str, optional
            How often each row occurs. 0 leaves it out, whatever it holds.
        forget : float
            Before each row, all earlier data is discounted by this factor. The prior never is.
            The fit's own `update` carries on with it.
        groups : array_like, (n,), or str, optional
            The rows' groups under `Markov` or `Intraclass`, in place of its own.
        by : array_like, (n,), str or list of str, optional
            Gives each group of rows its own fit, along a last batch axis. `fit.index` holds the
            sorted groups.
        axis : int, optional
            For `NormalModel`, the axis of x that holds the observations.

        Returns
        -------
        Fit
        """
        if forget != 1:
            check_forget(forget, self._spec.dependence)
        reader, inputs = self._learnt(
            Inputs(X, table(X, Y, data), weights, counts, groups, by, axis)
        )
        if reader.is_lazy(inputs):
            blocks = Blocks(inputs, reader.data_axes)
            setting = self._setting(reader, *reader.widths(reader.read(blocks.no_rows()).rows))
            setting.require_exact()
            tally = tally_of_blocks(blocks, reader.read, setting.dependence, None, forget)
            return Fit(
                setting.forgetting(forget),
                tally.statistics,
                batch_index(setting, None, tally.groups),
            )
        setting, read = self._read(reader, inputs)
        setting.require_exact()
        statistics, labels, _ = Tally.of(setting.dependence, read, forget)
        index = batch_index(setting, read, labels)
        if forget == 1:
            return self._fit_type(setting, statistics, index, (read,))
        return self._fit_type(setting.forgetting(forget).having_seen(read.rows), statistics, index)

    def _from_summary(self, n: ArrayLike, mean: object, scatter: object, p: int | None) -> Fit:
        """Of the columns [X Y], whose last p are the responses. With None, all of them are."""
        self._spec.dependence.require_independent("summary statistics")
        (n, mean, scatter), names, labels_of_batch = matched_parameters(
            n=(n, ""), mean=(mean, "r"), scatter=(scatter, "rr")
        )
        moments = Moments.of_summary(n, mean, scatter)
        size, labels = moments.width - 1, names.get("r")
        if p is not None and p > size:
            raise ValueError(f"responses must say how many of the {size} columns belong to Y")
        q = 0 if p is None else size - p
        reader = (
            replace(self._reader, columns=Columns(labels[:q] or None, labels[q:]))
            if labels
            else self._reader
        )
        setting = self._setting(reader, q, size - q)
        setting.require_exact("the rows, with `sample`")
        if scatter is None and (q or not setting.is_known("cov")):
            raise TypeError(
                "scatter is needed, unless the covariance is known and there are no predictors"
            )
        outline = Data(Rows.of_responses(moments.packed), batch_index=labels_of_batch)
        return Fit(
            setting,
            Independent(moments.packed, scatter is not None),
            batch_index(setting, outline, None),
        )

    def sample(
        self,
        X: DataLike,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        draws: int = 1000,
        chains: int = 4,
        warmup: int = 250,
        thin: int = 1,
        init: Mapping[str, ArrayLike] | Estimate | None = None,
        progress: bool | None = None,
        rng: Seed = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        by: ArrayLike | None = None,
        axis: int | None = None,
    ) -> ModelDraws:
        """Posterior draws: independent where the posterior is exact, else by Gibbs sampling.

        A NaN response is missing. Its draws are `["missing"]`, in the order of `np.isnan(Y)`.

        Parameters
        ----------
        draws, chains : int
            Each parameter's draws have the shape (chains, draws, *batch, ...).
        warmup, thin : int
            Sweeps that a chain discards at its start, and sweeps for each draw that it keeps.
        init : dict or Estimate, optional
            Starting values by name, which may have a leading axis of chains.
        progress : bool, optional
            By default a bar appears in a terminal or a notebook after two seconds.
        weights, counts, groups, by, axis
            As for `update`.

        Returns
        -------
        Draws
        """
        setting, read = self._read(
            *self._learnt(Inputs(X, table(X, Y, data), weights, counts, groups, by, axis))
        )
        schedule = Schedule(draws, chains, warmup, thin, progress, rng)
        run = sampling.sample(setting, read, schedule, starts_of(setting, init))
        index, axes = batch_index(setting, read, run.tally and run.tally.groups), setting.axes
        if "rho" in run.values:
            axes["rho"] = ()
        leading = (schedule.chains, schedule.draws, *run.batch)
        if "missing" in run.values:
            axes["missing"] = (("missing_entry", missing_names(setting, read, run.batch)),)
        known = {
            name: np.broadcast_to(v, leading + v.shape[-2:]) for name, v in setting.known().items()
        }
        checked = {} if run.are_independent else self._identified(setting.view.present(run.values))
        return self._draws(  # type: ignore[return-value]
            setting,
            read,
            run,
            values=setting.view.present(known | run.values),
            axes=axes,
            index=index,
            problems=find_problems(checked, axes, names_in(index)),
        )

    @staticmethod
    def _identified(values: dict[str, Array]) -> dict[str, Array]:
        """The draws in a form that the data can determine, on which convergence is checked."""
        return values

    def _draws(self, setting: Setting, data: Data, run: sampling.Sampled, **state: object) -> Draws:
        assert run.tally is not None
        if not run.values:
            raise ValueError("every parameter is known, so there is nothing to sample")
        for note in (notes := sampling.notes_on_rho(setting, run.tally.statistics)):
            warn(note, UserWarning)
        if data.rows.size <= MOST_VALUES_KEPT or "missing" in run.values:
            groups = None if data.groups is None else data.groups.copy()
            data = data._replace(rows=data.rows.each(np.array), groups=groups)
        return ModelDraws.of_run(
            notes=[INDEPENDENT] * run.are_independent + [shrinkage.NOTE] * run.is_shrunk + notes,
            setting=setting.having_seen(data.rows),
            statistics=run.tally.statistics,
            data=data if data.by is None else None,
            log_evidence=run.log_evidence,
            ties=run.ties,
            **state,
        )

    def find_map(
        self,
        X: DataLike,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        by: ArrayLike | None = None,
        axis: int | None = None,
    ) -> Estimate:
        """The joint posterior mode, in the parametrisation of the prior (the variance if vague).

        The arguments are those of `update`.
        """
        setting, read = self._read(
            *self._learnt(Inputs(X, table(X, Y, data), weights, counts, groups, by, axis))
        )
        (values, trace), labels = sampling.find_mode(setting, read)
        method = "found exactly" if trace is None else "by iterated conditional modes"
        shown, axes = setting.view.present(setting.known() | values), setting.axes
        return Estimate(
            shown,
            axes | {"rho": ()} if "rho" in values else axes,
            method,
            trace,
            batch_index(setting, read, labels),
        )

    def filter(
        self,
        X: DataLike,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        window: int | None = None,
        forget: float = 1.0,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        axis: int | None = None,
    ) -> Filtered:
        """The posterior after every row, as a batch whose last axis is the row.

        `log_predictive` scores each row before it is seen. A row whose responses are all NaN adds
        nothing, though time goes on. The rows must be independent, or Markov with a known rho.

        Parameters
        ----------
        window : int, optional
            Each posterior rests on the last so many rows.
        forget, weights, groups, axis
            As for `update`.

        Returns
        -------
        Filtered
        """
        check_forget(forget, self._spec.dependence)
        setting, read = self._read(
            *self._learnt(Inputs(X, table(X, Y, data), weights, None, groups, None, axis))
        )
        setting.require_exact()
        batch_index(setting, read, None)  # for its checks
        window = None if window is None else whole_number(window, "window", 1)
        labels = None if read.groups is None else read.groups.copy()
        return Filtered(
            setting, Data(own_copy(read.rows), labels, None, read.index), window, forget
        )

    def _before_data(
        self, X_new: DataLike, size: int | None, groups: object
    ) -> tuple[Setting, Data, bool]:
        """For rows that the prior alone predicts."""
        spec = self._spec
        groups = spec.dependence.group_column if groups is None and X_new is not None else groups
        reader = self._reader.learnt_from_new(X_new, (groups,) if isinstance(groups, str) else ())
        new, has_axis = reader.read_new(X_new, size, groups)
        q, p = new.rows.x.shape[-1], spec.responses
        if p is None or not (setting := self._setting(reader, q, p)).prior.is_proper:
            raise ValueError(
                f"this needs a value or a proper prior for all of {spec.coef_name} and for"
                f" {spec.cov_name}"
            )
        return setting, setting.dependence.checked(new, None), has_axis

    def predictive(
        self,
        X_new: DataLike = None,
        *,
        joint: bool = False,
        size: int | None = None,
        groups: ArrayLike | None = None,
    ) -> Foreign:
        """The prior predictive distribution. The arguments are those of `Fit.predictive`."""
        setting, new, has_axis = self._before_data(X_new, size, groups)
        setting.require_exact("`simulate`")
        dependence, rho = setting.dependence, setting.dependence.known_rho
        statistics = dependence.of_no_rows(setting.prior.q, setting.prior.p)
        link = dependence.link_alone(rho, new.rows.length, new.groups)
        posterior = setting.posterior(statistics.moments_at(rho))
        return predictive_of(setting, posterior, statistics, new, link, has_axis, joint, None)

    def _simulate(
        self, X: DataLike, n: int | None, size: Size, groups: object, rng: Seed
    ) -> dict[str, Array]:
        (setting, new, _), rng = self._before_data(X, n, groups), np.random.default_rng(rng)
        values = draw_parameters(setting, as_shape(size), new.rows.length, rng)
        y = setting.view.responses(draw_rows(setting, values, new, rng))
        return setting.view.present(values) | {"data": y}
