"""Every closed form of the regression, proved by identities."""

import itertools
import pickle

import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, regression_data, spd, with_ones, z_of_mean

N, Q, P = 14, 2, 3
X, Y = regression_data(N, Q, P)
B0, U, V, SIGMA, PSI = normals(Q + 1, P), spd(Q + 1, 1), spd(P, 2), spd(P, 3), spd(P, 4)
NOISE = cj.InverseWishart(6.5, PSI)
PROPER = {
    "conjugate": {"prior": cj.MatrixNormalInverseWishart(B0, U, 6.5, PSI)},
    "no intercept": {
        "prior": cj.MatrixNormalInverseWishart(B0[1:], U[1:, 1:], 6.5, PSI),
        "intercept": False,
    },
    "known coef": {"coef": B0, "cov": NOISE},
    "known cov, proportional": {"coef": cj.MatrixNormal(B0, U, 3 * SIGMA), "cov": SIGMA},
    "known cov, kronecker": {"coef": cj.MatrixNormal(B0, U, V), "cov": SIGMA},
    "known cov, dense": {"coef": cj.MultivariateNormal(B0.ravel(), spd(B0.size)), "cov": SIGMA},
    "all known": {"coef": B0, "cov": SIGMA},
}
VAGUE = {
    "vague": {},
    "vague, no intercept": {"intercept": False},
    "flat coef": {"cov": NOISE},
    "flat coef, known cov": {"cov": SIGMA},
    "vague cov": {"coef": B0},
    "flat intercept": {"prior": cj.MatrixNormalInverseWishart(B0[1:], U[1:, 1:], 6.5, PSI)},
    "flat intercept, known cov": {"coef": cj.MatrixNormal(B0[1:], U[1:, 1:], V), "cov": SIGMA},
}
GROUPS = np.array(list("abcabcaadbeeac"))
LAGS = abs(np.arange(N) - np.arange(N)[:, None])
ROWS = {
    "independent": (None, np.eye(N)),
    "matrix": (spd(N), spd(N)),
    "diagonal": (cj.Covariance.from_diagonal(np.arange(1, N + 1)), np.diag(np.arange(1.0, N + 1))),
    "markov": (cj.Markov(0.8), 0.8**LAGS),
    "one group": (cj.Intraclass(0.3), np.where(LAGS, 0.3, 1)),
    "groups": (
        cj.Intraclass(-0.15, groups=GROUPS),
        np.where(LAGS, -0.15 * (GROUPS[:, None] == GROUPS), 1),
    ),
}
STREAMING = ["independent", "markov", "one group", "groups"]


def each(table):
    return pytest.mark.parametrize("priors", table.values(), ids=table)


def flat(d, value):
    return value.reshape(d.event_shape)


def log_prior(priors, coef, cov):
    """Vague parts have the densities 1 and |Σ|^(-(p + 1)/2)."""
    if "prior" in priors:
        return priors["prior"].logpdf(coef[-len(priors["prior"].loc) :], cov)
    total = -(P + 1) / 2 * np.linalg.slogdet(cov)[1] if "cov" not in priors else 0.0
    for name, value in [("coef", coef), ("cov", cov)]:
        if hasattr(d := priors.get(name), "logpdf"):
            total += d.logpdf(flat(d, value[-np.prod(d.event_shape) // P :]))
    return total


def evidence(fit):
    return fit.relative_log_evidence()


def part(rows, structure):
    """The arguments that give these rows to `update`."""
    return (X[rows], Y[rows]), ({"groups": GROUPS[rows]} if structure == "groups" else {})


@each(PROPER | VAGUE)
@pytest.mark.parametrize("structure", ROWS)
def test_evidence_is_likelihood_times_prior_over_posterior(priors, structure):
    row_cov, dense = ROWS[structure]
    fit = pickle.loads(pickle.dumps(cj.Regression(**priors, row_cov=row_cov).update(X, Y)))
    design = with_ones(X) if priors.get("intercept", True) else X
    for seed in (0, 1):
        draw = fit.sample(rng=seed)
        coef, cov = (draw[name] if name in draw else fit[name] for name in ("coef", "cov"))
        if len(draw) == 2:
            log_posterior = fit.joint.logpdf(coef, cov)
        else:
            log_posterior = sum(
                fit[name].logpdf(flat(fit[name], value)) for name, value in draw.items()
            )
        log_likelihood = cj.MatrixNormal(design @ coef, dense, cov).logpdf(Y)
        assert_close(
            evidence(fit), log_likelihood + log_prior(priors, coef, cov) - log_posterior, 1e-11
        )


@each(PROPER)
@pytest.mark.parametrize("structure", ROWS)
def test_evidence_is_the_prior_predictive_density(priors, structure):
    model = cj.Regression(**priors, row_cov=ROWS[structure][0])
    d = model.predictive(X, joint=True)
    assert_close(model.update(X, Y).log_evidence(), d.logpdf(flat(d, Y)), 1e-11)


@each(PROPER | VAGUE)
@pytest.mark.parametrize("structure", STREAMING)
def test_evidence_is_the_sum_of_predictives(priors, structure):
    model = cj.Regression(**priors, row_cov=ROWS[structure][0])
    data, labels = part(slice(8), structure)
    fit = model.update(*data, **labels)
    gain = evidence(model.update(X, Y)) - evidence(fit)
    (X_new, Y_new), labels = part(slice(8, None), structure)
    d = fit.predictive(X_new, joint=True, **labels)
    assert_close(d.logpdf(flat(d, Y_new)), gain, 1e-11)
    assert_close(
        fit.predictive(X_new, **labels).variance(), d.variance().reshape(Y_new.shape), 1e-11
    )
    assert_close(evidence(fit.update(X_new, Y_new, **labels)) - evidence(fit), gain, 1e-11)
    for i in range(8, N):
        (x, y), labels = part([i], structure)
        gain -= fit.predictive(x[0], **labels).logpdf(y[0])
        fit = fit.update(x[0], y[0], **labels)
    assert_close(gain, 0, 1e-10)


@each(PROPER | VAGUE)
@pytest.mark.parametrize("structure", ROWS)
@pytest.mark.parametrize("outlier", [0, 1e7])
def test_leave_one_out_is_a_ratio_of_evidences(priors, structure, outlier):
    row_cov, dense = ROWS[structure]
    y = Y + outlier * (np.arange(N) == 5)[:, None]
    fit = cj.Regression(**priors, row_cov=row_cov).update(X, y)
    expected = []
    for i in [5] if outlier else range(N):
        rest = np.arange(N) != i
        without = cj.Regression(**priors, row_cov=dense[rest][:, rest]).update(X[rest], y[rest])
        expected.append(evidence(fit) - evidence(without))
    assert_close(fit.loo()[[5] if outlier else ...], expected, 1e-7 if outlier else 1e-10)


@each(PROPER | VAGUE)
def test_the_mode_is_the_highest_point(priors):
    mode = cj.Regression(**priors).find_map(X, Y)
    design = with_ones(X) if priors.get("intercept", True) else X
    draws = cj.Regression(**priors).update(X, Y).sample(20, rng=0)

    def height(step, i):
        coef, cov = (
            mode[name] + (step * (draws[name][i] - mode[name]) if name in draws else 0)
            for name in mode
        )
        return cj.MatrixNormal(design @ coef, np.eye(N), cov).logpdf(Y) + log_prior(
            priors, coef, cov
        )

    assert all(
        height(step, i) <= height(0, 0) for step, i in itertools.product((-1e-4, 1e-4), range(20))
    )


def test_marginals_agree_with_joint_draws():
    fit = cj.Regression(**PROPER["conjugate"]).update(X, Y)
    draws = fit.sample(50_000, rng=0)
    for name in fit:
        assert z_of_mean(-fit[name].logpdf(draws[name]), fit[name].entropy()) < Z_LIMIT
    assert isinstance(fit["coef"], cj.MatrixT)
    assert isinstance(fit["cov"], cj.InverseWishart)


def test_the_vague_posterior_is_least_squares():
    fit = cj.Regression().update(X, Y)
    coef = np.linalg.lstsq(with_ones(X), Y)[0]
    residual = Y - with_ones(X) @ coef
    assert_close(fit["coef"].loc, coef)
    assert_close(fit["coef"].row_scale, np.linalg.inv(with_ones(X).T @ with_ones(X)))
    assert_close(fit["cov"].scale, residual.T @ residual)
    assert fit["cov"].df == N - Q - 1
    with pytest.raises(ValueError, match="needs a proper prior"):
        fit.log_evidence()


@each(PROPER | VAGUE)
@pytest.mark.parametrize("structure", ["independent", "matrix", "markov", "groups"])
def test_a_batch_is_its_items(priors, structure):
    model = cj.Regression(**priors, row_cov=ROWS[structure][0])
    Xs, Ys = regression_data(N, Q, P, (3, 7))
    fits, labels = model.update(Xs[0], Ys), part([0, 1], structure)[1]
    labels = labels | {"row_variance": 1} if structure == "matrix" else labels
    assert fits.batch_shape == fits.proper.shape == (3, 7)
    assert all(draw.shape[:3] == (2, 3, 7) for draw in fits.sample(2).values())
    for index in [(0, 0), (2, 6)]:
        for one in (model.update(Xs[0, index[1]], Ys[index]), fits.select(index)):
            assert_close(evidence(fits)[index], evidence(one))
            assert_close(
                fits.predictive(X[:2], **labels).logpdf(Y[:2])[index],
                one.predictive(X[:2], **labels).logpdf(Y[:2]),
            )
            assert_close(fits.loo()[index], one.loo(), 1e-10)


def test_priors_and_rho_may_be_batches():
    df, rho = np.array([5.0, 9.0]), np.array([[0.2], [-0.5], [0.9]])

    def log_evidence(df, rho):
        return (
            cj.Regression(
                prior=cj.MatrixNormalInverseWishart(B0, U, df, PSI), row_cov=cj.Markov(rho)
            )
            .update(X, Y)
            .log_evidence()
        )

    assert_close(log_evidence(df, rho), [[log_evidence(d, r) for d in df] for r in rho[:, 0]])


@each(PROPER | VAGUE)
def test_summary_statistics_are_enough(priors):
    Z, model = np.c_[X, Y], cj.Regression(**priors)
    fit = model.update_from_summary(n=N, mean=Z.mean(0), scatter=np.cov(Z.T) * (N - 1), responses=P)
    assert_close(evidence(fit), evidence(model.update(X, Y)), 1e-11)


def test_bayes_factors_share_their_vague_part():
    def fit(columns):
        prior = cj.priors.g_prior(X[:, columns], Y, g=5.0, cov=NOISE)
        return cj.Regression(prior=prior).update(X[:, columns], Y)

    def zellner(columns):
        x, y = X[:, columns] - X[:, columns].mean(0), Y - Y.mean(0)
        scatter = PSI + y.T @ y - 5 / 6 * y.T @ x @ np.linalg.lstsq(x, y)[0]
        return -(len(columns) * P * np.log(6) + (6.5 + N - 1) * np.linalg.slogdet(scatter)[1]) / 2

    assert_close(cj.log_bayes_factor(fit([0, 1]), fit([1])), zellner([0, 1]) - zellner([1]))
    vague = cj.Regression().update(X, Y)
    with pytest.raises(ValueError, match="share their vague part"):
        cj.log_bayes_factor(vague, fit([1]))
    with pytest.raises(ValueError, match="same predictors"):
        cj.log_bayes_factor(vague, cj.Regression().update(X**2, Y))
    with pytest.raises(ValueError, match="same responses"):
        cj.log_bayes_factor(fit([1]), cj.Regression(**VAGUE["flat intercept"]).update(X, 2 * Y))
