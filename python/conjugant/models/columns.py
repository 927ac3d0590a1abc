"""The names of a fit's predictors and responses, by which later data is matched."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant import frames
from conjugant._extras import optional
from conjugant._storage import Stored
from conjugant._typing import Array
from conjugant.frames import Names


class Columns(Stored):
    """From the columns of data frames. Either side may have been a plain array."""

    __slots__ = ("predictors", "responses")

    def __init__(self, predictors: Names, responses: Names) -> None:
        self.predictors, self.responses = predictors, responses

    def design(self, X: Any, argument: str) -> Any:
        return self._finite(frames.matched(X, self.predictors, argument), X, argument)

    def _finite(self, x: Any, given: Any, argument: str) -> Any:
        if x is not given and self.predictors and x.ndim == 2 and not np.isfinite(x).all():
            row, column = np.argwhere(~np.isfinite(x))[0]
            raise ValueError(
                f"{argument} holds {x[row, column]} in row {row}, column"
                f" {self.predictors[column]!r}; it must be finite"
            )
        return x

    def split(self, X: Any, Y: Any) -> tuple[Any, Any]:
        """The arrays of a regression. Y may be left out if the frame X holds the responses too."""
        frames.require_same_order(X, Y)
        Y = X if Y is None and self.responses and frames.is_frame(X) else Y
        return self.design(X, "X"), frames.matched(Y, self.responses, "Y")

    def _state(self) -> dict[str, Any]:
        return {"predictors": self.predictors, "responses": self.responses}


class Formula(Columns):
    """From a formula. It keeps what formulaic learnt from the first data, as plain values."""

    __slots__ = ("has_intercept", "learnt", "text")

    def __init__(
        self,
        predictors: Names,
        responses: Names,
        text: str,
        has_intercept: bool,
        learnt: dict[str, Any],
    ) -> None:
        super().__init__(predictors, responses)
        self.text, self.has_intercept, self.learnt = text, has_intercept, learnt

    @classmethod
    def of(cls, text: str, data: Any) -> Formula:
        formula, learnt, names = cls(None, None, text, False, {}), {}, {}
        for side in ("lhs", "rhs"):
            spec = formula._evaluate(side, data).model_spec
            levels = {
                factor: np.asarray(state["categories"], dtype=object).tolist()
                for factor, (_, state) in spec.encoder_state.items()
                if "categories" in state
            }
            if side == "lhs" and levels:
                raise TypeError(
                    f"the response {next(iter(levels))} must hold numbers, not categories"
                )
            learnt[side] = (levels, dict(spec.transform_state))
            names[side] = tuple(spec.column_names)
        has_intercept = any(str(term) == "1" for term in spec.formula)
        return cls(names["rhs"][has_intercept:], names["lhs"], text, has_intercept, learnt)

    def _evaluate(self, side: str, data: Any) -> Any:
        """A missing response stays NaN. A missing or unseen predictor is an error."""
        formulaic = optional("formulaic", "formulas")
        if not frames.is_frame(data) and not isinstance(data, Mapping):
            raise TypeError(f"a formula needs a data frame, but got a {type(data).__name__}")
        levels, transforms = self.learnt.get(side, ({}, {}))
        categorical = formulaic.parser.types.Factor.Kind.CATEGORICAL
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                if not hasattr(parsed := formulaic.Formula(self.text), "lhs"):
                    raise ValueError('it needs responses, as in "y1 + y2 ~ x"')
                spec = formulaic.ModelSpec(
                    formula=getattr(parsed, side),
                    na_action="ignore" if side == "lhs" else "raise",
                    output="numpy",
                    transform_state={name: dict(state) for name, state in transforms.items()},
                    encoder_state={k: (categorical, {"categories": v}) for k, v in levels.items()},
                )
                return spec.get_model_matrix(frames.to_pandas(data), context={})
        except formulaic.errors.DataMismatchWarning as error:
            unseen = str(error).partition(" They are")[0]
            raise ValueError(
                f"the data has a category that the fit has not seen. {unseen}"
            ) from None
        except (formulaic.errors.FormulaicError, ValueError) as error:
            raise ValueError(f"the formula {self.text!r} does not suit the data: {error}") from None

    def _matrix(self, side: str, data: Any, names: Names) -> Array:
        matrix, skip = self._evaluate(side, data), self.has_intercept and side == "rhs"
        if (found := tuple(matrix.model_spec.column_names)[skip:]) != names:
            raise ValueError(f"the data gives the columns {found}, but the fit has {names}")
        return np.asarray(matrix, dtype=float)[:, int(skip) :]

    def design(self, X: Any, argument: str) -> Any:
        if not frames.is_frame(X) and not isinstance(X, Mapping):
            return X
        return self._finite(self._matrix("rhs", X, self.predictors), X, argument)

    def split(self, X: Any, Y: Any) -> tuple[Any, Any]:
        if isinstance(X, str) and self.text != X:
            raise ValueError(f"the fit has the formula {self.text!r}; give only the data frame")
        X, Y = (Y, None) if isinstance(X, str) else (X, Y)
        if Y is not None:
            return super().split(X, Y)
        return self.design(X, "the data"), self._matrix("lhs", X, self.responses)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {name: getattr(self, name) for name in Formula.__slots__}
