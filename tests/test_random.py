import numpy as np
import pytest

import conjugant as cj
from checks import Z_LIMIT, z_of_mean, z_of_uniform
from conjugant import _core


def pack(*words):
    return [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=True)]


@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_published_answers(counter, key, block):
    assert list(_core.philox(*pack(*key), *pack(*counter))) == pack(*block)


def test_normal_draws_are_right_in_the_tails_and_independent():
    z = cj.MultivariateNormal(np.zeros(4), np.eye(4)).sample(1_000_000, rng=0)
    assert z_of_uniform(cj.Normal(0, sd=1).cdf(z)) < Z_LIMIT
    assert z_of_mean(abs(z) > 4, 6.334248366623973e-05) < Z_LIMIT
    for other in (np.roll(z, 1, axis=0), np.roll(z, 1, axis=1)):
        assert z_of_mean(z * other, 0) < Z_LIMIT
        assert z_of_mean((z * other) ** 2, 1) < Z_LIMIT


@pytest.mark.parametrize("shape", [0.05, 0.999, 1.0, 1.5, 30.0, 2e5, 1e14])
def test_gamma_draws_at_every_shape(shape):
    d = cj.Gamma(shape, rate=1)
    assert z_of_uniform(d.cdf(d.sample(200_000, rng=1))) < Z_LIMIT


def test_seeds_are_taken_as_numpy_takes_them():
    d, generator = cj.Normal(0, sd=1), np.random.default_rng(5)
    first = d.sample(3, rng=generator)
    for seed in (5, np.random.SeedSequence(5), np.random.PCG64(5)):
        np.testing.assert_array_equal(d.sample(3, rng=seed), first)
    assert not np.isin(d.sample(3, rng=generator), first).any()
    assert d.sample() != d.sample()
