"""The relative potency of preparations in a parallel-line assay."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conjugant import _core
from conjugant._arguments import as_real, finite, positive
from conjugant._typing import Array, ArrayLike, Foreign, Positions, State
from conjugant._warnings import warn
from conjugant.data.index import index_of, number_groups, require_same_order
from conjugant.distributions.base import quiet
from conjugant.distributions.normal import Normal
from conjugant.distributions.scalar import ScalarDistribution
from conjugant.distributions.student_t import StudentT
from conjugant.distributions.tabulated import Peaks, Tabulated, find_peak
from conjugant.results.hypothesis import f_tail, wilks_test
from conjugant.results.result import Result
from conjugant.results.summary import Axes, Summary, interval_headings

LEVEL = 0.05  # of the validity tests
Label = Foreign  # of a preparation
PRIOR_SD = 3.0  # of the log potency by default, unless the data lie further out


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
        # About the estimate that is a d² - 2 b d - c <= 0, whose roots do not cancel.
        with np.errstate(all="ignore"):
            m = gap / slope
            a = slope**2 - t2 * slope_variance
            b = t2 * (m * slope_variance - covariance)
            c = t2 * (gap_variance - 2 * m * covariance + m * m * slope_variance)
            ends = m + (b + np.array([-1, 1]) * np.sqrt(b * b + a * c)) / a
            estimate, low, high = np.exp([m, *(ends if a > 0 else [-np.inf, np.inf])]).tolist()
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


def _groups(labels: ArrayLike, name: str, n: int) -> tuple[list[Label], Positions]:
    levels, members = number_groups(labels, name)
    if len(members) != n:
        raise ValueError(f"{name} has {len(members)} labels, but response has {n} rows")
    return levels.tolist(), members


def _indicators(groups: Positions) -> Array:
    return np.equal.outer(groups, np.unique(groups)).astype(float)


def _within(columns: Array, groups: Positions) -> Array:
    """Less the mean of each row's group."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), columns.shape[1]))
    np.add.at(sums, members, columns)
    return np.asarray(columns - (sums / sizes[:, None])[members])


def _residuals(y: Array, groups: Positions, *columns: Array) -> tuple[Array, int]:
    """Of least squares on a mean for each group and these columns, with their df."""
    design, y = np.column_stack(columns), _within(y, groups)
    basis, sizes, _ = np.linalg.svd(_within(design, groups), full_matrices=False)
    basis = basis[:, sizes > 1e-10 * np.linalg.norm(design)]
    return y - basis @ (basis.T @ y), len(y) - len(np.unique(groups)) - basis.shape[1]


def _pure_error(y: Array, blocks: Positions, treatments: Positions) -> tuple[Array, int]:
    """The residuals from a mean for each block and each treatment. Only replicates have any."""
    residuals, rows = np.zeros_like(y), np.bincount(treatments)[treatments] > 1
    if not rows.any():
        return residuals, 0
    few, many = sorted([blocks[rows], treatments[rows]], key=lambda groups: len(np.unique(groups)))
    residuals[rows], df = _residuals(y[rows], many, _indicators(few))
    return residuals, df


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


class _Likelihood:
    """Of one log potency m, with all else integrated out.

    Given m, Y is regressed on u = log dose + m · indicator. Under a flat prior on slope · |u|, and
    |Σ|⁻¹ on the noise, the evidence is ∝ (the share of u that Y leaves unexplained)^(-power/2).
    For one response that is the t density of Fieller's pivot.
    """

    def __init__(self, coef: Array, unscaled: Array, noise_root: Array, df: int) -> None:
        """The slope and the gap are `coef`, (2, p), with covariance `unscaled` ⊗ Σ.

        The residuals have df degrees of freedom, and `noise_root` is the root of their scatter.
        """
        p = len(noise_root)
        self._total = np.linalg.cholesky(np.linalg.inv(unscaled))  # |u| = |(1, m) @ total|
        signal = np.linalg.solve(noise_root, coef.T @ self._total)
        _, strengths, axes = np.linalg.svd(signal)
        self._axes, self._power = axes.T, df + 2 - p
        self._shares = 1 / (1 + np.r_[strengths, 0][:2] ** 2)  # of a u along each axis

    def log(self, m: Array) -> Array:
        squares = np.square(np.stack([np.ones_like(m), m], -1) @ self._total @ self._axes)
        return np.asarray(-self._power / 2 * np.log(squares @ self._shares / squares.sum(-1)))

    @quiet
    def peak(self) -> tuple[float, float]:
        """The likeliest m and its standard error, by way of the angle of u."""
        one, m = np.linalg.solve(self._total.T, self._axes[:, 0])
        least, most = self._shares
        angle = np.sqrt(least / (most - least) / self._power)
        error = angle / (one**2 * self._total.diagonal().prod())
        return (m / one, error) if np.isfinite(error) else (0.0, np.inf)


def _default_prior(likelihood: _Likelihood, centre: float) -> Normal:
    """It is widened until the data's interval comes within one sd, so the two never conflict."""
    estimate, error = likelihood.peak()
    return Normal(centre, sd=max(PRIOR_SD, abs(estimate - centre) - 2 * error))


def _posterior(likelihood: _Likelihood, prior: ScalarDistribution) -> Tabulated:
    """Its mass is near the data's estimate, near the prior's, or at a compromise between them."""

    def log_density(m: Array) -> Array:
        return np.asarray(prior.logpdf(m) + likelihood.log(m))

    estimate, error = likelihood.peak()
    least, lower, median, upper, most = prior.icdf([1e-15, 0.3, 0.5, 0.7, 1 - 1e-15])
    reach = min(max(-least, most) + abs(estimate) + 700, 1e100)  # e⁷⁰⁰ is about the largest float
    low, high = np.clip(prior.interval(1), -reach, reach)
    between = find_peak(log_density, *np.sort(np.clip([estimate, median], low, high)))
    peaks = Peaks(
        np.r_[estimate, median, between.centres], np.r_[error, upper - lower, between.widths]
    )
    return Tabulated.of(log_density, low, high, (), is_log=True, peaks=peaks)[0]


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
        which the preparation's doses would match the standard's. If the data put the potency
        further out than that, the sd grows to reach them.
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
    names, members = _groups(preparation, "preparation", n)
    if standard not in names or len(names) < 2:
        raise ValueError(
            f"preparation must hold the standard {standard!r} and another label, but holds {names}"
        )
    blocks = np.zeros(n, np.intp) if block is None else _groups(block, "block", n)[1]
    treatments = np.unique(log_dose, return_inverse=True)[1] * len(names) + members
    given = _indicators(members)

    level, parallel = _residuals(y, blocks, given), _residuals(y, blocks, given, log_dose)
    separate = _residuals(y, blocks, given, given * log_dose[:, None])
    pure = _pure_error(y, blocks, treatments)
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

    reference = given[:, names.index(standard)]
    others = [name for name in names if name != standard]
    design = _within(np.c_[log_dose, np.delete(given, names.index(standard), axis=1)], blocks)
    basis, sizes, axes = np.linalg.svd(design, full_matrices=False)
    if n - len(np.unique(blocks)) - len(names) != parallel[1]:
        name = others[abs(axes[-1, 1:]).argmax()]
        raise ValueError(
            f"preparation {name!r} is confounded with the blocks, so it has no potency"
        )
    inverse_root = axes.T / sizes  # a row for the slope, and one for each gap to the standard
    coefs, noise = inverse_root @ (basis.T @ y), error[0].T @ error[0]
    pooled_root = _core.lower_root(parallel[0].T)

    posteriors, lines = {}, {}
    for row, name in enumerate(others, 1):
        coef, unscaled = coefs[[0, row]], inverse_root[[0, row]] @ inverse_root[[0, row]].T
        likelihood = _Likelihood(coef, unscaled, pooled_root, parallel[1])
        centre = log_dose[reference > 0].mean() - log_dose[members == names.index(name)].mean()
        posteriors[name] = _posterior(likelihood, prior or _default_prior(likelihood, centre))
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
