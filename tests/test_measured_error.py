"""The measure by which a source prior is chosen and the intervals are widened."""

import numpy as np
import pytest
from scipy.signal import lfilter, sawtooth

import conjugant as cj
from checks import assert_close, normals
from conjugant import _core
from conjugant.separation.instantaneous import stages, tiled, widening
from signals import MIXING, bursts, matches, record, si_sdr, voices

SHORT = {"draws": 100, "warmup": 60, "chains": 2}
ignores_convergence = pytest.mark.filterwarnings("ignore::conjugant.ConvergenceWarning")


def quick_fit(x, sources, steps=60):
    n, m = x.shape
    start = _core.NoiseFreeFit(unmixing=np.eye(m))
    return _core.fit_noise_free([x], [tiled.noise_free_model(n, sources, m)], [start], steps)[0]


@pytest.mark.parametrize("repeats", [1, 6], ids=["independent", "each row six times"])
@pytest.mark.parametrize("sources", [cj.SparseSources("time", 1), cj.MixtureSources(3)], ids=str)
def test_the_measured_error_is_the_real_one_even_where_the_likelihoods_is_not(sources, repeats):
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        fit = quick_fit(rng.laplace(size=(1500, 2)).repeat(repeats, 0), sources)
        error = fit.unmixing[0, 1] / fit.unmixing[0, 0]
        found.append([error**2, fit.errors.measured[0, 1], fit.errors.expected[0, 1]])
    real, measured, expected = np.mean(found, axis=0)
    assert 0.7 < measured / real < 1.5
    assert 0.7 < repeats * expected / real < 1.4


def test_the_noise_between_sources_and_its_bias_are_estimated():
    rng, shared = np.random.default_rng(0), 0.03
    noise = rng.multivariate_normal([0, 0], [[0.1, shared], [shared, 0.1]], 400_000)
    x = rng.laplace(size=noise.shape) * np.sqrt(0.45) + noise
    fit = quick_fit(x, cj.SparseSources("time", 1))
    errors = fit.errors
    assert abs(errors.noise[0, 1] - shared) < 0.15 * shared + 3 * errors.noise_variance[0, 1] ** 0.5
    bias = fit.unmixing[0, 1] + fit.unmixing[1, 0]
    assert abs(2 * errors.drift[0, 1] * shared / bias - 1) < 0.2


def test_a_floor_is_the_inverse_of_the_fisher_information():
    """That of Student's t with variance 1 is ν (ν + 1) / ((ν - 2)(ν + 3))."""
    x = np.random.default_rng(0).standard_t(5, (200_000, 2))
    floors = quick_fit(x, cj.SparseSources("time", 1)).errors.floors
    assert abs(floors * 30 / 24 - 1).max() < 0.02


def test_normal_sources_give_only_the_peaks_of_chance():
    prior = cj.SparseSources("time", 1)
    assert quick_fit(normals(4000, 2), prior).prominences.max() < 8
    assert quick_fit(normals(4000, 2) ** 3, prior).prominences.min() > 500


def test_the_cumulants_separate_flat_peaked_and_skewed_sources_alike():
    rng = np.random.default_rng(0)
    s = np.c_[rng.uniform(size=20_001), rng.laplace(size=20_001), rng.gamma(3, size=20_001)]
    x = (s - s.mean(0)) / s.std(0) @ np.linalg.qr(normals(3, 3))[0]
    rotation = _core.most_non_gaussian(x)
    assert_close(rotation @ rotation.T, np.eye(3))
    assert si_sdr(s, x @ rotation.T) > 27


def test_factor_analysis_recovers_the_noise_of_an_exact_covariance():
    loadings, noise = normals(9, 2), np.geomspace(1e-3, 3, 9)
    fit = _core.fit_factors(loadings @ loadings.T + np.diag(noise), 2, np.full(9, 0.1))
    assert abs(fit.noise / noise - 1).max() < 0.05
    assert abs(fit.filters[2:] @ loadings).max() < 0.01


def waves(rng):
    t = np.linspace(0, 8, 2000)[:, None] + rng.uniform(0, 100, 3)
    smooth = np.c_[np.sin(2 * t[:, 0]), np.sign(np.sin(3 * t[:, 1])), sawtooth(2 * np.pi * t[:, 2])]
    return smooth + 0.2 * rng.normal(size=t.shape)


def coverage(make, sensors, snr):
    """Of the mixing matrix's 90% intervals, over 12 recordings."""
    covered = []
    for seed in range(12):
        s = make(np.random.default_rng(seed))
        s = (s - s.mean(0)) / s.std(0)
        fit = cj.SourceSeparation(3).sample(record(s, sensors, snr, seed), **SHORT, rng=seed)
        order, correlations = matches(s, fit.sources)
        draws = fit["mixing"][..., order] * np.sign(correlations)
        low, high = np.quantile(draws, [0.05, 0.95], (0, 1))
        covered.append((low < MIXING[:sensors]) & (MIXING[:sensors] < high))
    return np.mean(covered)


def laplace(rng):
    return rng.laplace(size=(2000, 3))


def coloured(rng):
    return np.column_stack([lfilter([1], [1, -a], rng.normal(size=2000)) for a in (-0.7, 0.3, 0.9)])


@ignores_convergence
@pytest.mark.any_level
@pytest.mark.parametrize(
    ("make", "sensors", "snr"), [(waves, 3, 40), (laplace, 3, 10), (coloured, 6, 10)]
)
def test_the_intervals_cover(make, sensors, snr):
    assert 0.8 < coverage(make, sensors, snr) < 0.995


@ignores_convergence
@pytest.mark.any_level
def test_without_widening_they_do_not(monkeypatch):
    monkeypatch.setattr(widening, "_targets", lambda plan, fit, variances: variances)
    assert coverage(waves, 3, 40) < 0.7


@ignores_convergence
def test_the_widening_is_reported_and_reaches_the_mean_and_the_sources():
    s = waves(np.random.default_rng(0))
    smooth = cj.SourceSeparation(3).sample(x := record(s, 6, 40), **SHORT, rng=0)
    shuffled = cj.SourceSeparation(3).sample(
        np.random.default_rng(0).permutation(x), **SHORT, rng=0
    )
    assert smooth.widening > 2 > 1.5 > shuffled.widening >= 1
    assert f"widened {smooth.widening:.2f} times" in str(smooth.summary())
    assert smooth["mean"].std((0, 1)).min() > 4 * shuffled["mean"].std((0, 1)).min()
    assert smooth.sources_sd.mean() > 2 * shuffled.sources_sd.mean()


@ignores_convergence
def test_noise_that_a_square_mixture_cannot_show_is_averaged_over():
    s = laplace(np.random.default_rng(1))
    x = record(s, 3, 20)
    assert cj.SourceSeparation(3).find_map(x).noise == "none"
    variances = cj.SourceSeparation(3).sample(x, **SHORT, rng=0)["noise_cov"].diagonal(0, 2, 3)
    low, high = np.quantile(variances, [0.025, 0.975], (0, 1))
    truth = np.var(x - s @ MIXING[:3].T, axis=0)
    assert np.all((low > 0) & (low < truth) & (truth < high))


@ignores_convergence
def test_draws_of_the_noise_keep_to_what_one_spare_sensor_shows():
    x = record(laplace(np.random.default_rng(0)), 4, 25)
    spare = np.linalg.svd(MIXING[:4])[0][:, 3]
    variances = spare @ cj.SourceSeparation(3).sample(x, **SHORT, rng=0)["noise_cov"] @ spare
    assert abs(variances / np.var(x @ spare) - 1).max() < 0.2


RNG = np.random.default_rng(0)
DEFAULT_RUNS = {
    "flat": record(RNG.uniform(size=(1500, 3)), 3, 40),
    "flat, one sensor to spare": record(RNG.uniform(size=(1500, 3)), 4, 20),
    "speech, square": record(voices(4000), 3, 10),
    "bursts": record(bursts(RNG, 2000, 2), 5, 15),
}


@pytest.mark.any_level
@pytest.mark.parametrize(("name", "x"), DEFAULT_RUNS.items(), ids=DEFAULT_RUNS)
def test_a_default_run_converges(name, x):
    fit = cj.SourceSeparation(2 if name == "bursts" else 3).sample(x, rng=0)
    assert fit.problems == ()
    # The mean of white sources is known as well as that of the recording.
    ratios = fit["mean"].std((0, 1)) / (x.std(0) / np.sqrt(len(x)))
    assert name.startswith("speech") or np.all((ratios > 0.6) & (ratios < 1.8))


@pytest.mark.any_level
def test_only_a_default_run_goes_on(monkeypatch):
    monkeypatch.setattr(stages, "DRAWS", 200)
    x, model = (
        record(np.random.default_rng(0).uniform(size=(500, 2)), 4, 10),
        cj.SourceSeparation(2),
    )
    fit = model.sample(x, rng=0)
    assert fit["mixing"].shape[:2] == (4, 200)
    assert any("sweeps a draw" in note for note in fit.notes)
    with pytest.warns(cj.ConvergenceWarning):
        assert not any("sweeps a" in note for note in model.sample(x, thin=1, rng=0).notes)


@ignores_convergence
@pytest.mark.parametrize("noise", ["none", 0.01 * np.eye(2)], ids=["none", "known"])
def test_tied_modes_are_ranked_by_their_likelihood(monkeypatch, noise):
    s, run = bursts(np.random.default_rng(0), 2000, 2), tiled.run
    s /= s.std(0)

    def with_a_first_chain_held_astray(z, model, starts, schedule):
        if len(starts) < 2:
            return run(z, model, starts, schedule)
        loadings = starts[0].loadings @ [[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]]
        held = model.replace(loadings=model.loadings.replace(mean=loadings, mixing_is_known=True))
        astray = run(z, held, [starts[0].replace(loadings=loadings)], schedule)
        return astray + run(z, model, starts[1:], schedule)

    monkeypatch.setattr(tiled, "run", with_a_first_chain_held_astray)
    model = cj.SourceSeparation(2, sources=cj.SparseSources("time", 8), noise=noise)
    fit = model.sample(s @ MIXING[:2, :2].T + 0.1 * normals(2000, 2), **SHORT, rng=0)
    assert fit.modes == [[1], [0]]
    assert si_sdr(s, fit.sources) > 12
