"""The signatures of a TFLite file share its variables and weights."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_array_equal

import ulna
from tflite_writer import Graph, Node, Tensor, build, constant, options, serialize, write


def pair():
    return Tensor("float32", (2,))


def handle(graph, name):
    resource = Tensor("resource")
    table = options("VarHandle", container="", sharedName=name)
    graph.nodes.append(Node("VAR_HANDLE", [], [resource], table))
    return resource


def accumulator(signature, variable, setup=None):
    """Adds its input to `variable`, and gives the sum."""
    x, old, new = pair(), pair(), pair()
    graph = Graph([x], [new], signature=signature)
    if setup is not None:
        graph.nodes.append(Node("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=setup)))
    resource = handle(graph, variable)
    graph.nodes += [
        Node("READ_VARIABLE", [resource], [old]),
        Node("ADD", [x, old], [new]),
        Node("ASSIGN_VARIABLE", [resource, new], []),
    ]
    return graph


def initialiser(computed):
    graph = Graph()
    for name, value in {"shared": [100.0, 200.0], "own": [7.0, 8.0]}.items():
        first = constant(value)
        if computed:
            graph.nodes.append(Node("NEG", [first], [first := pair()]))
        graph.nodes.append(Node("ASSIGN_VARIABLE", [handle(graph, name), first], []))
    return graph


def three_signatures(computed=False):
    graphs = [
        accumulator(*names, 3) for names in zip("abc", ["shared", "shared", "own"], strict=True)
    ]
    return write(*graphs, initialiser(computed))


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("first", "abc")
def test_any_order_of_calls_agrees_with_litert(first, computed):
    model = three_signatures(computed)
    oracle = Interpreter(model_content=model)
    runners = {name: oracle.get_signature_runner(name) for name in "abc"}
    session = ulna.load(model, signature=first)
    rng = np.random.default_rng(ord(first))
    for name in rng.choice(list("abc"), 12):
        x = rng.integers(-9, 9, 2).astype(np.float32)
        # Each leads to the others, whenever it is opened.
        session = session.with_signature(str(name))
        assert_array_equal(session(x), runners[name](in0=x)["out0"])


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("first", "ab")
def test_a_signature_that_leaves_the_setup_to_another(first, computed):
    model = write(accumulator("a", "shared", 2), accumulator("b", "shared"), initialiser(computed))
    session = ulna.load(model, signature=first)
    a, b = session.with_signature("a"), session.with_signature("b")
    start = np.float32([100, 200]) * (-1 if computed else 1)
    for count, each in enumerate([a, b, a, b], 1):
        assert_array_equal(each([1.0, 1.0]), start + count)


@pytest.mark.parametrize("duplicate", [ulna.Session.clone, copy.copy, copy.deepcopy])
def test_reset_covers_all_and_a_clone_shares_nothing(duplicate):
    a = ulna.load(three_signatures())
    b, c = a.with_signature("b"), a.with_signature("c")
    a([1.0, 1.0]), c([1.0, 1.0])
    other = duplicate(b)
    b.reset()
    assert a([0.0, 0.0]).tolist() == [100, 200]
    assert c([0.0, 0.0]).tolist() == [7, 8]
    assert other([1.0, 1.0]).tolist() == [102, 202]
    assert other.with_signature("a")([0.0, 0.0]).tolist() == [102, 202]
    assert other.with_signature("c")([0.0, 0.0]).tolist() == [8, 9]


def test_a_pickle_keeps_every_variable_and_the_sharing():
    graphs = accumulator("a", "shared"), accumulator("b", "shared"), accumulator("c", "own")
    a = ulna.load(write(*graphs))
    a([1.0, 2.0]), a.with_signature("c")([5.0, 6.0])
    a, b = pickle.loads(pickle.dumps((a, a.with_signature("b"))))
    assert b([1.0, 1.0]).tolist() == [2, 3]
    assert a([0.0, 0.0]).tolist() == [2, 3]
    assert pickle.loads(pickle.dumps(b)).with_signature("c")([0.0, 0.0]).tolist() == [5, 6]


def test_threads_take_turns_across_signatures():
    a = ulna.load(three_signatures())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: a.with_signature(name)([1.0, 2.0]), "ab" * 200))
    assert a([0.0, 0.0]).tolist() == [500, 1000]


def test_weights_are_packed_once():
    weights = constant(np.ones((1024, 1024), np.float32))

    def product(signature, rows):
        x, y = Tensor("float32", (rows, 1024)), Tensor("float32", (rows, 1024))
        node = Node("FULLY_CONNECTED", [x, weights], [y], options("FullyConnected"))
        return Graph([x], [y], [node], signature)

    model = build(product("prefill", 8), product("decode", 1))
    # Converters store the weights of all signatures once.
    first, second = (graph.tensors[-1] for graph in model.subgraphs)
    second.buffer = first.buffer
    prefill = ulna.load(serialize(model), memory_limit=6 * 2**20)
    assert (prefill.with_signature("decode")(np.ones((1, 1024), np.float32)) == 1024).all()


def test_a_signature_that_cant_be_run_is_refused_by_name():
    x, y = pair(), pair()
    model = write(accumulator("a", "v"), Graph([x], [y], [Node("FlexSave", [x], [y])], "save"))
    session = ulna.load(model)
    with pytest.raises(ulna.InvalidArgumentError, match=r'no signature "other".* a, save'):
        session.with_signature("other")
    with pytest.raises(ulna.UnsupportedError, match="FlexSave"):
        session.with_signature("save")
    assert session([1.0, 1.0]).tolist() == [1, 1]
