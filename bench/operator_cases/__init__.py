"""The operator benchmark's cases, in one module for each format and family.

A module whose name starts with `onnx_` or `tflite_` has a list, `CASES`. The functions of
`operands` and `builders` make its rows.
"""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

# The models are written by the same code as the tests' models.
sys.path.append(str(Path(__file__).parents[2] / "tests/support"))

from operator_cases.builders import Case


def all_cases() -> list[Case]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    tables = (name for name in names if name.startswith(("onnx_", "tflite_")))
    return [case for name in tables for case in import_module(f"{__name__}.{name}").CASES]
