"""Every sampler of the Normal models: calibration, planted errors, exact answers and modes."""

import pickle

import numpy as np
import pytest
from scipy.optimize import minimize

import conjugant as cj
from checks import (
    Z_LIMIT,
    assert_close,
    normals,
    regression_data,
    spd,
    with_ones,
    z_of_mean,
    z_of_ranks,
)

short_runs = pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")

N, P = 8, 3
X, GROUPS = regression_data(N, 1, P)[0], np.array([0, 1, 0, 2, 1, 0, 3, 1])
B0, U, V, PSI = normals(2, P), spd(2, 1), spd(P, 2), spd(P, 3)
KRONECKER, DENSE = cj.MatrixNormal(B0, U, V), cj.MultivariateNormal(B0.ravel(), spd(B0.size))
NOISE, JOINT = cj.InverseWishart(6, PSI), cj.MatrixNormalInverseWishart(B0, U, 6, PSI)
MARKOV = cj.Markov(cj.GeneralizedBeta(3, 1.5))
INTRACLASS = cj.Intraclass(cj.GeneralizedBeta(2, 3, low=-0.4), groups=GROUPS)
REGRESSIONS = {
    "kronecker": {"coef": KRONECKER, "cov": NOISE},
    "dense": {"coef": DENSE, "cov": NOISE},
    "known markov": {"coef": KRONECKER, "cov": NOISE, "row_cov": cj.Markov(0.7)},
    "markov": {"coef": KRONECKER, "cov": NOISE, "row_cov": MARKOV},
    "intraclass": {"coef": DENSE, "cov": NOISE, "row_cov": INTRACLASS},
    "conjugate markov": {"prior": JOINT, "row_cov": MARKOV},
    "conjugate intraclass": {"prior": JOINT, "row_cov": INTRACLASS},
    "known cov, markov": {"coef": KRONECKER, "cov": PSI, "row_cov": MARKOV},
    "known coef, markov": {"coef": B0, "cov": NOISE, "row_cov": MARKOV},
}
MISSING = {
    name: REGRESSIONS[name]
    for name in [
        "kronecker",
        "known markov",
        "intraclass",
        "conjugate markov",
        "known cov, markov",
        "known coef, markov",
    ]
}
MISSING["matrix"] = {"prior": JOINT, "row_cov": spd(N) + 0.2 * np.eye(N)}
HOLES = np.zeros((N, P), dtype=bool)
HOLES[[1, 2, 2, 2, 4, 7, 7], [0, 0, 1, 2, 0, 0, 2]] = True


def each(table):
    return pytest.mark.parametrize("priors", table.values(), ids=table)


def planted(priors):
    """The same model with a slip that a sampler might make: a Jacobian left out, or a wrong df."""
    rho = getattr(priors.get("row_cov"), "rho", None)
    if isinstance(rho, cj.GeneralizedBeta):
        state = priors["row_cov"]._state() | {
            "rho": cj.GeneralizedBeta(rho.a + 2, rho.b, low=rho.low)
        }
        return priors | {"row_cov": type(priors["row_cov"])(**state)}
    if "prior" in priors:
        return priors | {"prior": cj.MatrixNormalInverseWishart(B0, U, 6 + 4, PSI)}
    return priors | {"cov": cj.InverseWishart(6 + 4, PSI)}


def worst_rank(truth, draws):
    """Over the parameters, and the residual sum of squares, which ties them to the data."""

    def quantities(values):
        residual = truth["data"] - with_ones(X) @ values["coef"]
        fit = (residual @ np.linalg.inv(values["cov"]) * residual).sum((-2, -1))
        return {name: values[name] for name in draws if np.ptp(truth[name], axis=0).all()} | {
            "fit": fit
        }

    true, drawn = quantities(truth), quantities(draws)
    return max(
        z_of_ranks(true[name], drawn[name]) for name in true if np.ptp(drawn[name], axis=0).all()
    )


def calibration(priors, fitted, replicates=1500):
    truth = cj.Regression(**priors).simulate(X, replicates, rng=0)
    draws = cj.Regression(**fitted).sample(
        X, truth["data"], draws=15, chains=1, warmup=60, thin=8, rng=1
    )
    return worst_rank(truth, {name: values[0] for name, values in draws.items()})


@short_runs
@each(REGRESSIONS)
def test_regressions_are_calibrated_and_a_planted_error_is_not(priors):
    assert calibration(priors, priors) < Z_LIMIT
    assert calibration(priors, planted(priors)) > Z_LIMIT


def calibration_with_holes(priors, fitted, replicates=250):
    """It also ranks a new row, whose prediction leans on the imputed ones."""
    row_cov, labels = priors.get("row_cov"), {}
    predicts, longer = not isinstance(row_cov, np.ndarray), priors
    if row_cov is INTRACLASS:
        longer = priors | {"row_cov": cj.Intraclass(row_cov.rho, groups=[*GROUPS, 2])}
        labels = {"groups": [2]}
    truth = cj.Regression(**longer).simulate(np.r_[X, X[:predicts]], replicates, rng=0)
    truth |= {
        "new": truth["data"][:, N:],
        "data": truth["data"][:, :N],
        "missing": truth["data"][:, :N][:, HOLES],
    }
    model, runs = cj.Regression(**fitted), []
    for seed, y in enumerate(np.where(HOLES, np.nan, truth["data"])):
        draws = model.sample(X, y, draws=15, chains=1, warmup=100, thin=20, rng=seed)
        runs.append(
            dict(draws.items())
            | ({"new": draws.predictive(X[:1], **labels, rng=seed + 999)} if predicts else {})
        )
    draws = {name: np.stack([run[name][0] for run in runs], 1) for name in runs[0]}
    return max(
        z_of_ranks(truth[name], draws[name]) for name in draws if np.ptp(truth[name], axis=0).all()
    )


@pytest.fixture
def without_checks(monkeypatch):
    """Hundreds of short runs would spend their time on convergence checks."""
    monkeypatch.setattr(cj.models.base, "find_problems", lambda *arguments: [])


@each(MISSING)
@pytest.mark.usefixtures("without_checks")
def test_imputation_is_calibrated_and_a_planted_error_is_not(priors):
    assert calibration_with_holes(priors, priors) < Z_LIMIT
    assert calibration_with_holes(priors, planted(priors)) > Z_LIMIT


@pytest.mark.parametrize("scale", [1e8, 1e14, 1e30])
def test_chains_start_well_however_far_the_prior_is_in_standard_errors(scale):
    x, y = regression_data(200, 1, P)
    draws = cj.Regression(cj.MatrixNormal(B0[1:], [[100]], V), NOISE).sample(x * scale, y, rng=0)
    assert_close(
        draws["coef"].mean((0, 1))[1] * scale, np.linalg.lstsq(with_ones(x), y)[0][1], 0.02
    )


@pytest.mark.parametrize("prior", [KRONECKER, DENSE])
def test_a_slope_that_is_negligible_to_its_prior_leaves_the_same_mode_at_any_scale(prior):
    x, y = regression_data(12, 1, P)
    near, far = (cj.Regression(prior, NOISE).find_map(x * scale, y) for scale in (1e8, 1e20))
    assert_close(far["coef"][0], near["coef"][0], 1e-6)


def assert_same_means(first, second):
    for name in second:
        if np.ptp(second[name]) and np.ptp(second[name], axis=1).all():
            gap = first[name].mean((0, 1)) - second[name].mean((0, 1))
            assert np.max(abs(gap) / np.hypot(first.mcse()[name], second.mcse()[name])) < Z_LIMIT


@pytest.mark.parametrize(
    "row_cov", [None, MARKOV, cj.Intraclass(cj.Uniform(0, 0.9), groups=np.arange(40) % 9)], ids=repr
)
def test_gibbs_agrees_with_the_exact_posterior(row_cov):
    X, Y = regression_data(40, 1, P)
    exact = cj.Regression(cov=NOISE, row_cov=row_cov).sample(X, Y, draws=5000, rng=0)
    nearly_flat = cj.MatrixNormal(B0, 1e12 * U, V)
    assert_same_means(
        cj.Regression(coef=nearly_flat, cov=NOISE, row_cov=row_cov).sample(X, Y, draws=5000, rng=1),
        exact,
    )


@pytest.mark.parametrize("priors", [{"cov": NOISE}, {"prior": JOINT}, {"cov": PSI}, {}])
def test_rows_that_are_wholly_missing_change_nothing(priors):
    X, Y = regression_data(30, 1, P)
    model, weights = cj.Regression(**priors), np.linspace(0.5, 2, 30)
    Y[:3] = np.nan
    draws = model.sample(X, Y, weights=weights, draws=5000, rng=0)
    assert_same_means(draws, model.sample(X[3:], Y[3:], weights=weights[3:], draws=5000, rng=1))
    assert draws["missing"].shape == (4, 5000, 3 * P)
    pair = model.sample(X, np.stack([Y, Y[::-1]]), rng=0)
    assert pair["coef"].shape == (4, 1000, 2, 2, P)
    assert pair["missing"].shape == (4, 1000, 6 * P)


def test_the_evidence_integrates_over_rho():
    X, Y = regression_data(30, 1, P)
    nodes, weights = np.polynomial.legendre.leggauss(300)
    given = cj.Regression(prior=JOINT, row_cov=cj.Markov(nodes)).update(X, Y).log_evidence()
    draws = cj.Regression(prior=JOINT, row_cov=MARKOV).sample(X, Y, draws=10)
    assert_close(
        draws.log_evidence(), np.log(weights @ np.exp(given + MARKOV.rho.logpdf(nodes))), 1e-10
    )


def test_one_group_says_nothing_about_rho():
    model = cj.MultivariateNormalModel(row_cov=cj.Intraclass(cj.GeneralizedBeta(2, 3, low=0)))
    with pytest.warns(UserWarning, match="no information on rho"):
        draws = model.sample(normals(12, 2), rng=0)
    assert z_of_mean(draws["rho"].ravel(), 0.4) < Z_LIMIT
    assert "no information on rho" in str(draws.summary())


def test_a_million_markov_rows():
    x = cj.MultivariateNormal(np.zeros(10**6), cj.Markov(0.9)).sample(rng=0)
    for mean in (None, cj.Normal(0, sd=10)):
        rho = cj.NormalModel(mean, row_cov=cj.Markov(cj.Uniform(-1, 1))).sample(x, rng=1)["rho"]
        assert abs(rho.mean() - 0.9) < Z_LIMIT * rho.std()
        assert_close(rho.std() / np.sqrt(0.19 / 10**6), 1, 0.05)


def test_gibbs_keeps_its_digits_on_hard_data():
    X = np.c_[1e6 + normals(40, 1), normals(40, 1, seed=1)]
    Y = X @ normals(2, 2) + [1e-6, 1e4] * normals(40, 2, seed=2)
    weak = cj.MatrixNormal(np.zeros((2, 2)), 1e14 * np.eye(2), np.eye(2))
    assert_same_means(
        cj.Regression(coef=weak).sample(X, Y, rng=0), cj.Regression().sample(X, Y, rng=1)
    )
    twice = cj.Regression(coef=cj.MatrixNormal(np.zeros((2, 2)), np.eye(2), np.eye(2))).sample(
        X[:, [1, 1]], normals(40, 2), rng=0
    )
    assert (
        z_of_mean(np.square(twice["coef"][:, :, 1] - twice["coef"][:, :, 2]).reshape(-1, 2), 2)
        < Z_LIMIT
    )
    with pytest.raises(ValueError, match="fitted perfectly"):
        cj.Regression(coef=weak).sample(X, X)


def test_draws_are_identical_on_any_number_of_threads_and_survive_pickling():
    model = cj.Regression(**REGRESSIONS["markov"])
    X, Y = regression_data(30, 1, P, (5,))
    results = []
    for threads in (1, 2, 3):
        cj.set_num_threads(threads)
        draws = pickle.loads(pickle.dumps(model.sample(X, Y, draws=2000, rng=0)))
        results.append(draws.predictive(X[0, :2], rng=1).tobytes())
    assert results[0] == results[1] == results[2]


@short_runs
def test_init_and_progress(capsys):
    model, (X, Y) = cj.Regression(**REGRESSIONS["markov"]), regression_data(30, 1, P)
    far = model.sample(X, Y, draws=1, warmup=0, init={"cov": 1e12 * PSI, "rho": 0.9}, rng=0)
    near = model.sample(X, Y, draws=1, warmup=0, init=model.find_map(X, Y), rng=0, progress=True)
    assert far["cov"].mean() > near["cov"].mean()
    assert "100%" in capsys.readouterr().err
    with pytest.raises(ValueError, match="init has 'beta'"):
        model.sample(X, Y, init={"beta": 0})


def climb(height, values):
    """What a general optimiser finds, starting a little away from these values."""
    shapes = {name: np.shape(value) for name, value in values.items()}

    def unpack(steps):
        pieces, moved = np.split(steps, np.cumsum([np.size(v) for v in values.values()])[:-1]), {}
        for (name, value), piece in zip(values.items(), pieces, strict=True):
            step = piece.reshape(shapes[name])
            if name.endswith("cov"):
                root = np.linalg.cholesky(value) @ (np.eye(len(value)) + np.tril(step))
                moved[name] = root @ root.T
            else:
                moved[name] = (
                    np.tanh(np.arctanh(value) + step / 10) if name == "rho" else value + step
                )
        return moved

    start = np.full(sum(np.size(v) for v in values.values()), 0.05)
    return unpack(
        minimize(
            lambda s: -height(**unpack(s)),
            start,
            method="L-BFGS-B",
            options={"ftol": 1e-15, "gtol": 1e-7},
        ).x
    )


@each(REGRESSIONS)
def test_conditional_modes_climb_to_the_optimum(priors):
    Y = cj.Regression(**priors).simulate(X, rng=3)["data"]
    mode, structure = cj.Regression(**priors).find_map(X, Y), priors.get("row_cov")
    assert np.all(np.diff(mode.trace) > -1e-11)
    assert mode.trace[-1] > mode.trace[0]

    def height(coef=B0, cov=PSI, rho=None):
        total = 0.0 if rho is None else structure.rho.logpdf(rho)
        rho = getattr(structure, "rho", 0.0) if rho is None else rho
        lags = abs(np.arange(N) - np.arange(N)[:, None])
        rows = (
            np.where(lags, rho * (GROUPS[:, None] == GROUPS), 1)
            if structure is INTRACLASS
            else rho**lags
        )
        total += cj.MatrixNormal(with_ones(X) @ coef, rows, cov).logpdf(Y)
        for name, value in [("coef", coef), ("cov", cov)]:
            total += (
                priors[name].logpdf(value.reshape(priors[name].event_shape))
                if hasattr(priors.get(name), "logpdf")
                else 0
            )
        return total + (priors["prior"].logpdf(coef, cov) if "prior" in priors else 0)

    unknown = {
        name: value for name, value in mode.items() if not isinstance(priors.get(name), np.ndarray)
    }
    for name, value in climb(height, unknown).items():
        assert_close(mode[name], value, 2e-4)


def test_find_map_takes_the_higher_of_two_peaks():
    x = 10 + 0.1 * normals(6)
    for sd, near in [(1.0, 0), (3.0, 10)]:
        assert abs(cj.NormalModel(mean=cj.Normal(0, sd=sd)).find_map(x)["mean"] - near) < 1


# Matrices of 3 × 2.

M0 = normals(3, 2)
ROW_PRIOR = cj.InverseWishart(6, spd(3, 5))
COL_PRIOR = cj.InverseWishart(5, spd(2, 6))
MEAN_PRIOR = cj.MatrixNormal(M0, spd(3, 1), spd(2, 2))
MATRICES = {
    "all three": {"mean": MEAN_PRIOR, "row_cov": ROW_PRIOR, "col_cov": COL_PRIOR},
    "dense mean": {
        "mean": cj.MultivariateNormal(M0.ravel(), spd(6)),
        "row_cov": ROW_PRIOR,
        "col_cov": COL_PRIOR,
    },
    "known mean": {"mean": M0, "row_cov": ROW_PRIOR, "col_cov": COL_PRIOR},
    "known columns": {"mean": MEAN_PRIOR, "row_cov": ROW_PRIOR, "col_cov": spd(2)},
}


@each(MATRICES)
@pytest.mark.usefixtures("without_checks")
def test_matrix_models_are_calibrated_and_a_planted_error_is_not(priors):
    truth = cj.MatrixNormalModel(**priors).simulate(8, 400, rng=0)

    def worst(model):
        runs = [
            model.sample(x, draws=9, chains=1, warmup=20, thin=4, rng=i)
            for i, x in enumerate(truth["data"])
        ]
        unknown = [name for name in priors if not isinstance(priors[name], np.ndarray)]
        return max(
            z_of_ranks(truth[name], np.stack([run[name][0] for run in runs], 1)) for name in unknown
        )

    assert worst(cj.MatrixNormalModel(**priors)) < Z_LIMIT
    assert (
        worst(cj.MatrixNormalModel(**priors | {"row_cov": cj.InverseWishart(12, spd(3, 5))}))
        > Z_LIMIT
    )


MATRIX_DATA = cj.MatrixNormal(M0, spd(3, 7), spd(2, 8)).sample(12, rng=0)


def test_matrix_gibbs_agrees_with_the_exact_posterior():
    exact = cj.MatrixNormalModel(row_cov=ROW_PRIOR, col_cov=spd(2)).sample(
        MATRIX_DATA, draws=3000, rng=0
    )
    almost_known = cj.InverseWishart(1e9, 1e9 * spd(2))
    assert_same_means(
        cj.MatrixNormalModel(row_cov=ROW_PRIOR, col_cov=almost_known).sample(
            MATRIX_DATA, draws=3000, rng=1
        ),
        exact,
    )


def test_two_vague_covariances_fix_the_determinant():
    draws = cj.MatrixNormalModel().sample(MATRIX_DATA, rng=0)
    assert_close(np.linalg.det(draws["row_cov"]), np.ones((4, 1000)))
    with pytest.raises(ValueError, match="improper"):
        cj.MatrixNormalModel().sample(MATRIX_DATA[:2])


@each(MATRICES | {"vague": {}})
def test_matrix_modes_climb_to_the_optimum(priors):
    mode = cj.MatrixNormalModel(**priors).find_map(MATRIX_DATA)
    assert np.all(np.diff(mode.trace) > -1e-10 * abs(mode.trace[1:]))

    def height(mean=M0, row_cov=None, col_cov=spd(2)):  # noqa: B008
        total = 0.0
        if not priors:
            total -= np.linalg.slogdet(row_cov)[1] ** 2  # to pin the scale, which is then taken out
            row_cov = row_cov / np.linalg.det(row_cov) ** (1 / 3)
            total -= 1.5 * np.linalg.slogdet(col_cov)[1]
        for name, value in [("mean", mean), ("row_cov", row_cov), ("col_cov", col_cov)]:
            total += (
                priors[name].logpdf(value.reshape(priors[name].event_shape))
                if hasattr(priors.get(name), "logpdf")
                else 0
            )
        return total + cj.MatrixNormal(mean, row_cov, col_cov).logpdf(MATRIX_DATA).sum()

    unknown = {
        name: value for name, value in mode.items() if not isinstance(priors.get(name), np.ndarray)
    }
    for name, value in climb(height, unknown).items():
        assert_close(mode[name], value, 2e-4)
