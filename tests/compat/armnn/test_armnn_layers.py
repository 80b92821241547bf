"""Networks that are built in code, and their files, beside Debian's Arm NN 20.08 and LiteRT."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import ulna
from helpers import dequantized, run
from tflite_writer import Graph, Node, Tensor, constant, options, write

PROGRAMS = Path(__file__).with_name("programs")
TYPES = {
    "Float32": "f4", "QAsymmS8": "i1", "QAsymmU8": "u1", "QSymm16": "i2", "Signed32": "i4",
    "Boolean": "?",
}  # fmt: skip


def results_of(program, folder):
    """By name, with each tensor as an array. Those that were refused have no tensors."""
    done = subprocess.run([program], cwd=folder, capture_output=True, text=True, check=True)
    cases = {}
    for case in map(json.loads, done.stdout.splitlines()):
        cases[case["name"]] = case | {
            "errors": done.stderr,
            "file": folder / f"{case['name']}.armnn",
        }
        for role in {"inputs", "outputs"} & case.keys():
            cases[case["name"]][role] = [
                np.frombuffer(bytes(content), TYPES[kind]).reshape(shape)
                for kind, shape, content in case[role]
            ]
    return cases


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    libraries = ["-larmnn", "-larmnnSerializer"]
    run("c++", "-std=c++14", PROGRAMS / "layers.cpp", *libraries, cwd=folder)
    return results_of(folder / "a.out", folder)


@pytest.fixture(scope="module")
def newer(build_folder, tmp_path_factory):
    return results_of(build_folder / "tests/armnn_newer_layers", tmp_path_factory.mktemp("newer"))


def assert_near(actual, expected):
    for ours, wanted in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, wanted, rtol=1e-4, atol=1e-5)
        else:
            step = 1 if ours.dtype.itemsize <= 2 and ours.dtype != bool else 0
            np.testing.assert_allclose(ours.astype(int), wanted, rtol=0, atol=step)


def test_each_layer_gives_what_arm_nn_does(theirs, build_folder, tmp_path, subtests):
    ours = results_of(build_folder / "tests/armnn_layers", tmp_path)
    assert ours.keys() == theirs.keys()
    assert sum("outputs" in case for case in theirs.values()) >= 279
    for name, case in ours.items():
        with subtests.test(name):
            assert "outputs" in case, case["errors"]
            assert_near(case["outputs"], theirs[name].get("outputs", case["outputs"]))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_each_file_of_arm_nn_gives_what_its_network_did(theirs, backend, collector, subtests):
    for name, case in theirs.items():
        # Arm NN saves SoftReLu, whose code is 5, as a sigmoid.
        if "outputs" not in case or re.match(r"Activation\D*5_", name):
            continue
        with subtests.test(name):
            session = ulna.load(case["file"], backends=backend)
            assert session.inputs[0].aliases == ("10",)
            assert_near(session.run(case["inputs"]).values(), case["outputs"])
            if collector and backend == "cpu":
                collector.keep("armnn", case["file"].read_bytes())


def test_a_file_serves_in_every_command(theirs, cli, tmp_path):
    file = theirs["Convolution_NCHW_int8"]["file"]
    assert "Convolution2d" in cli("inspect", file).stdout
    cli("compare", file)
    cli("execute-network", "-m", file, "-c", "CpuAcc")
    for suffix in ("ulna", "tosa"):
        cli("convert", file, tmp_path / f"m.{suffix}")
    content = file.read_bytes()
    for length in range(8, len(content) - 16, 7):
        with pytest.raises(ulna.InvalidModelError):
            ulna.load(content[:length])


def ints(*values):
    return constant(np.int32(values))


STEPS = {"strideW": 1, "strideH": 1, "dilationWFactor": 1, "dilationHFactor": 1, "padding": 1}
# For each operator, what LiteRT needs after the layer's own inputs, and its options.
EXTRAS = {
    **dict.fromkeys(
        ["SUM", "REDUCE_MAX", "MEAN", "REDUCE_MIN", "REDUCE_PROD"], ([ints(1)], options("Reducer"))
    ),
    "TILE": ([ints(2, 1, 3)], None),
    "BROADCAST_TO": ([ints(2, 6, 4)], None),
    "MIRROR_PAD": ([ints([0, 2], [2, 1])], options("MirrorPad")),
    "GATHER": ([ints(0, 3, 1, 4, 2, 5)], options("Gather", axis=1)),
    "SHAPE": ([], options("Shape", outType=2)),
    "GELU": ([], options("Gelu")),
    "BATCH_MATMUL": ([], options("BatchMatMul", adjY=True)),
    "CONV_2D": ([constant(np.zeros(3, np.float32))], options("Conv2D", **STEPS)),
    "DEPTHWISE_CONV_2D": (
        [constant(np.zeros(4, np.float32))],
        options("DepthwiseConv2D", depthMultiplier=2, **STEPS),
    ),
    "CONV_3D": ([], options("Conv3D", strideD=2, dilationDFactor=1, **STEPS)),
    "MAX_POOL_2D": (
        [],
        options("Pool2D", padding=1, strideH=2, strideW=1, filterHeight=2, filterWidth=2),
    ),
}


def from_litert(operator, inputs, like):
    if operator == "SCATTER_ND":
        inputs = [*inputs[1:], inputs[0]]
    if operator == "MAX_POOL_2D":
        inputs = [inputs[0].squeeze(2)]
    ports = [Tensor(str(x.dtype), x.shape) for x in inputs]
    y = Tensor(str(like.dtype), like.shape)
    extras, table = EXTRAS.get(operator, ([], None))
    node = Node(operator, ports + extras, [y], table, version=1 + (operator == "BROADCAST_TO"))
    interpreter = Interpreter(
        model_content=write(Graph(ports, [y], [node])),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).reshape(like.shape)


def test_newer_layers_give_what_litert_does(newer, collector, subtests):
    """An 8-bit layer is the float one, between a dequantisation and a quantisation."""
    for name, case in newer.items():
        operator = name.rpartition("_")[0]
        if not operator.isupper():
            continue
        with subtests.test(name):
            assert "outputs" in case, case["errors"]
            session, (y,) = ulna.load(case["file"]), case["outputs"]
            inputs = [
                x
                if operator == "CAST"
                else dequantized(x, spec.quantization).astype(
                    "f4" if spec.quantization else x.dtype
                )
                for x, spec in zip(case["inputs"], session.inputs, strict=True)
            ]
            steps = session.outputs[0].quantization
            expected = from_litert(operator, inputs, y.astype("f4") if steps else y)
            if steps:
                expected = np.clip(np.round(expected / steps.scale) + steps.zero_point, -128, 127)
            assert_near([y], [expected.astype(y.dtype)])
            if collector:
                collector.keep("armnn", case["file"].read_bytes())


def test_a_sequence_is_its_steps(newer):
    x, hidden, cell = newer["sequence_float"]["inputs"]
    step, outputs = ulna.load(newer["step_float"]["file"]), []
    for time in range(x.shape[1]):
        _, hidden, cell, _ = step(x[:, time], hidden, cell)
        outputs.append(hidden)
    assert_near(newer["sequence_float"]["outputs"], [hidden, cell, np.stack(outputs, 1)])
