"""Plug-ins as a vendor meets them: built outside the tree, against an installation."""

import json
import os
import shutil

import numpy as np
import pytest

import ulna
from helpers import build_plugin, relative_l2, run, seeded_inputs
from onnx_expressions import Pair, op, trace

MOBILENET = "tflite/mobilenet_v1_025_224_f32.tflite"
SPLIT = ["padded", "cpu", "reference"]
SMALL_MEMORY = {"padded": {"weight_memory": 4000}}


@pytest.fixture(scope="module")
def plugin(build_folder, tmp_path_factory):
    return build_plugin(build_folder, tmp_path_factory.mktemp("plugin"))


@pytest.fixture(scope="module")
def residual():
    """A block with a depthwise convolution and an addition between other operators, and a feed."""
    rng = np.random.default_rng(0)
    feed = {"x": rng.normal(size=(2, 5, 7, 9)).astype(np.float32)}
    depthwise = rng.normal(size=(5, 1, 3, 2)).astype(np.float32)
    pointwise = rng.normal(size=(5, 5, 1, 1)).astype(np.float32)

    def block(x):
        y = op.Conv(x, pointwise)
        z = op.Relu(op.Conv(y, depthwise, group=5, pads=[2, 0, 2, 1], dilations=[2, 1]))
        return op.Conv(y + z, pointwise), z

    return trace(block, feed), feed


@pytest.mark.parametrize("strategy", ["offsets", "blobs", "no_reuse"])
def test_a_split_mobilenet_agrees_with_litert(plugin, models, strategy):
    from ai_edge_litert.interpreter import Interpreter

    session = ulna.load(
        models / MOBILENET,
        backends=["padded", "cpu"],
        backend_paths=plugin,
        backend_options=SMALL_MEMORY,
        memory_strategy=strategy,
    )
    (image,) = seeded_inputs(session).values()
    oracle = Interpreter(str(models / MOBILENET), num_threads=1)
    oracle.allocate_tensors()
    oracle.set_tensor(oracle.get_input_details()[0]["index"], image)
    oracle.invoke()
    expected = oracle.get_tensor(oracle.get_output_details()[0]["index"])
    assert relative_l2(session(image), expected) < 1e-4

    report = session.report()
    assert [step.op for step in report.steps].count("depthwise") == 6
    assert [edge.transfer for edge in report.edges] == ["copy"] * 12
    assert {block.memory for block in report.memory.blocks} == {"host", "padded"}
    assert {event.kind for event in session.profile([image])} == {"step", "copy", "buffer_sync"}


def test_inspect_shows_placements_edges_and_refusals(plugin, models, cli):
    arguments = ["inspect", models / MOBILENET, "--backends", "padded,cpu"]
    arguments += ["--backend-path", plugin]
    printed, dot = cli(*arguments).stdout, cli(*arguments, "--dot").stdout
    assert "padded declined: doesn't implement softmax" in printed
    assert printed.count("cpu -> padded") == printed.count("padded -> cpu") == 13
    assert "declined: padded doesn't implement softmax" in dot
    assert dot.count("cpu to padded: copy") == dot.count("padded to cpu: copy") == 13


def test_a_residual_block_agrees_with_onnx_runtime(plugin, residual):
    model, feed = residual
    pair = Pair(model, backends=SPLIT, backend_paths=plugin.parent)
    pair.check(**feed)
    steps = pair.session.report().steps
    assert {step.op for step in steps if step.backend == "padded"} == {"copy", "depthwise", "add"}


def test_a_failed_part_goes_to_the_next_back_end(plugin, residual):
    model, feed = residual
    options = {"backend_paths": plugin, "backend_options": {"padded": {"weight_memory": 100}}}
    pair = Pair(model, backends=SPLIT, **options)
    pair.check(**feed)
    reasons = {refusal.reason for step in pair.session.report().steps for refusal in step.refusals}
    assert "has room for 100 bytes of weights, not 120" in reasons
    with pytest.raises(ulna.Error, match="padded has room for 100 bytes"):
        ulna.load(model, backends="padded", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_memory": "lots"}, "back end padded: weight_memory must be a number"),
        ({"speed": 11}, 'no option "speed"; it has weight_memory'),
    ],
)
def test_bad_options_are_refused(plugin, residual, options, message):
    with pytest.raises(ulna.InvalidArgumentError, match=message):
        ulna.load(
            residual[0], backends=SPLIT, backend_paths=plugin, backend_options={"padded": options}
        )


def test_the_environment_names_plugins_and_each_loads_once(plugin, cli, tmp_path):
    (tmp_path / "link.so").symlink_to(plugin)
    environment = os.environ | {"ULNA_BACKEND_PATH": f":{plugin.parent}::{tmp_path}:"}
    done = cli("backends", "--json", env=environment)
    assert json.dumps(json.loads(done.stdout)).count('"id": "padded"') == 1
    assert "can't load" not in done.stdout + done.stderr


VERSION = 'extern "C" unsigned ulna_plugin_version() { return %d; }\n'
DESCRIBE = 'extern "C" void ulna_plugin_describe(void*) { %s; }\n'
SOURCES = {
    "foreign": "[[gnu::constructor]] void start() { __builtin_trap(); }",
    "old": VERSION % 0 + DESCRIBE % "__builtin_trap()",
    "half": VERSION % 3,
    "throwing": VERSION % 3 + DESCRIBE % "throw 1",
    "unlinked": "void absent();" + VERSION % 3 + DESCRIBE % "absent()",
    "nameless": VERSION % 3 + DESCRIBE % "",
}
REASONS = {
    "empty": "",
    "folder": "",
    "pipe": "",
    "text": "not a shared library",
    "truncated": "cut short",
    "twin": 'its id "padded" is taken',
    "foreign": "not a plug-in",
    "old": "built for plug-in interface 0",
    "half": "doesn't export ulna_plugin_describe",
    "throwing": "threw",
    "unlinked": "undefined symbol",
    "nameless": "must be lower-case",
}


@pytest.fixture(scope="module")
def bad_plugins(plugin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    (folder / "empty.so").touch()
    (folder / "folder.so").mkdir()
    os.mkfifo(folder / "pipe.so")
    (folder / "text.so").write_text("version https://git-lfs.github.com/spec/v1\n")
    (folder / "truncated.so").write_bytes(plugin.read_bytes()[:12000])
    shutil.copy(plugin, folder / "twin.so")
    for name, source in SOURCES.items():
        (folder / f"{name}.cpp").write_text(source)
        run("c++", "-shared", "-fPIC", folder / f"{name}.cpp", "-o", folder / f"{name}.so")
    return folder


def test_each_bad_plugin_gets_a_message_and_harms_nothing(plugin, bad_plugins, residual):
    paths = [plugin, bad_plugins, bad_plugins / "missing.so"]
    failed = {each.library.stem: each for each in ulna.backends(paths) if not each.available}
    assert failed.keys() == REASONS.keys() | {"missing"}
    for name, status in failed.items():
        assert f"{name}.so" in status.unavailable_because
        assert REASONS.get(name, "") in status.unavailable_because

    model, feed = residual
    Pair(model, backends=SPLIT, backend_paths=paths).check(**feed)
    with pytest.raises(ulna.InvalidArgumentError, match=r'(?s)no back end "old".*old\.so.*rebuild'):
        ulna.load(model, backends="old", backend_paths=paths)
