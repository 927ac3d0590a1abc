"""`conjugant separate`: from sound files to a file for each source, in bounded memory."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from conjugant._typing import Array
from conjugant.cli.audio import Tracks, write_columns
from conjugant.cli.picture import Outline
from conjugant.separation.model import SourceSeparation
from conjugant.separation.recording import Samples
from conjugant.separation.results import SeparationEstimate
from conjugant.separation.rooms.echoes import SHORTEST
from conjugant.separation.rooms.excerpt import excerpt_of


def _earlier_outputs(
    folder: Path, name: str, inputs: Sequence[Path], overwrite: bool
) -> list[Path]:
    """The files that this run might replace. It is an error if it may not."""
    pattern = re.compile(rf"{re.escape(name)}(_source_\d+\.wav|\.png)", re.IGNORECASE)
    matches = filter(None, (pattern.fullmatch(path.name) for path in folder.glob("*")))
    # On some volumes, a name in another case is the same file.
    found = sorted(filter(os.path.lexists, {folder / (name + each[1].lower()) for each in matches}))
    for path in found:
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"{path} is an input and would be an output; give --out or --name")
        if not overwrite:
            raise ValueError(f"{path} exists; give --overwrite, or another --out or --name")
    return found


def _printable(name: Path | str) -> str:
    """A file's name need not be valid text."""
    return os.fsencode(name).decode(errors="replace")


def _checked(tracks: Tracks, path: Path) -> Samples:
    n, p = tracks.shape
    if p < 2:
        raise ValueError(f"{path} has one channel, and separation needs one for each microphone")
    if n < max(SHORTEST * tracks.rate, p):
        raise ValueError(f"{path} lasts {n / tracks.rate:.2g} s, and separation needs {SHORTEST} s")
    return Samples(tracks)


def _loudness(fit: SeparationEstimate) -> Array:
    """Factors that make each source as loud as a microphone hears it."""
    if fit.echoes:
        return np.ones(fit.n_sources)
    return np.asarray(fit["mixing"][abs(fit["mixing"]).argmax(0), np.arange(fit.n_sources)])


@contextmanager
def _warnings_as_lines() -> Iterator[set[str]]:
    """Gives the warnings so far. Each is printed once, without Python's file and line."""
    said: set[str] = set()

    def show(message: Warning | str, *where: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            print("Warning:", message, file=sys.stderr)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield said


def run(
    paths: Sequence[Path],
    n_sources: int | None,
    echoes: bool | None,
    folder: Path,
    name: str,
    overwrite: bool,
) -> None:
    """Prints what it does. The sources appear only once all of them are complete."""
    if Path(name).name != name:
        raise ValueError(f"the name {name!r} is a path; give its folder as --out")
    with ExitStack() as stack:
        warned = stack.enter_context(_warnings_as_lines())
        tracks = Tracks(paths, stack)
        samples, rate = _checked(tracks, paths[0]), tracks.rate
        model = SourceSeparation(n_sources, echoes=echoes, rate=rate)
        _earlier_outputs(folder, name, paths, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        drafts = Path(stack.enter_context(TemporaryDirectory(prefix=".conjugant-", dir=folder)))
        print(f"{samples.width} microphones, {len(samples) / rate:.1f} s at {rate} Hz", flush=True)

        excerpt = excerpt_of(samples, rate, None)
        if excerpt is not samples:
            print(f"Learning from {len(excerpt) / rate:.0f} s of it, in which:")
        fit = model.find_map(excerpt.read())
        print(*(note for note in fit.notes if note not in warned), sep="\n", flush=True)
        blocks = [fit.sources] if excerpt is samples else fit.separator.stream(samples, rate)
        outline = Outline(len(samples), 1 + fit.n_sources)

        def watched() -> Iterator[Array]:
            for block in blocks:
                sources = block * _loudness(fit)
                heard = samples.read(outline.rows, outline.rows + len(block))
                outline.add(np.c_[heard[:, 0], sources])
                yield sources

        names = [f"{name}_source_{k + 1}.wav" for k in range(fit.n_sources)]
        write_columns([drafts / each for each in names], watched(), rate, len(samples))
        earlier = _earlier_outputs(folder, name, paths, overwrite)

        def publish(files: Sequence[str]) -> None:
            for target in [(drafts / each).replace(folder / each) for each in files]:
                print("Replaced" if target in earlier else "Wrote", _printable(target))

        publish(names)
        if find_spec("matplotlib"):
            labels = ["first microphone", *(f"source {k + 1}" for k in range(fit.n_sources))]
            names.append(f"{name}.png")
            outline.draw(drafts / names[-1], _printable(name), labels, rate)
            publish(names[-1:])
        for path in earlier:
            if path.name not in names:
                print(_printable(path), "is left from an earlier run")
