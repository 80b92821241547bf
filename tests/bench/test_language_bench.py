"""The language benchmark's own logic, on a tiny model."""

import os
from contextlib import closing

import numpy as np
import pytest

import families
from language_engines import Ulna
from language_perplexity import Scorer, perplexity_of
from language_table import Table
from plain_loop import OWN, PEER
from remote import EngineError, Remote


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return families.unpack("llama/fp32", tmp_path_factory.mktemp("llama"))


def test_the_perplexity_of_equal_chances_is_their_number():
    assert perplexity_of(np.full((3, 7), 500.0), [0, 3, 6]) == pytest.approx(7)


def test_every_path_scores_the_same_tokens(folder):
    passages = [list(range(3, 12)), [40, 7, 90]]
    expected = Scorer(PEER, folder, 1).perplexity(passages, "prompt")
    for engine, path in ((OWN, "prompt"), (OWN, "decode"), (PEER, "decode")):
        assert Scorer(engine, folder, 1).perplexity(passages, path) == pytest.approx(expected, 1e-4)


def test_each_generation_starts_from_an_empty_cache(folder):
    with closing(Remote(Ulna, folder, 1, 256)) as engine:
        for _ in range(2):
            assert engine.call("read", [5] * 200) > 0
            assert engine.call("decode", 8) > 0


def test_an_engine_that_dies_is_reported():
    with closing(Remote(os._exit, 3)) as engine, pytest.raises(EngineError, match="status 3"):
        engine.call("read")


def test_a_table_shows_what_was_missed():
    table = Table("Speeds.", [{"Model": "a", "Ulna": 123.4}, {"Model": "b", "Ratio": 1.057}])
    table.require(True, "a")
    table.require(False, "b")
    assert str(table).endswith("|  1.06 |\n\nMISSED: b")
