"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018)."""

from __future__ import annotations

import numpy as np

from conjugant._arguments import whole_number
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Foreign, Seed, State
from conjugant._warnings import without_convergence_warnings
from conjugant.distributions.gamma import InverseGamma
from conjugant.inference.progress import Progress
from conjugant.models.base import Model
from conjugant.models.normal import NormalModel
from conjugant.models.regression import Regression
from conjugant.results.result import Result, frozen
from conjugant.results.summary import Axes, Summary, distinct_entries, entry_name, interval_headings

FALSE_ALARMS = 0.01  # the chance that `problems` blames a calibrated model
BLOCK_VALUES = 2_000_000  # of the data and draws of one batched fit


class Calibration(Result):
    """`result[name]` is the rank of each true value among its posterior draws, scaled to (0, 1).

    The ranks have the shape (replicates, ...), and are uniform if the posterior is right.
    """

    __slots__ = ("_axes", "_ranks")

    def __init__(self, ranks: dict[str, Array], axes: Axes) -> None:
        self._ranks, self._axes = frozen(ranks), axes

    def keys(self) -> tuple[str, ...]:
        return tuple(self._ranks)

    def _get(self, name: str) -> Array | None:
        return self._ranks.get(name)

    def coverage(self, prob: float = 0.9) -> dict[str, Array]:
        """How often each scalar's equal-tailed interval held the truth."""
        interval_headings(prob)
        return {name: (abs(u - 0.5) < prob / 2).mean(0) for name, u in self.items()}

    def p_values(self) -> dict[str, Array]:
        """Of a smooth test of uniformity, on the ranks' first four cosine moments."""
        found = {}
        for name, u in self.items():
            statistic = 2 * len(u) * sum(np.cos(k * np.pi * u).mean(0) ** 2 for k in range(1, 5))
            found[name] = InverseGamma(2, scale=0.5).cdf(1 / statistic)  # the tail of χ² with 4 df
        return found

    @property
    def problems(self) -> tuple[str, ...]:
        """The scalars that fail that test, allowing for their number."""
        return self._failing(self.p_values())

    def _failing(self, p_values: dict[str, Array]) -> tuple[str, ...]:
        tests = {
            entry_name(name, index, self._axes): p[*index]
            for name, p in p_values.items()
            for index in np.argwhere(distinct_entries(name, np.shape(p), self._axes))
        }
        return tuple(name for name, p in tests.items() if p < FALSE_ALARMS / len(tests))

    def summary(self, prob: float = 0.9) -> Summary:
        count, p_values = len(next(iter(self._ranks.values()))), self.p_values()
        figures = {
            name: {
                f"{100 * prob:g}% coverage": share,
                "mcse": np.sqrt(share * (1 - share) / count),
                "mean rank": self[name].mean(0),
                "p-value": p_values[name],
            }
            for name, share in self.coverage(prob).items()
        }
        failed = ", ".join(self._failing(p_values))
        note = f"Not calibrated: {failed}." if failed else "There is no sign of miscalibration."
        return Summary.of(
            f"Calibration on {count} simulated data sets", figures, self._axes, [note]
        )

    def _state(self) -> State:
        return {"ranks": self._ranks, "axes": self._axes}

    def __repr__(self) -> str:
        return repr(self.summary())


def calibrate(
    model: Foreign,
    design: ArrayLike | int,
    replicates: int = 1000,
    *,
    truth: Foreign = None,
    draws: int = 99,
    warmup: int = 250,
    thin: int = 10,
    progress: bool | None = None,
    rng: Seed = None,
) -> Calibration:
    """Simulates parameters and data, fits each data set, and ranks the truths among the draws.

    Parameters
    ----------
    model
        Any model with a value or a proper prior for each parameter.
    design : array_like or int
        X for a regression. For the other models, the number of observations.
    truth : optional
        Another model to simulate from, to see how a wrong or vague prior fares.
    draws, warmup, thin : int
        As for `sample`, with one chain. Chains that mix slowly need a larger `thin`.
    """
    truth, rng = model if truth is None else truth, np.random.default_rng(rng)
    if type(truth) is not type(model) or not hasattr(model, "simulate"):
        raise TypeError(f"calibrate needs a model, and a truth of its class; got {model!r}")
    total, draws = whole_number(replicates, "replicates", 2), whole_number(draws, "draws", 1)
    options = {"draws": draws, "chains": 1, "warmup": warmup, "thin": thin, "progress": False}
    example = truth.simulate(design, rng=rng)
    data_size, sizes = example.pop("data").size, sum(map(np.size, example.values()))
    require_memory(float(total) * sizes)
    if isinstance(model, Model):
        block = 1 + BLOCK_VALUES // (data_size + draws * sizes)
        options |= {"axis": -1} if isinstance(model, NormalModel) else {}
    else:
        block = 1

    parts: dict[str, list[Array]] = {}
    # The ranks are the test of convergence.
    with Progress(total, "data set", progress) as bar, without_convergence_warnings():
        for first in range(0, total, block):
            size = min(block, total - first)
            values = truth.simulate(design, size if isinstance(model, Model) else (), rng=rng)
            data = values.pop("data")
            given = (design, data) if isinstance(model, Regression) else (data,)
            posterior = model.sample(*given, rng=rng, **options)
            for name in (name for name in values if name in posterior):
                drawn = posterior[name][0].reshape(draws, size, *np.shape(example[name]))
                if drawn.strides[0] and (draws == 1 or np.ptp(drawn, axis=0).any()):  # not known
                    # Spread over its step, so that few draws and ties leave it exactly uniform.
                    below, ties = (drawn < values[name]).sum(0), (drawn == values[name]).sum(0)
                    rank = below + (ties + 1) * rng.random(below.shape)
                    parts.setdefault(name, []).append(rank / (draws + 1))
            bar.report(first + size)
    return Calibration({name: np.concatenate(part) for name, part in parts.items()}, posterior.axes)
