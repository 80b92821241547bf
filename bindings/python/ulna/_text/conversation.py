"""A conversation's messages, and a generator whose history follows them."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ulna._errors import InvalidArgumentError, UnsupportedError
from ulna._generator import Generator
from ulna._text.chat_tokenizer import ChatTokenizer
from ulna._text.files import find_folder
from ulna._text.template import Message, find_template, read_named_tokens
from ulna._text.terminal import Progress

PROMPT_PART = 256
"""How many tokens are read between one report of progress and the next."""


class MessageTooLongError(InvalidArgumentError):
    """The conversation is as it was before the message."""


@dataclass
class Reply:
    prompt_tokens: int
    """Those that had to be read. The others were in the cache."""
    text: str = ""
    tokens: list[int] = field(default_factory=list)
    ending: Literal["stop", "max_tokens", "context", "interrupted"] = "interrupted"
    prompt_seconds: float = 0
    """Until the first token."""
    decode_seconds: float = 0
    """For the others."""

    @property
    def prompt_speed(self) -> float | None:
        return self.prompt_tokens / self.prompt_seconds if self.prompt_seconds else None

    @property
    def decode_speed(self) -> float | None:
        return (len(self.tokens) - 1) / self.decode_seconds if self.decode_seconds else None


class Conversation:
    """A model without a chat template can't converse, so each message is then a text of its own."""

    def __init__(self, folder: Path, system: str | None, threads: int | None) -> None:
        self.generator = Generator(folder, threads=threads)
        source = self.generator.encoder_input
        if source is not None and not np.issubdtype(source.dtype, np.integer):
            raise UnsupportedError(f"{folder}: this model doesn't read text; try `ulna transcribe`")

        files = find_folder(folder)
        named_tokens = read_named_tokens(files)
        self._template = None if source else find_template(files, named_tokens)
        self._tokenizer = ChatTokenizer(files, self._template.source if self._template else "")
        # Some configurations lack the token that the template ends a turn with.
        end = self._tokenizer.token(named_tokens.get("eos_token", ""))
        ends = [*self.generator.end_tokens, *([] if end is None else [end])]
        self._stop = [token for token in ends if token < self.generator.vocabulary_size]
        self._system = system
        self._messages: list[Message] = []

    @property
    def has_template(self) -> bool:
        return self._template is not None

    def reset(self) -> None:
        self._messages.clear()

    def ask(
        self, text: str, max_tokens: int, sampling: Mapping[str, Any], show: Callable[[str], None]
    ) -> Reply:
        """Gives the reply to `show` as it comes. Ctrl-C ends it, and keeps what there is."""
        question = self._message("user", text)
        prompt = self._prompt([*self._messages, question]) if self._template else self._alone(text)
        has_encoder = self.generator.encoder_input is not None
        room = self.generator.context_length - (1 if has_encoder else len(prompt))
        if room < 1:
            raise MessageTooLongError(
                f"with this message there are {len(prompt)} tokens, which leaves no room for a "
                f"reply in the model's context of {self.generator.context_length}"
            )

        unread = self._rewind_for(prompt)
        reply = Reply(len(unread))
        tokens = self._generate(reply, unread, min(max_tokens, room), sampling)
        continued = [] if self._template or has_encoder else prompt
        try:
            for piece in self._tokenizer.stream(tokens, after=continued):
                reply.text += piece
                show(piece)
            is_whole = reply.tokens[-1] in self._stop
            reply.ending = "stop" if is_whole else "max_tokens" if max_tokens < room else "context"
        except KeyboardInterrupt:
            pass
        if self._template and reply.tokens:
            said = [token for token in reply.tokens if token not in self._stop]
            answer = {"role": "assistant", "content": self._tokenizer.reply_as_message(said)}
            self._messages += [question, answer]
        return reply

    def _message(self, role: str, text: str) -> Message:
        return {"role": role, "content": self._tokenizer.swap(text)}

    def _prompt(self, messages: list[Message]) -> list[int]:
        assert self._template
        opening = [] if self._system is None else [self._message("system", self._system)]
        return self._tokenizer.encode_rendered(self._template.render(opening + messages))

    def _alone(self, text: str) -> list[int]:
        return self._tokenizer.encode(f"{self._system}\n{text}" if self._system else text)

    def _rewind_for(self, prompt: list[int]) -> list[int]:
        """Keeps the history that `prompt` starts with, and gives the rest of `prompt`.

        That is usually all of it, but a template may rewrite earlier turns.
        """
        if self.generator.encoder_input is not None:
            self.generator.reset()
            return prompt
        kept = 0
        for held, wanted in zip(self.generator.tokens, prompt[:-1], strict=False):
            if held != wanted:
                break
            kept += 1
        self.generator.rewind(kept)
        return prompt[kept:]

    def _generate(
        self, reply: Reply, unread: list[int], max_tokens: int, sampling: Mapping[str, Any]
    ) -> Iterator[int]:
        """Yields the tokens before the one that ends the reply, and records them in `reply`."""
        start = time.perf_counter()
        with Progress("reading") as progress:
            while len(unread) > PROMPT_PART and self.generator.encoder_input is None:
                progress.show(f"{1 - len(unread) / reply.prompt_tokens:.0%}")
                self.generator.append(unread[:PROMPT_PART])
                unread = unread[PROMPT_PART:]
        for token in self.generator.generate(unread, max_tokens, stop=self._stop, **sampling):
            seconds = time.perf_counter() - start
            reply.prompt_seconds = reply.prompt_seconds or seconds
            reply.decode_seconds = seconds - reply.prompt_seconds
            reply.tokens.append(token)
            if token not in self._stop:
                yield token
