"""Knows nothing of Ulna. Run it with `python -m ulna.dropin`."""

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("examples/demo/digits.onnx")
(scores,) = session.run(None, {"image": np.zeros((1, 1, 8, 8), np.float32)})
print(f"{onnxruntime.get_build_info()} gives {scores.argmax()}")
