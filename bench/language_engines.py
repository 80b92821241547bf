"""Each engine that generates tokens, behind one interface, at its default settings."""

import itertools
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

from worker import peak_bytes


class Decoder(ABC):
    """Made from a model, a number of threads, and the most tokens that it will hold."""

    @abstractmethod
    def greedy(self, prompt: list[int]) -> Iterator[object]:
        """Empties the cache at once, and then takes one step for each new token."""

    def read(self, prompt: list[int]) -> float:
        """Starts a generation, and gives the prompt's tokens a second."""
        self._steps: Iterator[object] = iter(())  # The last one may hold a cache.
        self._steps = self.greedy(prompt)
        return len(prompt) * self.decode(1)

    def decode(self, count: int) -> float:
        """Goes on with the generation, and gives its tokens a second."""
        start = time.perf_counter()
        taken = sum(1 for _ in itertools.islice(self._steps, count))
        return taken / (time.perf_counter() - start)

    def peak_mebibytes(self) -> float:
        return peak_bytes() / 2**20


class Ulna(Decoder):
    def __init__(self, folder: Path, threads: int, _capacity: int) -> None:
        self._generator = import_module("ulna").Generator(folder, threads=threads)

    def greedy(self, prompt: list[int]) -> Iterator[object]:
        def steps() -> Iterator[object]:
            yield from self._generator.generate(prompt, stop=[])

        self._generator.reset()
        return steps()


class GenAi(Decoder):
    def __init__(self, folder: Path, threads: int, capacity: int) -> None:
        self._genai = import_module("onnxruntime_genai")
        config = self._genai.Config(str(folder))
        decoder = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": decoder}}))
        self._model = self._genai.Model(config)
        self._settings = self._genai.GeneratorParams(self._model)
        # The first sizes its cache, and the second keeps it from stopping early.
        self._settings.set_search_options(max_length=capacity, min_length=capacity, do_sample=False)

    def greedy(self, prompt: list[int]) -> Iterator[object]:
        def steps() -> Iterator[object]:
            generator.append_tokens(prompt)
            while True:
                yield generator.generate_next_token()

        generator = self._genai.Generator(self._model, self._settings)
        return steps()


class LlamaCpp(Decoder):
    def __init__(self, file: Path, threads: int, capacity: int) -> None:
        self._llama = llama = import_module("llama_cpp")
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
        if not model:
            raise OSError(f"llama.cpp can't load {file}")
        settings = llama.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = threads
        self._context = llama.llama_init_from_model(model, settings)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def greedy(self, prompt: list[int]) -> Iterator[object]:
        def steps(tokens: list[int]) -> Iterator[object]:
            while True:
                array = (llama.llama_token * len(tokens))(*tokens)
                if llama.llama_decode(context, llama.llama_batch_get_one(array, len(tokens))):
                    raise OSError("llama_decode failed")
                logits = llama.llama_get_logits_ith(context, -1)
                tokens = [int(np.ctypeslib.as_array(logits, [self._vocabulary]).argmax())]
                yield tokens

        llama, context = self._llama, self._context
        llama.llama_memory_clear(llama.llama_get_memory(context), True)
        return steps(prompt)
