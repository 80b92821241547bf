"""Finding a language model in a folder, and refusing the folders that hold none."""

import json

import onnx
import pytest

import families
import tiny_language as tiny
import ulna

GGUF = b"GGUF\x03\0\0\0" + bytes(64)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def rename(path, names):
    """Renames tensors of the model, wherever they appear."""
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    onnx.save(model, path)


def reply(folder):
    return list(ulna.Generator(folder).generate([4, 5, 6], 4, stop=[]))


def test_the_builders_names_are_followed(tmp_path):
    expected = reply(tiny.make(tmp_path, "in_place"))
    names = {"input_ids": "ids_in", "attention_mask": "mask", "logits": "scores"}
    caches = {"past_key_values.0.key": "k0_in", "present.0.key": "k0_out"}
    rename(tmp_path / "model.onnx", names | caches)
    (tmp_path / "model.onnx").rename(tmp_path / "net.onnx")
    settings = {
        "filename": "net.onnx",
        "inputs": names | {"past_key_names": "k%d_in"},
        "outputs": names | {"present_key_names": "k%d_out"},
    }
    edit(tmp_path / "genai_config.json", lambda root: root["model"]["decoder"].update(settings))
    assert reply(tmp_path) == expected


def test_a_variant_is_found_or_chosen(tmp_path, monkeypatch):
    expected = reply(tiny.make(tmp_path))
    (tmp_path / "onnx").mkdir()
    chosen = (tmp_path / "model.onnx").rename(tmp_path / "onnx/model_q4.onnx")
    assert reply(tmp_path) == reply(f"{tmp_path}/onnx/") == expected
    (tmp_path / "onnx/model_int8.onnx").write_bytes(b"")
    with pytest.raises(ulna.InvalidArgumentError, match=r"model_int8\.onnx, onnx/model_q4\.onnx"):
        reply(tmp_path)
    monkeypatch.chdir(chosen.parent)
    assert reply(chosen) == reply(chosen.name) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_generation_config_has_the_last_word_on_end_tokens(encoding, tmp_path):
    path = tiny.make(tmp_path) / "generation_config.json"
    path.write_text('{\r\n"eos_token_id": [7, 9]\r\n}\r\n', encoding)
    assert ulna.Generator(tmp_path).end_tokens == (7, 9)
    path.write_text('{"eos_token_id": null}', encoding)
    assert ulna.Generator(tmp_path).end_tokens == (tiny.END,)


def with_settings(folder, **settings):
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return ulna.Generator(folder)


def test_forced_tokens(tmp_path):
    tiny.make(tmp_path, "text_to_text")
    forced = {"forced_bos_token_id": 7, "forced_decoder_ids": [[2, None], [3, 9]]}
    generator = with_settings(tmp_path, suppress_tokens=[9], **forced)
    free = tiny.expected_logits(tmp_path, [tiny.START, 7], [4, 5])[-1].argmax()
    assert list(generator.generate([4, 5], 3, stop=[])) == [7, free, 9]
    generator.rewind(1)
    assert list(generator.generate([11, 12], 1)) == [9]
    assert generator.tokens == [tiny.START, 11, 12, 9]


def test_suppressed_tokens(tmp_path):
    tiny.make(tmp_path)

    def ranked(tokens):
        return (-tiny.expected_logits(tmp_path, tokens)[-1]).argsort().tolist()

    best, second, *_ = ranked([4, 5])
    for settings, expected in [
        ({"suppress_tokens": [best, 10**6]}, second),
        ({"begin_suppress_tokens": [best]}, second),
        ({"bad_words_ids": [[best]], "eos_token_id": []}, second),
        ({"bad_words_ids": [[best]], "eos_token_id": best}, best),
        ({"bad_words_ids": [[4, 5, best]]}, second),
        ({"bad_words_ids": [[4, best], [4, 4, 5, best], []]}, best),
    ]:
        generator = with_settings(tmp_path, **settings)
        generator.append([4, 5])
        assert generator.logits.argmax() == best
        assert next(generator.generate()) == expected

    allowed = with_settings(tmp_path, suppress_tokens=list(range(2, tiny.VOCABULARY)))
    assert set(allowed.generate([4], 40, temperature=100, seed=0)) == {0, 1}

    # Only the first token after a prompt is affected, however many calls follow.
    generator = with_settings(tmp_path, begin_suppress_tokens=list(range(1, tiny.VOCABULARY)))
    assert next(generator.generate([4, 5])) == 0
    assert next(generator.generate()) == ranked([4, 5, 0])[0] != 0
    generator.rewind(1)
    assert next(generator.generate()) == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sequence_bias": [[[4], 1.0]]}, "support sequence_bias"),
        ({"force_words_ids": [[4]]}, "support force_words_ids"),
        ({"forced_decoder_ids": [1, 4]}, "forced_decoder_ids must be"),
        ({"forced_bos_token_id": tiny.VOCABULARY}, "outside the vocabulary"),
    ],
)
def test_a_rule_that_cannot_be_kept_is_refused(settings, cause, tmp_path):
    with pytest.raises(ulna.Error, match=rf"generation_config\.json: .*{cause}"):
        with_settings(tiny.make(tmp_path), **settings)


def test_a_traced_graph_has_only_its_short_rotary_embedding(tmp_path):
    rotary = {"rope_scaling": {"long_factor": [2]}, "original_max_position_embeddings": 32}
    edit(tiny.make(tmp_path) / "config.json", lambda root: root.update(rotary))
    assert ulna.Generator(tmp_path).context_length == 32


@pytest.mark.parametrize(
    ("place", "value", "kind"),
    [
        ("context_length", None, ulna.InvalidModelError),
        ("context_length", -4, ulna.InvalidModelError),
        ("context_length", 2**64 - 1, ulna.InvalidModelError),
        ("eos_token_id", ["two"], ulna.InvalidModelError),
        ("decoder", [], ulna.InvalidModelError),
        ("decoder.filename", "../model.onnx", ulna.InvalidModelError),
        ("decoder.inputs.past_key_names", "past", ulna.InvalidModelError),
        ("vision", {}, ulna.UnsupportedError),
        ("encoder", {}, ulna.UnsupportedError),
        ("decoder.pipeline", [], ulna.UnsupportedError),
        ("decoder.sliding_window.slide_inputs", True, ulna.UnsupportedError),
    ],
)
def test_a_setting_is_refused_by_name(place, value, kind, tmp_path):
    def change(root):
        *parents, key = ["model", *place.split(".")]
        for parent in parents:
            root = root.setdefault(parent, {})
        root[key] = value

    edit(tiny.make(tmp_path, "in_place") / "genai_config.json", change)
    with pytest.raises(kind, match=rf"genai_config\.json: .*model\.{place}"):
        ulna.Generator(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('{"model": {', "not valid JSON"),
        ("[" * 100_000 + "]" * 100_000, "must be an object"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=["empty", "truncated", "deep", "pointer"],
)
def test_a_damaged_configuration(content, cause, tmp_path):
    (tiny.make(tmp_path) / "config.json").write_text(content)
    with pytest.raises(ulna.InvalidModelError, match=rf"config\.json: .*{cause}"):
        ulna.Generator(tmp_path)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"position_ids": "pixel_values"}, 'nothing to give for "pixel_values"'),
        ({"logits": "hidden_states"}, 'no output "logits"'),
        ({"present.0.value": "other"}, 'no output "present.0.value"'),
    ],
)
def test_a_graph_of_another_kind(names, cause, tmp_path):
    rename(tiny.make(tmp_path) / "model.onnx", names)
    with pytest.raises(ulna.UnsupportedError, match=rf"model\.onnx: .*{cause}"):
        ulna.Generator(tmp_path)


def test_a_graph_without_a_cache(tmp_path):
    (tiny.make(tmp_path, "split") / "decoder_with_past_model.onnx").unlink()
    with pytest.raises(ulna.UnsupportedError, match="-with-past"):
        ulna.Generator(tmp_path)


def test_missing_files(tmp_path):
    with pytest.raises(ulna.FileError, match=r"No such file.*Hugging Face.*language\.md"):
        ulna.Generator(tmp_path / "absent")
    with pytest.raises(ulna.InvalidModelError, match=r"no genai_config\.json or config\.json"):
        ulna.Generator(tmp_path)
    (families.unpack("llama/int4", tmp_path) / "model.onnx.data").unlink()
    with pytest.raises(ulna.InvalidArgumentError, match="give the folder"):
        ulna.Generator(tmp_path / "genai_config.json")
    with pytest.raises(ulna.Error, match=r"model\.onnx\.data"):
        ulna.Generator(tmp_path)


@pytest.mark.parametrize("has_config", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q4.gguf", GGUF, "GGUF"),
        ("model.safetensors", b'\x08\0\0\0\0\0\0\0{"a": 1}', "safetensors"),
    ],
)
def test_other_formats_are_refused_by_name(name, content, cause, has_config, cli, tmp_path):
    (tmp_path / name).write_bytes(content)
    if has_config:
        (tmp_path / "config.json").write_text("{}")
    for path in (tmp_path, tmp_path / name):
        messages = [cli(command, path, status=1).stderr for command in ("run", "inspect", "bench")]
        for load in (ulna.load, ulna.Generator):
            with pytest.raises(ulna.InvalidModelError) as raised:
                load(path)
            messages.append(str(raised.value))
        for message in messages:
            assert cause in message.replace(str(path), "")
            assert "docs/language.md" in message
