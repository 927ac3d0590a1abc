"""All that a model assumes, and how that meets data of given widths and names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from conjugant import _factors
from conjugant._storage import StoredRecord
from conjugant._typing import BatchChange, Names, Shape
from conjugant.data.index import Index, require_same_batch
from conjugant.data.names import are_telling, flattened, order_of
from conjugant.dependence.base import Dependence
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.engine.beliefs import (
    VAGUE,
    CoefBelief,
    ConjugateCoef,
    CovBelief,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    Order,
    Truncated,
    Vague,
)
from conjugant.inference.arguments import Argument, read_joint

INTERCEPT = "Intercept"
ALIASES = ("intercept", "(intercept)", "const", "constant")  # as R and statsmodels name it


@dataclass(frozen=True, eq=False, repr=False)
class Spec(StoredRecord):
    """Y = X B + E, where E ~ MatrixNormal(0, Φ, Σ)."""

    coef: CoefBelief
    cov: CovBelief
    dependence: Dependence
    intercept: bool = True
    # The labels of the priors and values, until they have been matched with the data's.
    coef_labels: tuple[Names, ...] = ()
    cov_labels: tuple[Names, ...] = ()
    # How the user has put them.
    coef_name: str = "coef"
    cov_name: str = "cov"
    is_chi_squared: bool = False
    batch_index: Index | None = None  # of the priors and values
    may_shrink: bool = False  # the covariance was left out, not called vague
    _not_compared = ("batch_index", "may_shrink")

    @classmethod
    def of(
        cls,
        coef: Argument[CoefBelief],
        cov: Argument[CovBelief],
        prior: ConjugatePrior | None,
        dependence: Dependence,
        intercept: bool = True,
        coef_name: str = "coef",
        cov_name: str = "cov",
        is_chi_squared: bool = False,
    ) -> Self:
        """A joint prior stands in for the other two."""
        coef, cov = (coef, cov) if prior is None else read_joint(prior)
        coef_labels, cov_labels = (each if any(each) else () for each in (coef.labels, cov.labels))
        index = cov.batch if coef.batch is None else coef.batch
        if index is not None:
            require_same_batch(**{coef_name: coef.batch, cov_name: cov.batch})
        names = (
            coef_name,
            cov_name,
            is_chi_squared,
            None if index is None else Index(index, None, False),
            cov.belief is VAGUE and cov.kept is None,
        )
        return cls(coef.belief, cov.belief, dependence, intercept, coef_labels, cov_labels, *names)

    @property
    def of_precision(self) -> bool:
        """Whether the prior was given for Σ⁻¹, which moves the mode."""
        return self.cov_name == "precision"

    @property
    def responses(self) -> int | None:
        """p, if anything gives it."""
        if isinstance(self.cov, KnownCov | InverseWishartCov):
            return _factors.size(self.cov.factor)
        if isinstance(self.coef, Truncated) or isinstance(self.cov, Truncated):
            return 1
        return None if isinstance(self.coef, Vague | DenseCoef) else self.coef.loc.shape[-1]

    def with_prior(self, prior: ConjugatePrior | None) -> Self:
        """With this joint prior, or the default one, in place of what it says of B and Σ."""
        cov_name = "variance" if self.of_precision else self.cov_name
        coef, cov = Argument[CoefBelief](None, VAGUE), Argument[CovBelief](None, VAGUE)
        return self.of(
            coef,
            cov,
            prior,
            self.dependence,
            self.intercept,
            self.coef_name,
            cov_name,
            prior is None,
        )

    def map_batch(self, change: BatchChange) -> Self:
        coef, cov, dependence = (
            self.coef.map_batch(change),
            self.cov.map_batch(change),
            self.dependence.map_batch(change),
        )
        return replace(self, coef=coef, cov=cov, dependence=dependence, batch_index=None)

    def covered_shape(self, q: int, p: int) -> Shape:
        """That of the rows of B which are not flat. It raises unless these widths suit."""
        coef, k = self.coef, q + self.intercept
        if p == 0:
            raise ValueError("the data has no responses")
        if k == 0:
            raise ValueError("X has no columns, and there is no intercept")
        if self.responses not in (None, p):
            raise ValueError(f"the model is for {self.responses} responses, but the data has {p}")
        if isinstance(coef, Vague | Truncated):
            return (0 if isinstance(coef, Vague) else k), p
        shape = coef.loc.shape[-1 if isinstance(coef, DenseCoef) else -2 :]
        may_be_flat = self.intercept and q and not isinstance(coef, KnownCoef)
        allowed = [k, q] if may_be_flat else [k]
        for rows in allowed:
            if shape in ((rows, p), (rows * p,)):
                return rows, p
        name = "prior" if isinstance(coef, ConjugateCoef) else self.coef_name
        needed = " or ".join(str((rows, p) if len(shape) == 2 else (rows * p,)) for rows in allowed)
        raise ValueError(f"{name} has event shape {shape}, but this data needs {needed}")

    def matched(
        self, q: int, p: int, predictors: Names, responses: Names
    ) -> tuple[Self, Names, Names]:
        """In the order of the data's names, and those names. Plain data takes on the priors'."""
        shape = self.covered_shape(q, p)
        if not self.coef_labels and not self.cov_labels:
            return self, predictors, responses
        is_dense, covers_intercept = isinstance(self.coef, DenseCoef), shape[0] > q
        given = self.coef_labels or (None, None)
        rows, cols = _unflattened(given[0], shape, q) if is_dense else given
        rows = _with_intercept(rows, predictors) if covers_intercept else rows
        [variances] = self.cov_labels or (None,)
        if predictors is None and q and rows and are_telling(_slopes(rows)):
            predictors = tuple(name for name in rows if name != INTERCEPT or not covers_intercept)
        responses = responses or next(filter(are_telling, (cols, variances)), None)

        wanted = (INTERCEPT, *predictors) if predictors and covers_intercept else predictors
        name = "prior" if isinstance(self.coef, ConjugateCoef) else self.coef_name
        orders: tuple[Order, Order]
        if is_dense:
            entries = given[0] if shape[0] > 1 < p else flattened(rows, cols, shape)
            orders = order_of(entries, flattened(wanted, responses, shape), name, "the data"), None
        else:
            are_positions = set(rows or ()) != set(wanted or ()) and not (
                are_telling(predictors) and are_telling(_slopes(rows))
            )
            orders = (
                order_of(rows, None if are_positions else wanted, name, "the data"),
                order_of(cols, responses, name, "the data"),
            )
        cov = self.cov.reordered(None, order_of(variances, responses, self.cov_name, "the data"))
        spec = replace(
            self, coef=self.coef.reordered(*orders), cov=cov, coef_labels=(), cov_labels=()
        )
        return spec, predictors, responses


def _unflattened(entries: Names, shape: Shape, q: int) -> tuple[Names, Names]:
    """The names of the rows and the columns, from those of the entries: "dose, pulse"."""
    if q == 0 or 1 in shape:
        return (entries, None) if q and shape[1] == 1 else (None, entries)
    pairs = [entry.rpartition(", ") for entry in entries or ()]
    rows, cols = (tuple(dict.fromkeys(pair[side] for pair in pairs)) for side in (0, 2))
    return (rows, cols) if (len(rows), len(cols)) == shape else (None, None)


def _slopes(rows: Names) -> Names:
    return rows and tuple(name for name in rows if name != INTERCEPT)


def _with_intercept(rows: Names, predictors: Names) -> Names:
    """Under its usual name. Rows that name no intercept meet plain data by position."""
    if rows is None or INTERCEPT in rows:
        return rows
    others = [name for name in rows if name.lower() in ALIASES and name not in (predictors or ())]
    if not others:
        return rows if predictors else None
    return tuple(INTERCEPT if name == others[0] else name for name in rows)
