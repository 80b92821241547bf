"""What the library does to a file that is already where it writes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny_models as tiny
import ulna


@pytest.fixture(scope="module")
def session():
    return ulna.load(tiny.chain(["Neg"], [2, 3]))


@pytest.fixture(params=["model.ulna", "model.tosa"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def content(session, path):
    session.save(path)
    saved = path.read_bytes()
    path.unlink()
    return saved


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755])
def test_a_file_keeps_its_mode(session, path, content, mode):
    path.write_bytes(b"old")
    path.chmod(mode)
    session.save(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (content, mode)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("exists", [True, False])
def test_links_stay_and_their_target_is_written(session, path, content, exists):
    target = path.parent / "store/real"
    target.parent.mkdir()
    if exists:
        target.write_bytes(b"old")
    (path.parent / "store/current").symlink_to("real")
    path.symlink_to("store/current")
    session.save(path)
    assert path.is_symlink()
    assert target.read_bytes() == content


def test_a_loop_of_links_is_refused(session, path):
    path.symlink_to(path.name)
    with pytest.raises(ulna.FileError, match="symbolic links"):
        session.save(path)
    assert path.is_symlink()


def test_a_named_pipe_is_written_through(session, path, content):
    os.mkfifo(path)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(path.read_bytes)
        session.save(path)
        assert received.result() == content
    assert path.is_fifo()


def test_an_open_descriptor_is_written_where_it_stands(session, path, content):
    with (path.parent / "log").open("w+b", buffering=0) as log:
        log.write(b"before")
        path.symlink_to(f"/dev/fd/{log.fileno()}")
        session.save(path)
        log.write(b"after")
    assert (path.parent / "log").read_bytes() == b"before" + content + b"after"


def test_a_full_device_is_an_error(session, path):
    path.symlink_to("/dev/full")
    with pytest.raises(ulna.FileError, match="No space left"):
        session.save(path)
