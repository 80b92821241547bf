"""The language and speech models, each made in the cache when it is first asked for."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from suite import CACHE

FOLDER = CACHE / "language"
CHECKPOINT_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
# The repository and the task of each model that Optimum exports.
EXPORTS = {
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "t5-small": ("google-t5/t5-small", "text2text-generation-with-past"),
}


def smollm2(size: str) -> Path:
    """The folder that ONNX Runtime GenAI's builder makes, with 4-bit weights."""

    def build(folder: Path) -> None:
        places = map(str, ["-i", _checkpoint(size), "-o", folder, "-c", folder.with_name("cache")])
        flags = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        _run_module("onnxruntime_genai.models.builder", [*places, *flags])

    return _made(f"smollm2-{size}", build)


def smollm2_gguf(size: str) -> Path:
    """The same weights for llama.cpp, all of them in Q4_0."""

    def build(path: Path) -> None:
        _write_gguf(_checkpoint(size), floats := path.with_name("floats.gguf"))
        llama = import_module("llama_cpp")
        settings = llama.llama_model_quantize_default_params()
        settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
        # Otherwise the embedding keeps 8 bits, and llama.cpp has more to read than Ulna.
        settings.pure = True
        if llama.llama_model_quantize(bytes(floats), bytes(path), ctypes.byref(settings)):
            raise OSError(f"llama.cpp can't quantise SmolLM2-{size}")

    return _made(f"smollm2-{size}.gguf", build)


def exported(name: str) -> Path:
    """The folder that Optimum makes of one of `EXPORTS`."""
    repository, task = EXPORTS[name]

    def build(folder: Path) -> None:
        flags = ["-m", repository, "--task", task, str(folder)]
        _run_module("optimum.exporters.onnx", flags, PYTHONPATH=str(FOLDER / "optimum/packages"))

    return _made(name, build)


def tokenizer(folder: Path) -> Any:
    kind = import_module("transformers").AutoTokenizer
    return kind.from_pretrained(folder, clean_up_tokenization_spaces=False)


def _made(name: str, build: Callable[[Path], None]) -> Path:
    """An interrupted build leaves nothing under the model's name."""
    if not (path := FOLDER / name).exists():
        print(f"Making {path}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            build(Path(scratch, name))
            Path(scratch, name).rename(path)
    return path


def _checkpoint(size: str) -> Path:
    repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    paths = [hf_hub_download(repository, name) for name in CHECKPOINT_FILES]
    return Path(paths[0]).parent


def _run_module(module: str, flags: list[str], **variables: str) -> None:
    command = [sys.executable, "-m", module, *flags]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{module} failed:\n{done.stderr[-2000:]}")


def _write_gguf(checkpoint: Path, path: Path) -> None:
    """A file for timing only: it has no vocabulary, and its rotary pairs aren't reordered."""
    gguf = import_module("gguf")
    config = json.loads((checkpoint / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = import_module("safetensors.torch").load_file(checkpoint / "model.safetensors")
    for name, tensor in tensors.items():
        stored = tensor.half() if tensor.ndim > 1 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
