"""Runs each model on one thread of its format's own runtime, for arm.py to count."""

import os
import sys
from collections.abc import Callable

import numpy as np


def load_in_litert(path: str) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    return lambda: interpreter.invoke()


def load_in_onnx_runtime(path: str) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feeds = {}
    for spec in session.get_inputs():
        name = spec.type.removeprefix("tensor(").removesuffix(")")
        shape = [extent if isinstance(extent, int) else 1 for extent in spec.shape]
        feeds[spec.name] = np.zeros(shape, "float32" if name == "float" else name)
    return lambda: session.run(None, feeds)


def main() -> None:
    for path in sys.argv[1:]:
        run = load_in_litert(path) if path.endswith(".tflite") else load_in_onnx_runtime(path)
        run()
        # The plug-in of arm_counter.cpp counts what runs between two of these calls.
        os.getppid()
        run()
        os.getppid()


if __name__ == "__main__":
    main()
