"""MiniLM and DistilGPT-2 beside ONNX Runtime. The first run downloads MiniLM."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import dynamic_models
import ulna
from dynamic_worker import load_peer, load_ulna
from helpers import ROOT, relative_l2

pytestmark = pytest.mark.slow

SHAPES = [(1, 1), (1, 7), (3, 20), (2, 128), (1, 7), (5, 33), (1, 512)]


def test_minilm_agrees_over_changing_shapes():
    model = dynamic_models.minilm(quantized=False)
    own, peer = load_ulna(model, 0), load_peer(model, 1)
    for shape in SHAPES:
        feed = dynamic_models.minilm_feed(*shape)
        assert relative_l2(own(feed)[0], peer(feed)[0]) < 1e-4, shape


def test_minilm_runs_wholly_on_opencl():
    model = dynamic_models.minilm(quantized=False)
    session, peer = ulna.load(model, backends="opencl"), load_peer(model, 1)
    for shape in SHAPES[:4]:
        feed = dynamic_models.minilm_feed(*shape)
        assert relative_l2(next(iter(session.run(feed).values())), peer(feed)[0]) < 1e-4, shape


def test_quantised_minilm_agrees_over_changing_shapes():
    """A last-bit difference moves a value to another step, so closeness is judged in two ways."""
    model = dynamic_models.minilm(quantized=True)
    own, peer = load_ulna(model, 0), load_peer(model, 1)
    unquantised = load_peer(dynamic_models.minilm(quantized=False), 1)
    for shape in SHAPES:
        feed = dynamic_models.minilm_feed(*shape)
        actual, expected, ideal = (run(feed)[0] for run in (own, peer, unquantised))
        assert relative_l2(actual, expected) < relative_l2(expected, ideal), shape
        assert relative_l2(actual, ideal) < 1.2 * relative_l2(expected, ideal), shape


@pytest.mark.parametrize("quantized", [False, True])
def test_minilm_runs_its_composites_whole_on_cpu(quantized):
    shapes = {name: x.shape for name, x in dynamic_models.minilm_feed(2, 16).items()}
    steps = ulna.load(dynamic_models.minilm(quantized), shapes=shapes).report().steps
    counts = Counter(step.op for step in steps if step.backend == "cpu")
    assert (counts["attention"], counts["normalize"]) == (6, 13)


@pytest.mark.parametrize("flags", [[], ["--quantized"]])
def test_the_similarity_example_finds_the_related_sentence(flags):
    sentences = ["Where is my dog?", "Taxes are due in April.", "I have lost my puppy."]
    command = [sys.executable, ROOT / "examples/similarity/similarity.py", *flags, *sentences]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[1].endswith(sentences[2])


def test_gpt2_generates_the_same_tokens():
    model = dynamic_models.GPT2
    if not model.is_file():
        pytest.skip(f"there is no {model}; run `make bench-models`")
    own, peer = (
        list(itertools.islice(dynamic_models.greedy_tokens(load(model, 1)), 40))
        for load in (load_ulna, load_peer)
    )
    np.testing.assert_array_equal(own, peer)
