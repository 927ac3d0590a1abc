"""The strongest separators of echoing recordings in pyroomacoustics and ssspy.

FastMNMF2 gains 0.8 dB from 100 iterations over its default 30. The others gain nothing from more.
"""

from collections.abc import Callable

import numpy as np
from pyroomacoustics import bss
from scipy import signal
from ssspy.bss.cacgmm import CACGMM
from ssspy.bss.fdica import AuxLaplaceFDICA

from mixtures import Array
from room_scenes import Scene

FRAME_SECONDS = (0.128, 0.256)

# From spectra (microphones, bins, frames) and a count to the spectra (sources, bins, frames).
Peer = Callable[[Array, int], Array]


def fastmnmf2(spectra: Array, m: int) -> Array:
    """Started from AuxIVA's filters, the loudest outputs first. From the identity it is poor."""
    x = spectra.T
    outputs, filters = bss.auxiva(x, n_iter=30, return_filters=True)
    order = np.argsort(-np.square(abs(outputs)).sum((0, 1)))
    np.random.seed(0)  # noqa: NPY002 (it draws its start from NumPy's global generator)
    return np.asarray(bss.fastmnmf2(x, n_src=m, n_iter=100, W0=filters[:, order].copy()).T)


def fdica(spectra: Array, m: int) -> Array:
    """On the m principal components of each bin, scaled back to microphone 0."""
    by_bin = spectra.swapaxes(0, 1)
    axes = np.linalg.eigh(by_bin @ by_bin.conj().mT)[1][..., -m:]
    method = AuxLaplaceFDICA(record_loss=False, scale_restoration=False)
    outputs = method((axes.conj().mT @ by_bin).swapaxes(0, 1), n_iter=30).swapaxes(0, 1)
    scales = by_bin[:, :1] @ np.linalg.pinv(outputs)
    return np.asarray((scales.mT * outputs).swapaxes(0, 1))


def cacgmm(spectra: Array, m: int) -> Array:
    method = CACGMM(m, record_loss=False, rng=np.random.default_rng(0))
    return np.asarray(method(spectra, n_iter=50))


PEERS: dict[str, Peer] = {"FastMNMF2": fastmnmf2, "FDICA": fdica, "CACGMM": cacgmm}


def separate(peer: Peer, scene: Scene, frame_seconds: float) -> Array | None:
    """The sources (n, m), or None if this peer cannot give them."""
    (n, m), p = scene.images.shape, scene.x.shape[1]
    if peer is fdica and m > p:
        return None
    frame = 4 * round(frame_seconds * scene.rate / 4)
    transform = signal.ShortTimeFFT(signal.windows.hann(frame, sym=False), frame // 4, scene.rate)
    try:
        spectra = peer(transform.stft(scene.x.T / scene.x.std()), m)
    except np.linalg.LinAlgError:
        return None
    return transform.istft(spectra, k1=n).T if np.isfinite(spectra).all() else None
