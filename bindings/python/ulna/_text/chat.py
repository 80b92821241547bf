"""`ulna chat`."""

import codecs
import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

from ulna._errors import FileError, InvalidArgumentError
from ulna._text.conversation import Conversation, MessageTooLongError, Reply
from ulna._text.terminal import Progress, complain, note, show, show_json

SAMPLING = ("temperature", "top_k", "top_p", "repetition_penalty", "seed")
RESET = "/reset"
LONGEST_REPLY = 2048
LONGEST_CONTINUATION = 128
"""A model without a chat template seldom stops by itself."""


def run(options: Namespace) -> None:
    if sys.stdin is None:
        raise FileError("standard input is closed; type the messages there, or pipe them in")
    if options.system is not None:
        _check_encoding(options.system, "the system prompt")
    with Progress("loading") as progress:
        progress.show()
        conversation = Conversation(options.folder, options.system, options.threads)
    if not conversation.has_template:
        note(f"{options.folder} has no chat template, so each line is given to it as plain text")
    if sys.stdin.isatty():
        _talk(conversation, options)
    else:
        _answer_lines(conversation, options)


def _talk(conversation: Conversation, options: Namespace) -> None:
    note(f"Ctrl-C stops a reply, {RESET} starts again, and Ctrl-D leaves.")
    for line in _typed_lines():
        if line.strip() == RESET:
            conversation.reset()
        elif line.strip():
            try:
                _check_encoding(line, "the message")
                if _answer(conversation, line, options).ending == "context":
                    complain(f"{_full(conversation)}; type {RESET} to start again")
            except MessageTooLongError as error:
                complain(f"{error}; shorten it, or type {RESET} to start again")
            except InvalidArgumentError as error:
                complain(str(error))


def _answer_lines(conversation: Conversation, options: Namespace) -> None:
    for number, line in enumerate(_piped_lines(), 1):
        if not line.strip():
            continue
        _check_encoding(line, f"line {number}")
        try:
            ending = _answer(conversation, line, options).ending
        except MessageTooLongError as error:
            raise InvalidArgumentError(f"line {number}: {error}; give it less text") from None
        if ending == "context":
            raise InvalidArgumentError(f"line {number}: {_full(conversation)}; give it less text")
        if ending == "interrupted":
            raise KeyboardInterrupt


def _answer(conversation: Conversation, message: str, options: Namespace) -> Reply:
    usual = LONGEST_REPLY if conversation.has_template else LONGEST_CONTINUATION
    sampling = {name: getattr(options, name) for name in SAMPLING}
    with Progress("replying") as progress:
        write = (lambda _: progress.show()) if options.json else show
        reply = conversation.ask(message, options.max_tokens or usual, sampling, write)
    if options.json:
        show_json(
            {
                "text": reply.text,
                "ending": reply.ending,
                "prompt_tokens": reply.prompt_tokens,
                "prompt_tokens_per_second": reply.prompt_speed,
                "tokens": len(reply.tokens),
                "tokens_per_second": reply.decode_speed,
            }
        )
    else:
        show("\n")
        note(_summary(reply))
    return reply


def _summary(reply: Reply) -> str:
    def tokens(count: int, speed: float | None) -> str:
        return f"{count} token{'s' * (count != 1)}" + (f" at {speed:.1f} tokens/s" if speed else "")

    remarks = {"max_tokens": "; --max-tokens allows more", "interrupted": "; stopped"}
    read = tokens(reply.prompt_tokens, reply.prompt_speed)
    wrote = tokens(len(reply.tokens), reply.decode_speed)
    return f"[prompt: {read}; reply: {wrote}{remarks.get(reply.ending, '')}]"


def _full(conversation: Conversation) -> str:
    return f"the model's context of {conversation.generator.context_length} tokens is full"


def _typed_lines() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")
    # With this, `input` can edit a line and recall earlier ones. Not every Python has it.
    with suppress(ImportError):
        import_module("readline")
    with suppress(EOFError):
        while True:
            if sys.stdout.isatty():
                yield input("> ")
            else:
                print("> ", end="", file=sys.stderr, flush=True)
                yield input()
    note("")


def _piped_lines() -> Iterator[str]:
    """UTF-8, or UTF-16 with a byte-order mark, with any kind of line end."""
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
        is_wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
        for line in io.TextIOWrapper(stream, encoding, errors):
            yield line.removesuffix("\n")


def _check_encoding(text: str, subject: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{subject} isn't UTF-8 text; convert it to that") from None
