"""What an analyst asks of a fit next: contrasts, tests, groups, other priors, derived draws."""

import pickle

import dask.dataframe as dd
import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from checks import Z_LIMIT, assert_close, normals, regression_data, spd, with_ones, z_of_uniform

pytestmark = pytest.mark.any_level
X, Y = regression_data(45, 1, 2)
SITE = np.array(["east", "north", "west"])[np.arange(45) % 5 % 3]
FRAME = pd.DataFrame({"dose": X[:, 0], "site": SITE, "pulse": Y[:, 0], "sleep": Y[:, 1]})
FORMULA = "pulse + sleep ~ dose * site"
FIT = cj.Regression().update(FORMULA, FRAME)
SLOPE_IN_WEST = np.array([0.0, 1, 0, 0, 0, 1])


def test_a_marginal_by_name():
    block = FIT["coef"].marginal(rows=["site[T.west]", "dose"], cols="sleep")
    assert block.labels == (("site[T.west]", "dose"), ("sleep",))
    assert_close(block.variance(), FIT["coef"].variance()[[3, 1], 1:])
    assert FIT["cov"].marginal("sleep").labels == (("sleep",), ("sleep",))
    with pytest.raises(ValueError, match="the label 'Dose', but the labels are 'Intercept'"):
        FIT["coef"].marginal(rows=["Dose"])


def test_a_contrast_is_the_coefficient_of_another_coding():
    west = FRAME.assign(site=pd.Categorical(SITE, ["west", "east", "north"]))
    expected = cj.Regression().update(FORMULA, west)["coef"].marginal("dose")
    weights = {"dose:site[T.west]": 1, "dose": 1}
    for given in (
        "dose + dose:site[T.west]",
        "(2*`dose`+dose:site[T.west]*2)/2",
        weights,
        pd.Series(weights),
        SLOPE_IN_WEST,
    ):
        d = FIT.contrast(given)
        assert d.labels[1] == ("pulse", "sleep")
        assert_close(np.array(d.interval(0.9)), expected.interval(0.9), 1e-11)
    both = FIT.contrast(["dose - 1", "site[T.west] - site[T.north]"])
    assert both.labels[0] == ("dose - 1", "site[T.west] - site[T.north]")
    assert_close(both.loc, [FIT["coef"].loc[1] - 1, FIT["coef"].loc[3] - FIT["coef"].loc[2]])
    draws = cj.Regression().sample(FORMULA, FRAME, draws=5, rng=0)
    assert_close(draws.contrast("dose + dose:site[T.west]")[:, :, 0], SLOPE_IN_WEST @ draws["coef"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("dose + site", "there is no 'site'"),
        ("dose * dose", "no linear combination"),
        ("site[T.south]", "must combine the names"),
        (["dose", "2 * dose"], "linearly independent"),
        ([1, 0], "rows of 6 weights"),
        ({"doses": 1}, "the label 'doses'"),
    ],
)
def test_a_bad_contrast_is_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        FIT.contrast(given)


def test_wilks_lambda_is_the_ratio_of_residual_scatters():
    test = pickle.loads(pickle.dumps(FIT.test("site:dose")))
    without = cj.Regression().update("pulse + sleep ~ dose + site", FRAME)
    wilks = np.linalg.det(FIT["cov"].scale) / np.linalg.det(without["cov"].scale)
    assert test.contrasts == ("dose:site[T.north]", "dose:site[T.west]")
    assert_close(test.wilks, wilks)
    # With two responses, √Λ is Beta(error df - 1, contrasts).
    assert_close(test.p_value, float(mp.betainc(38, 2, 0, mp.sqrt(wilks), regularized=True)))
    assert "F(4, 76)" in repr(test)
    assert_close(FIT.test("dose = 1").p_value, FIT.test("2 - 2 * dose").p_value)


def test_wilks_on_rohwers_data(data_folder):
    """The figures are those of statsmodels 0.15: `MANOVA.from_formula(formula, data).mv_test()`."""
    data = pd.read_csv(data_folder / "rohwer.csv")
    fit = cj.Regression().update("SAT + PPVT + Raven ~ SES + n + s + ns + na + ss", data)
    for term, wilks, p_value in [
        ("SES", 0.621470099033, 2.50682787557e-06),
        ("n", 0.959695113981, 0.477330230593),
        ("na", 0.768657544271, 0.00118076649521),
    ]:
        assert_close([fit.test(term).wilks, fit.test(term).p_value / p_value], [wilks, 1], 1e-9)


@pytest.mark.parametrize(
    "model",
    [
        cj.Regression(),
        cj.Regression(cov=spd(3)),
        cj.Regression(row_cov=cj.Markov(0.6)),
        cj.Regression(cj.MultivariateNormal(np.zeros(9), 1e9 * spd(9)), spd(3)),
    ],
    ids=["vague", "known cov", "markov", "flattened"],
)
def test_p_values_are_uniform_where_the_contrasts_are_zero(model):
    x, rows = regression_data(14, 3, 1)[0], model.row_cov or np.eye(14)
    y = cj.MatrixNormal(with_ones(x) @ np.outer([1, 0, 2, 2], [1, 2, 3]), rows, spd(3)).sample(
        4000, rng=0
    )
    fits = model.update(x, y)
    assert z_of_uniform(fits.test([[0, 1, 0, 0], [0, 0, 1, -1]]).p_value) < Z_LIMIT
    assert np.median(fits.test([0, 0, 1, 0]).p_value) < 0.01


def test_a_contrast_of_means_is_the_paired_t_test():
    fit, gaps = cj.MultivariateNormalModel().update(FRAME[["pulse", "sleep"]]), Y[:, 0] - Y[:, 1]
    d = fit.contrast("pulse - sleep")
    t = gaps.sum() / np.sqrt(45 * np.square(gaps - gaps.mean()).sum() / 43)  # the vague prior's df
    assert_close(d.mean(), [gaps.mean()])
    assert_close(fit.test("pulse = sleep").p_value, 2 * cj.StudentT(43, scale=1).sf(abs(t)))


def test_another_prior_needs_no_rows():
    x, y = FRAME[["dose"]], FRAME[["pulse", "sleep"]]
    prior = cj.priors.from_data(x[:9], y[["sleep", "pulse"]][:9])
    for row_cov in (None, cj.Markov(0.5)):
        vague, expected = (
            cj.Regression(prior=each, row_cov=row_cov).update(x, y) for each in (None, prior)
        )
        assert_close(vague.with_prior(prior).log_evidence(), expected.log_evidence())
        assert_close(vague.with_prior(prior).loo(), expected.loo())
        assert_close(expected.with_prior(None)["coef"].loc, vague["coef"].loc)
    filtered = cj.Regression().filter(x, y).with_prior(prior)
    assert_close(filtered.log_predictive, cj.Regression(prior=prior).filter(x, y).log_predictive)
    scalar = cj.NormalInverseGamma(0, 1, 3, 2)
    found = cj.NormalModel(precision=2).update(Y[:, 0]).with_prior(scalar)
    assert_close(
        found["precision"].mean(), cj.NormalModel(prior=scalar).update(Y[:, 0])["precision"].mean()
    )


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"forget": 0.9, "counts": "w"}], ids=str)
def test_each_group_gets_its_own_fit(options):
    sizes = [7, 300, 8, 31, 30, 64]
    x, y = regression_data(sum(sizes), 1, 1)
    group = np.random.default_rng(0).permutation(np.repeat(list("fbcdea"), sizes))
    frame, model = (
        pd.DataFrame({"x": x[:, 0], "y": y[:, 0], "g": group, "w": 1 + x[:, 0] ** 2}),
        cj.Regression(),
    )
    fits = model.update("y ~ x", frame, by="g", **options)
    streamed = model.update("y ~ x", frame[:9], by="g", **options).update(
        frame[9:], by="g", **options
    )
    assert fits.index.tolist() == streamed.index.tolist() == list("abcdef")
    for label, own in frame.groupby("g"):
        expected = model.update("y ~ x", own, **options)
        for found in (fits, pickle.loads(pickle.dumps(streamed))):
            assert_close(found.select(label)["coef"].variance(), expected["coef"].variance(), 1e-11)
        assert_close(
            fits.summary().row(f"coef[{label}, x, y]")["mean"], expected["coef"].loc[1, 0], 1e-11
        )
        if "forget" not in options:
            assert_close(fits.loo()[own.index], expected.loo(), 1e-10)


def test_groups_meet_by_their_labels():
    model, values = cj.NormalModel(), FRAME[["pulse", "site"]]
    whole, is_east = model.update(values, by="site"), SITE == "east"
    parts = [model.update(values[rows], by="site") for rows in (~is_east, is_east)]
    means = FRAME.groupby("site")["pulse"].mean()
    twice = whole.update(values, by="site").remove(values[::-1], by="site")
    for fits in (
        whole,
        parts[0].merge(parts[1]),
        twice,
        model.update(dd.from_pandas(values, 3), by="site"),
    ):
        assert_close(fits["mean"].loc, means)
        assert fits["mean"].index.tolist() == ["east", "north", "west"]
    assert whole.select(["west", "east"]).index.tolist() == ["west", "east"]
    assert_close(whole.select(["west", "east"]).update(values[is_east], by="site").n, [36, 9])
    assert_close(model.find_map(values, by="site")["mean"], means)
    assert model.sample(values, by="site", rng=0).summary().names[2] == "mean[west]"
    with pytest.raises(TypeError, match="takes by="):
        whole.update(values["pulse"])
    with pytest.raises(ValueError, match="different orders"):
        whole["mean"].logpdf(means[::-1])
    with pytest.raises(ValueError, match="holds nan in row 4"):
        model.update(values["pulse"].mask(values.index == 4), by=SITE)


def test_sds_and_correlations_are_derived_from_the_covariance():
    frame = pd.DataFrame(normals(30, 3) @ spd(3), columns=list("abc"))
    draws = cj.MultivariateNormalModel(cov="vague").sample(frame, draws=50, rng=0)
    cov = draws["cov"][1, 2]
    assert_close(draws["corr"][1, 2] * np.outer(*[draws["sd"][1, 2]] * 2), cov)
    given_c = cj.MultivariateNormal(np.zeros(3), cov).condition([2], [0]).covariance()
    assert_close(
        draws["partial_corr"][1, 2, 0, 1], given_c[0, 1] / np.sqrt(given_c.diagonal().prod())
    )
    more = pickle.loads(
        pickle.dumps(draws.derive("sd", "corr", ratio=lambda d: d["sd"][..., 0] / d["sd"][..., 1]))
    )
    assert more.summary().names[9:] == (
        "sd[a]",
        "sd[b]",
        "sd[c]",
        "corr[b, a]",
        "corr[c, a]",
        "corr[c, b]",
        "ratio",
    )
    assert_close(more.predictive(rng=0), draws.predictive(rng=0))
    assert list(draws) == ["mean", "cov"]
    with pytest.raises(ValueError, match="must start with the axes"):
        draws.derive(total=lambda d: d["mean"].sum(0))
    with pytest.raises(KeyError, match="draws have it"):
        FIT["corr"]


def test_imputed_cells_are_named_by_row_and_column():
    frame = FRAME.set_axis(pd.date_range("2020-01-01", periods=45))
    frame.loc["2020-01-04", "sleep"] = frame.loc["2020-02-01", "pulse"] = np.nan
    names = cj.Regression().sample(FORMULA, frame, rng=0).summary().names
    assert names[-2:] == ("missing[2020-01-04, sleep]", "missing[2020-02-01, pulse]")
    assert (
        cj.NormalModel().sample(frame["sleep"].to_numpy(), rng=0).summary().names[-1]
        == "missing[3]"
    )


def off_diagonal_cdf(x, df, scale):
    """Σ₁₂ = Σ₁₁ β, where Σ₁₁ is inverse gamma and the regression β is independently Student's."""
    (a, b), (_, c) = scale
    spread = mp.sqrt((c - mp.mpf(b) ** 2 / a) / a / df)

    def below(g):
        t = (x * g / a - b / a) / spread
        tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
        return (tail if t < 0 else 1 - tail) * g ** ((df - 3) / 2) * mp.exp(-g / 2)

    steps = sorted({0, abs(b / x), df, 3 * df + 20})
    return mp.quad(below, [*steps, mp.inf]) / (2 ** ((df - 1) / 2) * mp.gamma((df - 1) / 2))


@pytest.mark.parametrize(
    ("df", "r"), [(2.0, 0.3), (2.5, -0.999), (7.0, 0.0), (30.0, 0.8), (400.0, 0.9999)]
)
def test_intervals_off_the_diagonal(df, r):
    scale = np.array([[4, 6 * r], [6 * r, 9]])
    low, high = cj.InverseWishart(df, scale).interval(0.95)
    with mp.workdps(20):
        assert_close(
            [float(off_diagonal_cdf(x[0, 1], df, scale)) for x in (low, high)], [0.025, 0.975], 1e-8
        )


def test_many_intervals_are_those_of_each_alone_and_hold_the_draws():
    for d, block in [
        (cj.InverseWishart(90, spd(30)), [3, 17]),
        (cj.InverseWishart(np.linspace(70, 300, 1500), spd(2)), [0, 1]),
    ]:
        few = cj.InverseWishart(np.ravel(d.df)[-1], d.scale).marginal(block).interval(0.9)
        found = np.reshape(d.interval(0.9), (2, -1, *d.event_shape))[:, -1, block[0], block[1]]
        assert_close(found, np.array(few)[:, 0, 1], 1e-9)
    row, draws = FIT.summary().row("cov[sleep, pulse]"), FIT["cov"].sample(200_000, rng=0)[:, 1, 0]
    assert_close([(draws < row[end]).mean() for end in ("2.5%", "97.5%")], [0.025, 0.975], 0.0015)


@pytest.mark.parametrize(
    "d",
    [
        cj.Normal([1, 2], sd=3),
        cj.StudentT(3, 1, scale=2),
        cj.Gamma([1.5, 40], rate=2),
        cj.InverseGamma(3, scale=2),
        cj.GeneralizedBeta(2, 7),
        cj.NormalModel(1.0, variance=cj.Uniform(0, 50)).update(Y[:, 0])["variance"],
    ],
    ids=lambda d: type(d).__name__,
)
def test_the_shortest_interval_has_equally_high_ends(d):
    low, high = d.hdi(0.9)
    assert_close(d.cdf(low) + d.sf(high), np.full(d.batch_shape, 0.1), 1e-9)
    assert_close(d.logpdf(low), d.logpdf(high), 1e-8)
    assert_close(d.std() ** 2, d.variance())


def test_the_shortest_interval_of_a_monotone_density_starts_at_its_end():
    assert_close(np.array(cj.Gamma(1, rate=2).hdi(0.9)), [0, np.log(10) / 2])
    assert_close(
        np.array(cj.GeneralizedBeta(3, 1, low=0).hdi([0.5, 0.9])),
        [[0.5 ** (1 / 3), 0.1 ** (1 / 3)], [1, 1]],
    )


def test_upper_tails_keep_their_digits():
    for d, x, expected in [
        (cj.Normal(1, sd=2), 61, mp.ncdf(-30)),
        (cj.StudentT(1, scale=1), 1e30, mp.atan(mp.mpf(1e-30)) / mp.pi),
        (cj.Gamma(1, rate=2), 100, mp.exp(-200)),
        (cj.InverseGamma(1, scale=2), 1e30, -mp.expm1(-mp.mpf(2e-30))),
        (cj.GeneralizedBeta(1, 9), 1 - 2.0**-30, mp.mpf(2) ** (-31 * 9)),
        (cj.Uniform(-1, 0), -1e-30, 1e-30),
    ]:
        assert_close(d.sf(x) / float(expected), 1)


def test_the_mode_under_a_uniform_spread_is_the_higher_of_two_peaks():
    x = 10 + 0.1 * normals(6)
    for sd, near in [(1.0, 0), (3.0, 10)]:
        mode = cj.NormalModel(cj.Normal(0, sd=sd), variance=cj.Uniform(0, 500)).find_map(x)
        mean, variance = mode["mean"], mode["variance"]
        assert abs(mean - near) < 1
        assert_close(
            [variance, mean / sd**2], [np.mean((x - mean) ** 2), np.sum(x - mean) / variance], 1e-9
        )


def test_a_list_of_contrasts_may_mix_text_and_dicts():
    both = FIT.contrast(["dose", {"dose": 1, "dose:site[T.west]": 1}])
    assert_close(both.mean()[1], SLOPE_IN_WEST @ FIT["coef"].mean(), 1e-13)
    with pytest.raises(TypeError, match="holds text and dicts, or else weights"):
        FIT.contrast(["dose", SLOPE_IN_WEST])


def test_names_that_a_model_reads_cannot_be_derived_or_started():
    model = cj.Regression()
    draws = model.sample(FORMULA, FRAME, draws=10, rng=0)
    for name in ("coef", "rho", "missing"):
        with pytest.raises(ValueError, match="is taken"):
            draws.derive(**{name: lambda d: d["sd"]})
    with pytest.raises(ValueError, match="init has 'rho'"):
        model.sample(FORMULA, FRAME, init={"rho": 0.3})
    with pytest.raises(TypeError, match="init must be a dict"):
        model.sample(FORMULA, FRAME, init=[1])
