"""Which models are timed, and where they are."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ulna"
GENERATED_FOLDER = CACHE / "models"
# How the names of make_models.py's sets begin. Other benchmarks keep models in the same folder.
SETS = {"generated": ("keras_", "torch_"), "wider": ("wider_",)}

# Found under ULNA_MODELS.
PUBLISHED = (
    "mobilenet_v2_224_int8",
    "mobilenet_v1_025_224_f32",
    "deeplabv3_257_f32",
    "ultraface_rfb_320",
    "blazeface_short_range_f16",
    "mlperf_vww_int8",
    "silero_vad_openvino_16k",
)


def find(name: str) -> list[Path]:
    """The files for a path, a model's name, `published`, `generated` or `wider`."""
    if Path(name).is_file():
        return [Path(name)]
    if name == "published":
        return [path for model in PUBLISHED for path in find(model)]
    generated = _models_under(GENERATED_FOLDER)
    if name in SETS:
        if made := [path for path in generated if path.name.startswith(SETS[name])]:
            return made
        raise LookupError(f"there are no {name} models; run `make bench-models ARGS={name}`")

    folder = os.environ.get("ULNA_MODELS")
    known = (_models_under(Path(folder)) if folder else []) + generated
    if found := [path for path in known if name in (path.name, path.stem)]:
        return found
    remedy = f"it isn't under {folder}" if folder else "set ULNA_MODELS to the folder that has it"
    raise LookupError(f"there is no model {name}: {remedy}, or give the path of a file")


def find_all(names: Iterable[str]) -> list[Path]:
    """The same for each of a command's arguments. Exits if one is not found."""
    try:
        return [path for name in names for path in find(name)]
    except LookupError as error:
        sys.exit(str(error))


def _models_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in (".tflite", ".onnx"))
