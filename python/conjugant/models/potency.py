"""The relative potency of preparations in a parallel-line assay."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conjugant import _core
from conjugant._arguments import as_real, finite, positive
from conjugant._typing import Array, ArrayLike, Foreign, State
from conjugant._warnings import warn
from conjugant.data.index import index_of, number_groups, require_same_order
from conjugant.distributions.normal import Normal
from conjugant.distributions.scalar import ScalarDistribution
from conjugant.distributions.student_t import StudentT
from conjugant.distributions.tabulated import Tabulated
from conjugant.results.hypothesis import f_tail, wilks_test
from conjugant.results.result import Result
from conjugant.results.summary import Axes, Summary, interval_headings

LEVEL = 0.05  # of the validity tests
Label = Foreign  # of a preparation
PRIOR_SD = 3.0  # of the log potency, by default


class AssayWarning(UserWarning):
    """An assay fails a test of validity."""


class Potency(Result):
    """`result[name]` is the posterior of that preparation's potency, relative to the standard.

    `tests` maps each test of validity to its p-value, and `problems` says which have failed.
    """

    _axes: Axes = {}  # noqa: RUF012
    __slots__ = ("_lines", "_posteriors", "problems", "tests")

    def __init__(
        self,
        posteriors: Mapping[Label, Tabulated],
        lines: Mapping[Label, Array],
        tests: Mapping[str, float],
        problems: tuple[str, ...],
    ) -> None:
        self._posteriors = dict(posteriors)
        self._lines = dict(lines)
        self.tests = dict(tests)
        self.problems = problems

    def keys(self) -> tuple[Label, ...]:
        return tuple(self._posteriors)

    def _get(self, name: Label) -> Tabulated | None:
        return self._posteriors.get(name)

    def fieller(self, name: Label, prob: float = 0.95) -> tuple[float, float, float]:
        """The classical (estimate, low, high), for one response.

        It is (.., 0, inf) if unbounded.
        """
        self[name]
        if not self._lines:
            raise ValueError("Fieller's limits are for one response; use the posterior's interval")
        slope, gap, slope_variance, covariance, gap_variance, df = self._lines[name]
        t2 = StudentT(df, scale=1).interval(prob)[1] ** 2
        # The m with (gap - m · slope)² <= t² Var(gap - m · slope) form an interval if a > 0.
        a = slope**2 - t2 * slope_variance
        b = gap * slope - t2 * covariance
        c = gap**2 - t2 * gap_variance
        ends = (b + np.array([-1, 1]) * np.sqrt(b * b - a * c)) / a if a > 0 else [-np.inf, np.inf]
        with np.errstate(all="ignore"):
            estimate, low, high = np.exp([gap / slope, *ends]).tolist()
        return estimate, low, high

    def summary(self, prob: float = 0.95) -> Summary:
        headings = [
            "median",
            *interval_headings(prob),
            *(["classical", "Fieller low", "Fieller high"] if self._lines else []),
        ]
        rows = [
            [d.median(), *d.interval(prob), *(self.fieller(name, prob) if self._lines else ())]
            for name, d in self.items()
        ]
        notes = [f"Test of {name}: p = {value:.3g}" for name, value in self.tests.items()]
        return Summary(
            "Relative potency",
            map(str, self),
            dict(zip(headings, np.transpose(rows), strict=True)),
            [*notes, *self.problems],
        )

    def _state(self) -> State:
        return {
            "posteriors": self._posteriors,
            "lines": self._lines,
            "tests": self.tests,
            "problems": self.problems,
        }

    def __repr__(self) -> str:
        return repr(self.summary())


def _indicators(labels: ArrayLike, name: str, n: int) -> tuple[list[Label], Array]:
    levels, members = number_groups(labels, name)
    if len(members) != n:
        raise ValueError(f"{name} has {len(members)} labels, but response has {n} rows")
    return levels.tolist(), np.eye(len(levels))[members]


def _residuals(y: Array, *columns: Array) -> tuple[Array, int]:
    """Of least squares on these columns, with their degrees of freedom."""
    design = np.column_stack(columns)
    coef, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
    return y - design @ coef, len(y) - int(rank)


def _wilks(
    smaller: tuple[Array, int], larger: tuple[Array, int], error: tuple[Array, int]
) -> float:
    """The p-value for what the larger model explains further, by Rao's F: exact for p or q <= 2."""
    explained, q, p = smaller[0] - larger[0], smaller[1] - larger[1], error[0].shape[1]
    scatter = error[0].T @ error[0]
    log_lambda = (
        np.linalg.slogdet(scatter)[1] - np.linalg.slogdet(scatter + explained.T @ explained)[1]
    )
    return float(wilks_test(log_lambda, q, p, error[1]).p_value)


def _posterior(columns: Array, df: int, n: int, prior: ScalarDistribution) -> Tabulated:
    """columns is [log dose, indicator, Y], less the projection on the other terms.

    Given log R, Y is regressed on u = log dose + log R · indicator. Under a g-prior with g = n² the
    evidence is ∝ (1 + g · the share of u that Y leaves unexplained)^(-df/2).
    """
    total = _core.lower_root(columns[:, :2].T)
    left = _core.lower_root(np.roll(columns, -2, axis=1).T)[-2:, -2:]

    def log_density(log_potency: Array) -> Array:
        u = np.stack([np.ones_like(log_potency), log_potency], axis=-1)
        share = np.square(u @ left).sum(-1) / np.square(u @ total).sum(-1)
        return np.asarray(prior.logpdf(log_potency) - df / 2 * np.log1p(n * n * share))

    low, high = np.clip(prior.interval(1 - 1e-14), -300, 300)
    return Tabulated.of(log_density, low, high, (), is_log=True)[0]


def relative_potency(
    response: ArrayLike,
    dose: ArrayLike,
    preparation: ArrayLike,
    *,
    standard: Label,
    block: ArrayLike | None = None,
    prior: ScalarDistribution | None = None,
) -> Potency:
    """Analyses a parallel-line assay: response = α + β · log(potency · dose) + block + noise.

    All preparations share one slope and one noise covariance. It warns if the slope is too weak to
    bound the potency, or if parallelism, linearity or one common potency is rejected at 5%.

    Parameters
    ----------
    response : array_like, (n,) or (n, p)
    dose : array_like, (n,)
        Positive, on its natural scale.
    preparation, block : array_like, (n,)
        Labels.
    standard
        The label of the preparation whose potency is 1.
    prior : scalar distribution, optional
        Of the logarithm of each potency. By default it is normal with sd 3, around the value at
        which the preparation's doses would match the standard's.
    """
    arguments = {"response": response, "dose": dose, "preparation": preparation, "block": block}
    require_same_order(**{name: index_of(value) for name, value in arguments.items()})
    y = as_real(response, "response")
    y = finite(y[:, None] if y.ndim == 1 else y, "response", 2)
    log_dose = np.log(positive(dose, "dose", 1))
    if y.ndim != 2 or log_dose.shape != y.shape[:1]:
        raise ValueError(
            f"response of shape {y.shape} and dose of shape {log_dose.shape} must have one row for"
            " each unit"
        )
    if prior is not None and (not isinstance(prior, ScalarDistribution) or prior.batch_shape):
        raise TypeError("prior must be one scalar distribution, of the log potency")
    (n, p), y, log_dose = y.shape, y - y.mean(0), log_dose - log_dose.mean()
    names, given = _indicators(preparation, "preparation", n)
    if standard not in names or len(names) < 2:
        raise ValueError(
            f"preparation must hold the standard {standard!r} and another label, but holds {names}"
        )
    blocks = np.ones(n) if block is None else _indicators(block, "block", n)[1]
    treatments = _indicators(
        np.unique(np.c_[log_dose, given], axis=0, return_inverse=True)[1].ravel(), "dose", n
    )[1]

    level, parallel = _residuals(y, blocks, given), _residuals(y, blocks, given, log_dose)
    separate = _residuals(y, blocks, given, given * log_dose[:, None])
    pure = _residuals(y, blocks, treatments)
    error = pure if pure[1] >= p else separate  # without replicates, there is no pure error
    if level[1] == parallel[1]:
        raise ValueError("dose must vary within a preparation, or there is no slope")
    if error[1] < p or np.any(_core.lower_root(error[0].T).diagonal() <= 1e-12 * abs(y).sum(0)):
        raise ValueError(
            f"the assay cannot estimate the noise of {p} responses from {error[1]} residual df,"
            " or fits them perfectly"
        )
    pairs = {
        "slope": (level, parallel),
        "parallelism": (parallel, separate),
        "linearity": (separate, error),
    }
    tests = {name: _wilks(*pair, error) for name, pair in pairs.items() if pair[0][1] > pair[1][1]}

    posteriors, lines, reference = {}, {}, given[:, names.index(standard)]
    for place, name in enumerate(names):
        if name == standard:
            continue
        own, others = given[:, place], np.delete(given, [place, names.index(standard)], axis=1)
        columns, df = _residuals(np.c_[log_dose, own, y], blocks, others)
        if df - 2 != parallel[1]:
            raise ValueError(
                f"preparation {name!r} is confounded with the blocks, so it has no potency"
            )
        centre = log_dose[reference > 0].mean() - log_dose[own > 0].mean()
        posteriors[name] = _posterior(columns, df, n, prior or Normal(centre, sd=PRIOR_SD))
        unscaled = np.linalg.inv(columns[:, :2].T @ columns[:, :2])
        coef, noise = unscaled @ columns[:, :2].T @ columns[:, 2:], error[0].T @ error[0]
        if p == 1:
            lines[name] = np.r_[
                coef[:, 0], (unscaled * noise / error[1])[[0, 0, 1], [0, 1, 1]], error[1]
            ]
        else:  # under one potency the gap is a multiple of the slope, and the smaller root is 0
            root = np.linalg.eigvals(
                np.linalg.solve(unscaled, coef @ np.linalg.solve(noise, coef.T))
            ).real.min()
            tests[f"one potency for {name}"] = float(
                f_tail(1 / (1 + root), p - 1, error[1] - p + 2)
            )

    problems = [
        f"The test of {name} fails (p = {value:.3g})."
        for name, value in tests.items()
        if name != "slope" and value < LEVEL
    ]
    if tests["slope"] >= LEVEL:
        problems.append(
            f"The slope is too weak to bound the potency (p = {tests['slope']:.3g});"
            " the prior sets the limits."
        )
    if problems:
        warn(f"The assay may not be valid. {' '.join(problems)}", AssayWarning)
    return Potency(posteriors, lines, tests, tuple(problems))
