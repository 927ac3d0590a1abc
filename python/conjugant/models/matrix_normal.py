"""The Normal model of matrices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real, as_shape, broadcast_batches, finite, whole_number
from conjugant._typing import Array, ArrayLike, Foreign, Seed, Size
from conjugant.correlation import Correlation
from conjugant.covariance import MatrixLike, wrap
from conjugant.data.columns import Columns
from conjugant.data.inputs import Inputs
from conjugant.data.names import are_telling, flattened, order_of
from conjugant.data.parameters import aligned
from conjugant.data.readers import MatrixReader, Reader
from conjugant.data.rows import Data
from conjugant.dependence.matrices import MatrixRows
from conjugant.distributions.base import Distribution, Parameter, Parametrised
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.engine import shrinkage
from conjugant.engine.beliefs import (
    VAGUE,
    CoefBelief,
    CovBelief,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    KroneckerCoef,
    Truncated,
    Vague,
)
from conjugant.engine.moments import Moments
from conjugant.inference.arguments import Argument, read_coef, read_cov, read_matrix
from conjugant.inference.sampling import Sampled
from conjugant.inference.simulation import draw_parameter
from conjugant.inference.spec import Spec
from conjugant.models.base import Model
from conjugant.models.matrix_results import MatrixDraws, MatrixFit, MatrixView, unit_determinant
from conjugant.results.draws import INDEPENDENT, Draws
from conjugant.results.setting import Setting

# All that is settled before the matrices' shape is known.
OUTLINE = Spec(VAGUE, VAGUE, MatrixRows(VAGUE, None, False))


def _read_side(value: object, name: str, size: int | None) -> Argument[CovBelief]:
    if isinstance(value, Parametrised) and not isinstance(value, InverseWishart):
        raise TypeError(
            f"the prior of {name} must be an InverseWishart, but is a {type(value).__name__}"
        )
    if isinstance(value, Correlation):  # whose size may wait for the data
        return (
            Argument(value, VAGUE)
            if size is value.size is None
            else Argument(*read_matrix(value, name, size))
        )
    return read_cov(value, name)


def _event_shape(belief: CoefBelief | CovBelief) -> tuple[int, ...] | None:
    if isinstance(belief, KnownCov | InverseWishartCov):
        return (_factors.size(belief.factor),) * 2
    if isinstance(belief, Vague | Truncated):
        return None
    return belief.loc.shape[-1 if isinstance(belief, DenseCoef) else -2 :]


def _transposed(mean: CoefBelief, n: int, p: int) -> CoefBelief:
    if isinstance(mean, DenseCoef):
        return mean.reordered(np.arange(n * p).reshape(n, p).T.ravel(), None)
    if isinstance(mean, KroneckerCoef):
        return KroneckerCoef(mean.loc.mT, mean.cols, mean.rows)
    return KnownCoef(mean.loc.mT) if isinstance(mean, KnownCoef) else mean


class MatrixNormalModel(Model):
    """The matrices of X, of shape (..., N, n, p), are MatrixNormal(mean, row_cov, col_cov).

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague). The
    likelihood cannot tell (c · row_cov, col_cov / c) apart: with both vague, |row_cov| is fixed at
    1. X may be a list of frames, and its verbs take no options for the rows.

    Parameters
    ----------
    mean : array_like, MatrixNormal or MultivariateNormal, optional
    row_cov, col_cov : matrix or InverseWishart, optional
    """

    __slots__ = ()
    _fit_type = MatrixFit
    mean = Parameter()
    row_cov = Parameter()
    col_cov = Parameter()

    def __init__(
        self,
        mean: ArrayLike | Distribution | None = None,
        row_cov: MatrixLike | InverseWishart | None = None,
        col_cov: MatrixLike | InverseWishart | None = None,
    ) -> None:
        rows, cols = _read_side(row_cov, "row_cov", None), _read_side(col_cov, "col_cov", None)
        self._set(
            OUTLINE,
            MatrixReader(),
            mean=read_coef(mean, "mean").kept,
            row_cov=rows.kept,
            col_cov=cols.kept,
        )

    def _beliefs(
        self, columns: Columns, n: int, p: int
    ) -> tuple[CoefBelief, CovBelief, CovBelief, Columns]:
        """For matrices of this shape and these names, which the priors may add to."""
        given = self._parameters
        mean = read_coef(given["mean"], "mean")
        rows, cols = (
            _read_side(given["row_cov"], "row_cov", n),
            _read_side(given["col_cov"], "col_cov", p),
        )
        beliefs = mean.belief, rows.belief, cols.belief
        for name, belief, needed in zip(given, beliefs, [(n, p), (n, n), (p, p)], strict=True):
            if (shape := _event_shape(belief)) not in (None, needed, (n * p,)):
                raise ValueError(
                    f"{name} has shape {shape}, but matrices of shape {(n, p)} need {needed}"
                )
        [own] = rows.labels or (None,)
        row_names = columns.predictors or (own if are_telling(own) else None)
        spec = Spec.of(mean, cols, None, OUTLINE.dependence, False, "mean", "col_cov")
        spec, row_names, col_names = spec.matched(n, p, row_names, columns.responses)
        order = order_of(own, row_names, "row_cov", "the data")
        return (
            spec.coef,
            rows.belief.reordered(None, order),
            spec.cov,
            Columns(row_names, col_names),
        )

    def _new_setting(self, reader: Reader, q: int, p: int) -> Setting:
        mean, rows, cols, columns = self._beliefs(reader.columns, q, p)
        reader = replace(reader, columns=columns, q=q, p=p)
        if is_transposed := isinstance(cols, KnownCov) and not isinstance(rows, KnownCov):
            mean, rows, cols, q, p = _transposed(mean, q, p), cols, rows, p, q
        known = mean.loc if isinstance(mean, KnownCoef) else None
        if known is not None:  # it is subtracted first, which leaves a constant of 0
            mean, q = KnownCoef(np.zeros((1, p))), 0
        dependence, name = (
            MatrixRows(rows, known, is_transposed),
            "row_cov" if is_transposed else "col_cov",
        )
        given = [self._parameters[side] for side in ("row_cov", "col_cov")]
        may_shrink = isinstance(cols, Vague) or isinstance(rows, Vague)
        may_shrink &= not any(isinstance(side, str) for side in given)
        spec = Spec(
            mean,
            cols,
            dependence,
            known is not None,
            coef_name="mean",
            cov_name=name,
            may_shrink=may_shrink,
        )
        return Setting(spec, reader, MatrixView(is_transposed), q, p)

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike
    ) -> MatrixFit:
        """The posterior from the count, the mean, and the scatter of the row-major entries."""
        reader, inputs = self._reader.learnt(Inputs(mean))
        average = finite(inputs.X, "mean", 2)
        setting, shape = self._setting(reader, *average.shape[-2:]), average.shape[-2:]
        setting.require_exact("the matrices, with `sample`")
        columns = setting.reader.columns
        scatter = aligned(
            scatter, (flattened(columns.predictors, columns.responses, shape),) * 2, "scatter", "rr"
        )
        root = Moments.of_summary(n, average.reshape(*average.shape[:-2], -1), scatter).lower[
            ..., 1:, 1:
        ]
        assert isinstance(setting.dependence, MatrixRows)
        deviations = root.mT.reshape(*root.shape[:-1], *shape)
        return MatrixFit(
            setting, setting.dependence.of_summary(as_real(n, "n"), average, deviations)
        )

    @staticmethod
    def _identified(values: dict[str, Array]) -> dict[str, Array]:
        return unit_determinant(values) if {"row_cov", "col_cov"} <= set(values) else values

    def _draws(self, setting: Setting, data: Data, run: Sampled, **state: object) -> Draws:
        notes = [INDEPENDENT] * run.are_independent + [shrinkage.NOTE] * run.is_shrunk
        assert isinstance(setting.dependence, MatrixRows)
        sides = {"rows": setting.dependence.rows, "cov": setting.spec.cov}
        known = {
            name: wrap(side.factor)
            for name, own in setting.view.names.items()
            if isinstance(side := sides.get(own), KnownCov)
        }
        return MatrixDraws.of_run(notes=notes, matrices=data.rows.y.copy(), known=known, **state)

    def _shape(self) -> tuple[int, int]:
        """Of the matrices, from the parameters alone."""
        mean, *sides = given = list(self._parameters.values())
        if any(value is None or isinstance(value, str) for value in given):
            raise ValueError(
                "this needs a value or a proper prior for each of mean, row_cov and col_cov"
            )
        shape = _event_shape(read_coef(mean, "mean").belief) or ()
        if len(shape) == 2:
            return shape[0], shape[1]
        rows, cols = (_event_shape(_read_side(side, "a covariance", None).belief) for side in sides)
        if rows is cols is None:
            raise ValueError("Markov or Intraclass needs a size here: Markov(rho, size=n)")
        n = rows[0] if rows else shape[0] // (cols or (1,))[0]
        return n, cols[0] if cols else shape[0] // n

    def predictive(self) -> Foreign:  # type: ignore[override]
        """The prior predictive distribution of one matrix."""
        setting = self._setting(self._reader, *self._shape())
        setting.require_exact("`simulate`")
        statistics = setting.dependence.of_no_rows(setting.prior.q, setting.prior.p)
        return MatrixFit(setting, statistics).predictive()

    def simulate(self, n: int, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        """Parameters drawn from the prior, and under "data" n matrices for each draw."""
        (height, width), size, rng = self._shape(), as_shape(size), np.random.default_rng(rng)
        beliefs = dict(
            zip(self._parameters, self._beliefs(Columns(), height, width)[:3], strict=True)
        )
        batch = broadcast_batches(**{name: belief.batch_shape for name, belief in beliefs.items()})
        events = (height, width), (height, height), (width, width)
        values = {
            name: draw_parameter(belief, size, batch, event, rng)
            for (name, belief), event in zip(beliefs.items(), events, strict=True)
        }
        data = MatrixNormal(**values).sample(whole_number(n, "n"), rng=rng)
        return values | {"data": np.moveaxis(data, 0, -3)}
