"""The native command on a language model's folder."""

import json

import pytest

import families
import tiny_language as tiny

SHORT = ("--prompt-tokens", 9)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return families.unpack("llama/int4", tmp_path_factory.mktemp("llama"))


def lengths(plan):
    return {tensor["shape"][1] for tensor in plan["tensors"] if tensor["name"] == "input_ids"}


def test_inspect_shows_both_plans(cli, llama):
    result = json.loads(cli("inspect", llama, "--json", *SHORT).stdout)
    assert (result["context_length"], result["vocabulary_size"]) == (256, 320)
    assert (result["end_tokens"], result["operators"]["com.microsoft:GroupQueryAttention"]) == (
        [2],
        2,
    )
    assert (lengths(result["prompt"]), lengths(result["decode"])) == ({9}, {1})
    printed = cli("inspect", llama).stdout
    assert "== prompt: 128 tokens ==" in printed
    assert "== decode: 1 token after 128 ==" in printed
    assert cli("inspect", llama, "--dot", "--phase", "prompt").stdout.count("digraph") == 1


def test_bench_times_the_prompt_and_decoding_apart(cli, llama):
    result = json.loads(cli("bench", llama, "--json", "--runs", 2, "--tokens", 3, *SHORT).stdout)
    assert (result["runs"], result["prompt"]["tokens"], result["decode"]["tokens"]) == (2, 9, 3)
    for speed in (result["prompt"], result["decode"]):
        assert speed["tokens_per_second"] == pytest.approx(
            1e3 * speed["tokens"] / speed["median_ms"]
        )
    assert cli("bench", llama, *SHORT).stdout.count("tokens/s") == 2


def test_profile_shows_both_and_writes_one(cli, llama, tmp_path):
    files = ("--trace", tmp_path / "trace.json", "--html", tmp_path / "page.html")
    result = json.loads(cli("profile", llama, "--json", "--runs", 5, *SHORT, *files).stdout)
    assert list(result) == ["prompt", "decode"]
    work = [sum(step["multiply_adds"] for step in phase["steps"]) for phase in result.values()]
    assert work[0] > 4 * work[1] > 0
    assert json.loads((tmp_path / "trace.json").read_text())
    assert "<html" in (tmp_path / "page.html").read_text()
    printed = cli("profile", llama, "--phase", "prompt", "--nodes", "--runs", 1, *SHORT).stdout
    assert "== prompt" in printed
    assert "== decode" not in printed


@pytest.mark.parametrize("kind", [*tiny.DECODERS, *tiny.ENCODER_DECODERS])
def test_every_layout_can_be_looked_at(kind, cli, tmp_path):
    tiny.make(tmp_path, kind)
    cli("bench", tmp_path, "--runs", 1, *SHORT)
    for command in (["inspect"], ["profile", "--runs", 4]):
        result = json.loads(cli(*command, tmp_path, "--json", *SHORT).stdout)
        assert ("encoder" in result) == (kind in tiny.ENCODER_DECODERS)
        assert result["prompt"]["steps"]
        assert result["decode"]["steps"]


def test_the_folders_own_files_are_never_written_over(cli, llama):
    config = llama / "genai_config.json"
    before = config.read_bytes()
    cli("profile", llama, "--trace", config, status=1)
    assert config.read_bytes() == before


def test_wrong_usage_says_what_to_do(cli, llama, tmp_path):
    assert "context length" in cli("bench", llama, "--prompt-tokens", 255, status=1).stderr
    assert "no encoder" in cli("inspect", llama, "--phase", "encoder", status=1).stderr
    assert "--prompt-tokens" in cli("bench", llama, "--shape", "input_ids=1,4", status=2).stderr
    cli("bench", llama, "--tokens", 0, status=2)
    for command in (["run", llama], ["compare", llama]):
        assert "ulna chat" in cli(*command, status=1).stderr
    assert ".ulna" in cli("convert", llama, tmp_path / "a.tosa", status=1).stderr


def test_a_folder_becomes_one_file(cli, llama, tmp_path):
    cli("convert", llama, path := tmp_path / "a.ulna")
    saved, original = (json.loads(cli("inspect", each, "--json").stdout) for each in (path, llama))
    assert saved == original | {"format": f"Ulna 2 ({original['format']})"}
    assert "ulna chat" in cli("run", path, status=1).stderr
    cli("convert", path, path, status=1)


@pytest.mark.parametrize("command", ["chat", "transcribe"])
def test_the_text_commands_are_named(command, cli):
    assert command in cli("--help").stdout
    for arguments in ([], ["--help"], ["folder", "--threads", 2, "run"]):
        assert "pip install 'ulna[text]'" in cli(command, *arguments, status=1).stderr
