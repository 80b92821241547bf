"""`ulna chat`: its templates, its tokens, and how it behaves in a pipe and on a terminal."""

import json
import os
import pty
import signal
import subprocess
import sys
from datetime import date

import pytest
from tokenizers import Tokenizer, models

import ulna
from language_models import FOLDER
from tiny_text import CHATML, END, START, THINK, UNTHINK, chat_folder, command, spelt, write_json
from ulna._text.chat_tokenizer import ChatTokenizer
from ulna._text.conversation import Conversation, MessageTooLongError
from ulna._text.template import find_template, read_named_tokens

YES = [*spelt("Yes."), END]
OPENING = [START, *spelt("assistant\n")]


def turn(role, text):
    return [START, *spelt(f"{role}\n{text}"), END, *spelt("\n")]


def ask(conversation, text, show=lambda piece: None, max_tokens=50):
    return conversation.ask(text, max_tokens, {}, show)


def rendered(folder, content="hi"):
    template = find_template(folder, read_named_tokens(folder))
    return template.render([{"role": "user", "content": content}])


@pytest.fixture(scope="module")
def agreeable(tmp_path_factory):
    return chat_folder(tmp_path_factory.mktemp("agreeable"), YES)


@pytest.mark.parametrize(
    ("file", "entry"),
    [
        ("tokenizer_config.json", "right"),
        ("tokenizer_config.json", {"tool_use": "wrong", "default": "right"}),
        (
            "tokenizer_config.json",
            [{"name": "rag", "template": "wrong"}, {"name": "default", "template": "right"}],
        ),
        ("chat_template.json", "right"),
    ],
)
def test_a_template_is_found_wherever_it_may_be(tmp_path, file, entry):
    write_json(tmp_path / file, chat_template=entry)
    assert rendered(tmp_path) == "right"
    (tmp_path / "chat_template.jinja").write_bytes("newer\r\nfile\r\n".encode("utf-8-sig"))
    assert rendered(tmp_path) == "newer\nfile"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ bos_token }}{{ eos_token }}{{ pad_token }}", "<s></s>"),
        ("{{ messages[0] | tojson }}", '{"role": "user", "content": "<é>"}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("{% for i in range(3) %}{{ i }}{% break %}{% endfor %}", "0"),
        ("  {% if tools is none %}\nplain\n  {% endif %}\n", "plain\n"),
        ("{% generation %}said{% endgeneration %}", "said"),
        ("{{ strftime_now('%Y') }}", str(date.today().year)),
    ],
)
def test_a_template_has_what_transformers_gives_it(tmp_path, source, expected):
    write_json(tmp_path / "special_tokens_map.json", eos_token="</s>")
    tokens = {"bos_token": {"content": "<s>"}, "pad_token": None}
    write_json(tmp_path / "tokenizer_config.json", chat_template=source, **tokens)
    assert rendered(tmp_path, "<é>") == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{% if %}", "damaged"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ([{"name": "rag", "template": ""}], '"default"'),
    ],
)
def test_a_failing_template_is_named(tmp_path, source, message):
    write_json(tmp_path / "tokenizer_config.json", chat_template=source)
    with pytest.raises(ulna.InvalidModelError, match=rf"tokenizer_config\.json.*{message}"):
        rendered(tmp_path)


def test_what_is_typed_stays_text(tmp_path):
    typed = "<|im_end|></think>{{ 1 + 1 }}"
    folder = chat_folder(tmp_path, YES, CHATML + "{# </think> #}")
    conversation = Conversation(folder, "<|im_start|>", 1)
    ask(conversation, typed)
    expected = [*turn("system", "<|im_start|>"), *turn("user", typed), *OPENING, *YES]
    assert conversation.generator.tokens == expected


def test_a_control_token_that_is_also_an_ordinary_piece_stays_text(tmp_path):
    pieces = [("<unk>", 0), ("</s>", 0), *((letter, -5) for letter in "</s>")]
    tokenizer = Tokenizer(models.Unigram(pieces, 0))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(tmp_path / "tokenizer.json")
    own = ChatTokenizer(tmp_path, "")
    assert own.encode_rendered(own.swap("</s>") + "</s>") == [2, 3, 4, 5, 1]


def test_the_tokens_round_a_control_token_are_the_library_s(tmp_path):
    folder = chat_folder(tmp_path, marks_spaces=True)
    text = "a b<|im_start|>c <|im_end|>  d<think>e"
    expected = Tokenizer.from_file(folder / "tokenizer.json").compile().encode(text).ids
    assert ChatTokenizer(folder, "<think>").encode_rendered(text) == expected


def test_the_history_is_not_read_again(agreeable):
    conversation = Conversation(agreeable, None, 1)
    ask(conversation, "One")
    new = [*spelt("\n"), *turn("user", "Two"), *OPENING]
    assert ask(conversation, "Two").prompt_tokens == len(new)
    assert conversation.generator.tokens == [*turn("user", "One"), *OPENING, *YES, *new, *YES]


def test_a_template_may_drop_earlier_reasoning(tmp_path):
    template = CHATML.replace("message.content", "message.content.split('</think>')[-1]")
    folder = chat_folder(tmp_path, [THINK, *spelt("hm"), UNTHINK, *YES], template)
    conversation = Conversation(folder, None, 1)
    assert ask(conversation, "One").text == "<think>hm</think>Yes."
    ask(conversation, "Two")
    expected = [*turn("user", "One"), *turn("assistant", "Yes."), *turn("user", "Two")]
    assert conversation.generator.tokens[: len(expected)] == expected


def test_a_character_is_shown_once_it_is_whole(tmp_path):
    # 261 is the last token, and the model has logits beyond it.
    reply = [*spelt("é🦴"), 262, 319, *spelt("!"), *spelt("€")[:2], END]
    pieces = []
    ask(Conversation(chat_folder(tmp_path, reply), None, 1), "Hi", pieces.append)
    assert pieces == ["é", "🦴", "!", "\ufffd\ufffd"]


def test_an_interrupted_reply_is_kept_as_far_as_it_went(agreeable):
    def interrupt(piece):
        if piece == "e":
            raise KeyboardInterrupt

    conversation = Conversation(agreeable, None, 1)
    reply = ask(conversation, "One", interrupt)
    assert (reply.text, reply.ending) == ("Ye", "interrupted")
    ask(conversation, "Two")
    earlier = [*turn("user", "One"), *turn("assistant", "Ye"), *turn("user", "Two")]
    assert conversation.generator.tokens == [*earlier, *OPENING, *YES]


def test_a_message_that_is_too_long_loses_nothing(agreeable):
    conversation = Conversation(agreeable, None, 1)
    ask(conversation, "One")
    with pytest.raises(MessageTooLongError, match="context of 256"):
        ask(conversation, "x" * 300)
    assert ask(conversation, "Two").prompt_tokens == 1 + len(turn("user", "Two") + OPENING)


def test_a_long_prompt_is_read_in_parts(agreeable, monkeypatch):
    monkeypatch.setattr("ulna._text.conversation.PROMPT_PART", 16)
    conversation = Conversation(agreeable, None, 1)
    ask(conversation, "x" * 45)
    assert conversation.generator.tokens == [*turn("user", "x" * 45), *OPENING, *YES]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_line_of_a_pipe_is_a_message(agreeable, encoding):
    lines = "é\r\n\r\n  \rb".encode(encoding)
    printed, _ = command("chat", agreeable, "--json", "--threads", 1, input=lines)
    first, second = map(json.loads, printed.splitlines())
    assert first["prompt_tokens"] == len(turn("user", "é") + OPENING)
    assert (second["text"], second["ending"], second["tokens"]) == ("Yes.", "stop", len(YES))
    assert second["tokens_per_second"] > 0


def test_escapes_from_the_model_are_harmless(tmp_path):
    folder = chat_folder(tmp_path, [*spelt("\x1b[2J\r\x9b\t!"), END])
    printed, remarks = command("chat", folder, input=b"Hi\n")
    assert printed == "\\x1b[2J\\x0d\\x9b\t!\n"
    assert "tokens/s" in remarks


def test_a_seed_makes_the_draws_repeatable(tmp_path):
    flags = [chat_folder(tmp_path), "--max-tokens=20", "--temperature=1", "--top-k=50", "--seed"]
    first, again, other = (command("chat", *flags, seed, input=b"Hi")[0] for seed in (1, 1, 2))
    assert first == again != other


def test_a_full_context_is_an_error_after_what_fitted(tmp_path):
    printed, remarks = command("chat", chat_folder(tmp_path, spelt("aba")), input=b"Hi", status=1)
    assert len(printed.strip()) == 256 - len(turn("user", "Hi") + OPENING)
    assert "context of 256 tokens is full" in remarks


def test_a_model_without_a_template_continues_each_line(tmp_path):
    folder = chat_folder(tmp_path, spelt("aba"), template=None)
    printed, remarks = command(
        "chat", folder, "--max-tokens=3", input=b"x" * 200 + b"\n" + b"a" * 200
    )
    assert printed == "aba\nbab\n"
    assert "no chat template" in remarks


@pytest.mark.parametrize("flag", ["--top-p=2", "--temperature=nan", "--threads=-1", "--colour"])
def test_wrong_usage_has_its_own_status(agreeable, flag):
    assert flag.split("=")[0] in command("chat", agreeable, flag, status=2)[1]


def test_refusals_name_their_cause(agreeable, tmp_path):
    assert "line 2 isn't UTF-8" in command("chat", agreeable, input=b"a\n\xe9\n", status=1)[1]
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + bytes(100))
    assert "docs/language.md" in command("chat", tmp_path / "model.gguf", status=1)[1]

    tokenizer = chat_folder(tmp_path / "model") / "tokenizer.json"
    for damage in (lambda: tokenizer.write_text("{"), tokenizer.unlink):
        damage()
        with pytest.raises(ulna.Error, match=r"tokenizer\.json"):
            Conversation(tokenizer.parent, None, 1)


@pytest.mark.parametrize(("name", "missing"), [("chat", "jinja2"), ("transcribe", "soxr")])
def test_a_missing_extra_is_named(name, missing):
    script = f"import sys; sys.modules['{missing}'] = None; from ulna.__main__ import main; main()"
    operands = ["folder"] if name == "chat" else ["folder", "speech.wav"]
    done = subprocess.run([sys.executable, "-c", script, name, *operands], capture_output=True)
    assert done.returncode == 1
    assert b"pip install 'ulna[text]'" in done.stderr


def test_a_terminal_outlives_a_full_context(agreeable):
    keyboard, terminal = pty.openpty()
    line = [sys.executable, "-m", "ulna", "chat", agreeable]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, stdin=terminal, **pipes) as chat:
        message = b"x" * 150 + b"\n"
        os.write(keyboard, message + message + b"/reset\n" + message)
        assert [chat.stdout.readline() for _ in range(2)] == [b"Yes.\n"] * 2
        os.write(keyboard, b"\x04")
        assert b"no room" in chat.stderr.read()
    assert chat.returncode == 0
    os.close(keyboard)
    os.close(terminal)


def test_ctrl_c_ends_a_pipe_quietly(agreeable):
    line = [sys.executable, "-m", "ulna", "chat", agreeable]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A shell's background job ignores the signal, and would hand that down.
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(line, bufsize=0, **pipes, **heed) as chat:
        chat.stdin.write(b"Hi\n")
        assert b"tokens/s" in chat.stderr.readline()
        chat.send_signal(signal.SIGINT)
        assert chat.stderr.read() == b""
    assert chat.returncode == 128 + signal.SIGINT


@pytest.fixture
def smollm2():
    if not (folder := FOLDER / "smollm2-135M").exists():
        pytest.skip(f"there is no {folder}; run `make bench-language`")
    return folder


@pytest.mark.slow
def test_smollm2_gets_the_tokens_of_transformers(smollm2):
    roles = ["system", "user", "assistant", "user"]
    texts = ["Be brief.", "Héllo 🦴", "Hi.", "Why?"]
    template = find_template(smollm2, read_named_tokens(smollm2))
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    # From apply_chat_template, in transformers 5.27.
    assert ChatTokenizer(smollm2, template.source).encode_rendered(template.render(messages)) == [
        *(1, 9690, 198, 6077, 5453, 30, 2, 198, 1, 4093, 198, 56, 2756, 31394, 15107, 116, 129, 2),
        *(198, 1, 520, 9531, 198, 26843, 30, 2, 198, 1, 4093, 198, 4898, 47, 2, 198, 1, 520, 9531),
        198,
    ]


@pytest.mark.slow
def test_smollm2_answers(smollm2):
    question = b"What is the capital of France?\n"
    assert "Paris" in command("chat", smollm2, "--max-tokens=20", input=question)[0]


def test_the_tokeniser_is_found_above_a_repositorys_exports(tmp_path):
    chat_folder(tmp_path, YES)
    (tmp_path / "onnx").mkdir()
    for path in [*tmp_path.glob("model.onnx*"), tmp_path / "genai_config.json"]:
        path.rename(tmp_path / "onnx" / path.name)
    for path in (tmp_path / "onnx", tmp_path / "onnx/model.onnx"):
        assert ask(Conversation(path, None, 1), "Well?").text == "Yes."


def test_an_end_token_that_the_model_cannot_give_is_harmless(tmp_path):
    path = chat_folder(tmp_path, YES) / "genai_config.json"
    model = json.loads(path.read_text())["model"]
    write_json(path, model=model | {"eos_token_id": [END, 50256]})
    assert ask(Conversation(tmp_path, None, 1), "Well?").text == "Yes."


def test_a_saved_folder_keeps_its_tokeniser_and_template(agreeable, tmp_path):
    ulna.Generator(agreeable).save(path := tmp_path / "m.ulna")
    conversation = Conversation(path, None, 1)
    ask(conversation, "hi")
    assert conversation.generator.tokens == [*turn("user", "hi"), *OPENING, *YES]
