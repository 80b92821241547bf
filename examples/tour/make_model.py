"""Writes block.onnx, the model that docs/architecture.md follows. Its weights are random."""

from pathlib import Path

import numpy as np
import onnx

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
block (float[1, 8, 16, 16] image) => (float[1, 16] scores) {
    wide = Conv(image, w1)
    active = Relu(wide)
    mixed = Conv<group = 16, pads = [1, 1, 1, 1]>(active, w2)
    normal = BatchNormalization(mixed, scale, bias, mean, variance)
    projected = Conv(normal, w3)
    sum = Add(projected, active)
    pooled = GlobalAveragePool(sum)
    scores = Flatten(pooled)
}
"""
WEIGHTS = {"w1": [16, 8, 1, 1], "w2": [16, 1, 3, 3], "w3": [16, 16, 1, 1]} | {
    name: [16] for name in ("scale", "bias", "mean", "variance")
}

model = onnx.parser.parse_model(MODEL)
random = np.random.default_rng(0)
for name, shape in WEIGHTS.items():
    values = random.uniform(0.1, 1, shape).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
onnx.save(model, Path(__file__).with_name("block.onnx"))
