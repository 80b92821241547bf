"""Ulna behind ONNX's back-end interface, for ONNX's own test runner and other tools that take one.

>>> tests = onnx.backend.test.BackendTest(ulna.onnx_backend)

This module needs the `onnx` package, which the rest of Ulna does not.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import ulna
from ulna._native import LATEST_ONNX_OPSET


class Representation(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: ulna.Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [spec.name for spec in session.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes an array, a list of them or a dict, and gives outputs by position and by name."""
        _refuse_options(kwargs)
        if not isinstance(inputs, Mapping | Sequence):
            inputs = [inputs]
        return self._outputs(*self.session.run(inputs).values())


class Backend(base.Backend):
    """Keyword arguments go to `ulna.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except ulna.UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Representation:
        if not cls.supports_device(device):
            raise ulna.UnsupportedError(f'the device must be "CPU", but is {device!r}')
        # ONNX's test runner passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return Representation(ulna.load(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version`, or else in the latest that Ulna reads."""
        names = [name for name in node.input if name]
        named = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in named.items()}
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [_describe(name, array) for name, array in arrays.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        latest = min(onnx.defs.onnx_opset_version(), LATEST_ONNX_OPSET)
        version = kwargs.pop("opset_version", 1 if node.domain else latest)
        opset = onnx.helper.make_opsetid(node.domain, version)
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


def _describe(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element_type, array.shape)


def _refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise ulna.InvalidArgumentError(f"give {', '.join(options)} to prepare, not to run")


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
