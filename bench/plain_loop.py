"""A model with a key-value cache, run as most programs do: one `session.run` for each token."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from engines import ONNXRUNTIME, ULNA, Array

OWN, PEER = ULNA.name, ONNXRUNTIME.name
Feed = dict[str, Array]


class Session:
    """Either engine's, with results by name."""

    def __init__(self, engine: str, path: Path, threads: int) -> None:
        if engine == OWN:
            session = import_module("ulna").load(path, threads=threads)
            self.shapes = {spec.name: spec.shape for spec in session.inputs}
            self.run = session.run
            return
        onnxruntime = import_module("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        peer = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        names = [output.name for output in peer.get_outputs()]
        self.shapes = {spec.name: spec.shape for spec in peer.get_inputs()}
        self.run = lambda feed: dict(zip(names, peer.run(names, feed), strict=True))


class Loop:
    """One sequence. `head_size` is for a file that leaves it free."""

    def __init__(self, session: Session, fixed: Feed, head_size: int | None = None) -> None:
        self._session, self._length = session, 0
        self._feed = fixed | {
            name: np.zeros((1, shape[1], 0, head_size or shape[3]), np.float32)
            for name, shape in session.shapes.items()
            if name.startswith("past_key_values")
        }

    def read(self, tokens: Sequence[int]) -> Array:
        """The logits after each of `tokens`."""
        start, self._length = self._length, self._length + len(tokens)
        feed = self._feed | {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, self._length), np.int64),
            "position_ids": np.arange(start, self._length, dtype=np.int64)[None],
            "use_cache_branch": np.array([start > 0]),
        }
        outputs = self._session.run({name: feed[name] for name in self._session.shapes})
        for name, array in outputs.items():
            # Only the first step gives the encoder's keys and values.
            if name.startswith("present") and (start == 0 or ".encoder." not in name):
                self._feed[name.replace("present", "past_key_values")] = array
        logits: Array = outputs["logits"][0]
        return logits


@dataclass(frozen=True)
class Task:
    folder: Path
    source: Feed
    """For the encoder, if there is one."""
    prompt: list[int]
    max_tokens: int
    end_token: int | None = None


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    tokens: list[int]
    encoder: float
    prompt: float
    decode: float
    """For all the tokens but the first."""


class Greedy:
    """Optimum's export of a model, with the likeliest token at each step."""

    def __init__(self, engine: str, task: Task, threads: int) -> None:
        import_module("ulna" if engine == OWN else "onnxruntime")
        start = time.perf_counter()
        self._task = task
        if task.source:
            self._encoder = Session(engine, task.folder / "encoder_model.onnx", threads)
        name = "decoder_model_merged.onnx" if task.source else "model.onnx"
        self._decoder = Session(engine, task.folder / name, threads)
        self._load_seconds = time.perf_counter() - start

    def load_seconds(self) -> float:
        return self._load_seconds

    def run(self) -> Timing:
        task, fixed = self._task, {}
        start = time.perf_counter()
        if task.source:
            fixed["encoder_hidden_states"] = self._encoder.run(task.source)["last_hidden_state"]
        if "attention_mask" in task.source:
            fixed["encoder_attention_mask"] = task.source["attention_mask"]
        encoded = time.perf_counter()
        loop = Loop(self._decoder, fixed)
        tokens = [int(loop.read(task.prompt)[-1].argmax())]
        prompted = time.perf_counter()
        while len(tokens) < task.max_tokens and tokens[-1] != task.end_token:
            tokens.append(int(loop.read(tokens[-1:])[-1].argmax()))
        return Timing(tokens, encoded - start, prompted - encoded, time.perf_counter() - prompted)
