"""Tiny language models from ONNX Runtime GenAI's builder, with seeded weights."""

import tarfile

import numpy as np
import onnx

from helpers import ROOT

ARCHIVE = ROOT / "tests/formats/onnx/families/families.tar.xz"


def names():
    """Such as `llama/int4`."""
    with tarfile.open(ARCHIVE) as archive:
        return sorted({name.rpartition("/")[0] for name in archive.getnames()})


def unpack(name, folder):
    """Makes `folder` a model's folder, as the builder leaves it but for the tokeniser."""
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(ARCHIVE) as archive:
        for file in ("model.onnx", "model.onnx.data", "genai_config.json"):
            (folder / file).write_bytes(archive.extractfile(f"{name}/{file}").read())

    rng = np.random.default_rng(0)
    data = np.memmap(folder / "model.onnx.data")
    for tensor in onnx.load(folder / "model.onnx", load_external_data=False).graph.initializer:
        place = onnx.external_data_helper.ExternalDataInfo(tensor)
        stored = data[place.offset : place.offset + place.length]
        if len(tensor.dims) < 2 or stored.any():
            continue
        if tensor.data_type == onnx.TensorProto.FLOAT:
            stored.view(np.float32)[:] = rng.normal(0, 0.125, stored.size // 4)
        else:
            stored[:] = rng.integers(0, 256, stored.size)
    data.flush()
    return folder
