"""The LiteRT delegate, in the pinned LiteRT."""

import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, load_delegate

import ulna
from helpers import relative_l2, seeded_inputs
from test_tflite_files import blockwise_product, floats
from test_tflite_models import FLOAT, INTEGER, MIXED, assert_same_bits, oracle_for, path_of
from test_tflite_operators import documented, draw_case
from tflite_writer import (
    OPTIMIZED,
    XNNPACK,
    Graph,
    Node,
    Tensor,
    constant,
    options,
    run_litert,
    write,
)

# LiteRT runs these itself, and hands their subgraphs to the delegate.
CONTROL = {"ASSIGN_VARIABLE", "CALL_ONCE", "IF", "READ_VARIABLE", "VAR_HANDLE", "WHILE"}
# LiteRT doesn't pass on the version of a custom operator that it lacks, or work out its shapes.
MEDIAPIPE = {
    "Landmarks2TransformMatrix",
    "MaxUnpooling2D",
    "TransformLandmarks",
    "TransformTensorBilinear",
}
LEFT = CONTROL | MEDIAPIPE | {"STABLEHLO_COMPOSITE", "STABLEHLO_PAD", "BUCKETIZE"}


def delegate(**options):
    return load_delegate(ulna.delegate_path(), {k.replace("_", "-"): v for k, v in options.items()})


def running_plan(path, **options):
    """An interpreter with the delegate, and how many nodes it has made of that."""
    interpreter = Interpreter(
        str(path),
        experimental_delegates=[delegate(**options)],
        experimental_op_resolver_type=OPTIMIZED,
    )
    interpreter.allocate_tensors()
    names = [node["op_name"] for node in interpreter._get_ops_details()]
    return interpreter, names.count("DELEGATE")


def left_to_litert(capfd):
    return re.findall(r"node \d+, (\S+) is left to LiteRT", capfd.readouterr().err)


@pytest.mark.parametrize("name", FLOAT + INTEGER + MIXED)
def test_real_models_agree_with_litert(models, name, capfd):
    oracle = oracle_for(models, name)
    results = run_litert(
        oracle.content, oracle.feeds, XNNPACK, [delegate(logging_severity="debug")]
    )
    oracle.check(oracle.stacked(results))
    assert set(left_to_litert(capfd)) <= CONTROL


@pytest.mark.parametrize("exact", [False, True])
def test_the_nodes_really_are_delegated(models, exact):
    oracle = oracle_for(models, "mobilenet_v2_224_int8")
    assert running_plan(oracle.path, disable_tflite_runtime_fallback=True)[1] == 1
    results = oracle.stacked(
        run_litert(oracle.content, oracle.feeds, XNNPACK, [delegate(exact=exact)])
    )
    assert_same_bits(results, oracle.run(exact=exact))


@pytest.mark.parametrize("operator", sorted({name for name, _ in documented()} - LEFT))
def test_each_operator_s_options_arrive(operator):
    """Through the delegate, a node gives the bits that it gives from its file."""
    dtype = min(
        (dtype for name, dtype in documented() if name == operator), key=lambda t: t != "float32"
    )
    for seed in range(6):
        draw, feeds = draw_case(operator, dtype, seed)
        model = write(draw.graph, *draw.subgraphs)
        session = ulna.load(model)
        try:
            Interpreter(model_content=model, experimental_op_resolver_type=OPTIMIZED)
        except ValueError:
            pytest.skip("LiteRT doesn't load this operator")
        results = run_litert(model, feeds, OPTIMIZED, [delegate(disable_tflite_runtime_fallback=1)])
        for feed, actual in zip(feeds, results, strict=True):
            np.testing.assert_equal(actual, list(session.run(feed).values()))


def test_blockwise_weights_are_taken():
    model, x, expected = blockwise_product()
    ((y,),) = run_litert(model, [[x]], OPTIMIZED, [delegate(disable_tflite_runtime_fallback=1)])
    assert relative_l2(y, expected) < 1e-5


def test_it_keeps_no_copy_of_a_table(tmp_path):
    def private_bytes():
        return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    table = np.arange(2**24, dtype=np.float32).reshape(-1, 4)
    rows, y = Tensor("int32", (1,)), floats((1, 4))
    gather = Node("GATHER", [constant(table), rows], [y], options("Gather"))
    (path := tmp_path / "m.tflite").write_bytes(write(Graph([rows], [y], [gather])))
    before = private_bytes()
    interpreter, _ = running_plan(path, disable_tflite_runtime_fallback=True)
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.int32([1000]))
    interpreter.invoke()
    assert private_bytes() - before < table.nbytes / 4
    found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_array_equal(found, table[[1000]])


def test_inputs_can_be_resized(models):
    path = path_of(models, "mlperf_resnet8_f32")
    interpreter, _ = running_plan(path)
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    for batch in (3, 1, 2):
        x = np.random.default_rng(batch).uniform(0, 255, (batch, 32, 32, 3)).astype(np.float32)
        interpreter.resize_tensor_input(source["index"], x.shape)
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == [batch, 10]
        interpreter.set_tensor(source["index"], x)
        interpreter.invoke()
        ((expected,),) = run_litert(path.read_bytes(), [[x]])
        assert relative_l2(interpreter.get_tensor(result["index"]), expected) < 1e-4


def test_litert_can_reset_the_state(models):
    path = path_of(models, "mnist_lstm_f32")
    interpreter, _ = running_plan(path, disable_tflite_runtime_fallback=True)
    (x,) = seeded_inputs(ulna.load(path)).values()

    def step():
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()

    first = step()
    assert step() != first
    interpreter.reset_all_variables()
    assert step() == first


def test_what_the_back_ends_decline_is_left_to_litert(models, capfd):
    oracle = oracle_for(models, "mnist_lstm_int8")
    chosen = delegate(backends="GpuAcc", logging_severity="debug")
    oracle.check(oracle.stacked(run_litert(oracle.content, oracle.feeds, XNNPACK, [chosen])))
    assert left_to_litert(capfd) == ["UNIDIRECTIONAL_SEQUENCE_LSTM"]
    with pytest.raises((RuntimeError, ValueError), match="would be left to LiteRT"):
        running_plan(oracle.path, backends="GpuAcc", disable_tflite_runtime_fallback="true")


def test_arm_nn_s_options_are_understood(models, tmp_path, capfd):
    options = {
        "backends": "EthosNAcc, CpuAcc,CpuRef,CpuAcc",
        "number_of_threads": 2,
        "enable_fast_math": "False",
    }
    options |= {"debug_data": 0, "infer_output_shape": True, "serialize_to_dot": tmp_path / "p.dot"}
    running_plan(path_of(models, "mlperf_kws_int8"), **options)
    assert "digraph" in (tmp_path / "p.dot").read_text()
    assert "ulna" not in capfd.readouterr().err
    running_plan(path_of(models, "mlperf_kws_int8"), **options, logging_severity="INFO")
    assert re.search(
        r'"EthosNAcc" is unavailable.*\n.*took (\d+) of \1 nodes', capfd.readouterr().err
    )


@pytest.mark.parametrize(
    "option",
    [
        {"speed": 1},
        {"debug-data": "true"},
        {"number-of-threads": "many"},
        {"logging-severity": "loud"},
        {"enable-fast-math": "2"},
    ],
)
def test_other_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        load_delegate(ulna.delegate_path(), option)
