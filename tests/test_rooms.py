"""What the room model gives to users, on real voices in simulated rooms and on live recordings."""

import pickle

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

import conjugant as cj
from checks import assert_close
from conjugant.sklearn import BayesianICA
from rooms import BEARINGS, RATE, dry_voices, heard, order_of, party, snr
from signals import record, voices
from simulated_room import SPEED_OF_SOUND, around_centre

X, IMAGES = party()
TRUTH = IMAGES[:, 0]


@pytest.fixture(scope="module")
def fit():
    return cj.SourceSeparation(2).find_map(X)


@pytest.fixture(scope="module")
def draws():
    return cj.SourceSeparation(2).sample(X, rng=0)


@pytest.mark.parametrize(
    ("talkers", "microphones", "least"),
    [
        (1, 2, 25),
        (2, 2, 13),
        (3, 2, 4),
        (3, 3, 11),
        (3, 4, 11),
        (2, 5, 15),
        (3, 6, 11),
        (3, 16, 11),
    ],
)
def test_talkers_are_counted_and_come_out_as_microphone_0_hears_them(talkers, microphones, least):
    x, images = party(talkers, microphones)
    found = cj.SourceSeparation().find_map(x)
    assert found.echoes
    assert found.n_sources == talkers == 1 + np.argmax(list(found.n_sources_scores.values()))
    assert snr(images[:, 0], found.sources) > least


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100])
@pytest.mark.parametrize("is_told", [True, False])
def test_any_sample_rate(rate, is_told):
    x, images = party(2, 3, rate)
    found = cj.SourceSeparation(2, rate=rate if is_told else None).find_map(x)
    assert snr(images[:, 0], found.sources) > (14 if is_told else 11)


def test_the_parameters_are_the_levels_and_delays(fit, draws):
    microphones, talkers = around_centre([0, 120, 240], 0.05), around_centre(BEARINGS[:2], 1.2)
    paths = np.linalg.norm(microphones[:, None] - talkers, axis=2) / SPEED_OF_SOUND * RATE
    order = order_of(TRUTH, fit.sources)
    assert abs(fit["delay"][:, order] - (paths - paths[0])).max() < 0.4
    assert abs(fit["level"][:, order] / IMAGES.std(0) - 1).max() < 0.2
    assert draws["level"].shape == (2, 40, 3, 2)
    levels = draws["level"].mean((0, 1))[:, order_of(TRUTH, draws.sources)]
    assert abs(levels / IMAGES.std(0) - 1).max() < 0.1
    noise = np.std(X - IMAGES.sum(2))
    assert np.all(abs(np.log(draws["noise_level"].mean((0, 1)) / noise)) < 1)
    assert "level[2, 1]" in fit.summary().names
    assert "room model" in str(draws.summary())
    assert not hasattr(fit, "unmixing")


def test_the_posterior_mean_is_as_good_and_its_band_covers(fit, draws):
    assert draws.problems == ()
    assert snr(TRUTH, draws.sources) > snr(TRUTH, fit.sources) - 0.2
    order = order_of(TRUTH, draws.sources)
    is_inside = abs(draws.sources[:, order] - TRUTH) < 1.645 * draws.sources_sd[:, order]
    assert 0.8 < is_inside.mean() < 0.98


def test_chains_that_are_too_short_are_reported():
    with pytest.warns(cj.ConvergenceWarning, match="source 0: R-hat"):
        cj.SourceSeparation(2).sample(X, draws=1, rng=0)


def test_new_speech_from_the_same_places_keeps_its_outputs(fit):
    x, images = heard(dry_voices()[::-1, [2, 0]], 3)
    sources = fit.transform(x)
    assert snr(images[:, 0], sources) > 12
    assert np.array_equal(order_of(images[:, 0], sources), order_of(TRUTH, fit.sources))
    assert snr(fit.sources, fit.transform(X)) > 20


@pytest.mark.parametrize("n", [0, 1, 7, 1000])
def test_transform_takes_any_length(fit, n):
    sources = fit.transform(X[20_000 : 20_000 + n])
    assert sources.shape == (n, 2)
    assert np.isfinite(sources).all()


@pytest.mark.parametrize("microphones", [3, 7])
def test_a_talker_is_removed_from_every_microphone(microphones):
    x, images = party(2, microphones)
    table = pd.DataFrame(x + 5, columns=[f"mic {i}" for i in range(microphones)])
    found = cj.SourceSeparation(2).find_map(table)
    first = order_of(images[:, 0], found.sources)[0]
    cleaned = found.remove_sources(table.iloc[:, ::-1], first)[table.columns].to_numpy() - 5
    assert np.all(np.std(cleaned - images[..., 1], axis=0) < 0.2 * images[..., 1].std(0))
    assert "level[mic 2, 0]" in found.summary().names


def test_results_pickle(fit, draws):
    for result in (fit, draws):
        copy = pickle.loads(pickle.dumps(result))
        assert copy.echoes
        assert np.array_equal(copy["level"], result["level"])
        assert np.array_equal(copy.transform(X[:9000]), result.transform(X[:9000]))


def test_threads_do_not_change_the_result():
    found = []
    for threads in (1, 3):
        cj.set_num_threads(threads)
        found.append(cj.SourceSeparation().sample(X[:24_000], rng=0))
    assert np.array_equal(found[0].sources, found[1].sources)
    assert np.array_equal(found[0].sources_sd, found[1].sources_sd)
    assert np.array_equal(found[0]["level"], found[1]["level"])


def test_sampling_shows_progress(capsys):
    cj.SourceSeparation(2).sample(X[:24_000], progress=True, rng=0)
    assert "100/100" in capsys.readouterr().err


def test_a_delay_of_one_sample_is_noticed():
    s = dry_voices()[:, :2]
    found = cj.SourceSeparation(2).find_map(s + 0.6 * np.roll(s[:, ::-1], 1, axis=0))
    assert found.echoes
    assert snr(np.c_[s[:, 0], 0.6 * np.roll(s[:, 1], 1)], found.sources) > 12


@pytest.mark.parametrize("rate", [None, 8000])
@pytest.mark.parametrize(("sensors", "noise"), [(2, 40), (3, 0), (6, np.inf)])
def test_instantaneous_speech_keeps_its_model_and_its_result(sensors, noise, rate):
    x = record(voices(20_000)[:, :2], sensors, noise)
    found = cj.SourceSeparation(2, rate=rate).find_map(x)
    assert not found.echoes
    assert_close(found.sources, cj.SourceSeparation(2, echoes=False).find_map(x).sources, 0)


@pytest.mark.parametrize("faster", [2, 4])
@pytest.mark.parametrize("name", ["daisy_foetal_ecg", "eeglab_eeg_30s"])
def test_ecg_and_eeg_keep_their_model_at_any_length(name, faster, data_folder):
    x = np.loadtxt(data_folder / f"{name}.csv", delimiter=",", skiprows=1)[:, 1:7]
    x = np.tile(resample_poly(x, faster, 1), (3, 1))
    assert not cj.SourceSeparation(2).find_map(x).echoes


def test_what_belongs_to_the_instantaneous_model_keeps_it():
    short = X[:24_000]
    assert not cj.SourceSeparation(2, echoes=False).find_map(short).echoes
    assert not BayesianICA(2, random_state=0).fit(short).result_.echoes
    with pytest.warns(UserWarning, match="show echoes.*it takes no noise="):
        assert not cj.SourceSeparation(2, noise="diagonal").find_map(short).echoes


def test_the_live_recording_is_separated(data_folder):
    images = [soundfile.read(data_folder / f"rooms/sisec_live_voice_{k}.wav")[0] for k in (1, 4)]
    found = cj.SourceSeparation().find_map(sum(images))
    assert found.n_sources == 2
    assert snr(np.column_stack([image[:, 0] for image in images]), found.sources) > 12
