"""The `conjugant` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from conjugant._config import __version__
from conjugant.cli import separate


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="conjugant")
    parser.add_argument("--version", action="version", version=f"conjugant {__version__}")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "separate",
        help="separate the voices in a recording",
        description="Separates the sources that several microphones heard at once. It writes"
        " NAME_source_1.wav, NAME_source_2.wav, ... and, with matplotlib, NAME.png.",
    )
    add = command.add_argument
    add(
        "recording",
        nargs="+",
        type=Path,
        metavar="RECORDING",
        help="a multichannel WAV, FLAC or OGG file, or one file for each microphone",
    )
    add("--sources", type=int, metavar="N", help="how many there are (default: counted)")
    add("--out", type=Path, default=Path(), metavar="FOLDER", help="(default: the current one)")
    add("--name", help="of the outputs (default: that of the first file)")
    add("--overwrite", action="store_true", help="replace the outputs of an earlier run")
    add(
        "--echoes",
        action=argparse.BooleanOptionalAction,
        help="whether the microphones hear delays and echoes (default: judged from the data)",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command.

    Parameters
    ----------
    arguments : sequence of str, optional
        The words after `conjugant`. By default, those of this process.

    Returns
    -------
    int
        The exit status. If it is not 0, one line on standard error has said why.
    """
    given = _parser().parse_args(arguments)
    try:
        name = given.name or given.recording[0].stem
        separate.run(given.recording, given.sources, given.echoes, given.out, name, given.overwrite)
    except (OSError, ValueError, ModuleNotFoundError) as error:
        reason = str(error)
        if isinstance(error, OSError) and error.filename:
            reason = f"{error.filename}: {error.strerror}"
        print(f"conjugant: {reason}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("conjugant: stopped", file=sys.stderr)
        return 130
    return 0
