"""A warm run into the caller's buffers allocates nothing."""

import numpy as np
import pytest

import ulna
from helpers import run, seeded_inputs
from onnx_nodes import floats, parse

# For the models whose default shapes are too small to run.
SHAPES = {
    "nnsplit_bidi_lstm": [(1, 64)],
    "ppocr_v3_text_det": [(1, 3, 96, 64)],
    "silero_vad": [(1, 576), (2, 1, 128), ()],
    "yunet_n_dynamic": [(1, 3, 96, 64)],
}


@pytest.fixture
def allocations(build_folder, tmp_path):
    def count(model, inputs):
        files = [tmp_path / f"input{index}" for index in range(len(inputs))]
        for file, x in zip(files, inputs, strict=True):
            file.write_bytes(np.array([x.ndim, *x.shape], np.int64).tobytes() + x.tobytes())
        program = build_folder / "tests/count_run_allocations"
        return sum(map(int, run(program, model, *files).split()))

    return count


def test_no_real_model_allocates(models, allocations):
    counts = {}
    for path in sorted([*models.glob("onnx/*.onnx"), *models.glob("tflite/*.tflite")]):
        if path.stem.startswith("unsupported"):
            continue
        session = ulna.load(path, prepare=False)
        names = [spec.name for spec in session.inputs]
        shapes = dict(zip(names, SHAPES.get(path.stem, ()), strict=False))
        inputs = seeded_inputs(session, shapes=shapes)
        if "sr" in inputs:
            inputs["sr"] = np.array(16000)
        counts[path.name] = allocations(path, list(inputs.values()))
    assert counts
    assert not any(counts.values()), str({name: n for name, n in counts.items() if n})


@pytest.mark.parametrize(
    "body",
    [
        """zero = Constant <value_float=0.0> ()
        above = Greater(x, zero)
        places = NonZero(above)
        found = Cast <to=1> (places)
        y = Neg(found)""",
        """shape = Shape(x)
        total = ReduceSum <keepdims=0> (x)
        flag = Cast <to=9> (total)
        flat = If(flag) <then_branch = t () => (u) { u = Flatten <axis=0> (x) },
                         else_branch = e () => (u) { u = Neg(x) }>
        y = Reshape(flat, shape)""",
        """first = ReduceMax <keepdims=0> (x)
        last, y = Scan(first, x) <num_scan_inputs=1, body = b (state, row) => (next, item) {
            item = Add(row, state)
            next = ReduceMean <keepdims=0> (item) }>""",
    ],
    ids=["a count", "a branch", "a scan"],
)
def test_stages_hand_their_results_on_without_allocating(body, allocations, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(parse(f"g (float[N,8] x) => (float[?,?] y) {{ {body} }}").SerializeToString())
    assert allocations(model, [floats(np.random.default_rng(0), 40, 8)]) == 0
