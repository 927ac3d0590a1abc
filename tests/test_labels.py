"""Where two things with labels meet, they are matched by label or refused; and labels come out."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import conjugant as cj
from checks import assert_close, normals, regression_data, spd

pytestmark = pytest.mark.any_level
NAMES, BACK = list("abc"), list("cab")
X, Y = regression_data(30, 2, 3)
LEFT, RIGHT = pd.DataFrame(X, columns=["u", "v"]), pd.DataFrame(Y, columns=NAMES)
MEAN, COV = pd.Series(normals(3), NAMES), pd.DataFrame(spd(3), NAMES, NAMES)
COEF = pd.DataFrame(normals(3, 3), ["Intercept", "u", "v"], NAMES)
ROWS = pd.DataFrame(spd(3, 1), COEF.index, COEF.index)


def plain(value):
    return value.to_numpy() if hasattr(value, "to_numpy") else value


def turned(value):
    """The same labelled thing in another order."""
    if not hasattr(value, "iloc"):
        return value
    return value.iloc[::-1] if value.ndim == 1 else value.iloc[::-1, [1, 2, 0]]


def stored(value):
    return pickle.loads(pickle.dumps(value))


FAMILIES = {
    cj.MultivariateNormal: ((MEAN, COV), (MEAN + 1,)),
    cj.MultivariateT: ((4, MEAN, COV), (MEAN + 1,)),
    cj.MatrixNormal: ((COEF, ROWS, COV), (COEF + 1,)),
    cj.MatrixT: ((4, COEF, ROWS, COV), (COEF + 1,)),
    cj.Wishart: ((5, COV), (2 * COV,)),
    cj.InverseWishart: ((5, COV), (2 * COV,)),
    cj.NormalInverseWishart: ((MEAN, 2, 5, COV), (MEAN + 1, 2 * COV)),
    cj.MatrixNormalInverseWishart: ((COEF, ROWS, 5, COV), (COEF + 1, 2 * COV)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_parameters_and_points_in_any_order(family):
    parameters, point = FAMILIES[family]
    expected = family(*map(plain, parameters))
    for i in range(len(parameters)):
        d = stored(family(*(turned(a) if j == i else a for j, a in enumerate(parameters))))
        assert set(d.labels[-1]) == set(NAMES)
        for each in (point, map(turned, point)):
            assert_close(d.logpdf(*each), expected.logpdf(*map(plain, point)))
        if family not in (cj.MultivariateT, cj.MatrixT):
            assert_close(cj.kl_divergence(d, family(*parameters)), 0)
    with pytest.raises(ValueError, match=r"'d'|no column 'a'"):
        d.logpdf(*(a.rename({"a": "d"}, axis=a.ndim - 1) for a in point))


def test_covariances_in_other_forms_keep_their_labels():
    expected = cj.MultivariateNormal(plain(MEAN), plain(COV)).logpdf(Y)
    precision = pd.DataFrame(np.linalg.inv(COV), NAMES, NAMES)
    for cov in (
        cj.Covariance.from_precision(turned(precision)),
        pl.DataFrame(COV.loc[BACK, BACK].to_dict("list")),
    ):
        assert_close(cj.MultivariateNormal(MEAN, stored(cov)).logpdf(Y), expected)
    assert_close(
        cj.MultivariateNormal(MEAN, cj.Covariance.from_diagonal(turned(MEAN**2))).variance(),
        MEAN**2,
    )


def test_maps_and_conditions_by_name():
    d, bare = cj.MultivariateNormal(MEAN, COV), cj.MultivariateNormal(plain(MEAN), plain(COV))
    moved = d.affine(left=turned(COEF), shift=COEF["a"])
    assert moved.labels == (("v", "u", "Intercept"),)
    assert_close(moved.mean()[::-1], COEF @ MEAN + COEF["a"])
    assert_close(d.affine(right=turned(MEAN)).mean(), [MEAN @ MEAN])
    rest = d.condition(["c", "a"], {"a": 1, "c": 2})
    assert rest.labels == (("b",),)
    assert_close(rest.mean(), bare.condition([0, 2], [1, 2]).mean())
    matrix = cj.MatrixT(4, COEF, ROWS, COV)
    found = matrix.condition(cols=["b", "a"], values=COEF[["a", "b"]][::-1] + 1)
    assert found.labels == (tuple(COEF.index), ("c",))
    assert_close(found.loc, matrix.condition(cols=[0, 1], values=plain(COEF)[:, :2] + 1).loc)
    assert matrix.transpose().labels == matrix.labels[::-1]
    assert "with_labels(['a', 'b', 'c'])" in repr(bare.with_labels(NAMES))


def test_a_batch_in_another_order_is_refused():
    each = cj.Regression().update(LEFT, RIGHT).predictive(LEFT[::-1])
    assert each.index.equals(LEFT.index[::-1])
    for call in [
        lambda: each.logpdf(RIGHT),
        lambda: cj.Normal(MEAN, sd=turned(MEAN**2)),
        lambda: cj.Normal(MEAN, sd=1).cdf(turned(MEAN)),
        lambda: cj.MultivariateNormal(MEAN, COV).elementwise().logpdf(turned(MEAN)),
        lambda: cj.Regression().update({"u": LEFT["u"], "v": LEFT["v"][::-1]}, Y),
        lambda: cj.MultivariateNormalModel(row_cov=turned(COV)).update(COV),
        lambda: cj.SourceSeparation(1, mean=turned(MEAN)).find_map(RIGHT),
    ]:
        with pytest.raises(ValueError, match="different orders"):
            call()


ENTRIES = COEF.stack()
PRIORS = {
    "known": lambda f: {"coef": f(COEF), "cov": cj.InverseWishart(5, f(COV))},
    "kronecker": lambda f: {"coef": cj.MatrixNormal(f(COEF), f(ROWS), f(COV)), "cov": f(COV * 2)},
    "dense": lambda f: {
        "coef": cj.MultivariateNormal(f(ENTRIES), cj.Covariance.from_diagonal(f(ENTRIES**2))),
        "cov": f(COV),
    },
    "joint": lambda f: {"prior": cj.MatrixNormalInverseWishart(f(COEF), f(ROWS), 5, f(COV))},
}


@pytest.mark.parametrize("make", PRIORS.values(), ids=PRIORS)
def test_priors_meet_the_data_by_label(make):
    model, bare = stored(cj.Regression(**make(turned))), cj.Regression(**make(plain))
    assert_close(model.update(LEFT, RIGHT).log_evidence(), bare.update(X, Y).log_evidence())
    assert_close(
        model.update("a + b + c ~ v + u", LEFT.join(RIGHT)).loo(), bare.update(X, Y).loo(), 1e-10
    )
    assert_close(model.predictive(LEFT).logpdf(RIGHT), bare.predictive(X).logpdf(Y))
    inherited = cj.Regression(**make(lambda value: value)).update(X, Y)
    assert inherited.axes["coef"] == (("predictor", tuple(COEF.index)), ("response", tuple(NAMES)))
    with pytest.raises(ValueError, match="labels must match"):
        model.update(LEFT.rename(columns={"u": "w"}), RIGHT)


@pytest.mark.parametrize(
    "make",
    [
        cj.priors.from_data,
        cj.priors.g_prior,
        lambda x, y: cj.Regression().update(x, y).joint,
        lambda x, y: cj.priors.ridge(
            x, y, pd.Series({"v": 9, "u": 1}) if hasattr(x, "iloc") else [1, 9]
        ),
        lambda x, y: cj.priors.maximize_evidence(cj.priors.ridge(x, y), x, y, vary=["row_cov"]),
    ],
)
def test_priors_made_from_frames_carry_their_labels(make):
    fit = cj.Regression(prior=make(LEFT, RIGHT)).update(LEFT[["v", "u"]], RIGHT[BACK])
    expected = cj.Regression(prior=make(X, Y)).update(X, Y)
    assert_close(
        fit["coef"].marginal(list(COEF.index), NAMES).variance(), expected["coef"].variance(), 1e-9
    )


def test_means_summaries_and_starts_by_label():
    prior = cj.priors.from_moments(
        cj.NormalInverseWishart, (MEAN, turned(COV)), (turned(MEAN**2), MEAN**2)
    )
    bare = cj.priors.from_moments(
        cj.NormalInverseWishart, (plain(MEAN), plain(COV)), (plain(MEAN**2), plain(MEAN**2))
    )
    fit = cj.MultivariateNormalModel(prior=prior).update_from_summary(
        n=30, mean=RIGHT.mean(), scatter=turned(29 * RIGHT.cov())
    )
    assert_close(
        fit.log_evidence(), cj.MultivariateNormalModel(prior=bare).update(Y).log_evidence()
    )
    model, short = (
        cj.MultivariateNormalModel(cj.MultivariateNormal(MEAN, COV)),
        {"warmup": 0, "thin": 2, "rng": 0},
    )
    starts = model.find_map(RIGHT), model.find_map(RIGHT[BACK])
    assert_close(*(model.sample(RIGHT, init=start, **short)["mean"] for start in starts), 1e-8)


def test_default_labels_say_nothing():
    prior = cj.MultivariateNormal(pd.Series(plain(MEAN)), pd.DataFrame(plain(COV)))
    fit = cj.MultivariateNormalModel(prior, plain(COV)).update(RIGHT)
    assert_close(
        fit.log_evidence(),
        cj.MultivariateNormalModel(cj.MultivariateNormal(MEAN, COV), COV).update(Y).log_evidence(),
    )
    assert_close(fit.predictive().logpdf(pd.DataFrame(Y)), fit.predictive().logpdf(Y))


CONTAINERS = {
    "rows": lambda f: [row if i % 2 else turned(row) for i, row in f.iterrows()],
    "dict": lambda f: dict(f.items()),
    "lazy polars": lambda f: pl.LazyFrame(f.to_dict("list")),
    "dask": lambda f: dd.from_pandas(f, 4),
    "xarray": xr.DataArray,
    "lazy xarray": lambda f: xr.DataArray(f).chunk({"dim_0": 7}),
    "dataset": xr.Dataset,
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_is_read_by_its_labels(make):
    expected = cj.MultivariateNormalModel().update(RIGHT)
    fit = cj.MultivariateNormalModel().update(make(RIGHT[:20])).update(make(RIGHT[20:][BACK]))
    assert_close(fit["cov"].marginal(NAMES).scale, expected["cov"].scale)
    assert_close(expected.predictive().logpdf(make(RIGHT[BACK])), expected.predictive().logpdf(Y))
    assert_close(
        cj.Regression().update("a ~ b", make(RIGHT))["coef"].loc,
        cj.Regression().update(Y[:, 1], Y[:, 0])["coef"].loc,
    )


def test_further_containers():
    expected = cj.Regression().update(X[:, 0], Y[:, 0])["coef"].loc
    mixed = pl.DataFrame({"x": X[:, 0], "y": Y[:, 0], "e": [{"k": 1}] * 30, "p": X})
    for data in [
        (pd.Index(X[:, 0]), Y[:, 0]),
        (LEFT[["u"]], da.from_array(Y[:, 0], 7)),
        (xr.DataArray(X[:, 0]), xr.DataArray(Y[:, :1])),
        ("y ~ np.positive(x)", mixed),
    ]:
        assert_close(cj.Regression().update(*data)["coef"].loc, expected)


def test_a_series_is_a_row_only_if_its_index_holds_the_columns():
    x, y = pd.DataFrame(X[:, 0]), pd.DataFrame(Y[:, 0])
    fit = cj.Regression().update(x, y)
    assert fit.update(x[0], y[0]).n == fit.update(x[0][::-1], y[0][::-1]).n == 60
    assert fit.update(x.iloc[3], y.iloc[3]).n == 31
    with pytest.raises(ValueError, match="may be a row or a column"):
        fit.predictive(pd.DataFrame(X).iloc[3])
    with pytest.raises(ValueError, match="no column 'v'"):
        cj.Regression().update(LEFT, RIGHT).predictive(pd.Series({"u": 1, "w": 2}))


def test_columns_of_samples_are_matched():
    fits = (
        cj.NormalModel()
        .update(RIGHT[:9], axis=0)
        .update(RIGHT[9:29][BACK], axis=0)
        .update(turned(RIGHT.iloc[29]))
    )
    assert_close(fits["mean"].loc, Y.mean(0))
    assert fits.summary().names[:2] == ("mean[a]", "mean[b]")


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-01", periods=30, tz="Europe/Oslo", name="day"),
        pd.period_range("2020Q1", periods=30, freq="Q"),
        pd.MultiIndex.from_product([["x", "y"], range(15)]),
        pd.Index([f"r{i}" for i in range(30)]),
    ],
    ids=["dates", "periods", "levels", "text"],
)
def test_a_filter_keeps_the_datas_index(index):
    content = pickle.dumps(cj.MultivariateNormalModel(cov=COV).filter(RIGHT.set_axis(index)))
    filtered = pickle.loads(content)
    assert b"pandas" not in content
    assert filtered.index.equals(index)
    assert filtered["mean"].index.names == index.names
    assert filtered.select(slice(5, None)).index.equals(index[5:])
    assert filtered.select(index[11]).n == 12


def test_a_string_names_a_column_which_is_then_no_variable():
    weights = 1 + X[:, 0] ** 2
    fit = cj.Regression().update(LEFT.assign(w=weights), RIGHT, weights="w")
    assert_close(fit["coef"].loc, cj.Regression().update(X, Y, weights=weights)["coef"].loc)
    with pytest.raises(ValueError, match="weights names the column 'W', but the data has only"):
        fit.update(LEFT, RIGHT, weights="W")


def test_a_misspelt_or_idle_keyword_is_an_error():
    fit, draws = cj.Regression().update(X, Y), cj.Regression().sample(X, Y, draws=5)
    for call in [
        lambda: cj.NormalModel().update(da.from_array(Y[:, 0]), wieghts=1),
        lambda: fit.update(X, Y, wieghts=1),
        lambda: fit.loo(wieghts=1),
        lambda: fit.loo(weights=1),
        lambda: draws.log_likelihood(wieghts=1),
        lambda: draws.log_likelihood(weights=1),
        lambda: cj.Regression().update(da.from_array(X), Y, axis=0),
        lambda: cj.Regression().update(da.from_array(X), Y, groups=np.arange(30)),
    ]:
        with pytest.raises(TypeError, match=r"wieghts|only together|axis|groups needs"):
            call()


# Formulas read later data as they read the first.

TABLE = pd.DataFrame(
    {"x": X[:, 0], "k": np.arange(30) % 3, "flag": np.arange(30) % 2, "y": Y[:, 0]}
)


@pytest.mark.parametrize("first", [int, bool, float, "category"])
@pytest.mark.parametrize("later", [int, bool, float, "Int64", "category"])
def test_a_category_is_the_level_that_it_equals(first, later):
    fit = stored(cj.Regression().update("y ~ C(flag)", TABLE.astype({"flag": first})))
    assert_close(
        fit.predictive(TABLE[1:3].astype({"flag": later})).loc,
        [[Y[1::2, 0].mean()], [Y[::2, 0].mean()]],
    )


def test_an_unseen_level_is_refused_on_every_thread():
    fit = cj.Regression().update("y ~ C(k)", TABLE)

    def is_refused(level):
        try:
            fit.predictive({"k": level})
        except ValueError as error:
            return "has not seen" in str(error)
        return False

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(is_refused, [0, 7, "1", 2.0] * 20)) == [False, True, True, False] * 20
    with pytest.raises(ValueError, match="has the category 2"):
        cj.Regression().update("y ~ C(k, levels=[0, 1])", TABLE)


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "np.exp(x / np.max(x))",
        "C(x > x.median())",
        "I((`x` - x.min()) ** 2)",
        "poly(x, 2)",
    ],
)
def test_statistics_in_a_formula_are_those_of_the_first_data(term):
    fit = stored(cj.Regression().update(f"y ~ {term}", TABLE))
    assert_close(fit.predictive(TABLE[4:6]).loc, fit.predictive(TABLE).loc[4:6])


@pytest.mark.parametrize("term", ["np.cumsum(x)", "x.rank()", "I(x.shift(1).fillna(0))"])
def test_a_term_that_looks_at_other_rows_refuses_new_ones(term):
    fit = cj.Regression().update(f"y ~ {term}", TABLE)
    assert_close(fit.loo(TABLE), fit.loo())
    with pytest.raises(ValueError, match="depends on the other rows"):
        fit.predictive(TABLE[4:6])


def test_an_integer_column_is_a_label_and_a_number():
    table = TABLE.assign(k=(TABLE["k"] + 1) * 10**5)
    fit = cj.Regression().update("y ~ C(k) + x:I(k**4)", table)
    assert fit.axes["coef"][0][1][1] == "C(k)[T.200000]"
    expected = cj.Regression().update("y ~ C(k) + x:big", table.assign(big=table["k"] ** 4.0))
    assert_close(fit["coef"].loc / expected["coef"].loc, np.ones((4, 1)))


def test_dotted_columns_and_unused_levels():
    table = TABLE.rename(columns={"x": "Leaf.Width"})
    fit = cj.Regression().update("y ~ Leaf.Width", table)
    for new in (table.iloc[3], [X[3, 0]]):
        assert_close(fit.predictive(new).loc, fit.predictive(table[3:4]).loc)
    levels = TABLE.astype({"k": "category"})
    part = cj.Regression().update("y ~ k", levels[levels["k"] != 0])
    with pytest.raises(ValueError, match="no row with the level 0 of k"):
        part.summary()
    assert_close(
        part.update(levels[levels["k"] == 0])["coef"].loc,
        cj.Regression().update("y ~ k", levels)["coef"].loc,
    )


def test_a_formulas_frame_as_a_keyword():
    frame, model = LEFT.join(RIGHT), cj.Regression()
    expected = model.update("a ~ u", frame)["coef"].mean()
    assert_close(model.update("a ~ u", data=frame)["coef"].mean(), expected, 1e-14)
    assert_close(model.find_map("a ~ u", data=frame)["coef"], expected, 1e-12)
    with pytest.raises(TypeError, match="data= is the frame of a formula"):
        model.update(X, data=frame)


def test_only_an_intercepts_usual_names_stand_for_it():
    def known(name):
        coef = pd.Series({"v": 3.0, name: 1.0, "u": 2.0})
        return cj.Regression(coef=coef).update(LEFT, RIGHT["a"])["coef"].ravel().tolist()

    assert known("const") == known("(Intercept)") == [1, 2, 3]
    with pytest.raises(ValueError, match="labels must match"):
        known("w")


def test_lists_and_tuples_with_labels():
    model = cj.MultivariateNormalModel()
    fit = model.update(RIGHT)
    assert_close(model.update([RIGHT, RIGHT[BACK]])["mean"].mean(), [Y.mean(0)] * 2, 1e-12)
    rows = list(RIGHT[BACK][:2].itertuples(index=False))
    assert_close(fit.update(rows[0])["mean"].mean(), fit.update(Y[0])["mean"].mean(), 1e-14)
    assert_close(fit.update(rows)["mean"].mean(), fit.update(Y[:2])["mean"].mean(), 1e-14)
    assert_close(fit["mean"].logpdf(rows[0]), fit["mean"].logpdf(Y[0]), 1e-14)
    with pytest.raises(ValueError, match="mixes items that have labels"):
        fit.update([Y[0], RIGHT.iloc[1]])


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        (pd.MultiIndex.from_product([["m"], NAMES]), "m, a"),
        (pd.date_range("2020-01-01", periods=3), "2020-01-01"),
    ],
)
def test_columns_of_several_levels_or_of_dates(columns, first):
    frame = RIGHT.set_axis(columns, axis=1)
    fit = cj.MultivariateNormalModel(cov=frame.cov().iloc[::-1, ::-1]).update(frame)
    assert fit["mean"].labels[0][0] == first
    assert_close(fit["cov"], np.cov(Y.T), 1e-12)


def test_a_dask_series_is_a_column():
    lazy = dd.from_pandas(LEFT.join(RIGHT), 3)
    fit = cj.Regression().update(lazy[["u", "v"]], lazy["a"])
    assert_close(fit["coef"].mean(), cj.Regression().update(X, Y[:, 0])["coef"].mean(), 1e-12)
