"""SmolLM2's perplexity in Ulna and ONNX Runtime, on the prose of Python's own manual."""

import json
import math
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import language_models as models
import ulna
from engines import Array
from language_table import Table, announce
from plain_loop import OWN, PEER, Loop, Session
from remote import Remote

TOPICS = ("objects", "execmodel", "types", "specialnames")
PASSAGE_TOKENS = 512
TOLERANCE = 0.01


def perplexity(arguments: Namespace) -> Table:
    """Only the first size and the last of the thread counts, since this decodes every token."""
    size, threads = arguments.sizes[0], arguments.threads[-1]
    folder = models.smollm2(size)
    text = "\n".join(
        " ".join(part.split()) for name in TOPICS for part in topics[name].split("\n\n")
    )
    tokens = models.tokenizer(folder).encode(text, verbose=False)[: arguments.text_tokens]
    passages = [tokens[at : at + PASSAGE_TOKENS] for at in range(0, len(tokens), PASSAGE_TOKENS)]

    table = Table(f"Perplexity on {len(tokens)} tokens, in passages of {PASSAGE_TOKENS}.")
    for path in ("prompt", "decode"):
        announce(f"SmolLM2-{size}, perplexity by the {path} path")
        figures = {}
        for engine in (OWN, PEER):
            with closing(Remote(Scorer, engine, folder, threads)) as scorer:
                figures[engine] = scorer.call("perplexity", passages, path)
        excess = figures[OWN] / figures[PEER] - 1
        row = {"Model": f"SmolLM2-{size}", "Path": path, **figures}
        table.rows.append(row | {"Difference": f"{excess:+.2%}"})
        table.require(abs(excess) <= TOLERANCE, f"perplexity by the {path} path")
    return table


class Scorer:
    def __init__(self, engine: str, folder: Path, threads: int) -> None:
        self._engine, self._folder, self._threads = engine, folder, threads

    def perplexity(self, passages: Sequence[list[int]], path: str) -> float:
        """The prompt path reads a passage in one run, and the decode path token by token."""
        is_generator = (self._engine, path) == (OWN, "decode")
        logits = self._by_generator(passages) if is_generator else self._by_session(passages, path)
        return perplexity_of(logits, [token for passage in passages for token in passage[1:]])

    def _by_generator(self, passages: Sequence[list[int]]) -> Iterator[Array]:
        generator = ulna.Generator(self._folder, threads=self._threads)
        for passage in passages:
            generator.reset()
            for token in passage[:-1]:
                generator.append([token])
                yield generator.logits

    def _by_session(self, passages: Sequence[list[int]], path: str) -> Iterator[Array]:
        session = Session(self._engine, self._folder / "model.onnx", self._threads)
        config = json.loads((self._folder / "genai_config.json").read_text())
        for passage in passages:
            loop = Loop(session, {}, config["model"]["decoder"]["head_size"])
            length = PASSAGE_TOKENS if path == "prompt" else 1
            for start in range(0, len(passage) - 1, length):
                yield from loop.read(passage[:-1][start : start + length])


def perplexity_of(logits: Iterable[Array], following: Sequence[int]) -> float:
    surprise = 0.0
    for row, token in zip(logits, following, strict=True):
        shifted = row - row.max()
        surprise += math.log(np.exp(shifted).sum(dtype=np.float64)) - float(shifted[token])
    return math.exp(surprise / len(following))
