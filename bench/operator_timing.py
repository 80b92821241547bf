"""Checks and times one case of the operator benchmark.

Each engine reads inputs and writes outputs that are already in place, so that no figure includes
copying them or allocating them.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import ulna
from engines import Array
from operator_cases.builders import Case

SLOWEST_RATIO = 1.5
NEGLIGIBLE_MICROSECONDS = 50
ROUNDS = 5
ROUND_SECONDS = 0.002
ALIGNMENT = 64
FLOAT_TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-6}


@dataclass(frozen=True)
class Prepared:
    """A model in one engine."""

    run: Callable[[], object]
    first_outputs: Sequence[Array]


@dataclass
class Outcome:
    microseconds: float | None = None
    peer_microseconds: float | None = None
    kernels: Sequence[str] = ()
    on_reference: bool = False
    failure: str = ""
    """Why Ulna's result is missing or wrong."""
    peer_failure: str = ""

    @property
    def ratio(self) -> float | None:
        """Ulna's time over the peer's."""
        own, peer = self.microseconds, self.peer_microseconds
        return own / peer if own and peer else None

    @property
    def matters(self) -> bool:
        return (self.microseconds or 0) > NEGLIGIBLE_MICROSECONDS

    @property
    def too_slow(self) -> bool:
        return self.matters and (self.ratio or 0) > SLOWEST_RATIO


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as LiteRT's own tensors do."""
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def prepare_ulna(session: ulna.Session, feed: list[Array]) -> Prepared:
    first = list(session.run(feed).values())
    outputs = [aligned(array) for array in first]
    return Prepared(lambda: session.run(feed, out=outputs), first)


def prepare_onnxruntime(model: bytes, feed: list[Array], threads: int) -> Prepared:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Otherwise its idle workers would spin through Ulna's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = dict(zip((spec.name for spec in session.get_inputs()), feed, strict=True))
    first = session.run(None, inputs)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(aligned(array)) for array in first]
    for spec, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(spec.name, value)
    # The binding doesn't keep the arrays alive.
    return Prepared(lambda: (session.run_with_iobinding(binding), outputs), first)


def prepare_litert(model: bytes, feed: list[Array], threads: int) -> Prepared:
    interpreter = Interpreter(model_content=model, num_threads=threads)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), feed, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    first = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    return Prepared(interpreter.invoke, first)


PEERS = {"onnx": prepare_onnxruntime, "tflite": prepare_litert}


def disagreement(actual: Array, expected: Array, tolerance: float | None) -> str:
    """Empty if the two agree. An infinite tolerance compares only types and shapes."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)} for {expected.dtype}{list(expected.shape)}"
    if tolerance == math.inf or np.array_equal(actual, expected):
        return ""
    own, peer = actual.astype(np.float64), expected.astype(np.float64)
    if actual.dtype.kind != "f":
        steps = np.abs(own - peer).max()
        return "" if tolerance and steps <= tolerance else f"a difference of {steps:.0f}"
    # Extremes, such as those that stand for an empty segment, would hide every other error.
    usual = np.abs(peer) < 1e30
    if not np.array_equal(own[~usual], peer[~usual], equal_nan=True):
        return "other infinities or NaNs"
    error = math.sqrt(np.square(own[usual] - peer[usual]).sum())
    size = math.sqrt(np.square(peer[usual]).sum())
    limit = FLOAT_TOLERANCES[actual.dtype.name] if tolerance is None else tolerance
    return "" if error <= limit * size else f"a relative error of {error / (size or 1):.2g}"


def round_median(run: Callable[[], object]) -> float:
    """In microseconds."""
    times = []
    now = start = time.perf_counter()
    while now - start < ROUND_SECONDS:
        before = now
        run()
        now = time.perf_counter()
        times.append(now - before)
    return 1e6 * statistics.median(times)


def race(engines: Sequence[Prepared], rounds: int) -> list[float]:
    """The engines take turns, and each one's best round counts."""
    medians = [[round_median(engine.run) for engine in engines] for _ in range(rounds)]
    return [min(column) for column in zip(*medians, strict=True)]


def measure(case: Case, threads: int = 1, rounds: int = ROUNDS) -> Outcome:
    try:
        model, feed = case.build(np.random.default_rng(0))
        feed = [aligned(array) for array in feed]
        session = ulna.load(model, threads=threads)
        own = prepare_ulna(session, feed)
        steps = [event for event in session.profile(feed) if event.kind == "step"]
    except ulna.Error as error:
        return Outcome(failure=str(error))
    outcome = Outcome(
        kernels=list(dict.fromkeys(step.kernel for step in steps)),
        on_reference=any(step.backend == "reference" for step in steps),
    )
    try:
        peer = PEERS[case.format](model, feed, threads)
    # ONNX Runtime's errors have no base class of their own.
    except Exception as error:
        outcome.peer_failure = " ".join(str(error).split())
        (outcome.microseconds,) = race([own], rounds)
        return outcome

    pairs = zip(own.first_outputs, peer.first_outputs, strict=True)
    for place, (actual, expected) in enumerate(pairs):
        if difference := disagreement(actual, expected, case.tolerance):
            outcome.failure = f"output {place} has {difference}"
            return outcome
    outcome.microseconds, outcome.peer_microseconds = race([own, peer], rounds)
    if outcome.too_slow:
        # A busy moment mustn't fail the run.
        outcome.microseconds, outcome.peer_microseconds = race([own, peer], 2 * rounds)
    return outcome
