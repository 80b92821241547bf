"""Cases for the TFLite operators that keep state or call subgraphs."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_draw import case
from tflite_writer import Graph, Node, Tensor, constant, options

TANH = 4

# ---- Recurrent cells ----


def quantized(d, shape, dtype, reach):
    most = np.iinfo(dtype).max
    scale = reach * d.rng.uniform(0.7, 1.3) / most
    return constant(d.rng.integers(-most, most + 1, shape), dtype, scale=scale)


def matrix(d, *shape):
    """Weights in the case's form. A third of float cases have int8 ones."""
    if d.quantized or d.seed % 3 == 2:
        d.dynamic_range = not d.quantized
        return quantized(d, shape, np.int8, 0.25)
    return d.constant(shape, -0.25, 0.25)


def bias(d, count, reach=4000):
    if d.quantized:
        return constant(d.rng.integers(-reach, reach, count), np.int32, scale=1e-4)
    return d.constant([count], -1, 1)


def state(shape, dtype="float32", **encoding):
    return Tensor(dtype, shape, variable=True, **encoding)


def sequence(d, batch, depth, time_major):
    steps = d.integer(1, 6)
    return d.input([steps, batch, depth] if time_major else [batch, steps, depth])


class Cell:
    """The operands of one LSTM. Seed 0 gives the plain cell, and later ones its variants."""

    def __init__(self, d, depth, twin=None):
        self.d, self.units = d, twin.units if twin else d.pick(8, 16, 19)
        self.coupled, peepholes, projects = (d.seed > 0 and d.flag() for _ in range(3))
        if twin:
            self.coupled, projects = twin.coupled, twin.width < twin.units
        self.width = self.units - 3 * (projects and not (peepholes and d.quantized))
        self.operands = self.gates(lambda: matrix(d, self.units, depth))
        self.operands += self.gates(lambda: matrix(d, self.units, self.width))
        spies = self.gates(lambda: self.vector(matrix) if peepholes else None)
        self.operands += spies[:3] + self.gates(lambda: bias(d, self.units))
        self.operands += (
            [matrix(d, self.width, self.units), bias(d, self.width)] if projects else [None] * 2
        )

    def gates(self, make):
        return [None if self.coupled else make(), make(), make(), make()]

    def vector(self, make):
        d = self.d
        return quantized(d, [self.units], np.int16, 1) if d.quantized else make(d, self.units)

    def states(self, batch, y):
        if not self.d.quantized:
            return [state((batch, self.width)), state((batch, self.units))]
        hidden = state((batch, self.width), "int8", scale=y.scale, zero=y.zero)
        return [hidden, state((batch, self.units), "int16", scale=2.0 ** self.d.pick(-11, -12))]


def lstm_options(d):
    activation = d.pick(TANH, TANH, 1, 3) if d.seed and not d.quantized else TANH
    clips = {"cellClip": d.pick(0.0, 0.8), "projClip": d.pick(0.0, 0.6)}
    return {"fusedActivationFunction": activation, **clips}


@case("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(d):
    batch, depth, fields, y = d.integer(1, 3), d.integer(1, 20), lstm_options(d), d.output(1)
    if d.operator == "LSTM":
        x, kind = d.input([batch, depth]), "LSTM"
    else:
        fields["timeMajor"] = d.flag()
        x, kind = sequence(d, batch, depth, fields["timeMajor"]), "UnidirectionalSequenceLSTM"
    cell, normalizes = Cell(d, depth), d.seed >= 3
    norms = cell.gates(lambda: cell.vector(bias) if normalizes else None)
    node = d.node([x, *cell.operands, *cell.states(batch, y), *norms], y, kind, **fields)
    if d.quantized:
        inner = d.encoding(1) if cell.operands[15] else {"scale": y.scale, "zero": y.zero}
        node.intermediates = [Tensor("int16", (0,), d.rng.uniform(2e-4, 5e-4)) for _ in range(4)]
        node.intermediates.append(Tensor("int8", (0,), **inner))


def bidirectional(d, batch, depth, fields):
    """The sequences, whether the second has weights of its own, and the outputs."""
    fields["timeMajor"] = d.flag()
    # LiteRT misplaces the state of a batch-major batch if the outputs are merged.
    fields["mergeOutputs"] = d.flag() and (fields["timeMajor"] or batch == 1)
    x = sequence(d, batch, depth, fields["timeMajor"])
    # LiteRT's batch-major RNN reads the wrong sequence for "backward".
    use = d.pick(*("none", "weighted", "backward")[: 2 + fields["timeMajor"]])
    second = None if use == "none" else d.input(x.shape)
    return x, second, use == "weighted", [d.output() for _ in range(2 - fields["mergeOutputs"])]


@case("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(d):
    batch, depth, fields = d.integer(1, 3), d.integer(1, 20), lstm_options(d)
    x, second, weighted, outputs = bidirectional(d, batch, depth, fields)
    cells = [first := Cell(d, depth), Cell(d, depth, first)]
    inputs = [x, *cells[0].operands, *cells[1].operands]
    inputs += [*cells[0].states(batch, None), *cells[1].states(batch, None), second]
    for cell in cells:
        inputs += cell.gates(lambda c=cell: matrix(d, c.units, depth) if weighted else None)
    d.node(inputs, outputs, "BidirectionalSequenceLSTM", **fields)


def rnn_operands(d, batch, depth, units):
    return [matrix(d, units, depth), matrix(d, units, units), bias(d, units), state((batch, units))]


@case("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def rnn(d):
    batch, depth, units = d.integer(1, 3), d.integer(1, 20), d.integer(2, 12)
    operands, fields = (
        rnn_operands(d, batch, depth, units),
        {"fusedActivationFunction": d.pick(1, TANH)},
    )
    if d.operator == "RNN":
        d.node([d.input([batch, depth]), *operands], None, "RNN", **fields)
    elif d.operator == "UNIDIRECTIONAL_SEQUENCE_RNN":
        time_major = d.flag()
        x = sequence(d, batch, depth, time_major)
        d.node([x, *operands], None, "SequenceRNN", timeMajor=time_major, **fields)
    else:
        x, second, weighted, outputs = bidirectional(d, batch, depth, fields)
        extra = [matrix(d, units, depth) if weighted else None for _ in range(2)]
        inputs = [x, *operands, *rnn_operands(d, batch, depth, units), second, *extra]
        d.node(inputs, outputs, "BidirectionalSequenceRNN", **fields)


@case("SVDF")
def svdf(d):
    batch, depth, rank, units, memory = (d.integer(1, most) for most in (3, 20, 3, 9, 9))
    shape = (batch, units * rank * memory)
    if d.quantized:
        times = quantized(d, [units * rank, memory], np.int16, 1)
        times.data = (np.frombuffer(times.data, np.int16) // 8).tobytes()
        history = state(shape, "int16", scale=3e-4)
    else:
        times, history = matrix(d, units * rank, memory), state(shape)
    inputs = [
        d.input([batch, depth]),
        matrix(d, units * rank, depth),
        times,
        bias(d, units),
        history,
    ]
    activation = 1 if d.quantized else d.pick(0, 1, TANH)
    d.node(inputs, d.output(0.5), "SVDF", rank=rank, fusedActivationFunction=activation)


# ---- Subgraphs ----


def like(d, shape):
    return Tensor(d.type, tuple(shape), **d.shared)


def rearranging_graph(d, shape, order):
    """A subgraph that gathers the three rows of its input in this order."""
    x, y = like(d, shape), like(d, shape)
    return Graph([x], [y], [Node("GATHER", [x, constant(order)], [y], options("Gather"))])


@case("IF")
def branch(d):
    shape = [3, *d.shape(0, 2)]
    d.subgraphs = [rearranging_graph(d, shape, order) for order in ([1, 2, 0], [2, 2, 1])]
    inputs = [d.indices([1], 2, "bool"), d.input(shape)]
    d.node(inputs, like(d, shape), "If", thenSubgraphIndex=1, elseSubgraphIndex=2)


@case("WHILE")
def loop(d):
    shape = [3, *d.shape(0, 2)]
    count, more = Tensor("int32"), Tensor("bool")
    condition = Graph([count, like(d, shape)], [more], [Node("LESS", [count, constant(4)], [more])])
    body, successor = rearranging_graph(d, shape, [1, 2, 0]), Tensor("int32")
    body.inputs.insert(0, count)
    body.outputs.insert(0, successor)
    body.nodes.append(Node("ADD", [count, constant(1)], [successor]))
    d.subgraphs = [condition, body]
    outputs = [Tensor("int32"), like(d, shape)]
    d.node(
        [d.indices([], 6), d.input(shape)],
        outputs,
        "While",
        condSubgraphIndex=1,
        bodySubgraphIndex=2,
    )


@case("STABLEHLO_COMPOSITE")
def composite(d):
    shape, table = [3, *d.shape(0, 2)], schema.StableHLOCompositeOptionsT()
    table.name, table.decompositionSubgraphIndex, table.compositeAttributes = "test.rotate", 1, [0]
    d.subgraphs = [rearranging_graph(d, shape, [1, 2, 0])]
    d.node([d.input(shape)], like(d, shape), table)


def handle(graph, name):
    resource = Tensor("resource")
    graph.nodes.append(Node("VAR_HANDLE", [], [resource], options("VarHandle", sharedName=name)))
    return resource


@case("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")
def delay(d):
    """Gives the previous run's input. Half of the cases compute the first value."""
    shape, setup = [3, *d.shape(0, 2)], Graph()
    first = d.constant(shape)
    if d.seed % 2:
        setup.nodes.append(Node("RESHAPE", [first, constant(shape)], [first := like(d, shape)]))
    resource = handle(setup, "previous")
    setup.nodes.append(Node("ASSIGN_VARIABLE", [resource, first], []))
    d.subgraphs = [setup]
    d.graph.nodes.append(Node("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1)))
    resource = handle(d.graph, "previous")
    d.node([resource], like(d, shape), operator="READ_VARIABLE")
    d.graph.nodes.append(Node("ASSIGN_VARIABLE", [resource, d.input(shape)], []))
