"""Microphones and recordings as users really have them."""

import tracemalloc

import numpy as np
import pytest

import conjugant as cj
from checks import assert_close, normals
from rooms import BEARINGS, RATE, dry_voices, heard, order_of, party, snr
from simulated_room import around_centre, response

X, IMAGES = party()
TRUTH = IMAGES[:, 0]
MODEL = cj.SourceSeparation(2, rate=RATE)


@pytest.fixture(scope="module")
def clean():
    return MODEL.find_map(X)


@pytest.mark.parametrize("gains", [[1e8, 1, 1e-8], [1e-150] * 3, [1, -1, 1], [-2, 1, 1]], ids=str)
def test_gains_offsets_and_inverted_microphones_change_nothing_else(clean, gains):
    moved = MODEL.find_map((X + 100) * gains)
    assert_close(moved.sources / gains[0], clean.sources, 1e-6)


def test_integer_audio_is_read_as_numbers():
    audio = np.round(X * 32000 / abs(X).max()).astype(">i2")
    assert np.array_equal(MODEL.find_map(audio).sources, MODEL.find_map(audio / 1.0).sources)


def test_digital_silence_changes_nothing_else(clean):
    gap = np.zeros((30_000, 3))
    x = np.r_[gap, X[:20_000], gap, X[20_000:]]
    audible = x.any(1)
    padded = MODEL.find_map(x)
    assert_close(padded.sources[audible], clean.sources, 1e-6)
    assert not padded.sources[~audible].any()
    assert not clean.transform(gap).any()


def test_a_long_pause_does_little_harm():
    pause = 0.03 * X.std() * normals(150_000, 3)
    found = cj.SourceSeparation(rate=RATE).find_map(np.r_[pause, X])
    assert found.n_sources == 2
    assert snr(TRUTH, found.sources[-len(X) :]) > 13


TIME = np.arange(len(X))
BROKEN = {
    "is constant": np.zeros(len(X)),
    "shares no sound": normals(len(X)) + 3 * np.sin(2 * np.pi * 50 / RATE * TIME),
    "is dead for part": X[:, 1] * (TIME < 30_000),
}


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize("place", [0, 3])
def test_a_broken_microphone_is_named_and_set_aside(clean, fault, place):
    with pytest.warns(UserWarning, match=f"channel {place} {fault}"):
        found = MODEL.find_map(np.insert(X, place, BROKEN[fault], axis=1))
    assert_close(found.sources, clean.sources, 1e-6)


@pytest.mark.parametrize(
    ("second", "message"),
    [*((v, k) for k, v in list(BROKEN.items())[:2]), (X[:, 0], "is a linear combination")],
)
def test_one_working_microphone_is_refused(second, message):
    with pytest.raises(ValueError, match=f"two working microphones, but .*channel 1 {message}"):
        MODEL.find_map(np.c_[X[:, 0], second])


def test_without_a_rate_a_lone_working_microphone_is_noted():
    found = cj.SourceSeparation(2).find_map(np.c_[X[:, 0], BROKEN["shares no sound"]])
    assert "channel 1 shares no sound" in found.notes[1]


def test_a_copied_channel_follows_its_original(clean):
    with pytest.warns(UserWarning, match="channel 3 is a linear combination"):
        found = MODEL.find_map(x := np.c_[X, 2 * X[:, 1]])
    assert_close(found.sources, clean.sources, 1e-6)
    cleaned = found.remove_sources(x, 0)
    assert_close(cleaned[:, 3], 2 * cleaned[:, 1], 1e-6)


def test_a_microphone_that_dies_later_is_named_and_left_out(clean):
    x = X.copy()
    x[20_000:, 2] = 0
    with pytest.warns(UserWarning, match="between 0 and 4 s, channel 2 is dead for part"):
        assert snr(TRUTH, clean.transform(x)) > 12
    with pytest.warns(UserWarning, match="channel 1 is dead for part"):
        MODEL.find_map(x[:, ::2])


def test_a_stand_in_for_the_first_microphone_keeps_its_level_and_polarity():
    x = X * [1, -10, 1]
    found = MODEL.find_map(x)
    x[:, 0] = x[:, 0].std() * normals(len(x))
    with pytest.warns(UserWarning, match="channel 0 shares no sound.*channel 1 stands in"):
        sources = found.transform(x)
    assert snr(IMAGES[:, 1] * X[:, 0].std() / X[:, 1].std(), sources) > 12


def test_a_microphone_that_was_set_aside_is_not_cleaned_in_silence():
    with pytest.warns(UserWarning, match="channel 3 is dead"):
        found = MODEL.find_map(x := np.c_[X, BROKEN["is dead for part"]])
    with pytest.warns(UserWarning, match="set channel 3 aside"):
        assert np.array_equal(found.remove_sources(x, 0)[:, 3], x[:, 3])


def test_clipping_is_named():
    limit = np.quantile(abs(X), 0.99)
    with pytest.warns(UserWarning, match="channel 0 is clipped"):
        assert snr(TRUTH, MODEL.find_map(X.clip(-limit, limit)).sources) > 10


def test_talkers_without_a_direct_path():
    from scipy.signal import fftconvolve

    images = []
    for voice, place in zip(dry_voices().T, around_centre(BEARINGS[:2], 1.2), strict=False):
        taps = response(place, around_centre([0, 120, 240], 0.05), 0.25, RATE)[100:]
        images.append(fftconvolve(voice[:, None], taps, axes=0)[: len(voice)])
    truth = np.column_stack([image[:, 0] for image in images])
    assert snr(truth, MODEL.find_map(sum(images)).sources) > 10


@pytest.mark.parametrize("n", [4000, 4801, 16_000])
@pytest.mark.parametrize("count", [1, 8, None])
def test_a_short_clip_is_explained(n, count):
    x = X[8000 : 8000 + n]
    found = cj.SourceSeparation(count, echoes=True).find_map(x)
    assert np.std(x[:, 0] - found.sources.sum(1)) < 0.3 * x[:, 0].std()


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"echoes": True}, X[:, :1], "takes 2 to 16 microphones, and X has 1"),
        ({"echoes": True}, normals(9000, 17), "takes 2 to 16 microphones, and X has 17"),
        ({"echoes": True}, X[:3000], "has 0.188 s of sound"),
        ({"echoes": True}, 0 * X, "every channel of X is constant"),
        ({"echoes": True, "n_sources": 9}, X, "at most 8 sources"),
        ({"echoes": True, "mean": np.zeros(3)}, X, "takes no mean="),
        ({"echoes": "yes"}, X, "echoes must be True, False or None"),
        ({"rate": -1}, X, "rate must be positive"),
        ({"rate": [8000, 16_000]}, X, "rate must be one number"),
    ],
)
def test_what_the_room_model_cannot_take_is_named(options, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cj.SourceSeparation(**options).find_map(x)


def test_draws_that_would_not_fit_are_refused():
    with pytest.raises(ValueError, match="GiB of memory"):
        MODEL.sample(X, draws=10**12)


@pytest.fixture(scope="module")
def meeting():
    """Three minutes at 8 kHz. Two talk in turns or at once, and the third only briefly, late."""
    rng, dry = np.random.default_rng(0), dry_voices(8000)
    talks = np.c_[rng.random((52, 2)) < 0.6, np.isin(np.arange(52), [44, 45])]
    turns = [np.roll(dry, rng.integers(len(dry), size=1), axis=0) * who for who in talks]
    for turn in turns:  # so that the voices never meet in the same way twice
        turn[:, 1] = np.roll(turn[:, 1], rng.integers(len(dry)))
    x, images = heard(np.concatenate(turns), 3, 8000)
    return x.astype("f4"), images[:, 0], talks


def assert_each_keeps_its_output(meeting, sources):
    _, truth, talks = meeting
    errors = sources[:, order_of(truth, sources)] - truth
    wrong, spoken = (np.square(a).reshape(len(talks), -1, 3).sum(1) for a in (errors, truth))
    assert np.all(wrong[talks] < 0.25 * spoken[talks])
    assert np.all(wrong[~talks] < 0.1 * spoken[talks].mean())


def test_in_a_long_recording_each_talker_keeps_one_output(meeting, capsys):
    found = cj.SourceSeparation(rate=8000).find_map(meeting[0], progress=True)
    assert found.n_sources == 3
    assert_each_keeps_its_output(meeting, found.sources)
    assert "182/182" in capsys.readouterr().err


@pytest.mark.any_level
def test_a_long_recording_is_sampled_in_blocks(meeting):
    with pytest.warns(cj.ConvergenceWarning):
        found = cj.SourceSeparation(3, rate=8000).sample(meeting[0], draws=2, warmup=2, rng=0)
    assert_each_keeps_its_output(meeting, found.sources)
    order = order_of(meeting[1], found.sources)
    assert (
        np.mean(abs(found.sources[:, order] - meeting[1]) < 1.645 * found.sources_sd[:, order])
        > 0.8
    )


@pytest.mark.any_level
def test_a_longer_recording_needs_no_more_room_than_its_result(meeting):
    def peak(x):
        tracemalloc.start()
        found = cj.SourceSeparation(2, rate=8000).find_map(x)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - found.sources.nbytes

    x = meeting[0][:, :2]
    assert peak(np.tile(x, (4, 1))) < 1.2 * peak(x)


def test_a_brief_fault_in_a_long_recording_costs_only_its_block(meeting):
    x = meeting[0].copy()
    x[30 * 8000 : 36 * 8000, 1] = 0
    with pytest.warns(UserWarning, match="between 22 and 46 s, channel 1 is dead"):
        found = cj.SourceSeparation(3, rate=8000).find_map(x)
    assert found["level"].all()
    assert snr(meeting[1][46 * 8000 :, :2], found.sources[46 * 8000 :]) > 14


def test_a_bad_value_late_in_a_long_recording_is_named(meeting):
    x = meeting[0].copy()
    x[1_234_567, 1] = np.nan
    with pytest.raises(ValueError, match="nan in row 1234567, column 1"):
        cj.SourceSeparation(rate=8000).find_map(x)
