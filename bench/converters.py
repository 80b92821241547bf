"""MNN and ncnn run formats of their own, which their makers' tools write. Conversions are kept."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution, version
from pathlib import Path

from suite import CACHE

Inputs = Sequence[tuple[Sequence[int], str]]
"""The shape of each, and its type in the manner of `f32` and `i64`."""


def to_mnn(model: Path, inputs: Inputs) -> Path:
    # The `mnnconvert` command wraps this function, and also reports each use to its makers.
    convert = (sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)")
    source = ("--framework", model.suffix[1:].upper(), "--modelFile", f"model{model.suffix}")
    target = ("--MNNModel", "model.mnn")
    return _converted(model, inputs, "MNN", "model.mnn", (*convert, *source, *target))


def to_ncnn(model: Path, inputs: Inputs) -> Path:
    """The weights are beside the result, with the suffix `.bin`."""
    pnnx = str(distribution("pnnx").locate_file("pnnx/pnnx"))
    listed = ",".join(f"{list(shape)}{kind}".replace(" ", "") for shape, kind in inputs)
    command = (pnnx, f"model{model.suffix}", f"inputshape={listed}", "fp16=0")
    return _converted(model, inputs, "pnnx", "model.ncnn.param", command)


def _converted(
    model: Path, inputs: Inputs, package: str, result: str, command: Sequence[str]
) -> Path:
    with model.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(repr((package, version(package), inputs)).encode())
    folder = CACHE / "converted" / digest.hexdigest()[:32]
    if not (folder / result).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            Path(draft, f"model{model.suffix}").symlink_to(model.resolve())
            done = subprocess.run(command, cwd=draft, capture_output=True, text=True, check=False)
            made = Path(draft, result)
            if done.returncode != 0 or not made.exists():
                raise RuntimeError(f"can't convert it: {(done.stdout + done.stderr)[-200:]}")
            # The result comes last, so that it stands for a whole conversion.
            for path in (made.with_suffix(".bin"), made):
                if path.exists():
                    path.rename(folder / path.name)
    return folder / result
