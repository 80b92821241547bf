"""ONNX Runtime's exceptions, and which of them each of Ulna's becomes."""

from typing import ClassVar

import ulna


class _StatusError(Exception):
    status: ClassVar[str]

    def __init_subclass__(cls, status: str) -> None:
        cls.status = status

    @classmethod
    def of(cls, message: object) -> "_StatusError":
        """Some packages look for the status in the text."""
        return cls(f"[ONNXRuntimeError] : {cls.status} : {message}")


class Fail(_StatusError, status="1 : FAIL"): ...


class InvalidArgument(_StatusError, status="2 : INVALID_ARGUMENT"): ...


class NoSuchFile(_StatusError, status="3 : NO_SUCHFILE"): ...


class NoModel(_StatusError, status="4 : NO_MODEL"): ...


class EngineError(_StatusError, status="5 : ENGINE_ERROR"): ...


class RuntimeException(_StatusError, status="6 : RUNTIME_EXCEPTION"): ...


class InvalidProtobuf(_StatusError, status="7 : INVALID_PROTOBUF"): ...


class ModelLoaded(_StatusError, status="8 : MODEL_LOADED"): ...


class Unimplemented(_StatusError, status="9 : NOT_IMPLEMENTED"): ...


class InvalidGraph(_StatusError, status="10 : INVALID_GRAPH"): ...


class EPFail(_StatusError, status="11 : EP_FAIL"): ...


def refusal(subject: str) -> Exception:
    return Unimplemented.of(
        f"Ulna doesn't support {subject}, and going without would change the results"
    )


def of_loading(error: ulna.Error) -> Exception:
    if isinstance(error, ulna.FileError):
        return NoSuchFile.of(error)
    if isinstance(error, ulna.InvalidModelError):
        return InvalidProtobuf.of(error)
    return of_running(error)


def of_running(error: ulna.Error) -> Exception:
    if isinstance(error, ulna.InvalidArgumentError):
        return InvalidArgument.of(error)
    if isinstance(error, ulna.UnsupportedError):
        return Unimplemented.of(error)
    return Fail.of(error)
