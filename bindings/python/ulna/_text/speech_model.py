"""Whisper's encoder and decoder, in the files that Optimum exports."""

import numpy as np

from ulna._errors import FileError, InvalidModelError
from ulna._session import Session
from ulna._text.features import Floats, log_mel
from ulna._text.files import AnyPath, load_model
from ulna._types import Array, TensorSpec

EXPORT = (
    "export it with `optimum-cli export onnx --model openai/whisper-tiny "
    "--task automatic-speech-recognition-with-past FOLDER`"
)
PAST, PRESENT = "past_key_values.", "present."


class SpeechModel:
    def __init__(self, folder: AnyPath, threads: int | None) -> None:
        self._encoder = load_model(_find(folder, "encoder_model.onnx"), threads)
        if [spec.name for spec in self._encoder.inputs] != ["input_features"]:
            raise InvalidModelError(f"{folder}: this is no Whisper model; {EXPORT}")

        first = _find(folder, "decoder_model_merged.onnx", "decoder_model.onnx")
        self._first = self._later = load_model(first, threads)
        with_past = first.parent / "decoder_with_past_model.onnx"
        if first.name == "decoder_model.onnx" and with_past.exists():
            self._later = load_model(with_past, threads)

    def hear(self, samples: Floats, bins: int) -> "Decoding":
        """Runs the encoder on one window."""
        features = log_mel(samples, bins)[None].astype(self._encoder.inputs[0].dtype, copy=False)
        states, *_ = self._encoder.run([features]).values()
        return Decoding(self._first, self._later, states)


class Decoding:
    """The decoder, part of the way through a window."""

    def __init__(self, first: Session, later: Session, states: Array) -> None:
        self._first, self._later, self._states = first, later, states
        self._tokens: list[int] = []
        self._cache: dict[str, Array] = {}

    def step(self, token: int) -> Floats:
        """Reads one more token, and gives the logits of the next."""
        session = self._later if self._tokens else self._first
        specs = session.inputs
        self._tokens.append(token)
        # An export without a cache reads every token again.
        has_cache = any(spec.name.startswith(PAST) for spec in specs)
        start = len(self._tokens) - 1 if has_cache else 0
        known = self._cache | {
            "input_ids": np.array([self._tokens[start:]]),
            "cache_position": np.arange(start, len(self._tokens)),
            "encoder_hidden_states": self._states,
            "use_cache_branch": np.array([start > 0]),
        }
        feed = {
            spec.name: np.asarray(known[spec.name], spec.dtype)
            if spec.name in known
            else _empty_cache(spec)
            for spec in specs
        }
        outputs = session.run(feed)
        for name, array in outputs.items():
            # Only the first step gives the encoder's keys and values.
            if name.startswith(PRESENT) and (start == 0 or ".encoder." not in name):
                self._cache[PAST + name.removeprefix(PRESENT)] = array
        return np.array(outputs["logits"][0, -1], np.float32)


def _find(folder: AnyPath, *names: str) -> AnyPath:
    # Repositories on Hugging Face keep their exports in onnx/.
    for path in (place / name for place in (folder, folder / "onnx") for name in names):
        if path.exists():
            return path
    raise FileError(f"{folder}: there is no {' or '.join(names)}; {EXPORT}")


def _empty_cache(spec: TensorSpec) -> Array:
    if not spec.name.startswith(PAST) or spec.shape is None or len(spec.shape) != 4:
        raise InvalidModelError(f'the decoder has an unknown input "{spec.name}"; {EXPORT}')
    _, heads, _, depth = spec.default_shape
    return np.zeros((1, heads, 0, depth), spec.dtype)
