"""Checks and times the engines on one job."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

import ulna
from engines import LITERT, MNN, NCNN, ONNXRUNTIME, OPENVINO, REFERENCES, ULNA, Array, Engine, Job
from remote import EngineError
from worker import Worker

FLOAT_TOLERANCE = 1e-4
COARSE_TOLERANCE = 0.05
# Dropping a fast peer would flatter Ulna, so peers are dropped only when plainly wrong.
PEER_ALLOWANCE = 5
QUANTIZERS = {"QUANTIZE", "QuantizeLinear", "DynamicQuantizeLinear"}


@dataclass(frozen=True)
class Schedule:
    rounds: int
    round_seconds: float
    loads: int = 1


FULL = Schedule(rounds=9, round_seconds=0.3, loads=5)
QUICK = Schedule(rounds=4, round_seconds=0.07)


@dataclass
class Result:
    """One engine on one job."""

    round_medians: list[float] = field(default_factory=list)
    load_seconds: float | None = None
    added_bytes: int | None = None
    relative_error: float | None = None
    failure: str = ""

    @property
    def seconds(self) -> float | None:
        """Noise only ever adds time, so the best round is the truest."""
        return None if self.failure else min(self.round_medians)


class Judge:
    """Says how far outputs are from right, and how far they may be."""

    def __init__(self, job: Job, runtime: Engine, outputs: list[Array], floor: float) -> None:
        self._job = job
        self._runtime = runtime
        self._outputs = outputs
        self._floor = floor

    def error_and_limit(self, outputs: list[Array]) -> tuple[float, float]:
        error = distance(outputs, self._outputs)
        if error <= self._floor:
            return error, self._floor
        # The runtime's fast kernels have errors of their own. Its slow ones settle the matter.
        limit = max(self._floor, 3 * distance(self._outputs, self._reference))
        return distance(outputs, self._reference), limit

    @cached_property
    def _reference(self) -> list[Array]:
        with closing(Worker(REFERENCES[self._runtime], self._job)) as worker:
            return worker.first_run().outputs


def make_inputs(session: ulna.Session, shapes: Mapping[str, Sequence[int]]) -> dict[str, Array]:
    """Seeded values for each input, in `shapes` or else its default shape."""
    rng = np.random.default_rng(0)

    def values(spec: ulna.TensorSpec) -> Array:
        dtype, shape = spec.dtype, shapes.get(spec.name, spec.default_shape)
        if dtype.kind not in "biu":
            return np.asarray(rng.uniform(-1, 1, shape), dtype)
        if dtype.kind == "b" or dtype.itemsize > 2:
            return np.ones(shape, dtype)  # Token ids and masks, for which 1 is valid.
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape), dtype)

    return {spec.name: values(spec) for spec in session.inputs}


def engines_for(session: ulna.Session) -> list[Engine]:
    """The format's own runtime comes first. MNN and ncnn would quantise in ways of their own."""
    is_tflite = session.format.startswith("TFLite")
    engines = [LITERT if is_tflite else ONNXRUNTIME, ULNA, OPENVINO]
    if is_quantized(session):
        return engines
    return [*engines, MNN] if is_tflite else [*engines, MNN, NCNN]


def measure(job: Job, session: ulna.Session, schedule: Schedule) -> dict[str, Result]:
    """By engine name. `session` only describes the model."""
    results = {engine: Result() for engine in engines_for(session)}
    runtime = next(iter(results))
    workers: dict[Engine, Worker] = {}
    judge = None
    with ExitStack() as stack:
        for engine, result in results.items():
            worker = stack.enter_context(closing(Worker(engine, job)))
            try:
                first = worker.first_run()
                if engine == runtime:
                    judge = Judge(job, runtime, first.outputs, _tolerance(job, session))
                    shapes = zip(session.outputs, first.outputs, strict=True)
                    outputs = {spec.name: array.shape for spec, array in shapes}
                    job = replace(job, outputs=outputs, channels_last=runtime == LITERT)
                result.relative_error = _check(judge, first.outputs, engine)
            except EngineError as error:
                result.failure = str(error)
                continue
            result.load_seconds, result.added_bytes = first.seconds, first.added_bytes
            workers[engine] = worker

        for _ in range(schedule.rounds):
            for engine, worker in workers.items():
                results[engine].round_medians.append(worker.round_median(schedule.round_seconds))
    _load_again(job, {engine: results[engine] for engine in workers}, schedule.loads - 1)
    return {engine.name: result for engine, result in results.items()}


def _load_again(job: Job, results: Mapping[Engine, Result], times: int) -> None:
    """Keeps the best of each engine's loads. Those that are far behind could not catch up."""
    seconds = {engine: result.load_seconds or 0 for engine, result in results.items()}
    close = [engine for engine in results if seconds[engine] < 2.5 * min(seconds.values())]
    for engine in close * times:
        with closing(Worker(engine, job)) as worker, suppress(EngineError):
            seconds[engine] = min(seconds[engine], worker.first_run().seconds)
        results[engine].load_seconds = seconds[engine]


def _check(judge: Judge | None, outputs: list[Array], engine: Engine) -> float:
    if judge is None:
        raise EngineError("there is nothing to check its outputs against")
    error, limit = judge.error_and_limit(outputs)
    if engine != ULNA:
        limit = max(limit * PEER_ALLOWANCE, COARSE_TOLERANCE)
    if not error <= limit:
        raise EngineError(f"wrong outputs: relative error {error:.2g}, where {limit:.2g} passes")
    return error


def is_quantized(session: ulna.Session) -> bool:
    at_the_ends = any(spec.quantization for spec in (*session.inputs, *session.outputs))
    return at_the_ends or not QUANTIZERS.isdisjoint(session.operators)


def _tolerance(job: Job, session: ulna.Session) -> float:
    halves = any(spec.dtype == np.float16 for spec in (*session.inputs, *session.outputs))
    coarse = job.ulna_options.get("fast_math") or halves or is_quantized(session)
    return COARSE_TOLERANCE if coarse else FLOAT_TOLERANCE


def distance(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst relative L2 error of any output."""
    if [array.shape for array in outputs] != [array.shape for array in expected]:
        return math.inf
    errors = []
    for array, wanted in zip(outputs, expected, strict=True):
        exact = wanted.astype(np.float64).ravel()
        errors.append(np.linalg.norm(array.ravel() - exact) / (np.linalg.norm(exact) or 1))
    return float(np.max(errors, initial=0))
