from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from conjugant._arguments import as_real
from conjugant._typing import Array, ArrayLike
from conjugant.results.diagnostics import diagnostic, find_problems, warn
from conjugant.results.export import to_arviz
from conjugant.results.result import Result, frozen
from conjugant.results.summary import Summary, distinct_entries, interval_headings

ADVICE = "Run longer (draws=, warmup=, thin=). If that does not help, use more informative priors."


class Draws(Result):
    """Posterior draws: `draws[name]` has the shape (chain, draw, ...).

    The models' `sample` makes these. `Draws({"x": array})` gives draws from elsewhere the same
    summary and checks. `problems` lists the signs that the chains have not converged.
    """

    __slots__ = ("_axes", "_values", "notes", "problems")

    def __init__(self, values: Mapping[str, ArrayLike]) -> None:
        arrays = {name: as_real(value, name).copy() for name, value in values.items()}
        shapes = {name: array.shape for name, array in arrays.items()}
        lengths = {shape[:2] for shape in shapes.values()}
        if len(lengths) != 1 or any(len(pair) < 2 or 0 in pair for pair in lengths):
            raise ValueError(
                f"all draws must start with the same (chain, draw) axes, but have {shapes}"
            )
        self._axes = {}
        self._hold(arrays, find_problems(arrays, {}))
        self._warn()

    def _hold(
        self, values: Mapping[str, Array], problems: Iterable[str], notes: Iterable[str] = ()
    ) -> None:
        self._values, self.problems, self.notes = frozen(values), tuple(problems), tuple(notes)

    def _warn(self) -> None:
        if self.problems:
            warn(f"The chains may not have converged. {'; '.join(self.problems)}. {ADVICE}")

    def keys(self) -> tuple[str, ...]:
        return tuple(self._values)

    def _get(self, name: str) -> Any:
        return self._values[name]

    def _each(self, kind: str) -> dict[str, Array]:
        return {name: diagnostic(kind, draws)[()] for name, draws in self._values.items()}

    def rhat(self) -> dict[str, Array]:
        """The rank-normalised split R-hat of each scalar."""
        return self._each("r_hat")

    def ess(self, method: str = "bulk") -> dict[str, Array]:
        """The "bulk" or "tail" effective sample size of each scalar."""
        if method not in ("bulk", "tail"):
            raise ValueError(f'method must be "bulk" or "tail", but is {method!r}')
        return self._each(f"ess_{method}")

    def mcse(self) -> dict[str, Array]:
        """The Monte Carlo standard error of each scalar's mean."""
        return self._each("mcse")

    def summary(self, prob: float = 0.95) -> Summary:
        """The mean, sd, equal-tailed interval and diagnostics of each scalar that varies."""
        headings, figures, shown = interval_headings(prob), {}, {}
        for name, draws in self._values.items():
            varies = (draws != draws[:1, :1]).any((0, 1)) | (draws.shape[:2] == (1, 1))
            shown[name] = keep = distinct_entries(name, draws.shape[2:]) & varies
            draws = np.where(keep, draws, 0.0)
            with np.errstate(all="ignore"):
                bounds = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=(0, 1))
                figures[name] = {
                    "mean": draws.mean((0, 1)),
                    "sd": draws.std((0, 1)),
                    **dict(zip(headings, bounds, strict=True)),
                    **{k: diagnostic(k, draws) for k in ("mcse", "ess_bulk", "ess_tail", "r_hat")},
                }
        warnings = [f"Not converged: {problem}." for problem in self.problems]
        notes = [*self.notes, *warnings, *[ADVICE] * bool(warnings)]
        return Summary.of(f"Posterior from {self._extent()}", figures, self._axes, notes, shown)

    def log_likelihood(self) -> Array:
        """Of each observation under each draw: (chain, draw, observation)."""
        raise ValueError("these draws have no pointwise log-likelihood")

    def to_arviz(self, log_likelihood: bool | Array = False) -> Any:
        """An `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x, with named dimensions.

        `log_likelihood` adds that group: True computes it, and an array is taken as it is.
        """
        groups: dict[str, dict[str, Array]] = {"posterior": self._values}
        if log_likelihood is not False:
            values = self.log_likelihood() if log_likelihood is True else log_likelihood
            groups["log_likelihood"] = {"data": as_real(values, "log_likelihood")}
        return to_arviz(groups, self._axes | {"data": (("observation", None),)})

    def _extent(self) -> str:
        chains, draws = next(iter(self._values.values())).shape[:2]
        return f"{chains} chain{'s' * (chains > 1)} of {draws} draws"

    def _state(self) -> dict[str, Any]:
        return {
            "values": self._values,
            "axes": self._axes,
            "problems": self.problems,
            "notes": self.notes,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Any:
        """Subclasses keep each further entry of the state in the slot of its name."""
        self, rest = object.__new__(cls), dict(state)
        self._hold(rest.pop("values"), rest.pop("problems"), rest.pop("notes"))
        for name, value in rest.items():
            setattr(self, f"_{name}", value)
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self)}: {self._extent()}>"
