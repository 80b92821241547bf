"""ONNX's own node tests. Each passes or is refused: none may be wrong, and none may crash."""

import dataclasses
import itertools
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ulna
import ulna.onnx_backend
from onnx_nodes import BACKENDS, Node

# Raise this as more pass. Never lower it.
LEAST_PASSING = 2181
OLDER_OPSET = 27
MISTAKEN_POOL = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def mean_of_the_elements_in_each_window(x):
    """What the specification gives for `MISTAKEN_POOL`, whose own outputs differ from it.

    A window is divided by its number of elements, and `count_include_pad` adds the padding to
    those. The specification's padding is what `pads` or `auto_pad` states, and this node has none,
    so the attribute can change nothing. `ceil_mode` only lets the last windows run off the input.
    The test fills that overhang with zeros and counts them, whereas ONNX Runtime doesn't, and nor
    did this same test until onnx 1.24 rewrote the helper that computes its outputs.
    """
    y = np.empty((1, 1, 9, 9, 9), x.dtype)
    for place in itertools.product(range(9), repeat=3):
        window = (slice(3 * index, 3 * index + 9, 2) for index in place)
        y[(0, 0, *place)] = x[(0, 0, *window)].mean(dtype=np.float64)
    return y


def corrected(case):
    if case.name == MISTAKEN_POOL:
        (((x,), _),) = case.data_sets
        return dataclasses.replace(
            case, data_sets=[([x], [mean_of_the_elements_in_each_window(x)])]
        )
    if case.name.startswith("test_dft_inverse"):
        # These expect float32 noise of 2e-7 where the answer is 0. ONNX allows its own evaluator
        # this much.
        return dataclasses.replace(case, atol=1e-6)
    return case


@pytest.fixture(scope="module")
def node_tests():
    with warnings.catch_warnings():
        # Some of the tests compute their infinities and NaNs as they are made.
        warnings.simplefilter("ignore", RuntimeWarning)
        return {case.name: case for case in load_model_tests(kind="node")}


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def run_node_test(case, backends):
    """Compares as ONNX's runner does, with the test's own tolerances."""
    prepared = ulna.onnx_backend.prepare(case.model, backends=backends)
    for inputs, expected in case.data_sets:
        outputs = prepared.run(arrays(inputs))
        for actual, wanted in zip(outputs, arrays(expected), strict=True):
            if case.name.startswith("test_bernoulli"):
                # These expect one sample from NumPy's generator, which the specification doesn't.
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
                assert set(actual.tolist()) <= {0, 1}
                continue
            # The runner can't compare a sequence that holds a scalar.
            pair = (wanted, actual) if isinstance(wanted, list) else ([wanted], [actual])
            assert len(pair[0]) == len(pair[1])
            Runner.assert_similar_outputs(*pair, rtol=case.rtol, atol=case.atol)


def outcomes(cases, backends):
    """The names of the tests that pass, and the error of each that is not refused either."""
    passed, failed = [], {}
    for case in cases:
        try:
            run_node_test(case, backends)
        except ulna.UnsupportedError:
            continue
        except (ulna.Error, AssertionError) as error:
            failed[case.name] = str(error)
        else:
            passed.append(case.name)
    return passed, failed


@pytest.mark.parametrize("backends", BACKENDS)
def test_each_node_test_passes_or_is_refused(node_tests, backends):
    passed, failed = outcomes(map(corrected, node_tests.values()), backends)
    assert failed == {}
    assert len(node_tests) == 2228
    unchanged = [name for name in passed if name != MISTAKEN_POOL and "bernoulli" not in name]
    assert len(unchanged) >= LEAST_PASSING


def in_older_opset(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.opset_import[0].version = OLDER_OPSET
    return dataclasses.replace(case, model=model)


@pytest.mark.parametrize("backends", BACKENDS)
def test_operators_that_have_a_newer_version_pass_its_tests_in_their_own(node_tests, backends):
    """ONNX keeps tests only for an operator's newest version, which mostly just adds types."""
    redefined = ("test_gemm_linear", "test_gemm_high_rank", "test_hammingwindow")
    newer = (
        in_older_opset(case)
        for name, case in node_tests.items()
        if case.model.opset_import[0].version > OLDER_OPSET and not name.startswith(redefined)
    )
    passed, failed = outcomes(newer, backends)
    assert failed == {}
    assert len(passed) >= 249


def test_the_mistaken_pool_counts_padding_that_it_does_not_have(node_tests):
    case = node_tests[MISTAKEN_POOL]
    (((x,), (stated,)),) = case.data_sets
    specified = mean_of_the_elements_in_each_window(x)
    (pool,) = case.model.graph.node
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in pool.attribute}
    assert {"pads", "auto_pad"}.isdisjoint(attributes)
    Node("AveragePool", x, **attributes).check(specified)
    Node("AveragePool", x, **attributes).check()

    # The last window along each axis has four of its five taps on the input.
    share = np.r_[np.ones(8), 4 / 5]
    diluted = specified * np.einsum("i,j,k", share, share, share)
    np.testing.assert_allclose(stated, diluted, atol=1e-6)


def test_a_node_runs_by_itself():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    outputs = ulna.onnx_backend.run_node(node, [np.float32([1, 5]), np.float32(2)])
    assert outputs["y"].tolist() == outputs[0].tolist() == [1, 2]


def test_compatibility_is_known_without_running(node_tests):
    supported = node_tests["test_add"].model
    assert ulna.onnx_backend.is_compatible(supported)
    assert not ulna.onnx_backend.is_compatible(supported, "CUDA")
    assert not ulna.onnx_backend.is_compatible(node_tests["test_regex_full_match_basic"].model)
