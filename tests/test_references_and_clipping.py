"""Recordings against a common reference, and with clipped values. All are simulated."""

import numpy as np
import pytest
from scipy import signal, stats

import conjugant as cj
from checks import assert_close
from conjugant.separation.instantaneous.censoring import _moments
from conjugant.separation.instantaneous.glitches import is_clipped
from signals import bursts, matches

pytestmark = pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
COUNTER = cj.SourceSeparation(echoes=False)
SHORT = {"draws": 100, "warmup": 60, "chains": 2, "rng": 0}


def recording(sensors, seed, noise=0.2):
    """Three sources, their mixture, and each sensor's noise variance."""
    rng = np.random.default_rng(seed)
    s, sds = bursts(rng, 4000, 3), noise * rng.uniform(0.5, 1.5, sensors)
    s /= s.std(0)
    return s, s @ rng.normal(size=(3, sensors)) + sds * rng.normal(size=(4000, sensors)), sds**2


def worst(truth, estimate):
    return abs(matches(truth, estimate)[1]).min()


def says(fit, words):
    return any(words in note for note in fit.notes)


def clipped(x, share=0.01):
    rail = np.quantile(abs(x), 1 - share)
    return x.clip(-rail, rail)


REFERENCES = {
    "average": lambda x: x - x.mean(1, keepdims=True),
    "average, less a channel": lambda x: x[:, 1:] - x.mean(1, keepdims=True),
    "one electrode": lambda x: x[:, 1:] - x[:, :1],
    "linked mastoids": lambda x: x[:, 2:] - x[:, :2].mean(1, keepdims=True),
    "linked mastoids, kept": lambda x: x - x[:, :2].mean(1, keepdims=True),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("refer", REFERENCES.values(), ids=REFERENCES)
def test_a_reference_is_no_source(refer, seed):
    s, x, _ = recording(12, seed)
    fit = COUNTER.find_map(refer(x))
    assert (fit.n_sources, fit.noise) == (3, "referenced")
    assert says(fit, "common reference")
    assert worst(s, fit.sources) > 0.98
    assert worst(s, fit.transform(refer(x))) > 0.98


@pytest.mark.parametrize("noise", [0.05, 0.6])
@pytest.mark.parametrize("refer", REFERENCES.values(), ids=REFERENCES)
def test_the_noise_is_that_of_the_referenced_sensors(refer, noise):
    _, x, variances = recording(12, 3, noise)
    routes = refer(np.eye(12))
    truth = routes.T * variances @ routes
    draws = cj.SourceSeparation(3, echoes=False).sample(refer(x), **SHORT)["noise_cov"]
    errors = draws.mean((0, 1)) - truth
    assert np.linalg.norm(errors) < 0.1 * np.linalg.norm(truth)
    assert abs(errors.diagonal() / draws.std((0, 1)).diagonal()).max() < 4.5


def test_channels_may_be_dropped_after_an_average_reference():
    rng = np.random.default_rng(0)
    x = rng.laplace(size=(30_000, 3)) @ rng.normal(size=(3, 16))
    x += np.linspace(0.1, 0.5, 16) * rng.normal(size=x.shape)
    assert COUNTER.find_map(REFERENCES["average"](x)[:, 4:]).n_sources == 3


def test_a_reference_is_found_after_a_filter():
    band = signal.butter(4, [1, 40], "band", fs=250, output="sos")
    x = signal.sosfiltfilt(band, recording(12, 4)[1], axis=0)
    assert COUNTER.find_map(REFERENCES["average"](x)).n_sources == 3


@pytest.mark.parametrize(
    "common",
    [np.sin(np.arange(4000) * 1.2), np.random.default_rng(9).laplace(size=4000)],
    ids=["hum", "sparse"],
)
def test_a_source_that_all_sensors_hear_alike_is_no_reference(common):
    fit = COUNTER.find_map(recording(12, 5)[1] + common[:, None])
    assert (fit.n_sources, fit.noise) == (4, "diagonal")


CLIPPERS = {
    "one rail": clipped,
    "integers": lambda x: np.round(1000 * clipped(x)).astype("i2"),
    "a rail each": lambda x: x.clip(*np.quantile(x, [0.005, 0.995], axis=0)),
    "from above": lambda x: np.minimum(x, np.quantile(x, 0.99)),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clip", CLIPPERS.values(), ids=CLIPPERS)
def test_clipping_is_no_source(clip, seed):
    s, x, _ = recording(8, seed)
    fit = COUNTER.find_map(clip(x))
    assert fit.n_sources == 3
    assert says(fit, "clipped")
    assert worst(s, fit.sources) > 0.95
    assert worst(s, fit.transform(clip(x))) > 0.95
    assert worst(s, x @ fit.unmixing.T) > 0.98
    rest = fit.remove_sources(clip(x), [0, 1, 2]) - fit["mean"]
    assert abs(rest).max() < 0.25 * abs(clip(x)).max()


def test_the_loud_rows_still_separate_sources_that_differ_from_normal_only_there():
    rng = np.random.default_rng(201)
    s = rng.standard_t(5, (4000, 3))
    x = s @ rng.normal(size=(3, 8)) + 0.25 * rng.normal(size=(4000, 8))
    fit = COUNTER.find_map(clipped(x))
    assert worst(s, fit.sources) > 0.97
    assert abs(np.mean(fit.sources**2, 0) - 1).max() < 0.1


def test_a_bound_gives_the_moments_of_a_truncated_normal():
    z, sides = np.array([[1.5], [-2.0], [40.0]]), np.array([[1], [-1], [1]])
    mean, sd = _moments(np.ones((1, 1)), np.zeros((1, 1)), np.array([True]), z, sides)
    truth = stats.truncnorm([1.5, -np.inf, 40], [np.inf, -2, np.inf])
    assert_close(mean[:, 0], truth.mean(), 1e-6)
    assert_close(sd[:2, 0], truth.std()[:2], 1e-6)


def test_clipping_in_nearly_every_row_is_named():
    with pytest.warns(UserWarning, match="clipped in too many rows"):
        assert says(COUNTER.find_map(clipped(recording(8, 0)[1], 0.7)), "clipped in too many rows")


def test_the_peaks_of_a_periodic_signal_are_no_rail():
    t = np.arange(4000)
    s = np.c_[np.sin(t * np.pi / 20), np.sign(np.sin(t / 17)), t % 50 / 25]
    assert not is_clipped(s @ np.random.default_rng(0).uniform(0.2, 1, (3, 20))).any()


@pytest.mark.parametrize("step", [1e-9, 0.01, 0.3, 2])
def test_a_clean_recording_has_neither(step):
    fit = COUNTER.find_map(np.round(recording(8, 6)[1] / step))
    assert not says(fit, "clipped")
    assert not says(fit, "common reference")


@pytest.mark.parametrize(("sensors", "is_open"), [(3, True), (8, False)])
def test_a_count_that_the_sensors_leave_open_says_so(sensors, is_open):
    rng = np.random.default_rng(0)
    x = rng.laplace(size=(4000, 2)) @ rng.normal(size=(2, sensors))
    fit = cj.SourceSeparation().find_map(x + 0.05 * rng.normal(size=x.shape))
    assert fit.sources.shape[1] == 2
    assert ("give n_sources" in " ".join(fit.notes)) == is_open
