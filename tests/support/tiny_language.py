"""Folders with one-layer language models of each layout, and ONNX Runtime's logits for them."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

VOCABULARY, CONTEXT, END, START = 50, 700, 2, 3
HEADER = '<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1, "test" : 1]>'
CACHE = "[batch,2,past,8]"
DECODERS = ("in_place", "concatenated", "no_positions", "float16", "recurrent", "merged", "split")
ENCODER_DECODERS = ("text_to_text", "speech_to_text")


def _constants():
    rng = np.random.default_rng(0)
    shapes = {"words": (VOCABULARY, 16), "places": (CONTEXT, 16), "head": (16, VOCABULARY)}
    shapes |= dict.fromkeys(("wq", "wk", "wv"), (16, 16))
    weights = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    integers = {"zero": 0, "one": 1, "axis": [1], "split": [1, -1, 2, 8], "joined": [1, -1, 16]}
    others = {"hidden": np.float32(-1e9), "nothing": np.zeros((0, 2, 1, 8), np.float32)}
    values = weights | others | {name: np.int64(value) for name, value in integers.items()}
    return [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]


def _save(path, inputs, outputs, body):
    graph = f"{HEADER} tiny ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}"
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.extend(_constants())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def _heads(name, source, weights):
    return f"""{name}_flat = MatMul({source}, {weights})
        {name}_split = Reshape({name}_flat, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}_split)
        """


def _attend(name, keys, values, causal):
    mask = f"Where(visible, {name}_raw, hidden)" if causal else f"Identity({name}_raw)"
    return f"""{name}_keys = Transpose<perm = [0, 1, 3, 2]>({keys})
        {name}_raw = MatMul(q, {name}_keys)
        {name}_scores = {mask}
        {name}_shares = Softmax({name}_scores)
        {name}_heads = MatMul({name}_shares, {values})
        {name}_split = Transpose<perm = [0, 2, 1, 3]>({name}_heads)
        {name} = Reshape({name}_split, joined)
        """


def _layer(part="", has_past=True, causal=True, positions="own", half=False, suffix=""):
    """Attention in plain operators over a concatenated cache, as Optimum exports it."""
    body = f"""ids_shape = Shape(ids)
        count = Gather(ids_shape, one)
        {f'past_shape = Shape<start = 1>("past_key_values.0.{part}key")' if has_past else ""}
        start = {"Gather(past_shape, one)" if has_past else "Identity(zero)"}
        total = Add(start, count)
        own = Range(start, total, one)
        every = Range(zero, total, one)
        column = Unsqueeze(own, axis)
        visible = LessOrEqual(every, column)
        word = Gather(words, ids)
        place = Gather(places, {positions})
        x = Add(word, place)
        {_heads("q", "x", "wq")}"""
    for name, kind in (("k", "key"), ("v", "value")):
        present = f'"present.0.{part}{kind}{suffix}"'
        past = f'"past_key_values.0.{part}{kind}", ' if has_past else ""
        body += f"""{_heads(name, "x", f"w{name}")}
            {name}_stored = Cast<to = {10 if half else 1}>({name})
            {present} = Concat<axis = 2>({past}{name}_stored)
            {name}_all = Cast<to = 1>({present})
            """
    return body + _attend("seen", "k_all", "v_all", causal)


def _logits(*terms, suffix=""):
    return f"sum = Sum(x, seen, {', '.join(terms or ['x'])}) logits{suffix} = MatMul(sum, head)"


def _grouped():
    return """word = Gather(words, ids)
        place = Gather(places, position_ids)
        x = Add(word, place)
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        v = MatMul(x, wv)
        lengths = ReduceSum<keepdims = 0>(attention_mask, axis)
        lasts = Sub(lengths, one)
        last = Cast<to = 6>(lasts)
        mask_shape = Shape(attention_mask)
        width = Gather(mask_shape, one)
        total = Cast<to = 6>(width)
        seen, "present.0.key", "present.0.value" =
            com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
                q, k, v, "past_key_values.0.key", "past_key_values.0.value", last, total)
        """


def _caches(side, parts=("",), element="float", shape=CACHE, suffix=""):
    shape = shape if side == "past_key_values" else "[?,2,?,8]"
    kinds = ("key", "value")
    return [f'{element}{shape} "{side}.0.{p}{kind}{suffix}"' for p in parts for kind in kinds]


def _branch(has_past, has_encoder, suffix=""):
    """As in Optimum's exports, the graph for runs with a past is right for only one token."""
    part = "decoder." if has_encoder else ""
    body = _layer(part, has_past, not has_past, suffix=suffix)
    if not has_encoder:
        return body + _logits(suffix=suffix)
    names = []
    for name, kind in (("k", "key"), ("v", "value")):
        if has_past:
            names.append(f'"past_key_values.0.encoder.{kind}"')
        else:
            names.append(f"source_{name}")
            body += _heads(names[-1], "encoder_hidden_states", f"w{name}")
        given = "nothing" if has_past else names[-1]
        body += f'"present.0.encoder.{kind}{suffix}" = Identity({given})\n'
    return body + _attend("heard", *names, False) + _logits("heard", suffix=suffix)


def _save_merged(folder, inputs, reading, has_encoder):
    parts = ("decoder.", "encoder.") if has_encoder else ("",)

    def outputs(suffix):
        logits = f"float[1,?,{VOCABULARY}] logits{suffix}"
        return [logits, *_caches("present", parts, suffix=suffix)]

    branches = [
        f"{name}_branch = {name} () => ({', '.join(outputs(name))}) "
        f"{{ {_branch(name == 'then', has_encoder, name)} }}"
        for name in ("then", "else")
    ]
    results = ", ".join(output.split()[1] for output in outputs(""))
    body = f"{reading} {results} = If(use_cache_branch) <{', '.join(branches)}>"
    inputs = [*inputs, *_caches("past_key_values", parts), "bool[1] use_cache_branch"]
    _save(folder / "decoder_model_merged.onnx", inputs, outputs(""), body)


def _save_encoder(path, kind):
    if kind == "text_to_text":
        inputs = ["int64[batch,length] input_ids", "int64[batch,length] attention_mask"]
        body = "kept = Mul(input_ids, attention_mask) last_hidden_state = Gather(words, kept)"
    else:
        inputs = ["float[batch,16,12] input_features"]
        body = "last_hidden_state = Transpose<perm = [0, 2, 1]>(input_features)"
    _save(path, inputs, ["float[batch,?,16] last_hidden_state"], body)


def _save_graphs(folder, kind, reading):
    tokens = "int64[batch,count] input_ids"
    mask, positions = "int64[batch,total] attention_mask", "int64[batch,count] position_ids"
    element = "float16" if kind == "float16" else "float"
    past = _caches("past_key_values", element=element)
    outputs = [f"float[batch,?,{VOCABULARY}] logits", *_caches("present", element=element)]
    if kind in ENCODER_DECODERS:
        _save_encoder(folder / "encoder_model.onnx", kind)
        _save_merged(folder, [tokens, "float[batch,?,16] encoder_hidden_states"], reading, True)
    elif kind == "merged":
        _save_merged(folder / "onnx", [tokens, mask], reading, False)
    elif kind == "split":
        _save(folder / "decoder_model.onnx", [tokens], outputs, reading + _branch(False, False))
        body = reading + _branch(True, False)
        _save(folder / "decoder_with_past_model.onnx", [tokens, *past], outputs, body)
    elif kind == "in_place":
        past = _caches("past_key_values", shape="[batch,heads,past,depth]")
        body = reading + _grouped() + _logits()
        _save(folder / "model.onnx", [tokens, mask, positions, *past], outputs, body)
    elif kind == "recurrent":
        state = """sums = CumSum(word, one)
            running = Add(sums, "past.0.recurrent")
            bounded = Sin(running)
            added = ReduceSum(word, axis)
            "present.0.recurrent" = Add(added, "past.0.recurrent")
            """
        inputs = [tokens, *past, 'float[batch,1,16] "past.0.recurrent"']
        outputs.append('float[batch,1,16] "present.0.recurrent"')
        body = reading + _layer() + state + _logits("bounded")
        _save(folder / "model.onnx", inputs, outputs, body)
    else:
        given = [] if kind == "no_positions" else [positions]
        layer = _layer(positions="position_ids" if given else "own", half=kind == "float16")
        inputs = [tokens, *past, mask, *given]
        _save(folder / "model.onnx", inputs, outputs, reading + layer + _logits())


def make(folder, kind="concatenated", context=CONTEXT, watched=False):
    """With `watched`, the tokens of each run pass through the custom operator `test:Watch`."""
    _save_graphs(folder, kind, f"ids = {'test.Watch' if watched else 'Identity'}(input_ids)\n")
    if kind in ("in_place", "recurrent"):
        decoder = {"filename": "model.onnx", "num_key_value_heads": 2, "head_size": 8}
        model = {"context_length": context, "eos_token_id": END, "decoder": decoder}
        (folder / "genai_config.json").write_text(json.dumps({"model": model}))
    else:
        config = {"n_positions": context, "eos_token_id": END}
        if kind in ENCODER_DECODERS:
            config |= {"is_encoder_decoder": True, "decoder_start_token_id": START}
        (folder / "config.json").write_text(json.dumps(config))
    return folder


def oracle(path):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, settings)


def expected_logits(folder, tokens, source=None):
    """ONNX Runtime's logits after each of the tokens, from one run with no past."""
    length = len(tokens)
    feed = {
        "input_ids": np.int64([tokens]),
        "attention_mask": np.ones((1, length), np.int64),
        "position_ids": np.arange(length)[None],
        "use_cache_branch": np.array([False]),
        "past.0.recurrent": np.zeros((1, 1, 16), np.float32),
    }
    if source is not None:
        encoder = oracle(folder / "encoder_model.onnx")
        source = np.atleast_2d(source)
        names = [spec.name for spec in encoder.get_inputs()]
        given = dict(zip(names, [source, np.ones_like(source)], strict=False))
        feed["encoder_hidden_states"] = encoder.run(None, given)[0]
    others = ("encoder_model", "decoder_with_past_model")
    decoder = oracle(next(path for path in folder.rglob("*.onnx") if path.stem not in others))
    for spec in decoder.get_inputs():
        dtype = np.float16 if spec.type == "tensor(float16)" else np.float32
        feed.setdefault(spec.name, np.zeros((1, 2, 0, 8), dtype))
    inputs = {spec.name: feed[spec.name] for spec in decoder.get_inputs()}
    return decoder.run(["logits"], inputs)[0][0]
