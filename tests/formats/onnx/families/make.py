"""Makes families.tar.xz: a tiny model of each family, from ONNX Runtime GenAI's builder.

Run it in the environment that `make language-tools` makes. The archive has a folder such as
`llama/int4` for each family and precision. The weight matrices are stored as zeros, which keeps it
small, and tests/support/families.py draws new ones.
"""

import lzma
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

import onnx
import torch
import transformers
from onnxruntime_genai.models import builder
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

COMMON = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
    "initializer_range": 0.125,
}
WINDOWS = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
LONG_ROPE = {
    "type": "longrope",
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "partial_rotary_factor": 0.5,
    "short_factor": [1.0 + place / 8 for place in range(8)],
    "long_factor": [2.0 + place for place in range(8)],
}
# Each family's class in transformers, and what sets its models apart.
FAMILIES = {
    "llama": ("Llama", {"tie_word_embeddings": True}),
    "qwen2": ("Qwen2", {"num_key_value_heads": 1}),
    "qwen3": ("Qwen3", {"head_dim": 32, "tie_word_embeddings": True}),
    "gemma": ("Gemma", {"head_dim": 32, "num_key_value_heads": 1}),
    "gemma2": ("Gemma2", {"head_dim": 32, "attn_logit_softcapping": 5.0, **WINDOWS}),
    "gemma3": ("Gemma3", {"head_dim": 32, "query_pre_attn_scalar": 24, **WINDOWS}),
    "phi2": ("Phi", {"num_attention_heads": 2, "partial_rotary_factor": 0.5}),
    "phi3": ("Phi3", {"original_max_position_embeddings": 256, "sliding_window": 12}),
    "phi3_long": (
        "Phi3",
        {
            "num_attention_heads": 2,
            "original_max_position_embeddings": 32,
            "partial_rotary_factor": 0.5,
            "rope_parameters": LONG_ROPE,
        },
    ),
}


def save_checkpoint(name, settings, folder):
    torch.manual_seed(0)
    kind = getattr(transformers, f"{name}ForCausalLM")
    model = kind(kind.config_class(**COMMON | settings))
    # Biases and the gains of norms start as zeros and ones, which would hide a mistake in them.
    with torch.no_grad():
        for vector in (each for each in model.parameters() if each.ndim == 1):
            vector += torch.randint(-8, 9, vector.shape) / 32
    model.save_pretrained(folder)
    # The builder insists on a tokeniser.
    words = WordLevel({"<pad>": 0, "<s>": 1, "</s>": 2}, "<pad>")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words))
    tokenizer.save_pretrained(folder)


def build(checkpoint, precision, folder):
    arguments = (None, str(checkpoint), str(folder), precision, "cpu", str(folder / "cache"))
    options = builder.parse_extra_options(*arguments, ["hf_token=false"])
    config = options["hf_details"]["hf_config"]
    # The builder reads Gemma 3's two rotary bases from where transformers 4 keeps them.
    if local := config.rope_parameters.get("sliding_attention"):
        config.rope_local_base_freq = local["rope_theta"]
        config.rope_parameters = config.rope_parameters["full_attention"]
    builder.create_model(*arguments, **options)


def kept_files(folder):
    """The builder's files by name, with zeros for the weight matrices."""
    data = bytearray((folder / "model.onnx.data").read_bytes())
    for tensor in onnx.load(folder / "model.onnx", load_external_data=False).graph.initializer:
        if "weight" in tensor.name and len(tensor.dims) > 1 and "scales" not in tensor.name:
            place = onnx.external_data_helper.ExternalDataInfo(tensor)
            data[place.offset : place.offset + place.length] = bytes(place.length)
    files = {name: (folder / name).read_bytes() for name in ("model.onnx", "genai_config.json")}
    return files | {"model.onnx.data": data}


def main():
    content = BytesIO()
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(None, "w", content) as archive:
        for family, (name, settings) in FAMILIES.items():
            checkpoint = Path(scratch, family, "checkpoint")
            save_checkpoint(name, settings, checkpoint)
            for precision in ("fp32", "int4"):
                build(checkpoint, precision, folder := checkpoint.with_name(precision))
                for file, data in kept_files(folder).items():
                    entry = tarfile.TarInfo(f"{family}/{precision}/{file}")
                    entry.size = len(data)
                    archive.addfile(entry, BytesIO(data))
    Path(__file__).with_name("families.tar.xz").write_bytes(lzma.compress(content.getvalue()))


if __name__ == "__main__":
    main()
