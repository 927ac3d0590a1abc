"""Batches, missing values and labels for `MatrixNormalModel`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, spd, z_of_ranks

pytestmark = pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
M, ROWS, COLS = normals(3, 2), spd(3, 1), spd(2, 2)
DATA = cj.MatrixNormal(M, ROWS, COLS).sample((2, 4, 9), rng=0)
MEAN, ROW_PRIOR, COL_PRIOR = (
    cj.MatrixNormal(M, spd(3, 3), spd(2, 4)),
    cj.InverseWishart(6, ROWS),
    cj.InverseWishart(5, COLS),
)
EXACT = {
    "both known": {"mean": MEAN, "row_cov": cj.Markov(0.4), "col_cov": COLS},
    "rows known": {"row_cov": ROWS},
    "columns known": {"row_cov": ROW_PRIOR, "col_cov": COLS},
    "known mean": {"mean": M, "row_cov": ROW_PRIOR, "col_cov": COLS},
}
PROPER = {
    "all three": {"mean": MEAN, "row_cov": ROW_PRIOR, "col_cov": COL_PRIOR},
    "columns known": {
        "mean": cj.MultivariateNormal(M.ravel(), spd(6)),
        "row_cov": ROW_PRIOR,
        "col_cov": COLS,
    },
    "exact": {"mean": M, "row_cov": ROWS, "col_cov": COL_PRIOR},
}
HOLES = np.zeros((6, 3, 2), dtype=bool)
HOLES[[0, 0, 2, 2, 2, 5], [0, 2, 1, 1, 2, 0], [1, 0, 0, 1, 1, 0]] = True


@pytest.mark.parametrize("priors", EXACT.values(), ids=EXACT)
def test_a_batch_of_fits_is_its_items(priors):
    model = cj.MatrixNormalModel(**priors)
    fits, one = (
        model.update(DATA[..., :4, :, :]).update(DATA[..., 4:, :, :]),
        model.update(DATA[1, 2]),
    )
    assert isinstance(fits, cj.Fit)
    assert_close(fits.n, np.full((2, 4), 9))
    assert_close(fits.relative_log_evidence()[1, 2], one.relative_log_evidence())
    assert_close(fits.loo(DATA)[1, 2], one.loo(DATA[1, 2]), 1e-10)
    assert_close(fits.predictive().variance()[1, 2], one.predictive().variance())
    assert_close(
        pickle.loads(pickle.dumps(fits)).select((1, 2)).summary()["sd"], one.summary()["sd"]
    )
    assert model.sample(DATA, draws=3).predictive().shape == (4, 3, 2, 4, 3, 2)


@pytest.mark.parametrize("priors", [PROPER["all three"], PROPER["columns known"], {}])
def test_a_batch_of_modes_is_its_items(priors):
    model = cj.MatrixNormalModel(**priors)
    modes, one = model.find_map(DATA), model.find_map(DATA[1, 2])
    for name in one:
        assert_close(np.broadcast_to(modes[name], (2, 4, *one[name].shape))[1, 2], one[name])


def test_priors_may_be_a_batch():
    def model(df, col_cov):
        return cj.MatrixNormalModel(M, cj.InverseWishart(df, ROWS), col_cov)

    x = DATA[0, 0]
    assert_close(
        model([6, 20], COLS).update(x).log_evidence()[1], model(20, COLS).update(x).log_evidence()
    )
    assert_close(
        model([6, 20], COL_PRIOR).find_map(x)["row_cov"][1],
        model(20, COL_PRIOR).find_map(x)["row_cov"],
    )
    assert model([6, 20], COL_PRIOR).simulate(5, 7)["data"].shape == (7, 2, 5, 3, 2)


@pytest.mark.parametrize("priors", PROPER.values(), ids=PROPER)
def test_imputation_in_a_batch_is_calibrated_and_a_planted_error_is_not(priors):
    truth = cj.MatrixNormalModel(**priors).simulate(6, 600, rng=0)
    truth["missing"], x = truth["data"][:, HOLES], np.where(HOLES, np.nan, truth["data"])
    unknown = ["missing", *(name for name in priors if not isinstance(priors[name], np.ndarray))]

    def worst(priors, names):
        draws = cj.MatrixNormalModel(**priors).sample(
            x, draws=9, chains=1, warmup=40, thin=12, rng=1
        )
        return max(
            z_of_ranks(truth[name], draws[name][0].reshape(9, *truth[name].shape)) for name in names
        )

    assert worst(priors, unknown) < Z_LIMIT
    # Imputing as if the rows were independent, with ten times the variance.
    assert (
        worst(priors | {"row_cov": 10 * np.diag(ROWS.diagonal()), "col_cov": COLS}, ["missing"])
        > Z_LIMIT
    )


def test_the_log_likelihood_is_that_of_the_observed_entries():
    x = np.where(HOLES, np.nan, DATA[0, 0, :6])
    draws = cj.MatrixNormalModel(**PROPER["all three"]).sample(x, draws=3, rng=0)
    last = {name: draws[name][3, 2] for name in ("mean", "row_cov", "col_cov")}
    flat = cj.MultivariateNormal(last["mean"].ravel(), np.kron(last["row_cov"], last["col_cov"]))
    expected = [
        flat.marginal(~hole.ravel()).logpdf(each[~hole])
        for each, hole in zip(x, HOLES, strict=True)
    ]
    assert_close(draws.log_likelihood()[3, 2], expected, 1e-10)


def test_frames_are_matched_by_both_their_labels():
    frames = [pd.DataFrame(x, list("abc"), ["u", "v"]) for x in DATA[0, 0]]
    shuffled = [frames[0], *(frame.loc[["c", "a", "b"], ["v", "u"]] for frame in frames[1:])]
    priors = cj.priors.from_data(shuffled[1:])
    plain = cj.priors.from_data(DATA[0, 0, 1:])
    mode = cj.MatrixNormalModel(**priors).find_map(shuffled)
    assert_close(
        mode["row_cov"], cj.MatrixNormalModel(**plain).find_map(DATA[0, 0])["row_cov"], 1e-8
    )
    assert mode.summary().names[1] == "mean[a, v]"
    fit = cj.MatrixNormalModel(
        col_cov=pd.DataFrame(COLS, ["u", "v"], ["u", "v"]).iloc[::-1, ::-1]
    ).update(frames)
    assert fit["mean"].labels == (("a", "b", "c"), ("u", "v"))
    assert_close(
        fit.predictive().logpdf(shuffled[1]),
        cj.MatrixNormalModel(col_cov=COLS).update(DATA[0, 0]).predictive().logpdf(DATA[0, 0, 1]),
    )
    frames[4] = frames[4].assign(v=[1, np.nan, 2])
    assert (
        "missing[4, b, v]" in cj.MatrixNormalModel().sample(frames, draws=9, rng=0).summary().names
    )


def test_bad_input_is_named():
    x, model = DATA[0, 0], cj.MatrixNormalModel()
    never_seen = np.where(np.eye(3, 2, -2), np.nan, x)
    for call, cause in [
        (lambda: model.find_map(never_seen), "row 2, column 0; only `sample`"),
        (lambda: model.sample(never_seen), r"no matrix has the entry \[2, 0\]"),
        (lambda: model.sample(np.where(np.isnan(never_seen), np.inf, x)), "must be finite"),
        (lambda: model.sample(x, init={"rowcov": ROWS}), "init has 'rowcov'"),
        (lambda: model.sample(np.stack([x, 0 * x])), "at batch index 1 is improper"),
        (lambda: model.update(x), "both covariances unknown"),
        (lambda: model.sample(x, weights=np.ones(9)), "does not take weights"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            call()
