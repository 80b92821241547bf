"""Folders for `ulna chat` and `ulna transcribe`, with models that say what a test tells them to."""

import json
import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import onnx
from tokenizers import AddedToken, Tokenizer, decoders, models, piece_normalizers

import families

PAD, START, END, THINK, UNTHINK = range(5)
CHATML = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def command(*arguments, status=0, input=b""):
    """Runs the Python package's `ulna`, and gives what it printed on each stream."""
    line = [sys.executable, "-m", "ulna", *map(str, arguments)]
    done = subprocess.run(line, input=input, capture_output=True)
    assert done.returncode == status, done.stderr
    assert b"Traceback" not in done.stderr
    return done.stdout.decode(), done.stderr.decode()


def write_json(path, **entries):
    path.write_text(json.dumps(entries))


def spelt(text):
    """The tokens of `chat_folder`'s tokeniser, which has one for each byte."""
    return [5 + byte for byte in (text if isinstance(text, bytes) else text.encode())]


def byte_tokenizer(before=(), pieces=()):
    names = [*before, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    vocabulary = {name: token for token, name in enumerate(names)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer


def chat_folder(folder, reply=None, template=CHATML, marks_spaces=False):
    """A model with a context of 256. It gives the tokens of `reply`, or else random ones.

    Each token of a reply is followed by the next, so none may come twice but as the last.
    """
    families.unpack("qwen2/fp32", folder)
    config = json.loads((folder / "genai_config.json").read_text())
    config["model"]["eos_token_id"] = END
    write_json(folder / "genai_config.json", **config)
    if reply is not None:
        _script(folder / "model.onnx", reply)
    names = ["<pad>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    tokenizer = byte_tokenizer(names, ["▁"])
    tokenizer.add_special_tokens([*names[:2], AddedToken(names[END], rstrip=marks_spaces)])
    tokenizer.add_tokens(names[THINK:])
    if marks_spaces:
        tokenizer.piece_normalizer = piece_normalizers.Metaspace(prepend="first")
    tokenizer.save(folder / "tokenizer.json")
    write_json(folder / "tokenizer_config.json", bos_token=names[START], eos_token=names[END])
    if template is not None:
        (folder / "chat_template.jinja").write_text(template)
    return folder


def _script(path, reply):
    """With the layers' matrices at zero, the embedding of a token alone decides the next."""
    model = onnx.load(path)
    places = np.zeros(320, int)
    for place, token in enumerate(reply[:-1], 1):
        places[token] = place
    head = np.zeros((64, 320))
    head[range(len(reply)), reply] = 10
    tables = {"model.embed_tokens.weight": np.eye(64)[places], "lm_head.MatMul.weight": head}
    for tensor in model.graph.initializer:
        if tensor.name in tables or "MatMul.weight" in tensor.name:
            values = tables.get(tensor.name, np.zeros(tensor.dims))
            tensor.raw_data = values.astype(np.float32).tobytes()
    onnx.save(model, path)


WHISPER_CONTROLS = [
    *("endoftext", "startoftranscript", "en", "fr", "translate", "transcribe"),
    *("nospeech", "notimestamps"),
]
WHISPER = {name: 256 + place for place, name in enumerate(WHISPER_CONTROLS)}
FIRST_TIMESTAMP = 256 + len(WHISPER)
WHISPER_VOCABULARY = FIRST_TIMESTAMP + 200

_ENCODER = """
encoder (float[B, {bins}, 3000] input_features) => (float[B, 1, 1] last_hidden_state)
{{ last_hidden_state = ReduceMean<axes = [1, 2]>(input_features) }}
"""
# As in Optimum's files, only the first step gives the encoder's cache. Later ones fail without it.
_FIRST = """
    own = Gather(ones, input_ids)
    keys{0} = Unsqueeze(own, axis)
    heard{0} = Unsqueeze(encoder_hidden_states, axis)
    logits{0} = Gather(table, input_ids)
"""
_LATER = """
    own = Gather(ones, input_ids)
    new = Unsqueeze(own, axis)
    keys{0} = Concat<axis = 2>(past_keys, new)
    heard{0} = Slice(past_heard, zero, zero, axis)
    count = Size(past_heard)
    gain = Cast<to = 1>(count)
    rows = Gather(table, input_ids)
    logits{0} = Mul(rows, gain)
"""
_STATES = "float[B, S, 1] encoder_hidden_states"
_PAST = "float[B, 1, P, 1] past_keys, float[B, 1, S, 1] past_heard"
_BRANCHES = f"""
    logits, keys, heard = If(use_cache_branch) <
        then_branch = later () => (logits1, keys1, heard1) {{ {_LATER.format(1)} }},
        else_branch = first () => (logits2, keys2, heard2) {{ {_FIRST.format(2)} }}>
"""
# The inputs and nodes of each of Optimum's files.
_DECODERS = {
    "decoder_model": (_STATES, _FIRST.format("")),
    "decoder_with_past_model": (_PAST, _LATER.format("")),
    "decoder_model_merged": (f"{_STATES}, {_PAST}, bool[1] use_cache_branch", _BRANCHES),
}
_CACHE_NAMES = {
    "past_keys": '"past_key_values.0.decoder.key"',
    "past_heard": '"past_key_values.0.encoder.key"',
}


def whisper_folder(folder, *, files=("decoder_model_merged",), bins=80, scores=(), **settings):
    """A model that hears French, and says "Oui". If it is made to say "Y", it goes on with "es".

    `scores` has further entries of (token, next token, logit).
    """
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in WHISPER])
    tokenizer.save(folder / "tokenizer.json")
    sizes = {"num_mel_bins": bins, "vocab_size": WHISPER_VOCABULARY, "max_target_positions": 24}
    write_json(folder / "config.json", model_type="whisper", **sizes)
    write_json(folder / "generation_config.json", **settings)
    onnx.save(_parsed(_ENCODER.format(bins=bins)), folder / "encoder_model.onnx")

    table = np.zeros((WHISPER_VOCABULARY, WHISPER_VOCABULARY), np.float32)
    table[WHISPER["startoftranscript"], WHISPER["fr"]] = 30
    table[[WHISPER["notimestamps"], FIRST_TIMESTAMP], ord("O")] = 30
    table[WHISPER["transcribe"], FIRST_TIMESTAMP] = 30
    for word in (b"Oui", b"Yes"):
        for token, following in pairwise([*word, WHISPER["endoftext"]]):
            table[token, following] = 30
    for token, following, logit in scores:
        table[token, following] = logit
    for name in files:
        onnx.save(_decoder(*_DECODERS[name], table), folder / f"{name}.onnx")
    return folder


def _decoder(inputs, nodes, table):
    text = f"""
    decoder (int64[B, N] input_ids, {inputs})
        => (float[B, N, V] logits, float[B, 1, T, 1] keys, float[B, 1, H, 1] heard)
    <int64[1] axis = {{1}}, int64[1] zero = {{0}}> {{ {nodes} }}
    """
    for name, quoted in _CACHE_NAMES.items():
        text = text.replace(name, quoted)
    for name, part in (("keys", "decoder"), ("heard", "encoder")):
        text = re.sub(rf"\b{name}\b", f'"present.0.{part}.key"', text)
    model = _parsed(text)
    constants = {"table": table, "ones": np.ones((len(table), 1), np.float32)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def _parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
