"""Tokens for a conversation, in which only the template and the model can write control tokens.

A template gives one string, in which the `<|im_end|>` that it wrote looks like one that the user
typed. So each control token gets an alias that nobody can guess, and the tokeniser is taught to
know it by that alone. `swap` exchanges tokens and aliases. It is applied to a message, which hides
what was typed, and again to the template's result, which brings that back as plain text and turns
the template's own tokens into aliases.
"""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence

from tokenizers import AddedToken

from ulna._text.files import AnyPath, read_tokenizer


class ChatTokenizer:
    def __init__(self, folder: AnyPath, template_source: str) -> None:
        editable, original = read_tokenizer(folder)
        self._controls = {
            token: added
            for token, added in original.added_tokens.items()
            if added.special or (added.content.strip() and added.content in template_source)
        }
        secret = secrets.token_hex(16)
        aliases = {token: f"<{secret}{token}>" for token in self._controls}
        editable.add_special_tokens([added.content for added in self._controls.values()])
        editable.add_tokens([_renamed(self._controls[token], aliases[token]) for token in aliases])
        self._tokenizer = editable.compile()

        vocabulary = {added.content: token for token, added in self._tokenizer.added_tokens.items()}
        self._alias_tokens = {token: vocabulary[alias] for token, alias in aliases.items()}
        self._real_tokens = {alias: token for token, alias in self._alias_tokens.items()}
        pairs = {self._controls[token].content: alias for token, alias in aliases.items()}
        self._partners = pairs | {alias: content for content, alias in pairs.items()}
        longest_first = sorted(self._partners, key=len, reverse=True)
        self._either = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def token(self, content: str) -> int | None:
        return self._tokenizer.token_to_id(content)

    def swap(self, text: str) -> str:
        return self._either.sub(lambda match: self._partners[match[0]], text)

    def encode_rendered(self, rendered: str) -> list[int]:
        """For what a template made of swapped messages."""
        text = self.swap(rendered)
        tokens = []
        for token in self.encode(text, add_special_tokens=False):
            if token in self._controls and (content := self._controls[token].content) in text:
                # Some vocabularies have their control tokens as ordinary pieces too.
                tokens += [piece for letter in content for piece in self.encode(letter, False)]
            else:
                tokens.append(self._real_tokens.get(token, token))
        return tokens

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """For plain text, with such tokens round it as the model was trained with."""
        return self._tokenizer.encode(
            text, add_special_tokens=add_special_tokens, encode_special_tokens=True
        ).ids

    def reply_as_message(self, tokens: Sequence[int]) -> str:
        """For the template, which may look in it for such tokens as `</think>`."""
        aliased = [self._alias_tokens.get(token, token) for token in self._visible(tokens)]
        return self.swap(self._tokenizer.decode(aliased, skip_special_tokens=False))

    def stream(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text, as soon as each character is whole. `after` settles its leading space."""
        decoder = self._tokenizer.decode_stream(after)
        waiting: list[int] = []
        for token in self._visible(tokens):
            waiting.append(token)
            if (piece := decoder.step(token)) is not None:
                waiting.clear()
                yield piece
        if waiting:
            yield self._tokenizer.decode(waiting, skip_special_tokens=False)

    def _visible(self, tokens: Iterable[int]) -> Iterator[int]:
        for token in tokens:
            is_special = token in self._controls and self._controls[token].special
            # A model may have more logits than tokens, and the aliases have those numbers.
            if not is_special and token not in self._real_tokens:
                yield token


def _renamed(token: AddedToken, content: str) -> AddedToken:
    return AddedToken(
        content,
        single_word=token.single_word,
        lstrip=token.lstrip,
        rstrip=token.rstrip,
        normalized=token.normalized,
    )
