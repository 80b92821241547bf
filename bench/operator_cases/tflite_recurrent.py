"""TFLite's recurrent layers, in floats, with dynamic-range weights, and in integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from operator_cases.builders import Built, Case, tflite_model
from tflite_writer import Graph, Node, Tensor, constant, options

RELU, TANH = 1, 4


@dataclass
class Operands:
    """Draws the operands of one node."""

    rng: np.random.Generator
    form: str
    batch: int
    depth: int
    units: int

    @property
    def is_integer(self) -> bool:
        return self.form == "int8"

    def activations(self, *shape: int, variable: bool = False) -> Any:
        if self.is_integer:
            return Tensor("int8", shape, 1 / 128, variable=variable)
        return Tensor("float32", shape, variable=variable)

    def matrix(self, rows: int, columns: int) -> Any:
        size = columns**-0.5
        if self.form == "float32":
            return constant(self.rng.uniform(-size, size, (rows, columns)), np.float32)
        return constant(self.rng.integers(-127, 128, (rows, columns)), np.int8, scale=size / 127)

    def bias(self) -> Any:
        if self.is_integer:
            return constant(self.rng.integers(-999, 999, self.units), np.int32, scale=1e-5)
        return constant(self.rng.uniform(-0.1, 0.1, self.units), np.float32)

    def hidden(self) -> Any:
        return self.activations(self.batch, self.units, variable=True)

    def lstm_weights(self) -> list[Any]:
        widths = [self.depth] * 4 + [self.units] * 4
        matrices = [self.matrix(self.units, width) for width in widths]
        return [*matrices, *[None] * 3, *(self.bias() for _ in range(4)), None, None]

    def lstm_states(self) -> list[Any]:
        cell = Tensor("int16", (self.batch, self.units), 2.0**-11, variable=True)
        return [self.hidden(), cell if self.is_integer else self.hidden()]

    def lstm(self) -> list[Any]:
        return [*self.lstm_weights(), *self.lstm_states(), *[None] * 4]

    def two_lstms(self) -> list[Any]:
        weights = self.lstm_weights() + self.lstm_weights()
        return [*weights, *self.lstm_states(), *self.lstm_states(), *[None] * 9]

    def rnn(self) -> list[Any]:
        matrices = [self.matrix(self.units, width) for width in (self.depth, self.units)]
        return [*matrices, self.bias(), self.hidden()]

    def two_rnns(self) -> list[Any]:
        return [*self.rnn(), *self.rnn(), *[None] * 3]

    def svdf(self) -> list[Any]:
        memory = 32 if self.units < 64 else 8
        shape = (self.batch, self.units * memory)
        times = self.matrix(self.units, memory)
        history = Tensor("float32", shape, variable=True)
        if self.is_integer:
            steps = self.rng.integers(-4000, 4000, (self.units, memory))
            times = constant(steps, np.int16, scale=3e-5)
            history = Tensor("int16", shape, 3e-4, variable=True)
        return [self.matrix(self.units, self.depth), times, self.bias(), history]


BOTH = {"timeMajor": True, "mergeOutputs": True}
LAYERS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "LSTM": (Operands.lstm, "LSTM", {}),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (Operands.lstm, "UnidirectionalSequenceLSTM", {}),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (Operands.two_lstms, "BidirectionalSequenceLSTM", BOTH),
    "RNN": (Operands.rnn, "RNN", {}),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (Operands.rnn, "SequenceRNN", {}),
    "BIDIRECTIONAL_SEQUENCE_RNN": (Operands.two_rnns, "BidirectionalSequenceRNN", BOTH),
    "SVDF": (Operands.svdf, "SVDF", {"rank": 1, "fusedActivationFunction": RELU}),
}


def layer(operator: str, form: str, steps: int, batch: int, depth: int, units: int) -> Case:
    others, kind, fields = LAYERS[operator]
    shape: tuple[int, ...] = (batch, depth)
    if "SEQUENCE" in operator:
        shape = (steps, batch, depth) if fields.get("timeMajor") else (batch, steps, depth)

    def build(rng: np.random.Generator) -> Built:
        operands = Operands(rng, form, batch, depth, units)
        x, y = operands.activations(*shape), operands.activations()
        table = options(kind, **{"fusedActivationFunction": TANH, **fields})
        node = Node(operator, [x, *others(operands)], [y], table)
        if operands.is_integer and "LSTM" in operator:
            node.intermediates = [Tensor("int16", (0,), 2.0**-12) for _ in range(4)]
            node.intermediates.append(operands.activations(0))
        values = rng.uniform(-1, 1, shape) * (127 if operands.is_integer else 1)
        return tflite_model([Graph([x], [y], [node])], [values.astype(x.type)])

    tolerance = {"int8": 1, "dynamic range": 0.01}.get(form)
    return Case("tflite", operator, f"{form} {list(shape)} to {units}", build, tolerance)


FLOAT_FORMS = ("float32", "dynamic range")
STEPS = [(1, 1, 80, 128), (1, 4, 256, 512)]
SEQUENCES = [(28, 1, 28, 20), (100, 1, 128, 256), (32, 8, 64, 128)]

CASES = [
    layer(operator, form, *sizes)
    for operator, forms, all_sizes in [
        ("LSTM", (*FLOAT_FORMS, "int8"), STEPS),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (*FLOAT_FORMS, "int8"), SEQUENCES),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", FLOAT_FORMS, SEQUENCES[1:]),
        ("RNN", FLOAT_FORMS, STEPS),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", FLOAT_FORMS, SEQUENCES[1:]),
        # LiteRT crashes on this one's dynamic-range form.
        ("BIDIRECTIONAL_SEQUENCE_RNN", ["float32"], SEQUENCES[1:]),
        ("SVDF", (*FLOAT_FORMS, "int8"), [(1, 1, 96, 32), (1, 8, 400, 576)]),
    ]
    for form in forms
    for sizes in all_sizes
]
