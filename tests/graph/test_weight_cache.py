"""`cache_dir`: packed weights that processes share."""

import fcntl
import os
import pickle
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import tiny_models as tiny
import ulna
from onnx_expressions import op, trace

X = np.random.default_rng(0).normal(size=(3, 128)).astype(np.float32)


def two_products(seed):
    """A model, and its result for X."""
    a, b = np.random.default_rng(seed).normal(size=(2, 128, 128)).astype(np.float32)
    return trace(lambda x: op.Relu(x @ a) @ b, {"x": X}), np.maximum(X @ a, 0) @ b


@pytest.fixture
def model(tmp_path):
    content, expected = two_products(1)
    return tiny.saved(tmp_path, content), expected


def check(source, expected, cache, **options):
    actual = ulna.load(source, cache_dir=cache, **options)(X)
    assert ulna.difference(actual, expected).agrees


def entries(cache):
    return {file: file.stat().st_ino for file in cache.iterdir() if file.stat().st_size > 1000}


def test_weights_are_stored_once_and_mapped(model, tmp_path):
    path, expected = model
    cache = tmp_path / "new/cache"
    check(path, expected, cache)
    first = entries(cache)
    assert len(first) == 2
    check(path.read_bytes(), expected, cache)
    session = ulna.load(path, cache_dir=cache)
    assert entries(cache) == first
    assert all(str(file) in Path("/proc/self/maps").read_text() for file in first)
    assert not any(str(cache) in str(link.resolve()) for link in Path("/proc/self/fd").iterdir())
    np.testing.assert_array_equal(session(X), ulna.load(path)(X))


def test_each_instruction_set_gets_its_own_packing(model, tmp_path):
    for isa in ulna.instruction_sets() * 2:
        for fast_math in (False, True):
            options = {"isa": isa, "fast_math": fast_math}
            cached = ulna.load(model[0], cache_dir=tmp_path / "cache", **options)(X)
            np.testing.assert_array_equal(cached, ulna.load(model[0], **options)(X))


def overwrite(path, content):
    """In place, and with the times that it had."""
    before = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def settle():
    """Lets the file system's clock tick, as it would for any damage but a test's."""
    time.sleep(0.03)


def test_a_changed_model_is_not_served_stale_weights(model, tmp_path):
    path, expected = model
    os.utime(path, (1e9, 1e9))
    check(path, expected, tmp_path / "cache")
    content, expected = two_products(2)
    settle()
    overwrite(path, content)
    check(path, expected, tmp_path / "cache")


@pytest.mark.parametrize("damage", ["flip", "cut", "empty", "swap"])
def test_a_damaged_entry_is_rebuilt(model, tmp_path, damage):
    cache = tmp_path / "cache"
    check(*model, cache)
    victim, other = entries(cache)
    content = victim.read_bytes()
    flipped = content[:503] + bytes([content[503] ^ 0x40]) + content[504:]
    settle()
    overwrite(
        victim,
        {"flip": flipped, "cut": content[:-9], "empty": b"", "swap": other.read_bytes()}[damage],
    )
    check(*model, cache)
    assert victim.read_bytes() == content


def test_processes_fill_it_at_once(model, tmp_path, cli_path):
    path, expected = model
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", expected)
    command = [cli_path, "compare", path, tmp_path / "x.npy", "--expect", tmp_path / "y.npy"]
    command += ["--cache-dir", tmp_path / "cache"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [process.wait() for process in processes] == [0] * 6
    assert len(entries(tmp_path / "cache")) == 2


def test_a_file_is_no_cache(model):
    with pytest.raises(ulna.FileError, match="as a cache"):
        ulna.load(model[0], cache_dir=model[0])


def large_model(folder, seed):
    """Large enough for the cache to keep a copy of the file too."""
    weights = np.random.default_rng(seed).normal(size=(128, 4096)).astype(np.float32)
    return tiny.saved(folder, trace(lambda x: x @ weights, {"x": X}), f"{seed}.onnx"), X @ weights


def test_a_large_model_is_mapped_from_the_cache(tmp_path):
    path, expected = large_model(tmp_path, 1)
    os.utime(path, (1e9, 1e9))
    first, second = (ulna.load(path, cache_dir=tmp_path / "cache") for _ in range(2))
    assert len(entries(tmp_path / "cache")) == 2
    assert str(path) not in Path("/proc/self/maps").read_text()
    path.write_bytes(b"")
    shutil.rmtree(tmp_path / "cache")
    for session in (first, second, pickle.loads(pickle.dumps(second))):
        assert ulna.difference(session(X), expected).agrees


def test_what_was_used_longest_ago_makes_room(tmp_path):
    cache, limit = tmp_path / "cache", 9 * 2**20
    a, b, c = (large_model(tmp_path, seed) for seed in range(3))
    check(*a, cache, cache_limit=limit)
    kept = entries(cache)
    for model in (b, a, c):
        settle()
        check(*model, cache, cache_limit=limit)
        assert sum(file.stat().st_size for file in cache.iterdir()) <= limit
    assert len(entries(cache)) == 4
    assert kept.items() <= entries(cache).items()


def test_only_entries_are_removed(model, tmp_path):
    others = {tmp_path / "cache" / name for name in ("notes.txt", "0123456789abcdef" * 2, ".ulna")}
    (tmp_path / "cache").mkdir()
    for file in others:
        file.write_bytes(bytes(100_000))
    check(*model, tmp_path / "cache", cache_limit=70_000)
    assert others <= set(entries(tmp_path / "cache"))
    assert len(entries(tmp_path / "cache")) <= len(others) + 1


def test_the_command_takes_a_limit(model, tmp_path, cli):
    cli("bench", model[0], "--runs", 1, "--cache-dir", tmp_path / "cache", "--cache-limit", "100K")
    assert len(entries(tmp_path / "cache")) == 1
    cli("bench", model[0], "--cache-limit", "plenty", status=2)


def test_a_limit_of_nothing_keeps_nothing(model, tmp_path):
    check(*model, tmp_path / "cache", cache_limit=0)
    assert not list((tmp_path / "cache").iterdir())


def test_drafts_are_cleared_away_unless_their_writers_live(model, tmp_path):
    abandoned, live = tmp_path / ".ulna-1-0000abcd", tmp_path / ".ulna-1-0000ef01"
    abandoned.write_bytes(b"half")
    with live.open("wb") as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        check(*model, tmp_path)
    assert (abandoned.exists(), live.exists()) == (False, True)


def test_the_entries_of_a_private_model_are_private(tmp_path):
    path, expected = large_model(tmp_path, 1)
    path.chmod(0o600)
    check(path, expected, tmp_path / "cache")
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "cache").iterdir()} == {0o600}


def test_private_external_data_makes_private_entries(tmp_path):
    content, expected = two_products(1)
    settings = {"save_as_external_data": True, "location": "data", "convert_attribute": True}
    onnx.save(onnx.load_from_string(content), tmp_path / "m.onnx", **settings)
    (tmp_path / "data").chmod(0o600)
    check(tmp_path / "m.onnx", expected, tmp_path / "cache")
    assert {file.stat().st_mode & 0o777 for file in entries(tmp_path / "cache")} == {0o600}
