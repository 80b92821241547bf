"""Weights that keep their width in memory, from each format, beside ONNX Runtime and LiteRT."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tflite_writer as tflite
import ulna
from helpers import relative_l2
from onnx_nodes import CONTRIB, Fixed, Node, describe, floats, make_model, run_peer

DEPTH, COLUMNS = 96, 80


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def node(operator, inputs, output, **attributes):
    domain = CONTRIB if operator in ("MatMulNBits", "GatherBlockQuantized") else ""
    return helper.make_node(operator, inputs.split(), output.split(), domain=domain, **attributes)


def model_of(nodes, feed, **constants):
    inputs = [describe(name, value) for name, value in feed.items()]
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    outputs = [helper.make_empty_tensor_value_info("y")]
    return make_model(helper.make_graph(nodes, "test", inputs, outputs, stored)).SerializeToString()


def kernels(session):
    return [s.kernel for s in session.report().steps if s.kernel.startswith(("strips", "gather"))]


def check(model, feed, expected, wanted_kernels, folder, tolerance=1e-5):
    """On `cpu` with these kernels, also once it is saved, and on back ends that expand weights."""
    session = ulna.load(model, backends="cpu")
    assert kernels(session) == wanted_kernels
    (actual,) = session.run(feed).values()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert relative_l2(actual, expected) < tolerance
    for backends in ("reference", "tosa,reference"):
        (other,) = ulna.load(model, backends=backends).run(feed).values()
        rounds = backends != "reference" and "i8" in "".join(wanted_kernels)
        assert relative_l2(other, expected) < (0.02 if rounds else tolerance), backends
    session.save(folder / "m.ulna")
    saved = ulna.load(folder / "m.ulna", backends="cpu")
    assert relative_l2(*saved.run(feed).values(), expected) < tolerance
    assert kernels(saved) == wanted_kernels


def codes(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def n_bits(rng, name, depth, columns, source, result):
    """A MatMulNBits as GenAI's builder writes it, and its constants."""
    sizes = {"K": depth, "N": columns, "block_size": 32, "accuracy_level": 4}
    constants = {name: codes(rng, columns, depth // 32, 16)}
    constants[f"{name}_scales"] = floats(rng, columns, depth // 32) / 16
    return node("MatMulNBits", f"{source} {name} {name}_scales", result, **sizes), constants


# ---- ONNX ----


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(("bits", "block"), [(4, 16), (4, 32), (4, 128), (8, 32), (8, 64)])
@pytest.mark.parametrize("rows", [1, 11])
def test_mat_mul_n_bits(rng, rows, bits, block, level, tmp_path):
    blocks = -(-DEPTH // block)
    operands = (
        floats(rng, rows, DEPTH),
        Fixed(codes(rng, COLUMNS, blocks, block * bits // 8)),
        Fixed(floats(rng, COLUMNS, blocks)),
        Fixed(codes(rng, COLUMNS, -(-blocks * bits // 8))),
        None,
        Fixed(floats(rng, COLUMNS)),
    )
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": block}
    case = Node(f"{CONTRIB}:MatMulNBits", *operands, accuracy_level=level, **sizes)
    model = case.model.SerializeToString()
    kernel = f"strips {'i8' if level == 4 else 'f32'}*q{bits}"
    # A tie in rounding the input may go the other way.
    tolerance = 1e-3 if level == 4 else 1e-5
    check(model, case.feed, run_peer(model, case.feed)[0], [kernel], tmp_path, tolerance)
    assert kernels(ulna.load(model, fast_math=True)) == [f"strips i8*q{bits}"]


def test_mat_mul_n_bits_in_float16(rng, tmp_path):
    x, scales = (floats(rng, rows, 3 * n).astype(np.float16) for rows, n in ((2, 32), (COLUMNS, 1)))
    operands = x, Fixed(codes(rng, COLUMNS, 3, 16)), Fixed(scales)
    case = Node(f"{CONTRIB}:MatMulNBits", *operands, K=DEPTH, N=COLUMNS, block_size=32)
    model = case.model.SerializeToString()
    check(model, case.feed, run_peer(model, case.feed)[0], ["strips f32*q4"], tmp_path, 2e-3)


def test_mat_mul_n_bits_whose_weights_are_inputs(rng):
    operands = floats(rng, 2, 40), codes(rng, 5, 2, 16), floats(rng, 5, 2), codes(rng, 5, 1)
    Node(f"{CONTRIB}:MatMulNBits", *operands, K=40, N=5, block_size=32).check()


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(0, 32, 4), (2, 0, 4), (2, 32, 0)])
def test_an_empty_mat_mul_n_bits(rng, rows, depth, columns, bias):
    weights = Fixed(codes(rng, columns, depth // 32, 16)), Fixed(floats(rng, columns, depth // 32))
    rest = (None, None, Fixed(floats(rng, columns))) if bias else ()
    sizes = {"K": depth, "N": columns, "block_size": 32}
    Node(f"{CONTRIB}:MatMulNBits", floats(rng, rows, depth), *weights, *rest, **sizes).check()


@pytest.mark.parametrize("isa", ulna.instruction_sets())
def test_what_is_not_finite_spoils_only_its_own_row(rng, isa):
    x = floats(rng, 6, DEPTH)
    x[1, 5], x[2, 70], x[3], x[4] = np.nan, -np.inf, 0, x[4] * 1e-36
    product, constants = n_bits(rng, "w", DEPTH, COLUMNS, "x", "y")
    model = model_of([product], {"x": x}, **constants)
    actual, expected = (ulna.load(model, backends=b, isa=isa)(x) for b in ("cpu", "reference"))
    assert np.isnan(actual).all(axis=1).tolist() == [False, True, True, False, False, False]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
@pytest.mark.parametrize("form", ["MatMul", "Gemm", "Transpose", "Gather"])
@pytest.mark.parametrize("block", [0, 20, 32])
def test_dequantize_linear(rng, block, form, dtype, tmp_path):
    limits = ml_dtypes.iinfo(dtype)
    shape = [DEPTH, COLUMNS] if form == "MatMul" else [COLUMNS, DEPTH]
    along = shape.index(DEPTH)
    blocks = [-(-n // block) if n == DEPTH else n for n in shape] if block else [COLUMNS]
    constants = {
        "codes": rng.integers(limits.min, limits.max + 1, shape).astype(dtype),
        "scales": 1.5 + floats(rng, *blocks),
        "zeros": rng.integers(limits.min, limits.max + 1, blocks).astype(dtype),
    }
    axis = along if block else 1 - along
    nodes = [node("DequantizeLinear", "codes scales zeros", "w", axis=axis, block_size=block)]
    nodes += {
        "MatMul": [node("MatMul", "x w", "y")],
        "Gemm": [node("Gemm", "x w", "y", transB=1)],
        "Transpose": [node("Transpose", "w", "t"), node("MatMul", "x t", "y")],
        "Gather": [node("Gather", "w x", "y")],
    }[form]
    feed = {"x": np.array([[3, -1, 40]]) if form == "Gather" else floats(rng, 7, DEPTH)}
    model = model_of(nodes, feed, **constants)
    kernel = f"{'gather ' if form == 'Gather' else 'strips f32*'}q{limits.bits}"
    check(model, feed, run_peer(model, feed)[0], [kernel], tmp_path)


@pytest.mark.parametrize("split", [False, True])
def test_a_decoder_is_a_few_steps(rng, split, tmp_path):
    """An embedding, a gated MLP with its norm and residual, and an output layer that is tied."""
    constants = {"shape": np.array([COLUMNS, -1]), "gain": 1 + floats(rng, DEPTH) / 2}

    def product(*arguments):
        made, own = n_bits(rng, *arguments)
        constants.update(own)
        return made

    sides = [product("g", DEPTH, 64, "n", "gate"), product("u", DEPTH, 64, "n", "up")]
    if split:
        both = product("gu", DEPTH, 128, "n", "both")
        sides = [both, node("Split", "both", "gate up", axis=-1, num_outputs=2)]
    nodes = [
        node("Reshape", "head shape", "table"),
        node("GatherBlockQuantized", "table ids head_scales", "x", block_size=32),
        node("SimplifiedLayerNormalization", "x gain", "n"),
        *sides,
        node("Sigmoid", "gate", "s"),
        node("Mul", "gate s", "active"),
        node("Mul", "active up", "h"),
        product("d", 64, DEPTH, "h", "down"),
        node("Add", "x down", "sum"),
        product("head", DEPTH, COLUMNS, "sum", "y"),
    ]
    feed = {"ids": np.array([[5, 0, 79]])}
    model = model_of(nodes, feed, **constants)
    wanted = ["gather q4"] + ["strips i8*q4"] * 3
    check(model, feed, run_peer(model, feed)[0], wanted, tmp_path, 5e-3)
    assert len(ulna.load(model).report().steps) == 4
    with pytest.raises(ulna.Error, match="index 80 is out of range"):
        ulna.load(model).run({"ids": np.array([[5, 80, 0]])})


@pytest.mark.parametrize("cast", [False, True])
def test_float16_weights(rng, cast, tmp_path):
    nodes = [node("Gather", "w ids", "x"), node("Transpose", "w", "t"), node("MatMul", "x t", "y")]
    table = floats(rng, COLUMNS, DEPTH).astype(np.float16)
    if cast:
        nodes.insert(0, node("Cast", "stored", "w", to=TensorProto.FLOAT))
    feed = {"ids": np.array([5, 0, -1])}
    model = model_of(nodes, feed, **{"stored" if cast else "w": table})
    wanted = ["gather f16", "strips f32*f16"]
    check(model, feed, run_peer(model, feed)[0], wanted, tmp_path, 1e-5 if cast else 1e-3)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_session_takes_any_number_of_rows(rng, threads):
    product, constants = n_bits(rng, "w", DEPTH, DEPTH, "x", "p")
    model = onnx.load_from_string(
        model_of([product, node("Add", "x p", "y")], {"x": floats(rng, 2, DEPTH)}, **constants)
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    session = ulna.load(model.SerializeToString(), threads=threads)
    for rows in (3, 200, 1, 0, 65, 2):
        x = floats(rng, rows, DEPTH)
        np.testing.assert_allclose(session(x), run_peer(model, {"x": x})[0], atol=5e-3)


def test_a_tied_table_is_held_once_and_at_its_own_width(rng):
    product, constants = n_bits(rng, "head", 1024, 8192, "x", "y")
    lookup = node("GatherBlockQuantized", "table ids head_scales", "x", block_size=32)
    nodes = [node("Reshape", "head shape", "table"), lookup, product]
    feed = {"ids": np.array([[5]])}
    model = model_of(nodes, feed, shape=np.array([8192, -1]), **constants)
    ulna.load(model, threads=1, memory_limit=len(model) * 3 // 2).run(feed)


# ---- TFLite ----


def tflite_weights(rng, form):
    """A tensor of weights, and the floats that it stands for."""
    if form == "float16":
        real = floats(rng, COLUMNS, DEPTH).astype(np.float16)
        return tflite.constant(real), real
    most = 127 if form == "int8" else 7
    stored = rng.integers(-most, most + 1, (COLUMNS, DEPTH))
    if form == "blocks":
        scales = rng.uniform(0.1, 1, (COLUMNS, 3)).astype(np.float16)
        real = stored * scales.astype(float).repeat(32, axis=1)
        return tflite.packed(stored, 4, blocks=(tflite.constant(scales), 32)), real
    scale = rng.uniform(0.1, 1, COLUMNS).astype(np.float32)
    if form == "int8":
        return tflite.constant(stored, np.int8, scale=scale), stored * scale[:, None]
    return tflite.packed(stored, 4, scale=scale), stored * scale[:, None]


def fully_connected(weights, dequantized=False, **fields):
    x, y = tflite.Tensor("float32", (5, DEPTH)), tflite.Tensor("float32", (5, COLUMNS))
    nodes = []
    if dequantized:
        real = tflite.Tensor("float32", (COLUMNS, DEPTH))
        nodes, weights = [tflite.Node("DEQUANTIZE", [weights], [real])], real
    options = tflite.options("FullyConnected", **fields)
    nodes.append(tflite.Node("FULLY_CONNECTED", [x, weights, None], [y], options))
    return tflite.write(tflite.Graph([x], [y], nodes))


@pytest.mark.parametrize(
    ("form", "kernel"), [("float16", "f16"), ("int8", "q8"), ("int4", "q4"), ("blocks", "q4")]
)
def test_tflite_weights_for_floats(rng, form, kernel, tmp_path):
    weights, real = tflite_weights(rng, form)
    model = fully_connected(weights, dequantized=form != "blocks")
    x = floats(rng, 5, DEPTH)
    expected = (x @ real.astype(float).T).astype(np.float32)
    check(model, [x], expected, [f"strips f32*{kernel}"], tmp_path)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_dynamic_range_rounds_rows_as_litert_does(rng, bits, asymmetric, tmp_path):
    weights, _ = tflite_weights(rng, f"int{bits}")
    model = fully_connected(weights, asymmetricQuantizeInputs=asymmetric)
    x = floats(rng, 5, DEPTH) + 0.5
    expected = tflite.run_litert(model, [[x]])[0][0]
    check(model, [x], expected, [f"strips i8*q{bits}"], tmp_path, 1e-3)
    assert relative_l2(ulna.load(model, backends="tosa,reference")(x), expected) < 1e-3
