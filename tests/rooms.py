"""The example's three real voices in a simulated room, and the score of their separation."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment
from scipy.signal import resample_poly

from simulated_room import around_centre, images

RATE = 16_000
BEARINGS = (20, 140, 250)


@cache
def dry_voices(rate=RATE):
    paths = sorted(Path(__file__).parents[1].glob("examples/voices/*.wav"))
    voices = np.column_stack([resample_poly(soundfile.read(path)[0], rate, RATE) for path in paths])
    return (voices - voices.mean(0)) / voices.std(0)


def heard(voices, microphones, rate=RATE, reverberation=0.25):
    """A recording with noise 30 dB down, and the images (n, microphones, voices)."""
    array = around_centre(np.arange(microphones) * 360 / microphones, 0.05)
    talkers = around_centre(BEARINGS[: voices.shape[1]], 1.2)
    each = images(voices, talkers, array, reverberation, rate)
    x = each.sum(2)
    return x + 0.03 * x.std() * np.random.default_rng(0).normal(size=x.shape), each


@cache
def party(talkers=2, microphones=3, rate=RATE):
    """As `heard`, of 3.5 s in which all talk at once. The arrays are shared."""
    return heard(dry_voices(rate)[:, :talkers], microphones, rate)


def order_of(truth, estimate):
    """For each true source, its column in the estimate."""
    return linear_sum_assignment(-truth.T @ estimate)[1]


def snr(truth, estimate):
    """Of the worst source, in dB. Unlike SI-SDR, it holds the estimate to the truth's scale."""
    errors = estimate[:, order_of(truth, estimate)] - truth
    return 10 * np.log10(np.square(truth).sum(0) / np.square(errors).sum(0)).min()
