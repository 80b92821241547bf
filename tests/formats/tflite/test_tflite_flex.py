"""Complex tensors, and the operators that converters leave to TensorFlow. NumPy is the oracle."""

import math
import re

import numpy as np
import pytest

import ulna
from helpers import ROOT
from tflite_writer import Graph, Node, Tensor, constant, options, run_litert, write

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-0.99, 0.99, (2, 3, 10)).astype("f4")
ABOVE_ONE = X + 2
SPECIAL = np.float32([0, 1, np.inf, -np.inf, np.nan])
M, N = RNG.integers(-50, 50, (3, 10), "i2"), RNG.integers(1, 9, (3, 10), "i2")
Z, W = X + 1j * Y, Y[0] - 2j * X[0]

FLEX = {
    "Acos": (np.arccos, X),
    "Acosh": (np.arccosh, ABOVE_ONE),
    "AddV2": (np.add, Z, W),
    "Angle": (np.angle, Z),
    "Asin": (np.arcsin, X),
    "Asinh": (np.arcsinh, X),
    "Atan": (np.arctan, X),
    "Atanh": (np.arctanh, X),
    "BitwiseAnd": (np.bitwise_and, M, N),
    "BitwiseOr": (np.bitwise_or, M, N),
    "ClipByValue": (np.clip, M, -N, N),
    "Complex": (lambda x, y: x + 1j * y, X, Y[0]),
    "Conj": (np.conj, Z),
    "Cosh": (np.cosh, X),
    "DivNoNan": (lambda x, y: np.where(y == 0, 0, x / y), SPECIAL, np.float32([[0], [2]])),
    "Erf": (np.vectorize(math.erf, "f"), X),
    "Exp": (np.exp, X.astype("f8")),
    "Expm1": (np.expm1, X * 1e-6),
    "FFT": (lambda z: np.fft.fft(z).astype("c8"), Z),
    "FloorDiv": (np.floor_divide, M, N),
    "FloorMod": (np.mod, M, N),
    "IFFT": (lambda z: np.fft.ifft(z).astype("c8"), Z),
    "IRFFT": (lambda z, n: np.fft.irfft(z, *n).astype("f4"), Z, np.int32([15])),
    "Invert": (np.invert, M),
    "IsFinite": (np.isfinite, SPECIAL),
    "IsInf": (np.isinf, SPECIAL),
    "IsNan": (np.isnan, SPECIAL),
    "Log": (np.log, ABOVE_ONE.astype("f8")),
    "Log1p": (np.log1p, X * 1e-6),
    "Maximum": (np.maximum, M, N),
    "Minimum": (np.minimum, M, N),
    "Mul": (np.multiply, Z, W),
    "MulNoNan": (lambda x, y: np.where(y == 0, 0, x * y), SPECIAL, np.float32([[0], [2]])),
    "Pow": (np.power, M.astype("i8"), N.astype("i8")),
    "RFFT": (lambda x, n: np.fft.rfft(x, *n).astype("c8"), X, np.int32([12])),
    "RealDiv": (np.divide, X.astype("f8"), Y.astype("f8")),
    "Reciprocal": (np.reciprocal, X),
    "Rint": (np.rint, M.astype("f4") / 2),
    "Selu": (lambda x: 1.050701 * np.where(x > 0, x, 1.6732632 * np.expm1(x)), X),
    "Sinh": (np.sinh, X),
    "Softplus": (lambda x: np.logaddexp(x, 0), X),
    "Softsign": (lambda x: x / (1 + abs(x)), X),
    "Sqrt": (np.sqrt, ABOVE_ONE.astype("f8")),
    "Sub": (np.subtract, M, N),
    "Tan": (np.tan, X),
    "TruncateDiv": (lambda m, n: np.trunc(m / n).astype("i2"), M, N),
    "TruncateMod": (np.fmod, M, N),
}


def model_of(operator, operands, result, table=None):
    """Arrays are its inputs."""
    tensors = [Tensor(x.dtype.name, x.shape) if isinstance(x, np.ndarray) else x for x in operands]
    y = Tensor(result.dtype.name, result.shape)
    inputs = [tensor for tensor in tensors if tensor.data is None]
    return write(Graph(inputs, [y], [Node(operator, tensors, [y], table)]))


def check(model, operands, expected):
    feed = [x for x in operands if isinstance(x, np.ndarray)]
    scale = np.abs(
        expected[np.isfinite(expected)], dtype="f8" if expected.dtype.kind != "c" else None
    ).max()
    for backends in (None, "reference"):
        actual = ulna.load(model, backends=backends)(*feed)
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6 * scale, strict=True)


def test_every_flex_operator_has_a_case():
    assert set(re.findall(r"`Flex(\w+)`", (ROOT / "docs/operators.md").read_text())) == set(FLEX)


@pytest.mark.parametrize("name", FLEX)
def test_flex_operators(name):
    function, *operands = FLEX[name]
    with np.errstate(all="ignore"):
        expected = function(*operands)
    check(model_of(f"Flex{name}", operands, expected), operands, expected)


@pytest.mark.parametrize(
    ("operator", "operands", "expected", "table"),
    [
        ("CAST", [Z], Z.real, None),
        ("CAST", [X], X.astype("c8"), None),
        ("MUL", [Z, Z], Z * Z, options("Mul")),
        ("MUL", [Z, constant(W)], Z * W, options("Mul")),
        ("RESHAPE", [Z, constant([5, 6])], Z.reshape(5, 6), None),
        ("TRANSPOSE", [Z, constant([1, 0])], Z.T, None),
        ("SLICE", [Z, constant([1, 2]), constant([2, 3])], Z[1:, 2:5], None),
        ("CONCATENATION", [Z, Z], np.c_[Z, Z], options("Concatenation", axis=-1)),
        ("GATHER", [Z, np.int32([2, 0])], Z[[2, 0]], options("Gather")),
        ("PAD", [Z, constant([[0, 1], [2, 0]])], np.pad(Z, [[0, 1], [2, 0]]), None),
        ("REVERSE_V2", [Z, constant([1])], Z[:, ::-1], None),
        ("SELECT_V2", [X > 0, Z, W], np.where(X > 0, Z, W), None),
        ("TILE", [W, constant([2])], np.tile(W, 2), None),
    ],
)
def test_builtin_operators_on_complex_tensors(operator, operands, expected, table):
    check(model_of(operator, operands, expected, table), operands, expected)


def test_a_spectrum_is_an_output():
    x = X.reshape(2, 3, 5)
    operands = [x, constant([4, 8])]
    model = model_of("RFFT2D", operands, np.zeros((2, 4, 5), "c8"))
    check(model, operands, run_litert(model, [[x]])[0][0])


def test_complex_arrays_need_only_numpy_s_alignment():
    memory = np.zeros(Z.size * 2 + 1, "f4")
    shifted = memory[1:].view("c8").reshape(Z.shape)
    shifted[...] = Z
    out = np.empty_like(Z)
    ulna.load(model_of("FlexConj", [Z], Z)).run([shifted], out=[out])
    np.testing.assert_array_equal(out, Z.conj())


def test_other_arithmetic_on_them_is_refused_by_name():
    with pytest.raises(ulna.UnsupportedError, match="ABS: complex64 input"):
        ulna.load(model_of("ABS", [Z], Z))
