"""The names of a fit's predictors and responses, by which later data is matched."""

from __future__ import annotations

from typing import Any

from conjugant import frames
from conjugant._arguments import require_finite_table
from conjugant._storage import Stored
from conjugant.frames import Names


class Columns(Stored):
    """From the columns of data frames. Either side may have been a plain array."""

    __slots__ = ("predictors", "responses")

    def __init__(self, predictors: Names, responses: Names) -> None:
        self.predictors, self.responses = predictors, responses

    def design(self, X: Any, argument: str) -> Any:
        return self._finite(frames.matched(X, self.predictors, argument), X, argument)

    def _finite(self, x: Any, given: Any, argument: str) -> Any:
        is_labelled = x is not given and self.predictors and x.ndim == 2
        return require_finite_table(argument, x, self.predictors) if is_labelled else x

    def split(self, X: Any, Y: Any) -> tuple[Any, Any]:
        """The arrays of a regression. Y may be left out if the frame X holds the responses too."""
        Y = X if Y is None and self.responses and frames.is_frame(X) else Y
        return self.design(X, "X"), frames.matched(Y, self.responses, "Y")

    def _state(self) -> dict[str, Any]:
        return {"predictors": self.predictors, "responses": self.responses}
