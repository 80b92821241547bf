"""Seeded random operands for one TFLite operator, in one type."""

import zlib

import numpy as np

from tflite_writer import REFERENCE, Graph, Node, Tensor, constant, options

QUANTIZED = ("int8", "uint8", "int16")
CASES = {}


def case(*operators):
    """Registers a function of a `Draw` as the maker of these operators' cases."""

    def register(function):
        CASES.update(dict.fromkeys(operators, function))
        return function

    return register


class Draw:
    """One case. With `stand_in`, it is the same case in float32, for a type that LiteRT lacks."""

    def __init__(self, operator, dtype, seed, stand_in=False):
        self.operator, self.values_type, self.seed = operator, dtype, seed
        self.type = "float32" if stand_in else dtype
        self.rng = np.random.default_rng([zlib.crc32(operator.encode()), seed])
        self.graph = Graph()
        self.subgraphs = []
        self.sources = []
        self.quantized = dtype in QUANTIZED
        self.dynamic_range = False
        """Whether float values meet integer weights."""
        self.kernels = REFERENCE
        self.expected = None
        """A function of the inputs, for an operator that LiteRT lacks."""
        self.shared = self.encoding(4)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def cycle(self, *choices):
        """A choice that the seeds go through in turn."""
        return choices[self.seed % len(choices)]

    def flag(self):
        return self.pick(False, True)

    def integer(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def shape(self, least=1, most=4):
        return [self.integer(1, 5) for _ in range(self.integer(least, most))]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def activation(self):
        return self.pick(0, 0, 1, 2, 3)

    def encoding(self, reach):
        """A quantisation for real values of about this magnitude."""
        scale, offset = reach * self.rng.uniform(0.7, 1.3), self.integer(-20, 20)
        if not self.quantized:
            return {}
        if self.values_type == "int16":
            return {"scale": scale / 32768, "zero": 0}
        return {"scale": scale / 128, "zero": offset + 128 * (self.values_type == "uint8")}

    def values(self, shape, encoding, low=None, high=None):
        """Real numbers from `low` to `high`, as they are stored."""
        dtype = np.dtype(self.values_type)
        reach = 4 if self.quantized or dtype.kind == "f" else 50
        low = (0 if dtype.kind == "u" and not encoding else -reach) if low is None else low
        real = self.rng.uniform(low, reach if high is None else high, shape)
        if encoding:
            real = real / encoding["scale"] + encoding["zero"]
        if dtype.kind in "iu":
            real = np.clip(np.round(real), np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.asarray(real > 0 if dtype.kind == "b" else real).astype(dtype).astype(self.type)

    def source(self, tensor, make):
        """Makes `tensor` an input of the model, which `make` supplies for each run."""
        self.graph.inputs.append(tensor)
        self.sources.append(lambda: np.asarray(make(), tensor.type))
        return tensor

    def input(self, shape, low=None, high=None, encoding=None):
        encoding = self.shared if encoding is None else encoding
        tensor = Tensor(self.type, tuple(shape), **encoding)
        return self.source(tensor, lambda: self.values(shape, encoding, low, high))

    def constant(self, shape, low=None, high=None, encoding=None):
        encoding = self.shared if encoding is None else encoding
        return constant(self.values(shape, encoding, low, high), **encoding)

    def operand(self, *arguments, **settings):
        return self.pick(self.input, self.constant)(*arguments, **settings)

    def integers(self, values, dtype="int32", fixed=False):
        """Known to the model, or else given at run time."""
        array = np.asarray(values, dtype)
        if self.flag() or fixed:
            return constant(array)
        return self.source(Tensor(dtype, array.shape), lambda: array)

    def indices(self, shape, limits, dtype="int32"):
        return self.source(Tensor(dtype, tuple(shape)), lambda: self.rng.integers(0, limits, shape))

    def output(self, reach=None):
        return Tensor(self.type, **(self.shared if reach is None else self.encoding(reach)))

    def node(self, inputs, outputs=None, kind=None, operator=None, **fields):
        """Adds the operator under test, whose outputs are the model's."""
        outputs = outputs or self.output()
        outputs = outputs if isinstance(outputs, list) else [outputs]
        table = options(kind, **fields) if isinstance(kind, str) else kind
        self.graph.nodes.append(Node(operator or self.operator, inputs, outputs, table))
        self.graph.outputs = outputs
        return self.graph.nodes[-1]

    def feeds(self, count):
        return [[make() for make in self.sources] for _ in range(count)]
