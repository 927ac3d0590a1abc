"""`conjugant separate`, on files as users have them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from conjugant.cli import main, separate
from rooms import RATE, party, snr
from signals import record, si_sdr, voices

pytestmark = pytest.mark.any_level
X, IMAGES = party()
LOUDNESS = 0.9 / abs(X).max()
X, TRUTH = X * LOUDNESS, IMAGES[:, 0] * LOUDNESS


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.wav", X, RATE)


def written(name="talk", folder="."):
    paths = sorted(Path(folder).glob(f"{name}_source_*.wav"))
    return np.column_stack([soundfile.read(path)[0] for path in paths])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(capsys, message, *arguments):
    before = contents()
    assert main(["separate", *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents() == before


def test_the_installed_command_writes_each_source_and_a_picture():
    command = [Path(sys.executable).with_name("conjugant"), "separate", "talk.wav", "--out", "a/b"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "this is the room model" in done.stdout
    assert snr(TRUTH, written(folder="a/b")) > 14
    assert Path("a/b/talk.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("a/b").iterdir())) == 3


@pytest.mark.parametrize(("suffix", "least"), [("wav", 14), ("flac", 14), ("ogg", 8)])
def test_a_file_for_each_microphone(suffix, least):
    paths = [f"$mic^{i}_ é.{suffix}" for i in range(3)]
    for path, channel in zip(paths, X.T, strict=True):
        soundfile.write(path, channel, RATE)
    assert main(["separate", *paths, "--sources", "2"]) == 0
    assert snr(TRUTH, written("$mic^0_ é")) > least


def test_a_long_file_is_streamed():
    soundfile.write("long.flac", np.tile(X, (15, 1)), RATE)
    assert main(["separate", "long.flac", "--sources", "2"]) == 0
    assert snr(np.tile(TRUTH, (15, 1)), written("long")) > 12


@pytest.mark.parametrize("repeats", [1, 20])
def test_a_mixture_without_echoes_comes_out_as_loud_as_it_was(repeats, capsys):
    sources = np.tile(voices(20_000)[:, :2], (repeats, 1))
    soundfile.write("dry.wav", 0.05 * record(sources, 2, 40), 8000, "FLOAT")
    assert main(["separate", "dry.wav", "--sources", "2"]) == 0
    assert "instantaneous model" in capsys.readouterr().out
    assert si_sdr(sources, written("dry")) > 25
    assert np.all(abs(written("dry").std(0) / 0.05 - 1) < 0.1)


def test_nothing_is_overwritten_in_silence(capsys):
    assert main(["separate", "talk.wav", "--sources", "3"]) == 0
    assert_refused(capsys, "talk.png exists; give --overwrite", "talk.wav")
    assert main(["separate", "talk.wav", "--sources", "2", "--overwrite"]) == 0
    said = capsys.readouterr().out
    assert "Replaced talk_source_2.wav" in said
    assert "talk_source_3.wav is left from an earlier run" in said
    assert_refused(capsys, "is an input", "talk.wav", "talk_source_1.wav", "--overwrite")


def test_files_that_cannot_be_used_get_one_line(capsys):
    soundfile.write("whole.flac", X, RATE)
    Path("cut.flac").write_bytes(Path("whole.flac").read_bytes()[:50_000])
    Path("text.wav").write_text("not sound")
    Path("empty.wav").touch()
    Path("bare.raw").write_bytes(bytes(9000))
    soundfile.write("mono.wav", X[:, 0], RATE)
    soundfile.write("slow.wav", X[:, 1], 8000)
    soundfile.write("short.wav", X[:1000], RATE)
    soundfile.write("silent.wav", 0 * X, RATE)
    soundfile.write("twice.wav", X[:, [0, 0]], RATE)
    for message, arguments in {
        "cannot read cut.flac": ["cut.flac"],
        "cannot read text.wav": ["text.wav"],
        "cannot read empty.wav": ["empty.wav"],
        "cannot read bare.raw": ["bare.raw"],
        "absent.wav: No such file": ["absent.wav"],
        ".: Is a directory": ["."],
        "mono.wav has one channel": ["mono.wav"],
        "slow.wav at 8000 Hz": ["mono.wav", "slow.wav"],
        "start and end together": ["mono.wav", "short.wav"],
        "short.wav lasts 0.062 s": ["short.wav"],
        "constant": ["silent.wav"],
        "two working microphones": ["twice.wav"],
        "must be at least 1": ["talk.wav", "--sources", "0"],
        "at most 8 sources": ["talk.wav", "--sources", "9"],
        "mono.wav: File exists": ["talk.wav", "--out", "mono.wav"],
    }.items():
        assert_refused(capsys, message, *arguments)


@pytest.mark.parametrize("suffix", ["wav", "ogg"])
def test_a_file_that_is_cut_short_gets_one_line(suffix, capsys):
    soundfile.write(path := Path(f"cut.{suffix}"), X, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    main(["separate", str(path)])
    [line] = capsys.readouterr().err.splitlines()
    assert "cut short" in line


def test_a_name_that_is_not_text():
    name = os.fsdecode(b"caf\xe9")
    Path("talk.wav").rename(f"{name}.wav")
    assert main(["separate", f"{name}.wav", "--out", name]) == 0
    assert len(list(Path(name).iterdir())) == 3


def test_a_dead_microphone_gets_one_warning(capsys):
    soundfile.write("dead.wav", np.c_[X, 0 * X[:, 0]], RATE)
    assert main(["separate", "dead.wav"]) == 0
    said = capsys.readouterr()
    assert (said.out + said.err).count("channel 3 is constant") == 1
    assert snr(TRUTH, written("dead")) > 14


def test_the_picture_is_optional_and_soundfile_is_not(monkeypatch, capsys):
    monkeypatch.setattr(separate, "find_spec", lambda name: None)
    assert main(["separate", "talk.wav"]) == 0
    assert not Path("talk.png").exists()
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert_refused(capsys, "[audio] extra", "talk.wav", "--name", "other")
