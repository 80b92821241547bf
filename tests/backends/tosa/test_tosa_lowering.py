"""The TOSA form of each core operator, reached through the cases of every TFLite operator."""

import numpy as np
import pytest

import ulna
from arm_tools import assert_agrees, run_reference_model, working_steps
from test_tflite_operators import documented, draw_case
from tflite_writer import write

SEEDS = 3
TYPES = ("float32", "int8", "uint8", "int16", "int32", "bool")
WHOLE = """ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED
    HARD_SWISH LOGISTIC MAX_POOL_2D MEAN MUL PAD RESIZE_BILINEAR SOFTMAX SUB TANH TRANSPOSE
    TRANSPOSE_CONV"""
"""Operators that are never declined in float32 or int8."""


def check_close(actual, expected, steps):
    if steps and actual.dtype.kind != "f":
        assert np.abs(actual.astype(np.int64) - expected).max(initial=0) <= steps
    else:
        assert_agrees(actual, expected)


@pytest.mark.parametrize(("operator", "dtype"), [row for row in documented() if row[1] in TYPES])
def test_lowering(operator, dtype, tmp_path):
    for seed in range(SEEDS):
        draw, (feed, *_) = draw_case(operator, dtype, seed)
        model = write(draw.graph, *draw.subgraphs)
        for exact in (False, True)[: 1 + draw.quantized]:
            print(f"seed {seed}, exact {exact}")
            folder = tmp_path / f"{seed}{exact}"
            options = {"tosa": {"dump": folder}}
            session = ulna.load(
                model, backends="tosa,reference", exact=exact, backend_options=options
            )
            actual = list(session.run(feed).values())
            expected = ulna.load(model, backends="reference", exact=exact).run(feed).values()
            for tensor, *compared in zip(draw.graph.outputs, actual, expected, strict=True):
                check_close(*compared, steps=tensor.scale is not None and not exact)

            steps = working_steps(session)
            usual = dtype in ("float32", "int8") and actual[0].dtype == dtype
            if operator in WHOLE.split() and usual and not exact:
                assert not [step.refusals for step in steps if step.refusals]
            blobs = sorted(folder.glob("*.tosa"))
            if len(steps) == len(blobs) == 1:
                check_blob(blobs[0].read_bytes(), feed)


def check_blob(content, feed):
    """A blob that takes the case's own inputs is valid under Arm's model, and runs alike there."""
    blob = ulna.load(content)
    if [(s.shape, s.dtype) for s in blob.inputs] == [(x.shape, x.dtype) for x in feed]:
        expected = run_reference_model(content, blob, feed)
        for compared in zip(blob.run(feed).values(), expected, strict=True):
            assert_agrees(*compared)
