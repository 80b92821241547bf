"""Each family of language models, as GenAI's builder writes it, beside ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import families
import ulna
from helpers import relative_l2

# Every prompt outgrows the sliding windows. The second takes Phi-3's long rotary tables.
PROMPT_LENGTHS = (19, 41)
STEPS = 6


def first_cache(folder):
    """Empty, except that a layer with a windowed cache has its whole capacity from the start."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    window = decoder.get("sliding_window", {"layers": []})
    cache = {}
    for layer in range(decoder["num_hidden_layers"]):
        rows = window["window_size"] + 3 if layer in window["layers"] else 0
        shape = 1, decoder["num_key_value_heads"], rows, decoder["head_size"]
        for part in ("key", "value"):
            cache[f"past_key_values.{layer}.{part}"] = np.zeros(shape, np.float32)
    return cache


def in_a_loop(run, folder, tokens, length):
    """The logits after the prompt, and after each further token."""
    cache, start, rows = first_cache(folder), 0, []
    for end in range(length, len(tokens) + 1):
        feed = {"input_ids": tokens[None, start:end], "attention_mask": np.ones((1, end), np.int64)}
        outputs = run(feed | cache)
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        rows.append(outputs["logits"][0, -1])
        start = end
    return np.array(rows)


def through_run(folder, tokens, length):
    return in_a_loop(ulna.load(folder / "model.onnx").run, folder, tokens, length)


def through_generator(folder, tokens, length):
    generator, rows = ulna.Generator(folder), []
    for part in np.split(tokens, range(length, len(tokens))):
        generator.append(part)
        rows.append(generator.logits)
    return np.array(rows)


def through_onnxruntime(folder, tokens, length):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [output.name for output in peer.get_outputs()]

    def run(feed):
        return dict(zip(names, peer.run(None, feed), strict=True))

    return in_a_loop(run, folder, tokens, length)


def with_float_activations(name, folder):
    """The model without `accuracy_level`, which allows each engine its own rounding."""
    path = families.unpack(name, folder) / "model.onnx"
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    path.write_bytes(model.SerializeToString())
    return folder


def prompts():
    for length in PROMPT_LENGTHS:
        yield np.random.default_rng(length).integers(3, 320, length + STEPS), length


each_way = pytest.mark.parametrize("own", [through_run, through_generator])


@each_way
@pytest.mark.parametrize("name", families.names())
def test_float_arithmetic_agrees(name, own, tmp_path):
    folder = with_float_activations(name, tmp_path)
    for prompt in prompts():
        expected = through_onnxruntime(folder, *prompt)
        assert max(map(relative_l2, own(folder, *prompt), expected)) < 1e-4


@each_way
@pytest.mark.parametrize("name", [name for name in families.names() if name.endswith("int4")])
def test_int8_activations_cost_no_more_than_in_onnx_runtime(name, own, tmp_path):
    folder = families.unpack(name, tmp_path / "built")
    exact = with_float_activations(name, tmp_path / "exact")
    for prompt in prompts():
        ideal = through_onnxruntime(exact, *prompt)
        peer_error = relative_l2(through_onnxruntime(folder, *prompt), ideal)
        assert relative_l2(own(folder, *prompt), ideal) < 1.5 * peer_error + 1e-4
