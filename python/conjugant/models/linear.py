"""The verbs of every model that is a regression. Subclasses say how data and results look."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from conjugant import _factors, frames
from conjugant._arguments import random_key, whole_number
from conjugant._typing import Array, ArrayLike, Seed
from conjugant.correlation import Correlation, Intraclass, Markov
from conjugant.covariance import positive_definite
from conjugant.distributions.base import Distribution, Parametrised
from conjugant.models import moments as mo
from conjugant.models.beliefs import Beliefs
from conjugant.models.blocks import is_lazy, summarise_blocks
from conjugant.models.columns import Columns
from conjugant.models.dependence import Data, Groups, Independent, Series
from conjugant.models.exact import Posterior, closed_form
from conjugant.models.filtering import Filtered
from conjugant.models.fit import Fit
from conjugant.models.gibbs import RegressionProblem
from conjugant.models.rows import Rows
from conjugant.models.sampling import ModelDraws, sample_posterior
from conjugant.models.terms import Terms
from conjugant.results.result import Estimate
from conjugant.results.schedule import Schedule
from conjugant.results.summary import Axes


class LinearModel(Parametrised):
    """Y = X B + E, where E ~ MatrixNormal(0, row_cov, Σ).

    The data of every verb is (X, Y) or (formula, frame) for a regression, and X alone for the other
    models.
    """

    __slots__ = (
        "_beliefs",
        "_columns",
        "_known_rows",
        "_structure",
        "_takes_single_rows",
        "_terms_by_width",
    )
    _most_data_axes = 2  # of one data set

    def _set(self, beliefs: Beliefs, row_cov: Any, **parameters: Any) -> None:
        self._beliefs, self._structure, self._known_rows = beliefs, None, None
        self._columns: Columns | None = None
        self._terms_by_width: dict[tuple[int, int], Terms] = {}
        if isinstance(row_cov, Correlation):
            self._structure = row_cov
        elif isinstance(row_cov, Parametrised):
            raise TypeError(
                "row_cov must be a matrix, Markov or Intraclass; only their rho can have a prior"
            )
        elif row_cov is not None:
            row_cov, self._known_rows = positive_definite(row_cov, "row_cov")
        self._parameters = {**parameters, "row_cov": row_cov}
        self._takes_single_rows = row_cov is None and "intercept" in parameters  # as (x, y)

    def _with_columns(self, columns: Columns | None) -> Self:
        """The model as a fit holds it, with the names of that fit's data."""
        if columns is None:
            return self
        model = object.__new__(type(self))
        for name, value in object.__getstate__(self)[1].items():  # type: ignore[index]
            setattr(model, name, value)  # `copy` would go through the pickled form, and check anew
        model._columns = columns
        model._takes_single_rows &= type(columns) is Columns
        return model

    def _matched_responses(self, Y: Any, argument: str) -> Any:
        if type(Y) is np.ndarray:
            return Y
        return frames.matched(Y, self._columns.responses if self._columns else None, argument)

    def _state(self) -> dict[str, Any]:
        return self._parameters | ({"columns": self._columns} if self._columns else {})

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        parameters = {name: value for name, value in state.items() if name != "columns"}
        return cls(**parameters)._with_columns(state.get("columns"))

    def __repr__(self) -> str:
        return super().__repr__() if self._columns is None else repr(type(self)(**self._parameters))

    # What subclasses define.

    def _labelled(self, X: Any, Y: Any) -> Self:
        """The model with the names of this first data, if it has any."""
        return self

    def _axes(self) -> Axes:
        raise NotImplementedError

    def _parse(self, X: Any, Y: Any, terms: Terms | None, **layout: Any) -> Rows:
        """The user's data as rows. `terms` is that of the fit that they will join."""
        raise NotImplementedError

    def _new_rows(self, X_new: Any, size: int | None, q: int | None) -> tuple[Array, bool]:
        """The predictors (..., r, q) of new rows, and whether the user sees the axis r."""
        raise NotImplementedError

    def _present(self, values: dict[str, Array]) -> dict[str, Array]:
        """Values of "coef", "cov" and others, under the user's names and in the user's shapes."""
        return {name: values[name] for name in ("coef", "cov", "rho", "missing") if name in values}

    def _internal(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `_present`."""
        return dict(values)

    def _names(self) -> dict[str, str]:
        """The user's names for "coef" and "cov"."""
        return {"coef": "coef", "cov": "cov"}

    def _dress(self, name: str, posterior: Any) -> Any:
        """The user's form of the distribution of a parameter, of new "rows" or of the "joint"."""
        return posterior

    def _responses(self, y: Array) -> Array:
        return y

    def _explain(self, fit: Fit) -> dict[str, dict[str, ArrayLike]]:
        """Further columns for the summary."""
        return {}

    # What fits and samplers ask.

    def _terms(self, q: int, p: int) -> Terms:
        if (q, p) not in self._terms_by_width:
            self._terms_by_width[q, p] = Terms(self._beliefs, q, p)
        terms, columns = self._terms_by_width[q, p], self._columns
        return terms.named(columns.predictors, columns.responses) if columns else terms

    @property
    def _rho(self) -> Any:
        """The known correlation, its prior, or None."""
        return self._structure and self._structure._rho

    def _posterior(self, terms: Terms, moments: Array) -> Posterior:
        return closed_form(terms, moments)

    def _known(self, terms: Terms) -> dict[str, Array]:
        known = {} if terms.known_coef is None else {"coef": terms.known_coef}
        return known | ({"cov": _factors.matrix(terms.known_cov)} if terms.known_cov else {})

    def _further_rows(
        self,
        terms: Terms,
        X: Any,
        Y: Any,
        weights: Any,
        counts: Any,
        groups: Any,
        layout: dict[str, Any],
        are_all: bool = False,
    ) -> tuple[Rows, Any]:
        """Rows for a fit that exists, and their groups. `are_all` says that they are its own."""
        self._require_aligned(X, Y, groups, are_all)
        rows = self._rows(X, Y, weights, counts, terms, layout)
        terms.require_widths(rows)
        return rows, self._labels(groups, rows.y.shape[-2], are_all)

    def _rows(
        self, X: Any, Y: Any, weights: Any, counts: Any, terms: Terms | None, layout: dict[str, Any]
    ) -> Rows:
        if type(X) is not np.ndarray or weights is not None or counts is not None:
            frames.require_same_order(X=X, Y=Y, weights=weights, counts=counts)
        rows = self._parse(X, Y, terms, **layout)
        if weights is None and counts is None:
            return rows
        self._require_independent("weights and counts")
        return rows.weighted(weights, counts)

    def _rows_again(
        self, X: Any, Y: Any, options: dict[str, Any], terms: Terms
    ) -> tuple[Rows, Any]:
        """All the rows of a fit, and their groups."""
        weights, counts, groups = (options.pop(k, None) for k in ("weights", "counts", "groups"))
        return self._further_rows(terms, X, Y, weights, counts, groups, options, are_all=True)

    def _require_imputable(self) -> None:
        """Raises if `sample` cannot take missing responses."""

    def _is_batch(self, terms: Terms) -> bool:
        """Whether the priors or known values have batch axes."""
        rows_are_batch = self._known_rows is not None and self._known_rows.log_det.ndim > 0
        return bool(terms.batch_shape or getattr(self._rho, "shape", ()) or rows_are_batch)

    def _require_independent(self, what: str) -> None:
        if self._parameters["row_cov"] is not None:
            raise ValueError(f"{what} need independent rows, but this model has a row_cov")

    def _check_forget(self, forget: float) -> None:
        if not 0 < forget <= 1:
            raise ValueError(f"forget must be above 0 and at most 1, but is {forget}")
        if forget != 1:
            self._require_independent("forgetting factors")

    def _first_rows(
        self, X: Any, Y: Any, weights: Any, counts: Any, groups: Any, layout: dict[str, Any]
    ) -> tuple[Self, Rows, Terms]:
        self._require_aligned(X, Y, groups, True)
        model = self if type(X) is np.ndarray and type(Y) is np.ndarray else self._labelled(X, Y)
        rows = model._rows(X, Y, weights, counts, None, layout)
        return model, rows, model._terms(rows.x.shape[-1], rows.y.shape[-1])

    def _labels(self, groups: ArrayLike | None, count: int, is_first: bool) -> ArrayLike | None:
        """The rows' groups under Intraclass."""
        if not isinstance(self._structure, Intraclass):
            if groups is not None:
                raise TypeError("groups needs row_cov=Intraclass(rho)")
            return None
        own = self._structure.groups
        if groups is None and own is not None and not is_first:
            raise TypeError(
                "give groups=, a label for each new row; an unseen label is a new group"
            )
        return (
            groups if groups is not None else own if own is not None else np.zeros(count, dtype=int)
        )

    def _summarise(self, rows: Rows, labels: ArrayLike | None) -> Any:
        if self._structure is None:
            known = self._known_rows
            return Independent.whitened(rows, known) if known else Independent(mo.absorb(rows))
        return (
            Series.of(rows) if labels is None else self._checked(Groups.of(rows.joined(), labels))
        )

    def _checked(self, data: Data) -> Any:
        if isinstance(data, Groups):
            Intraclass(self._rho, size=data.sizes.max(initial=1))
        return data

    def _require_aligned(self, X: Any, Y: Any, groups: Any, is_first: bool = False) -> None:
        if isinstance(self._structure, Intraclass):
            own = self._structure._labelled if is_first and groups is None else groups
            frames.require_same_order(X=X, Y=Y, groups=own)

    def _first_labels(self, rows: Rows, groups: ArrayLike | None) -> ArrayLike | None:
        count = rows.y.shape[-2]
        if self._structure and groups is None and self._structure.size not in (None, count):
            raise ValueError(
                f"row_cov is for {self._structure.size} rows, but the data has {count}"
            )
        return self._labels(groups, count, True)

    def _require_closed_form(self, terms: Terms, instead: str = "`sample` or `find_map`") -> None:
        if isinstance(self._rho, Distribution):
            raise ValueError(f"with a prior on rho there is no closed form; use {instead}")
        if not terms.has_closed_form:
            names = f"{self._beliefs.coef_name} and {self._beliefs.cov_name}"
            raise ValueError(
                f"with {names} both unknown and independent in the prior there is no closed form;"
                f" use {instead}, or a joint conjugate prior="
            )

    # The verbs.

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
        """The exact posterior. Leading axes of the data give a batch of fits.

        Parameters
        ----------
        weights : array_like, (..., n), optional
            A row of weight w has covariance Σ/w, and still adds 1 to the degrees of freedom.
        counts : array_like, (..., n), optional
            How often each row occurs. 0 leaves it out.
        forget : float
            Before each row, all earlier data is discounted by this factor. The prior never is.
        groups : array_like, (n,), optional
            The rows' groups under `Intraclass`, in place of its own.
        """
        self._check_forget(forget)
        if is_lazy(X) or is_lazy(Y):
            model = self._labelled(X, Y)
            data, rows, _ = summarise_blocks(model, X, Y, weights, counts, forget, groups)
            self._require_closed_form(terms := model._terms(rows.x.shape[-1], rows.y.shape[-1]))
            return Fit(model, terms, data)
        model, rows, terms = self._first_rows(X, Y, weights, counts, groups, layout)
        labels = self._first_labels(rows, groups)
        self._require_closed_form(terms)
        if forget != 1:
            return Fit(model, terms, self._summarise(rows.forgetting(forget), None))
        return Fit(model, terms, self._summarise(rows, labels), ((rows, labels),))

    def _from_summary(self, n: ArrayLike, mean: Array, scatter: Array | None, p: int) -> Fit:
        self._require_independent("summary statistics")
        size = mean.shape[-1]
        terms = self._terms(size - p, p)
        self._require_closed_form(terms, "the rows, with `sample`")
        if scatter is None and (terms.q or terms.known_cov is None):
            raise TypeError(
                "scatter is needed, unless the covariance is known and there are no predictors"
            )
        moments = mo.from_summary(n, mean, np.zeros((size, size)) if scatter is None else scatter)
        return Fit(self, terms, Independent(moments, scatter is not None))

    def sample(
        self,
        X: ArrayLike,
        Y: ArrayLike | None = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        warmup: int = 250,
        thin: int = 1,
        init: Mapping[str, Any] | Estimate | None = None,
        progress: bool | None = None,
        rng: Seed = None,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **layout: Any,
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
        """
        model, rows, terms = self._first_rows(X, Y, weights, counts, groups, layout)
        labels = self._first_labels(rows, groups)
        starts = dict(init.items()) if init is not None else {}
        if unknown := set(starts) - {*self._names(), "rho"}:
            raise ValueError(
                f"init has {unknown.pop()!r}, but the parameters are {', '.join(self._names())}"
            )
        schedule = Schedule(draws, chains, warmup, thin, progress, rng)
        return sample_posterior(model, terms, rows, labels, schedule, self._internal(starts))

    def find_map(
        self,
        X: ArrayLike,
        Y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **layout: Any,
    ) -> Estimate:
        """The joint posterior mode, in the parametrisation of the prior (the variance if vague)."""
        model, rows, terms = self._first_rows(X, Y, weights, counts, groups, layout)
        data, known = self._summarise(rows, self._first_labels(rows, groups)), self._known(terms)
        if terms.has_closed_form and not isinstance(self._rho, Distribution):
            mode = self._posterior(terms, data.moments_at(self._rho)).mode()
            return Estimate(self._present(known | mode), model._axes(), "found exactly")
        mode, trace = RegressionProblem(terms, data, self._rho).find_mode()
        return Estimate(
            self._present(known | mode), model._axes(), "by iterated conditional modes", trace
        )

    def filter(
        self,
        X: ArrayLike,
        Y: ArrayLike | None = None,
        *,
        window: int | None = None,
        forget: float = 1.0,
        weights: ArrayLike | None = None,
        **layout: Any,
    ) -> Filtered:
        """The posterior after every row, as a batch whose last axis is the row.

        With `window`, each rests on the last so many rows. `log_predictive` scores each row
        before it is seen.
        """
        self._require_independent("filters")
        model, rows, terms = self._first_rows(X, Y, weights, None, None, layout)
        self._require_closed_form(terms)
        if terms.batch_shape:
            raise ValueError(
                f"filter needs a single prior, but the model has batch shape {terms.batch_shape}"
            )
        self._check_forget(forget)
        window = None if window is None else whole_number(window, "window", 1)
        return Filtered(model, terms, rows.copied(), window, forget)

    def _prior_terms(self, q: int) -> Terms:
        beliefs = self._beliefs
        if beliefs.responses is not None and (terms := self._terms(q, beliefs.responses)).is_proper:
            return terms
        raise ValueError(
            f"this needs a value or a proper prior for all of {beliefs.coef_name} and for"
            f" {beliefs.cov_name}"
        )

    def _no_data(self, terms: Terms) -> Any:
        rows = Rows(np.empty((0, terms.q)), np.empty((0, terms.p)))
        if self._structure is None:
            return Independent(mo.absorb(rows))
        return self._summarise(
            rows, None if isinstance(self._structure, Markov) else np.empty(0, dtype=int)
        )

    def predictive(
        self,
        X_new: ArrayLike | None = None,
        *,
        joint: bool = False,
        size: int | None = None,
        groups: ArrayLike | None = None,
    ) -> Any:
        """The prior predictive distribution. The arguments are those of `Fit.predictive`."""
        x, has_axis = self._new_rows(X_new, size, None)
        terms = self._prior_terms(x.shape[-1])
        self._require_closed_form(terms, "`simulate`")
        fit = Fit(self, terms, self._no_data(terms))
        return fit._predictive(
            x, has_axis, joint, self._labels(groups, x.shape[-2], True), self._known_rows
        )

    def _prior_draws(self, terms: Terms, size: Any, rng: np.random.Generator) -> dict[str, Array]:
        """Independent draws of shape (*size, *terms.batch_shape, ...)."""
        if terms.beliefs.joint is not None:
            pair = terms.beliefs.joint._kernel.sample(size, random_key(rng))
            return dict(zip(("coef", "cov"), pair, strict=True))
        values = self._known(terms)
        for name, prior in [("coef", terms.normal), ("cov", terms.noise)]:
            if prior is not None:
                if prior.batch_shape != terms.batch_shape:
                    raise ValueError("simulate needs priors whose batch shapes are the same")
                values[name] = prior.sample(size, rng=rng)
        if terms.normal is not None:
            values["coef"] = values["coef"].reshape(*size, *terms.batch_shape, terms.k, terms.p)
        return values
