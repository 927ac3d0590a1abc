"""Recordings after filtering or resampling, and with channels that fail. All are simulated."""

import pickle

import numpy as np
import pytest
from scipy import signal

import conjugant as cj
from checks import assert_close, normals
from conjugant.separation.instantaneous.equaliser import find_equalisers
from signals import MIXING, best_linear, bursts, matches, record, si_sdr, voices

pytestmark = pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
SHORT = {"draws": 60, "warmup": 60, "chains": 2, "rng": 0}
MODEL, COUNTER = cj.SourceSeparation(3, echoes=False), cj.SourceSeparation(echoes=False)
S = bursts(np.random.default_rng(0), 4000, 3)
S /= S.std(0)
X = record(S, 6, 30)


def band_pass(x):
    return signal.sosfiltfilt(signal.butter(4, [1, 40], "band", fs=250, output="sos"), x, axis=0)


FILTERS = {
    "band-pass": band_pass,
    "causal low-pass": lambda x: signal.sosfilt(signal.butter(6, 0.25, output="sos"), x, axis=0),
    "FIR low-pass": lambda x: signal.lfilter(signal.firwin(61, 0.3), [1], x, axis=0),
    "upsampled": lambda x: signal.resample_poly(x, 8, 1, axis=0),
}


@pytest.mark.parametrize("sensors", [3, 6])
@pytest.mark.parametrize("prepare", FILTERS.values(), ids=FILTERS)
def test_a_filter_changes_neither_the_count_nor_the_mixing(prepare, sensors):
    s, x = prepare(S), prepare(record(S, sensors, 30))
    fit = COUNTER.find_map(x)
    assert fit.n_sources == 3
    order, correlations = matches(s, fit.sources)
    mixing = fit["mixing"][:, order] * np.sign(correlations) / s.std(0)
    assert abs(mixing - MIXING[:sensors]).max() < 0.06
    assert abs(np.mean(fit.sources**2, 0) - 1).max() < 0.03


@pytest.mark.parametrize("name", ["band-pass", "causal low-pass"])
def test_flat_sources_that_a_filter_has_made_look_normal_are_separated(name):
    s = np.random.default_rng(0).uniform(-1, 1, (4000, 3))
    fit = MODEL.find_map(FILTERS[name](record(s, 3, 40)))
    assert si_sdr(FILTERS[name](s), fit.sources) > 20
    assert any("equaliser" in note for note in fit.notes)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.round(500 * x),
        lambda x: x + 0.01 * normals(*x.shape),
        lambda x: x[np.arange(len(x)) % 300 < 250],
    ],
    ids=["rounded", "with later noise", "in joined epochs"],
)
def test_what_fills_a_stop_band_does_not_mislead(spoil):
    x, s = spoil(band_pass(X[:, :3])), band_pass(S)
    s = s if len(s) == len(x) else spoil(s)
    assert si_sdr(s, MODEL.find_map(x).sources) > best_linear(s, x) - 3


def test_equalisers_whiten_the_noise_and_leave_white_noise_alone():
    noise = normals(20_000, 4)
    assert find_equalisers(noise) is None
    filtered = band_pass(noise)
    even = find_equalisers(filtered).compact.apply(filtered)
    assert abs(np.mean(even[1:] * even[:-1]) / even.var()) < 0.1
    assert abs(even.var() / filtered.var() - 1) < 0.1


def test_filtered_speech_is_denoised_in_the_units_of_the_recording():
    prepare = FILTERS["FIR low-pass"]
    s, x = prepare(voices(16000)), prepare(record(voices(16000), 6, 10))[100:] + 7
    s = s[100:]
    fit = MODEL.sample(x[:8000], **SHORT)
    assert any("equaliser" in note for note in fit.notes)
    assert si_sdr(s[:8000], fit.sources) > best_linear(s[:8000], x[:8000]) + 2
    noise = np.var(x - s @ MIXING.T, axis=0)
    assert abs(fit["noise_cov"].mean((0, 1)).diagonal() / noise - 1).max() < 0.2
    assert abs(fit["mean"].mean((0, 1)) - 7).max() < 0.05
    order, correlations = matches(s[:8000], fit.sources)
    errors = fit.sources[:, order] * np.sign(correlations) - s[:8000] / s[:8000].std(0)
    assert 0.7 < np.sqrt(np.mean(errors**2) / np.mean(fit.sources_sd**2)) < 1.4
    later = pickle.loads(pickle.dumps(fit)).transform(x[8000:])
    assert si_sdr(s[8000:], later) > best_linear(s[8000:], x[8000:]) + 2
    assert fit.transform(x[:3]).shape == (3, 3)


def changed(rows, values):
    x = X.copy()
    x[rows, 1] = values
    return x


BAD_CHANNELS = {
    "noise alone": changed(slice(None), normals(4000)),
    "noisy": changed(slice(None), X[:, 1] + 5 * normals(4000)),
    "dead for a while": changed(slice(1000, 2000), 0),
    "dead for most of the time": changed(slice(2800), 5),
    "one huge spike": changed(700, 1e12),
    "many spikes": changed(slice(None, None, 100), 30 * normals(40)),
}


@pytest.mark.parametrize("x", BAD_CHANNELS.values(), ids=BAD_CHANNELS)
def test_a_bad_channel_is_no_worse_than_none(x):
    without = si_sdr(S, MODEL.find_map(np.delete(X, 1, 1)).sources)
    fit = COUNTER.find_map(x)
    assert fit.n_sources == 3
    assert si_sdr(S, fit.sources) > without - 2
    assert si_sdr(S, fit.transform(x)) > without - 2


def test_a_channel_of_noise_alone_takes_no_source_from_a_square_mixture():
    fit = MODEL.find_map(np.c_[X[:, :3], normals(4000)])
    assert si_sdr(S, fit.sources) > si_sdr(S, MODEL.find_map(X[:, :3]).sources) - 2


def test_glitches_are_named_and_leave_the_parameters_as_they_were():
    x = changed(slice(1000, 1500), 0)
    x[3000, 2] = -1e6
    fit, whole = MODEL.sample(x[:, :3], **SHORT), np.r_[:1000, 1500:3000, 3001:4000]
    assert any("500 of channel 1, 1 of channel 2" in note for note in fit.notes)
    assert_close(fit["mixing"], MODEL.sample(X[whole, :3], **SHORT)["mixing"])
    assert fit.sources_sd[1000:1500].mean() > 5 * fit.sources_sd[whole].mean()


TWO, OWN_SENSOR = S[:, :2], np.array([[1, 0], [0.5, 1]])
EVENTS = 0.02 * normals(4000) + 30 * (np.arange(4000) % 1000 == 500)
NO_GLITCHES = {
    "a pause": (TWO * np.c_[np.arange(4000) // 1000 != 1, np.ones(4000)], OWN_SENSOR),
    "plateaus": (np.c_[np.clip(2 * np.sin(np.arange(4000) / 40), -1, 1), S[:, 0]], OWN_SENSOR),
    "rare events": (np.c_[TWO, EVENTS], [[1, 0.5, 0.02], [0.4, 1, 0.03], [0.3, 0.3, 1]]),
}


@pytest.mark.parametrize(("s", "mixing"), NO_GLITCHES.values(), ids=NO_GLITCHES)
def test_what_one_source_explains_is_no_glitch(s, mixing):
    fit = cj.SourceSeparation(len(mixing), echoes=False).find_map(x := s @ np.transpose(mixing))
    assert not any("dropouts" in note for note in fit.notes)
    for sources in (fit.sources, fit.transform(x)):
        assert abs(matches(s, sources)[1]).min() > 0.99


def test_a_dropout_far_from_a_channels_level_is_one_even_if_it_hears_one_source():
    x = TWO @ OWN_SENSOR.T + 50 + 0.002 * normals(4000, 2)
    x[1000:1100, 0] = 0
    assert abs(cj.SourceSeparation(2, echoes=False).find_map(x).sources[1000:1100]).max() < 10


def test_digital_silence_is_no_dropout_beside_a_coarse_channel():
    x = np.round(X[:, :3] * [100, 100, 0.4])
    x[1000:1500] = 0
    assert not MODEL.find_map(x).sources[1000:1500].any()


def test_coloured_noise_is_not_counted():
    noise = signal.lfilter([0.05], [1, -0.95], normals(4000, 6), axis=0)
    assert COUNTER.find_map(X + noise).n_sources == 3


def test_an_average_reference_in_float32_lowers_the_rank():
    x = (X + 3000 * normals(6)).astype("f4")
    x -= x.mean(1, keepdims=True)
    with pytest.raises(ValueError, match="X has rank 5"):
        cj.SourceSeparation(6).find_map(x)
    assert not MODEL.find_map((X + 3000).astype("f4"))._separator.sensors.deficiency


TOO_MANY = {
    "mixing": np.ones((6, 65)),
    "its matrix prior": cj.MatrixNormal(np.ones((6, 65)), np.eye(6), np.eye(65)),
    "its vector prior": cj.MultivariateNormal(np.ones(6 * 65), np.eye(6 * 65)),
}


@pytest.mark.parametrize("mixing", TOO_MANY.values(), ids=TOO_MANY)
def test_the_limit_of_sources_holds_however_their_number_is_given(mixing):
    with pytest.raises(ValueError, match="mixing is for 65 sources, but there can be 1 to 64"):
        cj.SourceSeparation(mixing=mixing).find_map(X)


def test_the_limit_holds_for_a_joint_prior_and_in_a_simulation():
    prior = cj.MatrixNormalInverseWishart(np.ones((66, 6)), np.eye(66), 9, np.eye(6))
    model = cj.SourceSeparation(sources=cj.GaussianSources(cov=np.eye(65)), prior=prior)
    for call in (lambda: model.sample(X), lambda: model.simulate(10)):
        with pytest.raises(ValueError, match="prior is for 65 sources"):
            call()
