"""Formulas, through formulaic."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import numpy as np

from conjugant._arguments import as_real
from conjugant._extras import optional
from conjugant._storage import StoredRecord
from conjugant._typing import Array, DataLike, Foreign, State
from conjugant.data import factors, frames
from conjugant.data.columns import Columns


@lru_cache(maxsize=64)
def _parsed(text: str, side: str) -> tuple[Foreign, dict[str, bool]]:
    """One side's terms, whose factors are all looked up by name; and which of those are code."""
    formulaic = optional("formulaic", "formulas")
    types = formulaic.parser.types
    if not hasattr(formula := formulaic.Formula(text), "lhs"):
        raise ValueError('it needs responses, as in "y1 + y2 ~ x"')
    is_code, terms = {}, []
    for term in getattr(formula, side):
        parts = []
        for factor in term.factors:
            if (method := factor.eval_method.value) != "literal":
                is_code[factor.expr] = method == "python"
            parts.append(
                types.Factor(factor.expr, eval_method="lookup") if method == "python" else factor
            )
        terms.append(types.Term(parts))
    return formulaic.SimpleFormula(terms), is_code


def _variables(factor: str, is_code: bool) -> tuple[str, ...]:
    return factors.variables_in(factor) if is_code else (factor,)


@dataclass(frozen=True, eq=False, repr=False)
class Side(StoredRecord):
    """What one side of a formula has learnt from the first data, as plain values, by factor."""

    levels: dict[str, list[object]] = field(default_factory=dict)
    transforms: State = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)  # where statistics have been fixed
    tied: list[str] = field(default_factory=list)  # those whose values depend on other rows
    unused: dict[str, list[object]] = field(default_factory=dict)  # levels without a row
    _not_compared: ClassVar[tuple[str, ...]] = ("unused",)

    def matrix(self, text: str, side: str, table: object, learns: bool) -> Foreign:
        """A missing response stays NaN. A missing or unseen predictor is an error."""
        formulaic, pd = optional("formulaic", "formulas"), optional("pandas", "formulas")
        try:
            terms, is_code = _parsed(text, side)
            needed = dict.fromkeys(name for each in is_code.items() for name in _variables(*each))
            columns, length = frames.pandas_columns(table, needed)
            values = {name: self._values(name, is_code[name], columns, learns) for name in is_code}
            categorical = formulaic.parser.types.Factor.Kind.CATEGORICAL
            spec = formulaic.ModelSpec(
                formula=terms,
                na_action="ignore" if side == "lhs" else "raise",
                output="numpy",
                encoder_state={k: (categorical, {"categories": v}) for k, v in self.levels.items()},
            )
            matrix = spec.get_model_matrix(pd.DataFrame(index=range(length)), context=values)
        except (formulaic.errors.FormulaicError, SyntaxError, ValueError) as error:
            raise ValueError(f"the formula {text!r} does not suit the data: {error}") from None
        for name, (_, state) in matrix.model_spec.encoder_state.items() if learns else ():
            if "categories" in state:
                self.levels[name] = np.asarray(state["categories"], dtype=object).tolist()
                seen = set(pd.Series(getattr(values[name], "__wrapped__", values[name])).unique())
                if unused := [level for level in self.levels[name] if level not in seen]:
                    self.unused[name] = unused
        return matrix

    def _values(self, name: str, is_code: bool, table: dict[str, Foreign], learns: bool) -> object:
        wanted, levels = _variables(name, is_code), self.levels.get(name)
        if not is_code and name not in table:
            raise ValueError(f"it has no column `{name}`")
        if not is_code and levels is not None:
            return factors.coded(table[name], levels, name)
        columns = {key: factors.prepared(table[key], name) for key in wanted if key in table}
        if not is_code:
            return columns[name]
        if learns and (code := factors.with_statistics_fixed(name, columns)) != name:
            self.code[name] = code
        code, state = (
            self.code.get(name, name),
            self.transforms if learns else deepcopy(self.transforms),
        )
        values = factors.evaluated(code, columns, state, levels)
        if (
            learns
            and not re.fullmatch(r"C\(\w+\)", name)
            and not factors.is_row_wise(code, columns, state, values)
        ):
            self.tied.append(name)
        is_bare = levels is not None and not hasattr(values, "__formulaic_metadata__")
        return factors.coded(values, levels or (), name) if is_bare else values


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Formula(Columns):
    """The columns that a formula makes. All later data goes through it."""

    text: str
    has_intercept: bool
    variables: tuple[str, ...]  # the columns of the data that make the predictors
    lhs: Side
    rhs: Side

    @classmethod
    def of(cls, text: str, table: object) -> tuple[Formula, Array, Array]:
        """The formula as it is learnt from the first data, with that data's X and Y."""
        if re.search(r"[~+]\s*\.\s*($|[-+])", text):
            raise ValueError(f"the formula {text!r} must name its predictors, in place of the dot")
        _require_table(table)
        lhs, rhs = Side(), Side()
        y = lhs.matrix(text, "lhs", table, learns=True)
        if lhs.levels:
            response = next(iter(lhs.levels))
            raise TypeError(f"the response {response} must hold numbers, not categories")
        x = rhs.matrix(text, "rhs", table, learns=True)
        terms, is_code = _parsed(text, "rhs")
        has_intercept = any(str(term) == "1" for term in terms)
        needed = {name for each in is_code.items() for name in _variables(*each)}
        formula = cls(
            tuple(x.model_spec.column_names)[has_intercept:],
            tuple(y.model_spec.column_names),
            text=text,
            has_intercept=has_intercept,
            variables=tuple(name for name in frames.names_of(table) or () if name in needed),
            lhs=lhs,
            rhs=rhs,
        )
        return formula, np.asarray(x, float)[:, int(has_intercept) :], np.asarray(y, float)

    @property
    def hint(self) -> str:
        return "".join(
            f" The first data had no row with the level {levels[0]!r} of {name}; if none is to"
            " come, remove the unused categories."
            for name, levels in self.rhs.unused.items()
        )

    def _matrix(self, side: str, table: object, are_first: bool) -> Array:
        learnt: Side = getattr(self, side)
        if learnt.tied and not are_first:
            raise ValueError(
                f"{learnt.tied[0]} depends on the other rows, so it would mean something else for"
                " new data; compute it as a column of the frame"
            )
        matrix = learnt.matrix(self.text, side, table, learns=False)
        names = self.predictors if side == "rhs" else self.responses
        skip = int(self.has_intercept and side == "rhs")
        if (found := tuple(matrix.model_spec.column_names)[skip:]) != names:
            raise ValueError(f"the data gives the columns {found}, but the fit has {names}")
        return np.asarray(matrix, dtype=float)[:, skip:]

    def _as_table(self, X: Foreign, argument: str) -> object:
        """A plain array can only be the formula's one variable."""
        if frames.is_series(X) and frames.is_row(X, self.variables):
            return dict(X.items())
        if frames.names_of(X) is not None:
            return X.to_frame() if frames.is_series(X) else X
        values = as_real(X, argument)
        if len(self.variables) != 1 or values.shape[1:] not in ((), (1,)):
            raise TypeError(
                f"the fit has a formula, so {argument} must be a frame or a dict of"
                f" {list(self.variables)}"
            )
        return {self.variables[0]: values.ravel()}

    def design(self, X: DataLike, argument: str) -> Array:
        return self._matrix("rhs", self._as_table(X, argument), are_first=False)

    def split(self, X: DataLike, Y: DataLike, are_first: bool) -> tuple[Array, Array]:
        if self.text != X if isinstance(X, str) else Y is not None:
            raise ValueError(f"the fit has the formula {self.text!r}; give only the data frame")
        table = _require_table(Y) if isinstance(X, str) else self._as_table(X, "the data")
        y = self._matrix("lhs", table, are_first)
        return self._matrix("rhs", table, are_first), y


def _require_table(value: object) -> object:
    if frames.is_series(value) or not (frames.names_of(value) or isinstance(value, Mapping)):
        raise TypeError(
            f"a formula needs a data frame as the next argument, but got a {type(value).__name__}"
        )
    return value
