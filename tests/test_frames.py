"""Data frames and formulas in, and labels out."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import conjugant as cj
from checks import assert_close, regression_data
from signals import record, voices

pytestmark = pytest.mark.any_level
X, Y = regression_data(30, 2, 2)
GROUP = np.array(["low", "mid", "high"])[np.arange(30) % 3]
DATA = {"a": X[:, 0], "b": X[:, 1], "g": GROUP, "y": Y[:, 0], "z": Y[:, 1]}
PLAIN = cj.Regression().update(X, Y)


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def frame(request):
    return request.param.DataFrame(DATA)


def test_labels_reach_every_result(frame):
    model, data = cj.Regression(), (frame[["a", "b"]], frame[["y", "z"]])
    fit = model.update(*data)
    assert fit.summary().row("coef[b, z]")["mean"] == pytest.approx(PLAIN["coef"].loc[2, 1])
    for result in (fit.merge(fit), model.sample(*data), model.find_map(*data)):
        names = pickle.loads(pickle.dumps(result)).summary().names
        assert (names[0], names[-2]) == ("coef[Intercept, y]", "cov[z, y]")
    assert model.update(X, frame["y"]).summary().names[1] == "coef[1, y]"
    assert cj.MultivariateNormalModel().update(data[1]).summary().names[0] == "mean[y]"
    assert model.update(X, Y).summary().names[0] == "coef[0, 0]"


def test_new_data_is_matched_by_name(frame):
    fit = cj.Regression().update(frame[["a", "b"]], frame[["y", "z"]])
    expected = PLAIN.predictive(X).loc
    for new in (frame[["b", "g", "a"]], DATA, X):
        assert_close(fit.predictive(new).loc, expected)
    assert_close(fit.predictive({"b": X[3, 1], "a": X[3, 0]}).loc, expected[3])
    assert_close(fit.predictive(pd.DataFrame(DATA)[["b", "a"]].iloc[3]).loc, expected[3])
    twice = PLAIN.update(X, Y)["cov"].mean()
    assert_close(fit.update(frame[["b", "a"]], frame[["z", "y"]])["cov"].mean(), twice)
    assert_close(fit.update(frame)["cov"].mean(), twice)
    with pytest.raises(ValueError, match="X_new has no column 'b'"):
        fit.predictive(frame[["a", "y"]])
    with pytest.raises(ValueError, match="only fits to the same columns merge"):
        fit.merge(cj.Regression().update(frame[["b", "a"]], frame[["y", "z"]]))


def test_a_forecast_matches_its_history(frame):
    series = frame[["y", "z"]]
    fit = cj.Regression().update(cj.lagged(series, 1), series[1:])
    assert_close(fit.forecast(frame[["z", "y"]], 2, rng=0), fit.forecast(Y, 2, rng=0))


def test_bad_columns_are_named(frame):
    with pytest.raises(TypeError, match="column 'g' of X has dtype"):
        cj.Regression().update(frame[["a", "g"]], Y)
    with pytest.raises(ValueError, match="'c' is a linear combination of 'a'"):
        cj.Regression().update(type(frame)({"a": X[:, 0], "c": 2 * X[:, 0]}), Y)["coef"]
    with pytest.raises(ValueError, match="row 1, column 'a'"):
        cj.Regression().update(type(frame)({"a": [1, None, 3]}), Y[:3])
    with pytest.raises(ValueError, match="give one column"):
        cj.NormalModel().update(frame[["a", "b"]])


def test_pandas_nullable_types_number_labels_and_shuffled_rows():
    y = pd.DataFrame(Y).astype("Float64")
    y.loc[4, 1] = pd.NA
    assert cj.Regression().sample(X, y, rng=0)["missing"].shape == (4, 1000, 1)
    fit = cj.Regression().update(pd.DataFrame(X), Y)
    assert_close(fit.predictive(pd.DataFrame(X)[[1, 0]]).loc, PLAIN.predictive(X).loc)
    with pytest.raises(ValueError, match="different orders"):
        cj.Regression().update(pd.DataFrame(X), pd.DataFrame(Y)[::-1])


def test_a_formula_is_its_design_matrix(frame):
    fit = pickle.loads(pickle.dumps(cj.Regression().update("y + z ~ center(a) * g", frame)))
    a, dummies = X[:, :1] - X[:, 0].mean(), GROUP[:, None] == ["low", "mid"]
    design = np.c_[a, dummies, a * dummies]
    plain = cj.Regression().update(design, Y)
    assert_close(fit["coef"].loc, plain["coef"].loc)
    assert fit.summary().names[-4] == "coef[center(a):g[T.mid], z]"
    assert_close(fit.predictive(frame[["g", "a"]][1:2]).loc, plain.predictive(design[1:2]).loc)
    assert_close(fit.predictive({"a": X[1, 0], "g": "mid"}).loc, plain.predictive(design[1:2]).loc)
    assert_close(fit.loo(frame), plain.loo())
    assert_close(fit.update(frame[:2])["coef"].loc, plain.update(design[:2], Y[:2])["coef"].loc)


def test_all_new_data_goes_through_the_formula(frame):
    fit = cj.Regression().update("y ~ center(a) + np.exp(a)", frame)
    expected = fit.predictive(frame[:1]).loc
    for new in (frame["a"][:1], pd.DataFrame(DATA).iloc[0], X[:1, 0], {"a": X[0, 0]}):
        assert_close(fit.predictive(new).loc, expected)
    with pytest.raises(TypeError, match=r"a frame or a dict of \['a'\]"):
        fit.predictive(X)
    with pytest.raises(ValueError, match="give only the data frame"):
        fit.update(X, Y[:, :1])
    assert fit.merge(cj.Regression().update("y ~ center(a) + np.exp(a)", frame)).n == 60
    with pytest.raises(ValueError, match="different categories or transforms"):
        fit.merge(cj.Regression().update("y ~ center(a) + np.exp(a)", frame[:9]))


def test_the_dtypes_of_a_formulas_columns_do_not_matter():
    whole = pd.DataFrame(DATA).assign(
        a=np.round(30 * X[:, 0]), b=np.round(9 * X[:, 1]), c=X[:, 0] > 1
    )
    formula, small = "y ~ a * b + I(a**2) + g + c", whole.astype({"a": "int16", "b": "int8"})
    expected = cj.Regression().update(formula, whole)["coef"].loc
    polars = pl.DataFrame(small.to_dict("list")).cast({"a": pl.Int16, "b": pl.Int8})
    for table in (small, small.convert_dtypes(), small.astype(object), polars):
        assert_close(cj.Regression().update(formula, table)["coef"].loc, expected)
    overflowing = cj.Regression().update("y ~ I(b**4)", small)["coef"].loc
    assert_close(overflowing, cj.Regression().update("y ~ I(b**4)", whole)["coef"].loc)
    assert (
        cj.Regression().update("y ~ C(k)", whole.assign(k=[1, 2] * 15)).axes["coef"][0][1][1]
        == "C(k)[T.2]"
    )
    for days in (pd.date_range("2020", periods=30), pd.date_range("2020", periods=30).date):
        with pytest.raises(TypeError, match="column 'day' holds date"):
            cj.Regression().update("y ~ day", whole.assign(day=days))


def test_every_shuffled_series_is_noticed():
    table = pd.DataFrame(DATA).assign(w=np.arange(1, 31))
    back, grouped = table[::-1], cj.Regression(row_cov=cj.Intraclass(0.5, groups=table["g"]))
    fit = grouped.update("y ~ a", table)
    for call in [
        lambda: cj.Regression().update("y ~ a", back, weights=table["w"]),
        lambda: cj.NormalModel().sample(back["y"], counts=table["w"]),
        lambda: grouped.update("y ~ a", back),
        lambda: fit.update(back, groups=table["g"]),
        lambda: fit.predictive(back, groups=table["g"]),
        lambda: cj.relative_potency(table["y"], table["w"], back["g"], standard="low"),
    ]:
        with pytest.raises(ValueError, match="different orders"):
            call()


def test_categories_keep_their_own_order():
    order = ["low", "mid", "high"]
    for table in (
        pd.DataFrame(DATA).astype({"g": pd.CategoricalDtype(order)}),
        pl.DataFrame(DATA).cast({"g": pl.Enum(order)}),
    ):
        fit = cj.Regression().update("y ~ g", table)
        assert fit.axes["coef"][0][1] == ("Intercept", "g[T.mid]", "g[T.high]")
        for new in ({"g": "high"}, pd.DataFrame({"g": pd.Categorical(["high"], order[::-1])})):
            assert_close(fit.predictive(new).loc, [[Y[2::3, 0].mean()]])


def test_a_formula_without_an_intercept(frame):
    fit = cj.Regression().update("y ~ g - 1", frame)
    assert fit.summary().row("coef[g[low], y]")["mean"] == pytest.approx(Y[::3, 0].mean())


def test_a_formula_drops_nothing_in_silence(frame):
    fit, make = cj.Regression().update("y ~ a + g", frame), type(frame)
    with pytest.raises(ValueError, match="has not seen"):
        fit.predictive(make({"a": [1.0], "g": ["new"]}))
    for name in ("a", "g"):
        with pytest.raises(ValueError, match=f"`{name}` contains null"):
            cj.Regression().update(
                "y ~ a + g", make(DATA | {name: [None, *DATA[name][1:].tolist()]})
            )
    holed = make(DATA | {"y": [None, *Y[1:, 0].tolist()]})
    assert cj.Regression().sample("y ~ a", holed, rng=0)["missing"].shape[-1] == 1
    with pytest.raises(ValueError, match="`w`"):
        cj.Regression().update("y ~ w", frame)


@pytest.mark.parametrize("library", [pd, pl])
def test_sensors_are_matched_by_name(library):
    x = record(voices(2000)[:, :2], 3, 20)
    table = library.DataFrame(dict(zip(["Fz", "Cz", "Pz"], x.T, strict=True)))
    fit = cj.SourceSeparation(2).find_map(table)
    assert fit.summary().names[3] == "mixing[Cz, 1]"
    cleaned = fit.remove_sources(table[["Pz", "Fz", "Cz"]], [0])
    assert_close(cleaned[["Fz", "Cz", "Pz"]].to_numpy(), fit.remove_sources(x, [0]))


def test_summaries_as_frames_and_as_html():
    summary = cj.Regression().update(pd.DataFrame({"<b>&": X[:, 0]}), Y).summary()
    assert summary.to_frame().loc["coef[<b>&, 1]", "sd"] == summary["sd"][3]
    assert summary.to_frame("polars")["name"].to_list() == list(summary.names)
    assert "<th>coef[&lt;b&gt;&amp;, 1]</th>" in summary._repr_html_()


def test_a_missing_extra_gives_its_install_command(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pytest.raises(ImportError, match=r"pip install formulaic.*\[formulas\]"):
        cj.Regression().update("y ~ a", frame)
