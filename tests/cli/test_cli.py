"""The commands, their flags and their exit status. The other test_cli_ files cover their files."""

import json
import os
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiny_models as tiny
import ulna

DIGITS = tiny.DEMO / "digits.onnx"
DIGIT = tiny.DEMO / "digit.png"
UNIT = "--pixels=unit"


def written(folder, name, text):
    return tiny.saved(folder, text.encode(), name)


def test_the_demo_reads_its_digit(cli):
    flags = [UNIT, "--labels", tiny.DEMO / "labels.txt", "--top", 3]
    printed = cli("run", DIGITS, DIGIT, *flags).stdout
    assert "64x64 PNG, stretched to 8x8, grey, value = pixel / 255" in printed
    *_, heading, best, _, _ = printed.splitlines()
    assert heading == 'output "scores" float32[1,10]'
    assert best.split()[::2] == ["7", "seven"]


def test_the_parrot_is_a_macaw(cli, models):
    model, inputs = models / "tflite/mobilenet_v2_224_int8.tflite", models / "inputs"
    labels = ["--labels", inputs / "imagenet_labels_1001.txt", "--top", 3]
    result = json.loads(cli("run", model, inputs / "parrot.jpg", *labels, "--json").stdout)
    top = result["outputs"][0]["top"]
    assert (len(top), top[0]["label"]) == (3, "macaw")
    assert 0.5 < top[0]["score"] <= 1
    assert list(result["backends"]) == ["cpu"]


def test_each_row_of_a_batch_is_ranked_with_nan_first_and_ties_in_order(cli, tmp_path):
    model = tiny.saved(tmp_path, tiny.identity([2, 3]))
    scores = written(tmp_path, "scores", "1 5 5\n2 nan 3")
    result = json.loads(cli("run", model, scores, "--top", 9, "--json").stdout)
    top = [(entry["row"], entry["index"], entry["score"]) for entry in result["outputs"][0]["top"]]
    assert top == [(0, 1, 5), (0, 2, 5), (0, 0, 1), (1, 1, None), (1, 2, 3), (1, 0, 2)]


def test_an_output_that_is_no_list_of_scores_is_summarised(cli, tmp_path):
    model = tiny.saved(tmp_path, tiny.identity([1, 2, 2]))
    assert "min 1, mean 3, max 6" in cli("run", model, written(tmp_path, "x", "1 2 3 6")).stdout


@pytest.mark.parametrize(
    "arguments", [("5.txt", "k=2"), ("b=1=k=2", "a=5.txt"), ("b=1=k=2", "5.txt")]
)
def test_inputs_go_by_name_or_in_order(cli, tmp_path, arguments):
    model = tiny.saved(tmp_path, tiny.sum_and_difference([1], names=("a", "b=1")))
    written(tmp_path, "5.txt", "5")
    written(tmp_path, "k=2", "2")
    cli("run", model, *arguments, "--output", "new/folder", cwd=tmp_path)
    assert_array_equal(np.load(tmp_path / "new/folder/difference.npy"), [3])


def test_output_names_stay_inside_the_folder_and_apart(cli, tmp_path):
    names = ["../up", "a/b", "a:b", "A_B", "-rf", "x" * 300, "é\x1b[2J"]
    model = tiny.saved(tmp_path, tiny.identity([1], results=names))
    arguments = ["run", model, written(tmp_path, "x", "4"), "--output", tmp_path / "out"]
    assert "\x1b" not in cli(*arguments).stdout
    outputs = json.loads(cli(*arguments, "--json").stdout)["outputs"]
    assert [output["name"] for output in outputs] == names
    files = sorted(str(path) for path in (tmp_path / "out").iterdir())
    assert files == sorted(output["file"] for output in outputs)
    assert len({file.lower() for file in files}) == len(names)


def test_a_failed_write_leaves_no_file(cli, tmp_path):
    model = tiny.saved(tmp_path, tiny.identity([1], results=("y", "z")))
    (tmp_path / "out/z.npy").mkdir(parents=True)
    done = cli("run", model, written(tmp_path, "x", "4"), "--output", tmp_path / "out", status=1)
    assert "z.npy" in done.stderr
    assert os.listdir(tmp_path / "out") == ["z.npy"]


def test_a_full_disk_is_a_failure(cli_path):
    with open("/dev/full", "w") as full:
        done = subprocess.run([cli_path, "backends"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"standard output" in done.stderr


def test_inspect_shows_the_signature_the_steps_and_the_memory(cli):
    printed = cli("inspect", DIGITS, "--backends", "reference").stdout
    for part in ("image  float32[?,1,8,8]", "2  Gemm", "Steps on reference", "arena"):
        assert part in printed


def test_inspect_json_is_the_report(cli):
    result = json.loads(cli("inspect", DIGITS, "--shape", "image=4,1,8,8", "--json").stdout)
    report = ulna.load(DIGITS, shapes={"image": (4, 1, 8, 8)}).report()
    assert result["inputs"][0]["shape"] == [-1, 1, 8, 8]
    assert [step["backend"] for step in result["steps"]] == [s.backend for s in report.steps]
    blocks = [vars(block) for block in report.memory.blocks]
    assert result["memory"] == {**vars(report.memory), "blocks": blocks}
    assert cli("inspect", DIGITS, "--shape", "4,1,8,8", "--dot").stdout == report.dot


def test_inspect_describes_a_model_that_it_refuses(cli, tmp_path):
    model = tiny.saved(tmp_path, tiny.chain(["acme:Fold"], [2]))
    result = json.loads(cli("inspect", model, "--json", status=1).stdout)
    assert result["inputs"][0]["name"] == "x"
    assert "Fold" in result["unsupported"][0]


def test_a_model_that_cannot_take_the_guessed_extents_asks_for_a_shape(cli, tmp_path):
    content = tiny.chain(["MaxPool"], [None, 1, None], kernel_shape=[4])
    model = tiny.saved(tmp_path, content)
    result = json.loads(cli("inspect", model, "--json").stdout)
    assert not result["unsupported"]
    assert "--shape" in result["needs_shapes"]
    for command in (["bench"], ["profile"], ["inspect", "--dot"]):
        assert "--shape" in cli(*command, model, status=1).stderr
    assert "max_pool" in cli("profile", model, "--shape", "1,1,9", "--runs", 1).stdout


def test_bench_reports_times_in_order(cli):
    result = json.loads(cli("bench", DIGITS, "--runs", 20, "--threads", 1, "--json").stdout)
    assert (result["runs"], result["threads"]) == (20, 1)
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p99_ms"]
    assert min(result["load_ms"], result["first_run_ms"]) > 0
    assert 2**20 < result["peak_memory_bytes"] < 2**25
    assert "of 1 run\n" in cli("bench", DIGITS, DIGIT, UNIT, "--runs", 1).stdout


def test_profile_accounts_for_every_product(cli):
    result = json.loads(cli("profile", DIGITS, "--runs", 3, "--json").stdout)
    assert sum(step["multiply_adds"] for step in result["steps"]) == 64 * 64 + 64 * 10
    assert result["total_ms"] == pytest.approx(sum(step["median_ms"] for step in result["steps"]))
    assert "GMAC/s" in cli("profile", DIGITS, "--runs", 3).stdout


def test_backends_lists_what_python_does(cli):
    result = json.loads(cli("backends", "--json").stdout)
    assert [backend["id"] for backend in result["backends"]] == [b.id for b in ulna.backends()]
    assert result["instruction_sets"] == ulna.instruction_sets()
    assert "reference" in cli("backends").stdout


def test_a_bad_plugin_gets_a_warning_and_harms_nothing(cli, tmp_path):
    plugin = written(tmp_path, "broken.so", "not a library")
    assert "broken.so" in cli("run", DIGITS, DIGIT, UNIT, "--backend-path", plugin).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Usage"),
        (("fly",), "fly"),
        (("run",), "MODEL"),
        (("run", DIGITS), '"image" float32[?,1,8,8]'),
        (("run", DIGITS, DIGIT, DIGIT), "1 input"),
        (("run", DIGITS, f"image={DIGIT}", f"image={DIGIT}"), "twice"),
        (("run", DIGITS, DIGIT, "--top", 0), "--top"),
        (("run", DIGITS, DIGIT, "--std", 0), "--std"),
        (("run", DIGITS, DIGIT, "--mean", "nan"), "--mean"),
        (("run", DIGITS, DIGIT, "--pixels", "tf"), "--pixels caffe"),
        (("run", DIGITS, DIGIT, UNIT, "--std", 2), "excludes"),
        (("run", DIGITS, DIGIT, "--mean", 0.5, "--std", 0.5), "multiply both by 255"),
        (("run", DIGITS, DIGIT, "--std", 0.229), "multiply both by 255"),
        (("run", DIGITS, DIGIT, "--background", "0,0,256"), "--background"),
        (("bench", DIGITS, UNIT), "images"),
        (("run", DIGITS, DIGIT, "--colour"), "--colour"),
        (("bench", DIGITS, "--crop"), "images"),
        (("bench", DIGITS, "--runs", "many"), "--runs"),
        (("bench", DIGITS, "--threads", -1), "--threads"),
        (("inspect", DIGITS, "--shape", "image=1x1x8x8"), "--shape"),
        (("inspect", DIGITS, "--backend-option", "fast"), "BACKEND.NAME=VALUE"),
        (("inspect", DIGITS, "--memory-strategy", "heap"), "offsets"),
        (("inspect", DIGITS, "--dot", "--json"), "--dot"),
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments, message):
    done = cli(*arguments, status=2)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((f"picture={DIGIT}",), 'no input named "picture"; its inputs are "image"'),
        ((DIGIT, UNIT, "--shape", "image=1,1,9,9"), "needs shape [?,1,8,8] but got [1,1,9,9]"),
        ((DIGIT, UNIT, "--backends", "npu"), "npu"),
        ((DIGIT, UNIT, "--isa", "mmx"), "mmx"),
        ((DIGIT, "--mean", "1,2,3"), "1 channel"),
        (("absent.png",), "absent.png: No such file"),
        ((tiny.DEMO,), "directory"),
        ((DIGITS,), "isn't .npy, JPEG, PNG, BMP or text"),
    ],
)
def test_a_refusal_exits_with_1(cli, arguments, message):
    done = cli("run", DIGITS, *arguments, status=1)
    assert message in done.stderr
    assert not done.stdout
