"""Sound files as the rows of a recording, through soundfile."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from conjugant._extras import optional
from conjugant._typing import Array
from conjugant._warnings import warn

LARGEST_WAV = 2**32 - 2**16  # bytes of samples; RF64 is the same format with longer counters
UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's SF_COUNT_MAX
# What libsndfile logs of a WAV or an OGG file whose end is missing. It reads on without an error.
CUT_SHORT = re.compile(r"^data : \d+ \(should be|lacks an end-of-stream", re.MULTILINE)


@contextmanager
def _naming(path: Path, verb: str) -> Iterator[Any]:
    """Gives soundfile, and turns its errors into ones that name the file."""
    soundfile = optional("soundfile", "audio")
    try:
        yield soundfile
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot {verb} {path}: {error.error_string}") from None


def _opened(path: Path) -> Any:
    # Python's errors say more than libsndfile's. By its descriptor, a file's name does not matter.
    with path.open("rb") as raw, _naming(path, "read") as soundfile:
        file = soundfile.SoundFile(os.dup(raw.fileno()))
    if not file.seekable() or file.frames == UNKNOWN_LENGTH:
        file.close()
        raise ValueError(
            f"cannot read {path}: its length is unknown; it is a pipe, or is cut short"
        )
    if CUT_SHORT.search(file.extra_info):
        warn(f"{path} is cut short, so only its first {file.frames} samples are used.", UserWarning)
    return file


class Tracks:
    """The channels of some files side by side, which are read as they are sliced."""

    def __init__(self, paths: Sequence[Path], stack: ExitStack) -> None:
        """The files stay open until the stack is closed."""
        self._files = [(path, stack.enter_context(_opened(path))) for path in paths]
        first_path, first = self._files[0]
        for path, file in self._files:
            if file.samplerate != first.samplerate:
                raise ValueError(
                    f"{first_path} is at {first.samplerate} Hz and {path} at {file.samplerate} Hz;"
                    " all files must have one sample rate"
                )
            if file.frames != first.frames:
                raise ValueError(
                    f"{first_path} has {first.frames} samples and {path} has {file.frames}; all"
                    " files must start and end together"
                )
        self.rate: int = first.samplerate
        self.shape = first.frames, sum(file.channels for _, file in self._files)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        parts = []
        for path, file in self._files:
            with _naming(path, "read"):
                file.seek(start)
                parts.append(file.read(stop - start, always_2d=True))
            if len(parts[-1]) < stop - start:
                raise ValueError(f"cannot read {path}: it ends before its header says")
        return np.hstack(parts)


def write_columns(paths: Sequence[Path], blocks: Iterator[Array], rate: int, n: int) -> None:
    """A WAV file for each column of n rows. Its samples are floats, so nothing is clipped."""
    form = "WAV" if 4 * n <= LARGEST_WAV else "RF64"
    with _naming(paths[0].parent, "write in") as soundfile, ExitStack() as stack:
        files = [
            stack.enter_context(
                soundfile.SoundFile(os.fsencode(path), "w", rate, 1, "FLOAT", format=form)
            )
            for path in paths
        ]
        for block in blocks:
            for file, column in zip(files, block.T, strict=True):
                file.write(column)
