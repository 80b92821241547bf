"""What the commands write, and what they refuse to write over."""

import json
import os
import shutil
import stat
import threading

import numpy as np
import onnx
import pytest

import tiny_models as tiny
import ulna

EXECUTE = ["execute-network", "-c", "CpuRef", "-m"]
# Each command that writes, with the file that it makes.
WRITERS = {
    "out.json": ["profile", "net.onnx", "--runs", 1, "--trace", "out.json"],
    "out.html": ["profile", "net.onnx", "--runs", 1, "--html", "out.html"],
    "out.ulna": ["convert", "net.onnx", "out.ulna"],
    "out.tosa": ["convert", "net.onnx", "out.tosa"],
    "y.npy": ["run", "net.onnx", "x.npy", "--output", "."],
    "out.npy": [*EXECUTE, "net.onnx", "-w", "out.npy"],
    "out.txt": [*EXECUTE, "net.onnx", "-w", "out.txt"],
    "net.dot": [*EXECUTE, "net.onnx", "-v"],
    "partition_0.tosa": [
        *["bench", "net.onnx", "--runs", 1],
        *["--backends", "tosa", "--backend-option", "tosa.dump=."],
    ],
}
each_writer = pytest.mark.parametrize(("name", "command"), WRITERS.items(), ids=WRITERS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.saved(tmp_path, tiny.chain(["Relu"], [1, 3]), "net.onnx")
    np.save("x.npy", np.float32([[1, 2, 3]]))
    return tmp_path


@pytest.fixture
def refusal(cli, folder):
    """Runs a command that must refuse, and leave every file as it was."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    def run(*arguments, status=1):
        before = contents()
        done = cli(*arguments, status=status)
        assert contents() == before
        assert not done.stdout
        return done.stderr

    return run


@each_writer
@pytest.mark.parametrize(
    "content",
    [
        (tiny.DEMO / "digit.png").read_bytes(),
        (tiny.DEMO / "digits.onnx").read_bytes(),
        b"\x1c\0\0\0TFL3\0\0",
        b"RIFF\x10\0\0\0WEBP",
        b"[1.5, 2, 3]\n",
    ],
    ids=["PNG", "ONNX", "TFLite", "WebP", "numbers"],
)
def test_nothing_replaces_a_file_of_another_kind(refusal, folder, name, command, content):
    tiny.saved(folder, content, name)
    assert f'{name}": it holds' in refusal(*command)


@pytest.mark.parametrize("flag", ["--html", "--trace"])
@pytest.mark.parametrize("file", ["photo.png", "x.npy", "labels.txt", "saved.ulna"])
def test_a_flag_that_is_taken_for_a_switch_destroys_no_input(refusal, flag, file):
    shutil.copy(tiny.DEMO / "digit.png", "photo.png")
    shutil.copy(tiny.DEMO / "labels.txt", "labels.txt")
    ulna.load("net.onnx").save("saved.ulna")
    assert f'{file}": it holds' in refusal("profile", "net.onnx", flag, file)


@pytest.mark.parametrize(
    "name", ["net.onnx", "./new/../net.onnx", "symbolic", "hard", "in/net.onnx"]
)
def test_the_model_is_known_by_any_name(refusal, name):
    os.symlink("net.onnx", "symbolic")
    os.link("net.onnx", "hard")
    os.symlink(".", "in")
    assert "the command reads it" in refusal("profile", "net.onnx", "--trace", name)


@pytest.mark.parametrize(
    "command",
    [
        ["run", "net.onnx", "y.npy", "--output", "."],
        ["run", "net.onnx", "x=x.npy", "--tensor", "x", "--output", "."],
        ["convert", "model.ulna", "model.ulna"],
        ["compare", "model.ulna", "--output", "."],
        ["compare", "net.onnx", "input_0.npy", "--output", "."],
        ["compare", "net.onnx", "x.npy", "--expect", "input_0.npy", "--output", "."],
        [*EXECUTE, "net.onnx", "-d", "x.npy", "-w", "x.npy"],
        [*EXECUTE, "net.onnx", "-C", "y.npy", "-w", "y.npy"],
    ],
    ids=" ".join,
)
def test_nothing_that_is_read_is_replaced_even_by_its_own_kind(refusal, command):
    for copy in ("y.npy", "input_0.npy"):
        shutil.copy("x.npy", copy)
    ulna.load("net.onnx").save("model.ulna")
    assert "the command reads it" in refusal(*command)


def test_nor_are_labels_or_external_data(refusal, folder):
    tiny.saved(folder, b"a\nb\nc", "y.npy")
    assert "reads it" in refusal("run", "net.onnx", "x.npy", "--labels", "y.npy", "--output", ".")
    model = onnx.load(tiny.DEMO / "digits.onnx")
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights.json")
    assert "reads it" in refusal("profile", "split.onnx", "--trace", "weights.json")


def test_a_reproducer_replaces_only_an_earlier_one(cli, refusal):
    shutil.copy("x.npy", "input_0.npy")
    assert "no part of an earlier reproducer" in refusal("compare", "net.onnx", "--output", ".")
    ulna.load("net.onnx").save("model.ulna")
    cli("compare", "net.onnx", "--output", ".")


def test_two_outputs_never_share_a_file(refusal):
    os.symlink("report", "link")
    assert "another output" in refusal("profile", "net.onnx", "--trace", "report", "--html", "link")
    flags = ["-d", "x.npy,x.npy", "-I", 2, "-w", "out.txt"]
    assert "would both go to" in refusal(*EXECUTE, "net.onnx", *flags, status=2)


@pytest.mark.parametrize("place", [".", "x.npy/page.html", "new/", "loop"])
def test_one_bad_place_stops_every_write(refusal, place):
    os.symlink("loop", "loop")
    assert "can't write" in refusal("profile", "net.onnx", "--trace", "fine", "--html", place)


@each_writer
def test_an_earlier_result_is_replaced_and_keeps_its_mode(cli, folder, name, command):
    file = tiny.saved(folder, b'{"old": true}', name)
    file.chmod(0o600)
    for _ in range(2):
        cli(*command)
        assert b'"old"' not in file.read_bytes()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("flag", ["--html", "--trace"])
def test_an_earlier_report_is_known_under_any_name(cli, flag):
    for _ in range(2):
        cli("profile", "net.onnx", "--runs", 1, flag, "report")


@each_writer
def test_a_link_is_written_through(cli, folder, name, command):
    os.symlink("target", name)
    for _ in range(2):
        cli(*command)
        assert os.readlink(name) == "target"
        assert (folder / "target").stat().st_size > 0


@each_writer
def test_a_pipe_is_written_through(cli, folder, name, command):
    os.mkfifo(pipe := folder / name)
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    cli(*command, timeout=60)
    reader.join(60)
    assert pipe.is_fifo()
    pipe.unlink()
    cli(*command)
    # A report's times differ from run to run.
    length = 16 if command[0] == "profile" else None
    assert received[0][:length] == pipe.read_bytes()[:length]


def test_a_report_may_go_to_standard_output_or_nowhere(cli):
    done = cli("profile", "net.onnx", "--runs", 1, "--trace", "/dev/stdout", "--html", os.devnull)
    assert json.loads(done.stdout)["traceEvents"]
    assert "Total" in done.stderr
