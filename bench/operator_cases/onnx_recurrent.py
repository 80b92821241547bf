"""ONNX's recurrent layers."""

from typing import Any

import numpy as np

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import Operand, fixed, floats, given, integers

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(
    operator: str,
    steps: int,
    batch: int,
    depth: int,
    units: int,
    *,
    ragged: bool = False,
    constant: bool = True,
    **attributes: Any,
) -> Case:
    """Weights are as PyTorch initialises them. A ragged batch is from half to all of its steps."""
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, size = GATES[operator] * units, units**-0.5

    def weights(*shape: int) -> Operand:
        operand = floats(ways, *shape, low=-size, high=size)
        return fixed(operand) if constant else operand

    lengths = given(np.linspace(steps, steps // 2, batch), "int32") if ragged else None
    operands = weights(rows, depth), weights(rows, units), weights(2 * rows), lengths
    case = onnx_case(
        operator, floats(steps, batch, depth), *operands, hidden_size=units, **attributes
    )
    words = [f"{name}={value}" for name, value in attributes.items()]
    words += ["ragged"] * ragged + ["run-time weights"] * (not constant)
    label = " ".join([f"{steps} steps of [{batch},{depth}] to {units}", *words])
    return Case("onnx", operator, label, case.build)


def dynamic_lstm(steps: int, batch: int, depth: int, units: int) -> Case:
    """Its weights have seven bits, so that ONNX Runtime's byte products on AVX2 don't saturate."""
    matrices = [
        fixed(integers(2, rows, 4 * units, low=-63, high=64, type="int8"))
        for rows in (depth, units)
    ]
    scaling = np.full(2, units**-0.5 / 64, np.float32), np.zeros(2, np.int8)
    case = onnx_case(
        "com.microsoft:DynamicQuantizeLSTM",
        floats(steps, batch, depth),
        *matrices,
        fixed(floats(2, 8 * units, low=-0.1, high=0.1)),
        *[None] * 4,
        *scaling * 2,
        hidden_size=units,
        direction="bidirectional",
    )
    label = f"{steps} steps of [{batch},{depth}] to {units}"
    return Case("onnx", case.operator, label, case.build, tolerance=0.01)


BOTH: dict[str, Any] = {"direction": "bidirectional"}

CASES = [
    *(
        layer(operator, *sizes, ragged=operator == "LSTM")
        for operator in GATES
        for sizes in [
            (10_000, 1, 16, 16),
            (10_000, 1, 64, 64),
            (200, 1, 256, 512),
            (50, 32, 128, 256),
        ]
    ),
    layer("GRU", 1, 1, 64, 96, linear_before_reset=1),
    layer("GRU", 200, 1, 56, 112, ragged=True, linear_before_reset=1, **BOTH),
    layer("GRU", 100, 8, 128, 128, linear_before_reset=1, **BOTH),
    layer("LSTM", 1, 1, 128, 128),
    layer("LSTM", 80, 6, 288, 48, **BOTH),
    layer("LSTM", 100, 2, 128, 128, clip=3.0, input_forget=1, direction="reverse"),
    layer("LSTM", 20, 1, 128, 128, constant=False),
    dynamic_lstm(100, 1, 640, 256),
    dynamic_lstm(50, 8, 128, 128),
]
