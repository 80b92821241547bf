"""The rare core operators, which only a few framework operators become, in .ulna files."""

import numpy as np
import pytest

import ulna
from arm_tools import Graph, serialise
from onnx_nodes import Node
from test_tflite_operators import draw_case
from tflite_writer import write

RNG = np.random.default_rng(0)


def reloaded(model, folder, **options):
    ulna.load(model, **options).save(folder / "m.ulna")
    return ulna.load(folder / "m.ulna", **options)


def check_saved(model, feeds, folder, kind, **options):
    """The file has a node of `kind`, which `cpu` runs, and it gives the original's bits."""
    original, saved = ulna.load(model, **options), reloaded(model, folder, **options)
    assert {step.backend for step in saved.report().steps if step.op == kind} == {"cpu"}
    for feed in feeds:
        np.testing.assert_equal(list(saved.run(feed).values()), list(original.run(feed).values()))


@pytest.mark.parametrize(
    ("operator", "dtype", "kind"),
    [
        ("BATCH_MATMUL", "int16", "stated_rescale"),
        ("BITCAST", "int32", "bitcast"),
        ("DIV", "int16", "quantized_divide"),
        ("L2_NORMALIZATION", "uint8", "quantized_l2_normalize"),
        ("Landmarks2TransformMatrix", "float32", "sqrt"),
        ("NON_MAX_SUPPRESSION_V5", "float32", "suppress_overlaps"),
        ("REDUCE_PROD", "int8", "quantized_product"),
        ("Resampler", "float32", "warp"),
        ("SVDF", "int8", "quantized_svdf"),
        ("TFLite_Detection_PostProcess", "uint8", "detect"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8", "quantized_lstm"),
    ],
)
def test_tflite_operators(operator, dtype, kind, tmp_path):
    met = 0
    for seed in range(6):
        draw, feeds = draw_case(operator, dtype, seed)
        model = write(draw.graph, *draw.subgraphs)
        if kind in [step.op for step in ulna.load(model, exact=True).report().steps]:
            check_saved(model, feeds, tmp_path, kind, exact=True)
            met += 1
    assert met


def test_onnx_operators(tmp_path):
    x = RNG.standard_normal((2, 3, 6, 6), np.float32)
    regions = np.array([[1, 0.5, 1, 4, 5]], np.float32)
    align = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.75}
    for kind, name, feed, attributes in [
        ("determinant", "Det", [x], {}),
        ("pool_regions", "MaxRoiPool", [x, regions], {"pooled_shape": [2, 3]}),
        ("pool_regions", "RoiAlign", [x, regions[:, 1:], np.array([1])], align),
        ("random", "RandomNormalLike", [x], {"seed": 2.0}),
    ]:
        check_saved(
            Node(name, *feed, **attributes).model.SerializeToString(), [feed] * 2, tmp_path, kind
        )


def test_saved_random_values_without_a_seed_are_always_new(tmp_path):
    model = Node("RandomUniform", shape=[8]).model.SerializeToString()
    first, second = reloaded(model, tmp_path), reloaded(model, tmp_path)
    assert len({session().tobytes() for session in (first, first, second)}) == 3


def test_tosa_counts_leading_zeros(tmp_path):
    graph = Graph()
    graph.add("CLZ", [graph.input("INT32", [4])], "INT32", [4])
    feed = [np.array([0, 1, -1, 2**20], np.int32)]
    check_saved(serialise([graph])[0], [feed], tmp_path, "leading_zeros")


def test_a_custom_operator_needs_its_code_at_load(tmp_path):
    graph = Graph()
    graph.add("CUSTOM", [graph.input("FP32", [4])], "FP32", [4], "copy", "acme", [0])
    copy = ulna.CustomOperator(lambda inputs, attributes: inputs[0])
    saved = reloaded(serialise([graph])[0], tmp_path, custom_operators={"acme:copy": copy})
    np.testing.assert_array_equal(saved([1.0, 2, 3, 4]), [1, 2, 3, 4])
    with pytest.raises(ulna.UnsupportedError, match="copy"):
        ulna.load(tmp_path / "m.ulna")
