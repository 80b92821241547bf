"""Each engine behind one interface, at its best settings for the file's own precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import converters

Array = npt.NDArray[Any]
Run = Callable[[], Sequence[Array]]


@dataclass(frozen=True)
class Job:
    """One row of the table."""

    model: Path
    inputs: dict[str, Array]
    """By name, in the model's order."""
    threads: int
    ulna_options: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Their shapes by name, for engines that lose the order or the axes."""
    channels_last: bool = False


@dataclass(frozen=True)
class Engine:
    name: str
    module: str
    loader: Callable[[Any, Job], Run]
    converter: Callable[[Path, converters.Inputs], Path] | None = None

    def library(self) -> Any:
        return import_module(self.module)

    def converted(self, job: Job) -> Job:
        """The job with a file that the engine reads."""
        if self.converter is None:
            return job
        inputs = [(x.shape, f"{x.dtype.kind}{8 * x.itemsize}") for x in job.inputs.values()]
        return replace(job, model=self.converter(job.model, inputs))

    def load(self, job: Job) -> Run:
        """Returns a function that runs the job once, from NumPy arrays to NumPy arrays."""
        return self.loader(self.library(), job)


def _load_ulna(ulna: Any, job: Job) -> Run:
    shapes = {name: array.shape for name, array in job.inputs.items()}
    session = ulna.load(job.model, threads=job.threads, shapes=shapes, **job.ulna_options)
    return lambda: list(session.run(job.inputs).values())


def _load_litert(
    litert: Any, job: Job, resolver: str = "AUTO", delegates: list[Any] | None = None
) -> Run:
    interpreter = litert.Interpreter(
        model_path=str(job.model),
        num_threads=job.threads,
        experimental_op_resolver_type=litert.OpResolverType[resolver],
        experimental_delegates=delegates,
    )
    feed = []
    for detail, array in zip(interpreter.get_input_details(), job.inputs.values(), strict=True):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape)
        feed.append((detail["index"], array))
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> list[Array]:
        for index, array in feed:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def _load_litert_reference(litert: Any, job: Job) -> Run:
    return _load_litert(litert, job, "BUILTIN_REF")


def _load_delegate(litert: Any, job: Job) -> Run:
    path = ULNA.library().delegate_path()
    return _load_litert(
        litert, job, delegates=[litert.load_delegate(path, {"number-of-threads": job.threads})]
    )


def _load_onnxruntime(onnxruntime: Any, job: Job, level: str = "ORT_ENABLE_ALL") -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(job.model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: session.run(names, job.inputs)


def _load_onnxruntime_reference(onnxruntime: Any, job: Job) -> Run:
    return _load_onnxruntime(onnxruntime, job, "ORT_DISABLE_ALL")


def _load_openvino(openvino: Any, job: Job) -> Run:
    core = openvino.Core()
    model = core.read_model(job.model)
    arrays = list(job.inputs.values())
    if model.is_dynamic():
        model.reshape({place: list(array.shape) for place, array in enumerate(arrays)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        # Left alone, it computes in bfloat16 where the processor can.
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": job.threads,
        # Otherwise it runs one thread where the others run two, if those share a core.
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()


def _load_mnn(mnn: Any, job: Job) -> Run:
    settings = {"backend": "CPU", "precision": "high", "numThread": job.threads}
    runtime = mnn.nn.create_runtime_manager((settings,))
    module = mnn.nn.load_module_from_file(
        str(job.model),
        list(job.inputs),
        list(job.outputs),
        runtime_manager=runtime,
        shape_mutable=False,
    )
    layout = mnn.expr.NHWC if job.channels_last else mnn.expr.NCHW
    types = {"f": (np.float32, mnn.expr.float), "i": (np.int32, mnn.expr.int)}
    feed = [
        (array.astype(types[array.dtype.kind][0]), types[array.dtype.kind][1])
        for array in job.inputs.values()
    ]

    def run() -> list[Array]:
        inputs = [mnn.expr.const(array, array.shape, layout, type) for array, type in feed]
        results = [mnn.expr.convert(result, layout) for result in module.forward(inputs)]
        return [result.read().copy() for result in results]

    return run


def _load_ncnn(ncnn: Any, job: Job) -> Run:
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    for form in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{form}", False)
    if net.load_param(str(job.model)) or net.load_model(str(job.model.with_suffix(".bin"))):
        raise RuntimeError("can't load what its converter wrote")
    # Its tensors have no batch axis, and its integers have 32 bits.
    arrays = [
        (array[0] if array.ndim > 1 and len(array) == 1 else array).astype(f"{array.dtype.kind}4")
        for array in job.inputs.values()
    ]

    def run() -> list[Array]:
        with net.create_extractor() as extractor:
            for place, array in enumerate(arrays):
                extractor.input(f"in{place}", ncnn.Mat(array).clone())
            return [
                np.array(extractor.extract(f"out{place}")[1]).reshape(shape)
                for place, shape in enumerate(job.outputs.values())
            ]

    return run


ULNA = Engine("Ulna", "ulna", _load_ulna)
LITERT = Engine("LiteRT", "ai_edge_litert.interpreter", _load_litert)
ONNXRUNTIME = Engine("ONNX Runtime", "onnxruntime", _load_onnxruntime)
OPENVINO = Engine("OpenVINO", "openvino", _load_openvino)
MNN = Engine("MNN", "MNN", _load_mnn, converters.to_mnn)
NCNN = Engine("ncnn", "ncnn", _load_ncnn, converters.to_ncnn)
DELEGATE = Engine("LiteRT with Ulna's delegate", LITERT.module, _load_delegate)
ENGINES = (ULNA, LITERT, ONNXRUNTIME, OPENVINO, MNN, NCNN)

# The plainest form of each format's own runtime, which settles who is right.
REFERENCES = {
    LITERT: Engine("LiteRT's reference kernels", LITERT.module, _load_litert_reference),
    ONNXRUNTIME: Engine(
        "unoptimised ONNX Runtime", ONNXRUNTIME.module, _load_onnxruntime_reference
    ),
}
