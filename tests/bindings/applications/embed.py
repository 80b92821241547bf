"""Embeds sentences with FastEmbed, also in the processes that it starts."""

import sys
from pathlib import Path

import numpy as np
from fastembed import TextEmbedding
from huggingface_hub import snapshot_download

if __name__ == "__main__":
    files = ["*.json", "onnx/model.onnx"]
    folder = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files)
    flat = Path("minilm")
    flat.mkdir(exist_ok=True)
    for file in [*Path(folder).glob("*.json"), Path(folder, "onnx/model.onnx")]:
        (flat / file.name).write_bytes(file.read_bytes())
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(flat))
    sentences = ["A cat sleeps.", "The kitten is dozing on the sofa.", "Shares fell sharply."]
    np.savez(
        sys.argv[1],
        here=list(model.embed(sentences)),
        apart=list(model.embed(sentences, batch_size=1, parallel=2)),
    )
