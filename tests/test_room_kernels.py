"""The room model's kernels against dense algebra, and its sampler against the joint distribution.

Frequencies are independent under the sampler's priors, so each bin is one replicate.
"""

import numpy as np
import pytest

from checks import Z_LIMIT, assert_close, normals, z_of_change, z_of_mean
from conjugant import _core
from conjugant._core import Field, RoomPrior, RoomState
from conjugant.inference.schedule import Schedule
from conjugant.separation.rooms.frames import Frames

SIZES = range(2, 7)


def complex_normals(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def packed(matrices):
    reals = np.tril(matrices.real) + np.tril(matrices.imag, -1).mT
    return Field.of(reals.reshape(*reals.shape[:2], -1))


def unpacked(field):
    reals = field.values().reshape(field.bins, field.rows, *[round(field.width**0.5)] * 2)
    below = np.tril(reals, -1) + 1j * np.triu(reals, 1).mT
    return below + below.conj().mT + reals * np.eye(reals.shape[-1])


def as_spectra(x):
    """From complex (bins, frames, channels)."""
    return Field.of(np.ascontiguousarray(x).view(float))


def covariances(rng, bins, classes, p):
    roots = complex_normals(rng, bins, classes, p, p + 2)
    return roots @ roots.conj().mT / (p + 2)


def recording(rng, r, v):
    """x (bins, frames, p), and each class's signal. v is (bins, frames, classes)."""
    white = complex_normals(rng, *v.shape, r.shape[-1])
    signals = np.einsum("fkij,ftkj,ftk->ftki", np.linalg.cholesky(r), white, np.sqrt(v))
    return signals.sum(2), signals


@pytest.mark.parametrize("n", [1, 23, 24, 25, 100_001])
@pytest.mark.parametrize("hop", [8, 10, 384])
def test_synthesis_undoes_analysis_at_any_length(n, hop):
    frames, x = Frames(hop, 16_000), normals(3, n)
    assert_close(frames.synthesise(frames.analyse(x), n), x)


def test_a_frame_is_the_windowed_fourier_sum_and_spreads_back_over_its_own_samples():
    frames, x, j = Frames(8, 16_000), normals(2, 80), np.arange(24)
    window = np.sin(np.pi * (j + 0.5) / 24) ** 2 / 3
    expected = x[:, 16:40] * window @ np.exp(-2j * np.pi * np.outer(j, np.arange(13)) / 24)
    assert abs(frames.analyse(x).read_spectra(4, 1)[:, 0] - expected).max() < 1e-13
    assert frames.times(5)[4] == 28
    assert_close(
        frames.spread_over_time(np.eye(12)[:, [4]], 80)[0], np.pad(8 * window**2, (16, 40))
    )


@pytest.mark.parametrize("p", SIZES)
def test_the_images_are_the_wiener_filter(p):
    rng = np.random.default_rng(p)
    r, v = covariances(rng, 13, 4, p), rng.lognormal(size=(13, 5, 4))
    x = recording(rng, r, v)[0]
    floor = 1e-7 * np.square(abs(x)).sum(2).mean(1)[:, None, None, None] * np.eye(p)
    z = np.linalg.solve(np.einsum("ftk,fkij->ftij", v, r) + floor, x[..., None])[..., 0]
    state = RoomState(packed(r), Field.of(v))
    weighted = _core.precision_weighted(_core.Sound(as_spectra(x), 0), state)
    for i in range(p):
        expected = np.einsum("ftk,fkj,ftj->ftk", v, r[:, :, i], z)[..., :3]
        assert_close(_core.images(state, weighted, i).values(), expected.copy().view(float), 1e-10)


@pytest.mark.parametrize("p", SIZES)
def test_the_shares_are_those_of_the_angular_gaussians(p):
    rng = np.random.default_rng(p)
    r, x, weights = covariances(rng, 11, 3, p), complex_normals(rng, 11, 6, p), rng.random((6, 3))
    forms = np.einsum("fti,fkij,ftj->ftk", x.conj(), np.linalg.inv(r), x).real
    densities = weights * forms**-p / np.linalg.det(r).real[:, None]
    only = _core.MixturePass(half_powers=2 * p, reach=0, on_onsets=False)
    plan = _core.MixturePlan(passes=[only], prior_frames=None)
    found = _core.fit_mixture(_core.Sound(as_spectra(x), 0), packed(r), weights, plan)
    assert_close(found.shares.values(), densities / densities.sum(2, keepdims=True), 1e-10)


SHAPE, PRIOR_FRAMES, FRAMES = 2.0, 3.0, 4


def from_the_prior(rng, p, bins):
    """The priors' centres, and a draw of R and v for two sources and the noise."""
    psi, mu = covariances(rng, 1, 3, p).repeat(bins, 0), rng.lognormal(size=(FRAMES, 3))
    roots = np.linalg.cholesky(np.linalg.inv(PRIOR_FRAMES * psi))
    columns = roots @ complex_normals(rng, bins, 3, p, p + int(PRIOR_FRAMES))
    v = SHAPE * mu / rng.gamma(SHAPE, size=(bins, FRAMES, 3))
    v[..., -1] = mu[:, -1]
    return (
        RoomState(packed(psi), Field.repeating(bins, mu)),
        np.linalg.inv(columns @ columns.conj().mT),
        v,
    )


def change_by_sweeps(p, shape=SHAPE, frames=PRIOR_FRAMES):
    rng = np.random.default_rng(p)
    centres, r, v = from_the_prior(rng, p, 6001)
    x = recording(rng, r, v)[0]

    def quantities(r, v):
        """The parameters, and functions that tie them to each other and to the data."""
        total = np.einsum("ftk,fkij->ftij", v, r)
        fit = np.einsum("fti,ftij,ftj->ft", x.conj(), np.linalg.inv(total), x).real
        entries = np.ascontiguousarray(r[:, :, [0, -1, -1], [0, 0, -1]]).view(float)[..., :5]
        parts = v[:, [0, -1], :2], np.delete(entries, 1, 2), np.linalg.slogdet(r)[1], fit
        return np.column_stack([part.reshape(len(x), -1) for part in parts])

    prior, start = RoomPrior(shape=shape, frames=frames), RoomState(packed(r), Field.of(v))
    end = _core.sample_room(
        as_spectra(x), centres, start, prior, Schedule(1, 1, 0, 12, False, rng)
    ).last
    return z_of_change(quantities(r, v), quantities(unpacked(end.covariances), end.powers.values()))


@pytest.mark.parametrize("p", SIZES)
def test_sweeps_keep_the_joint_distribution_and_planted_errors_do_not(p):
    assert change_by_sweeps(p) < Z_LIMIT
    assert change_by_sweeps(p, shape=SHAPE + 1) > Z_LIMIT
    assert change_by_sweeps(p, frames=PRIOR_FRAMES + 1) > Z_LIMIT


def test_the_sources_moments_and_energies_are_calibrated():
    """Averaged over the prior, the posterior variance is the mean squared error."""
    rng, gaps = np.random.default_rng(0), []
    for _ in range(60):
        centres, r, v = from_the_prior(rng, 3, 101)
        x, signals = recording(rng, r, v)
        prior, schedule = (
            RoomPrior(shape=SHAPE, frames=PRIOR_FRAMES),
            Schedule(300, 2, 100, 1, False, rng),
        )
        found = _core.sample_room(as_spectra(x), centres, centres, prior, schedule)
        errors = found.means.values().view(complex) - signals[:, :, :2, 0]
        energies = np.square(abs(signals)).sum((0, 1)).T.ravel()
        gaps.append(
            np.r_[
                np.ravel(np.square(abs(errors)).sum(0) / found.variances),
                energies / found.energies.mean(1),
            ]
        )
    assert z_of_mean(np.array(gaps), 1) < Z_LIMIT
    assert z_of_mean(np.array(gaps) * 1.1, 1) > Z_LIMIT


def test_records_name_a_wrong_field():
    prior = RoomPrior(shape=1.0, frames=2.0)
    assert (prior.replace(frames=3.0).frames, prior.frames) == (3, 2)
    for given, message in [
        ({"shape": 1.0}, "frames is missing"),
        ({"shape": 1.0, "frames": 2.0, "df": 3}, "no field df"),
        ({"shape": "1", "frames": 2.0}, "shape has the wrong type"),
    ]:
        with pytest.raises(TypeError, match=message):
            RoomPrior(**given)
