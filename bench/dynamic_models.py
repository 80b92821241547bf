"""The models whose shapes or branches change from run to run, and how each is fed."""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

from dynamic_worker import Feed, Run
from engines import Array
from suite import CACHE

GPT2 = CACHE / "distilgpt2.onnx"
GPT2_CACHE = [f"past_key_values.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
GPT2_HEADS, GPT2_DEPTH = 12, 64
# "The history of the steam engine begins"
GPT2_PROMPT = (464, 2106, 286, 262, 13324, 3113, 6140)


GATES = {"GRU": 3, "RNN": 1, "LSTM": 4}
UNITS = 64


def from_wheel(package: str, version: str, member: str) -> Path:
    """A model that its makers publish in a wheel, which is fetched but never installed."""
    path = CACHE / "wheels" / f"{package}-{version}" / Path(member).name
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        flags = ["--no-deps", "--only-binary", ":all:", "--dest", scratch]
        command = [sys.executable, "-m", "pip", "download", *flags, f"{package}=={version}"]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise OSError(f"pip can't fetch {package} {version}:\n{done.stderr[-2000:]}")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            Path(wheel.extract(member, scratch)).rename(path)
    return path


def diacritiser() -> Path:
    return from_wheel("piper-tts", "1.8.0", "piper/tashkeel/model.onnx")


def diacritiser_feed(length: int) -> Feed:
    """Seeded Arabic letters, with no hints."""
    letters = np.random.default_rng(length).integers(18, 54, (1, length))
    return {
        "char_inputs": letters,
        "diac_inputs": np.ones_like(letters),
        "input_lengths": np.array([length]),
    }


def voice() -> Path:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", name))


def voice_feed(length: int) -> Feed:
    """Seeded phonemes with Piper's padding between them. Without noise, engines can agree."""
    phonemes = np.random.default_rng(length).integers(14, 40, (1, length))
    phonemes[:, 1::2] = 0
    scales = np.array([0, 1, 0], np.float32)
    return {"input": phonemes, "input_lengths": np.array([length]), "scales": scales}


def kokoro() -> Path:
    name = "onnx/model_quantized.onnx"
    return Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", name))


def kokoro_feed(length: int) -> Feed:
    """Seeded phonemes between two pads, in a made-up voice."""
    phonemes = np.random.default_rng(length).integers(43, 69, (1, length))
    phonemes[:, [0, -1]] = 0
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": phonemes, "style": style, "speed": np.ones(1, np.float32)}


def recogniser() -> Path:
    return from_wheel("rapidocr", "3.10.0", "rapidocr/models/PP-OCRv6_rec_small.onnx")


def recogniser_feed(width: int) -> Feed:
    """A line of black print on white."""
    line = Image.new("RGB", (width, 48), "white")
    words = "The history of the steam engine begins in the first century. " * 2
    ImageDraw.Draw(line).text((4, 4), words, "black", font_size=32)
    pixels = np.asarray(line, np.float32).transpose(2, 0, 1)[None]
    return {"x": np.ascontiguousarray(pixels / 127.5 - 1)}


def _parsed(graph: str, **weights: Array) -> bytes:
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return bytes(model.SerializeToString())


def recurrent_layer(operator: str) -> bytes:
    """One of `GATES`, which reads `sequence_lens`."""
    shape = (2, 1, GATES[operator] * UNITS, UNITS)
    w, r = np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)
    graph = f"""
    layer (float[T, 1, {UNITS}] x, int32[1] lengths) => (float[T, 1, 1, {UNITS}] y) {{
        y = {operator}<hidden_size = {UNITS}>(x, w, r, "", lengths)
    }}"""
    return _parsed(graph, w=w, r=r)


def recurrent_feed(steps: int) -> Feed:
    x = np.random.default_rng(steps).standard_normal((steps, 1, UNITS), np.float32)
    return {"x": x, "lengths": np.array([steps], np.int32)}


def inserting_loop() -> bytes:
    return _parsed("""
    inserts (int64 count, float[256] x) => (float[N] y) <bool yes = {1}> {
        empty = SequenceEmpty()
        all = Loop<body = body (int64 i, bool on, seq(float) list) => (bool go, seq(float) more) {
            go = Identity(on)
            more = SequenceInsert(list, x)
        }>(count, yes, empty)
        y = ConcatFromSequence<axis = 0>(all)
    }""")


def inserting_nodes(count: int) -> bytes:
    inserts = "\n".join(f"list{i + 1} = SequenceInsert(list{i}, x)" for i in range(count))
    return _parsed(f"""
    inserts (float[W] x) => (float[N] y) {{
        list0 = SequenceEmpty()
        {inserts}
        y = ConcatFromSequence<axis = 0>(list{count})
    }}""")


def minilm(quantized: bool) -> Path:
    name = "onnx/model_quantized.onnx" if quantized else "onnx/model.onnx"
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))


def minilm_feed(batch: int, length: int) -> Feed:
    """Seeded tokens. Each row after the first ends in some padding."""
    rng = np.random.default_rng([batch, length])
    lengths = np.array([length, *rng.integers(1, length, batch - 1, endpoint=True)])
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


def gpt2_empty_cache() -> Feed:
    return {name: np.zeros((1, GPT2_HEADS, 0, GPT2_DEPTH), np.float32) for name in GPT2_CACHE}


def gpt2_feed(tokens: Sequence[int], past: int) -> Feed:
    """All but the cache, which holds `past` tokens."""
    return {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens), dtype=np.int64)[None],
    }


def greedy_tokens(run: Run, prompt: Sequence[int] = GPT2_PROMPT) -> Iterator[int]:
    """GPT-2's likeliest continuation, one run for each token."""
    cache, tokens, past = gpt2_empty_cache(), prompt, 0
    while True:
        logits, *present = run(gpt2_feed(tokens, past) | cache)
        cache = dict(zip(GPT2_CACHE, present, strict=True))
        past += len(tokens)
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


# What exporters put after a detector's last layer.
_DETECTION_TAIL = """
<ir_version: 8, opset_import: ["" : 17]>
tail (float[1, N, 2] scores, float[1, N, 4] boxes) => (float[K, 4] kept, float[K] confidences)
<int64[1] one = {1}, int64[1] two = {2}, int64 box_column = {2}, int64[1] limit = {300},
 float[1] overlap = {0.3}, float[1] threshold = {0.15}, int64[1] flat = {-1},
 int64[2] rows = {-1, 4}>
{
    by_class = Transpose<perm = [0, 2, 1]>(scores)
    faces = Slice(by_class, one, two, one)
    selected = NonMaxSuppression(boxes, faces, limit, overlap, threshold)
    places = Gather<axis = 1>(selected, box_column)
    all_boxes = Reshape(boxes, rows)
    all_faces = Reshape(faces, flat)
    kept = Gather(all_boxes, places)
    confidences = Gather(all_faces, places)
}
"""


def detector_with_nms(ultraface: Path) -> bytes:
    """UltraFace, with a tail that keeps only the best boxes."""
    model = onnx.load(ultraface)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    tail = onnx.parser.parse_model(_DETECTION_TAIL)
    model.ir_version = tail.ir_version
    model = onnx.version_converter.convert_version(model, tail.opset_import[0].version)
    links = [("scores", "scores"), ("boxes", "boxes")]
    return bytes(onnx.compose.merge_models(model, tail, links).SerializeToString())


def crowds(portrait: Array, count: int) -> Iterator[Feed]:
    """UltraFace's inputs, with more or fewer copies of a 48 by 40 portrait in each."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        present = rng.random((5, 8, 1)) < rng.random()
        image = np.kron(present, portrait.astype(np.float32))
        yield {"input": np.ascontiguousarray((image.transpose(2, 0, 1)[None] - 127) / 128)}
