"""From one window of sound to text: Whisper's prompt, and the rules for choosing its tokens."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ulna._errors import FileError, InvalidArgumentError, InvalidModelError
from ulna._text.features import SAMPLE_RATE, Floats
from ulna._text.files import find_folder, is_saved, read_settings, read_tokenizer
from ulna._text.speech_model import EXPORT, Decoding, SpeechModel

TIMESTAMP_SAMPLES = SAMPLE_RATE // 50
ENGLISH_ONLY_VOCABULARY = 51864


@dataclass(frozen=True)
class Segment:
    start: int
    end: int
    """Both count samples."""
    text: str


@dataclass(frozen=True)
class Reading:
    """What the model made of one window."""

    segments: list[Segment]
    is_open: bool = False
    """The model began one more segment, and left it for the next window."""
    is_cut_short: bool = False
    """The decoder ran out of room: it was repeating itself, or the speech is very dense."""


class Whisper:
    def __init__(
        self, path: Path, threads: int | None, language: str | None, translate: bool
    ) -> None:
        if _is_gguf(path):
            raise InvalidModelError(
                f"{path}: this model is a GGUF file, which Ulna doesn't read; docs/language.md "
                "says how to get the same model as ONNX"
            )
        if not (path.is_dir() or is_saved(path)):
            raise FileError(f"{path}: this isn't a folder; give a Whisper model's, or {EXPORT}")
        self._folder = folder = find_folder(path)
        self._settings = read_settings(folder / "config.json")
        if self._settings.get("model_type") != "whisper":
            raise InvalidModelError(f"{folder}: no config.json there describes Whisper; {EXPORT}")
        self._settings |= read_settings(folder / "generation_config.json")
        _, self._tokenizer = read_tokenizer(folder)

        self._start = self._token("startoftranscript")
        self._end = self._token("endoftext")
        self._no_speech = self._token("nospeech", "nocaptions")
        self._no_timestamps = self._token("notimestamps")
        self._first_timestamp = self._no_timestamps + 1
        self._task = self._token("translate" if translate else "transcribe")
        self._bins = self._count("num_mel_bins", 80)
        self._room = self._count("max_target_positions", 448)
        self._latest_start = self._count("max_initial_timestamp_index", 50)
        # The tokens between the end and the timestamps belong in prompts only.
        prompt_tokens = range(self._end + 1, self._first_timestamp)
        self._suppressed = [*self._token_list("suppress_tokens"), *prompt_tokens]
        self._suppressed_first = self._token_list("begin_suppress_tokens")

        self._languages = self._language_tokens()
        self.language = self._checked_language(language)
        """The one that was asked for, or else that of the first speech once that is heard."""
        self._model = SpeechModel(folder, threads)

    def read(self, samples: Floats, timestamps: bool) -> Reading:
        decoding = self._model.hear(samples, self._bins)
        logits = decoding.step(self._start)
        if logits.size != self._count("vocab_size", logits.size) or logits.size <= max(
            self._suppressed + self._suppressed_first
        ):
            raise InvalidModelError(f"{self._folder}: its files are of different models; {EXPORT}")
        no_speech = np.exp(_log_softmax(logits)[self._no_speech])
        language = self.language or max(self._languages, key=lambda c: logits[self._languages[c]])

        prompt = [self._languages[language], self._task] if self._languages else []
        prompt += [] if timestamps else [self._no_timestamps]
        for token in prompt:
            logits = decoding.step(token)
        room = self._room - len(prompt) - 1
        tokens, log_probability = self._decode(decoding, logits, room, timestamps)
        if _is_made_up(no_speech, log_probability, sum(token < self._end for token in tokens)):
            return Reading([])
        self.language = language
        segments, is_open = self._segments(tokens, samples.size)
        return Reading(segments, is_open, is_cut_short=tokens[-1] != self._end)

    def _decode(
        self, decoding: Decoding, logits: Floats, room: int, timestamps: bool
    ) -> tuple[list[int], float]:
        """The likeliest token at each step, and their mean log-probability."""
        tokens: list[int] = []
        total = 0.0
        while True:
            logits[self._suppressed] = -np.inf
            if not tokens:
                logits[self._suppressed_first] = -np.inf
            if timestamps:
                self._apply_timestamp_rules(logits, tokens)
            else:
                logits[self._first_timestamp :] = -np.inf
            tokens.append(int(logits.argmax()))
            total += _log_softmax(logits)[tokens[-1]]
            if tokens[-1] == self._end or len(tokens) >= room:
                return tokens, total / len(tokens)
            logits = decoding.step(tokens[-1])

    def _apply_timestamp_rules(self, logits: Floats, tokens: list[int]) -> None:
        """Keeps to the form `start text end start text end`, with times that never go back."""
        first = self._first_timestamp
        text, times = logits[:first], logits[first:]
        earlier = [token - first for token in tokens if token >= first]
        if not tokens:
            text[:] = times[self._latest_start + 1 :] = -np.inf
        elif tokens[-1] < first:
            times[: earlier[-1] + 1] = -np.inf
        elif len(earlier) % 2 == 1:
            times[:] = -np.inf
        else:
            text[: self._end] = times[: earlier[-1]] = -np.inf
        # Neighbouring times share their probability, so together they compete with the best word.
        if np.logaddexp.reduce(times) > text.max():
            text[:] = -np.inf

    def _segments(self, tokens: list[int], length: int) -> tuple[list[Segment], bool]:
        """Splits at the timestamps, and says whether a segment was left open after the others."""
        segments: list[Segment] = []
        start: int | None = None
        words: list[int] = []
        for token in tokens:
            time = min((token - self._first_timestamp) * TIMESTAMP_SAMPLES, length)
            if token < self._end:
                words.append(token)
            elif time >= 0 and start is None:
                start = time
            elif time >= 0 and start is not None:
                segments.append(Segment(start, time, self._tokenizer.decode(words)))
                start, words = None, []
        if words:
            segments.append(Segment(start or 0, length, self._tokenizer.decode(words)))
        return segments, start is not None and not words

    def _language_tokens(self) -> dict[str, int]:
        """By code. A model for English alone has none in its prompt."""
        is_multilingual = self._count("vocab_size", 0) != ENGLISH_ONLY_VOCABULARY
        if not self._settings.get("is_multilingual", is_multilingual):
            return {}
        return {
            match[1]: token
            for token, added in self._tokenizer.added_tokens.items()
            if (match := re.fullmatch(r"<\|([a-z]{2,3})\|>", added.content))
        }

    def _checked_language(self, language: str | None) -> str | None:
        known = sorted(self._languages) or ["en"]
        if language is None:
            return None if self._languages else "en"
        if language.lower() not in known:
            raise InvalidArgumentError(
                f'{self._folder}: the model has no language "{language}"; it has {", ".join(known)}'
            )
        return language.lower()

    def _token(self, *names: str) -> int:
        for name in names:
            if (token := self._tokenizer.token_to_id(f"<|{name}|>")) is not None:
                return token
        raise InvalidModelError(f"{self._folder}: tokenizer.json lacks <|{names[0]}|>; {EXPORT}")

    def _count(self, name: str, default: int) -> int:
        return self._whole_number(name, self._settings.get(name, default))

    def _token_list(self, name: str) -> list[int]:
        tokens = self._settings.get(name, [])
        listed = tokens if isinstance(tokens, list) else [tokens]
        return [self._whole_number(name, token) for token in listed]

    def _whole_number(self, name: str, value: Any) -> int:
        if not isinstance(value, int) or not 0 <= value < 2**20:
            raise InvalidModelError(f'{self._folder}: "{name}" can\'t be {value!r:.40}; {EXPORT}')
        return value


def _is_gguf(path: Path) -> bool:
    return path.suffix == ".gguf" or (any(path.glob("*.gguf")) and not any(path.rglob("*.onnx")))


def _is_made_up(no_speech: float, log_probability: float, length: int) -> bool:
    """Whether text of `length` tokens is only what the model says when it hears no speech."""
    # The first is the rule of Whisper's authors. It lets the usual "you" and "Thank you." through.
    return (no_speech > 0.6 and log_probability < -1) or (no_speech > 0.85 and length <= 4)


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
