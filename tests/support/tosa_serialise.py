"""Writes `arm_tools.Graph`s with Arm's serialiser, in its environment. Both streams are pickles."""

import pickle
import sys

import numpy as np
from tosa_tools import tosa_serializer as tosa

ARRAY_TYPES = {"FP32": np.float32, "FP16": np.float16, "INT48": np.int64, "SHAPE": np.int64}
SETTERS = {name.lower(): name for name in dir(tosa.TosaSerializerAttribute)}


def attribute_of(operator, values):
    def resolve(value):
        kind, _, member = value.partition(".") if isinstance(value, str) else ("", "", "")
        return getattr(getattr(tosa, kind), member) if member else value

    attribute = tosa.TosaSerializerAttribute()
    setter = SETTERS[operator.replace("_", "").lower() + "attribute"]
    getattr(attribute, setter)(*map(resolve, values))
    return attribute


def write(version, tensors, operators, inputs, outputs):
    major, minor, patch = version
    file = tosa.TosaSerializer(
        targetMajor=major, targetMinor=minor, targetPatch=patch, targetDraft=minor > 0
    )
    declared = {}
    for name, dtype, shape, values in tensors:
        kind = getattr(tosa.DType, dtype)
        if values is None:
            declared[name] = file.currRegion.currBasicBlock.addTensor(name, shape, kind)
        else:
            array = np.array(values, ARRAY_TYPES.get(dtype, dtype.lower()))
            declared[name] = file.addConst(shape, kind, array, name)
    for name in inputs:
        file.addInputTensor(declared[name])
    for name in outputs:
        file.addOutputTensor(declared[name])
    for operator, reads, writes, values in operators:
        file.addOperator(getattr(tosa.Op, operator), reads, writes, attribute_of(operator, values))
    return bytes(file.serialize())


if __name__ == "__main__":
    pickle.dump([write(**graph) for graph in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
