"""The .ulna format, and pickles."""

import csv
import multiprocessing
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import dynamic_models
import tiny_models as tiny
import ulna
from helpers import ROOT, run, seeded_inputs
from test_signatures import three_signatures
from test_tflite_models import FLOAT, INTEGER, MIXED, STATEFUL, path_of

DIGITS = tiny.DEMO / "digits.onnx"
KEPT = ROOT / "tests/formats/saved/kept"
SHAPES = {"yunet_n_dynamic": [{"input": (1, 3, 64, 96)}, {"input": (1, 3, 128, 32)}]}
SHAPES["silero_vad"] = [{"input": (n, 512), "state": (2, n, 128)} for n in (1, 3)]


def assert_same_bits(saved, original, feed):
    for ours, theirs in zip(saved.run(feed).values(), original.run(feed).values(), strict=True):
        assert (ours.shape, ours.tobytes()) == (theirs.shape, theirs.tobytes())


def check_round_trip(source, path, runs=1, **options):
    ulna.load(source, prepare=False).save(path)
    assert path.stat().st_size < source.stat().st_size + 4096
    original, saved = ulna.load(source, **options), ulna.load(path, **options)
    assert saved.metadata == original.metadata
    assert (saved.inputs, saved.outputs) == (original.inputs, original.outputs)
    for shapes in SHAPES.get(source.stem, [None]):
        for seed in range(runs):
            feed = seeded_inputs(original, seed, shapes)
            if "sr" in feed:
                feed["sr"] = np.array(16000)
            assert_same_bits(saved, original, feed)


@pytest.mark.parametrize(
    ("name", "exact"),
    [(name, False) for name in FLOAT + INTEGER + MIXED]
    + [(name, True) for name in INTEGER + MIXED],
)
def test_a_tflite_model_keeps_its_bits(models, name, exact, tmp_path):
    check_round_trip(
        path_of(models, name), tmp_path / "m.ulna", 4 if name in STATEFUL else 1, exact=exact
    )


def test_the_onnx_models_keep_their_bits(models, tmp_path):
    for source in sorted((models / "onnx").glob("*.onnx")):
        (tmp_path / source.stem).mkdir()
        check_round_trip(source, tmp_path / source.stem / "m.ulna")


def test_convert_fixes_the_shapes_and_can_be_repeated(cli, tmp_path):
    source = tiny.saved(tmp_path, tiny.sum_and_difference([None, 2]))
    path = tmp_path / "m.ulna"
    cli("convert", source, path, "--shape", "a=3,2", "--shape", "b=1,2")
    first = path.read_bytes()
    cli("convert", path, tmp_path / "again.ulna")
    assert (tmp_path / "again.ulna").read_bytes() == first
    outputs = ulna.load(first)([[1.0, 2]] * 3, [[3.0, 5]])
    np.testing.assert_array_equal(outputs, [[[4, 7]] * 3, [[-2, -3]] * 3])


def test_only_the_inputs_that_the_user_fixes_are_fixed(tmp_path):
    model = tiny.sum_and_difference([None, 2])
    for shapes, inputs, output in [
        ({}, [(-1, 2), (-1, 2)], (-1, 2)),
        ({"b": (1, 2)}, [(-1, 2), (1, 2)], (-1, 2)),
        ({"a": (3, 2), "b": (1, 2)}, [(3, 2), (1, 2)], (3, 2)),
    ]:
        ulna.load(model, shapes=shapes).save(tmp_path / "m.ulna")
        saved = ulna.load(tmp_path / "m.ulna")
        assert [spec.shape for spec in saved.inputs] == inputs
        assert saved.outputs[0].shape == output


def test_signatures_keep_the_variables_that_they_share(tmp_path):
    ulna.load(three_signatures(), signature="b").save(tmp_path / "m.ulna")
    first = ulna.load(tmp_path / "m.ulna")
    assert first.signatures == ("a", "b", "c")
    np.testing.assert_array_equal(first([1.0, 2]), [101, 202])
    np.testing.assert_array_equal(first.with_signature("a")([1.0, 2]), [102, 204])
    np.testing.assert_array_equal(ulna.load(tmp_path / "m.ulna", signature="c")([1.0, 2]), [8, 10])


@pytest.mark.parametrize("cached", [False, True])
def test_external_data_goes_into_the_file(cached, tmp_path):
    (folder := tmp_path / "source").mkdir()
    external = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    onnx.save(onnx.load(DIGITS), folder / "m.onnx", size_threshold=0, **external)
    ulna.load(folder / "m.onnx").save(path := tmp_path / "m.ulna")
    shutil.rmtree(folder)
    saved = ulna.load(path, cache_dir=tmp_path / "cache" if cached else None)
    saved.save(again := tmp_path / "again.ulna")
    assert again.read_bytes() == path.read_bytes()
    path.unlink()
    for each in (saved, pickle.loads(pickle.dumps(saved)), ulna.load(again.read_bytes())):
        assert_same_bits(each, ulna.load(DIGITS), seeded_inputs(saved))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["voice", "diacritiser", "recogniser"])
def test_models_of_applications_keep_their_free_extents(name, tmp_path):
    original = ulna.load(getattr(dynamic_models, name)())
    original.save(tmp_path / "m.ulna")
    saved = ulna.load(tmp_path / "m.ulna")
    for length in (41, 96, 57):
        assert_same_bits(saved, original, getattr(dynamic_models, f"{name}_feed")(length))


@pytest.mark.slow
@pytest.mark.parametrize("quantized", [False, True])
def test_minilm_keeps_its_batch_and_length_free(quantized, cli, tmp_path):
    source, path = dynamic_models.minilm(quantized), tmp_path / "m.ulna"
    cli("convert", source, path)
    assert path.stat().st_size < source.stat().st_size + 4096
    original, saved = ulna.load(source), ulna.load(path)
    for batch, length in [(1, 1), (3, 40), (2, 128)]:
        assert_same_bits(saved, original, dynamic_models.minilm_feed(batch, length))


def test_any_damage_is_refused(tmp_path):
    ulna.load(DIGITS).save(tmp_path / "m.ulna")
    content = (tmp_path / "m.ulna").read_bytes()
    places = [
        *range(4, 32),
        *np.random.default_rng(0).integers(32, len(content), 200),
        len(content) - 1,
    ]
    for place in places:
        flipped = content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            with pytest.raises(ulna.Error, match=r"again|upgrade Ulna"):
                ulna.load(damaged)
    with pytest.raises(ulna.InvalidModelError, match="line ends"):
        ulna.load(content.replace(b"\r\n", b"\n"))
    with pytest.raises(ulna.UnsupportedError, match="version 3 of the format"):
        ulna.load(content[:8] + b"\3" + content[9:])


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.ulna")), ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_again", [False, True])
def test_files_of_every_version_still_open(path, saved_again, tmp_path):
    """Beside each are its inputs, and what another engine made of its original."""
    session, arrays = ulna.load(path, exact=True), np.load(path.with_suffix(".npz"))
    if saved_again:
        session.save(tmp_path / "m.ulna")
        session = ulna.load(tmp_path / "m.ulna", exact=True)
    for call in range(arrays["calls"]):
        outputs = session.run([arrays[f"in_{call}_{i}"] for i in range(len(session.inputs))])
        for i, output in enumerate(outputs.values()):
            assert ulna.difference(output, arrays[f"out_{call}_{i}"]).agrees


def test_a_language_model_of_version_2_still_opens():
    generator = ulna.Generator(KEPT / "folders/seq2seq_2.ulna")
    arrays = np.load(KEPT / "folders/seq2seq_2.npz")
    generator.encode(arrays["source"].tolist())
    generator.append(arrays["tokens"].tolist())
    np.testing.assert_allclose(generator.logits, arrays["logits"], atol=5e-3)


def test_a_pickle_of_the_first_release_still_opens():
    session = pickle.loads((KEPT / "session_1.pickle").read_bytes())
    assert (session.threads, session.backends) == (3, ("reference",))
    np.testing.assert_array_equal(session([5.0], [3.0]), [[8], [2]])


def test_a_pickle_needs_no_file_and_keeps_the_state(models, tmp_path):
    path = shutil.copy(path_of(models, "mnist_lstm_int8"), tmp_path)
    session = ulna.load(path, exact=True, backend_options={"cpu": {"winograd": "off"}})
    feed = seeded_inputs(session)
    session.run(feed)
    os.remove(path)
    copy = pickle.loads(pickle.dumps(session))
    assert any(array.any() for array in copy.state())
    np.testing.assert_equal(copy.run(feed), session.run(feed))
    np.testing.assert_equal(copy.state(), session.state())
    with pytest.raises(ulna.InvalidArgumentError, match="same model"):
        ulna.load(DIGITS).set_state(session.state())


def test_a_model_with_external_data_is_pickled_by_its_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(DIGITS), "m.onnx", save_as_external_data=True, size_threshold=0)
    session = ulna.load("m.onnx")
    monkeypatch.chdir("/")
    feed = seeded_inputs(session)
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(session.clone())).run(feed), session.run(feed)
    )


def test_a_pool_of_processes_runs_a_session():
    session = ulna.load(DIGITS)
    images = [seeded_inputs(session, seed)[session.inputs[0].name] for seed in range(4)]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        np.testing.assert_array_equal(pool.map(session, images), [session(x) for x in images])


@pytest.mark.slow
def test_the_ray_example_scores_a_folder(models, tmp_path):
    (tmp_path / "images").mkdir()
    for copy in range(20):
        shutil.copy(models / "inputs/parrot.jpg", tmp_path / f"images/{copy}.jpg")
    example = [ROOT / "examples/ray/score_images.py", path_of(models, "mobilenet_v2_224_int8")]
    # In a network of its own, which has only loopback.
    alone = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    python = Path(sys.prefix) / "heavy/bin/python"
    run(
        *alone,
        python,
        *example,
        tmp_path / "images",
        tmp_path / "out",
        env=os.environ | settings,
        timeout=600,
    )
    files = (tmp_path / "out").glob("*.csv")
    rows = [row for file in files for row in csv.DictReader(file.read_text().splitlines())]
    assert sorted(int(Path(row["path"]).stem) for row in rows) == list(range(20))
    assert {row["label"] for row in rows} == {"macaw"}
