"""Recordings as users really have them."""

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, normals
from signals import record, si_sdr, voices

S = voices(4000)
X = record(S, 4, 25)
MODEL = cj.SourceSeparation(3)


@pytest.fixture(scope="module")
def clean():
    return MODEL.find_map(X)


@pytest.mark.parametrize("scale", [1e8, 1e-150, np.array([1e8, 1, 1e-8, 3])], ids=str)
def test_results_scale_and_shift_with_the_sensors(clean, scale):
    moved = MODEL.find_map((X + 1000) * scale)
    assert_close(moved.sources, clean.sources, 1e-5)
    assert_close(moved["mixing"].T / scale, clean["mixing"].T, 1e-6)
    assert_close(moved["mean"] / scale - 1000, clean["mean"], 1e-6)
    assert_close((moved["noise_cov"] / scale).T / scale, clean["noise_cov"], 1e-6)


def test_integer_audio_is_read_as_numbers():
    audio = np.round(X * 32000 / abs(X).max()).astype(">i2")
    assert np.array_equal(MODEL.find_map(audio).sources, MODEL.find_map(audio / 1.0).sources)


def test_digital_silence_changes_nothing_else(clean):
    padded = MODEL.find_map(np.r_[np.zeros((3000, 4)), X, np.zeros((500, 4))])
    assert_close(padded.sources[3000:-500], clean.sources, 1e-6)
    assert not padded.sources[:3000].any()


@pytest.mark.parametrize("extra", [X[:, 1], X[:, 0] - 2 * X[:, 3]], ids=["copy", "combination"])
def test_a_dependent_channel_changes_nothing_else(clean, extra):
    fit = MODEL.find_map(x := np.c_[X, extra])
    assert_close(fit.sources, clean.sources, 1e-6)
    assert_close(fit["mixing"][4], np.linalg.lstsq(X, extra)[0] @ fit["mixing"][:4], 1e-6)
    assert si_sdr(S, fit.transform(x)) > 20


def test_noiseless_data_with_sensors_to_spare():
    assert si_sdr(S, MODEL.find_map(record(S, 6, np.inf)).sources) > 30


@pytest.mark.parametrize("n", [8, 9, 17, 100, 127, 129, 385, 1031])
@pytest.mark.parametrize(
    "sources",
    ["auto", cj.SparseSources(), cj.SparseSources("dct", 32), cj.MixtureSources()],
    ids=str,
)
def test_any_length_is_explained(n, sources):
    x = record(np.random.default_rng(n).laplace(size=(n, 2)), 4, 30)
    fit = cj.SourceSeparation(2, sources=sources).find_map(x)
    assert np.std(x - fit["mean"] - fit.sources @ fit["mixing"].T) < 0.3 * x.std()


def with_entry(value):
    x = X.copy()
    x[7, 2] = value
    return x


@pytest.mark.parametrize(
    ("x", "m", "message"),
    [
        (X - X.mean(1, keepdims=True), 4, "X has rank 3: channel 3 is a linear combination"),
        (np.c_[X, np.full(len(X), 0.1)], 3, "channel 4 of X is constant"),
        (normals(3, 80000), 3, r"try X\.T"),
        (with_entry(np.nan), 3, "nan in row 7, column 2"),
        (with_entry(np.inf), 3, "inf in row 7, column 2"),
        (np.ma.masked_invalid(with_entry(np.nan)), 3, "masked"),
        (X[:, 0], 1, r"must have shape \(n, sensors\)"),
        (X[:7], 3, "too short"),
        (X, 65, "at most 64"),
        (X, 0, "at least 1"),
    ],
)
def test_bad_recordings_are_named(x, m, message):
    with pytest.raises(ValueError, match=message):
        cj.SourceSeparation(m).sample(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "none"}, "as many as the 4 independent channels"),
        ({"noise": "white"}, "noise must be"),
        ({"noise": np.eye(3)}, "4 × 4"),
        ({"mixing": np.ones((3, 3))}, r"needs \(4, 3\)"),
        ({"mean": np.zeros(3)}, r"needs \(4,\)"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        cj.SourceSeparation(3, **options).find_map(X)


def test_draws_that_would_not_fit_are_refused():
    with pytest.raises(ValueError, match="GiB of memory"):
        MODEL.sample(X, draws=10**12)
