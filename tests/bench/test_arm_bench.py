"""The estimate of cycles on Arm prices what runs, and nothing else."""

import json
import sys

import pytest

from arm_emulation import CORES, Block
from arm_pricing import price
from helpers import ROOT, run

pytestmark = pytest.mark.emulated


def test_a_loop_of_multiplies_runs_at_the_rate_that_arm_states():
    # fmla vN.4s, v30.4s, v31.4s, for 24 registers. The A76 issues two in a cycle, and the A72 one.
    code = b"".join((0x4E3FCFC0 + register).to_bytes(4, "little") for register in range(24))
    for core, cycles in (("a76", 12), ("a72", 24)):
        (priced,) = price([Block(1000, code, "loop")], CORES[core])
        assert priced.cycles == pytest.approx(1000 * cycles, rel=0.05)


def test_it_counts_one_warm_run(models):
    run("cmake", "--build", ROOT / "build/test", "--target", "ulna_arm_counter")
    run("cmake", "--build", ROOT / "build/aarch64", "--target", "ulna_arm_run")
    model = models / "tflite/mlperf_resnet8_f32.tflite"
    flags = ["--alone", "--json", "--core=a76"]
    (estimate,) = json.loads(run(sys.executable, ROOT / "bench/arm.py", model, *flags))
    # MLPerf Tiny's ResNet has 12.5 million products, and the core does 8 in a cycle.
    assert estimate["cycles"] == pytest.approx(12.5e6 / 8, rel=0.2)
    assert next(iter(estimate["kernels"])).startswith("gemm_tiles<FloatUnit")
