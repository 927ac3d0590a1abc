"""`sample` for the linear models: independent draws where possible, else Gibbs sampling."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant import _factors
from conjugant._arguments import broadcast_batches, random_key
from conjugant._typing import Array, ArrayLike, Mask, Seed
from conjugant.covariance import wrap
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.tabulated import Tabulated
from conjugant.models import moments as mo
from conjugant.models.dependence import Data, Groups, Independent, Term, weights_at
from conjugant.models.fit import MOST_VALUES_PICKLED
from conjugant.models.forecast import simulate_paths
from conjugant.models.gibbs import RegressionProblem
from conjugant.models.pointwise import log_likelihoods
from conjugant.models.rows import Rows
from conjugant.models.terms import VAGUE, Terms
from conjugant.results.diagnostics import find_problems, warn
from conjugant.results.draws import Draws
from conjugant.results.schedule import Schedule

if TYPE_CHECKING:
    from conjugant.models.linear import LinearModel


class ModelDraws(Draws):
    """`Draws` that know their model and data, and so can predict."""

    __slots__ = ("_data", "_log_evidence", "_model", "_rows", "_ties", "_widths")
    _model: LinearModel
    _widths: tuple[int, int]
    _data: Any
    _log_evidence: Array | None
    _rows: (
        tuple[tuple[Any, ...], Any] | None
    )  # a copy of the rows if they are few, and their groups
    # For each imputed value of correlated rows: its anchor, column, share in the anchor and guess.
    _ties: Array | None

    def log_evidence(self) -> Array:
        """The log marginal likelihood, where the prior is proper and the draws are independent."""
        if self._log_evidence is None:
            raise ValueError(
                "the evidence needs a proper prior and a posterior that is exact, given rho"
            )
        return self._log_evidence

    def predictive(
        self,
        X_new: ArrayLike | None = None,
        *,
        size: int | None = None,
        groups: ArrayLike | None = None,
        rng: Seed = None,
    ) -> Array:
        """A joint draw of new rows for each posterior draw: (chain, draw, *batch, r, p).

        The other arguments are those of `Fit.predictive`.
        """
        model, terms = self._model, self._model._terms(*self._widths)
        (x, has_axis), values = model._new_rows(X_new, size, terms.q), model._internal(self._values)
        model._require_aligned(X_new, None, groups)
        broadcast_batches(X_new=x.shape[:-2], draws=values["cov"].shape[2:-2])
        count = x.shape[-2]
        link = self._data.link(
            values.get("rho", model._rho), count, model._labels(groups, count, False)
        )
        z = mo.with_constant(
            _factors.side_by_side(x, np.zeros((count, terms.p))), 1.0
        ) - self._data.carried(link)
        mean = -terms.residual(z, values["coef"])
        if self._ties is not None:
            anchor, column, share, guess = self._ties
            for j in range(terms.p):
                weights = share[:, None] * (
                    (anchor[:, None] == link.anchor) & (column[:, None] == j)
                )
                mean[..., j] += link.pull * ((values["missing"] - guess) @ weights)
        noise = MatrixNormal(np.zeros(mean.shape), wrap(link.noise), values["cov"]).sample(rng=rng)
        y = mean + noise[..., np.argsort(link.order), :]
        return model._responses(y if has_axis else y[..., 0, :])

    def log_likelihood(self, X: Any = None, Y: Any = None, **options: Any) -> Array:
        """Each row's log-density under each draw, given the other rows: (chain, draw, n).

        The draws keep small data. Larger data must be given again, as it was to `sample`.
        """
        model, terms = self._model, self._model._terms(*self._widths)
        values = model._internal(self._values)
        if values["cov"].ndim > 4:
            raise ValueError("the pointwise log-likelihood is for one data set, not for a batch")
        if X is not None:
            rows, labels = model._rows_again(X, Y, options, terms)
        elif self._rows is not None:
            rows, labels = Rows(*self._rows[0]), self._rows[1]
        else:
            raise ValueError("these draws do not keep so many rows: use log_likelihood(X, Y)")
        if np.isnan(rows.y).sum() != (values["missing"].shape[-1] if "missing" in values else 0):
            raise ValueError("the data must miss the same responses as that of `sample`")
        data, weights = None, np.ones(1)
        if model._structure is not None:
            data = model._summarise(rows._replace(y=np.nan_to_num(rows.y)), labels)
            weights = weights_at(data.pieces()[1], values.get("rho", model._rho))[0]
        return log_likelihoods(terms, rows, values, _operator(model, data, rows, labels), weights)

    def forecast(self, history: ArrayLike, steps: int, *, rng: Seed = None) -> Array:
        """A path for each draw, (chain, draw, *batch, steps, p), as in `Fit.forecast`."""
        self._model._require_independent("forecasts")
        values, terms = self._model._internal(self._values), self._model._terms(*self._widths)
        history = self._model._matched_responses(history, "history")
        return simulate_paths(
            terms, values, values["cov"].shape[:-2], history, steps, np.random.default_rng(rng)
        )

    def _state(self) -> dict[str, Any]:
        return super()._state() | {slot[1:]: getattr(self, slot) for slot in ModelDraws.__slots__}


def _rho_notes(terms: Terms, data: Data, rho: Any) -> list[str]:
    if not isinstance(rho, GeneralizedBeta) or not isinstance(data, Groups):
        return []
    if data.sizes.max(initial=1) == 1:
        return ["No group has two rows, so the data carry no information on rho."]
    if len(data.sizes) == 1 and terms.intercept and terms.flat_rows:
        source = "is its prior" if terms.kind == VAGUE else "comes from the other priors"
        return [
            "One group with a vague intercept carries no information on rho:"
            f" its posterior {source}."
        ]
    return []


def _exact(
    model: LinearModel, terms: Terms, data: Data, schedule: Schedule
) -> tuple[dict[str, Array], Any]:
    """The draws and the evidence. An unknown ρ is drawn from its marginal, found by quadrature."""
    prior, size, rng = model._rho, (schedule.chains, schedule.draws), schedule.rng
    is_unknown = isinstance(prior, GeneralizedBeta)
    typical = model._posterior(terms, data.moments_at(prior.mean() if is_unknown else prior))
    typical.require_proper()
    if not is_unknown:
        return typical.sample(size, rng), typical.log_evidence() if terms.is_proper else None

    def log_density(rho: Array) -> Array:
        return np.asarray(
            prior.logpdf(rho) + model._posterior(terms, data.moments_at(rho)).log_evidence()
        )

    marginal, log_evidence = Tabulated.of(log_density, prior.low, prior.high, typical.batch_shape)
    # The very ends of the range are singular matrices.
    inset = 1e-15 * (prior.high - prior.low)
    rho = np.clip(marginal.sample(size, rng=rng), prior.low + inset, prior.high - inset)
    given_rho = model._posterior(terms, data.moments_at(rho)).sample((), rng)
    return given_rho | {"rho": rho}, log_evidence[()] if terms.is_proper else None


def _guessed(terms: Terms, rows: Rows, is_missing: Mask) -> Rows:
    """Missing responses filled in by least squares. It matters only as a starting point."""
    y = np.where(is_missing, 0.0, rows.y)
    x = mo.with_constant(rows._replace(y=y).joined()[:, : terms.q], 1.0)
    x[:, 1:] -= x[:, 1:].mean(0)
    x /= np.maximum(abs(x).max(0), 1e-300)
    for column, absent in zip(y.T, is_missing.T, strict=True):
        column[absent] = x[absent] @ np.linalg.lstsq(x[~absent], column[~absent], rcond=1e-8)[0]
    return rows._replace(y=y)


def _operator(model: LinearModel, data: Any, rows: Rows, labels: Any) -> list[Term]:
    """Φ⁻¹, as `dependence` writes it."""
    from scipy import sparse

    n, known = rows.y.shape[-2], model._known_rows
    if model._structure is not None:
        return list(data.terms(labels))
    if known is not None and known.form != _factors.DIAGONAL:
        return [(0, 1.0, sparse.csc_array(_factors.whitener(known)))]
    weights = (
        _factors.precisions(known)
        if known
        else np.ones(n)
        if rows.weights is None
        else rows.weights
    )
    return [(0, 1.0, sparse.diags_array(np.sqrt(weights), format="csc"))]


def _impute(
    model: LinearModel,
    terms: Terms,
    rows: Rows,
    labels: Any,
    schedule: Schedule,
    init: Mapping[str, Any],
) -> tuple[dict[str, Array], Any, Array | None]:
    """For one data set: the draws, the data with its first guesses, and `ModelDraws._ties`."""
    is_missing = np.isnan(rows.y)
    rows = _guessed(terms, rows, is_missing)
    if terms.flat_rows or terms.kind == VAGUE:
        complete = mo.absorb(
            rows._replace(weights=None, counts=np.where(is_missing.any(1), 0.0, 1.0))
        )
        try:
            RegressionProblem(terms, Independent(complete), None)
        except ValueError as error:
            raise ValueError(
                f"vague priors need enough complete rows, and on those {error}"
            ) from None
    data = model._summarise(rows, labels)
    problem, guesses, ties = RegressionProblem(terms, data, model._rho), rows.y[is_missing], None
    if guesses.size:
        problem.set_missing(
            mo.with_constant(rows.joined(), 1.0), is_missing, _operator(model, data, rows, labels)
        )
    values = problem.sample(schedule, init)
    values["missing"] = guesses + values.get(
        "missing", np.empty((schedule.chains, schedule.draws, 0))
    )
    if model._structure is not None:
        (anchors, shares), (row, column) = data.anchor_shares(labels), np.nonzero(is_missing)
        ties = np.array([anchors[row], column, shares[row], guesses])
    return values, data, ties


def _impute_each(
    model: LinearModel,
    terms: Terms,
    rows: Rows,
    labels: Any,
    schedule: Schedule,
    init: Mapping[str, Any],
) -> tuple[dict[str, Array], Any, Array | None]:
    """Data sets differ in what they miss, so a batch runs one at a time."""
    batch = rows.batch_shape
    if rows.counts is not None:
        raise ValueError("rows with missing responses cannot have counts; repeat them instead")
    if model._is_batch(terms) or (batch and model._structure is not None):
        raise ValueError(
            "missing responses need a single prior, and with correlated rows a single data set"
        )
    if not batch:
        return _impute(model, terms, rows, labels, schedule, init)
    rows._replace(y=np.nan_to_num(rows.y, nan=0.0, posinf=np.inf, neginf=-np.inf)).joined()
    runs = []
    for item in np.ndindex(batch):
        schedule.key = random_key(schedule.rng)
        runs.append(_impute(model, terms, rows.select(item, batch), labels, schedule, init)[0])
    values = {
        name: np.stack([run[name] for run in runs], 2) for name in runs[0] if name != "missing"
    }
    values = {name: v.reshape(*v.shape[:2], *batch, *v.shape[3:]) for name, v in values.items()}
    return (
        values | {"missing": np.concatenate([run["missing"] for run in runs], 2)},
        model._no_data(terms),
        None,
    )


def sample_posterior(
    model: LinearModel,
    terms: Terms,
    rows: Rows,
    labels: Any,
    schedule: Schedule,
    init: Mapping[str, Any],
) -> ModelDraws:
    log_evidence = ties = None
    has_missing = bool(np.isnan(rows.y).any())
    if has_missing:
        model._require_imputable()
        values, data, ties = _impute_each(model, terms, rows, labels, schedule, init)
    elif terms.has_closed_form:
        data = model._summarise(rows, labels)
        values, log_evidence = _exact(model, terms, data, schedule)
    else:
        data = model._summarise(rows, labels)
        values = RegressionProblem(terms, data, model._rho).sample(schedule, init)
    if not values:
        raise ValueError("every parameter is known, so there is nothing to sample")
    is_exact = terms.has_closed_form and not has_missing
    axes = model._axes() | {"rho": (), "missing": (("missing_entry", None),)}
    problems = [] if is_exact else find_problems(model._present(values), axes)
    name, first = next(iter(values.items()))
    if name == "missing":
        leading = (schedule.chains, schedule.draws, *rows.batch_shape)
    else:
        leading = first.shape if name == "rho" else first.shape[:-2]
    known = {
        name: np.broadcast_to(v, leading + v.shape[-2:]) for name, v in model._known(terms).items()
    }
    for note in (notes := _rho_notes(terms, data, model._rho)):
        warn(note, UserWarning)
    is_small = rows.x.size + rows.y.size <= MOST_VALUES_PICKLED
    draws: ModelDraws = ModelDraws._from_state({
        "values": model._present(known | values),
        "axes": axes,
        "rows": (tuple(rows.each(np.array)), deepcopy(labels)) if is_small else None,
        "problems": problems,
        "notes": ["The draws are independent."] * is_exact + notes,
        "model": model,
        "widths": (terms.q, terms.p),
        "data": data,
        "log_evidence": log_evidence,
        "ties": ties,
    })  # fmt: skip
    draws._warn()
    return draws
