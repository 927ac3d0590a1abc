"""The exact posterior of a model."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import as_shape, whole_number
from conjugant._storage import are_alike
from conjugant._typing import (
    Array,
    ArrayLike,
    BatchIndex,
    DataLike,
    Foreign,
    Seed,
    Shape,
    Size,
    State,
)
from conjugant.data.blocks import Blocks
from conjugant.data.contrasts import Contrasts, read_contrasts
from conjugant.data.index import Index, names_in
from conjugant.data.inputs import Inputs, table
from conjugant.data.names import as_names
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import Statistics
from conjugant.dependence.independent import Independent
from conjugant.distributions.base import quiet
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.distributions.elliptical import Elliptical
from conjugant.engine import shrinkage
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.posterior import LocationOnly, Posterior
from conjugant.engine.removal import require_digits
from conjugant.inference.arguments import require_joint
from conjugant.inference.forecast import simulate_paths
from conjugant.inference.leave_one_out import leave_one_out
from conjugant.inference.tally import NEEDS_BY, Tally, check_forget, tally_of_blocks
from conjugant.results import history as rows_kept
from conjugant.results.figures import figures_of
from conjugant.results.history import History
from conjugant.results.hypothesis import HypothesisTest, contrasted, tested
from conjugant.results.predictive import predictive_of
from conjugant.results.result import DERIVED, Result
from conjugant.results.setting import Setting
from conjugant.results.summary import Axes, Summary


class Fit(Result):
    """An exact posterior, or a batch of them. `fit[name]` is a parameter's marginal distribution.

    A known parameter gives its value. Every method returns a new fit and leaves this one as it is.
    """

    __slots__ = ("_history", "_index", "_setting", "_solved", "_statistics")

    def __init__(
        self,
        setting: Setting,
        statistics: Statistics,
        index: Index | None = None,
        history: History = None,
    ) -> None:
        self._setting = setting
        self._statistics = statistics
        self._index = index
        self._history = history
        self._solved: Posterior | None = None

    @property
    def setting(self) -> Setting:
        """The model as it has met the data. This and the next two are the engine's objects."""
        return self._setting

    @property
    def statistics(self) -> Statistics:
        return self._statistics

    @property
    def posterior(self) -> Posterior:
        if self._solved is None:
            setting = self._setting
            self._solved = setting.posterior(self._statistics.moments_at(setting.dependence.rho))  # type: ignore[arg-type]
        return self._solved

    @property
    def batch_shape(self) -> Shape:
        return self.posterior.batch_shape

    @property
    def n(self) -> Array:
        """The number of rows, after counts and forgetting."""
        return np.broadcast_to(self.posterior.moments.count, self.batch_shape)[()]

    @property
    def proper(self) -> Array:
        """Whether each item's posterior is a distribution. Under vague priors it may not be."""
        return self.posterior.proper[()]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen from the data."""
        return (shrinkage.NOTE,) if self.posterior.vague else ()

    @property
    def joint(self) -> Foreign:
        """The joint conjugate posterior, which can be the `prior=` of another model."""
        posterior, setting = self.posterior, self._setting
        if (
            not isinstance(posterior, Conjugate)
            or setting.is_known("coef")
            or setting.is_known("cov")
        ):
            raise ValueError(
                "only one parameter is unknown, so its marginal is the whole posterior"
            )
        return self._labelled(
            setting.view.dress("joint", posterior.joint(), setting.spec), setting.view.location
        )

    @property
    def _axes(self) -> Axes:  # type: ignore[override]
        return self._setting.axes

    def keys(self) -> tuple[str, ...]:
        return tuple(self._setting.view.names)

    def _labelled(self, d: object, name: str) -> object:
        if self._index is None and not self._setting.has_labels:
            return d
        return self._setting.labelled(d, tuple(names for _, names in self._axes[name]), self._index)

    def _marginal(self, name: str, posterior: Posterior | None = None) -> Foreign:
        setting, posterior = self._setting, posterior or self.posterior
        is_location = name == setting.view.location
        found = posterior.coef() if is_location else posterior.cov(as_precision=name == "precision")
        return setting.view.dress(name, found, setting.spec)

    def __getitem__(self, name: str) -> Foreign:
        setting = self._setting
        if (own := setting.view.names.get(name)) is None:
            hint = f'; draws have it, as `model.sample(...)["{name}"]`' if name in DERIVED else ""
            raise KeyError(f"there is no parameter {name!r}; there are {', '.join(self)}{hint}")
        if setting.is_known(own):
            return setting.view.shown(name, setting.known(own)[own])[()]
        return self._labelled(self._marginal(name), name)

    def sample(self, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        """Independent joint draws of the unknown parameters, each (*size, *batch_shape, ...)."""
        return self._setting.view.present(self.posterior.sample(as_shape(size), rng))

    def log_evidence(self) -> Array:
        """The log marginal likelihood of the data. It needs a proper prior."""
        prior = self._setting.prior
        if not prior.is_proper:
            raise ValueError(
                "the evidence needs a proper prior for every unknown parameter, the intercept"
                " included; `log_bayes_factor` can compare fits that share their vague part"
            )
        if (
            self._solved is None and prior.is_direct and self._setting.forget is None
        ):  # a stream asks for nothing else
            statistics = self._statistics
            if type(statistics) is Independent and statistics.has_scatter:
                return prior.core.evidence(statistics.packed)
        return self.relative_log_evidence()

    def relative_log_evidence(self) -> Array:
        """The same, up to the arbitrary constant of any vague prior."""
        if not self._has_scatter:
            raise ValueError("the evidence needs the scatter; give it to update_from_summary")
        if self._setting.forget is not None:
            raise ValueError(
                "discounted rows have no marginal likelihood; compare models by the sum of"
                " `filter(...).log_predictive`"
            )
        if self.posterior.vague:
            raise ValueError(
                "the default prior was scaled to these data, so it gives no evidence; give the fits"
                ' one prior for the covariance, such as `priors.shrinkage`, or cov="vague"'
            )
        self.posterior.require_proper()
        return self.posterior.log_evidence()

    @property
    def _has_scatter(self) -> bool:
        return self._statistics.has_scatter

    # Questions about the coefficients.

    def _contrasted(self, given: object, is_test: bool) -> tuple[Elliptical, Contrasts]:
        view, reader = self._setting.view, self._setting.reader
        if not (axes := self._axes[view.location]) or self._setting.is_known("coef"):
            raise TypeError(f"contrasts are for an unknown {view.location} with several entries")
        # Wilks' test needs no shrinkage: it holds its level at any size.
        d = self._marginal(view.location, self.posterior.vague if is_test else None)
        if isinstance(d, LocationOnly):
            raise ValueError(d.reason)
        columns = (reader.p or 1) if len(axes) == 2 else 1
        contrasts = read_contrasts(
            given, int(np.prod(d.event_shape)) // columns, axes[0][1], is_test
        )
        return contrasted(d, contrasts, columns), contrasts

    def contrast(self, contrasts: object) -> Foreign:
        """The exact posterior of linear combinations of the coefficients' rows.

        Parameters
        ----------
        contrasts : str, dict, array_like or a list of those
            Each is a formula in the rows' names, such as `"dose + 2 * dose:site[T.west]"`, or holds
            weights by name or by position. In a model of means, the names are the variables'.

        Returns
        -------
        distribution
            Of a matrix (contrasts, responses); in a model of means, of a vector.
        """
        d, found = self._contrasted(contrasts, is_test=False)
        _, *others = self._axes[self._setting.view.location]
        return self._setting.labelled(
            d, (found.names, *(names for _, names in others)), self._index
        )

    def test(self, hypothesis: object) -> HypothesisTest:
        """Tests a term, or contrasts, against 0, jointly over the responses.

        Parameters
        ----------
        hypothesis : str, dict, array_like or a list of those
            A formula's term, such as `"site"`, stands for all its columns. Anything else is read as
            by `contrast`, and may be an equation: `"dose = 1"`.

        Returns
        -------
        HypothesisTest
            With `p_value`, which under the vague prior is that of Wilks' test.
        """
        d, found = self._contrasted(hypothesis, is_test=True)
        return tested(d, found.names)

    def with_prior(self, prior: ConjugatePrior | None) -> Self:
        """The fit of the same data under another prior, without a pass over the rows.

        Parameters
        ----------
        prior : a joint conjugate prior, or None for the default one
            It takes the place of all that the model says of its mean and its covariance.
        """
        if not self._has_scatter:
            raise ValueError("another prior needs the scatter; give it to update_from_summary")
        setting = self._setting.with_prior(require_joint(prior))
        if self._index and (theirs := setting.spec.batch_index):
            self._index.require_order(theirs.labels, "the fit", "the prior")
        return type(self)(setting, self._statistics, self._index, self._history)

    # Streaming.

    @property
    def _tally(self) -> Tally:
        index = self._index
        return Tally(self._statistics, index.labels if index and index.are_groups else None)

    def _like(self, tally: Tally, history: History = None, setting: Setting | None = None) -> Fit:
        self._setting.dependence.check(tally.statistics)
        index = self._index if tally.groups is None else Index(tally.groups)
        if self._setting.is_batch and not are_alike(index, self._index):
            raise ValueError("with a prior for each group, the groups and their order must stay")
        history = history if self._setting.dependence.joins_rows else None
        setting = setting or self._setting
        if history is None and self._history is not None:
            setting = self._remembering(setting)
        return self._new(setting, tally.statistics, index, history)

    def _remembering(self, setting: Setting) -> Setting:
        """With what it must know of this fit's rows once they are let go."""
        if (
            not self._history
            or setting.is_lagged
            or not setting.prior.q
            or setting.prior.q % setting.prior.p
        ):
            return setting
        return setting.having_seen(Rows.concatenate([data.rows for data in self._history]))

    def own_rows(self) -> Data | None:
        """The rows to which it refers, unless it has let go of them or they have been edited."""
        if self._history is None:
            return None
        data, dependence = Data.concatenate(self._history), self._setting.dependence
        now = Tally.of(dependence, data).statistics.moments_at(dependence.known_rho)
        is_intact = now.agrees_with(self._statistics.moments_at(dependence.known_rho))
        return data if is_intact else None

    @staticmethod
    def _new(
        setting: Setting, statistics: Statistics, index: Index | None, history: History
    ) -> Fit:
        return Fit(setting, statistics, index, history)

    def _read(self, inputs: Inputs) -> Data:
        data = self._setting.dependence.checked(self._setting.reader.read(inputs), self._statistics)
        if self._index and data.batch_index is not None:
            self._index.require_order(data.batch_index, "the fit", "x")
        return data

    def update(
        self,
        X: DataLike,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        forget: float | None = None,
        groups: ArrayLike | None = None,
        by: ArrayLike | None = None,
        axis: int | None = None,
    ) -> Fit:
        """The posterior after further rows. The arguments are those of the model's `update`.

        `forget` stays as it was in the last update, unless it is given.
        Under Markov the rows continue the series. Under a known matrix they are a new block with
        the same matrix, independent of the earlier ones.
        """
        setting, statistics = self._setting, self._statistics
        # A stream of single rows goes straight to the core, once `loo` has let go of them.
        is_plain = weights is counts is groups is by is axis is data is forget is None
        if is_plain and self._history is None and self._index is None and setting.takes_vectors:
            packed = _core.absorb_one_row(statistics.packed, X, Y, setting.prior.p)  # type: ignore[attr-defined]
            if packed is not None:
                return Fit(setting, Independent(packed, statistics.has_scatter))
        dependence = setting.dependence
        if forget is not None:
            check_forget(forget, dependence)
            setting = setting.forgetting(forget)
        forget = setting.forget or 1.0
        inputs = setting.inputs(Inputs(X, table(X, Y, data), weights, counts, groups, by, axis))
        if setting.reader.is_lazy(inputs):
            setting.reader.read((blocks := Blocks(inputs, setting.reader.data_axes)).no_rows())
            recent = tally_of_blocks(blocks, setting.reader.read, dependence, statistics, forget)
            return self._like(self._tally.followed_by(recent, forget), None, setting)
        read, tally = self._read(inputs), self._tally
        history = rows_kept.extended(self._history, (read,) if forget == 1 else None)
        if history is None and read.rows.length > 1:
            setting = setting.having_seen(read.rows)
        if forget == 1 and tally.groups is None and read.by is None:
            return self._like(Tally(statistics.extended(dependence, read)), history, setting)
        return self._like(
            tally.followed_by(Tally.of(dependence, read, forget), forget), history, setting
        )

    def remove(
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
    ) -> Fit:
        """The posterior without these rows. It raises where that would leave errors above 1e-8."""
        if self._setting.forget is not None and counts is None:
            raise TypeError(
                "this fit has discounted its rows, so give what is left of each as counts="
            )
        read = self._read(
            self._setting.inputs(Inputs(X, table(X, Y, data), weights, counts, groups, by, axis))
        )
        whole, part = self._tally.beside(Tally.of(self._setting.dependence, read))
        rest = whole.statistics.without(part.statistics)
        self._require_digits(rest)
        return self._like(Tally(rest, whole.groups))

    def _require_digits(self, rest: Statistics) -> None:
        require_digits(self._setting.prior, rest.moments_at(self._setting.dependence.known_rho))

    def merge(self, other: Fit) -> Fit:
        """The posterior from the data of both fits, in which their common prior counts once.

        Under Markov, the two must be of different groups.
        """
        if not isinstance(other, Fit):
            raise TypeError(f"other must be a Fit, but is a {type(other).__name__}")
        if other.setting is not self._setting:
            self._setting.require_alike(other.setting)
        if self._index and other._index and not self._index.are_groups:
            self._index.require_order(other.index, "this fit", "the other")
        history, setting = rows_kept.extended(self._history, other._history), self._setting
        setting = other.setting if setting.forget is None and other.setting.forget else setting
        if self._index is None and other._index is None:
            return self._like(Tally(self._statistics.merged(other._statistics)), history, setting)
        first, second = self._tally.beside(other._tally)
        return self._like(
            Tally(first.statistics.merged(second.statistics), first.groups), history, setting
        )

    def select(self, mask: Foreign) -> Fit:
        """Some items of the batch.

        Parameters
        ----------
        mask
            A boolean mask or any other NumPy index; or one or several labels of `index`, if they
            are text or dates. A number is always a position.
        """
        batch = self.batch_shape
        mask = self._index.as_positions(mask) if self._index else mask
        places = np.arange(int(np.prod(batch))).reshape(batch)[mask]
        index: BatchIndex = np.unravel_index(places, batch) if batch else mask
        history = None
        if self._history and self._history[0].by is None:
            history = tuple(
                data._replace(rows=self._selected_rows(data, index)) for data in self._history
            )
        setting = self._setting_of(index, batch)
        labels = self._index and self._index.selected(np.asarray(index[-1]))
        if setting.reader.names_a_batch and (names := setting.reader.columns.responses):
            # The columns are the last axis, or the one before a filter's rows or the groups.
            is_last = bool(self._index and as_names(self._index.labels) == names)
            at, columns = np.asarray(index[-1 if is_last else -2]), Index.of_names(names)
            last = columns.selected(at)
            kept = last or (columns.selected(at.mT) if at.ndim > 1 else None)
            setting, labels = setting.with_columns(names_in(kept)), last or labels
        return self._new(setting, self._selected(index), labels, history)

    def _setting_of(self, index: BatchIndex, batch: Shape) -> Setting:
        setting = self._remembering(self._setting) if self._index else self._setting
        return setting.map_batch(_factors.selection(index, batch, keeps_shared=True))

    def _selected(self, index: BatchIndex) -> Statistics:
        return self._statistics.map_batch(_factors.selection(index, self.batch_shape))

    def _selected_rows(self, data: Data, index: BatchIndex) -> Foreign:
        return data.rows.select(index, self.batch_shape)

    # Prediction.

    def predictive(
        self,
        X_new: DataLike = None,
        *,
        joint: bool = False,
        size: int | None = None,
        groups: ArrayLike | None = None,
        row_variance: ArrayLike | None = None,
    ) -> Foreign:
        """The posterior predictive distribution of new rows.

        Parameters
        ----------
        X_new : array_like, (..., r, q)
            For a regression. The predictors are taken as known.
        joint : bool
            False gives a batch with a distribution for each row; True gives one for the matrix.
        size : int, optional
            For a model without predictors, the number of new rows. By default there is one, and no
            axis for it.
        groups : array_like, (r,), or str, optional
            Under Markov and Intraclass, the rows' groups; an unseen label is a new group. Under
            Markov the rows continue their series.
        row_variance : array_like, (..., r), optional
            The new rows are independent, with this times Σ as their covariance: 1/weight. It is 1,
            or under a known `row_cov` the entry of its diagonal, if that has only one.
        """
        setting, statistics = self._setting, self._statistics
        new, has_axis = setting.read_new(X_new, size, groups, row_variance, statistics)
        link = None
        if joint or type(statistics) is not Independent:
            link = statistics.link(setting.dependence.known_rho, new.rows.length, new.groups)
        return predictive_of(
            setting, self.posterior, statistics, new, link, has_axis, joint, self._index
        )

    def loo(
        self,
        X: DataLike = None,
        Y: DataLike = None,
        *,
        data: DataLike = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        by: ArrayLike | None = None,
        axis: int | None = None,
    ) -> Array:
        """Each row's exact log predictive density given all the others, as (*batch_shape, n).

        With a fit for each group, each row is scored by its own, and the groups' axis is left out.

        A fit refers to the arrays of its first update, or of a few small ones. After more, after
        `remove` or a pickle, or once those arrays have been edited, give all the rows again, with
        their `weights`, `counts`, `groups` or `by`.
        """
        inputs = Inputs(X, table(X, Y, data), weights, counts, groups, by, axis)
        if X is not None:
            read = self._setting.read(inputs, None)
        elif any(option is not None for option in inputs[:7]):
            raise TypeError("loo takes its options only together with the rows: fit.loo(X, Y, ...)")
        elif self._history is None:
            raise ValueError("this fit no longer refers to its rows; give them all: fit.loo(X, Y)")
        else:
            read = Data.concatenate(self._history)
        self.posterior.require_proper()
        return self._left_out(read)

    def _left_out(self, data: Data) -> Array:
        if data.by is None and self._tally.groups is None:
            return leave_one_out(self._setting, self.posterior, data)
        if data.by is None or self._index is None or not self._index.are_groups:
            raise TypeError(NEEDS_BY)
        result = np.full((*self.batch_shape[:-1], data.rows.length), np.nan)
        for place, rows in enumerate(self._index.rows_of_each(data.by)):
            one, own = self.select((..., place)), Data(data.rows.taken(rows))
            result[..., rows] = leave_one_out(one.setting, one.posterior, own)
        return result

    def forecast(
        self, history: object, steps: int, *, draws: int = 1000, rng: Seed = None
    ) -> Array:
        """Simulated paths (draws, *batch_shape, steps, p) of a regression on `lagged` responses.

        Each path has its own draw of the parameters, and starts from the end of `history`.
        """
        setting = self._remembering(self._setting)
        history = setting.read_history(history, self._statistics)
        size, rng = (whole_number(draws, "draws", 1),), np.random.default_rng(rng)
        values = setting.known() | self.posterior.sample(size, rng)
        return simulate_paths(setting.prior, values, size + self.batch_shape, history, steps, rng)

    def summary(self, prob: float = 0.95) -> Summary:
        """The mean, sd and exact equal-tailed interval of each unknown scalar."""
        setting, view = self._setting, self._setting.view
        self.posterior.require_proper()
        further, matrix = quiet(view.explain)(setting.spec, self.posterior), self.location_shape
        figures = {
            name: figures_of(self._marginal(name), prob, matrix if own == "coef" else ())
            | further.get(name, {})
            for name, own in view.names.items()
            if not setting.is_known(own)
        }
        note = "The posterior mean is weight × ML estimate + (1 - weight) × prior mean."
        title = f"Exact posterior from {self._extent()}"
        return Summary.of(
            title, figures, self._axes, [*self.notes, *[note] * bool(further)], index=self._index
        )

    @property
    def location_shape(self) -> Shape:
        """That of the coefficients or the mean if they are a matrix, and else ()."""
        prior = self._setting.prior
        return (prior.k, prior.p) if self._setting.view.location == "coef" else ()

    def _extent(self) -> str:
        if self.batch_shape:
            return f"a batch of shape {self.batch_shape}"
        return f"{self.n:g} {self._setting.view.observations}"

    def _state(self) -> State:
        setting = self._remembering(self._setting)
        return {"setting": setting, "statistics": self._statistics, "index": self._index}

    def __deepcopy__(self, memo: object = None) -> Self:
        return self  # it never changes, and a copy through its state would lose its rows

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        shrunk = ", under the shrinkage prior" if self.notes else ""
        return f"<{type(self).__name__} of {', '.join(self)} to {self._extent()}{shrunk}>"
