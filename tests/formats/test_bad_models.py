"""Files that aren't usable models. Both front doors name the file and the cause."""

import pytest

import tiny_models as tiny
import ulna

GOOD = (tiny.DEMO / "digits.onnx").read_bytes()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 19\n"
FILES = {
    "empty": (b"", "empty"),
    "truncated": (GOOD[: len(GOOD) // 2], "truncated"),
    "truncated TFLite": (b"\x1c\0\0\0TFL3\x14\0\x20\0", "truncated"),
    "text": (b"just some words\n", "TFLite"),
    "image": ((tiny.DEMO / "digit.png").read_bytes(), "image"),
    "Git LFS pointer": (LFS_POINTER, "Git LFS"),
    "web page": (b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML"),
}


@pytest.fixture
def refusals(cli):
    """The message of Python and of each command, which must all name the file."""

    def messages(path, kind):
        with pytest.raises(kind) as raised:
            ulna.load(path)
        commands = ("run", "inspect", "bench", "profile")
        found = [str(raised.value), *(cli(name, path, status=1).stderr for name in commands)]
        assert all(str(path) in message for message in found)
        return [message.replace(str(path), "") for message in found]

    return messages


@pytest.mark.parametrize(("content", "cause"), FILES.values(), ids=FILES)
def test_a_damaged_or_foreign_file(refusals, tmp_path, content, cause):
    for message in refusals(tiny.saved(tmp_path, content), ulna.InvalidModelError):
        assert cause in message


def test_a_missing_file(refusals, tmp_path):
    for message in refusals(tmp_path / "modèle.onnx", ulna.FileError):
        assert "No such file" in message


def test_a_directory(refusals, tmp_path):
    for message in refusals(tmp_path, ulna.FileError):
        assert "directory" in message


def test_unsupported_operators_are_listed_together(refusals, tmp_path):
    path = tiny.saved(tmp_path, tiny.chain(["acme:Fold", "Relu", "acme:Spindle"], [2]))
    for message in refusals(path, ulna.UnsupportedError):
        assert "Fold" in message
        assert "Spindle" in message
        assert "Relu" not in message
