"""The delegate under other hosts than the pinned LiteRT, which is dressed up here as an old one."""

import ctypes
from ctypes import POINTER, c_int, c_void_p

import numpy as np
import pytest
from flatbuffers import flexbuffers

from test_delegate import delegate
from test_tflite_operators import draw_case
from tflite_writer import OPTIMIZED, Graph, Node, Tensor, constant, options, run_litert, write

# Counted in pointers, from the start of TfLiteDelegate, TfLiteContext and TfLiteNode.
PREPARE, GET_NODE, GET_EXTERNAL, SET_EXTERNAL, OPTIONS, NODE_SIZE = 1, 7, 10, 11, 5, 10
Words = POINTER(c_void_p)
Prepare = ctypes.CFUNCTYPE(c_int, Words, c_void_p)
GetNode = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, POINTER(Words), c_void_p)
GetExternal = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_int)
SetExternal = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_void_p)


def address(function):
    return ctypes.cast(function, c_void_p).value


def under_old_host(size):
    """A delegate whose host has `size` bytes of each node's options, with rubbish after them."""
    plugin = delegate(disable_tflite_runtime_fallback=True)
    interface = ctypes.cast(plugin._get_native_delegate_pointer(), Words)
    prepare, kept = Prepare(interface[PREPARE]), []

    def prepare_as_old_host(context, own):
        get_node = GetNode(context[GET_NODE])

        def get_old_node(host, index, node, registration):
            status = get_node(host, index, node, registration)
            copy = (c_void_p * NODE_SIZE)(*node[0][:NODE_SIZE])
            members = ctypes.create_string_buffer(
                ctypes.string_at(copy[OPTIONS], size) + b"\1" * 64
            )
            copy[OPTIONS], node[0] = ctypes.addressof(members), ctypes.cast(copy, Words)
            kept.extend([copy, members])
            return status

        old = {
            GET_NODE: GetNode(get_old_node),
            GET_EXTERNAL: GetExternal(lambda *_: None),
            SET_EXTERNAL: SetExternal(lambda *_: None),
        }
        real = {place: context[place] for place in old}
        for place, function in old.items():
            context[place] = address(function)
        status = prepare(context, own)
        for place, function in real.items():
            context[place] = function
        return status

    plugin.prepare = Prepare(prepare_as_old_host)
    interface[PREPARE] = address(plugin.prepare)
    return plugin


# The bytes before an operator's late member, the member, the version that brought it, and the bytes
# with it.
LATE_MEMBERS = {
    "STRIDED_SLICE": (20, "offset", 8, 21),
    "TRANSPOSE_CONV": (12, "fusedActivationFunction", 4, 16),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (14, "diagonalRecurrentTensors", 4, 15),
    "GATHER": (4, "batchDims", 5, 8),
    "FULLY_CONNECTED": (10, "quantSpec", 15, 28),
}


@pytest.mark.parametrize("operator", LATE_MEMBERS)
def test_only_the_members_that_the_version_proves_are_read(operator):
    old_size, member, version, new_size = LATE_MEMBERS[operator]
    sizes = set()
    for seed in range(12):
        draw, feeds = draw_case(operator, "float32", seed)
        (node,) = draw.graph.nodes
        # A converter raises the version for a member that is in use.
        is_late = bool(getattr(node.options, member))
        node.version, size = (version, new_size) if is_late else (1, old_size)
        sizes.add(size)
        model = write(draw.graph)
        np.testing.assert_equal(
            run_litert(model, feeds, OPTIMIZED, [under_old_host(size)]),
            run_litert(model, feeds, OPTIMIZED, [delegate(disable_tflite_runtime_fallback=True)]),
        )
    assert old_size in sizes


def fully_connected(version, weights, **fields):
    x, y = Tensor("float32", (1, 32)), Tensor("float32", (1, 4))
    table = options("FullyConnected", **fields)
    node = Node("FULLY_CONNECTED", [x, weights, None], [y], table, version=version)
    return write(Graph([x], [y], [node]))


def test_a_quant_spec_is_left_to_litert():
    rng = np.random.default_rng(0)
    feeds = [[rng.uniform(-1, 1, (1, 32)).astype(np.float32)]]
    two_bits = Tensor("int2", (4, 32), scale=[0.1, 0.2, 0.3, 0.4], data=rng.bytes(32))
    spec = list(flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 0.0}))
    for version in (1, 15):
        model = fully_connected(version, two_bits, quantSpec=spec)
        expected = run_litert(model, feeds, OPTIMIZED)
        np.testing.assert_equal(run_litert(model, feeds, OPTIMIZED, [delegate()]), expected)
        with pytest.raises((RuntimeError, ValueError), match="quant_spec"):
            run_litert(model, feeds, OPTIMIZED, [delegate(disable_tflite_runtime_fallback=True)])

    plain = fully_connected(15, constant(np.ones((4, 32), np.float32)))
    ((y,),) = run_litert(plain, feeds, OPTIMIZED, [delegate(disable_tflite_runtime_fallback=True)])
    np.testing.assert_allclose(y, np.full((1, 4), feeds[0][0].sum()), 1e-5)
