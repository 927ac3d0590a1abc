"""The scalar, vector and matrix models against their textbook formulas."""

import pickle

import mpmath as mp
import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, spd, z_of_mean, z_of_ranks

x = 2 + normals(9)
n, average, S = len(x), x.mean(), np.sum((x - 1.5) ** 2)
scatter = n * x.var()


def assert_is(d, expected):
    assert type(d) is type(expected)
    points = expected.sample(3, rng=0)
    assert_close(d.logpdf(points), expected.logpdf(points))


@pytest.mark.parametrize(
    ("priors", "name", "posterior", "predictive"),
    [
        (
            {"mean": cj.Normal(1, precision=3), "precision": 2},
            "mean",
            cj.Normal(m := (3 + 2 * n * average) / (3 + 2 * n), precision=3 + 2 * n),
            cj.Normal(m, variance=1 / (3 + 2 * n) + 0.5),
        ),
        (
            {"variance": 2},
            "mean",
            cj.Normal(average, variance=2 / n),
            cj.Normal(average, variance=2 + 2 / n),
        ),
        (
            {"mean": 1.5, "precision": cj.Gamma(2, rate=3)},
            "precision",
            cj.Gamma(2 + n / 2, rate=3 + S / 2),
            t := cj.StudentT(4 + n, 1.5, precision=(2 + n / 2) / (3 + S / 2)),
        ),
        (
            {"mean": 1.5, "variance": cj.InverseGamma(2, scale=3)},
            "variance",
            cj.InverseGamma(2 + n / 2, scale=3 + S / 2),
            t,
        ),
        (
            {"mean": 1.5, "variance": cj.ScaledInverseChiSquared(4, sigma2=1.5)},
            "variance",
            cj.ScaledInverseChiSquared(4 + n, sigma2=(6 + S) / (4 + n)),
            t,
        ),
        (
            {"mean": 1.5},
            "variance",
            cj.ScaledInverseChiSquared(n, sigma2=S / n),
            cj.StudentT(n, 1.5, precision=n / S),
        ),
        (
            {},
            "mean",
            cj.StudentT(n - 1, average, precision=n * (n - 1) / scatter),
            cj.StudentT(n - 1, average, precision=n * (n - 1) / scatter / (n + 1)),
        ),
    ],
)
def test_the_scalar_table(priors, name, posterior, predictive):
    model = pickle.loads(pickle.dumps(cj.NormalModel(**priors)))
    for fit in (model.update(x), model.update_from_summary(n=n, mean=average, scatter=scatter)):
        assert_is(fit[name], posterior)
        assert_is(fit.predictive(), predictive)
    assert_close(fit.predictive(size=2).mean(), [predictive.mean()] * 2)
    assert model.sample(x, draws=10).predictive().shape == (4, 10)
    if priors:
        assert_close(model.find_map(x)[name], posterior.mode())
    row = fit.summary().row(name)
    if len(priors) == 2:
        assert_close(
            row["mean"],
            row["weight"] * row["ML estimate"] + (1 - row["weight"]) * row["prior mean"],
        )


def test_the_joint_posterior_is_the_next_prior():
    X = normals(12, 3)
    for model, data in [(cj.NormalModel, X[:, 0]), (cj.MultivariateNormalModel, X)]:
        whole = model().update(data)
        assert_is(
            model(prior=cj.priors.from_data(data[:6])).update(data[6:])["mean"], whole["mean"]
        )
        assert_close(whole.joint.kappa, 12)
        assert_close(whole.joint.marginals()[0].variance(), whole["mean"].variance())
    assert_is(whole["mean"], cj.MultivariateT(9, X.mean(0), np.cov(X.T) * 11 / 12 / 9))


def test_a_mean_under_a_known_covariance():
    X, prior, cov = normals(7, 3), cj.MultivariateNormal(normals(3), spd(3, 1)), spd(3, 2)
    spread = np.linalg.inv(np.linalg.inv(prior.cov) + 7 * np.linalg.inv(cov))
    centre = spread @ (np.linalg.solve(prior.cov, prior.mean()) + np.linalg.solve(cov, X.sum(0)))
    model = cj.MultivariateNormalModel(prior, cov)
    assert_is(model.update(X)["mean"], cj.MultivariateNormal(centre, spread))
    assert_is(model.update(X).predictive(), cj.MultivariateNormal(centre, spread + cov))
    assert_is(model.predictive(), cj.MultivariateNormal(prior.mean(), prior.cov + cov))


@pytest.mark.parametrize(("low", "high"), [(2.1, 3), (-1e9, 1e9), (30, 31)])
def test_a_uniform_prior_truncates(low, high):
    fit = cj.NormalModel(mean=cj.Uniform(low, high), variance=2).update(x)
    d, sd = pickle.loads(pickle.dumps(fit["mean"])), mp.sqrt(mp.mpf(2) / n)

    def above(t):
        return mp.ncdf(average - mp.mpf(t), 0, sd)

    mass = above(low) - above(high)
    for prob in (0.001, 0.3, 0.975):
        assert_close(prob, (above(low) - above(d.icdf(prob))) / mass, 1e-10)
    assert_close(d.logpdf(d.median()), mp.log(mp.npdf(d.median(), average, sd) / mass), 1e-10)
    assert_close(
        d.mean(),
        average + sd**2 * (mp.npdf(low, average, sd) - mp.npdf(high, average, sd)) / mass,
        1e-10,
    )
    assert_close(d.mode(), np.clip(average, low, high), 1e-5)
    assert_close(d.cdf([low - 1, high + 1]), [0, 1])
    assert d.pdf(low - 1) == 0
    free = cj.NormalModel(variance=2).update(x).relative_log_evidence()
    assert_close(fit.log_evidence(), free + mp.log(mass / (high - low)), 1e-10)


def test_a_uniform_prior_on_the_spread():
    fit = cj.NormalModel(mean=1.5, precision=cj.Uniform(0, 1e4)).update(x)
    exact = cj.Gamma(n / 2 + 1, rate=S / 2)
    assert_close(fit["precision"].interval(0.9), exact.interval(0.9), 1e-9)
    assert_close(fit["variance"].median(), 1 / exact.median(), 1e-9)
    assert_close(fit["precision"].entropy(), exact.entropy(), 1e-9)


@pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
@pytest.mark.parametrize(
    "priors",
    [
        {"mean": cj.Normal(1, sd=1), "precision": cj.Gamma(2, rate=3)},
        {"mean": cj.Uniform(0, 1), "variance": cj.InverseGamma(3, scale=2)},
        {"mean": cj.Uniform(0, 1), "variance": cj.Uniform(0, 2)},
        {"mean": cj.Normal(1, sd=1), "precision": cj.Uniform(0.5, 2)},
    ],
    ids=str,
)
def test_scalar_samplers_are_calibrated_and_a_planted_error_is_not(priors):
    model = cj.NormalModel(**priors)
    truth = model.simulate(5, 1000, rng=0)

    def worst(counts):
        draws = model.sample(truth["data"], counts=counts, draws=15, chains=1, thin=5, rng=1)
        return max(z_of_ranks(truth[name], draws[name][0]) for name in draws)

    assert worst(1) < Z_LIMIT < worst(3)


def test_modes_under_bounds_and_in_the_priors_parametrisation():
    mode = cj.NormalModel(mean=cj.Uniform(5, 6), variance=cj.Uniform(0, 100)).find_map(x)
    assert_close([mode["mean"], mode["variance"]], [5, np.mean((x - 5) ** 2)])
    mode = cj.NormalModel(mean=cj.Normal(average, sd=1), precision=cj.Gamma(2, rate=3)).find_map(x)
    assert_close(mode["precision"], (1 + n / 2) / (3 + scatter / 2))


M, ROWS, COLS = normals(4, 3), spd(4, 1), spd(3, 2)
DATA = cj.MatrixNormal(M, ROWS, COLS).sample(7, rng=0)


@pytest.mark.parametrize(
    "priors",
    [
        {"mean": cj.MatrixNormal(M, spd(4, 3), spd(3, 4)), "row_cov": ROWS, "col_cov": COLS},
        {
            "mean": cj.MultivariateNormal(M.ravel(), spd(12)),
            "row_cov": cj.Markov(0.5),
            "col_cov": COLS,
        },
        {"mean": M, "row_cov": ROWS, "col_cov": cj.InverseWishart(5, COLS)},
        {"mean": M, "row_cov": cj.InverseWishart(6, ROWS), "col_cov": COLS},
        {"row_cov": cj.InverseWishart(6, ROWS), "col_cov": COLS},
        {"row_cov": ROWS, "col_cov": COLS},
    ],
)
def test_the_matrix_table(priors):
    model = cj.MatrixNormalModel(**priors)
    fit = pickle.loads(
        pickle.dumps(model.update(DATA[:3]).update(DATA[3:5]).merge(model.update(DATA[5:])))
    )

    def evidence(fit):
        return fit.relative_log_evidence()

    def log_joint(values):
        given = [(priors[name], v) for name, v in values.items() if name in priors]
        return cj.MatrixNormal(**priors | values).logpdf(DATA).sum() + sum(
            d.logpdf(v.reshape(d.event_shape)) for d, v in given
        )

    draw = fit.sample(rng=0)
    if len(draw) == 1:
        ((name, value),) = draw.items()
        assert_close(
            evidence(fit),
            log_joint(draw) - fit[name].logpdf(value.reshape(fit[name].event_shape)),
            1e-11,
        )
    else:
        assert_close(fit["mean"].loc, DATA.mean(0))
    assert log_joint({name: model.find_map(DATA)[name] for name in draw}) > log_joint(draw)
    without = fit.remove(DATA[2:3])
    d = without.predictive()
    assert_close(
        [d.logpdf(DATA[2].reshape(d.event_shape)), fit.loo(DATA)[2]],
        [evidence(fit) - evidence(without)] * 2,
        1e-10,
    )
    summarised = model.update_from_summary(
        n=7, mean=DATA.mean(0), scatter=6 * np.cov(DATA.reshape(7, -1).T)
    )
    assert_close(evidence(summarised), evidence(fit), 1e-10)
    assert "7 matrices" in str(fit.summary())


def test_a_vector_autoregression_forecasts():
    Y = np.cumsum(normals(80, 2), axis=0)
    fit = cj.Regression().update(cj.lagged(Y, 2), Y[2:])
    paths = fit.forecast(Y, 2, draws=100_000, rng=0)
    first = fit.predictive(np.r_[Y[-1], Y[-2]])
    assert z_of_mean(-first.logpdf(paths[:, 0]), first.entropy()) < Z_LIMIT
    # E[y₂] = E[α + y₁ B₁ + y₀ B₂], in which y₁ and B₁ share a draw.
    coef = fit.sample(400_000, rng=1)["coef"]
    second = (
        coef[:, 0]
        + ((np.r_[1, Y[-1], Y[-2]] @ coef)[:, None] @ coef[:, 1:3])[:, 0]
        + Y[-1] @ coef[:, 3:]
    )
    assert z_of_mean(paths[:, 1], second.mean(0)) < Z_LIMIT
    assert cj.Regression().sample(cj.lagged(Y, 2), Y[2:], draws=5).forecast(Y, 3).shape == (
        4,
        5,
        3,
        2,
    )
    with pytest.raises(ValueError, match="2 or more rows"):
        fit.forecast(Y[:1], 2)
