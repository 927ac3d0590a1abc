from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from conjugant._arguments import as_real
from conjugant._storage import shallow_copy
from conjugant._typing import Array, ArrayLike, Foreign, Names, Seed, State
from conjugant._warnings import warn
from conjugant.data.index import names_in
from conjugant.data.names import as_names
from conjugant.results.diagnostics import diagnostic, find_problems
from conjugant.results.export import Group, to_arviz
from conjugant.results.result import Result, derived, frozen
from conjugant.results.summary import Summary, distinct_entries, interval_headings

INDEPENDENT = "The draws are independent."
MOST_VALUES_PREDICTED = 2**23  # by default, for ArviZ
ADVICE = "Run longer (draws=, warmup=, thin=). If that does not help, use more informative priors."


class Observed(NamedTuple):
    """The responses behind some draws."""

    values: Array  # (*batch, observations, ...)
    axes: tuple[tuple[str, Names], ...]  # those after the observations
    index: Foreign  # of the observations
    replicate: Callable[[Mapping[str, Array], Seed], Array]  # new responses for each of some draws


def _warn_of(problems: Iterable[str]) -> None:
    if text := "; ".join(problems):
        warn(f"The chains may not have converged. {text}. {ADVICE}")


class Draws(Result):
    """Posterior draws: `draws[name]` has the shape (chain, draw, ...).

    The models' `sample` makes these. `Draws({"x": array})` gives draws from elsewhere the same
    summary and checks. `problems` lists the signs that the chains have not converged.

    Where there is a "cov", `draws["sd"]`, `draws["corr"]` and `draws["partial_corr"]` come from it.
    """

    __slots__ = ("_axes", "_index", "_values", "notes", "problems")

    def __init__(self, values: Mapping[str, ArrayLike]) -> None:
        arrays = {name: as_real(value, name).copy() for name, value in values.items()}
        shapes = {name: array.shape for name, array in arrays.items()}
        lengths = {shape[:2] for shape in shapes.values()}
        if len(lengths) != 1 or any(len(pair) < 2 or 0 in pair for pair in lengths):
            raise ValueError(
                f"all draws must start with the same (chain, draw) axes, but have {shapes}"
            )
        self._axes, self._index = {}, None
        self._hold(arrays, find_problems(arrays, {}))
        _warn_of(self.problems)

    def _hold(
        self, values: Mapping[str, Array], problems: Iterable[str], notes: Iterable[str] = ()
    ) -> None:
        self._values, self.problems, self.notes = frozen(values), tuple(problems), tuple(notes)

    @classmethod
    def of_run(cls, **state: object) -> Self:
        """For a sampler, from the entries of its state. It warns of the problems among them."""
        self = cls._of_slots(state)
        _warn_of(self.problems)
        return self

    def keys(self) -> tuple[str, ...]:
        return tuple(self._values)

    def _get(self, name: str) -> Array | None:
        return self._values[name] if name in self._values else derived(name, self._values)

    def _has_one_for_each_item(self, values: Array) -> bool:
        """Whether an only axis must be that of the batch, as no other has its length."""
        if not self._index or values.shape[2:] != (length := len(self._index.labels),):
            return False
        return all(each.shape[2:].count(length) <= 1 for each in self._values.values())

    def derive(self, *names: str, **functions: Callable[[Self], ArrayLike]) -> Self:
        """These draws with further quantities, summarised and exported like the rest.

        Parameters
        ----------
        *names : str
            Any of "sd", "corr" and "partial_corr".
        **functions : callable
            Each takes the draws so far, and gives values of shape (chain, draw, ...).

        Examples
        --------
        >>> x = np.random.default_rng(0).normal(size=(4, 1000))
        >>> Draws({"x": x}).derive(square=lambda d: d["x"] ** 2).summary().names
        ('x', 'square')
        """
        result, leading = self, next(iter(self._values.values())).shape[:2]
        for name in [*names, *functions]:
            if name in (*result, "rho", "missing"):
                raise ValueError(f"the name {name!r} is taken; choose another")
            axes = result.axes
            if name in functions:
                values = as_real(functions[name](result), name).copy()
                axes |= {name: ()} if self._has_one_for_each_item(values) else {}
            else:
                values, own = result[name], axes.get("cov", axes.get("variance"))
                axes |= {} if own is None else {name: own[:1] if name == "sd" else own}
            if values.shape[:2] != leading:
                raise ValueError(
                    f"{name} has shape {values.shape}, but must start with the axes {leading}"
                )
            problems = [] if INDEPENDENT in self.notes else find_problems({name: values}, axes)
            _warn_of(problems)
            whole = dict(result.items()) | frozen({name: values})
            result = shallow_copy(
                result, _values=whole, _axes=axes, problems=(*result.problems, *problems)
            )
        return result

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
            if draws.strides[:2] == (0, 0) and draws.shape[:2] != (1, 1):
                continue  # a known value, which takes no memory for each draw
            varies = (draws != draws[:1, :1]).any((0, 1)) | (draws.shape[:2] == (1, 1))
            shown[name] = keep = distinct_entries(name, draws.shape[2:], self._axes) & varies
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
        notes = [*self.notes, *warnings, ADVICE] if warnings else self.notes
        return Summary.of(
            f"Posterior from {self._extent()}", figures, self._axes, notes, shown, self._index
        )

    def log_likelihood(self) -> Array:
        """Of each observation under each draw: (chain, draw, observation)."""
        raise ValueError("these draws have no pointwise log-likelihood")

    def _observed(self) -> Observed | None:
        return None

    def to_arviz(
        self, log_likelihood: bool | Array = False, *, predictive: bool | None = None, rng: Seed = 0
    ) -> Foreign:
        """An `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x, with named dimensions.

        Draws that have their data also give it, as "data" in the group `observed_data`.

        Parameters
        ----------
        log_likelihood : bool or array_like
            Adds that group: True computes it, and an array is taken as it is.
        predictive : bool, optional
            Whether `posterior_predictive` holds a replicate of the data for every draw. By default
            it has one for as many evenly spaced draws as fit in 64 MB.
        rng
            For those replicates.
        """
        chains, count = next(iter(self._values.values())).shape[:2]
        groups = {"posterior": Group(self._values, self._axes, np.arange(count))}
        by_observation, coordinates = (("observation", None),), {}
        if log_likelihood is not False:
            values = self.log_likelihood() if log_likelihood is True else log_likelihood
            pointwise = {"data": as_real(values, "log_likelihood")}
            groups["log_likelihood"] = Group(pointwise, {"data": by_observation}, np.arange(count))
        if (observed := self._observed()) is None and predictive:
            raise ValueError("these draws do not have their data, so they cannot replicate it")
        if observed is not None:
            axes = {"data": (*by_observation, *observed.axes)}
            groups["observed_data"] = Group({"data": observed.values}, axes, None)
            if (index := observed.index) is not None:
                is_plain = index.nlevels == 1 and isinstance(index.dtype, np.dtype)
                coordinates["observation"] = index if is_plain else as_names(index)
            if predictive is not False:
                step = (
                    1
                    if predictive
                    else 1 + chains * count * observed.values.size // MOST_VALUES_PREDICTED
                )
                some = {name: draws[:, ::step] for name, draws in self._values.items()}
                replicates = {"data": observed.replicate(some, rng)}
                groups["posterior_predictive"] = Group(replicates, axes, np.arange(0, count, step))
        return to_arviz(groups, coordinates, names_in(self._index))

    def _extent(self) -> str:
        chains, draws = next(iter(self._values.values())).shape[:2]
        return f"{chains} chain{'s' * (chains > 1)} of {draws} draws"

    def _state(self) -> State:
        state = {
            "values": self._values,
            "axes": self._axes,
            "problems": self.problems,
            "notes": self.notes,
        }
        return state | {"index": self._index} if self._index else state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls._of_slots(state)

    @classmethod
    def _of_slots(cls, state: State) -> Self:
        """Subclasses keep each further entry in the slot of its name."""
        self, rest = object.__new__(cls), dict(state)
        rest.setdefault("index", None)
        self._hold(rest.pop("values"), rest.pop("problems"), rest.pop("notes"))
        for name, value in rest.items():
            setattr(self, f"_{name}", value)
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self)}: {self._extent()}>"
