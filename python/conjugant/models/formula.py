"""Formulas, through formulaic."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant import frames
from conjugant._arguments import as_real
from conjugant._extras import optional
from conjugant._typing import Array
from conjugant.frames import Names
from conjugant.models.columns import Columns


def _prepared(data: Any, text: str, factors: set[str]) -> Any:
    """The columns that the formula mentions, as pandas: numbers in float64, and text as objects."""
    pd, table = optional("pandas", "formulas"), frames.to_pandas(data)
    columns = {}
    for name in (name for name in table.columns if str(name) in text):
        column = table[name].infer_objects()
        kind = pd.api.types.infer_dtype(column)
        if kind == "string":
            column = column.astype(object).where(column.notna(), None)
        elif re.search(rf"\bC\(\s*`?{re.escape(str(name))}(?!\w)", text):  # its values are labels
            column = column.astype("int64") if kind == "integer" and not column.hasnans else column
        elif kind in ("integer", "floating", "mixed-integer-float", "decimal") or (
            kind == "boolean" and column.dtype != bool
        ):
            column = column.to_numpy(float, na_value=np.nan)  # so that no product overflows
        elif kind not in ("boolean", "categorical", "empty") and name in factors:
            raise TypeError(
                f"column {name!r} holds {kind} values; make them numbers, or write C({name})"
            )
        columns[name] = column
    return pd.DataFrame(columns, index=table.index)


class Formula(Columns):
    """From a formula. It keeps what formulaic learnt from the first data, as plain values."""

    __slots__ = ("_first", "has_intercept", "learnt", "text", "variables")

    def __init__(
        self,
        predictors: Names,
        responses: Names,
        text: str,
        has_intercept: bool,
        learnt: dict[str, Any],
        variables: tuple[str, ...],
    ) -> None:
        """`variables` are the columns of the data that make the predictors."""
        super().__init__(predictors, responses)
        self.text, self.has_intercept = text, has_intercept
        self.learnt, self.variables = learnt, variables
        self._first: dict[str, Any] = {}  # the sides for the first data, until `split` takes them

    @classmethod
    def of(cls, text: str, data: Any) -> Formula:
        if re.search(r"[~+]\s*\.\s*($|[-+])", text):
            raise ValueError(f"the formula {text!r} must name its predictors, in place of the dot")
        blank, matrices, learnt, names = cls(None, None, text, False, {}, ()), {}, {}, {}
        for side in ("lhs", "rhs"):
            matrices[side] = blank._evaluate(side, data)
            spec = matrices[side].model_spec
            levels = {
                factor: np.asarray(state["categories"], dtype=object).tolist()
                for factor, (_, state) in spec.encoder_state.items()
                if "categories" in state
            }
            if side == "lhs" and levels:
                raise TypeError(
                    f"the response {next(iter(levels))} must hold numbers, not categories"
                )
            learnt[side], names[side] = (
                (levels, dict(spec.transform_state)),
                tuple(spec.column_names),
            )
        has_intercept = any(str(term) == "1" for term in spec.formula)
        # A stateful transform hides its arguments from formulaic's own list of variables.
        words = {
            quoted or bare
            for quoted, bare in re.findall(r"`(.*?)`|(\w+\b)(?![.(])", text.partition("~")[2])
        }
        variables = tuple(name for name in frames.names_of(data) or () if name in words)
        predictors = names["rhs"][has_intercept:]
        formula = cls(predictors, names["lhs"], text, has_intercept, learnt, variables)
        formula._first = matrices
        return formula

    def _evaluate(self, side: str, data: Any) -> Any:
        """A missing response stays NaN. A missing or unseen predictor is an error."""
        formulaic = optional("formulaic", "formulas")
        if not frames.is_frame(data) and not isinstance(data, Mapping):
            raise TypeError(
                "a formula needs a data frame as the next argument, but got a"
                f" {type(data).__name__}"
            )
        levels, transforms = self.learnt.get(side, ({}, {}))
        categorical = formulaic.parser.types.Factor.Kind.CATEGORICAL
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                if not hasattr(parsed := formulaic.Formula(self.text), "lhs"):
                    raise ValueError('it needs responses, as in "y1 + y2 ~ x"')
                terms = getattr(parsed, side)
                spec = formulaic.ModelSpec(
                    formula=terms,
                    na_action="ignore" if side == "lhs" else "raise",
                    output="numpy",
                    transform_state={name: dict(state) for name, state in transforms.items()},
                    encoder_state={k: (categorical, {"categories": v}) for k, v in levels.items()},
                )
                factors = {factor.expr for term in terms for factor in term.factors}
                return spec.get_model_matrix(_prepared(data, self.text, factors), context={})
        except formulaic.errors.DataMismatchWarning as error:
            unseen = str(error).partition(" They are")[0]
            raise ValueError(
                f"the data has a category that the fit has not seen. {unseen}"
            ) from None
        except (formulaic.errors.FormulaicError, ValueError) as error:
            raise ValueError(f"the formula {self.text!r} does not suit the data: {error}") from None

    def _matrix(self, side: str, data: Any, names: Names) -> Array:
        matrix = self._first.pop(side) if side in self._first else self._evaluate(side, data)
        skip = self.has_intercept and side == "rhs"
        if (found := tuple(matrix.model_spec.column_names)[skip:]) != names:
            raise ValueError(f"the data gives the columns {found}, but the fit has {names}")
        return np.asarray(matrix, dtype=float)[:, int(skip) :]

    def _as_table(self, X: Any, argument: str) -> Any:
        """All new data goes through the formula, so a plain array can only be its one variable."""
        if frames.is_series(X):
            is_row = any(name in getattr(X, "index", ()) for name in self.variables)
            if is_row or frames.names_of(X):
                return dict(X.items()) if is_row else X.to_frame()
        if frames.is_frame(X) or isinstance(X, Mapping):
            return X
        values = as_real(X, argument)
        if len(self.variables) != 1 or values.shape[1:] not in ((), (1,)):
            raise TypeError(
                f"the fit has a formula, so {argument} must be a frame or a dict of"
                f" {list(self.variables)}"
            )
        return {self.variables[0]: values.ravel()}

    def design(self, X: Any, argument: str) -> Any:
        return self._finite(
            self._matrix("rhs", self._as_table(X, argument), self.predictors), X, argument
        )

    def split(self, X: Any, Y: Any) -> tuple[Any, Any]:
        if self.text != X if isinstance(X, str) else Y is not None:
            raise ValueError(f"the fit has the formula {self.text!r}; give only the data frame")
        data = Y if isinstance(X, str) else self._as_table(X, "the data")
        responses = self._matrix("lhs", data, self.responses)
        return self.design(data, "the data"), responses

    def _state(self) -> dict[str, Any]:
        names = ("has_intercept", "learnt", "text", "variables")
        return super()._state() | {name: getattr(self, name) for name in names}
