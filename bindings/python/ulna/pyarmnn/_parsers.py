"""The parsers, and the networks that they give."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import ulna
from ulna.pyarmnn._tensors import DTYPES, Binding, TensorInfo, TensorShape


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    """Scripts expect no other kind."""
    try:
        yield
    except ulna.Error as error:
        raise RuntimeError(str(error)) from error


class INetwork:
    """A parsed model, at fixed shapes."""

    def __init__(self, path: str, shapes: Mapping[str, TensorShape]) -> None:
        self.path = os.path.abspath(path)
        chosen = {name: tuple(shape) for name, shape in shapes.items()}
        with as_runtime_errors():
            # This back end packs no weights.
            session = ulna.load(self.path, backends="reference", shapes=chosen, prepare=False)
            self.shapes = {x.name: chosen.get(x.name, x.default_shape) for x in session.inputs}
            results = _output_shapes(session, self.path, self.shapes)
        own_ids = "Arm NN" in session.format
        self.inputs = _bindings(session.inputs, list(self.shapes.values()), own_ids)
        self.outputs = _bindings(session.outputs, results, own_ids)


def _output_shapes(
    session: ulna.Session, path: str, shapes: Mapping[str, Sequence[int]]
) -> list[Sequence[int]]:
    if all(x.shape is not None and -1 not in x.shape for x in session.outputs):
        return [x.default_shape for x in session.outputs]
    zeros = {x.name: np.zeros(shapes[x.name], x.dtype) for x in session.inputs}
    return [y.shape for y in ulna.load(path, shapes=shapes).run(zeros).values()]


def _bindings(
    specs: Sequence[ulna.TensorSpec], shapes: Sequence[Sequence[int]], own_ids: bool
) -> dict[str, Binding]:
    bindings = {}
    for place, (spec, shape) in enumerate(zip(specs, shapes, strict=True)):
        code = next((code for code, dtype in DTYPES.items() if dtype == spec.dtype), None)
        steps = spec.quantization
        if code is None or (steps and np.ndim(steps.scale) > 0):
            raise RuntimeError(f"PyArmNN can't describe {spec.name!r}; use ulna.load")
        info = TensorInfo(TensorShape(shape or (1,)), code)
        if steps:
            info.SetQuantizationScale(float(steps.scale))
            info.SetQuantizationOffset(int(steps.zero_point))
        bindings[spec.name] = int(spec.aliases[0]) if own_ids else place, info
    return bindings


class _Parser:
    """Its questions are about the latest network."""

    _latest: INetwork | None = None

    def CreateNetworkFromBinaryFile(
        self, graphFile: str, inputShapes: Mapping[str, TensorShape] | None = None
    ) -> INetwork:
        self._latest = INetwork(graphFile, inputShapes or {})
        return self._latest

    def _network(self, subgraph: int = 0) -> INetwork:
        if self._latest is None:
            raise RuntimeError("no model has been parsed")
        if subgraph != 0:
            raise RuntimeError(f"there is no subgraph {subgraph}; only the first can be run")
        return self._latest


def _find(bindings: Mapping[str, Binding], name: str) -> Binding:
    if name not in bindings:
        raise RuntimeError(f"there is no binding {name!r}; choose from {', '.join(bindings)}")
    binding, info = bindings[name]
    return binding, TensorInfo(info)


@dataclass
class TfLiteParserOptions:
    m_StandInLayerForUnsupported: bool = False
    m_InferAndValidate: bool = False
    """Shapes are always inferred."""


class ITfLiteParser(_Parser):
    def __init__(self, options: TfLiteParserOptions | None = None) -> None:
        if options and options.m_StandInLayerForUnsupported:
            raise RuntimeError("m_StandInLayerForUnsupported is not supported; use the delegate")

    def GetSubgraphCount(self) -> int:
        return int(self._latest is not None)

    def GetSubgraphInputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        return tuple(self._network(subgraphId).inputs)

    def GetSubgraphOutputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        return tuple(self._network(subgraphId).outputs)

    def GetNetworkInputBindingInfo(self, subgraphId: int, name: str) -> Binding:
        return _find(self._network(subgraphId).inputs, name)

    def GetNetworkOutputBindingInfo(self, subgraphId: int, name: str) -> Binding:
        return _find(self._network(subgraphId).outputs, name)


class IOnnxParser(_Parser):
    def GetNetworkInputBindingInfo(self, name: str) -> Binding:
        return _find(self._network().inputs, name)

    def GetNetworkOutputBindingInfo(self, name: str) -> Binding:
        return _find(self._network().outputs, name)


class IDeserializer(_Parser):
    def CreateNetworkFromBinary(self, graphFile: str) -> INetwork:
        return self.CreateNetworkFromBinaryFile(graphFile)

    def GetNetworkInputBindingInfo(self, layerId: int, name: str) -> Binding:
        return _find(self._network().inputs, name)

    def GetNetworkOutputBindingInfo(self, layerId: int, name: str) -> Binding:
        return _find(self._network().outputs, name)
