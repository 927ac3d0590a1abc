"""What source separation gives to users, on simulated mixtures and real signals."""

import pickle

import numpy as np
import pytest
from scipy.signal import find_peaks, lfilter, sawtooth

import conjugant as cj
from checks import assert_close, normals
from conjugant import _core
from conjugant.separation.instantaneous import tiled
from signals import MIXING, best_linear, matches, record, si_sdr, voices

pytestmark = pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")
SHORT = {"draws": 60, "warmup": 60, "chains": 2, "rng": 0}


@pytest.fixture(scope="module")
def party():
    x = record(voices(), 6, 15) + 3
    return x, cj.SourceSeparation(3).sample(x, rng=0)


@pytest.mark.parametrize("n", [1, 2, 7, 100, 257, 383, 384])
def test_the_transforms_are_orthonormal_at_any_length(n):
    k, t = np.ogrid[:n, :n]
    dct = np.sqrt(np.where(k, 2, 1) / n) * np.cos(np.pi * k * (2 * t + 1) / (2 * n))
    assert_close(_core.cosine_transform(np.eye(n), 2 * n, False), dct)
    for frame in (2, 6, 82, 256):
        basis = _core.cosine_transform(np.eye(n), frame, False)
        assert_close(basis @ basis.T, np.eye(n))
        assert_close(_core.cosine_transform(np.eye(n), frame, True), basis.T)


def test_an_inner_frame_is_the_sine_window_mdct():
    k, t = np.ogrid[:8, :16]
    atoms = np.sin(np.pi * (t + 0.5) / 16) * np.cos(np.pi * (k + 0.5) * (t - 4 + 0.5) / 8) / 2
    assert_close(_core.cosine_transform(np.eye(40), 8, False)[16:24, 12:28], atoms)


def test_speech_beats_every_linear_filter(party):
    x, fit = party
    assert si_sdr(voices(), fit.sources) > best_linear(voices(), x) + 2
    assert fit.source_prior.basis == "mdct"
    assert fit.problems == ()
    assert fit.ess()["mixing"].min() > 0.1 * 4000


def test_the_parameters_are_found_in_the_documented_order_sign_and_scale(party):
    x, fit = party
    order, correlations = matches(voices(), fit.sources)
    mixing = fit["mixing"].mean((0, 1))
    assert fit["mixing"].shape == (4, 1000, 6, 3)
    assert abs(mixing[:, order] * np.sign(correlations) - MIXING).max() < 0.03
    assert abs(fit["mean"].mean((0, 1)) - 3).max() < 0.05
    noise = np.var(x - voices() @ MIXING.T, axis=0)
    assert abs(fit["noise_cov"].mean((0, 1)).diagonal() / noise - 1).max() < 0.15
    standardised = mixing / x.std(0)[:, None]
    assert np.all(np.diff(np.square(standardised).sum(0)) < 0)
    assert np.all(standardised.max(0) > -standardised.min(0))
    assert_close(np.mean(fit.sources**2 + fit.sources_sd**2, axis=0), np.ones(3), 5e-3)


def test_sources_sd_is_the_size_of_the_errors(party):
    _, fit = party
    order, correlations = matches(voices(), fit.sources)
    errors = (fit.sources[:, order] * np.sign(correlations) - voices()) / fit.sources_sd[:, order]
    assert 0.85 < errors.std() < 1.15


def test_new_data_and_artefacts(party):
    _, fit = party
    later = voices(16000)[8000:]
    x = record(later, 6, 15, seed=1) + 3
    assert_close(fit.unmixing @ fit["mixing"].mean((0, 1)), np.eye(3), 1e-9)
    assert si_sdr(later, fit.transform(x)) > si_sdr(later, x @ fit.unmixing.T) + 2
    cleaned = fit.remove_sources(x, [matches(voices(), fit.sources)[0][0]])
    shares = np.linalg.lstsq(later, cleaned - 3)[0].T
    assert abs(shares - MIXING * [0, 1, 1]).max() < 0.06


def test_results_pickle(party):
    x, fit = party
    for result in (fit, cj.SourceSeparation(3).find_map(x)):
        copy = pickle.loads(pickle.dumps(result))
        assert np.array_equal(copy.sources, result.sources)
        assert np.array_equal(copy["mixing"], result["mixing"])
        assert np.array_equal(copy.transform(x[:500]), result.transform(x[:500]))


@pytest.mark.parametrize(("sensors", "snr"), [(3, 10), (3, 40), (6, 15)])
def test_find_map_is_close_to_a_long_chain_and_keeps_its_noise(sensors, snr):
    x, model = record(voices(), sensors, snr), cj.SourceSeparation(3, noise="diagonal")
    quick, fit = model.find_map(x), model.sample(x, **SHORT)
    assert si_sdr(voices(), quick.sources) > si_sdr(voices(), fit.sources) - 0.7
    assert np.all(quick["noise_cov"].diagonal() > 0.02 * x.var(0) * 10 ** (-snr / 10))
    assert "25 sweeps" in quick.method


def test_three_voices_on_two_sensors():
    x = record(voices(), 2, 30)
    fit = cj.SourceSeparation(3).sample(x, **SHORT)
    assert si_sdr(voices(), fit.sources) > best_linear(voices(), x) + 2


TIME, RNG = np.linspace(0, 8, 2000), np.random.default_rng(3)
WAVES = np.c_[np.sin(2 * TIME), np.sign(np.sin(3 * TIME)), sawtooth(2 * np.pi * TIME)]
OTHERS = {
    "uniform": (RNG.uniform(-1, 1, (2000, 3)), cj.MixtureSources),
    "skewed": (RNG.gamma(2, size=(2000, 3)), cj.MixtureSources),
    "autoregressive": (
        np.column_stack([lfilter([1], [1, -a], RNG.normal(size=2000)) for a in (-0.7, 0.3, 0.9)]),
        cj.SparseSources,
    ),
    "waveforms": (
        WAVES + 0.2 * RNG.normal(size=(2000, 3)),
        cj.MixtureSources,
    ),
}


@pytest.mark.parametrize(("sources", "kind"), OTHERS.values(), ids=OTHERS)
def test_the_default_suits_other_sources_and_invents_no_noise(sources, kind):
    fit = cj.SourceSeparation(3).sample(record(sources, 3, np.inf), **SHORT)
    assert isinstance(fit.source_prior, kind)
    assert fit.noise == "none"
    assert si_sdr(sources, fit.sources) > 22


@pytest.mark.parametrize(("snr", "fewest", "most"), [(np.inf, 0, 3), (10, 24, 40)])
def test_the_noise_of_a_square_mixture_is_found_and_seldom_invented(snr, fewest, most):
    """The test's level is 1%, so 4 or more false alarms in 40 have a probability of 0.1%."""
    model, found = cj.SourceSeparation(3, sources=cj.MixtureSources()), 0
    for seed in range(40):
        sources = np.random.default_rng([1, seed]).exponential(size=(2000, 3))
        found += model.find_map(record(sources, 3, snr, seed)).noise != "none"
    assert fewest <= found <= most


def test_smooth_sources_are_seldom_taken_for_noise():
    model, found = cj.SourceSeparation(3, sources=cj.MixtureSources()), 0
    for rough in np.random.default_rng(1).normal(0, 0.2, (40, *WAVES.shape)):
        found += model.find_map(record(WAVES + rough, 3, np.inf)).noise != "none"
    assert found <= 6


@pytest.mark.parametrize("m", [1, 2, 3])
def test_the_number_of_sources_is_chosen(m):
    fit = cj.SourceSeparation().find_map(record(voices()[:, :m], 6, 20))
    assert fit.n_sources == m == max(fit.n_sources_scores, key=fit.n_sources_scores.get)


NOISES = {
    "isotropic": "isotropic",
    "full": "full",
    "known": 0.01 * np.eye(4),
    "diagonal prior": cj.InverseGamma(3, scale=0.02),
    "full prior": cj.InverseWishart(10, 0.05 * np.eye(4)),
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_every_noise_form_is_in_the_users_units(noise):
    x = voices() @ MIXING[:4].T + 0.1 * normals(8000, 4)
    fit = cj.SourceSeparation(3, noise=noise).sample(x, **SHORT)
    spare = np.linalg.svd(MIXING[:4])[0][:, 3]  # the direction that holds nothing but noise
    assert abs(spare @ fit["noise_cov"].mean((0, 1)) @ spare - 0.01) < 1e-3
    assert si_sdr(voices(), fit.sources) > best_linear(voices(), x)


def test_a_known_or_expected_mixing_matrix_sets_order_sign_and_scale():
    x, mixing = record(voices(), 4, 20), -5 * MIXING[:4]
    for belief in (mixing, cj.MatrixNormal(mixing, 0.01 * np.eye(4), np.eye(3))):
        fit = cj.SourceSeparation(mixing=belief, mean=np.zeros(4)).sample(x, **SHORT)
        assert np.std(fit.sources + voices() / 5) < 0.1 / 5
        assert_close(fit["mean"], np.zeros((2, 60, 4)))


def test_chains_in_different_modes_are_reported_and_never_averaged(monkeypatch):
    x, run = record(voices(), 6, 20), tiled.run

    def with_a_stray_chain(*arguments):
        first, *others = run(*arguments)
        if not others:
            return [first]
        turn = np.array([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]])
        loadings = np.concatenate([first.loadings[..., :1], first.loadings[..., 1:] @ turn], -1)
        return [first._replace(sources=first.sources @ turn, loadings=loadings), *others]

    monkeypatch.setattr(tiled, "run", with_a_stray_chain)
    with pytest.warns(cj.ConvergenceWarning, match="2 different modes"):
        fit = cj.SourceSeparation(3).sample(x, **SHORT | {"chains": 3})
    assert fit.modes == [[1, 2], [0]]
    assert si_sdr(voices(), fit.sources) > best_linear(voices(), x)
    assert_close(fit.summary().row("mixing[0, 0]")["mean"], fit["mixing"][1:, :, 0, 0].mean())


def test_threads_do_not_change_the_result():
    x, found = record(voices(3001), 4, 20), []
    for threads in (1, 3):
        cj.set_num_threads(threads)
        found.append(cj.SourceSeparation(3).sample(x, **SHORT).sources)
    assert np.array_equal(*found)


def test_a_long_run_shows_progress(capsys):
    cj.SourceSeparation(2).sample(record(voices(999)[:, :2], 3, 20), **SHORT, progress=True)
    assert "240/240" in capsys.readouterr().err


def test_the_foetal_heartbeat_is_found(data_folder):
    x = np.loadtxt(data_folder / "daisy_foetal_ecg.csv", delimiter=",", skiprows=1)[:, 1:]
    regular = []
    for source in abs(cj.SourceSeparation().sample(x, **SHORT).sources.T):
        beats = find_peaks(source, height=0.45 * source.max(), distance=60)[0]
        regular += [len(beats)] * int(np.std(np.diff(beats)) < 0.1 * np.mean(np.diff(beats)))
    assert {14, 22} <= set(regular)
