"""A script as PyArmNN's tutorials have it, which also prints what it learns on the way."""

import sys

import numpy as np
import pyarmnn as ann

parser = ann.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile(sys.argv[1])
graph = parser.GetSubgraphCount() - 1
names = parser.GetSubgraphInputTensorNames(graph), parser.GetSubgraphOutputTensorNames(graph)
source = parser.GetNetworkInputBindingInfo(graph, names[0][0])
result = parser.GetNetworkOutputBindingInfo(graph, names[1][0])
info = source[1]
print(names, info, info.GetShape(), result[1], tuple(info.GetShape()), info.GetNumBytes())

runtime = ann.IRuntime(ann.CreationOptions())
backends = [ann.BackendId("CpuAcc"), ann.BackendId("CpuRef")]
plan, messages = ann.Optimize(network, backends, runtime.GetDeviceSpec(), ann.OptimizerOptions())
number, error = runtime.LoadNetwork(plan)
print(number, messages, repr(error), runtime.GetOutputTensorInfo(number, result[0]))
runtime.GetProfiler(number).EnableProfiling(True)

data = np.arange(info.GetNumElements()) * 37 % 101
is_float = info.GetDataType() == ann.DataType_Float32
inputs = ann.make_input_tensors([source], [data.astype(np.float32 if is_float else np.int8)])
outputs = ann.make_output_tensors([result])
runtime.EnqueueWorkload(number, inputs, outputs)
(scores,) = ann.workload_tensors_to_ndarray(outputs)
print(inputs[0][1], outputs[0][1], scores.shape, scores.dtype, scores.argmax())
print(np.round(scores, 3).tolist() if is_float else scores.max() // 4)
print(runtime.GetProfiler(number).IsProfilingEnabled())
print(
    [ann.quantize(x, 0.5, 3, "int8") for x in (-1.25, 1.25, 900)],
    ann.dequantize(7, 0.1, 2, "uint8"),
)

for mistake in (
    lambda: parser.GetNetworkInputBindingInfo(graph, "no such name"),
    lambda: ann.make_input_tensors([source], [data.astype(np.float64)]),
    lambda: ann.make_input_tensors([source], []),
    lambda: runtime.EnqueueWorkload(number, [], outputs),
    lambda: ann.ITfLiteParser().CreateNetworkFromBinaryFile("missing.tflite"),
):
    try:
        mistake()
    except Exception as refusal:
        print(type(refusal).__name__)
print(runtime.UnloadNetwork(number))
