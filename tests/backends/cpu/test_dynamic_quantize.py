"""DynamicQuantizeLinear gives the same bits on every back end, instruction set and thread count."""

import numpy as np
import pytest

import ulna
from onnx_expressions import Pair, parse

MODEL = parse("""g (float[N] x) => (uint8[N] y, float scale, uint8 zero) {
    y, scale, zero = DynamicQuantizeLinear(x)
}""")
TARGETS = [{"isa": isa, "threads": 1 + i % 3} for i, isa in enumerate(ulna.instruction_sets())]


@pytest.mark.parametrize("count", [1, 15, 4097, 300_001])
@pytest.mark.parametrize(("least", "greatest"), [(-3, 5), (1, 2), (-2, -1), (0, 0)])
def test_it_agrees_with_onnx_runtime(count, least, greatest):
    x = np.random.default_rng(count).uniform(least, greatest, count).astype(np.float32)
    for options in [{"backends": "reference"}, {"backends": "cpu", "threads": 3}]:
        Pair(MODEL, **options).check(x=x)


@pytest.mark.parametrize("odd", [0.5, np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_every_target_agrees_with_reference(odd, target):
    x = np.random.default_rng(0).normal(0, 9, 100_003).astype(np.float32)
    x[54_321] = odd
    expected = ulna.load(MODEL, backends="reference")(x)
    np.testing.assert_equal(ulna.load(MODEL, backends="cpu", **target)(x), expected)
