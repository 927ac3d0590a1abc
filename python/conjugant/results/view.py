"""How a model shows the engine's "coef" and "cov" to its users: names, axes and shapes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from conjugant._storage import StoredRecord
from conjugant._typing import Array, ArrayLike, Foreign
from conjugant.data.columns import Columns
from conjugant.engine.posterior import Posterior
from conjugant.inference.spec import INTERCEPT, Spec
from conjugant.results.summary import Axes


@dataclass(frozen=True, eq=False, repr=False)
class View(StoredRecord):
    """This one is a regression's, which shows them as they are."""

    location: ClassVar[str] = "coef"  # the user's name for it
    observations: ClassVar[str] = "rows"

    @property
    def names(self) -> Mapping[str, str]:
        """The engine's name for each of the user's parameters."""
        return {"coef": "coef", "cov": "cov"}

    def axes(self, columns: Columns, intercept: bool) -> Axes:
        rows, responses = columns.predictors, columns.responses
        rows = (INTERCEPT, *rows) if rows is not None and intercept else rows
        return {
            "coef": (("predictor", rows), ("response", responses)),
            "cov": (("response", responses), ("other_response", responses)),
        }

    def present(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Values under the user's names, in the user's shapes and order."""
        shown = {
            name: self.shown(name, values[own]) for name, own in self.names.items() if own in values
        }
        return shown | {name: values[name] for name in ("rho", "missing") if name in values}

    def internal(self, values: Mapping[str, ArrayLike]) -> dict[str, Foreign]:
        """The inverse of `present`. Of two names for one parameter, the first counts."""
        own = {
            self.names[name]: self.hidden(name, values[name])
            for name in reversed(list(self.names))
            if name in values
        }
        return own | {name: values[name] for name in ("rho", "missing") if name in values}

    def shown(self, name: str, value: Array) -> Array:
        return value

    def hidden(self, name: str, value: ArrayLike) -> ArrayLike:
        return value

    def dress(self, name: str, distribution: object, spec: Spec) -> Foreign:
        """The user's form of the distribution of a parameter, of new "rows" or of the "joint"."""
        return distribution

    def responses(self, y: Array) -> Array:
        return y

    def explain(self, spec: Spec, posterior: Posterior) -> dict[str, dict[str, ArrayLike]]:
        """Further columns for a summary, by parameter."""
        return {}
