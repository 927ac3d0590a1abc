"""One object of each kind that users can store, and the figures that each must give back.

`python tests/stored_samples.py` writes samples of the current formats to tests/stored. A sample
that is there belongs to a release, and is never written again.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import conjugant as cj
from checks import normals, regression_data, spd

FOLDER = Path(__file__).parent / "stored"
X, Y = regression_data(12, 2, 2)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": list("uvw" * 4), "y": Y[:, 0]})
DATED = FRAME.set_axis(pd.date_range("2020-01-01", periods=12, tz="UTC"))
GROUPS, GRID = np.arange(12) // 3, {"sd": [1, 2.5], "name": ["a"]}
RECORDING = np.random.default_rng(0).laplace(size=(40, 1)) * [1, 2] + 0.1 * normals(40, 2)
BURSTS = normals(120, 2) ** 3
DELAYED = BURSTS + 0.7 * np.roll(BURSTS[:, ::-1], 1, axis=0)
SMOOTH = np.apply_along_axis(np.convolve, 0, normals(400, 2) ** 3, [1, 4, 6, 4, 1], "valid")


def replicate(rng, sd, name):
    if (x := rng.random()) > 0.8:
        raise ValueError("too large")
    return {"x": sd * x}


def bootstrap(rng, fit, model):
    return {"x": fit.sample(rng=rng)["cov"][0, 0] + model.simulate(3, rng=rng)["data"].sum()}


def grid_of_objects(skipped=0):
    """The first release's own fit, and a model whose arguments have labels."""
    objects = pickle.loads((FOLDER / "objects_1.pickle").read_bytes())
    fits = [stored for stored, _ in objects if type(stored) is cj.Fit]
    mean = pd.Series([1.0, 2], ["a", "b"])
    model = cj.MultivariateNormalModel(mean, cj.InverseWishart(5, spd(2)), cj.Markov(0.5))
    return {"fit": [fits[skipped]], "model": [model]}


def make_objects():
    S, M, short = spd(2), normals(3, 2), {"draws": 8, "chains": 2, "rng": 0}
    joint, rho = cj.MatrixNormalInverseWishart(M, spd(3), 5, S), cj.GeneralizedBeta(2, 3)
    model, sides = cj.Regression(prior=joint), normals(5, 3, 2)
    dose, preparation = np.tile([1.0, 2, 4], 4), np.arange(12) // 6
    return [
        *(cj.Normal(1, sd=2), cj.StudentT(3, 1, precision=2), cj.Gamma(2, rate=[3, 4])),
        *(
            cj.InverseGamma(3, scale=2),
            cj.ScaledInverseChiSquared(5, sigma2=2),
            rho,
            cj.Uniform(0, 2),
        ),
        cj.MultivariateNormal(M[0], cj.Covariance.from_precision(S)),
        cj.MultivariateT(4, M[0], cj.Covariance.from_diagonal([1, 2])),
        cj.MatrixNormal(M, cj.Markov(0.5), cj.Covariance.from_cholesky(np.tril(S))),
        cj.MatrixT(4, M, cj.Intraclass(0.3, groups=[0, 0, 1]), S),
        *(cj.Wishart(4, S), model.update(X, Y)["cov"], joint),
        *(cj.NormalInverseGamma(0, 1, 3, 2), cj.NormalInverseWishart(M[0], 1, 5, S)),
        *(model.update(X, Y), model.filter(X, Y, window=5), model.find_map(X, Y).summary()),
        cj.Regression().update("y ~ center(a) + g", FRAME),
        cj.Regression().update(FRAME[["a", "b"]], FRAME["y"]),
        cj.Regression(row_cov=cj.Markov(0.5)).update(X, Y),
        cj.MultivariateNormalModel(row_cov=cj.Intraclass(0.3, groups=GROUPS)).update(Y),
        cj.NormalModel(cj.Uniform(0, 3), variance=1).update(X[:, 0]),
        cj.Regression(row_cov=cj.Markov(rho)).sample(X, np.where(Y[3, 0] == Y, np.nan, Y), **short),
        model.find_map(X, Y),
        cj.MatrixNormalModel(row_cov=spd(3)).update(sides),
        cj.MatrixNormalModel().sample(sides, **short),
        cj.Draws({"x": normals(2, 8)}),
        cj.relative_potency(9 * np.log(dose) + Y[:, 0], dose, preparation, standard=0),
        cj.SourceSeparation(1, sources=cj.MixtureSources(2)),
        cj.SourceSeparation(1, sources=cj.SparseSources("time", 1)).sample(RECORDING, **short),
        cj.SourceSeparation(1, sources=cj.GaussianSources()).find_map(RECORDING),
        cj.SourceSeparation(2).sample(SMOOTH, **short),
        cj.SourceSeparation(2, echoes=True, rate=200),
        cj.SourceSeparation(2, echoes=True, rate=200).find_map(DELAYED),
        cj.SourceSeparation(2, echoes=True, rate=200).sample(DELAYED, **short),
        *(
            cj.NormalModel(1, precision=2),
            cj.MultivariateNormalModel(cov="vague"),
            cj.MatrixNormalModel(M),
        ),
        cj.priors.from_data(DATED[["a", "b"]]),
        cj.Regression(coef=DATED[["y"]][:1].set_axis(["Intercept"])),
        cj.NormalModel(variance=2).filter(DATED["y"]),
        cj.Regression(cj.MultivariateNormal(M[0], S), 1).update(
            "y ~ I(a - a.mean())", FRAME, by="g"
        ),
        cj.Regression(cj.MatrixNormal(M, spd(3), S), S, spd(12)).update(X, Y),
        cj.MatrixNormalModel(M, cj.InverseWishart(5, spd(3)), S).update(sides),
        cj.Regression(M, row_cov=cj.Markov(0.5, groups=GROUPS)).filter(X, Y).select(-1),
        model.update(X, Y).test([0, 1, 0]),
        cj.run_study(replicate, GRID, 6, rng=0),
        cj.calibrate(cj.NormalModel(cj.Normal(0, sd=1), variance=1), 3, 10, rng=0),
    ]


def is_whole(fit):
    return not fit.batch_shape and type(fit.statistics).__name__ != "Innovations"


def figures(stored):
    """Plain values that depend on all that the object holds."""
    found = {}
    if hasattr(stored, "entropy"):
        found |= {
            "entropy": stored.entropy(),
            "mean": np.concatenate(stored.mean(), None)
            if isinstance(stored.mean(), tuple)
            else stored.mean(),
        }
    elif hasattr(stored, "summary") or hasattr(stored, "columns"):
        summary = stored.summary() if hasattr(stored, "summary") else stored
        found |= {
            "names": list(summary.names),
            "first column": next(iter(summary.columns.values())),
        }
    else:
        found["repr"] = repr(stored)
    if hasattr(stored, "transform"):
        found["sources"] = stored.sources
        if stored.echoes:
            found["room"] = stored._separator.room.covariances[::10]
        else:
            found["unmixing"] = stored.unmixing
    if type(stored) is cj.Fit and "variance" not in stored and is_whole(stored):
        if stored.own_rows():
            found["loo"] = stored.loo()
        if "coef" in stored:
            is_known = type(stored.setting.dependence).__name__ == "KnownRows"
            x, variance = FRAME if stored.setting.has_labels else X, 1 if is_known else None
            found["predictive"] = stored.predictive(x, row_variance=variance).mode()
    if hasattr(stored, "log_likelihood") and hasattr(stored, "predictive") and stored._observed():
        found["log-likelihood"] = stored.log_likelihood()
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir(exist_ok=True)
    if not (path := FOLDER / f"objects_{cj._storage.FORMAT_VERSION}.pickle").exists():
        objects = pickle.loads(pickle.dumps(list(make_objects())))
        path.write_bytes(pickle.dumps([(each, figures(each)) for each in objects], 4))
    if not (path := FOLDER / f"checkpoint_{cj.studies.checkpoint.FORMAT_VERSION}.npz").exists():
        cj.run_study(replicate, GRID, 6, rng=0, checkpoint=path)
