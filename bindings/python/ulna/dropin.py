"""Runs a program that was written for ONNX Runtime, LiteRT or PyArmNN on Ulna, unchanged.

    python -m ulna.dropin app.py [ARGUMENT]...
    python -m ulna.dropin -m package [ARGUMENT]...

From code, call `ulna.dropin.install()` before importing anything that uses those engines.
"""

import os
import runpy
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, DistributionFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from ulna import litert, onnxruntime

__all__ = ["install"]

_INTERPRETERS = ("ai_edge_litert.interpreter", "tflite_runtime.interpreter")
_VERSIONS = {
    "onnxruntime": onnxruntime.__version__,
    "ai_edge_litert": "2.4.1",
    "tflite_runtime": "2.14.0",
}
_TENSORFLOW = ("tensorflow", "tensorflow.lite", "tensorflow.lite.python")


class _Maker(Loader):
    def __init__(self, fill: Callable[[ModuleType], object]) -> None:
        self._fill = fill

    def exec_module(self, module: ModuleType) -> None:
        self._fill(module)


class _Package(Distribution):
    """For programs that ask `importlib.metadata` whether an engine is installed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def read_text(self, filename: str) -> str | None:
        fields = f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {_VERSIONS[self._name]}\n"
        return fields if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class _Finder(DistributionFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] == "onnxruntime":
            return _alias(name, f"ulna.{name}") if _exists(f"ulna.{name}") else None
        if name == "pyarmnn":
            return _alias(name, "ulna.pyarmnn")
        if name in _INTERPRETERS:
            return _alias(name, "ulna.litert")
        if name in _VERSIONS:
            # An installed package keeps its other modules, such as its schema.
            return None if PathFinder.find_spec(name) else _stand_in(name, _fill_litert)
        if name.partition(".")[0] == "tensorflow":
            return _tensorflow_spec(name)
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        name = (getattr(context, "name", None) or "").lower().replace("-", "_")
        if name in _VERSIONS:
            yield _Package(name)


def _exists(name: str) -> bool:
    return name in sys.modules or find_spec(name) is not None


def _alias(name: str, target: str) -> ModuleSpec:
    return ModuleSpec(name, _Maker(lambda _: sys.modules.update({name: import_module(target)})))


def _stand_in(name: str, fill: Callable[[ModuleType], object]) -> ModuleSpec:
    return ModuleSpec(name, _Maker(fill), is_package=True)


def _fill_litert(package: ModuleType) -> None:
    vars(package).update(__version__=_VERSIONS[package.__name__], interpreter=litert)


def _tensorflow_spec(name: str) -> ModuleSpec | None:
    if installed := PathFinder.find_spec("tensorflow"):
        if name != "tensorflow" or (loader := installed.loader) is None:
            return None

        def load_and_patch(module: ModuleType) -> None:
            installed.loader = module.__loader__ = loader
            loader.exec_module(module)
            _patch_tensorflow(module)

        installed.loader = _Maker(load_and_patch)
        return installed
    if name == "tensorflow.lite.python.interpreter":
        return _alias(name, "ulna.litert")
    return _stand_in(name, _fill_tensorflow) if name in _TENSORFLOW else None


def _fill_tensorflow(module: ModuleType) -> None:
    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"TensorFlow isn't installed, and Ulna stands in only for tf.lite.Interpreter, "
            f"not for {module.__name__}.{name}"
        )

    vars(module)["__getattr__"] = refuse
    if module.__name__ == "tensorflow":
        vars(import_module("tensorflow.lite"))["experimental"] = SimpleNamespace()
        _patch_tensorflow(module)


def _patch_tensorflow(tensorflow: Any) -> None:
    """Its converter keeps its own interpreter, which it reaches by another name."""
    older = getattr(getattr(tensorflow, "compat", None), "v1", None)
    for api in (tensorflow, older):
        if lite := getattr(api, "lite", None):
            lite.Interpreter = litert.Interpreter
            lite.experimental.load_delegate = litert.load_delegate
            lite.experimental.OpResolverType = litert.OpResolverType


def install() -> None:
    """Makes later imports of those engines give Ulna, here and in the Pythons that this starts."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    for name in list(sys.modules):
        if name.partition(".")[0] in ("onnxruntime", "pyarmnn"):
            del sys.modules[name]
    for name in _INTERPRETERS:
        sys.modules.pop(name, None)
        if package := sys.modules.get(name.partition(".")[0]):
            vars(package)["interpreter"] = litert
    if tensorflow := sys.modules.get("tensorflow"):
        _patch_tensorflow(tensorflow)

    startup = str(Path(__file__).absolute().with_name("_startup"))
    others = [
        path
        for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if path not in ("", startup)
    ]
    os.environ.update(PYTHONPATH=os.pathsep.join([startup, *others]), ULNA_DROPIN=sys.prefix)


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        _leave("give a program, or -m and a module; see `python -m ulna.dropin --help`")
    install()
    if is_module:
        if not _exists(sys.argv[0].partition(".")[0]):
            _leave(f"there is no module {sys.argv[0]!r}; install it in this environment")
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    # It may be a command that a package has installed.
    program = sys.argv[0] if os.path.exists(sys.argv[0]) else shutil.which(sys.argv[0])
    if program is None:
        _leave(f"there is no file or command {sys.argv[0]!r}")
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    runpy.run_path(program, run_name="__main__")


def _leave(message: str) -> NoReturn:
    print(f"ulna.dropin: {message}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    # As an imported module, so that there is one copy of it, whatever the program imports.
    import_module("ulna.dropin").main(sys.argv[1:])
