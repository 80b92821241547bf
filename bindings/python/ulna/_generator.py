"""Running a language model token by token."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from ulna import _native
from ulna._arguments import MemoryStrategy, as_count, as_path, as_real, as_token_set, as_tokens
from ulna._arrays import as_input
from ulna._custom import CustomOperator
from ulna._errors import InvalidArgumentError
from ulna._session import PathLike, Request
from ulna._types import ProfileEvent

Tokens: TypeAlias = Iterable[SupportsIndex]


class Generator(_native.Generator):
    """Runs a language model, from a folder that ONNX Runtime GenAI's builder or Optimum made.

    Its history, `tokens`, holds every token that it was given or has yielded, and its key-value
    cache spares the model from reading those again. Threads take turns with it. A call that is
    refused changes nothing. If one is interrupted, its tokens stay in the history, and the next
    call reads whatever is still unread.

    If the folder holds several models, `folder` may name the ONNX file to use. The other arguments
    are those of `ulna.load`.
    """

    __module__ = "ulna"

    def __init__(
        self,
        folder: PathLike,
        *,
        backends: str | Sequence[str] | None = None,
        threads: int | None = None,
        exact: bool = False,
        fast_math: bool = False,
        isa: str | None = None,
        cache_dir: PathLike | None = None,
        cache_limit: int | None = None,
        custom_operators: Mapping[str, CustomOperator] | None = None,
        backend_paths: PathLike | Iterable[PathLike] = (),
        backend_options: Mapping[str, Mapping[str, object]] | None = None,
        memory_strategy: MemoryStrategy = "offsets",
        memory_limit: int | None = None,
    ) -> None:
        # The native generator borrows the request's callbacks.
        self._request = Request.of(as_path(folder, "folder"), locals())
        super().__init__(self._request)

    def generate(
        self,
        tokens: Tokens = (),
        max_tokens: int | None = None,
        *,
        stop: Tokens | SupportsIndex | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
    ) -> Iterator[int]:
        """Adds `tokens` to the history, and yields those that follow, by default the likeliest.

        The iterator raises an error once the context is full, or if anything else has changed the
        history. Every token that it yielded is still there.

        Args:
            tokens: The prompt, which may be empty. If the model has an encoder of text that hasn't
                run yet, they go to `encode` instead.
            max_tokens: The most to yield.
            stop: Each of these is yielded, and then ends the iterator. By default they are
                `end_tokens`, and `[]` means none.
            temperature: Divides the logits, and 0 takes the likeliest token. By default it is 1 if
                `top_k` or `top_p` is set, and else 0.
            top_k: Draw from only this many of the likeliest tokens. 0 means all.
            top_p: Then draw from only the fewest whose probabilities add up to this.
            repetition_penalty: Before all that, for each token in the history, divides a positive
                logit, and multiplies a negative one.
            seed: Makes the draws repeatable.
        """
        penalty = 1 if repetition_penalty is None else repetition_penalty
        return self._generate(
            as_tokens(tokens, "tokens"),
            None if max_tokens is None else as_count(max_tokens, "max_tokens", 63),
            None if stop is None else as_token_set(stop, "stop"),
            None if temperature is None else as_real(temperature, "temperature"),
            0 if top_k is None else as_count(top_k, "top_k", 63),
            1.0 if top_p is None else as_real(top_p, "top_p"),
            as_real(penalty, "repetition_penalty"),
            None if seed is None else as_count(seed, "seed", 64),
        )

    def append(self, tokens: Tokens) -> None:
        """Adds `tokens` to the history and reads them, but generates nothing."""
        self._append(as_tokens(tokens, "tokens"))

    def profile(self, tokens: Tokens) -> tuple[ProfileEvent, ...]:
        """Does what `append` does, and says where the time went."""
        return self._profile(as_tokens(tokens, "tokens"))

    def rewind(self, length: int) -> None:
        """Forgets the history after its first `length` tokens."""
        self._rewind(as_count(length, "length", 63))

    def encode(self, source: Tokens | npt.ArrayLike) -> None:
        """For an encoder-decoder model: runs the encoder, and empties the history.

        If the decoder is then given no tokens, it begins with the model's start token.

        Args:
            source: Tokens, or an array that suits `encoder_input`, such as a spectrogram.
        """
        spec = self.encoder_input
        if spec is None:
            raise InvalidArgumentError("the model has no encoder; give its prompt to generate")
        if np.issubdtype(spec.dtype, np.integer):
            self._encode_tokens(as_tokens(source, "source"))
        else:
            self._encode_array(as_input(source, spec))

    def save(self, path: PathLike) -> None:
        """Writes its folder as one `.ulna` file, which serves in the folder's place."""
        self._save(as_path(path, "path"))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a generator can't be pickled or copied; make another from its folder, and append this "
            "one's tokens"
        )

    def __repr__(self) -> str:
        held = f"{len(self.tokens)} of {self.context_length} tokens"
        return f"<ulna.Generator {self._request.model!r}: {held}>"
