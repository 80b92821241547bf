"""Narrow numbers, strings, and inputs and outputs that aren't single tensors."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import ulna
from onnx_nodes import BACKENDS, Fixed, Node, check, floats, parse

MINIFLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
FLOAT, INT64, STRING = 1, 7, 8


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def all_values(name):
    kind = getattr(ml_dtypes, name)
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(kind).bits
    return np.arange(2**bits, dtype=np.uint8).view(kind)


def strings(*words):
    return np.array(words, object)


@pytest.mark.parametrize("name", [*MINIFLOATS, "float8_e8m0fnu", "int4", "uint4", "int2", "uint2"])
@pytest.mark.parametrize("stored", [False, True])
def test_every_narrow_value_widens(name, stored):
    x = all_values(name)[1:]
    Node("Cast", Fixed(x) if stored else x, to=FLOAT, opset=29).check(
        x.astype("f4"), rtol=0, atol=0
    )


@pytest.mark.parametrize("name", MINIFLOATS)
@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_narrowing_at_and_beside_every_tie(name, dtype, saturate):
    values = all_values(name).astype("f4")
    steps = np.unique(values[np.isfinite(values)])
    with np.errstate(over="ignore"):
        ties = np.r_[steps, (steps[1:] + steps[:-1]) / 2, steps * 1.04, steps * 2, -0.0].astype(
            dtype
        )
        x = np.r_[ties, np.nextafter(ties, ties + 1), np.nextafter(ties, ties - 1)]
    kind = getattr(ml_dtypes, name)
    expected = (np.clip(x, steps[0], steps[-1]) if saturate else x).astype(kind)
    node = Node("Cast", x, to=code_of(kind), saturate=saturate, opset=29)
    for backends in BACKENDS:
        actual = node.load(backends=backends)(x)
        assert actual.dtype == kind
        np.testing.assert_array_equal(actual.astype("f4"), expected.astype("f4"))
        numbers = ~np.isnan(expected.astype("f4"))
        np.testing.assert_array_equal(actual.view("u1")[numbers], expected.view("u1")[numbers])


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_narrowing_to_an_exponent(mode):
    x = np.float32(np.outer([1, 1.25, 1.5, 1.75], 2.0 ** np.arange(-126, 127)))
    (y,) = Node("Cast", x, to=24, round_mode=mode, opset=29).run()
    assert y.tobytes() == numpy_helper.to_float8e8m0(x, round_mode=mode).tobytes()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2fnuz"])
@pytest.mark.parametrize("opset", [21, 24])
def test_a_product_between_narrow_floats(name, opset):
    rng = np.random.default_rng(0)
    model = parse(
        """g (float[3,8] x) => (float[3,4] y) {
            q = QuantizeLinear(x, scale, zero)
            turned = Transpose(w)
            a = DequantizeLinear(q, scale, zero)
            b = DequantizeLinear(turned, scales)
            y = MatMul(a, b) }""",
        opset,
    )
    kind = getattr(ml_dtypes, name)
    x, w, scales = floats(rng, 3, 8), floats(rng, 4, 8).astype(kind), floats(rng, 4)
    stored = {"w": w, "scales": scales, "scale": np.float32(0.25), "zero": np.zeros((), kind)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in stored.items())
    rounded = (x * 4).astype(kind)
    check(model, {"x": x}, [rounded.astype("f4") / 4 @ (w.astype("f4").T * scales)])
    assert ulna.load(model.SerializeToString()).fetch([x], "q")["q"].tobytes() == rounded.tobytes()


@pytest.mark.parametrize("x", [all_values("float8_e5m2"), strings("a", "b"), np.complex64([1j])])
def test_arithmetic_on_a_carried_type_is_refused_by_name(x):
    with pytest.raises(
        ulna.UnsupportedError, match=r"Add: element type (float8_e5m2|string|complex64)"
    ):
        Node("Add", x, x).load()


WORDS = strings("Ünï cödé", "", "a\0b", " two  words ", "a,b,,c", "STOP", "stop")


@pytest.mark.parametrize(
    "node",
    [
        Node("Concat", WORDS, Fixed(strings("stop", "new")), axis=0),
        Node("Equal", WORDS, Fixed(strings("stop"))),
        Node("Gather", WORDS, np.int64([[6, 0], [2, 1]])),
        Node("Where", np.arange(7) % 2 == 0, WORDS, Fixed(strings("-"))),
        Node("StringConcat", WORDS[:, None], WORDS),
        Node("StringSplit", WORDS, outputs=2),
        Node("StringSplit", WORDS, outputs=2, delimiter=",", maxsplit=2),
        Node("Cast", np.float32([1, 0.1, 1e10, -np.inf, np.nan, 1 / 3]), to=STRING),
        Node("Cast", np.int64([0, -(2**62)]), to=STRING),
        Node("Cast", strings("1e-5", "+INF", "-inf", "NaN", "3.5"), to=FLOAT),
        Node("Cast", strings("1.7", " 2", "9007199254740993"), to=INT64),
    ],
    ids=lambda node: node.model.graph.node[0].op_type,
)
def test_strings(node):
    node.check()


def test_normalizing_changes_the_case_of_any_letter():
    node = Node("StringNormalizer", WORDS, stopwords=["Stop"], case_change_action="UPPER")
    node.check(strings(*(word.upper() for word in WORDS[:5])))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(
    ("shortest", "longest", "skips"), [(1, 3, 0), (2, 2, 2), (1, 3, 30), (3, 3, 1)]
)
def test_n_grams(mode, shortest, longest, skips):
    rng = np.random.default_rng(1)
    node = Node(
        "TfIdfVectorizer",
        rng.choice(strings(*"abcd"), (5, 12)),
        mode=mode,
        pool_strings=[*"ab", *"abbacc", *"abccab"],
        ngram_counts=[0, 2, 8],
        ngram_indexes=[3, 1, 0, 2, 6, 5, 4],
        weights=floats(rng, 7),
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
    )
    node.check()


def test_strings_may_be_given_in_any_usual_form():
    session = Node("Identity", strings("a", "b")).load()
    for given in (["a", "é"], np.array(["a", "é"]), np.array([b"a", "é".encode()])):
        assert session.run({"x0": given})["y0"].tolist() == ["a", "é"]
    with pytest.raises(ulna.InvalidArgumentError, match="needs strings but got 1"):
        session.run({"x0": ["a", 1]})
    with pytest.raises(ulna.InvalidArgumentError, match="no buffer can hold"):
        session.run([["a", "b"]], out=[strings("", "")])


def test_a_word_that_is_no_number_is_named():
    with pytest.raises(ulna.InvalidArgumentError, match='"seven"'):
        Node("Cast", strings("seven"), to=FLOAT).run()


def test_strings_pass_through_a_loop():
    model = parse("""g (string[N] x) => (string text, string[N] all) {
        start = Constant<value_string = ">">()
        text, all = Scan<num_scan_inputs = 1,
                         body = b (string so_far, string word) => (string next, string copy) {
            next = StringConcat(so_far, word)
            copy = Identity(next) }>(start, x) }""")
    check(model, {"x": strings("a", "bc")}, [np.array(">abc", object), strings(">a", ">abc")])


def test_sequences_of_any_length_are_inputs_and_outputs():
    model = parse("""g (seq(float[N]) s, float[1] x) => (seq(float[N]) mapped, seq(float[N]) same) {
        mapped = SequenceMap<body = b (float[N] item, float[1] shift) => (float[N] y) {
            y = Add(item, shift)
        }>(s, x)
        same = Identity(s) }""")
    session, x = ulna.load(model.SerializeToString()), np.float32([10])
    assert [spec.container for spec in session.inputs] == ["sequence", "tensor"]
    for count in (3, 0, 5):
        items = [np.arange(i, dtype="f4") for i in range(count)]
        mapped, same = session(items, x)
        assert [y.tolist() for y in mapped] == [(item + 10).tolist() for item in items]
        assert not any(np.shares_memory(*pair) for pair in zip(same, items, strict=True))
    with pytest.raises(ulna.InvalidArgumentError, match="needs a list of arrays"):
        session(x, x)


def test_an_optional_input_may_be_absent():
    model = parse("""g (float[2] x, optional(float[2]) bias)
        => (float[2] y, optional(float[2]) same) {
        has = OptionalHasElement(bias)
        y = If<then_branch = t () => (float[2] z) { b = OptionalGetElement(bias)  z = Add(x, b) },
               else_branch = e () => (float[2] z) { z = Identity(x) }>(has)
        same = Identity(bias) }""")
    x = np.float32([1, 2])
    check(model, {"x": x, "bias": x}, [2 * x, x])
    check(model, {"x": x, "bias": None}, [x, None])
    check(model, {"x": x}, [x, None])


def test_strings_are_saved_but_have_no_tosa_form(tmp_path):
    session = Node("Identity", strings("a")).load()
    with pytest.raises(ulna.UnsupportedError, match='"x0" has the type string'):
        session.save(tmp_path / "m.tosa")
    assert not list(tmp_path.iterdir())
    session.save(tmp_path / "m.ulna")
    assert ulna.load(tmp_path / "m.ulna")(strings("b")).tolist() == ["b"]


def test_a_dequantised_tensor_is_fetched_as_floats():
    model = parse("""g (int8[2] x) => (float[2] y) <float s = {0.5}> {
        real = DequantizeLinear(x, s)  y = Exp(real)
    }""")
    fetched = ulna.load(model.SerializeToString()).fetch([np.int8([3, -4])], "real")
    np.testing.assert_array_equal(fetched["real"], np.float32([1.5, -2]), strict=True)
