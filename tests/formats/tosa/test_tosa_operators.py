"""Every operator of TOSA's two profiles, in seeded cases from Arm's test generator."""

import hashlib
import json
import os
import re

import numpy as np
import pytest

import ulna
from arm_tools import assert_agrees, package_file, run_described, run_tool

NAMES = """abs add argmax arithmetic_right_shift avg_pool2d bitwise_and bitwise_not bitwise_or
    bitwise_xor cast ceil clamp clz concat const const_shape conv2d conv3d cos depthwise_conv2d
    equal erf exp floor gather greater greater_equal identity intdiv log logical_and
    logical_left_shift logical_not logical_or logical_right_shift logical_xor matmul max_pool2d
    maximum minimum mul negate pad pow reciprocal reduce_all reduce_any reduce_max reduce_min
    reduce_product reduce_sum rescale reshape resize reverse rsqrt scatter select sigmoid sin slice
    sub table tanh tile transpose transpose_conv2d"""
OPERATORS = NAMES.split()
"""All but CUSTOM, which the generator lacks."""

KERNEL = r"(_\d+(x\d+)+)?"
SETTINGS = f"""--tosa-version 1.0.2 --extension tosa-ext-int16 tosa-ext-doubleround --test-type both
    --seed {os.environ.get("ULNA_TOSA_SEED", "1")} --filter ({"|".join(OPERATORS)}){KERNEL}$
    --test-selection-criteria default --maximum-tests {os.environ.get("ULNA_TOSA_CASES", "1")}
    --tensor-dim-range 1,9 --max-resize-output-dim 40 --max-pooling-kernel 3
    --max-conv-padding 1 --max-conv-stride 2 --max-conv-dilation 2""".split()


@pytest.fixture(scope="module")
def cases(build_folder):
    """The generator's folder, which is kept for later runs."""
    library = package_file("tosa_reference_model/libtosa_reference_generate_lib.so")
    key = hashlib.sha256(" ".join(SETTINGS).encode() + library.read_bytes()).hexdigest()[:12]
    folder = build_folder / f"tosa_cases_{key}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        run_tool("tosa_verif_build_tests", "-o", draft, "--generate-lib-path", library, *SETTINGS)
        draft.rename(folder)
    return folder


def described(cases, operator, valid):
    for path in sorted(cases.glob(f"{operator}*/*/desc.json")):
        description = json.loads(path.read_text())
        is_its_own = re.fullmatch(operator + KERNEL, path.parents[1].name)
        # The generator also gathers and scatters booleans, which TOSA 1.0 doesn't.
        is_later = operator in ("gather", "scatter") and "_b_" in path.parent.name
        if is_its_own and not is_later and description["expected_failure"] != valid:
            yield path, description


def multiplies_padding(operator, description):
    """Whether an infinite weight may meet a padded zero and give NaN, which TOSA leaves open."""
    return "conv" in operator and "non_finite_fp_data" in description.get("tag", ())


@pytest.mark.parametrize("operator", OPERATORS)
def test_operator_agrees_with_the_reference_model(cases, operator):
    found = list(described(cases, operator, valid=True))
    assert found
    for path, description in found:
        print(path.parent.name)
        expected = dict(zip(description["ofm_name"], run_described(path), strict=True))
        files = dict(zip(description["ifm_name"], description["ifm_file"], strict=True))
        for backends in (None, "reference", "tosa,reference"):
            session = ulna.load(path.parent / description["tosa_file"], backends=backends)
            feed = [np.load(path.parent / files[s.name]).view(s.dtype) for s in session.inputs]
            outputs = session.run(feed)
            assert outputs.keys() == expected.keys()
            for name, actual in outputs.items():
                wanted = expected[name]
                if backends != "reference" and multiplies_padding(operator, description):
                    wanted = np.where(np.isnan(actual), actual, wanted)
                assert_agrees(actual, wanted)


def test_invalid_graphs_are_refused(cases):
    found = [case for operator in OPERATORS for case in described(cases, operator, valid=False)]
    assert len(found) > 200
    accepted = []
    for path, description in found:
        try:
            ulna.load(path.parent / description["tosa_file"])
            accepted.append(path.parent.name)
        except (ulna.InvalidModelError, ulna.UnsupportedError):
            pass
    assert not accepted
