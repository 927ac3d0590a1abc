import pickle

import numpy as np
import pytest

import conjugant as cj
from checks import normals, spd

NOISE, WRONG = cj.InverseWishart(6, spd(2)), cj.InverseWishart(6, 3 * spd(2))
COEF, X = cj.MatrixNormal(normals(3, 2), spd(3), spd(2, 1)), normals(6, 2)
MODELS = {
    "exact": (lambda noise: cj.Regression(coef=normals(3, 2), cov=noise), X, 1000),
    "gibbs": (
        lambda noise: cj.Regression(COEF, noise, cj.Markov(cj.GeneralizedBeta(2, 2))),
        X,
        500,
    ),
    "vector": (
        lambda noise: cj.MultivariateNormalModel(
            prior=cj.NormalInverseWishart([0, 1], 2, 6, noise.scale)
        ),
        4,
        1000,
    ),
    "scalar": (
        lambda noise: cj.NormalModel(
            cj.Normal(0, sd=1), variance=cj.InverseGamma(3, scale=noise.scale[0, 0])
        ),
        1,
        500,
    ),
    "matrix": (lambda noise: cj.MatrixNormalModel(COEF, spd(3), noise), 2, 150),
    "separation": (
        lambda noise: cj.SourceSeparation(
            sources=cj.GaussianSources(normals(8, 1), [[0.3]]),
            prior=cj.MatrixNormalInverseWishart([[0, 0], [2, 1]], 0.3 * np.eye(2), 6, noise.scale),
        ),
        8,
        150,
    ),
}


@pytest.mark.parametrize(("make", "design", "count"), MODELS.values(), ids=MODELS)
def test_a_right_model_passes_and_a_wrong_prior_fails(make, design, count):
    right = cj.calibrate(make(NOISE), design, count, draws=19, rng=0)
    assert right.problems == ()
    for share in right.coverage(0.8).values():
        assert np.all(abs(share - 0.8) < 4.5 * 0.4 / count**0.5)
    wrong = cj.calibrate(make(WRONG), design, count, truth=make(NOISE), draws=19, rng=0)
    assert wrong.problems[0] in repr(pickle.loads(pickle.dumps(wrong))).splitlines()[-1]


def test_known_parameters_are_left_out_and_blocks_add_up(monkeypatch):
    monkeypatch.setattr(cj.studies.calibration, "BLOCK_VALUES", 5000)
    result = cj.calibrate(cj.Regression(COEF, spd(2)), X, 23, rng=0)
    assert {name: u.shape for name, u in result.items()} == {"coef": (23, 3, 2)}


@pytest.mark.parametrize(("model", "design"), [(cj.Regression(), X), (cj.SourceSeparation(2), 9)])
def test_a_vague_prior_cannot_be_simulated(model, design):
    with pytest.raises(ValueError, match="this needs"):
        cj.calibrate(model, design)
