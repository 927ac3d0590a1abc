"""The labels along a batch: groups, columns of samples and a filter's rows."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import conjugant as cj
from checks import assert_close, normals

pytestmark = pytest.mark.any_level
DATA = pd.DataFrame(normals(60, 3) + np.array([0, 0, 10]), columns=list("xyz")).assign(
    site=list("uvw") * 20, visit=np.repeat([1, 2, 3], 20)
)
SAMPLES, SHUFFLED = DATA[["y", "z"]], DATA.iloc[::-1]
BY_SITE = cj.Regression().update("y ~ x", DATA, by="site")
BACKWARDS = BY_SITE.select(["w", "v", "u"])
VARIANCES = DATA.groupby("site")["y"].var()


@pytest.mark.parametrize(
    "call",
    [
        lambda: cj.Regression(prior=BACKWARDS.joint).update("y ~ x", DATA, by="site"),
        lambda: BY_SITE.with_prior(BACKWARDS.joint),
        lambda: cj.NormalModel(variance=VARIANCES[::-1]).update(DATA["y"], by=DATA["site"]),
        lambda: cj.NormalModel(variance=SAMPLES.var()[::-1]).update(SAMPLES, axis=0),
        lambda: cj.NormalModel(mean=cj.Normal(SAMPLES.mean()[::-1], sd=1)).sample(SAMPLES, axis=0),
        lambda: cj.NormalModel().update_from_summary(
            n=VARIANCES[::-1] + 5, mean=VARIANCES, scatter=1
        ),
        lambda: cj.Regression().update("y ~ x", DATA, by=SHUFFLED[["site", "visit"]]),
        lambda: cj.Regression().update("y ~ x", DATA, by=xr.DataArray(SHUFFLED["visit"])),
        lambda: cj.Normal(SAMPLES.mean(), sd=1).icdf(pd.Series({"z": 0.1, "y": 0.9})),
    ],
)
def test_another_order_is_refused(call):
    with pytest.raises(ValueError, match="different orders"):
        call()


def test_a_prior_for_each_group():
    again = cj.Regression(prior=BY_SITE.joint).update("y ~ x", DATA, by="site")
    twice = BY_SITE.update(DATA, by="site")
    assert_close(again["coef"].mean(), twice["coef"].mean(), 1e-12)
    with pytest.raises(ValueError, match="labels must match"):
        cj.Regression(prior=BY_SITE.joint).update("y ~ x", DATA.replace("w", "t"), by="site")


@pytest.mark.parametrize(
    "selection",
    [["w"], np.array(["w"]), pd.Index(["w"]), pd.Series({"w": True, "v": False, "u": False})],
)
def test_groups_are_selected_by_label(selection):
    chosen = BY_SITE.select(selection)
    assert list(chosen.index) == ["w"]
    assert_close(chosen["coef"].mean()[0], BY_SITE["coef"].mean()[2], 1e-14)


def test_groups_of_dates_and_of_several_columns():
    dated = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA["visit"], "D"))
    fit = cj.Regression().update("y ~ x", dated, by="day")
    expected = cj.Regression().update("y ~ x", DATA[:20])["coef"].mean()
    for label in ("2020-01-02", dated["day"][0], fit.index[0]):
        assert_close(fit.select(label)["coef"].mean(), expected, 1e-12)
    assert cj.Regression().update("y ~ x", DATA, by=["site", "visit"]).select(("v", 2)).n == 6
    with pytest.raises(ValueError, match="by has no label for row"):
        cj.Regression().update("y ~ x", DATA.replace({"visit": {1: np.nan}}), by=["site", "visit"])


@pytest.mark.parametrize("selection", [["z", "y"], [1, 0], ["z"], np.array([False, True])])
def test_selected_columns_go_on_with_their_own_data(selection):
    fit = cj.NormalModel().update(SAMPLES, axis=0).select(selection).update(SAMPLES, axis=0)
    assert_close(fit["mean"].mean(), SAMPLES.mean()[list(fit.index)], 1e-12)


def test_summaries_of_groups_keep_their_index():
    means = DATA.groupby("site")[["y", "z"]].mean()
    fit = cj.MultivariateNormalModel(cov=np.eye(2)).update_from_summary(n=20, mean=means)
    assert list(fit.index) == list("uvw")


def test_a_derived_axis_is_labelled_only_where_it_must_be_the_batch():
    def last_name(columns, function):
        draws = cj.MultivariateNormalModel().sample(DATA[columns], by=DATA["site"], draws=20, rng=0)
        return draws.derive(d=function).summary().names[-1]

    assert last_name(["y", "z"], lambda d: d["mean"][..., 0]) == "d[w]"
    assert last_name(["x", "y", "z"], lambda d: d["mean"][:, :, 0]) == "d[2]"
