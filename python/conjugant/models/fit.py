"""The exact posterior of a linear model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import as_shape, broadcast_batches, whole_number
from conjugant._core import Factor
from conjugant._typing import Array, ArrayLike, Seed, Shape, Size
from conjugant.distributions.base import Distribution, quiet
from conjugant.models import moments as mo
from conjugant.models.blocks import is_lazy, summarise_blocks
from conjugant.models.dependence import Groups, Independent, Series
from conjugant.models.exact import Posterior, UnknownCovariance
from conjugant.models.forecast import simulate_paths
from conjugant.models.leave_one_out import leave_one_out
from conjugant.models.rows import Lines, Rows
from conjugant.models.terms import Terms
from conjugant.results.result import Result
from conjugant.results.summary import Axes, Summary, interval_headings

if TYPE_CHECKING:
    from conjugant.models.linear import LinearModel

# The rows of each update with their groups. They are references, for `loo` alone.
History = tuple[tuple[Rows, Any], ...]
MOST_UPDATES_REMEMBERED = 16
MOST_VALUES_PICKLED = 2**17


def figures_of(marginal: Distribution, prob: float, matrix: Shape = ()) -> dict[str, ArrayLike]:
    """The summary's columns. A covariance has exact intervals only on its diagonal.

    A normal over the entries of a matrix of this shape is shown as that matrix.
    """
    d: Any = marginal
    if hasattr(d, "diagonal"):
        bounds: Any = np.full((2, *d.batch_shape, *d.event_shape), np.nan)
        np.einsum("...ii->...i", bounds)[...] = d.diagonal().interval(prob)
    else:
        bounds = d.interval(prob)
    shape = d.batch_shape + (matrix if matrix and len(d.event_shape) == 1 else d.event_shape)
    columns = zip(
        ("mean", "sd", *interval_headings(prob)),
        (d.mean(), np.sqrt(d.variance()), *bounds),
        strict=True,
    )
    return {heading: values.reshape(shape) for heading, values in columns}


class Fit(Result):
    """An exact posterior, or a batch of them. `fit[name]` is a parameter's marginal distribution.

    A known parameter gives its value. Every method returns a new fit and leaves this one as it is.
    """

    __slots__ = ("_data", "_history", "_model", "_solved", "_terms")

    def __init__(
        self, model: LinearModel, terms: Terms, data: Any, history: History | None = None
    ) -> None:
        self._model, self._terms, self._data, self._history = model, terms, data, history
        self._solved: Posterior | None = None

    @property
    def _posterior(self) -> Posterior:
        if self._solved is None:
            self._solved = self._model._posterior(
                self._terms, self._data.moments_at(self._model._rho)
            )
        return self._solved

    @property
    def batch_shape(self) -> Shape:
        return self._posterior.batch_shape

    @property
    def n(self) -> Array:
        """The number of rows, after counts and forgetting."""
        return np.broadcast_to(self._data.count, self.batch_shape)[()]

    @property
    def proper(self) -> Array:
        """Whether each item's posterior is a distribution. Under vague priors it may not be."""
        return self._posterior.proper[()]

    @property
    def joint(self) -> Any:
        """The joint conjugate posterior, which can be the `prior=` of another model."""
        posterior = self._posterior
        if not isinstance(posterior, UnknownCovariance) or posterior.k == 0:
            raise ValueError(
                "only one parameter is unknown, so its marginal is the whole posterior"
            )
        return self._model._dress("joint", posterior.joint)

    @property
    def _axes(self) -> Axes:  # type: ignore[override]
        return self._model._axes()

    def keys(self) -> tuple[str, ...]:
        return tuple(self._model._names())

    def _is_known(self, name: str) -> bool:
        is_coef = self._model._names()[name] == "coef"
        return (self._terms.known_coef if is_coef else self._terms.known_cov) is not None

    def _get(self, name: str) -> Any:
        model = self._model
        if self._is_known(name):
            return model._present(model._known(self._terms))[name][()]
        return model._dress(name, getattr(self._posterior, model._names()[name])())

    def sample(self, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        """Independent joint draws of the unknown parameters, each (*size, *batch_shape, ...)."""
        return self._model._present(self._posterior.sample(as_shape(size), rng))

    def log_evidence(self) -> Array:
        """The log marginal likelihood of the data. It needs a proper prior."""
        terms, data = self._terms, self._data
        if not terms.is_proper:
            raise ValueError(
                "the evidence needs a proper prior for every unknown parameter, the intercept"
                " included; `log_bayes_factor` can compare fits that share their vague part"
            )
        # The short way for a stream, which asks for nothing else. A proper prior cannot fail.
        if (
            self._solved is None
            and terms.is_plain
            and type(data) is Independent
            and data.has_scatter
        ):
            return terms.rows.evidence(data.moments)
        return self._relative_log_evidence()

    def _relative_log_evidence(self) -> Array:
        if type(self._data) is Independent and not self._data.has_scatter:
            raise ValueError("the evidence needs the scatter; give it to update_from_summary")
        self._posterior.require_proper()
        return self._posterior.log_evidence()

    # Streaming.

    def _extended(self, history: History | None) -> History | None:
        if self._history is None or history is None or self._model._known_rows is not None:
            return None
        joined = self._history + history
        return joined if len(joined) <= MOST_UPDATES_REMEMBERED else None

    def update(
        self,
        X: ArrayLike,
        Y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        forget: float = 1.0,
        groups: ArrayLike | None = None,
        **layout: Any,
    ) -> Fit:
        """The posterior after further rows. The arguments are those of the model's `update`.

        Under Markov the rows continue the series. Under a known matrix they are a new block with
        the same matrix, independent of the earlier ones.
        """
        model, terms, data = self._model, self._terms, self._data
        # The short way for a stream of single rows, once `loo` has let go of them.
        is_stream = self._history is None and model._takes_single_rows
        if is_stream and weights is counts is groups is None and forget == 1 and not layout:
            moments = _core.absorb_one_row(data.moments, X, Y, terms.p)
            if moments is not None:
                return Fit(model, terms, Independent(moments, data.has_scatter))
        model._check_forget(forget)
        if is_lazy(X) or is_lazy(Y):
            model._labels(groups, 0, False)  # it refuses groups that are missing or unwanted
            recent, rows, n = summarise_blocks(model, X, Y, weights, counts, forget, groups)
            terms.require_widths(rows)
            return Fit(model, terms, self._followed_by(recent, forget**n))
        rows, labels = model._further_rows(terms, X, Y, weights, counts, groups, layout)
        if forget != 1:
            recent = model._summarise(rows.forgetting(forget), None)
            return Fit(model, terms, self._followed_by(recent, forget ** rows.y.shape[-2]))
        if model._parameters["row_cov"] is None:
            data = Independent(mo.absorb(rows, data.moments), data.has_scatter)
        else:
            data = self._followed_by(model._summarise(rows, labels))
        return Fit(model, terms, data, self._extended(((rows, labels),)))

    def _followed_by(self, recent: Any, discount: float = 1.0) -> Any:
        """Only independent rows can be discounted."""
        data = self._data.joined(recent) if discount == 1 else self._data.joined(recent, discount)
        return self._model._checked(data)

    def _require_exchangeable(self, verb: str) -> None:
        if isinstance(self._data, Series):
            raise ValueError(f"`{verb}` has no meaning for a Markov series; `update` continues it")

    def remove(
        self,
        X: ArrayLike,
        Y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **layout: Any,
    ) -> Fit:
        """The posterior without these rows. It raises where that would leave errors above 1e-8."""
        self._require_exchangeable("remove")
        model = self._model
        rows, labels = model._further_rows(self._terms, X, Y, weights, counts, groups, layout)
        return Fit(model, self._terms, self._data.without(model._summarise(rows, labels)))

    def merge(self, other: Fit) -> Fit:
        """The posterior from the data of both fits, in which their common prior counts once."""
        self._require_exchangeable("merge")
        if not isinstance(other, Fit):
            raise TypeError(f"other must be a Fit, but is a {type(other).__name__}")
        ours, theirs = self._axes, other._axes
        if ours != theirs and set(ours) == set(theirs):
            labels = [[names for _, names in next(iter(axes.values()))] for axes in (ours, theirs)]
            raise ValueError("only fits to the same columns merge, not {} and {}".format(*labels))
        if (columns := self._model._columns) and not columns._is_like(other._model._columns):
            raise ValueError(
                "these fits have learnt different categories or transforms from their data; fit the"
                " formula once, and `update` that fit with the other data"
            )
        if not self._model._is_like(other._model):
            raise ValueError(
                f"only fits of the same model merge, not {self._model!r} and {other._model!r}"
            )
        if (self._terms.q, self._terms.p) != (other._terms.q, other._terms.p):
            raise ValueError("only fits with the same numbers of predictors and responses merge")
        data = self._followed_by(other._data)
        return Fit(self._model, self._terms, data, self._extended(other._history))

    def select(self, mask: Any) -> Fit:
        """The items of the batch that a boolean mask, or any other NumPy index, selects."""
        batch = self.batch_shape
        if self._model._is_batch(self._terms):
            raise ValueError(
                "select needs a model with a single prior; index the parameters of this one instead"
            )
        places = np.arange(int(np.prod(batch))).reshape(batch)[mask]
        index = np.unravel_index(places, batch) if batch else mask
        history = self._history and tuple(
            (rows.select(index, batch), labels) for rows, labels in self._history
        )
        return Fit(self._model, self._terms, self._data.select(index, batch), history)

    # Prediction.

    def predictive(
        self,
        X_new: ArrayLike | None = None,
        *,
        joint: bool = False,
        size: int | None = None,
        groups: ArrayLike | None = None,
    ) -> Any:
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
        groups : array_like, (r,), optional
            Under Intraclass, the rows' groups; an unseen label is a new group. Under Markov the
            rows continue the series. Under a known matrix they are independent, with variance 1.
        """
        self._model._require_aligned(X_new, None, groups)
        x, has_axis = self._model._new_rows(X_new, size, self._terms.q)
        return self._predictive(x, has_axis, joint, self._model._labels(groups, x.shape[-2], False))

    def _predictive(
        self, x: Array, has_axis: bool, joint: bool, labels: Any, noise: Factor | None = None
    ) -> Any:
        posterior, count = self._posterior, x.shape[-2]
        posterior.require_proper()
        broadcast_batches(X_new=x.shape[:-2], fit=self.batch_shape)
        z = Lines(1.0, x, np.zeros((1, self._terms.p)))
        variances: Array | float = 1.0
        if joint or noise is not None or type(self._data) is not Independent:
            link = self._data.link(self._model._rho, count, labels)
            if noise is not None and _factors.size(noise) != count:
                raise ValueError(
                    f"row_cov is for {_factors.size(noise)} rows, but {count} are asked for"
                )
            z = Lines.split(z.joined() - self._data.carried(link), self._terms.q)
            noise, back = noise or link.noise, np.argsort(link.order)
            if joint:
                return posterior.joint_predictive(z, _factors.lower(noise)[..., back, :])
            variances = _factors.variances(noise)[..., back]
        each = posterior.predictive(z, variances)
        return self._model._dress("rows", each if has_axis else each._without_last_batch_axis())

    def loo(self, X: ArrayLike | None = None, Y: ArrayLike | None = None, **options: Any) -> Array:
        """Each row's exact log predictive density given all the others, as (*batch_shape, n).

        A fit refers to the arrays of its first updates without copying them. After many updates,
        after `remove`, or once those arrays have been edited, give all the rows again, with their
        `weights`, `counts` or `groups`.
        """
        history, model = self._history, self._model
        if X is not None:
            history = (model._rows_again(X, Y, options, self._terms),)
        if history is None:
            raise ValueError("this fit no longer refers to its rows; give them all: fit.loo(X, Y)")
        self._posterior.require_proper()
        labels = (
            np.concatenate([labels for _, labels in history])
            if isinstance(self._data, Groups)
            else None
        )
        return leave_one_out(
            model, self._posterior, Rows.concatenate([rows for rows, _ in history]), labels
        )

    def forecast(
        self, history: ArrayLike, steps: int, *, draws: int = 1000, rng: Seed = None
    ) -> Array:
        """Simulated paths (draws, *batch_shape, steps, p) of a regression on `lagged` responses.

        Each path has its own draw of the parameters, and starts from the end of `history`.
        """
        self._model._require_independent("forecasts")
        size, rng = (whole_number(draws, "draws", 1),), np.random.default_rng(rng)
        values = self._model._known(self._terms) | self._posterior.sample(size, rng)
        history = self._model._matched_responses(history, "history")
        return simulate_paths(self._terms, values, size + self.batch_shape, history, steps, rng)

    def summary(self, prob: float = 0.95) -> Summary:
        """The mean, sd and exact equal-tailed interval of each unknown scalar."""
        self._posterior.require_proper()
        further = quiet(self._model._explain)(self)
        figures = {
            name: figures_of(self[name], prob, (self._terms.k, self._terms.p) * (name == "coef"))
            | further.get(name, {})
            for name in self
            if not self._is_known(name)
        }
        notes = ["The posterior mean is weight × ML estimate + (1 - weight) × prior mean."] * bool(
            further
        )
        return Summary.of(f"Exact posterior from {self._extent()}", figures, self._axes, notes)

    def _extent(self) -> str:
        return f"a batch of shape {self.batch_shape}" if self.batch_shape else f"{self.n:g} rows"

    def _state(self) -> dict[str, Any]:
        history = self._history or ()
        is_small = sum(rows.x.size + rows.y.size for rows, _ in history) <= MOST_VALUES_PICKLED
        return {
            "model": self._model,
            "widths": (self._terms.q, self._terms.p),
            "data": self._data,
            "history": [(tuple(rows), labels) for rows, labels in history] if is_small else [],
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Any:
        model = state["model"]
        history = tuple((Rows(*rows), labels) for rows, labels in state["history"])
        return Fit(model, model._terms(*state["widths"]), state["data"], history or None)

    def __repr__(self) -> str:
        return f"<Fit of {self._model!r} to {self._extent()}>"
